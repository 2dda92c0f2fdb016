"""The protocol, through tritonclient, the KServe SDK and gRPC's standard services."""

import asyncio
import json
import queue

import numpy as np
import pytest
import tritonclient.grpc as triton_grpc
import tritonclient.grpc.aio as triton_aio
import tritonclient.http as triton_http
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from tritonclient.utils import shared_memory

from serving import PATIENCE, arrays_of, floats, inputs_for, json_input, message_for, refused, wait_until
from toy_models import DATATYPES, FOREVER, times

MODULES = {"grpc": triton_grpc, "http": triton_http}
both_protocols = pytest.mark.parametrize("protocol", MODULES)


@both_protocols
def test_every_datatype_comes_back_exactly(server, protocol):
    for kind, (_, values) in DATATYPES.items():
        answer = server.infer(f"echo_{kind}", {"x": values}, protocol)["y"]
        assert (answer.dtype, answer.tolist()) == (values.dtype, values.tolist())


def test_every_datatype_comes_back_exactly_in_json(server):
    for kind, (datatype, values) in DATATYPES.items():
        data = [text.decode() for text in values] if kind == "string" else values.tolist()
        (output,) = server.call("POST", f"/v2/models/echo_{kind}/infer", json_input(data, datatype=datatype)).json[
            "outputs"
        ]
        assert output["datatype"] == datatype
        assert np.array(output["data"], values.dtype).tolist() == data


@both_protocols
def test_health_and_metadata(server, protocol):
    client = getattr(server, protocol)
    as_json = {"as_json": True} if protocol == "grpc" else {}
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("rows", "1")
    assert {"statistics", "binary_tensor_data"} < set(client.get_server_metadata(**as_json)["extensions"])
    metadata = client.get_model_metadata("rows", **as_json)
    assert (metadata["name"], metadata["versions"], metadata["platform"]) == ("rows", ["1"], "onnxruntime_onnx")
    assert [(t["name"], t["datatype"], [*map(int, t["shape"])]) for t in metadata["outputs"]] == [
        ("sum", "FP32", [-1, 3]),
        ("gap", "FP32", [-1, 3]),
    ]


@both_protocols
def test_only_the_outputs_asked_for_are_sent(server, protocol):
    feeds = {"a": floats([3, 4, 5]), "b": floats([1, 1, 1])}
    assert {k: v.tolist() for k, v in server.infer("rows", feeds, protocol, ["gap"]).items()} == {"gap": [[2, 3, 4]]}


@both_protocols
@pytest.mark.parametrize(
    ("model", "feeds", "options", "codes", "text"),
    [
        ("absent", {"x": floats(1)}, {}, ("NOT_FOUND", 404), "Request for unknown model: 'absent' is not found"),
        ("double", {"x": floats(1)}, {"model_version": "2"}, ("NOT_FOUND", 404), "version 2"),
        ("double", {"x": floats(1)}, {"model_version": "two"}, ("INVALID_ARGUMENT", 400), "'two'"),
        ("double", {"z": floats(1)}, {}, ("INVALID_ARGUMENT", 400), "input 'z'; the inputs are: x"),
        ("double", {"x": floats(1)}, {"outputs": ["z"]}, ("INVALID_ARGUMENT", 400), "output 'z'"),
        ("double", {"x": np.ones(1)}, {}, ("INVALID_ARGUMENT", 400), "is FP64, but the model takes FP32"),
        ("double", {"x": floats([1])}, {}, ("INVALID_ARGUMENT", 400), "[1, 1]"),
        ("rows", {"a": floats([1, 2, 3])}, {}, ("INVALID_ARGUMENT", 400), "'b' is missing"),
        ("scores", {"x": np.ones((5, 3), np.float32)}, {}, ("INVALID_ARGUMENT", 400), "from 1 to 4"),
        ("lookup", {"x": np.array([3])}, {}, ("INVALID_ARGUMENT", 400), "Gather"),
        ("fill", {"x": np.array([2**45])}, {}, ("RESOURCE_EXHAUSTED", 429), "memory limit"),
    ],
)
def test_a_mistake_gets_its_code_and_its_cause(server, protocol, model, feeds, options, codes, text):
    with refused(codes[protocol == "http"], text):
        server.infer(model, feeds, protocol, **options)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(server, algorithm):
    x = (np.arange(200_000) % 1000).astype(np.float32)
    np.testing.assert_array_equal(server.infer("double", {"x": x}, compression_algorithm=algorithm)["y"], 2 * x)
    both_ways = {"request_compression_algorithm": algorithm, "response_compression_algorithm": algorithm}
    np.testing.assert_array_equal(server.infer("double", {"x": x}, "http", **both_ways)["y"], 2 * x)


