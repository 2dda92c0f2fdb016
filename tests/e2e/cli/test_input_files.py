"""Inputs as people save them: each gives the clean result, or a message with the file, the cause and the cure."""

import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

CLEAN = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 8


@pytest.fixture
def identity(save_model):
    return lambda declaration="float[a, b, c]": save_model(
        f"g ({declaration} x) => ({declaration} y) {{ y = Identity(x) }}"
    )


@pytest.fixture
def subtraction(save_model):
    return save_model("g (float[n] left, float[n] right) => (float[n] y) { y = Sub(left, right) }")


@pytest.fixture
def result(cameo, tmp_path):
    def run(model, *sources):
        cameo("run", model, *(word for source in sources for word in ("-i", source)), "-o", tmp_path / "out.npz")
        return np.load(tmp_path / "out.npz")["y"]

    return run


@pytest.fixture
def refusal(cameo):
    def run(model, path):
        message = cameo("run", model, "-i", path, status=1).stderr
        assert path.name in message
        return message

    return run


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        pytest.param(npy_bytes(CLEAN), id="clean"),
        pytest.param(npy_bytes(np.asfortranarray(CLEAN)), id="fortran order"),
        pytest.param(npy_bytes(CLEAN.astype(">f4")), id="big-endian"),
        pytest.param(npy_bytes(np.asfortranarray(CLEAN.astype(">f8"))), id="all at once"),
        pytest.param(npy_bytes(CLEAN.astype(np.float16)), id="float16"),
        pytest.param(npy_bytes(CLEAN, (2, 0)), id="version 2"),
        pytest.param(npy_bytes(CLEAN, (3, 0)), id="version 3"),
    ],
)
def test_npy_forms_give_the_clean_result(result, identity, tmp_path, contents):
    path = tmp_path / "mon entrée = 1.NPY"
    path.write_bytes(contents)
    np.testing.assert_array_equal(result(identity(), path), CLEAN, strict=True)


@pytest.mark.parametrize(
    ("declaration", "array"),
    [
        ("float", np.array(2.5, np.float32)),
        ("float[a, b]", np.zeros((0, 3), np.float32)),
        ("bool[a]", np.array([True, False])),
        ("float16[a]", np.array([1.5, np.inf], np.float16)),
        ("uint64[a]", np.array([2**64 - 1], np.uint64)),
        ("int8[a]", np.array([-128, 127], np.int8)),
        ("string[a, b]", np.array([["", "naïve"], ["日本語", "🙂"]]).T),
    ],
)
def test_every_kind_of_array_comes_back_unchanged(result, identity, tmp_path, declaration, array):
    np.save(tmp_path / "x.npy", array)
    np.testing.assert_array_equal(result(identity(declaration), tmp_path / "x.npy"), array, strict=True)


@pytest.mark.parametrize("array", [np.array([b"ab", b"c"]), np.array(["ab", "c"], ">U5")])
def test_other_forms_of_strings(result, identity, tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    assert result(identity("string[a]"), tmp_path / "x.npy").tolist() == ["ab", "c"]


def test_a_safe_conversion_is_reported(cameo, identity, tmp_path):
    np.save(tmp_path / "x.npy", np.array([-1, 2**31 - 1], np.int32))
    process = cameo("run", identity("int64[a]"), "-i", tmp_path / "x.npy", "--json")
    assert json.loads(process.stdout) == {"y": [-1, 2**31 - 1]}
    assert "from int32 to int64" in process.stderr


@pytest.mark.parametrize(
    ("declaration", "array", "words"),
    [
        ("int32[a]", np.array([2**32 + 1]), ["int64", "int32", "4294967297"]),
        ("int64[a]", np.array([1.5], np.float32), ["float32", "int64", "1.5"]),
        ("float[a]", np.array([1e300]), ["float64", "float32"]),
        ("float[a]", np.array(["1"]), ["string", "float32"]),
    ],
)
def test_an_unsafe_conversion_gives_both_types(refusal, identity, tmp_path, declaration, array, words):
    np.save(tmp_path / "x.npy", array)
    message = refusal(identity(declaration), tmp_path / "x.npy")
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("x.npy", b"", "empty"),
        ("x.npy", npy_bytes(CLEAN)[:-10], "takes 96 bytes, but only 86"),
        ("x.npy", npy_bytes(CLEAN) * 2, "one array to a file"),
        ("x.npy", npy_bytes(np.array([{}])), "pickled"),
        ("x.npy", npy_bytes(np.zeros(1, [("a", "f4")])), "named fields"),
        ("x.npy", npy_bytes(np.zeros(1, np.complex64)), "<c8"),
        ("x.npy", b"1,2,3\n", "numpy.save"),
        ("x.npy", b"version https://git-lfs.github.com/spec/v1\nsize 224\n", "git lfs pull"),
        ("x.npz", b"version https://git-lfs.github.com/spec/v1\nsize 224\n", "git lfs pull"),
        ("x.npz", b"PK\x03\x04 and no more", "not a whole .npz"),
        ("x.json", b"[[[1,\n2,,]]]", "line 2"),
        ("x.json", b'[[["1"]]]', 'the string "1"'),
        ("x.dat", b"1,2,3\n", ".npy, .npz, .json, .pb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(refusal, identity, tmp_path, name, contents, words):
    (tmp_path / name).write_bytes(contents)
    assert words in refusal(identity(), tmp_path / name)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "folder"])
