"""Times the Python package beside ONNX Runtime's and OpenVINO's, and prints the tables for the docs.

As in compare.py, the engines take turns for several rounds, and each is judged by its best. Run nothing else meanwhile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import cameo
from compare import TABLES, Turn, loaded_peer
from models import obtain
from peer import PEERS, SPINNING_SECONDS

ONE_NODE = '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[n] y) { y = Relu(x) }'
CALLERS = 8


def best_of(rounds: int, *measures: Callable[[], float]) -> list[float]:
    return [min(times) for times in zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)]


def print_row(name: str, ours: float, *peers: float) -> float:
    """Returns the speed, which is the faster peer's time over cameo's."""
    speed = min(peers) / ours
    print(f"| {name} | {' / '.join(f'{time:.3g}' for time in [ours, *peers])} | {speed:.2f}x |", flush=True)
    return speed


def sessions(model: bytes | Path) -> list[Any]:
    import onnxruntime

    return [cameo.InferenceSession(model), onnxruntime.InferenceSession(model)]


def import_ms(module: str) -> float:
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    # An installed package has its bytecode, so the first round may write that.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return 1e3 * float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def call_us(session: Any) -> float:
    calls = 20_000
    return 1e6 * timeit.timeit(partial(session.run, None, {"x": np.ones(4, np.float32)}), number=calls) / calls


def crowded_ms(session: Any, folder: Path, seconds: float) -> float:
    """Returns the time for each call, while several threads make them."""
    feeds = dict(np.load(folder / "inputs.npz"))
    start = time.perf_counter()

    def count_calls(_caller: int) -> int:
        calls = 0
        while time.perf_counter() < start + seconds:
            session.run(None, feeds)
            calls += 1
        return calls

    with ThreadPoolExecutor(CALLERS) as threads:
        calls = sum(threads.map(count_calls, range(CALLERS)))
    elapsed = time.perf_counter() - start
    time.sleep(SPINNING_SECONDS)
    return 1e3 * elapsed / calls


def median_ms(turn: Turn, seconds: float) -> float:
    return float(json.loads(turn(seconds) or sys.exit("an engine has failed"))["latency_ms"]["p50"])


def time_costs(rounds: int) -> None:
    print_row("The import, in ms", *best_of(rounds, *(partial(import_ms, name) for name in ["cameo", "onnxruntime"])))
    one_node = sessions(onnx.parser.parse_model(ONE_NODE).SerializeToString())
    print_row("A call on one node, in µs", *best_of(rounds, *(partial(call_us, session) for session in one_node)))


def time_threads(rounds: int, seconds: float) -> None:
    for name in ["silero_vad", "minilm", "smollm2"]:
        folder = obtain(name)
        measures = [partial(crowded_ms, session, folder, seconds) for session in sessions(folder / "model.onnx")]
        print_row(f"{name}, {CALLERS} callers", *best_of(rounds, *measures))


def time_large_models(rounds: int, seconds: float) -> None:
    speeds = []
    for name in TABLES["large"]:
        with ExitStack() as stack:
            turns = [stack.enter_context(loaded_peer(e, obtain(name), ["--threads=1"])) for e in ["cameo", *PEERS]]
            for turn in turns:
                turn(0)  # This waits for the load.
            speeds.append(print_row(name, *best_of(rounds, *(partial(median_ms, turn, seconds) for turn in turns))))
    print(f"| *Geometric mean* | | {statistics.geometric_mean(speeds):.2f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["costs", "threads", "large"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="of each turn; threads get three times as long")
    arguments = parser.parse_args()
    if arguments.only in [None, "costs"]:
        time_costs(arguments.rounds)
    if arguments.only in [None, "threads"]:
        time_threads(arguments.rounds, 3 * arguments.seconds)
    if arguments.only in [None, "large"]:
        time_large_models(arguments.rounds, arguments.seconds)


if __name__ == "__main__":
    main()
