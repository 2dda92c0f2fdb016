"""The server under load, past its limits, and at rest."""

import contextlib
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

import soak
from serving import PATIENCE, floats, json_input, message_for, occupy, outputs_of, post, refused, wait_until
from toy_models import COUNT, FILL, FOREVER, heavy, times

MIB = 1 << 20


def test_short_requests_and_health_calls_pass_long_ones(serve, repository):
    server = serve(repository.add("count", COUNT).add("double", times(2)), "--threads=2")
    assert server.infer("count", {"x": np.array(3)})["y"] == 3
    calls = [*occupy(server, "count", 2), server.start("count", FOREVER)]
    assert server.infer("double", {"x": floats(1)}, client_timeout=PATIENCE)["y"] == 2
    assert server.infer("count", {"x": np.array(3)}, client_timeout=PATIENCE)["y"] == 3
    assert server.grpc.is_server_ready() and server.http.is_server_ready()
    assert all(call.cancel() for call in calls)
    wait_until(lambda: server.metric("nv_inference_request_failure", reason="CANCELED") == 3)


@pytest.mark.parametrize(
    ("config", "flags", "limit"),
    [
        ("", ["--max-queue-size=2"], "--max-queue-size"),
        ("dynamic_batching { default_queue_policy { max_queue_size: 2 } }", [], "max_queue_size"),
    ],
)
def test_a_full_queue_refuses_and_names_its_limit(serve, repository, config, flags, limit):
    server = serve(repository.add("count", COUNT, config=config), "--threads=1", *flags)
    calls = occupy(server, "count", 1) + [server.start("count", FOREVER) for _ in range(6)]
    with refused("UNAVAILABLE", limit):
        wait_until(lambda: [call for call in calls if call.done()])[0].result()
    assert sum(call.cancel() for call in calls) >= 3


def test_each_priority_has_its_own_policy(serve, repository):
    config = """dynamic_batching { priority_levels: 2 default_priority_level: 2
        priority_queue_policy { key: 1 value { default_timeout_microseconds: 1000 } } }"""
    server = serve(repository.add("count", COUNT, config=config), "--threads=1")
    calls = occupy(server, "count", 1) + [server.start("count", FOREVER, priority=level) for level in [0, 2, 3]]
    with refused("UNAVAILABLE", "timeout expired"):
        server.infer("count", FOREVER, priority=1)
    assert all(call.cancel() for call in calls)


def test_sigterm_answers_every_accepted_request(serve, repository):
    server = serve(repository.add("count", COUNT), "--threads=1")
    (blocker,) = occupy(server, "count", 1)
    count = 20_000
    calls = [server.start("count", {"x": np.array(count)}) for _ in range(10)]
    body = json_input([count], datatype="INT64")
    with ThreadPoolExecutor() as pool, server.connect(), server.connect("grpc_port"):
        posts = [pool.submit(server.call, "POST", "/v2/models/count/infer", body) for _ in range(4)]

        def accepted():
            done = server.metric("nv_inference_request_success")
            return done + server.metric("nv_inference_pending_request_count")

        wait_until(lambda: accepted() == 14)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.call("GET", "/v2/health/ready").status == 503)
        blocker.cancel()
        assert [outputs_of(call.result())["y"] for call in calls] == [count] * 10
        assert [post.result().json["outputs"][0]["data"] for post in posts] == [[count]] * 4
        assert server.process.wait(PATIENCE) == 0


def test_sigterm_is_clean_while_calls_still_arrive(serve, repository):
    repository.add("m", *heavy(2048))
    for _ in range(15):
        server = serve(repository, "--model-control-mode=explicit")
        calls = [server.stub.RepositoryModelLoad.future(service_pb2.RepositoryModelLoadRequest(model_name="m"))]
        calls += [server.stub.ServerLive.future(service_pb2.ServerLiveRequest()) for _ in range(50)]
        server.process.send_signal(signal.SIGTERM)
        assert all(call.cancel() or call.done() for call in calls)
        server.channel.close()
        assert server.process.wait(PATIENCE) == 0, server.log


def test_clients_who_vanish_or_stall_harm_nobody(serve, repository):
    repository.add("count", COUNT).add("fill", FILL).add("double", times(2))
    server = serve(repository, "--threads=1", "--client-timeout-secs=0.5")
    one_number = '{"inputs": [{"name": "x", "datatype": "INT64", "shape": [1], "data": [%d]}]}'
    with contextlib.ExitStack() as stack:
        silent, half_sent, deaf, vanishing = (stack.enter_context(server.connect()) for _ in range(4))
        stack.enter_context(server.connect("grpc_port"))
        half_sent.sendall(post("/v2/models/double/infer", "{", length=1000))
        deaf.sendall(post("/v2/models/fill/infer", one_number % 5_000_000))
        unread = server.stub.ModelStreamInfer(iter([message_for("fill", {"x": np.array([1_000_000])})] * 8))
        vanishing.sendall(post("/v2/models/count/infer", one_number % 2**60))
        wait_until(lambda: server.metric("cameo_running_batches", model="count") == 1)
        vanishing.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        vanishing.close()

        for protocol in ["grpc", "http"]:
            assert server.infer("double", {"x": floats(1)}, protocol)["y"] == 2
        wait_until(lambda: server.metric("cameo_running_batches") == 0)
        assert silent.recv(1) == b""
        assert half_sent.recv(4096).startswith(b"HTTP/1.1 408")
        unread.cancel()
        wait_until(lambda: server.metric("nv_inference_pending_request_count") == 0)


