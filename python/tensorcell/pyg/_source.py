"""A `Data` or `HeteroData` as a graph. A `Data` is one with a single node type and a single edge type."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_geometric.data import Data, HeteroData

from .._arrays import Array
from .._errors import Error
from .._graph import Graph
from .._schema import EdgeType
from .._torch import numbers

NODE = "node"
EDGE = (NODE, "edge", NODE)


def stores(data: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    """Where the attributes of each node type, and of each edge type, are kept."""
    if isinstance(data, Data):
        return {NODE: data._store}, {EDGE: data._store}
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    raise Error(f"`data` must be a Data or a HeteroData, not {type(data).__name__}")


def build_graph(data: Any, weight: str | None, time: str | None, columns: Sequence[str]) -> Graph:
    """Copies the edges, and the attributes that the sampler may read."""
    nodes, edges = stores(data)
    names = [name for name in (weight, time, *columns) if name is not None]
    # The graph borrows node columns, and PyTorch may move a tensor's memory.
    node_data = {
        key: {name: numbers(store[name]).copy() for name in names if name in store and store.is_node_attr(name)}
        for key, store in nodes.items()
    }
    edge_data = {
        key: {name: numbers(store[name]) for name in names if name in store and _is_on_edges(store, name, weight)}
        for key, store in edges.items()
    }
    pairs = {key: _pairs(store) for key, store in edges.items()}
    if weight is not None:
        if not any(weight in found for found in edge_data.values()):
            raise Error(f"`weight_attr` is {weight!r}, but the data has no such edge attribute")
        for key, found in edge_data.items():
            if weight not in found:
                found[weight] = np.ones(pairs[key].shape[1], np.float32)
    if time is not None and not any(time in found for found in (*node_data.values(), *edge_data.values())):
        raise Error(f"`time_attr` is {time!r}, but the data has no such node or edge attribute")
    counts = {key: store.num_nodes for key, store in nodes.items()}
    if unknown := [key for key, count in counts.items() if count is None]:
        raise Error(f"the number of nodes of type {unknown[0]!r} is not known; set its `num_nodes`")
    return Graph.from_typed_edges(pairs, counts, edge_data, node_data)


def _is_on_edges(store: Any, name: str, weight: str | None) -> bool:
    """With as many edges as nodes PyG guesses from the name, but weights are always the edges'."""
    return name == weight or bool(store.is_edge_attr(name))


def _pairs(store: Any) -> Array:
    for name in ("adj", "adj_t"):
        if name in store:
            raise Error(f"data with `{name}` is not supported; give the edges as `edge_index`")
    return numbers(store.edge_index) if "edge_index" in store else np.empty((2, 0), np.int64)
