"""Row i of a `.npy` file goes to the node with id i, or the file is refused."""

import numpy as np
import pytest
from converted import convert, nanoseconds, refusal

ROWS = np.random.default_rng(0).integers(0, 100, (700, 5, 40))


def node_data(tc, **arrays):
    return [
        word for name, rows in arrays.items() for word in ("--node-data", f"{name}={tc.write(f'{name}.npy', rows)}")
    ]


@pytest.mark.parametrize("ids", ["numbers", "labels"])
def test_any_order_and_type(tc, ids):
    arrays = {
        "plain": ROWS.astype("f4"),
        "fortran": np.asfortranarray(ROWS.astype("f2")),
        "swapped": np.asfortranarray(ROWS[:, 0].astype(">i8")),
        "mask": ROWS[:, 0, 0] < 50,
    }
    graph = convert(
        tc, tc.write("g.csv", "650,3\n3,41\n"), *node_data(tc, **arrays), "--ids", ids, "--max-memory", "9K"
    )
    graph.check([650, 3], [3, 41])
    for name, rows in arrays.items():
        expected = rows.astype(rows.dtype.newbyteorder("<"))[[3, 41, 650] if ids == "labels" else slice(None)]
        np.testing.assert_array_equal(graph.node_data[name], expected, strict=True)


def test_rows_make_sparse_ids_node_numbers(tc):
    tc.write("g.csv", "650,3\n")
    assert convert(tc, "g.csv").count == 2
    graph = convert(tc, "g.csv", *node_data(tc, x=ROWS))
    assert graph.labels is None and graph.count == 700


def test_a_converted_graph_takes_rows_by_node_number(tc):
    convert(tc, tc.write("g.csv", "src,dst\nbob,ann\ncy,bob\n"))
    born = np.array(["1990", "1980", "2000"], "datetime64[Y]")
    graph = convert(tc, "g.tcgraph", *node_data(tc, born=born))
    graph.check(["bob", "cy"], ["ann", "bob"])
    assert np.array_equal(graph.node_data["born"], nanoseconds(*born)) and graph.kinds == {"born": "datetime64"}
    assert "already has a node column" in refusal(tc, "g.tcgraph", *node_data(tc, born=born))
    assert "it has 4 rows, but the graph has 3 nodes" in refusal(tc, "g.tcgraph", *node_data(tc, x=np.zeros(4)))


def test_node_types(tc):
    tc.write("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n")
    assert "name the column row.x or column.x" in refusal(tc, "g.mtx", *node_data(tc, x=np.zeros(3)))
    assert convert(tc, "g.mtx", *node_data(tc, **{"column.x": np.arange(3)})).node_data["x"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("edges", "rows", "cause"),
    [
        ("1,2\n2,3\n", np.zeros(3), "it has 3 rows, but the ids number 4 nodes from 0"),
        ("1000,2000\n", np.zeros(2), "none of its 2 rows to id 1000; for rows in another order, convert without"),
        ("src,dst\na,b\n", np.zeros(2), "the ids are text, so they name no rows of it; convert without node data"),
        ("0,1\n", np.array(["a", "b"]), "must be numbers or dates"),
        ("0,1\n", np.array(5), "with a row for each node"),
        ("0,1\n", np.array(["2020", "NaT"], "datetime64[D]"), "NaT"),
    ],
)
def test_rows_that_name_no_nodes(tc, edges, rows, cause):
    line = refusal(tc, tc.write("g.csv", edges), *node_data(tc, x=rows))
    assert line.startswith("error: x.npy: ") and cause in line


def test_arrays_of_two_lengths(tc):
    arrays = node_data(tc, x=np.zeros(3), y=np.zeros(4))
    assert "y.npy: it has 4 rows, but the graph has 3 nodes" in refusal(tc, tc.write("g.csv", "0,1\n"), *arrays)
