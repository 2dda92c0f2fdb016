"""Small models, and fresh interpreters to run them in."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]

# It adds 1 on each of `trips` trips, so it runs for as long as a test likes.
COUNTER = """g (int64 trips, float[1] x) => (float[1] y) {
    y = Loop(trips, "", x) <body = b (int64 i, bool on, float[1] a) => (bool go, float[1] c) {
        go = Identity(on) one = Constant<value = float[1] {1}>() c = Add(a, one)
    }>
}"""
ENDLESS = {"trips": 2**60, "x": [0]}


def model(graph, opset=21, **weights):
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3]>{graph}')
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return parsed.SerializeToString()


def layers():
    """Its steps are large enough to be shared among threads."""
    weight = np.random.default_rng(0).normal(size=(512, 512)).astype(np.float32) / 20
    return model("g (float[n, 512] x) => (float[n, 512] y) { a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w) }", w=weight)


def environment():
    return os.environ | {"PYTHONPATH": str(ROOT / "build/python")}


def command(script, *arguments):
    return [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]


def python(script, *arguments):
    """Requires that the script ends well and complains of nothing, and returns what it printed."""
    process = subprocess.run(
        command(script, *arguments), env=environment(), capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, process.stderr) == (0, ""), process.stdout
    return process.stdout.strip()
