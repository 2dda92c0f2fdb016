"""Motifs for the paths that change rounding: inputs on which they are unsafe, and readers that would notice.

The inputs have exact zeros, one huge value, or NaN where nothing should look. Each motif ends in a value of about unit
size, in which such a fault is large, and keeps its wilder values to itself.
"""

import functools
import math

import numpy as np
from onnx import TensorProto

from motifs import convolution, inverted_residual, linear, motif, pool, reduce, resize, softmax, window
from sketch import BOOL, FLOAT, MOST_ELEMENTS, sample


def private(function):
    """Wraps a motif so that later motifs can read only its result, and none of its other values."""

    @functools.wraps(function)
    def wrapped(g):
        before = list(g.pool)
        try:
            return function(g)
        finally:
            g.pool, g.most_elements = before, MOST_ELEMENTS

    return wrapped


def eighths(numbers, shape):
    return sample(numbers, FLOAT, shape)


def normal(numbers, shape):
    return numbers.normal(size=shape)


def box(numbers, shape):
    """Some neighbouring pixels or rows, mostly with all their channels."""
    spans = [slice(start := numbers.integers(n), start + numbers.integers(3, 8)) for n in shape]
    channel_axis = 1 if len(shape) > 2 else -1
    if numbers.random() < 0.8:
        spans[channel_axis] = slice(None)
    return tuple(spans)


def with_hole(numbers, x, factor=0):
    x[box(numbers, x.shape)] *= factor
    return x


class Layer:
    """A convolution, mostly one that suits Winograd's method, or a matrix product."""

    def __init__(self, g):
        self.g, depth, width = g, g.choice([16, 16, 20, 33, 5]), g.choice([16, 16, 21, 70])
        if g.chance(0.2):
            self.name, self.attributes = "MatMul", {}
            self.input, self.weights, self.fan_in = [g.randint(1, 30), depth], [depth, width], depth
            return
        self.name, self.input = "Conv", [g.choice([1, 1, 2]), depth, g.randint(7, 13), g.randint(7, 13)]
        usual = {"kernel_shape": [3, 3], "pads": [g.choice([1, 1, 1, 0, 2, 3]) for _ in range(4)]}
        self.attributes = usual if g.chance(0.85) else window(g, g.define(FLOAT, self.input, exact=False))
        self.weights = [width, depth, *self.attributes["kernel_shape"]]
        self.fan_in = math.prod(self.weights[1:])

    def fed(self, fill):
        return self.g.input(self.input, fill=lambda numbers: fill(numbers, self.input))

    def apply(self, x, weights, exact=False):
        return self.g.op(self.name, x, self.g.constant(weights), exact=exact, **self.attributes)

    def trained_weights(self):
        kept = self.g.numbers.random(self.weights) < self.g.choice([1, 1, 1, 0.95, 0.5, 0.05])
        return normal(self.g.numbers, self.weights) * kept / math.sqrt(self.fan_in)


def truth(g, condition):
    return g.op("Cast", condition, to=FLOAT)


def last_digits(g, whole):
    return g.op("Mod", whole, 4.0, fmod=1, exact=True)


def through_bytes(g, x):
    step, zero = g.choice([0.25, 1.0, 7.0]), g.constant(0, np.int8)
    return g.op("Cast", g.op("QuantizeLinear", x, step, zero), to=FLOAT)


# Each of these tests turns the last bit of its input into a difference of about 1.
TESTS = [
    lambda g, x: last_digits(g, g.op(g.choice(["Floor", "Ceil", "Round"]), x)),
    lambda g, x: last_digits(g, g.op("Cast", g.op("Cast", x, to=TensorProto.INT32), to=FLOAT)),
    lambda g, x: last_digits(g, through_bytes(g, x)),
    lambda g, x: last_digits(g, g.op("Cast", g.op("ArgMax", x, axis=-1), to=FLOAT)),
    lambda g, x: g.op("Sign", x),
    lambda g, x: truth(g, g.op(g.choice(["Equal", "Less", "GreaterOrEqual"]), x, g.choice([0.0, 1.0]))),
    lambda g, x: truth(g, g.op("IsNaN", g.op("Sqrt", x))),
    lambda g, x: truth(g, g.op("IsInf", g.op("Reciprocal", x))),
]


def in_branch(g, build):
    then, otherwise = (g.subgraph([], lambda: [build()]) for _ in range(2))
    shape = g.values[then.output[0].name].shape
    return g.op("If", g.input([], BOOL), then_branch=then, else_branch=otherwise, shapes=[shape], exact=True)


