"""Batches around pairs of nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch_geometric import loader as pyg
from torch_geometric.data import Data
from torch_geometric.sampler import NegativeSampling

from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._graph_types import EdgeType
from .._plugin import Offer
from ._arguments import choose_sampler, input_times, per_input, records_passed
from ._loader import Loader
from ._sampler import NeighborSampler, Setup
from ._seeds import LinkSeeds
from ._source import EDGE, checked_pairs, edges_of, stores
from ._sparse import matrix_name


class LinkNeighborLoader(Loader, pyg.LinkNeighborLoader):
    """`torch_geometric.loader.LinkNeighborLoader`, with its arguments and its batches. See also `NeighborLoader`.

    A negative is never an edge of the graph, a pair of `edge_label_index`, or a node with itself.
    """

    _LINKS = True

    @records_passed
    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: NeighborSampler | None = None,
        directed: bool = True,
        *,
        input_id: Any = None,
        policy: str | Offer | Function = "neighbor",
        distributed: Any = False,
        **kwargs: Any,
    ) -> None:
        arguments = {
            "num_neighbors": num_neighbors,
            "replace": replace,
            "subgraph_type": subgraph_type,
            "directed": directed,
            "disjoint": disjoint,
            "temporal_strategy": temporal_strategy,
            "time_attr": time_attr,
            "weight_attr": weight_attr,
            "policy": policy,
        }
        sampler = choose_sampler(data, neighbor_sampler, arguments, kwargs, self._passed)
        edge_type, pairs, are_edges = _inputs(data, edge_label_index)
        count = pairs.shape[1]
        ends = torch.from_numpy(pairs)
        try:
            rule = NegativeSampling("binary", neg_sampling_ratio) if neg_sampling_ratio else neg_sampling
            rule = NegativeSampling.cast(rule)
        except (TypeError, ValueError) as error:
            raise Error(f"`{'neg_sampling_ratio' if neg_sampling_ratio else 'neg_sampling'}`: {error}") from None
        labels = per_input(edge_label, "edge_label", count)
        if labels is not None and rule is not None and rule.is_triplet():
            raise Error("`edge_label` cannot go with triplet `neg_sampling`, whose batches keep the negatives apart")
        base = partial(
            pyg.LinkLoader.__init__,
            self,
            data,
            sampler,
            edge_label_index=ends if isinstance(data, Data) else (edge_type, ends),
            # PyG asks for the smallest label, and fails if there is none.
            edge_label=labels if count or rule is None else None,
            edge_label_time=input_times(edge_label_time, "edge_label_time", count, sampler),
            neg_sampling=rule,
            input_id=per_input(input_id, "input_id", count),
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker is not False,
        )
        # Whether the graph has all of the inputs, and otherwise an index of them once negatives need it.
        self._are_edges = are_edges and data is sampler.data
        self._pairs: Graph | None = None
        self._initialize(base, kwargs, distributed, list(pairs))
        self.edge_label_index = edge_label_index
        self.input_id = input_id
        self.edge_label = edge_label
        self.edge_label_time = edge_label_time

    @property
    def _sampler(self) -> Any:
        return self.link_sampler

    def _seeds(self, setup: Setup) -> LinkSeeds:
        inputs = self.input_data
        edge_type = inputs.input_type or EDGE
        setup.check_links()
        if (inputs.time is None) == self._sampler.is_temporal:
            raise Error("`edge_label_time` and `time_attr` must be given together")
        negatives = setup.negatives(edge_type, self.neg_sampling)
        if negatives is None or self._are_edges:
            return LinkSeeds(inputs, negatives, None)
        if self._pairs is None:
            counts = {key: setup.source.graph.num_nodes(key) for key in edge_type[::2]}
            self._pairs = Graph.from_typed_edges({edge_type: (inputs.row.numpy(), inputs.col.numpy())}, counts)
        return LinkSeeds(inputs, negatives, self._pairs.has_edges_between)

    def _sample(self, inputs: Any) -> Any:
        return self.link_sampler.sample_from_edges(inputs, self.neg_sampling)

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        edge_type = self.input_data.input_type
        store = out._store if edge_type is None else out[edge_type]
        store["input_id"] = metadata[0]
        if self.neg_sampling is None or not self.neg_sampling.is_triplet():
            store["edge_label_index"], store["edge_label"], store["edge_label_time"] = metadata[1:4]
            return
        sources, targets = (store, store) if edge_type is None else (out[edge_type[0]], out[edge_type[2]])
        sources["src_index"], targets["dst_pos_index"], targets["dst_neg_index"] = metadata[1:4]
        sources["seed_time"] = targets["seed_time"] = metadata[4]
        store["edge_label_index"] = store["edge_label_time"] = None


def _inputs(data: Any, given: Any) -> tuple[EdgeType, Array, bool]:
    """The type of the input pairs, the pairs, and whether they are the graph's own edges."""
    nodes, edges = stores(data)
    key = EDGE
    pairs = given
    if not isinstance(data, Data):
        problem = f"`edge_label_index` must be an edge type or (edge type, pairs); the data has {list(edges)}"
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise Error(problem)
        named, pairs = (given, None) if isinstance(given[0], str) else given[:2]
        if not isinstance(named, tuple | list):
            raise Error(problem)
        key = data._to_canonical(*named)
        if len(key) != 3 or key[0] not in nodes or key[2] not in nodes:
            raise Error(f"{problem}, but not {tuple(named)}")
        if pairs is None and key not in edges:
            raise Error(f"{problem}, but not {key}")
    store = edges.get(key)
    are_edges = pairs is None or (store is not None and pairs is store.get("edge_index") and not matrix_name(store))
    if pairs is None and (store is None or (pairs := edges_of(store)) is None):
        raise Error("`edge_label_index` must have the shape [2, pairs], or name edges that the data has")
    counts = nodes[key[0]].num_nodes, nodes[key[2]].num_nodes
    return key, checked_pairs(pairs, "edge_label_index", counts), are_edges
