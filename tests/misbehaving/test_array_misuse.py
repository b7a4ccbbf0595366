"""Arrays reach nothing of an earlier call, and no edge that the caller has hidden."""

import numpy as np
import pytest
from misbehaviours import CENTRES, GOOD, PLUGINS, STARS, load_plugin

import tensorcell as tc

LAST = 299
TIMES = np.where(np.arange(300) == LAST, 9, 1)
# Each hides the last edge: the sampler's settings, and the request's.
HIDDEN = {
    "excluded": ({}, {"exclude": [LAST]}),
    "future": ({"time": "t"}, {"seed_time": np.full(100, 5)}),
}


def sampler(name, **settings):
    graph = tc.Graph.from_edges(*STARS, edge_data={"t": TIMES})
    return tc.Sampler(graph, load_plugin(PLUGINS / "misbehaving-samplers.wasm")[name], fanout=[2], **settings)


def session(load, operator, limits="default"):
    model = load(f"graph (x: f32[3]) -> (y) {{ y = {operator}(x) }}")
    return tc.Session(model, plugins=[load_plugin(PLUGINS / "test-operators.wasm", limits)])


@pytest.mark.parametrize(("settings", "hide"), HIDDEN.values(), ids=HIDDEN)
def test_no_edge_index_reaches_a_hidden_edge(settings, hide):
    with pytest.raises(tc.PluginError, match="edge index 299 is out of range; the lists have 299 edges"):
        sampler("edge-index-out-of-range", **settings).sample(CENTRES, **hide)


@pytest.mark.parametrize(("settings", "hide"), HIDDEN.values(), ids=HIDDEN)
def test_no_next_frontier_reaches_over_a_hidden_edge(settings, hide):
    follow = sampler("follow-the-last-leaf", **settings)
    assert LAST in follow.sample(CENTRES, **({"seed_time": np.full(100, 9)} if settings else {})).edge
    with pytest.raises(tc.PluginError, match="node 399 is not in the batch"):
        follow.sample(CENTRES, **hide)


def test_an_array_from_an_earlier_call_of_an_operator_is_refused(load):
    keep = session(load, "test.Keep")
    assert keep.run(None, {"x": GOOD})[0].tolist() == GOOD.tolist()
    with pytest.raises(tc.PluginError, match="write-array: the array was dropped, or is from an earlier call"):
        keep.run(None, {"x": GOOD})


def test_arrays_end_with_the_call_of_an_operator(load):
    leak = session(load, "test.Leak", "memory")
    # Each call leaves 1 MiB, and the limit is 8.
    for _ in range(20):
        assert leak.run(None, {"x": GOOD})[0].tolist() == GOOD.tolist()
