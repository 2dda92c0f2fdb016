"""Saving outputs loses nothing, and leaves nothing that would pass for them."""

import json
import resource

import numpy as np
import pytest

ONE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
TWO = "g (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }"


def test_a_folder_keeps_no_output_of_an_earlier_run(cameo, save_model, tmp_path):
    folder = tmp_path / "out"
    cameo("run", save_model(TWO), "--random", "-o", folder)
    (folder / "output_notes.pb").touch()
    cameo("run", save_model(ONE), "--random", "-o", folder)
    assert sorted(file.name for file in folder.iterdir()) == ["output_0.pb", "output_notes.pb"]


def test_a_file_that_the_command_reads_is_not_overwritten(cameo, save_model, tmp_path):
    model = save_model(ONE)
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    (tmp_path / "link.npy").symlink_to("x.npy")
    cameo("run", model, "--random", "-o", tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for job in [
        ["run", model, "-i", "x=x.npy", "-o", "./x.npy"],
        ["run", model, "-i", "x.npy", "-o", "link.npy"],
        ["run", model, "-i", "output_0.pb", "-o", "."],
        ["run", model, "--random", "--top=1", "--labels=x.npy", "-o", "x.npy"],
        ["inspect", model, "--plan", "-o", model],
        ["bench", model, "--random", "--seconds=0", "--profile", "--trace", model],
    ]:
        assert "would overwrite" in cameo(*job, status=1, cwd=tmp_path).stderr
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.parametrize("name", ["y.json", "y.npy", "y.npz"])
def test_a_save_that_fails_leaves_the_old_file_whole(cameo, save_model, tmp_path, name):
    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    file = tmp_path / name
    file.write_text("old")
    file.chmod(0o600)
    job = ["run", save_model(ONE), "--random", "--dim=n=1000", "-o", file]
    assert "cannot write" in cameo(*job, status=1, preexec_fn=allow_only_small_files).stderr
    assert file.read_text() == "old"
    cameo(*job)
    assert file.stat().st_size > 1000 and file.stat().st_mode & 0o777 == 0o600
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", name]


def test_a_string_that_numpy_would_shorten_is_refused(cameo, save_model, tmp_path):
    (tmp_path / "x.json").write_text(json.dumps(["a\0"]))
    job = ["run", save_model("g (string[1] x) => (string[1] y) { y = Identity(x) }"), "-i", tmp_path / "x.json"]
    assert "zero byte" in cameo(*job, "-o", tmp_path / "y.npy", status=1).stderr


def test_an_unknown_extension_is_not_a_folder(cameo, save_model, tmp_path):
    job = ["run", save_model(TWO), "-i", "x=[1, -2]", "-o"]
    assert "end a folder's name with /" in cameo(*job, tmp_path / "out.xlsx", status=1).stderr
    assert not (tmp_path / "out.xlsx").exists()
    for name in ["run.1/", "run.1", "out.csv"]:
        cameo(*job, name, cwd=tmp_path)
    assert (tmp_path / "run.1/output_1.pb").exists()
    assert (tmp_path / "out.csv").read_text() == "y,z\n-1.0,1.0\n2.0,2.0\n"