@both_protocols
def test_classification_gives_labels_best_first(server, protocol):
    module = MODULES[protocol]
    inputs = inputs_for({"x": floats([0.25, 0.5, 2], [3, -1, 1])}, module)
    result = getattr(server, protocol).infer(
        "scores", inputs, outputs=[module.InferRequestedOutput("y", class_count=2)]
    )
    assert result.as_numpy("y").tolist() == [
        [b"2.000000:2:snow leopard", b"0.500000:1:dog"],
        [b"3.000000:0:cat", b"1.000000:2:snow leopard"],
    ]
    unbatched = getattr(server, protocol).infer(
        "double", inputs_for({"x": floats(1, 2)}, module), outputs=[module.InferRequestedOutput("y", class_count=9)]
    )
    assert unbatched.as_numpy("y").tolist() == [b"4.000000:1", b"2.000000:0"]


def test_a_zipmap_is_served_as_a_tensor_with_labels(serve, repository):
    graph = """g (float[n, 2] x) => (seq(map(string, float[])) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x) }"""
    server = serve(repository.add("m", graph))
    feeds = {"x": floats([0.25, 0.75])}
    assert server.infer("m", feeds)["y"].tolist() == [[0.25, 0.75]]
    best = server.grpc.infer("m", inputs_for(feeds), outputs=[triton_grpc.InferRequestedOutput("y", class_count=1)])
    assert best.as_numpy("y").tolist() == [[b"0.750000:1:yes"]]


def test_a_json_number_too_small_for_a_double_is_zero(server):
    body = json.dumps(json_input(["N"], parameters={"unknown": "N"})).replace('"N"', "0.00000000001e-2147483639")
    assert server.call("POST", "/v2/models/double/infer", body).json["outputs"][0]["data"] == [0]


def test_json_may_be_nested_or_mixed_with_binary(server):
    a = triton_http.InferInput("a", [1, 3], "FP32").set_data_from_numpy(floats([3, 4, 5]), binary_data=False)
    outputs = [triton_http.InferRequestedOutput("sum", binary_data=False), triton_http.InferRequestedOutput("gap")]
    answer = arrays_of(
        server.http.infer("rows", [a, *inputs_for({"b": floats([1, 1, 1])}, triton_http)], outputs=outputs)
    )
    assert (answer["sum"].tolist(), answer["gap"].tolist()) == ([[4, 5, 6]], [[2, 3, 4]])
    nested = server.call("POST", "/v2/models/scores/infer", json_input([[1, 2, 3], [4, 5, 6]], shape=[2, 3]))
    assert nested.json["outputs"][0]["data"] == [1, 2, 3, 4, 5, 6]


def test_a_body_with_no_json_is_the_one_input(server):
    reply = server.call(
        "POST", "/v2/models/double/infer", floats(1, 2).tobytes(), {"Inference-Header-Content-Length": 0}
    )
    assert reply.body[int(reply.headers["Inference-Header-Content-Length"]) :] == floats(2, 4).tobytes()


