"""A `Data` or `HeteroData` as a graph. A `Data` is one with a single node type and a single edge type."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import TensorFrame

from .._arrays import Array, as_id_list
from .._errors import Error
from .._graph import Graph
from .._graph_types import EdgeType
from .._times import Kind, as_times, column_kind
from .._torch import numbers
from ._sparse import MATRICES, entry_count, matrix_edges, matrix_name

NODE = "node"
EDGE = (NODE, "edge", NODE)

_STRUCTURE = frozenset(["edge_index", *MATRICES])
# Part of every name that `RandomLinkSplit` gives to labels, such as `pos_edge_label_index`.
_LABEL = "edge_label"


def stores(data: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    """Where the attributes of each node type, and of each edge type, are kept."""
    if isinstance(data, Data):
        return {NODE: data._store}, {EDGE: data._store}
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    raise Error(f"`data` must be a Data or a HeteroData, not {type(data).__name__}")


def attributes(store: Any, on_edges: bool) -> list[tuple[str, Any]]:
    """Those with a part for each node or each edge."""
    names = [name for name in store if name not in _STRUCTURE]
    # Where there is no `edge_index`, PyG counts the edges by their labels.
    if on_edges and "edge_index" not in store:
        names = [name for name in names if _LABEL not in name]
    if (matrix := matrix_name(store)) is None:
        belongs = store.is_edge_attr if on_edges else store.is_node_attr
        return [(name, store[name]) for name in names if belongs(name)]
    entries = entry_count(store[matrix])
    if not on_edges:
        return [
            (name, store[name]) for name in names if store.is_node_attr(name) and not _fits_edges(store, name, entries)
        ]
    # Those that only PyG takes for the edges' are included, so that a matrix that has merged edges is refused.
    labels = {_length(store, name) for name in store if _LABEL in name}
    return [
        (name, store[name])
        for name in names
        if _fits_edges(store, name, entries) or (store.is_edge_attr(name) and _length(store, name) not in labels)
    ]


def _length(store: Any, name: str) -> int | None:
    """The attribute's size along the axis on which PyG slices it."""
    value = store[name]
    if isinstance(value, list | tuple | TensorFrame):
        return len(value)
    if not isinstance(value, torch.Tensor | np.ndarray) or value.ndim == 0:
        return None
    axis = store._parent().__cat_dim__(name, value, store)
    return int(value.shape[axis]) if isinstance(axis, int) else None


def _fits_edges(store: Any, name: str, edges: int) -> bool:
    """Whether an attribute is for this many edges. In a `Data` with as many nodes the name decides, as in PyG."""
    return _length(store, name) == edges and (store._key is not None or "edge" in name or store.num_nodes != edges)


def edges_of(store: Any) -> Any:
    """Sources and targets as a [2, edges] tensor, or `None`. As in PyG, a matrix comes before `edge_index`."""
    name = matrix_name(store)
    return store.get("edge_index") if name is None else matrix_edges(store[name], name)


def have_same_graph(data: Any, sampled: Any) -> bool:
    """Whether the ids of nodes and edges of `sampled` mean the same in `data`, which may also hold only nodes."""

    def counts(of: Any) -> dict[str, Any]:
        return {key: store.num_nodes for key, store in stores(of)[0].items()}

    def pairs(of: Any) -> dict[EdgeType, Array]:
        found = {key: edges_of(store) for key, store in stores(of)[1].items()}
        return {key: as_pairs(ends, "edge_index") for key, ends in found.items() if ends is not None}

    if isinstance(data, Data) != isinstance(sampled, Data) or counts(data) != counts(sampled):
        return False
    own = pairs(data)
    other = pairs(sampled)
    return not own or (own.keys() == other.keys() and all(np.array_equal(own[key], other[key]) for key in own))


def checked_ids(ids: Any, name: str, count: int) -> Array:
    """A copy, checked now and not in the middle of an epoch."""
    array = as_id_list(numbers(ids), name).astype(np.int64)
    if (wrong := np.flatnonzero((array < 0) | (array >= count))).size:
        raise Error(f"`{name}` has the id {array[wrong[0]]}, which is out of range; there are {count} nodes")
    return array


def checked_pairs(pairs: Any, name: str, counts: tuple[int, int]) -> Array:
    ends = as_pairs(pairs, name)
    return np.stack([checked_ids(ids, name, count) for ids, count in zip(ends, counts, strict=True)])


def as_pairs(pairs: Any, name: str) -> Array:
    # PyG's `EdgeIndex` has no array of its own.
    ends = numbers(pairs.as_tensor() if hasattr(pairs, "as_tensor") else pairs)
    if ends.ndim != 2 or len(ends) != 2:
        raise Error(f"`{name}` must have the shape [2, pairs], not {list(ends.shape)}")
    return ends


