"""Dates and durations as times. The host knows only numbers, so they become whole nanoseconds."""

from collections.abc import Set
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array, as_array, as_numbers
from ._errors import ArgumentError, Error

Kind: TypeAlias = str
"""What times were given as: "numbers", "datetime64" or "timedelta64". Only those of one kind can be compared."""

NUMBERS = "numbers"


def as_times(value: Any, name: str) -> tuple[Array, Kind]:
    """Numbers as they are, and dates and durations as int64 nanoseconds."""
    array = as_array(value, name)
    if array.dtype.kind not in "mM":
        return as_numbers(array, name), NUMBERS
    kind = array.dtype.type.__name__
    if np.isnat(array).any():
        raise Error(f"{name} has NaT, which is no time")
    try:
        nanoseconds = array.astype(f"{kind}[ns]", casting="same_kind")
        exact = np.array_equal(nanoseconds.astype(array.dtype), array)
    except (TypeError, OverflowError):
        exact = False
    if not exact:
        raise Error(f"{name} is {array.dtype} and does not fit 64 bits of nanoseconds; cast all times to int64")
    return nanoseconds.view(np.int64), kind


def column_kind(kinds: Set[Kind], column: str | None) -> Kind:
    """The one kind that a time column has in all types of nodes and edges."""
    if len(kinds) > 1:
        raise ArgumentError("`", "time", f"`: {column!r} holds {' and '.join(sorted(kinds))}; give all types the same")
    return next(iter(kinds), NUMBERS)


def as_seed_times(value: Any, name: str, wanted: Kind) -> Array:
    """A number has no unit, so comparing it with a date could show a seed its future."""
    times, kind = as_times(value, name)
    if kind != wanted and times.size:
        remedy = f'give it as {wanted} too, as in `.astype("{wanted}[ns]")` for nanoseconds'
        remedy = "cast it to int64 in their unit" if wanted == NUMBERS else remedy
        raise Error(f"{name} holds {kind}, but the graph's times are {wanted}; {remedy}")
    return times
