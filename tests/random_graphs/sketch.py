"""A random graph in the making: its values, and the means to add to them."""

import math
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 23
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
MOST_ELEMENTS = 20_000

# These sizes lie around the widths of vectors and tiles.
SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 33]

# On exact values, every executor computes these without rounding.
KEEP_EXACT = {
    *("Add", "Sub", "Neg", "Abs", "Relu", "Max", "Min", "Clip", "Floor", "Ceil", "Round", "Sign", "Where", "Cast"),
    *("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Split", "Concat", "Pad", "Tile", "Expand"),
    *("Gather", "GatherElements", "Identity", "MaxPool", "Trilu"),
}


class Unfit(Exception):
    """A motif does not fit the values that it drew."""


@dataclass(frozen=True)
class Value:
    name: str  # its first letter tells compare_paths whether it is exact, and so must agree to the last bit
    kind: int
    shape: tuple[int, ...]
    exact: bool  # only such values may feed a discontinuous operator, where a rounding error would grow without bound

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)


def sample(numbers, kind, shape):
    """Small multiples of 1/8, so that ties are common and sums exact."""
    levels = numbers.integers(-16, 17, shape)
    return np.asarray(levels / 8 if kind == FLOAT else levels > 0 if kind == BOOL else levels).astype(
        helper.tensor_dtype_to_np_dtype(kind)
    )


class Sketch(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.ports, self.constants, self.values, self.pool = [], [], {}, {}, []
        # An input that is not a plain sample has a function here, which makes its elements from a generator.
        self.fills = {}
        self.most_elements = MOST_ELEMENTS
        self.suits_peer = True

    def chance(self, probability):
        return self.random() < probability

    def usually(self, right, *near_misses):
        """Usually returns what a fusion looks for, and now and then a near miss that the fusion must leave alone."""
        return self.choice(near_misses) if self.chance(0.12) else right

    def length(self):
        return 0 if self.chance(0.015) else self.choice(SIZES)

    def axis(self, x):
        if x.rank == 0:
            raise Unfit
        return self.randrange(-x.rank, x.rank)

    def define(self, kind, shape, exact):
        if math.prod(shape) > self.most_elements or len(shape) > 6 or min(shape, default=0) < 0:
            raise Unfit
        value = Value(f"{'e' if exact else 'v'}{len(self.values)}", kind, tuple(shape), exact)
        self.values[value.name] = value
        return value

    def input(self, shape, kind=FLOAT, fill=None):
        """Each size is fixed, unknown, or named: mostly after its length, but some names are shared wrongly."""
        value = self.define(kind, shape, exact=True)
        if fill:
            self.fills[value.name] = fill
        dims = [self.choice([n, n, n, n, None, f"n{n}", f"n{n}", self.usually(n, "any")]) for n in shape]
        self.ports.append(helper.make_tensor_value_info(value.name, kind, dims))
        return value

    def feed(self, value, numbers):
        if value.name not in self.fills:
            return sample(numbers, value.kind, value.shape)
        return np.asarray(self.fills[value.name](numbers), helper.tensor_dtype_to_np_dtype(value.kind))

    def constant(self, array, dtype=np.float32):
        array = np.asarray(array, dtype)
        exact = bool(np.all(array % 0.125 == 0))
        value = self.define(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, exact)
        self.constants[value.name] = numpy_helper.from_array(array, value.name)
        return value

    def weights(self, *shape, fan_in=1):
        return self.constant(self.numbers.normal(0, 1 / math.sqrt(max(fan_in, 1)), shape))

    def pick(self, rank=None, *, exact=False, shape=None):
        """Mostly a recent float value; a new input if none fits."""
        fitting = [
            v for v in self.pool if rank in (None, v.rank) and shape in (None, v.shape) and (v.exact or not exact)
        ]
        if fitting and self.chance(0.93):
            return fitting[-1] if self.chance(0.6) else self.choice(fitting)
        if shape is None:
            shape = [self.length() for _ in range(self.choice([0, 1, 2, 2, 3, 3, 4, 4, 4]) if rank is None else rank)]
        self.pool.append(self.input(shape))
        return self.pool[-1]

    def beside(self, x, *, exact=False):
        """Returns a value that broadcasts to `x`."""
        if self.chance(0.35):
            return self.pick(shape=x.shape, exact=exact)
        kept = self.choice([{x.rank - 1}, {1}, set(), {i for i in range(x.rank) if self.chance(0.5)}])
        shape = [n if i in kept else 1 for i, n in enumerate(x.shape)][self.choice([0, min(kept, default=x.rank)]) :]
        return self.input(shape) if self.chance(0.25) else self.constant(sample(self.numbers, FLOAT, shape))

    def operand(self, given):
        """Floats stand for float constants, and integers and lists of them for int64 ones."""
        if given is None or isinstance(given, Value):
            return given
        return self.constant(given, np.float32 if isinstance(given, float) else np.int64)

    def op(self, name, *inputs, outputs=1, shapes=None, kind=FLOAT, exact=None, **attributes):
        """Adds a node. `shapes`, their `kind`, and `exact` are needed where they do not follow from the inputs."""
        inputs = [self.operand(given) for given in inputs]
        given = [value for value in inputs if value]
        node = helper.make_node(
            name, [v.name if v else "" for v in inputs], [f"?{i}" for i in range(outputs)], **attributes
        )
        types = self.infer(node, given) if shapes is None else [(kind, shape) for shape in shapes]
        if exact is None:
            exact = all(value.exact for value in given if value.kind == FLOAT) and name in KEEP_EXACT
        results = [self.define(kind, shape, exact) for kind, shape in types]
        node.output[:] = [value.name for value in results]
        self.nodes.append(node)
        self.pool.extend(value for value in results if value.kind == FLOAT and self.chance(0.1))  # a second reader
        return results[0] if outputs == 1 else results

    def infer(self, node, inputs):
        types = {value.name: helper.make_tensor_type_proto(value.kind, value.shape) for value in inputs}
        known = {name: self.constants[name] for name in types if name in self.constants}
        try:
            found = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, OPSET), node, types, known
            )
        except onnx.shape_inference.InferenceError as error:
            raise Unfit from error
        tensors = [found[name].tensor_type for name in node.output]
        if not all(t.HasField("shape") and all(d.HasField("dim_value") for d in t.shape.dim) for t in tensors):
            raise Unfit
        return [(tensor.elem_type, [dim.dim_value for dim in tensor.shape.dim]) for tensor in tensors]

    def sum(self, name, a, b):
        """A commutative operator, either way round."""
        return self.op(name, *self.sample([a, b], 2))

    def subgraph(self, inputs, build):
        """`build` gives the outputs. It may read outer values, but none of its own is seen outside."""
        outer_nodes, outer_pool = self.nodes, list(self.pool)
        self.nodes = []
        try:
            outputs = [self.op("Identity", value) for value in build()]
            ports = [
                [helper.make_tensor_value_info(v.name, v.kind, [None] * v.rank) for v in values]
                for values in (inputs, outputs)
            ]
            return helper.make_graph(self.nodes, "body", *ports)
        finally:
            self.nodes, self.pool = outer_nodes, outer_pool
