"""A graph that borrows the indexes of another, as the workers of the Ray stages do."""

import pickle

import numpy as np
import pytest
from samples import random_edges

import tensorcell as tc

SRC, DST = random_edges(100, 5000)


def addresses(graph):
    indexes = graph._native.indexes()
    return [(*key, name, array.ctypes.data) for *key, arrays, sums in indexes for name, array in arrays + sums]


@pytest.mark.parametrize(
    "settings",
    [
        {"fanout": [3], "weight": "w", "replace": True},
        {"fanout": [3], "weight": "w", "time": "t", "replace": True},
        {"fanout": [3], "time": "w", "direction": "out"},
        {"sampler": "walk", "weight": "w"},
        {"sampler": "walk", "weight": "w", "time": "t"},
    ],
)
def test_borrowed_indexes_give_the_same_samples_and_none_is_built_again(settings):
    graph = tc.Graph.from_edges(SRC, DST, edge_data={"w": np.sqrt(np.arange(5000)), "t": np.arange(5000) % 90})
    request = {"seed": 1, "exclude": np.arange(900), "seed_time": np.full(100, 50) if "time" in settings else None}
    expected = tc.Sampler(graph, **settings).sample(np.arange(100), **request)
    other = pickle.loads(pickle.dumps(graph))
    other._native.adopt(graph._native.indexes())
    found = tc.Sampler(other, **settings).sample(np.arange(100), **request)
    assert np.array_equal(found.edge, expected.edge) and np.array_equal(found.nodes, expected.nodes)
    assert len(addresses(graph)) > 1 and addresses(other) == addresses(graph)
    with pytest.raises(tc.Error, match="belongs to other edges"):
        tc.Graph.from_edges([0], [1])._native.adopt(graph._native.indexes())


def parts(graph):
    """The names of the arrays in each index, by whether it is of out-edges and by its time column."""
    found = {
        (out, time and time[0]): {name for name, _ in arrays + sums}
        for _, out, time, arrays, sums in graph._native.indexes()
    }
    return {key: names for key, names in found.items() if names}


OUT = {"offsets", "neighbors", "slots"}
TIMED = {"neighbors", "slots", "timestamps"}


@pytest.mark.parametrize(
    ("indexes", "settings", "stored"),
    [
        ([], {"fanout": [3]}, {}),
        (
            ["edge-ids", "weight=w"],
            {"fanout": [3], "weight": "w", "replace": True},
            {(False, None): {"slots-by-id", "w"}},
        ),
        (
            ["time=t,weight=w"],
            {"fanout": [3], "weight": "w", "time": "t", "replace": True},
            {(False, "t"): TIMED | {"w"}},
        ),
        ("out,time=w", {"fanout": [3], "time": "w", "direction": "out"}, {(True, None): OUT, (True, "w"): TIMED}),
        (["out,weight=w"], {"sampler": "walk", "weight": "w"}, {(True, None): OUT | {"w"}}),
    ],
)
def test_a_file_stores_the_indexes_that_are_asked_for_and_a_sampler_needs_no_other(tmp_path, indexes, settings, stored):
    graph = tc.Graph.from_edges(SRC, DST, edge_data={"w": np.sqrt(np.arange(5000)), "t": np.arange(5000) % 90})
    request = {"seed": 1, "seed_time": np.full(100, 50) if "time" in settings else None}
    request["exclude"] = np.arange(900) if "edge-ids" in indexes else None
    graph.out_degrees()
    graph.save(tmp_path / "g.tcgraph", indexes)
    other = tc.Graph.load(tmp_path / "g.tcgraph")
    assert parts(other) == stored
    expected, found = (tc.Sampler(each, **settings).sample(np.arange(100), **request) for each in (graph, other))
    assert np.array_equal(found.edge, expected.edge) and np.array_equal(found.nodes, expected.nodes)
    assert parts(other) == stored


def test_new_weights_replace_stored_sums(tmp_path):
    tc.Graph.from_edges(SRC, DST, edge_data={"w": np.ones(5000)}).save(tmp_path / "g.tcgraph", ["weight=w"])
    odd = tc.Graph.load(tmp_path / "g.tcgraph").with_columns({"w": np.arange(5000) % 2})
    odd.save(tmp_path / "odd.tcgraph", ["weight=w"])
    for graph in odd, tc.Graph.load(tmp_path / "odd.tcgraph"):
        assert (tc.Sampler(graph, fanout=[3], weight="w", replace=True).sample(np.arange(100)).edge % 2).all()


@pytest.mark.parametrize(
    ("index", "error"),
    [("in", "is no index"), ("weight=v", "unknown edge column"), ("weight=w", "not negative"), ("time=t", "NaN")],
)
def test_an_index_that_cannot_be_built(tmp_path, index, error):
    graph = tc.Graph.from_edges([0], [1], edge_data={"w": [-1.0], "t": [np.nan]})
    with pytest.raises(tc.Error, match=error):
        graph.save(tmp_path / "g.tcgraph", [index])
    assert not list(tmp_path.iterdir())
