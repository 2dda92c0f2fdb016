"""Booleans that are neither 0 nor 1, and text that is not UTF-8."""

import json
import os
from multiprocessing import shared_memory

import numpy as np
import onnx
import pytest
from tritonclient.grpc import service_pb2

import toy_models
from serving import floats, json_input, message_for, outputs_of, refused

# Each output would be wrong if a boolean's byte were used as it came.
TRUTHS = """
g (bool[5] x) => (bool[5] same, bool[5] opposite, int32[5] number) {
    same = Identity(x)
    opposite = Not(x)
    number = Cast<to = 6>(x)
}"""
BYTES = bytes([0, 1, 2, 128, 255])
WANTED = {"same": [0, 1, 1, 1, 1], "opposite": [1, 0, 0, 0, 0], "number": [0, 1, 1, 1, 1]}


def data_of(reply):
    assert reply.status == 200, reply.body
    return {output["name"]: output["data"] for output in reply.json["outputs"]}


def test_any_byte_but_zero_is_true(serve, repository):
    warmup = """model_warmup {
        inputs { key: "x" value { data_type: TYPE_BOOL dims: 5 input_data_file: "x" } } }"""
    repository.add("m", TRUTHS, config=warmup).write("m/warmup/x", BYTES)
    server = serve(repository, "--allow-client-shm")

    reply = server.stub.ModelInfer(message_for("m", {"x": np.frombuffer(BYTES, bool)}))
    assert list(reply.raw_output_contents[0]) == WANTED["same"]
    assert {name: array.tolist() for name, array in outputs_of(reply).items()} == WANTED

    def head(**parameters):
        return json.dumps({"inputs": [{"name": "x", "datatype": "BOOL", "shape": [5], "parameters": parameters}]})

    text = head(binary_data_size=5).encode()
    headers = {"Inference-Header-Content-Length": len(text)}
    assert data_of(server.call("POST", "/v2/models/m/infer", text + BYTES, headers)) == WANTED

    region = shared_memory.SharedMemory(create=True, size=5)
    try:
        region.buf[:5] = BYTES
        server.http.register_system_shared_memory("r", "/" + region.name, 5)
        text = head(shared_memory_region="r", shared_memory_byte_size=5)
        assert data_of(server.call("POST", "/v2/models/m/infer", text)) == WANTED
        assert region.buf[:5] == BYTES
    finally:
        region.close()
        region.unlink()


def test_the_command_reads_booleans_likewise(cameo, save_model, tmp_path):
    np.save(tmp_path / "x.npy", np.frombuffer(BYTES, bool))
    onnx.save_tensor(onnx.TensorProto(data_type=onnx.TensorProto.BOOL, dims=[5], raw_data=BYTES), tmp_path / "x.pb")
    for file in ["x.npy", "x.pb"]:
        assert json.loads(cameo("run", save_model(TRUTHS), "-i", tmp_path / file, "--json").stdout) == WANTED


@pytest.mark.parametrize(
    "body",
    [
        json_input([1], id="\udc00"),
        json_input([1], id="a\ud800"),
        json_input([1], name="\udfff"),
        json_input([1], parameters={"\udc00": 1}),
        json_input([1], outputs=[{"name": "y\udc00"}]),
        json_input(["\udc00"], datatype="BYTES"),
    ],
)
def test_half_of_a_surrogate_pair_is_refused(server, body):
    reply = server.call("POST", "/v2/models/double/infer", body)
    assert reply.status == 400
    assert "surrogate" in json.loads(reply.body.decode())["error"]


def test_a_whole_pair_is_kept(server):
    assert server.call("POST", "/v2/models/double/infer", json_input([1], id="\U0001f600")).json["id"] == "\U0001f600"


def in_latin_1(graph):
    """The model, with each ZZ made into two bytes that are not UTF-8."""
    return toy_models.serialized(graph).replace(b"ZZ", b"\xe9\xff")


ODD_NAMES = "g (float[nZZ] x) => (float[nZZ] yZZ) { [nodeZZ] yZZ = Neg(x) }"
ESCAPED = "y\\xe9\\xff"


def test_a_name_that_is_not_utf8_is_escaped_in_every_reply(serve, repository):
    repository.write("m/1/model.onnx", in_latin_1(ODD_NAMES))
    repository.write("broken/1/model.onnx", in_latin_1("g (float x) => (float y) { y = OpZZ(x) }"))
    repository.add("m", config='parameters { key: "k\\351" value { string_value: "\\377" } }')
    flags = ["--exit-on-error=false", "--log-format=json", "--log-verbose", "--trace-rate=1", "--plugin=\udce9.so"]
    server = serve(repository, *flags, "--id=\udce9")

    assert server.infer("m", {"x": floats(1)}) == {ESCAPED: -1}
    assert server.grpc.get_server_metadata().name == "\\xe9"
    assert server.grpc.get_model_metadata("m").outputs[0].name == ESCAPED
    config = server.grpc.get_model_config("m").config
    assert (config.output[0].name, config.parameters["k\\xe9"].string_value) == (ESCAPED, "\\xff")
    assert "Op\\xe9\\xff" in server.stub.RepositoryIndex(service_pb2.RepositoryIndexRequest()).models[0].reason
    with refused("INVALID_ARGUMENT", ESCAPED):
        server.infer("m", {"x": floats(1)}, outputs=["é"])

    for method, path, body, text in [
        ("POST", "/v2/models/m/infer", json_input([1]), ESCAPED),
        ("GET", "/v2/models/m", None, ESCAPED),
        ("GET", "/v2/models/m/config", None, ESCAPED),
        ("GET", "/v2/models/%ff%ed%b0%80", None, "not UTF-8"),
        ("POST", "/v2/repository/index", None, "Op\\xe9\\xff"),
    ]:
        assert json.dumps(text)[1:-1] in json.dumps(json.loads(server.call(method, path, body).body.decode()))
    levels = [json.loads(line)["level"] for line in server.log_path.read_bytes().decode().splitlines()]
    assert levels[:2] == ["error", "warning"]


def test_a_long_message_is_cut_between_characters(server):
    for padding in range(3):
        reply = server.call("POST", "/v2/models/double/infer", json_input([1], name="a" * padding + "€" * 1000))
        assert json.loads(reply.body.decode())["error"].endswith("€...")


def test_the_command_prints_only_utf8(cameo, tmp_path):
    model = tmp_path / os.fsdecode(b"caf\xe9.onnx")
    model.write_bytes(in_latin_1(ODD_NAMES))
    for job in [["run", "--random"], ["run", "--random", "--top=1"], ["inspect", "--plan"], ["check"]]:
        printed = cameo(*job, model, "--json", encoding="utf-8").stdout
        assert "\\\\xe9" in json.dumps(json.loads(printed))
        assert "\\xe9" in cameo(*job, model, encoding="utf-8").stdout
    cameo("inspect", model, "--plan", "-o", tmp_path / "plan.html")
    assert "caf\\xe9" in (tmp_path / "plan.html").read_text("utf-8")

    (tmp_path / "x.json").write_text('["\\udc00"]')
    assert "surrogate" in cameo("run", model, "-i", tmp_path / "x.json", status=1, encoding="utf-8").stderr
