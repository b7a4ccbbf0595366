"""From the inputs of a PyG sampler to requests, and from batches to the metadata of its output."""

import math
from typing import Any, Protocol

import numpy as np
import torch

from .._arrays import Array
from .._batch import Batch
from .._errors import Error
from .._request import Request
from .._torch import numbers
from ._ids import EDGE, NODE
from ._negatives import Negatives, PairTest
from ._setup import Setup


class Seeds(Protocol):
    def request(self, index: Array, rng: np.random.Generator) -> Request:
        """What to sample for the inputs at these positions."""

    def metadata(self, batch: Batch) -> tuple[Any, ...]:
        """Where the inputs are in the batch, in the form that PyG's loaders expect."""


class NodeSeeds:
    def __init__(self, inputs: Any) -> None:
        self._inputs = inputs
        self._type = inputs.input_type or NODE

    def request(self, index: Array, rng: np.random.Generator) -> Request:
        inputs = self._inputs
        positions = torch.from_numpy(index)
        times = None if inputs.time is None else inputs.time[positions]
        return Request(
            {self._type: inputs.node.numpy()[index]},
            seed=int(rng.integers(2**63)),
            seed_time=None if times is None else {self._type: numbers(times)},
            tag=(positions if inputs.input_id is None else inputs.input_id[positions], times),
        )

    def metadata(self, batch: Batch) -> tuple[Any, ...]:
        return tuple(batch.tag)


class LinkSeeds:
    """`is_input` finds the input pairs, which must not be drawn as negatives even if the graph lacks them."""

    def __init__(self, inputs: Any, setup: Setup, negatives: Negatives | None, is_input: PairTest | None) -> None:
        self._inputs = inputs
        self._type = inputs.input_type or EDGE
        self._negatives = negatives
        self._is_input = is_input
        self._exclusion = setup.exclusion(self._type)
        self._grouped = setup.groups_links
        self._disjoint = setup.is_disjoint
        self._triplets = negatives is not None and negatives.rule.is_triplet()
        if self._triplets and setup.policy == "seal":
            problem = "`policy` 'seal' labels the subgraph of a pair, but a triplet shares one with its negatives"
            raise Error(f"{problem}; give neg_sampling='binary'")

    def request(self, index: Array, rng: np.random.Generator) -> Request:
        times = self._inputs.time
        positions = torch.from_numpy(index)
        sources = self._inputs.row.numpy()
        src = sources[index]
        dst = self._inputs.col.numpy()[index]
        # For each end, the input that it belongs to. Negatives are assigned to the inputs round-robin.
        src_inputs = dst_inputs = index
        if self._negatives is not None:
            inputs = np.resize(index, math.ceil(len(index) * self._negatives.rule.amount))
            own_times = None if times is None else numbers(times)[inputs]
            other_src, other_dst = self._negatives.draw(sources[inputs], own_times, len(index), self._is_input, rng)
            dst = np.concatenate([dst, other_dst])
            dst_inputs = np.concatenate([index, inputs])
            if not self._triplets:
                src = np.concatenate([src, other_src])
                src_inputs = dst_inputs
        src_times = None if times is None else times[torch.from_numpy(src_inputs)]
        # Row `i` has the targets that go with `src[i]`.
        targets = dst.reshape(1 + self._negatives.rule.amount if self._negatives and self._triplets else 1, len(src)).T
        seeds: dict[Any, Array]
        seed_time: Any = None
        if self._grouped:
            source, _, target = self._type
            key = source if source == target else (source, *[target] * targets.shape[1])
            seeds = {key: np.column_stack([src, targets])}
            seed_time = None if src_times is None else {source: numbers(src_times)}
        else:
            seeds = self._by_type(src, dst)
            seed_time = None if times is None else self._by_type(numbers(src_times), numbers(times)[dst_inputs])
        exclude = None
        if self._exclusion is not None and (self._grouped or self._disjoint):
            exclude = self._exclusion.by_row(src, targets, copies=1 if self._grouped else 1 + targets.shape[1])
        elif self._exclusion is not None:
            exclude = self._exclusion.of_all(src, targets)
        tag = (positions, len(src), src_times)
        return Request(seeds, seed=int(rng.integers(2**63)), exclude=exclude, seed_time=seed_time, tag=tag)

    def _by_type(self, src: Array, dst: Array) -> dict[str, Array]:
        source, _, target = self._type
        return {source: np.concatenate([src, dst])} if source == target else {source: src, target: dst}

    def metadata(self, batch: Batch) -> tuple[Any, ...]:
        """Where each end has its own subgraph, it also renumbers `batch.batch` from seeds to inputs, as PyG does."""
        positions, sources, times = batch.tag
        source, _, target = self._type
        inputs = self._inputs
        count = len(positions)
        if self._grouped:
            src, dst = map(torch.from_numpy, _ends_of_groups(batch, source, target, sources))
        else:
            src = torch.from_numpy(batch.seeds[source][:sources])
            dst = torch.from_numpy(batch.seeds[target][sources if source == target else 0 :])
            for owners in (batch.batch or {}).values():
                owners %= max(count, 1)
        ids = positions if inputs.input_id is None else inputs.input_id[positions]
        labels = None if inputs.label is None else inputs.label[positions]
        if self._negatives is not None:
            if self._triplets:
                negatives = dst[count:].view(self._negatives.rule.amount, count)
                return ids, src, dst[:count], negatives.t().contiguous().squeeze(-1), times
            labels = torch.ones(count) if labels is None else labels
            labels = torch.cat([labels, labels.new_zeros((sources - count, *labels.shape[1:]))])
        return ids, torch.stack([src, dst]), labels, times


def _ends_of_groups(batch: Batch, source: str, target: str, groups: int) -> tuple[Array, Array]:
    """The local ids of the groups' first seeds, and those of the others, column by column."""
    if not groups:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    first = batch.seeds[source].reshape(groups, -1)
    others = first[:, 1:] if source == target else batch.seeds[target].reshape(groups, -1)
    return first[:, 0].copy(), others.T.flatten()
