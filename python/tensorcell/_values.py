"""Ragged tensors and selected rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from . import _native
from ._arguments import as_items, whole
from ._arrays import Array, as_array, as_id_list
from ._errors import Error
from ._types import Type


class Ragged:
    """Rows cut into nested sequences. Sequence `i` holds the items from `offsets[i]` up to `offsets[i + 1]`.

    `offsets` is one vector, or a list with one for each level, the outermost first. The items of the last level are the
    rows of `values`, which is not copied.
    """

    __slots__ = ("offsets", "values")
    __module__ = "tensorcell"
    values: Array
    offsets: tuple[Array, ...]
    """A vector for each level, the outermost first."""

    def __init__(self, values: Any, offsets: Any) -> None:
        nested = isinstance(offsets, list | tuple) and offsets and np.ndim(offsets[0]) > 0
        self.values = as_array(values, "values")
        self.offsets = tuple(
            as_id_list(level, "offsets").astype(np.int64) for level in (offsets if nested else [offsets])
        )
        _native.checked(self)

    @classmethod
    def from_lengths(cls, values: Any, lengths: Any) -> Self:
        """One level, from the length of each sequence."""
        return cls(values, np.concatenate([[0], np.cumsum(as_id_list(lengths, "lengths"), dtype=np.int64)]))

    @classmethod
    def from_sequences(cls, sequences: Iterable[Any], dtype: Any = None) -> Self:
        """One level, from an array or a list of rows for each sequence."""
        arrays = [as_array(each, "a sequence", dtype) for each in as_items(sequences, "sequences", "a list")]
        # An empty list says nothing about the type or the shape of a row.
        nonempty = [each for each in arrays if each.shape != (0,)] or arrays[:1] or [np.empty(0)]
        try:
            values = np.concatenate(nonempty, dtype=dtype)
        except (TypeError, ValueError) as error:
            raise Error(f"the sequences must have rows of one shape and type: {error}") from None
        return cls.from_lengths(values, [len(each) for each in arrays])

    @classmethod
    def _of(cls, values: Array, offsets: Sequence[Array]) -> Self:
        ragged = object.__new__(cls)
        ragged.values = values
        ragged.offsets = tuple(offsets)
        return ragged

    def _as_value(self, _: str) -> tuple[Any, ...]:
        return self.values, [as_id_list(level, "offsets") for level in self.offsets]

    @property
    def type(self) -> Type:
        """Its type, with the sizes that it has."""
        return Type(_native.checked(self))

    @property
    def lengths(self) -> tuple[Array, ...]:
        """For each level, the length of each sequence."""
        return tuple(np.diff(level) for level in self.offsets)

    def tolist(self) -> list[Any]:
        """Nested lists of Python's numbers."""
        return [each.tolist() for each in self]

    def __len__(self) -> int:
        return len(self.offsets[0]) - 1

    def __getitem__(self, index: int) -> "Array | Ragged":
        """One outermost sequence: an array, or with more levels a `Ragged`. It shares the memory of `values`."""
        at = range(len(self))[index]
        if not isinstance(at, int):
            raise Error("a Ragged is indexed by one number; to pick several sequences, use Gather")
        (start, end) = self.offsets[0][at : at + 2]
        levels = []
        for level in self.offsets[1:]:
            levels.append(level[start : end + 1] - level[start])
            start = level[start]
            end = level[end]
        return self._of(self.values[start:end], levels) if levels else self.values[start:end]

    def __iter__(self) -> Iterator["Array | Ragged"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<tensorcell.Ragged {self.type} with {len(self.values)} rows>"


class SelectedRows:
    """Some rows of a tensor with `height` rows: `values[i]` belongs at `indices[i]`.

    Rows of one index add up, and the other rows are zero. `values` is not copied.
    """

    __slots__ = ("height", "indices", "values")
    __module__ = "tensorcell"
    indices: Array
    values: Array
    height: int

    def __init__(self, indices: Any, values: Any, height: int) -> None:
        self.indices = as_id_list(indices, "indices").astype(np.int64)
        self.values = as_array(values, "values")
        self.height = height
        _native.checked(self)

    @classmethod
    def _of(cls, indices: Array, values: Array, height: int) -> Self:
        rows = object.__new__(cls)
        rows.indices = indices
        rows.values = values
        rows.height = height
        return rows

    def _as_value(self, _: str) -> tuple[Any, ...]:
        return as_id_list(self.indices, "indices"), self.values, whole(self.height, "height")

    @property
    def type(self) -> Type:
        """Its type, with the sizes that it has."""
        return Type(_native.checked(self))

    def __repr__(self) -> str:
        return f"<tensorcell.SelectedRows {self.type} with {len(self.values)} rows>"


def as_plain(value: Any, name: str, dtype: str) -> Array:
    """A number as the declared type. A float may be rounded; any other must keep its value."""
    number = as_array(value, f"input {name!r}")
    if number.ndim == 0 and number.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            plain = number.astype(dtype)
        if plain.dtype.kind not in "biu" or plain == number:
            return plain
    raise Error(f"input {name!r} must be one {dtype}, not {value!r}")
