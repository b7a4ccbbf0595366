"""Element types, dimensions, tensors and attributes, and their forms in the bindings."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from importlib import import_module
from typing import Any, TypeAlias

from ._host import graph as wit, operands


class ElementType(IntEnum):
    """ONNX's number for the type of a tensor's elements. A number without a name here is valid too."""

    UNKNOWN = 0
    F32 = 1
    U8 = 2
    I8 = 3
    U16 = 4
    I16 = 5
    I32 = 6
    I64 = 7
    STRING = 8
    BOOL = 9
    F16 = 10
    F64 = 11
    U32 = 12
    U64 = 13
    BF16 = 16
    F8E4M3FN = 17
    F8E5M2 = 19
    U4 = 21
    I4 = 22

    def __eq__(self, other: object) -> bool:
        """It also equals NumPy's type for the same elements, and that type's name."""
        if isinstance(other, int):
            return int.__eq__(self, other)
        return NUMPY_NAMES.get(numpy_name(other)) is self

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    @classmethod
    def _missing_(cls, value: Any) -> ElementType:
        member = int.__new__(cls, value)
        member._name_ = f"TYPE_{value}"
        member._value_ = value
        return member


NUMPY_NAMES = {"bool": ElementType.BOOL, "bfloat16": ElementType.BF16}
NUMPY_NAMES |= {"float8_e4m3fn": ElementType.F8E4M3FN, "float8_e5m2": ElementType.F8E5M2}
NUMPY_NAMES |= {f"float{bits}": ElementType[f"F{bits}"] for bits in (16, 32, 64)}
NUMPY_NAMES |= {f"int{bits}": ElementType[f"I{bits}"] for bits in (4, 8, 16, 32, 64)}
NUMPY_NAMES |= {f"uint{bits}": ElementType[f"U{bits}"] for bits in (4, 8, 16, 32, 64)}


def numpy_name(dtype: object) -> str:
    """Of a type of Python, NumPy or torch, or of a name."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    return {"int": "int64", "float": "float64", "bool_": "bool"}.get(name, name)


def lower_element_type(dtype: Any) -> int:
    """Of ours, or of NumPy or torch."""
    if isinstance(dtype, int):
        return int(dtype)
    if (name := numpy_name(dtype)) not in NUMPY_NAMES:
        raise TypeError(f"{dtype!r} is not an element type")
    return int(NUMPY_NAMES[name])


FORMATS = {1: "f", 2: "B", 3: "b", 4: "H", 5: "h", 6: "i", 7: "q", 9: "?", 10: "e", 11: "d", 12: "I", 13: "Q"}


def _format(element_type: ElementType) -> str:
    if element_type not in FORMATS:
        raise TypeError(f"Python has no numbers of type {element_type.name}; use the tensor's `data`")
    return FORMATS[element_type]


@dataclass(frozen=True)
class Tensor:
    """A dense tensor in the plugin's own memory. Iterating gives its elements in row-major order."""

    element_type: ElementType
    shape: tuple[int, ...]
    data: bytes
    """Little-endian."""

    @classmethod
    def of(
        cls, elements: Iterable[float], element_type: ElementType = ElementType.F32, shape: Sequence[int] | None = None
    ) -> Tensor:
        """From numbers in row-major order. Without a shape, it has one axis, or else that of an array."""
        if is_array(elements):
            return _from_array(elements, element_type, shape)
        numbers = list(elements)
        code = _format(element_type)
        try:
            data = struct.pack(f"<{len(numbers)}{code}", *numbers)
        except OverflowError:
            data = b"".join(_pack_rounding_up(code, number) for number in numbers)
        return cls(element_type, (len(numbers),) if shape is None else tuple(shape), data)

    def tolist(self) -> list[Any]:
        """The elements in row-major order, as one flat list."""
        code = _format(self.element_type)
        return list(struct.unpack(f"<{len(self.data) // struct.calcsize(code)}{code}", self.data))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """For `numpy.asarray`, which gives a read-only view."""
        view = import_module("numpy").frombuffer(self.data, f"<{_format(self.element_type)}").reshape(self.shape)
        return view.astype(dtype or view.dtype, copy=bool(copy))

    def __dlpack__(self, **keywords: Any) -> Any:
        """For `torch.from_dlpack`, which gives a copy."""
        return self.__array__(copy=True).__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def _from_array(elements: Any, element_type: ElementType, shape: Sequence[int] | None) -> Tensor:
    """Only an array of at most one axis takes the given shape, so that the host notices a transposed answer."""
    if hasattr(elements, "handle"):
        given = elements
        data = given.astype(element_type).data
    else:
        given = import_module("numpy").asarray(elements.detach().cpu() if hasattr(elements, "detach") else elements)
        data = given.astype(f"<{_format(element_type)}", casting="same_kind", copy=False).tobytes()
    return Tensor(element_type, given.shape if shape is None or given.ndim > 1 else tuple(shape), data)


