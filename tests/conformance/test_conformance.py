"""ONNX's own cases, at its own tolerance, on the cpu executor with and without rewrites, and on the reference."""

from pathlib import Path

import pytest

import onnx_cases

# Two random draws of ten bits agree once in about a hundred runs.
MAY_PASS_BY_CHANCE = {f"test_bernoulli{kind}{form}" for kind in ("", "_double") for form in ("", "_expanded")}


def known_failures(suite):
    lines = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
    entries = [line.split(maxsplit=2) for line in lines if line and not line.startswith("#")]
    return {name for listed, name, _reason in entries if listed == suite}


@pytest.fixture
def require(cameo_binary):
    def check(suite, folders, count, share):
        failures = onnx_cases.run(cameo_binary.with_name("run_cases"), folders)
        known = known_failures(suite)
        assert len(folders) == count
        assert {name: how for name, how in failures.items() if name not in known or "crashed" in how} == {}
        assert known - set(failures) - MAY_PASS_BY_CHANCE == set(), "these pass now; take them off the list"
        assert len(failures) <= (1 - share) * count

    return check


def test_node_cases(require):
    require("node", onnx_cases.shipped("node"), 1765, 0.98)


@pytest.mark.parametrize("variant", [onnx_cases.with_open_sizes, onnx_cases.with_constant_operands])
def test_node_cases_as_real_models_have_them(require, variant, tmp_path):
    require("node", [variant(folder, tmp_path) for folder in onnx_cases.shipped("node")], 1765, 0.98)


def test_model_cases(require):
    require("model", onnx_cases.shipped("pytorch-converted", "pytorch-operator", "simple"), 140, 0.95)


def test_cases_of_the_newest_opsets(require, tmp_path):
    require("newest", onnx_cases.generated(tmp_path, first_opset=28), 511, 0.95)
