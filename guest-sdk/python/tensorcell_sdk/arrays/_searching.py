"""Sorting, searching, counting and sets. NaN sorts last."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ._array import Array, ArrayLike, asarray, call, call_all
from ._creation import linspace
from ._dtypes import kind_order
from ._elementwise import result_type
from ._manipulation import concat, flat_unless, stack, swapaxes, take_along_axis, unravel_index

__all__ = [
    "argpartition", "argsort", "argwhere", "bincount", "digitize", "flatnonzero", "histogram", "intersect1d", "isin",
    "lexsort", "nonzero", "partition", "searchsorted", "setdiff1d", "sort", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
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


def lexsort(keys: Iterable[ArrayLike], /) -> Array:
    """The order by the last key, then by the one before it, and so on."""
    first, *others = keys
    order = argsort(first)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order)))
    return order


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
    return (flatnonzero(x),) if x.ndim == 1 else unravel_index(flatnonzero(x), x.shape)


def argwhere(x: ArrayLike, /) -> Array:
    x = asarray(x)
    return stack(nonzero(x), 1) if x.shape else argwhere(x[None])[:, :0]


def digitize(x: ArrayLike, bins: ArrayLike, /, right: bool = False) -> Array:
    bins = asarray(bins)
    if len(bins) and bins[0] > bins[-1]:
        return len(bins) - digitize(x, bins[::-1], right)
    if (bins[1:] < bins[:-1]).any():
        raise ValueError("digitize: the bins must be sorted")
    return searchsorted(bins, x, "left" if right else "right")


def histogram(x: ArrayLike, /, bins: Any = 10, range: Any = None, *, weights: ArrayLike = None) -> tuple[Array, Array]:
    """The counts and the edges. `bins` is the number of equal bins, or their edges."""
    x = asarray(x).flatten()
    edges = asarray(bins)
    if not edges.shape:
        low, high = map(float, range if range is not None else (x.min(), x.max()) if x.size else (0, 1))
        if bins < 1 or not 0 <= high - low < math.inf:
            raise ValueError(f"histogram: there cannot be {bins} bins from {low} to {high}")
        margin = 0.5 * (low == high)
        edges = linspace(low - margin, high + margin, bins + 1, dtype=x.dtype if kind_order(x.dtype) == 3 else None)
    elif (edges[1:] < edges[:-1]).any():
        raise ValueError("histogram: the edges must be sorted")
    # The last bin includes its upper edge.
    places = searchsorted(edges, x, "right") - (x == edges[-1])
    return bincount(places, None if weights is None else asarray(weights).flatten(), len(edges))[1 : len(edges)], edges


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    return call("bincount", (x,) if weights is None else (x, weights), (minlength,))


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    found = call("isin", (x1, x2))
    return ~found if invert else found


def unique(
    x: ArrayLike, /, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """The distinct elements, sorted. All NaN count as one, unlike in the `unique_` functions."""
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
    return UniqueAll(*call_all("unique", (x,), (True, True, True, True)))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    return UniqueCounts(*call_all("unique", (x,), (False, False, True, True)))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    return UniqueInverse(*call_all("unique", (x,), (False, True, False, True)))


def unique_values(x: ArrayLike, /) -> Array:
    return call("unique", (x,), (False, False, False, True))


def union1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return unique(concat([x1, x2], None))


def intersect1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    values = unique(asarray(x1, result_type(asarray(x1), asarray(x2))))
    return values[isin(values, x2)]


def setdiff1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    values = unique(x1)
    return values[~isin(values, x2)]