@motif(2)
@private
def exact_sums(g):
    layer = Layer(g)
    levels = g.choice([np.abs, np.sign, np.positive])
    x = layer.fed(lambda numbers, shape: with_hole(numbers, levels(eighths(numbers, shape))))
    weights = g.choice([np.ones_like, np.abs, np.round, np.positive, lambda w: w / 1024])(
        eighths(g.numbers, layer.weights)
    )
    # Each of these rounds once, and the same on every path.
    steps = g.choices([("Div", 41.0), ("Div", 3.0), ("Mul", 0.1), ("Mul", 0.5), ("Sub", 0.7), ("Add", 2.0)], k=3)
    del steps[g.randrange(4) :]

    def build():
        y = layer.apply(x, weights, exact=True)
        for name, number in steps:
            y = g.op(name, y, number, exact=True)
        return y

    return g.choice(TESTS)(g, in_branch(g, build) if g.chance(0.15) else build())


@motif(1)
@private
def empty_windows(g):
    layer, density = Layer(g), g.choice([1, 1, 0.5, 0.02])
    x = layer.fed(lambda numbers, shape: with_hole(numbers, normal(numbers, shape) * (numbers.random(shape) < density)))
    weights = layer.trained_weights()
    sums, sizes = layer.apply(x, weights), layer.apply(g.op("Abs", x), abs(weights))
    return g.op("Where", g.op("Equal", sizes, 0.0), g.op("Sign", sums, exact=False), sums)


@motif(1)
@private
def positive_terms(g):
    layer, faint = Layer(g), g.choice([0, 1e-4, 1e-12])
    x = layer.fed(lambda numbers, shape: with_hole(numbers, numbers.random(shape), faint))
    sums = layer.apply(x, abs(layer.trained_weights()))
    return g.op("Sqrt", sums) if g.chance(0.5) else g.op("Div", g.op("Log", g.op("Add", sums, 1e-30)), 30.0)


@motif(1)
@private
def one_huge_value(g):
    layer, huge, ordinary = Layer(g), g.choice([1, -1]) * 10.0 ** g.randint(3, 30), g.choice([normal, normal, eighths])

    def fill(numbers, shape):
        x = ordinary(numbers, shape)
        x.flat[numbers.integers(x.size)] = huge
        return x

    return g.op("Clip", layer.apply(layer.fed(fill), layer.trained_weights()), -4.0, 4.0)


@motif(1)
def even_image(g):
    """Makes an input on which Winograd's method is safe. The usual inputs are too round for it."""
    layer = Layer(g)
    x = layer.fed(normal)
    return layer.apply(x, normal(g.numbers, layer.weights) / math.sqrt(layer.fan_in))


@motif(2)
def beside_nan(g):
    """Part of a buffer whose other elements are not finite, read by a kernel that takes it where it lies."""
    shape = Layer(g).input
    axis, step, first = g.randrange(len(shape)), g.choice([1, 1, 2]), g.choice([0, 1, 3])
    end, padded, unused = first + shape[axis] * step, list(shape), g.choice([np.nan, np.inf])
    padded[axis] = end + g.choice([1, 5])
    order = [0, 2, 3, 1] if len(shape) == 4 and g.chance(0.5) else list(range(len(shape)))

    def fill(numbers):
        x = np.full(padded, unused)
        x[(slice(None),) * axis + (slice(first, end, step),)] = eighths(numbers, shape)
        return x.transpose(order)

    before = list(g.pool)
    x = g.op("Transpose", g.input([padded[i] for i in order], fill=fill), perm=np.argsort(order).tolist())
    g.pool = [*before, g.op("Slice", x, [first], [end], [axis], [step])]
    return g.choice([convolution, convolution, inverted_residual, linear, pool, reduce, resize, softmax])(g)


@motif(1)
@private
def stale_cache(g):
    """One step of a batch, whose shorter rows leave the end of the cache unused."""
    batch, groups, width, past = g.randint(1, 3), g.randint(1, 2), g.choice([8, 16, 24]), g.choice([2, 5, 20, 70])
    heads, unused = groups * g.choice([1, 2]), g.choice([np.nan, np.inf, -3e38])
    lengths = g.sample([past, *(g.randint(0, past) for _ in range(batch - 1))], batch)
    is_used = np.arange(past).reshape(-1, 1) < np.reshape(lengths, [-1, 1, 1, 1])
    shape = [batch, groups, past, width]
    tokens = [g.input([batch, 1, count * width]) for count in (heads, groups, groups)]
    caches = [g.input(shape, fill=lambda numbers: np.where(is_used, eighths(numbers, shape), unused)) for _ in range(2)]
    sizes = g.input([batch], TensorProto.INT32, lambda _: lengths), g.constant(past + 1, np.int32)
    options = {"domain": "com.microsoft", "num_heads": heads, "kv_num_heads": groups}
    shapes = [tokens[0].shape, *[[batch, groups, past + 1, width]] * 2]
    return g.op("GroupQueryAttention", *tokens, *caches, *sizes, outputs=3, shapes=shapes, **options)[0]


