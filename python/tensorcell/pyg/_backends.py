"""The kinds of `data` that the loaders take."""

from typing import Any

from torch_geometric.data import Data, FeatureStore, GraphStore, HeteroData

from .._errors import Error
from .._graph import Graph
from ._backend import Backend
from ._data import DataBackend
from ._graph import GraphBackend
from ._graph_with_data import GraphWithDataBackend
from ._stores import StoreBackend


def backend(data: Any) -> Backend:
    if isinstance(data, Backend):
        return data
    if isinstance(data, Data | HeteroData):
        return DataBackend(data)
    if isinstance(data, Graph):
        return GraphBackend(data)
    found = type(data).__name__
    if isinstance(data, tuple | list) and len(data) == 2:
        if isinstance(data[0], Data | HeteroData) and isinstance(data[1], Graph):
            return GraphWithDataBackend(data)
        if isinstance(data[0], FeatureStore) and isinstance(data[1], GraphStore | Graph):
            return StoreBackend(data)
        found = f"({type(data[0]).__name__}, {type(data[1]).__name__})"
    raise Error(f"`data` must be a Data, a HeteroData, a tensorcell.Graph or (FeatureStore, GraphStore), not {found}")


def is_same_data(one: Any, other: Any) -> bool:
    """Two tuples of the same stores count."""
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return list(map(id, one)) == list(map(id, other))
    return one is other
