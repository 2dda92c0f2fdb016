"""Random steps, failures, deadlines, cancellations and reloads, against a simple model of what each client should see.

Set CAMEO_SEQUENCE_ROUNDS for a longer run.
"""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import numpy as np
import pytest

from serving import message_for, outputs_of, wait_until
from toy_models import GATE, ensemble, gated, through_gates

ROUNDS = int(os.environ.get("CAMEO_SEQUENCE_ROUNDS", "60"))
CLIENTS = 4
ENDLESS = 2**60


def recorder(edition):
    """Makes a model that returns its edition and then every x so far, from a cache that grows in place."""
    return f"""g (int64[1] x, int64[m] seen) => (int64[1] total, int64[k] seen_out, int64[j] record)
        <int64[1] edition = {{{edition}}}> {{
        seen_out = Concat<axis = 0>(seen, x)  record = Concat<axis = 0>(edition, seen_out)  total = Identity(x) }}"""


def add_models(repository):
    repository.add("gate", GATE).add("left", recorder(0)).add("right", recorder(0))
    names = list(through_gates(0))
    for member in ["left", "right"]:
        config = gated(member).replace('output_map { key: "total" value: "sum" }', SUM_AND_RECORD % member)
        repository.add(f"gated_{member}", config=config + RECORD % member)
    steps = [
        (f"gated_{member}", {name: name for name in names}, {"total": f"{member}_total", member: member})
        for member in ["left", "right"]
    ]
    outputs = RECORD % "left" + RECORD % "right"
    repository.add("both", config=ensemble(" ".join(names), "left_total right_total", steps, outputs))
    return repository


SUM_AND_RECORD = 'output_map { key: "total" value: "sum" } output_map { key: "record" value: "%s" }'
RECORD = ' output { name: "%s" data_type: TYPE_INT64 dims: -1 } '
REACHES = {
    "left": ["left"],
    "right": ["right"],
    "gated_left": ["left"],
    "gated_right": ["right"],
    "both": ["left", "right"],
}


@dataclass
class Step:
    model: str
    sequence: int
    x: int
    start: bool
    end: bool
    gates: dict

    def message(self):
        feeds = {"x": np.array([self.x])} if self.model in ["left", "right"] else through_gates(self.x, **self.gates)
        return message_for(
            self.model, feeds, sequence_id=self.sequence, sequence_start=self.start, sequence_end=self.end
        )


class Client:
    """Owns two sequence ids, and knows what each member has recorded for them."""

    def __init__(self, server, seed, number, editions):
        self.server, self.editions = server, editions
        self.random = random.Random(f"{seed} {number}")
        self.ids = [2 * number + 1, 2 * number + 2]
        self.records = {}  # By member and id: the edition, and then every x.
        self.answers = 0

    def make_step(self, models=tuple(REACHES), **gates):
        model = self.random.choice(models)
        if not gates and model not in ["left", "right"]:
            setting = self.random.choice(["early_trips", "late_trips"] * 2 + ["early_index", "late_index"])
            gates = {setting: 1 if "index" in setting else self.random.choice([0, 300, 5000])}
        start, end = self.random.random() < 0.25, self.random.random() < 0.08
        return Step(model, self.random.choice(self.ids), self.random.randrange(1000), start, end, gates)

    def should_succeed(self, step):
        is_live = step.start or all((member, step.sequence) in self.records for member in REACHES[step.model])
        return is_live and not any("index" in setting for setting in step.gates)

    def check(self, step, response, least_edition):
        """`response` is None for a step that failed."""
        assert (response is not None) == self.should_succeed(step), step
        for member in REACHES[step.model] if response else []:
            record = outputs_of(response)["record" if step.model == member else member].tolist()
            if step.start:
                assert least_edition <= record[0] <= self.editions.written
            key = (member, step.sequence)
            self.records[key] = [*(record[:1] if step.start else self.records[key]), step.x]
            assert record == self.records[key], step
            if step.end:
                del self.records[key]
            self.answers += 1

    def call(self):
        step, edition = self.make_step(), self.editions.served
        try:
            self.check(step, self.server.stub.ModelInfer(step.message()), edition)
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT, error
            self.check(step, None, edition)

    def stream(self):
        steps, edition = [self.make_step() for _ in range(self.random.randint(2, 12))], self.editions.served
        replies = self.server.stub.ModelStreamInfer(step.message() for step in steps)
        for step, reply in zip(steps, replies, strict=True):
            self.check(step, None if reply.error_message else reply.infer_response, edition)

    def endless_step(self):
        gate = self.random.choice(["early_trips", "late_trips"])
        return self.make_step(["gated_left", "gated_right", "both"], **{gate: ENDLESS})

    def pass_a_deadline(self):
        with pytest.raises(grpc.RpcError):
            self.server.stub.ModelInfer(self.endless_step().message(), timeout=self.random.uniform(0.002, 0.02))

    def cancel(self):
        call = self.server.stub.ModelInfer.future(self.endless_step().message())
        threading.Event().wait(self.random.uniform(0, 0.01))
        call.cancel()

    def abandon_a_stream(self):
        """Its first request never ends, so no step behind it is ever answered."""
        stuck = message_for("gate", {"x": np.array([0]), "trips": np.array([ENDLESS]), "index": np.array([0])})
        messages = [stuck, *(self.make_step().message() for _ in range(3))]
        call = self.server.stub.ModelStreamInfer(iter(messages))
        threading.Event().wait(self.random.uniform(0, 0.02))
        call.cancel()

    def reload(self):
        self.editions.advance(self.random.random() < 0.5)

    def run(self):
        actions = [self.call, self.stream, self.pass_a_deadline, self.cancel, self.abandon_a_stream, self.reload]
        for action in self.random.choices(actions, [6, 6, 1, 1, 1, 1], k=ROUNDS):
            action()


class Editions:
    """Replaces the members, by a new version or by a new file in the same version."""

    def __init__(self, server, repository):
        self.server, self.repository, self.lock = server, repository, threading.Lock()
        self.written = self.served = 0
        self.version = 1

    def advance(self, is_new_version):
        with self.lock:
            self.written += 1
            self.version += is_new_version
            for member in ["left", "right"]:
                self.repository.add(member, recorder(self.written), version=self.version)
                self.server.grpc.load_model(member)
            self.served = self.written


@pytest.mark.parametrize(("seed", "threads"), [(1, 1), (2, 2), (3, 4)])
def test_every_client_sees_what_the_model_of_it_says(serve, repository, seed, threads):
    flags = ["--model-control-mode=explicit", "--load-model=*", f"--threads={threads}", "--sequence-idle-secs=3600"]
    server = serve(add_models(repository), *flags)
    editions = Editions(server, repository)
    clients = [Client(server, seed, number, editions) for number in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(Client.run, clients))
    assert all(client.answers > ROUNDS for client in clients) and editions.served > 0
    live = sum(len(client.records) for client in clients)
    wait_until(lambda: server.metric("cameo_sequences") == live)
