"""Edge lists, arrays and paths in every form that people have, from the command and from Python."""

import gzip
import io
import os
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from exports import X, export, external_data, mxnet, version_of

import tensorcell

SRC, DST = np.random.default_rng(0).integers(20, size=(2, 90))
IDS = {
    "dense": np.arange(20),
    "sparse": np.arange(20) * 1009 + 7,
    "huge": 2**63 - 1 - np.arange(20),
    "text": np.char.add("Zoë_図", np.arange(20).astype(str)),
}


def table(header, rows, separator=",", quote="", above="", between="\n", encode=str.encode):
    lines = [separator.join(f"{quote}{field}{quote}" for field in row) for row in [*header, *rows]]
    return encode(above + between.join(lines) + between)


FORMS = {
    "comma": {},
    "semicolon": {"separator": ";"},
    "tab": {"separator": "\t"},
    "spaces": {"separator": "   "},
    "comments": {"above": "# made by hand\n% for a test\n", "between": "\n# a note\n"},
    "title": {"above": "Who wrote to whom last year\n\n"},
    "blank rows": {"between": "\n\n  \n"},
    "windows": {"between": "\r\n", "above": "\ufeff"},
    "utf-16": {"separator": "\t", "encode": lambda text: text.encode("utf-16")},
    "quotes": {"quote": '"'},
    "gzip": {"encode": lambda text: gzip.compress(text.encode())},
}


def edges_of(graph):
    """In the file's order and ids."""
    batch = tensorcell.Sampler(graph, fanout=[-1], threads=1).sample(range(graph.num_nodes()))
    ends, labels = batch.node[batch.edge_index][:, np.argsort(batch.edge)], graph.node_labels()
    return (ends if labels is None else labels[ends]).tolist()


@pytest.mark.filterwarnings("ignore:.*(was left out|taken for a title)")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", IDS)
def test_edge_lists(tmp_path, form, kind):
    src, dst = IDS[kind][SRC], IDS[kind][DST]
    for header, rows in (
        ([], zip(src, dst, strict=True)),
        ([], zip(src, dst, SRC / 4, strict=True)),
        ([["SRC", "Dst"]], zip(src, dst, strict=True)),
        ([["note", "Target", "SOURCE", "weight"]], zip(["x"] * 90, dst, src, SRC / 4, strict=True)),
    ):
        (tmp_path / "edges").write_bytes(table(header, rows, **FORMS[form]))
        assert edges_of(tensorcell.Graph.load(tmp_path / "edges")) == [src.tolist(), dst.tolist()]


@pytest.mark.parametrize(("form", "kind"), [(form, list(IDS)[at % 4]) for at, form in enumerate(FORMS)])
def test_seed_files(tc, form, kind):
    ids = IDS[kind]
    graph = tc.write("g.csv", table([], zip(ids[SRC], ids[DST], strict=True)))
    seeds = tc.write(
        "seeds",
        table(
            [["note", "NODE"] if form != "spaces" else ["Seed"]],
            [["x", it][form == "spaces" :] for it in ids[[7, 3]]],
            **FORMS[form],
        ),
    )
    tc.ok("sample", graph, "--seeds", seeds, "--fanout", "-1", "-o", "out.npz")
    batch = tc.arrays("out.npz")
    np.testing.assert_equal(batch["node"][batch["seeds"]], ids[[7, 3]])
    np.testing.assert_equal(batch["node"][batch["row"]], ids[SRC[batch["edge"]]])


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("field", ["real", "integer", "pattern"])
def test_what_scipy_writes(tmp_path, symmetry, field):
    matrix = scipy.sparse.csr_array((SRC + 1, (SRC, DST)))
    matrix = matrix + matrix.T if symmetry == "symmetric" else matrix
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix, "a comment", field, symmetry=symmetry)
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    for name in "m.mtx", "m.npz":
        edges = edges_of(tensorcell.Graph.load(tmp_path / name))
        assert sorted(zip(*edges, strict=True)) == sorted(zip(*matrix.nonzero(), strict=True))


def test_an_archive_that_was_written_to_a_pipe(tmp_path):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    with zipfile.ZipFile(pipe := Pipe(), "w", zipfile.ZIP_DEFLATED) as archive, archive.open("edges.npy", "w") as entry:
        np.lib.format.write_array(entry, np.asfortranarray([SRC, DST], ">i4"))
    (tmp_path / "g.npz").write_bytes(pipe.getvalue())
    assert edges_of(tensorcell.Graph.load(tmp_path / "g.npz")) == [SRC.tolist(), DST.tolist()]


NAMES = ["with spaces", "模型 модель 🙂", "a=b,c:d@e"] + [os.fsdecode(b"caf\xe9")] * (sys.platform == "linux")


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_paths(tc, name):
    folder = tc.folder / name
    x, edges = tc.write(f"{name}/{name}.npy", X["x"]), tc.write(f"{name}/{name}.csv", "0,1\n1,2\n")
    for files, ending in (external_data, ".onnx"), (mxnet, "-symbol.json"):
        model = export(folder, files(1))
        copy = folder / f"{name if name.isprintable() else 'copy'}{ending}"
        tc.json("optimize", model, "-o", copy, *["--external-data"] * (ending == ".onnx"))
        tc.ok("run", copy, "--input", f"x={x}", "-o", f"{name}.npz")
        assert [version_of(result) for result in tc.arrays(f"{name}.npz").values()] == [1]
        tensorcell.load(copy).save(tc.folder / f"{name}.onnx")
        assert version_of(tensorcell.Session(tc.folder / f"{name}.onnx").run(None, X)[0]) == 1
    tc.json("diff", copy, f"{name}.onnx", "--html", f"{name}.html")
    tc.json("convert", edges, "-o", f"{name}.tcgraph")
    tc.json("sample", f"{name}.tcgraph", "--seeds", tc.write(f"{name}.txt", "1"), "--fanout", "1", "-o", f"{name}.npz")
    assert edges_of(tensorcell.Graph.load(tc.folder / f"{name}.tcgraph")) == [[0, 1], [1, 2]]
