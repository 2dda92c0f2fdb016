"""ConvTranspose has two lowerings. Both must give each output only the products that the definition gives it."""

import numpy as np
import pytest

# The kernel, the strides and the dilations.
WINDOWS = [
    ((3, 3), (2, 2), (1, 1)),
    ((2, 2), (2, 2), (1, 1)),
    ((4, 4), (2, 2), (1, 1)),
    ((6, 5), (2, 2), (1, 1)),
    ((3, 3), (1, 1), (1, 2)),
    ((1, 2), (2, 3), (3, 1)),
    ((2, 2), (2, 2), (3, 3)),
    ((2, 3), (2, 2), (4, 2)),
    ((2, 2), (9, 1), (1, 40)),
    ((7,), (3,), (1,)),
    ((3, 2, 3), (2, 3, 2), (1, 1, 1)),
]


def by_definition(x, w, strides, dilations, groups):
    sizes, kernel = x.shape[2:], w.shape[2:]
    lengths = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(sizes, strides, kernel, dilations, strict=True)]
    y = np.zeros((len(x), groups, w.shape[1], *lengths))
    for tap in np.ndindex(kernel):
        places = [
            slice(t * d, t * d + (n - 1) * s + 1, s) for n, s, t, d in zip(sizes, strides, tap, dilations, strict=True)
        ]
        weights = w[(..., *tap)].reshape(groups, -1, w.shape[1])
        y[(..., *places)] += np.einsum("ngc...,gcm->ngm...", x.reshape(len(x), groups, -1, *sizes), weights)
    return y.reshape(len(x), -1, *lengths)


@pytest.mark.parametrize(("kernel", "strides", "dilations"), WINDOWS)
@pytest.mark.parametrize(("groups", "odd"), [(1, np.nan), (2, np.inf)])
def test_an_odd_input_reaches_only_its_own_outputs(run, node, random, kernel, strides, dilations, groups, odd):
    x = random.standard_normal((2, 32, *[8] * len(kernel)), np.float32)
    x[(1, 3, *[2] * len(kernel))] = odd
    w = random.standard_normal((32, 16, *kernel), np.float32)
    expected = by_definition(x, w, strides, dilations, groups)
    assert np.count_nonzero(~np.isfinite(expected)) == 16 * np.prod(kernel)
    for fed in (1, 2):
        model, feeds = node("ConvTranspose", x, w, fed=fed, strides=strides, dilations=dilations, group=groups)
        np.testing.assert_allclose(run(model, feeds)["y"], expected, atol=1e-3)


@pytest.mark.parametrize(("kernel", "strides", "dilations"), WINDOWS)
def test_padding_agrees_with_onnx_runtime(agree, node, random, kernel, strides, dilations):
    rank = len(kernel)
    x, w = random.standard_normal((2, 4, *[5] * rank), np.float32), random.standard_normal((4, 3, *kernel), np.float32)
    padding = {"pads": [1] * rank + [2] * rank, "output_padding": [stride - 1 for stride in strides]}
    bias = random.standard_normal(6, np.float32)
    agree(*node("ConvTranspose", x, w, bias, strides=strides, dilations=dilations, group=2, **padding))
