import dgl
import pytest
import torch
from dgl import dataloading
from dgl_graphs import SEEDS, assert_same, assert_same_means, counted, narrow, plain, seeds_of, typed

import tensorcell as tc
from tensorcell.dgl import LaborSampler


def dense():
    """Its edges are sorted by target, because DGL 2.3's LABOR reads `prob` in that order, whatever their ids."""
    torch.manual_seed(0)
    g = dgl.graph(tuple((torch.rand(20, 20) < 0.4).nonzero().t().flip(0)), num_nodes=20)
    g.edata["w"] = torch.rand(g.num_edges()) ** 2 + 0.05
    return g


def without(name, blocks):
    for block in blocks:
        for key in block.canonical_etypes:
            block.edges[key].data.pop(name, None)
    return blocks


@pytest.mark.parametrize("make", [plain, narrow, typed])
def test_full_blocks_are_dgls(make):
    g = make()
    theirs = dataloading.LaborSampler([-1, -1]).sample(g, seeds_of(g))[2]
    assert_same(without("sampler_weight", LaborSampler([-1, -1]).sample(g, seeds_of(g))[2]), theirs)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"prob": "w"},
        {"layer_dependency": True},
        {"importance_sampling": 1},
        {"importance_sampling": -1},
        {"importance_sampling": 2, "prob": "w"},
    ],
    ids=str,
)
def test_edges_nodes_and_weights_have_dgls_distribution(arguments):
    g, seeds = dense(), torch.tensor([3, 11, 0, 7])

    def drawn(sampler):
        def draw():
            parts = []
            for block in sampler.sample(g, seeds)[2]:
                parts.append(counted(block.srcdata[dgl.NID], 20))
                parts.append(counted(block.edata[dgl.EID], g.num_edges(), block.edata.get("edge_weights")))
            return torch.cat(parts)

        return draw

    dgl.seed(0)
    assert_same_means(drawn(LaborSampler([2, 3], **arguments)), drawn(dataloading.LaborSampler([2, 3], **arguments)))


@pytest.mark.parametrize("make", [plain, narrow, typed])
def test_with_every_edge_the_weights_are_prob_over_its_mean(make):
    g = make()
    for block in LaborSampler([-1, -1], prob="w").sample(g, seeds_of(g))[2]:
        for key in block.canonical_etypes:
            data, targets = block.edges[key].data, block.edges(etype=key)[1]
            expected = [w / data["w"][targets == target].mean() for w, target in zip(data["w"], targets, strict=True)]
            torch.testing.assert_close(data["edge_weights"], torch.tensor(expected))


def test_samplers_with_one_seed_share_their_variates():
    shared = dgl.graph((torch.arange(2, 102).repeat(2), torch.arange(2).repeat_interleave(100)))

    def neighbors(node, seed):
        sampler = LaborSampler([10])
        sampler.set_seed(seed)
        return [set(sampler.sample(shared, torch.tensor([node]))[0][1:].tolist()) for _ in range(2)]

    first, second = neighbors(0, 5)
    assert first != second and [first, second] == neighbors(1, 5) != neighbors(1, 6)


def test_it_excludes_edges_for_link_prediction():
    g = plain()
    sampler = dataloading.as_edge_prediction_sampler(LaborSampler([-1]), exclude="self")
    [(_, pairs, [block])] = dataloading.DataLoader(g, SEEDS, sampler, batch_size=7)
    expected = set(g.in_edges(pairs.ndata[dgl.NID], "eid").tolist()) - set(SEEDS.tolist())
    assert set(block.edata[dgl.EID].tolist()) == expected


@pytest.mark.parametrize("arguments", [{"batch_dependency": 4}, {"importance_sampling": 0.5}, {"prob": "mass"}])
def test_what_cannot_be_honoured_is_refused_by_name(arguments):
    with pytest.raises(tc.Error, match=next(iter(arguments))):
        LaborSampler([2], **arguments).sample(plain(), SEEDS)
