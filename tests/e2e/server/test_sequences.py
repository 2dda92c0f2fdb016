"""State that the server keeps between the requests of a sequence."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from serving import floats, message_for, outputs_of, refused, wait_until
from toy_models import DECODER, DECODER_WEIGHTS, TOTAL, heavy

CACHES = {f"past_key_values.0.{part}": f"present.0.{part}" for part in ["key", "value"]}
PATIENT = "max_sequence_idle_microseconds: 60000000"
EXPLICIT = ["--model-control-mode=explicit", "--load-model=*"]


def add(server, index, sequence, model="total", **options):
    """Adds 1, 10 or 100 to the sequence's total, and returns it."""
    return server.infer(model, {"x": np.array([index])}, sequence_id=sequence, **options)["y"].item()


def decode_by_hand(server, steps):
    caches = {name: np.zeros((1, 2, 0, 16), np.float32) for name in CACHES}
    for ids in steps:
        outputs = server.infer("decoder", {"input_ids": ids} | caches)
        caches = {name: outputs[output] for name, output in CACHES.items()}
        yield outputs


def test_a_kept_cache_gives_the_bits_of_one_passed_by_hand(server):
    def compare(seed):
        random = np.random.default_rng(seed)
        # Enough steps to outgrow the cache's first allocation.
        steps = [random.integers(0, 50, (1, 1 + 3 * seed)), *random.integers(0, 50, (70, 1, 1))]
        for number, (ids, expected) in enumerate(zip(steps, decode_by_hand(server, steps), strict=True)):
            if number % 20 == 10:
                with refused("INVALID_ARGUMENT"):
                    server.infer("decoder", {"input_ids": ids + 50}, sequence_id=seed)
            wanted = ["logits", *CACHES.values()] if number % 30 == 5 else None
            place = {"sequence_id": seed, "sequence_start": number == 0, "sequence_end": number == len(steps) - 1}
            outputs = server.infer("decoder", {"input_ids": ids}, outputs=wanted, **place)
            assert list(outputs) == (wanted or ["logits"])
            for name, output in outputs.items():
                np.testing.assert_array_equal(output, expected[name])

    with ThreadPoolExecutor() as pool:
        list(pool.map(compare, [1, 2, 3, 4]))
    assert server.metric("cameo_sequences", model="decoder") == 0


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_life_of_a_sequence(server, protocol):
    with refused("INVALID_ARGUMENT" if protocol == "grpc" else 400, "START"):
        add(server, 0, "a", protocol=protocol)
    assert add(server, 0, "a", protocol=protocol, sequence_start=True) == 1
    assert add(server, 2, "b", protocol=protocol, sequence_start=True, sequence_end=True) == 100
    for flags in [{}, {"sequence_start": True}, {"sequence_end": True}]:
        with refused("INVALID_ARGUMENT"):
            add(server, 3, "a", **flags)
    assert add(server, 1, "a", protocol=protocol) == 11
    assert add(server, 1, "a", protocol=protocol, sequence_start=True) == 10
    assert add(server, 0, "a", protocol=protocol, sequence_end=True) == 11
    with refused("INVALID_ARGUMENT", "START"):
        add(server, 0, "a")


def test_without_an_id_state_is_an_ordinary_input(server):
    outputs = server.infer("total", {"x": np.array([0]), "state": floats(5)})
    assert {name: value.item() for name, value in outputs.items()} == {"y": 6, "stateN": 6}
    with refused("INVALID_ARGUMENT", "state"):
        server.infer("total", {"x": np.array([0])})


def test_steps_sent_without_waiting_run_in_order(server):
    steps = [
        message_for("total", {"x": np.array([i % 4])}, sequence_id=9, sequence_start=i == 0, sequence_end=i == 40)
        for i in range(41)
    ]
    replies = server.stub.ModelStreamInfer(iter(steps))
    totals = [outputs_of(reply.infer_response)["y"].item() for reply in replies if not reply.error_message]
    assert totals == np.cumsum([1, 10, 100] * 10 + [1]).tolist()


def test_state_may_become_empty(serve, repository):
    graph = """g (float[n] x, float[m] rest) => (float[f] frames, float[k] left)
        <int64[1] zero = {0}, int64[1] four = {4}, int64[1] end = {1000}> {
        all = Concat<axis = 0>(rest, x)  count = Shape(all)  odd = Mod(count, four)  whole = Sub(count, odd)
        frames = Slice(all, zero, whole)  left = Slice(all, whole, end) }"""
    state = 'sequence_batching { %s state { input_name: "rest" output_name: "left" data_type: TYPE_FP32 dims: -1 %s } }'
    repository.add("declared", graph, config=state % (PATIENT, "initial_state { data_type: TYPE_FP32 dims: 0 }"))
    server = serve(repository.add("implied", graph, config=state % (PATIENT, "")))
    for model in ["declared", "implied"]:
        steps = [floats(1, 2, 3, 4, 5, 6), floats(7, 8), floats(9, 10, 11, 12)]
        seen = [server.infer(model, {"x": x}, sequence_id=1, sequence_start=x is steps[0])["frames"] for x in steps]
        assert [frames.tolist() for frames in seen] == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]


