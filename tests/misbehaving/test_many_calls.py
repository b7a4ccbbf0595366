"""A plugin gains nothing by spreading its work over many calls, and no call finds a trace of another."""

import time

import numpy as np
import pytest
from misbehaviours import CENTRES, GOOD, MODEL, PLUGINS, SECONDS, STARS, load_plugin

import tensorcell as tc

CROWD = PLUGINS / "crowd.wasm"


def chain(link, count):
    links = "\n".join(link.replace("@", f"v{index}").replace("$", f"v{index + 1}") for index in range(count))
    return f"graph (v0: f32[3], go: bool[]) -> (v{count}) {{ {links} }}"


def padded(path):
    """With a custom section of 4 MiB, which makes the host take it for an interpreter."""
    return path.read_bytes() + b"\x00\x80\x80\x80\x02\x01x" + bytes((4 << 20) - 2)


BRANCH = "$ = If<then_branch=graph () -> ($p) { $p = Neg(@) }, else_branch=graph () -> ($q) { $q = Abs(@) }>(go)"
RUNAWAYS = {
    "subgraphs": lambda load, crowd: load(chain(BRANCH, 1000)).optimize(crowd["slow-0"]),
    "groups": lambda load, crowd: load(chain("$ = Neg(@)", 2000)).optimize(crowd["slow-groups"]),
    "hops": lambda _, crowd: tc.Sampler(tc.Graph.from_edges([0], [0]), crowd["slow-hops"], fanout=[1] * 1000).sample(
        [0]
    ),
}
# These end by time, of which a debug build allows ten times as much.
SLOW_RUNAWAYS = {
    "passes": lambda _, crowd: tc.load(MODEL).optimize(crowd, skip=["fresh-pass"]),
    "pipeline": lambda _, crowd: tc.load(MODEL).optimize(crowd["all-slow"]),
    "rounds": lambda _, crowd: tc.load(MODEL).optimize(crowd["see-saw"]),
    "rules": lambda load, crowd: load(chain("$ = crowd.Slow(@)", 2000)).optimize("standard", plugins=[crowd]),
    "rules of a session": lambda load, crowd: tc.Session(load(chain("$ = crowd.Slow(@)", 2000)), plugins=[crowd]),
    "rules without passes": lambda load, crowd: tc.Session(
        load(chain("$ = crowd.Slow(@)", 2000)), plugins=[crowd], skip=["cpu"]
    ),
}


@pytest.mark.parametrize(
    ("name", "is_padded"),
    [(name, False) for name in RUNAWAYS]
    + [pytest.param(name, False, marks=pytest.mark.runaways) for name in SLOW_RUNAWAYS]
    + [pytest.param(name, True, marks=pytest.mark.runaways) for name in RUNAWAYS | SLOW_RUNAWAYS],
)
def test_many_calls_share_one_budget(load, name, is_padded):
    crowd, start = tc.load_plugin(padded(CROWD) if is_padded else CROWD), time.monotonic()
    with pytest.raises(tc.PluginError, match=r"out of fuel|still running"):
        (RUNAWAYS | SLOW_RUNAWAYS)[name](load, crowd)
    assert time.monotonic() - start < SECONDS


def test_passes_that_the_user_names_each_have_their_own_limits():
    keep = load_plugin(PLUGINS / "misbehaving.wasm")["keep-a-list"]
    assert len(tc.load(MODEL).optimize(*[keep] * 20, allow_unchecked=True).report.passes) == 20


def test_repeated_edges_cannot_multiply_the_features():
    offer = load_plugin(PLUGINS / "misbehaving-samplers.wasm")["repeated-picks"]
    rows = np.ones((300, 4096), np.float32)
    sampler = tc.Sampler(tc.Graph.from_edges(*STARS), offer, fanout=[2], edge_features={"x": rows})
    with pytest.raises(tc.PluginError, match="MiB of memory"):
        sampler.sample(CENTRES)
    assert sampler.sample(CENTRES[1:]).edge_features["x"].shape == (99, 4096)


def test_features_that_the_caller_asks_for_are_not_the_samplers_memory():
    graph, rows = tc.Graph.from_edges(*STARS), np.ones((300, 4096), np.float32)
    limits = tc.Limits(memory=4 << 20)
    sampler = tc.Sampler(graph, fanout=[20], replace=True, edge_features={"x": rows}, limits=limits)
    assert sampler.sample(CENTRES).edge_features["x"].nbytes == 2000 * 4096 * 4


def test_inducing_the_graph_under_every_seed_costs_fuel():
    offer = load_plugin(PLUGINS / "misbehaving-samplers.wasm", "memory")["induce-everywhere"]
    complete = tc.Graph.from_edges(CENTRES.repeat(100), np.tile(CENTRES, 100))
    with pytest.raises(tc.PluginError, match="MiB of memory"):
        tc.Sampler(complete, offer, disjoint=True).sample(CENTRES)


def test_nothing_carries_over_between_passes(load):
    crowd, model = load_plugin(CROWD), load("graph (x: f32[3]) -> (y) { y = Neg(x) }")
    for _ in range(2):
        report = model.optimize(*[crowd["fresh-pass"], crowd["fresh-partitioner"]] * 2).report
        assert [entry.runs for entry in report.passes] == [1] * 4
    # The calls for nested graphs do share an instance, which shows that a trace would be found.
    with pytest.raises(tc.PluginError, match="has left a trace"):
        tc.load(MODEL).optimize(crowd["fresh-pass"])


def test_nothing_carries_over_between_batches():
    sampler = tc.Sampler(tc.Graph.from_edges(*STARS), load_plugin(CROWD)["fresh-sampler"], threads=2)
    assert [sampler.sample([seed]).nodes.item() for seed in range(3)] == [0, 1, 2]
    assert [batch.nodes.item() for batch in sampler.batches(CENTRES, 1)] == CENTRES.tolist()


def test_nothing_carries_over_between_sessions(load):
    model = load("graph (x: f32[3]) -> (y) { y = test.Fresh(x) }")
    for _ in range(3):
        session = tc.Session(model, plugins=[load_plugin(PLUGINS / "test-operators.wasm")])
        assert session.run(None, {"x": GOOD})[0].tolist() == GOOD.tolist()
    with pytest.raises(tc.PluginError, match="has left a trace"):
        session.run(None, {"x": GOOD})
    assert session.run(None, {"x": GOOD})[0].tolist() == GOOD.tolist()
