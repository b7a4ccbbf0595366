"""Trains a sampling policy together with a GNN, in the style of PASS (Yoon and others, KDD 2021).

Random edges are added to Cora. The policy scores each neighbour, and learns from the GNN's loss to avoid those edges.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy, dropout, normalize
from torch_geometric.nn import GraphConv
from torch_geometric.utils import softmax

import cora
import tensorcell as tc
from tensorcell_sdk import batch_array, node_data, sampler

FANOUT = [4, 4]
EPOCHS = 6


@sampler(frontier="all")
def attentive(hops: Any) -> None:
    """Draws neighbours by the softmax of their scores, under this step's parameters."""
    x, projection = node_data("x"), batch_array("projection")
    for hop in hops:
        lists = hop.lists
        scores = (lists.repeat(x[lists.nodes] @ projection) * (x[lists.neighbors] @ projection)).sum(1)
        hop.pick(lists.sample(hop.fanout, lists.softmax(scores), replace=True))


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.projection = torch.nn.Parameter(0.1 * torch.randn(features, 8))
        self.convs = torch.nn.ModuleList([GraphConv(features, 32), GraphConv(32, classes)])

    def forward(self, batch: tc.Batch) -> Any:
        x = torch.from_numpy(batch.node_features["x"])
        keys = x @ self.projection
        hops = torch.from_numpy(batch.edge_index).split(batch.num_sampled_edges, dim=1)
        for layer, (conv, edges) in enumerate(zip(self.convs, reversed(hops), strict=True)):
            scores = (keys[edges[0]] * keys[edges[1]]).sum(1)
            # These weights give the plain mean of the draws. Their gradient is that of the draws' log-probabilities,
            # which passes the loss on to the policy, as in REINFORCE.
            weights = softmax(scores - scores.detach(), edges[1], num_nodes=len(x))
            x = conv(dropout(x.relu(), 0.5, self.training) if layer else x, edges, weights)
        return x[batch.seeds]


def run(data: Any, learned: bool) -> tuple[float, float]:
    """The accuracy on the test nodes, and the share of their sampled edges that are Cora's own, in percent."""
    torch.manual_seed(0)
    edges = torch.cat([data.edge_index, torch.randint(data.num_nodes, (2, 2 * data.num_edges))], dim=1)
    graph = tc.Graph.from_edges(edges[0], edges[1], node_data={"x": normalize(data.x)})
    policy = tc.Sampler(graph, attentive, fanout=FANOUT, columns=["x"], node_features=["x"])
    model = Model(data.num_features, int(data.y.max()) + 1)
    if not learned:
        # With equal scores, the draws are uniform.
        model.projection.requires_grad_(False).zero_()

    def sample(seeds: Any) -> tc.Batch:
        return policy.sample(
            seeds, seed=int(torch.randint(2**62, ())), arrays={"projection": model.projection.detach()}
        )

    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    train, test = (~data.test_mask).nonzero()[:, 0], data.test_mask.nonzero()[:, 0]
    for _ in range(EPOCHS):
        for seeds in train[torch.randperm(len(train))].split(128):
            optimizer.zero_grad()
            cross_entropy(model(sample(seeds)), data.y[seeds]).backward()
            optimizer.step()
    batch = sample(test)
    right = model.eval()(batch).argmax(1) == data.y[test]
    return 100 * float(right.float().mean()), 100 * float((batch.edge < data.num_edges).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=cora.FOLDER_HELP)
    data = cora.for_pyg(parser.parse_args().folder)
    uniform, learned = run(data, learned=False), run(data, learned=True)
    for name, (accuracy, real) in {"Uniform": uniform, "Learned": learned}.items():
        print(f"{name} sampling: {accuracy:.1f}% accuracy, with {real:.0f}% real edges")
    if learned[1] < uniform[1] + 10:
        raise SystemExit("the policy has not learned to avoid the random edges")
