"""Arrays in the Rust, C, C++ and JavaScript SDKs, through a plugin in each that offers the same."""

from pathlib import Path

import numpy as np
import pytest

import tensorcell
from driver import ROOT
from toolchains import LANGUAGES, build

NODES = 200
SEEDS = np.array([7, 3, 150, NODES - 1, 42])
ELEMENT_TYPES = {"float32": 1, "int16": 5, "int64": 7}
EMPTY = "graph (x: f32[2]) -> (y) { y = Relu(x) }"


@pytest.fixture(scope="module", params=["rust", *(it for it in LANGUAGES if it in ("c", "cpp", "js"))])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def path(language, tmp_path_factory):
    if language == "rust":
        return ROOT / "tests/plugins/arrays.wasm"
    return build(Path(__file__).parent / "arrays" / language, tmp_path_factory.mktemp("arrays"))


@pytest.fixture(scope="module")
def plugin(path):
    # Less than `churn` allocates in all.
    return tensorcell.load_plugin(path, limits=tensorcell.Limits(memory=40 << 20))


class Edges:
    """A random graph, whose last node has no edge."""

    rng = np.random.default_rng(0)
    source, target = rng.integers(NODES - 1, size=(2, 1500))
    weight = rng.random(1500)
    features = rng.normal(size=(NODES, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def graph():
    columns = {"edge_data": {"w": Edges.weight}, "node_data": {"x": Edges.features}}
    return tensorcell.Graph.from_edges(Edges.source, Edges.target, NODES, **columns)


def test_functions_agree_with_numpy(plugin, load):
    x = np.array([3, -1, 4, 1, -5, 4], np.int16).reshape(2, -1)
    expected = [
        x.take([1, 0], 1),
        x.take([1, 0], -2),
        10 - x * -2,
        x.astype(np.float32) * -2,
        x.max(0, keepdims=True),
        x.sum(),
        np.where(x < 0, -7, x),
        *np.unique(x, return_counts=True),
        *np.split(x, 2),
    ]
    lines = [f"{ELEMENT_TYPES[it.dtype.name]} {list(it.shape)} {it.astype(int).ravel().tolist()}" for it in expected]
    assert list(load(EMPTY).optimize(plugin["functions"]).report.passes[0].log) == lines


def test_an_array_gives_its_memory_back(plugin, load):
    assert load(EMPTY).optimize(plugin["churn"]).report.passes[0].name == "churn"


def test_a_failure_is_an_error_of_the_language(plugin, load, language):
    kind = "RangeError: " if language == "js" else ""
    with pytest.raises(tensorcell.PluginError, match=rf"failed: {kind}add: .*\(2,\).*\(3,\)"):
        load(EMPTY).optimize(plugin["mismatch"])


def test_a_pass_computes_on_weights(plugin, load):
    weights = np.random.default_rng(1).normal(size=(70, 90)).astype(np.float32)
    elements = ", ".join(map(str, weights.ravel()))
    model = load(f"graph (x: f32[70,90]) -> (y) {{ w = f32[70,90]{{{elements}}}  y = Add(x, w) }}")
    session = tensorcell.Session(model.optimize(plugin["quantize"]))
    scale = np.abs(weights).max(-1, keepdims=True) / 7
    np.testing.assert_array_equal(
        session.run(None, {"x": np.zeros_like(weights)})[0], np.round(weights / scale) * scale
    )


def test_an_operator_computes_on_its_inputs(plugin, load):
    model = load("graph (x: f32[N,50]) -> (y) { y = test.Mix(x) }")
    session = tensorcell.Session(model, plugins=[plugin], skip=["mismatch", "churn", "functions"])
    for rows in (1, 300, 4):
        x = np.random.default_rng(rows).normal(size=(rows, 50)).astype(np.float32)
        expected = np.exp(x) / np.exp(x).sum(0) * 2.5 - x.mean(-1, keepdims=True)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, atol=1e-5)


def test_a_sampler_picks_edges_and_its_next_frontier(plugin, graph):
    def heaviest(nodes, count):
        lists = (np.flatnonzero(Edges.target == node) for node in nodes)
        return np.concatenate([edges[np.argsort(-Edges.weight[edges])[:count]] for edges in lists])

    batch = tensorcell.Sampler(graph, plugin["heaviest"], fanout=[3, 2], weight="w").sample(SEEDS)
    first = heaviest(SEEDS, 3)
    second = heaviest({node for node in Edges.source[first] if node % 2 == 0}, 2)
    assert [sorted(hop) for hop in np.split(batch.edge, [len(first)])] == [sorted(first), sorted(second)]
    np.testing.assert_allclose(batch.columns["twice"], 2 * Edges.weight[batch.edge], rtol=1e-6)


@pytest.mark.parametrize(("fanout", "disjoint"), [(2, False), (-1, True)])
def test_a_sampler_draws_by_weight(plugin, graph, fanout, disjoint):
    sampler = tensorcell.Sampler(graph, plugin["positive"], fanout=[fanout], weight="w", disjoint=disjoint)
    batch = sampler.sample(SEEDS)
    available = np.bincount(Edges.target[Edges.weight > 0.5], minlength=NODES)[SEEDS]
    counts = available if fanout < 0 else available.clip(max=fanout)
    assert len(set(batch.edge)) == len(batch.edge) and (Edges.weight[batch.edge] > 0.5).all()
    assert np.array_equal(Edges.target[batch.edge], SEEDS.repeat(counts))
    assert np.array_equal(batch.columns["owner"], (np.arange(len(SEEDS)) if disjoint else SEEDS).repeat(counts))


def test_a_sampler_reads_pairs_their_times_and_their_edges(plugin, graph):
    graph = graph.with_columns({"t": np.zeros(len(Edges.source), int)}, {"part": np.arange(NODES) % 5})
    pairs, times, scores = np.stack([Edges.source, Edges.target], 1)[:2], np.array([3, 1]), np.array([0.5, 0.25])
    sampler = tensorcell.Sampler(graph, plugin["parts"], time="t", columns=["part"])
    batch = sampler.sample(pairs, seed_time=times, arrays={"scores": scores})
    for index, pair in enumerate(pairs):
        assert set(batch.node[batch.batch == index]) == {*pair, *range(times[index], NODES, 5)}
        assert index not in batch.edge[batch.batch[batch.col] == index]
    assert np.array_equal(batch.columns["value"], times[batch.batch[batch.row]] + 2 * Edges.source[batch.edge])
    assert np.array_equal(batch.node_columns["score"], (scores + times)[batch.batch]) and len(batch.edge)


def test_a_sampler_fills_a_table(plugin, graph):
    batch = tensorcell.Sampler(graph, plugin["step"]).sample(np.arange(NODES), seed=1)
    pairs = set(zip(Edges.source, Edges.target, strict=True))
    for seed, (reached,) in enumerate(batch.nodes):
        assert (reached, seed) in pairs if seed in Edges.target else reached == -1
    mutual = [(seed, reached) in pairs for seed, (reached,) in enumerate(batch.nodes)]
    assert any(mutual) and batch.columns["mutual"].ravel().tolist() == mutual


def test_a_sampler_adds_nodes_with_a_column(plugin, graph):
    batch = tensorcell.Sampler(graph, plugin["sources"], columns=["x"]).sample(SEEDS)
    assert sorted(batch.node) == sorted({*Edges.source, *SEEDS})
    scores = np.bincount(Edges.target, minlength=NODES) + Edges.features.sum(1)
    np.testing.assert_allclose(batch.node_columns["score"], scores[batch.node], atol=1e-5)
