"""Operators that ONNX's own cases barely cover, judged by ONNX Runtime, whose definitions many of them are."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

MODES = [[], ["--no-optimize"], ["--device", "reference"]]


def saved(folder, model, feeds):
    """Saves a model and its feeds, and returns the arguments that name them."""
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "in.npz", **{k: v.astype(str) if v.dtype == object else v for k, v in feeds.items()})
    return folder / "model.onnx", "-i", folder / "in.npz"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def run(cameo, tmp_path):
    """Runs a model, and returns its outputs by name."""

    def run(model, feeds, *flags):
        cameo("run", *saved(tmp_path, model, feeds), "-o", tmp_path / "out.npz", *flags)
        return dict(np.load(tmp_path / "out.npz"))

    return run


@pytest.fixture
def refusal(cameo, tmp_path):
    """Runs a model that must be refused, and returns the message."""

    def refusal(model, feeds):
        return cameo("run", *saved(tmp_path, model, feeds), status=1).stderr

    return refusal


@pytest.fixture
def steps(cameo, tmp_path):
    """The steps of the model that was run last, as (op, executor)."""

    def steps():
        plan = cameo("inspect", tmp_path / "model.onnx", "-i", tmp_path / "in.npz", "--plan", "--json").stdout
        return [(step["op"], step["executor"]) for step in json.loads(plan)["steps"]]

    return steps


@pytest.fixture
def agree(run):
    """Requires ONNX Runtime's answers in every mode.

    Floats may be off by `error` times the output's largest value, and integers by `levels`.
    """

    def agree(model, feeds, error=1e-5, levels=0):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
        for flags in MODES:
            outputs = run(model, feeds, *flags)
            for port, wanted in zip(model.graph.output, expected, strict=True):
                got, note = outputs[port.name], f"{port.name} {flags}"
                if isinstance(wanted, list):  # from ZipMap
                    labels = outputs[f"{port.name}.labels"].tolist()
                    wanted = np.float32([[row[label] for label in labels] for row in wanted])
                if wanted.dtype == object:
                    assert got.tolist() == wanted.tolist(), note
                    continue
                assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), note
                slack = error * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else levels
                np.testing.assert_allclose(got.astype(float), wanted.astype(float), 0, slack, err_msg=note)

    return agree


@pytest.fixture
def node():
    """Makes a model of one node, and its feeds. The first `fed` inputs are fed, the others stored; None skips one."""

    def node(op, *inputs, outputs=("y",), fed=1, opset=21, **attributes):
        domain, _, op = op.rpartition(".")
        arrays = {f"x{i}": np.asarray(value) for i, value in enumerate(inputs) if value is not None}
        feeds = {name: array for name, array in arrays.items() if int(name[1:]) < fed}
        names = [f"x{i}" * (value is not None) for i, value in enumerate(inputs)]
        graph = helper.make_graph(
            [helper.make_node(op, names, outputs, domain=domain, **attributes)],
            op,
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
                for k, v in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs if name],
            [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feeds],
        )
        opsets = [helper.make_opsetid(*entry) for entry in [("", opset), ("ai.onnx.ml", 3), ("com.microsoft", 1)]]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds

    return node
