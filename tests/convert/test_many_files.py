"""Edges are numbered through the files in order, and files that disagree are refused."""

import gzip

import numpy as np
import pytest
from converted import convert, csv, refusal

import tensorcell

MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n9 9 2\n2 1 0.5\n9 9 1.5\n"


def parts(tc, *contents):
    suffixes = {dict: "npz", np.ndarray: "npy"}
    return [tc.write(f"part{at}.{suffixes.get(type(it), 'csv')}", it) for at, it in enumerate(contents)]


def test_every_format_together(tc):
    tensorcell.Graph.from_edges([3, 4, 5], [2, 0, 1], edge_data={"weight": [7, 8, 9]}).save(tc.folder / "old.tcgraph")
    csr = {"format": b"csr", "shape": [9, 9], "indptr": [0, 0, *[2] * 8], "indices": [7, 6], "data": np.float32([5, 6])}
    files = parts(
        tc,
        "src,dst,weight\n0,1,1\n",
        gzip.compress(b"weight\ttarget\tsource\n2\t3\t2\n"),
        {"edge_index": [[4], [5]], "weight": np.int8([3])},
        MATRIX,
        csr,
    )
    graph = convert(tc, *files, "old.tcgraph")
    weight = [1, 2, 3, 0.5, 1.5, 0.5, 5, 6, 7, 8, 9]
    graph.check([0, 2, 4, 1, 8, 0, 1, 1, 3, 4, 5], [1, 3, 5, 0, 8, 1, 7, 6, 2, 0, 1], weight=weight)
    assert graph.count == 9 and graph.notes == []


def test_a_folder_as_spark_writes_it(tc):
    for name, text in {
        "day=2/part-0.csv": csv("src,dst,kind", [2], [0], ["c"]),
        "day=10/part-0.csv": csv("src,dst,kind", [3], [0], ["d"]),
        "day=1/part-10.csv": csv("src,dst,kind", [1], [0], ["b"]),
        "day=1/part-9.csv": csv("src,dst,kind", [0], [0], ["a"]),
        "day=1/part-0.csv": "",
        "day=1/part-1.csv": "src,dst,kind\n",
        "day=1/.part-9.csv.crc": b"crc\0",
        "_SUCCESS": b"\0",
    }.items():
        tc.write(f"edges/{name}", text)
    graph = convert(tc, "edges")
    graph.check([0, 1, 2, 3], [0, 0, 0, 0])
    assert len(graph.notes) == 1 and 'part-9.csv: column "kind" was left out' in graph.notes[0]
    # The node data does not count as a part.
    tc.write("edges/x.npy", np.zeros((4, 2)))
    convert(tc, "edges", "--node-data", "x=edges/x.npy").check([0, 1, 2, 3], [0, 0, 0, 0])
    (tc.folder / "empty").mkdir()
    assert "empty: the folder has no files" in refusal(tc, "empty")


