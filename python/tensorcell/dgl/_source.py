"""A `DGLGraph` as a graph that borrows its compressed form and its features, so that worker processes share them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from dgl import graph_index

from .. import _native
from .._arrays import Array, as_numbers
from .._errors import ArgumentError, Error
from .._graph import Graph
from .._graph_types import EdgeType
from .._torch import Snapshot, numbers


class Source:
    """A graph's nodes and edges as they were when it was first sampled. With `outward`, every edge is reversed.

    The first weights are stored in the order of the lists, which is the fastest to read, since most never change.
    """

    def __init__(self, g: Any, outward: bool, weight: str | None) -> None:
        if g.device.type != "cpu":
            raise Error(f"the graph must be on the CPU, not on {g.device}")
        self.node_types: list[str] = g.ntypes
        self.edge_types: list[EdgeType] = [key[::-1] if outward else key for key in g.canonical_etypes]
        self.ends = [(g.get_ntype_id(key[0]), g.get_ntype_id(key[2])) for key in self.edge_types]
        self.idtype = g.idtype
        self._index = g._graph
        self._outward = outward
        self._ones: dict[EdgeType, Array] = {}
        self._first_weights = {} if weight is None else {weight: [Snapshot(it.get(weight)) for it in g._edge_frames]}
        layout = "csr" if outward else "csc"
        # A graph that may not have this format keeps its limit. A copy of its structure gets the format instead.
        structure = g if any(layout in names for names in g.formats().values()) else g.formats(["coo", "csr", "csc"])

        edges: list[Any] = []
        for own, (source, target), frame in zip(g.canonical_etypes, self.ends, g._edge_frames, strict=True):
            offsets, neighbors, ids = map(numbers, structure.adj_tensors(layout, own))
            # Ids that count up from 0 need no look-up. DGL may have left them out.
            order = ids if (ids[1:] < ids[:-1]).any() else None
            columns = []
            if weight is not None:
                weights = self._weights(own, frame, weight)
                columns.append((weight, weights if order is None else weights[order]))
            edges.append((source, own[1], target, (offsets, neighbors, order), columns))
        self.topology = Graph(_native.Graph([(name, g.num_nodes(name), [], None) for name in g.ntypes], edges))

        self.metagraph = self._metagraph(0)
        # A block has every node type twice: among its sources, and then among its destinations.
        self.block_metagraph = self._metagraph(len(self.node_types))

    def _metagraph(self, first_target: int) -> Any:
        sources = [source for source, _ in self.ends]
        targets = [first_target + target for _, target in self.ends]
        return graph_index.from_coo(first_target + len(self.node_types), sources, targets, True)

    def matches(self, g: Any, outward: bool) -> bool:
        """DGL replaces a graph's index when its nodes or edges change."""
        return g._graph is self._index and outward == self._outward

    @cached_property
    def sinks(self) -> Array:
        """The nodes without out-edges, if there is one edge type."""
        return np.flatnonzero(self.topology.out_degrees() == 0)

    def graph(self, g: Any, weight: str | None, columns: Sequence[str]) -> Graph:
        """The topology with these features of `g` as its columns. It makes no pass over the edges."""
        if weight is None and not columns:
            return self.topology
        if weight is not None and not any(weight in frame for frame in g._edge_frames):
            raise ArgumentError("`", "weight", f"` is {weight!r}, but the graph has no such edge feature")
        for name in columns:
            if not any(name in frame for frame in (*g._node_frames, *g._edge_frames)):
                raise Error(f"`columns` names {name!r}, but the graph has no such feature")

        def read(frame: Any) -> dict[str, Array]:
            return {name: as_numbers(numbers(frame[name]), name) for name in columns if name in frame}

        node_data = {key: read(frame) for key, frame in zip(self.node_types, g._node_frames, strict=True)}
        edge_data = {key: read(frame) for key, frame in zip(self.edge_types, g._edge_frames, strict=True)}
        if weight is not None:
            first = self._first_weights.get(weight)
            for index, (key, frame) in enumerate(zip(self.edge_types, g._edge_frames, strict=True)):
                if first is None or not first[index].matches(frame.get(weight)):
                    edge_data[key][weight] = self._weights(g.canonical_etypes[index], frame, weight)
        return self.topology.with_columns(edge_data=edge_data, node_data=node_data)

    def _weights(self, key: EdgeType, frame: Any, name: str) -> Array:
        """As in DGL, an edge type without the feature is sampled uniformly."""
        if name in frame:
            return as_numbers(numbers(frame[name]), name)
        if key not in self._ones:
            self._ones[key] = np.ones(frame.num_rows, np.float32)
        return self._ones[key]
