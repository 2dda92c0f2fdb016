"""The wheel and pip's own build, as users get them. `make test-wheel` runs these, as root."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import toy_whisper
from python_tools import ROOT

SOURCE = "hf://Xenova/all-MiniLM-L6-v2"
FEEDS = {"input_ids": [[101, 7592, 2088, 102]], "attention_mask": [[1] * 4], "token_type_ids": [[0] * 4]}
BENCH_PYTHON = Path(sys.prefix).with_name("bench-venv") / "bin/python"

pytestmark = pytest.mark.timeout(7200)


def run(*command, **options):
    return subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def wheel():
    return max(ROOT.glob(f"build/packages/cameo_onnx-*-cp3{sys.version_info.minor}-*.whl"), key=os.path.getmtime)


@pytest.fixture
def check_minilm(minilm, tmp_path):
    """Downloads MiniLM with an installed package, runs it in both ways, and serves it."""
    (states,) = onnxruntime.InferenceSession(minilm).run(None, FEEDS)
    vector = states[0].mean(0) / np.linalg.norm(states[0].mean(0))
    script = f"""if True:
        import glob, json, os, cameo
        vector = cameo.load("{SOURCE}").embed("Hello world")
        (path,) = glob.glob(os.environ["HF_HOME"] + "/hub/*Xenova*/snapshots/*/onnx/model.onnx")
        print(json.dumps([vector.tolist(), cameo.InferenceSession(path).run(None, {FEEDS})[0].tolist()]))
    """

    def check(inside, venv):
        embedded, ran = json.loads(run(*inside, f"{venv}/bin/python", "-c", script, cwd=tmp_path))
        np.testing.assert_allclose(embedded, vector, atol=1e-5)
        np.testing.assert_allclose(ran, states, atol=1e-4)
        ports = ["--host=127.0.0.1", "--grpc-port=0", "--http-port=0", "--metrics-port=0", "--json"]
        with subprocess.Popen(
            [*inside, f"{venv}/bin/cameo", "serve", SOURCE, *ports], stdout=subprocess.PIPE
        ) as server:
            try:
                url = f"http://127.0.0.1:{json.loads(server.stdout.readline())['http_port']}/v1/embeddings"
                served = json.load(urllib.request.urlopen(url, b'{"input": "Hello world"}'))
            finally:
                server.terminate()
        assert server.returncode == 0
        np.testing.assert_allclose(served["data"][0]["embedding"], vector, atol=1e-5)

    return check


def test_the_wheel_is_small_and_has_its_notices(wheel):
    assert wheel.stat().st_size < 30e6
    with zipfile.ZipFile(wheel) as archive:
        names = {Path(name).name for name in archive.namelist()}
    assert names >= {"libcurl4", "libsndfile1", "libtbb12", "libbz2-1.0", "nanobind", "Apache-2.0"}
    assert names >= {"py.typed", "_core.pyi"}


def test_the_wheel_in_a_root_with_only_python(wheel, check_minilm, tmp_path):
    root = tmp_path / "root"
    run("/usr/sbin/debootstrap", "--variant=minbase", "--include=python3", "bookworm", root)
    assert not [*root.glob("usr/lib/*/libcurl*"), *root.glob("etc/ssl/certs/*"), *root.glob("usr/bin/*cc")]
    run("chroot", root, "python3", "-m", "venv", "--without-pip", "/venv")
    run(sys.executable, "-m", "pip", "download", "--dest", root / "wheels", wheel, "pip")
    pip = f"/wheels/{next(root.glob('wheels/pip-*')).name}/pip"
    run("chroot", root, "/venv/bin/python", pip, "install", "--no-index", "--find-links=/wheels", "cameo-onnx")
    # A proxy needs the machine's own authorities. They go into certifi's list, so that the package must find that.
    (authorities,) = root.glob("venv/lib/*/site-packages/certifi/cacert.pem")
    authorities.write_bytes(authorities.read_bytes() + Path("/etc/ssl/certs/ca-certificates.crt").read_bytes())
    shutil.copyfile("/etc/hosts", root / "etc/hosts")
    # The loader finds the command's folder through /proc, which a bare root lacks.
    (root / "proc/self").mkdir()
    (root / "proc/self/exe").symlink_to("/venv/lib/python3.11/site-packages/cameo/bin/cameo")
    inside = ["chroot", root, "env", "-u", "SSL_CERT_FILE", "-u", "SSL_CERT_DIR", "HF_HOME=/cache"]
    check_minilm(inside, "/venv")

    toy_whisper.whisper(root / "whisper")
    (root / "german.flac").write_bytes(toy_whisper.encoded(toy_whisper.say("german", rate=44100), 44100, "FLAC"))
    script = "import cameo; print(cameo.load('/whisper').transcribe('/german.flac'))"
    assert run(*inside, "/venv/bin/python", "-c", script) == "Guten Tag.\n"
    assert run(*inside, "/venv/bin/cameo", "run", "/whisper", "-i", "/german.flac") == "Guten Tag.\n"

    shutil.copy(ROOT / "examples/digits/model.onnx", root)
    script = "import cameo; cameo.InferenceSession('/model.onnx', cameo.SessionOptions(device='opencl'))"
    errors = subprocess.run([*inside, "/venv/bin/python", "-c", script], capture_output=True, text=True).stderr
    assert "no OpenCL" in errors, "the plug-in loads, and finds no driver"
    shutil.rmtree(root)


def test_the_git_url_in_a_new_venv(check_minilm, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    # With the flags of `make`, the build finds its objects in the compiler's cache.
    like_make = "--config-settings=cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON"
    run(tmp_path / "venv/bin/pip", "install", like_make, f"git+file://{ROOT}", cwd=tmp_path)
    check_minilm(["env", f"HF_HOME={tmp_path}/cache"], tmp_path / "venv")


def test_libraries_give_their_usual_answers(wheel, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel)
    for engine in ["onnxruntime", "cameo"]:
        script = Path(__file__).with_name("libraries.py")
        run(BENCH_PYTHON, script, engine, tmp_path / engine, env=os.environ | {"PYTHONPATH": str(site)})
    ours, usual = (np.load(tmp_path / f"{engine}.npz") for engine in ["cameo", "onnxruntime"])
    assert ours.files == usual.files
    for name in usual:
        print(f"{name} differs by {np.abs(ours[name] - usual[name]).max():.1e}")
        np.testing.assert_allclose(ours[name], usual[name], atol=1e-4, err_msg=name)
