"""Every flag of tritonserver is honoured, or has no effect and says so, or is refused with the cure."""

import contextlib
import json
import re
import socket
import struct
import subprocess
import time

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

import toy_models
from serving import PATIENCE, floats, refused, wait_until

HONOURED = {
    "id": "triton",
    "exit-timeout-secs": "30",
    "exit-on-error": "TRUE",
    "strict-readiness": "off",
    "model-control-mode": "EXPLICIT",
    "load-model": "*",
    "model-config-name": "h100",
    "model-load-thread-count": "0",
    "model-load-retry-count": "2",
    "allow-http": "on",
    "http-address": "ipv4:127.0.0.1",
    "http-port": "8000",
    "reuse-http-port": "0",
    "http-thread-count": "8",
    "http-max-input-size": "67108864",
    "allow-grpc": "1",
    "grpc-address": "127.0.0.1",
    "grpc-port": "8001",
    "reuse-grpc-port": "False",
    "grpc-infer-thread-count": "2",
    "grpc-use-ssl": "false",
    "grpc-use-ssl-mutual": "false",
    "grpc-keepalive-time": "7200000",
    "grpc-keepalive-timeout": "20000",
    "grpc-keepalive-permit-without-calls": "0",
    "grpc-http2-max-pings-without-data": "2",
    "grpc-http2-min-recv-ping-interval-without-data": "300000",
    "grpc-http2-max-ping-strikes": "2",
    "grpc-max-connection-age": "600000",
    "grpc-max-connection-age-grace": "0",
    "allow-metrics": "true",
    "metrics-address": "127.0.0.1",
    "metrics-port": "8002",
    "allow-client-shm": "true",
    "log-verbose": "3",
    "log-info": "1",
    "log-warning": "ON",
    "log-error": "true",
    "log-format": "ISO8601",
}

WITHOUT_EFFECT = {
    "allow-cpu-metrics": "false",
    "allow-gpu-metrics": "0",
    "allow-sagemaker": "false",
    "allow-vertex-ai": "OFF",
    "backend-config": "onnxruntime,enable-global-threadpool=1",
    "backend-directory": "/opt/tritonserver/backends",
    "buffer-manager-thread-count": "4",
    "cache-config": "local,size=1048576",
    "cache-directory": "/opt/tritonserver/caches",
    "cuda-memory-pool-byte-size": "0:1000000",
    "cuda-virtual-address-size": "0:1000000",
    "enable-peer-access": "false",
    "grpc-header-forward-pattern": ".*",
    "grpc-infer-allocation-pool-size": "16",
    "grpc-infer-response-compression-level": "HIGH",
    "grpc-max-response-pool-size": "64",
    "grpc-root-cert": "root.pem",
    "grpc-server-cert": "server.pem",
    "grpc-server-key": "server.key",
    "host-policy": "gpu_0,cpu-cores=0-3",
    "http-header-forward-pattern": "x-.*",
    "metrics-config": "summary_latencies=true",
    "metrics-interval-ms": "500.5",
    "min-supported-compute-capability": "7.5",
    "model-load-gpu-limit": "0:0.5",
    "model-namespacing": "false",
    "pinned-memory-pool-byte-size": "0",
    "rate-limit": "execution_count",
    "rate-limit-resource": "R1:10:0",
    "repoagent-directory": "/opt/tritonserver/repoagents",
    "repository-poll-secs": "5",
    "response-cache-byte-size": "1024",
    "sagemaker-port": "8080",
    "sagemaker-safe-port-range": "8000-9000",
    "sagemaker-thread-count": "8",
    "strict-model-config": "false",
    "trace-config": "triton,file=trace.json",
    "trace-count": "-1",
    "trace-file": "trace.json",
    "trace-level": "TIMESTAMPS",
    "trace-log-frequency": "100",
    "trace-rate": "1",
    "vertex-ai-default-model": "m",
    "vertex-ai-port": "8080",
    "vertex-ai-thread-count": "8",
}


def spelt(flags, joined):
    pairs = [[f"--{name}={value}"] if joined else [f"--{name}", value] for name, value in flags.items()]
    return [word for pair in pairs for word in pair]


def warned_of(server):
    return re.findall(r"--([\w-]+).* has no effect", server.log)


@pytest.fixture
def models(repository):
    return repository.add("m", toy_models.times(2))


