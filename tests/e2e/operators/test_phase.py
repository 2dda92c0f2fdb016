"""The phase of a spectrum, through the atan2 that PyTorch exports."""

import numpy as np
import onnx
import pytest

MODES = [[], ["--no-optimize"], ["--device", "reference"]]

# From `spectrum`, whose last axis holds the two parts of each number.
PHASE = """
    x = Gather<axis = -1>(spectrum, first)
    y = Gather<axis = -1>(spectrum, second)
    slope = Div(y, x)
    angle = Atan(slope)
    above = Add(angle, pi)
    below = Sub(angle, pi)
    is_above = Greater(y, zero)
    is_left = Less(x, zero)
    left = Where(is_above, above, below)
    phase = Where(is_left, left, angle)
"""


def model_of(source, shape, length=1):
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20]>
        g (float{list(shape)} signal) => (phase, y, is_above)
        <int64 first = {{0}}, int64 second = {{1}}, int64 length = {{{length}}}, float zero = {{0}},
         float pi = {{3.1415927}}, float two = {{2}}> {{ {source} {PHASE} }}""")


@pytest.mark.parametrize("length", [20, 34, 15])  # 34 has a large factor, and so takes another algorithm
@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ('spectrum = STFT(signal, length, "", length)', lambda length: (1, 9 * length)),
        ('full = STFT(signal, length, "", length) spectrum = Div(full, two)', lambda length: (1, 9 * length, 1)),
        ("spectrum = DFT<onesided = 1>(signal)", lambda length: (9, length, 1)),
    ],
    ids=["STFT", "scaled", "DFT"],
)
def test_a_negative_real_bin_has_the_phase_pi(run, random, source, shape, length):
    frames = random.normal(0, 1, (9, length)).astype(np.float32)
    wanted = np.angle(np.fft.rfft(frames.astype(float)))
    assert (wanted[:, 0] == np.pi).any()
    for flags in MODES:
        outputs = run(model_of(source, shape(length), length), {"signal": frames.reshape(shape(length))}, *flags)
        np.testing.assert_allclose(outputs["phase"].reshape(wanted.shape), wanted, atol=1e-5)
        # All else that reads the spectrum sees it as it is.
        assert not outputs["y"][..., 0].any()
        assert not outputs["is_above"][..., 0].any()


@pytest.mark.parametrize("source", ["spectrum = Identity(signal)", "spectrum = DFT(signal)"])
def test_any_other_atan2_is_computed_as_written(run, source):
    outputs = run(model_of(source, (1, 1, 2)), {"signal": np.float32([[[-1, 0]]])})
    assert outputs["phase"].item() == pytest.approx(-np.pi)
