"""Trains GraphSAGE on Cora in two processes, which share each epoch and average their gradients."""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch_geometric
from torch import distributed
from torch.nn.functional import cross_entropy

import cora
import local_group
from tensorcell.pyg import NeighborLoader


def train(data: Any) -> None:
    torch.manual_seed(distributed.get_rank())
    loader = NeighborLoader(data, [10, 10], data.train_mask, batch_size=32, shuffle=True, distributed=True)
    model = torch_geometric.nn.GraphSAGE(data.num_features, 32, 2, int(data.y.max()) + 1, dropout=0.5)
    together = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(15):
        for batch in loader:
            optimizer.zero_grad()
            scores = together(batch.x, batch.edge_index)
            cross_entropy(scores[: batch.batch_size], batch.y[: batch.batch_size]).backward()
            optimizer.step()
    seeds = sum(batch.batch_size for batch in loader)
    print(f"Rank {distributed.get_rank()}: {len(loader)} batches with {seeds} seeds in each epoch", flush=True)

    if distributed.get_rank() == 0:
        # Without `distributed`, a loader has all its inputs and waits for no other rank.
        test = next(iter(NeighborLoader(data, [-1, -1], data.test_mask, batch_size=data.num_nodes)))
        right = model.eval()(test.x, test.edge_index).argmax(1) == test.y
        accuracy = float(right[: test.batch_size].float().mean())
        print(f"Test accuracy: {accuracy:.1%}")
        if accuracy < 0.7:
            raise SystemExit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=cora.FOLDER_HELP)
    local_group.run(train, 2, cora.for_pyg(parser.parse_args().folder))
