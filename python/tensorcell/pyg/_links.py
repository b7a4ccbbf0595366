"""Batches around pairs of nodes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.sampler import NegativeSampling

from .._arrays import Array
from .._batch import Batch, Request
from .._errors import Error
from .._graph import Graph
from .._schema import EdgeType
from .._torch import numbers
from ._loader import Loader, beside, checked_ids
from ._negatives import Candidates, Negatives
from ._source import EDGE, stores


class LinkNeighborLoader(Loader):
    """`torch_geometric.loader.LinkNeighborLoader`, with its arguments and its batches. See also `NeighborLoader`.

    A negative is never an edge of the graph, a pair of `edge_label_index`, or a node with itself.
    """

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
        transform_sampler_output: None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: None = None,
        directed: bool = True,
        *,
        input_id: Any = None,
        **kwargs: Any,
    ) -> None:
        self._type, self._src, self._dst, are_edges = _inputs(data, edge_label_index)
        count = len(self._src)
        self.edge_label_index, self._ids = edge_label_index, beside(input_id, "input_id", count)
        self._labels = beside(edge_label, "edge_label", count)
        self._times = beside(edge_label_time, "edge_label_time", count)
        if (edge_label_time is None) != (time_attr is None):
            raise Error("`edge_label_time` and `time_attr` must be given together")
        try:
            rule = NegativeSampling("binary", neg_sampling_ratio) if neg_sampling_ratio else neg_sampling
            self.neg_sampling = rule = NegativeSampling.cast(rule)
        except (TypeError, ValueError) as error:
            raise Error(f"`neg_sampling`: {error}") from None
        self._triplets = rule is not None and rule.is_triplet()
        if self._labels is not None and self._triplets:
            raise Error("`edge_label` cannot go with triplet `neg_sampling`, whose batches keep the negatives apart")
        if self._labels is not None and rule is not None and count and self._labels.min() == 0:
            # 0 comes to mean a negative.
            self._labels = self._labels + 1
        super().__init__(
            data,
            [self._src, self._dst],
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            directed=directed,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            transform=transform,
            filter_per_worker=filter_per_worker,
            merge_seeds=True,
            keywords=kwargs
            | {"transform_sampler_output": transform_sampler_output, "neighbor_sampler": neighbor_sampler},
        )
        if rule is not None:
            self._prepare_negatives(time_attr, are_edges)

    def _prepare_negatives(self, time_attr: str | None, are_edges: bool) -> None:
        nodes, (source, _, target), rule = stores(self.data)[0], self._type, self.neg_sampling
        counts = {key: self._graph.num_nodes(key) for key in (source, target)}
        self._real = [self._graph] if self._type in self._graph.edge_types else []
        if not are_edges:
            self._real.append(Graph.from_typed_edges({self._type: (self._src, self._dst)}, counts))

        def candidates(key: str, name: str) -> Candidates:
            timed = time_attr in nodes[key] and nodes[key].is_node_attr(time_attr)
            return Candidates(counts[key], getattr(rule, name), nodes[key][time_attr] if timed else None, name)

        sources = None if self._triplets else candidates(source, "src_weight")
        self._negatives = Negatives(sources, candidates(target, "dst_weight"), self._is_taken)

    def _is_taken(self, src: Any, dst: Array) -> Array:
        taken: Array = (src == dst) & (self._type[0] == self._type[2])
        for graph in self._real:
            taken |= graph.has_edges_between(src, dst, self._type)
        return taken

    def _request(self, index: Array, rng: np.random.Generator) -> Request:
        src, dst, positions = self._src[index], self._dst[index], torch.from_numpy(index)
        # For each end, the input that it belongs to. Negatives go round the inputs.
        src_inputs = dst_inputs = index
        if self.neg_sampling is not None:
            inputs = np.resize(index, math.ceil(len(index) * self.neg_sampling.amount))
            times = None if self._times is None else numbers(self._times)[inputs]
            other_src, other_dst = self._negatives.draw(self._src[inputs], times, rng)
            dst, dst_inputs = np.concatenate([dst, other_dst]), np.concatenate([index, inputs])
            if not self._triplets:
                src, src_inputs = np.concatenate([src, other_src]), dst_inputs
        seed_time, src_times = None, None
        if self._times is not None:
            src_times = self._times[torch.from_numpy(src_inputs)]
            seed_time = self._by_type(numbers(src_times), numbers(self._times)[dst_inputs])
        tag = (positions, len(src), src_times)
        return Request(self._by_type(src, dst), seed=int(rng.integers(2**63)), seed_time=seed_time, tag=tag)

    def _by_type(self, src: Array, dst: Array) -> dict[str, Array]:
        source, _, target = self._type
        return {source: np.concatenate([src, dst])} if source == target else {source: src, target: dst}

    def _label(self, out: Any, batch: Batch) -> None:
        (positions, sources, times), (source, _, target) = batch.tag, self._type
        nodes, store, count = stores(out)[0], out._store if isinstance(out, Data) else out[self._type], len(positions)
        src = torch.from_numpy(batch.seeds[source][:sources])
        dst = torch.from_numpy(batch.seeds[target][sources if source == target else 0 :])
        if batch.batch is not None:
            for each in nodes.values():
                each["batch"] %= max(count, 1)
        store["input_id"] = positions if self._ids is None else self._ids[positions]
        if self._triplets:
            nodes[source]["src_index"], nodes[target]["dst_pos_index"] = src, dst[:count]
            negatives = dst[count:].view(self.neg_sampling.amount, count)
            nodes[target]["dst_neg_index"] = negatives.t().contiguous().squeeze(-1)
            nodes[source]["seed_time"] = nodes[target]["seed_time"] = times
            store["edge_label_index"] = store["edge_label_time"] = None
            return
        labels = None if self._labels is None else self._labels[positions]
        if self.neg_sampling is not None:
            labels = torch.ones(count) if labels is None else labels
            labels = torch.cat([labels, labels.new_zeros((sources - count, *labels.shape[1:]))])
        store["edge_label_index"], store["edge_label"], store["edge_label_time"] = (
            torch.stack([src, dst]),
            labels,
            times,
        )


def _inputs(data: Any, given: Any) -> tuple[EdgeType, Array, Array, bool]:
    """The type of the input pairs, their two ends, and whether they are the graph's own edges."""
    nodes, edges = stores(data)
    key, pairs = EDGE, given
    if not isinstance(data, Data):
        fault = f"`edge_label_index` must be an edge type or (edge type, pairs); the data has {list(edges)}"
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise Error(fault)
        named, pairs = (given, None) if isinstance(given[0], str) else given[:2]
        if not isinstance(named, tuple | list):
            raise Error(fault)
        key = data._to_canonical(*named)
        if len(key) != 3 or key[0] not in nodes or key[2] not in nodes:
            raise Error(fault)
    own = edges[key].get("edge_index") if key in edges else None
    pairs = own if pairs is None else pairs
    if pairs is None or (ends := numbers(pairs)).ndim != 2 or len(ends) != 2:
        raise Error("`edge_label_index` must have the shape [2, pairs], or name edges that the data has")
    src, dst = (checked_ids(ends[side], "edge_label_index", nodes[key[2 * side]].num_nodes or 0) for side in (0, 1))
    return key, src, dst, pairs is own
