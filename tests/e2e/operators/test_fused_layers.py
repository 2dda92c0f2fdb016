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


@pytest.fixture
def refused(refusal, node):
    return lambda op, *inputs, **options: refusal(*node(f"com.microsoft.{op}", *inputs, fed=len(inputs), **options))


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


@pytest.mark.parametrize(
    ("index", "value", "complaint"),
    [
        (7, [[1, 1], [1, 0]], "the mask has the shape [2, 2] but must have [2, 3]"),
        (7, [[1, 1, 0]], "the mask has the shape [1, 3]"),
        (1, [[0], [1]], "'segment_ids' has the shape [2, 1]"),
        (8, [[0], [1]], "'position_ids' has the shape [2, 1]"),
        (0, [[1, -1, 0], [2, 2, 5]], "-1 in 'input_ids' is out of range"),
        (1, [[0, -1, 0], [0, 0, 0]], "-1 in 'segment_ids' is out of range"),
        (8, [[0, 1, -2]], "-2 in 'position_ids' is out of range"),
    ],
)
def test_embed_layer_norm_refuses_what_does_not_fit(refused, floats, index, value, complaint):
    ids = np.zeros((2, 3), np.int32)
    inputs = [ids, ids, floats(9, 8), floats(5, 8), floats(2, 8), floats(8), floats(8), None, None]
    inputs[index] = np.int32(value)
    assert complaint in refused("EmbedLayerNormalization", *inputs, outputs=["y", "lengths"])


def test_fused_layers_do_not_broadcast_what_must_fit(refused, floats):
    assert "must have [7]" in refused("BiasGelu", floats(3, 7), floats(1))
    assert "the skip has" in refused("SkipLayerNormalization", floats(2, 3, 8), floats(2, 1, 8), floats(8))
    assert "term to add" in refused("FusedConv", floats(1, 1, 3, 3), floats(2, 1, 1, 1), None, floats(1, 2, 1, 1))
    assert "batch axis" in refused("FusedMatMul", floats(3, 3, 3), floats(3, 3), transBatchA=1)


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


def test_fused_gemm_with_selu(same, floats):
    same("FusedGemm", floats(3, 5), floats(5, 4), activation="Selu", activation_alpha=1.5, activation_gamma=2.0)


MASKS = {
    "none": None,
    "lengths": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 1, 0]),
    "lengths and offsets": np.int32([4, 2, 0, 3, 6, 0, 4, 6]),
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


