"""What changes from batch to batch: arrays, options, and the columns of `with_columns`."""

import pickle
import resource
from pathlib import Path

import numpy as np
import pytest

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell_sdk import sampler

NODES = 40
EDGES = 4000
RNG = np.random.default_rng(0)
SOURCES, TARGETS = RNG.integers(NODES, size=(2, EDGES))
TIMES = 2**60 + RNG.permutation(EDGES)
GRAPH = tc.Graph.from_edges(SOURCES, TARGETS, edge_data={"w": np.ones(EDGES), "t": TIMES})


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@sampler
def best(hops, sign: int = 1, top_k: int = 1):
    for hop in hops:
        hop.pick(hop.lists.top_k(sign * sdk.batch_array("scores")[hop.lists.edge_ids], top_k))


def best_edge(scores, node, own=TARGETS):
    return np.where(own == node, scores, -np.inf).argmax()


@pytest.mark.parametrize("direction", ["in", "out"])
def test_arrays_and_options_hold_for_one_batch(direction):
    own = TARGETS if direction == "in" else SOURCES
    drawer = tc.Sampler(GRAPH, best, fanout=[1], sign=-1, direction=direction)
    for options, sign in [({}, -1), ({"sign": 1}, 1), ({"options": {"top-k": 1}}, -1), ({}, -1)]:
        scores = RNG.random(EDGES)
        batch = drawer.sample([3], arrays={"scores": scores}, **options)
        assert batch.edge.tolist() == [best_edge(sign * scores, 3, own)]


def test_prefetched_batches_keep_the_arrays_that_they_were_given():
    drawer = tc.Sampler(GRAPH, best, fanout=[1], threads=2)
    scores = np.zeros(EDGES)

    def requests():
        for _ in range(20):
            scores[:] = RNG.random(EDGES)
            yield tc.Request([5], tag=best_edge(-scores, 5), arrays={"scores": scores}, sign=-1)

    assert all(batch.edge.tolist() == [batch.tag] for batch in drawer.prefetch(requests()))
    expected = [best_edge(-scores, node) for node in range(NODES)]
    batches = drawer.batches(np.arange(NODES), 8, arrays={"scores": scores}, sign=-1)
    scores[:] = 0
    assert np.concatenate([batch.edge for batch in batches]).tolist() == expected


def test_mistakes_in_a_request_are_named():
    drawer = tc.Sampler(GRAPH, best, fanout=[1], columns=["w"])
    with pytest.raises(Exception, match="this batch has no array 'scores'"):
        drawer.sample([0], arrays={"score": [1]})
    with pytest.raises(tc.Error, match="top_p"):
        drawer.sample([0], top_p=0.5)
    with pytest.raises(tc.Error, match="top_p"):
        drawer.batches([0], top_p=0.5)
    with pytest.raises(tc.Error, match="use `with_columns`"):
        drawer.sample([0], arrays={"w": np.ones(EDGES)})


@pytest.mark.parametrize("seed_time", [TIMES[:3], np.float32([2e18, 0, 1.5e18])])
def test_each_list_knows_the_time_of_its_seed(seed_time):
    @sampler
    def probe(hops):
        for hop in hops:
            assert hop.seeds == hop.lists.seeds.tolist()
            assert hop.lists.seed_times.tolist() == seed_time[hop.seeds].tolist()
            hop.pick(hop.lists.sample(2))

    assert len(tc.Sampler(GRAPH, probe, fanout=[2, 2], time="t").sample([1, 2, 3], seed_time=seed_time).edge)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8])
def test_a_sampler_reads_the_times_that_were_given(dtype):
    times = np.array([-100, -0.25, 0, 0.1, 1.5, 127]).astype(dtype)

    @sampler
    def probe(hops):
        for hop in hops:
            assert hop.lists.values("t").tolist() == next(hop.edge_values("t")) == times.tolist()

    graph = tc.Graph.from_edges(np.arange(6), np.zeros(6, int), edge_data={"t": times[::-1]})
    tc.Sampler(graph, probe, fanout=[1], time="t").sample([0], seed_time=[np.inf])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    "settings",
    [
        {"fanout": [3, 2]},
        {"fanout": [3], "replace": True, "direction": "out"},
        {"fanout": [3], "time": "t"},
        {"sampler": "labor", "fanout": [3]},
        {"sampler": "walk", "length": 3},
    ],
)
def test_new_weights_give_the_batches_of_a_graph_that_was_built_with_them(settings, dtype):
    rng = np.random.default_rng(1)
    graph = GRAPH
    request = {"seed_time": TIMES[:2]} if "time" in settings else {}
    for step in range(3):
        columns = {"w": (rng.random(EDGES) * 4).astype(dtype)}
        if step != 1:
            times = columns["t"] = rng.permutation(TIMES)
        graph = graph.with_columns(edge_data=columns)
        built = tc.Graph.from_edges(SOURCES, TARGETS, edge_data={"w": columns["w"], "t": times})
        drawers = [tc.Sampler(it, weight="w", **settings) for it in (graph, built)]
        # Enough batches for the sums of single lists to give way to an index.
        for seed in range(30):
            exclude = np.arange(0, EDGES, 5) if seed % 7 == 0 else None
            ours, expected = (it.sample([seed, 39], seed=seed, exclude=exclude, **request) for it in drawers)
            assert np.array_equal(ours.edge, expected.edge) and np.array_equal(ours.nodes, expected.nodes)


