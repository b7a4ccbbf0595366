"""Batches around pairs of nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch_geometric import loader as pyg

from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._graph_types import EdgeType
from .._plugin import Offer
from ._arguments import choose_sampler, input_times, per_input, records_passed
from ._backend import Backend
from ._backends import is_same_data
from ._ids import EDGE, checked_pairs
from ._loader import Loader
from ._negative_policy import as_rule
from ._negatives import Negatives
from ._sampler import NeighborSampler
from ._seeds import LinkSeeds
from ._setup import Setup


class LinkNeighborLoader(Loader, pyg.LinkNeighborLoader):
    """`torch_geometric.loader.LinkNeighborLoader`, with its arguments and its batches. See also `NeighborLoader`.

    A negative is never an edge of the graph, a pair of `edge_label_index`, or a node with itself. A policy can
    propose them: see `NegativeSampling`. `exclude_links` and `rev_edge_type` are those of `NeighborSampler`.

    If subgraphs are induced and disjoint, or the policy is one for links such as "seal", each pair has one subgraph.
    They follow one another as in PyG's `Batch`, with `batch`, `ptr` and `num_graphs`.
    """

    _LINKS = True

    @records_passed
    def __init__(
        self,
        data: Any,
        num_neighbors: Any = None,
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
        exclude_links: bool | Literal["directed"] | None = None,
        rev_edge_type: EdgeType | None = None,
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
            "exclude_links": exclude_links,
            "rev_edge_type": rev_edge_type,
        }
        sampler = choose_sampler(data, neighbor_sampler, arguments, kwargs, self._passed)
        self.data = data
        held = sampler._backend_of(data)
        edge_type, pairs, are_edges = _inputs(held, edge_label_index)
        count = pairs.shape[1]
        ends = torch.from_numpy(pairs)
        rule = (
            as_rule(("binary", neg_sampling_ratio), "neg_sampling_ratio")
            if neg_sampling_ratio
            else as_rule(neg_sampling)
        )
        labels = per_input(edge_label, "edge_label", count)
        if labels is not None and rule is not None and rule.is_triplet():
            raise Error("`edge_label` cannot go with triplet `neg_sampling`, whose batches keep the negatives apart")
        base = partial(
            pyg.LinkLoader.__init__,
            self,
            held.stand_in(),
            sampler,
            edge_label_index=ends if held.plain else (edge_type, ends),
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
        self._are_edges = are_edges and is_same_data(data, sampler.data)
        self._pairs: Graph | None = None
        self._initialize(base, kwargs, distributed, list(pairs))
        self.edge_label_index = edge_label_index
        self.input_id = input_id
        self.edge_label = edge_label
        self.edge_label_time = edge_label_time

    @property
    def _sampler(self) -> Any:
        return self.link_sampler

    @property
    def _calls_function(self) -> bool:
        return super()._calls_function or callable(getattr(self.neg_sampling, "policy", None))

    @property
    def _has_arrays(self) -> bool:
        return super()._has_arrays or bool(getattr(self.neg_sampling, "arrays", None))

    def _sample_from(self, new: Backend) -> None:
        super()._sample_from(new)
        self._are_edges = False

    def _negatives(self, setup: Setup) -> Negatives | None:
        return setup.negatives(self.input_data.input_type or EDGE, self.neg_sampling)

    def _begin_epoch(self) -> None:
        super()._begin_epoch()
        if (negatives := self._negatives(self._sampler._prepare())) and negatives.policy:
            negatives.policy.bind(thorough=True)

    def _dependencies(self, setup: Setup) -> tuple[Any, ...]:
        negatives = self._negatives(setup)
        return negatives, negatives and negatives.policy and negatives.policy.bind()

    def _seeds(self, setup: Setup) -> LinkSeeds:
        inputs = self.input_data
        edge_type = inputs.input_type or EDGE
        if (inputs.time is None) == self._sampler.is_temporal:
            raise Error("`edge_label_time` and `time_attr` must be given together")
        negatives = self._negatives(setup)
        if negatives is None or self._are_edges:
            return LinkSeeds(inputs, setup, negatives, None)
        if self._pairs is None:
            counts = {key: setup.source.graph.num_nodes(key) for key in edge_type[::2]}
            self._pairs = Graph.from_typed_edges({edge_type: (inputs.row.numpy(), inputs.col.numpy())}, counts)
        return LinkSeeds(inputs, setup, negatives, self._pairs.has_edges_between)

    def _sample(self, inputs: Any) -> Any:
        return self.link_sampler.sample_from_edges(inputs, self.neg_sampling)

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        edge_type = self.input_data.input_type
        store = out._store if edge_type is None else out[edge_type]
        store["input_id"] = metadata[0]
        triplets = self.neg_sampling is not None and self.neg_sampling.is_triplet()
        if self._sampler._prepare().groups_links:
            _count_graphs(out, metadata[1].shape[-1])
        if not triplets:
            store["edge_label_index"], store["edge_label"], store["edge_label_time"] = metadata[1:4]
            return
        sources, targets = (store, store) if edge_type is None else (out[edge_type[0]], out[edge_type[2]])
        sources["src_index"], targets["dst_pos_index"], targets["dst_neg_index"] = metadata[1:4]
        sources["seed_time"] = targets["seed_time"] = metadata[4]
        store["edge_label_index"] = store["edge_label_time"] = None


def _count_graphs(out: Any, graphs: int) -> None:
    """Adds what PyG's `Batch` has beside `batch`."""
    for store in out.node_stores:
        if "batch" in store:
            store["ptr"] = torch.searchsorted(store["batch"], torch.arange(graphs + 1))
    out.num_graphs = graphs


def _inputs(data: Backend, given: Any) -> tuple[EdgeType, Array, bool]:
    """The type of the input pairs, the pairs, and whether they are the graph's own edges."""
    nodes = data.node_counts
    edges = data.edge_types
    key: Any = EDGE
    pairs = given
    if not data.plain:
        problem = f"`edge_label_index` must be an edge type or (edge type, pairs); the data has {edges}"
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise Error(problem)
        named, pairs = (given, None) if isinstance(given[0], str) else given[:2]
        if not isinstance(named, tuple | list):
            raise Error(problem)
        key = _canonical(tuple(named), edges)
        if len(key) != 3 or key[0] not in nodes or key[2] not in nodes:
            raise Error(f"{problem}, but not {tuple(named)}")
        if pairs is None and key not in edges:
            raise Error(f"{problem}, but not {key}")
    elif isinstance(given, tuple) and len(given) == 2 and given[0] is None:
        # How PyG's loaders take the pairs of stores without types.
        pairs = given[1]
    are_edges = pairs is None or data.are_edges(pairs, key)
    if pairs is None and (pairs := data.edges(key)) is None:
        raise Error("`edge_label_index` must have the shape [2, pairs], or name edges that the data has")
    return key, checked_pairs(pairs, "edge_label_index", (nodes[key[0]], nodes[key[2]])), are_edges


def _canonical(named: tuple[Any, ...], edge_types: list[EdgeType]) -> tuple[Any, ...]:
    """As in a `HeteroData`, a type may go by its name or by its ends, and the default name is "to"."""
    found = [key for key in edge_types if named in (key[::2], key[1:2])]
    if len(found) == 1:
        return found[0]
    return (named[0], "to", named[1]) if len(named) == 2 and not found else named
