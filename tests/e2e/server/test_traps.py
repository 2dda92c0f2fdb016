"""Details that the protocol's text leaves open, and that real clients depend on."""

import gzip
import json
import math

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from serving import floats, inputs_for, json_input, message_for, outputs_of, refused, wait_until
from toy_models import COUNT, FOREVER, serialized, times

DOUBLE = "/v2/models/double/infer"


def test_01_grpc_answers_with_raw_contents_even_when_empty(server):
    assert server.stub.ModelInfer(message_for("double", {"x": floats()})).raw_output_contents == [b""]
    reply = server.stub.ModelInfer(message_for("double", {"x": floats(1)}))
    assert reply.raw_output_contents == [floats(2).tobytes()]
    assert not reply.outputs[0].HasField("contents")


def test_02_typed_contents_are_accepted_but_not_mixed_with_raw(server):
    message = service_pb2.ModelInferRequest(model_name="echo_int8")
    message.inputs.add(name="x", datatype="INT8", shape=[2], contents={"int_contents": [-128, 5]})
    assert outputs_of(server.stub.ModelInfer(message))["y"].tolist() == [-128, 5]
    message.raw_input_contents.append(b"ab")
    with refused("INVALID_ARGUMENT", "raw_input_contents"):
        server.stub.ModelInfer(message)


def test_03_health_replies_have_a_json_body(server):
    for path in ["/v2/health/live", "/v2/health/ready", "/v2/models/double/ready"]:
        assert server.call("GET", path).json == {"live": True, "ready": True}


def test_04_an_absent_model_is_not_ready_and_no_error(server):
    assert not server.stub.ModelReady(service_pb2.ModelReadyRequest(name="absent")).ready
    assert not server.stub.ModelReady(service_pb2.ModelReadyRequest(name="double", version="9")).ready
    assert not server.http.is_model_ready("absent")


def test_05_success_is_exactly_200(serve, repository):
    server = serve(repository.add("m", times(2)), "--model-control-mode=explicit")
    for path in ["/v2/repository/models/m/load", "/v2/repository/models/m/unload", "/v2/cudasharedmemory/unregister"]:
        assert server.call("POST", path).status == 200


def binary_request(**more):
    tensor = {"name": "x", "datatype": "FP32", "shape": [2], "parameters": {"binary_data_size": 8}}
    return json.dumps({"inputs": [tensor], **more}).encode(), floats(1, 2).tobytes()


def test_06_binary_tensors_need_no_content_type(server):
    head, raw = binary_request(parameters={"binary_data_output": True})
    reply = server.call("POST", DOUBLE, head + raw, {"Inference-Header-Content-Length": len(head)})
    length = int(reply.headers["Inference-Header-Content-Length"])
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert json.loads(reply.body[:length])["outputs"][0]["parameters"] == {"binary_data_size": 8}
    assert reply.body[length:] == floats(2, 4).tobytes()


def test_07_headers_match_without_case_and_unknown_keys_are_ignored(server):
    head, raw = binary_request(model_name="double", parameters={"mine": 0.5, "also": "text"})
    reply = server.call("POST", DOUBLE, head + raw, {"inference-header-content-length": len(head)})
    assert reply.json["outputs"][0]["data"] == [2, 4]


def test_08_the_cpp_clients_reserved_parameter_is_accepted(server):
    message = message_for("double", {"x": floats(1)}, triton_enable_empty_final_response=False)
    assert outputs_of(server.stub.ModelInfer(message))["y"] == 2


def test_09_the_id_is_echoed(server):
    name = 'a "quoted"\né'
    assert server.grpc.infer("double", inputs_for({"x": floats(1)}), request_id=name).get_response().id == name
    assert server.call("POST", DOUBLE, json_input([1], id=name)).json["id"] == name


