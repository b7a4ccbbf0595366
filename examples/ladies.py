"""Trains a GCN on Cora with LADIES, a layer-wise sampler. With --compare, also on batches from NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import AddSelfLoops
from torch_geometric.utils import scatter

import comparison
from tensorcell.pyg import NeighborLoader

LAYERS = [128, 256]
BATCH = 70


def tensorcell_loader(data: Any) -> Any:
    return NeighborLoader(data, LAYERS, data.train_mask, policy="ladies", batch_size=BATCH, shuffle=True)


class NumpyLoader:
    """The same batches from a pass over all edges for each layer."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.rng = np.random.default_rng(torch.initial_seed())

    def __iter__(self) -> Iterator[Any]:
        order = self.rng.permutation(np.flatnonzero(self.data.train_mask))
        return map(self.sample, np.split(order, range(BATCH, len(order), BATCH)))

    def sample(self, seeds: Any) -> Any:
        src, dst = ends = self.data.edge_index.numpy()
        adjacency = 1 / np.bincount(dst)[dst]
        layer, hops, weights = seeds, [], []
        for size in LAYERS:
            edges = np.flatnonzero(np.isin(dst, layer))
            p: Any = np.bincount(src[edges], adjacency[edges] ** 2)
            p /= p.sum()
            chosen = self.rng.choice(len(p), min(size, int(np.count_nonzero(p))), replace=False, p=p)
            edges = edges[np.isin(src[edges], chosen)]
            hops.append(ends[:, edges])
            weights.append(adjacency[edges] / (size * p[src[edges]]))
            layer = np.union1d(chosen, seeds)
        nodes = np.concatenate([seeds, np.setdiff1d(np.hstack(hops), seeds)])
        local = np.empty(self.data.num_nodes, np.int64)
        local[nodes] = np.arange(len(nodes))
        return Data(
            x=self.data.x[nodes],
            y=self.data.y[nodes],
            edge_index=torch.from_numpy(local[np.hstack(hops)]),
            sampler_weight=torch.from_numpy(np.concatenate(weights)).float(),
            num_sampled_edges=[hop.shape[1] for hop in hops],
            batch_size=len(seeds),
        )


def forward(convs: Any, x: Any, hops: Any, weights: Any) -> Any:
    """The first layer runs on the last hop. As in the paper, the weights into each node are scaled to sum to 1."""
    for depth, (conv, edge_index, weight) in enumerate(zip(convs, hops[::-1], weights[::-1], strict=True)):
        x = dropout(x.relu(), 0.5, convs.training) if depth else x
        x = conv(x, edge_index, weight / scatter(weight, edge_index[1])[edge_index[1]])
    return x


def accuracy(data: Any, make_loader: Any) -> float:
    data = AddSelfLoops()(data)
    loader = make_loader(data)
    widths = [(data.num_features, 32), (32, int(data.y.max()) + 1)]
    convs = torch.nn.ModuleList(GCNConv(*each, normalize=False) for each in widths)
    optimizer = torch.optim.Adam(convs.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(50):
        for batch in loader:
            optimizer.zero_grad()
            counts = batch.num_sampled_edges
            scores = forward(convs, batch.x, batch.edge_index.split(counts, 1), batch.sampler_weight.split(counts))
            cross_entropy(scores[: batch.batch_size], batch.y[: batch.batch_size]).backward()
            optimizer.step()
    scores = forward(convs.eval(), data.x, [data.edge_index] * 2, [torch.ones(data.num_edges)] * 2)
    return comparison.accuracy(scores, data)


if __name__ == "__main__":
    comparison.main(__doc__, accuracy, {"Tensorcell's loader": tensorcell_loader, "NumPy": NumpyLoader})
