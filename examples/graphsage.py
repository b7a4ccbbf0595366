"""Trains GraphSAGE on Cora with Tensorcell's loader. With --compare, also with PyG's, which needs pyg-lib."""

import argparse
from pathlib import Path
from statistics import mean
from typing import Any

import torch
import torch_geometric
from torch.nn.functional import cross_entropy

import cora
from tensorcell.pyg import NeighborLoader


def accuracy(data: Any, loader_class: Any, seed: int) -> float:
    """On the test nodes, in percent."""
    torch.manual_seed(seed)
    loader = loader_class(data, num_neighbors=[10, 10], input_nodes=data.train_mask, batch_size=64, shuffle=True)
    model = torch_geometric.nn.GraphSAGE(data.num_features, 32, 2, int(data.y.max()) + 1, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(15):
        for batch in loader:
            optimizer.zero_grad()
            scores = model(batch.x, batch.edge_index)
            cross_entropy(scores[: batch.batch_size], batch.y[: batch.batch_size]).backward()
            optimizer.step()
    right = model.eval()(data.x, data.edge_index).argmax(1) == data.y
    return 100 * float(right[data.test_mask].float().mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=cora.FOLDER_HELP)
    parser.add_argument("--compare", action="store_true", help="fail if the two differ by more than 2 points")
    args = parser.parse_args()
    data = cora.for_pyg(args.folder)
    ours = mean(accuracy(data, NeighborLoader, seed) for seed in range(5))
    print(f"Tensorcell's loader: {ours:.1f}% over five seeds")
    if args.compare:
        theirs = mean(accuracy(data, torch_geometric.loader.NeighborLoader, seed) for seed in range(5))
        print(f"PyG's loader: {theirs:.1f}%")
        raise SystemExit(abs(ours - theirs) > 2)
