"""What the loaders need from their `data`, wherever it is kept."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from torch_geometric.data import Data, HeteroData

from .._arrays import Array
from .._batch import Batch
from .._graph import Graph
from .._graph_types import EdgeType
from .._torch import Feature
from ._subgraph import NO_EDGES, NO_IDS, Subgraph

Features: TypeAlias = dict[Any, dict[str, Feature]]
"""By node type or edge type, and by name."""


class Backend:
    """One kind of `data`. Data without types has the one node type `NODE` and the one edge type `EDGE`."""

    graph: Graph | None = None
    """The caller's own graph, with types. Without one, the edges are copied into a new graph."""
    fetches = False
    """Whether attributes come from a store, so that each read gives a new tensor."""

    def __init__(self, data: Any, plain: bool) -> None:
        self.data = data
        self.plain = plain

    @property
    def node_counts(self) -> dict[str, int]:
        raise NotImplementedError

    @property
    def edge_types(self) -> list[EdgeType]:
        raise NotImplementedError

    @property
    def matrices(self) -> list[str]:
        """The names of the sparse matrices that hold edges."""
        return []

    def edges(self, edge_type: EdgeType) -> Array | None:
        """Sources and targets as a [2, edges] array, in the order of the edges' ids."""
        raise NotImplementedError

    def all_edges(self) -> dict[EdgeType, Array]:
        """What to build the graph from."""
        found = {key: self.edges(key) for key in self.edge_types}
        return {key: NO_EDGES.numpy() if pairs is None else pairs for key, pairs in found.items()}

    def are_edges(self, pairs: Any, edge_type: EdgeType) -> bool:
        """Whether `pairs` is the very object that holds the edges of this type."""
        return False

    def place(self, edge_type: EdgeType) -> str:
        """How the caller would write where these edges are."""
        return "edge_index"

    def node_attribute(self, node_type: str, name: str) -> Any:
        """The whole attribute, or `None`."""
        raise NotImplementedError

    def columns(self, name: str, counts: Mapping[Any, int], edges_only: bool) -> dict[Any, Any]:
        """An attribute for the sampler to read, by the types that have it. `counts` has each type's size."""
        raise NotImplementedError

    def check_shows_column(self, argument: str, name: str) -> None:
        """Refuses an attribute that batches would show in place of the graph's column, which the sampler reads."""

    def watched(self, name: str) -> list[Any]:
        """The objects that change when the attribute does. It is called for each batch."""
        return []

    def check_needs_no_ids(self, edge_type: EdgeType, cause: str) -> None:
        """Refuses data of which no batch can be made once the edges have lost their ids."""

    def stand_in(self) -> Any:
        """What to give the constructors of PyG's loaders, once the inputs are tensors."""
        return Data() if self.plain else HeteroData()

    def features(self, on_edges: bool) -> Features:
        """The attributes that the host can gather."""
        return {}

    def for_host(self, features: Features) -> Any:
        """Those as the `node_features` or `edge_features` of a `tensorcell.Sampler`."""
        return None

    def fetch(self, ids: Mapping[Any, Any]) -> dict[Any, dict[str, Any]]:
        """Where it `fetches`: the attributes of these nodes and edges, by type and name."""
        raise NotImplementedError

    def rows(self, subgraph: Subgraph, features: Features, batch: Batch | None) -> dict[Any, dict[str, Any]]:
        """The subgraph's attributes, by type and name."""
        raise NotImplementedError

    def filter(self, subgraph: Subgraph, features: Features, batch: Batch | None, cls: Any = None) -> Any:
        """The `Data` or `HeteroData`, or else the `cls`, for a subgraph. `batch` has the rows of `features`."""
        out = self.stand_in() if cls is None else cls()
        rows = self.rows(subgraph, features, batch)
        key: Any
        for key in self.node_counts:
            target = out._store if self.plain else out[key]
            target.update(rows.get(key, {}))
            target["num_nodes"] = len(subgraph.node.get(key, NO_IDS))
            subgraph.describe_nodes(key, target)
        for key in dict.fromkeys([*self.edge_types, *subgraph.ends]):
            target = out._store if self.plain else out[key]
            for name, values in rows.get(key, {}).items():
                # A `Data` has one namespace for nodes and edges.
                target[f"edge_{name}" if name in target else name] = values
            target["edge_index"] = subgraph.ends.get(key, NO_EDGES)
            subgraph.describe_edges(key, target)
        return out

    def has_graph_of(self, sampled: "Backend") -> bool:
        """Whether the ids of the nodes and edges of `sampled` mean the same here. This may also hold only nodes."""

        def pairs(of: Backend) -> dict[EdgeType, Array]:
            return {key: ends for key in of.edge_types if (ends := of.edges(key)) is not None}

        if self.plain != sampled.plain or self.node_counts != sampled.node_counts:
            return False
        if not (own := pairs(self)):
            return True
        other = pairs(sampled)
        return own.keys() == other.keys() and all(np.array_equal(own[key], other[key]) for key in own)
