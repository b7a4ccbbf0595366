"""`ppr`, `seal`, `cluster` and the norms of `saint`, against dense matrices, SciPy and enumerated draws."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import tensorcell as tc
import tensorcell_sdk as sdk

NODES = 60


@pytest.fixture(scope="module")
def edges():
    """Directed and unsorted, with parallel and reverse edges, self-loops, a hub, and a last node without edges."""
    pairs = np.random.default_rng(0).integers(NODES - 1, size=(2, 150))
    return np.concatenate([pairs, pairs[:, :10], pairs[::-1, 5:30], [range(30), [0] * 30], [[3, 4], [3, 4]]], axis=1)


@pytest.fixture(scope="module")
def graph(edges):
    parts = {"part": np.arange(NODES) % 7 - 1, "share": np.ones(NODES)}
    return tc.Graph.from_edges(*edges, num_nodes=NODES, edge_data={"t": np.arange(edges.shape[1])}, node_data=parts)


def matrix(sources, targets, nodes=NODES):
    counts = np.zeros((nodes, nodes))
    np.add.at(counts, (sources, targets), 1)
    return counts


def pushed(counts, seed, alpha, eps):
    """Forward push along the rows of a matrix."""
    degrees = np.maximum(counts.sum(1), 1)
    residuals = np.eye(NODES)[seed]
    scores = np.zeros(NODES)
    while (amounts := residuals * (residuals >= eps * degrees)).any():
        scores += alpha * amounts
        residuals += (1 - alpha) * (amounts / degrees) @ counts - amounts
    return scores


def assert_top(nodes, scores, expected):
    best = np.sort(expected)[::-1][: len(nodes)]
    np.testing.assert_allclose(scores, best, rtol=1e-6)
    np.testing.assert_array_equal(nodes == -1, best == 0)
    np.testing.assert_allclose(expected[nodes[best > 0]], best[best > 0], rtol=1e-6)
    ranks = list(zip(-scores[best > 0], nodes[best > 0], strict=True))
    assert ranks == sorted(set(ranks))


@pytest.mark.parametrize(("k", "alpha", "eps"), [(8, 0.15, 1e-4), (NODES, 0.3, 1.1e-2), (3, 1.0, 1e-4), (2, 0.2, 2.0)])
@pytest.mark.parametrize("follow", ["in", "out"])
def test_ppr_is_forward_push(graph, edges, k, alpha, eps, follow):
    seeds = [*range(NODES), 0]
    batch = tc.Sampler(graph, "ppr", k=k, alpha=alpha, eps=eps, follow=follow).sample(seeds)
    counts = matrix(*edges) if follow == "out" else matrix(*edges).T
    for seed, nodes, scores in zip(seeds, batch.nodes, batch.columns["score"], strict=True):
        assert_top(nodes, scores, pushed(counts, seed, alpha, eps))


def test_ppr_converges_to_pagerank(graph, edges):
    batch = tc.Sampler(graph, "ppr", k=5, alpha=0.2, eps=1e-12, follow="out").sample([1, 2])
    steps = matrix(*edges) / np.maximum(np.bincount(edges[0], minlength=NODES), 1)[:, None]
    exact = 0.2 * np.linalg.inv(np.eye(NODES) - 0.8 * steps)
    for seed, nodes, scores in zip([1, 2], batch.nodes, batch.columns["score"], strict=True):
        assert_top(nodes, scores, exact[seed])


@pytest.mark.parametrize("name", ["ppr", "walk", "pinsage", "negative", "saint"])
@pytest.mark.parametrize("pairs", [0, 2])
def test_samplers_of_single_seeds_refuse_pairs(graph, name, pairs):
    with pytest.raises(tc.Error, match="must be single nodes"):
        tc.Sampler(graph, name).sample(np.arange(2 * pairs).reshape(pairs, 2))


def test_ppr_sees_neither_excluded_nor_later_edges(graph, edges):
    ids = np.arange(edges.shape[1])
    batch = tc.Sampler(graph, "ppr", k=10, time="t").sample([0, 0], seed_time=[200, 100], exclude=ids[::5])
    for time, nodes, scores in zip([200, 100], batch.nodes, batch.columns["score"], strict=True):
        assert_top(nodes, scores, pushed(matrix(*edges[:, (ids <= time) & (ids % 5 > 0)]).T, 0, 0.15, 1e-4))


def enclosing(edges, visible, pair, hops):
    """The nodes, the edge ids and the labels of a pair's subgraph."""
    visible = visible & ~(np.isin(edges, pair).all(0) & (edges[0] != edges[1]))
    nodes = np.array(pair)
    for _ in range(hops):
        nodes = np.r_[nodes, np.setdiff1d(edges[0, visible & np.isin(edges[1], nodes)], nodes)]
    ids = np.flatnonzero(visible & np.isin(edges, nodes).all(0))
    distances = []
    for start, other in (pair, pair[::-1]):
        counts = matrix(*edges[:, ids[(edges[:, ids] != other).all(0)]])
        distances.append(shortest_path(counts, directed=False, unweighted=True, indices=start)[nodes])
    with np.errstate(invalid="ignore"):
        half, odd = np.divmod(sum(distances), 2)
        labels = np.nan_to_num(1 + np.minimum(*distances) + half * (half + odd - 1))
    labels[:2] = 1
    return nodes, ids, labels


