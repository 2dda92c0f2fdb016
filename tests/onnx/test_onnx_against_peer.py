"""Operators with many attributes, on seeded random settings, against ONNX Runtime and NumPy."""

import numpy as np
import pytest

f32 = np.float32
pytestmark = pytest.mark.parametrize("seed", range(16))


class Dice(np.random.Generator):
    def normal(self, *shape):
        return self.standard_normal(shape, f32)

    def ints(self, low, high, count=None):
        return np.asarray(self.integers(low, high + 1, count)).tolist()

    def pick(self, *choices):
        return choices[self.integers(len(choices))]


@pytest.fixture
def dice(seed):
    return Dice(np.random.PCG64(seed))


def spell(**attributes):
    return "<" + ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in attributes.items()) + ">"


def test_conv_transpose(check, dice):
    rank, group = dice.ints(1, 3), dice.ints(1, 3)
    strides = dice.ints(1, 3, rank)
    attributes = spell(
        group=group,
        strides=strides,
        dilations=dice.ints(1, 4, rank),
        pads=dice.ints(0, 1, 2 * rank),
        output_padding=[dice.ints(0, stride - 1) for stride in strides],
    )
    x, w = dice.normal(2, 2 * group, *dice.ints(3, 5, rank)), dice.normal(2 * group, 3, *dice.ints(1, 4, rank))
    check(f"y = ConvTranspose{attributes}(x, w, b)", x=x, w=w, b=dice.normal(3 * group))


def test_same_padding(check, dice):
    same = spell(auto_pad=dice.pick("SAME_UPPER", "SAME_LOWER"), strides=dice.ints(1, 2, 2), kernel_shape=[3, 2])
    graph = f"y = Conv{same}(x, w) y1 = ConvTranspose{same}(x, w) y2 = MaxPool{same}(x) y3 = AveragePool{same}(x)"
    check(graph, x=dice.normal(1, 2, *dice.ints(3, 8, 2)), w=dice.normal(2, 2, 3, 2))


