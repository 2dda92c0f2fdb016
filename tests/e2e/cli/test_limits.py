"""Small models that ask for too much. Each is refused, or else done, within small caps on memory and time."""

import json
import resource
import zipfile

import onnx
import pytest
from PIL import Image

FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'
UNRANKED = "If<then_branch = t () => (o) { o = Identity(x) }, else_branch = e () => (o) { o = Flatten(x) }>(c)"


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


@pytest.fixture
def attempt(cameo, tmp_path):
    def run(graph, command, *flags, status=0, opset=21):
        imports = f'"": {opset}, "local": 1, "ai.onnx.ml": 3, "com.microsoft": 1'
        onnx.save(onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}"), tmp_path / "m.onnx")
        return cameo(command, tmp_path / "m.onnx", *flags, status=status, preexec_fn=capped)

    return run


def on_x(nodes, constants=""):
    return f"g (float[1] x) => (y) <{constants}> {{ {nodes} }}" if constants else f"g (float[1] x) => (y) {{ {nodes} }}"


def calling(count, body, innermost="b = Neg(a)"):
    """Each function runs `body` on the one before."""
    functions = [f"{FUNCTION} F{k + 1} (a) => (b) {{ {body.format(f'local.F{k}')} }}" for k in range(count)]
    return on_x(f"y = local.F{count}(x)") + f"{FUNCTION} F0 (a) => (b) {{ {innermost} }} {' '.join(functions)}"


def repeated(count, nodes):
    """{0} is the number of the step, and {1} that of the next."""
    return " ".join(nodes.format(i, i + 1) for i in range(count))


def nested(count, nodes, innermost):
    """In `nodes`, {0} is the number of the level, {1} is the level inside it, and {2} is that level's number."""
    for level in range(count):
        innermost = nodes.format(level + 1, innermost, level)
    return innermost


def ones(count):
    return f"int64[{count}] s = {{{', '.join(['1'] * count)}}}"


TWICE = "c = {0}(a) b = {0}(c)"
TERA = "int64[2] s = {1000000, 1000000}"
VAST = "pads = [15999999, 15999999, 0, 0]"
BRANCH = "k = Constant<value = bool {1}>() o = If<then_branch: graph = @b, else_branch: graph = @b>(k)"

