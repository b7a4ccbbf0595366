"""The types of values."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._arguments import whole
from ._errors import Error

Shape: TypeAlias = Sequence[int | str | None]


class Type:
    """The type of a value, from its text form, such as "ragged(f32[N,?,16])", or from the constructors below.

    A `dtype` is whatever NumPy takes for one, or a name of the text form such as "f32". In a shape, a size that is not
    known is a name, -1 or `None`. Wherever a `Type` is expected, its text form will do.
    """

    __slots__ = ("_native",)
    __module__ = "tensorcell"
    _native: _native.Type

    def __init__(self, text: "str | Type") -> None:
        if not isinstance(text, str | Type):
            raise Error(f"a type is a tensorcell.Type or text such as 'f32[N,3]', not {text!r}")
        self._native = text._native if isinstance(text, Type) else _native.Type(text)

    @staticmethod
    def plain(dtype: Any) -> "Type":
        """One boolean, integer or float."""
        if (name := _element(dtype)) in ("string", "c64", "c128", "undefined"):
            raise Error(f"a plain value is a boolean, an integer or a float, not {name}")
        return Type(name)

    @staticmethod
    def tensor(dtype: Any, shape: Shape | None = None) -> "Type":
        """A dense tensor. Without a shape, its rank is unknown."""
        return Type(_tensor(dtype, shape))

    @staticmethod
    def ragged(dtype: Any, shape: Shape | None = None, levels: int = 1) -> "Type":
        """A ragged tensor. Its shape has the number of sequences, -1 for each level, and the shape of a row."""
        return Type(f"ragged({_tensor(dtype, shape)}, {whole(levels, 'levels')})")

    @staticmethod
    def selected_rows(dtype: Any, shape: Shape | None = None) -> "Type":
        """Some rows of a tall tensor of this shape."""
        return Type(f"selected_rows({_tensor(dtype, shape)})")

    @staticmethod
    def array(item: "Type | str") -> "Type":
        """Any number of values of one type: ONNX's sequence."""
        return _container("sequence", item)

    @staticmethod
    def optional(item: "Type | str") -> "Type":
        """One value, or none."""
        return _container("optional", item)

    @staticmethod
    def tuple(*fields: "Type | str") -> "Type":
        """A value of each of these types."""
        return _container("tuple", *fields)

    @staticmethod
    def reader(*fields: "Type | str") -> "Type":
        """A source of tuples with these fields."""
        return _container("reader", *fields)

    @staticmethod
    def channel(item: "Type | str") -> "Type":
        """A queue of values of one type."""
        return _container("channel", item)

    @property
    def kind(self) -> str:
        """The name of the constructor above, or "sparse", "map", "opaque" or "unknown"."""
        return self._native.kind()

    @property
    def is_pod(self) -> bool:
        """Whether it is a plain value."""
        return self._native.predicates()[0]

    @property
    def is_tensor(self) -> bool:
        """Whether it is a tensor in any layout: dense, sparse, ragged or selected rows."""
        return self._native.predicates()[1]

    @property
    def is_composite(self) -> bool:
        """Whether its values are made of others, as tensors are too."""
        return self._native.predicates()[2]

    @property
    def dtype(self) -> str | None:
        """NumPy's name for a plain value, a tensor's elements or a map's keys; "string" for text."""
        return self._native.dtype()

    @property
    def shape(self) -> list[int | str | None] | None:
        """For a tensor of known rank: for each axis a size, the name of a dynamic dimension, or `None`."""
        return self._native.shape()

    @property
    def levels(self) -> int:
        """How many levels of offsets a ragged tensor has. Any other type has 0."""
        return self._native.levels()

    @property
    def parts(self) -> list["Type"]:
        """The fields of a tuple or a reader, or the one type that an array, an optional, a map or a channel holds."""
        return [Type(text) for text in self._native.parts()]

    def agrees(self, other: "Type | str") -> bool:
        """Whether one value could have both types."""
        return self._native.agrees(Type(other)._native)

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Type) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return self._native.text()

    def __repr__(self) -> str:
        return f"tensorcell.Type({str(self)!r})"

    def __reduce__(self) -> Any:
        return Type, (str(self),)


def _container(kind: str, *parts: Type | str) -> Type:
    return Type(f"{kind}({', '.join(str(Type(part)) for part in parts)})")


def _element(dtype: Any) -> str:
    if isinstance(dtype, str) and (name := _native.Type.element_name(dtype)):
        return name
    try:
        found = np.dtype(dtype)
    except TypeError:
        raise Error(f"{dtype!r} is not an element type") from None
    name = "string" if found.kind in "OSUT" else _native.Type.element_name(found.name)
    if name is None or dtype is None:
        raise Error(f"no tensor has elements of type {dtype!r}")
    return name


def _size(size: int | str | None) -> str:
    if isinstance(size, str):
        return '"' + "".join(f"\\x{byte:02x}" for byte in size.encode()) + '"' if size not in ("", "?") else "?"
    return "?" if size is None or size == -1 else str(whole(size, "a size"))


def _tensor(dtype: Any, shape: Shape | None) -> str:
    if isinstance(shape, str) or not (shape is None or hasattr(shape, "__iter__")):
        raise Error(f"a shape is a list of sizes, not {shape!r}")
    return f"{_element(dtype)}[{'..' if shape is None else ','.join(map(_size, shape))}]"
