"""The plugins in example-passes/python, in process, against exact probabilities, NumPy and onnxruntime."""

import itertools
from collections import Counter

import numpy as np
import onnxruntime
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.stats import chisquare

import tensorcell as tc
from python_examples import function

NODES = 40
DRAWS = 1500


@pytest.fixture(scope="module")
def adjacency():
    """Symmetric, with a hub, and a last node that has no edge."""
    upper = np.triu(np.random.default_rng(0).random((NODES, NODES)) < 0.1, 1)
    upper[0, 1:20] = True
    upper[:, -1] = False
    return upper | upper.T


@pytest.fixture(scope="module")
def graph(adjacency):
    return tc.Graph.from_edges(*adjacency.nonzero(), num_nodes=NODES)


def layers(batch):
    """The sources, the targets and the weights of each hop."""
    cuts = np.cumsum(batch.num_sampled_edges)[:-1]
    return list(
        zip(*(np.split(it, cuts) for it in (*batch.node[batch.edge_index], batch.columns["weight"])), strict=True)
    )


def assert_frequencies(counts, probabilities):
    assert set(counts) <= {key for key, p in probabilities.items() if p > 0}
    keys = [key for key, p in probabilities.items() if p > 0]
    assert chisquare([counts[key] for key in keys], [counts.total() * probabilities[key] for key in keys]).pvalue > 1e-4


def test_uniform_draws_every_set_of_neighbours_equally_often(graph, adjacency):
    node = int(np.flatnonzero(adjacency.sum(0) == 5)[0])
    batch = tc.Sampler(graph, function("uniform"), fanout=[2], merge_seeds=False).sample([node] * DRAWS, seed=0)
    counts = Counter(map(frozenset, batch.node[batch.row].reshape(-1, 2).tolist()))
    assert_frequencies(
        counts, dict.fromkeys(map(frozenset, itertools.combinations(adjacency[node].nonzero()[0], 2)), 0.1)
    )


def test_uniform_without_a_fanout_is_the_whole_neighbourhood(graph):
    ours, standard = (
        tc.Sampler(graph, it, fanout=[-1, -1]).sample([3, 39]) for it in (function("uniform"), "neighbor")
    )
    np.testing.assert_array_equal(ours.edge, standard.edge)
    np.testing.assert_array_equal(ours.edge_index, standard.edge_index)


def test_ladies_draws_by_the_squared_column_norms(graph, adjacency):
    seeds = [0, 25, 30]
    p = ((adjacency[seeds] / adjacency[seeds].sum(1, keepdims=True)) ** 2).sum(0)
    sampler = tc.Sampler(graph, function("ladies"), fanout=[1])
    counts = Counter(int(layers(sampler.sample(seeds, seed=seed))[0][0][0]) for seed in range(300))
    assert_frequencies(counts, dict(enumerate(p / p.sum())))


@pytest.mark.parametrize("seed", range(5))
def test_ladies_has_all_edges_between_its_layers_with_their_weights(graph, adjacency, seed):
    layer = seeds = np.array([2, 25, 30, 39])
    for sources, targets, weights in layers(
        tc.Sampler(graph, function("ladies"), fanout=[5] * 3).sample(seeds, seed=seed)
    ):
        chosen = np.unique(sources)
        assert len(chosen) == 5
        assert sorted(zip(sources, targets, strict=True)) == [(u, v) for u in chosen for v in layer if adjacency[u, v]]
        rows = adjacency / np.maximum(adjacency.sum(1, keepdims=True), 1)
        p = (rows[layer] ** 2).sum(0)
        np.testing.assert_allclose(weights, rows[targets, sources] / (5 * p[sources] / p.sum()), rtol=1e-6)
        layer = np.union1d(chosen, seeds)


def test_fastgcn_draws_by_degree_and_weighs_by_its_inverse(graph, adjacency):
    degrees = adjacency.sum(0)
    sampler = tc.Sampler(graph, function("fastgcn"), fanout=[1])
    counts = Counter()
    for seed in range(400):
        [(sources, targets, weights)] = layers(sampler.sample(np.arange(NODES), seed=seed))
        np.testing.assert_array_equal(targets, adjacency[sources[0]].nonzero()[0])
        np.testing.assert_allclose(weights, degrees.sum() / degrees[sources], rtol=1e-6)
        counts[int(sources[0])] += 1
    assert_frequencies(counts, dict(enumerate(degrees / degrees.sum())))


def test_ppr_approaches_the_exact_ranks(graph, adjacency):
    seeds = [0, 7, 39, 7]
    walk = adjacency / np.maximum(adjacency.sum(1, keepdims=True), 1)
    exact = 0.15 * np.linalg.inv(np.eye(NODES) - 0.85 * walk)[seeds]
    batch = tc.Sampler(graph, function("ppr"), k=5, eps=1e-8).sample(seeds)
    np.testing.assert_allclose(batch.columns["score"], -np.sort(-exact)[:, :5], atol=1e-5)
    assert batch.nodes[2].tolist() == [39, -1, -1, -1, -1]
    rows = [0, 1, 3]
    np.testing.assert_allclose(np.take_along_axis(exact, batch.nodes, 1)[rows], batch.columns["score"][rows], atol=1e-5)