@pytest.mark.parametrize(
    ("files", "src", "dst", "columns"),
    [
        (["dst,w,src\n1,5,0\n", "3,6,2\n", "5,7,4\n"], [0, 2, 4], [1, 3, 5], {"w": [5, 6, 7]}),
        (["user,item\n0,1\n", "item,user\n3,2\n"], [0, 2], [1, 3], {}),
        (["0 1 5\n", "2 3 0.5\n"], [0, 2], [1, 3], {"column3": [5, 0.5]}),
        (["src,dst,w\n0,1,5\n", "src,dst,w\n2,3,\n"], [0, 2], [1, 3], {"w": [5, np.nan]}),
        (["src,dst\na,b\n", "src,dst\nb,c\n", "c,a\n"], ["a", "b", "c"], ["b", "c", "a"], {}),
        (["1,2\n", np.array([[2], [3]]), "x,y\ny,1\n"], ["1", "2", "x", "y"], ["2", "3", "y", "1"], {}),
        (["7,8\n", "8,007\n"], ["7", "8"], ["8", "007"], {}),
        (["900000,5\n", np.array([[5], [2**40]])], [900_000, 5], [5, 2**40], {}),
    ],
)
def test_files_that_agree(tc, files, src, dst, columns):
    convert(tc, *parts(tc, *files)).check(src, dst, **columns)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("src,dst,w\n0,1,2\n", "src,dst\n0,1\n", 'it has no column "w", which part0.csv has'),
        ("src,dst\n0,1\n", "src,dst,w\n0,1,2\n", 'it has a column "w", which part0.csv lacks'),
        ("src,dst,w\n0,1,2\n", "src,dst,w\n0,1,x\n", "but in part0.csv it holds numbers"),
        (
            "src,dst,t\n0,1,2\n",
            "src,dst,t\n0,1,2020-01-01\n",
            'column "t" holds dates, but in part0.csv it holds numbers',
        ),
        ("user,item\n0,1\n", "movie,author\n0,1\n", 'from "movie" to "author", but those of part0.csv from "user" to'),
        ("0,1\n", "dst,src\n0,1\n", "those of part0.csv from column 1 to column 2"),
        ("0,1\n", "0,1\n1,x\n2,3\n", 'line 2: the target "x" is not a number'),
        ("src,dst,w\n0,1,2\n", {"src": [0], "dst": [1], "w": [[1, 2]]}, 'column "w": its rows have shape [2]'),
        (MATRIX, MATRIX.replace("9 9 2", "10 10 2"), "has shape [10, 10], but an earlier file's has [9, 9]"),
    ],
)
def test_files_that_disagree(tc, first, second, cause):
    files = parts(tc, first, second)
    line = refusal(tc, *files)
    assert line.startswith(f"error: {files[1]}: ") and cause in line


def test_node_arrays_in_several_archives(tc):
    part = {"src": [0, 1], "dst": [1, 2], "x": np.arange(5.0)}
    graph = convert(tc, *parts(tc, part, {"src": [3], "dst": [0]}, part))
    assert graph.count == 5 and np.array_equal(graph.node_data["x"], part["x"])
    assert "differs from an earlier one" in refusal(tc, *parts(tc, part, {**part, "x": np.ones(5)}))


def test_mistakes_on_the_command_line(tc):
    tc.write("a.csv", "0,1\n")
    assert "b.csv: No such file" in refusal(tc, "a.csv", "b.csv")
    assert "goes after -o" in tc("convert", "a.csv", "g.tcgraph").stderr
    assert "folder does not exist" in tc.refuses("convert", "a.csv", "-o", "no/g.tcgraph")
    convert(tc, "a.csv")
    assert "would overwrite it" in refusal(tc, "a.csv", "g.tcgraph")


def test_the_output_is_no_input(tc):
    folder = tc.folder / "q"
    folder.mkdir()
    for name in "jan", "feb":
        tensorcell.Graph.from_edges([0, 1], [1, 2]).save(folder / f"{name}.tcgraph")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for source, output in ("q", "q/jan.tcgraph"), ("q", "q/../q/new.tcgraph"), (".", "q/new.tcgraph"):
        assert "inside the input folder" in tc.refuses("convert", source, "-o", output)
    with pytest.raises(tensorcell.Error, match="inside the input folder"):
        tensorcell.convert_graph(folder, folder / "jan.tcgraph")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert tensorcell.convert_graph(list(folder.iterdir()), folder / "all.tcgraph").num_edges() == 4
    with pytest.raises(tensorcell.Error, match="would overwrite it"):
        tensorcell.convert_graph(list(folder.iterdir()), folder / "all.tcgraph")


@pytest.mark.parametrize("inputs", [("p/a.csv", "p/a.csv"), ("p/a.csv", "p/../p/a.csv"), ("p", "p/a.csv"), ("p", "p")])
def test_a_file_that_is_listed_twice(tc, inputs):
    tc.write("p/a.csv", "0,1\n")
    assert "a.csv: this file is among the inputs twice" in refusal(tc, *inputs)


