"""ONNX Runtime's options. One that cannot change an answer is accepted, and any other that cameo lacks is an error."""

from enum import IntEnum
from typing import Literal, NoReturn

from . import _core
from ._errors import InvalidArgument, Unsupported

Precision = Literal["f32", "tf32", "bf16", "int8"]

# The keys that start like these tune only ONNX Runtime's threads, memory and logs, or turn its rewrites off.
_HARMLESS_KEYS = (
    "disable_synchronize_execution_providers",
    "memory.",
    "optimization.disable_specified_optimizers",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.log_",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_ort_model_bytes",
)

# These values ask for what cameo does anyway.
_USUAL_VALUES = {
    "optimization.enable_gelu_approximation": "0",
    "session.load_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
    "session.x64quantprecision": "1",
}


class GraphOptimizationLevel(IntEnum):
    """The first level is the command's --no-optimize. The others all get every rewrite."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """This has no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """This has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _checked_entry(key: str, value: str) -> str:
    if not key.startswith(_HARMLESS_KEYS) and _USUAL_VALUES.get(key) != value:
        raise Unsupported(f"cameo lacks the setting {key}={value}, which might change an answer; leave it out")
    return value


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


def model_options(threads: int, device: str, precision: Precision, *, optimize: bool = True) -> _core.ModelOptions:
    if threads < 0:
        raise InvalidArgument(f"cannot use {threads} threads; give 0 for one on each CPU")
    if precision not in _core.Precision.__members__:
        raise InvalidArgument(f"the precision must be one of {', '.join(_core.Precision.__members__)}: {precision!r}")
    options = _core.ModelOptions()
    options.max_threads, options.device, options.optimize = threads, device, optimize
    options.precision = _core.Precision[precision]
    return options


class _Options:
    """Refuses a name that is misspelt. A dataclass would too, but importing that module takes half as long as cameo."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__} has no option {name!r}")
        super().__setattr__(name, value)


class SessionOptions(_Options):
    """The settings of an InferenceSession. Only the first four have an effect, and two of those are cameo's own."""

    intra_op_num_threads: int = 0
    """This limits the threads of one run. With 0, a run may use every CPU."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    device: str = "cpu"
    """This is the command's --device, such as "opencl"."""
    precision: Precision = "f32"
    """This is the command's --precision."""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def __init__(self, *, intra_op_num_threads: int = 0, device: str = "cpu", precision: Precision = "f32") -> None:
        self.intra_op_num_threads, self.device, self.precision = intra_op_num_threads, device, precision
        self._entries: dict[str, str] = {}
        self._named_sizes: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepts an entry that cannot change an answer, and raises Unsupported for any other."""
        self._entries[key] = _checked_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Makes get_inputs and get_outputs show this size for the axes of that name. Other sizes still run."""
        self._named_sizes[name] = size

    def add_initializer(self, *_: object) -> NoReturn:
        raise Unsupported("cameo takes weights only from the model's files; save them there")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise Unsupported(f"cameo cannot load ONNX Runtime's operators from {path}; see cameo.load_plugin")


class RunOptions(_Options):
    """The settings of a run. Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._stop = _core.StopFlag()

    @property
    def terminate(self) -> bool:
        """Any thread may set this. Each run that has these options then raises Fail, until it is cleared."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Accepts an entry that cannot change an answer, and raises Unsupported for any other."""
        self._entries[key] = _checked_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