def _pack_rounding_up(code: str, number: float) -> bytes:
    """A float too large for its type is infinite, as in any other kernel."""
    try:
        return struct.pack(f"<{code}", number)
    except OverflowError:
        return struct.pack(f"<{code}", number * float("inf"))


class Dim:
    """A size that is not fixed. In a type rule it takes `+`, `-`, `*` and `//`. An unknown one equals no other."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        """A name or a formula of names; `None` if nothing is known."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.name is not None and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name or "?"

    @staticmethod
    def broadcast(a: int | Dim, b: int | Dim) -> int | Dim:
        """In a type rule: the size that two sizes broadcast to."""
        return _combine("broadcast", a, b)

    def __add__(self, other: int | Dim) -> int | Dim:
        return _combine("+", self, other)

    def __sub__(self, other: int | Dim) -> int | Dim:
        return _combine("-", self, other)

    def __rsub__(self, other: int) -> int | Dim:
        return _combine("-", other, self)

    def __mul__(self, other: int | Dim) -> int | Dim:
        return _combine("*", self, other)

    def __floordiv__(self, other: int | Dim) -> int | Dim:
        return _combine("/", self, other)

    def __rfloordiv__(self, other: int) -> int | Dim:
        return _combine("/", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


def _combine(operation: str, a: int | Dim, b: int | Dim) -> int | Dim:
    return lift_dim(operands.combine(operation, lower_dim(a), lower_dim(b)))


def lift_dim(dim: wit.Dimension) -> int | Dim:
    if isinstance(dim, wit.Dimension_Fixed):
        return dim.value
    return Dim(dim.value if isinstance(dim, wit.Dimension_Symbolic) else None)


def lift_dims(dims: list[wit.Dimension] | None) -> tuple[int | Dim, ...] | None:
    return None if dims is None else tuple(map(lift_dim, dims))


Size: TypeAlias = int | str | Dim | None
"""The size of an axis in a declaration: fixed, named, that of another axis, or unknown."""


def lower_dim(dim: Size) -> wit.Dimension:
    if dim is None or isinstance(dim, str):
        dim = Dim(dim)
    if isinstance(dim, Dim):
        return wit.Dimension_Unknown() if dim.name is None else wit.Dimension_Symbolic(dim.name)
    return wit.Dimension_Fixed(integers([dim], "q")[0])


def lift_tensor(tensor: wit.Tensor) -> Tensor:
    return Tensor(ElementType(tensor.element_type), tuple(tensor.shape), tensor.data)


def lower_tensor(tensor: Tensor) -> wit.Tensor:
    return wit.Tensor(int(tensor.element_type), integers(tensor.shape, "Q"), bytes(tensor.data))


def integers(numbers: Iterable[int], code: str = "I") -> list[int]:
    """Raises for what does not fit the C type `code`. The bindings would crash on it, without a traceback."""
    return array(code, plain(numbers)).tolist()


def plain(values: Any) -> Any:
    """An array or a NumPy scalar as Python's lists and numbers. Anything else stays."""
    return values.tolist() if is_array(values) else values


def is_array(values: object) -> bool:
    """Whether it is an array of the host, of NumPy or of torch."""
    return hasattr(values, "__array__") and not isinstance(values, Tensor)


Attribute: TypeAlias = int | float | str | Tensor | Sequence[int] | Sequence[float] | Sequence[str]
"""What an attribute can hold. Write `1.0`, not `1`, where the operator takes a float."""


def lift_attribute(value: wit.AttributeValue) -> Any:
    return lift_tensor(value.value) if isinstance(value, wit.AttributeValue_Tensor) else value.value


def lower_attribute(value: Attribute) -> wit.AttributeValue:
    is_element_type = isinstance(value, type) or type(value).__name__.lower().endswith("dtype")
    value = lower_element_type(value) if is_element_type else plain(value)
    match value:
        case int():
            return wit.AttributeValue_Integer(integers([value], "q")[0])
        case float():
            return wit.AttributeValue_Real(value)
        case str():
            return wit.AttributeValue_Text(value)
        case Tensor():
            return wit.AttributeValue_Tensor(lower_tensor(value))
    items: list[Any] = list(map(plain, value))
    if all(isinstance(item, int) for item in items):
        return wit.AttributeValue_Integers(integers(items, "q"))
    if all(isinstance(item, str) for item in items):
        return wit.AttributeValue_Texts(items)
    return wit.AttributeValue_Reals(list(map(float, items)))
