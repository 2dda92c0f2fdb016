"""A photo is resized and normalized as the model or the user says, and never by a guess."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image
from PIL.Image import Resampling

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
HALVES = [0.5] * 3, [0.5] * 3
ANY_SIZE = "float[n, 3, h, w]"

# Noise shows any slip in a filter or a crop.
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (41, 62, 3), np.uint8))


def planes(image, mean=(0, 0, 0), deviation=(1, 1, 1)):
    return ((np.asarray(image) / 255 - mean) / deviation).transpose(2, 0, 1)[None]


def fitted(size, crop=None, kind=Resampling.BILINEAR, photo=PHOTO):
    """Resizes the photo to (width, height), and then crops it to (left, top, width, height)."""
    image = photo.resize(size, kind)
    return image.crop((crop[0], crop[1], crop[0] + crop[2], crop[1] + crop[3])) if crop else image


@pytest.fixture
def seen_by(cameo, save_model, tmp_path):
    """Returns the tensor that a model gets for the photo or, if a failing status is given, the error."""

    def run(port, *flags, status=0, name="model.onnx", metadata=None, photo=PHOTO):
        photo.save(tmp_path / "photo.PNG")
        path = save_model(f"g ({port} x) => ({port} y) {{ y = Identity(x) }}", name)
        model = onnx.load(path)
        onnx.helper.set_model_props(model, metadata or {})
        onnx.save(model, path)
        process = cameo("run", path, "-i", tmp_path / "photo.PNG", "-o", tmp_path / "y.npy", *flags, status=status)
        return process.stderr if status else np.load(tmp_path / "y.npy")

    return run


def assert_same(seen, expected, tolerance=1e-6):
    assert seen.shape == np.shape(expected)
    np.testing.assert_allclose(seen, expected, rtol=1e-6, atol=tolerance)


@pytest.mark.parametrize(
    ("port", "flags", "problem"),
    [
        ("float[1, 3, 10, 12]", [], "is [1, 3, 10, 12], and the model does not say how to normalize it"),
        ("float[1, 3, 10, 12]", ["--normalize=imagenet"], "it is 41 pixels high and 62 wide"),
        ("float[1, 3, 10, 12]", ["--resize=crop"], "how to normalize"),
        ("float[1, 3, 41, 62]", [], "how to normalize"),
        ("uint8[1, 10, 12, 3]", [], "41 pixels high"),
        ("uint8[h, w, 3]", ["--dim=h=10"], "41 pixels high"),
        ("int8[h, w, 3]", [], "how to normalize"),
        ("uint8[h, w, 3]", ["--normalize=unit"], "cannot hold these levels"),
        ("uint8[h, w, 3]", ["--filter=bicubic"], "--filter needs --resize"),
        ("uint8[10, 12, 3]", ["--resize=stretch", "--size=11"], "--resize makes it 11 pixels high"),
        (ANY_SIZE, ["--mean=0.5", "--std=0.5"], "--mean needs --channels"),
    ],
)
def test_where_nobody_says_how_the_command_asks(seen_by, port, flags, problem):
    error = seen_by(port, *flags, status=1)
    assert problem in error
    assert all(choice in error for choice in ["stretch", "--short-side", "letterbox", "--mean", "--std", "rgb|bgr"])


def test_a_picture_is_laid_out_to_fit(seen_by):
    small = fitted((12, 10))
    grey = np.asarray(fitted((12, 10), photo=PHOTO.convert("L")))
    for port, flags, expected in [
        ("float[n, 3, 10, 12]", ["--normalize=unit"], planes(small)),
        ("float[1, 3, 10, 12]", ["--normalize=imagenet"], planes(small, *IMAGENET)),
        ("float[1, 3, 10, 12]", ["--normalize=imagenet", "--channels=bgr"], planes(small, *IMAGENET)[:, ::-1]),
        ("float[n, c, h, w]", ["--normalize=symmetric", "--dim=h=10", "--dim=w=12"], planes(small, *HALVES)),
        ("uint8[n, h, w, channels]", ["--size=10,12"], [np.asarray(small)]),
        ("uint8[10, w, 3]", [], np.asarray(fitted((15, 10)))),
        ("float[n, 10, 12]", ["--normalize=none"], [grey]),
        ("int8[1, 1, 10, 12]", ["--normalize=none", "--mean=128", "--std=1"], [[grey - 128.0]]),
        (
            "float[10, 12, 3]",
            ["--normalize=none", "--mean=104,117,123", "--std=1,2,4", "--channels=bgr"],
            (np.asarray(small)[..., ::-1] - [104, 117, 123]) / [1, 2, 4],
        ),
    ]:
        assert_same(seen_by(port, "--resize=stretch", *flags), expected)


@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(2, 2), (7, 5), (31, 41), (45, 30), (62, 13), (63, 42), (200, 77)])
def test_resizing_gives_pillows_bytes(seen_by, size, kind):
    seen = seen_by(f"uint8[{size[1]}, {size[0]}, 3]", "--resize=stretch", f"--filter={kind}")
    np.testing.assert_array_equal(seen, fitted(size, kind=Resampling[kind.upper()]))


def test_a_crop_keeps_the_centre(seen_by):
    assert_same(seen_by("uint8[20, 20, 3]", "--resize=crop"), fitted((30, 20), (5, 0, 20, 20)))
    assert_same(seen_by("uint8[10, 40, 3]", "--resize=crop"), fitted((40, 26), (0, 8, 40, 10)))
    assert_same(seen_by("uint8[20, 20, 3]", "--resize=crop", "--short-side=23"), fitted((34, 23), (7, 2, 20, 20)))
    assert_same(seen_by("uint8[h, w, 3]", "--resize=crop", "--short-side=23"), fitted((34, 23)))
    assert "too short" in seen_by("uint8[20, 20, 3]", "--resize=crop", "--short-side=19", status=1)


def test_a_long_thin_picture_is_cropped_without_being_scaled_whole(seen_by):
    thread = Image.new("RGB", (16000, 1), (1, 2, 3))
    assert (seen_by("uint8[600, 600, 3]", "--resize=crop", photo=thread) == [1, 2, 3]).all()


def as_opencv(size):
    """Each pixel lies between the nearest two on each axis."""
    levels = np.asarray(PHOTO, np.float64)
    for axis, count in enumerate(size[::-1]):
        known = np.arange(levels.shape[axis])
        wanted = (np.arange(count) + 0.5) * len(known) / count - 0.5
        levels = np.apply_along_axis(lambda line, x=wanted, at=known: np.interp(x, at, line), axis, levels)
    return levels


def between_bars(levels, above, below):
    return np.pad(levels, [(above, below), (0, 0), (0, 0)], constant_values=114)


def test_opencvs_filter_gives_opencvs_bytes(seen_by):
    """The sums are those of cv2.resize."""
    for size, total in [("21, 32", 259023), ("423, 640", 103357667)]:
        assert seen_by(f"uint8[{size}, 3]", "--resize=stretch", "--filter=opencv").sum() == total


def test_a_letterbox_adds_grey_bars(seen_by):
    assert_same(seen_by("uint8[20, 20, 3]", "--resize=letterbox"), between_bars(as_opencv((20, 13)), 3, 4), 1)


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        (["--size=10"], 2, "needs --resize"),
        (["--resize=stretch", "--short-side=10"], 2, "needs --resize crop"),
        (["--resize=stretch"], 1, "needs --size"),
        (["--mean=0.5"], 2, "--std"),
        (["--mean=1,1", "--std=1"], 2, "or three"),
        (["--mean=0.5", "--std=0"], 2, "--std"),
        (["--mean=123", "--std=58"], 2, "--normalize none"),
        (["--mean=0.5", "--std=1", "--normalize=clip"], 2, "has its own"),
        (["--normalize=unit", "--dim=n=4"], 1, "--dim n=4 cannot be honoured"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(seen_by, flags, status, text):
    assert text in seen_by(ANY_SIZE, *flags, status=status)


def test_a_picture_needs_an_input_that_can_hold_it(seen_by):
    assert "a height, a width" in seen_by("float[5]", status=1)
    assert "is grey" in seen_by("float[1, 1, h, w]", "--normalize=imagenet", status=1)


@pytest.mark.parametrize("flag", ["--normalize=imagenet", "--resize=crop", "--channels=bgr", "--filter=bicubic"])
def test_the_flags_for_pictures_are_refused_for_arrays(cameo, digits, tmp_path, flag):
    np.save(tmp_path / "x.npy", np.zeros((1, 8, 8), np.float32))
    for source in [["-i", tmp_path / "x.npy"], ["-i", digits / "seven.json"], ["--random"]]:
        assert (
            f"{flag.split('=')[0]} is only for" in cameo("run", digits / "model.onnx", *source, flag, status=1).stderr
        )


CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 20, "crop_pct": 0.85, "resample": 3}
CONVNEXT |= {"image_mean": IMAGENET[0], "image_std": IMAGENET[1]}
AS_CONVNEXT = planes(fitted((34, 23), (7, 1, 20, 20), Resampling.BICUBIC), *IMAGENET)
VIT = {"image_processor_type": "ViTImageProcessor"}
DETR = {"image_processor_type": "DetrImageProcessorFast"}
BIT = {"image_processor_type": "BitImageProcessor", "do_normalize": False, "size": {"shortest_edge": 20}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (CONVNEXT, AS_CONVNEXT),
        (CONVNEXT | {"size": {"shortest_edge": 384}}, planes(fitted((384, 384), None, Resampling.BICUBIC), *IMAGENET)),
        (VIT, planes(fitted((224, 224)), *HALVES)),
        (VIT | {"size": {"height": 10, "width": 12}, "image_std": 2}, planes(fitted((12, 10)), HALVES[0], 2)),
        (VIT | {"do_resize": False, "do_normalize": False, "do_rescale": False}, planes(PHOTO) * 255),
        (VIT | {"do_resize": False, "do_normalize": False, "rescale_factor": 0.5}, planes(PHOTO) * 127.5),
        (BIT | {"crop_size": 17}, planes(fitted((30, 20), (6, 1, 17, 17), Resampling.BICUBIC))),
        (BIT | {"crop_size": [23, 10]}, planes(fitted((30, 20), (10, -2, 10, 23), Resampling.BICUBIC))),
        (DETR | {"size": {"shortest_edge": 20, "longest_edge": 33}}, planes(fitted((30, 20)), *IMAGENET)),
        (DETR | {"size": 20, "max_size": 25}, planes(fitted((25, 17)), *IMAGENET)),
    ],
)
def test_transformers_config_is_followed(seen_by, tmp_path, config, expected):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    assert_same(seen_by(ANY_SIZE), expected)


def test_an_old_config_is_read_by_the_models_type(seen_by, tmp_path):
    (tmp_path / "preprocessor_config.json").write_text('{"size": 12}', "utf-16")
    assert "no image_processor_type" in seen_by(ANY_SIZE, status=1)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    assert_same(seen_by(ANY_SIZE), planes(fitted((12, 12)), *HALVES))


def test_the_config_may_lie_above_the_folder_onnx_and_no_other(seen_by, tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(CONVNEXT))
    assert_same(seen_by(ANY_SIZE, name="onnx/model.onnx"), AS_CONVNEXT)
    assert "does not say" in seen_by(ANY_SIZE, name="other/model.onnx", status=1)


def test_flags_overrule_the_model_one_step_at_a_time(seen_by, tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(CONVNEXT))
    assert_same(seen_by(ANY_SIZE, "--resize=stretch"), planes(fitted((20, 20)), *IMAGENET))
    assert_same(seen_by(ANY_SIZE, "--resize=none"), planes(PHOTO, *IMAGENET))
    assert_same(seen_by(ANY_SIZE, "--normalize=unit", "--filter=bilinear"), planes(fitted((34, 23), (7, 1, 20, 20))))
    assert "preprocessor_config.json makes it 20 pixels high" in seen_by("float[1, 3, 30, 30]", status=1)


TIMM = {"input_size": [3, 20, 20], "crop_pct": 0.85, "interpolation": "bicubic", "mean": HALVES[0], "std": HALVES[1]}


def test_timms_config_is_followed(seen_by, tmp_path):
    for mode, size, crop in [("center", (34, 23), (7, 2, 20, 20)), ("squash", (23, 23), (2, 2, 20, 20))]:
        (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": TIMM | {"crop_mode": mode}}))
        assert_same(seen_by("float[1, 3, 20, 20]"), planes(fitted(size, crop, Resampling.BICUBIC), *HALVES))


def test_ultralytics_metadata_is_followed(seen_by):
    yolo = {"author": "Ultralytics", "task": "detect", "imgsz": "[32, 32]", "stride": "8"}
    fixed, small = "float[1, 3, 32, 32]", as_opencv((32, 21))
    for port, changes, expected in [
        (fixed, {}, between_bars(small, 5, 6)),
        (ANY_SIZE, {"task": "pose"}, between_bars(small, 1, 2)),
        (fixed, {"head": "RTDETRDecoder"}, as_opencv((32, 32))),
        (fixed, {"task": "classify"}, fitted((48, 32), (8, 0, 32, 32))),
    ]:
        assert_same(seen_by(port, metadata=yolo | changes), planes(expected), 1 / 255)
    assert "task is other" in seen_by(fixed, metadata=yolo | {"task": "other"}, status=1)


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ({"image_processor_type": "DonutImageProcessor"}, "DonutImageProcessor"),
        (VIT | {"resample": 0}, "resample"),
        (VIT | {"do_pad": True}, "do_pad"),
        (VIT | {"do_center_crop": True}, "do_center_crop"),
        (VIT | {"size": {"shortest_edge": 10}}, "height"),
        (VIT | {"size": 1e30}, "size"),
        (VIT | {"image_std": [1, 0, 1]}, "image_std"),
        (VIT | {"image_mean": "high"}, "image_mean"),
        (BIT | {"size": {"shortest_edge": 10, "longest_edge": 12}}, "longest_edge"),
        (DETR | {"pad_size": {"height": 9, "width": 9}}, "pad_size"),
        ({"pretrained_cfg": TIMM | {"crop_mode": "border"}}, "crop_mode"),
        ({"pretrained_cfg": TIMM | {"interpolation": "random"}}, "interpolation"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused_by_name(seen_by, tmp_path, config, name):
    file = tmp_path / ("config.json" if "pretrained_cfg" in config else "preprocessor_config.json")
    file.write_text(json.dumps(config))
    problem = seen_by(ANY_SIZE, "--normalize=unit", status=1).splitlines()[0]
    assert name in problem.partition(f"{file}: ")[2]
    assert_same(seen_by(ANY_SIZE, "--normalize=unit", "--resize=none"), planes(PHOTO))
