"""Whatever clients do, resident memory stays under --memory-limit, and the server carries on."""

import contextlib
import gzip
import json
import resource
import struct

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from serving import PATIENCE, floats, json_input, message_for, post, wait_until
from toy_models import FILL, echo, heavy, times
from wire import field, open_calls

MIB = 1 << 20
LIMIT = 128 * MIB
INFERENCE = "/inference.GRPCInferenceService/"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


@pytest.fixture
def limited(serve, repository):
    """A server with a limit. After the test, it must have kept the limit and must still answer."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    repository.add("double", times(2)).add("fill", FILL).add("echo", echo("string"))
    flags = ["--model-control-mode=explicit", "--load-model=*", "--threads=2", "--log-warning=false"]
    server = serve(repository, f"--memory-limit={LIMIT}", *flags)
    yield server
    assert server.memory("VmHWM") < LIMIT
    wait_until(lambda: server.call("POST", "/v2/models/double/infer", json_input([1] * (MIB // 2))).status == 200)


@pytest.fixture
def clients(limited):
    """Opens connections that each send some bytes, and then neither read nor write until the test ends."""
    with contextlib.ExitStack() as stack:

        def connect(count, message, port="http_port"):
            for _ in range(count):
                with contextlib.suppress(ConnectionError):
                    stack.enter_context(limited.connect(port)).sendall(message)
            for probed in ["http_port", "metrics_port"]:
                assert limited.call("GET", "/v2/health/live", port=probed).status == 200

        yield connect


def code_of(server, method, message):
    try:
        list(server.channel.stream_stream(method)(iter([message]), timeout=PATIENCE))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (600, post("/v2/models/double/infer", "", length=60 * MIB)),
        (200, post("/v2/models/double/infer", " " * MIB, length=60 * MIB)),
        (400, b"POST /v2/models/double/infer HTTP/1.1\r\nContent-Length: 9\r\n" + b"a:b\r\n" * 6000 + b"\r\n"),
        (4000, b"POST /v2/models/double/infer HTTP/1.1\r\na: " + b"b" * 30_000),
        (40, post("/v2/models/fill/infer", json.dumps(json_input([3_000_000], datatype="INT64")))),
    ],
    ids=["promises", "parts of bodies", "many headers", "half a header", "unread replies"],
)
def test_http_clients_that_stall(clients, count, message):
    clients(count, message)


def test_a_promised_body_takes_no_address_space(limited, clients):
    before = limited.memory("VmSize")
    clients(100, post("/v2/models/double/infer", " ", length=60 * MIB))
    assert limited.memory("VmSize") - before < 1000 * MIB  # 6,000 MiB were promised.


@pytest.mark.parametrize("method", [INFERENCE + "ModelStreamInfer", INFERENCE + "ServerLive", REFLECTION])
def test_25000_idle_grpc_calls(limited, clients, method):
    clients(25, open_calls(method, 1000), "grpc_port")
    message = message_for("double", {"x": floats(1)}).SerializeToString()
    wait_until(lambda: code_of(limited, INFERENCE + "ModelInfer", message) == "OK")
    assert limited.infer("double", {"x": floats(1)}, "http")["y"] == 2


def test_idle_grpc_connections(limited, clients):
    clients(6000, open_calls("", 0), "grpc_port")
    wait_until(lambda: code_of(limited, INFERENCE + "ServerLive", b"") == "OK")


@pytest.mark.parametrize("method", [INFERENCE + "ModelInfer", "/grpc.health.v1.Health/Check"])
def test_a_grpc_message_that_is_larger_than_the_limit(limited, repository, method):
    for name in ["first", "second"]:
        repository.add(name, *heavy(7000))
        limited.grpc.load_model(name)
    assert code_of(limited, method, field(7, bytes(200 * MIB))) in {"RESOURCE_EXHAUSTED", "UNAVAILABLE"}


def test_large_grpc_messages_at_once(limited):
    message = message_for("double", {"x": np.ones(5 * MIB, np.float32)})
    calls = [limited.stub.ModelInfer.future(message) for _ in range(20)]
    assert {call.code().name for call in calls} <= {"OK", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (INFERENCE + "RepositoryModelLoad", b"\x70\x00" * 8 * MIB),
        (REFLECTION, b"\x70\x00" * 8 * MIB),
        (INFERENCE + "ModelInfer", field(5, field(5, b"\x42\x00" * 2 * MIB))),
    ],
    ids=["load", "reflection", "strings"],
)
def test_grpc_messages_that_grow_as_they_are_parsed(limited, method, message):
    assert code_of(limited, method, message) == "RESOURCE_EXHAUSTED"


def test_a_load_may_still_carry_a_large_field(limited):
    message = service_pb2.RepositoryModelLoadRequest(model_name="double")
    message.parameters["file:1/model.onnx"].bytes_param = bytes(20 * MIB)
    assert code_of(limited, INFERENCE + "RepositoryModelLoad", message.SerializeToString()) == "UNIMPLEMENTED"


@pytest.mark.parametrize("place", ["id", "name", "data"])
def test_long_strings_in_json(limited, place):
    text = "a" * 40 * MIB
    body = json_input([text if place == "data" else ""], text if place == "name" else "x", "BYTES")
    body["id"] = text if place == "id" else ""
    assert limited.call("POST", "/v2/models/echo/infer", body).status == 429


def test_strings_that_grow_as_they_are_escaped(limited):
    raw = struct.pack("<I", 20 * MIB) + bytes(20 * MIB)
    tensor = {"name": "x", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": len(raw)}}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    assert limited.call("POST", "/v2/models/echo/infer", head + raw, headers).status == 429


def test_compressed_bodies(clients):
    body = gzip.compress(b" " * 60 * MIB, 1)
    head = f"POST /v2/models/double/infer HTTP/1.1\r\nContent-Encoding: gzip\r\nContent-Length: {len(body)}\r\n\r\n"
    clients(8, head.encode() + body)


@pytest.mark.parametrize(("scores", "status"), [(100_000, 200), (2_000_000, 429)])
def test_classification_of_many_scores(limited, scores, status):
    outputs = [{"name": "y", "parameters": {"classification": scores}}]
    body = json_input([scores], datatype="INT64", outputs=outputs)
    assert limited.call("POST", "/v2/models/fill/infer", body).status == status


def test_a_limit_below_the_programs_own_size_gets_a_warning(serve, repository):
    server = serve(repository.add("double", times(2)), "--memory-limit=8MiB")
    assert "the memory limit cannot be kept" in server.log
    assert server.infer("double", {"x": floats(1)})["y"] == 2


@pytest.mark.parametrize("protocol", ["grpc", "http"])
@pytest.mark.parametrize("large", ["input", "output"])
def test_loading_on_demand_evicts_to_make_room_for_a_request(serve, repository, protocol, large):
    repository.add("older", *heavy(6700)).add("newer", *heavy(6700)).add("fill", FILL)
    repository.add("most", "g (float[n] x) => (float[1] y) { y = ReduceMax(x) }")
    server = serve(repository, "--load-on-demand", f"--memory-limit={LIMIT}")
    for idle in ["older", "newer"]:
        server.infer(idle, {"x": np.ones((1, 1024), np.float32)})
    assert "evicted" not in server.log
    if large == "input":
        size = 6 * MIB if protocol == "grpc" else 21 * MIB // 2  # gRPC holds a second copy of the input.
        assert server.infer("most", {"x": np.ones(size, np.float32)}, protocol)["y"] == 1
    else:
        assert server.infer("fill", {"x": np.array([12 * MIB])}, protocol)["y"].sum() == 12 * MIB
    assert server.index()["older", "1"]["reason"] == "evicted"
    assert server.memory("VmHWM") < LIMIT
