"""Trains GraphSAGE on Cora with Tensorcell's loader. With --compare, also with PyG's, which needs pyg-lib."""

from typing import Any

import torch
import torch_geometric
from torch.nn.functional import cross_entropy

import comparison
from tensorcell.pyg import NeighborLoader


def accuracy(data: Any, loader_class: Any) -> float:
    loader = loader_class(data, num_neighbors=[10, 10], input_nodes=data.train_mask, batch_size=64, shuffle=True)
    model = torch_geometric.nn.GraphSAGE(data.num_features, 32, 2, int(data.y.max()) + 1, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(15):
        for batch in loader:
            optimizer.zero_grad()
            scores = model(batch.x, batch.edge_index)
            cross_entropy(scores[: batch.batch_size], batch.y[: batch.batch_size]).backward()
            optimizer.step()
    return comparison.accuracy(model.eval()(data.x, data.edge_index), data)


if __name__ == "__main__":
    loaders = {"Tensorcell's loader": NeighborLoader, "PyG's loader": torch_geometric.loader.NeighborLoader}
    comparison.main(__doc__, accuracy, loaders)
