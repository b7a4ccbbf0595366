"""Features of any dtype and layout. The host gathers their rows as bytes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arguments import as_mapping
from ._arrays import Array, as_strided_array
from ._errors import Error
from ._graph import Graph
from ._graph_types import Types
from ._mapped import by_reference, extent, is_mapped


class Features:
    """The node features or the edge features of a sampler. Each is an array, or the name of one of the graph's columns.

    An array that is mapped from a file pickles as a reference to it.
    """

    def __init__(self, given: Any, graph: Graph, types: Types) -> None:
        argument = f"{types.kind}_features"
        self._sources: list[dict[str, Array | str]] = [{} for _ in types.counts]
        self._pickles_whole = False
        if _is_names(given):
            by_index = _columns_by_type(given, graph, types, argument)
        else:
            given = as_mapping(given, argument)
            by_index = {0: given} if types.plain else types.by_index(given, argument)
        for index, named in by_index.items():
            place = argument if types.plain else f"{argument}[{types.keys[index]!r}]"
            named = {name: name for name in named} if _is_names(named) else as_mapping(named, place)
            for name, value in named.items():
                is_column = isinstance(value, str)
                source = value if is_column else _checked(value, f"{place}[{name!r}]", types.counts[index], types.kind)
                self._sources[index][str(name)] = source

    def for_host(self) -> list[tuple[int, str, Any]]:
        return [
            (index, name, source if isinstance(source, str) else _as_bytes(source))
            for index, named in enumerate(self._sources)
            for name, source in named.items()
        ]

    def restore(self, index: int, gathered: list[tuple[str, Array]]) -> dict[str, Array]:
        """Views gathered bytes as their features' dtypes."""
        sources = self._sources[index]
        return {name: _like(sources[name], rows) for name, rows in gathered}

    def pickled_whole(self) -> "Features":
        """The same features, for a process that may not have their files."""
        features = object.__new__(Features)
        vars(features).update(vars(self), _pickles_whole=True)
        return features

    def __getstate__(self) -> dict[str, Any]:
        def pickled(source: Array | str) -> Any:
            return source if isinstance(source, str) or self._pickles_whole else by_reference(source)

        sources = [{name: pickled(source) for name, source in named.items()} for named in self._sources]
        return {"_sources": sources, "_pickles_whole": False}


def _is_names(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)


def _columns_by_type(names: list[str], graph: Graph, types: Types, argument: str) -> Mapping[int, Any]:
    """Each type gets those of the columns that it has."""
    columns_of: Any = graph.node_columns if types.kind == "node" else graph.edge_columns
    held = [columns_of(key) for key in types.keys_or_none]
    known = list(dict.fromkeys(name for columns in held for name in columns))
    if unknown := [name for name in names if name not in known]:
        raise Error(f"{argument}: unknown {types.kind} column {unknown[0]!r}; the graph has {known}")
    return {index: [name for name in names if name in columns] for index, columns in enumerate(held)}


def _checked(value: Any, name: str, rows: int, kind: str) -> Array:
    array = as_strided_array(value, name)
    if array.dtype.hasobject:
        raise Error(f"{name} holds Python objects, which cannot be gathered on other threads")
    if array.shape[:1] != (rows,):
        raise Error(f"{name} has shape {array.shape}, but needs a row for each of {rows} {kind}s")
    # A row whose elements lie apart takes a cache miss for each, so in memory a copy is worth its size.
    return array if array[:1].flags.c_contiguous or is_mapped(array) else np.ascontiguousarray(array)


def _as_bytes(array: Array) -> tuple[Array, int, list[tuple[int, int]]]:
    return *extent(array), [*zip(array.shape, array.strides, strict=True), (array.itemsize, 1)]


def _like(source: Array | str, rows: Array) -> Array:
    if isinstance(source, str):
        return rows
    array: Array = np.ndarray((len(rows), *source.shape[1:]), source.dtype, rows)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
