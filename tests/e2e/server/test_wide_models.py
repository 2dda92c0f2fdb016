"""Models with very many tensors or steps. A cost in the square of their number overruns the cap by far."""

import numpy as np

from serving import message_for
from toy_models import ensemble

MOST_CPU_SECONDS = 10


def test_a_request_with_very_many_inputs_and_outputs(serve, repository):
    numbers = range(30_000)
    inputs, outputs = (", ".join(f"int64[1] {prefix}{i}" for i in numbers) for prefix in "xy")
    nodes = " ".join(f"y{i} = Identity(x{i})" for i in numbers)
    config = "".join(f'input {{ name: "x{i}" }} output {{ name: "y{i}" }}\n' for i in numbers)
    server = serve(repository.add("wide", f"g ({inputs}) => ({outputs}) {{ {nodes} }}", config=config))
    request = message_for("wide", {f"x{i}": np.array([i]) for i in numbers})
    for _ in range(3):
        reply = server.stub.ModelInfer(request)
        assert [output.name for output in reply.outputs] == [f"y{i}" for i in numbers]
        assert np.frombuffer(b"".join(reply.raw_output_contents), np.int64).tolist() == list(numbers)
    assert server.cpu_seconds() < MOST_CPU_SECONDS


def test_a_very_long_ensemble_that_is_listed_backward(serve, repository):
    count = 30_000
    repository.add("next", "g (int64[1] x) => (int64[1] y) <int64 one = {1}> { y = Add(x, one) }")
    steps = [("next", {"x": f"v{i}"}, {"y": f"v{i + 1}"}) for i in reversed(range(count))]
    server = serve(repository.add("long", config=ensemble("v0", f"v{count}", steps)))
    assert server.infer("long", {"v0": np.array([7])})[f"v{count}"].tolist() == [7 + count]
    assert server.cpu_seconds() < MOST_CPU_SECONDS
