"""Features of any dtype. The host gathers their rows as bytes."""

import math
from typing import Any

import numpy as np

from ._arguments import as_mapping
from ._arrays import Array, as_array
from ._errors import Error
from ._graph_types import Types


class Features:
    """The node features or the edge features of a sampler."""

    def __init__(self, given: Any, types: Types) -> None:
        argument = f"{types.kind}_features"
        given = as_mapping(given, argument)
        self._arrays: list[dict[str, Array]] = [{} for _ in types.counts]
        for index, named in ({0: given} if types.plain else types.by_index(given, argument)).items():
            place = argument if types.plain else f"{argument}[{types.keys[index]!r}]"
            for name, value in as_mapping(named, place).items():
                self._arrays[index][str(name)] = _checked(value, f"{place}[{name!r}]", types.counts[index], types.kind)

    def as_bytes(self) -> list[tuple[int, str, Array]]:
        return [
            (index, name, array.reshape(-1).view(np.uint8).reshape(len(array), _row_bytes(array)))
            for index, named in enumerate(self._arrays)
            for name, array in named.items()
        ]

    def restore(self, index: int, gathered: list[tuple[str, Array]]) -> dict[str, Array]:
        """Views gathered bytes as their features' dtypes."""
        like = self._arrays[index]
        return {name: np.ndarray((len(rows), *like[name].shape[1:]), like[name].dtype, rows) for name, rows in gathered}


def _checked(value: Any, name: str, rows: int, kind: str) -> Array:
    array = as_array(value, name)
    if array.dtype.hasobject:
        raise Error(f"{name} holds Python objects, which cannot be gathered on other threads")
    if array.shape[:1] != (rows,):
        raise Error(f"{name} has shape {array.shape}, but needs a row for each of {rows} {kind}s")
    return array


def _row_bytes(array: Array) -> int:
    return math.prod(array.shape[1:]) * array.itemsize
