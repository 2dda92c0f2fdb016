"""The interface of `onnx.backend`, through which ONNX's own runner can test cameo. This module needs `onnx`.

>>> tests = onnx.backend.test.BackendTest(cameo.backend)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ._errors import InvalidArgument, Unsupported
from ._session import InferenceSession


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._outputs = base.namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, as a list in the model's order, or as one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self._session.get_inputs()]
            if len(values) != len(names):
                raise InvalidArgument(f"the model has {len(names)} inputs, but {len(values)} were given")
            inputs = dict(zip(names, values, strict=True))
        return self._outputs(*self._session.run(None, inputs))


class Backend(base.Backend):
    """Runs models on the CPU."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise Unsupported(f"this backend runs on the CPU, not on {device}")
        return BackendRep(InferenceSession(model.SerializeToString()))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a list of arrays, at `opset_version` or else at the newest opset of its domain."""
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.get("opset_version") or onnx.defs.get_schema(node.op_type, domain=node.domain).since_version
        opsets = [helper.make_opsetid(node.domain, version)]
        model = helper.make_model(helper.make_graph([node], "node", ports, outputs), opset_imports=opsets)
        return cls.prepare(model, device).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