@pytest.mark.parametrize("joined", [True, False])
def test_the_flags_that_are_honoured_give_no_warning(serve, models, tmp_path, joined):
    # The fixture gives the ports again, and the last value counts.
    paths = {"model-store": models, "model-repository": models, "model-repo": models, "log-file": tmp_path / "log"}
    server = serve(*spelt(HONOURED | paths, joined))
    assert server.infer("m", {"x": floats(1)})["y"] == [2]
    assert server.grpc.get_server_metadata().name == server.http.get_server_metadata()["name"] == "triton"
    assert server.log == ""
    assert "started" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("joined", [True, False])
def test_each_flag_without_effect_gives_one_warning(serve, models, joined):
    server = serve(*spelt(WITHOUT_EFFECT, joined), "--disable-auto-complete-config", models)
    assert server.infer("m", {"x": floats(1)})["y"] == [2]
    assert sorted(warned_of(server)) == sorted([*WITHOUT_EFFECT, "disable-auto-complete-config"])


def test_each_setting_of_a_backend_is_judged_alone(serve, models):
    settings = ["python,shm-default-byte-size=1", "pytorch,default-max-batch-size=8", "default-max-batch-size=0"]
    server = serve(models, *(f"--backend-config={setting}" for setting in settings))
    assert warned_of(server) == ["backend-config"] * 3


@pytest.mark.parametrize("joined", [True, False])
@pytest.mark.parametrize(
    ("name", "value", "cure"),
    [
        ("allow-sagemaker", "true", "--http-port"),
        ("allow-vertex-ai", "1", "--http-port"),
        ("allow-vertex-ai", "perhaps", "perhaps"),
        ("backend-config", "default-max-batch-size=8", "config.pbtxt"),
        ("backend-config", "onnxruntime,default-max-batch-size=8", "config.pbtxt"),
        ("backend-config", "onnxruntime", "SETTING=VALUE"),
        ("grpc-restricted-protocol", "model-repository:admin=secret", "--api-key-file"),
        ("http-restricted-api", "model-repository:admin=secret", "--api-key-file"),
        ("model-config-name", "../other", "configs/NAME.pbtxt"),
        ("model-config-name", "", "configs/NAME.pbtxt"),
        ("model-namespacing", "On", "a name of its own"),
        ("model-repository", "s3://bucket/models", "copy the models to a folder"),
    ],
)
def test_a_flag_that_would_change_an_answer_is_refused(cameo, tmp_path, name, value, cure, joined):
    error = cameo("serve", tmp_path, *spelt({name: value}, joined), "--json", status=2).stderr
    assert f"--{name}" in error and cure in error and "secret" not in error


def test_a_named_config_is_preferred_where_there_is_one(serve, repository):
    for name in ["both", "plain", "other"]:
        repository.add(name, toy_models.ROWS, config="max_batch_size: 2")
    repository.add("named", toy_models.ROWS)
    for path in ["both/configs/big", "named/configs/big", "other/configs/small"]:
        repository.write(f"{path}.pbtxt", "max_batch_size: 8")

    def sizes(server):
        return [server.http.get_model_config(name)["max_batch_size"] for name in ["both", "plain", "other", "named"]]

    assert sizes(serve(repository, "--model-config-name=big")) == [8, 2, 2, 8]
    assert sizes(serve(repository)) == [2, 2, 2, 0]


def test_a_load_that_fails_is_tried_again(serve, repository):
    repository.write("m/1/model.onnx", b"not yet")
    server = serve(repository, "--model-control-mode=explicit", "--model-load-retry-count=3")
    with pytest.raises(Exception, match="failed to load 'm'"):
        server.grpc.load_model("m")
    assert (server.log.count("retrying the load"), server.log.count("load failed")) == (3, 1)

    repository.add("m", toy_models.times(2))
    server.grpc.load_model("m")
    assert server.log.count("retrying the load") == 3


