"""Lets cameo stand in for ONNX Runtime in code that imports it."""

import sys

_EXCEPTIONS = ["Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile"]
_NAMES = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
]


def replace_onnxruntime() -> None:
    """Makes the libraries that are imported after this call, such as Optimum, run their models on cameo.

    If ONNX Runtime is installed, only its sessions and their options, values and exceptions are replaced, since
    libraries also import its tools. Otherwise `import onnxruntime` gives cameo.
    """
    import cameo

    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        onnxruntime = sys.modules["onnxruntime"] = cameo
    if onnxruntime is cameo:
        return
    for name in _NAMES:
        setattr(onnxruntime, name, getattr(cameo, name))
    exceptions = onnxruntime.capi.onnxruntime_pybind11_state
    for name in _EXCEPTIONS:
        setattr(exceptions, name, getattr(cameo, name))
    exceptions.NotImplemented = cameo.Unsupported


def set_default_logger_severity(level: int) -> None:
    """Does nothing, because the engine writes no log."""


set_default_logger_verbosity = set_default_logger_severity


def disable_telemetry_events() -> None:
    """Does nothing, because cameo sends no reports."""


def preload_dlls(*_: object, **__: object) -> None:
    """Does nothing, because each plug-in loads its own libraries."""
