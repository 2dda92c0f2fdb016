"""hf:// sources, against a hub on loopback."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.testing import assert_allclose

import toy_folders as toys
import toy_generators
import toy_whisper

MEAN = toys.embeddings(["good"])


@pytest.fixture
def folder(hub, tmp_path):
    """The repository org/name, with files that cameo has no use for."""
    made = toys.bare_encoder(toys.encoder(tmp_path / "made"), "onnx/model_q8.onnx", -toys.TABLE)
    toys.write(made, "model.safetensors", b"weights for PyTorch")
    hub.publish("org/name", made)
    return made


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home/hub"


@pytest.fixture
def embed(cameo):
    def run(source="hf://org/name", wanted=MEAN):
        process = cameo("run", source, "--text", "good", "--json")
        assert_allclose(json.loads(process.stdout)["embedding"], wanted, atol=2e-5)
        return process.stderr

    return run


@pytest.fixture
def complaint(cameo):
    return lambda source="hf://org/name": cameo("run", source, "--text", "good", status=1).stderr


def test_only_what_is_needed_is_fetched_and_only_once(hub, folder, cache, embed):
    assert embed() == ""
    fetched = hub.downloads()
    assert {"onnx/model.onnx", "tokenizer.json", "1_Pooling/config.json"} <= fetched
    assert not {"onnx/model_q8.onnx", "model.safetensors"} & fetched
    embed()
    assert not hub.downloads()
    for name in fetched:
        path = hf_hub_download("org/name", name, cache_dir=cache, local_files_only=True)
        assert (cache / path).read_bytes() == (folder / name).read_bytes()


def test_what_huggingface_hub_fetched_works_offline(hub, folder, cache, embed, complaint, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "not in the cache, and HF_HUB_OFFLINE is set" in complaint()
    assert not hub.requests
    snapshot_download("org/name", endpoint=hub.url, cache_dir=cache, token=False, ignore_patterns="*q8*")
    hub.requests.clear()
    embed()
    assert "the cache has no model_q8.onnx" in complaint("hf://org/name:q8")
    assert not hub.requests


def test_the_cache_stands_in_for_a_hub_that_is_down(hub, folder, embed):
    embed()
    hub.status = 503
    assert "using the cache's org/name" in embed()
    hub.stop()
    assert "using the cache's org/name" in embed()


def test_revisions_and_variants(hub, folder, embed, serve):
    first = hub.refs["org/name"]["main"]
    embed()
    hub.downloads()
    hub.publish("org/name", toys.add_modules(folder, {"pooling_mode": "cls"}))
    hub.publish("org/name", folder, "refs/pr/1")
    embed(wanted=toys.states("good")[:1])
    assert hub.downloads() == {"1_Pooling/config.json"}
    embed("hf://org/name@refs/pr/1", toys.states("good")[:1])
    embed(f"hf://org/name@{first}")

    server = serve(
        "hf://org/name", f"small=hf://org/name@{first}:q8", "--model-control-mode=explicit", "--load-model=*"
    )
    assert [model["name"] for model in server.offer["models"]] == ["org/name", "small"]
    assert hub.downloads() == {"onnx/model_q8.onnx"}
    assert not np.allclose(server.call("POST", "/models/small", {"inputs": "good"}).json, MEAN)

    # Nothing that a client sends reaches the hub.
    hub.publish("org/other", folder)
    for name in ["org/other", "hf://org/other"]:
        assert server.call("POST", "/v1/embeddings", {"model": name, "input": "a"}).status == 404
        assert server.call("POST", f"/v2/repository/models/{name.replace('/', '%2F')}/load").status in (400, 404)
    server.http.load_model("org/name")
    assert not hub.requests


@pytest.mark.parametrize("place", ["environment", "file"])
def test_the_token_goes_to_the_hub_alone(hub, folder, embed, monkeypatch, tmp_path, place):
    monkeypatch.setenv("HF_TOKEN", "secret") if place == "environment" else toys.write(
        tmp_path, "home/token", b"secret\n"
    )
    embed()
    sent = {(path.startswith("/store/"), headers["Authorization"]) for _, path, headers in hub.requests}
    assert sent == {(False, "Bearer secret"), (True, None)}


def test_a_download_that_breaks_off_is_resumed(hub, folder, embed):
    hub.spoil = lambda path, body: body[:500] if "/store/" in path else body
    embed()
    ranges = [headers["Range"] for _, path, headers in hub.requests if "/store/" in path]
    assert ranges[:3] == [None, "bytes=500-", "bytes=1000-"]


@pytest.mark.parametrize(("part", "resumes"), [("start", True), ("start", False), ("whole", True), ("wrong", True)])
def test_what_an_earlier_run_left_is_completed_or_replaced(hub, folder, cache, embed, part, resumes):
    graph = (folder / "onnx/model.onnx").read_bytes()
    left = {"start": graph[:100], "whole": graph, "wrong": b"x" * 100}[part]
    toys.write(cache, f"models--org--name/blobs/{hashlib.sha256(graph).hexdigest()}.incomplete", left)
    hub.resumes = resumes
    embed()
    assert not list(cache.rglob("*.incomplete"))


@pytest.mark.parametrize("file", ["/store/", "tokenizer.json"])
def test_a_damaged_download_is_never_kept(hub, folder, embed, complaint, file):
    hub.spoil = lambda path, body: body[:-1] + b"?" if file in path else body
    assert "does not have the hash" in complaint()
    hub.spoil = lambda path, body: body
    embed()


def test_several_processes_fetch_at_once(folder, embed):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(embed, ["hf://org/name"] * 4)) == [""] * 4


def with_external_data(folder, location):
    model = onnx.load(folder / "onnx/model.onnx")
    onnx.save(
        model, folder / "onnx/model.onnx", save_as_external_data=True, location="model.onnx_data", size_threshold=0
    )
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    (folder / "onnx/model.onnx").write_bytes(model.SerializeToString())
    return folder


def test_external_data_comes_along_wherever_the_cache_keeps_it(hub, folder, cache, embed):
    hub.publish("org/name", with_external_data(folder, "model.onnx_data"))
    embed()
    # From version 2.8, huggingface_hub may move each file on to a folder that all repositories share.
    for number, blob in enumerate(list(cache.glob("models--*/blobs/*"))):
        toys.write(cache, f"blobs/{number:02x}/{blob.name}", blob.read_bytes())
        blob.unlink()
        blob.symlink_to(f"../../blobs/{number:02x}/{blob.name}")
    embed()


def test_no_name_leads_out_of_the_cache(hub, folder, complaint, tmp_path):
    hub.publish("org/name", with_external_data(folder, "../../../../../x.onnx"), **{"../../../../x.onnx": b"x"})
    assert "does not have it" in complaint()
    assert "does not have it" in complaint("hf://org/name:../../../../x.onnx")
    assert not list(tmp_path.rglob("x.onnx"))
    hub.commits["../up"], hub.refs["org/name"]["main"] = hub.commits[hub.refs["org/name"]["main"]], "../up"
    assert "not the hash of a commit" in complaint()
    for source in ["hf://", "hf://../name", "hf://a/b/c", "hf://org/name@../x"]:
        assert "expected hf://ORG/NAME" in complaint(source)


def test_a_conversion_pools_as_its_original_does(hub, embed, tmp_path, monkeypatch):
    original = toys.add_modules(tmp_path / "original", {"pooling_mode": "cls"}, "Normalize")
    converted = toys.bare_encoder(tmp_path / "converted")
    hub.publish("org/original", original)
    card = "---\nbase_model:\n- org/original\n{}\n---\nText"
    hub.publish("org/tuned", converted, **{"README.md": card.format("base_model_relation: finetune").encode()})
    hub.publish("org/name", converted, **{"README.md": card.format("library_name: transformers.js").encode()})
    assert "the mean of the tokens" in embed("hf://org/tuned")
    assert embed(wanted=toys.unit(toys.states("good")[:1])) == ""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert embed(wanted=toys.unit(toys.states("good")[:1])) == ""


def test_a_conversion_runs_although_its_original_is_gated(hub, embed, tmp_path):
    card = b"---\nbase_model: org/original\nlibrary_name: transformers.js\n---"
    hub.publish("org/original", toys.add_modules(tmp_path / "original", {}))
    hub.publish("org/name", toys.pooling_in_its_graph(tmp_path / "converted"), **{"README.md": card})
    answer, gated = hub.answer, (401, {"X-Error-Code": "GatedRepo"}, b"")
    hub.answer = lambda path, headers: gated if "org/original/resolve" in path else answer(path, headers)
    assert "gated" in embed(wanted=[toys.logits("good")])


def test_a_passing_fault_does_not_change_the_pooling(hub, complaint, tmp_path):
    card = b"---\nbase_model: org/original\nbase_model_relation: quantized\n---"
    hub.publish("org/name", toys.bare_encoder(tmp_path / "converted"), **{"README.md": card})
    answer = hub.answer
    hub.answer = lambda path, headers: (503, {}, b"") if "org/original" in path else answer(path, headers)
    assert "org/original: it is not in the cache" in complaint()


def test_what_is_missing_is_named(hub, folder, complaint, tmp_path):
    assert "check the name, or if it is private, set HF_TOKEN" in complaint("hf://org/misspelt")
    assert "no such revision" in complaint("hf://org/name@v2")
    assert "onnx/model_q8.onnx" in complaint("hf://org/name:q4")
    toys.write(tmp_path / "torch", "model.safetensors", b"weights")
    hub.publish("org/torch", tmp_path / "torch")
    assert "optimum-cli export onnx --model org/torch torch" in complaint("hf://org/torch")


def test_a_language_model_comes_with_its_encoder_settings_and_template(cameo, hub, tmp_path):
    translator = toy_generators.translator(tmp_path / "translator")
    settings = {"decoder_start_token_id": toy_generators.START, "forced_bos_token_id": 40, "max_new_tokens": 1}
    toys.write(translator, "generation_config.json", settings)
    toys.write(translator, "chat_template.jinja", b"{{ messages[0].content }}")
    hub.publish("org/translator", translator)
    assert cameo("chat", "hf://org/translator", input="Hi").stdout == toy_generators.TOKENIZER.decode([40]) + "\n"


def test_whisper_comes_with_all_three_graphs(cameo, hub, tmp_path):
    hub.publish("org/whisper", toy_whisper.whisper(tmp_path / "whisper", "pair"))
    toys.write(tmp_path, "a.wav", toy_whisper.encoded(toy_whisper.say("german")))
    assert cameo("run", "hf://org/whisper", "-i", tmp_path / "a.wav").stdout == "Guten Tag.\n"
    assert len(list(tmp_path.rglob("snapshots/*/*.onnx"))) == 3
