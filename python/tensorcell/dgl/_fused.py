"""GraphBolt's `FusedCSCSamplingGraph`, which numbers the nodes of all types in one range, as a graph to sample."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from dgl import graphbolt as gb

from .. import _native
from .._arrays import Array, as_id_list, as_numbers
from .._batch import Batch
from .._errors import Error
from .._graph import Graph
from .._graph_types import EdgeType
from .._torch import numbers


class Fused:
    """Borrows the arrays as one edge type, or with `by_type` copies them into one for each of the graph's."""

    def __init__(self, graph: Any, by_type: bool) -> None:
        if not graph.indices.is_cpu:
            raise Error(f"the graph must be on the CPU, not on {graph.indices.device}")
        self._graph = graph
        indptr = numbers(graph.csc_indptr)
        indices = numbers(graph.indices)
        self._edge_types = edge_types(graph)
        self._node_ranges: dict[str, slice] = {}
        self._positions: dict[EdgeType, Array] = {}
        if self._edge_types:
            starts = graph.node_type_offset.tolist()
            ranked = sorted(graph.node_type_to_id.items(), key=lambda item: item[1])
            self._node_ranges = {name: slice(starts[index], starts[index + 1]) for name, index in ranked}
            self._type_per_edge = numbers(graph.type_per_edge)
        self.topology = self._split(indptr, indices) if by_type else Graph.from_csc(indptr, indices)
        self._joins_types = bool(self._edge_types) and not by_type

    def _split(self, indptr: Array, indices: Array) -> Graph:
        names = list(self._node_ranges)
        edges: list[Any] = []
        for index, key in enumerate(self._edge_types):
            self._positions[key] = positions = np.flatnonzero(self._type_per_edge == index)
            targets = self._node_ranges[key[2]]
            offsets = np.searchsorted(positions, indptr[targets.start : targets.stop + 1])
            neighbors = indices[positions] - self._node_ranges[key[0]].start
            edges.append((names.index(key[0]), key[1], names.index(key[2]), (offsets, neighbors, None), []))
        nodes: list[Any] = [(name, span.stop - span.start, [], None) for name, span in self._node_ranges.items()]
        return Graph(_native.Graph(nodes, edges))

    def attributes(self, names: Sequence[str]) -> list[Any]:
        """For each name, the node attribute and then the edge attribute, or `None`."""
        tables = (self._graph.node_attributes or {}, self._graph.edge_attributes or {})
        return [table.get(name) for name in names for table in tables]

    def graph(self, names: Sequence[str]) -> Graph:
        """The topology with the attributes of these names as its columns."""
        if not names:
            return self.topology

        def read(attributes: Mapping[str, Any] | None) -> dict[str, Array]:
            return {name: as_numbers(numbers(each), name) for name, each in (attributes or {}).items() if name in names}

        node_data: dict[Any, Any] = read(self._graph.node_attributes)
        edge_data: dict[Any, Any] = read(self._graph.edge_attributes)
        if self._positions:
            node_data = {key: _rows(node_data, span) for key, span in self._node_ranges.items()}
            edge_data = {key: _rows(edge_data, positions) for key, positions in self._positions.items()}
        return self.topology.with_columns(edge_data=edge_data, node_data=node_data)

    def seeds(self, given: Any) -> Any:
        """The seeds as `topology` numbers them."""
        if not self._joins_types:
            return given
        if not isinstance(given, Mapping) or not given.keys() <= self._node_ranges.keys():
            raise Error(f"the seeds must be a dict by node type; the graph has {list(self._node_ranges)}")
        joined = []
        for key, span in self._node_ranges.items():
            ids = as_id_list(given.get(key, ()), "seeds").astype(np.int64)
            count = span.stop - span.start
            if len(wrong := ids[(ids < 0) | (ids >= count)]):
                raise Error(f"the seeds have the node {wrong[0]}, but there are {count} of the type {key!r}")
            joined.append(ids + span.start)
        return np.concatenate(joined)

    def restore(self, batch: Batch) -> Batch:
        """The batch in the graph's own types, with its original edge ids, or without any if it has none."""
        original = (self._graph.edge_attributes or {}).get(gb.ORIGINAL_EDGE_ID)
        if self._joins_types:
            batch = self._by_type(batch)
        elif self._positions and original is not None:
            batch.edge = {key: self._positions[key][ids] for key, ids in batch.edge.items()}
        if original is None:
            batch.edge = None
        elif self._edge_types:
            batch.edge = {key: numbers(original).take(ids) for key, ids in batch.edge.items()}
        else:
            batch.edge = numbers(original).take(batch.edge)
        return batch

    def _by_type(self, batch: Batch) -> Batch:
        """Each type keeps the order of its nodes and edges, and so their grouping by hop."""
        typed = Batch(node={}, edge={}, row={}, col={}, num_sampled_nodes={}, num_sampled_edges={})
        local = np.empty(len(batch.node), np.int64)
        for name, span in self._node_ranges.items():
            places = np.flatnonzero((span.start <= batch.node) & (batch.node < span.stop))
            local[places] = np.arange(len(places))
            typed.node[name] = batch.node[places] - span.start
            typed.num_sampled_nodes[name] = _counts(places, batch.num_sampled_nodes)
        types = self._type_per_edge.take(batch.edge)
        for index, key in enumerate(self._edge_types):
            places = np.flatnonzero(types == index)
            typed.edge[key] = batch.edge.take(places)
            typed.row[key] = local.take(batch.row.take(places))
            typed.col[key] = local.take(batch.col.take(places))
            typed.columns[key] = _rows(batch.columns, places)
            typed.num_sampled_edges[key] = _counts(places, batch.num_sampled_edges)
        return typed


def edge_types(graph: Any) -> list[EdgeType]:
    """In the order of their ids, which is that of a layer's fanouts. A graph without types has none."""
    if isinstance(graph, Graph):
        return graph.edge_types
    ids = {} if graph.type_per_edge is None else graph.edge_type_to_id or {}
    return [gb.etype_str_to_tuple(key) for key in sorted(ids, key=ids.__getitem__)]


def _rows(columns: Mapping[str, Array], rows: Array | slice) -> dict[str, Array]:
    return {name: column[rows] for name, column in columns.items()}


def _counts(places: Array, lengths: Sequence[int]) -> list[int]:
    """How many of the ascending `places` fall in each of consecutive ranges with these lengths."""
    return list(np.diff(np.searchsorted(places, list(accumulate(lengths, initial=0)))).tolist())
