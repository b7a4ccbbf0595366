"""The example samplers in NumPy, on a graph in compressed-column form, as one would write them for a data loader."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def positions(counts: Array) -> Array:
    """0 to `count - 1` for each count in turn."""
    starts: Array = np.repeat(counts.cumsum() - counts, counts)
    return np.arange(len(starts)) - starts


@dataclass
class NumpySamplers:
    indptr: Array
    indices: Array
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        self.degrees = np.diff(self.indptr)
        self.local_ids = np.full(len(self.degrees), -1, np.int32)

    def edges_into(self, nodes: Array) -> tuple[Array, Array]:
        """The ids of all edges into these nodes, and for each the place of its target among them."""
        counts = self.degrees[nodes]
        entries = np.repeat(np.arange(len(nodes)), counts)
        return np.arange(len(entries)) + (self.indptr[nodes] - counts.cumsum() + counts)[entries], entries

    @staticmethod
    def batch(seeds: Array, layers: list[tuple[Array, ...]]) -> tuple[Array, ...]:
        """From each layer's sources, targets, edges and weights: the nodes, and the edges between local ids."""
        sources, targets, edges, weights = map(np.concatenate, zip(*layers, strict=True))
        nodes, local = np.unique(np.concatenate([sources, targets, seeds]), return_inverse=True)
        return nodes, local[: 2 * len(edges)].reshape(2, -1), edges, weights

    def ladies(self, seeds: Array, fanout: list[int]) -> tuple[Array, ...]:
        layers: list[tuple[Array, ...]] = []
        nodes = seeds
        for size in fanout:
            edges, entries = self.edges_into(nodes)
            candidates, which = np.unique(self.indices[edges], return_inverse=True)
            degrees = self.degrees[nodes]
            p = np.bincount(which, (1 / np.maximum(degrees, 1) ** 2)[entries])
            chosen = np.argpartition(self.rng.standard_exponential(len(p)) / p, min(size, len(p)) - 1)[:size]
            is_chosen = np.zeros(len(p), bool)
            is_chosen[chosen] = True
            kept = np.flatnonzero(is_chosen[which])
            weights = p.sum() / (size * p[which[kept]] * degrees[entries[kept]])
            layers.append((candidates[which[kept]], nodes[entries[kept]], edges[kept], weights))
            nodes = np.union1d(candidates[chosen], seeds)
        return self.batch(seeds, layers)

    def fastgcn(self, seeds: Array, fanout: list[int]) -> tuple[Array, ...]:
        layers: list[tuple[Array, ...]] = []
        nodes = seeds
        for size in fanout:
            is_chosen = np.zeros(len(self.degrees), bool)
            is_chosen[np.searchsorted(self.indptr, self.rng.integers(len(self.indices), size=size), "right") - 1] = True
            edges, entries = self.edges_into(nodes)
            kept = np.flatnonzero(is_chosen[self.indices[edges]])
            sources = self.indices[edges[kept]]
            weights = len(self.indices) / (size * self.degrees[sources])
            layers.append((sources, nodes[entries[kept]], edges[kept], weights))
            nodes = np.union1d(sources, seeds)
        return self.batch(seeds, layers)

    def ppr(self, seeds: Array, k: int = 32, alpha: float = 0.15, eps: float = 1e-4) -> tuple[Array, Array]:
        n = len(self.degrees)
        keys = np.arange(len(seeds)) * n + seeds
        residuals: Array = np.ones(len(seeds))
        pushed = [(keys[:0], residuals[:0])]
        at = np.arange(len(seeds))
        while len(at := at[residuals[at] >= eps * np.maximum(self.degrees[keys[at] % n], 1)]):
            rows, nodes = np.divmod(keys[at], n)
            pushed.append((keys[at], alpha * residuals[at]))
            edges, entries = self.edges_into(nodes)
            shares = (1 - alpha) * residuals[at] / np.maximum(self.degrees[nodes], 1)
            residuals[at] = 0
            keys, which = np.unique(
                np.concatenate([keys, (rows * n)[entries] + self.indices[edges]]), return_inverse=True
            )
            at = np.flatnonzero(np.bincount(which[len(residuals) :]))
            residuals = np.bincount(which, np.concatenate([residuals, shares[entries]]))
        all_keys, amounts = map(np.concatenate, zip(*pushed, strict=True))
        keys, which = np.unique(all_keys, return_inverse=True)
        scores = np.bincount(which, amounts)
        order = np.lexsort((-scores, keys // n))
        ranks = positions(np.bincount(keys // n))
        best = order[ranks < k]
        table, table_scores = np.full((len(seeds), k), -1), np.zeros((len(seeds), k), np.float32)
        cells = keys[best] // n, ranks[ranks < k]
        table[cells], table_scores[cells] = keys[best] % n, scores[best]
        return table, table_scores

    @staticmethod
    def top_k(entries: Array, scores: Array, k: int) -> Array:
        """The places of each entry's `k` highest scores."""
        order = np.argsort(entries * (np.ptp(scores) + 1.0) - scores)
        return order[positions(np.bincount(entries)) < k]

    def similar(self, seeds: Array, fanout: list[int], x: Array) -> tuple[Array, ...]:
        layers: list[tuple[Array, ...]] = []
        nodes = seen = seeds
        for k in fanout:
            edges, entries = self.edges_into(nodes)
            sources, targets = self.indices[edges], nodes[entries]
            parts = (slice(start, start + 2048) for start in range(0, len(edges), 2048))
            scores = np.concatenate(
                [np.einsum("ij,ij->i", x.take(sources[it], 0), x.take(targets[it], 0)) for it in parts]
            )
            top = self.top_k(entries, scores, k)
            layers.append((sources[top], targets[top], edges[top], scores[top]))
            nodes = np.setdiff1d(sources[top], seen)
            seen = np.concatenate([seen, nodes])
        return self.batch(seeds, layers)

    def recency(self, seeds: Array, fanout: list[int], tau: float, times: Array, seed_time: Array) -> tuple[Array, ...]:
        layers: list[tuple[Array, ...]] = []
        nodes = seeds
        for k in fanout:
            edges, entries = self.edges_into(nodes)
            ages = seed_time[entries] - times[edges]
            past = np.flatnonzero(ages >= 0)
            top = past[self.top_k(entries[past], self.rng.gumbel(size=len(past)) - ages[past] / tau, k)]
            layers.append((self.indices[edges[top]], nodes[entries[top]], edges[top], ages[top]))
            nodes, seed_time = layers[-1][0], seed_time[entries[top]]
        return self.batch(seeds, layers)

    def subgraph(self, nodes: Array) -> tuple[Array, Array, Array]:
        """The edges among these nodes: the places of their sources and of their targets, and their ids."""
        edges, entries = self.edges_into(nodes)
        self.local_ids[nodes] = np.arange(len(nodes))
        sources = self.local_ids[self.indices[edges]]
        self.local_ids[nodes] = -1
        kept = np.flatnonzero(sources >= 0)
        return sources[kept], entries[kept], edges[kept]

    def seal(self, pairs: Array) -> tuple[Array, ...]:
        """The nodes, edges and labels of all subgraphs of one hop. Every edge must be there in both directions."""
        subgraphs = []
        firsts = [0]
        for pair in pairs:
            nodes = np.concatenate([pair, np.setdiff1d(self.indices[self.edges_into(pair)[0]], pair)])
            sources, targets, _ = self.subgraph(nodes)
            kept = sources + targets != 1
            subgraphs.append((nodes, sources[kept] + firsts[-1], targets[kept] + firsts[-1]))
            firsts.append(firsts[-1] + len(nodes))
        nodes, sources, targets = map(np.concatenate, zip(*subgraphs, strict=True))
        seeds = np.array(firsts[:-1]) + np.array([[0], [1]])
        distances = np.full((2, len(nodes)), -1)
        distances[:, seeds] = 0
        for distance, reached in zip(distances, seeds, strict=True):
            while len(reached):
                is_last = np.zeros(len(nodes), bool)
                is_last[reached] = True
                reached = targets[is_last[sources] & (distance[targets] < 0)]
                distance[reached] = distance.max() + 1
        half, odd = np.divmod(distances.sum(0), 2)
        nearest = distances.min(0)
        return nodes, np.stack([sources, targets]), np.where(nearest < 0, 0, 1 + nearest + half * (half + odd - 1))

    def has_edges(self, sources: Array, targets: Array) -> Array:
        """One binary search for each pair, all in step."""
        first, count = self.indptr[targets], self.degrees[targets]
        while (count > 1).any():
            half = count // 2
            first = first + half * (self.indices[first + half] <= sources)
            count = count - half
        found: Array = self.indices[first] == sources
        return found

    def hard(self, seeds: Array, amount: int = 5, tries: int = 10) -> Array:
        """Every edge must be there in both directions."""
        starts = np.repeat(seeds, amount)
        found = np.full(len(starts), -1)
        todo = np.flatnonzero(self.degrees[starts])
        while (tries := tries - 1) >= 0 and len(todo):
            ends = origins = starts[todo]
            for _ in range(2):
                ends = self.indices[self.indptr[ends] + (self.rng.random(len(ends)) * self.degrees[ends]).astype(int)]
            is_bad = (ends == origins) | self.has_edges(ends, origins)
            found[todo[~is_bad]] = ends[~is_bad]
            todo = todo[is_bad]
        return found.reshape(-1, amount)
