"""The rarer forms of com.microsoft's quantized operators."""

import ml_dtypes
import numpy as np
import onnx
import pytest

MODES = [[], ["--no-optimize"], ["--device", "reference"]]


@pytest.fixture
def floats(random):
    return lambda *shape: random.normal(0, 1, shape).astype(np.float32)


@pytest.fixture
def octets(random):
    return lambda *shape: random.integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("rows", [3, 6])  # with as many rows as columns, the wrong reading has the right shape
@pytest.mark.parametrize("scales", [[(6,), ()], [(6,), (1,)], [(6,), (6,)], [(1, 6), ()]], ids=str)
def test_the_scales_of_an_integer_product_in_either_order(agree, node, floats, octets, rows, scales):
    inputs = octets(rows, 40), octets(40, 6) // 2, *(floats(*shape) for shape in scales), np.uint8(9), np.uint8(60)
    agree(*node("com.microsoft.MatMulIntegerToFloat", *inputs))


def test_parameters_that_must_be_single_are_not_broadcast(refusal, node, floats, octets):
    scale, zero = np.float32(0.1), np.uint8(0)
    assert refusal(*node("com.microsoft.MatMulIntegerToFloat", *octets(2, 4, 4), scale, scale, octets(4)))
    assert refusal(*node("com.microsoft.QLinearSigmoid", octets(4), floats(4), zero, scale, zero))


@pytest.mark.parametrize("count_include_pad", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [0, 1, 0, 1]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "VALID"},
    ],
    ids=str,
)
def test_quantized_pooling_counts_the_overhang_as_padding(agree, node, octets, window, count_include_pad):
    inputs = octets(1, 2, 5, 6), np.float32(0.02), np.uint8(70), np.float32(0.03), np.uint8(60)
    options = {"ceil_mode": 1, "count_include_pad": count_include_pad} | window
    agree(*node("com.microsoft.QLinearAveragePool", *inputs, **options), levels=1)


def test_quantized_pooling_refuses_a_number_of_windows_that_is_in_doubt(refusal, node, octets):
    inputs = octets(1, 2, 5), np.float32(1), np.uint8(0), np.float32(1), np.uint8(0)
    options = {"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}
    assert "use 'pads'" in refusal(*node("com.microsoft.QLinearAveragePool", *inputs, **options))


def test_a_quantized_lstm_ends_an_empty_row_with_zeros(agree, node, floats, random):
    weights = [random.integers(-64, 64, (1, depth, 20), np.int8) for depth in (6, 5)]
    parameters = [np.float32([0.004]), np.int8([0])] * 2
    inputs = floats(4, 2, 6), *weights, None, np.int32([0, 3]), *floats(2, 1, 2, 5), None, *parameters
    agree(*node("com.microsoft.DynamicQuantizeLSTM", *inputs, outputs=["y", "h", "c"], hidden_size=5), 0.03)


@pytest.mark.parametrize("zeros", ["middle", "packed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("depth", "order"), [(96, "shuffled"), (75, "shuffled"), (96, "uneven")])
def test_g_idx_names_the_block_of_each_term(run, steps, node, random, floats, octets, depth, order, bits, zeros):
    def unpacked(array):
        return ((array[..., None] >> np.arange(0, 8, bits)) % 2**bits).reshape(columns, -1)

    blocks, columns = -(-depth // 16), 37
    block = random.permutation(np.arange(depth) // 16) if order == "shuffled" else random.integers(0, blocks - 1, depth)
    x, weights, scales = floats(2, 3, depth), octets(columns, blocks, 2 * bits), floats(columns, blocks)
    zero_points = octets(columns, -(-blocks * bits // 8)) if zeros == "packed" else None
    # This is the schema's formula. ONNX Runtime departs from it with zero points, even if the blocks are in order.
    middles = unpacked(zero_points)[:, block] if zeros == "packed" else 2 ** (bits - 1)
    wanted = x @ ((unpacked(weights)[:, :depth] - middles) * scales[:, block]).T
    options = {"K": depth, "N": columns, "bits": bits, "block_size": 16}
    for flags in MODES:
        y = run(*node("com.microsoft.MatMulNBits", x, weights, scales, zero_points, np.int32(block), **options), *flags)
        np.testing.assert_allclose(y["y"], wanted, 0, 1e-5 * np.abs(wanted).max())
    assert bits == 2 or ("BlockMatMul", "cpu") in steps()


def test_g_idx_must_name_a_block(refusal, node, floats, octets):
    inputs = floats(1, 32), octets(2, 2, 8), floats(2, 2), None, np.int32([0, 2] * 16)
    assert "there are 2 blocks" in refusal(*node("com.microsoft.MatMulNBits", *inputs, K=32, N=2, block_size=16))


def test_empty_weights_leave_only_the_bias(agree, node, floats, octets):
    inputs = floats(3, 32), octets(0, 2, 8), floats(0), None, None, floats(5)
    agree(*node("com.microsoft.MatMulNBits", *inputs, K=32, N=5, bits=4, block_size=16))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.int4])
@pytest.mark.parametrize(
    ("gather_axis", "quantize_axis", "block_size", "scales"),
    [
        (0, 1, 16, (5, 3)),
        (1, 1, 16, (5, 3)),
        (0, 1, 0, (5, 1)),
        (0, 1, 0, (1, 1)),
        (0, 1, 16, (1, 3)),
        (1, 0, 0, (1, 1)),
    ],
)
def test_layouts_of_a_quantized_table(agree, node, floats, dtype, gather_axis, quantize_axis, block_size, scales):
    if dtype is ml_dtypes.int4:  # This type has a scale for every block.
        block_size, scales = 16, (5, 3) if quantize_axis == 1 else (1, 40)
    indices = np.array([[4, 0], [-2, 40], [-41, 1]])  # those out of range give zeros
    inputs = (floats(5, 40) * 2).astype(dtype), indices, floats(*scales)
    options = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": block_size}
    model, _ = node("com.microsoft.GatherBlockQuantized", *inputs, fed=0, **options)
    del model.graph.initializer[1]
    model.graph.input.append(onnx.helper.make_tensor_value_info("x1", onnx.TensorProto.INT64, indices.shape))
    agree(model, {"x1": indices})
