"""Real models, served with no config."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest

from serving import outputs_of, refused


def texts(batch, length, seed=0):
    """Rows of token ids. All but the first are padded."""
    random = np.random.default_rng(seed)
    mask = np.arange(length) < np.array([length, *random.integers(1, length + 1, batch - 1)])[:, np.newaxis]
    ids = random.integers(1000, 30000, (batch, length)) * mask
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
def test_minilm_agrees_with_onnx_runtime_at_any_batch_and_length(serve, minilm, flags):
    server = serve(minilm, *flags)
    peer = onnxruntime.InferenceSession(minilm)
    for batch, length in [(1, 1), (1, 32), (3, 17), (8, 5), (2, 129)]:
        feeds = texts(batch, length)
        (expected,) = peer.run(None, feeds)
        answer = server.infer("onnx", feeds)["last_hidden_state"]
        np.testing.assert_allclose(answer, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def test_requests_of_different_shapes_share_batches_and_keep_their_bits(serve, minilm):
    server = serve(minilm, "--threads", 2)
    requests = [texts(1 + seed % 2, 3 + seed, seed) for seed in range(24)]
    alone = [server.infer("onnx", feeds)["last_hidden_state"] for feeds in requests]
    assert server.metric("nv_inference_exec_count") == len(requests)

    spoilt = requests[5] | {"input_ids": requests[5]["input_ids"] + 10**6}
    calls = [server.start("onnx", feeds) for feeds in [*requests[:12], spoilt, *requests[12:]]]
    with refused("INVALID_ARGUMENT", "30522"):
        calls.pop(12).result()
    for call, expected in zip(calls, alone, strict=True):
        np.testing.assert_array_equal(outputs_of(call.result())["last_hidden_state"], expected)
    assert server.metric("nv_inference_exec_count") < 2 * len(requests)


def test_the_demo_reads_a_seven(cameo_binary, digits):
    output = subprocess.run([digits / "demo", cameo_binary], capture_output=True, text=True, check=True).stdout
    assert ["digit", "int64", "[1]", "7"] in [line.split() for line in output.splitlines()]


def test_infer_gives_what_run_does(cameo, serve, digits):
    server = serve(digits / "model.onnx")
    job = ["-i", digits / "seven.json", "--json"]
    answer = json.loads(cameo("infer", server.grpc_address, "digits", *job).stdout)
    assert answer == json.loads(cameo("run", digits / "model.onnx", *job).stdout)
    assert "'cats' is not found" in cameo("infer", server.grpc_address, "cats", *job, status=1).stderr
