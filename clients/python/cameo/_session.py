"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from . import _core
from ._errors import Unsupported
from ._metadata import ModelMetadata, NodeArg, node_arg
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions, model_options
from ._providers import CPU, ProviderOptions, Providers, check_providers

if TYPE_CHECKING:
    from concurrent.futures import Executor

UserData = TypeVar("UserData")

_NO_BINDING = "cameo cannot bind inputs and outputs; call run, which copies neither contiguous inputs nor large outputs"


@cache
def _executor(_process: int) -> Executor:
    """A forked process gets a new one, since it has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    # Calls wait on these threads to be batched, so there are enough for a full batch beside a run on each CPU.
    return ThreadPoolExecutor((os.cpu_count() or 1) + 32, "cameo")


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
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be cameo.SessionOptions, not {type(options)}")
        check_providers(providers, provider_options)
        if options.enable_profiling:
            warnings.warn("cameo writes no profile here; run `cameo bench MODEL --profile`", stacklevel=2)
        if options.optimized_model_filepath:
            warnings.warn("cameo writes no optimized model; it optimizes at each load", stacklevel=2)

        # Optimum reads this attribute of ONNX Runtime's sessions.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options = options
        optimize = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        settings = model_options(options.intra_op_num_threads, options.device, options.precision, optimize=optimize)
        self._model = _core.Model(os.fsencode(path_or_bytes), self._model_path is not None, settings)

        # Callers often ask for these before each run.
        inputs, sizes = self._model.inputs(), options._named_sizes
        self._inputs = [node_arg(port, sizes) for port in inputs if not port.has_default]
        self._initializers = [node_arg(port, sizes) for port in inputs if port.has_default]
        self._outputs = [node_arg(port, sizes) for port in self._model.outputs()]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them if `output_names` is None or empty.

        A tensor is a NumPy array, a sequence is a list, a map is a dict, and an empty optional is None. A contiguous
        array is read in place, so it must not change during the run. Outputs belong to the caller.
        """
        return self._model.run(output_names, input_feed, None if run_options is None else run_options._stop)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], UserData, str], object],
        user_data: UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread later calls `callback(outputs, user_data, "")`.

        If the run fails, the callback gets no outputs, and the message in place of the empty text. The input arrays
        must not change until then.
        """
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                sys.excepthook(*sys.exc_info())  # Nobody waits for this task, so its exception would go unseen.

        _executor(os.getpid()).submit(work)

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
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[ProviderOptions | None] | None = None
    ) -> None:
        """Checks the providers as a new session would. The model stays where it is."""
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Does nothing, because cameo never moves a failed run to another device."""

    enable_fallback = disable_fallback

    def io_binding(self) -> NoReturn:
        raise Unsupported(_NO_BINDING)


class IOBinding:
    """Optimum makes one of these even where it will not use it, so only using it is an error."""

    def __init__(self, session: InferenceSession) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(_NO_BINDING)