def test_a_merged_decoder_keeps_the_cache_that_its_second_branch_only_reads(serve, repository):
    graph = """
    g (float[1, 1, n, 1] x, float[b, 1, m, 1] "past_key_values.0.encoder.key", bool[1] use_cache_branch)
      => (float[1, 1, k, 1] y, float[b, 1, k, 1] "present.0.encoder.key") {
        y, "present.0.encoder.key" = If(use_cache_branch) <
          then_branch = cached () => (read, nothing) {
            read = Identity("past_key_values.0.encoder.key")  nothing = Constant<value = float[0, 1, 1, 1] {}>() },
          else_branch = first () => (same, kept) { same = Identity(x)  kept = Identity(x) }> }"""
    server = serve(repository.add("m", graph))

    def step(x, is_cached, **flags):
        feeds = {"x": floats(*x).reshape(1, 1, -1, 1), "use_cache_branch": np.array([is_cached])}
        return server.infer("m", feeds, sequence_id=1, **flags)["y"].ravel().tolist()

    with refused("INVALID_ARGUMENT", "set it to false in the first step"):
        step([1, 2], True, sequence_start=True)
    assert [step([1, 2], False, sequence_start=True), step([3], True), step([4], True)] == [[1, 2]] * 3


@pytest.mark.parametrize(
    "config", ["max_batch_size: 0 dynamic_batching {}", 'input { name: "image" } sequence_batching {}']
)
def test_under_a_config_a_name_alone_is_not_state(serve, repository, config):
    graph = "g (float[1] image) => (float[1] image_out) { image_out = Neg(image) }"
    server = serve(repository.add("m", graph, config=config))
    assert not server.http.get_model_config("m")["input"][0]["optional"]
    flags = {"sequence_id": 1, "sequence_start": "sequence_batching" in config}
    assert server.infer("m", {"image": floats(2)}, **flags)["image_out"] == -2
    with refused("INVALID_ARGUMENT", "'image' is missing"):
        server.infer("m", {}, **flags)


def test_sequence_batching_keeps_the_state_that_a_config_leaves_out(serve, repository):
    server = serve(repository.add("total", TOTAL, config=f"sequence_batching {{ {PATIENT} }}"))
    assert [add(server, 0, 1, sequence_start=True), add(server, 1, 1)] == [1, 11]


def test_state_and_controls_from_a_config(serve, repository):
    graph = """g (float[n, 1] x, float[n, 1] before, int32[n, 1] first, float[n, 1] last, uint64[n, 1] who)
        => (float[n, 1] after, int32[n, 1] was_first, float[n, 1] was_last, uint64[n, 1] was_who) {
        after = Add(before, x)  was_first = Identity(first)  was_last = Identity(last)  was_who = Identity(who) }"""
    config = """
        max_batch_size: 4
        input { name: "x" data_type: TYPE_FP32 dims: 1 }
        output [{ name: "after" }, { name: "was_first" }, { name: "was_last" }, { name: "was_who" }]
        sequence_batching {
          max_sequence_idle_microseconds: 60000000  oldest { max_candidate_sequences: 4 }
          control_input [
            { name: "first" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } },
            { name: "last" control { kind: CONTROL_SEQUENCE_END fp32_false_true: [-1, 2] } },
            { name: "who" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } } ]
          state { input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: 1
                  initial_state { name: "seed" data_type: TYPE_FP32 dims: 1 data_file: "seed" } } }"""
    server = serve(repository.add("m", graph, config=config).write("m/initial_state/seed", floats(100).tobytes()))
    assert [tensor["name"] for tensor in server.http.get_model_metadata("m")["inputs"]] == ["x"]
    for flag, expected in [("sequence_start", [101, 1, -1, 7]), ("sequence_end", [102, 0, 2, 7])]:
        outputs = server.infer("m", {"x": floats([1])}, sequence_id=7, **{flag: True})
        assert [value.item() for value in outputs.values()] == expected
    with refused("INVALID_ARGUMENT", "sequence_id"):
        server.infer("m", {"x": floats([1])})
    with refused("INVALID_ARGUMENT", "batch size of 1"):
        server.infer("m", {"x": floats([1], [2])}, sequence_id=7, sequence_start=True)


