"""Runs ONNX models with cameo's engine, through ONNX Runtime's interface or by their task.

>>> import cameo as ort
>>> outputs = ort.InferenceSession("model.onnx").run(None, {"x": x})

>>> vectors = cameo.load("hf://Xenova/all-MiniLM-L6-v2").embed(["A cat", "A dog"])
"""

from . import _core
from ._binding import IOBinding, OrtValue
from ._errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile, Unsupported
from ._installation import load_plugin
from ._metadata import ModelMetadata, NodeArg
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._pipeline import Detection, Pipeline, load
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession
from ._stand_in import (
    disable_telemetry_events,
    preload_dlls,
    replace_onnxruntime,
    set_default_logger_severity,
    set_default_logger_verbosity,
)

__version__ = _core.version()

__all__ = [
    "Detection",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "OrtValue",
    "Pipeline",
    "RunOptions",
    "SessionOptions",
    "Unsupported",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "load_plugin",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
