"""Features that are columns of the graph, strided or mapped from a file, and the indexes that a file stores."""

import os
import pickle
import sys

import numpy as np
import pytest
from samples import random_edges

import tensorcell as tc

NODES = 400
SRC, DST = random_edges(NODES, 3000)
X = np.random.default_rng(0).random((NODES, 6, 40), np.float32)
W = np.arange(3000.0)
VIEWS = {
    "whole": lambda x: x,
    "some columns": lambda x: x[:, 2, 3:20],
    "two runs": lambda x: x[:, ::3],
    "one number": lambda x: x[:, 1, 1],
    "reversed": lambda x: x[::-1, :, ::-2],
    "transposed": lambda x: x.transpose(0, 2, 1),
    "Fortran order": lambda x: x.reshape(-1, NODES).T,
    "every other row": lambda x: x.reshape(2 * NODES, -1)[1::2],
    "broadcast": lambda x: np.broadcast_to(x[5], x.shape),
    "big-endian": lambda x: x.view(">u4"),
    "unaligned": lambda x: x.view(np.uint8)[:, 0, 1:9].view(np.uint32),
    "a record's field": lambda x: x.view([("a", "u1", 4), ("b", "f4")])["b"],
    "no columns": lambda x: x[:, :0],
}


@pytest.fixture
def graph():
    return tc.Graph.from_edges(SRC, DST, NODES, {"w": W}, {"x": X, "y": np.arange(NODES) % 7})


def mapped(folder, mode="r"):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode=mode)


def check(sampler, expected):
    batch = sampler.sample(np.arange(0, NODES, 9), seed=0)
    np.testing.assert_array_equal(batch.node_features["x"], expected[batch.node])
    assert batch.node_features["x"].dtype == expected.dtype.newbyteorder("=")


def test_columns_of_the_graph_by_name(graph):
    graph = graph.with_columns({"later": -W})
    batch = tc.Sampler(graph, fanout=[3, 2], node_features=["x", "y"], edge_features=["w", "later"]).sample([1, 2, 3])
    np.testing.assert_equal(batch.node_features, {"x": X[batch.node], "y": batch.node % 7})
    np.testing.assert_equal(batch.edge_features, {"w": W[batch.edge], "later": -W[batch.edge]})
    batch = tc.Sampler(graph, "shadow", fanout=[3], node_features={"label": "y", "z": X}, edge_features=["w"]).sample(
        [1]
    )
    np.testing.assert_equal(batch.node_features, {"label": batch.node % 7, "z": X[batch.node]})
    np.testing.assert_equal(batch.edge_features, {"w": W[batch.edge]})
    for features in ["nope"], {"a": "nope"}:
        with pytest.raises(tc.Error, match=r"unknown node column .nope"):
            tc.Sampler(graph, fanout=[1], node_features=features)


def test_each_type_gets_the_columns_that_it_has():
    buys = ("user", "buys", "item")
    graph = tc.Graph.from_typed_edges({buys: (SRC, DST)}, {"user": NODES}, {buys: {"w": W}}, {"item": {"x": X}})
    for features in ["x"], {"item": ["x"]}:
        batch = tc.Sampler(graph, fanout=[2], node_features=features, edge_features=["w"]).sample({"item": [4, 5]})
        np.testing.assert_equal(batch.node_features, {"user": {}, "item": {"x": X[[4, 5]]}})
        np.testing.assert_equal(batch.edge_features, {buys: {"w": W[batch.edge[buys]]}})


def test_edges_and_rows_come_in_the_callers_order(graph):
    np.testing.assert_array_equal(graph.edges(), [SRC, DST])
    np.testing.assert_array_equal(graph.edge_data("w"), W)
    np.testing.assert_array_equal(graph.with_columns({"w": -W}).edge_data("w", edges=[7, 2, 7]), [-7, -2, -7])
    np.testing.assert_array_equal(graph.node_data("x", nodes=[3, 0]), X[[3, 0]])
    assert graph.node_data("x", nodes=[]).shape == (0, 6, 40)
    with pytest.raises(tc.Error, match="out of range"):
        graph.edge_data("w", edges=[3000])


@pytest.mark.parametrize("view", VIEWS)
def test_any_layout_in_memory_mapped_or_pickled(graph, tmp_path, view):
    expected = VIEWS[view](X)
    for x in X, mapped(tmp_path):
        sampler = tc.Sampler(graph, fanout=[3], node_features={"x": VIEWS[view](x)})
        check(sampler, expected)
        check(pickle.loads(pickle.dumps(sampler)), expected)
    assert len(pickle.dumps(sampler._node_features)) < X.nbytes / 5


def test_a_graph_pickles_its_mapped_columns_by_reference(graph, tmp_path):
    graph.save(tmp_path / "g.tcgraph")
    x = mapped(tmp_path)
    loaded = tc.Graph.load(tmp_path / "g.tcgraph").with_columns({"w": W}, {"x": x}).with_columns({"w": -W})
    for each in loaded, tc.Graph.from_edges(SRC, DST, NODES, {"w": -W}, {"x": x}):
        pickled = pickle.dumps(pickle.loads(pickle.dumps(each)))
        assert len(pickled) < X.nbytes / 5 or sys.platform != "linux"
        check(tc.Sampler(pickle.loads(pickled), fanout=[3], node_features=["x"]), X)
        np.testing.assert_array_equal(pickle.loads(pickled).edge_data("w"), -W)


def test_a_pickle_refuses_a_file_that_has_changed(graph, tmp_path):
    pickled = pickle.dumps(tc.Sampler(graph, fanout=[3], node_features={"x": mapped(tmp_path)}))
    os.utime(tmp_path / "x.npy", (0, 0))
    with pytest.raises(tc.Error, match=r"x\.npy.* has changed"):
        pickle.loads(pickled)


def test_what_is_written_to_a_shared_map_reaches_a_pickled_sampler(graph, tmp_path):
    x = mapped(tmp_path, "r+")
    pickled = pickle.dumps(tc.Sampler(graph, fanout=[3], node_features={"x": x}))
    x *= 2
    check(pickle.loads(pickled), 2 * X)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which file any memory is mapped from")
@pytest.mark.parametrize("change", [None, "written", "replaced"])
def test_a_private_map_is_pickled_whole_only_if_its_file_differs(graph, tmp_path, change):
    x = mapped(tmp_path, "c")
    # As a tensor's memory does, this comes without the `np.memmap`.
    sampler = tc.Sampler(graph, fanout=[3], node_features={"x": np.from_dlpack(x)})
    if change == "written":
        x[9] = 5
    elif change == "replaced":
        np.save(tmp_path / "other.npy", -X)
        (tmp_path / "other.npy").replace(tmp_path / "x.npy")
    check(pickle.loads(pickle.dumps(sampler)), np.array(x))
    assert (len(pickle.dumps(sampler._node_features)) < 1000) == (change is None)
