"""Samplers of tables: as the batch, and as the source of negatives."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import CITES, WRITES, WRITTEN, plain, typed, unordered
from torch_geometric import loader as pyg
from torch_geometric.data import Data

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell.pyg import LinkNeighborLoader, NegativeSampling, NeighborLoader, NeighborSampler

HARD = Path(__file__).parents[2] / "example-passes/python/hard.py"
SEEDS = torch.tensor([5, 1, 33, 5, 39, 20, 0])
TABLE = np.random.default_rng(0).integers(-1, 12, (60, 5))


@sdk.sampler(kind="table")
def lookup(seeds):
    sdk.add_rows(5, TABLE[np.asarray(seeds)].ravel())
    sdk.add_column("place", np.arange(5.0 * len(seeds)))


def fixed(rows):
    """A policy that answers every seed with the row of that number."""

    @sdk.sampler(kind="table")
    def policy(seeds):
        sdk.add_rows(len(rows[0]), np.array(rows)[np.asarray(seeds)].ravel())

    return policy


@pytest.mark.parametrize(
    "arguments", [{}, {"disjoint": True}, {"num_workers": 2}, {"filter_per_worker": False}], ids=",".join
)
@pytest.mark.parametrize("as_graph", [False, True])
def test_a_row_becomes_edges_to_its_seed(as_graph, arguments):
    data = plain()
    given = tc.Graph.from_edges(*data.edge_index, 60, {"w": data.w}, {"x": data.x}) if as_graph else data
    loader = NeighborLoader(given, None, SEEDS, policy=lookup, batch_size=4, **arguments)
    for batch, seeds in zip(loader, SEEDS.split(4), strict=True):
        table = TABLE[seeds]
        rows, columns = np.nonzero(table >= 0)
        assert torch.equal(batch.n_id[: batch.batch_size], seeds)
        assert batch.n_id[batch.edge_index[0]].tolist() == table[rows, columns].tolist()
        assert batch.edge_index[1].tolist() == rows.tolist()
        assert batch.sampler_place.tolist() == (5 * rows + columns).tolist()
        assert torch.equal(batch.x, data.x[batch.n_id]) and "e_id" not in batch and "w" not in batch
        if "disjoint" in arguments:
            assert torch.equal(batch.batch[batch.edge_index[0]], batch.edge_index[1])
            others = sum(len({*row} - {-1, int(seed)}) for row, seed in zip(table, seeds, strict=True))
        else:
            others = len({*table.flat} - {-1, *seeds.tolist()})
        assert batch.num_sampled_nodes == [len(seeds), others] and batch.num_nodes == len(seeds) + others


def test_pprgo_on_batches_is_the_exact_propagation():
    data, alpha = plain(), 0.2
    ring = torch.stack([torch.arange(60), torch.arange(60).roll(1)])
    data = Data(x=data.x, edge_index=torch.cat([data.edge_index, data.edge_index.flip(0), ring, ring.flip(0)], 1))
    steps = torch.zeros(60, 60).index_put_(tuple(data.edge_index), torch.ones(()), accumulate=True)
    exact = alpha * torch.linalg.inv(torch.eye(60) - (1 - alpha) * steps / steps.sum(1, keepdim=True))
    for batch in NeighborLoader(data, policy="ppr", k=60, alpha=alpha, eps=1e-8, batch_size=25):
        source, seed = batch.edge_index
        found = torch.zeros(batch.batch_size, 3).index_add_(0, seed, batch.sampler_score[:, None] * batch.x[source])
        torch.testing.assert_close(found, (exact @ data.x)[batch.input_id], atol=1e-4, rtol=0)


def test_a_table_of_several_types_has_an_edge_type_for_each():
    data = typed()
    (batch,) = NeighborLoader(
        data, None, "author", policy="walk", length=2, edge_types=[WRITES, WRITTEN], batch_size=40
    )
    papers, authors = batch["paper", "walk", "author"].edge_index
    written = set(map(tuple, data[WRITES].edge_index.t().tolist()))
    assert set(zip(authors.tolist(), batch["paper"].n_id[papers].tolist(), strict=True)) <= written
    assert authors.tolist() == sorted({author for author, _ in written})
    assert batch["author", "walk", "author"].num_edges > 40 and batch[WRITES].num_edges == 0
    assert all(torch.equal(batch[key].x, data[key].x[batch[key].n_id]) for key in data.node_types)


def test_links_and_pygs_loader_take_a_table():
    data, pairs = plain(), torch.stack([SEEDS, SEEDS + 1])
    (batch,) = LinkNeighborLoader(data, None, pairs, policy=lookup, batch_size=7)
    assert torch.equal(batch.n_id[batch.edge_label_index], pairs) and len(batch.n_id.unique()) == batch.num_nodes
    expected = [(node, seed) for seed in pairs.unique().tolist() for node in TABLE[seed] if node >= 0]
    assert sorted(map(tuple, batch.n_id[batch.edge_index].t().tolist())) == sorted(expected)
    batch = pyg.NodeLoader(data, NeighborSampler(data, None, policy=lookup))([7])
    assert batch.n_id[batch.edge_index[0]].tolist() == [node for node in TABLE[7] if node >= 0]


def test_a_table_sees_neither_later_edges_nor_excluded_links():
    data = Data(edge_index=torch.tensor([[0, 0, 1], [1, 2, 0]]), t=torch.tensor([1, 5, 1]), num_nodes=4)
    walks = {"policy": "walk", "length": 1, "batch_size": 40}
    (batch,) = NeighborLoader(data, None, [0] * 40, [2, 9] * 20, time_attr="t", **walks)
    reached = [{*batch.n_id[batch.batch % 2 == late].tolist()} for late in (0, 1)]
    assert reached == [{0, 1}, {0, 1, 2}]
    (batch,) = LinkNeighborLoader(
        data, None, data.edge_index[:, [0, 1] * 20], disjoint=True, exclude_links=True, **walks
    )
    steps = batch.edge_index[:, batch.edge_index[0] != batch.edge_index[1]]
    assert sorted((batch.batch[node] % 2 == 0, batch.n_id[node]) for node in steps[0]) == [(0, 1)] * 20 + [(1, 2)] * 20


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("num_neighbors=None", {"num_neighbors": [2]}), ("subgraph_type", {"subgraph_type": "induced"})],
)
def test_what_a_table_cannot_have_is_refused(name, arguments):
    with pytest.raises(tc.Error, match=name):
        NeighborLoader(plain(), policy="walk", **arguments)
    with pytest.raises(tc.Error, match="needs the `edge_types`"):
        NeighborLoader(typed(), None, "paper", policy="walk")


PATH = Data(edge_index=torch.tensor([[0, 1, 0], [1, 2, 3]]), born=torch.arange(10), num_nodes=10)
LINKS = torch.tensor([[0, 1], [4, 5]])
# For node 0: no node, itself, an edge and an input pair come before those that can be negatives.
ROWS = [[-1, 0, 3, 4, 9, 7, 6], [8, 2, 6, -1, 0, 3, 4]]


def test_negatives_are_the_first_nodes_of_a_row_that_can_be():
    rule = NegativeSampling("triplet", 2, policy=fixed(ROWS))
    (batch,) = LinkNeighborLoader(PATH, [1], LINKS, neg_sampling=rule, batch_size=2)
    assert batch.n_id[batch.dst_neg_index].tolist() == [[9, 7], [8, 6]]
    batch = pyg.LinkLoader(PATH, NeighborSampler(PATH, [1]), LINKS, neg_sampling=rule)([0, 1])
    assert batch.n_id[batch.dst_neg_index].tolist() == [[9, 7], [8, 6]]
    for rule, expected in [
        (fixed(ROWS), [[0, 1], [9, 8]]),
        ({"amount": 1.5, "policy": fixed(ROWS)}, [[0, 1, 0], [9, 8, 7]]),
        ({"amount": 0.5, "policy": fixed(ROWS)}, [[0], [9]]),
    ]:
        (batch,) = LinkNeighborLoader(PATH, [1], LINKS, neg_sampling=rule, batch_size=2)
        assert batch.n_id[batch.edge_label_index[:, batch.edge_label == 0]].tolist() == expected


def test_a_proposed_negative_exists_at_its_time():
    given = {"neg_sampling": NegativeSampling("triplet", policy=fixed(ROWS)), "time_attr": "born", "batch_size": 2}
    (batch,) = LinkNeighborLoader(PATH, [1], LINKS, edge_label_time=[7, 5], **given)
    assert batch.n_id[batch.dst_neg_index].tolist() == [7, 0]


def test_a_short_row_is_filled_by_the_weights():
    weights = torch.tensor([1.0, 1, 3, 1, 1, 1, 0, 0, 0, 0])
    rule = NegativeSampling("triplet", 4001, dst_weight=weights, policy=fixed([[-1, 9]]))
    drawn = (batch := LinkNeighborLoader(PATH, [0], LINKS, neg_sampling=rule)([0])).n_id[batch.dst_neg_index[0]]
    assert drawn[0] == 9 and set(drawn[1:].tolist()) == {2, 5}
    assert abs((drawn == 2).sum() / 4000 - 0.75) < 5 * (0.75 * 0.25 / 4000) ** 0.5


def test_a_plugin_gives_hard_negatives():
    # Two steps from a node of a ring lead to a node at distance 2, or back.
    ring = torch.stack([torch.arange(50), torch.arange(50).roll(1)])
    data = Data(edge_index=torch.cat([ring, ring.flip(0)], 1), num_nodes=50)
    rule = NegativeSampling("triplet", 7, policy=tc.load_plugin(HARD)["hard"], tries=40)
    for batch in LinkNeighborLoader(data, [2], neg_sampling=rule, batch_size=32):
        distances = (batch.n_id[batch.dst_neg_index] - batch.n_id[batch.src_index, None]) % 50
        assert distances.shape == (len(batch.input_id), 7) and set(distances.flatten().tolist()) == {2, 48}


@pytest.mark.parametrize("kind", [CITES, WRITES])
def test_a_standard_sampler_gives_negatives_with_its_options(kind):
    data = typed()
    data[kind].edge_index[1] %= 30
    rule = NegativeSampling("triplet", 5, policy="negative", distribution="degree")

    def epoch(loader):
        torch.manual_seed(0)
        return list(loader)

    loader = LinkNeighborLoader(data, [2], kind, neg_sampling=rule, batch_size=32)
    assert all(batch["paper"].n_id[batch["paper"].dst_neg_index].max() < 30 for batch in loader)
    assert [*map(unordered, epoch(loader))] == [*map(unordered, epoch(pickle.loads(pickle.dumps(loader))))]


def test_a_function_for_negatives_sees_each_step_and_its_own_columns():
    data, threads = Data(edge_index=PATH.edge_index, rival=torch.full((10,), 5), num_nodes=10), []

    @sdk.sampler(kind="table")
    def rival(seeds):
        threads.append(threading.current_thread())
        sdk.add_rows(1, sdk.node_data("rival")[seeds] + sdk.batch_array("shift")[0])

    rule = NegativeSampling("triplet", policy=rival, columns=["rival"], arrays={"shift": torch.tensor([0])})
    found = []
    for batch in LinkNeighborLoader(data, [1], neg_sampling=rule):
        found.append(int(batch.n_id[batch.dst_neg_index]))
        data.rival = data.rival + 1
        rule.arrays["shift"] += 1
    assert found == [5, 7, 9] and threads == [threading.current_thread()] * 3


@pytest.mark.parametrize(
    ("message", "rule"),
    [
        ("kind 'table'", {"policy": "labor"}),
        ("src_weight", {"policy": "negative", "src_weight": torch.ones(60)}),
        ("tries", {"policy": "negative", "tries": 3}),
        ("tries", {"policy": None, "tries": 3}),
        ("fanout", {"policy": "negative", "fanout": [3]}),
        ("columns", {"policy": "negative", "columns": ["z"]}),
        ("neg_sampling", {"policy": "negative", "amount": 0}),
    ],
)
def test_a_rule_that_cannot_be_honoured_is_refused(message, rule):
    with pytest.raises(tc.Error, match=message):
        LinkNeighborLoader(plain(), [2], neg_sampling=rule)


def test_negatives_must_be_of_the_targets_type():
    rule = NegativeSampling(policy="pinsage", edge_types=[WRITES, WRITTEN])
    with pytest.raises(tc.Error, match="no nodes of type 'paper'"):
        list(LinkNeighborLoader(typed(), [2], WRITES, neg_sampling=rule))
