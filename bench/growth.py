"""Measures how time and memory grow with the size of a job. With arguments, it runs the jobs whose titles hold them."""

import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnx

from compare import BENCH, print_table

CAMEO = BENCH.parent / "build/bin/cameo"

# A cost is a time in milliseconds and a size in megabytes.
Cost = tuple[float, float]


def parsed(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)


def repeated(count: int, text: str, separator: str = " ") -> str:
    """In the text, {0} is the number of the step, and {1} that of the next."""
    return separator.join(text.format(i, i + 1) for i in range(count))


def save_chain(path: Path, layers: int) -> None:
    """Saves a chain of layers. Each has four nodes, and also reads the model's first input."""
    lines = (
        f"a{i} = MatMul(x{i}, w) b{i} = Add(a{i}, x0) c{i} = Tanh(b{i}) x{i + 1} = Softmax(c{i})" for i in range(layers)
    )
    graph = f"g (float[n, 16] x0) => (float[n, 16] x{layers}) {{ {' '.join(lines)} }}"
    model = parsed(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, dtype=np.float32), "w"))
    onnx.save(model, path)


def bench(folder: Path, *flags: str) -> tuple[float, float, float]:
    """Gives the milliseconds to load and to run the folder's model.onnx, and the peak megabytes."""
    flags += ("--random", "--threads=1", "--seconds=0.5", "--json")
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
    save_chain(folder / "model.onnx", count // 4)
    load_ms, _, megabytes = bench(folder)
    return load_ms, megabytes


def rows(folder: Path, count: int) -> Cost:
    save_chain(folder / "model.onnx", 1)
    return bench(folder, f"--dim=n={count}")[1:]


def loading(folder: Path, graph: str) -> Cost:
    onnx.save(parsed(graph), folder / "model.onnx")
    load_ms, _, megabytes = bench(folder)
    return load_ms, megabytes


def running(folder: Path, graph: str) -> Cost:
    onnx.save(parsed(graph), folder / "model.onnx")
    return bench(folder)[1:]


def live_values(folder: Path, count: int) -> Cost:
    steps, values = repeated(count, "v{1} = Softmax(v{0})"), repeated(count, "v{1}", ", ")
    return loading(folder, f"g (float[4] v0) => (y) {{ {steps} y = Sum({values}) }}")


def readers(folder: Path, count: int) -> Cost:
    constants, products = repeated(count, "float c{0} = {{{0}}}", ", "), repeated(count, "t{0} = Mul(r, c{0})")
    joined = f"y = Concat<axis = 0>({repeated(count, 't{0}', ', ')})"
    return loading(folder, f"g (float[4] x) => (y) <{constants}> {{ r = Relu(x) {products} {joined} }}")


def mapped_sequence(folder: Path, count: int) -> Cost:
    mapping = "s = SplitToSequence(x) t = SequenceMap<body = b (a) => (o) { o = Neg(a) }>(s)"
    return running(folder, f"g (float[{count}] x) => (y) {{ {mapping} y = ConcatFromSequence<axis = 0>(t) }}")


def dilated_outputs(folder: Path, count: int) -> Cost:
    """The dilation is the odd one that gives about `count` outputs."""
    dilation = int(count**0.5 - 7) // 2 | 1
    node = f"y = ConvTranspose<strides = [2, 2], dilations = [{dilation}, {dilation}]>(x, w)"
    return running(folder, f"g (float[1, 1, 4, 4] x, float[1, 1, 3, 3] w) => (y) {{ {node} }}")


def timed_request(folder: Path, model: str) -> Cost:
    """Serves the folder, and times one request that gives the model an input x0."""
    body = json.dumps({"inputs": [{"name": "x0", "datatype": "FP32", "shape": [1, 16], "data": [0] * 16}]})
    with serving(folder, 0) as (port, cost):
        ready_ms, client = cost()[0], HTTPConnection("127.0.0.1", port)
        client.request("POST", f"/v2/models/{model}/infer", body)
        reply = client.getresponse()
        assert reply.status == 200, reply.read()
        reply.read()
        return cost()[0] - ready_ms, cost()[1]


def outputs(folder: Path, count: int) -> Cost:
    ports, steps = repeated(count, "float[1, 16] x{1}", ", "), repeated(count, "x{1} = Neg(x{0})")
    onnx.save(parsed(f"g (float[1, 16] x0) => ({ports}) {{ {steps} }}"), folder / "wide.onnx")
    return timed_request(folder, "wide")


def ensemble_steps(folder: Path, count: int) -> Cost:
    onnx.save(parsed("g (float[1, 16] x) => (float[1, 16] y) { y = Neg(x) }"), folder / "negate.onnx")
    step = 'step {{ model_name: "negate" model_version: -1 input_map {{ key: "x" value: "x{0}" }}'
    steps = repeated(count, step + ' output_map {{ key: "y" value: "x{1}" }} }}')
    tensor = "data_type: TYPE_FP32 dims: [1, 16]"
    ports = f'input {{ name: "x0" {tensor} }} output {{ name: "x{count}" {tensor} }}'
    (folder / "long").mkdir(exist_ok=True)
    (folder / "long/config.pbtxt").write_text(f'platform: "ensemble" {ports} ensemble_scheduling {{ {steps} }}')
    return timed_request(folder, "long")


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
    jobs = [
        ("Nodes to load", nodes, 8000),
        ("Values to load that are live at once", live_values, 10_000),
        ("Readers of one value to load", readers, 20_000),
        ("Models to load", models, 50),
        ("HTTP connections, with a request each", connections, 100),
        ("Outputs of one request", outputs, 5000),
        ("Steps of an ensemble to run", ensemble_steps, 2000),
        ("Rows of 16 floats to run", rows, 200_000),
        ("Elements of a SequenceMap to run", mapped_sequence, 10_000),
        ("Outputs of a dilated ConvTranspose to run", dilated_outputs, 1_000_000),
    ]
    table = [row(*job) for job in jobs if any(word in job[0] for word in sys.argv[1:] or [""])]
    print_table("Time in ms / memory in MB", ["Job", "Usual", "Ten times"], table)
