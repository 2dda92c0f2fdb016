"""The same calls to cameo and to ONNX Runtime give the same descriptions, results and kinds of error."""

import queue

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as theirs

import cameo
from python_tools import COUNTER, model, python

ROW = np.float32([[0.1, 0.9]])
SUM = model("g (float[n, 2] x, float[m, 2] w) => (float[?, 2] y, float[n, 2] z) { y = Add(x, w) z = Neg(x) }")
NUMBERS = {
    "float": "float32",
    "double": "float64",
    **{name: name for name in "float16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()},  # noqa: SIM905
}


def identity(type_):
    return model(f"g ({type_} x) => ({type_} y) {{ y = Identity(x) }}")


def zip_map(key, attribute):
    return model(f"g (float[n, 2] x) => (seq(map({key}, float)) y) {{ y = ai.onnx.ml.ZipMap<{attribute}>(x) }}")


def vectorizer(key, attribute):
    return model(f"g (map({key}, float) x) => (float[1, 2] y) {{ y = ai.onnx.ml.DictVectorizer<{attribute}>(x) }}")


def form(value):
    """Unlike the values themselves, two of these are equal only if their types are."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.flags.writeable, form(value.tolist())
    if isinstance(value, dict):
        return {(type(key), key): form(item) for key, item in value.items()}
    return type(value), [*map(form, value)] if isinstance(value, list) else value


def ports(session):
    groups = [session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()]
    return [[(port.name, port.type, port.shape) for port in group] for group in groups]


CASES = {
    **{name: (identity(f"{name}[n, 3]"), {"x": np.eye(3, dtype=dtype)}) for name, dtype in NUMBERS.items()},
    "scalar": (identity("int64"), {"x": np.array(7)}),
    "long long": (identity("int64[1]"), {"x": np.array([7], np.longlong)}),
    "empty": (identity("float[n, 3]"), {"x": np.empty((0, 3), np.float32)}),
    "unknown rank": (identity("float[]"), {"x": ROW}),
    "list": (identity("float[n, 2]"), {"x": [[1, 2.5]]}),
    "list of arrays": (identity("int32[n, 2]"), {"x": [np.array([1, 2])]}),
    "list of large numbers": (identity("uint64[2]"), {"x": [1, 2**64 - 1]}),
    "empty list": (identity("int64[n]"), {"x": []}),
    "strings": (identity("string[n, 1]"), {"x": np.array([["a"], ["café ☃"], [""]])}),
    "objects": (identity("string[n]"), {"x": np.array(["a", np.nan, None, 3], object)}),
    "list of strings": (identity("string[n]"), {"x": ["a", "bc"]}),
    "sequence": (identity("seq(float[n, m])"), {"x": [ROW, ROW.T]}),
    "empty sequence": (identity("seq(float[n])"), {"x": []}),
    "optional": (identity("optional(float[n, 2])"), {"x": ROW}),
    "optional sequence": (identity("optional(seq(float[n, 2]))"), {"x": [ROW]}),
    "none": (identity("optional(float[n])"), {"x": None}),
    "optional left out": (identity("optional(float[n])"), {}),
    "zip map of numbers": (zip_map("int64", "classlabels_int64s = [5, -3]"), {"x": np.vstack([ROW, -ROW])}),
    "zip map of strings": (zip_map("string", 'classlabels_strings = ["b", "1"]'), {"x": ROW}),
    "map of strings": (vectorizer("string", 'string_vocabulary = ["a", "b"]'), {"x": {"b": 2.5}}),
    "map of numbers": (vectorizer("int64", "int64_vocabulary = [7, 3]"), {"x": {3: 1.0, 7: 2.5}}),
    "initializer": (model("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }"), {"x": [1, 1]}),
    "overridden": (model("g (float[2] w = {1, 2}) => (float[2] y) { y = Neg(w) }"), {"w": ROW[0]}),
}


@pytest.mark.parametrize(("contents", "feed"), CASES.values(), ids=CASES)
def test_ports_and_results(contents, feed):
    ours, peer = cameo.InferenceSession(contents), onnxruntime.InferenceSession(contents)
    assert ports(ours) == ports(peer)
    assert [*map(str, ours.get_inputs())] == [*map(str, peer.get_inputs())]
    assert form(ours.run(None, feed)) == form(peer.run(None, feed))


@pytest.mark.parametrize("name", ["bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "int4", "uint4"])
def test_the_names_of_types_that_numpy_lacks(name):
    contents = model(
        f"g (float[2] x) => ({name}[2] y) {{ y = Cast<to = {getattr(onnx.TensorProto, name.upper())}>(x) }}"
    )
    assert ports(cameo.InferenceSession(contents)) == ports(onnxruntime.InferenceSession(contents))


@pytest.mark.parametrize("names", [None, [], ["z"], ("z", "y"), ["y", "y"], "", {"z": 1}.keys()])
def test_chosen_outputs(names):
    feed = {"w": 2 * ROW, "x": ROW}
    assert form(cameo.InferenceSession(SUM).run(names, feed)) == form(
        onnxruntime.InferenceSession(SUM).run(names, feed)
    )


def test_metadata_and_providers(tmp_path):
    proto = onnx.load_from_string(model(COUNTER))  # Its subgraph has a name too.
    proto.producer_name, proto.producer_version, proto.domain, proto.model_version = "a maker", "2.0", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "On the model", "On the café"
    onnx.helper.set_model_props(proto, {"names": "{0: 'cat'}", "stride": "32"})
    onnx.save(proto, path := tmp_path / "modèle.onnx")
    ours, peer = (module.InferenceSession(path, providers=["CPUExecutionProvider"]) for module in [cameo, onnxruntime])
    names = [name for name in dir(peer.get_modelmeta()) if not name.startswith("_")]
    assert ours.get_modelmeta()._asdict() == {name: getattr(peer.get_modelmeta(), name) for name in names}
    assert (ours.get_providers(), ours.get_provider_options()) == (peer.get_providers(), peer.get_provider_options())
    assert cameo.get_device() == onnxruntime.get_device()


def test_filling_in_a_shape_leaves_the_session_s_alone():
    for module in [onnxruntime, cameo]:
        session = module.InferenceSession(SUM)
        session.get_inputs()[0].shape[0] = 1
        assert [port.shape for port in {session.get_inputs()[0]}] == [["n", 2]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": [("CUDAExecutionProvider", {"device_id": 99}), "CPUExecutionProvider"]},
        {"providers": ["CUDAExecutionProvider", "CPUExecutionProvider"], "provider_options": [{"device_id": "99"}]},
        {"providers": ["CoreMLExecutionProvider"]},
        {"providers": "CPUExecutionProvider"},
        {"provider": ["CPUExecutionProvider"]},
    ],
)
def test_careless_arguments_and_absent_providers_end_on_the_cpu(arguments):
    def outcome(module):
        options = module.SessionOptions()
        options.intra_op_num_threads = -1
        session = module.InferenceSession(SUM, options, **arguments)
        outputs = session.run(None, {"x": ROW, "w": ROW})
        return form(outputs), session.get_providers(), session._providers, session.end_profiling()

    assert outcome(cameo) == outcome(onnxruntime)


def test_what_is_ignored_gets_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        cameo.InferenceSession(SUM, providers=[("CUDAExecutionProvider", {"device_id": 99})])
    with pytest.warns(UserWarning, match="no argument 'provider'"):
        cameo.InferenceSession(SUM, provider="CPUExecutionProvider")


def terminated(module):
    options = module.RunOptions()
    options.terminate = True
    return options


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda m, s: s.run(None, {"x": ROW}), "ValueError", "missing input 'w'"),
        (lambda m, s: s.run(None, {"x": ROW, "w": ROW, "ww": ROW}), "InvalidArgument", "did you mean 'w'"),
        (lambda m, s: s.run(["q"], {"x": ROW, "w": ROW}), "InvalidArgument", "no output 'q'"),
        (lambda m, s: s.run("y", {"x": ROW, "w": ROW}), "TypeError", "output_names"),
        (lambda m, s: s.run(None, [ROW, ROW]), "Exception", "must be a dict"),
        (lambda m, s: s.run(None, {"x": np.float64(ROW), "w": ROW}), "InvalidArgument", "float64, but .* float32"),
        (lambda m, s: s.run(None, {"x": ROW[0], "w": ROW}), "InvalidArgument", "add a batch axis"),
        (lambda m, s: s.run(None, {"x": ROW.repeat(2, 0), "w": ROW.repeat(3, 0)}), "Fail", "Add"),
        (lambda m, s: s.run(None, {"x": ROW, "w": ROW}, terminated(m)), "Fail", "terminate"),
        (lambda m, s: m.InferenceSession("absent.onnx"), "NoSuchFile", "absent.onnx"),
        (lambda m, s: m.InferenceSession(b"<html>"), "InvalidProtobuf", "in memory: it is a web page"),
        (lambda m, s: m.InferenceSession(3), "TypeError", "int"),
        (lambda m, s: setattr(m.SessionOptions(), "threads", 1), "AttributeError", "threads"),
        (lambda m, s: m.RunOptions().get_run_config_entry("absent"), "RuntimeError", "absent"),
    ],
)
def test_errors(call, kind, message):
    for module, exceptions in [(onnxruntime, theirs), (cameo, cameo)]:
        with pytest.raises(getattr(exceptions, kind, None) or __builtins__[kind]) as raised:
            call(module, module.InferenceSession(SUM))
    raised.match(message)


def test_run_async():
    replies = queue.SimpleQueue()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2  # It refuses to run asynchronously on one.

    def reply_of(session, rows):
        feed = {"x": ROW.repeat(2, 0), "w": ROW.repeat(rows, 0)}
        assert session.run_async(["y"], feed, lambda *reply: replies.put(reply), "mine") is None
        outputs, user_data, message = replies.get(timeout=60)
        return form(outputs), user_data, "Add" in message, message == ""

    ours, peer = cameo.InferenceSession(SUM), onnxruntime.InferenceSession(SUM, options)
    assert [reply_of(ours, rows) for rows in [2, 3]] == [reply_of(peer, rows) for rows in [2, 3]]


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_every_option_has_its_default(name):
    def plain(options):
        values = {name: getattr(options, name) for name in dir(options) if not name.startswith("_")}
        return {name: getattr(value, "value", value) for name, value in values.items() if not callable(value)}

    assert plain(getattr(cameo, name)()).items() >= plain(getattr(onnxruntime, name)()).items()


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations(name):
    ours, peer = (
        {key: int(value) for key, value in getattr(m, name).__members__.items()} for m in [cameo, onnxruntime]
    )
    assert ours == peer


def test_options_that_cannot_change_an_answer_are_accepted():
    options = cameo.SessionOptions()
    options.enable_mem_pattern, options.execution_mode = False, cameo.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 1)
    session = cameo.InferenceSession(SUM, options)
    assert session.get_inputs()[0].shape == [1, 2]
    assert session.run(["z"], {"x": ROW, "w": ROW})[0].tolist() == (-ROW).tolist()
    options.enable_profiling = True
    with pytest.warns(UserWarning, match="no profile"):
        cameo.InferenceSession(SUM, options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cameo.SessionOptions().add_session_config_entry("optimization.enable_gelu_approximation", "1"),
        lambda: cameo.SessionOptions().add_session_config_entry("session.anything", "1"),
        lambda: cameo.SessionOptions().add_initializer("w", ROW),
        lambda: cameo.SessionOptions().register_custom_ops_library("operators.so"),
        lambda: cameo.InferenceSession(SUM, providers=[("CPUExecutionProvider", {"fast": 1})]),
        lambda: cameo.InferenceSession(SUM, read_config_from_model=1),
        lambda: cameo.InferenceSession(SUM, cameo.SessionOptions(device="abacus")),
        lambda: cameo.InferenceSession(model("g (float x) => (float y) { y = Guess(x) }")),
    ],
)
def test_whatever_else_cameo_lacks_is_an_error(call):
    with pytest.raises(cameo.Unsupported):
        call()


@pytest.mark.parametrize("is_installed", [True, False])
def test_standing_in_for_it(is_installed, save_model):
    script = """
        import sys
        class Absent:
            def find_spec(name, *_):
                if name == "onnxruntime":
                    raise ModuleNotFoundError(name=name)
        if sys.argv[2] == "False":
            sys.meta_path.insert(0, Absent)

        import cameo
        cameo.replace_onnxruntime()
        cameo.replace_onnxruntime()
        from onnxruntime import InferenceSession, SessionOptions
        session = InferenceSession(sys.argv[1], SessionOptions())
        print(type(session) is cameo.InferenceSession, session.run(None, {"x": 2})[0])
    """
    assert python(script, save_model("g (float x) => (float y) { y = Neg(x) }"), is_installed) == "True -2.0"
