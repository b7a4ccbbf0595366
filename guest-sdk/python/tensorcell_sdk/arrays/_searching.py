"""Sorting, searching, counting and sets. NaN sorts last."""

from typing import Any, NamedTuple

from ._array import Array, ArrayLike, asarray, call, call_all
from ._manipulation import concat, flat_unless, swapaxes, take_along_axis

__all__ = [
    "argpartition", "argsort", "bincount", "flatnonzero", "intersect1d", "isin", "nonzero", "partition", "searchsorted",
    "setdiff1d", "sort", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def _along_last(name: str, x: ArrayLike, axis: int | None, parameter: int) -> Array:
    x, axis = flat_unless(x, axis)
    if axis == x.ndim - 1:
        return call(name, (x,), (parameter,))
    return swapaxes(call(name, (swapaxes(x, axis, -1),), (parameter,)), axis, -1)


def argsort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> Array:
    """It is always stable."""
    return _along_last("argsort", x, axis, bool(descending))


def sort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> Array:
    return take_along_axis(x, argsort(x, axis, descending=descending), axis)


def argpartition(x: ArrayLike, kth: int, /, axis: int | None = -1) -> Array:
    return _along_last("argpartition", x, axis, kth)


def partition(x: ArrayLike, kth: int, /, axis: int | None = -1) -> Array:
    return take_along_axis(x, argpartition(x, kth, axis), axis)


def searchsorted(x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike = None) -> Array:
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: the side must be 'left' or 'right', not {side!r}")
    return call("searchsorted", (x1 if sorter is None else asarray(x1)[sorter], x2), (side == "right",))


def flatnonzero(x: ArrayLike, /) -> Array:
    return call("flatnonzero", (x,))


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    x = asarray(x)
    if not x.shape:
        raise ValueError("nonzero: the array has no axes")
    rest = flatnonzero(x)
    inner = []
    for size in x.shape[:0:-1]:
        rest, position = divmod(rest, size)
        inner.append(position)
    return rest, *inner[::-1]


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    return call("bincount", (x,) if weights is None else (x, weights), (minlength,))


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    found = call("isin", (x1, x2))
    return ~found if invert else found


def unique(
    x: ArrayLike, /, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """The distinct elements, sorted. All NaN count as one."""
    results = call_all("unique", (x,), (bool(return_index), bool(return_inverse), bool(return_counts)))
    return results[0] if len(results) == 1 else tuple(results)


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: ArrayLike, /) -> UniqueAll:
    return UniqueAll(*unique(x, True, True, True))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    return UniqueCounts(*unique(x, return_counts=True))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    return UniqueInverse(*unique(x, return_inverse=True))


def unique_values(x: ArrayLike, /) -> Array:
    return unique(x)


def union1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return unique(concat([x1, x2], None))


def intersect1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    values = unique(x1)
    return values[isin(values, x2)]


def setdiff1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    values = unique(x1)
    return values[~isin(values, x2)]
