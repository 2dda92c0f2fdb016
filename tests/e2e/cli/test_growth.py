"""Large jobs whose cost must grow no faster than they do. A cost in the square of the size overruns the cap by far."""

import json
import resource

import numpy as np
import pytest


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (10,) * 2)
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)


@pytest.fixture
def run(cameo, save_model, tmp_path):
    def run(graph, **inputs):
        (tmp_path / "in.json").write_text(json.dumps(inputs))
        flags = ["-i", tmp_path / "in.json", "--threads=1", "--json"]
        return json.loads(cameo("run", save_model(graph), *flags, preexec_fn=capped).stdout)

    return run


def repeated(count, text, separator=" "):
    """{0} is the number of the step, and {1} that of the next."""
    return separator.join(text.format(i, i + 1) for i in range(count))


def names(count, prefix):
    return repeated(count, prefix + "{0}", ", ")


@pytest.mark.parametrize(
    ("attributes", "side"),
    [
        ("strides = [2, 2], dilations = [601, 601]", 1209),
        ("strides = [100000, 100000], pads = [0, 0, 299000, 299000]", 1003),
        ("dilations = [100000, 100000], pads = [0, 0, 199000, 199000]", 1004),
    ],
)
def test_a_transposed_convolution_with_wide_gaps(run, attributes, side):
    graph = f"""g (float[1, 1, 4, 4] x, float[1, 1, 3, 3] w) => (total, shape) {{
        y = ConvTranspose<{attributes}>(x, w)  total = ReduceSum<keepdims = 0>(y)  shape = Shape(y)
    }}"""
    # The pads leave all 16 x 9 products, the 9 of the first input, or the 16 of the first tap.
    total = {1209: 144, 1003: 9, 1004: 16}[side]
    ones = {"x": np.ones((1, 1, 4, 4)).tolist(), "w": np.ones((1, 1, 3, 3)).tolist()}
    assert run(graph, **ones) == {"total": total, "shape": [1, 1, side, side]}


LENGTH = 60_000
NUMBERS = list(range(LENGTH))


def test_mapping_a_long_sequence(run):
    graph = """g (seq(int64[1]) s) => (y) {
        t = SequenceMap<body = b (a) => (o) { o = Neg(a) }>(s)  y = ConcatFromSequence<axis = 0>(t)
    }"""
    assert run(graph, s=[[i] for i in NUMBERS])["y"] == [-i for i in NUMBERS]


EDITS = {
    "append": ("empty", "o = SequenceInsert(a, e)", NUMBERS),
    "prepend": ("empty", "o = SequenceInsert(a, e, zero)", NUMBERS[::-1]),
    "rotate": ("s", "p = SequenceErase(a, zero) m = Neg(e) o = SequenceInsert(p, m)", [-i for i in NUMBERS]),
    "stack": ("empty", "p = SequenceInsert(a, zero) q = SequenceErase(p) o = SequenceInsert(q, e)", NUMBERS),
    "optional": ("empty", "p = Optional(a) q = OptionalGetElement(p) o = SequenceInsert(q, e)", NUMBERS),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_loop_that_edits_the_ends_of_a_long_sequence(run, name):
    start, body, expected = EDITS[name]
    graph = f"""g (int64[n] x) => (y) <int64 zero = {{0}}> {{
        s = SplitToSequence<keepdims = 0>(x)  n = Size(x)  empty = SequenceEmpty<dtype = 7>()
        t = Loop<body = b (int64 i, bool c, a) => (c, o) {{ e = SequenceAt(s, i) {body} }}>(n, "", {start})
        y = ConcatFromSequence<axis = 0, new_axis = 1>(t)
    }}"""
    assert run(graph, x=NUMBERS)["y"] == expected


def test_sequences_that_share_elements_do_not_change_each_other(run):
    edits = """
        a = SequenceInsert(s, one)  b = SequenceInsert(a, one)  c = SequenceInsert(a, two)
        p = SequenceErase(b)        d = SequenceInsert(p, two)
        e = SequenceInsert(a, one, zero)  f = SequenceInsert(a, two, zero)
        q = SequenceErase(e, zero)  g = SequenceInsert(q, two, zero)  h = SequenceInsert(a, two, one)"""
    joins = " ".join(f"y{name} = ConcatFromSequence<axis = 0, new_axis = 1>({name})" for name in "abcdefgh")
    graph = f"""g (int64[n] x) => (ya, yb, yc, yd, ye, yf, yg, yh)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}>
        {{ s = SplitToSequence<keepdims = 0>(x) {edits} {joins} }}"""
    expected = [[7, 1], [7, 1, 1], [7, 1, 2], [7, 1, 2], [1, 7, 1], [2, 7, 1], [2, 7, 1], [7, 2, 1]]
    assert list(run(graph, x=[7]).values()) == expected


def test_very_many_values_that_are_live_at_once(run):
    count = 30_000
    # Every v is read again at the end, so an overlap in the arena would change the sum.
    steps = repeated(count, "v{1} = Add(v{0}, one)")
    graph = f"""g (int64[n] v0) => (y) <int64 one = {{1}}> {{ {steps} y = Sum({names(count + 1, "v")}) }}"""
    total = count * (count + 1) // 2
    assert run(graph, v0=[0, 1] * 9)["y"] == [total, total + count + 1] * 9


def test_a_value_with_very_many_readers(run):
    count = 30_000
    constants = repeated(count, "int64 c{0} = {{{0}}}", ", ")
    # Each t has two readers, so all of them are computed first and then wait for the second sum.
    sums = f"a = Sum({names(count, 't')}) b = Max({names(count, 't')})"
    graph = f"g (int64[1] x) => (a, b) <{constants}> {{ r = Neg(x) {repeated(count, 't{0} = Mul(r, c{0})')} {sums} }}"
    assert run(graph, x=[-1]) == {"a": [count * (count - 1) // 2], "b": [count - 1]}


def test_a_concat_of_very_many_inputs_of_open_sizes(run):
    count = 20_000
    graph = f"g ({repeated(count, 'int64[n{0}] x{0}', ', ')}) => (y) {{ y = Concat<axis = 0>({names(count, 'x')}) }}"
    inputs = {f"x{i}": [i] * (1 + i % 3) for i in range(count)}
    assert run(graph, **inputs)["y"] == [i for part in inputs.values() for i in part]
