"""Plug-ins and devices, through the command and the server. OpenCL runs on the processor, by PoCL."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openai
import pytest
from onnx import numpy_helper

import toy_generators as toys
from serving import Server, floats, refused
from toy_models import DECODER, DECODER_WEIGHTS, LOOKUP, TOTAL, Repository, times

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]

# This matches the executor suite, so that these tests find its compiled kernels in PoCL's cache.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

SWIGLU = "g (float[rows, n] x) => (float[rows, m] y) { y = com.example.SwiGlu<beta = 0.5>(x) }"
NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
FAULTY = "g (float[n] x) => (float[n] y) { y = com.example.Faulty(x) }"


def serialized(graph, opset=1, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.example": {opset}]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model.SerializeToString()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def swiglu(x, beta):
    gate, value = np.split(x, 2, axis=-1)
    return gate / (1 + np.exp(-beta * gate)) * value


@pytest.fixture(scope="module")
def prefix(cameo_binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", cameo_binary.parents[1], "--prefix", folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def example(prefix, tmp_path_factory):
    """The example plug-in, built outside the tree against the installed header."""
    folder = shutil.copytree(ROOT / "examples/plugin", tmp_path_factory.mktemp("example") / "source")
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror"]
    subprocess.run(["cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *settings], check=True)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    return folder / "build/example.so"


@pytest.fixture(scope="module")
def faulty(prefix, tmp_path_factory):
    library = tmp_path_factory.mktemp("faulty") / "faulty.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{prefix}/include", HERE / "faulty.c", "-o", library], check=True)
    return library


@pytest.fixture
def run(cameo, tmp_path):
    """Runs a serialized model on x. Returns y or, if a failing status is given, the error."""

    def call(model, x, *flags, status=0, **options):
        (tmp_path / "model.onnx").write_bytes(model)
        np.save(tmp_path / "x.npy", x)
        process = cameo(
            "run", "model.onnx", "-i", "x.npy", "-o", "y.npz", *flags, status=status, cwd=tmp_path, **options
        )
        return process.stderr if status else np.load(tmp_path / "y.npz")["y"]

    return call


@pytest.fixture
def serve(cameo_binary, tmp_path):
    with contextlib.ExitStack() as cleanup:

        def start(*arguments):
            server = Server(cameo_binary, tmp_path / "log", *arguments)
            cleanup.callback(server.stop)
            return server

        yield start


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "models")


def test_the_command_links_no_gpu_library(cameo_binary):
    libraries = subprocess.run(["ldd", cameo_binary], check=True, capture_output=True, text=True).stdout.lower()
    assert "libc.so" in libraries
    assert [name for name in ["libcuda", "libcublas", "libnvrtc", "opencl"] if name in libraries] == []


@pytest.mark.parametrize("device", ["cpu", "example"])
def test_a_custom_operator_has_its_shape_rule(run, example, device):
    flags = ["--plugin", example, "--device", device]
    x = normal(3, 10)
    np.testing.assert_allclose(run(serialized(SWIGLU), x, *flags), swiglu(x, 0.5), rtol=1e-5)
    assert "SwiGlu node 'y': the sizes [7] and [6] must agree" in run(
        serialized(SWIGLU), normal(3, 7), *flags, status=1
    )


def test_a_custom_operator_refuses_what_it_does_not_understand(run, example):
    def error_for(model, *flags):
        return run(model, normal(2, 2), *flags, status=1)

    assert "a plug-in can add it" in error_for(serialized(SWIGLU))
    assert "the newest opset known is 1" in error_for(serialized(SWIGLU, opset=2), "--plugin", example)
    assert "unknown attribute 'gamma'" in error_for(serialized(SWIGLU.replace("beta", "gamma")), "--plugin", example)
    assert "beta must be a float" in error_for(serialized(SWIGLU.replace("0.5", '"a"')), "--plugin", example)


def test_an_installed_plugin_needs_no_flag(prefix, example, tmp_path):
    install = shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    shutil.copy(example, install / "lib/cameo/plugins/any_name.so")
    (install / "lib/cameo/plugins/damaged.so").write_text("not a library")
    (tmp_path / "model.onnx").write_bytes(serialized(SWIGLU))
    for device in ["cpu", "example"]:
        subprocess.run([install / "bin/cameo", "check", tmp_path / "model.onnx", "--device", device], check=True)


def test_a_model_is_split_between_the_example_opencl_and_the_cpu(run, cameo, example, tmp_path):
    graph = """g (float[rows, 512] x) => (float[rows, 256] y) <int64 axis = {1}> {
        wide = MatMul(x, up)
        gated = com.example.SwiGlu(wide)
        shares = Softmax(gated)
        mixed = MatMul(shares, down)
        sums = CumSum(mixed, axis)
        y = Neg(sums)
    }"""
    x, up, down = normal(40, 512), normal(512, 1024) / 32, normal(512, 256)
    flags = ["--plugin", example, "--device", "example,opencl"]
    weights = np.exp(swiglu(x.astype(float) @ up, 1))
    expected = -np.cumsum(weights / weights.sum(1, keepdims=True) @ down, 1)
    np.testing.assert_allclose(run(serialized(graph, up=up, down=down), x, *flags), expected, atol=1e-4)

    plan = json.loads(cameo("inspect", tmp_path / "model.onnx", "--plan", "--json", "--dim", "rows=40", *flags).stdout)
    steps = {step["node"].split("'")[1]: step for step in plan["steps"] if step["op"] not in ("Upload", "Download")}
    places = {name: step["executor"] for name, step in steps.items()}
    assert places == dict(wide="opencl", gated="example", shares="example", mixed="opencl", sums="reference", y="cpu")  # noqa: C408
    assert steps["y"]["declined"] == (
        "example: it does only SwiGlu and Softmax; opencl: it would save less time than its copies take"
    )
    assert [(device["name"], device["arena_bytes"] > 0) for device in plan["devices"]] == [
        ("example", True),
        ("opencl", True),
    ]
    assert (
        "opencl: devices are not offered this Cumulate"
        in cameo("inspect", tmp_path / "model.onnx", "--plan", *flags).stdout
    )


@pytest.mark.parametrize(
    ("fault", "graph", "cause"),
    [
        ("version", NEGATE, "built for version 3 of the plug-in interface"),
        ("name", NEGATE, "there is an executor 'cpu' already"),
        ("function", NEGATE, "lacks a name or a function"),
        ("open", NEGATE, "device 'faulty': the fuse has blown"),
        ("answer", NEGATE, "is refused, since it computes Binary wrongly"),
        ("bid", NEGATE, "device 'faulty': the fuse has blown"),
        ("size", NEGATE, "the plug-in gave -1000, which is no size"),
        ("compile", NEGATE, "Neg node 'y': device 'faulty': the fuse has blown"),
        ("allocate", NEGATE, "device 'faulty': the fuse has blown"),
        ("copy", NEGATE, "device 'faulty': the fuse has blown"),
        ("run", NEGATE, "Neg node 'y': device 'faulty': the fuse has blown"),
        ("infer", FAULTY, "the fuse has blown"),
        ("rank", FAULTY, "the rank 99"),
        ("operator", FAULTY, "Faulty node 'y': the fuse has blown"),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_a_fault_in_a_plugin_is_a_clear_error(run, faulty, monkeypatch, fault, graph, cause):
    monkeypatch.setenv("FAULT", fault)
    assert cause in run(serialized(graph), normal(6000), "--plugin", faulty, "--device", "faulty", status=1)


def test_a_device_that_is_not_there_is_never_replaced_by_the_cpu(run, tmp_path):
    def error_for(*flags, **options):
        return run(serialized(NEGATE), normal(50_000), *flags, status=1, **options)

    assert "there is no device 'abacus'; choose one of: cpu, reference" in error_for("--device", "abacus")
    assert "there is no such device: OpenCL has" in error_for("--device", "opencl:99")
    assert "'opencl:x' is no device" in error_for("--device", "opencl:x")
    assert "nothing is left for 'opencl'" in error_for("--device", "cpu,opencl")
    assert "device 'cuda" in error_for("--device", "cuda:99")
    assert "no OpenCL driver is installed" in error_for("--device", "opencl", env={"OCL_ICD_VENDORS": tmp_path})
    assert "would pass its memory limit of 100000 bytes" in error_for("--device=opencl", "--device-memory-limit=100kB")
    assert "plug-in nowhere.so: there is no such file" in error_for("--plugin", "nowhere.so")
    assert "plug-in x.npy: it does not load" in error_for("--plugin", "x.npy")


def test_the_cuda_module_finds_all_that_it_calls(run, cameo_binary, tmp_path):
    """With the toolkit's stub in place of a driver, the plug-in loads and gets as far as asking for a GPU."""
    build = cameo_binary.parents[1]
    if not (build / "lib/cameo/plugins/cuda.so").exists():
        pytest.skip("this build has no CUDA")
    [stub] = re.findall(r"^CUDA_cuda_driver_LIBRARY:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    if "stubs" not in stub:
        pytest.skip("this build has a real driver")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    error = run(serialized(NEGATE), normal(4), "--device", "cuda", status=1, env={"LD_LIBRARY_PATH": tmp_path})
    assert "device 'cuda': libcuda.so.1 is the toolkit's stub" in error


def test_the_server_carries_on_past_a_plugin_of_the_wrong_version(serve, repository, faulty, monkeypatch):
    monkeypatch.setenv("FAULT", "version")
    server = serve(repository.add("double", times(2)), "--plugin", faulty)
    assert "built for version 3 of the plug-in interface" in server.log
    assert server.infer("double", {"x": floats(4)})["y"] == 8


def test_the_server_carries_on_past_a_device_that_fails(serve, repository, faulty, monkeypatch):
    monkeypatch.setenv("FAULT", "run")
    repository.add("auto", NEGATE, config="instance_group { kind: KIND_AUTO }")
    repository.add("on_cpu", NEGATE, config="instance_group { kind: KIND_CPU }")
    repository.add("on_gpu", NEGATE, config="instance_group { kind: KIND_GPU gpus: 1 }")
    server = serve(repository, "--plugin", faulty, "--device", "faulty")
    for model, device in [("auto", "faulty"), ("on_gpu", "faulty:1")] * 2:
        with refused("INTERNAL", f"device '{device}': the fuse has blown"):
            server.infer(model, {"x": floats(4)})
        assert server.infer("on_cpu", {"x": floats(4)})["y"] == -4


def test_a_server_that_has_lost_a_device_is_not_ready(serve, repository, faulty, monkeypatch):
    monkeypatch.setenv("FAULT", "lost")
    server = serve(repository.add("negate", NEGATE), "--plugin", faulty, "--device", "cpu", "--device", "faulty")
    assert server.call("GET", "/v2/health/ready").status == 200
    with refused("INTERNAL", "device 'faulty' is lost: the fuse has blown"):
        server.infer("negate", {"x": floats(4)})
    assert server.call("GET", "/v2/health/ready").status != 200
    assert server.call("GET", "/v2/health/live").status == 200


def test_a_model_that_asks_for_a_gpu_needs_one(cameo, repository):
    repository.add("model", NEGATE, config="instance_group { kind: KIND_GPU gpus: 99 }")
    assert "there is no GPU" in cameo("check", repository, status=1).stdout


def test_state_stays_on_the_device(serve, repository):
    repository.add("decoder", DECODER, DECODER_WEIGHTS).add("total", TOTAL).add("lookup", LOOKUP)
    server = serve(repository, "--device", "opencl")
    oracle = onnxruntime.InferenceSession(repository.path / "decoder/1/model.onnx")
    pasts, presents = ([f"{name}.0.{part}" for part in ("key", "value")] for name in ("past_key_values", "present"))
    caches = dict.fromkeys(pasts, np.zeros((1, 2, 0, 16), np.float32))

    def copied():
        return [server.metric(f"cameo_device_{way}loaded_bytes_total", device="opencl") for way in ("up", "down")]

    # Enough steps to outgrow the cache's first allocation.
    for step, ids in enumerate(np.random.default_rng(1).integers(0, 50, (36, 1, 2))):
        expected = dict(zip(["logits", *presents], oracle.run(None, {"input_ids": ids} | caches), strict=True))
        if step == 10:
            with refused("INVALID_ARGUMENT", "out of range"):
                server.infer("decoder", {"input_ids": ids + 50}, sequence_id=1)
        before = copied()
        wanted = list(expected) if step % 15 == 5 else None
        outputs = server.infer("decoder", {"input_ids": ids}, outputs=wanted, sequence_id=1, sequence_start=step == 0)
        if not wanted:
            assert np.subtract(copied(), before).tolist() == [ids.nbytes, outputs["logits"].nbytes]
        for name, output in [*outputs.items(), *server.infer("decoder", {"input_ids": ids} | caches).items()]:
            np.testing.assert_allclose(output, expected[name], atol=1e-5)
        caches = {past: expected[present] for past, present in zip(pasts, presents, strict=True)}

    totals = [server.infer("total", {"x": np.array([i])}, sequence_id=2, sequence_start=i == 0)["y"] for i in range(3)]
    assert totals == [1, 11, 111]
    assert 0 < server.metric("cameo_device_memory_in_use_bytes") < server.metric("cameo_device_memory_limit_bytes")


@pytest.mark.filterwarnings("ignore:deprecated")
def test_generation_downloads_only_the_best_logits(serve, tmp_path):
    server = serve(toys.forgetful(tmp_path / "toy"), "--device", "opencl")
    client, tokens = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0), 20

    def complete(prompt="the cat", **settings):
        """Returns the text, and the bytes that were downloaded for each of its tokens."""
        before = server.metric("cameo_device_downloaded_bytes_total")
        body = {"ignore_eos": True, "prompt_lookup_num_tokens": 0} | settings
        text = client.completions.create(model="toy", prompt=prompt, max_tokens=tokens, extra_body=body).choices[0].text
        return text, (server.metric("cameo_device_downloaded_bytes_total") - before) / tokens

    def wanted(prompt):
        return toys.reply(prompt, tokens, logits_of=toys.forgetful_logits)

    complete()  # This compiles a plan, which reads the small weights back.
    best_bytes, all_bytes = 64 * (4 + 8), toys.SIZE * 4
    assert complete() == (wanted(toys.encode("the cat")), best_bytes)

    # Whatever comes first, the prompt has had it after the same two tokens. So the next step checks wrong guesses.
    a, b = toys.encode("ab")
    prompt = [*(token for last in range(toys.SIZE) for token in (a, b, last)), a, b]
    assert complete(prompt, prompt_lookup_num_tokens=7)[0] == wanted(prompt)

    # Asking for scores brings all the logits, which must not change what is drawn.
    for seed, top_k in enumerate([5, 63, 64, 200]):
        settings = {"temperature": 3, "top_k": top_k, "top_p": 0.99, "seed": seed}
        text, downloaded = complete(**settings)
        assert downloaded == (best_bytes if top_k < 64 else all_bytes)
        assert complete(**settings, logprobs=0) == (text, all_bytes)


