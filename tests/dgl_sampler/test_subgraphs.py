import pickle

import dgl
import pytest
import torch
from dgl import dataloading
from dgl_graphs import SEEDS, TYPES, assert_same_means, counted, narrow, plain, seeds_of, typed, unordered

import tensorcell as tc
from tensorcell.dgl import NeighborSampler, SAINTSampler, ShaDowKHopSampler
from tensorcell_sdk import batch_array

BUDGETS = {"node": 6, "edge": 4, "walk": (3, 2)}


def assert_same_graph(ours, theirs):
    assert not ours.is_block and (ours.ntypes, ours.canonical_etypes) == (theirs.ntypes, theirs.canonical_etypes)
    assert unordered(ours) == unordered(theirs)


def lopsided():
    """It has a hub, sources, sinks and isolated nodes."""
    torch.manual_seed(0)
    sources = torch.cat([torch.randint(10, (25,)), torch.zeros(8, dtype=torch.int64)])
    g = dgl.graph((sources, torch.randint(4, 16, (33,))), num_nodes=20)
    g.edata["w"] = torch.rand(33) ** 2 + 0.05
    return g


def members(g, subgraph):
    return torch.cat([counted(subgraph.ndata[dgl.NID], g.num_nodes()), counted(subgraph.edata[dgl.EID], g.num_edges())])


@pytest.mark.parametrize("make", [plain, narrow, typed])
@pytest.mark.parametrize("arguments", [{}, {"prob": "w"}, {"replace": True, "output_device": "cpu"}], ids=str)
def test_a_full_shadow_is_dgls(make, arguments):
    g = make()
    inputs, outputs, ours = ShaDowKHopSampler([-1, -1], **arguments).sample(g, seeds_of(g))
    assert_same_graph(ours, dataloading.ShaDowKHopSampler([-1, -1], **arguments).sample(g, seeds_of(g))[2])
    assert str(inputs) == str(ours.ndata[dgl.NID]) and str(outputs) == str(seeds_of(g))
    for key, seeds in (outputs if make is typed else {"_N": outputs}).items():
        assert torch.equal(ours.nodes[key].data[dgl.NID][: len(seeds)], seeds)


def test_shadow_induces_the_edge_types_that_it_does_not_follow():
    g, fanouts = typed(), [dict(zip(TYPES, [0, -1, 0, 0], strict=True)), dict(zip(TYPES, [0, 0, -1, 0], strict=True))]
    ours, theirs = (
        each(fanouts).sample(g, seeds_of(g))[2] for each in (ShaDowKHopSampler, dataloading.ShaDowKHopSampler)
    )
    assert_same_graph(ours, theirs)
    assert ours.num_edges("cites")


@pytest.mark.parametrize("arguments", [{}, {"prob": "w"}, {"replace": True}], ids=str)
def test_shadow_has_dgls_distribution(arguments):
    g, seeds = lopsided(), torch.tensor([5, 12])
    ours, theirs = ShaDowKHopSampler([1, 2], **arguments), dataloading.ShaDowKHopSampler([1, 2], **arguments)
    assert_same_means(lambda: members(g, ours.sample(g, seeds)[2]), lambda: members(g, theirs.sample(g, seeds)[2]))


@pytest.mark.parametrize("workers", [0, 2])
def test_shadow_in_dgls_loader_with_prefetching_and_excluded_edges(workers):
    g = plain()

    def load(make):
        sampler = make([-1], prefetch_node_feats=["x", "b"], prefetch_edge_feats=["w"])
        sampler = dataloading.as_edge_prediction_sampler(sampler, exclude="self")
        return dataloading.DataLoader(g, SEEDS, sampler, batch_size=3, num_workers=workers)

    for ours, theirs in zip(load(ShaDowKHopSampler), load(dataloading.ShaDowKHopSampler), strict=True):
        assert_same_graph(ours[-1], theirs[-1])


@pytest.mark.parametrize(
    ("fanouts", "options"),
    [([2, 2], {"policy": "labor"}), ([3], {"policy": "hgt"}), (None, {"policy": "saint", "budget": 9})],
)
def test_any_policy_can_choose_a_shadows_nodes(fanouts, options):
    g = plain()
    inputs, _, subgraph = pickle.loads(pickle.dumps(ShaDowKHopSampler(fanouts, **options))).sample(g, SEEDS)
    assert torch.equal(inputs[: len(SEEDS)], SEEDS) and len(SEEDS) < len(inputs) < 60
    for data in (subgraph.ndata, subgraph.edata):
        for name in [name for name in data if name.startswith("sampler_")]:
            del data[name]
    assert_same_graph(subgraph, g.subgraph(inputs))


