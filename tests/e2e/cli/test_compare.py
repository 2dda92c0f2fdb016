"""compare, against saved outputs and against the reference."""

import json

import numpy as np
import onnx
import pytest


@pytest.mark.parametrize("name", ["y.npz", "y.json", "saved"])
def test_saved_outputs_are_compared(cameo, save_model, tmp_path, name):
    model = save_model("g (float[n] x) => (float[n] y, int64[1] z) { y = Neg(x) z = Shape(x) }")
    cameo("run", model, "-i", "x=[0.1, 2]", "-o", tmp_path / name)
    assert cameo("compare", model, tmp_path / name, "-i", "x=[0.1, 2]").stdout.count("agrees") == 2
    report = json.loads(cameo("compare", model, tmp_path / name, "-i", "x=[0.1, 3]", "--json", status=1).stdout)
    assert [output["largest_difference"] for output in report["outputs"]] == [1, 0]


def test_saved_outputs_may_be_wider_but_must_be_the_models(cameo, save_model, tmp_path):
    model = save_model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    np.save(tmp_path / "y.npy", [-0.1])
    np.savez(tmp_path / "y.npz", other=[-0.1])
    cameo("compare", model, tmp_path / "y.npy", "-i", "x=0.1")
    assert "no such output" in cameo("compare", model, tmp_path / "y.npz", "-i", "x=0.1", status=1).stdout


@pytest.mark.parametrize("position", [0, 3, 6])
def test_the_first_node_that_leaves_the_reference_is_named(cameo, save_model, position):
    nodes = [f"v{i + 1} = MatMul(v{i}, w)" if i == position else f"v{i + 1} = Sin(v{i})" for i in range(7)]
    path = save_model(f"g (float[8, 256] v0) => (v7) {{ {' '.join(nodes)} }}")
    model = onnx.load(path)
    weights = np.random.default_rng(0).normal(0, 0.1, (256, 256)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    model.graph.node[position].name = "dense"
    onnx.save(model, path)
    job = ["compare", path, "--random", "--tolerance=1e-4"]
    assert "agrees" in cameo(*job).stdout
    assert "the MatMul 'dense'" in cameo(*job, "--precision=int8", status=1).stdout
    first = json.loads(cameo(*job, "--precision=int8", "--json", status=1).stdout)["first_difference"]
    assert (first["node"], first["value"]) == ("dense", f"v{position + 1}")
