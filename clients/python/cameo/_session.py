"""ONNX Runtime's InferenceSession."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from . import _core
from ._binding import IOBinding, OrtValue
from ._errors import Fail, Unsupported
from ._metadata import ModelMetadata, NodeArg, node_arg
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions, model_options
from ._providers import CPU, ProviderOptions, Providers, choose_provider

UserData = TypeVar("UserData")

_HARMLESS_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


def _warn_of_what_is_ignored(options: SessionOptions, keywords: Mapping[str, object]) -> None:
    if options.enable_profiling:
        warnings.warn("cameo writes no profile here; run `cameo bench MODEL --profile`", stacklevel=3)
    if options.optimized_model_filepath:
        warnings.warn("cameo writes no optimized model; it optimizes at each load", stacklevel=3)
    for name in keywords.keys() - _HARMLESS_KEYWORDS:
        warnings.warn(f"InferenceSession has no argument {name!r}, and ignores it, as ONNX Runtime does", stacklevel=3)


def _load(source: str | bytes, options: SessionOptions, device: str) -> _core.Model:
    threads = max(options.intra_op_num_threads, 0)  # ONNX Runtime takes -1 for its default too.
    optimize = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
    settings = model_options(threads, device, options.precision, optimize=optimize)
    return _core.Model(os.fsencode(source), isinstance(source, str), settings)


def _names(output_names: Iterable[str] | None) -> list[str]:
    if isinstance(output_names, str) and output_names:
        raise TypeError(f"output_names must be a list, such as [{output_names!r}]")
    return [] if output_names is None else list(output_names)


class InferenceSession:
    """A loaded ONNX model. Any number of threads may run it at once.

    The model is a path, or the contents of a file that holds all its weights.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[ProviderOptions | None] | None = None,
        **keywords: object,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be cameo.SessionOptions, not {type(options)}")
        if keywords.get("read_config_from_model"):
            raise Unsupported("cameo reads no options from the model; set them in SessionOptions")
        _warn_of_what_is_ignored(options, keywords)
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)

        provider, device = choose_provider(providers, provider_options)
        if provider == CPU or options.device != "cpu":
            provider, self._model = CPU, _load(source, options, options.device)
        else:
            try:
                self._model = _load(source, options, device)
            except Fail as error:
                self._model = _load(source, options, "cpu")
                warnings.warn(f"cameo cannot use {provider!r}, and runs on the CPU: {error}", stacklevel=2)
                provider = CPU

        # Optimum and InsightFace read these attributes of ONNX Runtime's sessions.
        self._model_path = source if isinstance(source, str) else None
        self._providers = [CPU] if provider == CPU else [provider, CPU]
        self._provider_options: dict[str, dict[str, str]] = {name: {} for name in self._providers}
        self._sess_options = options

        # Callers often ask for these before each run.
        inputs, sizes = self._model.inputs(), options._named_sizes
        self._inputs = [node_arg(port, sizes) for port in inputs if not port.has_default]
        self._initializers = [node_arg(port, sizes) for port in inputs if port.has_default]
        self._outputs = [node_arg(port, sizes) for port in self._model.outputs()]

    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them if `output_names` is None or empty.

        A tensor is a NumPy array, a sequence is a list, a map is a dict, and an empty optional is None. A contiguous
        array is read in place, so it must not change during the run. Outputs belong to the caller.
        """
        return self._model.run(_names(output_names), input_feed, None if run_options is None else run_options._stop)

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], UserData, str], object],
        user_data: UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread later calls `callback(outputs, user_data, "")`.

        If the run fails, the callback gets no outputs, and the message in place of the empty text. The input arrays
        must not change until then. The process does not end before its last callback.
        """
        from ._background import submit

        names, feed = _names(output_names), dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except BaseException:
                sys.excepthook(*sys.exc_info())  # Nobody waits for this task, so its exception would go unseen.

        submit(work)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that have no initializer."""
        return list(self._inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have an initializer, and so may be left out."""
        return list(self._initializers)

    def get_outputs(self) -> list[NodeArg]:
        """Returns the outputs, with the shapes that the file declares."""
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._model.notes())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[ProviderOptions | None] | None = None
    ) -> None:
        """Warns if a new session would choose another provider, because the model stays where it is."""
        provider, _ = choose_provider(providers, provider_options)
        if provider != self._providers[0]:
            warnings.warn(f"cameo does not move a loaded model; make a new session for {provider!r}", stacklevel=2)

    def disable_fallback(self) -> None:
        """Does nothing, because cameo never moves a failed run to another device."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Returns no file's name, because cameo writes no profile here."""
        return ""
