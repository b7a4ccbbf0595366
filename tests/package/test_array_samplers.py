"""What a sampler reads and answers as arrays, against the edge list itself."""

import numpy as np
import pytest

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell_sdk import arrays as xp, sampler

NODES = 30
EDGES = 6000
RNG = np.random.default_rng(0)
SOURCES, TARGETS = RNG.integers(NODES - 1, size=(2, EDGES))
TIMES = 2**60 + RNG.permutation(EDGES)
WEIGHTS = RNG.random(EDGES, np.float32)
FEATURES = RNG.random((NODES, 3, 2), np.float32)
GRAPH = tc.Graph.from_edges(
    SOURCES,
    TARGETS,
    num_nodes=NODES,
    edge_data={"t": TIMES, "w": WEIGHTS, "id": np.arange(EDGES)},
    node_data={"x": FEATURES},
)
# 0 <- 1 <- 3 <- 5, and 0 <- 2 <- 4 <- 6.
TREE = tc.Graph.from_edges([1, 2, 3, 4, 5, 6], [0, 0, 1, 2, 3, 4])


def sample(body, seeds=(0, 1), graph=GRAPH, fanout=(-1,), request=None, **settings):
    """Runs `body(hop)` for each hop."""

    @sampler
    def probe(hops):
        for hop in hops:
            body(hop)

    return tc.Sampler(graph, probe, fanout=list(fanout), **settings).sample(list(seeds), **request or {})


def every_edge(hop):
    hop.pick(hop.lists.sample(None))


def pairs(batch):
    return sorted(map(tuple, batch.node[batch.edge_index].T.tolist()))


@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize("has_time", [False, True])
def test_the_lists_hold_the_edges_that_a_seed_may_see(direction, has_time):
    seeds = np.arange(NODES)[::-1]
    seed_times = RNG.choice(TIMES, NODES)
    excluded = np.arange(0, EDGES, 7)
    own, other = (TARGETS, SOURCES) if direction == "in" else (SOURCES, TARGETS)

    def check(hop):
        lists = hop.lists
        ids, entries = np.asarray(lists.values("id")), np.asarray(lists.entries)
        assert lists.nodes.tolist() == seeds.tolist()
        assert lists.seeds.tolist() == list(range(NODES)) if has_time else lists.seeds is None
        for entry, node in enumerate(seeds):
            visible = (own == node) & (seed_times[entry] >= TIMES if has_time else True)
            assert sorted(ids[entries == entry]) == np.setdiff1d(visible.nonzero(), excluded).tolist()
        np.testing.assert_array_equal(lists.neighbors, other[ids])
        np.testing.assert_array_equal(lists.values("w"), WEIGHTS[ids])
        np.testing.assert_array_equal(lists.values("t"), TIMES[ids])
        some = RNG.integers(-1, len(ids), (50, 40))
        np.testing.assert_array_equal(lists.neighbors_at(some), np.where(some < 0, -1, other[ids[some]]))
        hop.pick(lists.values("w") > 0.5, w=lists.values("w"))

    request = {"exclude": excluded} | ({"seed_time": seed_times} if has_time else {})
    settings = {"direction": direction, "columns": ["id", "w", "t"], "time": "t" if has_time else None}
    batch = sample(check, seeds, request=request, **settings)
    assert len(batch.edge) > EDGES // 10 and (WEIGHTS[batch.edge] > 0.5).all()
    np.testing.assert_array_equal(batch.columns["w"], WEIGHTS[batch.edge])


def test_edges_may_be_picked_in_any_order_and_keep_their_columns():
    wanted = []

    def shuffled(hop):
        edges = RNG.integers(-1, int(hop.lists.degrees.sum()), 500)
        edges[::9] = -1
        ids = hop.lists.values("id")[edges]
        wanted.extend(np.asarray(ids)[edges >= 0])
        hop.pick(edges, id=ids, one=1)

    batch = sample(shuffled, [4, 29, 2], columns=["id"])
    assert sorted(batch.edge) == sorted(wanted)
    np.testing.assert_array_equal(batch.node[batch.edge_index], [SOURCES[batch.edge], TARGETS[batch.edge]])
    np.testing.assert_array_equal([batch.columns["id"], batch.columns["one"]], [batch.edge, np.ones(len(wanted))])


def test_the_lists_of_other_nodes_stay_readable_side_by_side():
    def check(hop):
        [edges] = sdk.edge_types()
        first, second = edges.lists([3, -1]), edges.lists([5], outgoing=True)
        assert first.degrees.tolist() == [(TARGETS == 3).sum(), 0]
        assert sorted(first.neighbors) == sorted(SOURCES[TARGETS == 3])
        assert sorted(second.neighbors) == sorted(TARGETS[SOURCES == 5])
        assert first.nodes.tolist() == [3, -1]

        found = edges.has_edges(xp.arange(-1, NODES)[:, None], xp.asarray([0, NODES - 1]))
        assert found.tolist() == [[u in SOURCES[TARGETS == 0], False] for u in range(-1, NODES)]
        assert sorted(zip(*edges.endpoints(xp.arange(EDGES)), strict=True)) == sorted(
            zip(SOURCES, TARGETS, strict=True)
        )
        np.testing.assert_array_equal(sdk.node_data("x")[first.neighbors], FEATURES[np.asarray(first.neighbors)])

    sample(check, columns=["x"])


