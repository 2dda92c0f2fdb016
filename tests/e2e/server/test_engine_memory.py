"""Whatever a model builds in a run or a load, the server's resident memory stays under its limit."""

import io

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image
from tritonclient.utils import InferenceServerException

from serving import floats, refused
from toy_models import serialized, times

MIB = 1 << 20
LIMIT = 192 * MIB


@pytest.fixture
def limited(serve, repository):
    """Starts a server under the limit. After the test it must still answer, and must never have passed the limit."""
    servers = []

    def start(*arguments):
        servers.append(serve(repository.add("double", times(2)), f"--memory-limit={LIMIT}", "--threads=2", *arguments))
        return servers[-1]

    yield start
    for server in servers:
        assert server.memory("VmHWM") <= LIMIT
        assert server.infer("double", {"x": floats(3)})["y"] == 6


def text(length):
    return np.array([b"a" * length], object)


@pytest.mark.parametrize(
    "nodes",
    [
        "zeros = ConstantOfShape<value = int64[1] {0}>(n)  copies = Gather(x, zeros)",
        "copies = Tile(x, n)",
        "copies = Expand(x, n)",
    ],
    ids=["Gather", "Tile", "Expand"],
)
def test_copies_of_a_long_string(limited, repository, nodes):
    graph = f"""g (string[1] x, int64[1] n) => (bool[m] y) {{
        {nodes}  joined = Concat<axis = 0>(copies, x)  y = Equal(joined, x) }}"""
    repository.add("m", graph)
    server = limited()
    with refused("RESOURCE_EXHAUSTED", "memory limit"):
        server.infer("m", {"x": text(MIB), "n": np.array([400])})
    assert server.infer("m", {"x": text(MIB), "n": np.array([20])})["y"].sum() == 21


def test_long_strings_as_state(limited, repository):
    graph = """g (string[1] x, string[p] past) => (int64[1] y, string[q] present) {
        present = Concat<axis = 0>(past, x)  y = Shape(present) }"""
    repository.add("m", graph)
    server = limited()
    # Over gRPC, the transport's own quota might refuse the last message before the state is counted.
    with refused(429, "memory limit"):
        for sequence in range(1, 100):
            server.infer("m", {"x": text(4 * MIB)}, "http", sequence_id=sequence, sequence_start=True)
    assert server.metric("cameo_memory_in_use_bytes") > 4 * MIB * (sequence - 1) > LIMIT / 4


def test_a_sequence_of_many_pieces(limited, repository):
    graph = """g (int64[1] n) => (float y) {
        x = ConstantOfShape<value = float[1] {1}>(n)  pieces = SplitToSequence(x)
        joined = ConcatFromSequence<axis = 0>(pieces)  y = ReduceSum<keepdims = 0>(joined) }"""
    repository.add("m", graph)
    server = limited()
    with refused("RESOURCE_EXHAUSTED", "memory limit"):
        server.infer("m", {"n": np.array([1_000_000])})
    assert server.infer("m", {"n": np.array([50_000])})["y"] == 50_000


def test_the_working_vectors_of_a_kernel(limited, repository):
    graph = """g (int32 n) => (int64[1] y) <int32 zero = {0}, int32 one = {1}> {
        x = Range(zero, n, one)  distinct = Unique(x)  y = Shape(distinct) }"""
    repository.add("m", graph)
    server = limited()
    with refused("RESOURCE_EXHAUSTED", "memory limit"):
        server.infer("m", {"n": np.array(4_500_000, np.int32)})
    assert server.infer("m", {"n": np.array(1000, np.int32)})["y"] == 1000


def test_a_progressive_jpeg(limited, repository):
    repository.add("m", "g (uint8[n] x) => (uint8 y) { pixels = ImageDecoder(x)  y = ReduceMax<keepdims = 0>(pixels) }")
    server = limited()

    def black(side):
        file = io.BytesIO()
        Image.new("RGB", (side, side)).save(file, "JPEG", progressive=True, subsampling=0)
        return {"x": np.frombuffer(file.getvalue(), np.uint8)}

    with refused("RESOURCE_EXHAUSTED", "memory limit"):
        server.infer("m", black(5000))
    assert server.infer("m", black(500))["y"] == 0


def test_functions_that_double_the_graph(limited, repository):
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    source = '<ir_version: 10, opset_import: ["": 21, "local": 1]> g (float[n] x) => (float[n] y) { y = local.f16(x) }'
    source += f"{header} f0 (x) => (y) {{ a = Sin(x)  b = Softmax(a)  c = Cos(b)  y = Softmax(c) }}"
    for i in range(1, 17):
        source += f"{header} f{i} (x) => (y) {{ half = local.f{i - 1}(x)  y = local.f{i - 1}(half) }}"
    repository.write("m/1/model.onnx", onnx.parser.parse_model(source).SerializeToString())
    server = limited("--exit-on-error=false")
    assert server.memory() < LIMIT / 2
    assert "memory limit" in server.index()["m", "1"]["reason"]


