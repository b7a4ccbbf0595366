"""Predicts Cora's held-out citations with SEAL, scored by the area under the ROC curve.

With --compare, also on subgraphs that PyG extracts and SciPy labels.
"""

from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphSAGE, global_max_pool, global_mean_pool
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import k_hop_subgraph, to_scipy_sparse_matrix

import comparison
from tensorcell.pyg import LinkNeighborLoader

HOPS = 2
LABELS = 32
TRAINING_PAIRS = 1500


def tensorcell_loader(graph: Any, pairs: Any, labels: Any, **keywords: Any) -> Any:
    return LinkNeighborLoader(graph, None, pairs, labels, policy="seal", hops=HOPS, **keywords)


def pyg_loader(graph: Any, pairs: Any, labels: Any, **keywords: Any) -> Any:
    return DataLoader([enclosing(graph, *each) for each in zip(pairs.t(), labels, strict=True)], **keywords)


def enclosing(graph: Any, pair: Any, label: Any) -> Any:
    """The subgraph around a pair, without the pair's own link, and each node's double-radius label."""
    nodes, edges, ends, _ = k_hop_subgraph(pair, HOPS, graph.edge_index, True, graph.num_nodes)
    edges = edges[:, ~torch.isin(edges, ends).all(0)]
    distances = []
    for start, other in (ends.tolist(), ends.flip(0).tolist()):
        matrix = to_scipy_sparse_matrix(edges[:, (edges != other).all(0)], num_nodes=len(nodes))
        distances.append(shortest_path(matrix.tocsr(), "D", unweighted=True, indices=start))
    with np.errstate(invalid="ignore"):
        half, odd = np.divmod(distances[0] + distances[1], 2)
        roles = torch.from_numpy(np.nan_to_num(1 + np.minimum(*distances) + half * (half + odd - 1)))
    roles[ends] = 1
    return Data(edge_index=edges, sampler_label=roles, edge_label=label.view(1), num_nodes=len(nodes))


class Seal(torch.nn.Module):
    """It sees only the structure around a pair, and no features."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(LABELS, 16)
        self.gnn = GraphSAGE(16, 16, 2, aggr="sum")
        self.head = torch.nn.Linear(32, 1)

    def forward(self, batch: Any) -> Any:
        x = self.gnn(self.embedding(batch.sampler_label.long().clamp(max=LABELS - 1)), batch.edge_index).tanh()
        return self.head(torch.cat([global_mean_pool(x, batch.batch), global_max_pool(x, batch.batch)], 1)).flatten()


def area_under_curve(data: Any, make_loader: Any) -> float:
    split = RandomLinkSplit(num_val=0, num_test=0.1, is_undirected=True)
    train, _, test = split(Data(edge_index=data.edge_index, num_nodes=data.num_nodes))
    graph = Data(edge_index=train.edge_index, num_nodes=data.num_nodes)
    some = torch.randperm(len(train.edge_label))[:TRAINING_PAIRS]
    loader = make_loader(graph, train.edge_label_index[:, some], train.edge_label[some], batch_size=64, shuffle=True)
    model = Seal()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(3):
        for batch in loader:
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(model(batch), batch.edge_label).backward()
            optimizer.step()
    with torch.no_grad():
        scores = torch.cat(list(map(model, make_loader(graph, test.edge_label_index, test.edge_label, batch_size=256))))
    margins = scores[test.edge_label == 1, None] - scores[test.edge_label == 0]
    return 100 * float((margins.sign().mean() + 1) / 2)


if __name__ == "__main__":
    comparison.main(__doc__, area_under_curve, {"Tensorcell's loader": tensorcell_loader, "PyG": pyg_loader}, seeds=3)
