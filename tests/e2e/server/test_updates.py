"""A load notices every file that the model reads, and a load that failed is tried again."""

import shutil

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton

from serving import floats, inputs_for, wait_until
from toy_models import SCORES, ensemble, heavy, serialized, times

EXPLICIT = ["--model-control-mode=explicit", "--load-model=*"]
POLL = ["--model-control-mode=poll", "--repository-poll-secs=0.05"]


def with_weights_in(location):
    """A model that multiplies by the float in that file."""
    model = onnx.load_from_string(serialized("g (float[n] x) => (float[n] y) { y = Mul(x, factor) }"))
    factor = model.graph.initializer.add(name="factor", data_type=onnx.TensorProto.FLOAT, dims=[1])
    factor.data_location = onnx.TensorProto.EXTERNAL
    factor.external_data.add(key="location", value=location)
    return model.SerializeToString()


def factor_of(server, model="m"):
    return server.infer(model, {"x": floats(1)})["y"].item()


def update(server, flags, condition, model="m"):
    if flags is EXPLICIT:
        server.grpc.load_model(model)
        assert condition()
    wait_until(condition)


@pytest.mark.parametrize("flags", [EXPLICIT, POLL], ids=["explicit", "poll"])
def test_new_weights_are_served_whatever_their_name(serve, repository, flags):
    layouts = {
        "bare": ("bare.onnx", "weights.bin"),
        "folder": ("folder/model.onnx", "parts/w"),
        "hidden": ("hidden/1/model.onnx", ".weights"),
        "deep": ("deep/1/model.onnx", "a/b/c/d/e/w"),
        "linked": ("../elsewhere/real.onnx", "w"),
    }

    def write_weights(factor):
        for file, location in layouts.values():
            repository.write((repository.path / file).parent / location, floats(factor).tobytes())

    for file, location in layouts.values():
        repository.write(file, with_weights_in(location))
    (repository.path / "linked/1").mkdir(parents=True)
    (repository.path / "linked/1/model.onnx").symlink_to(repository.path / layouts["linked"][0])
    write_weights(2)
    server = serve(repository, *flags)
    write_weights(3)
    for name in layouts:
        update(server, flags, lambda name=name: factor_of(server, name) == 3, name)


def test_a_link_may_turn_to_the_same_model_with_other_weights(serve, repository):
    repository.write("../blob", with_weights_in("w"))
    for factor in [2, 3]:
        repository.write(f"../{factor}/w", floats(factor).tobytes())
        (repository.path / f"../{factor}/model.onnx").symlink_to("../blob")
    (repository.path / "m").symlink_to("../2")
    server = serve(repository, *EXPLICIT)
    (repository.path / "m").unlink()
    (repository.path / "m").symlink_to("../3")
    update(server, EXPLICIT, lambda: factor_of(server) == 3)


def test_new_labels_are_served_wherever_they_lie(serve, repository):
    repository.add("m", SCORES, config='max_batch_size: 1 output { name: "y" label_filename: ".meta/labels" }')
    server = serve(repository.write("m/.meta/labels", "a\nb\nc\n"), *EXPLICIT)
    repository.write("m/.meta/labels", "d\ne\nf\n")
    server.grpc.load_model("m")
    best = [triton.InferRequestedOutput("y", class_count=1)]
    reply = server.grpc.infer("m", inputs_for({"x": floats([0, 0, 1])}), outputs=best)
    assert reply.as_numpy("y").item().endswith(b":f")


def test_loading_an_ensemble_reloads_the_members_that_changed(serve, repository):
    steps = [("m", {"x": "x"}, {"y": "y"})]
    server = serve(
        repository.add("m", times(2)).add("e", config=ensemble("x", "y", steps, kind="TYPE_FP32")), *EXPLICIT
    )
    repository.add("m", times(3))
    update(server, EXPLICIT, lambda: factor_of(server, "e") == 3, "e")


def test_the_poll_loads_a_model_whose_weights_come_late(serve, repository):
    server = serve(repository.add("other", times(1)), *POLL)
    repository.write("m.onnx", with_weights_in("late.bin"))
    wait_until(lambda: "late.bin" in server.log)
    repository.write("late.bin", floats(4).tobytes())
    wait_until(lambda: server.grpc.is_model_ready("m"))
    assert factor_of(server) == 4


def test_the_poll_loads_a_model_once_there_is_room(serve, repository):
    server = serve(repository.add("first", *heavy(6000)), *POLL, "--memory-limit=96MiB")
    repository.add("second", *heavy(6000))
    wait_until(lambda: "load failed" in server.log)
    shutil.rmtree(repository.path / "first")
    wait_until(lambda: server.grpc.is_model_ready("second"))
    assert server.infer("second", {"x": np.ones((1, 1024), np.float32)})["y"].shape == (1, 6000)


def test_the_poll_leaves_a_damaged_model_alone(serve, repository):
    server = serve(repository.add("m", times(1)), *POLL)
    repository.write("damaged.onnx", "not a model")
    wait_until(lambda: "load failed" in server.log)
    for factor in range(2, 6):
        repository.add("m", times(factor))
        wait_until(lambda factor=factor: factor_of(server) == factor)
    assert sum("load failed" in line and "damaged" in line for line in server.log.splitlines()) == 1
