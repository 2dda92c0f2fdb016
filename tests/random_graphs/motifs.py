"""The pieces that random graphs are made of: single operators, and what each fusion looks for, with its near misses.

Each takes the sketch and returns a float value. All keep their results well conditioned and of about unit size.
"""

import math

import numpy as np

from sketch import BOOL, FLOAT, INT64, Unfit, sample

MOTIFS = []


def motif(weight):
    def register(function):
        MOTIFS.extend([function] * weight)
        return function

    return register


def nonempty(x):
    if x.size == 0:
        raise Unfit
    return x


def gelu(g, x):
    scaled = g.op("Div", x, g.usually(math.sqrt(2), 1.5)) if g.chance(0.5) else g.sum("Mul", x, math.sqrt(0.5))
    factors = g.sample([g.sum("Add", g.op("Erf", scaled), g.usually(1.0, 0.5)), x, g.usually(0.5, 0.25)], 3)
    return g.sum("Mul", g.op("Mul", *factors[:2]), factors[2])


def gelu_by_tanh(g, x):
    inner = g.sum("Add", x, g.sum("Mul", g.op("Pow", x, g.usually(3.0, 2.0)), g.usually(0.044715, 0.05)))
    gate = g.sum("Add", g.op("Tanh", g.sum("Mul", inner, math.sqrt(2 / math.pi))), 1.0)
    return g.sum("Mul", g.sum("Mul", x, 0.5), gate)


def hard_swish(g, x):
    gate = g.op("Clip", g.sum("Add", x, g.usually(3.0, 2.0)), 0.0, g.usually(6.0, 4.0))
    return g.op("Div", g.sum("Mul", x, gate), g.usually(6.0, 5.0))


def activate(g, x):
    named = ["Relu", "Relu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu", "Softplus"]
    return g.choice(
        [
            lambda g, x: g.op(g.choice(named), x),
            lambda g, x: g.op(g.choice(named), x),
            lambda g, x: g.op(g.choice(["Abs", "Neg", "Erf", "Softsign", "Mish", "Atan"]), x),
            lambda g, x: g.op("Clip", x, g.choice([None, 0.0, -0.5, 1.0]), g.choice([None, 6.0, 0.5])),
            lambda g, x: g.sum("Mul", x, g.op("Sigmoid", g.usually(x, None) or g.beside(x))),
            lambda g, x: g.op("PRelu", x, g.beside(x)),
            gelu,
            gelu_by_tanh,
            hard_swish,
        ]
    )(g, x)


def combine(g, x):
    name = g.choice(["Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min"])
    if name == "Div":
        return g.op("Div", x, g.op("Add", g.op("Abs", g.beside(x)), 0.5))
    return g.op(name, *g.sample([x, g.beside(x)], 2))


def batch_norm(g, x):
    if x.rank < 2:
        raise Unfit
    channels = x.shape[1]
    variance = g.constant(g.numbers.uniform(0.5, 2, channels))
    return g.op("BatchNormalization", x, g.weights(channels), g.weights(channels), g.weights(channels), variance)


def epilogue(g, y):
    for _ in range(g.randrange(4)):
        y = g.choice([activate, activate, combine, combine, combine, batch_norm if y.rank > 1 else combine])(g, y)
    return y


@motif(6)
def elementwise(g):
    return epilogue(g, g.choice([activate, combine])(g, g.pick()))