def test_similar_keeps_the_highest_products(graph, adjacency):
    x = np.random.default_rng(1).normal(size=(NODES, 5))
    sampler = tc.Sampler(graph.with_columns(node_data={"x": x}), function("similar"), fanout=[3], columns=["x"])
    batch = sampler.sample(np.arange(NODES))
    for node in range(NODES):
        neighbors = adjacency[node].nonzero()[0]
        assert set(batch.row[batch.col == node]) == set(neighbors[np.argsort(-x[neighbors] @ x[node])[:3]])


def test_recency_draws_by_age_and_fills_the_fanout_with_old_edges():
    times = 2**60 + np.array([0, 7000, 8000, 9000, 20_000])
    graph = tc.Graph.from_edges([1, 2, 3, 4, 5], [0] * 5, edge_data={"t": times})
    request = {"seeds": [0] * DRAWS, "seed_time": [2**60 + 10_000] * DRAWS, "seed": 0}
    batch = tc.Sampler(graph, function("recency"), fanout=[1], time="t", tau=3000).sample(**request)
    weights = np.exp(-np.array([10, 3, 2, 1]) / 3)
    assert_frequencies(Counter(batch.edge.tolist()), dict(enumerate(weights / weights.sum())))
    batch = tc.Sampler(graph, function("recency"), fanout=[4], time="t", tau=1).sample(**request)
    assert np.bincount(batch.edge).tolist() == [DRAWS] * 4


def test_seal_labels_nodes_by_their_distances_to_the_pair(graph, adjacency):
    pairs = np.array([[0, 1], [5, 0], [25, 30], [39, 2], *np.argwhere(adjacency)[40:50]])
    batch = tc.Sampler(graph, function("seal")).sample(pairs)
    for index, pair in enumerate(pairs):
        nodes = batch.node[batch.batch == index]
        assert set(nodes) == {*pair, *adjacency[pair].any(0).nonzero()[0]} and nodes[:2].tolist() == pair.tolist()
        subgraph = adjacency[np.ix_(nodes, nodes)]
        subgraph[:2, :2] = False
        assert np.count_nonzero(batch.batch[batch.col] == index) == subgraph.sum()
        without = (np.delete(np.delete(subgraph, end, 0), end, 1) for end in (1, 0))
        first, second = (shortest_path(it, unweighted=True, indices=0)[1:] for it in without)
        with np.errstate(invalid="ignore"):
            half, odd = np.divmod(first + second, 2)
        labels = np.nan_to_num(1 + np.minimum(first, second) + half * (half + odd - 1))
        assert batch.node_columns["label"][batch.batch == index].tolist() == [1, 1, *labels]


def test_hard_negatives_end_two_step_walks(graph, adjacency):
    walk = adjacency / np.maximum(adjacency.sum(1, keepdims=True), 1)
    p = (walk @ walk)[25] * ~adjacency[25] * (np.arange(NODES) != 25)
    found = tc.Sampler(graph, function("hard"), amount=DRAWS, tries=50).sample([25, 39], seed=0).nodes
    assert_frequencies(Counter(found[0].tolist()), dict(enumerate(p / p.sum())))
    assert (found[1] == -1).all()


@pytest.mark.parametrize("name", ["quantize", "prune"])
def test_a_compressed_model_gives_in_onnxruntime_what_numpy_predicts(load, tmp_path, name):
    w = np.random.default_rng(0).normal(size=(90, 70)).astype(np.float32)
    model = load(
        f"graph (x: f32[90,90]) -> (y) {{ w = f32[90,70]{{{', '.join(map(str, w.flat))}}}\ny = MatMul(x, w) }}"
    )
    model.optimize(function(name, "compress")).save(tmp_path / "out.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [y] = onnxruntime.InferenceSession(tmp_path / "out.onnx", options).run(None, {"x": np.eye(90, dtype=np.float32)})
    scale = np.abs(w).max(0) / 127
    expected = np.round(w / scale) * scale if name == "quantize" else np.where(abs(w) < np.median(abs(w)), 0, w)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_gelu_is_numpys(load, dtype):
    x = np.random.default_rng(0).normal(0, 2, (3, 5000)).astype(f"float{dtype[1:]}")
    model = load(f"graph (x: {dtype}[3,N]) -> (y) {{ y = com.example.Gelu(x) }}")
    [y] = tc.Session(model, plugins=[function("gelu")]).run(None, {"x": x})
    assert y.dtype == x.dtype
    expected = 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    np.testing.assert_allclose(y, expected, atol=16 * np.finfo(x.dtype).eps)
