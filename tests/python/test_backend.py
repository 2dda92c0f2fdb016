"""ONNX's own runner passes the same cases through `cameo.backend` as the engine does directly."""

import unittest

import numpy as np
import onnx
import pytest
from onnx.backend.test import runner
from onnx.backend.test.case.test_case import TestCase as Case

import cameo.backend
import onnx_cases
from test_conformance import known_failures

# Its sequence holds a scalar, of which the runner takes the length.
INCOMPARABLE = "test_loop16_seq_none"


@pytest.mark.parametrize(
    ("suite", "kinds", "count"),
    [("node", ["node"], 1765), ("model", ["pytorch-converted", "pytorch-operator", "simple"], 140)],
)
def test_onnx_s_runner(suite, kinds, count, monkeypatch):
    # The runner gets the files that the conformance tests use, and none of the models that it would download.
    cases = [
        Case(folder.name, folder.name, None, str(folder), None, None, suite, 1e-3, 1e-7)
        for folder in onnx_cases.shipped(*kinds)
    ]
    monkeypatch.setattr(runner, "load_model_tests", lambda kind: cases if kind == "simple" else [])
    result = runner.Runner(cameo.backend).test_suite.run(unittest.TestResult())
    failures = {case._testMethodName.removesuffix("_cpu"): how for case, how in result.failures + result.errors}
    assert result.testsRun - len(result.skipped) == count
    assert {name: how for name, how in failures.items() if name not in known_failures(suite) | {INCOMPARABLE}} == {}


def test_the_case_that_the_runner_cannot_compare():
    (folder,) = (folder for folder in onnx_cases.shipped("node") if folder.name == INCOMPARABLE)
    model, inputs, wanted = onnx.load(folder / "model.onnx"), [], []
    for kind, ports, values in [("input", model.graph.input, inputs), ("output", model.graph.output, wanted)]:
        for k, port in enumerate(ports):
            runner.Runner._load_proto(None, str(folder / f"test_data_set_0/{kind}_{k}.pb"), values, port.type)
    with pytest.raises(TypeError, match="Unable to compare"):
        runner.Runner.assert_similar_outputs(wanted, wanted, 1e-3, 1e-7)
    for ours, theirs in zip(cameo.backend.run_model(model, inputs)[0], wanted[0], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_one_node():
    outputs = cameo.backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["c"]), [np.int32([5, 6]), np.int32(1)])
    np.testing.assert_array_equal(outputs["c"], np.int32([4, 5]), strict=True)
