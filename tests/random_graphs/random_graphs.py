"""Seeded random graphs: the optimized cpu path against the reference, and for some the reference against ONNX Runtime.

    PYTHONPATH=tests/conformance python tests/random_graphs/random_graphs.py FIRST_SEED COUNT

Each graph that fails is shrunk and printed.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import onnx_cases
import rounding  # noqa: F401 (it adds to the motifs)
from motifs import MOTIFS
from sketch import FLOAT, OPSET, Sketch, Unfit

TOLERANCE = 2e-4  # plus as much of each output's largest value; an exact output gets none
PEER_EVERY = 4


@dataclass(frozen=True)
class Case:
    seed: int
    sketch: Sketch
    outputs: tuple[str, ...]
    cuts: frozenset[str] = frozenset()  # values that are fed instead of computed

    def model(self):
        """Returns the model, with only the nodes that the outputs need."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.sketch.nodes):
            if (needed - self.cuts) & set(node.output):
                nodes.insert(0, node)
                needed |= names_read(node)
        cuts = [self.sketch.values[name] for name in sorted(self.cuts)]
        ports = self.sketch.ports + [helper.make_tensor_value_info(v.name, v.kind, v.shape) for v in cuts]
        graph = helper.make_graph(
            nodes,
            f"seed{self.seed}",
            [port for port in ports if port.name in needed],
            [helper.make_tensor_value_info(name, self.sketch.values[name].kind, None) for name in self.outputs],
            [tensor for name, tensor in self.sketch.constants.items() if name in needed],
        )
        opsets = [helper.make_opsetid(*entry) for entry in [("", OPSET), ("ai.onnx.ml", 3), ("com.microsoft", 1)]]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def write(self, folder):
        model, data_sets = self.model(), []
        inputs = [self.sketch.values[port.name] for port in model.graph.input]
        for number in range(2):
            numbers = [np.random.default_rng([self.seed, number, int(value.name[1:])]) for value in inputs]
            feeds = {v.name: self.sketch.feed(v, own) for v, own in zip(inputs, numbers, strict=True)}
            is_judged = number == 0 and self.seed % PEER_EVERY == 0 and self.is_safe_for_peer()
            data_sets.append((list(feeds.values()), peer_outputs(model, feeds) if is_judged else []))
        return onnx_cases.write(folder, model, data_sets)

    def is_safe_for_peer(self):
        """ONNX Runtime gets empty tensors wrong in several ways, one of which is a crash."""
        return self.sketch.suits_peer and all(value.size for value in self.sketch.values.values())

    def smaller(self):
        """Makes smaller cases: this one with only one output, or with one more value fed instead of computed."""
        made = [node.output[0] for node in self.model().graph.node if len(node.output) == 1]
        floats = [name for name in made if self.sketch.values[name].kind == FLOAT]
        yield from (replace(self, outputs=(name,)) for name in floats if self.outputs != (name,))
        yield from (replace(self, cuts=self.cuts | {name}) for name in reversed(floats) if name not in self.outputs)


def names_read(node):
    inner = (inner for attribute in node.attribute for inner in attribute.g.node)
    return set(node.input).union(*map(names_read, inner))


def generate(seed):
    g, results = Sketch(seed), []
    for _ in range(g.randint(1, 8)):
        for _attempt in range(20):
            pool = list(g.pool)
            try:
                results.append(g.choice(MOTIFS)(g))
            except Unfit:
                g.pool = pool
            else:
                g.pool.append(results[-1])
                break
    read = set().union(*map(names_read, g.nodes))
    outputs = [value for value in results if value.name not in read] + [v for v in g.pool if g.chance(0.08)]
    return Case(seed, g, tuple(dict.fromkeys(value.name for value in outputs or results)))


def peer_outputs(model, feeds):
    """Returns ONNX Runtime's outputs, or None if it cannot run the graph."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    with contextlib.suppress(errors.NotImplemented, errors.Fail):
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return []


def failures(runner, cases):
    """Returns the cases that fail, each with its verdict."""
    with tempfile.TemporaryDirectory() as home:
        folders = [case.write(Path(home, str(number))) for number, case in enumerate(cases)]
        return [(cases[int(name)], verdict) for name, verdict in onnx_cases.run(runner, folders, TOLERANCE).items()]


def shrunk(runner, case, verdict):
    while found := failures(runner, list(case.smaller())):
        smallest = min(found, key=lambda failure: len(failure[0].model().graph.node))
        if len(smallest[0].model().graph.node) >= len(case.model().graph.node):
            break
        case, verdict = smallest
    return f"seed {case.seed}: {verdict}\n{onnx.printer.to_text(case.model().graph)}"


def reports(runner, seeds):
    """A small form of each graph that fails."""
    for first in range(0, len(seeds), 250):
        for failure in failures(runner, [generate(seed) for seed in seeds[first : first + 250]]):
            yield shrunk(runner, *failure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--runner", type=Path, default=Path(__file__).parents[2] / "build/bin/compare_paths")
    arguments = parser.parse_args()
    failed = 0
    for report in reports(arguments.runner, range(arguments.first_seed, arguments.first_seed + arguments.count)):
        print(report, flush=True)
        failed += 1
    print(f"{failed} of {arguments.count} graphs failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
