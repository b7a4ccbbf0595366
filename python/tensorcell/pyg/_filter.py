"""Filters a `Data` or `HeteroData` down to a sampled subgraph."""

import copy
from typing import Any, TypeAlias

import numpy as np
import torch
from torch_geometric.loader.utils import index_select

from .._batch import Batch
from .._torch import COLUMN_PREFIX, Feature
from ._source import attributes, stores
from ._sparse import matrix_name, storage_order, submatrix
from ._subgraph import Subgraph

Features: TypeAlias = dict[Any, dict[str, Feature]]
"""By node type or edge type, and by name."""

_NO_IDS = torch.empty(0, dtype=torch.int64)
_NO_EDGES = torch.empty((2, 0), dtype=torch.int64)


def find_features(data: Any, on_edges: bool) -> Features:
    """The attributes that the host can gather. Those beside a matrix are left out, since its edges get sorted."""
    return {
        key: {
            name: Feature(value)
            for name, value in attributes(store, on_edges)
            if Feature.fits(value) and data.__cat_dim__(name, value, store) % value.ndim == 0
        }
        for key, store in stores(data)[on_edges].items()
        if not (on_edges and matrix_name(store))
    }


def filter_data(data: Any, subgraph: Subgraph, features: Features, batch: Batch | None) -> Any:
    """A copy of `data` with the subgraph's nodes and edges. `batch` has the rows of `features`."""
    out = copy.copy(data)
    (nodes, edges) = stores(data)
    (out_nodes, out_edges) = stores(out)

    def fill(store: Any, target: Any, key: Any, ids: Any, on_edges: bool) -> None:
        gathered = {} if batch is None else (batch.edge_features if on_edges else batch.node_features).get(key, {})
        for name, value in attributes(store, on_edges):
            # An attribute that has changed since the epoch began may have been gathered too early.
            if name in gathered and features[key][name].matches(value):
                target[name] = features[key][name].restore(gathered[name])
            elif ids is None:
                del target[name]
            else:
                target[name] = _select(value, ids, data.__cat_dim__(name, value, store))

    key: Any
    for key, target in out_nodes.items():
        ids = subgraph.node.get(key, _NO_IDS)
        fill(nodes[key], target, key, ids, False)
        if "num_nodes" in target:
            target["num_nodes"] = len(ids)
        if "n_id" not in target:
            target["n_id"] = ids
        target["batch"] = subgraph.batch and subgraph.batch.get(key)
        target["num_sampled_nodes"] = subgraph.num_sampled_nodes and subgraph.num_sampled_nodes.get(key)
        for name, column in subgraph.node_columns.get(key, {}).items():
            target[COLUMN_PREFIX + name] = column

    for key, target in out_edges.items():
        ends = subgraph.ends.get(key, _NO_EDGES)
        ids = subgraph.edge.get(key, _NO_IDS)
        hops = subgraph.num_sampled_edges and subgraph.num_sampled_edges.get(key)
        columns = subgraph.edge_columns.get(key, {})
        if matrix := matrix_name(target):
            # Ids, attributes and columns follow the matrix, so that they stay beside its entries.
            counts = len(subgraph.node.get(key[0], ())), len(subgraph.node.get(key[2], ()))
            order = storage_order(target[matrix], matrix, ends, counts)
            ends = ends[:, order]
            ids = None if ids is None else ids[order]
            columns = {name: column[order] for name, column in columns.items()}
            hops = hops if hops and _keeps_hops(order, hops) else None
            target[matrix] = submatrix(target[matrix], matrix, ends, ids, counts)
        fill(edges[key], target, key, ids, True)
        if "edge_index" in target:
            target["edge_index"] = ends.to(target["edge_index"].device)
        if "e_id" not in target:
            target["e_id"] = ids
        target["num_sampled_edges"] = hops
        for name, column in columns.items():
            target[COLUMN_PREFIX + name] = column
    return out


def _select(value: Any, ids: Any, axis: int) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        # PyTorch has no type for dates.
        return value.take(ids.numpy(), axis)
    return index_select(value, ids.to(getattr(value, "device", "cpu")), axis)


def _keeps_hops(order: Any, counts: list[int]) -> bool:
    """Whether a permutation leaves each edge among those of its hop."""
    hops = np.repeat(np.arange(len(counts)), counts)
    return len(hops) == len(order) and np.array_equal(hops[order.numpy()], hops)
