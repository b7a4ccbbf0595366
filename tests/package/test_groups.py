"""Groups of seeds, edges hidden from single seeds, and batches sorted by seed, against the edge list itself."""

from itertools import pairwise

import numpy as np
import pytest

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell_sdk import arrays as xp, sampler

NODES = 25
EDGES = 260
RNG = np.random.default_rng(0)
SOURCES, TARGETS = RNG.integers(NODES, size=(2, EDGES))
TIMES = RNG.integers(100, size=EDGES)
X = RNG.random((NODES, 3))
GRAPH = tc.Graph.from_edges(
    SOURCES,
    TARGETS,
    NODES,
    edge_data={"t": TIMES, "w": RNG.random(EDGES) + 0.1},
    node_data={"part": np.arange(NODES) % 4},
)
# Linked pairs, pairs that may not be, and a node with itself.
PAIRS = np.concatenate([np.stack([SOURCES, TARGETS], 1)[:8], RNG.integers(NODES, size=(8, 2)), [[3, 3]]])


def links(pair):
    return ((pair[0] == SOURCES) & (pair[1] == TARGETS)) | ((pair[1] == SOURCES) & (pair[0] == TARGETS))


def edges_of(batch, seed):
    assert np.array_equal(batch.batch[batch.row], batch.batch[batch.col])
    assert np.array_equal(batch.node[batch.edge_index], [SOURCES[batch.edge], TARGETS[batch.edge]])
    return set(batch.edge[batch.batch[batch.col] == seed].tolist())


@pytest.mark.parametrize("order", ["hop", "seed"])
@pytest.mark.parametrize("induced", [False, True])
@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize(
    "hidden", ["nothing", "links", "shared", "own", "time", "links shared", "links own time", "links shared time"]
)
def test_each_pair_gets_the_edges_that_it_may_see(hidden, direction, induced, order):
    own, other = (TARGETS, SOURCES) if direction == "in" else (SOURCES, TARGETS)
    visible = np.ones((len(PAIRS), EDGES), bool)
    settings, request = {"direction": direction, "induced": induced, "sort_by_seed": order == "seed"}, {}
    if "links" in hidden:
        settings["exclude_links"] = True
        visible &= ~np.array([links(pair) for pair in PAIRS])
    if "shared" in hidden:
        request["exclude"] = np.arange(0, EDGES, 3)
        visible[:, ::3] = False
    if "own" in hidden:
        request["exclude"] = np.random.default_rng(1).integers(-1, EDGES, (len(PAIRS), 90))
        visible &= ~np.array([np.isin(np.arange(EDGES), row) for row in request["exclude"]])
    if "time" in hidden:
        settings["time"], request["seed_time"] = "t", np.arange(len(PAIRS)) * 6
        visible &= request["seed_time"][:, None] >= TIMES

    batch = tc.Sampler(GRAPH, fanout=[-1], node_features={"x": X}, **settings).sample(PAIRS, **request)
    assert np.array_equal(batch.node[batch.seeds], PAIRS)
    assert np.array_equal(batch.node_features["x"], X[batch.node])
    for seed, pair in enumerate(PAIRS):
        expected = visible[seed] & np.isin(own, pair)
        nodes = {*pair, *other[expected]}
        assert set(batch.node[batch.batch == seed]) == nodes
        if induced:
            expected = visible[seed] & np.isin(SOURCES, list(nodes)) & np.isin(TARGETS, list(nodes))
        assert edges_of(batch, seed) == set(np.flatnonzero(expected))
    if order == "seed":
        seeds = np.arange(len(PAIRS))
        assert np.array_equal(batch.batch, seeds.repeat(batch.num_sampled_nodes))
        assert np.array_equal(batch.batch[batch.col], seeds.repeat(batch.num_sampled_edges))


@pytest.mark.parametrize("name", ["neighbor", "labor"])
def test_sorting_by_seed_moves_the_columns_along(name):
    def rows(sort):
        drawer = tc.Sampler(GRAPH, name, fanout=[3, 2], weight="w", disjoint=True, sort_by_seed=sort)
        batch = drawer.sample([5, 1, 5], seed=0)
        return sorted(zip(batch.batch[batch.col], batch.edge, *batch.columns.values(), strict=True))

    assert rows(True) == rows(False)
    empty = tc.Sampler(GRAPH, name, fanout=[3], sort_by_seed=True).sample([])
    assert empty.num_sampled_nodes == empty.num_sampled_edges == []


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_walk_avoids_the_edges_of_its_own_row(weight):
    seeds = np.arange(NODES).repeat(4)
    hidden = np.random.default_rng(2).random((len(seeds), EDGES)) < 0.7
    exclude = np.where(hidden, np.arange(EDGES), -1)
    walks = tc.Sampler(GRAPH, "walk", length=6, weight=weight).sample(seeds, exclude=exclude, seed=0).nodes
    for walk, row in zip(walks, hidden, strict=True):
        allowed = set(zip(SOURCES[~row], TARGETS[~row], strict=True))
        assert {step for step in pairwise(walk) if step[1] >= 0} <= allowed


