"""The plugins in example-passes/python give the same results in the sandbox as in process."""

import numpy as np
import pytest

import tensorcell as tc
from python_examples import SAMPLERS, function, path


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_gives_the_same_batch(name):
    ends = np.random.default_rng(0).integers(300, size=(2, 3000))
    columns = {"edge_data": {"t": np.linspace(0, 1, 6000)}, "node_data": {"x": np.sin(np.arange(900)).reshape(-1, 3)}}
    graph = tc.Graph.from_edges(*np.hstack([ends, ends[::-1]]), **columns)
    seeds = np.arange(20).reshape(-1, 2) if name == "seal" else np.arange(20)
    request = {"seed_time": np.full(20, 0.8)} if name == "recency" else {}
    samplers = [tc.Sampler(graph, it, **SAMPLERS[name]) for it in (function(name), tc.load_plugin(path(name))[name])]
    for seed in (0, 1, 2**63 + 5):
        ours, sandboxed = (it.sample(seeds, seed=seed, **request) for it in samplers)
        assert (ours.edge if ours.nodes is None else ours.nodes).size > 20
        for field in ("node", "edge", "edge_index", "nodes", "columns", "node_columns"):
            np.testing.assert_equal(getattr(sandboxed, field), getattr(ours, field))


@pytest.mark.parametrize("name", ["quantize", "prune"])
def test_a_pass_gives_the_same_model(load, name):
    w = ", ".join(map(str, np.random.default_rng(0).normal(size=12)))
    model = load(f"graph (x: f32[1,4]) -> (y) {{ w = f32[4,3]{{{w}}}\ny = MatMul(x, w) }}")
    ours, sandboxed = (
        model.optimize(it) for it in (function(name, "compress"), tc.load_plugin(path("compress"))[name])
    )
    assert sandboxed.to_bytes() == ours.to_bytes() != model.to_bytes()


def test_an_operator_gives_the_same_values(load):
    model = load("graph (x: f32[N]) -> (y) { y = com.example.Gelu(x) }")
    feeds = {"x": np.linspace(-5, 5, 10_000, dtype=np.float32)}
    ours, sandboxed = (tc.Session(model, plugins=[it]).run(None, feeds)[0] for it in (function("gelu"), path("gelu")))
    np.testing.assert_array_equal(sandboxed, ours)


def test_a_fallback_gives_the_same_function(load):
    model = load("graph (x: f32[N]) -> (y) { y = com.example.Gelu(x) }")
    ours, sandboxed = (
        str(model.optimize(plugins=[it])).partition("function")[2] for it in (function("gelu"), path("gelu"))
    )
    assert sandboxed == ours and "Tanh" in ours
