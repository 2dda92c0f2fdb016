"""Triton's repository: layouts, versions, configs, ensembles and the control modes."""

import json
import os
import shutil

import numpy as np
import pytest

from serving import floats, refused, under_load, wait_until
from toy_models import LOOKUP, ROWS, SCORES, serialized, times

EXPLICIT = "--model-control-mode=explicit"
POLL = ["--model-control-mode=poll", "--repository-poll-secs=0.05"]


def factor_of(server, model="m", **options):
    return server.infer(model, {"x": floats(1)}, **options)["y"].item()


def test_files_folders_and_repositories_are_served_together(serve, repository, tmp_path):
    repository.add("versioned", times(1)).write("nested/1/model.onnx/model.onnx", serialized(times(2)))
    for path, factor in [("alone.onnx", 3), ("export/model.onnx", 4), ("folder/a.onnx", 5), ("folder/b.onnx", 6)]:
        repository.write(f"../{path}", serialized(times(factor)))
    paths = [tmp_path / path for path in ["alone.onnx", "export/model.onnx", "folder"]]
    server = serve(*paths, "--model-repository", repository)
    factors = {model["name"]: factor_of(server, model["name"], model_version="1") for model in server.offer["models"]}
    assert factors == {"versioned": 1, "nested": 2, "alone": 3, "export": 4, "a": 5, "b": 6}


def test_version_policies(serve, repository):
    policies = {
        "default": "",
        "all": "all {}",
        "latest": "latest { num_versions: 2 }",
        "one": "specific { versions: 2 }",
    }
    for name, policy in policies.items():
        for version in [1, 2, 10, "011", "old"]:
            factor = version if isinstance(version, int) else 0
            repository.add(name, times(factor), version=version, config=f"version_policy {{ {policy} }}")
    server = serve(repository)
    versions = {name: server.http.get_model_metadata(name)["versions"] for name in policies}
    assert versions == {"default": ["10"], "all": ["1", "2", "10"], "latest": ["2", "10"], "one": ["2"]}
    assert (factor_of(server, "all"), factor_of(server, "all", model_version="2")) == (10, 2)
    with refused("NOT_FOUND"):
        factor_of(server, "default", model_version="2")


def test_dims_reshape_and_warm_up(serve, repository):
    config = """
        name: "m"  platform: "onnxruntime_onnx"  max_batch_size: 8
        input [{ name: "x" data_type: TYPE_FP32 dims: [1] reshape: { shape: [] } }]
        output [{ name: "y" data_type: TYPE_FP32 dims: [1] reshape: { shape: [] } }]
        instance_group [{ count: 2 kind: KIND_CPU }]
        optimization { graph { level: 1 } }
        parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
        parameters { key: "enable_mem_arena" value: { string_value: "0" } }
        model_warmup [{ name: "w" batch_size: 2
                        inputs { key: "x" value: { data_type: TYPE_FP32 dims: 1 input_data_file: "one" } } }]"""
    repository.add("m", times(2), config=config).write("m/warmup/one", floats(1).tobytes())
    repository.add("strict", times(2), config='input { name: "x" data_type: TYPE_FP32 dims: 2 }')
    server = serve(repository)
    assert server.http.get_model_metadata("m")["inputs"][0]["shape"] == [-1, 1]
    assert server.infer("m", {"x": floats([1], [2])})["y"].tolist() == [[2], [4]]
    assert server.metric("nv_inference_request_success", model="m") == 1
    assert server.log.count("enable_mem_arena") == server.log.count("optimization") == 1
    with refused("INVALID_ARGUMENT", "the model takes [2]"):
        factor_of(server, "strict")


def test_check_says_what_will_not_run(cameo, repository):
    repository.add("good", times(2), config="response_cache { enable: true }")
    repository.add("python", config='backend: "python"').write("python/1/model.py", "")
    repository.write("damaged/1/model.onnx", "not a model")
    repository.add("typo", times(2), config="\nmax_batch: 4")
    repository.add("wrong_type", times(2), config='input { name: "x" data_type: TYPE_INT32 dims: -1 }')
    repository.add("wrong_rank", SCORES, config='max_batch_size: 2 input { name: "x" dims: [-1, 3] }')
    repository.add("precision", times(2), config='parameters { key: "precision" value { string_value: "f8" } }')
    repository.add("device", times(2), config='parameters { key: "device" value { string_value: "abacus" } }')
    warm_up = (
        'model_warmup { name: "w" inputs { key: "x" value { data_type: TYPE_INT64 dims: 1 input_data_file: "9" } } }'
    )
    repository.add("cold", LOOKUP, config=warm_up).write("cold/warmup/9", np.array([9]).tobytes())
    report = {row["model"]: row for row in json.loads(cameo("check", repository, "--json", status=1).stdout)["models"]}
    assert report.pop("good") == {"model": "good", "ok": True, "warnings": ["response_cache has no effect"]}
    causes = {
        "python": "backend 'python'",
        "damaged": "damaged/1/model.onnx",
        "typo": "config.pbtxt:2:",
        "wrong_type": "int32",
        "wrong_rank": "max_batch_size adds",
        "precision": "f8",
        "device": "abacus",
        "cold": "warm-up 'w'",
    }
    assert report.keys() == causes.keys()
    for name, cause in causes.items():
        assert cause in report[name]["problem"]


