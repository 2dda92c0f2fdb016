"""What goes into a run and comes out of it, and who owns that memory."""

import gc
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import cameo
from python_tools import model

GRID = np.arange(64 * 48, dtype=np.float32).reshape(64, 48)


def session(graph, **options):
    return cameo.InferenceSession(model(graph, **options))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class Wrapped:
    def __array__(self, dtype=None, copy=None):
        return GRID


@pytest.mark.parametrize(
    "x",
    [
        GRID.T,
        GRID[::-1, ::3],
        GRID[5:9, 7:20],
        np.broadcast_to(GRID[0], (5, 48)),
        GRID.astype(">f4"),
        unaligned(GRID),
        np.frombuffer(GRID.tobytes(), np.float32).reshape(64, 48),
        np.rec.fromarrays([GRID.astype(np.int8), GRID])["f1"],
        GRID[:0],
        Wrapped(),
    ],
    ids="transposed reversed window broadcast big-endian unaligned read-only field empty wrapped".split(),  # noqa: SIM905
)
def test_an_odd_array_gives_the_answer_of_a_plain_one(x):
    (y,) = session("g (float[n, m] x) => (float[n, m] y) { y = Neg(x) }").run(None, {"x": x})
    assert_array_equal(y, -np.array(x, np.float32), strict=True)


def test_neither_a_contiguous_input_nor_a_large_output_is_copied():
    negate = session("g (float[n, m] x) => (float[n, m] y) { y = Neg(x) }")

    def bytes_that_numpy_allocates(x):
        tracemalloc.start()
        negate.run(None, {"x": x})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    x = np.ones((1000, 500), np.float32)
    assert bytes_that_numpy_allocates(x) < x.nbytes / 100
    assert bytes_that_numpy_allocates(x.T) >= x.nbytes


def test_outputs_share_memory_with_nothing():
    graph = """g (float[64, 48] x) => (float[64, 48] same, float[3072] flat, float[64, 48] weight, float[64, 48] sum,
                                      float[64, 48] twin, seq(float[64, 48]) listed) {
        same = Identity(x) all = Constant<value = int64[1] {-1}>() flat = Reshape(x, all) weight = Identity(w)
        sum = Add(x, w) twin = Identity(sum) listed = SequenceConstruct(x, w, sum)
    }"""
    aliases, x = session(graph, w=2 * GRID), GRID.copy()
    names = ["same", "flat", "weight", "sum", "twin", "sum", "listed"]
    for _ in range(2):
        *arrays, listed = aliases.run(names, {"x": x})
        for array, factor in zip([*arrays, *listed], [1, 1, 2, 3, 3, 3, 1, 2, 3], strict=True):
            assert_array_equal(array.reshape(64, 48), factor * GRID)
            array.fill(-1)
        assert_array_equal(x, GRID)


