"""Clients and configs that ask for too much of something. The server refuses them, and carries on."""

import contextlib
import resource
import socket
import time

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2_grpc

from serving import PATIENCE, floats, message_for, outputs_of, refused, wait_until
from toy_models import SCORES, TOTAL, times


def send(server, method, message):
    return server.channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(message, timeout=PATIENCE)


def test_a_health_call_has_no_room_for_a_body(server):
    with refused("RESOURCE_EXHAUSTED", "at most 65536 bytes"):
        send(server, "ServerLive", b"\x08\x00" * 100_000)
    assert server.call("GET", "/v2/health/live", b"{}").status == 413


def test_floods_of_fields_and_long_names_are_refused(server):
    with refused("INVALID_ARGUMENT", "at most 65536 inputs"):
        send(server, "ModelInfer", b"\x2a\x00" * 100_000)
    with refused("INVALID_ARGUMENT", "at most 4096 bytes"):
        server.infer("double", {"x": floats(1)}, request_id="a" * 5000)


def test_headers_that_come_in_pieces_are_counted_together(server):
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(b"GET /v2 HTTP/1.1\r\nx")
        for _ in range(9):
            time.sleep(0.02)
            connection.sendall(b": " + b"a" * 4000 + b"\r\nx")
        assert connection.recv(4096).startswith(b"HTTP/1.1 431")


@pytest.mark.parametrize("size", ["2GiB", "4GiB"])
def test_a_size_limit_past_an_int_still_lets_tensors_in(serve, repository, size):
    server = serve(repository.add("double", times(2)), f"--grpc-max-input-size={size}")
    assert server.infer("double", {"x": np.ones(2 << 20, np.float32)})["y"].sum() == 4 << 20


def test_running_out_of_files_loses_neither_the_port_nor_a_sequence(serve, repository):
    server = serve(repository.add("total", TOTAL), "--model-control-mode=poll", "--repository-poll-secs=0.05")
    step = {"x": np.array([1])}
    assert server.infer("total", step, sequence_id=1, sequence_start=True)["y"] == 10
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    with contextlib.ExitStack() as connections:
        for _ in range(100):
            connections.enter_context(server.connect("grpc_port"))
        wait_until(lambda: "Too many open files" in server.log)
    with grpc.insecure_channel(server.grpc_address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        stub, message = service_pb2_grpc.GRPCInferenceServiceStub(channel), message_for("total", step, sequence_id=1)

        def is_back():
            with contextlib.suppress(OSError), server.connect("grpc_port") as knock:
                knock.settimeout(0.2)
                return knock.recv(1)

        wait_until(is_back)
        assert outputs_of(stub.ModelInfer(message, timeout=PATIENCE))["y"] == 20


def test_labels_cannot_be_a_link_to_a_file_elsewhere(cameo, repository, tmp_path):
    repository.add("scores", SCORES, config='max_batch_size: 4 output {name: "y" label_filename: "labels.txt"}')
    (tmp_path / "private.txt").write_text("a\nb\nc\n")
    (repository.path / "scores/labels.txt").symlink_to(tmp_path / "private.txt")
    assert "leads out of the model's folder" in cameo("check", repository, status=1).stdout


def test_a_warm_up_counts_against_the_memory_limit(cameo, repository):
    config = """max_batch_size: 2000000000 model_warmup { batch_size: 2000000000
        inputs { key: "x" value { data_type: TYPE_FP32 dims: 25000 input_data_file: "row" } } }"""
    repository.add("scores", SCORES, config=config).write("scores/warmup/row", bytes(100_000))
    assert "memory limit" in cameo("check", repository, status=1).stdout
