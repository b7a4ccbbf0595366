import pickle

import dgl
import pytest
import torch
from dgl import dataloading
from dgl_graphs import SEEDS, TOP_P, TYPES, assert_same, narrow, plain, seeds_of, typed

import tensorcell as tc
from tensorcell.dgl import MultiLayerFullNeighborSampler, NeighborSampler
from tensorcell_sdk import node_data


def reference(fanouts, **arguments):
    # The fused path gives wrong edges on 32-bit graphs.
    return dataloading.NeighborSampler(fanouts, fused=False, **arguments)


def load(g, ids, sampler, **arguments):
    return list(dataloading.DataLoader(g, ids, sampler, batch_size=3, **arguments))


@pytest.mark.parametrize("make", [plain, narrow, typed])
@pytest.mark.parametrize(
    "arguments", [{}, {"prob": "w"}, {"mask": "keep"}, {"replace": True}, {"output_device": "cpu"}]
)
def test_full_blocks_are_dgls(make, arguments):
    g = make()
    inputs, outputs, blocks = NeighborSampler([-1, -1], **arguments).sample(g, seeds_of(g))
    assert_same(blocks, reference([-1, -1], **arguments).sample(g, seeds_of(g))[2])
    assert str(inputs) == str(blocks[0].srcdata[dgl.NID]) and str(outputs) == str(seeds_of(g))


@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}])
def test_dgls_loader_gives_the_same_with_prefetching_and_workers(make, workers):
    g = make()
    prefetch = {"prefetch_node_feats": ["x", "b"], "prefetch_labels": ["y"], "prefetch_edge_feats": ["w"]}
    if make is typed:
        prefetch = {"prefetch_node_feats": {"paper": ["x", "b"]}, "prefetch_labels": {"author": ["y"]}}
    sampler = NeighborSampler([-1, -1], **prefetch)
    sampler.sample(g, seeds_of(g))
    ours, theirs = (load(g, seeds_of(g), each, **workers) for each in (sampler, reference([-1, -1], **prefetch)))
    for mine, expected in zip(ours, theirs, strict=True):
        assert_same(mine[2], expected[2])


def test_fanouts_run_towards_the_seeds():
    g = plain()
    for block, fanout in zip(NeighborSampler([1, 3]).sample(g, SEEDS)[2], [1, 3], strict=True):
        assert torch.equal(block.in_degrees(), g.in_degrees(block.dstdata[dgl.NID]).clamp(max=fanout))
    g, fanouts = (
        typed(),
        [{"cites": -1, "writes": 0, "by": -1, "in": 0}, dict(zip(TYPES, [0, -1, -1, -1], strict=True))],
    )
    assert_same(NeighborSampler(fanouts).sample(g, seeds_of(g))[2], reference(fanouts).sample(g, seeds_of(g))[2])


@pytest.mark.parametrize("make", [plain, typed])
def test_outward_blocks_are_those_of_the_reversed_graph(make):
    g = make()
    ours = NeighborSampler([-1, -1], edge_dir="out").sample(g, seeds_of(g))[2]
    assert_same(ours, reference([-1, -1]).sample(dgl.reverse(g, copy_edata=True), seeds_of(g))[2])


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (plain, {}),
        (plain, {"exclude": "self"}),
        (plain, {"exclude": "reverse_id", "reverse_eids": torch.arange(240).flip(0)}),
        (typed, {"exclude": "reverse_types", "reverse_etypes": {"writes": "by", "by": "writes"}}),
    ],
)
def test_edge_prediction_excludes_what_dgl_does(make, arguments):
    g, edges = make(), SEEDS if make is plain else {"writes": SEEDS}
    ours, theirs = (
        load(g, edges, dataloading.as_edge_prediction_sampler(each([-1, -1]), **arguments))
        for each in (NeighborSampler, reference)
    )
    for mine, expected in zip(ours, theirs, strict=True):
        assert_same(mine[-1], expected[-1])


def test_a_subclass_can_replace_sample_blocks():
    class Halved(NeighborSampler):
        def sample_blocks(self, g, seed_nodes, exclude_eids=None):
            return super().sample_blocks(g, seed_nodes[::2], exclude_eids)

    g = plain()
    inputs, outputs, (block,) = Halved([2], prefetch_node_feats=["x"]).sample(g, SEEDS)
    assert torch.equal(outputs, SEEDS[::2]) and torch.equal(block.srcdata["x"], g.ndata["x"][inputs])


