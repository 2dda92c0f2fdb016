from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

MAX_ROWS: int

class Precision(Enum):
    f32 = 0
    bf16 = 1
    int8 = 2
    tf32 = 3

class ModelOptions:
    device: str
    precision: Precision
    optimize: bool
    max_threads: int

class Port:
    name: str
    has_default: bool
    shape: list[int | str | None] | None
    types: list[str]
    labels: list[str]
    label_type: str

class StopFlag:
    is_set: bool

class Model:
    def __init__(self, source: bytes, is_path: bool, options: ModelOptions, /) -> None: ...
    def inputs(self) -> list[Port]: ...
    def outputs(self) -> list[Port]: ...
    def notes(self) -> dict[str, Any]: ...
    def batched_requests(self) -> int: ...
    def run(self, output_names: Sequence[str], input_feed: Mapping[str, Any], stop: StopFlag | None) -> list[Any]: ...

class Pipeline:
    def __init__(
        self, source: bytes, options: ModelOptions, pictures: Mapping[str, str], labels: Sequence[str], /
    ) -> None: ...
    def task(self) -> str: ...
    def details(self) -> dict[str, str]: ...
    def outputs(self) -> list[Port]: ...
    def warnings(self) -> list[str]: ...
    def run(
        self,
        inputs: Mapping[str, Any],
        parameters: Mapping[str, bool | int | float | str],
        on_text: Callable[[str], object] | None,
    ) -> dict[str, Any]: ...

def version() -> str: ...
def load_plugin(path: bytes, /) -> None: ...
def set_certificate_authorities(path: bytes, /) -> None: ...
def set_plugin_folder(path: bytes, /) -> None: ...
