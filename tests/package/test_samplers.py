"""The arguments of samplers, the fields of batches, and epochs."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import EXAMPLES, LAYOUTS, MISBEHAVING_SAMPLERS, check_edges, fans, random_edges

import tensorcell as tc
from tensorcell import _prefetch

NODES = 100
SRC, DST = random_edges(NODES, 1500)
WRITES, CITES = ("author", "writes", "paper"), ("paper", "cites", "paper")


@pytest.fixture(scope="module")
def graph():
    return tc.Graph.from_edges(SRC, DST, edge_data={"w": np.ones(len(SRC)), "t": np.arange(len(SRC))})


def test_arrays_go_out_writable_and_without_a_copy(graph):
    batch = tc.Sampler(graph, fanout=[3, 2], disjoint=True).sample([1, 2])
    for array in (batch.node, batch.edge, batch.edge_index, batch.row, batch.col, batch.seeds, batch.batch):
        assert array.dtype == np.int64 and array.flags.writeable and array.flags.c_contiguous
    assert not batch.node.flags.owndata and not batch.edge_index.flags.owndata
    assert np.shares_memory(batch.edge_index, batch.row) and np.shares_memory(batch.edge_index, batch.col)
    assert sum(batch.num_sampled_nodes) == len(batch.node) and sum(batch.num_sampled_edges) == len(batch.edge)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_seeds_in_any_layout(graph, layout):
    sampler, seeds = tc.Sampler(graph, fanout=[3]), np.array([9, 4, 70], np.int32)
    assert sampler.sample(LAYOUTS[layout](seeds), seed=1).edge.tolist() == sampler.sample(seeds, seed=1).edge.tolist()


def test_no_seeds(graph):
    sampler = tc.Sampler(graph, fanout=[3], node_features={"x": np.ones((NODES, 2))})
    batch = sampler.sample([])
    assert (batch.node.shape, batch.node_features["x"].shape) == ((0,), (0, 2))
    assert list(sampler.batches([], 4)) == []


def test_without_a_seed_results_differ(graph):
    sampler = tc.Sampler(graph, fanout=[3, 3])
    assert sampler.sample(range(20)).edge.tolist() != sampler.sample(range(20)).edge.tolist()


def test_frontiers_and_induced_edges(graph):
    new, every = (tc.Sampler(graph, fanout=[2, 2], frontier=it).sample([0], seed=0) for it in ("new", "all"))
    assert 0 not in new.col[2:] and 0 in every.col[2:]
    batch = tc.Sampler(graph, fanout=[3, 3], induced=True).sample([0, 1])
    check_edges(batch, SRC, DST)
    assert sorted(batch.edge) == list(np.flatnonzero(np.isin(SRC, batch.node) & np.isin(DST, batch.node)))


@pytest.mark.parametrize("dtype", ["f4", "f2", "?", ">i8", "c16", "M8[s]", "U3", "i1,f8"])
@pytest.mark.parametrize("trailing", [(), (3,), (2, 5), (0,)])
def test_features_of_any_type_and_shape(graph, dtype, trailing):
    x, e = (np.random.default_rng(0).integers(0, 99, (rows, *trailing)).astype(dtype) for rows in (NODES, len(SRC)))
    batch = tc.Sampler(graph, fanout=[3, 2], node_features={"x": x}, edge_features={"e": e}).sample([4, 7])
    for got, want in ((batch.node_features["x"], x[batch.node]), (batch.edge_features["e"], e[batch.edge])):
        assert got.shape == want.shape and got.tolist() == want.tolist() and got.flags.writeable


def test_features_are_borrowed_and_their_buffers_reused(graph):
    x = np.zeros((NODES, 4096), np.float32)
    sampler = tc.Sampler(graph, fanout=[2], node_features={"x": x}, threads=1)
    x += 1
    assert sampler.sample([0]).node_features["x"].all()
    assert len({sampler.sample(range(NODES)).node_features["x"].ctypes.data for _ in range(20)}) <= 2


def test_a_samplers_float_columns(graph):
    batch = tc.Sampler(graph, "labor", fanout=[3]).sample(range(10))
    assert batch.columns and all(
        it.dtype == np.float32 and it.shape == batch.edge.shape for it in batch.columns.values()
    )


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [8, 8, 4]), (True, [8, 8])])
@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_tells_its_positions(graph, drop_last, sizes, shuffle):
    seeds, times = np.arange(20) * 3, np.arange(20) * 70
    sampler = tc.Sampler(graph, fanout=[-1], time="t")
    batches = sampler.batches(seeds, 8, shuffle, 0, drop_last, seed_time=times, exclude=range(0, 1500, 2))
    assert len(batches) == len(sizes) and [len(batch.positions) for batch in batches] == sizes
    for batch in batches:
        np.testing.assert_array_equal(batch.node[batch.seeds], seeds[batch.positions])
        assert (batch.edge <= times[batch.positions][batch.batch[batch.col]]).all() and (batch.edge % 2).all()
    order = np.concatenate([batch.positions for batch in batches]).tolist()
    assert len(set(order)) == len(order) and (order != sorted(order)) == shuffle


def test_a_short_epoch_stays_on_the_calling_thread_and_gives_the_same_batches(graph, monkeypatch):
    sampler = tc.Sampler(graph, fanout=[3, 2])
    real = _prefetch.prefetched

    def epoch(seconds_for_a_batch):
        """Its edges, and how many of its batches went to other threads."""
        handed = []

        def counted(native, jobs):
            return real(native, (handed.append(job) or job for job in jobs))

        monkeypatch.setattr(_prefetch, "prefetched", counted)
        monkeypatch.setattr(_prefetch, "perf_counter", itertools.count(0, seconds_for_a_batch).__next__)
        return [batch.edge.tolist() for batch in sampler.batches(np.arange(NODES), 25, seed=1)], len(handed)

    edges, handed = zip(*map(epoch, [1e-5, 1e-5, 1.0, 1.0]), strict=True)
    assert handed == (4, 0, 3, 4) and all(each == edges[0] for each in edges)


def test_prefetch_is_lazy_ordered_and_equal_to_sample(graph):
    sampler = tc.Sampler(graph, fanout=[3, 3], threads=3)
    requests = (tc.Request([k % NODES], seed=k, exclude=[k], tag=k) for k in itertools.count())
    for k, batch in enumerate(itertools.islice(sampler.prefetch(requests), 40)):
        assert batch.tag == k and batch.edge.tolist() == sampler.sample([k], seed=k, exclude=[k]).edge.tolist()


@pytest.mark.parametrize("bad", [NODES, 0.5])
def test_a_bad_request_fails_in_its_turn(graph, bad):
    batches = tc.Sampler(graph, fanout=[2], threads=2).prefetch(tc.Request([node]) for node in (0, 1, bad, 3))
    assert [next(batches).node[0], next(batches).node[0]] == [0, 1]
    with pytest.raises(tc.Error, match=str(bad)):
        next(batches)


def test_a_typed_graph():
    edges = {WRITES: random_edges(20, 200), CITES: random_edges(30, 300)}
    x, e = np.arange(20.0), np.arange(300) * 2
    sampler = tc.Sampler(
        tc.Graph.from_typed_edges(edges, {"author": 20, "paper": 30}),
        fanout={WRITES: [1, 2], CITES: [-1, 0]},
        node_features={"author": {"x": x}},
        edge_features={CITES: {"e": e}},
    )
    cited = np.flatnonzero(edges[CITES][1] == 3)
    for batch in (
        sampler.sample({"paper": [3]}, exclude={CITES: cited[:1]}),
        *sampler.batches({"paper": [3]}, exclude={CITES: cited[:1]}),
    ):
        for kind, (src, dst) in edges.items():
            np.testing.assert_array_equal(batch.node[kind[0]][batch.row[kind]], src[batch.edge[kind]])
            np.testing.assert_array_equal(batch.node[kind[2]][batch.col[kind]], dst[batch.edge[kind]])
        assert sorted(batch.edge[CITES]) == list(cited[1:]) and batch.num_sampled_edges[WRITES][0] == 1
        np.testing.assert_array_equal(batch.node_features["author"]["x"], x[batch.node["author"]])
        np.testing.assert_array_equal(batch.edge_features[CITES]["e"], e[batch.edge[CITES]])
    with pytest.raises(tc.Error, match="node type"):
        sampler.sample([3])


def test_threads_share_a_sampler(graph):
    sampler = tc.Sampler(graph, fanout=[4, 4], weight="w")

    def edges(seed):
        return sampler.sample(range(30), seed=seed).edge.tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(edges, range(64))) == list(map(edges, range(64)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": [NODES]}, "100"),
        ({"seeds": [-2]}, "-2"),
        ({"seeds": [2**32]}, "4294967296"),
        ({"seeds": [0.5]}, "0.5"),
        ({"seeds": np.ones(NODES, bool)}, "mask"),
        ({"seeds": {"paper": [0]}}, "no types"),
        ({"exclude": [1500]}, "1500"),
        ({"exclude": [-4]}, "-4"),
        ({"seed_time": [1, 2]}, r"\b2\b.*\b1\b|\b1\b.*\b2\b"),
        ({"seed_time": [np.nan]}, "(?i)nan"),
        ({"seed_time": None}, "time"),
        ({"seed": 1.5}, "seed"),
    ],
)
def test_bad_requests_leave_the_sampler_working(graph, arguments, message):
    sampler, good = tc.Sampler(graph, fanout=[2], time="t"), {"seeds": [0], "seed_time": [1500]}
    with pytest.raises(tc.Error, match=message):
        sampler.sample(**good | arguments)
    with pytest.raises(tc.Error, match=message):
        list(sampler.batches(**good | arguments))
    check_edges(sampler.sample(**good), SRC, DST)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": "neighbour"}, "neighbor"),
        ({"replce": True}, "unknown option `replce`"),
        ({"replace": "maybe"}, "replace"),
        ({"fanout": None}, "fanout"),
        ({"fanout": [2, -2]}, "fanout"),
        ({"fanout": [2.5]}, "fanout"),
        ({"weight": "cost"}, "cost"),
        ({"frontier": "old"}, "frontier"),
        ({"direction": "up"}, "direction"),
        ({"threads": 0}, "threads"),
        ({"node_features": {"x": np.ones(3)}}, r"x.*\b3\b"),
        ({"edge_features": {"e": np.full(1500, None)}}, "objects"),
    ],
)
def test_bad_settings(graph, arguments, message):
    with pytest.raises(tc.Error, match=message):
        tc.Sampler(graph, **{"fanout": [2]} | arguments)


@pytest.mark.parametrize(("weight", "message"), [(-1, "-1"), (np.nan, "NaN"), (np.inf, "inf")])
def test_bad_weights(weight, message):
    with pytest.raises(tc.Error, match=message):
        tc.Sampler(fans(1, 2, w=[1.0, weight]), fanout=[1], weight="w").sample([0])


def test_exhausted_fuel_leaves_the_sampler_working():
    sampler = tc.Sampler(fans(50_000, 4), fanout=[2], limits=tc.Limits(fuel=300_000))
    with pytest.raises(tc.PluginError, match=r"out of fuel.*Limits\.fuel"):
        sampler.sample(range(50_000))
    with pytest.raises(tc.PluginError, match="out of fuel"):
        list(sampler.batches(range(50_000), 50_000))
    assert len(sampler.sample([0]).edge) == 2


def test_a_plugins_sampler_with_an_option():
    offer = tc.load_plugin(EXAMPLES / "top-p.wasm")["top-p"]
    sampler = tc.Sampler(fans(1, 4, w=[1, 5, 1, 3]), offer, fanout=[-1], weight="w", top_p=0.75)
    assert sorted(sampler.sample([0]).edge) == [1, 3]


@pytest.mark.parametrize(
    ("name", "message"),
    [("trap", "crashed"), ("panic", "on purpose"), ("position-out-of-range", "position"), ("endless-loop", "fuel")],
)
def test_a_failing_plugin_leaves_the_sampler_working(graph, name, message):
    """These samplers fail only when node 0 is the first seed."""
    offer = tc.load_plugin(MISBEHAVING_SAMPLERS, limits=tc.Limits(fuel=1e7))[name]
    sampler = tc.Sampler(graph, offer, fanout=[1])
    with pytest.raises(tc.PluginError, match=f"sampler {name}: .*{message}"):
        sampler.sample([0])
    with pytest.raises(tc.PluginError, match=message):
        list(sampler.batches([1, 0, 2], 1))
    check_edges(sampler.sample([1]), SRC, DST)
