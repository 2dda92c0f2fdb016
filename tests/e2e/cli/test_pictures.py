"""Pictures as inputs, and scores with their labels."""

import json

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image, ImageOps


@pytest.fixture
def photo():
    """Smooth, and different in each corner and each colour."""
    y, x = np.mgrid[0:1:40j, 0:1:60j]
    return Image.fromarray((255 * np.stack([x, y, x * y], axis=-1)).astype(np.uint8))


@pytest.fixture
def seen_by(cameo, save_model):
    def run(port, file, *flags):
        model = save_model(f"g ({port} x) => ({port} y) {{ y = Identity(x) }}")
        return np.array(json.loads(cameo("run", model, "-i", file, "--json", *flags).stdout)["y"])

    return run


def test_a_picture_is_resized_and_laid_out_to_fit(seen_by, photo, tmp_path):
    file = tmp_path / "photo.PNG"
    photo.save(file)
    small = photo.resize((12, 10), Image.Resampling.BILINEAR)
    pixels = np.asarray(small, np.float64)
    planes = pixels.transpose(2, 0, 1)
    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    for port, flags, expected, step in [
        ("float[n, 3, 10, 12]", [], [planes / 255], 1 / 255),
        ("float[1, 3, 10, 12]", ["--normalize=imagenet"], [(planes / 255 - mean) / deviation], 1 / 57),
        ("float[n, c, h, w]", ["--normalize=symmetric", "--dim=h=10", "--dim=w=12"], [planes / 127.5 - 1], 2 / 255),
        ("uint8[1, 10, 12, 3]", [], [pixels], 1),
        ("float[n, 10, 12]", ["--normalize=none"], [np.asarray(small.convert("L"))], 1),
        ("uint8[h, w, 3]", [], np.asarray(photo), 0),
    ]:
        seen = seen_by(port, file, *flags)
        assert seen.shape == np.shape(expected)
        np.testing.assert_allclose(seen, expected, atol=3 * step)  # the two libraries treat edges differently


@pytest.mark.parametrize(("width", "height"), [(39, 26), (43, 29), (45, 30), (51, 34), (77, 51)])
def test_any_ratio_of_sizes_will_do(seen_by, photo, tmp_path, width, height):
    photo.save(tmp_path / "photo.png")
    seen = seen_by(f"uint8[{height}, {width}, 3]", tmp_path / "photo.png")
    np.testing.assert_allclose(seen, np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR)), atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(seen_by, photo, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo.save(tmp_path / "photo.jpg", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "photo.jpg"))
    np.testing.assert_allclose(seen_by("uint8[h, w, 3]", tmp_path / "photo.jpg"), np.asarray(expected), atol=1)


def test_a_picture_that_cannot_be_used_says_why(cameo, save_model, digits, photo, tmp_path):
    photo.save(tmp_path / "photo.png")
    model = save_model("g (float[5] x) => (float[5] y) { y = Identity(x) }")
    assert "a height, a width" in cameo("run", model, "-i", tmp_path / "photo.png", status=1).stderr
    (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:60])
    assert "cut.png: the PNG" in cameo("run", digits / "model.onnx", "-i", tmp_path / "cut.png", status=1).stderr


@pytest.mark.parametrize(
    "metadata",
    [{}, {"names": "{0: 'cat', 2: \"it's\", 1: 'café'}"}, {"labels": json.dumps(["cat", "café", "it's"])}],
    ids=["file", "python", "json"],
)
def test_top_names_the_best_scores(cameo, save_model, tmp_path, metadata):
    path = save_model("g () => (float[1, 3] y) { y = Constant<value = float[1, 3] {0.1, 0.5, 2}>() }")
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    (tmp_path / "labels.txt").write_bytes("\ufeffcat\r\ncafé\r\nit's\r\n\r\n".encode())
    flags = [] if metadata else ["--labels", tmp_path / "labels.txt"]
    assert json.loads(cameo("run", path, "--top=2", "--json", *flags).stdout) == {
        "y": [[{"index": 2, "score": 2, "label": "it's"}, {"index": 1, "score": 0.5, "label": "café"}]]
    }


def test_labels_must_match_the_scores(cameo, digits, tmp_path):
    (tmp_path / "labels.txt").write_text("odd\neven\n")
    job = ["run", digits / "model.onnx", "-i", digits / "seven.json", "--top=1"]
    assert cameo(*job).stdout.splitlines()[1].split()[:3] == ["probabilities", "0", "7"]
    assert "has 2 labels" in cameo(*job, "--labels", tmp_path / "labels.txt", status=1).stderr
