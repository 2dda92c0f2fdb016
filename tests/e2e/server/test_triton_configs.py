"""Ensembles and configs that must behave as they do in Triton."""

import json

import numpy as np
import pytest
import tritonclient.grpc as triton

from serving import floats, inputs_for, refused
from toy_models import LOOKUP, SCORES, echo, ensemble, times


def tensors(dims, output_dims=None, more=""):
    described = '{{ name: "{}" data_type: TYPE_FP32 dims: [{}] }}'.format
    return f"{more} input {described('x', dims)} output {described('y', output_dims or dims)}"


def chain(*members, more="", dims="3"):
    names = ["x", *(f"t{i}" for i in range(len(members) - 1)), "y"]
    steps = [(member, {"x": names[i]}, {"y": names[i + 1]}) for i, member in enumerate(members)]
    return ensemble("x", "y", steps, more, "TYPE_FP32", dims)


def classes(server, model, x):
    outputs = [triton.InferRequestedOutput("y", class_count=1)]
    reply = server.grpc.infer(model, inputs_for({"x": x}), outputs=outputs)
    return [text.decode().split(":", 1)[1] for text in reply.as_numpy("y").ravel()]


def problems(cameo, repository):
    report = json.loads(cameo("check", repository, "--json", status=1).stdout)["models"]
    return {row["model"]: row["problem"] for row in report if not row["ok"]}


def test_an_ensemble_adds_or_drops_a_batch_axis_of_one(serve, repository):
    repository.add("batched", SCORES, config=tensors(3, more="max_batch_size: 4")).add("bare", SCORES)
    repository.add("single", times(2), config=tensors(3)).add("bare_single", times(2))
    orders = {
        "a": ["batched", "single"],
        "b": ["single", "batched"],
        "c": ["bare", "bare_single"],
        "d": ["bare_single", "bare"],
    }
    for name, members in orders.items():
        repository.add(f"{name}_rows", config=chain(*members, more="max_batch_size: 4"))
        repository.add(f"{name}_plain", config=chain(*members))
    server = serve(repository)
    for name in orders:
        assert server.infer(f"{name}_rows", {"x": floats([1, 2, 3])})["y"].tolist() == [[2, 4, 6]]
        assert server.infer(f"{name}_plain", {"x": floats(1, 2, 3)})["y"].tolist() == [2, 4, 6]
        with refused("INVALID_ARGUMENT", "[2, 3]"):
            server.infer(f"{name}_rows", {"x": np.ones((2, 3), np.float32)})


def test_an_ensemble_replies_in_its_declared_shape(serve, repository):
    repository.add("scalar", "g (float x) => (float y) { y = Neg(x) }").add("vector", times(-1))
    repository.add("of_scalar", config=chain("scalar", dims="1"))
    repository.add("rows_of_scalar", config=chain("scalar", more="max_batch_size: 2", dims="1"))
    reshaped = chain("vector", more="max_batch_size: 2", dims="1").replace("[1] }", "[1] reshape {} }", 1)
    server = serve(repository.add("rows_of_vector", config=reshaped))
    for model, x in [("of_scalar", floats(1)), ("rows_of_scalar", floats([1])), ("rows_of_vector", floats([1], [2]))]:
        assert server.infer(model, {"x": x})["y"].tolist() == (-x).tolist()


def test_an_ensemble_must_agree_with_its_members(cameo, repository):
    repository.add("ints", echo("int32")).add("three", times(2), config=tensors(3))
    repository.add("other_type", config=chain("ints")).add("other_shape", config=chain("three", dims="4"))
    found = problems(cameo, repository)
    assert found.keys() == {"other_type", "other_shape"}
    assert "int32 for 'ints'" in found["other_type"] and "[3] for 'three'" in found["other_shape"]


def test_a_step_whose_output_nobody_asked_for_does_not_run(serve, repository):
    to_ints = "g (float[n] x) => (int64[n] y) { y = Cast<to = 7>(x) }"
    steps = [("twice", {"x": "x"}, {"y": "y"}), ("ints", {"x": "x"}, {"y": "i"}), ("lookup", {"x": "i"}, {"y": "z"})]
    repository.add("twice", times(2)).add("ints", to_ints).add("lookup", LOOKUP)
    server = serve(repository.add("e", config=ensemble("x", "y z", steps, kind="TYPE_FP32")))
    assert server.infer("e", {"x": floats(7)}, outputs=["y"])["y"] == 14
    assert server.metric("nv_inference_exec_count", model="ints") == 0
    with refused("INVALID_ARGUMENT", "lookup"):
        server.infer("e", {"x": floats(7)})


LABELLED = 'max_batch_size: 4 output { name: "y" label_filename: "labels" }'


def test_an_ensemble_takes_its_members_labels_unless_it_has_its_own(serve, repository):
    repository.add("m", SCORES, config=LABELLED).write("m/labels", "cat\ndog\nfox\n")
    for name, member in [("inner", "m"), ("outer", "inner")]:
        repository.add(name, config=chain(member, more="max_batch_size: 4"))
    own = chain("m", more="max_batch_size: 4").replace('name: "y"', 'name: "y" label_filename: "labels"')
    server = serve(repository.add("own", config=own).write("own/labels", "Katze\nHund\nFuchs\n"))
    found = [classes(server, model, floats([0, 1, 0])) for model in ["inner", "outer", "own"]]
    assert found == [["1:dog"], ["1:dog"], ["1:Hund"]]


