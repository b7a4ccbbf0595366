"""Pickles a loader's data without the contents of the files that it maps."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from .._mapped import by_reference
from .._torch import Feature


def portable(data: Any) -> Any:
    """`data`, or an object that unpickles as it, in which each mapped attribute is a reference to its file."""
    if isinstance(data, tuple):
        return tuple(map(portable, data))
    if not isinstance(data, Data | HeteroData):
        return data
    rest = copy.copy(data)
    mapped = []
    for index, store in enumerate(rest.stores):
        for name, value in list(store.items()):
            rows = Feature(value).rows() if Feature.fits(value) else None
            if rows is not None and (reference := by_reference(rows, may_write=True)) is not rows:
                mapped.append((index, name, reference, None if isinstance(value, np.ndarray) else value.dtype))
                # It keeps the attribute's place.
                store[name] = ()
    return _Call(_restore, rest, mapped) if mapped else data


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _restore(data: Any, mapped: list[tuple[int, str, Any, Any]]) -> Any:
    for index, name, rows, dtype in mapped:
        data.stores[index][name] = rows if dtype is None else torch.from_numpy(rows).view(dtype)
    return data
