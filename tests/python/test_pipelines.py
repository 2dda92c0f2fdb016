"""`cameo.load`, on small models whose answers NumPy can compute."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cameo
import toy_folders as toys
import toy_generators as generators
from mock_hub import Hub


def test_embed(tmp_path):
    model = cameo.load(toys.encoder(tmp_path))
    wanted = toys.embeddings(toys.TEXTS)
    assert model.task == "embedding"
    assert_allclose(model.embed(toys.TEXTS), wanted, atol=2e-5)
    assert_allclose(model.embed(toys.TEXTS[0]), wanted[0], atol=2e-5)
    assert_allclose(model.embed(iter(toys.TEXTS), normalize=True, dimensions=3), toys.unit(wanted[:, :3]), atol=2e-5)
    assert len(model.embed([])) == 0
    assert_allclose(model.embed("cat " * 99, truncate=True), toys.embeddings(["cat " * 99])[0], atol=2e-5)
    with pytest.raises(cameo.InvalidArgument, match="text 1 is NoneType"):
        model.embed(["good", None])
    with pytest.raises(cameo.InvalidArgument, match="is for embedding, but generate needs"):
        model.generate("Hi")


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


def test_a_model_from_a_hub_on_loopback(tmp_path, monkeypatch):
    hub = Hub()
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    for name in ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "http_proxy", "all_proxy", "ALL_PROXY"]:
        monkeypatch.delenv(name, raising=False)
    try:
        hub.publish("org/name", toys.bare_encoder(tmp_path / "made"))
        with pytest.warns(UserWarning, match="hf://org/name: .*mean"):
            model = cameo.load("hf://org/name")
        assert_allclose(model.embed(["good"], normalize=False), toys.embeddings(["good"]), atol=2e-5)
        with pytest.raises(cameo.NoSuchFile):
            cameo.load("hf://org/other")
    finally:
        hub.stop()


def test_a_model_without_a_task(digits):
    with pytest.raises(cameo.InvalidArgument, match="takes only tensors"):
        cameo.load(digits / "model.onnx")