REFUSED = {
    "rank": (on_x("y = Reshape(x, s)", ones(17)), "limit of 16"),
    "rank by broadcast": (on_x("y = Expand(x, s)", ones(5000)), "limit of 16"),
    "rank of a bias": (
        "g (float[1, 2, 4] q, float[1, 1, 1, 2, 2] b) => (y) {"
        '  y = com.microsoft.MultiHeadAttention<num_heads = 1>(q, q, q, "", "", b) }',
        "rank 4 or less",
    ),
    "nested functions": (calling(97, "b = {}(a)"), "deeper than the limit of 96"),
    "recursion": (on_x("y = local.F(x)") + f"{FUNCTION} F (a) => (b) {{ b = local.F(a) }}", "calls itself"),
    "recursion through an attribute": (
        on_x(f"y = local.F<b = t () => (o) {{ {BRANCH} }}>(x)") + f"{FUNCTION} F<b> (a) => (o) {{ {BRANCH} }}",
        "cannot take a graph",
    ),
    "nodes": (calling(60, TWICE), "past the limit of 4000000 nodes"),
    "wide nodes": (calling(15, TWICE, f"b = Sum({', '.join('a' * 10000)})"), "past the limit of 4000000 nodes"),
    "values that shape the graph": (
        "g (float[2, 2] y0, int64 a0) => (y600) <int64 z = {0}> {"
        + repeated(600, "a{1} = Mul(a0, z) y{1} = CumSum(y{0}, a{1})")
        + "}",
        "limit of 512",
    ),
    "nested containers": (
        on_x(
            'e = SequenceEmpty() s = Loop<body = b (int64 i, bool c, a) => (c, o) { o = Optional(a) }>(n, "", e)'
            "y = OptionalHasElement(s)",
            "int64 n = {300000}",
        ),
        "cannot be put into",
    ),
    "stacked containers": (
        on_x('y = Loop<body = b (int64 i, bool c) => (c, s) { s = Optional(x) }>(n, "")', "int64 n = {3}"),
        "must be a tensor",
    ),
    "a tensor of terabytes": (on_x("y = Expand(x, s)", TERA), "memory limit"),
    "a constant of terabytes": (on_x("c = ConstantOfShape(s) e = Exp(c) y = Add(x, e)", TERA), "memory limit"),
    "an input that cannot exist": (f"g (float[n, {2**62}] x) => (y) {{ y = ReduceMax(x) }}", "2^48 elements"),
    "a tensor past the cap": (on_x("y = Expand(x, s)", "int64[1] s = {200000000}"), "the process's memory limit"),
    "text": (
        on_x(repeated(40, "s{1} = StringConcat(s{0}, s{0})") + " y = Identity(s40)", 'string s0 = {"a"}'),
        "64 MiB",
    ),
    "experts": (
        "g () => (y) <int64[2] a = {1, 1000000000}, int64[3] b = {1000000000, 1, 1}> {"
        "  x = RandomUniform<shape = [1, 1]>() r = Expand(x, a) w = Expand(x, b)"
        '  y = com.microsoft.MoE(x, r, w, "", w) }',
        "limit of 4096",
    ),
    "taps": (
        on_x(f"y = MaxPool<kernel_shape = [16000000, 16000000], {VAST}>(p)", "float[1, 1, 1, 1] p = {1}"),
        "65536 taps",
    ),
    "samples": (
        "g (float[1, 1, 2, 2] x) => (y) <float[1, 4] r = {0, 0, 1, 1}, int64[1] b = {0}> {"
        "  y = RoiAlign<output_height = 65536, sampling_ratio = 65536>(x, r, b) }",
        "2^20 samples",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_past_a_limit_is_refused(attempt, name):
    graph, cause = REFUSED[name]
    assert cause in attempt(graph, "run", "--random", "--threads=1", status=1).stderr


def test_a_vast_map_is_refused(attempt):
    graph = 'g (map(int64, float) m) => (y) { y = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 100000000>(m) }'
    process = attempt(graph, "check", status=1)
    assert "limit of 2^20" in process.stdout + process.stderr


def test_the_batch_axis_of_an_old_scan_cannot_be_scanned(attempt):
    body = "body = b (float e) => (float o) { o = Neg(e) }"
    graph = on_x(f'y = Scan<num_scan_inputs = 1, scan_input_axes = [-2], {body}>("", x)')
    assert "out of range" in attempt(graph, "run", "--random", status=1, opset=8).stderr


LOOP = (
    "l{0} = Loop<body = b (int64 i{0}, bool c{0}, a{0}) => (c{0}, o{0}) {{ {1} o{0} = Concat<axis = 0>(a{0}, l{2}) }}>"
)
SCAN = "s{0} = Scan<num_scan_inputs = 1, body = b (e{0}) => (s{2}) {{ {1} }}>(x)"

DONE = {
    "nested loops": on_x(nested(30, LOOP + '(n, "", x)', "l0 = Neg(x)") + " y = Size(l30)", "int64 n = {1}"),
    "nested scans": on_x(f"c = IsNaN(x) {nested(12, SCAN, f's0 = {UNRANKED}')} y = Size(s12)"),
    "empty weights": on_x(
        f"c = Conv<{VAST}>(p, w) y = Size(c)", "float[1, 0, 1, 1] p = {}, float[1, 0, 16000000, 16000000] w = {}"
    ),
    "sizes that wrap": f"g (float[n] x) => (y) <int64 k = {{{2**62}}}> {{ s = Shape(x) y = Mul(s, k) }}",
    "a product of constants too large to fold": on_x(
        "w = ConstantOfShape<value = float[1] {3}>(a) t = Transpose(w) p = MatMul(w, t) y = ReduceMax<keepdims = 0>(p)",
        "int64[2] a = {1000, 1}",
    ),
    "a vast dilation": on_x(
        "p = Reshape(x, s) c = ConvTranspose<dilations = [1000000]>(p, w) n = IsNaN(c) z = NonZero(n) y = Size(z)",
        ones(3) + ", float[1, 1, 2] w = {1, 1}",
    ),
}


@pytest.mark.parametrize(("name", "answer"), zip(DONE, [31, 1, 1, [2**62], 9, 0], strict=True))
def test_an_odd_model_within_the_limits_is_done(attempt, name, answer):
    sizes = ["--dim=n=5"] if "[n]" in DONE[name] else []
    assert json.loads(attempt(DONE[name], "run", "--random", *sizes, "--threads=1", "--json").stdout) == {"y": answer}


def test_a_vast_window_takes_no_vast_buffer(attempt):
    graph = """g (float[1, 8, 128, 128] x) => (y) <int64[4] a = {48, 8, 1, 1}, int64[4] b = {48, 1, 3, 3}> {
        u = ConstantOfShape(a)  v = ConstantOfShape(b)  wide = Conv(x, u)
        mixed = Conv<group = 48, dilations = [100000, 1], pads = [100000, 1, 100000, 1]>(wide, v)
        y = ReduceMax<keepdims = 0>(mixed)
    }"""
    assert json.loads(attempt(graph, "run", "--random", "--threads=1", "--json").stdout) == {"y": 0}


def test_inputs_are_refused_before_they_are_read(attempt, tmp_path):
    graph = "g (float[1, 3, 8, 8] x) => (y) { y = Neg(x) }"
    assert "inputs are read from" in attempt(graph, "run", "-i", "/dev/zero", status=1).stderr
    Image.new("1", (16385, 8000)).save(tmp_path / "vast.png")
    assert "limit of 16384" in attempt(graph, "run", "-i", tmp_path / "vast.png", status=1).stderr
    with zipfile.ZipFile(tmp_path / "forged.npz", "w") as archive:
        archive.writestr("x.npy", b"data")
        archive.infolist()[0].file_size = 2**64 - 1
    assert "memory limit" in attempt(graph, "run", "-i", tmp_path / "forged.npz", status=1).stderr
