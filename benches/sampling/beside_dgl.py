"""Samplers, queries and the adapter beside DGL."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dgl
import numpy as np
import torch
from dgl.dataloading import DataLoader, LaborSampler, NeighborSampler
from torch import from_numpy

import tensorcell as tc
import tensorcell.dgl

from .graphs import Arrays
from .ours import BATCH, FANOUT, STEPS, P, Q, as_graph, epoch, node2vec_batch
from .timing import Comparison, Work

NEGATIVES = 5


def as_dgl(arrays: Arrays) -> Any:
    csc = (from_numpy(arrays.indptr), from_numpy(arrays.indices), torch.arange(len(arrays.indices)))
    g = dgl.graph(("csc", csc), num_nodes=arrays.nodes)
    g.edata["w"] = from_numpy(arrays.weights)
    return g


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    dgl.utils.set_num_threads(threads)


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    g = as_dgl(arrays)
    graph = as_graph(arrays)
    for threads in thread_counts:
        use_threads(threads)
        yield from samplers(g, graph, arrays, threads)
    yield from queries(g, graph, arrays)


def in_batches(arrays: Arrays, size: int, amount: Callable[[Any], int]) -> Work:
    parts = [from_numpy(part) for part in arrays.batches(size)]
    return lambda: map(amount, parts)


def blocks(g: Any, arrays: Arrays, size: int, sampler: Any) -> Work:
    return in_batches(arrays, size, lambda part: sum(block.num_edges() for block in sampler.sample_blocks(g, part)[2]))


def neighbor_peers(g: Any, arrays: Arrays, size: int, prob: str | None) -> dict[str, Work]:
    mapping: dict[str, Any] = {}

    def fused(nodes: Any) -> int:
        """Called directly, since `NeighborSampler` takes this path only with several threads."""
        edges = 0
        for fanout in FANOUT:
            block = g.sample_neighbors_fused(nodes, fanout, prob=prob, mapping=mapping)
            nodes = block.srcdata[dgl.NID]
            edges = edges + block.num_edges()
        return edges

    plain = NeighborSampler(FANOUT[::-1], prob=prob, fused=False)
    return {"DGL fused": in_batches(arrays, size, fused), "DGL": blocks(g, arrays, size, plain)}


def samplers(g: Any, graph: tc.Graph, arrays: Arrays, threads: int) -> Iterator[Comparison]:
    ours = partial(epoch, graph, arrays, threads=threads)
    inward = FANOUT[::-1]
    seeds = arrays.seeds
    each = partial(in_batches, arrays)
    neighbors = partial(neighbor_peers, g, arrays)

    def loader(sampler: Any) -> Work:
        return lambda: (1 for _ in DataLoader(g, from_numpy(seeds), sampler, batch_size=BATCH))

    for size in (BATCH, 64, 8192):
        yield Comparison(f"uniform {size}", threads, ours(size, "neighbor", fanout=FANOUT), neighbors(size, None))
    yield Comparison("weighted", threads, ours(BATCH, "neighbor", fanout=FANOUT, weight="w"), neighbors(BATCH, "w"))
    labor = blocks(g, arrays, BATCH, LaborSampler(inward))
    yield Comparison("labor", threads, ours(BATCH, "labor", fanout=FANOUT), {"DGL": labor})
    walks = each(BATCH, lambda part: dgl.sampling.random_walk(g, part, length=STEPS)[0].numel())
    yield Comparison("walk", threads, ours(BATCH, "walk", length=STEPS), {"DGL": walks})
    size = node2vec_batch(arrays)
    walks = each(size, lambda part: dgl.sampling.node2vec_random_walk(g, part, P, Q, STEPS).numel())
    yield Comparison("node2vec", threads, ours(size, "walk", length=STEPS, p=P, q=Q), {"DGL": walks})
    # The only one of DGL's negative samplers that checks for edges.
    pairs = each(
        len(seeds), lambda part: len(dgl.sampling.global_uniform_negative_sampling(g, len(part) * NEGATIVES)[0])
    )
    yield Comparison("negative", threads, ours(8192, "negative", amount=NEGATIVES), {"DGL": pairs})
    adapter = loader(tensorcell.dgl.NeighborSampler(inward))
    yield Comparison("adapter", threads, adapter, {"DGL": loader(NeighborSampler(inward))})


def queries(g: Any, graph: tc.Graph, arrays: Arrays) -> Iterator[Comparison]:
    """Ours take no thread count, so arrays of pairs are timed with that of the last samplers."""
    u = arrays.seeds
    v = np.random.default_rng(0).integers(0, arrays.nodes, len(arrays.seeds))
    yield Comparison(
        "has-edges",
        torch.get_num_threads(),
        lambda: [len(graph.has_edges_between(u, v))],
        {"DGL": lambda: [len(g.has_edges_between(from_numpy(u), from_numpy(v)))]},
    )
    pairs = list(zip(u.tolist(), v.tolist(), strict=True))

    def scalars(of: Any) -> Work:
        starts = range(0, len(pairs), 500)
        return lambda: (len([of.has_edges_between(a, b) for a, b in pairs[at : at + 500]]) for at in starts)

    yield Comparison("has-edge scalar", 1, scalars(graph), {"DGL": scalars(g)})