def best(hops):
    for hop in hops:
        hop.pick(hop.lists.top_k(batch_array("scores")[hop.lists.neighbors], hop.fanout))


@pytest.mark.parametrize("make", [NeighborSampler, ShaDowKHopSampler])
def test_a_policy_reads_the_arrays_of_each_batch(make):
    g, scores = dgl.graph(([1, 2, 3], [0, 0, 0])), torch.tensor([0.0, 3, 2, 1])
    sampler = make([1], policy=best, arrays={"scores": scores})

    def chosen(of):
        return of.sample(g, torch.tensor([0]))[0].tolist()

    assert chosen(sampler) == [0, 1]
    scores[1] = 0
    sampler.columns = []
    assert chosen(sampler) == [0, 2]
    sampler.arrays["scores"] = torch.arange(4.0, requires_grad=True)
    assert chosen(sampler) == chosen(pickle.loads(pickle.dumps(sampler))) == [0, 3]


@pytest.mark.parametrize("mode", BUDGETS)
def test_saint_has_dgls_distribution(mode):
    g, step = lopsided(), torch.tensor([0])
    ours, theirs = SAINTSampler(mode, BUDGETS[mode]), dataloading.SAINTSampler(mode, BUDGETS[mode])
    assert_same_means(lambda: members(g, ours.sample(g, step)), lambda: members(g, theirs.sample(g, step)), 1500)


@pytest.mark.parametrize("make", [plain, narrow])
@pytest.mark.parametrize("mode", BUDGETS)
@pytest.mark.parametrize("workers", [0, 2])
def test_saint_gives_induced_subgraphs_with_their_features(make, mode, workers):
    g, sampler = make(), SAINTSampler(mode, BUDGETS[mode], prefetch_ndata=["x", "b"], prefetch_edata=["w"])
    subgraphs = list(dataloading.DataLoader(g, torch.arange(4, dtype=g.idtype), sampler, num_workers=workers))
    assert len({str(each.ndata[dgl.NID]) for each in subgraphs}) == 4
    for subgraph in subgraphs:
        assert_same_graph(subgraph, g.subgraph(subgraph.ndata[dgl.NID]))


def test_saint_gives_norms_on_request():
    ring, sampler = dgl.graph((torch.arange(10), torch.arange(10).roll(1))), SAINTSampler("node", 8)
    sampler.norms = True
    norms = sampler.sample(ring, torch.tensor([0])).ndata["sampler_node_norm"]
    torch.testing.assert_close(norms, torch.full_like(norms, 1 / (10 * (1 - 0.9**8))))
    with pytest.raises(tc.Error, match="`norms`"):
        sampler.sample(lopsided(), torch.tensor([0]))


def test_saint_draws_from_a_graph_without_edges_and_sees_a_new_budget():
    g, sampler = dgl.graph(([], []), num_nodes=3), SAINTSampler("node", 1)
    assert sampler.sample(g, torch.tensor([0])).num_nodes() == 1
    sampler.budget = 200
    assert sampler.sample(g, torch.tensor([0])).num_nodes() == 3


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("`mode`", lambda: SAINTSampler("path", 5)),
        ("`budget`", lambda: SAINTSampler("walk", 5)),
        ("`budget`", lambda: SAINTSampler("node", (5, 2))),
        ("`budget`", lambda: SAINTSampler("edge", 0)),
        ("one type", lambda: SAINTSampler("node", 5).sample(typed(), SEEDS)),
        ("`fanouts`", lambda: ShaDowKHopSampler(None)),
        ("fanouts", lambda: ShaDowKHopSampler([2], policy="saint")),
        ("fanouts", lambda: ShaDowKHopSampler(None, policy="hgt")),
        ("`policy`", lambda: ShaDowKHopSampler([2], policy="walk")),
        ("samples around pairs", lambda: ShaDowKHopSampler(None, policy="seal")),
        ("write `prob`", lambda: ShaDowKHopSampler([2], weight="w")),
        ("`prob`", lambda: ShaDowKHopSampler([2], prob="mass").sample(plain(), SEEDS)),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, call):
    with pytest.raises(tc.Error, match=name):
        call()