class Source:
    """A copy of the edges, and of the attributes that the sampler may read."""

    def __init__(self, data: Any, weight: str | None, time: str | None, columns: Sequence[str]) -> None:
        self.data = data
        self.arguments = (weight, time, columns)
        nodes, edges = stores(data)
        counts = {key: _node_count(store) for key, store in nodes.items()}
        if unknown := [end for key in edges for end in key[::2] if end not in counts]:
            raise Error(f"the number of nodes of type {unknown[0]!r} is not known; set its `num_nodes`")
        pairs = {key: _pairs(data, store) for key, store in edges.items()}

        self._node_data: dict[Any, dict[str, Array]] = {key: {} for key in nodes}
        edge_data: dict[Any, dict[str, Array]] = {key: {} for key in edges}
        time_kinds: set[Kind] = set()
        typed = isinstance(data, HeteroData)
        for argument, name in [("weight_attr", weight), ("time_attr", time), *(("columns", each) for each in columns)]:
            if name is None:
                continue
            # In a `HeteroData` the store tells node columns from edge columns, so a wrong length is an error.
            on_edges = (
                typed or name == weight or (name in data and _fits_edges(edges[EDGE], name, pairs[EDGE].shape[1]))
            )
            holders = [
                (edge_data[key], store, pairs[key].shape[1], "edges")
                for key, store in edges.items()
                if name in store and on_edges
            ]
            holders += [
                (self._node_data[key], store, counts[key], "nodes")
                for key, store in nodes.items()
                if name in store
                and argument != "weight_attr"
                and (typed or (not on_edges and _length(store, name) == counts[key]))
            ]
            if not holders:
                place = "edge" if argument == "weight_attr" else "node or edge"
                raise Error(f"`{argument}` names {name!r}, but the data has no such {place} attribute")
            for found, store, count, unit in holders:
                values, kind = as_times(numbers(store[name]), f"`{argument}` {name!r}")
                each = "row" if argument == "columns" and unit == "nodes" else "number"
                if values.shape[:1] != (count,) or (each == "number" and values.size != count):
                    problem = f"has shape {list(values.shape)}, but needs one {each} for each of {count} {unit}"
                    raise Error(f"`{argument}` {name!r} {problem}")
                # The graph borrows node columns, and PyTorch may move a tensor's memory.
                found[name] = values.copy() if unit == "nodes" else values
                if name == time:
                    time_kinds.add(kind)
        for key, found in edge_data.items():
            if weight is not None and weight not in found:
                found[weight] = np.ones(pairs[key].shape[1], np.float32)
        self.time_kind = column_kind(time_kinds, time)
        try:
            self.graph = Graph.from_typed_edges(pairs, counts, edge_data, self._node_data)
        except Error:
            # Only now, since it takes another pass over the edges.
            for key, store in edges.items():
                checked_pairs(pairs[key], _place(store), (counts[key[0]], counts[key[2]]))
            raise

    def node_times(self, node_type: str) -> Array | None:
        time = self.arguments[1]
        return None if time is None else self._node_data[node_type].get(time)


def _node_count(store: Any) -> int:
    if (count := store.num_nodes) is None:
        of_type = "" if store._key is None else f" of type {store._key!r}"
        raise Error(f"the number of nodes{of_type} is not known; set its `num_nodes`")
    return int(count)


def _place(store: Any) -> str:
    """How the caller would write where a store's edges are."""
    name = matrix_name(store) or "edge_index"
    return name if store._key is None else f"data[{store._key!r}].{name}"


def _pairs(data: Any, store: Any) -> Array:
    if (found := edges_of(store)) is None:
        return np.empty((2, 0), np.int64)
    pairs = as_pairs(found, _place(store))
    if matrix_name(store) is None:
        return pairs
    if all(name in store for name in MATRICES):
        raise Error("the data has both `adj` and `adj_t`; delete one")
    listed = store.get("edge_index")
    reordered = listed is not None and not np.array_equal(as_pairs(listed, "edge_index"), pairs)
    for name, value in attributes(store, on_edges=True):
        if reordered:
            problem = f"`edge_index` and `{_place(store)}` differ in their edges or in their order"
            raise Error(f"{problem}, so {name!r} could belong to either; delete one of them")
        axis = data.__cat_dim__(name, value, store)
        if isinstance(value, torch.Tensor | np.ndarray) and value.shape[axis] != pairs.shape[1]:
            problem = f"{name!r} is for {value.shape[axis]} edges, but `{_place(store)}` has {pairs.shape[1]}"
            raise Error(f"{problem}; torch.sparse merges parallel edges, so coalesce the data first")
    return pairs
