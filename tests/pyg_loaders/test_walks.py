"""`Node2Vec` and `MetaPath2Vec` beside PyG's."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch
from frequencies import assert_as_frequent, assert_probabilities
from graphs import CITES, SIZES, WRITES, WRITTEN, plain, typed
from torch_geometric import nn as pyg

import tensorcell as tc
from tensorcell.pyg import MetaPath2Vec, Node2Vec

# Each node has at most one out-edge, so every walk is decided. 4 and 6 are dead ends.
CHAINS = torch.tensor([[0, 1, 2, 3, 5], [1, 2, 0, 4, 3]])
KITE = torch.tensor([[0, 1, 1, 2, 0, 2, 2, 3, 3], [1, 0, 2, 1, 2, 0, 3, 2, 4]])


def assert_equal_epochs(ours, theirs):
    for mine, expected in zip(ours, theirs, strict=True):
        assert torch.equal(mine[0], expected[0]) and torch.equal(mine[1], expected[1])


def rows(windows):
    return [[tuple(row)] for row in windows.tolist()]


@pytest.mark.parametrize("name", ["Node2Vec", "MetaPath2Vec"])
def test_the_arguments_are_pygs(name):
    theirs = [(each.name, each.default) for each in inspect.signature(getattr(pyg, name)).parameters.values()]
    ours = [(each.name, each.default) for each in inspect.signature(getattr(tc.pyg, name)).parameters.values()]
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize(("length", "context", "p"), [(6, 3, 1), (4, 4, 2.0), (2, 1, 1)])
@pytest.mark.parametrize("workers", [0, 2])
def test_decided_walks_are_pygs(length, context, p, workers):
    given = {"walks_per_node": 2, "p": p, "num_negative_samples": 3, "num_nodes": 7}
    ours = Node2Vec(CHAINS, 4, length, context, **given).loader(batch_size=3, num_workers=workers)
    theirs = pyg.Node2Vec(CHAINS, 4, length, context, **given).loader(batch_size=3)
    assert len(ours) == len(theirs) == 3
    for (positive, negative), expected in zip(ours, theirs, strict=True):
        assert torch.equal(positive, expected[0])
        assert (negative.shape, negative.dtype) == (expected[1].shape, expected[1].dtype)
        starts = len(negative) // (length - context + 1)
        assert torch.equal(negative[:starts, 0], expected[1][:starts, 0])
        assert torch.equal(negative[:-starts, 1:], negative[starts:, :-1])


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 2.0)])
def test_walks_and_negatives_are_distributed_as_pygs(p, q):
    torch.manual_seed(0)
    ours, theirs = (each(KITE, 4, 4, 4, 4000, p, q).sample([0, 2]) for each in (Node2Vec, pyg.Node2Vec))
    assert_as_frequent(rows(ours[0]), rows(theirs[0]))
    assert_as_frequent(rows(ours[1]), rows(theirs[1]))


@pytest.mark.parametrize(("p", "q"), [(3.0, 0.5), (4.0, 2.0)])
def test_biased_walks_follow_the_paper_where_torch_cluster_does_not(p, q):
    torch.manual_seed(0)
    weights = {(0, 1, 0): 1 / p, (0, 1, 2): 1, (0, 2, 0): 1 / p, (0, 2, 1): 1, (0, 2, 3): 1 / q}
    totals = {1: 1 / p + 1, 2: 1 / p + 1 + 1 / q}
    chances = {walk: weight / totals[walk[1]] / 2 for walk, weight in weights.items()}
    assert_probabilities(rows(Node2Vec(KITE, 4, 3, 3, 8000, p, q).pos_sample([0])), chances)


@pytest.mark.parametrize(
    ("metapath", "length"),
    [([WRITES, WRITTEN], 5), ([WRITES, CITES, CITES, WRITTEN], 6), ([WRITES, ("paper", "in", "venue")], 2)],
)
def test_metapaths_are_distributed_as_pygs(metapath, length):
    edges = typed().edge_index_dict
    ours, theirs = (each(edges, 4, metapath, length, length + 1, 1000) for each in (MetaPath2Vec, pyg.MetaPath2Vec))
    for name in ("start", "end", "dummy_idx", "num_nodes_dict"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert torch.equal(ours.offset, theirs.offset) and repr(ours) == repr(theirs)
    ours.load_state_dict(theirs.state_dict())
    assert torch.equal(ours("paper"), theirs("paper"))
    assert len(ours.loader(batch_size=7)) == len(theirs.loader(batch_size=7))

    def steps(windows):
        return [[(place, *row[place : place + 2]) for place in range(length)] for row in windows.tolist()]

    mine, expected = (next(iter(model.loader(batch_size=6))) for model in (ours, theirs))
    assert (expected[0] == theirs.dummy_idx).any()
    assert_as_frequent(steps(mine[0]), steps(expected[0]))
    assert_as_frequent(map(enumerate, mine[1].tolist()), map(enumerate, expected[1].tolist()))


def test_decided_metapaths_are_pygs():
    edges = {WRITES: torch.tensor([[0, 1, 3], [1, 0, 2]]), WRITTEN: torch.tensor([[0, 1], [0, 2]])}
    given = (edges, 4, [WRITES, WRITTEN], 5, 3, 2, 2, {"author": 5, "paper": 4})
    ours, theirs = (each(*given).loader(batch_size=2) for each in (MetaPath2Vec, pyg.MetaPath2Vec))
    for mine, expected in zip(ours, theirs, strict=True):
        assert torch.equal(mine[0], expected[0]) and mine[1].shape == expected[1].shape


def test_a_seed_repeats_an_epoch_on_any_threads_and_on_a_graph():
    edges = plain().edge_index

    def epochs(given, workers):
        loader = Node2Vec(given, 4, 8, 3, q=0.5).loader(batch_size=7, shuffle=True, num_workers=workers)
        torch.manual_seed(1)
        return list(loader), list(loader)

    first, second = epochs(edges, 0)
    assert not torch.equal(first[0][0], second[0][0])
    assert_equal_epochs(first, epochs(edges, 3)[0])
    assert_equal_epochs(first, epochs(tc.Graph.from_edges(*edges.numpy()), None)[0])


def test_metapaths_on_a_graph():
    edges = typed().edge_index_dict
    graph = tc.Graph.from_typed_edges({key: ends.numpy() for key, ends in edges.items()}, SIZES)

    def epoch(given):
        torch.manual_seed(0)
        return list(MetaPath2Vec(given, 4, [WRITES, WRITTEN], 4, 2, num_nodes_dict=SIZES).loader(batch_size=16))

    assert_equal_epochs(epoch(graph), epoch(edges))


def test_weights_and_changed_attributes():
    torch.manual_seed(0)
    graph = tc.Graph.from_edges([0, 0], [1, 2], edge_data={"w": np.array([1.0, 3.0])})
    model = Node2Vec(graph, 4, 2, 2, weight="w")
    model.walks_per_node = 2000
    assert_probabilities(rows(model.pos_sample(torch.tensor([0]))), {(0, 1): 0.25, (0, 2): 0.75})
    model.walk_length = 3
    assert model.pos_sample([0]).shape == (6000, 2)


def test_a_subclass_may_sample_its_own_negatives():
    class Constant(Node2Vec):
        def neg_sample(self, batch):
            return batch * 0

    ((positive, negative),) = Constant(CHAINS, 4, 2, 2).loader(batch_size=6)
    assert positive[:, 1].tolist() == [1, 2, 0, 4, 4, 3] and negative.tolist() == [0] * 6


def test_it_learns_and_can_be_copied():
    torch.manual_seed(0)
    within = torch.combinations(torch.arange(6)).t()
    within = torch.cat([within, within.flip(0)], 1)
    model = Node2Vec(torch.cat([within, within + 6], 1), 8, 6, 3, walks_per_node=10, sparse=True)
    optimizer = torch.optim.SparseAdam(model.parameters(), lr=0.1)
    for _ in range(20):
        for positive, negative in model.loader(batch_size=6, shuffle=True):
            optimizer.zero_grad()
            model.loss(positive, negative).backward()
            optimizer.step()
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        scores = each() @ each().t()
        assert min(scores[:6, :6].min(), scores[6:, 6:].min()) > scores[:6, 6:].max()
        assert each.pos_sample([7]).min() >= 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Node2Vec(KITE, 4, 3, 4), "`context_size` is 4, but a walk has only 3"),
        (lambda: Node2Vec(KITE, 4, 3, 2, walks_per_node=0), "`walks_per_node`"),
        (lambda: Node2Vec(KITE, 4, 3, 2, num_nodes=3), "`edge_index` has the id 3"),
        (lambda: Node2Vec(KITE[0], 4, 3, 2), "`edge_index` must have the shape"),
        (lambda: Node2Vec(KITE, 4, 3, 2, length=3), "`length`"),
        (lambda: Node2Vec(KITE, 4, 3, 2, colour=3), "colour"),
        (lambda: Node2Vec(KITE, 4, 3, 2, p=0).sample([0]), "`p`"),
        (lambda: Node2Vec(KITE, 4, 3, 2, policy="saint").sample([0]), "`policy` must give a table"),
        (lambda: Node2Vec(KITE, 4, 3, 2).sample([5]), "`batch` has the id 5"),
        (lambda: Node2Vec(KITE, 4, 3, 2).loader(colour=3), "`colour`"),
        (lambda: Node2Vec(KITE, 4, 3, 2).loader(collate_fn=list), "`collate_fn`"),
        (lambda: MetaPath2Vec({WRITES: KITE}, 4, [WRITES, WRITTEN], 2, 2), "`metapath` has .*rev_writes"),
        (lambda: MetaPath2Vec({WRITES: KITE}, 4, [WRITES, WRITES], 2, 2), "does not end at"),
        (lambda: MetaPath2Vec({WRITES: KITE}, 4, [WRITES], 2, 2), "not a cycle"),
        (lambda: MetaPath2Vec({WRITES: KITE}, 4, [], 2, 2), "at least one"),
        (lambda: MetaPath2Vec({WRITES: KITE}, 4, [WRITES], 1, 2, num_nodes_dict={"author": 5}), "lacks .*'paper'"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(tc.Error, match=message):
        make()
