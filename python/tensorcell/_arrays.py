"""Converts what callers pass to the contiguous, aligned, native arrays that the extension borrows."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arguments import as_mapping
from ._errors import Error

Array: TypeAlias = NDArray[Any]


def as_array(value: Any, name: str, dtype: str | None = None) -> Array:
    """An array, a DLPack tensor or nested lists. It is copied only if its layout demands it; `dtype` is for lists."""
    array = as_strided_array(value, name, dtype)
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def as_strided_array(value: Any, name: str, dtype: str | None = None) -> Array:
    """Like `as_array`, in whatever layout it has."""
    try:
        if isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
        elif hasattr(value, "__dlpack__"):
            array = np.from_dlpack(value)
        elif hasattr(value, "asnumpy"):
            # MXNet's arrays, which NumPy takes for infinite sequences.
            array = value.asnumpy()
        else:
            array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise Error(f"{name} cannot be read as an array: {error}") from None
    return array


def as_ids(value: Any, name: str) -> Array:
    """Whole numbers as int32 or int64, in any shape. The host checks their range."""
    array = as_array(value, name)
    kind = array.dtype.kind
    size = array.dtype.itemsize
    if kind == "i" and size >= 4:
        return array
    if kind == "b":
        raise Error(f"{name} must be ids, not a mask; use np.flatnonzero(mask)")
    if kind == "O" and isinstance(value, Set | Iterator):
        raise Error(f"{name} must be an array or a list, not {type(value).__name__}")
    if kind not in "iuf":
        raise Error(f"{name} must be whole numbers of at most 64 bits, not {array.dtype}")
    if kind == "u" and size >= 4 and (array.size == 0 or int(array.max()) < 2 ** (8 * size - 1)):
        return array.view(f"i{size}")
    with np.errstate(invalid="ignore"):
        ids = array.astype(np.int64)
    if (wrong := np.flatnonzero(ids != array)).size:
        found = array.flat[wrong[0]]
        cause = "out of range" if np.isfinite(found) and found == np.floor(found) else "not a whole number"
        raise Error(f"{name}[{wrong[0]}] is {found}, which is {cause}")
    return ids


def as_id_list(value: Any, name: str) -> Array:
    return one_axis(as_ids(value, name), name)


def as_numbers(value: Any, name: str) -> Array:
    array = as_array(value, name)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise Error(f"{name} must be real numbers of at most 64 bits, not {array.dtype}")
    return array


def one_axis(array: Array, name: str) -> Array:
    if array.ndim > 1:
        raise Error(f"{name} must have one axis, but its shape is {array.shape}")
    return array if array.ndim else array.reshape(1)


def as_feeds(feeds: Mapping[str, Any]) -> dict[str, Any]:
    return dict(as_mapping(feeds, "input_feed"))


def as_input(value: Any, name: str, declared: str | None) -> Array | tuple[tuple[int, ...], list[bytes]]:
    """A model's input: an array, or a shape and strings. As in onnxruntime, lists take the declared type."""
    array = as_array(value, f"input {name!r}", declared)
    if declared and array.dtype.kind in "iu" and isinstance(value, list | tuple | float):
        # NumPy has silently truncated any fractions.
        given = np.asarray(value)
        if given.dtype.kind == "f" and (lost := given[given != array]).size:
            raise Error(f"input {name!r} takes {array.dtype}, but holds {lost[0]}, which is not a whole number")
    if array.dtype.kind in "OSUT" and all(isinstance(each, str | bytes) for each in array.flat):
        encoded = [each.encode(errors="surrogateescape") if isinstance(each, str) else each for each in array.flat]
        return array.shape, encoded
    if array.dtype.kind in "OMm" or array.dtype.names:
        raise Error(f"input {name!r} has dtype {array.dtype}, which no model takes")
    return array


def from_strings(shape: Sequence[int], strings: list[bytes]) -> Array:
    return np.array([each.decode(errors="surrogateescape") for each in strings], object).reshape(shape)
