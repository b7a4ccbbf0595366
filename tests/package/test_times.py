"""Times are compared exactly, and reach plugins exactly."""

import pickle

import numpy as np
import pytest

import tensorcell as tc
from driver import ROOT
from exact_times import NOW, check_same_parity


def star(times):
    return tc.Graph.from_edges(np.arange(len(times)) + 1, np.zeros(len(times), int), edge_data={"t": times})


def seen(graph, time):
    return sorted(tc.Sampler(graph, fanout=[-1], time="t").sample([0], seed_time=time).edge.tolist())


def test_integers_reach_a_plugin_exactly():
    check_same_parity(tc.load_plugin(ROOT / "tests/plugins/exact-times.wasm")["same-parity"])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed_kind", [int, float])
def test_integers_and_floats_compare_as_in_python(sign, seed_kind):
    integers = [sign * NOW + step for step in range(-600, 600, 37)]
    times = {"a": integers, "b": [float(time) for time in integers]}
    types = {name: ("node", name, "node") for name in times}
    ends = (np.arange(len(integers)) + 1, np.zeros(len(integers), int))
    columns = {types[name]: {"t": values} for name, values in times.items()}
    sampler = tc.Sampler(
        tc.Graph.from_typed_edges(dict.fromkeys(columns, ends), edge_data=columns), fanout=[-1], time="t"
    )
    for now in map(seed_kind, integers):
        batch = sampler.sample([0], seed_time=[now])
        for name, values in times.items():
            assert sorted(batch.edge[types[name]]) == [edge for edge, time in enumerate(values) if time <= now]


def test_the_latest_edges_are_found_to_the_nanosecond():
    order = np.random.default_rng(0).permutation(100)
    sampler = tc.Sampler(star(NOW + order), fanout=[3], time="t", strategy="last")
    assert sorted(order[sampler.sample([0], seed_time=[NOW + 50]).edge]) == [48, 49, 50]


def test_the_command_reads_nanoseconds_from_text(tc):
    tc.write("g.csv", "src,dst,t\n" + "".join(f"{at + 1},0,{NOW + at}\n" for at in range(6)))
    tc.write("s.csv", f"seed,time\n0,{NOW + 3}\n")
    tc.ok(
        "sample",
        "g.csv",
        "--seeds",
        "s.csv",
        "--fanout",
        "2",
        "--sampler",
        "neighbor:time=t,strategy=last",
        "-o",
        "b.npz",
    )
    assert sorted(tc.arrays("b.npz")["edge"]) == [2, 3]


def test_dates_of_any_unit_are_compared():
    days = star(np.array(["2024-01-01", "2024-01-02", "2024-01-03"], "M8[D]"))
    for graph in (days, pickle.loads(pickle.dumps(days))):
        assert seen(graph, np.datetime64("2024-01-01T23:59:59.999999999")) == [0]
        assert seen(graph, np.datetime64("2024-01-02T00:00")) == [0, 1]
    assert seen(star(np.array([1, 2], "m8[h]")), np.timedelta64(119, "m")) == [0]


def test_times_that_cannot_be_compared_exactly_are_refused():
    dates = np.array(["2024-01-01"], "M8[s]")
    for message, call in [
        ("holds numbers, but the graph's times are datetime64", lambda: seen(star(dates), [5])),
        ("holds datetime64, but the graph's times are numbers", lambda: seen(star([5]), dates)),
        ("NaT", lambda: star(np.array(["NaT"], "M8[s]"))),
        ("does not fit", lambda: star(np.array(["2500-01-01"], "M8[D]"))),
        ("does not fit", lambda: star(np.array([1], "M8[ps]"))),
        ("does not fit", lambda: star(np.array([1], "m8[M]"))),
        (r"below 2\^63", lambda: seen(star(np.array([2**63], np.uint64)), [5])),
        (r"below 2\^63", lambda: seen(star([5]), np.array([2**63], np.uint64))),
    ]:
        with pytest.raises(tc.Error, match=message):
            call()
    graph = tc.Graph.from_edges([0], [0], edge_data={"t": dates}, node_data={"t": [5]})
    with pytest.raises(tc.Error, match="datetime64 and numbers"):
        tc.Sampler(graph, fanout=[1], time="t")
