"""Generated graphs. Each has every edge in both directions, so walks along in-edges and out-edges cost the same."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHAPES = {
    # Nodes, pairs with ends drawn by a power law, and hubs. These are the sizes of Cora and of ogbn-products.
    "small": (2708, 5278, 0),
    "hubs": (2_000_000, 4_000_000, 8),
    "large": (2_449_029, 61_859_140, 0),
}
HUB_DEGREE = 1_000_000
PARTS = ("indptr", "indices", "weights", "seeds")


@dataclass
class Arrays:
    """A graph in compressed-column form, with sorted lists."""

    shape: str
    indptr: NDArray[Any]
    indices: NDArray[Any]
    weights: NDArray[Any]
    seeds: NDArray[Any]

    @property
    def nodes(self) -> int:
        return len(self.indptr) - 1

    def batches(self, size: int) -> list[NDArray[Any]]:
        return np.split(self.seeds, range(size, len(self.seeds), size))


def generate(nodes: int, pairs: int, hubs: int) -> list[NDArray[Any]]:
    rng = np.random.default_rng(0)
    # Shuffled, so that busy nodes are not neighbours in memory.
    by_rank = rng.permutation(nodes)
    u, v = (by_rank[(nodes * rng.random(pairs) ** 1.8).astype(np.int64)] for _ in range(2))
    u = np.concatenate([u, np.repeat(by_rank[:hubs], HUB_DEGREE)])
    v = np.concatenate([v, *(rng.permutation(nodes)[:HUB_DEGREE] for _ in range(hubs))])
    keys = np.concatenate([u * nodes + v, v * nodes + u])
    keys.sort()
    indptr = np.searchsorted(keys, np.arange(nodes + 1) * nodes)
    weights = rng.random(len(keys), np.float32) + np.float32(0.01)
    return [indptr, keys % nodes, weights, rng.permutation(nodes)[: max(nodes // 12, 2708)]]


def load(folder: Path, shape: str) -> Arrays:
    files = [folder / shape / f"{part}.npy" for part in PARTS]
    if not files[-1].exists():
        files[0].parent.mkdir(parents=True, exist_ok=True)
        for file, array in zip(files, generate(*SHAPES[shape]), strict=True):
            np.save(file, array)
    return Arrays(shape, *(np.load(file) for file in files))
