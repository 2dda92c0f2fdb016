"""The value that state has in the first step of a sequence, for a model with no config."""

import numpy as np
import onnxruntime
import pytest

from serving import floats, refused
from toy_models import DIGITS, serialized


def run(server, model, steps):
    return [
        server.infer(model, {"x": x}, sequence_id=1, sequence_start=i == 0)["y"].tolist() for i, x in enumerate(steps)
    ]


def test_an_initializer_is_the_first_value(serve, repository):
    graph = DIGITS.replace("<int64 ten", "<int64[1] s = {9}, int64 ten").replace("total", "y")
    state = 'sequence_batching { state { input_name: "s" output_name: "s_out" data_type: TYPE_INT64 dims: 1 } }'
    server = serve(repository.add("named", graph).add("declared", graph, config=state))
    assert run(server, "named", np.array([[1], [2]])) == [[91], [912]]
    assert run(server, "declared", np.array([[1]])) == [[91]]


def test_an_axis_takes_its_size_from_the_input_that_shares_its_name(serve, repository):
    graph = """g (float[batch, 2] x, float[batch, 2] past_h) => (float[batch, 2] y, float[batch, 2] present_h) {
        y = Add(x, past_h)  present_h = Identity(y) }"""
    server = serve(repository.add("m", graph))
    assert run(server, "m", [floats([1, 2])] * 2) == [[[1, 2]], [[2, 4]]]
    assert run(server, "m", [floats([1, 2], [3, 4])] * 2)[1] == [[2, 4], [6, 8]]


GROWING = {
    "plain": ("float[m] k_cache", "new_k_cache = Concat<axis = 0>(k_cache, x)  all = Identity(new_k_cache)"),
    "named_as_the_input": ("float[n] k_cache", "new_k_cache = Concat<axis = 0>(k_cache, x)  all = Abs(new_k_cache)"),
    "moved_first": (
        "float[1, m] k_cache",
        """turned = Transpose(k_cache)  column = Unsqueeze(x, one)  all = Concat<axis = -2>(turned, column)
           new_k_cache = Transpose(all)""",
    ),
    "in_a_branch": (
        "float[m] k_cache",
        """sum = ReduceSum(x)  go = Cast<to = 9>(sum)
           new_k_cache = If(go) <then_branch = a () => (z) { z = Concat<axis = 0>(k_cache, x) },
                                 else_branch = b () => (z) { z = Identity(k_cache) }>
           all = Identity(new_k_cache)""",
    ),
}


def test_an_axis_that_grows_starts_empty(serve, repository):
    for name, (cache, body) in GROWING.items():
        output = cache.replace("k_cache", "new_k_cache")
        head = f"g (float[n] x, {cache}) => (float y, {output}) <int64[1] one = {{1}}>"
        repository.add(name, f"{head} {{ {body}  y = ReduceMean<keepdims = 0>(all) }}")
    server = serve(repository)
    for name in GROWING:
        assert run(server, name, [floats(2, 4), floats(9)]) == [3, 5], name


GUESSES = {
    "any_size_fits": "y = Add(x, past_x)  present_x = Identity(y)",
    "replaced": "y = Sub(x, past_x)  present_x = Identity(x)",
    "joined_but_not_kept": "y = Concat<axis = 0>(past_x, x)  present_x = Identity(x)",
}


def test_a_size_that_would_be_a_guess_is_refused(serve, repository):
    for name, body in GUESSES.items():
        repository.add(name, f"g (float[n] x, float[m] past_x) => (float[k] y, float[j] present_x) {{ {body} }}")
    # Its size has a name, but the first step shows that the axis grows in some other way.
    grown = """g (float[n] x, float[n] past_x) => (float[n] y, float[m] present_x) <int64[2] pads = {0, 1}> {
        y = Add(x, past_x)  present_x = Pad(y, pads) }"""
    server = serve(repository.add("grown", grown))
    for name in [*GUESSES, "grown"]:
        with refused("INVALID_ARGUMENT", "initial_state"):
            run(server, name, [floats(1)])
    assert server.metric("cameo_sequences") == 0
    server.infer("replaced", {"x": floats(5), "past_x": floats(0)}, sequence_id=1, sequence_start=True)
    assert server.infer("replaced", {"x": floats(7)}, sequence_id=1)["y"] == 2


RECURRENT = """g (float[?, 3] x, float[2, ?, 4] state) => (float[1, ?, 4] y, float[2, ?, 4] stateN)
    <int64[1] front = {0}, int64 first = {0}, int64 second = {1}> {
    steps = Unsqueeze(x, front)
    h2 = Gather(state, first)  h = Unsqueeze(h2, front)  c2 = Gather(state, second)  c = Unsqueeze(c2, front)
    all, y, cell = LSTM<hidden_size = 4>(steps, w, r, , , h, c)
    stateN = Concat<axis = 0>(y, cell) }"""

CELL = """g (float[?, 3] x, float[?, 4] state) => (float[?, 4] y, float[?, 4] stateN) {
    fresh = MatMul(x, w)  old = Gemm(state, r)  sum = Add(fresh, old)  y = Tanh(sum)  stateN = Identity(y) }"""

ATTENTION = """g (float[b, n, 16] x, float[?, 1, ?, 16] k, float[?, 1, ?, 16] v) => (float[b, n, 16] y,
      float[?, 1, ?, 16] k_out, float[?, 1, ?, 16] v_out) {
    y, k_out, v_out = com.microsoft.MultiHeadAttention<num_heads = 1>(x, x, x, , , , k, v) }"""


@pytest.mark.parametrize(
    ("graph", "weights", "shape", "first"),
    [
        (RECURRENT, {"w": (1, 16, 3), "r": (1, 16, 4)}, (2, 3), {"state": (2, 2, 4)}),
        (CELL, {"w": (3, 4), "r": (4, 4)}, (2, 3), {"state": (2, 4)}),
        (ATTENTION, {}, (2, 1, 16), {"k": (2, 1, 0, 16), "v": (2, 1, 0, 16)}),
    ],
    ids=["lstm", "cell", "attention"],
)
def test_an_operator_shows_what_the_axes_without_names_are(serve, repository, graph, weights, shape, first):
    steps = np.random.default_rng(0).random((3, *shape), np.float32)
    session = onnxruntime.InferenceSession(serialized(graph, weights))
    state, expected = {name: np.zeros(size, np.float32) for name, size in first.items()}, []
    for x in steps:
        y, *after = session.run(None, {"x": x} | state)
        state = dict(zip(state, after, strict=True))
        expected.append(y)
    np.testing.assert_allclose(run(serve(repository.add("m", graph, weights)), "m", steps), expected, atol=1e-5)