def test_a_subgraph_sampler_answers_with_arrays():
    @sampler(kind="subgraph")
    def ring(seeds):
        nodes = sdk.add_nodes(sdk.edge_types()[0].lists(sdk.seed_nodes()).neighbors)
        sdk.add_column("double", 2 * nodes, node_type=0)

    batch = tc.Sampler(TREE, ring).sample([0])
    assert (pairs(batch), batch.node_columns["double"].tolist()) == ([(1, 0), (2, 0)], [0, 2, 4])


@pytest.mark.parametrize(
    ("chosen", "frontier", "expected"),
    [
        ([[2, -1, 2]], "new", [(1, 0), (2, 0), (4, 2), (6, 4)]),
        ([[0, 1], [3]], "all", [(1, 0), (1, 0), (2, 0), (2, 0), (3, 1), (5, 3)]),
        ([[]], "all", [(1, 0), (2, 0)]),
    ],
)
def test_a_sampler_chooses_its_next_frontier(chosen, frontier, expected):
    def narrow(hop):
        every_edge(hop)
        if hop.index < len(chosen):
            hop.next_frontier(chosen[hop.index])

    assert pairs(sample(narrow, [0], TREE, [-1] * 3, frontier=frontier)) == expected


def test_the_next_frontier_has_each_copy_of_a_seed_and_keeps_subgraphs_apart():
    seen = []

    def back_to_the_seed(hop):
        seen.append(hop.lists.nodes.tolist())
        hop.next_frontier([0])

    sample(back_to_the_seed, [0, 1, 0], TREE, [-1] * 2, frontier="all", merge_seeds=False)
    assert seen == [[0, 1, 0], [0, 0]]

    def one_branch_each(hop):
        every_edge(hop)
        if hop.index == 0:
            hop.next_frontier([1, 2], seeds=[0, 1])

    batch = sample(one_branch_each, [0, 0], TREE, [-1] * 2, disjoint=True)
    assert list(zip(batch.node[-2:], batch.batch[-2:], strict=True)) == [(3, 0), (4, 1)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda hop: hop.pick(xp.asarray([2])), "edge index 2 is out of range; the lists have 2 edges"),
        (lambda hop: hop.pick(xp.asarray([-2])), "edge index -2 is out of range"),
        (lambda hop: hop.pick(xp.asarray([0.5])), "must be integers, not f64"),
        (lambda hop: hop.pick(xp.asarray([True])), r"the mask has shape \[1\], but the lists have 2 edges"),
        (lambda hop: hop.pick(xp.asarray([0]), w=xp.ones(2)), r"column `w` has shape \[2\]"),
        (lambda hop: [every_edge(hop), every_edge(hop)], "picked already"),
        (lambda hop: hop.pick(xp.asarray([0, 1]), w=xp.asarray(1).astype(xp.int4)), "elements of type i4"),
        (lambda hop: hop.pick(xp.asarray([True, False]), w=xp.ones(2).astype(xp.int4)), "elements of type i4"),
        (lambda hop: sdk.edge_types()[0].has_edges(xp.arange(3), xp.asarray(1).astype(xp.int4)), "elements of type i4"),
        (lambda hop: hop.next_frontier([5]), "node 5 is not in the batch"),
        (lambda hop: hop.next_frontier([0]), 'frontier must be "all"'),
        (lambda hop: hop.next_frontier([7]), "node 7 is out of range"),
        (lambda hop: sdk.edge_types()[0].lists([2**32]), "4294967296 among the nodes is out of range"),
        (lambda hop: sdk.node_data("x"), "column `x` was not granted"),
    ],
)
def test_a_wrong_answer_is_refused(body, message):
    with pytest.raises(tc.PluginError, match=message):
        sample(body, [0], TREE)


def test_the_lists_of_an_earlier_hop_raise():
    hops = []

    def keep(hop):
        hops.append(hop.lists)
        every_edge(hop)
        hops[0].neighbors_at([0])

    with pytest.raises(RuntimeError, match="this hop has ended"):
        sample(keep, [0], TREE, [-1, -1])


def test_an_array_from_an_earlier_batch_is_refused():
    kept = []
    sample(lambda hop: kept.append(xp.arange(3)))
    with pytest.raises(tc.PluginError, match="from an earlier call"):
        sample(lambda hop: (xp.arange(3) + kept[0]).tolist())


def test_usual_mistakes_are_named():
    with pytest.raises(ValueError, match="one axis, not of shape"):
        sample(lambda hop: hop.pick(xp.zeros((2, 1), int)))
    with pytest.raises(tc.PluginError, match="`seeds` must give the index of the seed"):
        sample(lambda hop: sdk.edge_types()[0].lists([0]), disjoint=True)
    with pytest.raises(TypeError, match="an array, or a list for each entry"):
        sample(lambda hop: hop.pick([0, 1]))
    with pytest.raises(ValueError, match="if the caller named none"):
        sample(lambda hop: hop.lists.values(sdk.time_column()))
    with pytest.raises(TypeError, match="must answer with"):
        tc.Sampler(TREE, lambda hops: next(hops).lists.sample(1), fanout=[1]).sample([0])
    with pytest.raises(AttributeError, match="for hop in hops"):
        tc.Sampler(TREE, lambda hop: hop.pick([]), fanout=[1]).sample([0])


def test_an_option_may_have_the_name_of_an_argument():
    seen = []
    tc.Sampler(
        TREE, lambda hops, threads=1, k=1: seen.append((threads, k)), fanout=[1], options={"threads": 7}, k=2
    ).sample([0])
    assert seen == [(7, 2)]
