"""Obtains ONNX's own cases, writes cases in its layout, and runs them."""

import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import onnx
from onnx import numpy_helper

# Later releases generate their cases and no longer ship them.
LAST_WITH_FILES = "1.22.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cameo"


def shipped(*suites):
    """The folders of the cases that come as files, downloaded on first use."""
    home = CACHE / f"onnx-{LAST_WITH_FILES}-cases"
    if not home.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", *download, f"onnx=={LAST_WITH_FILES}"], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(scratch, [name for name in wheel.namelist() if "/backend/test/data/" in name])
            Path(scratch, "onnx/backend/test/data").rename(home)
    return sorted(model.parent for suite in suites for model in (home / suite).glob("*/model.onnx"))


def generated(home, first_opset):
    """Writes the cases that the installed onnx makes for this opset and later ones, and returns their folders."""
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    return [
        write(home / case.name, case.model, case.data_sets)
        for case in cases
        if any(opset.domain == "" and opset.version >= first_opset for opset in case.model.opset_import)
    ]


def to_message(value, port):
    if isinstance(value, onnx.TensorProto):
        return value
    if port.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, port.name)
    if port.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, port.name)
    return numpy_helper.from_array(value, port.name)


def write(folder, model, data_sets):
    """Saves a model with its (inputs, outputs) pairs, and returns the folder."""
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for number, (inputs, outputs) in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values, ports in [("input", inputs, model.graph.input), ("output", outputs, model.graph.output)]:
            for k, (value, port) in enumerate(zip(values, ports, strict=False)):
                (data / f"{kind}_{k}.pb").write_bytes(to_message(value, port).SerializeToString())
    return folder


def run(runner, folders, absolute_tolerance=1e-7):
    """Returns how each case that does not pass failed, by name. A crash counts against its case alone."""
    verdicts = []
    while len(verdicts) < len(folders):
        rest = "".join(f"{folder}\n" for folder in folders[len(verdicts) :])
        command = [runner, str(absolute_tolerance)]
        process = subprocess.run(command, input=rest, stdout=subprocess.PIPE, text=True, errors="replace", timeout=600)
        verdicts += process.stdout.split("\n")[:-1]
        if len(verdicts) < len(folders):
            verdicts.append(f"crashed with status {process.returncode}")
    return {folder.name: verdict for folder, verdict in zip(folders, verdicts, strict=True) if verdict != "ok"}


def with_open_sizes(folder, home):
    """The same case, but no size of an input is known until it runs."""
    model = onnx.load(folder / "model.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    for port in model.graph.input:
        for dim in port.type.tensor_type.shape.dim if port.name not in weights else []:
            dim.Clear()
    copy = write(home / folder.name, model, [])
    for data in folder.glob("test_data_set_*"):
        (copy / data.name).symlink_to(data)
    return copy


def with_constant_operands(folder, home):
    """The same case, but every tensor after the first input is an initializer, as in real models."""
    model = onnx.load(folder / "model.onnx")
    data = folder / "test_data_set_0"
    fed = list(model.graph.input)
    copy = write(home / folder.name, model, [([], [])])
    del model.graph.input[:]
    for k, port in enumerate(fed):
        if k > 0 and port.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.load_tensor(data / f"input_{k}.pb"))
            model.graph.initializer[-1].name = port.name
        else:
            (copy / data.name / f"input_{len(model.graph.input)}.pb").symlink_to(data / f"input_{k}.pb")
            model.graph.input.append(port)
    for output in data.glob("output_*.pb"):
        (copy / data.name / output.name).symlink_to(output)
    (copy / "model.onnx").write_bytes(model.SerializeToString())
    return copy
