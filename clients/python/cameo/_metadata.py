"""Describes a model in ONNX Runtime's terms."""

from typing import NamedTuple

from . import _core

# The engine spells types as NumPy and ml_dtypes do. ONNX differs in these, and in having no underscores.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float8_e8m0fnu": "float8e8m0",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float4_e2m1fn": "float4e2m1",
}


class NodeArg:
    """An input or an output, as the file declares it."""

    def __init__(self, name: str, type: str, shape: list[int | str | None]) -> None:
        self.name = name
        self.type = type
        """This is a text such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""
        self._shape = shape

    @property
    def shape(self) -> list[int | str | None]:
        """Each axis is a size, a name, or None. The list is empty for a scalar, a container or an unknown rank."""
        return list(self._shape)  # Callers often fill in the sizes.

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape})"


class ModelMetadata(NamedTuple):
    """What a file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def type_text(types: list[str]) -> str:
    outer, *inner = types or ["undefined"]
    if outer == "sequence":
        return f"seq({type_text(inner)})"
    if outer == "optional":
        return f"optional({type_text(inner)})"
    if outer == "map":
        return f"map({''.join(inner[:1])},{type_text(inner[1:])})"
    return f"tensor({_ONNX_NAMES.get(outer, outer.replace('_', ''))})"


def node_arg(port: _core.Port, named_sizes: dict[str, int]) -> NodeArg:
    # The engine gives a ZipMap's output as rows of scores, with the keys beside them.
    types = ["sequence", "map", port.label_type, "float32"] if port.labels else port.types
    shape = [] if "sequence" in types or "map" in types else port.shape or []
    sizes = [named_sizes.get(size, size) if isinstance(size, str) else size for size in shape]
    return NodeArg(port.name, type_text(types), sizes)