@motif(1)
def smooth_function(g):
    name = g.choice(["Exp", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Sinh", "Asinh"])
    return g.op(name, g.op("Add", g.op("Tanh", g.pick()), 1.5))


@motif(2)
def discontinuous(g):
    x = g.pick(exact=True)
    if g.chance(0.3):
        return g.op(g.choice(["Floor", "Ceil", "Round", "Sign"]), x)
    if g.chance(0.4):
        kind = g.choice([INT64, 6, 11, 10])  # int32, float64, float16
        a, b = (g.op("Cast", value, to=kind) for value in (x, g.beside(x, exact=True)))
        return g.op("Cast", g.op(g.choice(["Add", "Sub", "Max", "Min"]), a, b), to=FLOAT)
    mask = g.op(g.choice(["Less", "Equal", "GreaterOrEqual"]), x, g.beside(x, exact=True))
    if g.chance(0.4):
        mask = g.op(g.choice(["And", "Or", "Xor"]), g.op("Not", mask), g.input(x.shape[1:], BOOL))
    return g.op("Cast", mask, to=FLOAT) if g.chance(0.3) else g.op("Where", mask, g.beside(x), g.beside(x))


def reshape(g, x, shape):
    """With the target as a constant, or as exporters spell it out from the input's sizes."""
    target = list(shape)
    if x.size and target and g.chance(0.5):
        target[g.randrange(len(target))] = -1
    if not target or g.chance(0.4):
        return g.op("Reshape", x, g.constant(target, np.int64), allowzero=1, shapes=[shape])
    sizes = g.op("Shape", x)
    parts = [g.op("Gather", sizes, [x.shape.index(n)]) if n in x.shape else [n] for n in target]
    return g.op("Reshape", x, g.op("Concat", *parts, axis=0), allowzero=1, shapes=[shape])


@motif(3)
def regroup(g):
    x = g.pick()
    shape, at = list(x.shape), g.axis(x) % x.rank
    if g.chance(0.5):
        shape[at : at + 2] = [math.prod(shape[at : at + 2])]
    else:
        factor = g.choice([n for n in range(1, 9) if shape[at] % n == 0])
        shape[at : at + 1] = g.sample([factor, shape[at] // factor], 2)
    return reshape(g, x, shape)


@motif(4)
def transpose(g):
    x = g.pick(g.choice([2, 3, 3, 4, 4, 4]))
    return g.op("Transpose", x, perm=g.sample(range(x.rank), x.rank))


@motif(3)
def take(g):
    x = g.pick()
    axis = g.axis(x)
    length = x.shape[axis]
    if length and g.chance(0.4):
        return g.op("Gather", x, g.numbers.integers(-length, length, g.choice([(), (), (1,), (3,), (2, 2)])), axis=axis)
    step = g.choice([1, 1, 1, 1, 2, 3, -1, -2]) if length else 1
    start, end = g.choice([0, 0, 1, -1, -2, length // 2]), g.choice([2**63 - 1, -1, length // 2 + 1, 3])
    if step < 0:
        start, end = g.choice([-1, length // 2]), g.choice([-(2**63), 0])
    return g.op("Slice", x, [start], [end], [axis], [step])


@motif(3)
def join(g):
    x = g.pick()
    axis = g.axis(x)
    if x.shape[axis] > 1 and g.chance(0.5):
        first = g.randrange(1, x.shape[axis])
        parts = g.op("Split", x, [first, x.shape[axis] - first], axis=axis, outputs=2)
    else:
        parts = [x, *(g.pick(shape=x.shape) for _ in range(g.randrange(3)))]
    return g.op("Concat", *(epilogue(g, part) for part in g.sample(parts, len(parts))), axis=axis)


@motif(2)
def repeat(g):
    x = g.pick()
    if x.rank and g.chance(0.3):
        return g.op("Tile", x, [g.choice([1, 1, 2]) for _ in x.shape])
    x = g.op("Unsqueeze", x, [g.randint(0, x.rank)])
    return g.op("Expand", x, [g.choice([1, 3, 4]) if n == 1 else g.choice([1, n]) for n in x.shape])


@motif(2)
def pad(g):
    x = nonempty(g.pick(g.choice([2, 3, 4, 4])))
    amounts = [g.choice([0, 0, g.randrange(min(n, 3))]) for n in x.shape * 2]
    mode = g.choice(["constant", "constant", "reflect", "edge", "wrap"])
    return g.op("Pad", x, amounts, g.choice([None, 0.0, 0.5]), mode=mode)


@motif(1)
def index_elements(g):
    x = nonempty(g.pick())
    axis = g.axis(x)
    shape = [n if i == axis % x.rank or g.chance(0.5) else 1 for i, n in enumerate(x.shape)]
    order = g.op("ArgMax", g.input([*shape, x.shape[axis]]), axis=-1, keepdims=0)
    indices = g.op("Expand", order, list(x.shape))
    if g.chance(0.5):
        return g.op("GatherElements", x, indices, axis=axis)
    return g.op("ScatterElements", x, indices, g.pick(shape=x.shape), axis=axis, reduction=g.choice(["add", "max"]))


@motif(3)
def reduce(g):
    x = g.pick()
    name = g.choice(["ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "CumSum"])
    axes = sorted({g.axis(x) % x.rank for _ in range(g.randint(1, 3))})
    if name == "CumSum":
        return g.op(name, x, axes[0], reverse=g.randrange(2))
    return g.op(name, x if name == "ReduceSum" else nonempty(x), axes, keepdims=g.randrange(2))


@motif(1)
def rank_values(g):
    x = nonempty(g.pick())
    axis = g.axis(x)
    return g.op("TopK", x, [g.randint(1, x.shape[axis])], axis=axis, largest=g.randrange(2), outputs=2)[0]


@motif(1)
def sized_by_data(g):
    x = g.pick()
    axis = g.axis(x)
    kept = g.op("Compress", x, g.input([x.shape[axis]], BOOL), axis=axis, shapes=[x.shape])
    total = g.op("ReduceSum", g.op("Tanh", kept), [axis])
    g.pool[:] = [value for value in g.pool if int(value.name[1:]) < int(kept.name[1:])]  # their sizes are not known
    return total


@motif(2)
def softmax(g):
    x = g.pick()
    return g.op(g.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=g.choice([-1, g.axis(x)]))


@motif(2)
def spelled_out_norm(g):
    x = nonempty(g.pick(g.choice([2, 3, 3, 4])))
    axes = g.usually([-1], [0], [-2], [-2, -1])
    centered = g.op("Sub", x, g.op("ReduceMean", x, g.usually(axes, [0]))) if g.chance(0.6) else x
    square = g.op("Mul", centered, centered) if g.chance(0.3) else g.op("Pow", centered, g.usually(2.0, 4.0))
    root = g.op("Sqrt", g.sum("Add", g.op("ReduceMean", square, axes), g.choice([0.1, 0.01])))
    y = g.op("Div", centered, root) if g.chance(0.5) else g.sum("Mul", centered, g.op("Reciprocal", root))
    return epilogue(g, g.sum("Mul", y, g.weights(x.shape[-1])) if g.chance(0.7) else y)


@motif(2)
def named_norm(g):
    x = nonempty(g.pick(g.choice([3, 4])))
    if g.chance(0.3):
        y = g.op("InstanceNormalization", x, g.weights(x.shape[1]), g.weights(x.shape[1]), epsilon=0.05)
        return epilogue(g, y)
    axis = g.choice([-1, -1, -2])
    name, parameters = g.choice([("LayerNormalization", 2), ("LayerNormalization", 1), ("RMSNormalization", 1)])
    return epilogue(g, g.op(name, x, *(g.weights(*x.shape[axis:]) for _ in range(parameters)), axis=axis, epsilon=0.05))


def project(g, x, width):
    depth = x.shape[-1]
    if x.rank == 2 and g.chance(0.5):
        weights = g.weights(width, depth, fan_in=depth)
        return g.op("Gemm", x, weights, g.choice([None, g.weights(width)]), transB=1, alpha=g.usually(1.0, 0.5))
    weights = g.weights(depth, width, fan_in=depth) if g.chance(0.8) else g.op("Div", g.input([depth, width]), 4.0)
    y = g.op("MatMul", x, weights)
    return g.sum("Add", y, g.weights(width)) if g.chance(0.6) else y


@motif(6)
def linear(g):
    x = g.pick(g.choice([1, 2, 2, 3, 3, 4]))
    if g.chance(0.2):
        width = g.choice([8, 16, 20])
        return g.op("Mul", activate(g, project(g, x, width)), project(g, x, width))
    return epilogue(g, project(g, x, g.choice([x.shape[-1], g.length(), 70])))


@motif(1)
def einsum(g):
    x = g.pick(3)
    equation = g.choice(["abc,abd->acd", "abc,abd->dc", "abc,abd->bda"])
    return g.op("Tanh", g.op("Einsum", x, g.input([*x.shape[:2], g.length()]), equation=equation))


def rotate(g, x):
    half = x.shape[-1] // 2
    first, second = g.op("Slice", x, [0], [half], [-1]), g.op("Slice", x, [half], [2**63 - 1], [-1])
    turned = g.op("Concat", *g.usually([g.op("Neg", second), first], [first, second], [second, first]), axis=-1)
    return g.sum("Add", *(g.sum("Mul", part, g.op("Sin", g.input(x.shape[2:]))) for part in (x, turned)))


@motif(4)
def attention(g):
    x = nonempty(g.pick(3))
    (batch, tokens, _), groups, share, width = x.shape, g.randint(1, 3), g.choice([1, 1, 2]), g.choice([2, 4, 8, 18])
    q, k, v = (
        g.op("Transpose", reshape(g, project(g, x, heads * width), [batch, tokens, heads, width]), perm=[0, 2, 1, 3])
        for heads in (groups * share, groups, groups)
    )
    if g.chance(0.3):
        q, k = rotate(g, q), rotate(g, k)
    if g.chance(0.4):
        past = [batch, groups, g.choice([0, 1, 5, 20]), width]
        k, v = (g.op("Concat", g.input(past), new, axis=2) for new in (k, v))
    keys = k.shape[2]
    mask_shape = g.choice([[batch, 1, 1, keys], [tokens, keys], [1, groups * share, tokens, keys]])
    if g.chance(0.2):
        return g.op("Attention", q, k, v, g.input([tokens, keys]), shapes=[q.shape], is_causal=int(keys == tokens))

    if share > 1:
        at = g.usually(2, 1)
        shape = [batch, groups, keys, width]
        shape.insert(at, share)
        repeated = (g.op("Expand", g.op("Unsqueeze", part, [at]), shape) for part in (k, v))
        k, v = (reshape(g, part, [batch, groups * share, keys, width]) for part in repeated)
    k = g.op("Transpose", k, perm=[0, 1, 3, 2])
    if g.chance(0.5):
        scores = g.op("Div", g.op("MatMul", q, k), math.sqrt(width))
    else:
        scores = g.op("MatMul", g.sum("Mul", q, g.usually(0.5, -0.5)), g.sum("Mul", k, 0.5))
    if g.chance(0.5):
        scores = g.sum("Add", scores, g.input(mask_shape))
    elif g.chance(0.5):
        scores = g.op("Where", g.input(mask_shape, BOOL), scores, g.choice([-1e4, -3.4e38, -1.0]))
    shares = g.op("Softmax", scores, axis=g.usually(-1, 2))
    g.pool[:] = [value for value in g.pool if value != scores]  # it may be huge
    if g.chance(0.3):
        shares = g.op("Where", g.op("IsNaN", shares), 0.0, shares)
    y = g.op("Transpose", g.op("MatMul", shares, v), perm=g.usually([0, 2, 1, 3], [0, 1, 3, 2]))
    return reshape(g, y, [batch, tokens, groups * share * width])


def window(g, x, *, dilated=True):
    """Attributes for a window that fits."""
    spatial = x.shape[2:]
    if len(spatial) == 2 and g.chance(0.35):
        return {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [g.choice([1, 1, 2])] * 2}
    kernel = [g.choice([1, 1, 2, 3, 5]) for _ in spatial]
    dilations = [g.choice([1, 1, 2]) if dilated else 1 for _ in spatial]
    pads = [g.choice([0, k // 2]) for k in kernel * 2]
    if any(n <= (k - 1) * d for n, k, d in zip(spatial, kernel, dilations, strict=True)):
        raise Unfit
    strides = [g.choice([1, 1, 2, 3]) for _ in spatial]
    return {"kernel_shape": kernel, "dilations": dilations, "pads": pads, "strides": strides}


def image(g):
    if g.chance(0.15):
        return g.input([g.randint(1, 2), g.choice([3, 16, 32, 40]), g.randint(6, 15), g.randint(6, 15)])
    return nonempty(g.pick(g.choice([3, 4, 4, 4, 4, 4, 4, 5])))


def convolve(g, x, channels, groups, attributes):
    shape = [channels, x.shape[1] // groups, *attributes["kernel_shape"]]
    weights, bias = g.weights(*shape, fan_in=math.prod(shape[1:])), g.choice([None, g.weights(channels)])
    return g.op("Conv", x, weights, bias, group=groups, **attributes)


@motif(7)
def convolution(g):
    x = image(g)
    groups = g.choice([1, 1, 1, x.shape[1], math.gcd(x.shape[1], 2)])
    channels = g.choice([x.shape[1], groups * g.choice([1, 2]), groups * max(1, g.choice([5, 16, 32, 40]) // groups)])
    return epilogue(g, convolve(g, x, channels, groups, window(g, x)))


@motif(2)
def inverted_residual(g):
    x = image(g)
    wide, point = g.choice([8, 24, 48]), {"kernel_shape": [1] * (x.rank - 2)}
    y = activate(g, convolve(g, x, wide, 1, point))
    y = activate(g, convolve(g, y, wide, g.usually(wide, 2), window(g, y)))
    if g.chance(0.3):
        y = g.sum("Mul", y, g.op("Sigmoid", convolve(g, g.op("GlobalAveragePool", y), wide, 1, point)))
    y = convolve(g, y, x.shape[1], 1, point)
    return g.sum("Add", x, y) if y.shape == x.shape else y


@motif(1)
def transposed_convolution(g):
    x = image(g)
    groups, attributes = g.choice([1, 1, x.shape[1]]), window(g, x)
    weights = g.weights(x.shape[1], g.randint(1, 5), *attributes["kernel_shape"], fan_in=x.shape[1])
    return epilogue(g, nonempty(g.op("ConvTranspose", x, weights, group=groups, **attributes)))


@motif(2)
def pool(g):
    x = image(g)
    if g.chance(0.2):
        return g.op(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    attributes = window(g, x, dilated=False) | {"ceil_mode": g.choice([0, 0, 1])}
    if g.chance(0.5):
        return g.op("MaxPool", x, **attributes)
    return g.op("AveragePool", x, count_include_pad=g.randrange(2), **attributes)


@motif(2)
def resize(g):
    x = nonempty(g.pick(4))
    if g.chance(0.25):
        grid = g.op("Tanh", g.input([x.shape[0], g.length(), 3, 2]))
        return g.op("GridSample", x, grid, padding_mode=g.choice(["zeros", "border"]), align_corners=g.randrange(2))
    mode = g.choice(["nearest", "linear", "linear", "cubic"])
    transform = g.choice(["half_pixel", "asymmetric"])
    scales = g.constant([1, 1, g.choice([1, 2, 2, 4]), g.choice([1, 2, 2])])
    return g.op("Resize", x, None, scales, mode=mode, coordinate_transformation_mode=transform)


@motif(3)
def quantized_layer(g):
    x = g.pick(g.choice([2, 3, 4, 4]), exact=True)
    dtype = g.choice([np.uint8, np.int8])
    scale, zero = g.choice([2**-6, 2**-4]), g.constant(g.choice([0, 3, 100]) - 128 * (dtype == np.int8), dtype)

    def through_bytes(y, scale):
        return g.op("DequantizeLinear", g.op("QuantizeLinear", y, scale, zero), scale, zero)

    is_conv = x.rank == 4 and x.size > 0
    attributes, width = window(g, x) if is_conv else {}, g.choice([3, 16, 37])
    shape = [width, x.shape[1], *attributes["kernel_shape"]] if is_conv else [x.shape[-1], width]
    axis = g.usually(0 if is_conv else 1, 1 if is_conv else 0)
    scales = g.constant(2.0 ** g.numbers.integers(-10, -8, g.choice([(), shape[axis]])))  # so that all is exact
    weights = g.op("DequantizeLinear", g.constant(g.numbers.integers(-128, 128, shape), np.int8), scales, axis=axis)
    y = g.op("Conv" if is_conv else "MatMul", through_bytes(x, scale), weights, **attributes)
    if g.chance(0.5):
        y = g.op("Add", y, g.constant(sample(g.numbers, FLOAT, [width, 1, 1] if is_conv else [width])))
    if g.chance(0.6):
        y = through_bytes(g.op("Relu", y) if g.chance(0.3) else y, 2**-5)
        if g.chance(0.4):
            y = through_bytes(g.op("Add", y, through_bytes(g.input(y.shape), scale)), 2**-4)
    return y


@motif(1)
def recurrent(g):
    x = nonempty(g.pick(3))
    (name, gates), hidden = g.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)]), g.choice([1, 5, 16])
    direction, ways = g.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    weights = (g.weights(ways, gates * hidden, n, fan_in=2 * n) for n in (x.shape[2], hidden))
    bias = g.choice([None, g.weights(ways, 2 * gates * hidden)])
    return g.choice(g.op(name, x, *weights, bias, hidden_size=hidden, direction=direction, outputs=2))


@motif(1)
def branch(g):
    x = g.pick()
    then, otherwise = (g.subgraph([], lambda: [epilogue(g, x)]) for _ in range(2))
    condition = g.input([], BOOL) if g.chance(0.6) else g.op("Equal", g.op("Size", x), g.choice([0, x.size]))
    return g.op("If", condition, then_branch=then, else_branch=otherwise, shapes=[x.shape])


@motif(1)
def loop(g):
    x, trips = g.pick(), g.randint(1, 3)
    inputs = [g.define(INT64, [], exact=True), g.define(BOOL, [], exact=True), g.define(FLOAT, x.shape, exact=False)]
    body = g.subgraph(inputs, lambda: [inputs[1], g.op("Tanh", epilogue(g, inputs[2])), combine(g, inputs[2])])
    shapes = [x.shape, (trips, *x.shape)]
    return g.choice(g.op("Loop", trips, g.constant(True, bool), x, body=body, outputs=2, shapes=shapes))