def test_an_idle_sequence_expires(serve, repository):
    server = serve(repository.add("total", TOTAL), "--sequence-idle-secs=0.05")
    add(server, 0, 1, sequence_start=True)
    wait_until(lambda: server.metric("cameo_sequences") == 0)
    with refused("INVALID_ARGUMENT", "idle"):
        add(server, 0, 1)


def test_a_sequence_stays_on_its_version_when_that_is_replaced(serve, repository):
    server = serve(repository.add("total", TOTAL), "--model-control-mode=explicit", "--load-model=total")
    add(server, 0, 1, sequence_start=True)
    repository.add("total", TOTAL.replace("{1, 10, 100}", "{2, 20, 200}"), version=2)
    server.grpc.load_model("total")
    assert (add(server, 0, 1), add(server, 0, 2, sequence_start=True)) == (2, 2)
    assert [server.metric("cameo_sequences", version=version) for version in [1, 2]] == [1, 1]

    repository.add("total", TOTAL, version=2)
    server.grpc.load_model("total")
    assert server.metric("cameo_sequences") == 2
    server.grpc.unload_model("total")
    server.grpc.load_model("total")
    assert server.metric("cameo_sequences") == 0


@pytest.mark.parametrize("policy", ["latest { num_versions: 1 }", "all {}"])
@pytest.mark.parametrize("named", ["", "2"])
def test_an_id_that_starts_again_leaves_its_old_sequence_behind(serve, repository, policy, named):
    config = f"version_policy {{ {policy} }} sequence_batching {{ {PATIENT} }}"
    server = serve(repository.add("total", TOTAL, config=config), *EXPLICIT)
    add(server, 0, 1, sequence_start=True)
    repository.add("total", TOTAL, version=2)
    server.grpc.load_model("total")
    with refused("INVALID_ARGUMENT"):
        add(server, 3, 1, sequence_start=True, model_version=named)
    assert add(server, 0, 1) == 2
    assert add(server, 1, 1, sequence_start=True, sequence_end=True, model_version=named) == 10
    with refused("INVALID_ARGUMENT", "START"):
        add(server, 0, 1)


def test_one_id_may_live_on_two_versions_that_are_served(serve, repository):
    config = f"version_policy {{ all {{}} }} sequence_batching {{ {PATIENT} }}"
    server = serve(repository.add("total", TOTAL, config=config).add("total", TOTAL, version=2))
    for version, index in [("1", 0), ("2", 1)]:
        add(server, index, 1, sequence_start=True, model_version=version)
    assert [add(server, 2, 1, model_version=version) for version in ["1", "2", ""]] == [101, 110, 210]


def test_a_model_is_not_evicted_while_a_replaced_version_has_sequences(serve, repository):
    repository.add("total", TOTAL).add("first", *heavy(6000)).add("second", *heavy(6000))
    server = serve(repository, "--model-control-mode=explicit", "--load-on-demand", "--memory-limit=88MiB")
    add(server, 0, 1, sequence_start=True)
    repository.add("total", TOTAL, version=2)
    server.grpc.load_model("total")
    for model in ["first", "second"]:
        server.infer(model, {"x": np.ones((1, 1024), np.float32)})
    assert "evicted" in server.log
    assert add(server, 0, 1) == 2


def test_state_counts_against_the_memory_limit(serve, repository):
    server = serve(repository.add("decoder", DECODER, DECODER_WEIGHTS), "--memory-limit=8MiB")

    def step(sequence, **flags):
        server.infer("decoder", {"input_ids": np.ones((1, 256), np.int64)}, sequence_id=sequence, **flags)

    with refused("RESOURCE_EXHAUSTED"):
        for sequence in range(1, 200):  # each holds about 100 KB
            step(sequence, sequence_start=True)
    assert 20 < server.metric("cameo_sequences") == sequence - 1


def test_a_cache_grows_in_place(serve, repository):
    graph = """g (int64[1, n] x, float[1, p, 4096] past) => (int64[1, n] y, float[1, q, 4096] present) {
        y = Identity(x)  entries = Gather(table, x)  present = Concat<axis = 1>(past, entries) }"""
    # 32 MiB of entries lie in 48 MiB, so there is no room for a copy.
    server = serve(repository.add("m", graph, {"table": (1, 4096)}), "--memory-limit=124MiB")
    server.infer("m", {"x": np.zeros((1, 2048), np.int64)}, sequence_id=1, sequence_start=True)
    for _ in range(3):
        server.infer("m", {"x": np.zeros((1, 1), np.int64)}, sequence_id=1)
    assert 48 << 20 <= server.metric("cameo_memory_in_use_bytes") < 50 << 20
