"""GraphSAINT's loaders beside PyG's."""

import pytest
import torch
from frequencies import assert_as_frequent, assert_probabilities
from graphs import typed
from subgraphs import as_graph, assert_induced, events, fields, numbered, random_graph
from torch_geometric import loader as pyg
from torch_geometric.data import Data

import tensorcell as tc
from tensorcell.pyg import GraphSAINTEdgeSampler, GraphSAINTNodeSampler, GraphSAINTRandomWalkSampler

LOADERS = {"GraphSAINTNodeSampler": (5,), "GraphSAINTEdgeSampler": (3,), "GraphSAINTRandomWalkSampler": (2, 3)}


def graph_for(name):
    """PyG's edge sampler follows the paper only if all degrees are equal, and its walks only without dead ends."""
    nodes = torch.arange(12)
    ends = random_graph(12, 30).edge_index
    if name == "GraphSAINTNodeSampler":
        return numbered(ends, 12)
    if name == "GraphSAINTRandomWalkSampler":
        return numbered(torch.cat([ends, torch.stack([nodes, (nodes + 1) % 12])], 1).unique(dim=1).flip(1), 12)
    return numbered(torch.stack([nodes.repeat(2), torch.cat([nodes + 1, nodes + 4]) % 12]), 12)


def both(name, data, **given):
    torch.manual_seed(0)
    return (getattr(module, name)(data, *LOADERS[name], log=False, **given) for module in (tc.pyg, pyg))


@pytest.mark.parametrize("name", LOADERS)
def test_batches_are_distributed_as_pygs(name):
    data = graph_for(name)
    ours, theirs = (list(loader) for loader in both(name, data, num_steps=1500))
    assert len(ours) == 1500 and fields(ours[0]) == fields(theirs[0])
    for batch in ours[:20]:
        assert_induced(batch, data)
    assert_as_frequent(map(events, ours), map(events, theirs))


def test_edges_are_drawn_as_in_the_paper():
    data = random_graph(8, 12, undirected=True)
    # Two nodes without edges, which no batch may have.
    data = numbered(data.edge_index, 10)
    src, dst = data.edge_index
    share = 1 / src.bincount()[src] + 1 / dst.bincount()[dst]
    assert src.bincount().min() > 0 and share.max() > 1.5 * share.min()
    pairs = [frozenset(pair) for pair in data.edge_index.t().tolist()]
    trials = ([frozenset(batch.n_id.tolist())] for batch in GraphSAINTEdgeSampler(data, 1, num_steps=4000))
    assert_probabilities(trials, dict(zip(pairs, (2 * share / share.sum()).tolist(), strict=True)))


def test_a_walk_ends_at_a_dead_end():
    torch.manual_seed(0)
    loader = GraphSAINTRandomWalkSampler(numbered(torch.tensor([[1, 2], [2, 0]]), 3), 1, 3, num_steps=300)
    trials = ([tuple(sorted(batch.n_id.tolist()))] for batch in loader)
    assert_probabilities(trials, dict.fromkeys([(0,), (0, 2), (0, 1, 2)], 1 / 3))


@pytest.mark.parametrize("name", LOADERS)
def test_norms_are_pygs(name):
    data = graph_for(name)
    ours, theirs = both(name, data, num_steps=10, sample_coverage=1500)
    assert (ours.N, ours.E) == (theirs.N, theirs.E)
    # Each is the ratio of two counts, so its relative error is at most that of the smaller one.
    batches = 1500 * 12 / float((1 / (12 * theirs.node_norm)).sum())
    node_counts = batches / (12 * theirs.node_norm)
    edge_counts = node_counts[data.edge_index[0]] / theirs.edge_norm
    for norm, counts in (("node_norm", node_counts), ("edge_norm", edge_counts)):
        error = (getattr(ours, norm) / getattr(theirs, norm)).log().abs()
        assert (error <= 5 * (2 / counts).sqrt()).all() and counts.median() > 100
    for mine, expected in zip(ours, theirs, strict=True):
        assert fields(mine) == fields(expected)
        assert torch.equal(mine.node_norm, ours.node_norm[mine.number])
        assert torch.equal(mine.edge_norm, ours.edge_norm[mine.edge_number])


def test_norms_of_what_is_never_sampled_are_pygs():
    # A single draw never gives both ends of an edge, and never a node without out-edges.
    data = numbered(torch.tensor([[0, 0], [1, 2]]), 4)
    ours, theirs = (each(data, 1, 4, 5, log=False) for each in (GraphSAINTNodeSampler, pyg.GraphSAINTNodeSampler))
    assert torch.allclose(ours.node_norm, theirs.node_norm) and torch.equal(ours.edge_norm, theirs.edge_norm)


def test_norms_are_saved_for_the_same_arguments(tmp_path, capsys):
    data, folder = random_graph(12, 30), tmp_path / "norms"
    first = GraphSAINTRandomWalkSampler(data, 2, 2, sample_coverage=5, save_dir=folder)
    assert "100%" in capsys.readouterr().err
    (file,) = folder.iterdir()
    again = GraphSAINTRandomWalkSampler(data, 2, 2, sample_coverage=5, save_dir=str(folder))
    assert torch.equal(first.edge_norm, again.edge_norm) and not capsys.readouterr().err
    other = GraphSAINTRandomWalkSampler(data, 6, 2, sample_coverage=5, save_dir=folder, log=False)
    assert other.node_norm.median() < first.node_norm.median() and not capsys.readouterr().err
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(tc.Error, match="does not hold this graph's norms"):
        GraphSAINTRandomWalkSampler(data, 2, 2, sample_coverage=5, save_dir=folder)


@pytest.mark.parametrize("name", LOADERS)
def test_a_seed_repeats_an_epoch_on_any_threads_and_on_a_graph(name):
    data = random_graph(40, 300)

    def epoch(given, workers):
        torch.manual_seed(1)
        loader = getattr(tc.pyg, name)(given, *LOADERS[name], 6, 3, log=False, num_workers=workers)
        return [[batch[key].tolist() for key in ("x", "edge_index", "node_norm", "edge_norm")] for batch in loader]

    assert epoch(data, 0) == epoch(data, 2) == epoch(as_graph(data), None)


def test_the_samplers_own_norms_on_request():
    data = random_graph(12, 30)
    (batch,) = GraphSAINTNodeSampler(data, 5, norms=True)
    chance = 1 - (1 - data.edge_index[0].bincount(minlength=12) / 30) ** 5
    assert torch.allclose(batch.sampler_node_norm, 1 / (12 * chance[batch.n_id]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batch_size": 0}, "`batch_size`"),
        ({"walk_length": -1}, "`walk_length`"),
        ({"num_steps": 1.5}, "`num_steps`"),
        ({"budget": 3}, "`budget`"),
        ({"colour": 1}, "colour"),
        ({"data": typed()}, "one type of nodes"),
        ({"data": Data(num_nodes=0)}, "no nodes"),
        ({"data": Data(num_nodes=2, node_norm=torch.ones(2)), "sample_coverage": 1}, "'node_norm' already"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(tc.Error, match=message):
        GraphSAINTRandomWalkSampler(**{"data": random_graph(12, 30), "batch_size": 2, "walk_length": 2} | given)


@pytest.mark.parametrize("loader", [GraphSAINTNodeSampler, GraphSAINTEdgeSampler])
def test_a_coverage_that_cannot_be_reached_is_an_error(loader):
    with pytest.raises(tc.Error, match="`sample_coverage` cannot be reached"):
        loader(Data(num_nodes=3), 2, sample_coverage=1, log=False)
