"""`cameo.load`, on small models whose answers NumPy can compute."""

import io
import tempfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import cameo
import toy_folders as toys
import toy_generators as generators
import toy_photos
import toy_whisper


def test_embed(tmp_path):
    model = cameo.load(toys.encoder(tmp_path))
    wanted = toys.embeddings(toys.TEXTS)
    assert model.task == "embedding"
    assert_allclose(model.embed(toys.TEXTS), wanted, atol=2e-5)
    assert_allclose(model.embed(toys.TEXTS[0]), wanted[0], atol=2e-5)
    assert_allclose(model.embed(iter(toys.TEXTS), normalize=True, dimensions=3), toys.unit(wanted[:, :3]), atol=2e-5)
    assert len(model.embed([])) == 0
    assert_allclose(model.embed("cat " * 99, truncate=True), toys.embeddings(["cat " * 99])[0], atol=2e-5)
    with pytest.raises(cameo.InvalidArgument, match="not NoneType"):
        model.embed(["good", None])
    with pytest.raises(cameo.InvalidArgument, match="is for embedding, but generate needs"):
        model.generate("Hi")


def test_a_column_is_texts_but_the_names_of_columns_are_not(tmp_path):
    model, table = cameo.load(toys.encoder(tmp_path)), pd.DataFrame({"text": toys.TEXTS})
    assert_allclose(model.embed(table["text"]), toys.embeddings(toys.TEXTS), atol=2e-5)
    for texts in [table, {"text": "good"}]:
        with pytest.raises(cameo.InvalidArgument, match=f"not {type(texts).__name__}"):
            model.embed(texts)


def test_more_texts_than_one_request_takes(tmp_path):
    model = cameo.load(toys.encoder(tmp_path))
    assert_allclose(model.embed(toys.TEXTS * 600), np.tile(toys.embeddings(toys.TEXTS), (600, 1)), atol=2e-5)
    with pytest.raises(cameo.InvalidArgument, match=r"counting from item 2048: .*2.*101 tokens"):
        model.embed(["good"] * 2050 + ["cat " * 99])


def test_rerank(tmp_path):
    model = cameo.load(toys.reranker(tmp_path))
    assert model.rerank("who", []).shape == (0,)
    scores = model.rerank("who", toys.TEXTS)
    assert_allclose(scores, [toys.sigmoid(toys.logits("who", text)[0]) for text in toys.TEXTS], atol=2e-5)


def test_classify(tmp_path):
    model = cameo.load(toys.classifier(tmp_path))
    for text, scores in zip(toys.TEXTS, model.classify(toys.TEXTS), strict=True):
        wanted = dict(zip(["no", "maybe", "yes"], toys.softmax(toys.logits(text)), strict=True))
        assert scores == pytest.approx(wanted, abs=2e-5)
        assert list(scores) == sorted(wanted, key=wanted.get, reverse=True)
        assert model.classify(text) == scores
    assert model.classify([]) == []


def test_classify_photos(tmp_path):
    model = cameo.load(toy_photos.classifier(tmp_path / "model"))
    red, blue = toy_photos.photo(tmp_path / "a.png", (255, 51, 0)), toy_photos.photo(tmp_path / "b.png", (0, 0, 255))
    scores = model.classify(red)
    assert list(scores) == ["red", "green", "blue"]
    assert_allclose([*scores.values()], toy_photos.softmax(np.array([1, 0.2, 0])), atol=1e-5)
    assert model.classify(str(red)) == model.classify(red.read_bytes()) == model.classify(Image.open(red)) == scores
    assert [[*best] for best in model.classify([red, blue, blue] * 7, top_k=1)] == [["red"], ["blue"], ["blue"]] * 7
    with pytest.raises(cameo.NoSuchFile, match=r"absent\.png"):
        model.classify(tmp_path / "absent.png")
    with pytest.raises(cameo.InvalidArgument, match="give a path or the bytes of a file, not ndarray"):
        model.classify(np.zeros((8, 8, 3)))


def test_a_bare_classifier_with_its_labels_and_flags(tmp_path):
    path = toy_photos.bare_classifier(tmp_path / "bare.onnx")
    model = cameo.load(path, labels=["warm", "warm", "cold"], pictures={"resize": "stretch", "normalize": "unit"})
    scores = model.classify(toy_photos.photo(tmp_path / "a.png", (255, 51, 0)), function_to_apply="none")
    assert scores == pytest.approx({"warm": 1, "cold": 0})


def test_detect(tmp_path):
    model, photo = (
        cameo.load(toy_photos.yolo(tmp_path / "yolo.onnx")),
        toy_photos.photo(tmp_path / "a.png", size=(64, 64)),
    )
    assert model.detect(photo, threshold=0.75) == [("cat", pytest.approx(0.9), (8, 24, 24, 40))]
    assert model.detect([photo, photo], threshold=0.95) == [[], []]


def test_transcribe(tmp_path):
    model = cameo.load(toy_whisper.whisper(tmp_path / "whisper"))
    (tmp_path / "german.wav").write_bytes(toy_whisper.encoded(toy_whisper.say("german", rate=44100), 44100))
    echo = toy_whisper.encoded(toy_whisper.say("echo"), kind="FLAC")
    assert model.transcribe(tmp_path / "german.wav") == "Guten Tag."
    assert model.transcribe(io.BytesIO(echo)) == model.transcribe(bytearray(echo)) == "Sgt"
    for kind in [tempfile.SpooledTemporaryFile, tempfile.NamedTemporaryFile]:  # Web frameworks give uploads as these.
        with kind() as upload:
            upload.write(echo)
            upload.seek(0)
            assert model.transcribe(upload) == "Sgt"
    assert model.transcribe([echo, echo], language="en", task="translate") == ["SeT", "SeT"]


def test_any_task_by_its_tensors(tmp_path):
    entities = cameo.load(toys.tagger(tmp_path)).run({"text": "Ada lives in Paris"}, aggregation_strategy="simple")
    assert [*zip(entities["entity"], entities["start"], strict=True)] == [("PER", 0), ("LOC", 13)]


def test_generate(tmp_path):
    model, parts = cameo.load(generators.decoder(tmp_path)), []
    wanted = generators.reply(generators.chat_ids(("user", "Hi")), 12)
    assert model.generate("Hi", max_tokens=12, on_text=parts.append) == "".join(parts) == wanted
    assert model.generate([{"role": "user", "content": "Hi"}], settings={"max_new_tokens": 12}) == wanted
    assert model.generate("Hi", raw=True, max_tokens=5) == generators.reply(generators.encode("Hi"), 5)

    def refuse(part):
        parts.append(part)
        raise KeyError(len(parts))

    parts.clear()
    with pytest.raises(KeyError, match="1"):
        model.generate("Hi", on_text=refuse)
    assert len(parts) == 1


def test_a_model_from_the_hub(hub, tmp_path):
    hub.publish("org/name", toys.bare_encoder(tmp_path / "made"))
    with pytest.warns(UserWarning, match="hf://org/name: .*mean"):
        model = cameo.load("hf://org/name")
    assert_allclose(model.embed(["good"], normalize=False), toys.embeddings(["good"]), atol=2e-5)
    with pytest.raises(cameo.NoSuchFile):
        cameo.load("hf://org/other")


def test_a_model_without_a_task(digits):
    with pytest.raises(cameo.InvalidArgument, match="takes only tensors"):
        cameo.load(digits / "model.onnx")
