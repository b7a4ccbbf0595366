"""Adds nodes and constants to the current graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from . import _graph
from ._handle import Handle
from ._host import edit, graph as wit, structure
from ._parameters import Parameter, constant_attribute, lower_reference
from ._tensor import Attribute, ElementType, Tensor, is_array, lower_attribute, lower_tensor
from .arrays import Array, asarray
from .arrays._array import ArrayLike

if TYPE_CHECKING:
    from ._graph import Graph, Value

Operand: TypeAlias = "Value | Parameter | Tensor | ArrayLike | None"
"""An input of a new node. What is not a `Value` becomes a constant, and `None` omits the input."""

_FLOATS = (ElementType.F32, ElementType.F16, ElementType.F64, ElementType.BF16)


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, _graph.Value) else constant(operand)


def lower_operands(operands: Sequence[Operand], like: Sequence[Operand] = ()) -> list[int | None]:
    """Python's integers become int64. Its floats take the type of the first value of floats, or else float32."""
    ids: list[int | None] = []
    for operand in operands:
        if isinstance(operand, float | list | tuple) and (array := asarray(operand)).dtype == ElementType.F64:
            known = (it.element_type for it in (*like, *operands) if isinstance(it, _graph.Value))
            operand = array.astype(next((it for it in known if it in _FLOATS), ElementType.F32))
        elif not (
            is_array(operand) or isinstance(operand, _graph.Value | Parameter | Tensor | int | list | tuple | None)
        ):
            raise TypeError(f"an input must be a Value, an array, numbers or None, not {type(operand).__name__}")
        ids.append(None if operand is None else as_value(operand).id)
    return ids


def lower_attributes(attributes: Mapping[str, Attribute]) -> list[wit.Attribute]:
    return [wit.Attribute(name, lower_attribute(value)) for name, value in attributes.items()]


def op(operator: str, /, *inputs: Operand, **attributes: Attribute | Graph | Parameter) -> Value:
    """Adds a node, as in `op("Softmax", x, axis=-1)`. If all inputs are constant, the host computes it at the end."""
    return op_with_outputs(1, operator, *inputs, **attributes)[0]


def op_with_outputs(
    count: int, operator: str, /, *inputs: Operand, **attributes: Attribute | Graph | Parameter
) -> list[Value]:
    """Adds a node with several results."""
    plain = {name: it for name, it in attributes.items() if not isinstance(it, _graph.Graph | Parameter)}
    node = _graph.Graph.current.id, operator, lower_operands(inputs), lower_attributes(plain)
    if len(plain) == len(attributes):
        return list(map(_graph.Value, edit.add_node(*node, count)))
    subgraphs = [structure.Subgraph(name, it.id) for name, it in attributes.items() if isinstance(it, _graph.Graph)]
    referring = [lower_reference(name, it) for name, it in attributes.items() if isinstance(it, Parameter)]
    return list(map(_graph.Value, structure.add_nested_node(*node, subgraphs, referring, count)))


def constant(tensor: Tensor | ArrayLike | Parameter) -> Value:
    """Adds a constant from a `Tensor`, an array, or whatever `arrays.asarray` takes, as in `constant([0, -1])`."""
    if isinstance(tensor, Parameter):
        return op("Constant", **{constant_attribute(tensor): tensor})
    if isinstance(tensor, Tensor):
        return _graph.Value(edit.add_constant(_graph.Graph.current.id, lower_tensor(tensor)))
    array = asarray(tensor)
    return _graph.Value(edit.add_array(_graph.Graph.current.id, array.handle))


def _element_type(value: Handle) -> ElementType:
    return ElementType(wit.element_type(value.id))


class Arithmetic(Handle):
    """The operators of a value, each of which adds a node."""

    __slots__ = ()

    def sqrt(self) -> Value:
        return op("Sqrt", self)

    def reshape(self, shape: Iterable[int]) -> Value:
        """One size may be -1."""
        return op("Reshape", self, constant(Tensor.of(shape, ElementType.I64)))

    def transpose(self, permutation: Sequence[int]) -> Value:
        return op("Transpose", self, perm=permutation)

    def _operand(self, other: Value | Parameter | ArrayLike) -> Value:
        """As a value of this one's element type, unless it is a value already."""
        if isinstance(other, _graph.Value):
            return other
        if isinstance(other, Parameter) or not _element_type(self):
            return op("CastLike", other, self)
        if is_array(other) or isinstance(other, Sequence):
            given = asarray(other)
            converted = given.astype(_element_type(self))
            if given.dtype in _FLOATS and converted.dtype not in _FLOATS and (converted != given).any():
                raise TypeError(f"these numbers cannot be converted to {converted.dtype.name}; cast the value first")
            return constant(converted)
        return _graph.Value(edit.add_reals(_graph.Graph.current.id, int(_element_type(self)), [], [float(other)]))

    def __neg__(self) -> Value:
        return op("Neg", self)

    def __add__(self, other: Operand) -> Value:
        return op("Add", self, self._operand(other))

    def __radd__(self, other: Operand) -> Value:
        return self._operand(other) + self

    def __sub__(self, other: Operand) -> Value:
        return op("Sub", self, self._operand(other))

    def __rsub__(self, other: Operand) -> Value:
        return self._operand(other) - self

    def __mul__(self, other: Operand) -> Value:
        return op("Mul", self, self._operand(other))

    def __rmul__(self, other: Operand) -> Value:
        return self._operand(other) * self

    def __truediv__(self, other: Operand) -> Value:
        return op("Div", self, self._operand(other))

    def __rtruediv__(self, other: Operand) -> Value:
        return self._operand(other) / self

    def __pow__(self, other: Operand) -> Value:
        return op("Pow", self, self._operand(other))

    def __matmul__(self, other: Value | Array) -> Value:
        return op("MatMul", self, self._operand(other))

    def __rmatmul__(self, other: Array) -> Value:
        return op("MatMul", self._operand(other), self)

    # NumPy then leaves `array * value` to the value.
    __array_ufunc__ = None
