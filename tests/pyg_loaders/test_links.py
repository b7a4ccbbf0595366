import pytest
import torch
from graphs import CITES, WRITES, assert_same, plain, typed, unordered
from torch_geometric import loader as pyg
from torch_geometric.data import Data
from torch_geometric.sampler import NegativeSampling

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader

PAIRS = torch.tensor([[5, 1, 33, 5, 39, 20, 0], [8, 5, 2, 9, 59, 8, 31]])
TIMES = torch.tensor([90, 40, 50, 70, 99, 20, 30])
KINDS = [None, CITES, WRITES]


def both(kind, data=None, **arguments):
    data = (plain() if kind is None else typed()) if data is None else data
    given = {"edge_label_index": PAIRS if kind is None else (kind, PAIRS), "batch_size": 4} | arguments
    return [each(data, [-1, -1], **given) for each in (LinkNeighborLoader, pyg.LinkNeighborLoader)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"edge_label": torch.arange(7)},
        {"disjoint": True},
        {"subgraph_type": "induced"},
        {"weight_attr": "w"},
        {"time_attr": "t", "edge_label_time": TIMES},
        {"time_attr": "born", "edge_label_time": TIMES},
    ],
    ids=",".join,
)
def test_a_full_batch_is_pygs(kind, arguments):
    assert_same(*both(kind, **arguments))


@pytest.mark.parametrize("kind", [*KINDS, ("author", "paper")])
def test_the_default_pairs_are_the_edges(kind):
    assert_same(*both(kind, edge_label_index=kind, batch_size=64))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("mode", "amount"), [("binary", 1), ("binary", 1.5), ("triplet", 1), ("triplet", 3)])
@pytest.mark.parametrize(
    "arguments", [{}, {"disjoint": True}, {"time_attr": "t", "edge_label_time": TIMES}], ids=",".join
)
def test_a_batch_with_negatives_is_pygs(kind, mode, amount, arguments):
    """The weights leave one choice: from node 3, and to a node that no edge leads to."""
    data = plain() if kind is None else typed()
    ends = data.edge_index if kind is None else data[kind].edge_index
    ends[1, ends[1] == 50] = 51
    sources, targets = torch.eye(40 if kind == WRITES else 60)[3], torch.eye(60)[50]
    labels = {"edge_label": torch.arange(7)} if amount == 1.5 else {}
    assert_same(*both(kind, data, neg_sampling=NegativeSampling(mode, amount, sources, targets), **labels, **arguments))


def negatives(batch):
    if "edge_label" in batch:
        return batch.n_id[batch.edge_label_index[:, batch.edge_label == 0]]
    dst = batch.n_id[batch.dst_neg_index]
    return batch.n_id[batch.src_index].repeat_interleave(dst.shape[1]), dst.flatten()


@pytest.mark.parametrize("mode", ["binary", "triplet"])
@pytest.mark.parametrize("density", [0.3, 0.999])
def test_a_negative_is_no_edge_and_no_input_pair(mode, density):
    torch.manual_seed(0)
    linked = (torch.rand(60, 60) < density) & ~torch.eye(60, dtype=torch.bool).roll(1, 1)
    pairs = linked.nonzero().t()
    data = Data(edge_index=pairs[:, ::2], num_nodes=60)
    for batch in LinkNeighborLoader(
        data, [2], pairs[:, 1::2], neg_sampling={"mode": mode, "amount": 2}, batch_size=500
    ):
        src, dst = negatives(batch)
        assert len(src) == 2 * len(batch.input_id) and not linked[src, dst].any() and (src != dst).all()


def test_negatives_follow_the_weights_of_the_pairs_that_are_free():
    data = Data(edge_index=torch.tensor([[0, 0, 1], [1, 2, 0]]), num_nodes=4)
    sources, targets = torch.tensor([1.0, 2, 0, 1]), torch.tensor([3.0, 1, 2, 1])
    (batch,) = LinkNeighborLoader(
        data, [0], neg_sampling=NegativeSampling("binary", 20_000, sources, targets), batch_size=3
    )
    expected = sources[:, None] * targets * (1 - torch.eye(4))
    expected[tuple(data.edge_index)] = 0
    expected = (expected / expected.sum()).flatten()
    src, dst = negatives(batch)
    seen = (4 * src + dst).bincount(minlength=16) / 60_000
    assert ((seen - expected).abs() <= 5 * (expected * (1 - expected) / 60_000).sqrt()).all()


def test_a_negative_exists_at_its_time():
    data = plain()
    given = {"edge_label_time": TIMES, "time_attr": "born", "neg_sampling": {"mode": "triplet", "amount": 30}}
    (batch,) = LinkNeighborLoader(data, [1], PAIRS, batch_size=7, **given)
    assert (batch.born[batch.dst_neg_index] <= TIMES[:, None]).all()


def test_a_negative_exists_to_the_nanosecond():
    data = plain()
    data.born = 2**60 + torch.arange(60)
    given = {"time_attr": "born", "neg_sampling": {"mode": "triplet", "amount": 200}}
    (batch,) = LinkNeighborLoader(data, [0], PAIRS[:, :1], edge_label_time=[2**60 + 20], **given)
    assert batch.n_id[batch.dst_neg_index].max() <= 20


def test_manual_seed_repeats_negatives():
    def epoch(seed, workers):
        loader = LinkNeighborLoader(
            plain(), [2], neg_sampling_ratio=1, batch_size=32, shuffle=True, num_workers=workers
        )
        torch.manual_seed(seed)
        return [unordered(batch) for batch in loader]

    assert epoch(0, 0) == epoch(0, 2) != epoch(1, 2)


@pytest.mark.parametrize("mode", ["binary", "triplet"])
def test_a_complete_graph_has_no_negative(mode):
    data = Data(edge_index=torch.ones(9, 9).nonzero().t(), num_nodes=9)
    with pytest.raises(tc.Error, match="no negative"):
        list(LinkNeighborLoader(data, [1], neg_sampling=mode))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("edge_label_time", {"time_attr": "t"}),
        ("edge_label", {"edge_label": torch.ones(200), "neg_sampling": "triplet"}),
        ("edge_label", {"edge_label": torch.ones(3)}),
        ("edge_label_index", {"edge_label_index": PAIRS.t()}),
        ("edge_label_index", {"edge_label_index": 2 * PAIRS}),
        ("neg_sampling", {"neg_sampling": "hard"}),
        ("neg_sampling_ratio", {"neg_sampling_ratio": -1}),
        ("dst_weight", {"neg_sampling": NegativeSampling("binary", dst_weight=-torch.ones(60))}),
        ("neighbor_sampler", {"neighbor_sampler": object()}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, arguments):
    with pytest.raises(tc.Error, match=name):
        LinkNeighborLoader(plain(), [2], **arguments)
