"""Photos and tables through a server, and the recipes for them in the docs."""

import base64
import io
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import InferenceClient

import toy_models
import toy_photos
import toy_tables
from serving import Server
from toy_photos import COLOURS, photo, softmax
from toy_tables import CLEAN

DOCS = Path(__file__).parents[3] / "docs"
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has a toy for each file that the docs name."""
    path = tmp_path_factory.mktemp("files")
    toy_photos.classifier(path / "resnet-50")
    toy_photos.yolo(path / "yolo11n.onnx")
    toy_photos.bare_classifier(path / "mobilenet.onnx", 224)
    (path / "classes.txt").write_text("\n".join(COLOURS))
    for name in ["cat.jpg", "cat.png", "photos/a.png", "photos/b.png"]:
        photo(path / name)
    toy_tables.churn(path / "churn.onnx")
    toy_photos.save(path / "iris.onnx", "g (float[n, 2] x) => (float[n, 2] y) { y = Softmax(x) }")
    (path / "customers.csv").write_text(CLEAN)
    FRAME.to_json(path / "customers.json", orient="records")
    (path / "flowers.csv").write_text("kind,width,length\niris,1,2\n")
    return path


@pytest.fixture(scope="module")
def files_server(cameo_binary, folder):
    shared = Server(cameo_binary, folder / "log", *(folder / x for x in ["resnet-50", "yolo11n.onnx", "churn.onnx"]))
    yield shared
    shared.stop()


@pytest.mark.parametrize("page", ["photos.md", "tables.md"])
def test_the_recipes_in_the_docs_work(cameo_binary, serve, folder, page):
    commands = re.findall(r"^\$ (.*)$", (DOCS / page).read_text(), re.MULTILINE)
    assert len(commands) >= 7
    environment = os.environ | {"PATH": f"{cameo_binary.parent}:{os.environ['PATH']}"}
    addresses = {}
    for command in commands:
        words = [addresses.get(word[:14], word[:14]) + word[14:] for word in shlex.split(command)]
        if words[1] == "serve":
            server = serve(*(folder / word for word in words[2:-1]))
            addresses = {"localhost:8000": server.http_address, "localhost:8001": server.grpc_address}
            continue
        words += ["--fail-with-body", "--noproxy", "*"] * (words[0] == "curl")
        process = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, command + process.stdout + process.stderr
        result = (folder / words[words.index("-o") + 1]).read_text() if "-o" in words else process.stdout
        assert re.search(r"red|cat|leaves|y\.1", result), command


def test_inference_client_gets_labels_and_boxes(files_server, folder):
    def client(name):
        return InferenceClient(f"{files_server.url}/models/{name}", api_key="none")

    labels = client("resnet-50").image_classification(folder / "cat.png")
    assert [answer.label for answer in labels] == COLOURS
    assert [answer.score for answer in labels] == pytest.approx(softmax(np.array([200, 100, 0]) / 255))
    assert client("resnet-50").image_classification(folder / "cat.png", top_k=1) == labels[:1]
    (found,) = client("yolo11n").object_detection(folder / "cat.png", threshold=0.75)
    assert (found.label, dict(found.box)) == ("cat", {"xmin": 16, "ymin": 16, "xmax": 48, "ymax": 48})


def test_a_request_may_have_several_photos(files_server, folder, tmp_path):
    files = [photo(tmp_path / "a.png", colour).read_bytes() for colour in COLOURS]
    answers = files_server.infer("resnet-50", {"image": np.array(files, object)}, parameters={"top_k": 1})
    assert (answers["class_id"].tolist(), answers["row"].tolist()) == ([0, 1, 2], [0, 1, 2])
    urls = ["data:image/png;base64," + base64.b64encode(file).decode() for file in files]
    reply = files_server.call("POST", "/models/resnet-50", {"inputs": urls})
    assert [labels[0]["label"] for labels in reply.json] == COLOURS
    assert files_server.infer("resnet-50", {"image": np.ones((1, 3, 8, 8), np.float32)})["logits"].tolist() == [[1] * 3]


@pytest.mark.parametrize(
    ("model", "body", "text"),
    [
        ("resnet-50", b"GIF89a", "not a JPEG, PNG or WebP"),
        ("resnet-50", {"inputs": "/photos/cat.jpg"}, "opens no path"),
        ("resnet-50", {"inputs": [""] * 65}, "from 1 to 64 photos"),
        ("yolo11n", {"inputs": "", "parameters": {"threshold": 50}}, "from 0 to 1"),
        ("churn", CLEAN.replace("34", "old").encode(), "row 2, column 'age'"),
        ("churn", {"inputs": [{"age": [1]}]}, "'age'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(files_server, model, body, text):
    reply = files_server.call("POST", f"/models/{model}", body)
    assert (reply.status, text in reply.json["error"]) == (400, True), reply.body


def test_a_config_says_how_a_bare_model_takes_photos(serve, repository, folder):
    config = re.findall(r"```protobuf\n(.*?)```", (DOCS / "photos.md").read_text(), re.DOTALL)[0]
    repository.write("bare/1/model.onnx", (folder / "mobilenet.onnx").read_bytes()).write("bare/config.pbtxt", config)
    server = serve(repository.write("bare/classes.txt", "\n".join(COLOURS) + "\n\n"))
    levels = (np.array([200, 100, 0]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    reply = server.call("POST", "/models/bare", (folder / "cat.png").read_bytes()).json
    assert {x["label"]: x["score"] for x in reply} == pytest.approx(
        dict(zip(COLOURS, softmax(levels), strict=True)), abs=1e-4
    )
    assert "resize" not in server.log


def test_a_table_is_posted_as_a_file_or_as_records(files_server):
    labels, probabilities = toy_tables.predictions(FRAME)
    records = json.loads(FRAME.to_json(orient="records"))
    for body, headers in [
        (CLEAN.encode(), {}),
        (CLEAN.encode("cp1252"), {"Content-Type": 'text/csv; Charset="windows-1252"'}),
        (json.dumps(records), {}),
        (FRAME.to_json(orient="records", lines=True), {}),
        (json.dumps({"inputs": records, "parameters": {"keep": ["id"]}}, indent=0), {}),
    ]:
        rows = files_server.call("POST", "/models/churn", body, headers).json
        assert [row["output_label"] for row in rows] == labels
        assert [row["output_probability"]["leaves"] for row in rows] == pytest.approx(probabilities, abs=1e-6)
    assert [row["id"] for row in rows] == list("12345")


def test_the_task_for_tables_is_in_no_tensor_clients_way(cameo, serve, repository, folder):
    repository.add("numbers", "g (float[n] table) => (float[n] y) { y = Neg(table) }")
    repository.add("texts", "g (string[n] table) => (string[n] y) { y = Identity(table) }")
    server = serve(repository, "--model-control-mode=explicit", "--load-model=*")
    assert server.infer("numbers", {"table": np.ones(1, np.float32)})["y"].tolist() == [-1]
    assert server.infer("texts", {"table": np.array([b"a"], object)})["y"].tolist() == [b"a"]
    assert {model["name"]: model.get("task") for model in server.offer["models"]} == {"numbers": "table", "texts": None}

    repository.write("numbers/1/config.json", "{")
    repository.add("numbers", "g (float[n] table) => (float[n] y) { y = Abs(table) }")
    server.grpc.load_model("numbers")
    assert server.infer("numbers", {"table": np.ones(1, np.float32)})["y"].tolist() == [1]


def test_a_table_does_not_show_what_a_config_hides(serve, repository):
    server = serve(repository.add("rows", toy_models.ROWS, config='output { name: "sum" }'))
    assert "hides an output" in server.call("POST", "/models/rows", {"inputs": [{}]}).json["error"]


@pytest.mark.parametrize(
    ("model", "flags"),
    [("resnet-50", ["cat.png"]), ("yolo11n.onnx", ["photos", "--iou=0.9"]), ("churn.onnx", ["many.csv", "--keep=id"])],
)
def test_infer_prints_what_run_does(cameo, files_server, folder, model, flags):
    pd.concat([FRAME] * 200).to_csv(folder / "many.csv")
    served = cameo("infer", files_server.grpc_address, Path(model).stem, "-i", *flags, cwd=folder)
    assert served.stdout == cameo("run", model, "-i", *flags, cwd=folder).stdout
    assert served.stdout.count("\n") >= 4


def test_a_model_for_text_takes_a_table_too(cameo, text_models, tmp_path):
    (tmp_path / "a.csv").write_text("id;Review\n7;good\n8;Ada Lovelace\n")
    for model in ["classifier", "tagger"]:
        rows = json.loads(
            cameo(
                "run", text_models / model, "-i", tmp_path / "a.csv", "--columns=review", "--keep=id", "--json"
            ).stdout
        )
        texts = json.loads(cameo("run", text_models / model, "--text=good", "--text=Ada Lovelace", "--json").stdout)
        assert [row.pop("id") for row in rows] == ["78"[row] for row in texts.get("row", [0, 1])]
        assert {name: [row[name] for row in rows] for name in texts} == texts
