"""Turns a sampled batch into a `Data` or `HeteroData`."""

import copy
from collections.abc import Iterator
from typing import Any, TypeAlias

import torch
from torch_geometric.data import Data
from torch_geometric.loader.utils import index_select
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from .._batch import Batch
from .._errors import Error
from .._torch import COLUMN_PREFIX, Feature
from ._source import EDGE, stores

Features: TypeAlias = dict[Any, dict[str, Feature]]
"""By node type or edge type, and by name."""


def _attributes(data: Any, store: Any, on_edges: bool) -> Iterator[tuple[str, Any, int]]:
    """Those with a part for each node or each edge, and the axis along which the parts lie."""
    belongs = store.is_edge_attr if on_edges else store.is_node_attr
    for name, value in store.items():
        if name != "edge_index" and belongs(name):
            yield name, value, data.__cat_dim__(name, value, store)


def find_features(data: Any, on_edges: bool) -> Features:
    """The attributes that the host can gather."""
    return {
        key: {
            name: Feature(value)
            for name, value, axis in _attributes(data, store, on_edges)
            if Feature.fits(value) and axis % value.ndim == 0
        }
        for key, store in stores(data)[on_edges].items()
    }


def make_subgraph(data: Any, batch: Batch, features: Features, subgraph_type: str) -> Any:
    """A copy of `data` that is cut down to the batch."""
    if batch.node is None:
        raise Error("`sampler` gives a table of nodes, but a loader needs a subgraph")
    out = copy.copy(data)
    (nodes, edges), (out_nodes, out_edges) = stores(data), stores(out)

    def fill(store: Any, target: Any, key: Any, ids: Any, gathered: dict[str, Any], on_edges: bool) -> None:
        for name, value, axis in _attributes(data, store, on_edges):
            # An attribute that has changed since the epoch began may have been gathered too early.
            if name in gathered and features[key][name].matches(value):
                target[name] = features[key][name].restore(gathered[name])
            elif ids is None:
                del target[name]
            else:
                target[name] = index_select(value, ids.to(getattr(value, "device", "cpu")), axis)

    key: Any
    for key, target in out_nodes.items():
        ids = torch.from_numpy(batch.node[key])
        fill(nodes[key], target, key, ids, batch.node_features[key], False)
        if "num_nodes" in target:
            target["num_nodes"] = len(ids)
        if "n_id" not in target:
            target["n_id"] = ids
        target["batch"] = None if batch.batch is None else torch.from_numpy(batch.batch[key])
        target["num_sampled_nodes"] = batch.num_sampled_nodes[key] if subgraph_type == "directional" else None
        for name, column in batch.node_columns[key].items():
            target[COLUMN_PREFIX + name] = torch.from_numpy(column)

    found = {key: (torch.from_numpy(batch.edge_index[key]), torch.from_numpy(batch.edge[key])) for key in edges}
    if subgraph_type == "bidirectional":
        if any(batch.columns.values()):
            raise Error("`subgraph_type` cannot be 'bidirectional' with a sampler that gives a value for each edge")
        found = _both_ways(found, isinstance(data, Data))
    for key, target in out_edges.items():
        ends, ids = found[key]
        fill(edges[key], target, key, ids, batch.edge_features[key], True)
        if "edge_index" in target:
            target["edge_index"] = ends.to(target["edge_index"].device)
        if "e_id" not in target:
            target["e_id"] = ids
        target["num_sampled_edges"] = batch.num_sampled_edges[key] if subgraph_type == "directional" else None
        for name, column in batch.columns[key].items():
            target[COLUMN_PREFIX + name] = torch.from_numpy(column)
    return out


def _both_ways(edges: dict[Any, tuple[Any, Any]], plain: bool) -> dict[Any, tuple[Any, Any]]:
    """PyG knows which edge types are each other's reverse, and which edges keep an id."""
    rows, cols = ({key: ends[side] for key, (ends, _) in edges.items()} for side in (0, 1))
    ids = {key: ids for key, (_, ids) in edges.items()}
    if plain:
        out = SamplerOutput(None, rows[EDGE], cols[EDGE], ids[EDGE]).to_bidirectional()
        return {EDGE: (torch.stack([out.row, out.col]), out.edge)}
    out = HeteroSamplerOutput({}, rows, cols, ids).to_bidirectional()
    return {key: (torch.stack([out.row[key], out.col[key]]), out.edge[key]) for key in edges}
