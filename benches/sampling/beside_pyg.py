"""Samplers beside pyg-lib and torch-cluster."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch_cluster  # noqa: F401 (it registers the operator for walks)
from pyg_lib.sampler import neighbor_sample
from torch import from_numpy

from .graphs import Arrays
from .ours import BATCH, FANOUT, STEPS, P, Q, as_graph, epoch, node2vec_batch
from .timing import Comparison, Work


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    graph = as_graph(arrays)
    csc = (from_numpy(arrays.indptr), from_numpy(arrays.indices))

    def neighbors(weights: Any) -> dict[str, Work]:
        parts = [from_numpy(part) for part in arrays.batches(BATCH)]
        sample = partial(neighbor_sample, *csc, num_neighbors=FANOUT, edge_weight=weights, csc=True)
        return {"pyg-lib": lambda: (len(sample(part)[0]) for part in parts)}

    def walks(size: int, p: float, q: float) -> dict[str, Work]:
        parts = [from_numpy(part) for part in arrays.batches(size)]
        walk = torch.ops.torch_cluster.random_walk
        return {"torch-cluster": lambda: (walk(*csc, part, STEPS, p, q)[0].numel() for part in parts)}

    for threads in thread_counts:
        torch.set_num_threads(threads)
        ours = partial(epoch, graph, arrays, threads=threads)
        size = node2vec_batch(arrays)
        yield Comparison(f"uniform {BATCH}", threads, ours(BATCH, "neighbor", fanout=FANOUT), neighbors(None))
        weighted = ours(BATCH, "neighbor", fanout=FANOUT, weight="w")
        yield Comparison("weighted", threads, weighted, neighbors(from_numpy(arrays.weights)))
        yield Comparison("walk", threads, ours(BATCH, "walk", length=STEPS), walks(BATCH, 1, 1))
        yield Comparison("node2vec", threads, ours(size, "walk", length=STEPS, p=P, q=Q), walks(size, P, Q))