@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2}])
def test_an_epoch_keeps_each_group_with_its_time_and_its_edges(ranks):
    times = np.arange(len(PAIRS)) * 6
    exclude = np.random.default_rng(1).integers(-1, EDGES, (len(PAIRS), 90))
    drawer = tc.Sampler(GRAPH, fanout=[-1], time="t")
    for batch in drawer.batches(PAIRS, 5, shuffle=True, seed=0, seed_time=times, exclude=exclude, **ranks):
        at = batch.positions
        alone = drawer.sample(PAIRS[at], seed_time=times[at], exclude=exclude[at])
        assert np.array_equal(batch.node[batch.seeds], PAIRS[at]) and np.array_equal(batch.edge, alone.edge)


def test_a_group_can_have_nodes_of_several_types():
    buys, bought = ("user", "buys", "item"), ("item", "bought", "user")
    users, items = [0, 0, 1, 1], [0, 1, 1, 2]
    graph = tc.Graph.from_typed_edges({buys: (users, items), bought: (items, users)})
    batch = tc.Sampler(graph, fanout=[-1], exclude_links=True).sample({("user", "item"): [[0, 1], [1, 2]]})
    assert batch.node["user"][batch.seeds["user"]].tolist() == [[0], [1]]
    assert (batch.edge[buys].tolist(), batch.batch["item"][batch.col[buys]].tolist()) == ([2], [0])
    with pytest.raises(tc.Error, match='groups of seeds must begin with a node of type "user"'):
        tc.Sampler(graph, "negative").sample({("item", "user"): [[2, 0]]})
    assert (batch.edge[bought].tolist(), batch.batch["user"][batch.col[bought]].tolist()) == ([0, 2], [0, 1])


def test_a_sampler_reads_the_induced_edges_and_gives_them_columns():
    @sampler(kind="subgraph", exclude_links=True)
    def parts(pairs: xp.Array):
        assert (sdk.group_size(), sdk.granted_columns()) == (2, ["part"])
        for seed, pair in enumerate(pairs.tolist()):
            nodes = sdk.add_nodes(sdk.nodes_with("part", [pair[0] % 4, 77]), seeds=seed)
        sources, targets = sdk.edge_types()[0].induce()
        sdk.add_column("ends", nodes[sources] * 100 + nodes[targets])
        sdk.add_column("seed", sdk.node_seeds(), node_type=0)

    batch = tc.Sampler(GRAPH, parts, columns=["part"], sort_by_seed=True).sample(PAIRS)
    assert np.array_equal(batch.columns["ends"], SOURCES[batch.edge] * 100 + TARGETS[batch.edge])
    assert np.array_equal(batch.node_columns["seed"], batch.batch)
    for seed, pair in enumerate(PAIRS):
        nodes = [*pair, *range(pair[0] % 4, NODES, 4)]
        expected = np.isin(SOURCES, nodes) & np.isin(TARGETS, nodes) & ~links(pair)
        assert edges_of(batch, seed) == set(np.flatnonzero(expected))


def test_no_query_finds_an_edge_that_is_hidden_from_its_seed():
    @sampler(kind="table", exclude_links=True)
    def probe(pairs: xp.Array):
        graph, seeds = sdk.edge_types()[0], xp.arange(len(pairs))
        sdk.add_rows(1, pairs[:, :1])
        assert not graph.has_edges(pairs[:, 0], pairs[:, 1], seeds).any()
        assert graph.has_edges(pairs[:, 0], pairs[:, 1], seeds[::-1]).all()
        graph.endpoints(seeds)

    with pytest.raises(tc.Error, match="edges cannot be read by number when each seed excludes its own"):
        tc.Sampler(GRAPH, probe).sample(PAIRS[:2])


def test_no_node_is_added_to_an_induced_subgraph():
    @sampler(kind="subgraph")
    def late(seeds):
        sdk.edge_types()[0].induce()
        sdk.add_nodes([1])

    with pytest.raises(tc.Error, match="no node can be added once edges have been induced"):
        tc.Sampler(GRAPH, late).sample([0])


@pytest.mark.parametrize(
    ("settings", "seeds", "request_", "message"),
    [
        ({}, [[1], [2]], {}, "seeds must have one axis, or rows of two or more nodes"),
        ({}, [[[1, 2]]], {}, "seeds must have one axis or two"),
        ({}, [[1, NODES]], {}, f"id {NODES}, at index 1, is out of range"),
        ({}, [[1, 2]], {"exclude": [[0], [1]]}, "a row for each of 1 seeds"),
        ({}, [[1, 2]], {"exclude": [[-2]]}, "exclude: id -2"),
        ({"time": "t"}, [[1, 2]], {}, "groups of seeds need one seed_time"),
        ({"time": "t"}, [[1, 2]], {"seed_time": [1, 2]}, "there are 1 seeds but 2 times"),
        ({"exclude_links": True}, [1, 2], {}, "seeds must be pairs or groups"),
        ({"exclude_links": True}, np.zeros((2, 65), int), {}, r"pairs have the shape \[batch, 2\]"),
    ],
)
def test_mistakes_are_named(settings, seeds, request_, message):
    with pytest.raises(tc.Error, match=message):
        tc.Sampler(GRAPH, fanout=[1], **settings).sample(seeds, **request_)
