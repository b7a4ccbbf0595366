"""Declaring operators: a kernel over whole tensors, and a type rule."""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ._graph import Graph, Value
from ._host import IN_SANDBOX, call_state, operands
from ._input import Input, detach_kept_inputs
from ._plugin import F, attach, free_parameters, summary
from ._tensor import Dim, ElementType, Tensor, integers, is_array, lift_attribute, lift_dim, lift_dims, lower_dim
from .arrays import Array, asarray
from .arrays._dtypes import dtype_of, kind_order


@dataclass(frozen=True)
class TensorType:
    """What a type rule is shown of an input, and what it gives for an output."""

    element_type: ElementType
    shape: Sequence[int | Dim]
    elements: Sequence[int | Dim] | None = None
    """Those of an input of up to 64 integers, if they are known yet. They are before the kernel runs."""


@dataclass
class Operator:
    kind: ClassVar[str] = "operator"
    entry: dict[str, Any]
    function: Callable[..., Any]
    rule: Callable[..., Any] | None
    element_types: list[ElementType]
    attributes: list[inspect.Parameter]
    arrays: set[int]
    """The inputs that are annotated as arrays."""
    fallback: Callable[..., Any] | None = None

    def infer(self) -> str | None:
        """Sets the types of the outputs, or says why the node is ill-typed."""
        inputs = self._inputs(_input_type)
        attributes = self._attributes()
        for index, given in enumerate(inputs):
            if given and self.element_types and given.element_type not in self.element_types:
                wanted = " or ".join(it.name for it in self.element_types)
                return f"its input {index} must hold {wanted}, not {given.element_type.name}"
        if missing := [name for name, value in attributes.items() if value is inspect.Parameter.empty]:
            return f"it needs the attribute `{missing[0]}`"
        types = self._each(self.rule(*inputs, **attributes)) if self.rule else inputs[:1] * self.entry["outputs"]
        for index, output in enumerate(types):
            if not (hasattr(output, "element_type") and hasattr(output, "shape")):
                raise TypeError(f"a rule must return a TensorType for each output, not {type(output).__name__}")
            operands.set_output_type(index, int(output.element_type), list(map(lower_dim, output.shape)))
        return None

    def compute(self) -> None:
        try:
            self._write(self.function(*self._inputs(self._input), **self._attributes()))
        finally:
            detach_kept_inputs()

    def run(self, graph: int) -> None:
        """Replaces the graph's one node by what the fallback makes of it."""
        assert self.fallback, "the manifest says so"
        call_state()[Graph] = Graph(graph)
        (node,) = Graph.current
        omitted = [None] * (self.entry["inputs"] + self.entry["optional-inputs"] - len(node.inputs))
        attributes = {it.name: node.attribute(it.name, it.default) for it in self.attributes}
        outputs = list(filter(None, node.outputs))
        returned = self.fallback(*node.inputs, *omitted, **attributes)
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        if len(results) < len(outputs):
            raise TypeError(f"the node has {len(outputs)} outputs, but the fallback returned {len(results)}")
        for output, result in zip(outputs, results, strict=False):
            if not (isinstance(result, Value) or is_array(result)):
                raise TypeError(f"a fallback must return a Value for each output, not {type(result).__name__}")
            output.replace_with(result)

    def _input(self, index: int, element_type: ElementType) -> Array:
        return Array(operands.input_array(index)) if index in self.arrays else Input.at(index, element_type)

    def _write(self, returned: Any) -> None:
        if returned is None:
            raise TypeError("the kernel returned nothing")
        if self.entry["outputs"] == 1 and type(returned) is tuple and any(getattr(it, "shape", ()) for it in returned):
            raise TypeError(f"the kernel returned {len(returned)} arrays; declare it with outputs={len(returned)}")
        for index, result in enumerate(self._each(returned)[: operands.output_count()]):
            if isinstance(result, Array) or is_array(result):
                array = _as_output(asarray(result), index)
                operands.write_array(index, array.handle)
                continue
            if not isinstance(result, Tensor):
                result = Tensor.of(result, ElementType(operands.output_type(index)), operands.output_shape(index))
            operands.write_output(index, int(result.element_type), integers(result.shape, "Q"), bytes(result.data))

    def _inputs(self, read: Callable[[int, ElementType], Any]) -> list[Any]:
        types = map(operands.input_type, range(self.entry["inputs"] + self.entry["optional-inputs"]))
        return [read(index, ElementType(it)) if it else None for index, it in enumerate(types)]

    def _attributes(self) -> dict[str, Any]:
        values = ((it, operands.read_attribute(it.name)) for it in self.attributes)
        return {it.name: it.default if value is None else lift_attribute(value) for it, value in values}

    def _each(self, returned: Any) -> list[Any]:
        return [returned] if self.entry["outputs"] == 1 else list(returned)


