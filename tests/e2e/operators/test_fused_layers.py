"""The float operators of com.microsoft."""

import numpy as np
import onnx
import pytest

BATCH, TOKENS, HEADS, WIDTH = 2, 3, 4, 16
HIDDEN = HEADS * WIDTH


@pytest.fixture
def floats(random):
    return lambda *shape: random.normal(0, 0.5, shape).astype(np.float32)


@pytest.fixture
def same(agree, node):
    return lambda op, *inputs, **options: agree(*node(f"com.microsoft.{op}", *inputs, **options), 2e-5)


def test_gelus(same, floats):
    x, bias = floats(3, 7) * 4, floats(7)
    same("Gelu", x)
    same("BiasGelu", x, bias)
    same("FastGelu", x, bias)
    same("QuickGelu", x, alpha=1.5)


def test_skip_norms(same, floats):
    x, skip, outputs = floats(2, 3, 8), floats(1, 3, 8), ["y", "", "", "sum"]
    same("SkipLayerNormalization", x, skip, floats(8), floats(8), floats(8), fed=2, outputs=outputs, epsilon=1e-3)
    same("SkipSimplifiedLayerNormalization", x, skip, floats(8), floats(8), fed=2, outputs=outputs)


def test_rms_norm_is_known_in_both_domains(run, node, floats):
    x, scale = floats(2, 8), floats(8)
    for domain in ["", "com.microsoft."]:
        y = run(*node(f"{domain}SimplifiedLayerNormalization", x, scale, epsilon=0.1))["y"]
        np.testing.assert_allclose(y, x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * scale, 1e-5)


@pytest.mark.parametrize("positions", [None, np.int32([[4, 2, 0]])])
def test_embed_layer_norm(same, floats, positions):
    ids, segments, mask = (
        np.int32([[1, 8, 0], [2, 2, 5]]),
        np.int32([[0, 0, 1], [0, 1, 1]]),
        np.int32([[1, 1, 0], [1, 1, 1]]),
    )
    tables = floats(9, 8), floats(5, 8), floats(2, 8), floats(8), floats(8)
    same("EmbedLayerNormalization", ids, segments, *tables, mask, positions, fed=2, outputs=["y", "lengths", "sum"])


def test_embed_layer_norm_with_quantized_tables(same, random):
    ids, segments = np.int32([[1, 8, 0], [2, 2, 5]]), np.int32([[0, 0, 1], [0, 1, 1]])
    tables = [random.integers(0, 256, shape, np.uint8) for shape in [(9, 8), (5, 8), (2, 8), 8, 8]]
    parameters = *np.float32([0.01, 0.02, 0.03, 0.004, 0.005]), *np.uint8([128, 100, 0, 9, 255])
    same("QEmbedLayerNormalization", ids, segments, *tables, 1 - segments, *parameters, fed=2, outputs=["y", "lengths"])


def test_fused_products(same, floats):
    same("FusedMatMul", floats(2, 5, 3), floats(2, 4, 5), transA=1, transB=1, alpha=0.5)
    same("FusedMatMul", floats(3, 2, 5), floats(5, 2, 4), transBatchA=1, transBatchB=1)
    same("FusedGemm", floats(3, 5), floats(4, 5), floats(4), transB=1, activation="LeakyRelu", activation_alpha=0.3)
    x, weights = floats(1, 2, 5, 5), floats(3, 2, 3, 3)
    same("FusedConv", x, weights, floats(3), floats(1, 3, 3, 3), activation="Clip", activation_params=[-0.2, 0.4])
    same("FusedConv", x, weights, activation="HardSigmoid", activation_params=[0.3, 0.4], pads=[1, 1, 1, 1])


MASKS = {
    "none": None,
    "lengths": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 1, 0]),
    "keys": np.int32([[1, 0, 1, 1, 1], [1, 1, 1, 0, 0]]),
    "pairs": np.int32([np.tri(3, 5, 1), np.tri(3, 5, 2)]),
}


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(same, floats, mask, unidirectional):
    inputs = (
        floats(BATCH, TOKENS, 8),
        floats(8, 3 * HIDDEN),
        floats(3 * HIDDEN),
        MASKS[mask],
        floats(2, BATCH, HEADS, 2, WIDTH),
    )
    same("Attention", *inputs, outputs=["y", "present"], num_heads=HEADS, unidirectional=unidirectional)


def test_attention_with_wider_values_and_a_bias(same, floats):
    inputs = floats(BATCH, TOKENS, 8), floats(8, 32), floats(32), None, None, floats(1, HEADS, TOKENS, TOKENS)
    same("Attention", *inputs, num_heads=HEADS, qkv_hidden_sizes=[8, 8, 16], scale=0.7)


def test_quantized_attention(same, floats, random):
    x, weights = random.integers(0, 256, (BATCH, 5, 8), np.uint8), random.integers(-64, 64, (8, 3 * HIDDEN), np.int8)
    scales = np.float32(0.01), floats(3 * HIDDEN) / 100
    same("QAttention", x, weights, floats(3 * HIDDEN), *scales, MASKS["keys"], np.uint8(128), num_heads=HEADS)


