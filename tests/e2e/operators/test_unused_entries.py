"""Whatever lies in an unused part of a buffer never reaches a result, on any executor."""

import os

import numpy as np
import pytest

# This matches the executor suite, so that these tests find its compiled kernels in PoCL's cache.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

MODES = [[], ["--no-optimize"], ["--device", "reference"], ["--device", "opencl"]]
HEADS, GROUPS, WIDTH, KEYS = 4, 2, 16, 7
LENGTHS = np.array([6, 2])
BEYOND_LENGTHS = np.arange(KEYS) >= LENGTHS[:, None]


@pytest.fixture
def floats(random):
    return lambda *shape: random.normal(0, 0.5, shape).astype(np.float32)


@pytest.fixture
def ignores(run, agree):
    """Takes a model, its feeds, and the unused entries of some feeds. With plain numbers there, ONNX Runtime agrees."""

    def ignores(model, feeds, unused, outputs=("y",)):
        agree(model, feeds, 2e-5)
        wanted = run(model, feeds)
        spoiled = dict(feeds)
        for name, where in unused.items():
            rubbish = np.resize(np.float32([np.nan, np.inf, -np.inf, 3e38, 1e9]), feeds[name].shape)
            spoiled[name] = np.where(where, rubbish, feeds[name])
        for flags in MODES:
            got = run(model, spoiled, *flags)
            for name in outputs:
                np.testing.assert_allclose(got[name], wanted[name], 0, 1e-5, equal_nan=False, err_msg=str(flags))

    return ignores


def in_heads(unused):
    """Reshapes a mask of [batch, keys] so that it broadcasts against [batch, heads, keys, width]."""
    return unused[:, None, :, None]


@pytest.mark.parametrize("attributes", [{}, {"softcap": 2.0}, {"smooth_softmax": 1}], ids=str)
@pytest.mark.parametrize("fresh", [1, 0])
def test_a_grouped_cache_beyond_each_row(ignores, node, floats, fresh, attributes):
    heads = floats(2, 1, HEADS * WIDTH), *floats(2, 2, fresh, GROUPS * WIDTH), *floats(2, 2, GROUPS, KEYS, WIDTH)
    options = {"fed": 7, "outputs": ["y", "k", "v"], "num_heads": HEADS, "kv_num_heads": GROUPS} | attributes
    model = node("com.microsoft.GroupQueryAttention", *heads, np.int32(LENGTHS - 1), np.int32(6), **options)
    stale = in_heads(np.arange(KEYS) >= LENGTHS[:, None] - fresh)
    ignores(*model, {"x3": stale, "x4": stale}, ["y", "k", "v"])


@pytest.mark.parametrize("attributes", [{}, {"smooth_softmax": 1}], ids=str)
def test_a_grouped_cache_before_its_window(ignores, node, floats, attributes):
    heads = floats(1, 2, HEADS * WIDTH), *floats(2, 1, 2, GROUPS * WIDTH), *floats(2, 1, GROUPS, KEYS, WIDTH)
    options = {"fed": 7, "outputs": ["y", "k", "v"], "num_heads": HEADS, "kv_num_heads": GROUPS} | attributes
    lengths = np.int32([KEYS + 1]), np.int32(KEYS + 2)
    model = node("com.microsoft.GroupQueryAttention", *heads, *lengths, local_window_size=3, **options)
    forgotten = in_heads(np.arange(KEYS)[None] < KEYS - 2)
    ignores(*model, {"x3": forgotten, "x4": forgotten})


def test_the_padding_of_a_first_prompt(ignores, node, floats):
    heads = floats(2, 6, HEADS * WIDTH), *floats(2, 2, 6, GROUPS * WIDTH), None, None
    options = {"fed": 7, "outputs": ["y", "k", "v"], "num_heads": HEADS, "kv_num_heads": GROUPS}
    model = node("com.microsoft.GroupQueryAttention", *heads, np.int32(LENGTHS - 1), np.int32(6), **options)
    ignores(*model, {"x1": BEYOND_LENGTHS[:, :6, None], "x2": BEYOND_LENGTHS[:, :6, None]})


@pytest.mark.parametrize("attributes", [{}, {"softcap": 2.0}], ids=str)
@pytest.mark.parametrize("queries", [1, 30])
@pytest.mark.parametrize("hidden_by", ["lengths", "mask", "causality"])
def test_the_keys_that_attention_hides(ignores, node, floats, hidden_by, queries, attributes):
    unused = {
        "lengths": BEYOND_LENGTHS,
        "mask": np.array([[1, 0, 0, 1, 0, 0, 1], [0, 1, 1, 0, 0, 0, 0]], bool),
        "causality": np.arange(KEYS)[None] >= queries,
    }[hidden_by]
    mask = np.repeat(~unused[:, None, None], queries, 2) if hidden_by == "mask" else None
    inputs = floats(2, HEADS, queries, WIDTH), *floats(2, 2, GROUPS, KEYS, WIDTH), mask, None, None
    options = {"fed": 7, "opset": 24, "is_causal": int(hidden_by == "causality")} | attributes
    model = node("Attention", *inputs, LENGTHS if hidden_by == "lengths" else None, **options)
    ignores(*model, {"x1": in_heads(unused), "x2": in_heads(unused)})


@pytest.mark.parametrize("mask", [np.int32(LENGTHS), np.int32(~BEYOND_LENGTHS)], ids=["lengths", "flags"])
def test_the_padding_of_fused_attention(ignores, node, floats, mask):
    inputs = floats(2, 3, HEADS * WIDTH), *floats(2, 2, HEADS, KEYS, WIDTH), None, mask
    model = node("com.microsoft.MultiHeadAttention", *inputs, fed=5, num_heads=HEADS)
    ignores(*model, {"x1": in_heads(BEYOND_LENGTHS), "x2": in_heads(BEYOND_LENGTHS)})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_the_edge_of_an_image_that_is_sampled_outside(ignores, node, floats, mode):
    edge = np.pad(np.zeros((6, 6), bool), 1, constant_values=True)
    grid = np.float32([[[[-3, -3], [3, 3], [-1.2, 3], [0.1, -0.1]]]])
    ignores(*node("GridSample", floats(1, 2, 8, 8), grid, fed=2, mode=mode), {"x0": edge})


def test_the_edge_of_an_image_that_offsets_leave(run, node, floats):
    image, offsets = np.full((1, 1, 4, 4), np.nan, np.float32), np.full((1, 2, 4, 4), 9, np.float32)
    assert not run(*node("DeformConv", image, floats(1, 1, 1, 1), offsets))["y"].any()


def test_a_key_that_is_used_still_gives_nan(run, node, floats):
    q, k, v = floats(3, 1, 1, 3, WIDTH)
    v[0, 0, 1] = np.nan
    for flags in MODES:
        y = run(*node("Attention", q, k, v, None, None, None, np.array([2]), fed=7, opset=24), *flags)["y"]
        assert np.isnan(y).all()


def test_lengths_must_lie_within_their_buffer(refusal, node, floats):
    for length in [-1, 4]:
        model = node("Attention", *floats(3, 1, 1, 3, WIDTH), None, None, None, np.array([length]), fed=7, opset=24)
        assert f"{length} in 'nonpad_kv_seqlen' is out of range" in refusal(*model)
        model = node("RNN", floats(3, 1, 2), *floats(2, 1, 2, 2), None, np.int32([length]), fed=5, hidden_size=2)
        assert f"{length} in 'sequence_lens' is out of range" in refusal(*model)
