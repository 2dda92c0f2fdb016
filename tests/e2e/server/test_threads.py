"""Everything at once, for ThreadSanitizer. It goes over HTTP, since the locks in gRPC's library are hidden."""

import contextlib
import itertools
import json
import time

import pytest

import toy_generators as toys
from serving import json_input, post, under_load, wait_until
from toy_models import COUNT, TOTAL, times

ENSEMBLE = """platform: "ensemble"
    input {name: "x" data_type: TYPE_FP32 dims: -1} output {name: "y" data_type: TYPE_FP32 dims: -1}
    ensemble_scheduling {
      step { model_name: "double" model_version: -1 input_map {key: "x" value: "x"} output_map {key: "y" value: "z"} }
      step { model_name: "double" model_version: -1 input_map {key: "x" value: "z"} output_map {key: "y" value: "y"} }
    }"""


@pytest.mark.parametrize(
    "flags",
    [
        ["--model-control-mode=explicit", "--load-model=*"],
        ["--model-control-mode=poll", "--repository-poll-secs=0.05"],
        ["--load-on-demand"],
    ],
    ids=["explicit", "poll", "on demand"],
)
def test_requests_sequences_and_reloads_at_once(serve, repository, flags):
    repository.add("double", times(2)).add("total", TOTAL).add("count", COUNT)
    repository.write("twice/config.pbtxt", ENSEMBLE)
    server, numbers = serve(repository, "--threads=3", "--memory-limit=2GiB", *flags), itertools.count(1)

    def infer(model, data, **more):
        reply = server.call("POST", f"/v2/models/{model}/infer", json_input(data, **more))
        assert reply.status == 200, reply.body
        return reply.json["outputs"][0]["data"]

    def requests():
        number = next(numbers)
        assert infer("double", [number]) == [2 * number]
        assert infer("twice", [number]) == [4 * number]
        assert infer("count", [300], datatype="INT64") == [300]

    def sequence():
        number = next(numbers)
        for step in range(3):
            place = {"sequence_id": number, "sequence_start": step == 0, "sequence_end": step == 2}
            assert infer("total", [1], datatype="INT64", parameters=place) == [10 * (step + 1)]

    def abandon():
        """An endless request is preempted or lends its thread, until its client leaves and it is stopped."""
        with server.connect() as connection:
            connection.sendall(post("/v2/models/count/infer", json.dumps(json_input([2**60], datatype="INT64"))))
            time.sleep(0.1)

    def watch():
        assert server.call("POST", "/v2/repository/index").status == 200
        assert server.call("GET", "/v2/models/stats").status == 200
        assert server.call("GET", "/metrics", port="metrics_port").status == 200

    def reload():
        for name, graph in [("double", times(2)), ("total", TOTAL)]:
            repository.add(name, graph)
            if "--load-model=*" in flags:
                assert server.call("POST", f"/v2/repository/models/{name}/load").status == 200
        time.sleep(0.2)

    with contextlib.ExitStack() as stack:
        loads = [(requests, 4), (sequence, 3), (abandon, 2), (watch, 1)]
        results = [stack.enter_context(under_load(*load)) for load in loads]
        wait_until(lambda: all(results))  # a first load is refused if its file changes meanwhile
        for _ in range(10):
            reload()
    wait_until(lambda: server.metric("cameo_running_batches") == 0)
    assert server.metric("nv_inference_request_failure", model="count", reason="CANCELED") > 0


def test_generations_that_wait_for_memory_and_are_abandoned(serve, tmp_path):
    # A limit this low gives the models a fixed room whatever a sanitizer adds, and the room holds about four replies.
    models = [toys.decoder(tmp_path / name, values=8192) for name in ["first", "second"]]
    server, numbers = serve(*models, "--threads=3", "--memory-limit=16MiB"), itertools.count()

    def request(**settings):
        number = next(numbers)
        return {"model": models[number % 2].name, "prompt": "ab" * (number % 5 + 1), "max_tokens": 8} | settings

    def complete():
        body = request(n=2)
        reply = server.call("POST", "/v1/completions", body)
        # The request itself may find no room to arrive in, but it must not be given up once it has a model.
        assert reply.status == 200 or (reply.status == 429 and b"model '" not in reply.body), reply.body
        for choice in reply.json.get("choices", []):
            assert choice["text"] == toys.reply(toys.encode(body["prompt"]), 8)

    def abandon():
        with server.connect() as connection:
            connection.sendall(post("/v1/completions", json.dumps(request(stream=True, max_tokens=50))))
            time.sleep(0.05)

    with under_load(complete, 5), under_load(abandon, 2):
        wait_until(lambda: server.metric("cameo_generated_tokens_total") > 500)
    wait_until(lambda: server.metric("cameo_running_batches") == 0)
