"""Long runs and loads can be stopped inside a step, and never hold up a short request."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from serving import PATIENCE, floats, message_for, outputs_of, refused, wait_until
from toy_models import COUNT, FOREVER, times

EXPLICIT = ["--model-control-mode=explicit"]
POLL = ["--model-control-mode=poll", "--repository-poll-secs=0.05"]
TREES = 20_000


def numbers(values):
    return ", ".join(map(str, values))


def stumps():
    """The attributes of a forest in which each tree has one test."""
    trees = range(TREES)
    modes = numbers(['"BRANCH_LEQ", "LEAF", "LEAF"'] * TREES)
    return f"""n_targets = 1, nodes_treeids = [{numbers(np.repeat(trees, 3))}], nodes_modes = [{modes}],
        nodes_nodeids = [{numbers([0, 1, 2] * TREES)}], nodes_featureids = [{numbers([0] * 3 * TREES)}],
        nodes_values = [{numbers([0.5] * 3 * TREES)}], nodes_truenodeids = [{numbers([1, 0, 0] * TREES)}],
        nodes_falsenodeids = [{numbers([2, 0, 0] * TREES)}], target_treeids = [{numbers(np.repeat(trees, 2))}],
        target_nodeids = [{numbers([1, 2] * TREES)}], target_ids = [{numbers([0] * 2 * TREES)}],
        target_weights = [{numbers([1.0] * 2 * TREES)}]"""


def filled(name, value, kind="float"):
    return f"{name} = ConstantOfShape<value = {kind}[1] {{{value}}}>(x)"


# Each model takes a shape, and spends ten seconds or far more in one step.
LONG_STEPS = {
    "product": (f"{filled('a', 1)}  z = MatMul(a, a)", [9000, 9000]),
    "product_of_doubles": (f"{filled('a', 1, 'double')}  z = MatMul(a, a)", [3000, 3000]),
    "suppression": (
        f"""{filled("flat", 0)}  boxes = Unsqueeze(flat, zero)  all = Transpose<perm = [0, 2, 1]>(boxes)
        scores = Gather<axis = 1>(all, zero)  z = NonMaxSuppression(boxes, scores, many)""",
        [1_000_000, 4],
    ),
    "forest": (f"{filled('rows', 0)}  z = ai.onnx.ml.TreeEnsembleRegressor<{stumps()}>(rows)", [1_000_000, 1]),
    "determinant": (f"{filled('a', 0)}  identity = EyeLike(a)  z = Det(identity)", [5000, 5000]),
    "convolution": (f"{filled('a', 1)}  z = Conv<pads = [150, 150, 150, 150]>(a, a)", [1, 1, 600, 600]),
}


def long_step(name):
    body, shape = LONG_STEPS[name]
    graph = f"""g (int64[{len(shape)}] x) => (float y) <int64[1] zero = {{0}}, int64[1] many = {{1000000}}> {{
        {body}  as_floats = Cast<to = 1>(z)  y = ReduceMax<keepdims = 0>(as_floats) }}"""
    return graph, {"x": np.array(shape)}


def cpu_until(server, condition):
    """Returns the server's CPU seconds until `condition`. Bounds lie far above the aim and far below the whole job."""
    before = server.cpu_seconds()
    wait_until(condition)
    return server.cpu_seconds() - before


def wait_until_busy(server, seconds):
    start = server.cpu_seconds()
    wait_until(lambda: server.cpu_seconds() > start + seconds)


@pytest.mark.parametrize("name", LONG_STEPS)
def test_a_long_step_holds_nobody_up_and_ends_when_its_client_leaves(serve, repository, name):
    graph, feeds = long_step(name)
    server = serve(repository.add("long", graph).add("short", times(2)), "--threads=2")
    calls = [server.start("long", feeds) for _ in range(2)]
    wait_until(lambda: server.metric("cameo_running_batches") == 2)
    wait_until_busy(server, 1)
    short = server.start("short", {"x": floats(1)})
    assert cpu_until(server, short.done) < 1
    assert outputs_of(short.result())["y"] == 2 and not any(call.done() for call in calls)
    for call in calls:
        call.cancel()
    assert cpu_until(server, lambda: server.metric("cameo_running_batches") == 0) < 1