@pytest.mark.parametrize(
    ("name", "content"), [("pos.npy", np.ones((3, 2), "f4")), ("README.md", "My graph\n"), ("LICENSE", "MIT License\n")]
)
def test_a_stray_file_in_a_folder(tc, name, content):
    tc.write("p/a.csv", "src,dst\n0,1\n")
    tc.write("p/b.CSV.gz", gzip.compress(b"src,dst\n1,2\n"))
    tc.write("p/c.csv.001", "2,3\n")
    tc.write("p/DONE", "")
    convert(tc, "p").check([0, 1, 2], [1, 2, 3])
    tc.write(f"p/{name}", content)
    line = refusal(tc, "p")
    assert all(part in line for part in ("different extensions", "a.csv", name, "list the files"))
    with pytest.raises(tensorcell.Error, match="different extensions"):
        tensorcell.Graph.load(tc.folder / "p")


def test_an_unfamiliar_header_that_starts_every_file(tc):
    files = parts(tc, "who,whom\nbob,ann\ncy,bob\n", "", "who,whom\ndan,ann\n")
    graph = convert(tc, *files)
    graph.check(["bob", "cy", "dan"], ["ann", "bob", "ann"])
    assert len(graph.notes) == 1 and '"who,whom", starts every file and was taken for a header' in graph.notes[0]
    assert len(convert(tc, *files, "--header", "false").indices) == 5


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["source,target\nbob,ann\ncy,bob\n", "person,liked\nann,bob\n"], "part0.csv has another header"),
        (["who,whom\nbob,ann\n", "who,whom\nann,bob\n", "bob,ann\n"], "part0.csv starts with it too"),
        (["bob,ann\n" * 9, "person,liked\nann,bob\n"], "no other row has its ids"),
    ],
)
def test_a_later_first_row_that_may_be_a_header(tc, files, cause):
    line = refusal(tc, *parts(tc, *files))
    assert line.startswith("error: part1.csv: line 1: ") and "may be a header or an edge" in line and cause in line


def test_first_rows_that_are_edges(tc):
    for files, src, dst, columns in [
        (["a,b\nb,c\n", "a,b\nc,a\n"], "abac", "bcba", {}),
        (["src,dst,w\na,b,1\nb,a,2\n", "c,d,3\n"], "abc", "bad", {"w": [1, 2, 3]}),
    ]:
        graph = convert(tc, *parts(tc, *files))
        graph.check(list(src), list(dst), **columns)
        assert graph.notes == []
    # Where isolated edges are common, one more is no reason to refuse the file.
    graph = convert(tc, *parts(tc, "src,dst\na,b\nc,d\n", "e,f\ng,h\n"))
    graph.check(list("aceg"), list("bdfh"))
    assert len(graph.notes) == 1 and 'part1.csv: line 1, "e,f", was taken for an edge' in graph.notes[0]


def test_python(tmp_path):
    (tmp_path / "a.csv").write_text("p,q,note\nann,bob,x\n")
    (tmp_path / "b.csv").write_text("p,q,note\nbob,cy,y\n")
    with pytest.warns(UserWarning, match='column "note" was left out'):
        graph = tensorcell.convert_graph(sorted(tmp_path.glob("*.csv")), tmp_path / "g.tcgraph", ends=["q", "p"])
    assert graph.node_labels()[graph.edges()].tolist() == [["bob", "cy"], ["ann", "bob"]]
    for arguments, cause in [
        ({"inputs": []}, "no files"),
        ({"inputs": 5}, "inputs must be a path or a list"),
        ({"max_memory": "1G"}, "max_memory must be a whole number"),
        ({"node_data": {"x": np.zeros(3)}}, "must be a path"),
        ({"indexes": ["in"]}, "is no index"),
    ]:
        with pytest.raises(tensorcell.Error, match=cause):
            tensorcell.convert_graph(**{"inputs": tmp_path / "a.csv", "output": tmp_path / "g.tcgraph", **arguments})