def test_exclusion_does_not_underfill():
    star = dgl.graph((torch.arange(1, 11), torch.zeros(10, dtype=torch.int64)))
    (block,) = NeighborSampler([4]).sample(star, torch.tensor([0]), torch.arange(6))[2]
    assert sorted(block.edata[dgl.EID].tolist()) == [6, 7, 8, 9]


def test_a_repeated_seed_has_its_own_edges():
    g, seeds = plain(), torch.tensor([7, 3, 7])
    (block,) = NeighborSampler([-1]).sample(g, seeds)[2]
    assert torch.equal(block.dstdata[dgl.NID], seeds) and torch.equal(block.in_degrees(), g.in_degrees(seeds))


def test_it_sees_another_graph_and_changes_to_one():
    sampler, g = NeighborSampler([-1], prob="w", prefetch_node_feats=["x"]), plain()

    def check(g):
        assert_same(sampler.sample(g, SEEDS)[2], reference([-1], prob="w").sample(g, SEEDS)[2])

    check(g)
    check(plain(1))
    g.add_edges([9, 10], [5, 5], {"w": torch.ones(2)})
    check(g)
    g.edata["w"][::2] = 0
    check(g)
    g.ndata["x"] += 1
    check(g)


@pytest.mark.parametrize("workers", [0, 2])
def test_manual_seed_repeats_epochs(workers):
    g = plain()

    def epochs(seed):
        torch.manual_seed(seed)
        loader = dataloading.DataLoader(g, SEEDS.repeat(2), NeighborSampler([2, 2]), batch_size=7, num_workers=workers)
        return [str(blocks[0].edata[dgl.EID]) for _ in range(2) for _, _, blocks in loader]

    assert epochs(0) == epochs(0) != epochs(1) and len(set(epochs(0))) == 4


def test_other_samplers_take_their_options():
    star = dgl.graph(([1, 2, 3], [0, 0, 0]))
    star.edata["w"] = torch.tensor([1.0, 6, 3])
    sampler = NeighborSampler([-1], prob="w", policy=tc.load_plugin(TOP_P)["top-p"], top_p=0.8)
    assert sorted(sampler.sample(star, torch.tensor([0]))[2][0].edata[dgl.EID].tolist()) == [1, 2]
    for keyword in ("policy", "sampler"):
        for block in NeighborSampler([2, 2], **{keyword: "labor"}).sample(plain(), SEEDS)[2]:
            assert (block.edata["sampler_weight"] > 0).all() and block.num_edges()


@pytest.mark.parametrize("make", [plain, narrow, typed])
@pytest.mark.parametrize("edge_dir", ["in", "out"])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_a_graph_may_be_limited_to_one_format(make, edge_dir, layout):
    g, limited = make(), make().formats(layout)
    blocks = NeighborSampler([-1, -1], edge_dir, prob="w").sample(limited, seeds_of(g))[2]
    turned = g if edge_dir == "in" else dgl.reverse(g, copy_edata=True)
    if edge_dir == "in" or g.is_homogeneous:
        assert_same(blocks, reference([-1, -1], prob="w").sample(turned, seeds_of(g))[2])
    else:
        assert_same(blocks, NeighborSampler([-1, -1], edge_dir, prob="w").sample(g, seeds_of(g))[2])
    assert limited.formats() == {"created": [layout], "not created": []}


def test_errors_are_in_the_callers_terms():
    g = plain()
    g.edata["debt"], g.edata["pair"] = -torch.ones(240), torch.ones(240, 2)
    for name, call in [
        ("`prob`", lambda: NeighborSampler([2], prob="debt").sample(g, SEEDS)),
        ("`prob`", lambda: NeighborSampler([2], prob="pair").sample(g, SEEDS)),
        ("`mask`", lambda: NeighborSampler([2], mask="absent").sample(g, SEEDS)),
        ("`fanouts`", lambda: NeighborSampler([2.5]).sample(g, SEEDS)),
        ("`replace`", lambda: NeighborSampler([2], replace=True, policy="labor")),
        ("seed_nodes", lambda: NeighborSampler([2]).sample(g, torch.tensor([60]))),
        ("seed_nodes", lambda: NeighborSampler([2]).sample(typed(), SEEDS)),
        ("exclude_eids", lambda: NeighborSampler([2]).sample(g, SEEDS, torch.tensor([240]))),
    ]:
        with pytest.raises(tc.Error, match=name):
            call()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("edge_dir", {"edge_dir": "both"}),
        ("mask", {"prob": "w", "mask": "keep"}),
        ("prob", {"prob": "mass"}),
        ("colour", {"colour": "red"}),
        ("threads", {"threads": 2}),
        ("sampler", {"sampler": "shadow"}),
        ("policy", {"policy": "saint"}),
        ("policy", {"policy": "labor", "sampler": "labor"}),
        ("fanouts", {"fanouts": [{"cites": 2}]}),
        ("fanouts", {"fanouts": 5}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, arguments):
    with pytest.raises(tc.Error, match=name):
        NeighborSampler(**{"fanouts": [2]} | arguments).sample(typed(), {"paper": SEEDS})


