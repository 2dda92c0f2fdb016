"""Loads one model into one peer. Each line of the standard input then gives the seconds of one round of timing.

The result of each round is a line of the same JSON as `cameo bench --json` prints.
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models import Feeds  # This import also turns off the peers' usage reports.

# A peer's idle threads spin for a while after a run. The next engine's turn waits until they sleep.
SPINNING_SECONDS = 0.05

Run = Callable[[Feeds], Any]

# A loader takes a model and a number of threads.
Load = Callable[[Path, int], Run]


def onnxruntime_loader(precision: str = "f32") -> Load:
    """Ignores `precision`, because ONNX Runtime has no lower precision on the CPU."""
    import onnxruntime

    def load(model: Path, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))

    return load


def openvino_loader(precision: str = "f32") -> Load:
    import openvino

    def load(model: Path, threads: int) -> Run:
        # On a CPU that has bf16, OpenVINO uses it by default.
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": threads,
        }
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)

    return load


def cameo_loader(precision: Any = "f32") -> Load:
    import cameo

    def load(model: Path, threads: int) -> Run:
        session = cameo.InferenceSession(model, cameo.SessionOptions(intra_op_num_threads=threads, precision=precision))
        return lambda feeds: session.run(None, feeds)

    return load


PEERS = {"ONNX Runtime": onnxruntime_loader, "OpenVINO": openvino_loader}
LOADERS = {**PEERS, "cameo": cameo_loader}


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def latencies_ms(run: Run, feeds: Feeds, seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run(feeds)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=LOADERS)
    parser.add_argument("folder", type=Path, help="holds model.onnx and inputs.npz")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--precision", default="f32")
    arguments = parser.parse_args()

    load = LOADERS[arguments.peer](arguments.precision)
    interpreter_bytes = resident_bytes("VmRSS")  # The interpreter's memory is not the peer's, so it is left out.
    feeds = dict(np.load(arguments.folder / "inputs.npz"))
    start = time.perf_counter()
    run = load(arguments.folder / "model.onnx", arguments.threads)
    load_ms = 1e3 * (time.perf_counter() - start)

    run(feeds)  # The first run allocates memory and compiles kernels for these sizes.
    for seconds in map(float, sys.stdin):
        median = statistics.median(latencies_ms(run, feeds, seconds))
        peak = resident_bytes("VmHWM") - interpreter_bytes
        time.sleep(SPINNING_SECONDS)
        print(json.dumps({"load_ms": load_ms, "latency_ms": {"p50": median}, "peak_rss_bytes": peak}), flush=True)


if __name__ == "__main__":
    main()