@pytest.mark.parametrize("hops", [0, 1, 2, 30])
@pytest.mark.parametrize("timed", [False, True])
def test_seal_gives_each_pair_its_subgraph_and_labels(graph, edges, hops, timed):
    pairs = [pair for pair in edges.T[:12].tolist() if pair[0] != pair[1]] + [[3, 4], [0, 59], [40, 41], [40, 41]]
    ids = np.arange(edges.shape[1])
    times = np.linspace(60, 220, len(pairs)).astype(int) if timed else np.full(len(pairs), len(ids))
    sampler = tc.Sampler(graph, "seal", hops=hops, time="t" if timed else None)
    batch = sampler.sample(np.array(pairs), seed_time=times if timed else None, exclude=ids[::9])
    for index, pair in enumerate(pairs):
        nodes, inside, labels = enclosing(edges, (ids <= times[index]) & (ids % 9 > 0), pair, hops)
        np.testing.assert_array_equal(batch.node[batch.batch == index], nodes)
        np.testing.assert_array_equal(np.sort(batch.edge[batch.batch[batch.col] == index]), inside)
        np.testing.assert_array_equal(batch.node_columns["label"][batch.batch == index], labels)


def test_seal_measures_distances_across_types():
    users, items = np.random.default_rng(0).integers(NODES // 2, size=(2, 90))
    graph = tc.Graph.from_typed_edges(
        {("user", "likes", "item"): (users, items), ("item", "liked", "user"): (items, users)},
        num_nodes={"user": NODES // 2, "item": NODES // 2},
    )
    batch = tc.Sampler(graph, "seal", hops=2).sample({("user", "item"): np.stack([users, items], 1)[:8]})
    firsts = {"user": 0, "item": NODES // 2}
    joined = np.array([np.r_[users, items + NODES // 2], np.r_[items + NODES // 2, users]])
    for index in range(8):
        nodes, _, labels = enclosing(joined, np.ones(180, bool), joined[:, index].tolist(), 2)
        found = {}
        for of, first in firsts.items():
            own = batch.batch[of] == index
            found.update(zip(batch.node[of][own] + first, batch.node_columns[of]["label"][own], strict=True))
        assert found == dict(zip(nodes, labels, strict=True))


def test_seal_takes_a_node_that_is_paired_with_itself():
    batch = tc.Sampler(tc.Graph.from_edges([0, 1, 1, 2], [1, 0, 2, 1]), "seal", hops=2).sample(np.array([[0, 0]]))
    assert (batch.node.tolist(), batch.node_columns["label"].tolist()) == ([0, 0, 1, 2], [1, 1, 2, 5])


def test_seal_limits_a_hop_to_a_uniform_subset():
    graph = tc.Graph.from_edges([2, 3, 3, 4, 5, 6], [0, 0, 0, 0, 1, 1])
    batch = tc.Sampler(graph, "seal", max_nodes_per_hop=2).sample(np.tile([0, 1], (2000, 1)), seed=0)
    subsets, counts = np.unique(batch.node[4000:].reshape(2000, 2), axis=0, return_counts=True)
    assert len(subsets) == 10
    assert np.abs(counts - 200).max() < 5 * np.sqrt(200 * 0.9)


@pytest.mark.parametrize("seeds", [[], [9], [15, 0, 8, 15, 59]])
def test_cluster_has_the_parts_of_its_seeds(graph, edges, seeds):
    batch = tc.Sampler(graph, "cluster", columns=["part"]).sample(seeds, exclude=[0, 1, 2])
    nodes = list(dict.fromkeys(seeds + [node for seed in seeds for node in range(seed % 7, NODES, 7)]))
    assert batch.node.tolist() == nodes
    assert sorted(batch.edge) == [edge for edge in np.flatnonzero(np.isin(edges, nodes).all(0)) if edge > 2]


def test_cluster_keeps_seeds_apart(graph):
    batch = tc.Sampler(graph, "cluster", columns=["part"], disjoint=True).sample([8, 2, 1])
    for index, part in enumerate([1, 2, 1]):
        assert sorted(batch.node[batch.batch == index]) == list(range(part, NODES, 7))


def test_a_part_has_nodes_of_every_type():
    graph = tc.Graph.from_typed_edges(
        {("user", "likes", "item"): ([0, 1, 2, 2], [0, 1, 1, 2])},
        node_data={"user": {"part": [5, 6, 6]}, "item": {"part": [6, 6, 5]}},
    )
    batch = tc.Sampler(graph, "cluster", columns=["part"]).sample({"item": [1]})
    assert (batch.node["user"].tolist(), batch.node["item"].tolist()) == ([1, 2], [1, 0])
    assert batch.edge["user", "likes", "item"].tolist() == [1, 2]


# Node 5 is isolated, 3 has no out-edge and 4 no in-edge.
MOTIF = [(0, 1), (0, 1), (1, 0), (0, 2), (1, 2), (2, 0), (2, 2), (2, 3), (4, 3), (4, 1)]


def stepped(outcomes, edges):
    """Each outcome is a probability and a path. It goes on by one step where there is one."""
    for chance, path in outcomes:
        ends = [target for source, target in edges if source == path[-1]]
        yield from [(chance / len(ends), [*path, end]) for end in ends] or [(chance, path)]


def draws(mode, length=2, redraw=False):
    """All outcomes of one draw."""
    outcomes = [(1 / 6, [node]) for node in range(6)]
    if mode == "node":
        return [(1 / len(MOTIF), [source]) for source, _ in MOTIF]
    if mode == "edge":
        both = [*stepped(outcomes, MOTIF), *stepped(outcomes, [edge[::-1] for edge in MOTIF])]
        both = [(chance, path) for chance, path in both if len(path) == 2 or not redraw]
        return [(chance / sum(chance for chance, _ in both), path) for chance, path in both]
    for _ in range(length):
        outcomes = list(stepped(outcomes, MOTIF))
    return outcomes


def exact_norms(batch, outcomes, copies, budget, seeds):
    """By inclusion and exclusion, in a graph of copies of the motif."""

    def absent(*nodes):
        once = sum(chance for chance, path in outcomes if {node % 6 for node in nodes} & set(path))
        return 0 if set(nodes) & set(seeds) else (1 - np.longdouble(once) / copies) ** budget

    nodes = [1 / (6 * copies * (1 - absent(node))) for node in batch.node.tolist()]
    ends = batch.node[batch.edge_index].T.tolist()
    return np.array(nodes, float), np.array(
        [(1 - absent(v)) / (1 - absent(u) - absent(v) + absent(u, v)) for u, v in ends], float
    )


def motifs(copies):
    edges = (np.array(MOTIF) + 6 * np.arange(copies)[:, None, None]).reshape(-1, 2)
    return tc.Graph.from_edges(*edges.T, num_nodes=6 * copies)


@pytest.mark.parametrize(("copies", "budget", "seeds"), [(1, 1, [2]), (1, 3, []), (20, 40, [0, 5, 7]), (3000, 300, [])])
@pytest.mark.parametrize("options", [{"mode": "node"}, {"mode": "edge"}, {"mode": "edge", "redraw": True}])
def test_saint_has_exact_norms_by_node_and_by_edge(options, copies, budget, seeds):
    sampler = tc.Sampler(motifs(copies), "saint", budget=budget, **options)
    for seed in range(3):
        batch = sampler.sample(seeds, seed=seed)
        nodes, edges = exact_norms(batch, draws(**options), copies, budget, seeds)
        np.testing.assert_allclose(batch.node_columns["node_norm"], nodes, rtol=1e-6)
        np.testing.assert_allclose(batch.node_columns["weight"], nodes * 6 * copies, rtol=1e-6)
        np.testing.assert_allclose(batch.columns["edge_norm"], edges, rtol=1e-6)


def test_saint_draws_again_where_it_finds_no_edge():
    nodes = tc.Sampler(motifs(3000), "saint", mode="edge", redraw=True, budget=5000).sample([], seed=0).node
    once = np.array([sum(p for p, path in draws("edge", redraw=True) if node in path) for node in range(6)])
    expected = 1 - (1 - once / 3000) ** 5000
    assert (np.abs(np.bincount(nodes % 6, minlength=6) / 3000 - expected) <= 5 * np.sqrt(expected / 3000)).all()


@pytest.mark.parametrize("length", [0, 1, 2, 5])
def test_saint_by_walk_converges_to_the_exact_norms(length):
    sampler = tc.Sampler(motifs(4), "saint", mode="walk", length=length, budget=5, norm_walks=20_000)
    batch = sampler.sample([7], seed=0)
    nodes, edges = exact_norms(batch, draws("walk", length), 4, 5, [7])
    np.testing.assert_allclose(batch.node_columns["node_norm"], nodes, rtol=0.02)
    np.testing.assert_allclose(batch.columns["edge_norm"], edges, rtol=0.02)


def test_saint_by_walk_is_close_by_default():
    batch = tc.Sampler(motifs(1000), "saint", mode="walk", budget=500).sample([], seed=0)
    nodes, edges = exact_norms(batch, draws("walk"), 1000, 500, [])
    for ratios in (batch.node_columns["node_norm"] / nodes, batch.columns["edge_norm"] / edges):
        assert abs(ratios.mean() - 1) < 0.01
        assert ratios.std() < 0.1


@pytest.mark.parametrize("mode", ["node", "edge", "walk"])
def test_saint_without_norms_has_the_same_batch_and_no_columns(graph, mode):
    plain, full = (tc.Sampler(graph, "saint", mode=mode, budget=9, norms=it).sample([], seed=0) for it in (False, True))
    assert (plain.node.tolist(), plain.edge.tolist()) == (full.node.tolist(), full.edge.tolist())
    assert (plain.columns, plain.node_columns) == ({}, {})


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ppr", {"alpha": 0.0}, "`alpha` must be above 0"),
        ("ppr", {"eps": 0.0}, "`eps` must be a finite number above 0"),
        ("ppr", {"follow": "both"}, "`follow` must be `in` or `out`"),
        ("seal", {"exclude_links": False}, r"must be pairs, of shape \[B, 2\]"),
        ("cluster", {}, "`columns` must name one node column"),
        ("cluster", {"columns": ["share"]}, "column `share` must be integers"),
        ("cluster", {"columns": ["part"], "time": "share"}, "does not take `time`"),
        ("saint", {"disjoint": True}, "does not take `disjoint`"),
        ("hgt", {}, "needs fanout, such as"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(graph, name, arguments, message):
    with pytest.raises(tc.Error, match=message):
        tc.Sampler(graph, name, **arguments).sample([0])


def test_ppr_of_every_node_of_a_small_graph_is_within_the_default_limits():
    pairs = np.random.default_rng(0).integers(2000, size=(2, 4000))
    batch = tc.Sampler(tc.Graph.from_edges(*np.c_[pairs, pairs[::-1]], num_nodes=2000), "ppr").sample(np.arange(2000))
    assert (batch.nodes == np.arange(2000)[:, None]).any(1).all()


def test_a_subgraph_sampler_reads_its_fanout_and_chooses_where_edges_are_induced():
    @sdk.sampler(kind="subgraph", takes_fanout=True)
    def last_edges(seeds):
        (edge_type,) = sdk.edge_types()
        assert edge_type.fanouts() == [2, None]
        assert edge_type.sources(range(6)) == [1, 2, 3, sdk.NONE, 2, 0]
        edge_type.induce_at([2], [1, 2])
        edge_type.induce_at([1], [0])
        sdk.add_column("order", [1.0, 2.0])

    graph = tc.Graph.from_edges([1, 2, 3, 0, 2, 0], [0, 0, 0, 1, 1, 2])
    batch = tc.Sampler(graph, last_edges, fanout=[2, -1]).sample([0, 1, 2], exclude=[3])
    assert (batch.edge.tolist(), batch.edge_index.tolist()) == ([1, 4], [[2, 2], [0, 1]])
    assert batch.columns["order"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (lambda it: it.induce_at([1], [1]), "position 1 is out of range"),
        (lambda it: it.induce_at([1], [sdk.NONE]), "is out of range"),
        (lambda it: it.induce_at([2], [0]), "the counts add up to 2"),
        (lambda it: [it.induce_at([0], []) for _ in range(3)], "only 0 nodes are left"),
        (lambda it: (it.induce(), it.induce_at([0], [])), "edges of that type are complete"),
        (lambda it: (it.induce_at([0], []), sdk.add_nodes([1])), "no node can be added"),
        (lambda it: it.sources([2]), "an edge is out of range"),
    ],
)
def test_the_host_checks_where_edges_are_induced(calls, message):
    @sdk.sampler(kind="subgraph")
    def mistaken(seeds):
        calls(sdk.edge_types()[0])

    with pytest.raises(tc.PluginError, match=message):
        tc.Sampler(tc.Graph.from_edges([0, 1], [1, 0]), mistaken).sample([0, 1])


def test_seeds_must_be_of_a_type_that_the_sampler_sees():
    graph = tc.Graph.from_typed_edges({("a", "to", "a"): ([0], [1]), ("b", "to", "b"): ([0], [1])})
    with pytest.raises(tc.Error, match="none of the edge types starts or ends"):
        tc.Sampler(graph, "hgt", fanout=[1], edge_types=[("a", "to", "a")]).sample({"b": [0]})
