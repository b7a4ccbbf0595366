"""Ids and pairs of ids that callers give, and the names of the two types of a graph without types."""

from typing import Any

import numpy as np

from .._arrays import Array, as_id_list
from .._errors import Error
from .._torch import numbers

NODE = "node"
EDGE = (NODE, "edge", NODE)


def checked_ids(ids: Any, name: str, count: int) -> Array:
    """A copy, checked now and not in the middle of an epoch."""
    array = as_id_list(numbers(ids), name).astype(np.int64)
    if (wrong := np.flatnonzero((array < 0) | (array >= count))).size:
        raise Error(f"`{name}` has the id {array[wrong[0]]}, which is out of range; there are {count} nodes")
    return array


def checked_pairs(pairs: Any, name: str, counts: tuple[int, int]) -> Array:
    ends = as_pairs(pairs, name)
    return np.stack([checked_ids(ids, name, count) for ids, count in zip(ends, counts, strict=True)])


def as_pairs(pairs: Any, name: str) -> Array:
    # PyG's `EdgeIndex` has no array of its own.
    ends = numbers(pairs.as_tensor() if hasattr(pairs, "as_tensor") else pairs)
    if ends.ndim != 2 or len(ends) != 2:
        raise Error(f"`{name}` must have the shape [2, pairs], not {list(ends.shape)}")
    return ends