def test_a_missing_file_is_named(refusal, identity, tmp_path, name):
    assert "No such file" in refusal(identity(), tmp_path / name)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_arrays_are_matched_by_name(result, subtraction, tmp_path, save):
    save(tmp_path / "in.npz", right=np.float32([1]), left=np.float32([5]))
    assert result(subtraction, tmp_path / "in.npz") == [4]


def test_unnamed_npz_arrays_get_the_list_of_inputs(refusal, subtraction, tmp_path):
    np.savez(tmp_path / "in.npz", np.float32([5]), np.float32([1]))
    assert "'left', 'right'" in refusal(subtraction, tmp_path / "in.npz")


def test_a_flipped_bit_in_an_npz_is_noticed(refusal, identity, tmp_path):
    path = tmp_path / "in.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", npy_bytes(CLEAN))
    contents = bytearray(path.read_bytes())
    contents[contents.index(CLEAN.tobytes())] ^= 1
    path.write_bytes(contents)
    assert "damaged" in refusal(identity(), path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("value", [CLEAN.tolist(), {"x": CLEAN.tolist()}], ids=["lists", "object"])
@pytest.mark.parametrize("prefix", ["", "x="])
def test_json_saved_by_an_editor(result, identity, tmp_path, encoding, value, prefix):
    path = tmp_path / "données 1.json"
    path.write_text(json.dumps(value, indent="\t") + "\n", encoding, newline="\r\n")
    np.testing.assert_array_equal(result(identity(), f"{prefix}{path}"), CLEAN, strict=True)


@pytest.mark.parametrize("names", [("right", "left"), ("", ""), ("first", "second")])
def test_a_folder_is_matched_by_stored_name_or_else_by_position(result, subtraction, tmp_path, names):
    for number, (name, value) in enumerate(zip(names, [5, 1], strict=True)):
        onnx.save_tensor(numpy_helper.from_array(np.float32([value]), name), tmp_path / f"input_{number}.pb")
    assert result(subtraction, tmp_path) == [-4 if names[0] == "right" else 4]


def test_positions_in_a_folder_skip_inputs_that_have_initializers(result, save_model, tmp_path):
    model = save_model("g (float[1] w, float[1] x) => (float[1] y) <float[1] w = {10}> { y = Sub(w, x) }")
    onnx.save_tensor(numpy_helper.from_array(np.float32([3])), tmp_path / "input_0.pb")
    assert result(model, tmp_path) == [7]


def test_formats_can_be_mixed(result, subtraction, tmp_path):
    onnx.save_tensor(numpy_helper.from_array(np.float32([5])), tmp_path / "a.pb")
    (tmp_path / "b.json").write_text("[2]")
    assert result(subtraction, f"right={tmp_path}/b.json", f"left={tmp_path}/a.pb") == [3]


def test_a_name_is_needed_when_there_are_several_inputs(refusal, subtraction, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1]))
    assert "'left', 'right'" in refusal(subtraction, tmp_path / "x.npy")


def test_an_input_given_twice_is_refused(cameo, identity, tmp_path):
    np.save(tmp_path / "x.npy", CLEAN)
    assert "twice" in cameo("run", identity(), *["-i", tmp_path / "x.npy"] * 2, status=1).stderr


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"left": np.float32([1]), "rihgt": np.float32([1])}, ["rihgt", "right"]),
        ({"left": np.float32([1])}, ["right"]),
        ({"left": np.float32([[1, 2]]), "right": np.float32([1])}, ["left", "[1, 2]", "[n]"]),
    ],
    ids=["misspelt", "missing", "wrong shape"],
)
def test_inputs_that_do_not_fit_the_model(refusal, subtraction, tmp_path, arrays, words):
    np.savez(tmp_path / "in.npz", **arrays)
    message = refusal(subtraction, tmp_path / "in.npz")
    assert all(word in message for word in words), message


def test_bytes_that_are_not_text_never_reach_json(cameo, save_model, tmp_path):
    np.save(tmp_path / "x.npy", np.array([b"caf\xe9"]))
    model = save_model("g (string[1] x) => (string[1] y) { y = Identity(x) }")
    assert "not UTF-8" in cameo("run", model, "-i", tmp_path / "x.npy", "--json", status=1).stderr


@pytest.mark.parametrize(
    ("port", "literal", "expected"),
    [
        ("int64", "16000", 16000),
        ("float[n, 1]", "-0.5", [[-0.5]]),
        ("int32[1, n]", "[1, 2]", [[1, 2]]),
        ("bool[1]", "true", [True]),
        ("string[1]", "Hello, world.", ["Hello, world."]),
        ("string", '"a.txt"', "a.txt"),
    ],
)
def test_a_value_may_stand_in_place_of_a_file(cameo, save_model, port, literal, expected):
    model = save_model(f"g ({port} x) => ({port} y) {{ y = Identity(x) }}")
    assert json.loads(cameo("run", model, "-i", f"x={literal}", "--json").stdout) == {"y": expected}


@pytest.mark.parametrize(
    ("port", "literal", "text"),
    [("int64", "1.5", "takes int64"), ("float", "1.npy", "cannot open"), ("string", "words.npy", "cannot open")],
)
def test_a_slip_is_not_taken_for_a_value(cameo, save_model, port, literal, text):
    model = save_model(f"g ({port} x) => ({port} y) {{ y = Identity(x) }}")
    assert text in cameo("run", model, "-i", f"x={literal}", status=1).stderr
