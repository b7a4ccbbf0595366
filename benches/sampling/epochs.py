"""Epochs of `NeighborLoader` beside PyG's with pyg-lib, in batches per second."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as pyg
from torch_geometric.data import Data

from tensorcell.pyg import NeighborLoader

from .graphs import Arrays
from .ours import BATCH, FANOUT
from .timing import Comparison, Work

# For each number of features, the batches of an epoch. One with 602 features is over a gigabyte on the large graph.
LENGTHS = {100: 16, 602: 6}


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    targets = np.repeat(np.arange(arrays.nodes), np.diff(arrays.indptr))
    data = Data(edge_index=torch.from_numpy(np.stack([arrays.indices, targets])), y=torch.arange(arrays.nodes))
    del targets

    def epochs(loader_class: Any, batches: int, workers: int) -> Work:
        seeds = torch.from_numpy(arrays.seeds[: batches * BATCH])
        made: list[Any] = []

        def work() -> list[int]:
            # Made on first use, and with persistent workers, so that the turns leave out PyG's start-up.
            if not made:
                given = {"batch_size": BATCH, "num_workers": workers, "persistent_workers": workers > 0}
                made.append(loader_class(data, FANOUT, seeds, shuffle=True, is_sorted=True, **given))
            return [sum(1 for _ in made[0])]

        return work

    for features, batches in LENGTHS.items():
        data.x = torch.ones(arrays.nodes, features)
        for threads in thread_counts:
            torch.set_num_threads(threads)
            workers = range(threads + 1) if threads > 1 else [0]
            peers = {f"PyG, {count} workers": epochs(pyg.NeighborLoader, batches, count) for count in workers}
            ours = epochs(NeighborLoader, batches, threads if threads > 1 else 0)
            yield Comparison(f"epoch {features}", threads, ours, peers, turns=1)
