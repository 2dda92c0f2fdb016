"""Gathers all that check-device needs into build/cameo-kit-DEVICE, for a machine that can install nothing."""

import argparse
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import onnx_cases
from models import obtain
from peer import onnxruntime_loader

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
MODELS = ["minilm", "bert", "resnet50", "smollm2"]


def add_programs(kit: Path, device: str) -> None:
    for component in ["runtime", "bundled", device, f"{device}_bundled"]:
        subprocess.run(["cmake", "--install", BUILD, "--prefix", kit, "--component", component, "--strip"], check=True)
    if not (kit / f"lib/cameo/plugins/{device}.so").exists():
        raise SystemExit(f"this build has no plug-in '{device}'; install its libraries, and run cmake again")
    for program in [BUILD / "bin/engine_test", BUILD / "bin/run_cases", HERE / "check-device"]:
        shutil.copy(program, kit / "bin")


def add_cases(kit: Path) -> None:
    """Adds ONNX's cases, except those that no executor passes."""
    lines = (HERE.parent / "conformance/known_failures.txt").read_text().splitlines()
    known = {line.split()[1] for line in lines if line and not line.startswith("#")}
    for folder in onnx_cases.shipped("node", "pytorch-converted", "pytorch-operator", "simple"):
        if folder.name not in known:
            shutil.copytree(folder, kit / "cases" / f"{folder.parent.name}.{folder.name}")


def open_the_batch(model: onnx.ModelProto) -> None:
    """Lets a classifier that was exported for one image take a batch of any size."""
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch_size"
    shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
    for tensor in model.graph.initializer:
        if tensor.name in shapes:
            tensor.CopyFrom(numpy_helper.from_array(np.array([-1, *numpy_helper.to_array(tensor)[1:]]), tensor.name))


def add_model(kit: Path, name: str) -> None:
    model = onnx.load(obtain(name) / "model.onnx")
    feeds = dict(np.load(obtain(name) / "inputs.npz"))
    answers = onnxruntime_loader()(obtain(name) / "model.onnx", 1)(feeds)
    if name == "resnet50":
        open_the_batch(model)
    data = [feeds[port.name] for port in model.graph.input], [answers[port.name] for port in model.graph.output]
    onnx_cases.write(kit / "models" / name, model, [data])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "opencl"])
    device = parser.parse_args().device
    kit = BUILD / f"cameo-kit-{device}"
    shutil.rmtree(kit, ignore_errors=True)
    add_programs(kit, device)
    add_cases(kit)
    for name in MODELS:
        add_model(kit, name)


if __name__ == "__main__":
    main()
