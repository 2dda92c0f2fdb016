"""Fixtures that run small graphs, written in ONNX's text syntax."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_cases


def make_model(graph, inputs, opset, functions=""):
    """`graph` is the nodes alone. Its inputs are those given, and its outputs all the values named y, y1, y2..."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} g () => () {{ {graph} }} {functions}")
    for name, value in inputs.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
    for node in model.graph.node:
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in node.output if n.rstrip("0123456789") == "y")
    return model


@pytest.fixture
def verdicts(cameo_binary, tmp_path):
    """Runs a model in every way that the conformance suite does, and returns how each failed."""
    numbers = itertools.count()

    def run(model, inputs, outputs, tolerance=1e-5):
        home = tmp_path / str(next(numbers))
        case = onnx_cases.write(home / "fixed", model, [(list(inputs.values()), outputs)])
        folders = [case]
        for variant in (onnx_cases.with_open_sizes, onnx_cases.with_constant_operands):
            folders.append(variant(case, home / "variant").rename(home / variant.__name__))
        return onnx_cases.run(cameo_binary.with_name("run_cases"), folders, tolerance)

    return run


@pytest.fixture
def check(verdicts):
    """Requires these outputs, or if none are given, ONNX Runtime's."""

    def run(graph, *outputs, opset=21, functions="", tolerance=1e-5, **inputs):
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        model = make_model(graph, inputs, opset, functions)
        if not outputs:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.intra_op_num_threads = 1
            options.log_severity_level = 3
            outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
        assert len(outputs) == len(model.graph.output)
        failures = verdicts(model, inputs, [np.asarray(output) for output in outputs], tolerance)
        assert not failures, (failures, graph, {k: v.tolist() if v.size < 9 else v.shape for k, v in inputs.items()})

    return run


@pytest.fixture
def refuse(verdicts):
    """Requires an error that holds these words."""

    def run(graph, words, opset=21, functions="", **inputs):
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        failures = verdicts(make_model(graph, inputs, opset, functions), inputs, [])
        assert len(failures) == 3
        assert all(words in how for how in failures.values()), failures

    return run
