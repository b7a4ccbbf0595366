"""The loaders on mapped graphs, stores, changing weights and links, beside PyG's, in batches per second."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as pyg
from torch_geometric.data import Data, HeteroData

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader

from .graphs import Arrays
from .ours import BATCH, FANOUT
from .timing import Comparison, Work

FEATURES = 100
BATCHES = 8
LINK_FANOUT = [10, 5]


def epochs(make: Callable[[], Any]) -> Work:
    """The loader is made on first use, so that the turns leave out its start-up."""
    loader = cache(make)
    return lambda: (1 for _ in loader())


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    targets = np.repeat(np.arange(arrays.nodes), np.diff(arrays.indptr))
    data = Data(x=torch.ones(arrays.nodes, FEATURES), edge_index=torch.from_numpy(np.stack([arrays.indices, targets])))
    del targets
    weighted = Data(edge_index=data.edge_index, w=torch.tensor(arrays.weights), num_nodes=arrays.nodes)
    # A `HeteroData` is both kinds of store.
    store = HeteroData(node={"x": data.x})
    csc = (torch.from_numpy(arrays.indices), torch.from_numpy(arrays.indptr))
    store.put_edge_index(csc, ("node", "to", "node"), "csc", size=(arrays.nodes, arrays.nodes))
    seeds = torch.from_numpy(arrays.seeds[: BATCHES * BATCH])
    pairs = data.edge_index[:, np.random.default_rng(0).integers(data.num_edges, size=BATCHES * BATCH)]

    def nodes(kind: Any, given: Any, inputs: Any = seeds, **more: Any) -> Any:
        return kind(given, FANOUT, inputs, batch_size=BATCH, is_sorted=True, **more)

    def links(kind: Any, **more: Any) -> Any:
        return kind(data, LINK_FANOUT, pairs, batch_size=BATCH, is_sorted=True, neg_sampling="binary", **more)

    def mapped(file: Path, **more: Any) -> Any:
        if not file.exists():
            tc.Graph.from_csc(arrays.indptr, arrays.indices, node_data={"x": data.x}).save(file)
        return nodes(NeighborLoader, tc.Graph.load(file), **more)

    def reweighted(make: Callable[[], Any]) -> Work:
        def work() -> Iterator[int]:
            weighted.w[0] += 1
            return (1 for _ in make())

        return work

    with TemporaryDirectory() as folder:
        for threads in thread_counts:
            torch.set_num_threads(threads)
            workers = {"num_workers": threads if threads > 1 else 0}

            def peers(make: Callable[..., Any], threads: int = threads) -> dict[str, Work]:
                return {
                    f"PyG, {count} workers": epochs(partial(make, num_workers=count, persistent_workers=count > 0))
                    for count in ([0, threads] if threads > 1 else [0])
                }

            ours = epochs(partial(mapped, Path(folder, "g.tcgraph"), **workers))
            yield Comparison("mapped graph", threads, ours, peers(partial(nodes, pyg.NeighborLoader, data)))
            on_stores = partial(nodes, given=(store, store), inputs=("node", seeds))
            ours = epochs(partial(on_stores, NeighborLoader, **workers))
            yield Comparison("stores", threads, ours, peers(partial(on_stores, pyg.NeighborLoader)))
            # PyG cannot exclude them, and so does less.
            ours = epochs(partial(links, LinkNeighborLoader, exclude_links=True, **workers))
            yield Comparison("excluded links", threads, ours, peers(partial(links, pyg.LinkNeighborLoader)))
            # PyG's loader does not notice, so it is made again. The edges are sorted, which is its cheapest case.
            by_weight = partial(nodes, given=weighted, weight_attr="w")
            ours = reweighted(cache(partial(by_weight, NeighborLoader, **workers)))
            remade = reweighted(partial(by_weight, pyg.NeighborLoader))
            yield Comparison("new weights each epoch", threads, ours, {"PyG, 0 workers": remade})
