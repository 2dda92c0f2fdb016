"""How the server starts, answers probes, and stops."""

import contextlib
import fcntl
import http.client
import json
import re
import signal
import socket
import struct
import subprocess
import urllib.request

import grpc
import numpy as np
import onnx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2_grpc

from serving import (
    PATIENCE,
    Server,
    floats,
    json_input,
    message_for,
    occupy,
    outputs_of,
    post,
    refused,
    under_load,
    wait_until,
)
from toy_models import COUNT, DIGITS, FILL, FOREVER, SCORES, TOTAL, times
from wire import frame, open_calls


def count_to(number):
    return post("/v2/models/count/infer", json.dumps(json_input([number], datatype="INT64")))


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def test_a_balanced_channel_loses_no_call_when_a_replica_stops(serve, repository):
    repository.add("count", COUNT).add("double", times(2))
    leaving, staying = serve(repository, "--threads=2"), serve(repository)
    (long_call,) = occupy(leaving, "count", 1)
    target = f"ipv4:{leaving.grpc_address},{staying.grpc_address}"
    with grpc.insecure_channel(target, [("grpc.lb_policy_name", "round_robin")]) as channel:
        stub, message = service_pb2_grpc.GRPCInferenceServiceStub(channel), message_for("double", {"x": floats(1)})
        with under_load(lambda: outputs_of(stub.ModelInfer(message, timeout=PATIENCE))["y"].item()) as answers:
            wait_until(lambda: leaving.metric("nv_inference_request_success") > 20)
            leaving.process.send_signal(signal.SIGTERM)
            wait_until(lambda: "stopping" in leaving.log)
            so_far = len(answers)
            wait_until(lambda: len(answers) > so_far + 100)
    assert set(answers) == {2}
    assert long_call.cancel()
    assert leaving.process.wait(PATIENCE) == 0


def test_a_kept_connection_is_served_and_told_to_close(serve, repository):
    server = serve(repository.add("count", COUNT), "--threads=2")
    (long_call,) = occupy(server, "count", 1)
    with server.connect() as kept, server.connect() as uploading:
        kept.sendall(count_to(1))
        assert json.load(response_on(kept))["outputs"][0]["data"] == [1]
        uploading.sendall(count_to(3)[:-5])
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.log)
        assert [server.call("GET", f"/v2/health/{probe}").status for probe in ["live", "ready"]] == [200, 503]

        kept.sendall(count_to(2))
        response = response_on(kept)
        assert (response.status, response.headers["Connection"]) == (200, "close")
        assert long_call.cancel()
        uploading.sendall(count_to(3)[-5:])
        assert json.load(response_on(uploading))["outputs"][0]["data"] == [3]
        assert server.process.wait(PATIENCE) == 0


def test_open_streams_are_answered_and_then_ended(serve, repository):
    server = serve(repository.add("double", times(2)))
    watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING

    def messages():
        yield message_for("double", {"x": floats(1)})
        wait_until(lambda: "stopping" in server.log)
        yield message_for("double", {"x": floats(2)})
        server.process.wait(PATIENCE)

    replies = server.stub.ModelStreamInfer(messages())
    assert outputs_of(next(replies).infer_response)["y"] == 2
    server.process.send_signal(signal.SIGTERM)
    assert outputs_of(next(replies).infer_response)["y"] == 4
    assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
    with refused("UNAVAILABLE", "stopping"):
        next(replies)
    assert server.process.wait(PATIENCE) == 0


