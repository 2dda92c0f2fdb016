"""Photos go in, and labels and boxes come out."""

import csv
import json
import resource
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import toy_photos
from toy_photos import COLOURS, photo, softmax

ORANGE = np.array([200, 100, 0]) / 255


@pytest.fixture
def answers(cameo, tmp_path):
    def run(model, *flags, source=None, status=0):
        cameo(
            "run", model, "-i", source or photo(tmp_path / "a.png"), "-o", tmp_path / "a.jsonl", *flags, status=status
        )
        return [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]

    return run


def scores_of(found):
    return pytest.approx([answer["score"] for answer in found], abs=1e-6)


def boxes_of(found):
    return [(x["label"], round(x["score"], 4), [round(edge, 3) for edge in x["box"].values()]) for x in found]


def test_a_classifier_gives_labels_best_first(cameo, answers, tmp_path):
    model = toy_photos.classifier(tmp_path / "model")
    found = answers(model, source=photo(tmp_path / "sea.png", (0, 100, 200)))
    assert [(answer["label"], answer["class_id"]) for answer in found] == [("blue", 2), ("green", 1), ("red", 0)]
    assert softmax(ORANGE) == scores_of(found)
    assert softmax(ORANGE)[:1] == scores_of(answers(model, "--top=1"))
    assert ORANGE[:2] == scores_of(answers(model, "-p", "function_to_apply=none", "--top=2"))
    assert cameo("run", model, "-i", tmp_path / "sea.png").stdout.splitlines()[1].split()[1] == "blue"
    several = toy_photos.classifier(tmp_path / "several", problem_type="multi_label_classification")
    assert 1 / (1 + np.exp(-ORANGE)) == scores_of(answers(several))


def test_one_photo_still_gives_the_graphs_own_outputs(cameo, tmp_path):
    job = ["run", toy_photos.classifier(tmp_path / "model"), "-i", photo(tmp_path / "a.png")]
    assert json.loads(cameo(*job, "--json").stdout) == {"logits": [pytest.approx(ORANGE)]}
    best = json.loads(cameo(*job, "--json", "--top=1").stdout)
    assert best == {"logits": [[{"index": 0, "score": pytest.approx(ORANGE[0]), "label": "red"}]]}


@pytest.mark.parametrize("last", ["Identity", "Softmax"])
def test_a_bare_classifier_takes_flags_and_labels(cameo, answers, tmp_path, last):
    model = toy_photos.bare_classifier(tmp_path / "bare.onnx", last=last)
    (tmp_path / "labels.txt").write_text("\n".join(COLOURS))
    flags = ["--resize=crop", "--normalize=unit", "--labels", tmp_path / "labels.txt"]
    assert softmax(ORANGE) == scores_of(answers(model, *flags))
    assert "--resize stretch" in cameo("run", model, "-i", tmp_path / "a.png", *flags[2:], status=1).stderr
    (tmp_path / "labels.txt").write_text("red\ngreen")
    assert "3 classes but 2 labels" in cameo("run", model, "-i", tmp_path / "a.png", *flags, status=1).stderr


def test_timms_classes_have_numbers_unless_its_config_names_them(answers, tmp_path):
    model = toy_photos.bare_classifier(tmp_path / "timm" / "model.onnx")
    config = {"num_classes": 3, "pretrained_cfg": {"input_size": [3, 8, 8], "mean": 0, "std": 1}}
    for names, best in [({}, "LABEL_0"), ({"label_names": COLOURS}, "red")]:
        model.with_name("config.json").write_text(json.dumps(config | names))
        assert answers(model)[0]["label"] == best


def test_detr_gives_boxes_in_the_upright_photo(answers, tmp_path):
    model = toy_photos.detr(tmp_path / "detr")
    assert boxes_of(answers(model)) == [("cat", 0.8, [-16, 0, 48, 32]), ("dog", 0.6, [32, 24, 96, 40])]
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = photo(tmp_path / "turned.jpg", exif=exif)
    assert boxes_of(answers(model, "--threshold=0.7", source=turned)) == [("cat", 0.8, [-8, 0, 24, 64])]


CAT, TWIN = ("cat", 0.9, [16, 16, 48, 48]), ("cat", 0.8, [18, 16, 50, 48])
DOGS = [("dog", 0.7, [18, 16, 50, 48]), ("dog", 0.3, [104, 0, 128, 24])]


def test_yolo_suppresses_within_each_class(answers, tmp_path):
    model = toy_photos.yolo(tmp_path / "yolo.onnx")
    assert boxes_of(answers(model)) == [CAT, *DOGS]
    assert boxes_of(answers(model, "--iou=0.89")) == [CAT, TWIN, *DOGS]
    assert boxes_of(answers(model, "-p", "threshold=0.75")) == [CAT]
    assert boxes_of(answers(model, "--top=2")) == [CAT, DOGS[0]]
    assert answers(model, "--threshold=1") == []


