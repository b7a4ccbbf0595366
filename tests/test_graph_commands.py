"""`sample`, `convert` and `inspect` on graph files, against NumPy."""

import gzip
import json
import struct
import zlib

import numpy as np
import pytest

import tensorcell
from driver import ROOT

NODES, EDGES = 40, 300
rng = np.random.default_rng(0)
SRC, DST = rng.integers(NODES, size=(2, EDGES))
WEIGHT, TIME = rng.integers(0, 4, EDGES) / 4, rng.integers(100, size=EDGES)
SEEDS = np.array([7, 3, 21])
SHOP = ROOT / "host/formats/tests/formats/version-1.tcgraph"
ARRAYS = {"src": SRC, "dst": DST, "w": WEIGHT, "t": TIME}


def lines(*columns, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def compressed(major, minor):
    order = np.argsort(major, kind="stable")
    return {"indptr": np.searchsorted(major[order], np.arange(NODES + 1)), "indices": minor[order].astype(np.int32)}


def matrix(layout, **arrays):
    """What `scipy.sparse.save_npz` writes."""
    return {"format": np.array(layout), "shape": np.array([NODES, NODES]), "data": np.ones(EDGES), **arrays}


def sample(tc, graph, *flags, seeds=SEEDS):
    seeds = tc.write("seeds.txt", seeds if isinstance(seeds, str) else lines(seeds))
    tc.ok("sample", graph, "--seeds", seeds, "-o", "out.npz", *flags)
    return tc.arrays("out.npz")


def pairs(batch):
    return sorted(zip(batch["node"][batch["row"]], batch["node"][batch["col"]], strict=True))


FILES = {
    "plain.txt": lines(SRC, DST, separator=" "),
    "辺 1.csv": "To;From\n" + lines(DST, SRC, separator=";"),
    "packed.gz": gzip.compress(lines(SRC, DST).encode()),
    "m.mtx": f"%%MatrixMarket matrix coordinate pattern general\n{NODES} {NODES} {EDGES}\n"
    + lines(SRC + 1, DST + 1, separator=" "),
    "rows.npy": np.stack([SRC, DST]),
    "columns.npy": np.stack([SRC, DST]).astype(">i4").T,
    "pairs.npz": ARRAYS,
    "pyg.npz": {"edge_index": np.stack([SRC, DST]), "x": np.zeros((NODES, 3))},
    "own.npz": compressed(DST, SRC),
    "csc.npz": matrix(b"csc", **compressed(DST, SRC)),
    "csr.npz": matrix(b"csr", **compressed(SRC, DST)),
    "coo.npz": matrix(b"coo", row=SRC, col=DST),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_edges_and_converts(tc, name):
    batch, into = sample(tc, tc.write(name, FILES[name]), "--fanout", "-1"), np.isin(DST, SEEDS)
    assert pairs(batch) == sorted(zip(SRC[into], DST[into], strict=True))
    assert tc.json("convert", name, "-o", "g.tcgraph")["edges"] == EDGES
    np.testing.assert_equal(sample(tc, "g.tcgraph", "--fanout", "-1"), batch)
    assert tc.json("inspect", "g.tcgraph") == tc.json("inspect", name)


@pytest.mark.parametrize(
    "ids", [np.arange(NODES), np.arange(NODES)[::-1] * 10**15, np.char.add("é ", np.arange(NODES).astype(str))]
)
def test_a_batch_uses_the_ids_of_the_file(tc, ids):
    graph = tc.write("g.csv", ("src,dst\n" + lines(ids[SRC], ids[DST])).encode())
    batch = sample(tc, graph, "--fanout", "3,2", seeds=ids[SEEDS])
    assert set(batch) == {"node", "row", "col", "edge", "seeds", "num_sampled_nodes", "num_sampled_edges"}
    np.testing.assert_equal(batch["node"][batch["seeds"]], ids[SEEDS])
    np.testing.assert_equal(batch["node"][batch["row"]], ids[SRC[batch["edge"]]])
    np.testing.assert_equal(batch["node"][batch["col"]], ids[DST[batch["edge"]]])
    assert batch["num_sampled_edges"][0] == np.minimum(np.bincount(DST)[SEEDS], 3).sum()
    walks = sample(tc, graph, "--sampler", "walk:length=4", seeds=ids[SEEDS])["nodes"]
    assert walks.shape == (3, 5)
    assert set(zip(walks[:, :-1].flat, walks[:, 1:].flat, strict=True)) <= set(zip(ids[SRC], ids[DST], strict=True))


def test_the_seed_alone_decides(tc):
    graph = tc.write("g.npz", ARRAYS)
    first, again, other = (sample(tc, graph, "--fanout", "2,2", "--seed", seed)["edge"].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_weights_times_and_direction(tc):
    graph = tc.write("g.csv", "src,dst,w,t\n" + lines(SRC, DST, WEIGHT, TIME))

    def edges(sampler, seeds=SEEDS):
        return sorted(sample(tc, graph, "--fanout", "100", "--sampler", sampler, seeds=seeds)["edge"])

    assert edges("neighbor:weight=w") == list(np.flatnonzero(np.isin(DST, SEEDS) & (WEIGHT > 0)))
    assert edges("neighbor:direction=out") == list(np.flatnonzero(np.isin(SRC, SEEDS)))
    assert edges("neighbor:time=t", "seed,time\n7,50\n") == list(np.flatnonzero((DST == 7) & (TIME <= 50)))


def test_a_stored_typed_graph(tc):
    batch = sample(tc, SHOP, "--seed-type", "item", "--fanout", "buys=-1", seeds=[2**40])
    assert (batch["node.user"].tolist(), batch["node.item"].tolist()) == (["björn"], [2**40])
    assert batch["edge.user.buys.item"].tolist() == [1]
    assert "--seed-type" in tc.refuses("sample", SHOP, "--seeds", "seeds.txt", "--fanout", "1", "-o", "no.npz")


def test_the_stored_layout_is_as_documented(tc):
    tc.ok("convert", tc.write("g.npz", ARRAYS), "-o", "g.tcgraph")
    file = (tc.folder / "g.tcgraph").read_bytes()
    magic, version, checksum, size = struct.unpack_from("<8sIIQ", file)
    assert (magic, version, checksum) == (b"\x89TCGRAPH", 1, zlib.crc32(file[24 : 24 + size]))
    edges, start = json.loads(file[24 : 24 + size])["edge_types"][0], -(-(24 + size) // 64) * 64

    def array(name):
        assert edges[name]["offset"] % 64 == 0 and edges[name]["dtype"] == "u32"
        return np.frombuffer(file, "<u4", edges[name]["shape"][0], start + edges[name]["offset"])

    np.testing.assert_equal(array("indices"), SRC[array("ids")])
    np.testing.assert_equal(np.repeat(np.arange(NODES), np.diff(array("indptr"))), DST[array("ids")])


def test_inspect(tc):
    report = tc.json("inspect", tc.write("g.npz", {**ARRAYS, "y": np.zeros(NODES + 2)}))
    (nodes,), (edges,) = report["node_types"], report["edge_types"]
    assert (report["nodes"], report["edges"]) == (NODES + 2, EDGES)
    assert [[column["name"] for column in of["columns"]] for of in (nodes, edges)] == [["y"], ["w", "t"]]
    for key, ends in (("in_degree", DST), ("out_degree", SRC)):
        degrees = np.bincount(ends, minlength=NODES + 2)
        assert (edges[key]["max"], edges[key]["zero"]) == (degrees.max(), (degrees == 0).sum())
    assert "top_p=<" in tc.ok("inspect", ROOT / "example-passes/top-p.wasm")
    assert "pinsage" in tc.ok("inspect")


def test_flags_settle_what_is_ambiguous(tc):
    genes = tc.write("genes.csv", "gene_a,gene_b\nTP53,MDM2\n")
    assert "line 1" in tc.refuses("inspect", genes)
    assert [tc.json("inspect", genes, "--header", header)["edges"] for header in ("true", "false")] == [1, 2]
    sparse = tc.write("sparse.csv", "p,q,r\n5,1000,2000\n")
    assert [tc.json("inspect", sparse, *flags)["nodes"] for flags in ([], ["--ids", "numbers"])] == [2, 1001]
    assert pairs(sample(tc, sparse, "--source", "r", "--target", "p", "--fanout", "1", seeds=[5])) == [(2000, 5)]


def test_triples_need_their_columns_named_and_the_relation_is_noted(tc):
    triples = tc.write("train.txt", "ann\tknows\tbob\nbob\tlikes\tcy\n")
    assert "--source and --target, as column1 and column3" in tc.refuses("inspect", triples)
    flags, note = ["--source", "column1", "--target", "column3"], 'column "column2" was left out'
    sampling = ["sample", "--seeds", tc.write("seeds.txt", "cy"), "--fanout", "1", "-o", "out.npz"]
    for command in ["inspect"], ["convert", "-o", "g.tcgraph"], sampling:
        assert note in tc.ok(*command, triples, *flags)
        assert note in tc.json(*command, triples, *flags)["notes"][0]
    assert pairs(tc.arrays("out.npz")) == [("bob", "cy")]
    with pytest.warns(UserWarning, match=note):
        graph = tensorcell.Graph.load(tc.folder / triples, ends=["column1", "column3"])
    assert list(graph.node_labels()) == ["ann", "bob", "cy"]


def test_arrays_that_are_left_out_are_noted(tc):
    notes = tc.json("inspect", tc.write("g.npz", {**ARRAYS, "title": "mine", "odd": np.zeros(7)}))["notes"]
    assert [note.split('"')[1] for note in notes] == ["title", "odd"]


def test_a_plugin_samples_under_limits(tc):
    graph, plugin = tc.write("g.npz", ARRAYS), ["--plugin", ROOT / "example-passes/top-p.wasm", "--fanout", "1"]
    batch = sample(tc, graph, *plugin, "--sampler", "top-p:weight=w")
    assert WEIGHT[batch["edge"]].tolist() == [WEIGHT[seed == DST].max() for seed in SEEDS]
    command = ["sample", graph, "--seeds", "seeds.txt", "-o", "out.npz"]
    assert "it needs weights" in tc.refuses(*command, *plugin)
    assert "fuel" in tc.refuses(*command, *plugin, "--sampler", "top-p:weight=w", "--fuel", "100")
    assert "fuel" in tc.refuses(*command, "--fanout", "5", "--fuel", "100")


@pytest.mark.parametrize(
    ("graph", "seeds", "flags", "cause"),
    [
        (ARRAYS, "40", [], 'seeds.txt: line 1: seed "40" is not a node'),
        (ARRAYS, "1", ["--sampler", "neighbour"], "known: neighbor"),
        (ARRAYS, "1", ["--sampler", "neighbor:weight=x"], "known: w, t"),
        (ARRAYS, "1", ["--sampler", "neighbor:colour=red"], "colour"),
        (ARRAYS, "1", ["--sampler", "neighbor:direction=up"], "in or out"),
        ({"src": SRC, "dst": DST[1:]}, "1", [], "one length"),
        ({"src": SRC - 1, "dst": DST}, "1", [], "negative"),
        ({"src": SRC / 2, "dst": DST}, "1", [], "whole number"),
        ({"src": SRC, "dst": DST, "num_nodes": 5}, "1", [], "g.npz: sources: id"),
        ({"a": SRC}, "1", [], "src and dst"),
        (matrix(b"csr", indptr=np.array([0, 10**15]), indices=SRC), "1", [], "indptr must rise"),
    ],
)
def test_bad_input_is_one_line_and_no_file(tc, graph, seeds, flags, cause):
    files = [tc.write("g.npz", graph), "--seeds", tc.write("seeds.txt", seeds)]
    assert cause in tc.refuses("sample", *files, "--fanout", "2", "-o", "out.npz", *flags)


LINKS = "source,target,time\nann,bob,2020-01-01\ncy,bob,2020-01-02\ndee,ann,2020-01-03\nbob,cy,2020-01-04\n"


def sample_pairs(tc, name, content, keys=""):
    flags = ["--pairs", tc.write(name, content), "--sampler", f"neighbor{keys}", "--fanout=-1", "-o", "out.npz"]
    return "sample", "g.csv", *flags


def edges_by_pair(tc, command):
    tc.ok(*command)
    out = tc.arrays("out.npz")
    assert out["node"][out["seeds"]].tolist() == [["ann", "bob"], ["cy", "bob"]]
    return [sorted(out["edge"][out["batch"][out["col"]] == pair]) for pair in range(2)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "ann bob\ncy bob\n"),
        ("p.csv", "target,source\nbob,ann\nbob,cy\n"),
        ("p.npy", np.array([["ann", "bob"], ["cy", "bob"]])),
    ],
)
def test_each_pair_gets_a_subgraph(tc, name, content):
    tc.write("g.csv", LINKS)
    assert edges_by_pair(tc, sample_pairs(tc, name, content)) == [[0, 1, 2], [0, 1, 3]]


def test_pairs_with_times_and_without_their_links(tc):
    tc.write("g.csv", LINKS)
    pairs = "source,target,time\nann,bob,2020-01-02\ncy,bob,2020-01-04\n"
    assert edges_by_pair(tc, sample_pairs(tc, "p.csv", pairs, ":time=time")) == [[0, 1], [0, 1, 3]]
    assert edges_by_pair(tc, sample_pairs(tc, "p.csv", pairs, ":exclude_links=true,sort_by_seed=true")) == [[1, 2], [0]]
    assert (np.diff(tc.arrays("out.npz")["batch"]) >= 0).all()
    for content, cause in [
        ("source,target\nann,bob\ncy,eve\n", 'in pair 2, "eve" is not a node of the graph'),
        ("source,target,time\nann,bob,01/02/2020\n", "may have its day or its month first"),
        ("source,target,time\nann,bob,5\n", "its times are numbers"),
        ("ann likes bob\ncy likes bob\n", "give the file the header source,target"),
    ]:
        assert cause in tc.refuses(*sample_pairs(tc, "p.csv", content, ":time=time"))
