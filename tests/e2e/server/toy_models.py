"""Small models whose answers are plain, and the repositories that hold them."""

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

# ONNX's name, the protocol's, and values at the edges of the type.
DATATYPES = {
    "bool": ("BOOL", np.array([True, False, True])),
    **{
        name: (name.upper(), np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name))
        for name in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    },
    "float16": ("FP16", np.array([-65504, 0.1, 6e-8], np.float16)),
    "bfloat16": ("BF16", np.array([-3e38, 0.1, 1], ml_dtypes.bfloat16)),
    "float": ("FP32", np.array([-3.4e38, 0.1, 1e-45], np.float32)),
    "double": ("FP64", np.array([-1.7e308, 0.1, 5e-324])),
    "string": ("BYTES", np.array([b"", "é\n".encode(), b"text"], object)),
}


def echo(kind):
    return f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}"


def times(factor):
    return f"g (float[n] x) => (float[n] y) <float factor = {{{factor}}}> {{ y = Mul(x, factor) }}"


ROWS = "g (float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[n, 3] gap) { sum = Add(a, b) gap = Sub(a, b) }"

SCORES = "g (float[n, 3] x) => (float[n, 3] y) { y = Identity(x) }"

LOOKUP = "g (int64[n] x) => (float[n] y) <float[3] table = {10, 20, 30}> { y = Gather(table, x) }"

# Makes as many floats as it is told to.
FILL = "g (int64[1] x) => (float[n] y) { y = ConstantOfShape<value = float[1] {1}>(x) }"

# Counts to x, one step at a time.
COUNT = """
g (int64 x) => (int64 y) <int64 zero = {0}, int64 one = {1}, bool yes = {1}> {
    y = Loop<body = b (int64 i, bool go, int64 so_far) => (bool again, int64 more) {
        again = Identity(go)
        more = Add(so_far, one)
    }>(x, yes, zero)
}"""
FOREVER = {"x": np.array(2**60)}

# Keeps a running total, in state that the server recognizes by its names. An index past the table makes a step fail.
TOTAL = """
g (int64[1] x, float[1] state) => (float[1] y, float[1] stateN) <float[3] table = {1, 10, 100}> {
    step = Gather(table, x)
    stateN = Add(state, step)
    y = Identity(stateN)
}"""

# Appends x to the digits of its total, so a step that is repeated, lost or out of order shows.
DIGITS = """
g (int64[1] x, int64[1] s) => (int64[1] total, int64[1] s_out) <int64 ten = {10}> {
    shifted = Mul(s, ten)
    s_out = Add(shifted, x)
    total = Identity(s_out)
}"""

# Passes x on, after a loop of `trips` trips. It fails unless `index` is 0.
GATE = """
g (int64[1] x, int64[1] trips, int64[1] index) => (int64[1] y) <int64[1] table = {0}, bool yes = {1}> {
    limit = Squeeze(trips)
    same = Loop<body = b (int64 i, bool go, int64[1] before) => (bool again, int64[1] after) {
        again = Identity(go)
        after = Identity(before)
    }>(limit, yes, x)
    zero = Gather(table, index)
    y = Add(same, zero)
}"""

# One layer of attention, with a cache as exporters write it.
DECODER = """
g (int64[batch, new] input_ids, float[batch, 2, past, 16] "past_key_values.0.key",
   float[batch, 2, past, 16] "past_key_values.0.value")
  => (float[batch, new, 50] logits, float[batch, 2, all, 16] "present.0.key",
      float[batch, 2, all, 16] "present.0.value")
  <int64[4] split = {0, 0, 2, 16}, int64[3] join = {0, 0, 32}> {
    x = Gather(table, input_ids)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm = [0, 2, 1, 3]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", k)
    "present.0.value" = Concat<axis = 2>("past_key_values.0.value", v)
    keys = Transpose<perm = [0, 1, 3, 2]>("present.0.key")
    scores = MatMul(q, keys)
    weights = Softmax(scores)
    mixed0 = MatMul(weights, "present.0.value")
    mixed1 = Transpose<perm = [0, 2, 1, 3]>(mixed0)
    mixed = Reshape(mixed1, join)
    logits = MatMul(mixed, head)
}"""
DECODER_WEIGHTS = {"table": (50, 32), "wq": (32, 32), "wk": (32, 32), "wv": (32, 32), "head": (32, 50)}


def heavy(columns):
    """A graph and its weights, of 4 KiB for each column."""
    return f"g (float[n, 1024] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}", {"w": (1024, columns)}


def ensemble(inputs, outputs, steps, more="", kind="TYPE_INT64", dims="1"):
    """A config. `inputs` and `outputs` list names, and each step is a model with its input map and its output map."""

    def entries(field, names):
        return " ".join(f'{field} {{ key: "{own}" value: "{name}" }}' for own, name in names.items())

    lines = ['platform: "ensemble"', more]
    for field, names in [("input", inputs), ("output", outputs)]:
        lines += [f'{field} {{ name: "{name}" data_type: {kind} dims: [{dims}] }}' for name in names.split()]
    lines.append("ensemble_scheduling {")
    for model, taken, given in steps:
        maps = f"{entries('input_map', taken)} {entries('output_map', given)}"
        lines.append(f'step {{ model_name: "{model}" model_version: -1 {maps} }}')
    return "\n".join([*lines, "}"])


def gated(member):
    """An ensemble with a gate before a member that is like DIGITS, and another after it."""
    steps = [
        ("gate", {"x": "x", "trips": "early_trips", "index": "early_index"}, {"y": "digit"}),
        (member, {"x": "digit"}, {"total": "sum"}),
        ("gate", {"x": "sum", "trips": "late_trips", "index": "late_index"}, {"y": "total"}),
    ]
    return ensemble("x early_trips early_index late_trips late_index", "total", steps)


def through_gates(x, **settings):
    """The inputs of a gated ensemble."""
    feeds = {"x": x, "early_trips": 0, "early_index": 0, "late_trips": 0, "late_index": 0} | settings
    return {name: np.array([value]) for name, value in feeds.items()}


def serialized(graph, weights=None):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>' + graph
    )
    random = np.random.default_rng(0)
    for name, shape in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(random.random(shape, np.float32) - 0.5, name))
    return model.SerializeToString()


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)

    def __str__(self):
        return str(self.path)

    def write(self, relative, contents):
        """Writes the file whole or not at all, as a careful deployment does."""
        path = self.path / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(".partial")
        partial.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        partial.rename(path)
        return self

    def add(self, name, graph=None, weights=None, *, config=None, version=1):
        if graph:
            self.write(f"{name}/{version}/model.onnx", serialized(graph, weights))
        if config is not None:
            self.write(f"{name}/config.pbtxt", config)
        return self
