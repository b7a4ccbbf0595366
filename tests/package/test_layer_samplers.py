"""The standard samplers that draw layers of nodes, against exact probabilities and dense matrices."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy.stats import chisquare

import tensorcell as tc

NODES = 40
COPIES = 4000


@pytest.fixture(scope="module")
def edges():
    """Directed and unsorted, with parallel edges, self-loops, a hub, and a last node that has no edge."""
    pairs = np.random.default_rng(0).integers(NODES - 1, size=(2, 150))
    return np.concatenate([pairs, pairs[:, :10], [range(30), [0] * 30], [[3, 4], [3, 4]]], axis=1)


@pytest.fixture(scope="module")
def graph(edges):
    return tc.Graph.from_edges(*edges, num_nodes=NODES, edge_data={"t": np.arange(edges.shape[1])})


def successive(weights, size):
    """The probability of each set of `size` keys, drawn one after another in proportion to their weights."""
    sets = defaultdict(float)
    for order in itertools.permutations(weights, min(size, len(weights))):
        drawn = np.array([weights[key] for key in order])
        sets[frozenset(order)] += np.prod(drawn / (sum(weights.values()) - drawn.cumsum() + drawn))
    return sets


def assert_frequencies(outcomes, probabilities):
    counts = Counter(outcomes)
    assert set(counts) <= set(probabilities)
    expected = [counts.total() * p for p in probabilities.values()]
    assert chisquare([counts[key] for key in probabilities], expected).pvalue > 1e-4


def hops(batch):
    """For each hop, the places of its edges in the batch."""
    return np.split(np.arange(len(batch.edge)), np.cumsum(batch.num_sampled_edges)[:-1])


def assert_ladies(edges, visible, seeds, sizes, layers):
    """`layers` has the edge ids and the weights of each hop."""
    sources, targets = edges
    layer = np.unique(seeds)
    for size, (ids, weights) in zip(sizes, layers, strict=True):
        into = np.flatnonzero(visible & np.isin(targets, layer))
        adjacency = 1 / np.maximum(np.bincount(targets[into], minlength=NODES), 1)
        importance = np.bincount(sources[into], adjacency[targets[into]] ** 2, NODES)
        chosen = np.unique(sources[ids])
        assert len(chosen) == min(size % (NODES + 1), np.count_nonzero(importance))
        np.testing.assert_array_equal(np.sort(ids), into[np.isin(sources[into], chosen)])
        scale = 1 if size == -1 else importance.sum() / (size * importance[sources[ids]])
        np.testing.assert_allclose(weights, adjacency[targets[ids]] * scale, rtol=1e-6)
        layer = np.union1d(chosen, seeds)


@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize("sizes", [[5, 5, 5], [1, 30, 2], [-1, 3, -1], [39, 39]])
def test_ladies_has_all_edges_between_its_layers_with_their_weights(graph, edges, sizes, direction):
    seeds = [0, 3, 25, 39, 3]
    visible = np.arange(edges.shape[1]) % 7 > 0
    sampler = tc.Sampler(graph, "ladies", fanout=sizes, direction=direction)
    for seed in range(5):
        batch = sampler.sample(seeds, seed=seed, exclude=np.flatnonzero(~visible))
        layers = [(batch.edge[hop], batch.columns["weight"][hop]) for hop in hops(batch)]
        assert_ladies(edges if direction == "in" else edges[::-1], visible, seeds, sizes, layers)


def test_ladies_gives_each_seed_its_own_layers_from_its_past(graph, edges):
    seeds = [0, 0, 7, 39, 12]
    times = [1000, 170, 90, 50, -1]
    batch = tc.Sampler(graph, "ladies", fanout=[3, 4, 2], time="t").sample(seeds, seed_time=times, seed=0)
    for index, (seed, time) in enumerate(zip(seeds, times, strict=True)):
        own = [hop[batch.batch[batch.col[hop]] == index] for hop in hops(batch)]
        layers = [(batch.edge[hop], batch.columns["weight"][hop]) for hop in own]
        assert_ladies(edges, np.arange(edges.shape[1]) <= time, [seed], [3, 4, 2], layers)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_ladies_draws_by_importance_without_replacement(size):
    """The seeds 0 and 1 share neighbours. A large layer is completed by other means than a small one."""
    graph = tc.Graph.from_edges([2, 3, 3, 4, 5, 6, 2, 6], [0, 0, 0, 0, 0, 0, 1, 1])
    batch = tc.Sampler(graph, "ladies", fanout=[size]).sample(np.tile([0, 1], (COPIES, 1)), seed=0)
    drawn = batch.node[2 * COPIES :][np.argsort(batch.batch[2 * COPIES :], kind="stable")].reshape(COPIES, size)
    importance = {2: 1 / 36 + 1 / 4, 3: 2 / 36, 4: 1 / 36, 5: 1 / 36, 6: 1 / 36 + 1 / 4}
    assert_frequencies(map(frozenset, drawn.tolist()), successive(importance, size))


def test_ladies_finds_its_layer_in_lists_longer_than_a_page():
    """The ids are also further apart than 2^16."""
    leaves = np.arange(2, 140_000)
    graph = tc.Graph.from_edges(np.r_[leaves, leaves[::-1]], np.repeat([0, 1], len(leaves)))
    batch = tc.Sampler(graph, "ladies", fanout=[100]).sample([0, 1], seed=0)
    assert len(batch.node) == 102
    assert Counter(batch.row.tolist()) == dict.fromkeys(range(2, 102), 2)
    np.testing.assert_allclose(batch.columns["weight"], 1 / 100, rtol=1e-6)


@pytest.mark.parametrize("name", ["ladies", "fastgcn"])
def test_each_edge_type_has_a_layer_and_only_the_last_layers_are_expanded(name):
    rng = np.random.default_rng(0)
    types = {(a, "to", b): rng.integers(30, size=(2, 300)) for a, b in ["ab", "ba", "aa"]}
    graph = tc.Graph.from_typed_edges(types)
    batch = tc.Sampler(graph, name, fanout=[4] * 4).sample({"b": [1, 2]}, seed=0)
    layer = {"a": [], "b": [1, 2]}
    for hop in range(4):
        reached = {"a": [], "b": [1, 2]}
        for key, (sources, targets) in types.items():
            ids = np.split(batch.edge[key], np.cumsum(batch.num_sampled_edges[key]))[hop]
            assert len(set(sources[ids])) <= 4
            between = np.isin(sources, sources[ids]) & np.isin(targets, layer[key[2]])
            np.testing.assert_array_equal(np.sort(ids), np.flatnonzero(between))
            reached[key[0]] += sources[ids].tolist()
        assert reached["a"] or name == "fastgcn"
        layer = reached


@pytest.mark.parametrize("direction", ["in", "out"])
def test_fastgcn_has_all_edges_between_its_layers_with_their_weights(graph, edges, direction):
    sources, targets = edges if direction == "in" else edges[::-1]
    visible = np.arange(len(sources)) % 7 > 0
    share = np.bincount(sources[visible], minlength=NODES) / len(sources)
    layer = seeds = [0, 3, 25, 39, 3]
    sampler = tc.Sampler(graph, "fastgcn", fanout=[20, -1, 10], direction=direction)
    batch = sampler.sample(seeds, seed=0, exclude=np.flatnonzero(~visible))
    for size, hop in zip([20, -1, 10], hops(batch), strict=True):
        reached = sources[batch.edge[hop]]
        between = visible & np.isin(targets, layer) & (np.isin(sources, reached) | (size == -1))
        np.testing.assert_array_equal(np.sort(batch.edge[hop]), np.flatnonzero(between))
        expected = 1 if size == -1 else 1 / (size * share[reached])
        np.testing.assert_allclose(batch.columns["weight"][hop], expected, rtol=1e-6)
        assert len(hop)
        layer = np.union1d(reached, seeds)


def test_fastgcn_draws_by_out_degree(graph, edges):
    batch = tc.Sampler(graph, "fastgcn", fanout=[20_000]).sample(np.arange(NODES), seed=0)
    draws = dict(zip(batch.node[batch.row].tolist(), batch.columns["draws"].astype(int).tolist(), strict=True))
    assert sum(draws.values()) == 20_000
    assert_frequencies(draws, {node: count / edges.shape[1] for node, count in Counter(edges[0].tolist()).items()})


def test_fastgcn_refuses_what_needs_a_layer_for_each_seed(graph):
    with pytest.raises(tc.Error, match="neither `time` nor `disjoint`"):
        tc.Sampler(graph, "fastgcn", fanout=[3], disjoint=True).sample([0])
    with pytest.raises(tc.Error, match="neither `time` nor `disjoint`"):
        tc.Sampler(graph, "fastgcn", fanout=[3], time="t").sample([0], seed_time=[5])


@pytest.mark.parametrize("name", ["ladies", "fastgcn", "hgt"])
@pytest.mark.parametrize("seeds", [[], [1]])
def test_a_graph_without_edges_gives_the_seeds(name, seeds):
    batch = tc.Sampler(tc.Graph.from_edges([], [], num_nodes=3), name, fanout=[2, -1]).sample(seeds)
    assert (batch.node.tolist(), batch.edge.tolist()) == (seeds, [])


HGT_EDGES = {
    ("author", "writes", "paper"): ([0, 0, 1, 2, 3], [0, 0, 0, 1, 2]),
    ("paper", "cites", "paper"): ([1, 2, 2, 0, 3], [0, 0, 1, 0, 2]),
    ("paper", "by", "author"): ([3, 1, 2], [0, 0, 1]),
}


def hgt_batches(sizes, batch, layer, budgets):
    """The probability of each set of nodes, by algorithm 1 of the paper. A node is its type and its id."""
    if not sizes:
        return {batch: 1.0}
    budgets = Counter(budgets)
    for (source_type, _, target_type), (sources, targets) in HGT_EDGES.items():
        for source, target in zip(sources, targets, strict=True):
            if (target_type, target) in layer:
                budgets[source_type, source] += 1 / targets.count(target)
    by_type = [
        successive({node: value**2 for node, value in budgets.items() if node[0] == of and node not in batch}, size)
        for of, size in sizes[0].items()
    ]
    batches = defaultdict(float)
    for (first, p), (second, q) in itertools.product(*(sets.items() for sets in by_type)):
        for nodes, r in hgt_batches(sizes[1:], batch | first | second, first | second, budgets).items():
            batches[nodes] += p * q * r
    return batches


@pytest.mark.parametrize("seed", [("paper", 0), ("author", 0)])
@pytest.mark.parametrize(("authors", "papers"), [([1, 1], [1, 1]), ([0, 2], [1, 0]), ([1, 1], [-1, 0])])
def test_hgt_draws_by_squared_budgets(seed, authors, papers):
    fanout = {key: authors if key[0] == "author" else papers for key in HGT_EDGES}
    sampler = tc.Sampler(tc.Graph.from_typed_edges(HGT_EDGES), "hgt", fanout=fanout, disjoint=True)
    batch = sampler.sample({seed[0]: [seed[1]] * COPIES}, seed=0)
    subgraphs = [set() for _ in range(COPIES)]
    for of, nodes in batch.node.items():
        for node, owner in zip(nodes.tolist(), batch.batch[of].tolist(), strict=True):
            subgraphs[owner].add((of, node))
    sizes = [{"author": a % 100, "paper": p % 100} for a, p in zip(authors, papers, strict=True)]
    expected = hgt_batches(sizes, frozenset([seed]), {seed}, {})
    if len(expected) > 1:
        assert_frequencies(map(frozenset, subgraphs), expected)
    assert set(map(frozenset, subgraphs)) == set(expected)
    for key, ends in HGT_EDGES.items():
        inside = [sum({(key[0], u), (key[2], v)} <= nodes for nodes in subgraphs) for u, v in zip(*ends, strict=True)]
        assert np.bincount(batch.edge[key], minlength=len(inside)).tolist() == inside


def test_hgt_reads_a_random_part_of_a_long_list():
    """Three of six leaves join. The edges come from three leaves that are drawn afresh."""
    graph = tc.Graph.from_edges(range(1, 7), [0] * 6)
    batch = tc.Sampler(graph, "hgt", fanout=[5], max_neighbors=3, disjoint=True).sample([0] * COPIES, seed=0)
    leaves = map(frozenset, batch.node[COPIES:].reshape(COPIES, 3).tolist())
    assert_frequencies(leaves, successive(dict.fromkeys(range(1, 7), 1), 3))
    counts = np.bincount(batch.col, minlength=COPIES).tolist()
    assert_frequencies(counts, {0: 1 / 20, 1: 9 / 20, 2: 9 / 20, 3: 1 / 20})


def test_hgt_sees_neither_excluded_nor_later_edges(graph, edges):
    visible = (np.arange(edges.shape[1]) % 3 > 0) & (np.arange(edges.shape[1]) <= 120)
    sampler = tc.Sampler(graph, "hgt", fanout=[-1, -1], time="t")
    batch = sampler.sample([7], seed_time=[120], exclude=np.arange(0, edges.shape[1], 3))
    nodes = [7]
    for _ in range(2):
        nodes = np.union1d(nodes, edges[0, visible & np.isin(edges[1], nodes)])
    np.testing.assert_array_equal(np.sort(batch.node), nodes)
    np.testing.assert_array_equal(np.sort(batch.edge), np.flatnonzero(visible & np.isin(edges, nodes).all(0)))
    assert len(nodes) > 3
