"""The subcommands that call a server, and the examples."""

import json
import os
import subprocess
import sys

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import toy_folders
import toy_photos
from toy_models import DECODER, DECODER_WEIGHTS, SCORES, serialized, times


def output_of(*command):
    process = subprocess.run([*map(str, command)], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_serve_prints_a_request_that_works(cameo_binary, repository):
    ports = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    command = [cameo_binary, "serve", str(repository.add("it's $HOME", times(2))), *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            request = next(line for line in process.stdout if line.startswith("Try: cameo "))
            assert "float32" in output_of("sh", "-c", request.replace("Try: cameo", str(cameo_binary), 1))
        finally:
            process.terminate()


def test_bench_times_a_server(cameo, server):
    before = server.metric("nv_inference_request_success", model="double")
    flags = ["--random", "--concurrency=3", "--seconds=0.2", "--json"]
    report = json.loads(cameo("bench", server.grpc_address, "double", *flags).stdout)
    assert 3 <= report["runs"] < server.metric("nv_inference_request_success", model="double") - before
    assert [*report["latency_ms"].values()] == sorted(report["latency_ms"].values())
    assert 0 < report["requests_per_second"] <= report["runs"] / 0.2
    cameo("bench", "model.onnx", "--concurrency=3", status=2)


@pytest.mark.parametrize(("factor", "flags", "status"), [(2, [], 0), (2.01, [], 1), (2.01, ["--tolerance=0.01"], 0)])
def test_compare_reports_differences(cameo, server, repository, tmp_path, factor, flags, status):
    (tmp_path / "x.json").write_text("[0, 100, NaN, Infinity]")
    model = repository.write("double/1/model.onnx", serialized(times(factor))).path / "double/1/model.onnx"
    process = cameo("compare", model, server.grpc_address, "-i", tmp_path / "x.json", "--json", *flags, status=status)
    (output,) = json.loads(process.stdout)["outputs"]
    assert output["largest_difference"] == pytest.approx(100 * (factor - 2), rel=1e-4)
    assert output["differing_elements"] == status


def test_infer_takes_tls_and_a_key(cameo, serve, repository, pem, tmp_path):
    (tmp_path / "keys").write_text("secret\n")
    files = ["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key", "--tls-client-ca", pem / "client.pem"]
    server = serve(repository.add("m", times(2)), *files, "--api-key-file", tmp_path / "keys")
    call = ["infer", f"grpcs://{server.grpc_address}", "m", "--random", "--tls-ca", pem / "server.pem"]
    identity = ["--tls-cert", pem / "client.pem", "--tls-key", pem / "client.key"]
    assert "float32" in cameo(*call, *identity, env=os.environ | {"CAMEO_API_KEY": "secret"}).stdout
    assert "API key" in cameo(*call, *identity, status=1).stderr
    assert "line break" in cameo(*call, *identity, "--api-key=secret\r", status=1).stderr
    cameo(*call, "--api-key=secret", status=1)


def test_the_curl_example(serve, digits):
    reply = json.loads(output_of(digits / "../curl/infer", serve(digits / "model.onnx").http_address))
    assert reply["outputs"][0]["data"][0].endswith(":7")


def test_the_embeddings_example(text_server, digits):
    example = [sys.executable, digits / "../python/embeddings.py", text_server.url, "encoder"]
    lines = output_of(*example, "good", "a dog", "Good").splitlines()
    vectors = toy_folders.unit(toy_folders.embeddings(["good", "a dog"]))
    assert lines == ["1.00  Good", f"{vectors[0] @ vectors[1]:.2f}  a dog"]


def test_the_generation_example(serve, repository, digits):
    tokenizer = Tokenizer(models.WordPiece({f"w{i}": i for i in range(50)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    server = serve(
        repository.add("decoder", DECODER, DECODER_WEIGHTS).write("decoder/1/tokenizer.json", tokenizer.to_str())
    )
    words = output_of(sys.executable, digits / "../python/generate.py", server.http_address, "decoder", "w3 w4").split()
    assert (words[:2], len(words)) == (["w3", "w4"], 26)


def test_another_project_links_the_installed_libraries(cameo_binary, serve, digits, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    for component in ["runtime", "development"]:
        output_of("cmake", "--install", cameo_binary.parents[1], "--prefix", prefix, "--component", component)
    assert output_of(prefix / "bin/cameo", "--version").startswith("cameo ")
    output_of("cmake", "-S", digits / "../cpp", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)

    assert output_of(build / "embed", digits / "model.onnx") == "An upright stroke is a 1\n"
    assert output_of(build / "similarity", toy_folders.encoder(tmp_path / "encoder"), "A cat", "a CAT") == "1.00\n"
    assert output_of(build / "call", serve(digits / "model.onnx").grpc_address).splitlines() == [
        "blocking: 1",
        "asynchronous: 1",
        "refused: Request for unknown model: 'letters' is not found",
        "streaming: 1",
    ]


def test_infer_names_the_best_classes(cameo, server, serve, tmp_path):
    job = ["-i", "x=[[1, 2, 3], [0.5, 0.25, 0]]", "--top=1", "--json"]
    best = json.loads(cameo("infer", server.grpc_address, "scores", *job).stdout)["y"]
    assert best == [[{"index": 2, "score": 3, "label": "snow leopard"}], [{"index": 0, "score": 0.5, "label": "cat"}]]
    named = serve(toy_photos.save(tmp_path / "named.onnx", SCORES, metadata={"labels": '["a", "b", "c: d"]'}))
    best = json.loads(cameo("infer", named.grpc_address, "named", *job, "-o", tmp_path / "y.json").stdout)["y"]
    assert [row[0]["label"] for row in best] == ["c: d", "a"]
    assert json.loads((tmp_path / "y.json").read_text()) == {"y": [[1, 2, 3], [0.5, 0.25, 0]]}
    assert named.metric("nv_inference_request_success") == 1


@pytest.mark.parametrize("values", ["[[1, 2, 3], [4, 5, 6]]", "[[[1], [2], [3]], [[4], [5], [6]]]"])
def test_compare_follows_a_configs_reshape(cameo, serve, repository, values):
    shapes = "data_type: TYPE_FP32 dims: [3, 1] reshape { shape: [3] }"
    config = f'max_batch_size: 4 input {{ name: "x" {shapes} }} output {{ name: "y" {shapes} }}'
    server = serve(repository.add("m", SCORES, config=config))
    job = ["compare", repository.path / "m/1/model.onnx", server.grpc_address, "-i", f"x={values}"]
    assert "agrees" in cameo(*job).stdout
