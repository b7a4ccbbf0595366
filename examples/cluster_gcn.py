"""Trains Cluster-GCN on Cora with Tensorcell's loader. With --compare, also with PyG's. METIS needs torch-sparse."""

from typing import Any

import torch
import torch_geometric
from torch.nn.functional import cross_entropy

import comparison
from tensorcell.pyg import ClusterData, ClusterLoader


def accuracy(data: Any, loader_class: Any) -> float:
    loader = loader_class(ClusterData(data, num_parts=32, log=False), batch_size=8, shuffle=True)
    model = torch_geometric.nn.GCN(data.num_features, 32, 2, int(data.y.max()) + 1, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(20):
        for batch in loader:
            if batch.train_mask.any():
                optimizer.zero_grad()
                scores = model(batch.x, batch.edge_index)
                cross_entropy(scores[batch.train_mask], batch.y[batch.train_mask]).backward()
                optimizer.step()
    return comparison.accuracy(model.eval()(data.x, data.edge_index), data)


if __name__ == "__main__":
    loaders = {"Tensorcell's loader": ClusterLoader, "PyG's loader": torch_geometric.loader.ClusterLoader}
    comparison.main(__doc__, accuracy, loaders)
