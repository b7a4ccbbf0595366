"""Epochs of the subgraph and walk loaders beside their namesakes in PyG, in batches per second.

The sizes are those of PyG's examples. On the large graph PyG takes up to a minute to make a loader, so use --works.
"""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as pyg, nn
from torch_geometric.data import Data, HeteroData

import tensorcell.pyg as ours

from .graphs import Arrays
from .timing import Comparison, Work

FEATURES = 100
BATCHES = 16
METAPATH = [("author", "writes", "paper"), ("paper", "written_by", "author")]
# PyG's edge sampler draws a number for each edge of the graph, once for each edge that it samples.
EDGE_SAMPLER_NUMBERS = 2**28


class Inputs:
    """The graph in the forms that the loaders take, each made when it is first used."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.small = arrays.shape == "small"
        self.data = cache(self._data)
        self.typed = cache(self._typed)
        self.clusters = cache(self._clusters)

    def some(self, count: int, batch_size: int) -> dict[str, Any]:
        """The keywords for an epoch of `BATCHES` over random inputs."""
        order = np.resize(np.random.default_rng(0).permutation(count), BATCHES * batch_size)
        return {"batch_size": batch_size, "sampler": order.tolist()}

    def _data(self) -> Any:
        arrays = self.arrays
        ends = np.stack([arrays.indices, np.repeat(np.arange(arrays.nodes), np.diff(arrays.indptr))])
        x = torch.ones(arrays.nodes, FEATURES)
        return Data(edge_index=torch.from_numpy(ends), x=x, y=torch.arange(arrays.nodes))

    def _typed(self) -> Any:
        """Even nodes are authors and odd ones papers. There are no edges among authors."""
        data = self.data()
        typed = HeteroData()
        for parity, name in enumerate(["author", "paper"]):
            typed[name].x = data.x[parity::2].contiguous()
        kinds = data.edge_index[0] % 2 * 2 + data.edge_index[1] % 2
        for kind, key in enumerate([*METAPATH, ("paper", "cites", "paper")], 1):
            typed[key].edge_index = data.edge_index[:, kinds == kind] // 2
        return typed

    def _clusters(self) -> Any:
        """A generated graph has no communities, so the parts are runs of nodes, and most edges are moved into them."""
        data = copy.copy(self.data())
        size = 32 if self.small else 160
        src, dst = data.edge_index
        inside = (dst - dst % size + src % size).clamp_(max=data.num_nodes - 1)
        data.edge_index = torch.stack([torch.where(torch.from_numpy(self.arrays.weights < 0.7), inside, src), dst])

        class Runs(pyg.ClusterData):
            def _metis(self, edge_index: Any, num_nodes: int) -> Any:
                return torch.arange(num_nodes) // size

        return Runs(data, -(-data.num_nodes // size), log=False)


def workloads(inputs: Inputs) -> dict[str, Callable[[Any, Any], Any]]:
    """Each makes a loader from a module of loaders and one of models."""
    nodes = inputs.arrays.nodes
    draws = 200 if inputs.small else 6000
    edges = min(draws, EDGE_SAMPLER_NUMBERS // len(inputs.arrays.indices))

    def node2vec(p: float, q: float, _: Any, models: Any) -> Any:
        model = models.Node2Vec(inputs.data().edge_index, 1, 20, 10, 10, p, q, num_nodes=nodes)
        return model.loader(**inputs.some(nodes, 128))

    def metapath2vec(_: Any, models: Any) -> Any:
        typed = inputs.typed()
        edges = {key: typed[key].edge_index for key in METAPATH}
        model = models.MetaPath2Vec(edges, 1, METAPATH, 50, 7, 5, 5, typed.num_nodes_dict)
        return model.loader(**inputs.some(nodes // 2, 128))

    return {
        "DeepWalk": partial(node2vec, 1, 1),
        "Node2Vec": partial(node2vec, 0.5, 2),
        "MetaPath2Vec": metapath2vec,
        "ShaDow": lambda loaders, _: loaders.ShaDowKHopSampler(inputs.data(), 2, 5, **inputs.some(nodes, 1024)),
        "SAINT node": lambda loaders, _: loaders.GraphSAINTNodeSampler(inputs.data(), draws, BATCHES),
        f"SAINT edge {edges}": lambda loaders, _: loaders.GraphSAINTEdgeSampler(
            inputs.data(), edges, BATCHES if inputs.small else 2
        ),
        "SAINT walk": lambda loaders, _: loaders.GraphSAINTRandomWalkSampler(inputs.data(), draws, 2, BATCHES),
        "HGT": lambda loaders, _: loaders.HGTLoader(
            inputs.typed(), [512] * 4, "paper", is_sorted=True, **inputs.some(nodes // 2, 128)
        ),
        "Cluster": lambda loaders, _: loaders.ClusterLoader(
            inputs.clusters(), **inputs.some(len(inputs.clusters()), 8 if inputs.small else 32)
        ),
    }


def epochs(make: Callable[[], Any], workers: int) -> Work:
    """Copies of one loader serve all numbers of workers. They persist, so that the turns leave out their start-up."""

    @cache
    def loader() -> Any:
        made = copy.copy(make())
        if workers:
            vars(made).update(num_workers=workers, persistent_workers=True, prefetch_factor=2)
        return made

    return lambda: [sum(1 for _ in loader())]


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    for name, make in workloads(Inputs(arrays)).items():
        make_ours = cache(partial(make, ours, ours))
        make_theirs = cache(partial(make, pyg, nn))
        for threads in thread_counts:
            torch.set_num_threads(threads)
            workers = range(threads + 1) if threads > 1 else [0]
            peers = {f"PyG, {count} workers": epochs(make_theirs, count) for count in workers}
            yield Comparison(name, threads, epochs(make_ours, threads if threads > 1 else 0), peers)
