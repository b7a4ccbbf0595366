"""A `(FeatureStore, GraphStore)` as the data of a loader. A `tensorcell.Graph` may take the graph store's place."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .._arrays import Array, as_id_list
from .._batch import Batch
from .._errors import Error
from .._graph import Graph
from .._graph_types import EdgeType
from .._torch import numbers
from ._backend import Backend, Features
from ._graph import GraphBackend, check_hides_no_column
from ._ids import EDGE, NODE
from ._subgraph import NO_IDS, Subgraph

# PyG numbers the edges of a type that is stored more than once by the first of these layouts.
_LAYOUTS = ("csc", "coo", "csr")


class StoreBackend(Backend):
    """The edges are read once, and the features for each batch."""

    fetches = True

    def __init__(self, data: Any) -> None:
        self._features, self._edges = data
        self._own = GraphBackend(self._edges) if isinstance(self._edges, Graph) else None
        self._attrs: dict[EdgeType, Any] = {}
        self._keys: dict[tuple[Any, str], Any] = {}
        self._edge_count: int | None = None
        if self._own is not None:
            super().__init__(data, self._own.plain)
            self.graph = self._own.graph
            return
        attrs = self._edges.get_all_edge_attrs()
        if not attrs:
            raise Error("the GraphStore of `data` has no edges")
        super().__init__(data, any(attr.edge_type is None for attr in attrs))
        for attr in attrs[:1] if self.plain else sorted(attrs, key=lambda attr: _LAYOUTS.index(attr.layout.value)):
            self._attrs.setdefault(EDGE if self.plain else tuple(attr.edge_type), attr)

    @cached_property
    def _node_counts(self) -> dict[str, int]:
        """From the edges' `size`, or else the features, or else the largest id."""
        if self._own is not None:
            return self._own.node_counts
        counts: dict[str, int] = {}
        for key, attr in self._attrs.items():
            for end, count in zip(key[::2], attr.size or (), strict=False):
                if count is not None:
                    counts[end] = max(counts.get(end, 0), int(count))
        for attr in self._features.get_all_tensor_attrs():
            if self.plain:
                wanted = NODE not in counts and not isinstance(attr.group_name, tuple) and not self._fits_edges(attr)
            else:
                wanted = isinstance(attr.group_name, str) and attr.group_name not in counts
            if wanted and (count := self._length(attr)) is not None:
                counts[NODE if self.plain else attr.group_name] = count
        known = set(counts)
        for key in self._attrs:
            if not known.issuperset(key[::2]):
                for end, ids in zip(key[::2], self.edges(key), strict=True):
                    if end not in known:
                        counts[end] = max(counts.get(end, 0), int(ids.max(initial=-1)) + 1)
        return counts

    @property
    def node_counts(self) -> dict[str, int]:
        return self._node_counts

    @property
    def edge_types(self) -> list[EdgeType]:
        return list(self._attrs) if self._own is None else self._own.edge_types

    def edges(self, edge_type: EdgeType) -> Array:
        if self._own is not None:
            return self._own.edges(edge_type)
        attr = self._attrs[edge_type]
        name = "the GraphStore's edge_index" + ("" if self.plain else f" of type {edge_type}")
        row, col = (as_id_list(numbers(each), name) for each in self._edges.get_edge_index(attr))
        if attr.layout.value == "csr":
            row = _expanded(row, len(col), name)
        elif attr.layout.value == "csc":
            col = _expanded(col, len(row), name)
        if len(row) != len(col):
            raise Error(f"{name} has {len(row)} sources but {len(col)} targets")
        self._edge_count = len(row)
        return np.stack([row, col])

    def _length(self, attr: Any) -> int | None:
        size = self._features.get_tensor_size(_at(attr, None))
        return int(size[0]) if size else None

    def _fits_edges(self, attr: Any) -> bool:
        """For a graph without types: whether the tensor has a row for each edge."""
        if self._edge_count is None:
            self._edge_count = self.edges(EDGE).shape[1] if self.graph is None else self.graph.num_edges()
        return self._length(attr) == self._edge_count

    def _key(self, attr: Any) -> Any:
        """The type of the nodes or edges that a tensor is for. Without types, it is found as for a `Data`."""
        if not self.plain:
            return attr.group_name
        name = (attr.group_name, attr.attr_name)
        if name not in self._keys:
            on_edges = isinstance(attr.group_name, tuple) or (
                self._fits_edges(attr) and ("edge" in attr.attr_name or self._edge_count != self.node_counts[NODE])
            )
            self._keys[name] = EDGE if on_edges else NODE
        return self._keys[name]

    def _get(self, attrs: list[Any]) -> list[Any]:
        values = self._features.multi_get_tensor(attrs) if attrs else []
        for attr, value in zip(attrs, values, strict=True):
            if value is None:
                raise Error(f"the FeatureStore lists {attr.attr_name!r}, but returns no tensor for it")
        return list(values)

    def node_attribute(self, node_type: str, name: str) -> Any:
        if self._own is not None and (own := self._own.node_attribute(node_type, name)) is not None:
            return own
        for attr in self._features.get_all_tensor_attrs():
            if attr.attr_name == name and self._key(attr) == node_type:
                return self._get([_at(attr, None)])[0]
        return None

    def columns(self, name: str, counts: Mapping[Any, int], edges_only: bool) -> dict[Any, Any]:
        if self._own is not None:
            return self._own.columns(name, counts, edges_only)
        named = [attr for attr in self._features.get_all_tensor_attrs() if attr.attr_name == name]
        found = {EDGE if self.plain and edges_only else self._key(attr): _at(attr, None) for attr in named}
        found = {
            key: attr for key, attr in found.items() if key in counts and not (edges_only and isinstance(key, str))
        }
        return dict(zip(found, self._get(list(found.values())), strict=True))

    def check_shows_column(self, argument: str, name: str) -> None:
        if self._own is not None:
            holders = [self._key(attr) for attr in self._features.get_all_tensor_attrs() if attr.attr_name == name]
            check_hides_no_column(argument, name, holders, "FeatureStore")

    def features(self, on_edges: bool) -> Features:
        return {} if self._own is None else self._own.features(on_edges)

    def for_host(self, features: Features) -> Any:
        return None if self._own is None else self._own.for_host(features)

    def fetch(self, ids: Mapping[Any, Any]) -> dict[Any, dict[str, Any]]:
        ids = {key: ids.get(key, NO_IDS) for key in (*self.node_counts, *self.edge_types)}
        listed = [(self._key(attr), attr) for attr in self._features.get_all_tensor_attrs()]
        wanted = [(key, _at(attr, torch.as_tensor(ids[key]))) for key, attr in listed if ids.get(key) is not None]
        rows: dict[Any, dict[str, Any]] = {}
        for (key, attr), values in zip(wanted, self._get([attr for _, attr in wanted]), strict=True):
            rows.setdefault(key, {})[attr.attr_name] = values
        return rows

    def rows(self, subgraph: Subgraph, features: Features, batch: Batch | None) -> dict[Any, dict[str, Any]]:
        own = {} if self._own is None else self._own.rows(subgraph, features, batch)
        fetched = self.fetch(subgraph.node | subgraph.edge) if subgraph.fetched is None else subgraph.fetched
        return {key: own.get(key, {}) | fetched.get(key, {}) for key in own | fetched}


def _at(attr: Any, index: Any) -> Any:
    """A copy, since a store may return its own `TensorAttr`s."""
    attr = copy.copy(attr)
    attr.index = index
    return attr


def _expanded(offsets: Array, edges: int, name: str) -> Array:
    """The compressed end of each edge."""
    lengths = np.diff(offsets)
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != edges or (lengths < 0).any():
        raise Error(f"the offsets of {name} must rise from 0 to {edges}, the number of edges")
    return np.repeat(np.arange(len(lengths)), lengths)
