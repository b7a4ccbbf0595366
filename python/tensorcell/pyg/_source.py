"""The graph that a sampler draws from, kept up to date with the attributes that the sampler reads."""

import copy
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from .._arrays import Array
from .._errors import Error
from .._graph import Graph
from .._times import Kind, as_times, column_kind
from .._torch import Snapshot, numbers
from ._backends import backend
from ._graph import TypedView
from ._ids import checked_pairs


class _Column(NamedTuple):
    """An attribute of one type, as the graph has it."""

    snapshot: Snapshot
    values: Array
    kind: Kind
    checksum: int | None
    """For finding writes that PyTorch does not track. `None` until an epoch has begun with the attribute unchanged."""


class Source:
    """It never changes: `current` gives another one, which shares the edges and their indexes."""

    graph: Graph
    """It always has types."""
    time_kind: Kind
    _watched: dict[str, list[Snapshot]]

    def __init__(
        self, data: Any, weight: str | None, time: str | None, columns: Sequence[str], topology: Graph | None = None
    ) -> None:
        """`topology` is that of an earlier source for the same data."""
        self.backend = backend(data)
        self.data = self.backend.data
        self.arguments = (weight, time, columns)
        self._columns: dict[tuple[Any, str], _Column] = {}
        self.topology = topology
        """The copy of the data's edges, without the nodes' columns."""
        if (graph := self.backend.graph or topology) is not None:
            self._counts: dict[Any, int] = {key: graph.num_nodes(key) for key in graph.node_types}
            self._counts |= {key: graph.num_edges(key) for key in graph.edge_types}
            self.graph = _with_columns(graph, self._read(thorough=True))
            return
        nodes = self.backend.node_counts
        if unknown := [end for key in self.backend.edge_types for end in key[::2] if end not in nodes]:
            raise Error(f"the number of nodes of type {unknown[0]!r} is not known; set its `num_nodes`")
        pairs = self.backend.all_edges()
        self._counts = {**nodes, **{key: ends.shape[1] for key, ends in pairs.items()}}
        found = self._read(thorough=True)
        try:
            self.topology = Graph.from_typed_edges(pairs, nodes, {key: found.pop(key, {}) for key in pairs})
        except Error:
            # Only now, since it takes another pass over the edges.
            for key, ends in pairs.items():
                checked_pairs(ends, self.backend.place(key), (nodes[key[0]], nodes[key[2]]))
            raise
        self.graph = _with_columns(self.topology, found)

    def current(self, thorough: bool = False) -> Self:
        """This, or a source with the attributes as they are now.

        Those that were reassigned, or written to by PyTorch, are found without reading them. `thorough` finds the rest.
        """
        if not self._columns or (not thorough and self._is_current()):
            return self
        source = copy.copy(self)
        if changed := source._read(thorough):
            source.graph = _with_columns(self.graph, changed)
            return source
        self._watched = source._watched
        return self

    def granting(self, weight: str | None, columns: Sequence[str]) -> Self:
        """A source for another sampler, with the same times."""
        source = copy.copy(self)
        source.arguments = (weight, self.arguments[1], columns)
        source.graph = _with_columns(self.graph, source._read(thorough=False))
        return source

    @property
    def named(self) -> list[tuple[str, str]]:
        """The attributes that the sampler reads, each after the argument that names it."""
        weight, time, granted = self.arguments
        named = [("weight_attr", weight), ("time_attr", time), *(("columns", each) for each in granted)]
        return [(argument, name) for argument, name in named if name is not None]

    def version(self, key: Any, name: str) -> object:
        """The same object for as long as this column is unchanged."""
        return self._columns.get((key, name), self.graph)

    def node_times(self, node_type: str) -> Array | None:
        if (time := self.arguments[1]) is None or time not in self.graph.node_columns(node_type):
            return None
        return self.graph.node_data(time, node_type)

    def has_times_of(self, other: "Source") -> bool:
        """Whether the edges and the times are the very same."""

        def times(of: Source) -> list[int]:
            return [id(column.values) for (_, name), column in of._columns.items() if name == of.arguments[1]]

        same_edges = self.backend is other.backend and self.topology is other.topology
        return same_edges and self.arguments[1] == other.arguments[1] and times(self) == times(other)

    def _is_current(self) -> bool:
        for name, snapshots in self._watched.items():
            values = self.backend.watched(name)
            if len(values) != len(snapshots) or not all(map(Snapshot.matches, snapshots, values)):
                return False
        return True

    def _read(self, thorough: bool) -> dict[Any, dict[str, Array]]:
        """Looks up the attributes, and returns those that the graph needs anew, by type and name."""
        time = self.arguments[1]
        old = self._columns
        self._columns = {}
        self._watched = {}
        for argument, name in self.named:
            self.backend.check_shows_column(argument, name)
            self._watched[name] = [Snapshot(value) for value in self.backend.watched(name)]
            holders = self.backend.columns(name, self._counts, edges_only=argument == "weight_attr")
            if not holders:
                place = "edge" if argument == "weight_attr" else "node or edge"
                owner, part = ("data", "attribute") if self.backend.graph is None else ("graph", "column")
                raise Error(f"`{argument}` names {name!r}, but the {owner} has no such {place} {part}")
            if self.backend.graph is not None:
                continue
            for key, value in holders.items():
                if (key, name) not in self._columns:
                    self._columns[key, name] = self._column(argument, name, key, value, old.get((key, name)), thorough)
            if argument == "weight_attr":
                for key in self._counts.keys() - holders.keys():
                    if not isinstance(key, str):
                        self._columns[key, name] = _ones(self._counts[key], old.get((key, name)))
        kinds = {column.kind for (_, name), column in self._columns.items() if name == time}
        if isinstance(self.backend.graph, TypedView) and time is not None:
            kinds = self.backend.graph.original._kinds.get(time, set())
        self.time_kind = column_kind(kinds, time)
        changed: dict[Any, dict[str, Array]] = {}
        for (key, name), column in self._columns.items():
            if column is not old.get((key, name)):
                changed.setdefault(key, {})[name] = column.values
        return changed

    def _column(self, argument: str, name: str, key: Any, value: Any, old: _Column | None, thorough: bool) -> _Column:
        """`old`, if it is still right."""
        untouched = old is not None and old.snapshot.matches(value)
        # The sampler reads rows in place, but may keep sums or an index of single numbers.
        if old is not None and untouched and not (thorough and old.values.size == len(old.values)):
            return old
        values, kind = as_times(_as_array(value), f"`{argument}` {name!r}")
        count = self._counts[key]
        unit = "nodes" if isinstance(key, str) else "edges"
        each = "row" if argument == "columns" and unit == "nodes" else "number"
        if values.shape[:1] != (count,) or (each == "number" and values.size != count):
            problem = f"has shape {list(values.shape)}, but needs one {each} for each of {count} {unit}"
            raise Error(f"`{argument}` {name!r} {problem}")
        checksum = None
        # A change that is known already needs no pass over the column.
        if thorough and values.size == count and (old is None or untouched or self.backend.fetches):
            checksum = zlib.crc32(np.ascontiguousarray(values).data)
            if old is not None and (checksum, values.dtype, kind) == (old.checksum, old.values.dtype, old.kind):
                return old
        return _Column(Snapshot(value), values, kind, checksum)


def _as_array(value: Any) -> Array:
    """`numbers` would copy float16 too, but NumPy and the host can read it."""
    is_half = isinstance(value, torch.Tensor) and value.dtype == torch.float16
    return numbers(value.detach().view(torch.int16)).view(np.float16) if is_half else numbers(value)


def _ones(count: int, old: _Column | None) -> _Column:
    """The weights of an edge type that has none."""
    if old is not None and old.snapshot.value is None:
        return old
    return _Column(Snapshot(None), *as_times(np.ones(count, np.float32), "weights"), None)


def _with_columns(graph: Graph, columns: dict[Any, dict[str, Array]]) -> Graph:
    if not columns:
        return graph
    nodes = {key: named for key, named in columns.items() if isinstance(key, str)}
    return graph.with_columns({key: named for key, named in columns.items() if key not in nodes}, nodes)