def test_a_grpc_client_that_stops_reading_does_not_hold_up_the_exit(cameo_binary, repository, tmp_path):
    flags = ["--exit-timeout-secs=0.1", "--client-timeout-secs=3600"]
    server = Server(cameo_binary, tmp_path / "log", repository.add("fill", FILL), *flags)
    message = message_for("fill", {"x": np.array([10_000_000])}).SerializeToString()
    # The windows are so wide that it is TCP, and not HTTP/2, that holds the reply back.
    windows = frame(4, 0, 0, struct.pack(">HI", 4, 1 << 30)) + frame(8, 0, 0, struct.pack(">I", 1 << 30))
    call = open_calls("/inference.GRPCInferenceService/ModelInfer", 1)
    with server.process, server.connect("grpc_port") as deaf:
        try:
            deaf.sendall(call + windows + frame(0, 1, 1, struct.pack(">BI", 0, len(message)) + message))
            wait_until(lambda: len(deaf.recv(4096, socket.MSG_PEEK)) == 4096)
            server.process.terminate()
            assert server.process.wait(PATIENCE / 6) == 1
        finally:
            server.process.kill()


@pytest.mark.parametrize("idle", [2, 200])
def test_probes_are_answered_at_the_connection_limit(serve, repository, idle):
    server = serve(repository.add("double", times(2)), "--http-max-connections=2")
    with contextlib.ExitStack() as stack:
        for _ in range(idle):
            stack.enter_context(server.connect())
        assert [server.call("GET", f"/v2/health/{probe}").status for probe in ["live", "ready"]] == [200, 200]
        assert "--http-max-connections" in server.call("GET", "/v2").json["error"]


def test_the_ports_for_inference_open_only_once_the_models_have_loaded(cameo_binary, repository, tmp_path):
    config = """model_warmup { inputs { key: "x" value { data_type: TYPE_INT64 dims: 1 input_data_file: "x" } } }"""
    repository.add("count", COUNT, config=config).write("count/warmup/x", FOREVER["x"].tobytes())
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [first.getsockname()[1], second.getsockname()[1]]
    log = tmp_path / "log"
    flags = [f"--http-port={ports[0]}", f"--grpc-port={ports[1]}", "--metrics-port=0", f"--log-file={log}"]
    with subprocess.Popen([cameo_binary, "serve", repository.path, *flags]) as process:
        try:
            metrics = wait_until(lambda: log.exists() and re.search(r'"metrics".*port="(\d+)"', log.read_text()))[1]
            for port in ports:
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", port)).close()
            with urllib.request.urlopen(f"http://127.0.0.1:{metrics}/v2/health/live") as reply:
                assert reply.status == 200
        finally:
            process.kill()


@pytest.mark.parametrize("trips", [1, 1_000_000])
def test_a_client_that_half_closes_gets_all_its_replies(server, trips):
    with server.connect() as connection:
        connection.sendall(count_to(trips) + count_to(2))
        connection.shutdown(socket.SHUT_WR)
        _, *responses = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK\r\n")
    assert [json.loads(r.partition(b"\r\n\r\n")[2])["outputs"][0]["data"] for r in responses] == [[trips], [2]]


@pytest.mark.parametrize("half_closes_first", [False, True])
def test_a_client_that_has_gone_is_still_cancelled(serve, repository, half_closes_first):
    server = serve(repository.add("count", COUNT))
    with server.connect() as connection:
        connection.sendall(count_to(2**60))
        wait_until(lambda: server.metric("cameo_running_batches") == 1)
        if half_closes_first:
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b"H"
    wait_until(lambda: server.metric("nv_inference_request_failure", reason="CANCELED") == 1)


def test_a_step_counts_if_its_client_only_half_closes(serve, repository):
    server = serve(repository.add("digits", DIGITS))
    server.infer("digits", {"x": np.array([1])}, sequence_id=1, sequence_start=True)
    body = json_input([2], datatype="INT64", parameters={"sequence_id": 1})
    with server.connect() as connection:
        connection.sendall(post("/v2/models/digits/infer", json.dumps(body)))
        connection.shutdown(socket.SHUT_WR)
        assert response_on(connection).status == 200
    assert server.infer("digits", {"x": np.array([3])}, sequence_id=1)["total"] == 123


