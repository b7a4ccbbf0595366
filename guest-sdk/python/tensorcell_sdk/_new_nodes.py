"""Adds nodes and constants to the current graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _graph
from ._handle import Handle
from ._host import edit, graph as wit, structure
from ._parameters import Parameter, constant_attribute, lower_reference
from ._registry import operator_traits
from ._tensor import Attribute, Dim, ElementType, Tensor, is_array, lower_attribute, lower_tensor
from .arrays import Array, asarray
from .arrays._array import ArrayLike

if TYPE_CHECKING:
    from ._graph import Graph, Value

Operand: TypeAlias = "Value | Parameter | Tensor | ArrayLike | None"
"""An input of a new node. What is not a `Value` becomes a constant, and `None` omits the input."""

_FLOATS = (ElementType.F32, ElementType.F16, ElementType.F64, ElementType.BF16)


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, _graph.Value) else constant(operand)


def lower_operands(operator: str, operands: Sequence[Operand], like: Sequence[Operand] = ()) -> list[int | None]:
    """The ids of the inputs of a node. Python's numbers take their types from the values among these and `like`."""
    ids: list[int | None] = []
    for operand in operands:
        if isinstance(operand, int | float | list | tuple):
            operand = _typed_numbers(
                operator, operand, [it for it in (*like, *operands) if isinstance(it, _graph.Value)]
            )
        elif not (is_array(operand) or isinstance(operand, _graph.Value | Parameter | Tensor | None)):
            raise TypeError(f"an input must be a Value, an array, numbers or None, not {type(operand).__name__}")
        ids.append(None if operand is None else as_value(operand).id)
    return ids


def _typed_numbers(operator: str, numbers: float | Sequence[Any], values: Sequence[Value]) -> Array:
    """Floats are like the first value of floats. Integers are int64, except for an element-wise operator."""
    if isinstance(numbers, Sequence) and any(isinstance(it, _graph.Value) for it in numbers):
        raise TypeError("a list cannot be an input if it holds values; pass them one by one, as in `*values`")
    if isinstance(numbers, Sequence) and any(isinstance(it, Dim) for it in numbers):
        raise TypeError("a dynamic size is no constant; compute it with `Shape`, or give `Reshape` a 0 or a -1")
    array = asarray(numbers)
    types = [it.element_type for it in values]
    if array.dtype == ElementType.F64:
        return array.astype(next((it for it in types if it in _FLOATS), ElementType.F32))
    numeric = [it for it in types if it not in (ElementType.UNKNOWN, ElementType.BOOL, ElementType.STRING)]
    if array.dtype == ElementType.I64 and numeric and operator and "element-wise" in operator_traits(operator):
        return asarray(numbers, numeric[0])
    return array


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
    node = _graph.Graph.current.id, operator, lower_operands(operator, inputs), lower_attributes(plain)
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

    def __eq__(self, other: object) -> bool:
        """Whether both are the same value. The elements are not compared."""
        if isinstance(other, int | float) or is_array(other):
            raise TypeError('`==` and `!=` do not compare the elements of a value; write op("Equal", value, other)')
        return super().__eq__(other)

    __hash__ = Handle.__hash__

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
