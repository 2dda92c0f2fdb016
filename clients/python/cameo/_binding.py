"""ONNX Runtime's OrtValue and IOBinding, for values in the CPU's memory. They are no faster than `run`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgument, Unsupported
from ._metadata import type_text

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._options import RunOptions
    from ._session import InferenceSession

# This is a type of NumPy's, or a number of onnx.TensorProto.DataType.
ElementType = Any

_ONNX_NUMBERS = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}
_NUMPY_NAMES = {number: name for name, number in _ONNX_NUMBERS.items()}


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Unsupported(f"cameo takes and gives values only in the CPU's memory, not on {device_type!r}")


def _numpy_type(element_type: ElementType) -> np.dtype[Any]:
    import numpy as np

    name = _NUMPY_NAMES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type).name
    if name not in _ONNX_NUMBERS:
        raise Unsupported(f"cameo cannot bind a buffer of type {element_type}; call run")
    return np.dtype(name)


def _value_at(address: int, element_type: ElementType, shape: Sequence[int]) -> OrtValue:
    import ctypes

    import numpy as np

    dtype, count = _numpy_type(element_type), math.prod(shape)
    if count == 0:
        return OrtValue(np.empty(shape, dtype))
    if not address:
        raise InvalidArgument("buffer_ptr is null")
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


def _describe(array: NDArray[Any]) -> str:
    return f"{array.dtype}{list(array.shape)}"


class OrtValue:
    """Holds an input or an output, in the form that `run` takes and gives."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        """Shares the memory of a contiguous array, and copies any other."""
        import numpy as np

        _require_cpu(device_type)
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: ElementType, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        import numpy as np

        _require_cpu(device_type)
        return cls(np.zeros(shape, _numpy_type(element_type)))

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return hasattr(self._value, "dtype")

    def numpy(self) -> NDArray[Any]:
        """Returns the array itself, and not a copy."""
        if not self.is_tensor():
            raise InvalidArgument("this value is not a tensor; `run` gives it as a list, a dict or None")
        array: NDArray[Any] = self._value
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        target, source = self.numpy(), data.numpy() if isinstance(data, OrtValue) else data
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise InvalidArgument(f"cannot copy {_describe(source)} into {_describe(target)}")
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Returns a text such as "tensor(float)"."""
        dtype = self.numpy().dtype
        return type_text(["string" if dtype.kind in "OSU" else dtype.name])

    def element_type(self) -> int:
        """Returns a number of onnx.TensorProto.DataType."""
        return _ONNX_NUMBERS[_numpy_type(self.numpy().dtype).name]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"


class IOBinding:
    """Holds the inputs and outputs for `run_with_iobinding`. Memory that is given by its address must stay valid."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._targets: dict[str, OrtValue | None] = {}  # An output has None if the caller gave no memory for it.
        self._results: dict[str, OrtValue] = {}

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue.ortvalue_from_numpy(arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = _value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each run copies the output into this value, whose type and shape must be the output's."""
        self._targets[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, the first run allocates the output, and later ones reuse it while its shape stays."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """Returns the outputs in the order in which they were bound. The next run may overwrite them."""
        if self._results.keys() != self._targets.keys():
            raise InvalidArgument("there are no outputs yet; call run_with_iobinding first")
        return [self._results[name] for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Any]:
        from copy import deepcopy

        return [value._value.copy() if value.is_tensor() else deepcopy(value._value) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing, because no copy is ever under way."""

    synchronize_outputs = synchronize_inputs

    def _run(self, session: InferenceSession, run_options: RunOptions | None) -> None:
        if session is not self._session:
            raise InvalidArgument("this binding belongs to another session")
        if not self._targets:
            raise InvalidArgument("no output is bound; call bind_output")
        names = list(self._targets)
        outputs = dict(zip(names, session.run_with_ort_values(names, self._inputs, run_options), strict=True))
        for name, target in self._targets.items():
            if target is not None and not _fits(outputs[name], target):
                given, bound = _describe(outputs[name].numpy()), _describe(target.numpy())
                raise InvalidArgument(f"output {name!r} is {given}, but it is bound to {bound}")
        for name, output in outputs.items():
            if name in self._results and _fits(output, self._results[name]):
                self._results[name].update_inplace(output)
            else:
                self._results[name] = output


def _fits(value: OrtValue, target: OrtValue) -> bool:
    if not value.is_tensor() or not target.is_tensor():
        return False
    return value.numpy().dtype == target.numpy().dtype and value.shape() == target.shape()
