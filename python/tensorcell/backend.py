"""ONNX's backend interface. Pass this module wherever an `onnx.backend.base.Backend` is expected.

Only `run_node` needs the `onnx` package.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import Error, UnsupportedError
from ._model import Model, Source
from ._session import Session

__all__ = ["Outputs", "Prepared", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Outputs(tuple[Any, ...]):
    """The outputs of a run, by position or by name."""

    names: Sequence[str] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class Prepared:
    """A model that is ready to run: ONNX's `BackendRep`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._inputs = [port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())]
        self._outputs = [port.name for port in session.get_outputs()]

    def run(self, inputs: Any, **_: Any) -> Outputs:
        """Takes inputs by name, a list of them in order with those that have a default last, or a single one."""
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) > len(self._inputs):
                raise Error(f"{len(given)} inputs are given, but the model has only {self._inputs}")
            inputs = dict(zip(self._inputs, given, strict=False))
        outputs = Outputs(self.session.run(None, inputs))
        outputs.names = self._outputs
        return outputs


def supports_device(device: str) -> bool:
    """Whether `device` is "CPU", the only one there is."""
    return device.partition(":")[0] == "CPU"


def prepare(model: Model | Source, device: str = "CPU", *, threads: int | None = None, **_: Any) -> Prepared:
    """Makes a session. As the interface demands, keywords that are meant for other backends are ignored."""
    if not supports_device(device):
        raise UnsupportedError(f"device {device!r} is not supported; models run only on 'CPU'")
    return Prepared(Session(model, threads=threads))


def is_compatible(model: Model | Source, device: str = "CPU", **options: Any) -> bool:
    """Whether every operator that the model needs can run on `device`."""
    try:
        prepare(model, device, **options)
    except UnsupportedError:
        return False
    return True


def run_model(model: Model | Source, inputs: Any, device: str = "CPU", **options: Any) -> Outputs:
    """Prepares a model and runs it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any) -> Outputs:
    """Runs one `onnx.NodeProto`, at `opset_version` or else as the installed `onnx` last defined its operator.

    `inputs` go by name, or in the order of the node's inputs that are not omitted. A list is a sequence.
    """
    from onnx import TypeProto, defs, helper

    def type_of(value: Any) -> TypeProto:
        if value is None:
            return helper.make_optional_type_proto(TypeProto())
        if isinstance(value, list):
            item = np.asarray(value[0]).dtype if value else None
            return helper.make_sequence_type_proto(tensor_of(item, None))
        return tensor_of(np.asarray(value).dtype, np.shape(value))

    def tensor_of(dtype: np.dtype[Any] | None, shape: Sequence[int] | None) -> TypeProto:
        return helper.make_tensor_type_proto(0 if dtype is None else helper.np_dtype_to_tensor_dtype(dtype), shape)

    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise Error(f"{len(inputs)} inputs are given, but the node has {names}")
        inputs = dict(zip(names, inputs, strict=True))
    newest = defs.get_schema(node.op_type, node.domain).since_version if defs.has(node.op_type, node.domain) else 1
    # The nodes of a subgraph may be newer than the operator that holds it.
    version = options.pop("opset_version", newest if node.domain else defs.onnx_opset_version())
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, type_of(value)) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opsets = {"": defs.onnx_opset_version(), node.domain: version}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*each) for each in opsets.items()])
    return run_model(model, inputs, device, **options)
