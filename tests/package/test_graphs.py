"""Graphs, with dense NumPy matrices as the oracle."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from samples import LAYOUTS, check_edges, random_edges
from scipy import sparse

import tensorcell as tc

NODES = 40
SRC, DST = random_edges(NODES, 300)


def csc(dtype=np.int64):
    order = np.argsort(DST, kind="stable")
    return np.searchsorted(DST[order], np.arange(NODES + 1)).astype(dtype), SRC[order].astype(dtype)


def check(graph):
    counts = np.zeros((NODES, NODES), int)
    np.add.at(counts, (SRC, DST), 1)
    u, v = np.indices(counts.shape)
    assert (graph.num_nodes(), graph.num_edges()) == (NODES, len(SRC))
    np.testing.assert_array_equal(graph.has_edges_between(u, v), counts > 0, strict=True)
    np.testing.assert_array_equal(graph.has_edges_between(3, v[0]), counts[3] > 0)
    np.testing.assert_array_equal(graph.in_degrees(), counts.sum(0), strict=True)
    np.testing.assert_array_equal(graph.out_degrees([5, 0, 5]), counts.sum(1)[[5, 0, 5]], strict=True)
    for node in range(NODES):
        assert graph.has_edges_between(node, np.int32(7)) is bool(counts[node, 7])
        assert (graph.in_degrees(node), graph.out_degrees(node)) == (counts[:, node].sum(), counts[node].sum())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_any_layout(layout, dtype):
    check(tc.Graph.from_edges(*map(LAYOUTS[layout], (SRC.astype(dtype), DST.astype(dtype)))))
    check(tc.Graph.from_csc(*map(LAYOUTS[layout], csc(dtype))))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.uint64, np.float32])
def test_any_type_of_whole_number(dtype):
    check(tc.Graph.from_edges(SRC.astype(dtype), DST))


def test_no_edges():
    graph = tc.Graph.from_edges([], [], num_nodes=2)
    assert graph.in_degrees().tolist() == [0, 0] and not graph.has_edges_between(0, 1)
    assert graph.has_edges_between([], []).shape == (0,)
    assert tc.Graph.from_edges([], []).num_nodes() == 0


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_csc_arrays_are_borrowed(dtype):
    indptr, indices = csc(dtype)
    graph, alive = tc.Graph.from_csc(indptr, indices), weakref.ref(indices)
    del indptr, indices
    check(graph)
    assert alive() is not None
    del graph
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("form", ["coo_array", "csr_array", "csc_array", "csr_matrix", "lil_matrix"])
def test_from_scipy(form):
    dense = np.array([[0, 2.0, 0], [0, 0, 0], [5.0, 0, 7.0]])
    graph = tc.Graph.from_scipy(getattr(sparse, form)(dense))
    np.testing.assert_array_equal(graph.has_edges_between(*np.indices((3, 3))), dense != 0)
    batch = tc.Sampler(graph, fanout=[-1], weight="weight").sample([0])
    assert batch.node.tolist() == [0, 2]
    with pytest.raises(tc.Error, match="square"):
        tc.Graph.from_scipy(getattr(sparse, form)(dense[:2]))


def test_save_and_load(tmp_path):
    times = np.arange(len(SRC))
    tc.Graph.from_edges(SRC, DST, edge_data={"t": times}).save(tmp_path / "é graph.tcgraph")
    graph = tc.Graph.load(tmp_path / "é graph.tcgraph")
    check(graph)
    batch = tc.Sampler(graph, fanout=[-1], time="t").sample([1], seed_time=[150])
    check_edges(batch, SRC, DST)
    assert sorted(batch.edge) == list(np.flatnonzero((DST == 1) & (times <= 150)))


def test_an_edge_list_with_text_ids(tmp_path):
    path = tmp_path / "mail.csv"
    path.write_text("reader,writer\nann,bob\ncy,bob\n")
    graph = tc.Graph.load(path, header=True, ends=("writer", "reader"))
    by_path = pickle.loads(pickle.dumps(graph))
    path.unlink()
    for each in (graph, by_path, pickle.loads(pickle.dumps(graph))):
        assert dict(zip(each.node_labels(), each.out_degrees(), strict=True)) == {"ann": 0, "bob": 2, "cy": 0}


def test_a_typed_graph():
    writes, cites = ("author", "writes", "paper"), ("paper", "cites", "paper")
    graph = tc.Graph.from_typed_edges({writes: ([0, 1, 1], [2, 2, 0]), cites: np.array([[3], [2]])}, {"venue": 5})
    assert sorted(graph.node_types) == ["author", "paper", "venue"] and graph.edge_types == [writes, cites]
    assert [graph.num_nodes(name) for name in ("author", "paper", "venue", None)] == [2, 4, 5, 11]
    assert (graph.num_edges(writes), graph.num_edges()) == (3, 4)
    assert graph.in_degrees(edge_type=writes).tolist() == [1, 0, 2, 0]
    assert graph.out_degrees(edge_type=writes).tolist() == [1, 2]
    assert graph.has_edges_between(3, 2, cites) and not graph.has_edges_between(0, 0, writes)
    with pytest.raises(tc.Error, match="edge_type"):
        graph.has_edges_between(0, 0)
    with pytest.raises(tc.Error, match="reader"):
        graph.num_nodes("reader")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.Graph.from_edges([0, 1], [1]), r"\b2\b.*\b1\b"),
        (lambda: tc.Graph.from_edges([0, -3], [1, 1]), "-3"),
        (lambda: tc.Graph.from_edges([0, 9], [1, 1], num_nodes=4), "9"),
        (lambda: tc.Graph.from_edges([0, 2**40], [1, 1]), "1099511627776|4294967295"),
        (lambda: tc.Graph.from_edges([0, 2**70], [1, 1]), "64 bits"),
        (lambda: tc.Graph.from_edges(np.array([2**63], np.uint64), [1]), "out of range"),
        (lambda: tc.Graph.from_edges([0, 1.5], [1, 1]), r"src\[1\] is 1.5"),
        (lambda: tc.Graph.from_edges([0], [np.nan]), r"dst\[0\] is nan"),
        (lambda: tc.Graph.from_edges(["a"], ["b"]), "whole numbers"),
        (lambda: tc.Graph.from_edges([[0, 1]], [[1, 0]]), "one axis"),
        (lambda: tc.Graph.from_edges([0], [1], num_nodes=-1), "num_nodes"),
        (lambda: tc.Graph.from_edges([0], [1], edge_data={"cost": [1, 2]}), "cost"),
        (lambda: tc.Graph.from_edges([0], [1], node_data={"age": [1]}, num_nodes=2), "age"),
        (lambda: tc.Graph.from_csc([0, 2, 1, 2], [0, 1]), "indptr"),
        (lambda: tc.Graph.from_csc([0, 1, 5], [0, 1]), "indptr"),
        (lambda: tc.Graph.from_csc([], []), "indptr"),
        (lambda: tc.Graph.from_csc([0, 1, 2], [0, 7]), "7"),
        (lambda: tc.Graph.from_scipy(np.eye(2)), "SciPy"),
        (lambda: tc.Graph.from_typed_edges({"cites": ([0], [1])}), "source type"),
        (lambda: tc.Graph.load("absent.npz"), "absent.npz"),
        (lambda: tc.Graph.from_edges([0], [1]).has_edges_between(0, 7), "7"),
        (lambda: tc.Graph.from_edges([0], [1]).has_edges_between(0, 2**32), "4294967296"),
        (lambda: tc.Graph.from_edges([0], [1]).has_edges_between([0], [-1]), "-1"),
        (lambda: tc.Graph.from_edges([0], [1]).has_edges_between([0, 1], [0, 1, 0]), "shape"),
        (lambda: tc.Graph.from_edges([0], [1]).has_edges_between(0.5, 1), "0.5"),
        (lambda: tc.Graph.from_edges([0], [1]).in_degrees(-1), "-1"),
        (lambda: tc.Graph.from_edges([0], [1]).out_degrees([0, 7]), "7"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tc.Error, match=message):
        call()


@pytest.mark.large
def test_more_than_four_billion_edges():
    # Zeros that are never written take no memory.
    indices = np.zeros(2**32 + 3, np.int32)
    indices[-3:] = [0, 1, 2]
    graph = tc.Graph.from_csc(np.array([0, 2**31, 2**32, 2**32 + 3]), indices)
    batch = tc.Sampler(graph, "neighbor", fanout=[3]).sample([2, 1], seed=0, exclude=[2**32 + 1])
    assert graph.num_edges() == 2**32 + 3 and graph.has_edges_between(1, 2) and not graph.has_edges_between(2, 1)
    assert sorted(batch.edge[batch.col == 0]) == [2**32, 2**32 + 2]
    assert [2**31 <= edge < 2**32 for edge in batch.edge[batch.col == 1]] == [True] * 3
    assert np.array_equal(batch.node[batch.row], indices[batch.edge])


def test_thousands_of_types_keep_their_names(tmp_path):
    count = 3000
    edges = {(f"n.{at}", f"to {at // 2}", f"n.{at + 1}"): ([at % 3], [0]) for at in range(count)}
    tc.Graph.from_typed_edges(edges).save(tmp_path / "chain.tcgraph")
    graph = tc.Graph.load(tmp_path / "chain.tcgraph")
    assert graph.edge_types == list(edges)
    features = {key: {"at": np.array([at])} for at, key in enumerate(edges)}
    sampler = tc.Sampler(graph, fanout=dict.fromkeys(edges, (1,)), edge_features=features)
    batch, last = sampler.sample({f"n.{count}": [0]}), graph.edge_types[-1]
    assert batch.node[last[0]].tolist() == [(count - 1) % 3]
    assert batch.edge_features[last]["at"].tolist() == [count - 1]
    with pytest.raises(tc.Error, match="unknown edge type"):
        graph.num_edges("to 0")