OPERATORS: dict[str, Operator] = {}


def _input_type(index: int, element_type: ElementType) -> TensorType:
    shape = tuple(map(lift_dim, operands.input_shape(index)))
    return TensorType(element_type, shape, lift_dims(operands.input_elements(index)))


def _as_output(array: Array, index: int) -> Array:
    """Converts the type within its kind, and shapes a flat array. The host refuses any other difference."""
    element_type = ElementType(operands.output_type(index))
    if array.dtype is not element_type and kind_order(array.dtype) <= kind_order(element_type):
        exact, array = array, array.astype(element_type)
        if kind_order(element_type) < 3 and (array.astype(exact.dtype) != exact).any():
            raise OverflowError(f"the result for output {index} is out of range for {element_type.name}")
    if array.ndim <= 1 and array.size == math.prod(shape := operands.output_shape(index)):
        array = array.reshape(shape)
    return array


def operator(
    name: str,
    *,
    rule: Callable[..., TensorType | Sequence[TensorType]] | None = None,
    element_type: ElementType | Sequence[ElementType] | None = None,
    outputs: int = 1,
    opset: int = 1,
    pure: bool = False,
    fallback: Callable[..., Value | Sequence[Value]] | None = None,
    fallback_opset: int | None = None,
) -> Callable[[F], F]:
    """Makes `function(*inputs, **attributes)` the kernel of an operator such as `com.acme.Gelu`.

    Inputs are arrays and, unless they are annotated `arrays.Array`, tensors too. One that defaults to `None` is
    optional. Parameters after `*` are attributes. The kernel
    returns an array, a `Tensor` or the output's elements in row-major order; in process, NumPy's and torch's arrays
    count too. With several `outputs`, it returns one such for each.

    `rule` has the same parameters, but takes and returns `TensorType`. Without it, outputs have the first input's type.
    With `element_type`, which may be a list, inputs of any other are refused. `pure` promises that equal inputs give
    equal results, with no other effect, so that nodes can be folded and merged.

    `fallback` has the same parameters too, but takes and returns `Value`, and computes with `op` as a pass does. Saved
    models get it as a function, and so also run without the plugin. It is written for ONNX's opset `fallback_opset`,
    and converted to the model's; without that, it must suit the model's own.
    """
    if not isinstance(name, str):
        raise TypeError('an operator needs a name, as in @operator("com.acme.Gelu")')
    if fallback is not None and not callable(fallback):
        raise TypeError(f"a fallback must be a function of values, not {type(fallback).__name__}")

    def declare(kernel: F) -> F:
        parameters = free_parameters(kernel)
        inputs = [it for it in parameters if it.kind is not it.KEYWORD_ONLY]
        if any(it.default not in (it.empty, None) for it in inputs):
            raise TypeError(f"the attributes of `{kernel.__name__}` must follow a `*` among its parameters")
        if name in OPERATORS:
            raise ValueError(f"the operator `{name}` is declared twice")
        required = sum(it.default is it.empty for it in inputs)
        (domain, _, own) = name.rpartition(".")
        entry = {"domain": domain, "name": own, "description": summary(kernel), "opset": opset, "pure": pure}
        entry |= {"inputs": required, "optional-inputs": len(inputs) - required, "outputs": outputs}
        entry |= {"fallback": fallback is not None, "fallback-opset": fallback_opset}
        attributes = [it for it in parameters if it.kind is it.KEYWORD_ONLY]
        listed = element_type if isinstance(element_type, list | tuple) else [element_type] if element_type else []
        element_types = [ElementType(it) if isinstance(it, int) else dtype_of(it) for it in listed]
        arrays = {index for index, it in enumerate(inputs) if re.search(r"\bArray\b", str(it.annotation))}
        declared = Operator(entry, kernel, rule, element_types, attributes, arrays, fallback)
        if not IN_SANDBOX:
            return attach(kernel, name, declared)
        OPERATORS[name] = declared
        return kernel

    return declare


def domain_version() -> int:
    """In a rule or a kernel: the version at which the model imports the operator's domain."""
    return operands.domain_version()


def input_count() -> int:
    """In a rule or a kernel: how many inputs the node has, omitted ones included."""
    return operands.input_count()


def output_count() -> int:
    """In a rule or a kernel: how many outputs the node has, omitted ones included."""
    return operands.output_count()
