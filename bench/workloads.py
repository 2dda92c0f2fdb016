"""Defines the served workloads for any engine. Run as a program, it times a peer on one of them, in process."""

import argparse
import itertools
import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from models import Feeds, obtain
from peer import Run, onnxruntime_loader

CORES = len(os.sched_getaffinity(0))
BATCH = 8
SEQUENCES, PROMPT, STEPS = 8, 32, 64

Tokens = NDArray[np.int64]
T = TypeVar("T")


def padded(rows: Sequence[Tokens]) -> Feeds:
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for target, row in zip(ids, rows, strict=True):
        target[: len(row)] = row
    return {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def texts() -> list[Tokens]:
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(np.log(24), 0.7, 256).round(), 4, 128).astype(int)
    return [random.integers(1000, 30000, [length]) for length in lengths.tolist()]


def text_rate(jobs: Sequence[T], run: Callable[[T], object], clients: int, seconds: float) -> float:
    """Returns texts a second. `jobs` holds every text once, and is run a whole number of times."""
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(run, jobs[: 2 * clients]))
        start = time.perf_counter()
        list(pool.map(run, jobs))
        passes = max(1, round(seconds / (time.perf_counter() - start)))
        start = time.perf_counter()
        list(pool.map(run, itertools.chain(*[jobs] * passes)))
        return passes * len(texts()) / (time.perf_counter() - start)


def prompts() -> Tokens:
    return np.random.default_rng(0).integers(100, 20000, (SEQUENCES, PROMPT))


def generate(prompt: Tokens, step: Callable[[Feeds], NDArray[Any]], steps: int = STEPS) -> Tokens:
    """Decodes each row greedily. `step` returns the logits, and keeps the KV cache."""
    ids, seen, chosen = prompt, 0, []
    for _ in range(1 + steps):
        positions = np.tile(np.arange(seen, seen + ids.shape[1]), (len(ids), 1))
        seen += ids.shape[1]
        logits = step(
            {"input_ids": ids, "attention_mask": np.ones((len(ids), seen), np.int64), "position_ids": positions}
        )
        ids = logits[:, -1].argmax(1, keepdims=True)
        chosen.append(ids)
    return np.hstack(chosen)


def passing_the_cache(run: Run, rows: int) -> Callable[[Feeds], NDArray[Any]]:
    sample = np.load(obtain("smollm2") / "inputs.npz")
    _, heads, _, width = sample["past_key_values.0.key"].shape
    cache = {name: np.zeros((rows, heads, 0, width), np.float32) for name in sample if name.startswith("past")}

    def step(feeds: Feeds) -> NDArray[Any]:
        outputs = run(feeds | cache)
        cache.update({name: outputs[name.replace("past_key_values", "present")] for name in cache})
        return np.asarray(outputs["logits"])

    return step


def step_rate(groups: Sequence[Tokens], decode: Callable[[Tokens, int], object]) -> float:
    """Returns steps a second, with all groups of prompts running at once. The time includes the prompts."""
    with ThreadPoolExecutor(len(groups)) as pool:
        list(pool.map(decode, groups, itertools.repeat(2)))
        start = time.perf_counter()
        list(pool.map(decode, groups, itertools.repeat(STEPS)))
        return STEPS * sum(map(len, groups)) / (time.perf_counter() - start)


def onnxruntime_streams(model: Path, streams: int) -> Run:
    return onnxruntime_loader()(model, CORES // streams)


def openvino_streams(model: Path, streams: int) -> Run:
    import openvino

    settings = {"NUM_STREAMS": streams, "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": CORES}
    compiled = openvino.Core().compile_model(model, "CPU", settings | {"ENABLE_HYPER_THREADING": True})
    own = threading.local()

    def run(feeds: Feeds) -> Any:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        own.request.start_async(feeds, share_inputs=True)
        own.request.wait()
        return own.request.results

    return run


# Each loader prepares a model for a given number of threads to call at once, with the cores divided among them.
LOADERS = {"ONNX Runtime": onnxruntime_streams, "OpenVINO": openvino_streams}


def time_peer(peer: str, workload: str, seconds: float) -> dict[str, float]:
    """Returns the peer's rate in each way of serving."""
    rates = {}
    for streams, ways in [(1, {"one at a time": 1, f"batches of {BATCH}": BATCH}), (CORES, {"a stream per core": 1})]:
        run = LOADERS[peer](obtain(workload) / "model.onnx", streams)
        for way, rows in ways.items():
            rates[way] = time_way(run, workload, streams, rows, seconds)
    return rates


def time_way(run: Run, workload: str, streams: int, rows: int, seconds: float) -> float:
    if workload == "minilm":
        all_texts = texts()
        return text_rate(
            [padded(all_texts[i : i + rows]) for i in range(0, len(all_texts), rows)], run, streams, seconds
        )
    # The sequences that would wait their turn are left out, since they do not change the rate.
    groups = np.split(prompts(), SEQUENCES // rows)[:streams]
    return step_rate(groups, lambda group, steps: generate(group, passing_the_cache(run, rows), steps))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=LOADERS)
    parser.add_argument("workload", choices=["minilm", "smollm2"])
    parser.add_argument("seconds", type=float)
    print(json.dumps(time_peer(**vars(parser.parse_args()))))