def test_a_broken_model_stops_the_start_unless_told_otherwise(cameo, serve, repository):
    repository.add("m", times(2)).write("broken/1/model.onnx", "not a model")
    ports = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    assert "--exit-on-error=false" in cameo("serve", repository, *ports, status=1).stderr
    assert "absent.onnx" in cameo("serve", "absent.onnx", *ports, status=1).stderr

    server = serve(repository, "--exit-on-error=false")
    assert factor_of(server) == 2
    assert server.grpc.is_server_live() and not server.grpc.is_server_ready()
    assert "broken/1/model.onnx" in server.index()["broken", "1"]["reason"]
    with refused("UNAVAILABLE", "failed to load"):
        factor_of(server, "broken")
    assert serve(repository, "--exit-on-error", "false", "--strict-readiness=0").grpc.is_server_ready()


def test_a_port_that_is_taken_is_an_error(cameo, server, digits):
    for taken, others in [("grpc", ["http", "metrics"]), ("http", ["grpc", "metrics"])]:
        port = server.offer[f"{taken}_port"]
        flags = [f"--{taken}-port={port}", *(f"--{other}-port=0" for other in others)]
        assert str(port) in cameo("serve", digits / "model.onnx", *flags, status=1).stderr


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_explicit_mode_loads_what_it_is_told_to(serve, repository, protocol):
    repository.add("m", times(2)).add("first", times(3))
    server = serve(repository, EXPLICIT, "--load-model=first", "--allow-model-upload")
    client = getattr(server, protocol)
    assert server.index()["m", None] == {"name": "m"} and factor_of(server, "first") == 3
    client.load_model("m", config='{"max_batch_size": 1}')
    with refused("INVALID_ARGUMENT", "batch size"):
        server.infer("m", {"x": floats(1, 2)})
    client.unload_model("m")
    assert server.index()["m", "1"]["state"] == "UNAVAILABLE"
    with refused("NOT_FOUND"):
        factor_of(server)
    client.load_model("sent", config="{}", files={"file:3/model.onnx": serialized(times(5))})
    assert factor_of(server, "sent", model_version="3") == 5


def test_upload_is_off_by_default(serve, repository):
    with refused("UNIMPLEMENTED", "--allow-model-upload"):
        serve(repository, EXPLICIT).grpc.load_model("m", config="{}", files={"file:1/model.onnx": serialized(times(5))})


def test_polling_follows_the_files(serve, repository):
    server = serve(repository.add("m", times(2)), *POLL)
    file = repository.path / "m/1/model.onnx"
    old = file.stat()
    with file.open("r+b") as same_size:
        same_size.write(serialized(times(3)))
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    wait_until(lambda: factor_of(server) == 3)

    repository.write("m/2/model.onnx", "not a model")
    wait_until(lambda: "m/2/model.onnx" in server.index().get(("m", "2"), {}).get("reason", ""))
    assert factor_of(server) == 3 and server.grpc.is_server_ready()

    repository.add("new", times(4))
    shutil.rmtree(repository.path / "m")
    wait_until(lambda: server.grpc.is_model_ready("new") and not server.grpc.is_model_ready("m"))


@pytest.mark.parametrize("flags", [[EXPLICIT, "--load-model=*"], POLL], ids=["explicit", "poll"])
def test_no_request_fails_while_a_model_is_replaced(serve, repository, flags):
    server = serve(repository.add("m", times(1)), *flags)
    with under_load(lambda: factor_of(server)) as factors:
        for factor in range(2, 8):
            repository.add("m", times(factor), version=factor // 2)  # a new version, then a new file in it
            if EXPLICIT in flags:
                server.grpc.load_model("m")
            wait_until(lambda factor=factor: factor in factors)
        if EXPLICIT in flags:
            repository.write("m/3/model.onnx", "not a model")
            with refused("INTERNAL", "m/3/model.onnx"):
                server.grpc.load_model("m")
            assert factor_of(server) == 7


ENSEMBLE = """
    platform: "ensemble"  max_batch_size: 4
    input { name: "in" data_type: TYPE_FP32 dims: 3 }
    output { name: "out" data_type: TYPE_FP32 dims: 3 }
    ensemble_scheduling { step [
      { model_name: "rows" model_version: -1
        input_map [{ key: "a" value: "twice" }, { key: "b" value: "in" }] output_map { key: "sum" value: "out" } },
      { model_name: "%s" model_version: 1
        input_map [{ key: "a" value: "in" }, { key: "b" value: "in" }] output_map { key: "sum" value: "twice" } }
    ] }"""


def test_an_ensemble_brings_its_members_and_takes_them_away(serve, repository):
    repository.add("rows", ROWS).add("thrice", config=ENSEMBLE % "rows").add("loop", config=ENSEMBLE % "loop")
    server = serve(repository, EXPLICIT, "--load-model=thrice")
    assert server.infer("thrice", {"in": floats([1, 2, 3])})["out"].tolist() == [[3, 6, 9]]
    assert [server.metric("nv_inference_request_success", model=name) for name in ["thrice", "rows"]] == [1, 2]
    assert server.http.get_model_config("thrice")["ensemble_scheduling"]["step"][0]["model_version"] == -1
    server.grpc.unload_model("thrice", unload_dependents=True)
    assert not server.grpc.is_model_ready("rows")
    with refused("INTERNAL", "cycle"):
        server.grpc.load_model("loop")