def test_a_short_request_does_not_wait_for_a_batch_mates_loop(serve, repository):
    server = serve(repository.add("count", COUNT), "--threads=1")
    for _ in range(20):
        server.infer("count", {"x": np.array(1)})
    # Requests that a stream sends at once share batches.
    trips = [1] * 10 + [2**60] + [1] * 10
    stream = server.stub.ModelStreamInfer(message_for("count", {"x": np.array(x)}) for x in trips)
    wait_until(lambda: server.metric("nv_inference_request_success") == 40)
    stream.cancel()


def test_an_unload_ends_the_runs_of_its_model(serve, repository):
    server = serve(repository.add("count", COUNT), *EXPLICIT, "--load-model=count", "--threads=1")
    calls = [server.start("count", FOREVER) for _ in range(3)]
    wait_until(
        lambda: server.metric("cameo_running_batches") + server.metric("nv_inference_pending_request_count") == 3
    )
    server.grpc.unload_model("count")
    for call in calls:
        with refused("UNAVAILABLE", "unloaded"):
            call.result(PATIENCE)


def add_endless_warm_up(repository, name="stuck"):
    config = 'model_warmup { inputs { key: "x" value { data_type: TYPE_INT64 dims: 1 input_data_file: "x" } } }'
    return repository.write(f"{name}/warmup/x", FOREVER["x"].tobytes()).add(name, COUNT, config=config)


def add_endless_folding(repository, name="stuck"):
    """Its product of constants is computed as it loads."""
    graph = """g (float x) => (float y) { a = Cast<to = 11>(w)  z = MatMul(a, a)  most = ReduceMax<keepdims = 0>(z)
        narrow = Cast<to = 1>(most)  y = Add(x, narrow) }"""
    return repository.add(name, graph, {"w": (2500, 2500)})


def test_an_endless_warm_up_does_not_stop_the_poll(serve, repository):
    server = serve(repository.add("m", times(1)), *POLL)
    add_endless_warm_up(repository)
    wait_until_busy(server, 0.5)
    repository.add("m", times(2))
    wait_until(lambda: server.infer("m", {"x": floats(1)})["y"] == 2)

    # A change ends the load, and so does a removal.
    repository.write("stuck/warmup/x", np.array(1).tobytes())
    wait_until(lambda: server.grpc.is_model_ready("stuck"))
    add_endless_warm_up(repository)
    wait_until_busy(server, 0.5)
    stops = server.log.count("load stopped")
    shutil.rmtree(repository.path / "stuck")
    wait_until(lambda: server.log.count("load stopped") > stops and not server.grpc.is_model_ready("stuck"))


@pytest.mark.parametrize("add_model", [add_endless_warm_up, add_endless_folding])
def test_a_load_ends_with_an_unload_its_client_or_the_server(serve, repository, add_model):
    server = serve(add_model(repository), *EXPLICIT, "--model-load-thread-count=1")

    def start_load():
        call = server.stub.RepositoryModelLoad.future(service_pb2.RepositoryModelLoadRequest(model_name="stuck"))
        wait_until_busy(server, 0.5)
        return call

    call = start_load()
    with ThreadPoolExecutor(1) as pool:
        assert cpu_until(server, pool.submit(server.grpc.unload_model, "stuck").done) < 1
    with refused("CANCELLED", "stopped"):
        call.result()

    start_load().cancel()
    assert cpu_until(server, lambda: server.log.count("load stopped") == 2) < 1

    call = start_load()
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0
    assert server.log.count("load stopped") == 3
