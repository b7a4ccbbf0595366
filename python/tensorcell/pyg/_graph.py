"""A `tensorcell.Graph` as the data of a loader."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._arrays import Array
from .._batch import Batch
from .._errors import Error
from .._graph import Graph
from .._graph_types import EdgeType, Types
from .._torch import Feature
from ._backend import Backend, Features
from ._ids import EDGE, NODE
from ._subgraph import NO_IDS, Subgraph


class TypedView(Graph):
    """A graph as the loaders use it: always with types, and with times that are plain numbers."""

    def __init__(self, graph: Graph) -> None:
        vars(self).update(vars(graph))
        self.original = graph
        self._kinds = {}
        if graph._nodes.plain:
            self._nodes = Types("node", [(NODE, graph.num_nodes())], plain=False)
            self._edges = Types("edge", [(EDGE, graph.num_edges())], plain=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return TypedView, (self.original,)


class GraphBackend(Backend):
    """The graph is sampled in place, and its columns become the attributes of a batch."""

    graph: TypedView

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, graph._nodes.plain)
        self.graph = TypedView(graph)
        self._node_columns = {key: self.graph.node_columns(key) for key in self.graph.node_types}
        self._edge_columns = {key: self.graph.edge_columns(key) for key in self.graph.edge_types}

    @property
    def node_counts(self) -> dict[str, int]:
        return {key: self.graph.num_nodes(key) for key in self._node_columns}

    @property
    def edge_types(self) -> list[EdgeType]:
        return list(self._edge_columns)

    def edges(self, edge_type: EdgeType) -> Array:
        return self.graph.edges(edge_type)

    def node_attribute(self, node_type: str, name: str) -> Array | None:
        return self.graph.node_data(name, node_type) if name in self._node_columns[node_type] else None

    def columns(self, name: str, counts: Mapping[Any, int], edges_only: bool) -> dict[Any, Any]:
        """The sampler reads them from the graph, so the values are `None`."""
        holders: dict[Any, list[str]] = {**self._edge_columns, **({} if edges_only else self._node_columns)}
        found = {key: None for key, names in holders.items() if name in names}
        if edges_only and found and (lacking := [key for key in holders if key not in found]):
            raise Error(f"`weight_attr` names {name!r}, which the edges of type {lacking[0]} lack; see `with_columns`")
        return found

    def features(self, on_edges: bool) -> Features:
        # A graph never changes, so a column is current for as long as the data is this graph.
        same = Feature(self.graph.original)
        columns: dict[Any, list[str]] = {**(self._edge_columns if on_edges else self._node_columns)}
        return {key: dict.fromkeys(names, same) for key, names in columns.items()}

    def for_host(self, features: Features) -> Any:
        """The graph's own columns go by name."""
        return {
            key: {name: name if isinstance(each.value, Graph) else each.rows() for name, each in named.items()}
            for key, named in features.items()
        }

    def rows(self, subgraph: Subgraph, features: Features, batch: Batch | None) -> dict[Any, dict[str, Any]]:
        gathered = {} if batch is None else batch.node_features | batch.edge_features

        def column(key: Any, name: str, ids: Any) -> Any:
            if name in gathered.get(key, {}) and features[key][name].matches(self.graph.original):
                return torch.from_numpy(gathered[key][name])
            if isinstance(key, str):
                return torch.from_numpy(self.graph.node_data(name, key, nodes=ids.numpy()))
            return torch.from_numpy(self.graph.edge_data(name, key, edges=ids.numpy()))

        rows: dict[Any, dict[str, Any]] = {}
        for columns, by_type in ((self._node_columns, subgraph.node), (self._edge_columns, subgraph.edge)):
            for key, names in columns.items():
                if (ids := by_type.get(key, NO_IDS)) is not None:
                    rows[key] = {name: column(key, name, ids) for name in names}
        return rows


def check_hides_no_column(argument: str, name: str, holders: Iterable[Any], owner: str) -> None:
    """`holders` are the node types and edge types for which `owner`, which comes with a graph, has the attribute."""
    # Only edges have weights.
    if any(argument != "weight_attr" or not isinstance(key, str) for key in holders):
        problem = f"`{argument}` names {name!r}, an attribute of the {owner}"
        remedy = "keep it in the graph alone (see `with_columns`), or rename the attribute"
        raise Error(f"{problem}, but the sampler reads only the graph's columns; {remedy}")
