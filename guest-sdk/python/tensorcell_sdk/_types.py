"""The types of values, including those that are not dense tensors."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum, auto

from ._handle import Handle
from ._host import types
from ._tensor import Dim, ElementType, Size, lift_dims, lower_dim, lower_element_type


class Kind(StrEnum):
    """What kind of value a type describes."""

    PLAIN = auto()
    """One boolean, integer or float."""
    TENSOR = auto()
    """A dense tensor."""
    RAGGED = auto()
    """Rows divided into nested sequences."""
    SELECTED_ROWS = auto()
    """Some rows of a larger tensor."""
    ARRAY = auto()
    """Any number of values of one type: ONNX's sequence."""
    TUPLE = auto()
    """A fixed number of values, each of its own type."""
    READER = auto()
    """A source of tuples."""
    CHANNEL = auto()
    """A bounded queue."""
    SPARSE = auto()
    """A sparse tensor."""
    OPTIONAL = auto()
    """A value or none."""
    MAP = auto()
    """Keys, each with a value."""
    OPAQUE = auto()
    """A type that only some domain's operators understand."""
    UNKNOWN = auto()
    """Nothing is known, or the kind is newer than this SDK."""

    @classmethod
    def _missing_(cls, value: object) -> Kind:
        return cls.UNKNOWN


def lower_type(type: Type | ElementType, shape: Sequence[Size] | None) -> int:
    """The handle of a whole type, or of a tensor of these elements."""
    if isinstance(type, Type) and shape is None:
        return int(type.id)
    element_type = type.element_type if isinstance(type, Type) else type
    return types.tensor(lower_element_type(element_type), None if shape is None else list(map(lower_dim, shape)))


class Type(Handle):
    """The whole type of a value, as it was known when it was read. It prints in the text form."""

    __slots__ = ()

    def __repr__(self) -> str:
        return types.text(self.id)

    @property
    def kind(self) -> Kind:
        return Kind(types.kind(self.id))

    @property
    def is_pod(self) -> bool:
        """Whether it is one boolean, integer or float."""
        return types.is_pod(self.id)

    @property
    def is_tensor(self) -> bool:
        """Whether it is a tensor in any layout: dense, sparse, ragged or selected rows."""
        return types.is_tensor(self.id)

    @property
    def is_composite(self) -> bool:
        """Whether its values are made of others, as tensors are too."""
        return types.is_composite(self.id)

    @property
    def element_type(self) -> ElementType:
        """The type of a plain value, of a tensor's elements or of a map's keys. Otherwise `UNKNOWN`."""
        return ElementType(types.element_type(self.id))

    @property
    def shape(self) -> tuple[int | Dim, ...] | None:
        """That of a tensor of known rank. A ragged one has an unknown size for each level after the first axis."""
        return lift_dims(types.shape(self.id))

    @property
    def levels(self) -> int:
        """How many levels of offsets a ragged tensor has. Any other type has 0."""
        return types.levels(self.id)

    @property
    def parts(self) -> list[Type]:
        """The fields of a tuple or a reader, or the one type that an array, an optional, a map or a channel holds."""
        return list(map(Type, types.parts(self.id)))
