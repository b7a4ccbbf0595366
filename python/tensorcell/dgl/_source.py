"""A `DGLGraph` as a graph that borrows its compressed form, so that worker processes share one copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dgl import graph_index

from .. import _native
from .._arrays import as_numbers
from .._errors import ArgumentError, Error
from .._graph import Graph
from .._graph_types import EdgeType
from .._torch import Snapshot, numbers


class Source:
    """A graph as it was when it was first sampled. With `outward`, every edge is reversed."""

    def __init__(self, g: Any, outward: bool, weight: str | None, columns: Sequence[str]) -> None:
        if g.device.type != "cpu":
            raise Error(f"the graph must be on the CPU, not on {g.device}")
        self.node_types: list[str] = g.ntypes
        self.edge_types: list[EdgeType] = [key[::-1] if outward else key for key in g.canonical_etypes]
        self._index = g._graph
        self._names = [name for name in dict.fromkeys((weight, *columns)) if name is not None]
        self._snapshots = [Snapshot(column) for column in self._columns(g)]
        if weight is not None and not any(weight in frame for frame in g._edge_frames):
            raise ArgumentError("`", "weight", f"` is {weight!r}, but the graph has no such edge feature")
        for name in columns:
            if not any(name in frame for frame in (*g._node_frames, *g._edge_frames)):
                raise Error(f"`columns` names {name!r}, but the graph has no such feature")
        layout = "csr" if outward else "csc"
        # A graph that may not have this format keeps its limit. A copy of its structure gets the format instead.
        structure = g if any(layout in names for names in g.formats().values()) else g.formats(["coo", "csr", "csc"])

        nodes = []
        for name, frame in zip(g.ntypes, g._node_frames, strict=True):
            found = [(key, as_numbers(numbers(frame[key]).copy(), key)) for key in columns if key in frame]
            nodes.append((name, g.num_nodes(name), found, None))
        edges = []
        for key, own, frame in zip(self.edge_types, g.canonical_etypes, g._edge_frames, strict=True):
            offsets, neighbors, ids = map(numbers, structure.adj_tensors(layout, own))
            # DGL leaves out ids that count up from 0.
            ids = ids if len(ids) else np.arange(len(neighbors))
            found = [(name, as_numbers(numbers(frame[name])[ids], name)) for name in self._names if name in frame]
            if weight is not None and weight not in frame:
                found.append((weight, np.ones(len(ids), np.float32)))
            edges.append((g.get_ntype_id(key[0]), key[1], g.get_ntype_id(key[2]), (offsets, neighbors, ids), found))
        self.graph = Graph(_native.Graph(nodes, edges))

        # A block has every node type twice: among its sources, and then among its destinations.
        sources = [edge[0] for edge in edges]
        targets = [len(nodes) + edge[2] for edge in edges]
        self.block_metagraph = graph_index.from_coo(2 * len(nodes), sources, targets, True)

    def _columns(self, g: Any) -> list[Any]:
        frames = (*g._node_frames, *g._edge_frames)
        return [frame.get(name) for name in self._names for frame in frames]

    def matches(self, g: Any) -> bool:
        """DGL replaces a graph's index when its nodes or edges change."""
        return g._graph is self._index and all(map(Snapshot.matches, self._snapshots, self._columns(g)))