@pytest.mark.parametrize("mask", ["none", "lengths", "lengths and offsets", "keys"])
def test_multi_head_attention(same, floats, mask):
    q, bias = floats(BATCH, TOKENS, HIDDEN), floats(3 * HIDDEN)
    projected, split = floats(2, BATCH, 5, HIDDEN), floats(2, BATCH, HEADS, 5, WIDTH)
    same("MultiHeadAttention", q, *projected, bias, MASKS[mask], floats(1, HEADS, TOKENS, 5), fed=3, num_heads=HEADS)
    same("MultiHeadAttention", q, *split, None, MASKS[mask], fed=3, num_heads=HEADS)
    inputs = q, *projected[:, :, :3], bias, MASKS[mask], None, *split[:, :, :, :2]
    same("MultiHeadAttention", *inputs, fed=3, outputs=["y", "k", "v"], num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize(("queries", "keys", "past"), [(3, 5, 0), (5, 3, 0), (1, 4, 0), (3, 5, 2), (4, 1, 2)])
def test_unidirectional_attention_with_other_numbers_of_queries_and_keys(same, floats, queries, keys, past):
    inputs = [floats(BATCH, queries, HIDDEN), *floats(2, BATCH, keys, HIDDEN), None, None, None]
    inputs += list(floats(2, BATCH, HEADS, past, WIDTH)) if past else []
    same("MultiHeadAttention", *inputs, fed=3, outputs=["y", "k", "v"], num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("penalty", [-10000.0, -2.0])
def test_a_query_that_sees_only_padding_attends_to_it(agree, node, floats, penalty):
    inputs = *floats(3, BATCH, 4, HIDDEN), None, np.int32([[0, 0, 1, 1], [0, 0, 0, 0]])
    options = {"num_heads": HEADS, "unidirectional": 1, "mask_filter_value": penalty}
    agree(*node("com.microsoft.MultiHeadAttention", *inputs, fed=5, **options), 2e-3)  # as fine as floats are at 10,000


@pytest.mark.parametrize(
    ("mask", "bias", "complaint"),
    [
        ([[1], [0]], None, "the mask has the shape [2, 1] but must have [2, 3]"),
        ([[[1, 1, 0]], [[1, 0, 0]]], None, "the mask has the shape [2, 1, 3]"),
        ([3, 2, 1, 0], None, "does not hold the lengths"),
        ([3, -1], None, "-1 in 'mask' is out of range"),
        (None, (1, 1, 3, 1), "must have a column for each of [3] keys"),
    ],
)
def test_multi_head_attention_refuses_a_mask_that_does_not_fit(refused, floats, mask, bias, complaint):
    inputs = *floats(3, BATCH, TOKENS, HIDDEN), None, mask and np.int32(mask), bias and floats(*bias)
    assert complaint in refused("MultiHeadAttention", *inputs, num_heads=HEADS)


def test_rotary_embedding_with_a_table_wider_than_it_turns(same, floats):
    inputs = floats(BATCH, TOKENS, HIDDEN), np.array([[3, 1, 8], [0, 1, 2]]), *floats(2, 9, WIDTH // 2)
    same("RotaryEmbedding", *inputs, fed=2, num_heads=HEADS, rotary_embedding_dim=8)


def test_rotary_embedding_refuses_positions_that_do_not_fit(refused, refusal, node, floats):
    x, tables = floats(1, HEADS, TOKENS, WIDTH), floats(2, 9, WIDTH // 2)
    for places in [[[0, -1, 2]], [-1]]:
        assert "-1 in 'position_ids' is out of range" in refused("RotaryEmbedding", x, np.array(places), *tables)
    assert "must have [1, 3]" in refused("RotaryEmbedding", x, np.array([[4]]), *tables)
    assert "half as wide" in refused("RotaryEmbedding", x, np.array([0]), *tables[:, :, :4])
    standard = node("RotaryEmbedding", x, *tables, np.array([[0, -1, 2]]), fed=4, opset=23)
    assert "-1 in 'position_ids' is out of range" in refusal(*standard)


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


GROUPED = {"outputs": ["y", "k", "v"], "num_heads": HEADS, "kv_num_heads": 2}


@pytest.fixture
def grouped(floats):
    """The inputs of a GroupQueryAttention, up to its tables of angles."""

    def grouped(tokens, fresh, past, lengths):
        batch = len(lengths)
        heads = floats(batch, tokens, HIDDEN), *floats(2, batch, fresh, 2 * WIDTH), *floats(2, batch, 2, past, WIDTH)
        return [*heads, np.int32(lengths) - 1, np.int32(max(lengths)), *floats(2, 20, WIDTH // 2)]

    return grouped


@pytest.mark.parametrize(("tokens", "past", "lengths"), [(3, 0, [3, 2]), (1, 0, [1, 1]), (1, 4, [5, 2]), (3, 4, [7])])
def test_only_a_first_prompt_counts_up_from_its_first_position(same, grouped, tokens, past, lengths):
    positions = np.array([[5, 9, 2], [7, 1, 1]])[: len(lengths), :tokens]
    same("GroupQueryAttention", *grouped(tokens, tokens, past, lengths), positions, fed=10, do_rotary=1, **GROUPED)


@pytest.mark.parametrize("do_rotary", [0, 1])
@pytest.mark.parametrize(("tokens", "past", "lengths"), [(1, 5, [5, 2]), (3, 3, [3, 2]), (2, 9, [6])])
def test_group_query_attention_borrows_a_cache(same, grouped, tokens, past, lengths, do_rotary):
    same("GroupQueryAttention", *grouped(tokens, 0, past, lengths), fed=7, do_rotary=do_rotary, **GROUPED)


@pytest.mark.parametrize(
    "attributes", [{"q_norm_epsilon": 0.1, "k_norm_epsilon": 0.2}, {"local_window_size": 0}], ids=str
)
def test_rare_attributes_of_group_query_attention(same, grouped, attributes):
    same("GroupQueryAttention", *grouped(3, 3, 0, [3]), fed=7, **GROUPED, **attributes)


def test_group_query_attention_normalizes_its_heads(run, node, grouped, floats):
    def normalized(x, weights, epsilon):
        heads = x.reshape(*x.shape[:2], -1, WIDTH)
        return (heads / np.sqrt((heads * heads).mean(3, keepdims=True) + epsilon) * weights).reshape(x.shape)

    def results(*inputs):
        options = {"do_rotary": 1, "q_norm_epsilon": 0.5, "qk_norm_epsilon": 0.25} | GROUPED
        return run(*node("com.microsoft.GroupQueryAttention", *inputs, fed=7, **options))

    (q, k, *rest), weights = grouped(2, 2, 3, [5]), floats(2, WIDTH)
    got = results(q, k, *rest, *[None] * 5, *weights)
    for name, wanted in results(normalized(q, weights[0], 0.5), normalized(k, weights[1], 0.25), *rest).items():
        np.testing.assert_allclose(got[name], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("index", "value", "complaint"),
    [
        (10, np.zeros((1, 1, 2, 6), np.float32), "must have a column for each of [5] keys"),
        (10, np.zeros((1, 1, 1, 5), np.float32), "must have a row for each of [2] queries"),
        (11, np.zeros(1, np.float32), "'head_sink' has the shape [1]"),
        (9, np.array([[3, -1]]), "-1 in 'position_ids' is out of range"),
        (9, np.array([[3]]), "'position_ids' has the shape [1, 1]"),
        (5, np.int32([-1]), "-1 in 'seqlens_k' is out of range"),
        (6, np.int32(4), "4 in 'seqlens_k' is out of range"),
        (6, np.int32(6), "is more than the past"),
    ],
)
def test_group_query_attention_refuses_what_does_not_fit(refused, grouped, index, value, complaint):
    inputs = [*grouped(2, 2, 3, [5]), None, None, None]
    inputs[index] = value
    assert complaint in refused("GroupQueryAttention", *inputs, do_rotary=1, **GROUPED)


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


TIED_SCORES = np.float32([[0, 0, 0, 0], [1, 0, 1, 1], [2, 1, 1, 0]])


@pytest.fixture
def quantized_experts(floats, random):
    """The inputs of a QMoE with four experts, up to its second layer."""
    layers = [(random.integers(0, 256, (4, rows, 16), np.uint8), floats(4, rows) / 16, None) for rows in (64, 32)]
    return lambda scores: [floats(3, 32), scores, *layers[0], *layers[1]]


@pytest.mark.parametrize("k", [1, 2])
def test_the_last_of_tied_experts_is_chosen(same, floats, quantized_experts, k):
    same("MoE", floats(3, 8), TIED_SCORES, floats(4, 12, 8), None, floats(4, 8, 12), fed=2, k=k)
    same("QMoE", *quantized_experts(TIED_SCORES), fed=2, k=k, **SWIGLU)


@pytest.mark.parametrize("normalize", [0, 1])
def test_optional_inputs_of_quantized_experts(same, floats, random, quantized_experts, normalize):
    inputs = [*quantized_experts(floats(3, 4)), None, None, None]
    options = {"fed": 2, "k": 2, "normalize_routing_weights": normalize} | SWIGLU
    same("QMoE", *inputs, *[None] * 6, **options)
    zero_points = [random.integers(0, 256, (4, rows // 2), np.uint8) for rows in (64, 32)]
    same("QMoE", *inputs, *zero_points, None, abs(floats(3, 4)), **options)


def test_an_option_that_is_not_lowered_is_refused(cameo, node, floats, tmp_path):
    model, _ = node("com.microsoft.Attention", floats(1, 2, 4), floats(4, 12), num_heads=1, do_rotary=1)
    onnx.save(model, tmp_path / "model.onnx")
    assert "do_rotary" in cameo("check", tmp_path / "model.onnx", status=1).stdout