def test_only_a_mask_that_hides_something_is_uploaded(serve, tmp_path):
    server = serve(toys.forgetful(tmp_path / "toy"), "--device", "opencl")

    def step(mask, sequence):
        before, ids = server.metric("cameo_device_uploaded_bytes_total"), np.array([[7]])
        feeds = {"input_ids": ids, "position_ids": 0 * ids, "attention_mask": np.array([mask])}
        logits = server.infer("toy", feeds, outputs=["logits"], sequence_id=sequence, sequence_start=True)["logits"]
        np.testing.assert_allclose(logits[0, 0], toys.forgetful_logits([7]) * min(mask), atol=1e-5)
        return server.metric("cameo_device_uploaded_bytes_total") - before

    step([1, 1], 1)
    assert step([1] * 1000, 2) == step([1] * 10, 3) == step([0] + [1] * 999, 4) - 8000


def test_minilm_on_opencl(serve, cameo, minilm):
    ids = np.random.default_rng(1).integers(1000, 2000, (2, 9))
    feeds = {"input_ids": ids, "attention_mask": (np.arange(9) < [[9], [6]]).astype(int), "token_type_ids": 0 * ids}
    [expected] = onnxruntime.InferenceSession(minilm).run(None, feeds)
    server = serve(minilm, "--device", "opencl")
    [name] = (name for name, _ in server.index())
    np.testing.assert_allclose(server.infer(name, feeds)["last_hidden_state"], expected, atol=1e-4)
    plan = json.loads(cameo("inspect", minilm, "--plan", "--json", "--device", "opencl").stdout)
    assert plan["devices"][0]["share_of_flops"] > 0.95
