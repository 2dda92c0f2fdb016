"""Inputs on which a faster path would round too much, so that it must take the plain one."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

MODES = [[], ["--no-optimize"], ["--simd", "avx2"], ["--simd", "scalar"], ["--device", "reference"]]
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@pytest.fixture
def results(run):
    """The output y in every mode."""
    return lambda model, feeds, modes=MODES: [run(model, feeds, *flags)["y"] for flags in modes]


def model_of(text, **constants):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model


def convolution(weights, side, readers="y = Identity(sums)", **constants):
    text = f"g (float[1,{weights.shape[1]},{side},{side}] x) => (y) {{ sums = Conv<pads=[1,1,1,1]>(x, w) {readers} }}"
    return model_of(text, w=np.float32(weights), **constants)


def convolved(x, weights):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("ncyxij,mcij->nmyx", np.float64(windows), np.float64(np.float32(weights)))


WEIGHTS = {
    "ones": lambda random, shape: np.ones(shape),
    "whole": lambda random, shape: random.integers(-900, 900, shape),
    "eighths": lambda random, shape: random.integers(-16, 17, shape) / 8,
    "small steps": lambda random, shape: random.integers(-128, 128, shape) / 2**14,
    "positive": lambda random, shape: random.random(shape),
    "sparse": lambda random, shape: random.normal(size=shape) * (random.random(shape) < 0.05),
    "trained": lambda random, shape: random.normal(size=shape),
}


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(("channels", "side"), [(16, 8), (21, 15)])
def test_a_window_of_zeros_sums_to_zero(results, random, kind, channels, side):
    weights = WEIGHTS[kind](random, (19, channels, 3, 3))
    x = np.float32(random.normal(size=(1, channels, side, side)))
    x[..., 1:4, 2:5] = x[..., -2:, -2:] = 0
    x[:, : channels // 2, 4:] = 0
    for y in results(convolution(weights, side), {"x": x}):
        np.testing.assert_array_equal(y[convolved(abs(x), abs(weights)) == 0], 0)
        np.testing.assert_allclose(y, convolved(x, weights), 0, 1e-5 * abs(y).max())


@pytest.mark.parametrize("kind", ["ones", "whole", "eighths", "small steps"])
def test_sums_of_round_numbers_are_exact(results, random, kind):
    weights, x = WEIGHTS[kind](random, (16, 16, 3, 3)), np.float32(random.integers(-9, 10, (1, 16, 12, 12)))
    for y in results(convolution(weights, 12), {"x": x}):
        np.testing.assert_array_equal(y, convolved(x, weights))


def test_a_sum_of_one_term_is_exact(results, random):
    weights, x = WEIGHTS["trained"](random, (16, 16, 3, 3)), np.zeros((1, 16, 12, 12), np.float32)
    x[0, 5, ::3, ::3] = 1
    for y in results(convolution(weights, 12), {"x": x}):
        np.testing.assert_array_equal(y, convolved(x, weights))


def test_a_sum_of_positive_terms_has_a_root(results, random):
    weights, x = WEIGHTS["positive"](random, (16, 16, 3, 3)), np.float32(random.random((1, 16, 12, 12)))
    x[..., 2:9, 3:10] *= 1e-12
    for y in results(convolution(weights, 12, "y = Sqrt(sums)"), {"x": x}):
        np.testing.assert_allclose(y, np.sqrt(convolved(x, weights)), 1e-5)


@pytest.mark.parametrize("huge", [3e3, -1e6, 1e9, -1e30])
@pytest.mark.parametrize("has_large_channel", [False, True])
def test_a_huge_value_stays_in_its_own_windows(results, random, huge, has_large_channel):
    weights, x = WEIGHTS["trained"](random, (16, 16, 3, 3)), np.float32(random.normal(size=(1, 16, 13, 13)))
    if has_large_channel:
        x[:, 0] *= 1e6
        weights[:, 0] /= 1e6
    x[0, 3, 5, 2] = x[0, 9, 11, 12] = huge
    for y in results(convolution(weights, 13), {"x": x}):
        assert np.all(abs(y - convolved(x, weights)) < 1e-6 * convolved(abs(x), abs(weights)))


@pytest.mark.parametrize("layer", ["MatMul(x, w)", "Conv(x, w)"])
@pytest.mark.parametrize(
    ("readers", "wanted"),
    [
        ("q = Div(sums, count) y = Floor(q)", lambda sums: np.floor(sums / 41)),
        ("d = Sub(sums, count) p = Mul(d, tenth) y = Sqrt(p)", lambda sums: np.sqrt((sums - 41) * np.float32(0.1))),
        ("p = Mul(sums, tenth) d = Sub(p, part) y = Sign(d)", lambda sums: np.sign(sums - 41)),
    ],
    ids=["quotient", "scaled difference", "difference of products"],
)
def test_an_epilogue_keeps_an_exact_sum_exact(results, layer, readers, wanted):
    shape = (1, 41, 3) if "Conv" in layer else (3, 41)
    x = np.ones(shape, np.float32) * np.float32([1, 2, 4]).reshape((3,) if "Conv" in layer else (3, 1))
    model = model_of(
        f"g (float{list(shape)} x) => (y) {{ sums = {layer} {readers} }}",
        w=np.ones((1, 41, 1) if "Conv" in layer else (41, 1), np.float32),
        count=np.float32(41),
        tenth=np.float32(0.1),
        part=np.float32(41) * np.float32(0.1),
    )
    for y in results(model, {"x": x}):
        np.testing.assert_array_equal(y.ravel(), wanted(np.float32([41, 82, 164])))


def in_halves(dtype, body):
    """x comes as float32, and is squared as a 16-bit float."""
    to = helper.np_dtype_to_tensor_dtype(np.dtype(HALVES[dtype]))
    return model_of(
        f"g (float[N] x, bool flag) => (y) {{ h = Cast<to={to}>(x) v = Mul(h, h) {body} y = Cast<to=1>(r) }}",
        flat=np.int64([-1]),
        once=np.int64(1),
        one=np.ones((), HALVES[dtype]),
        step=np.array(0.3, HALVES[dtype]),
        zero=np.uint8(0),
    )


COPIES = {
    "If": "c = If(flag) <then_branch = a () => (p) { p = Identity(v) }, else_branch = b () => (q) { q = Neg(v) }>",
    "Loop": "c = Loop(once, flag, v) <body = b (i, go, s) => (on, t) { on = Identity(go) t = Identity(s) }>",
    "Scan": "c = Scan(v) <num_scan_inputs = 1, body = b (s) => (t) { t = Identity(s) }>",
}
READERS = {
    "cast": ("r = Cast<to=11>(v)", lambda v, h: v),
    "cast of a view": ("f = Reshape(v, flat) r = Cast<to=1>(f)", lambda v, h: v),
    "floor": ("r = Floor(v)", lambda v, h: np.floor(v)),
    "fraction": ("f = Floor(v) r = Sub(v, f)", lambda v, h: v - np.floor(v)),
    "integer": ("r = Cast<to=6>(v)", lambda v, h: np.trunc(v)),
    "remainder": ("r = Mod<fmod=1>(v, one)", lambda v, h: v % 1),
    "comparison": ("f = Round(v) r = Less(v, f)", lambda v, h: v < np.round(v)),
    "quantization": (
        "r = QuantizeLinear(v, step, zero)",
        lambda v, h: np.minimum(np.round(np.float32(h(v) / h(0.3))), 255),
    ),
    **{f"equal in {op}": (copy + " r = Equal(v, c)", lambda v, h: 1) for op, copy in COPIES.items()},
    **{f"difference in {op}": (copy + " r = Sub(v, c)", lambda v, h: 0) for op, copy in COPIES.items()},
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("reader", READERS)
def test_a_16_bit_float_is_seen_rounded(results, dtype, reader):
    half, (body, wanted) = HALVES[dtype], READERS[reader]
    x = np.linspace(1, 40, 900).astype(half)
    for y in results(in_halves(dtype, body), {"x": np.float32(x), "flag": np.array(True)}, MODES[:2]):
        np.testing.assert_array_equal(y, wanted(np.float32(x * x), half))


def test_a_float16_overflow_is_seen_by_its_guard(results):
    model = in_halves("float16", "overflows = IsInf(v) r = Where(overflows, one, v)")
    for y in results(model, {"x": np.float32([3, 300]), "flag": np.array(True)}):
        assert y.tolist() == [9, 1]


def test_float16_attention_is_still_fused_around_its_test_for_nan(run, steps):
    model = model_of(
        """g (float16[1,2,4,4] x) => (y) {
            scores = MatMul(x, x) shares = Softmax(scores) bad = IsNaN(shares) kept = Where(bad, zero, shares)
            y = MatMul(kept, x)
        }""",
        zero=np.float16(0),
    )
    np.testing.assert_array_equal(run(model, {"x": np.ones((1, 2, 4, 4), np.float16)})["y"], 1)
    assert ("Attention", "cpu") in steps()


def packed_product(node, x, levels, bits, scale, zero=None, **attributes):
    """With one block of 32 levels for each column."""
    weights = np.uint8(levels if bits == 8 else levels[:, ::2] | levels[:, 1::2] << 4)[:, np.newaxis]
    parameters = [None if p is None else np.full(len(levels), p, np.float32) for p in (scale, zero)]
    sizes = {"K": 32, "N": len(levels), "bits": bits, "block_size": 32}
    return node("com.microsoft.MatMulNBits", np.float32(x), weights, *parameters, **sizes, **attributes)


@pytest.mark.parametrize("bits", [4, 8])
def test_accuracy_level_4_keeps_eight_bits(results, node, random, bits):
    x, levels = random.integers(-127, 128, (5, 32)), random.integers(0, 2**bits, (7, 32))
    x[:, 0], x[1], x[2], levels[0] = 127, 127, -127, 2**bits - 1
    for y in results(*packed_product(node, x, levels, bits, 1, accuracy_level=4)):
        np.testing.assert_array_equal(y, x @ (levels - 2 ** (bits - 1)).T)


@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_a_weight_at_its_zero_point_is_zero(results, node, random, accuracy_level):
    x, levels = random.normal(0, 1e6, (3, 32)), np.full((2, 32), 7)
    for y in results(*packed_product(node, x, levels, 4, 0.1, 7, accuracy_level=accuracy_level)):
        np.testing.assert_array_equal(y, 0)


LONG_PRODUCTS = {
    "dequantized": "a = DequantizeLinear(x, scale) b = DequantizeLinear(w, scale) y = {op}(a, b)",
    "operator form": "q = QLinear{op}(x, scale, zero, w, scale, zero, step, zero) y = DequantizeLinear(q, step)",
}


@pytest.mark.parametrize("form", LONG_PRODUCTS)
@pytest.mark.parametrize(
    ("op", "image", "weights"),
    [
        ("MatMul", [1, 40_000], [40_000, 2]),
        ("Conv", [1, 4000, 2, 5], [2, 4000, 2, 5]),
        ("Conv", [1, 1, 200, 200], [2, 1, 200, 200]),
    ],
)
def test_a_long_sum_of_bytes_does_not_wrap(results, form, op, image, weights):
    model = model_of(
        f"g (uint8{image} x) => (y) {{ {LONG_PRODUCTS[form].format(op=op)} }}",
        w=np.full(weights, 255, np.uint8),
        scale=np.float32(1 / 255),
        step=np.float32(200),
        zero=np.uint8(0),
    )
    for y in results(model, {"x": np.full(image, 255, np.uint8)}):
        np.testing.assert_allclose(y.ravel(), [40_000] * 2, 1e-6)


@pytest.mark.parametrize("formula", ["MatMul(a, b)", "Add(a, a)"])
def test_requantizing_an_exact_sum_rounds_ties_to_even(results, formula):
    steps = f"a = DequantizeLinear(x, one) b = DequantizeLinear(w, one) s = {formula} y = QuantizeLinear(s, step)"
    x = np.arange(256, dtype=np.uint8).reshape(-1, 1)
    for step in [28, 44, 164]:
        model = model_of(
            f"g (uint8[256,1] x) => (y) {{ {steps} }}", w=np.uint8([[2]]), one=np.float32(1), step=np.float32(step)
        )
        for y in results(model, {"x": x}, MODES[:3]):
            np.testing.assert_array_equal(y, np.round(x * 2.0 / step))


@pytest.mark.parametrize(("count", "features"), [(2, 1), (150, 7)])
def test_rbf_measures_near_far_vectors(results, node, random, count, features):
    vectors = np.float32(random.uniform(0, 1e5, (count, features)))
    x = np.float32(vectors[random.integers(0, count, 9)] + random.normal(0, 0.5, (9, features)))
    weights = np.float32(random.normal(size=count))
    margins = np.exp(-0.5 * ((np.float64(x)[:, np.newaxis] - vectors) ** 2).sum(-1)) @ weights + 0.0625
    svm = {"coefficients": weights, "support_vectors": vectors.ravel(), "rho": [0.0625]}
    svm |= {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 3.0]}
    for y in results(*node("ai.onnx.ml.SVMRegressor", x, n_supports=count, **svm)):
        np.testing.assert_allclose(y.ravel(), margins, 0, 1e-5)
    svm |= {"classlabels_ints": [0, 1], "vectors_per_class": [count // 2] * 2}
    for y in results(*node("ai.onnx.ml.SVMClassifier", x, outputs=["y", "scores"], **svm)):
        np.testing.assert_array_equal(y, margins < 0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_rbf_keeps_the_last_digits_of_wide_features(results, node, dtype):
    svm = {"n_supports": 1, "coefficients": [1.0], "support_vectors": [2.0**30], "rho": [0.0]}
    svm |= {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 3.0]}
    for y in results(*node("ai.onnx.ml.SVMRegressor", np.array([[2**30 + 1], [2**30 - 2]], dtype), **svm)):
        np.testing.assert_allclose(y.ravel(), np.exp([-0.5, -2]), 1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_a_double_threshold_splits_large_integers(results, node, dtype, kind):
    tree = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "modes": ["BRANCH_LEQ", "LEAF", "LEAF"]}
    tree |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    tree["values_as_tensor"] = numpy_helper.from_array(np.float64([2_000_000_000.5, 0, 0]))
    votes = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [0.0, 1.0]}
    prefix, own = {
        "Regressor": ("target", {"n_targets": 1}),
        "Classifier": ("class", {"classlabels_int64s": [0, 1], "outputs": ["y", "scores"]}),
    }[kind]
    attributes = {f"nodes_{k}": v for k, v in tree.items()} | {f"{prefix}_{k}": v for k, v in votes.items()} | own
    x = np.array([[2_000_000_000], [2_000_000_001]], dtype)
    for y in results(*node(f"ai.onnx.ml.TreeEnsemble{kind}", x, **attributes)):
        assert y.ravel().tolist() == [0, 1]
