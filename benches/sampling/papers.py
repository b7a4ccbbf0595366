"""The standard samplers from papers beside NumPy, and `hgt` beside torch-sparse, in batches per second."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch_sparse  # noqa: F401

import tensorcell as tc
from python_speed.numpy_samplers import Array, NumpySamplers

from .graphs import Arrays
from .timing import Comparison, Work

LAYERS = [512] * 3
DRAWS = [8192] * 3
# As Cluster-GCN divides ogbn-products: about 160 nodes in a part, and 32 parts in a batch.
PART_SIZE = 160


def comparisons(arrays: Arrays, thread_counts: list[int]) -> Iterator[Comparison]:
    indptr = arrays.indptr
    indices = arrays.indices
    parts = np.arange(arrays.nodes) // PART_SIZE
    graph = tc.Graph.from_csc(indptr, indices, node_data={"part": parts})
    peer = NumpySamplers(indptr, indices)
    seeds = arrays.seeds[peer.degrees[arrays.seeds] > 0]
    pairs = np.stack([seeds, indices[indptr[seeds]]], 1)
    # The subgraph around a hub is half of the graph.
    pairs = pairs[(peer.degrees[pairs].max(1) < 100_000) & (pairs[:, 0] != pairs[:, 1])]

    def batches(draw: Callable[[Array], Any], inputs: Array, size: int) -> Work:
        return lambda: (draw(inputs[at : at + size]) is not None for at in range(0, len(inputs) - size + 1, size))

    def compare(name: str, inputs: Array, size: int, theirs: Callable[[Array], Any], **options: Any) -> Comparison:
        ours = batches(tc.Sampler(graph, name, **options).sample, inputs, size)
        return Comparison(name, 1, ours, {"torch-sparse" if name == "hgt" else "NumPy": batches(theirs, inputs, size)})

    def cluster(seeds: Array) -> Any:
        nodes = (np.unique(parts[seeds])[:, None] * PART_SIZE + np.arange(PART_SIZE)).ravel()
        return peer.subgraph(nodes[nodes < arrays.nodes])

    def hgt(seeds: Array) -> Any:
        csc = ({"n__e__n": torch.from_numpy(it)} for it in (indptr, indices))
        return torch.ops.torch_sparse.hgt_sample(*csc, {"n": torch.from_numpy(seeds)}, {"n": LAYERS}, len(LAYERS))

    torch.set_num_threads(1)
    yield compare("ladies", seeds, 512, lambda seeds: peer.ladies(seeds, LAYERS), fanout=LAYERS)
    yield compare("fastgcn", seeds, 512, lambda seeds: peer.fastgcn(seeds, DRAWS), fanout=DRAWS)
    yield compare("ppr", seeds, 64, peer.ppr)
    yield compare("seal", pairs, 4 if arrays.shape == "hubs" else 64, peer.seal)
    yield compare("hgt", seeds, 128, hgt, fanout=LAYERS)
    yield compare("cluster", seeds, 32, cluster, columns=["part"])
