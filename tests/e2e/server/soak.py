"""Sends a server twice the requests that it can answer, among sequences, cancellations, bad requests and reloads.

Every answer is checked, and every request must get one or a refusal. A machine's speed drifts, so the peak is measured
again before each spell of overload.
"""

import argparse
import itertools
import random
import sys
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from serving import PATIENCE, Server, floats, json_input, message_for, outputs_of, refused
from toy_models import COUNT, FOREVER, TOTAL, Repository, serialized, times

# This model does much work on few bytes, so that the client is not the bottleneck.
WORK = """g (int64[n] x) => (float[n] y) <int64[1] last = {1}> {
    rows = Gather(table, x)  product = MatMul(rows, w)  bent = Tanh(product)  y = ReduceSum<keepdims = 0>(bent, last)
}"""
WORKERS = {f"work{width}": {"table": (50, 1024), "w": (1024, width)} for width in (2048, 4096)}

SPELL = 20  # The overload lasts this many seconds, after a tenth as long at the peak rate.


@dataclass
class Report:
    peak_rates: list[float] = field(default_factory=list)
    overloaded_seconds: float = 0
    answered: int = 0
    side_rounds: int = 0
    refusal_ms: list[float] = field(default_factory=list)
    memory: list[int] = field(default_factory=list)  # This gets a sample each second.


def jobs():
    """Requests of many lengths, each with its answer."""
    numbers = np.random.default_rng(0)
    for name, weights in WORKERS.items():
        oracle = ReferenceEvaluator(onnx.load_from_string(serialized(WORK, weights)))
        (by_row,) = oracle.run(None, {"x": np.arange(50)})
        for length in numbers.integers(1, 400, 16):
            x = numbers.integers(0, 50, length)
            yield message_for(name, {"x": x}), by_row[x]


def check(reply, expected):
    np.testing.assert_allclose(outputs_of(reply)["y"], expected, atol=1e-2)


def peak_rate(server, work, seconds):
    calls, done, start = deque(), 0, time.monotonic()
    while time.monotonic() < start + seconds:
        message, expected = next(work)
        calls.append((server.stub.ModelInfer.future(message), expected))
        if len(calls) > 16:
            call, expected = calls.popleft()
            check(call.result(), expected)
            done += 1
    for call, expected in calls:
        check(call.result(), expected)
    return (done + len(calls)) / (time.monotonic() - start)


def overload(server, work, seconds, report):
    def settle(call, expected, sent, ended):
        if call.code() == grpc.StatusCode.UNAVAILABLE and "--max-queue-size" in call.details():
            report.refusal_ms.append(1e3 * (min(ended, default=time.monotonic()) - sent))
        else:
            check(call.result(), expected)
            report.answered += 1

    calls, start, rate = deque(), time.monotonic(), 2 * report.peak_rates[-1]
    for number in range(int(rate * seconds)):
        time.sleep(max(0, start + number / rate - time.monotonic()))
        (message, expected), sent, ended = next(work), time.monotonic(), []
        call = server.stub.ModelInfer.future(message, timeout=PATIENCE)
        call.add_done_callback(lambda _, ended=ended: ended.append(time.monotonic()))
        calls.append((call, expected, sent, ended))
        while calls and calls[0][0].done():
            settle(*calls.popleft())
        if report.overloaded_seconds + sent - start > len(report.memory):
            report.memory.append(server.memory())
    for rest in calls:
        settle(*rest)
    report.overloaded_seconds += time.monotonic() - start


def meanwhile(server, repository, is_over, report):
    while not is_over.is_set():
        number = report.side_rounds = report.side_rounds + 1
        for step in range(3):
            place = {"sequence_id": number, "sequence_start": step == 0, "sequence_end": step == 2}
            assert server.infer("total", {"x": np.array([1])}, **place)["y"] == 10 * (step + 1)
        endless = server.start("count", FOREVER)
        with refused("INVALID_ARGUMENT"):
            server.infer("total", {"x": np.array([3])}, sequence_id="bad", sequence_start=True, sequence_end=True)
        assert endless.cancel()
        assert server.call("POST", "/v2/models/times/infer", b'{"inputs": [').status == 400
        repository.add("times", times(number))
        server.grpc.load_model("times")
        assert server.infer("times", {"x": floats(1)})["y"] == number
        assert server.call("POST", "/v2/models/times/infer", json_input([2])).json["outputs"][0]["data"] == [2 * number]
        time.sleep(0.5)


def soak(cameo, folder, seconds):
    repository = Repository(folder / "models").add("total", TOTAL).add("count", COUNT).add("times", times(1))
    for name, weights in WORKERS.items():
        repository.add(name, WORK, weights)
    all_jobs = list(jobs())
    work = itertools.cycle(random.Random(0).sample(all_jobs, len(all_jobs)))
    flags = ["--model-control-mode=explicit", "--load-model=*", "--max-queue-size=32", "--log-warning=false"]
    server = Server(cameo, folder / "log", repository, *flags)
    try:
        report, is_over, spell = Report(), threading.Event(), min(SPELL, seconds)
        with ThreadPoolExecutor(1) as pool:
            side = pool.submit(meanwhile, server, repository, is_over, report)
            try:
                while report.overloaded_seconds < seconds and not side.done():
                    report.peak_rates.append(peak_rate(server, work, spell / 10))
                    overload(server, work, spell, report)
            finally:
                is_over.set()
            side.result()
        return report
    finally:
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=1200)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        report = soak(Path(__file__).parents[3] / "build/bin/cameo", Path(folder), seconds)
    peak = np.mean(report.peak_rates)
    share = report.answered / report.overloaded_seconds / peak
    _, early, _, late = (np.median(quarter) / 1e6 for quarter in np.array_split(report.memory, 4))
    print(f"{report.answered} answers, at {share:.0%} of the peak of {peak:.0f} a second")
    print(f"{len(report.refusal_ms)} refusals, with a p99 of {np.percentile(report.refusal_ms, 99):.1f} ms")
    print(f"{report.side_rounds} rounds of sequences, cancellations, bad requests and reloads")
    print(f"Median memory: {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
    return int(share < 0.9 or late > 1.1 * early)


if __name__ == "__main__":
    sys.exit(main())
