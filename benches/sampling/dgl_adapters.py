"""`tensorcell.dgl`'s samplers and its GraphBolt stage beside their namesakes, in batches per second."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import dgl
import torch
from dgl import dataloading, graphbolt as gb
from torch import from_numpy

import tensorcell.dgl
import tensorcell.dgl.graphbolt

from .beside_dgl import as_dgl, in_batches, use_threads
from .graphs import Arrays
from .ours import BATCH, FANOUT
from .timing import Comparison, Work

INWARD = FANOUT[::-1]
LARGE_PRIME = 2**31 - 1


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    g = as_dgl(arrays)
    scattered = with_scattered_ids(arrays)
    for threads in thread_counts:
        use_threads(threads)
        yield changing_prob("changing prob", g, arrays, threads)
        yield changing_prob("changing prob, scattered ids", scattered, arrays, threads)
        yield from samplers(g, arrays, threads)
        yield from stages(arrays, threads)


def with_scattered_ids(arrays: Arrays) -> Any:
    """As in a graph made from an unsorted edge list, a node's edges are far apart in each edge feature."""
    ids = torch.arange(len(arrays.indices)).mul_(LARGE_PRIME).remainder_(len(arrays.indices))
    return dgl.graph(("csc", (from_numpy(arrays.indptr), from_numpy(arrays.indices), ids)), num_nodes=arrays.nodes)


def changing_prob(work: str, g: Any, arrays: Arrays, threads: int) -> Comparison:
    weights = cycle([from_numpy(arrays.weights), from_numpy(arrays.weights[::-1].copy())])

    def batches(sampler: Any) -> Work:
        def step(seeds: Any) -> int:
            # Computing weights is not timed. A new view is a tensor that neither side has seen.
            g.edata["changing"] = next(weights)[:]
            sampler.sample(g, seeds)
            return 1

        return in_batches(arrays, BATCH, step)

    ours, theirs = (
        batches(module.NeighborSampler(INWARD, prob="changing")) for module in (tensorcell.dgl, dataloading)
    )
    return Comparison(work, threads, ours, {"DGL": theirs})


def samplers(g: Any, arrays: Arrays, threads: int) -> Iterator[Comparison]:
    # A small graph gets a share of its nodes.
    budget = min(6000, arrays.nodes // 5)

    def compare(work: str, name: str, *args: Any, **kwargs: Any) -> Comparison:
        def batches(module: Any) -> Work:
            sampler = getattr(module, name)(*args, **kwargs)
            return in_batches(arrays, BATCH, lambda seeds: int(sampler.sample(g, seeds) is not None))

        return Comparison(work, threads, batches(tensorcell.dgl), {"DGL": batches(dataloading)})

    yield compare("labor", "LaborSampler", INWARD)
    yield compare("labor weighted", "LaborSampler", INWARD, prob="w")
    yield compare("full", "MultiLayerFullNeighborSampler", 1 if arrays.shape == "hubs" else 2)
    yield compare("shadow", "ShaDowKHopSampler", [5, 10])
    yield compare("saint node", "SAINTSampler", "node", budget)
    yield compare("saint edge", "SAINTSampler", "edge", budget)
    yield compare("saint walk", "SAINTSampler", "walk", (budget // 2, 2))


def stages(arrays: Arrays, threads: int) -> Iterator[Comparison]:
    graph = gb.fused_csc_sampling_graph(from_numpy(arrays.indptr), from_numpy(arrays.indices))
    seeds = from_numpy(arrays.seeds)

    def pipeline(items: Any, stage: Any) -> Work:
        pipe = stage(gb.ItemSampler(gb.ItemSet(items, names="seeds"), BATCH), graph, INWARD)
        return lambda: (1 for _ in pipe)

    ours = tensorcell.dgl.graphbolt.NeighborSampler
    for work, items, stage, peer in [
        ("graphbolt nodes", seeds, ours, gb.NeighborSampler),
        ("graphbolt links", torch.stack([seeds, seeds.roll(1)], 1), ours, gb.NeighborSampler),
        ("graphbolt labor", seeds, partial(ours, policy="labor"), gb.LayerNeighborSampler),
    ]:
        yield Comparison(work, threads, pipeline(items, stage), {"GraphBolt": pipeline(items, peer)})
