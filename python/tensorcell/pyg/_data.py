"""A `Data` or `HeteroData` as the data of a loader."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader.utils import index_select
from torch_geometric.typing import TensorFrame

from .._arrays import Array
from .._batch import Batch
from .._errors import Error
from .._graph_types import EdgeType
from .._torch import Feature
from ._backend import Backend, Features
from ._ids import EDGE, NODE, as_pairs
from ._sparse import MATRICES, check_needs_no_ids, entry_count, matrix_edges, matrix_name, storage_order, submatrix
from ._subgraph import NO_EDGES, NO_IDS, Subgraph

_STRUCTURE = frozenset(["edge_index", *MATRICES])
# Part of every name that `RandomLinkSplit` gives to labels, such as `pos_edge_label_index`.
_LABEL = "edge_label"


class DataBackend(Backend):
    """A batch is a copy of the data with the rows of the subgraph's nodes and edges."""

    def __init__(self, data: Any) -> None:
        super().__init__(data, isinstance(data, Data))

    @property
    def node_counts(self) -> dict[str, int]:
        return {key: _node_count(store) for key, store in stores(self.data)[0].items()}

    @property
    def edge_types(self) -> list[EdgeType]:
        return list(stores(self.data)[1])

    @property
    def matrices(self) -> list[str]:
        return [name for store in stores(self.data)[1].values() if (name := matrix_name(store))]

    def edges(self, edge_type: EdgeType) -> Array | None:
        found = edges_of(stores(self.data)[1][edge_type])
        return None if found is None else as_pairs(found, self.place(edge_type))

    def are_edges(self, pairs: Any, edge_type: EdgeType) -> bool:
        store = stores(self.data)[1].get(edge_type)
        return store is not None and pairs is store.get("edge_index") and not matrix_name(store)

    def place(self, edge_type: EdgeType) -> str:
        return _place(stores(self.data)[1][edge_type])

    def all_edges(self) -> dict[EdgeType, Array]:
        return {key: _pairs(self.data, store) for key, store in stores(self.data)[1].items()}

    def node_attribute(self, node_type: str, name: str) -> Any:
        return dict(attributes(stores(self.data)[0][node_type], on_edges=False)).get(name)

    def columns(self, name: str, counts: Mapping[Any, int], edges_only: bool) -> dict[Any, Any]:
        nodes, edges = stores(self.data)
        if not self.plain:
            # The store tells node columns from edge columns, so a wrong length is an error.
            holders: dict[Any, Any] = edges if edges_only else {**edges, **nodes}
            return {key: store[name] for key, store in holders.items() if name in store and key in counts}
        store = nodes[NODE]
        if name not in store:
            return {}
        if edges_only or _fits_edges(store, name, counts[EDGE]):
            return {EDGE: store[name]}
        return {NODE: store[name]} if length(store, name) == counts[NODE] else {}

    def watched(self, name: str) -> list[Any]:
        return [store[name] for store in self.data.stores if name in store]

    def check_needs_no_ids(self, edge_type: EdgeType, cause: str) -> None:
        if (store := stores(self.data)[1].get(edge_type)) is not None:
            check_needs_no_ids(store, cause)

    def features(self, on_edges: bool) -> Features:
        """Those beside a matrix are left out, since its edges get sorted."""
        return {
            key: {
                name: Feature(value)
                for name, value in attributes(store, on_edges)
                if Feature.fits(value) and self.data.__cat_dim__(name, value, store) % value.ndim == 0
            }
            for key, store in stores(self.data)[on_edges].items()
            if not (on_edges and matrix_name(store))
        }

    def for_host(self, features: Features) -> Any:
        return {key: {name: feature.rows() for name, feature in named.items()} for key, named in features.items()}

    def filter(self, subgraph: Subgraph, features: Features, batch: Batch | None, cls: Any = None) -> Any:
        data = self.data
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
                    target[name] = select(value, ids, data.__cat_dim__(name, value, store))

        key: Any
        for key, target in out_nodes.items():
            ids = subgraph.node.get(key, NO_IDS)
            fill(nodes[key], target, key, ids, False)
            if "num_nodes" in target:
                target["num_nodes"] = len(ids)
            subgraph.describe_nodes(key, target)

        for key, target in out_edges.items():
            part = subgraph
            if matrix := matrix_name(target):
                # Ids, attributes and columns follow the matrix, so that they stay beside its entries.
                counts = len(subgraph.node.get(key[0], ())), len(subgraph.node.get(key[2], ()))
                order = storage_order(target[matrix], matrix, subgraph.ends.get(key, NO_EDGES), counts)
                part = subgraph.reordered(key, order)
                target[matrix] = submatrix(target[matrix], matrix, part.ends[key], part.edge[key], counts)
            fill(edges[key], target, key, part.edge.get(key, NO_IDS), True)
            if "edge_index" in target:
                target["edge_index"] = part.ends.get(key, NO_EDGES).to(target["edge_index"].device)
            part.describe_edges(key, target)

        # A table's edges have a type of their own.
        for key in subgraph.ends:
            if key not in out_edges and subgraph.edge.get(key) is None:
                out[key]["edge_index"] = subgraph.ends[key]
                subgraph.describe_edges(key, out[key])
        return out


def select(value: Any, ids: Any, axis: int) -> Any:
    if not isinstance(value, np.ndarray):
        return index_select(value, ids.to(getattr(value, "device", "cpu")), axis)
    # `np.take` would first copy the whole of a strided array.
    rows = np.ascontiguousarray(value[(*[slice(None)] * (axis % value.ndim), ids.numpy())])
    # PyTorch has no type for dates.
    return rows if rows.dtype.kind in "mM" else torch.from_numpy(rows)


def stores(data: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    """Where the attributes of each node type, and of each edge type, are kept."""
    if isinstance(data, Data):
        return {NODE: data._store}, {EDGE: data._store}
    return dict(data.node_items()), dict(data.edge_items())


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
    labels = {length(store, name) for name in store if _LABEL in name}
    return [
        (name, store[name])
        for name in names
        if _fits_edges(store, name, entries) or (store.is_edge_attr(name) and length(store, name) not in labels)
    ]


def length(store: Any, name: str) -> int | None:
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
    return length(store, name) == edges and (store._key is not None or "edge" in name or store.num_nodes != edges)


def edges_of(store: Any) -> Any:
    """Sources and targets as a [2, edges] tensor, or `None`. As in PyG, a matrix comes before `edge_index`."""
    name = matrix_name(store)
    return store.get("edge_index") if name is None else matrix_edges(store[name], name)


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
