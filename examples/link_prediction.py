"""Learns to tell Cora's held-out citations from random pairs, with Tensorcell's loader of links."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import RandomLinkSplit

import cora
from tensorcell.pyg import LinkNeighborLoader


def scores(model: Any, graph: Any) -> Any:
    src, dst = model(graph.x, graph.edge_index)[graph.edge_label_index]
    return (src * dst).sum(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=cora.FOLDER_HELP)
    torch.manual_seed(0)
    split = RandomLinkSplit(num_val=0, num_test=0.1, is_undirected=True, add_negative_train_samples=False)
    train, _, test = split(cora.for_pyg(parser.parse_args().folder))

    loader = LinkNeighborLoader(
        train, [10, 5], train.edge_label_index, neg_sampling="binary", batch_size=512, shuffle=True
    )
    model = GraphSAGE(train.num_features, 64, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for _ in range(5):
        for batch in loader:
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(scores(model, batch), batch.edge_label).backward()
            optimizer.step()

    found = scores(model.eval(), test)
    auc = float((found[test.edge_label == 1, None] > found[test.edge_label == 0]).float().mean())
    print(f"Area under the ROC curve: {auc:.3f}")
    raise SystemExit(auc < 0.75)