@motif(2)
@private
def half_floats(g):
    """One step of arithmetic, after which the reference rounds too."""
    g.suits_peer = False  # ONNX Runtime keeps such values in float32, and does not round them before it tests them.
    kind, shape = g.choice([TensorProto.FLOAT16, TensorProto.BFLOAT16]), [g.length() or 1, g.choice([5, 16, 33])]

    def half(size):
        return g.op("Cast", g.input(shape, fill=lambda numbers: normal(numbers, shape) * size), to=kind)

    def moved(x):
        return g.choice([x, x, g.op("Neg", g.op("Neg", x)), g.op("Transpose", g.op("Transpose", x))])

    def copied(x):
        if g.chance(0.5):
            branch = g.subgraph([], lambda: [x])
            return g.op("If", g.input([], BOOL), then_branch=branch, else_branch=branch, shapes=[shape], kind=kind)
        row = g.define(kind, shape[1:], exact=True)
        return g.op("Scan", x, body=g.subgraph([row], lambda: [row]), num_scan_inputs=1, shapes=[shape], kind=kind)

    name = g.choice(["Add", "Sub", "Mul"])
    if g.chance(0.2):
        size = 200 if name == "Mul" else 2e4
        return truth(g, g.op("IsInf", moved(g.op(name, half(size), half(size)))))
    x = g.op(name, half(9), half(9))
    readers = [
        lambda: g.op("Sub", x, g.op(g.choice(["Floor", "Ceil", "Round"]), moved(x))),
        lambda: g.op("Sub", x, copied(moved(x))),
        lambda: g.op("Equal", moved(x), copied(x)),
        lambda: g.op("Less", moved(x), g.op("Round", x)),
        lambda: g.op("Mod", g.op("Cast", moved(x), to=FLOAT), 2.0, fmod=1),
        lambda: g.op("Mod", g.op("Cast", moved(x), to=TensorProto.INT64), 2),
    ]
    return g.op("Cast", g.choice(readers)(), to=FLOAT, exact=True)


@motif(1)
@private
def rounded_activations(g):
    """Whole numbers up to 127 lose nothing in eight bits."""
    bits, blocks, rows, columns = g.choice([4, 8]), g.randint(1, 3), g.randint(1, 20), g.choice([1, 16, 70])

    def fill(numbers):
        x = numbers.integers(-127, 128, [rows, 32 * blocks])
        x[:, ::32] = 127
        return x

    weights = g.constant(g.numbers.integers(0, 256, [columns, blocks, 4 * bits]), np.uint8)
    sizes = {"K": 32 * blocks, "N": columns, "bits": bits, "block_size": 32, "accuracy_level": g.choice([0, 4, 4])}
    inputs = g.input([rows, 32 * blocks], fill=fill), weights, g.constant(np.ones([columns, blocks]))
    return last_digits(g, g.op("MatMulNBits", *inputs, domain="com.microsoft", shapes=[[rows, columns]], **sizes))


@motif(1)
@private
def long_sum(g):
    g.suits_peer = False  # ONNX Runtime's sums of so many floats drift.
    depth = g.most_elements = g.randint(33_000, 70_000)
    shapes = g.choice([([1, depth], [depth, 1]), ([1, depth // 6, 2, 3],) * 2])
    x = g.input(shapes[0], TensorProto.UINT8, lambda numbers: numbers.integers(250, 256, shapes[0]))
    weights = g.constant(g.numbers.integers(250, 256, shapes[1]), np.uint8)
    operands = (g.op("DequantizeLinear", operand, 2.0**-16) for operand in (x, weights))
    return g.op("MatMul" if x.rank == 2 else "Conv", *operands)


@motif(1)
@private
def far_vectors(g):
    count, features, rows = g.choice([2, 20, 90]), g.choice([1, 3, 17]), g.randint(1, 9)
    vectors = np.float32(g.numbers.uniform(0, 10 ** g.randint(1, 5), [count, features]))

    def fill(numbers):
        return vectors[numbers.integers(count, size=rows)] + normal(numbers, [rows, features])

    svm = {"n_supports": count, "support_vectors": vectors.ravel(), "rho": [0.0], "kernel_type": "RBF"}
    svm |= {"coefficients": np.float32(normal(g.numbers, count)), "kernel_params": [0.5 / features, 0.0, 3.0]}
    return g.op("SVMRegressor", g.input([rows, features], fill=fill), domain="ai.onnx.ml", shapes=[[rows, 1]], **svm)