def test_a_stream_answers_in_order(server):
    replies = queue.Queue()
    with triton_grpc.InferenceServerClient(server.grpc_address) as client:
        client.start_stream(lambda result, error: replies.put(error or result))
        counts = [20_000, *range(200)]
        for count in counts:
            client.async_stream_infer("count", inputs_for({"x": np.array(count)}))
        results = [replies.get(timeout=PATIENCE) for _ in counts]
    assert [result.as_numpy("y") for result in results] == counts
    assert results[0].get_response().parameters["triton_final_response"].bool_param


def test_the_asyncio_client(server):
    async def talk():
        async def requests():
            for value in range(3):
                yield {"model_name": "double", "inputs": inputs_for({"x": floats(value)})}

        async with triton_aio.InferenceServerClient(server.grpc_address) as client:
            assert await client.is_model_ready("double")
            results = await asyncio.gather(*(client.infer("double", inputs_for({"x": floats(i)})) for i in range(50)))
            results += [result async for result, _ in client.stream_infer(requests())]
        return [result.as_numpy("y").item() for result in results]

    assert asyncio.run(talk()) == [*range(0, 100, 2), 0, 2, 4]


@pytest.mark.parametrize("binary", [False, True])
@both_protocols
def test_the_kserve_sdk(server, kserve, protocol, binary):
    address = getattr(server, f"{protocol}_address")
    assert kserve("infer", protocol, address, "double", [1, 2], "FP32", binary) == ("double", "7", [2, 4])


def test_standard_health_and_reflection(server):
    assert health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest()).status == 1
    questions = [{"list_services": ""}, {"file_containing_symbol": "inference.GRPCInferenceService"}]
    services, files = reflection_pb2_grpc.ServerReflectionStub(server.channel).ServerReflectionInfo(
        reflection_pb2.ServerReflectionRequest(**question) for question in questions
    )
    assert "inference.GRPCInferenceService" in [service.name for service in services.list_services_response.service]
    assert b"ModelStreamInfer" in files.file_descriptor_response.file_descriptor_proto[0]


def test_what_cameo_lacks_says_so(server):
    with refused("UNIMPLEMENTED"):
        server.grpc.get_trace_settings()
    with refused("UNIMPLEMENTED", "--allow-client-shm"):
        server.grpc.register_system_shared_memory("region", "/cameo_test_absent", 8)
    with refused("UNAVAILABLE", "--model-control-mode"):
        server.grpc.load_model("double")
    with refused(501):
        server.http.update_log_settings({"log_file": "log"})
    assert server.call("GET", "/v2/models/double/infer").status == 405
    assert server.call("GET", "/v3").status == 404


@both_protocols
def test_system_shared_memory(serve, repository, protocol):
    server = serve(repository.add("double", times(2)), "--allow-client-shm")
    client, module, key = getattr(server, protocol), MODULES[protocol], f"/cameo_test_{server.process.pid}"
    region = shared_memory.create_shared_memory_region("region", key, 16)
    try:
        shared_memory.set_shared_memory_region(region, [floats(1, 2)])
        client.register_system_shared_memory("region", key, 16)
        x, y = module.InferInput("x", [2], "FP32"), module.InferRequestedOutput("y")
        x.set_shared_memory("region", 8)
        y.set_shared_memory("region", 8, 8)
        client.infer("double", [x], outputs=[y])
        assert shared_memory.get_contents_as_numpy(region, np.float32, [4]).tolist() == [1, 2, 2, 4]

        y.set_shared_memory("region", 8, 2**63 - 1)
        with refused("INVALID_ARGUMENT" if protocol == "grpc" else 400, "too few"):
            client.infer("double", [x], outputs=[y])
        assert [status["key"] for status in server.http.get_system_shared_memory_status()] == [key]
        client.unregister_system_shared_memory()
        assert server.http.get_system_shared_memory_status() == []
    finally:
        shared_memory.destroy_shared_memory_region(region)


def test_a_deadline_stops_the_work(server):
    with refused("DEADLINE_EXCEEDED"):
        server.stub.ModelInfer(message_for("count", FOREVER), timeout=0.1)
    wait_until(lambda: server.metric("cameo_running_batches") == 0)