@pytest.mark.parametrize("leaves_a_request_open", [False, True])
def test_a_log_that_nobody_reads_blocks_neither_requests_nor_the_exit(cameo_binary, repository, leaves_a_request_open):
    flags = ["--json", "--http-port=0", "--grpc-port=0", "--metrics-port=0", "--exit-timeout-secs=0.2"]
    command = [cameo_binary, "serve", repository.add("count", COUNT).path, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            ports = json.loads(process.stdout.readline())

            def metrics():
                with urllib.request.urlopen(f"http://127.0.0.1:{ports['metrics_port']}/metrics") as reply:
                    return reply.read().decode()

            with socket.create_connection(("127.0.0.1", ports["http_port"]), PATIENCE / 6) as connection:
                for _ in range(500):
                    connection.sendall(post("/v2/models/absent/infer", json.dumps(json_input([1], id="a" * 2000))))
                    assert b"is not found" in response_on(connection).read()
                assert 0 < float(re.findall(r"^cameo_log_lines_dropped_total (\S+)", metrics(), re.MULTILINE)[0]) < 500
                if leaves_a_request_open:
                    connection.sendall(count_to(2**60))
                    wait_until(lambda: re.search(r"^cameo_running_batches\S+ 1", metrics(), re.MULTILINE))
                process.terminate()
                assert process.wait(PATIENCE) == int(leaves_a_request_open)
        finally:
            process.kill()


def test_failed_loads_and_expired_sequences_are_counted(serve, repository):
    repository.add("total", TOTAL).write("damaged.onnx", "not a model")
    server = serve(repository, "--exit-on-error=false", "--sequence-idle-secs=0.05")
    assert [server.metric("cameo_model_load_failures_total", model=name) for name in ["damaged", "total"]] == [1, 0]
    server.infer("total", {"x": np.array([0])}, sequence_id=1, sequence_start=True, sequence_end=True)
    server.infer("total", {"x": np.array([0])}, sequence_id=2, sequence_start=True)
    wait_until(lambda: server.metric("cameo_sequences") == 0)
    assert server.metric("cameo_sequences_expired_total", model="total", version=1) == 1


def test_models_may_lie_behind_a_link_into_another_container(serve, repository, tmp_path):
    """KServe serves an oci:// image through such a link, and the path behind it exists only in that container."""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("this system does not let a user make a mount namespace")
    repository.add("scores", SCORES, config='max_batch_size: 4 output {name: "y" label_filename: "labels.txt"}')
    repository.write("scores/labels.txt", "cat\ndog\nowl\n")
    repository.add("shift", "g (float[3] x) => (float[3] y) { y = Add(x, w) }", {"w": (3,)})
    model = onnx.load(path := repository.path / "shift/1/model.onnx")
    weights = onnx.numpy_helper.to_array(model.graph.initializer[0])
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert (path.parent / "weights").exists()
    (inside := tmp_path / "inside").mkdir()
    script = 'mount -t tmpfs none "$1" && cp -r "$0" "$1/models" && echo && read done'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, repository.path, inside]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        assert container.stdout.readline()
        (tmp_path / "link").symlink_to(f"/proc/{container.pid}/root{inside}/models")
        server = serve(tmp_path / "link")
    body = json_input([0, 1, 0], shape=[1, 3], outputs=[{"name": "y", "parameters": {"classification": 1}}])
    assert server.call("POST", "/v2/models/scores/infer", body).json["outputs"][0]["data"] == ["1.000000:1:dog"]
    np.testing.assert_array_equal(server.infer("shift", {"x": np.zeros(3, np.float32)})["y"], weights)


def test_no_plug_in_looks_for_libraries_in_the_working_directory(cameo_binary):
    plug_ins = list((cameo_binary.parent.parent / "lib/cameo/plugins").glob("*.so"))
    if not plug_ins:
        pytest.skip("no plug-in has been built")
    for plug_in in plug_ins:
        table = subprocess.run(["readelf", "--dynamic", plug_in], capture_output=True, text=True, check=True).stdout
        for folders in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", table):
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in folders.split(":")), table
