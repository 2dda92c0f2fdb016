"""Measures how time and memory grow with the nodes, the models, the connections and the size of a tensor."""

import contextlib
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnx

from compare import BENCH, print_table

CAMEO = BENCH.parent / "build/bin/cameo"

# Milliseconds and megabytes.
Cost = tuple[float, float]


def save_chain(path: Path, layers: int) -> None:
    """Four nodes a layer, and every layer reads the first input too."""
    lines = (
        f"a{i} = MatMul(x{i}, w) b{i} = Add(a{i}, x0) c{i} = Tanh(b{i}) x{i + 1} = Softmax(c{i})" for i in range(layers)
    )
    graph = f"g (float[n, 16] x0) => (float[n, 16] x{layers}) {{ {' '.join(lines)} }}"
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, dtype=np.float32), "w"))
    onnx.save(model, path)


def bench(folder: Path, layers: int, rows: int) -> tuple[float, float, float]:
    save_chain(folder / "model.onnx", layers)
    flags = ["--random", f"--dim=n={rows}", "--threads=1", "--seconds=0.5", "--json"]
    report = json.loads(subprocess.check_output([CAMEO, "bench", folder / "model.onnx", *flags]))
    return report["load_ms"], report["latency_ms"]["p50"], report["peak_rss_bytes"] / 1e6


@contextlib.contextmanager
def serving(folder: Path, models: int) -> Iterator[tuple[int, Callable[[], Cost]]]:
    """Yields the HTTP port, and a function that gives the time since the start and the resident memory."""
    for number in range(models):
        save_chain(folder / f"m{number}.onnx", 10)
    flags = ["--json", "--log-info=false", "--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    start = time.perf_counter()
    with subprocess.Popen([CAMEO, "serve", folder, *flags], stdout=subprocess.PIPE) as process:

        def cost() -> Cost:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            return 1e3 * (time.perf_counter() - start), pages * resource.getpagesize() / 1e6

        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())["http_port"], cost
        finally:
            process.terminate()


def nodes(folder: Path, count: int) -> Cost:
    load_ms, _, megabytes = bench(folder, count // 4, 1)
    return load_ms, megabytes


def rows(folder: Path, count: int) -> Cost:
    return bench(folder, 1, count)[1:]


def models(folder: Path, count: int) -> Cost:
    with serving(folder, count) as (_, cost):
        return cost()


def connections(folder: Path, count: int) -> Cost:
    body = json.dumps({"inputs": [{"name": "x0", "datatype": "FP32", "shape": [1, 16], "data": [0] * 16}]})
    with serving(folder, 1) as (port, cost):
        ready_ms, clients = cost()[0], [HTTPConnection("127.0.0.1", port) for _ in range(count)]
        for client in clients:
            client.request("POST", "/v2/models/m0/infer", body)
        assert all(client.getresponse().status == 200 for client in clients)
        return cost()[0] - ready_ms, cost()[1]


def row(title: str, measure: Callable[[Path, int], Cost], usual: int) -> list[str]:
    cells = [f"{title}: {usual:,} and {10 * usual:,}"]
    for count in (usual, 10 * usual):
        with tempfile.TemporaryDirectory() as folder:
            cells.append("{:.0f} / {:.0f}".format(*min(measure(Path(folder), count) for _ in range(3))))
    return cells


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    table = [
        row("Nodes to load", nodes, 8000),
        row("Models to load", models, 50),
        row("HTTP connections, with a request each", connections, 100),
        row("Rows of 16 floats to run", rows, 200_000),
    ]
    print_table("Time in ms / memory in MB", ["Job", "Usual", "Ten times"], table)
