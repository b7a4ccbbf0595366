"""`ShaDowKHopSampler` beside PyG's."""

import pytest
import torch
from frequencies import assert_probabilities
from graphs import typed
from subgraphs import as_graph, contents, numbered, random_graph
from torch_geometric import loader as pyg
from torch_geometric.data import Batch
from torch_geometric.transforms import ToSparseTensor

import tensorcell as tc
from tensorcell.pyg import ShaDowKHopSampler


@pytest.mark.parametrize("depth", [0, 1, 3])
@pytest.mark.parametrize("roots", ["all", "mask", "repeated"])
def test_whole_neighbourhoods_are_pygs(depth, roots):
    data = random_graph(40, 70)
    node_idx = {"all": None, "mask": data.train_mask, "repeated": torch.tensor([3, 9, 3, 3, 1])}[roots]
    ours, theirs = (
        each(data, depth, 99, node_idx, batch_size=6) for each in (ShaDowKHopSampler, pyg.ShaDowKHopSampler)
    )
    assert torch.equal(ours.node_idx, theirs.node_idx) and (ours.depth, ours.num_neighbors) == (depth, 99)
    for mine, expected in zip(ours, theirs, strict=True):
        assert isinstance(mine, Batch) and mine.num_graphs == expected.num_graphs
        assert contents(mine) == contents(expected)
        assert all(torch.equal(mine[name], expected[name]) for name in ("ptr", "batch", "y"))
        assert torch.equal(mine.number[mine.root_n_id], expected.number[expected.root_n_id])
        assert torch.equal(mine.n_id, mine.number) and torch.equal(mine.e_id, mine.edge_number)


def test_a_sparse_matrix_is_pygs():
    data = ToSparseTensor(attr=None)(random_graph(30, 80))
    del data.edge_attr, data.edge_number
    (mine,), (expected,) = (each(data, 2, 99, batch_size=30) for each in (ShaDowKHopSampler, pyg.ShaDowKHopSampler))

    def entries(batch):
        rows, columns, _ = batch.adj_t.coo()
        return sorted(torch.stack([batch.batch[rows], batch.number[rows], batch.number[columns]], 1).tolist())

    assert entries(mine) == entries(expected) and "edge_index" not in mine


@pytest.mark.parametrize(("replace", "chance"), [(False, 2 / 4), (True, 1 - (3 / 4) ** 2)])
def test_nodes_of_a_tree_have_their_exact_probabilities(replace, chance):
    torch.manual_seed(0)
    children = torch.arange(1, 21)
    data = numbered(torch.stack([children, (children - 1) // 4]), 21)
    (batch,) = ShaDowKHopSampler(data, 2, 2, torch.zeros(4000, dtype=torch.long), replace, batch_size=4000)
    trials = [nodes.tolist() for nodes in batch.number.split(batch.ptr.diff().tolist())]
    assert_probabilities(trials, {0: 1} | {node: chance if node <= 4 else chance**2 for node in range(1, 21)})


def test_a_seed_repeats_an_epoch_on_any_threads_and_on_a_graph():
    data = random_graph(40, 300)

    def epoch(given, workers):
        loader = ShaDowKHopSampler(given, 2, 3, batch_size=8, shuffle=True, num_workers=workers)
        torch.manual_seed(1)
        return [[batch[name].tolist() for name in ("x", "y", "e_id", "edge_index", "ptr")] for batch in loader]

    assert epoch(data, 0) == epoch(data, 2) == epoch(as_graph(data), None)


def test_arguments_can_be_changed():
    data = random_graph(10, 90)
    loader = ShaDowKHopSampler(data, 0, 2, batch_size=10)
    loader.depth = 1
    loader.num_neighbors = 4
    assert [batch.ptr.diff().tolist() for batch in loader] == [[5] * 10]


def test_a_label_of_the_whole_graph_stays_and_a_transform_sees_the_batch():
    data = random_graph(40, 70)
    data.y = torch.tensor([7])
    loader = ShaDowKHopSampler(data, 1, 2, batch_size=40, transform=lambda batch: (batch.num_graphs, batch.y.tolist()))
    assert list(loader) == [(40, [7])]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"depth": -1}, "`depth`"),
        ({"num_neighbors": [2, 2]}, "`num_neighbors`"),
        ({"node_idx": torch.tensor([40])}, "`node_idx` has the id 40"),
        ({"disjoint": False}, "`disjoint`"),
        ({"policy": "walk", "depth": None, "num_neighbors": None}, "gives a table.*give it to NeighborLoader"),
        ({"colour": 1}, "colour"),
        ({"data": typed()}, "one type of nodes"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(tc.Error, match=message):
        ShaDowKHopSampler(**{"data": random_graph(40, 70), "depth": 2, "num_neighbors": 2} | given)