def test_limits_on_size_and_connections(serve, repository):
    flags = ["--http-max-input-size=1000", "--grpc-max-input-size=100KiB", "--http-max-connections=2"]
    server = serve(repository.add("double", times(2)), *flags)
    with server.connect(), server.connect() as second:
        assert "--http-max-connections" in server.call("GET", "/v2").json["error"]
        second.sendall(post("/v2/models/double/infer", "", length=1001))
        assert second.recv(4096).startswith(b"HTTP/1.1 413")
    large = {"x": np.zeros(MIB, np.float32)}
    with refused("RESOURCE_EXHAUSTED", "102400"):
        server.infer("double", large)
    with refused("RESOURCE_EXHAUSTED", "--grpc-max-input-size"):
        server.infer("double", large, compression_algorithm="gzip")


def test_what_is_no_request_at_all_is_refused(server):
    with server.connect() as connection:
        connection.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 400")
    assert server.call("POST", "/v2/models/double/infer", b"{}", {"Content-Encoding": "gzip"}).status == 400
    for method in ["ModelInfer", "ModelMetadata"]:
        for message in [b"\xff\xff\xff", b"\x1f\x8b\x08", b"\x3a\x7fab"]:
            with refused("INVALID_ARGUMENT"):
                server.channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(message)


def test_the_memory_limit_holds(serve, repository):
    repository.add("fill", FILL).add("double", times(2)).add("big", *heavy(20_000))
    server = serve(repository, "--memory-limit=96MiB", "--exit-on-error=false")
    assert "memory limit" in server.index()["big", "1"]["reason"]
    with refused("RESOURCE_EXHAUSTED", "memory limit"):
        server.infer("fill", {"x": np.array([100 * MIB])})

    message = message_for("double", {"x": np.ones(2 * MIB, np.float32)})
    calls = [server.stub.ModelInfer.future(message) for _ in range(40)]
    # Past its quota gRPC also closes a connection that has no open call, and so turns away those on their way.
    assert {call.code().name for call in calls} <= {"OK", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}
    assert server.memory("VmHWM") < 96 * MIB  # The requests ask for 640 MiB in all.
    assert server.infer("fill", {"x": np.array([MIB])})["y"].sum() == MIB


def test_a_large_input_is_copied_once(serve, repository):
    server = serve(repository.add("m", "g (float[n] x) => (float[1] y) { y = ReduceMax(x) }"))
    server.infer("m", {"x": floats(1)})
    at_rest, x = server.memory(), np.ones(20 * MIB, np.float32)
    assert server.infer("m", {"x": x})["y"] == 1
    assert server.memory("VmHWM") - at_rest < 2.5 * x.nbytes  # gRPC holds one copy, and the tensor another.


def test_memory_returns_after_20_loads_and_unloads(serve, repository):
    server = serve(repository.add("m", *heavy(8192)), "--model-control-mode=explicit")
    at_rest, counted = server.memory(), server.metric("cameo_memory_in_use_bytes")
    for _ in range(20):
        server.grpc.load_model("m")
        server.infer("m", {"x": np.ones((64, 1024), np.float32)})
        assert server.memory() > at_rest + 30 * MIB
        server.grpc.unload_model("m")
    wait_until(lambda: server.metric("cameo_memory_in_use_bytes") == counted)
    wait_until(lambda: server.memory() < at_rest + 20 * MIB)


def test_loading_on_demand_evicts_the_least_recently_used(serve, repository):
    for name in "abc":
        repository.add(name, *heavy(4096))
    server = serve(repository, "--load-on-demand", "--memory-limit=88MiB")
    for name in "abac":
        server.infer(name, {"x": np.ones((1, 1024), np.float32)})
    assert [server.index()[name, "1"]["state"] for name in "abc"] == ["READY", "UNAVAILABLE", "READY"]
    assert server.grpc.is_model_ready("b")


def test_an_idle_server_uses_no_cpu(serve, repository):
    server = serve(repository.add("m", *heavy(256)))
    server.infer("m", {"x": np.ones((512, 1024), np.float32)})
    time.sleep(0.2)
    before = server.cpu_seconds()
    time.sleep(1.5)
    assert server.cpu_seconds() - before < 0.015


def test_a_short_soak(cameo_binary, tmp_path):
    report = soak.soak(cameo_binary, tmp_path, seconds=3)
    assert min(report.answered, report.side_rounds) > 0