def test_10_config_and_statistics_are_in_tritons_json(server):
    config = server.http.get_model_config("rows")
    assert (config["max_batch_size"], config["dynamic_batching"]["max_queue_delay_microseconds"]) == (4, 0)
    assert {"name": "a", "data_type": "TYPE_FP32", "dims": [3], "optional": False}.items() <= config["input"][0].items()
    assert not {"sequence_batching", "response_cache", "model_transaction_policy"} & config.keys()
    assert server.http.get_model_config("double")["max_batch_size"] == 0

    (before,) = server.http.get_inference_statistics("rows")["model_stats"]
    server.infer("rows", {name: np.ones((3, 3), np.float32) for name in "ab"})
    (after,) = server.http.get_inference_statistics("rows")["model_stats"]
    assert (after["name"], after["version"]) == ("rows", "1")
    assert [after[key] - before[key] for key in ["inference_count", "execution_count"]] == [3, 1]
    for stage in ["success", "queue", "compute_input", "compute_infer", "compute_output"]:
        assert after["inference_stats"][stage]["count"] == before["inference_stats"][stage]["count"] + 1
    assert after["inference_stats"]["cache_hit"] == after["inference_stats"]["cache_miss"] == {"count": 0, "ns": 0}
    assert 3 in [batch["batch_size"] for batch in after["batch_stats"]]


def test_11_grpc_takes_more_than_4_mib(server):
    x = np.arange(5_000_000, dtype=np.float32)
    np.testing.assert_array_equal(server.infer("double", {"x": x})["y"], 2 * x)


def test_12_empty_bodies_encoded_names_and_queries(server):
    assert {"name": "my+model", "version": "1", "state": "READY"} in server.call("POST", "/v2/repository/index").json
    assert server.infer("my+model", {"x": floats(1)}, "http", query_params={"from": "a/b"})["y"] == 2
    assert len(server.call("GET", "/v2/models/stats").json["model_stats"]) == len(server.offer["models"])


def test_13_json_keeps_special_floats_and_large_integers(server):
    reply = server.call("POST", DOUBLE, json_input([math.nan, math.inf, -math.inf]))
    assert b'"data":[NaN,Infinity,-Infinity]' in reply.body
    reply = server.call("POST", "/v2/models/echo_int64/infer", json_input([2**53 + 1], datatype="INT64"))
    assert reply.json["outputs"][0]["data"] == [2**53 + 1]


def test_14_the_kserve_rest_client_reads_empty_tensors_and_errors(server, kserve):
    assert kserve("infer", "http", server.http_address, "fill", [0], "INT64") == ("fill", "7", [])
    assert "'absent' is not found" in kserve("infer", "http", server.http_address, "absent", [0])


def test_15_the_kserve_sdk_names_the_model_in_another_field(serve, repository, kserve):
    server = serve(repository.add("m", times(2)), "--model-control-mode=explicit")
    kserve("control", server.grpc_address, "RepositoryModelLoad", "m")
    assert server.grpc.is_model_ready("m")
    kserve("control", server.grpc_address, "RepositoryModelUnload", "m")
    assert not server.grpc.is_model_ready("m")


def test_16_a_sequence_id_is_unsigned_and_false_flags_are_false(server):
    step = {"x": np.array([1])}
    server.start("total", step, sequence_id=-1, sequence_start=True, sequence_end=False).result()
    assert server.infer("total", step, "http", sequence_id=2**64 - 1, sequence_end=True)["y"] == 20


def test_17_an_error_leaves_the_stream_open_unless_asked(server):
    messages = [message_for(model, {"x": floats(1)}) for model in ["absent", "double"]]
    messages[0].id = "first"
    failure, success = server.stub.ModelStreamInfer(iter(messages))
    assert "'absent' is not found" in failure.error_message and failure.infer_response.id == "first"
    assert not success.error_message and outputs_of(success.infer_response)["y"] == 2
    with refused("NOT_FOUND"):
        list(server.stub.ModelStreamInfer(iter(messages), metadata=[("triton_grpc_error", "true")]))


