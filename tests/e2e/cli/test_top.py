"""The highest scores, with their labels."""

import json

import onnx
import pytest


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


@pytest.mark.parametrize("count", [0, 2, 9, 11])
def test_labels_must_match_the_scores(cameo, digits, tmp_path, count):
    (tmp_path / "labels.txt").write_text("".join(f"class {i}\n" for i in range(count)))
    job = ["run", digits / "model.onnx", "-i", digits / "seven.json", "--top=1"]
    assert cameo(*job).stdout.splitlines()[1].split()[:3] == ["probabilities", "0", "7"]
    assert f"has {count} labels" in cameo(*job, "--labels", tmp_path / "labels.txt", status=1).stderr
