"""The exceptions, under ONNX Runtime's names where it has one. Each carries the engine's own message."""


class Fail(Exception):
    """A load or a run failed. Every other exception of cameo is also one of these."""


class InvalidArgument(Fail, ValueError):
    """An input, a name or an option is wrong."""


class InvalidGraph(Fail):
    """The model is damaged, is not ONNX, or breaks one of its rules."""


class NoSuchFile(Fail, FileNotFoundError):
    """There is no such file, folder or repository."""


class Unsupported(Fail, NotImplementedError):
    """The model or the option is valid, but cameo lacks it. ONNX Runtime calls this NotImplemented."""


InvalidProtobuf = InvalidGraph