def test_a_poll_of_zero_seconds_never_comes(serve, models):
    still, polling = (serve(models, "--model-control-mode=poll", f"--repository-poll-secs={s}") for s in [0, 0.5])
    models.add("late", toy_models.times(3))
    wait_until(lambda: polling.grpc.is_model_ready("late"))
    assert still.infer("m", {"x": floats(1)})["y"] == [2]
    with refused("NOT_FOUND"):
        still.infer("late", {"x": floats(1)})


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_port_is_shared_only_if_both_servers_say_so(serve, cameo, cameo_binary, models, protocol):
    flag = f"--reuse-{protocol}-port=true"
    port = serve(models, flag).offer[f"{protocol}_port"]
    job = ["serve", str(models), "--json", "--http-port=0", "--grpc-port=0", "--metrics-port=0"]
    job.append(f"--{protocol}-port={port}")
    assert "cannot serve" in cameo(*job, status=1).stderr
    with subprocess.Popen([cameo_binary, *job, flag], stdout=subprocess.PIPE) as second:
        line = second.stdout.readline()
        second.terminate()
    assert json.loads(line)[f"{protocol}_port"] == port


def test_metrics_are_where_http_is(serve, models):
    server = serve(models, "--http-address=127.0.0.2")
    socket.create_connection(("127.0.0.2", server.offer["metrics_port"])).close()
    with pytest.raises(ConnectionRefusedError):
        server.connect("metrics_port")


def test_grpc_has_tls_wherever_triton_would(serve, models, pem):
    files = [f"--grpc-server-cert={pem}/server.pem", f"--grpc-server-key={pem}/server.key"]
    every_port = [f"--tls-cert={pem}/server.pem", f"--tls-key={pem}/server.key", f"--tls-client-ca={pem}/client.pem"]

    def call_as_nobody(server):
        credentials = grpc.ssl_channel_credentials((pem / "server.pem").read_bytes())
        with grpc.secure_channel(server.grpc_address, credentials) as channel:
            return service_pb2_grpc.GRPCInferenceServiceStub(channel).ServerLive(service_pb2.ServerLiveRequest())

    assert call_as_nobody(serve(models, *files, "--grpc-use-ssl-mutual=false")).live
    with refused("UNAVAILABLE"):
        call_as_nobody(serve(models, *files, "--grpc-use-ssl=true", *every_port))


SETTINGS, PING, GOAWAY = 4, 6, 7
ACK = 1


def frame(kind, flags=0, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, 0) + payload


def frames_until_closed(server, answers_pings=True, pings=0):
    """Returns the kind and payload of the HTTP/2 frames, except acknowledgements, that an idle client gets."""
    deadline = time.monotonic() + PATIENCE
    with server.connect("grpc_port") as link, link.makefile("rb") as stream, contextlib.suppress(ConnectionError):
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS) + pings * frame(PING, 0, bytes(8)))
        while head := stream.read(9):
            assert time.monotonic() < deadline
            kind, flags, payload = head[3], head[4], stream.read(int.from_bytes(head[:3]))
            if flags & ACK:
                continue
            yield kind, payload
            if kind == SETTINGS or (kind == PING and answers_pings):
                link.sendall(frame(kind, ACK, payload if kind == PING else b""))


def test_a_client_that_does_not_answer_pings_is_cut_off(serve, models):
    flags = ["--grpc-keepalive-time=50", "--grpc-keepalive-timeout=50", "--grpc-keepalive-permit-without-calls=true"]
    server = serve(models, *flags, "--client-timeout-secs=3600")
    assert PING in dict(frames_until_closed(server, answers_pings=False))


@pytest.mark.parametrize("flag", ["max-ping-strikes=1", "min-recv-ping-interval-without-data=10000"])
def test_a_client_that_pings_too_often_is_cut_off(serve, models, flag):
    assert b"too_many_pings" in dict(frames_until_closed(serve(models, f"--grpc-http2-{flag}"), pings=5))[GOAWAY]


def test_an_old_connection_is_sent_away(serve, models):
    server = serve(models, "--grpc-max-connection-age=100")
    assert GOAWAY in dict(frames_until_closed(server))
    assert server.infer("m", {"x": floats(1)})["y"] == [2]


def test_a_call_that_outlasts_the_grace_is_ended(serve, repository):
    repository.add("count", toy_models.COUNT)
    server = serve(repository, "--grpc-max-connection-age=500", "--grpc-max-connection-age-grace=100")
    assert server.start("count", toy_models.FOREVER).exception(PATIENCE).code() == grpc.StatusCode.UNAVAILABLE


def test_check_reads_the_config_that_it_is_given(cameo, models):
    models.write("m/configs/broken.pbtxt", "no_such_field: 1")
    cameo("check", models, "--model-config-name=absent")
    assert "no_such_field" in cameo("check", models, "--model-config-name=broken", status=1).stdout
