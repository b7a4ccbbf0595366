"""Negative sampling by PyG's rules: by node weight, and among the nodes that exist at the input's time."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._arrays import Array
from .._errors import Error
from .._graph_types import EdgeType
from .._torch import numbers
from ._negative_policy import NegativePolicy
from ._source import Source

PairTest: TypeAlias = Callable[[Any, Any], Array]
"""Takes sources and targets, which broadcast."""

# Rounds of vectorised rejection sampling, after which the pairs that are still edges are drawn one by one.
_ROUNDS = 32
# The largest float that fits an int64.
_LATEST = 2.0**63 - 1024


class Candidates:
    """The nodes that one end of a negative is drawn from, earliest first."""

    def __init__(self, count: int, weights: Any, times: Any, name: str) -> None:
        self.nodes = np.arange(count) if times is None else np.argsort(numbers(times).ravel(), kind="stable")
        self._sums: Array | None = None
        self._weights = np.broadcast_to(1.0, count)
        if weights is not None:
            weights = numbers(weights).astype(np.float64)
            if weights.shape != (count,) or not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
                raise Error(f"`{name}` needs a finite weight, not negative, for each of {count} nodes, and not all 0")
            self.nodes = self.nodes[weights[self.nodes] > 0]
            self._weights = weights[self.nodes]
            self._sums = np.cumsum(self._weights)
        self._node_times = None if times is None else numbers(times).ravel()
        if self._node_times is not None and self._node_times.dtype.kind == "u":
            self._node_times = self._node_times.astype(np.int64)
        self._times = None if self._node_times is None else self._node_times[self.nodes]

    def known(self, times: Array | None, size: int) -> Array:
        """How many exist at each time. As in PyG, the earliest stands in if none does."""
        if self._times is None or times is None:
            return np.full(size, len(self.nodes))
        return np.maximum(np.searchsorted(self._times, _comparable(times, self._times), side="right"), 1)

    def exist(self, nodes: Array, times: Array | None) -> Any:
        """Whether each of any nodes exists at its time."""
        if self._node_times is None or times is None:
            return True
        return self._node_times[nodes] <= _comparable(times, self._node_times)

    def draw(self, known: Array, rng: np.random.Generator) -> Array:
        if self._sums is None:
            return self.nodes.take(rng.integers(known))
        places = np.searchsorted(self._sums, rng.random(len(known)) * self._sums[known - 1], side="right")
        return np.asarray(self.nodes[np.minimum(places, known - 1)])

    def draw_among(self, allowed: Array, known: int, rng: np.random.Generator) -> int:
        """One of those at the places `allowed`: any that is known, or else the earliest."""
        places = allowed[: max(int(np.searchsorted(allowed, known)), 1)]
        weights = self._weights[places]
        return int(self.nodes[rng.choice(places, p=weights / weights.sum())])


def _comparable(times: Array, own: Array) -> Array:
    """NumPy would compare integers with other types as floats, which cannot tell nanoseconds apart."""
    if own.dtype.kind != "i" or times.dtype.kind == "i":
        return times
    times = times if times.dtype.kind != "f" else np.floor(times, dtype=np.float64).clip(-(2.0**63), _LATEST)
    return times.astype(np.int64)


class Negatives:
    """Draws pairs of one edge type by a `NegativeSampling`. Triplets and a policy keep the inputs' sources."""

    def __init__(self, source: Source, edge_type: EdgeType, rule: Any) -> None:
        def candidates(key: str, name: str) -> Candidates:
            return Candidates(source.graph.num_nodes(key), getattr(rule, name), source.node_times(key), name)

        self.rule = rule
        self._type = edge_type
        self._graph = source.graph if edge_type in source.graph.edge_types else None
        self.policy = None if getattr(rule, "policy", None) is None else NegativePolicy(source, edge_type, rule)
        self._sources = None if rule.is_triplet() or self.policy else candidates(edge_type[0], "src_weight")
        self._targets = candidates(edge_type[2], "dst_weight")

    def _is_positive(self, src: Any, dst: Array, is_input: PairTest | None) -> Array:
        taken: Array = (src == dst) & (self._type[0] == self._type[2])
        if self._graph is not None:
            taken |= self._graph.has_edges_between(src, dst, self._type)
        return taken if is_input is None else taken | is_input(src, dst)

    def draw(
        self, src: Array, times: Array | None, inputs: int, is_input: PairTest | None, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """A pair for each of `src`, which repeats the sources of so many `inputs` round-robin."""
        src = src.copy()
        dst = np.full_like(src, -1)
        if self.policy is not None and len(src):
            table = self.policy.sample(src[:inputs], None if times is None else times[:inputs], rng)
            self._take(table, src, dst, times, is_input)
        left = np.flatnonzero(dst < 0)
        known = self._targets.known(times, len(src))
        for _ in range(_ROUNDS):
            if self._sources is not None:
                src[left] = self._sources.draw(self._sources.known(times, len(src))[left], rng)
            dst[left] = self._targets.draw(known[left], rng)
            left = left[self._is_positive(src[left], dst[left], is_input)]
            if not left.size:
                break
        for slot in left:
            src[slot], allowed = self._source_with_free_targets(int(src[slot]), is_input)
            dst[slot] = self._targets.draw_among(allowed, known[slot], rng)
        return src, dst

    def _take(self, table: Array, src: Array, dst: Array, times: Array | None, is_input: PairTest | None) -> None:
        """Gives each input the first nodes of its row that can be negatives."""
        rows, columns = np.nonzero(table >= 0)
        nodes = table[rows, columns]
        usable = ~self._is_positive(src[rows], nodes, is_input)
        usable &= self._targets.exist(nodes, None if times is None else times[rows])
        rows = rows[usable]
        slots = (np.arange(len(rows)) - np.searchsorted(rows, rows)) * len(table) + rows
        dst[slots[slots < len(dst)]] = nodes[usable][slots < len(dst)]

    def _source_with_free_targets(self, first: int, is_input: PairTest | None) -> tuple[int, Array]:
        """`first`, or another source if it has an edge to every target, and the places of the targets that are free."""
        for sources in ([first], [] if self._sources is None else self._sources.nodes):
            for source in sources:
                if (allowed := np.flatnonzero(~self._is_positive(source, self._targets.nodes, is_input))).size:
                    return int(source), allowed
        who = f"node {first}" if self._sources is None else "every node"
        raise Error(f"`neg_sampling` finds no negative: {who} has an edge to every node that could be drawn")