@pytest.mark.parametrize("size", [2, 1000, 1_000_000])
def test_outputs_outlive_later_runs_and_their_session(size):
    negate = session("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    outputs = [negate.run(None, {"x": np.full(size, i, np.float32)})[0][1:] for i in range(5)]
    del negate
    gc.collect()
    session("g (float[n] x) => (float[n] y) { y = Abs(x) }").run(None, {"x": np.full(size, 9, np.float32)})
    assert [set(np.unique(output)) for output in outputs] == [{-i} for i in range(5)]


def test_a_run_keeps_no_reference():
    listed = session(
        "g (seq(float[n, m]) x, string[n] s) => (seq(float[n, m]) y, string[n] t) { y = Identity(x) t = Identity(s) }"
    )
    x, text = GRID.copy(), "".join(["a", "text"])
    before = [sys.getrefcount(item) for item in [x, text, x.dtype]]
    for _ in range(100):
        listed.run(None, {"x": [x], "s": [text]})
        with pytest.raises(cameo.InvalidArgument):
            listed.run(None, {"x": [x]})
    gc.collect()
    assert [sys.getrefcount(item) for item in [x, text, x.dtype]] == before


def test_a_model_from_memory_needs_its_bytes_no_longer():
    # Each rank gets a plan of its own, which is compiled after the load.
    contents = model("g (float[] x) => (float[] y) { y = Add(x, w) }", w=np.arange(1 << 20, dtype=np.float32))
    add = cameo.InferenceSession(contents)
    size = len(contents)
    del contents
    _litter = [b"\xff" * size for _ in range(4)]
    assert_array_equal(add.run(None, {"x": [[1]]})[0], np.arange(1 << 20)[None] + 1)


def test_a_model_from_memory_cannot_read_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = onnx.load_from_string(model("g () => (float[64, 48] y) { y = Neg(w) }", w=GRID))
    onnx.save(proto, "model.onnx", save_as_external_data=True, location="weights")
    assert_array_equal(cameo.InferenceSession("model.onnx").run(None, {})[0], -GRID)
    with pytest.raises(cameo.InvalidGraph, match=r"'weights'.*load the model by its path"):
        cameo.InferenceSession((tmp_path / "model.onnx").read_bytes())
    with pytest.raises(cameo.InvalidArgument, match="zero byte"):
        cameo.InferenceSession("model.onnx\0.txt")


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4", "uint4", "int2"])
def test_the_types_of_ml_dtypes(name):
    x = np.array([1, 0, 1, 3] if name == "uint4" else [1, 0, -1, -2]).astype(getattr(ml_dtypes, name))
    number = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    narrow = onnx.TensorProto.DataType.Name(number).lower()
    casts = session(
        f"g ({narrow}[4] x) => (float[4] y, {narrow}[4] z) {{ y = Cast<to = 1>(x) z = Cast<to = {number}>(y) }}",
        opset=25,
    )
    assert casts.get_inputs()[0].type == f"tensor({narrow})"
    y, z = casts.run(None, {"x": x})
    assert_array_equal(y, x.astype(np.float32))
    assert (z.dtype, z.tobytes()) == (x.dtype, x.tobytes())


def test_a_float_in_a_list_does_not_round_its_integers():
    (y,) = session("g (int64[2] x) => (int64[2] y) { y = Identity(x) }").run(None, {"x": [2**53 + 1, 1.0]})
    assert y.tolist() == [2**53 + 1, 1]


def test_any_byte_but_zero_is_true():
    (y,) = session("g (bool[3] x) => (float[3] y) { y = Cast<to = 1>(x) }").run(
        None, {"x": np.uint8([0, 1, 255]).view(bool)}
    )
    assert y.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "x",
    [
        np.array(["é\0b", "c"]),
        np.array(["é\0b".encode(), b"c"]),
        np.array(["é\0b", "c"], np.dtypes.StringDType()),
        ["é\0b", b"c"],
    ],
)
def test_strings_arrive_whole(x):
    assert session("g (string[n] x) => (string[n] y) { y = Identity(x) }").run(None, {"x": x})[0].tolist() == [
        "é\0b",
        "c",
    ]


@pytest.mark.parametrize(
    ("type_", "x", "message"),
    [
        ("int64[n]", [1.5], "int64 cannot represent"),
        ("int64[n]", [2**63], "input 'x'"),
        ("uint8[n]", [256], "uint8 cannot represent"),
        ("uint64[n]", [-1], "input 'x'"),
        ("bool[n]", [2], "bool cannot represent"),
        ("float[n]", ["1"], "does not hold numbers"),
        ("float[n]", [None], "does not hold numbers"),
        ("float[n]", {"a": 1}, "is a dict"),
        ("float[n, m]", [[1], [1, 2]], "inhomogeneous"),
        ("float[n]", None, "missing input 'x'"),
        ("float[n]", np.ones(1, np.complex64), "no type for NumPy's complex64"),
        ("float[]", np.ones([1] * 17, np.float32), "16"),
        ("float", np.float64(1), "float64"),
        ("string[n]", [["a"], ["b", "c"]], "holds a list where a string should be"),
        ("string[n]", ["\ud800"], "surrogates"),
        ("seq(float[n])", GRID, "expects a sequence"),
        ("seq(float[n])", [np.ones(1)], "holds float64"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(type_, x, message):
    with pytest.raises(cameo.InvalidArgument, match=message):
        session(f"g ({type_} x) => ({type_} y) {{ y = Identity(x) }}").run(None, {"x": x})
