"""The subgraph loaders with a policy of the caller's."""

import pytest
import torch
from subgraphs import assert_induced, random_graph

import tensorcell_sdk as sdk
from tensorcell import pyg


def lowest(hops):
    for hop in hops:
        hop.pick(hop.lists.top_k(-hop.lists.neighbors, hop.fanout))


@sdk.sampler(kind="subgraph")
def first_nodes(seeds, *, mode: str = "node", budget: int = 3):
    sdk.add_nodes(range(budget))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda data: pyg.ShaDowKHopSampler(data, 1, 2, torch.tensor([7]), policy=lowest), [0, 1, 7]),
        (lambda data: pyg.HGTLoader(data, [3], torch.tensor([7]), policy=lowest), [0, 1, 2, 7]),
        (lambda data: pyg.GraphSAINTNodeSampler(data, 4, policy=first_nodes), [0, 1, 2, 3]),
        (lambda data: pyg.ClusterLoader(data, parts="part", sampler=[1], policy=first_nodes, budget=2), [0, 1, 5]),
    ],
    ids=["shadow", "hgt", "saint", "cluster"],
)
def test_a_function_chooses_the_nodes(make, expected):
    # Every node has an edge to every other.
    data = random_graph(10, 90)
    data.part = torch.arange(10) // 5
    (batch,) = make(data)
    assert sorted(batch.n_id.tolist()) == expected
    assert_induced(batch, data)