def test_the_policy_and_its_options_can_be_changed_later():
    g = dgl.graph((torch.arange(1, 5), torch.zeros(4, dtype=torch.int64)))
    g.edata["w"] = torch.tensor([0.7, 0.1, 0.1, 0.1])

    def edges(sampler):
        return sampler.sample(g, torch.tensor([0]))[2][0].num_edges()

    sampler = NeighborSampler([4], prob="w")
    assert edges(sampler) == 4
    sampler.policy = tc.load_plugin(TOP_P)["top-p"]
    sampler.top_p = 0.5
    assert edges(sampler) == 1
    with pytest.raises(tc.Error, match="blocks need the edges of each hop"):
        sampler.policy = "shadow"
    assert edges(sampler) == 1
    sampler.policy = "neighbor"
    assert edges(sampler) == 4


def highest_ids(hops):
    for hop in hops:
        hop.pick(torch.tensor(list(nodes)).topk(hop.take(len(nodes))).indices for nodes in hop.neighbors())


@pytest.mark.parametrize("workers", [0, 2])
def test_a_function_is_a_policy(workers):
    g = plain()
    sampler = pickle.loads(pickle.dumps(NeighborSampler([2], policy=highest_ids)))
    batches = list(dataloading.DataLoader(g, SEEDS, sampler, batch_size=1, num_workers=workers))
    assert sorted(seed.item() for _, seed, _ in batches) == sorted(SEEDS.tolist())
    for inputs, (seed,), (block,) in batches:
        assert sorted(inputs[block.edges()[0]].tolist()) == sorted(g.predecessors(seed).tolist())[-2:]


@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize("arguments", [{}, {"mask": "keep"}])
def test_the_full_sampler_is_dgls(make, arguments):
    g = make()
    theirs = dataloading.MultiLayerFullNeighborSampler(3, fused=False, **arguments)
    ours = MultiLayerFullNeighborSampler(3, **arguments)
    assert_same(ours.sample(g, seeds_of(g))[2], theirs.sample(g, seeds_of(g))[2])
    with pytest.raises(tc.Error, match="num_layers"):
        MultiLayerFullNeighborSampler(0)


@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize("in_place", [False, True])
def test_prob_may_change_at_each_step(make, in_place):
    g, sampler = make(), NeighborSampler([50, 50], prob="w")
    if make is typed:
        del g.edges["in"].data["w"]
    for _ in range(4):
        for key in g.canonical_etypes:
            data = g.edges[key].data
            weights = (torch.rand(g.num_edges(key)) - 0.4).relu()
            if "w" in data:
                data["w"] = data["w"].copy_(weights) if in_place else weights
        assert_same(sampler.sample(g, seeds_of(g))[2], reference([-1, -1], prob="w").sample(g, seeds_of(g))[2])


def most_liked(hops):
    likes = node_data("likes")
    for hop in hops:
        hop.pick(hop.lists.top_k(likes[hop.lists.neighbors], hop.fanout))


def test_a_granted_column_may_change_at_each_step():
    star = dgl.graph((torch.arange(1, 6), torch.zeros(5, dtype=torch.int64)))
    star.ndata["likes"] = torch.zeros(6)
    sampler = NeighborSampler([1], policy=most_liked, columns=["likes"])
    for step, node in enumerate([3, 1, 5]):
        star.ndata["likes"][node] = step + 1
        assert sampler.sample(star, torch.tensor([0]))[0].tolist() == [0, node]
