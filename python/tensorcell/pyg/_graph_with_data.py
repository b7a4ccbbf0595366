"""A `(Data, tensorcell.Graph)` as the data of a loader: a graph, and attributes that cannot be its columns."""

from typing import Any

from .._batch import Batch
from .._errors import Error
from .._torch import Feature
from ._backend import Features
from ._data import DataBackend, length, select
from ._graph import GraphBackend, check_hides_no_column
from ._ids import EDGE, NODE
from ._subgraph import NO_IDS, Subgraph


class GraphWithDataBackend(GraphBackend):
    """The attributes may be strided, of any dtype, learned or on a GPU. They replace columns of the same name."""

    def __init__(self, data: Any) -> None:
        self._more, graph = data
        super().__init__(graph)
        self.data = data
        if DataBackend(self._more).plain != self.plain:
            raise Error(
                f"a graph {'without' if self.plain else 'with'} types cannot go with a {type(data[0]).__name__}"
            )
        self._counts: dict[Any, int] = {key: self.graph.num_edges(key) for key in self.edge_types}
        self._counts |= self.node_counts

    def _attributes(self) -> dict[Any, dict[str, tuple[Any, int]]]:
        """By type and name, each with the axis on which it is sliced."""
        found: dict[Any, dict[str, tuple[Any, int]]] = {}
        for store in self._more.stores:
            for name, value in store.items():
                if (rows := length(store, name)) is None or (store._key is None and not self.plain):
                    continue
                key = store._key
                if self.plain:
                    key = (
                        EDGE if rows == self._counts[EDGE] and ("edge" in name or rows != self._counts[NODE]) else NODE
                    )
                if rows != self._counts.get(key):
                    place = name if self.plain else f"data[{key!r}].{name}"
                    raise Error(f"`{place}` has {rows} rows, but the graph has no such number of those nodes or edges")
                found.setdefault(key, {})[name] = value, self._more.__cat_dim__(name, value, store)
        return found

    def node_attribute(self, node_type: str, name: str) -> Any:
        own = self._attributes().get(node_type, {})
        return own[name][0] if name in own else super().node_attribute(node_type, name)

    def check_shows_column(self, argument: str, name: str) -> None:
        holders = [key for key, named in self._attributes().items() if name in named]
        check_hides_no_column(argument, name, holders, type(self._more).__name__)

    def features(self, on_edges: bool) -> Features:
        features = super().features(on_edges)
        for key, named in self._attributes().items():
            for name, (value, axis) in named.items():
                if key in features and Feature.fits(value) and axis % value.ndim == 0:
                    features[key][name] = Feature(value)
        return features

    def rows(self, subgraph: Subgraph, features: Features, batch: Batch | None) -> dict[Any, dict[str, Any]]:
        rows = super().rows(subgraph, features, batch)
        gathered = {} if batch is None else batch.node_features | batch.edge_features
        for key, named in self._attributes().items():
            if (ids := (subgraph.node | subgraph.edge).get(key, NO_IDS)) is None:
                continue
            for name, (value, axis) in named.items():
                if name in gathered.get(key, {}) and features[key][name].matches(value):
                    rows[key][name] = features[key][name].restore(gathered[key][name])
                else:
                    rows[key][name] = select(value, ids, axis)
        return rows
