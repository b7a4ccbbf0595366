"""Trains GraphSAGE on Cora in DGL, with Tensorcell's sampler in DGL's own loader."""

import argparse
from pathlib import Path
from typing import Any

import dgl
import torch
from dgl.nn import SAGEConv
from torch.nn.functional import cross_entropy, dropout

import cora
from tensorcell.dgl import NeighborSampler


def scores(layers: Any, blocks: Any, x: Any) -> Any:
    return layers[1](blocks[1], dropout(layers[0](blocks[0], x).relu(), 0.5, layers.training))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=cora.FOLDER_HELP)
    graph = cora.for_dgl(parser.parse_args().folder)
    x, y = graph.ndata["feat"], graph.ndata["label"]
    torch.manual_seed(0)

    sampler = NeighborSampler([10, 10], prefetch_node_feats=["feat"], prefetch_labels=["label"])
    train = graph.ndata["train_mask"].nonzero().flatten()
    loader = dgl.dataloading.DataLoader(graph, train, sampler, batch_size=64, shuffle=True)
    layers = torch.nn.ModuleList([SAGEConv(x.shape[1], 32, "mean"), SAGEConv(32, int(y.max()) + 1, "mean")])
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(30):
        for _, _, blocks in loader:
            optimizer.zero_grad()
            cross_entropy(scores(layers, blocks, blocks[0].srcdata["feat"]), blocks[-1].dstdata["label"]).backward()
            optimizer.step()

    right = scores(layers.eval(), [graph, graph], x).argmax(1) == y
    accuracy = float(right[graph.ndata["test_mask"]].float().mean())
    print(f"Test accuracy: {accuracy:.1%}")
    raise SystemExit(accuracy < 0.7)