def test_new_weights_share_the_indexes_and_build_none_for_a_small_batch():
    def indexes(graph):
        return {
            name: array.ctypes.data for *_, arrays, sums in graph._native.indexes() for name, array in arrays + sums
        }

    graph = tc.Graph.from_edges(SOURCES, TARGETS, edge_data={"w": np.ones(EDGES), "v": np.ones(EDGES)})
    changed = graph.with_columns(edge_data={"w": RNG.random(EDGES)})
    for weight in ("w", "v"):
        tc.Sampler(changed, "walk", length=2, weight=weight).sample([0])
    assert indexes(changed) == indexes(graph) and indexes(graph).keys() == {"offsets", "neighbors", "slots", "v"}


def test_a_list_that_is_drawn_from_again_and_again_gets_an_index():
    star = tc.Graph.from_edges(np.zeros(1000, int), np.arange(1000)).with_columns(edge_data={"w": np.ones(1000)})
    tc.Sampler(star, "walk", length=1, weight="w").sample([0] * 10)
    assert any(sums for *_, sums in star._native.indexes())


@pytest.mark.parametrize("replaced", ["t", "w"])
def test_the_sums_of_a_replaced_column_are_freed(replaced):
    ends = RNG.integers(20, size=(2, 200_000))
    base = tc.Graph.from_edges(*ends, edge_data={"w": np.ones(200_000), "t": np.zeros(200_000)})

    def step():
        graph = base.with_columns(edge_data={replaced: np.ones(200_000)})
        tc.Sampler(graph, fanout=[1], weight="w", time="t", replace=True).sample([*range(20)] * 2, seed_time=[1] * 40)
        return resident_bytes()

    sizes = [step() for _ in range(25)]
    # Each step's sums take 1.6 MB.
    assert sizes[-1] - sizes[4] < 12e6


def test_new_times_of_nodes_order_the_lists_anew():
    graph = tc.Graph.from_edges([1, 2], [0, 0], node_data={"t": [5, 1, 9]})
    later = graph.with_columns(node_data={"t": [5, 9, 1]})
    nodes = [tc.Sampler(it, fanout=[-1], time="t").sample([0]).node.tolist() for it in (graph, later, graph)]
    assert nodes == [[0, 1], [0, 2], [0, 1]]


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
@pytest.mark.parametrize("settings", [{"fanout": [2]}, {"fanout": [500]}, {"sampler": "labor", "fanout": [2]}])
def test_a_bad_new_weight_fails_the_batch_that_reads_it(bad, settings):
    weights = np.ones(EDGES)
    weights[0] = bad
    drawer = tc.Sampler(GRAPH.with_columns(edge_data={"w": weights}), weight="w", **settings)
    with pytest.raises(tc.Error, match=r"`weight`: .* must be finite and not negative"):
        drawer.sample([TARGETS[0]])


def test_new_columns_are_saved_and_pickled_with_their_edges(tmp_path):
    graph = GRAPH.with_columns(edge_data={"w": np.arange(EDGES) == 7}, node_data={"x": np.eye(NODES)})
    graph.save(tmp_path / "g.tcgraph")
    for each in (graph, tc.Graph.load(tmp_path / "g.tcgraph"), pickle.loads(pickle.dumps(graph))):
        assert tc.Sampler(each, fanout=[-1], weight="w").sample(np.arange(NODES)).edge.tolist() == [7]
        assert (sorted(each.edge_columns()), each.node_columns()) == (["t", "w"], ["x"])
        assert np.array_equal(each.node_data("x"), np.eye(NODES))
    with pytest.raises(tc.Error, match="there are 4000 edges"):
        GRAPH.with_columns(edge_data={"w": [1.0]})


@pytest.mark.parametrize("order", [np.arange(EDGES), np.lexsort([SOURCES, TARGETS])])
def test_the_edges_between_pairs(order):
    sources, targets = SOURCES[order], TARGETS[order]
    u, v = RNG.integers(NODES, size=(2, 50))
    expected = np.nonzero((sources == u[:, None]) & (targets == v[:, None]))
    assert np.array_equal(tc.Graph.from_edges(sources, targets).edges_between(u, v), expected)