def test_labels_must_be_as_many_as_the_classes(cameo, serve, repository):
    files = {"short": "a\nb\n", "long": "background\na\nb\nc\n", "blank_end": "a\nb\nc\n\n\n"}
    for name, labels in files.items():
        repository.add(name, SCORES, config=LABELLED).write(f"{name}/labels", labels)
    repository.add("open", SCORES.replace("3", "m"), config=LABELLED).write("open/labels", files["short"])
    report = json.loads(cameo("check", repository, "--json").stdout)["models"]
    assert {row["model"] for row in report if "labels" in str(row.get("warnings"))} == {"short", "long"}

    server = serve(repository)
    assert "3 classes but 4 labels" in server.log
    assert classes(server, "blank_end", floats([0, 0, 1])) == ["2:c"]
    assert classes(server, "open", floats([0, 1])) == ["1:b"]
    for name in ["short", "long", "open"]:
        assert server.infer(name, {"x": floats([0, 1, 0])})["y"].tolist() == [[0, 1, 0]]
        with refused("INTERNAL", "3 classes but"):
            classes(server, name, floats([0, 1, 0]))


def test_a_ragged_input_reaches_the_model_flat(serve, repository):
    kinds = {
        "ELEMENT_COUNT": [6],
        "ACCUMULATED_ELEMENT_COUNT": [6],
        "ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": [0, 6],
        "MAX_ELEMENT_COUNT_AS_SHAPE": [0] * 6,
        "ITEM_SHAPE": [[3], [3]],
        "ITEM_SHAPE_FLATTEN": [3, 3],
    }
    ragged = 'max_batch_size: 4 input { name: "x" data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }'
    for kind, expected in kinds.items():
        shape = "a, b" if np.ndim(expected) == 2 else "a"
        graph = f"""g (float[n] x, int32[{shape}] made) => (float[n] y, int32[{shape}] seen) {{
            y = Neg(x)  seen = Identity(made) }}"""
        config = f"""{ragged} output [{{ name: "y" data_type: TYPE_FP32 dims: -1 }}, {{ name: "seen" }}]
            batch_input {{ kind: BATCH_{kind} target_name: "made" data_type: TYPE_INT32 source_input: "x" }}
            batch_output {{ kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y" source_input: "x" }}"""
        repository.add(kind, graph, config=config)
    summed = """g (float[n] x) => (float[1, 1] y) <int64[2] shape = {1, 1}> {
        sum = ReduceSum(x)  y = Reshape(sum, shape) }"""
    server = serve(repository.add("sum", summed, config=ragged))
    assert server.infer("sum", {"x": floats([1, 2, 3])})["y"].tolist() == [[6]]
    x = floats([1, 2, 3], [4, 5, 6])
    for kind, expected in kinds.items():
        reply = server.infer(kind, {"x": x})
        assert (reply["y"].tolist(), reply["seen"].tolist()) == ((-x).tolist(), expected), kind


@pytest.mark.parametrize("dims", [[1], [1, 1], [1, 1, 1]])
def test_a_scalar_may_be_declared_with_any_number_of_ones(serve, repository, dims):
    config = tensors(", ".join(map(str, dims)))
    server = serve(repository.add("m", "g (float x) => (float y) { y = Neg(x) }", config=config))
    assert server.infer("m", {"x": np.ones(dims, np.float32)})["y"].tolist() == np.full(dims, -1).tolist()


def test_a_scalar_may_stand_beside_batched_inputs(serve, repository):
    graph = "g (float[n, 2] x, float k) => (float[n, 2] y, float z) { y = Mul(x, k)  z = Neg(k) }"
    listed = 'input { name: "k" data_type: TYPE_FP32 dims: 1 } output { name: "z" data_type: TYPE_FP32 dims: 1 }'
    repository.add("listed", graph, config=tensors(2, more=f"max_batch_size: 4 {listed}"))
    server = serve(repository.add("unlisted", graph, config="max_batch_size: 4"))
    x = floats([1, 2], [3, 4])
    reply = server.infer("listed", {"x": x, "k": floats([2], [2])})
    assert (reply["y"].tolist(), reply["z"].tolist()) == ((2 * x).tolist(), [[-2], [-2]])
    for k in [np.array(2, np.float32), floats(2), floats([2], [2])]:
        assert server.infer("unlisted", {"x": x, "k": k})["y"].tolist() == (2 * x).tolist()
    for model in ["listed", "unlisted"]:
        with refused("INVALID_ARGUMENT", "every row must have the same"):
            server.infer(model, {"x": x, "k": floats([2], [3])})


def test_a_file_of_data_may_be_longer_than_its_tensor_but_not_shorter(cameo, repository):
    sample = 'inputs { key: "x" value { data_type: TYPE_INT64 dims: 1 input_data_file: "x" } }'
    config = f'max_batch_size: 2 input {{ name: "x" dims: 1 reshape {{}} }} model_warmup {{ batch_size: 2 {sample} }}'
    # The second index is out of range, so the warm-up would fail if it were read.
    for name, data in [("long", np.array([1, 99]).tobytes()), ("short", b"\0" * 4)]:
        repository.add(name, LOOKUP, config=config).write(f"{name}/warmup/x", data)
    assert problems(cameo, repository).keys() == {"short"}
