"""Fixtures for every suite that drives the built command."""

import os
import subprocess
from pathlib import Path

import onnx
import pytest

from mock_hub import Hub

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", LANGSMITH_TRACING="false")

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def cameo_binary():
    """The command under test: $CAMEO, or else the release build."""
    path = Path(os.environ.get("CAMEO", ROOT / "build" / "bin" / "cameo"))
    assert path.exists(), f"{path} is missing; run make"
    return path.resolve()


@pytest.fixture(scope="session")
def cameo(cameo_binary):
    """Runs the command, requires the given exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        command = [cameo_binary, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert process.returncode == status, process.stdout + process.stderr
        return process

    return run


@pytest.fixture
def save_model(tmp_path):
    """Saves a graph, given in ONNX's text syntax, and returns the file's path."""

    def save(graph, name="model.onnx", opset=21):
        header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1]>'
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(onnx.parser.parse_model(header + graph), path)
        return path

    return save


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on loopback, which hf:// sources then use, with an empty cache."""
    mock = Hub()
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    for name in ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "http_proxy", "all_proxy", "ALL_PROXY"]:
        monkeypatch.delenv(name, raising=False)
    yield mock
    mock.stop()


@pytest.fixture(scope="session")
def minilm():
    """A real sentence encoder, downloaded on first use."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.fixture(scope="session")
def digits():
    """The demo's folder, with model.onnx and seven.json."""
    return ROOT / "examples" / "digits"