def test_18_sizes_of_zero_batch_sizes_and_timeouts(server, serve, repository):
    assert server.infer("double", {"x": floats()})["y"].shape == (0,)
    with refused("INVALID_ARGUMENT", "batch size"):
        server.infer("rows", {"a": np.ones((2, 3), np.float32), "b": np.ones((1, 3), np.float32)})

    policy = "dynamic_batching { default_queue_policy { default_timeout_microseconds: %d allow_timeout_override: %s } }"
    cases = {"honoured": (10**9, "true"), "no_override": (10**9, "false"), "no_default": (0, "true")}
    for name, values in cases.items():
        repository.add(name, COUNT, config=policy % values)
    busy = serve(repository, "--threads=1")
    calls = [busy.start("honoured", FOREVER)]
    wait_until(lambda: busy.metric("cameo_running_batches") == 1)
    calls += [busy.start(name, FOREVER, timeout=1000) for name in ["no_override", "no_default"]]
    with refused("UNAVAILABLE", "timeout expired"):
        busy.start("honoured", FOREVER, timeout=200_000).result()
    assert all(call.cancel() for call in calls)


@pytest.mark.parametrize(
    ("model", "body", "text"),
    [
        ("echo_int8", json_input([128], datatype="INT8"), "128"),
        ("echo_uint64", json_input([-1], datatype="UINT64"), "-1"),
        ("echo_int64", json_input([2**63], datatype="INT64"), str(2**63)),
        ("echo_int32", json_input([1.5], datatype="INT32"), "1.5"),
        ("double", json_input([1e39]), "1e+39"),
        ("double", json_input([1], shape=[2**32, 2**32]), "shape"),
        ("double", json_input([1], shape=[-1]), "negative"),
        ("double", json_input([1, 2], shape=[1]), "data has 2"),
        ("double", json_input(["1"]), "a string"),
        ("double", json_input([None]), "null"),
        ("double", json_input([1], datatype="FLOAT"), "not a datatype"),
        ("double", {"inputs": [1]}, "object"),
        ("double", '{"inputs": [', "not JSON"),
        pytest.param("double", "[" * 100_000, "--max-json-depth", id="deep"),
    ],
)
def test_19_bad_json_is_the_clients_fault(server, model, body, text):
    reply = server.call("POST", f"/v2/models/{model}/infer", body)
    assert (reply.status, reply.headers["Content-Type"]) == (400, "application/json")
    assert text in reply.json["error"]


@pytest.mark.parametrize(
    ("datatype", "shape", "raw"),
    [("FP32", [2**62, 4], b""), ("FP32", [-1], b"1234"), ("FP32", [2], b"1234"), ("BYTES", [1], b"\xff\xff\xff\xffab")],
)
def test_19_bad_grpc_tensors_are_the_clients_fault(server, datatype, shape, raw):
    message = service_pb2.ModelInferRequest(model_name="echo_float", raw_input_contents=[raw])
    message.inputs.add(name="x", datatype=datatype, shape=shape)
    with refused("INVALID_ARGUMENT", "input 'x'"):
        server.stub.ModelInfer(message)


def test_19_floods_of_chunks_and_of_inflated_bytes_are_refused(server):
    with server.connect() as connection:
        head = f"POST {DOUBLE} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        connection.sendall(head.encode() + b"1\r\n \r\n" * 100_001)
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    reply = server.call("POST", DOUBLE, gzip.compress(bytes(65 << 20), 1), {"Content-Encoding": "gzip"})
    assert reply.status == 413 and "--http-max-input-size" in reply.json["error"]


def test_19_names_never_leave_the_repository(serve, repository, tmp_path):
    repository.write("../elsewhere/model/1/model.onnx", serialized(times(2)))
    server = serve(repository, "--model-control-mode=explicit", "--allow-model-upload")
    for name in ["../elsewhere/model", str(tmp_path / "elsewhere/model"), ".."]:
        with refused("INVALID_ARGUMENT"):
            server.grpc.load_model(name)
        with refused(400):
            server.http.load_model(name)
    with refused("INVALID_ARGUMENT", "not a path inside"):
        server.grpc.load_model("m", config="{}", files={"file:1/../../model.onnx": serialized(times(2))})
    assert server.grpc.get_model_repository_index() == service_pb2.RepositoryIndexResponse()