def test_chats_with_grouped_query_attention(limited, repository):
    """Each step copies the cache into a slightly larger block, which leaves holes all over malloc's heap."""
    graph = """g (float[1, n, 2048] x, int32[1] last, int32 total, float[1, 8, p, 256] past_key,
                  float[1, 8, p, 256] past_value)
        => (float y, float[1, 8, q, 256] present_key, float[1, 8, q, 256] present_value) {
        heads, present_key, present_value = com.microsoft.GroupQueryAttention<num_heads = 8, kv_num_heads = 8>(
            x, x, x, past_key, past_value, last, total)
        y = ReduceMax<keepdims = 0>(heads) }"""
    repository.add("m", graph)
    server = limited()
    tokens, lengths, refusals = 16, [0] * 80, 0
    for _ in range(12):
        for chat, length in enumerate(lengths):
            total = np.array(length + tokens, np.int32)
            feeds = {"x": np.ones((1, tokens, 2048), np.float32), "last": total[None] - 1, "total": total}
            try:
                reply = server.infer("m", feeds, sequence_id=chat + 1, sequence_start=length == 0)
            except InferenceServerException as error:
                assert "memory limit" in str(error)
                refusals += 1
            else:
                assert reply["y"] == pytest.approx(1)
                lengths[chat] += tokens
    assert refusals > 0
    assert sum(lengths) * 2 * 2048 * 4 > LIMIT / 3


OUTER_PRODUCT = """g (float[n, 1] a, float[1, m] b) => (float y) {
    table = MatMul(a, b)  y = ReduceMax<keepdims = 0>(table) }"""


def fill_arena(server, model, mebibytes):
    feeds = {"a": np.ones((256 * mebibytes, 1), np.float32), "b": np.ones((1, 1024), np.float32)}
    assert server.infer(model, feeds)["y"] == 1


def test_an_idle_arena_is_given_to_another_model(limited, repository):
    repository.add("first", OUTER_PRODUCT).add("second", OUTER_PRODUCT)
    server = limited()
    fill_arena(server, "first", 60)
    assert server.metric("cameo_memory_in_use_bytes") >= 60 * MIB
    fill_arena(server, "second", 136)


def test_an_idle_arena_is_given_to_a_grpc_message(limited, repository):
    repository.add("first", OUTER_PRODUCT).add("most", "g (float[n] x) => (float[1] y) { y = ReduceMax(x) }")
    server = limited()
    fill_arena(server, "first", 136)
    assert server.infer("most", {"x": np.ones(12 * MIB, np.float32)})["y"] == 1


def test_cached_plans_are_given_back(limited, repository):
    """The axes are known only in a run, so each choice of them gets a plan, which folds a large constant of its own."""
    graph = """g (int64[1] axis, float[1] x) => (float y) {
        sums = CumSum(table, axis)  scaled = Mul(sums, x)  y = ReduceMax<keepdims = 0>(scaled) }"""
    repository.add("m", graph, {"table": (8,) * 7}).add("other", OUTER_PRODUCT)
    server = limited()
    for axis in range(-7, 7):
        server.infer("m", {"axis": np.array([axis]), "x": floats(1)})
    assert server.metric("cameo_memory_in_use_bytes") > 64 * MIB
    fill_arena(server, "other", 128)
    assert server.infer("m", {"axis": np.array([0]), "x": floats(0)})["y"] == 0


def test_int8_weights_replace_the_float_ones(serve, repository):
    """The two inputs share a size, so the model stays ready to compile a plan for a request in which they differ."""
    layers = range(24)
    nodes = "".join(f"h{i + 1} = MatMul(h{i}, w{i})  " for i in layers)
    graph = f"g (float[n, 1024] a, float[n, 1024] b) => (float[n, 1024] h24) {{ h0 = Add(a, b)  {nodes} }}"
    repository.add("m", graph, {f"w{i}": (1024, 1024) for i in layers})
    exact, rounded = serve(repository), serve(repository, "--precision=int8")
    assert rounded.memory("VmHWM") < exact.memory("VmHWM") - 56 * MIB

    ones = np.ones((2, 1024), np.float32)
    same_sizes = rounded.infer("m", {"a": ones, "b": ones})["h24"]
    np.testing.assert_array_equal(rounded.infer("m", {"a": ones, "b": ones[:1]})["h24"], same_sizes)


def test_int8_leaves_other_uses_of_a_weight_exact(serve, repository):
    """The sum waits for its axis, so it is compiled only after the model has let go of its file."""
    graph = """g (float[1, 256] x, int64[1] axis) => (float[1, 256] y, float[256, 256] sums) {
        y = MatMul(x, w)  sums = CumSum(w, axis) }"""
    weights = numpy_helper.to_array(onnx.load_from_string(serialized(graph, {"w": (256, 256)})).graph.initializer[0])
    server = serve(repository.add("m", graph, {"w": (256, 256)}), "--precision=int8")
    sums = server.infer("m", {"x": np.ones((1, 256), np.float32), "axis": np.array([0])})["sums"]
    np.testing.assert_array_equal(sums[0], weights[0])
