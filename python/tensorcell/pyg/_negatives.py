"""Pairs of nodes that are not edges, drawn by PyG's rules: by node weight, and among the nodes of the time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import Error
from .._torch import numbers

# How often all pairs are drawn together, before those that are still edges are settled one by one.
_ROUNDS = 32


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
        self._times = None if times is None else numbers(times).ravel()[self.nodes]

    def known(self, times: Array | None, size: int) -> Array:
        """How many exist at each time. As in PyG, the earliest stands in if none does."""
        if self._times is None or times is None:
            return np.full(size, len(self.nodes))
        return np.maximum(np.searchsorted(self._times, times, side="right"), 1)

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


class Negatives:
    """Draws pairs until `is_taken` holds for none. Without `sources`, the caller gives each pair's source."""

    def __init__(self, sources: Candidates | None, targets: Candidates, is_taken: Callable[[Any, Any], Array]) -> None:
        self._sources, self._targets, self._is_taken = sources, targets, is_taken

    def draw(self, src: Array, times: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """A pair for each of `src`, whose values count only if sources are not drawn."""
        src, dst, left = src.copy(), np.empty_like(src), np.arange(len(src))
        known = self._targets.known(times, len(src))
        for _ in range(_ROUNDS):
            if self._sources is not None:
                src[left] = self._sources.draw(self._sources.known(times, len(src))[left], rng)
            dst[left] = self._targets.draw(known[left], rng)
            left = left[self._is_taken(src[left], dst[left])]
            if not left.size:
                break
        for slot in left:
            src[slot], allowed = self._with_room(int(src[slot]))
            dst[slot] = self._targets.draw_among(allowed, known[slot], rng)
        return src, dst

    def _with_room(self, first: int) -> tuple[int, Array]:
        """`first`, or another source if it has an edge to every target, and the places of the targets that are free."""
        for sources in ([first], [] if self._sources is None else self._sources.nodes):
            for source in sources:
                if (allowed := np.flatnonzero(~self._is_taken(source, self._targets.nodes))).size:
                    return int(source), allowed
        who = f"node {first}" if self._sources is None else "every node"
        raise Error(f"`neg_sampling` finds no negative: {who} has an edge to every node that could be drawn")
