"""Model files as people have them: each gives the clean file's result, or a message with the file, cause and cure."""

import gzip
import io
import json
import os
import pickle
import random
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_cases

WEIGHTS = np.arange(600, dtype=np.float32)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"


def parse(graph, header='ir_version: 10, opset_import: ["": 21]'):
    return onnx.parser.parse_model(f"<{header}> {graph}")


def adder():
    model = parse("g (float[1] x) => (float[600] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return model


def move_out(tensor, location, offset=0):
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    tensor.external_data.add(key="offset", value=str(offset))


def external_adder(location="model.onnx.data", offset=0):
    model = adder()
    move_out(model.graph.initializer[0], location, offset)
    return model


def field_header(number, size):
    header = bytearray()
    for value in (number << 3 | 2, size):
        while value > 127:
            header.append(value & 127 | 128)
            value >>= 7
        header.append(value)
    return bytes(header)


def field(number, content):
    return field_header(number, len(content)) + content


def zipped(name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr(name, "x")
    return archive.getvalue()


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "mes modèles [1]"
    path.mkdir()
    return path


@pytest.fixture
def save(folder):
    def write(model, name="model.onnx"):
        (folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return folder / name

    return write


@pytest.fixture
def run(cameo, tmp_path):
    """The outputs for these inputs, with another folder as the working one."""

    def outputs(path, **inputs):
        np.savez(tmp_path / "in.npz", **{name: np.float32(value) for name, value in (inputs or {"x": [1]}).items()})
        cameo("run", path, "-i", "in.npz", "-o", "out.npz", cwd=tmp_path)
        return {name: value.tolist() for name, value in np.load(tmp_path / "out.npz").items()}

    return outputs


@pytest.fixture
def complaint(cameo):
    def message(path):
        text = cameo("run", path, "--random", status=1).stderr
        assert str(path) in text
        return text

    return message


SUM = {"y": (WEIGHTS + 1).tolist()}


@pytest.mark.parametrize(
    ("content", "cause", "cure"),
    [
        (LFS_POINTER, "LFS pointer to 90387606 bytes", "git lfs pull"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html>", "web page", "raw link"),
        (b'{"error": "Invalid username or password."}', "JSON", "raw link"),
        (b"Entry not found", "text", "raw link"),
        (b"", "empty (0 bytes)", "download"),
        (b"\x08\x0a", "no graph", "cut off"),
        (adder().SerializeToString()[:1000], "it has 1000 bytes, but the field at byte 2 reaches to byte 24", "again"),
        (b"\x14\0\0\0ORTM" + bytes(50), ".ort format", ".onnx file"),
        (b"\x1c\0\0\0TFL3" + bytes(50), "TFLite", "tf2onnx"),
        (b"GGUF\x03\0\0\0" + bytes(50), "GGUF", "export"),
        (struct.pack("<Q", 2) + b"{}", "safetensors", "export"),
        (zipped("archive/data.pkl"), "PyTorch checkpoint", "torch.onnx.export"),
        (pickle.dumps({}), "pickle", "export"),
        (zipped("model.onnx"), "zip archive", "unpack"),
        (gzip.compress(b"x", mtime=0), "gzip archive", "unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_model(complaint, save, content, cause, cure):
    message = complaint(save(content))
    assert cause in message
    assert cure in message


def test_a_data_file_a_folder_and_nothing(complaint, save, folder):
    assert "the .onnx file that lies beside it" in complaint(save(WEIGHTS.tobytes(), "model.onnx_data"))
    assert "holds none" in complaint(folder)
    assert str(save(adder(), "encoder.onnx")) in complaint(folder)
    assert "No such file" in complaint(folder / "absent.onnx")


def test_no_damage_gives_a_crash(cameo_binary, tmp_path):
    dice = random.Random(0)
    folders = []
    for original in onnx_cases.shipped("node"):
        content = bytearray((original / "model.onnx").read_bytes())
        for _ in range(2):
            content[dice.randrange(len(content))] = dice.choice([0, 1, 2, 3, 7, 127])
        folders.append(tmp_path / original.name)
        folders[-1].mkdir()
        (folders[-1] / "model.onnx").write_bytes(content)
        (folders[-1] / "test_data_set_0").symlink_to(original / "test_data_set_0")
    failures = onnx_cases.run(cameo_binary.with_name("run_cases"), folders)
    assert len(failures) > len(folders) / 2
    assert [name for name, how in failures.items() if "crashed" in how] == []


class TestExternalData:
    def test_it_lies_beside_the_model_at_any_offset(self, run, save):
        offset = 2**32 + 1
        with save(b"", "model.onnx.data").open("wb") as sparse:
            sparse.seek(offset)
            sparse.write(WEIGHTS.tobytes())
        assert run(save(external_adder(offset=offset))) == SUM

    def test_in_an_attribute_of_a_subgraph(self, run, save):
        branch = "b () => (float[600] r) { r = Constant<value = float[1] {0}>() }"
        model = parse(f"""g (float[1] x) => (float[600] y) {{
            c = Cast<to=9>(x) w = If<then_branch = {branch}, else_branch = {branch}>(c) y = Add(x, w) }}""")
        for attribute in model.graph.node[1].attribute:
            tensor = attribute.g.node[0].attribute[0].t
            tensor.CopyFrom(numpy_helper.from_array(WEIGHTS))
            move_out(tensor, save(WEIGHTS.tobytes(), attribute.name).name)
        assert run(save(model)) == SUM

    def test_missing_short_or_a_pointer(self, cameo, complaint, save, folder):
        path = save(external_adder(offset=8))
        assert f"'model.onnx.data': it is missing from {folder}" in complaint(path)
        assert "Add" in cameo("inspect", path).stdout
        save(WEIGHTS.tobytes(), "model.onnx.data")
        assert "tensor 'w' needs 2400 bytes at offset 8, but the file has only 2400 bytes" in complaint(path)
        save(LFS_POINTER, "model.onnx.data")
        assert "git lfs pull" in complaint(path)

    def test_a_cache_of_links(self, run, save, tmp_path):
        snapshot = tmp_path / "snapshot"
        snapshot.mkdir()
        (snapshot / "model.onnx").symlink_to(save(external_adder(), "1f3a"))
        (snapshot / "model.onnx.data").symlink_to(save(WEIGHTS.tobytes(), "9c0e"))
        assert run(snapshot / "model.onnx") == SUM

    def test_it_cannot_lie_outside_the_folder(self, run, complaint, save, folder, tmp_path):
        outside = tmp_path / "other.bin"
        outside.write_bytes(WEIGHTS.tobytes())
        (folder / "link").symlink_to(outside)
        for location in ("../other.bin", outside, "link"):
            assert "outside the model's folder" in complaint(save(external_adder(location)))
        os.link(outside, folder / "hard")
        assert run(save(external_adder("hard"))) == SUM


def test_a_single_file_past_4_gb(run, save):
    model, unused = adder(), 2**32
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    tensor = onnx.TensorProto(name="unused", data_type=onnx.TensorProto.UINT8, dims=[unused]).SerializeToString()
    tensor += field_header(9, unused)
    start = field_header(5, len(tensor) + unused) + tensor
    path = save(model.SerializeToString() + field_header(7, len(start) + unused + len(graph)) + start)
    with path.open("r+b") as sparse:
        sparse.seek(unused, os.SEEK_END)
        sparse.write(graph)
    assert run(path) == SUM


def test_every_way_to_store_a_tensor(run, save):
    model = adder()
    model.graph.initializer[0].CopyFrom(helper.make_tensor("w", onnx.TensorProto.FLOAT, [600], WEIGHTS))
    assert run(save(model)) == SUM
    del model.graph.initializer[0]
    values, places = numpy_helper.from_array(WEIGHTS[1:], "w"), numpy_helper.from_array(np.arange(1, 600))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [600]))
    assert run(save(model)) == SUM


def test_a_tensor_with_too_little_data(complaint, save):
    model = adder()
    model.graph.initializer[0].dims[0] = 10**12
    assert "tensor 'w': it holds 2400 bytes" in complaint(save(model))


def test_deep_nesting_is_refused(complaint, save):
    graph = b""
    for _ in range(3000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    assert "nested deeper than the limit of 64" in complaint(save(field(7, graph)))


def test_all_that_is_unsupported_is_listed_at_once(cameo, save):
    branch = "b () => (float[1] r) { r = Mystery(x) }"
    model = parse(
        f"""g (float[1] x, bool c) => (float[1] y) {{
            a = If<then_branch = {branch}, else_branch = {branch}>(c) b = ai.onnx.contrib.BertTokenizer(a)
            d = ai.onnx.preview.training.Adam(b) y = Relu<slope=1.0>(d) }}""",
        'ir_version: 99, opset_import: ["": 21, "ai.onnx.contrib": 1, "unused": 7]',
    )
    process = cameo("check", save(model), status=1)
    report = process.stdout + process.stderr
    for words in ("Mystery (ai.onnx, opset 21, 2 nodes)", "BertTokenizer (ai.onnx.contrib", "inference", "'slope'"):
        assert words in report
    assert "unused" not in report


def test_a_newer_opset(complaint, save):
    model = adder()
    model.opset_import[0].version = 99
    assert "Add (ai.onnx, opset 99, 1 node): the newest opset known is" in complaint(save(model))


@pytest.mark.parametrize("imports", [[], [("", 21), ("", 21)], [("ai.onnx", 21), ("pkg.unused", 1)]])
def test_loose_imports(run, save, imports):
    model = adder()
    model.graph.node[0].domain = "ai.onnx"
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in imports)
    assert run(save(model)) == SUM


def test_nodes_out_of_order(run, complaint, save):
    branch = "b () => (float[1] r) { r = Neg(late) }"
    nodes = f"y = If<then_branch = {branch}, else_branch = {branch}>(c) c = Cast<to=9>(x) late = Add(x, x)"
    assert run(save(parse(f"g (float[1] x) => (float[1] y) {{ {nodes} }}"))) == {"y": [-2]}
    assert "cycle" in complaint(save(parse("g (float[1] x) => (float[1] y) { y = Add(x, z) z = Neg(y) }")))
    assert "'z' is used, but" in complaint(save(parse("g (float[1] x) => (float[1] y) { y = Add(x, z) }")))


class TestDeclarations:
    def test_an_initializer_is_a_default(self, run, save):
        path = save(parse("g (float[1] x, float[1] w = {2}) => (float[1] y) { v = Neg(w) y = Add(x, v) }"))
        assert run(path, x=[1]) == {"y": [-1]}
        assert run(path, x=[1], w=[5]) == {"y": [-4]}

    def test_old_files_list_weights_as_inputs(self, cameo, run, save):
        header = 'ir_version: 3, opset_import: ["": 8]'
        path = save(parse("g (float[1] w = {2}, float[1] x) => (float[1] y) { y = Add(x, w) }", header))
        assert run(path) == {"y": [3]}
        assert [port["name"] for port in json.loads(cameo("inspect", path, "--json").stdout)["inputs"]] == ["x"]

    def test_names_and_output_shapes_are_hints(self, run, save):
        path = save(
            parse(
                "g (float[n] x, float[n] z) => (float[1] y, float[n] x) <float[1] a>"
                "{ a = Neg(z) y = Concat<axis=0>(x, a) }"
            )
        )
        assert run(path, x=[1], z=[2, 3]) == {"y": [1, -2, -3], "x": [1]}


def test_the_table_in_the_docs_is_current(cameo_binary):
    table = subprocess.run([cameo_binary.with_name("print_operators")], capture_output=True, text=True, check=True)
    assert table.stdout == (Path(__file__).parents[2] / "docs" / "operator-table.md").read_text()