def test_yolo_may_be_bare_or_need_no_suppression(answers, tmp_path):
    (tmp_path / "labels.txt").write_text("cat\ndog\n")
    flags = ["--resize=letterbox", "--normalize=unit", "--labels", tmp_path / "labels.txt"]
    assert boxes_of(answers(toy_photos.yolo(tmp_path / "bare.onnx", metadata={}), *flags)) == [CAT, *DOGS]
    finished = [[4, 12, 12, 20, 0.9, 0], [4.5, 12, 12.5, 20, 0.8, 0], [0] * 6]
    assert boxes_of(answers(toy_photos.yolo(tmp_path / "finished.onnx", finished))) == [CAT, TWIN]


def test_a_folder_is_searched_and_a_damaged_photo_loses_only_itself(cameo, tmp_path):
    names = [f"photos/{'deep/' * (i > 6)}{i}.{['png', 'JPG', 'webp'][i % 3]}" for i in range(11)]
    for i, name in enumerate(names):
        photo(tmp_path / name, COLOURS[i % 3])
    for name in ["._0.png", "notes.txt", "other.heic", "3-cut.jpg"]:
        (tmp_path / "photos" / name).write_bytes(b"\xff\xd8\xff")
    job = ["run", toy_photos.classifier(tmp_path / "model"), "--top=1", "-o", "labels.csv", "-i"]
    errors = cameo(*job, "photos", cwd=tmp_path, status=1).stderr
    assert all(text in errors for text in ["photos/3-cut.jpg: the JPEG", "1 of the 12 photos", "left out 1 pictures"])
    with (tmp_path / "labels.csv").open() as file:
        found = {row["file"]: row["label"] for row in csv.DictReader(file)}
    assert list(found.items()) == sorted((name, COLOURS[i % 3]) for i, name in enumerate(names))
    cameo(*job, *names[:3], cwd=tmp_path)
    assert [line.split(",")[0] for line in (tmp_path / "labels.csv").read_text().splitlines()[1:]] == names[:3]


def test_many_photos_give_arrays_too(cameo, tmp_path):
    for i in range(6):
        photo(tmp_path / "photos" / f"{i}.png", (i, 0, 0))
    job = ["run", toy_photos.bare_classifier(tmp_path / "m.onnx"), "-i", "photos", "--resize=crop", "--normalize=none"]
    for name in ["y.npy", "y.npz"]:
        cameo(*job, "-o", name, cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [[i, 0, 0] for i in range(6)]
    assert np.load(tmp_path / "y.npz")["file"][5] == "photos/5.png"
    assert "--labels" in cameo(*job, "--draw=marked", cwd=tmp_path, status=1).stderr


def test_boxes_are_drawn_on_a_copy(cameo, tmp_path):
    original = photo(tmp_path / "photos/deep/a.png", "black").read_bytes()
    photo(tmp_path / "photos/b.jpg")
    job = ["run", toy_photos.yolo(tmp_path / "yolo.onnx"), "--threshold=0.75", "-i"]
    for _ in range(2):
        assert len(cameo(*job, "photos", "--draw=photos/marked", cwd=tmp_path).stdout.splitlines()) == 3
    assert Image.open(tmp_path / "photos/marked/b.jpg").format == "JPEG"
    pixels = np.asarray(Image.open(tmp_path / "photos/marked/deep/a.png"))
    frame = np.zeros((48, 128), bool)
    frame[:32, 16:48], frame[1:31, 17:47] = True, False
    assert (pixels[16:].any(2) == frame).all()
    assert (pixels[8:16] == 255).all(2).any()
    for flags in [["photos", "--draw=photos"], ["photos/deep/a.png", "--draw=photos/deep/./a.png"]]:
        assert "would overwrite" in cameo(*job, *flags, cwd=tmp_path, status=1).stderr
    twins = ["photos/deep/a.png", "photos/marked/deep/a.png"]
    assert "two photos" in cameo(*job, *twins, "--draw=both", cwd=tmp_path, status=1).stderr
    assert (tmp_path / "photos/deep/a.png").read_bytes() == original


@pytest.mark.parametrize(("side", "text"), [(16385, "past the limit"), (16384, "memory")])
def test_a_small_file_of_a_vast_photo_is_refused_under_a_cap(cameo, tmp_path, side, text):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5,) * 2)

    png = bytearray(photo(tmp_path / "vast.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "vast.png").write_bytes(png)
    job = ["run", toy_photos.classifier(tmp_path / "model"), "-i", tmp_path / "vast.png", "--threads=1"]
    assert text in cameo(*job, status=1, preexec_fn=capped).stderr