def test_pools(check, dice):
    rank = dice.ints(1, 3)
    window = {
        "kernel_shape": dice.ints(2, 3, rank),
        "strides": dice.ints(1, 3, rank),
        "pads": dice.ints(0, 1, 2 * rank),
    }
    window |= {"dilations": dice.ints(1, 2, rank), "ceil_mode": dice.ints(0, 1)}
    graph = f"""y, y1 = MaxPool{spell(**window, storage_order=dice.ints(0, 1))}(x)
                y2 = AveragePool{spell(**window, count_include_pad=dice.ints(0, 1))}(x)
                y3 = LpPool{spell(**window, p=dice.ints(1, 3))}(x) y4 = GlobalLpPool<p=3>(x)"""
    check(graph, x=dice.normal(2, 2, *dice.ints(5, 8, rank)))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(check, dice, mode):
    attributes = spell(
        mode=mode,
        coordinate_transformation_mode=dice.pick(
            "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
        nearest_mode=dice.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        exclude_outside=dice.ints(0, 1) if mode == "cubic" else 0,
    )
    x, sizes = dice.normal(2, 3, 8, 4), [2, 3, dice.pick(2, 5, 9, 16), dice.pick(3, 5, 17)]
    scales = f32([1, 1, dice.pick(0.5, 0.25, 2, 4), dice.pick(0.5, 2, 1)])
    check(f"y = Resize{attributes}(x, , s) y1 = Resize{attributes}(x, , , sizes)", x=x, s=scales, sizes=sizes)


def test_grid_sample(check, dice):
    mode = dice.pick("nearest", "linear", "cubic")
    rank = 2 if mode == "cubic" else dice.ints(2, 3)
    padding = dice.pick("zeros", "border", "reflection")
    attributes = spell(mode=mode, padding_mode=padding, align_corners=dice.ints(0, 1))
    x, grid = dice.normal(2, 3, *dice.ints(2, 5, rank)), dice.normal(2, *dice.ints(1, 4, rank), rank)
    check(f"y = GridSample{attributes}(x, grid)", tolerance=1e-4, x=x, grid=grid)


def test_regions(check, dice):
    corners = np.sort(dice.uniform(-3, 24, (5, 2, 2)), 1).reshape(5, 4).astype(f32)
    images = dice.ints(0, 1, 5)
    align = spell(
        mode=dice.pick("avg", "max"),
        coordinate_transformation_mode=dice.pick("half_pixel", "output_half_pixel"),
        output_height=2,
        output_width=3,
        sampling_ratio=dice.ints(0, 2),
        spatial_scale=0.5,
    )
    graph = f"y = RoiAlign{align}(x, corners, images) y1 = MaxRoiPool<pooled_shape=[2, 4], spatial_scale=0.5>(x, rois)"
    rois = np.column_stack([images, corners]).astype(f32)
    check(graph, x=dice.normal(2, 3, 9, 10), corners=corners, images=images, rois=rois)


def test_non_max_suppression(check, dice):
    boxes, scores = dice.random((2, 60, 4), f32), dice.random((2, 3, 60), f32).round(1)
    graph = f"y = NonMaxSuppression<center_point_box={dice.ints(0, 1)}>(boxes, scores, most, overlap, least)"
    check(
        graph, boxes=boxes, scores=scores, most=[dice.ints(0, 30)], overlap=f32([0.3]), least=f32([dice.pick(0.5, 2)])
    )


def test_pad(check, dice):
    mode, x, pads = dice.pick("constant", "reflect", "edge", "wrap"), dice.normal(3, 1, 4), dice.ints(0, 7, 6)
    check(f'y = Pad<mode="{mode}">(x, pads)', np.pad(x, np.reshape(pads, (2, 3)).T, mode), x=x, pads=pads)
    check(f'y = Pad<mode="{dice.pick("constant", "edge")}">(x, pads)', x=dice.normal(6, 7), pads=dice.ints(-2, 2, 4))


def test_slice_with_computed_bounds(check, dice):
    x, start, end, step = dice.normal(6, 2), dice.ints(-6, 8), dice.ints(-8, 8), dice.pick(1, 2, -1, -3)
    graph = "n = Shape<end=1>(x) a = Sub(n, p) b = Sub(q, n) y = Slice(x, a, b, , step)"
    check(graph, x[start:end:step], x=x, p=[6 - start], q=[end + 6], step=[step])


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(check, dice, op, gates):
    direction = dice.pick("forward", "reverse", "bidirectional")
    ways, steps = 1 + (direction == "bidirectional"), dice.pick(1, 5)
    attributes = {"direction": direction, "hidden_size": 4, **dice.pick({}, {"clip": 0.8})}
    inputs = {
        "x": dice.normal(steps, 3, 2),
        "w": dice.normal(ways, gates * 4, 2),
        "r": dice.normal(ways, gates * 4, 4) / 2,
        "b": dice.normal(ways, gates * 8),
        "lengths": np.int32(dice.ints(1, steps, 3)),
        "h": dice.normal(ways, 3, 4),
    }
    if op == "GRU":
        attributes |= {"linear_before_reset": dice.ints(0, 1), "activations": ["HardSigmoid", "Softsign"] * ways}
        attributes |= {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    if op == "LSTM":
        attributes["input_forget"] = dice.ints(0, 1)
        inputs |= {"c": dice.normal(ways, 3, 4), "p": dice.normal(ways, 12)}
    outputs = "y, y1, y2" if op == "LSTM" else "y, y1"
    check(f"{outputs} = {op}{spell(**attributes)}({', '.join(inputs)})", tolerance=1e-4, **inputs)


def test_einsum(check, dice):
    sizes = dict(zip("abcdE", dice.ints(1, 4, 5), strict=True))
    terms = ["".join(dice.choice(list(sizes), dice.ints(0, 4))) for _ in range(dice.ints(1, 3))]
    kept = "".join(label for label in dice.permutation(sorted(set("".join(terms)))) if dice.ints(0, 1))
    equation = ",".join(f"...{term}" for term in terms) + dice.pick("", f"->{kept}...")
    operands = {
        f"x{k}": dice.normal(*dice.pick((), (3,), (2, 1)), *(sizes[label] for label in term))
        for k, term in enumerate(terms)
    }
    expected = np.einsum(equation, *operands.values())
    check(f'y = Einsum<equation="{equation}">({", ".join(operands)})', expected, tolerance=1e-4, **operands)


def test_fourier_transforms_of_any_length(check, dice):
    length = dice.pick(1, 2, 12, 17, 64, 77, 202, 400)
    x = dice.normal(2, length, 2)
    signal = x[..., 0].astype(float) + 1j * x[..., 1]

    def parts(z):
        return np.stack([z.real, z.imag], -1).astype(f32)

    graph = "y = DFT(x) y1 = DFT<inverse=1>(x) y2 = DFT<inverse=1, onesided=1>(x, n)"
    real = np.fft.irfft(signal, length + 3)[..., None].astype(f32)
    check(graph, parts(np.fft.fft(signal)), parts(np.fft.ifft(signal)), real, x=x, n=length + 3)


def test_ordering(check, dice):
    axis = dice.ints(-2, 1)
    graph = f"""y, y1 = TopK{spell(axis=axis, largest=dice.ints(0, 1))}(x, k)
                y2 = ArgMin{spell(axis=axis, select_last_index=dice.ints(0, 1))}(x)
                y3, y4, y5, y6 = Unique{spell(sorted=dice.ints(0, 1))}(x) y7 = NonZero(x)"""
    check(graph, x=dice.integers(-3, 4, (7, 9)).astype(dice.pick(f32, np.int64)), k=[dice.ints(0, 7)])