@pytest.mark.parametrize("mask", ["none", "lengths", "keys"])
def test_multi_head_attention(same, floats, mask):
    q, bias = floats(BATCH, TOKENS, HIDDEN), floats(3 * HIDDEN)
    projected, split = floats(2, BATCH, 5, HIDDEN), floats(2, BATCH, HEADS, 5, WIDTH)
    same("MultiHeadAttention", q, *projected, bias, MASKS[mask], floats(1, HEADS, TOKENS, 5), fed=3, num_heads=HEADS)
    same("MultiHeadAttention", q, *split, None, MASKS[mask], fed=3, num_heads=HEADS)
    inputs = q, *projected[:, :, :3], bias, MASKS[mask], None, *split[:, :, :, :2]
    same("MultiHeadAttention", *inputs, fed=3, outputs=["y", "k", "v"], num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(same, floats, interleaved):
    places, tables = np.array([[3, 1, 4], [0, 1, 2]]), floats(2, 9, WIDTH // 2)
    same("RotaryEmbedding", floats(BATCH, TOKENS, HIDDEN), places, *tables, fed=2, interleaved=interleaved)
    same("RotaryEmbedding", floats(BATCH, HEADS, TOKENS, WIDTH), np.array([5]), *tables, fed=2, interleaved=interleaved)
    part = {"num_heads": HEADS, "rotary_embedding_dim": 8, "interleaved": interleaved}
    same("RotaryEmbedding", floats(BATCH, TOKENS, HIDDEN), places, *tables[:, :, :4], fed=2, **part)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 2},
        {"softcap": 0.5},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("tokens", "past", "lengths"),
    [(3, 0, [3, 3]), (1, 4, [5, 5]), (1, 4, [5, 2]), (3, 4, [7]), (1, 9, [5, 3])],
    ids=["prompt", "step", "ragged step", "second prompt", "long buffer"],
)
def test_group_query_attention(same, floats, attributes, tokens, past, lengths):
    batch, groups = len(lengths), 2
    caches = floats(2, batch, groups, past, WIDTH)
    for row, length in enumerate(lengths):
        caches[:, row, :, length - tokens :] = 0
    q, keys_and_values = floats(batch, tokens, HIDDEN), floats(2, batch, tokens, groups * WIDTH)
    rest = *caches, np.int32(lengths) - 1, np.int32(max(lengths)), *floats(2, 12, WIDTH // 2)
    options = {"fed": 7, "outputs": ["y", "k", "v"], "num_heads": HEADS, "kv_num_heads": groups} | attributes
    same("GroupQueryAttention", q, *keys_and_values, *rest, **options)


def test_group_query_attention_packed_with_a_bias_and_sinks(same, floats):
    inputs = (
        floats(1, TOKENS, 8 * WIDTH),
        None,
        None,
        None,
        None,
        np.int32([TOKENS - 1]),
        np.int32(TOKENS),
        None,
        None,
        None,
    )
    options = {"outputs": ["y", "k", "v"], "num_heads": HEADS, "kv_num_heads": 2}
    same("GroupQueryAttention", *inputs, floats(1, 1, TOKENS, TOKENS), floats(HEADS), **options)


SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "swiglu_limit": 0.8,
    "activation_alpha": 1.7,
    "activation_beta": 1.0,
}


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize(
    "activation", [SWIGLU, *({"activation_type": name} for name in ["relu", "gelu", "silu"])], ids=str
)
def test_mixture_of_experts(same, floats, activation, normalize):
    inner = 24 if activation is SWIGLU else 12
    layers = floats(5, inner, 8), floats(5, inner), floats(5, 8, 12), floats(5, 8)
    same("MoE", floats(2, 2, 8), floats(4, 5), *layers, fed=2, k=2, normalize_routing_weights=normalize, **activation)


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize(("bits", "blocks"), [(4, ()), (8, ()), (4, (2,))])
def test_mixture_of_quantized_experts(same, floats, random, bits, blocks, normalize):
    def layer(rows):
        return (
            random.integers(0, 256, (3, rows, 4 * bits), np.uint8),
            floats(3, rows, *blocks) / 2**bits,
            floats(3, rows),
        )

    options = {"expert_weight_bits": bits, "normalize_routing_weights": normalize} | (
        {"block_size": 16} if blocks else {}
    )
    same("QMoE", floats(4, 32), floats(4, 3), *layer(64), *layer(32), fed=2, k=2, **options, **SWIGLU)


def test_an_option_that_is_not_lowered_is_refused(cameo, node, floats, tmp_path):
    model, _ = node("com.microsoft.Attention", floats(1, 2, 4), floats(4, 12), num_heads=1, do_rotary=1)
    onnx.save(model, tmp_path / "model.onnx")
    assert "do_rotary" in cameo("check", tmp_path / "model.onnx", status=1).stdout
