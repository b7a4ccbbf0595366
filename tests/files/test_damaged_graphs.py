"""A mapped graph is verified as it is read: each use of a damaged one gives an error or the right answer."""

import pickle
from collections import Counter
from dataclasses import fields

import numpy as np
import pytest
from graph_files import BLOCK, GraphFile

import tensorcell as tc

NODES, EDGES, HUB = 2100, 6000, 7
RNG = np.random.default_rng(0)
SRC, DST = RNG.integers(0, NODES, (2, EDGES))
# Lists of more than two blocks are searched in another way.
SRC[:1200] = DST[1200:3400] = HUB
SEEDS = np.array([HUB, 600, 1023, 2050])
LATEST = np.full(len(SEEDS), 700)
INDEXES = ["weight=w", "out,weight=w", "time=t,weight=w", "out,time=t", "time=born", "edge-ids"]


def reads_everything(hops):
    from tensorcell_sdk import arrays as xp, node_data, node_values

    for hop in hops:
        lists = hop.lists
        values = lists.values("t") + node_data("x")[lists.neighbors, 0]
        values = values + node_values("born", [1500])[0]
        hop.pick(xp.arange(len(lists.neighbors)), value=values, id=lists.edge_ids)


def batch(sampler="neighbor", seed_time=None, exclude=None, seeds=SEEDS, **settings):
    def use(graph):
        found = tc.Sampler(graph, sampler, **settings).sample(seeds, seed=0, seed_time=seed_time, exclude=exclude)
        return [getattr(found, field.name) for field in fields(found)]

    return use


def with_new_weights(use):
    return lambda graph: use(graph.with_columns({"w": np.arange(EDGES, dtype=np.float32)}))


USES = [
    batch(fanout=[5, 2], node_features=["x"], edge_features=["e"]),
    batch(fanout=[5], direction="out", exclude=[5, 1300, 5900]),
    batch(fanout=[5, 2], weight="w", replace=True),
    batch(fanout=[5], weight="w", replace=True, exclude=[1300]),
    batch(fanout=[5], weight="w", direction="out"),
    batch(fanout=[5], weight="w", time="t", replace=True, seed_time=LATEST),
    batch(fanout=[5], time="t", direction="out", seed_time=LATEST, exclude=[5]),
    batch(fanout=[5], time="born"),
    batch(fanout=[5], time="e", seed_time=LATEST),
    with_new_weights(batch(fanout=[5], weight="w", replace=True)),
    batch("shadow", fanout=[3]),
    batch("walk", length=4, p=0.5, q=2),
    batch("negative", amount=3),
    batch("hgt", fanout=[4]),
    batch("cluster", columns=["born"]),
    batch("saint", mode="node", budget=5),
    batch(fanout=[3], seeds=np.stack([SRC[[5, 5000]], DST[[5, 5000]]], 1), exclude_links=True),
    batch(reads_everything, fanout=[-1], seeds=SEEDS[1:], columns=["t", "x", "born"]),
    lambda graph: [graph.in_degrees(1023), graph.out_degrees(HUB), graph.in_degrees(SEEDS)],
    lambda graph: graph.in_degrees(),
    lambda graph: graph.has_edges_between(SRC[5], DST[5]),
    lambda graph: graph.has_edges_between(SRC[::700], DST[::700]),
    lambda graph: graph.edges_between(SRC[::700], DST[::700]),
    lambda graph: graph.edges(),
    lambda graph: graph.edge_data("t", edges=[5, 5000]),
    lambda graph: graph.node_data("x", nodes=SEEDS),
    lambda graph: graph.node_data("born"),
]


@pytest.fixture(scope="module")
def graph():
    edges = {"w": RNG.random(EDGES, np.float32), "t": RNG.integers(0, 1000, EDGES), "e": RNG.random(EDGES, np.float32)}
    nodes = {"x": RNG.random((NODES, 3), np.float32), "born": RNG.integers(0, 1000, NODES)}
    # Only files of 1 MiB or more are mapped.
    nodes["padding"] = np.zeros((NODES, 300), np.uint8)
    return tc.Graph.from_edges(SRC, DST, NODES, edges, nodes)


@pytest.fixture(scope="module")
def expected(graph):
    return [use(graph) for use in USES]


@pytest.fixture(scope="module")
def path(graph, tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "g.tcgraph"
    graph.save(path, INDEXES)
    assert path.stat().st_size >= 1 << 20
    return path


def outcomes(path, expected):
    """Counts the errors and the right answers. An error must say that the file is at fault."""
    try:
        graph = tc.Graph.load(path)
    except tc.Error as error:
        assert f"{path.name}: the graph file is damaged" in str(error)
        return Counter(refused=1)
    counts = Counter()
    for use, answer in zip(USES, expected, strict=True):
        try:
            np.testing.assert_equal(use(graph), answer)
            counts["right"] += 1
        except tc.Error as error:
            assert f"{path.name}: the graph file is damaged" in str(error)
            counts["errors"] += 1
    for whole in graph.verify, lambda: graph.save(path.with_name("copy.tcgraph")):
        with pytest.raises(tc.Error, match="damaged"):
            whole()
    return counts


def test_an_intact_file_gives_what_the_graph_in_memory_gives(path, expected):
    graph = tc.Graph.load(path)
    np.testing.assert_equal([use(graph) for use in USES], expected)
    graph.verify()
    np.testing.assert_equal([use(graph) for use in USES], expected)


def test_each_block_is_damaged_in_turn(path, expected, tmp_path):
    file = GraphFile(path)
    copy = tmp_path / "damaged.tcgraph"
    copy.write_bytes(path.read_bytes())
    total = Counter()
    for name, array in file.arrays.items():
        offset, size = array["offset"], array["size"]
        regions = [(offset + start, min(BLOCK, size - start)) for start in range(0, size, BLOCK)]
        regions = [*regions[: 1 if name == "padding" else None], (array["block_crc32_offset"], 4)]
        for start, size in regions:
            region = np.memmap(copy, np.uint32, "r+", file.start + start, (size // 4,))
            # Most ids stay in range, so only a checksum can tell.
            region ^= 0x101
            total += outcomes(copy, expected)
            region ^= 0x101
    assert total["errors"] > 300 and total["right"] > total["errors"] and total["refused"] > 0


IDS = ["indices", "ids", "in.slots-by-id", "out.neighbors", "out.slots", "in.t.neighbors", "in.t.slots", "out.t.slots"]


@pytest.mark.parametrize("name", [*IDS, "indptr", "out.offsets"])
@pytest.mark.parametrize("at", [1024, 1500])
def test_a_bad_id_or_offset_with_the_right_checksums(path, expected, tmp_path, name, at):
    file = GraphFile(path)
    # An offset of 0 at the start of a block is in order within that block.
    file.values(name)[at] = EDGES if name in IDS else 0
    file.update_checksums(name)
    file.write(tmp_path / "crafted.tcgraph")
    assert outcomes(tmp_path / "crafted.tcgraph", expected).total() in (1, len(USES))


@pytest.mark.parametrize("name", [*IDS, "out.offsets", "in.w", "in.t.timestamps", "in.t.w"])
def test_arrays_that_contradict_each_other_cause_no_fault(path, tmp_path, name):
    file = GraphFile(path)
    values = file.values(name)
    if name == "out.offsets":
        values[:-1] //= 2
    else:
        values[:] = np.random.default_rng(1).choice(values, len(values))
    file.update_checksums(name)
    graph = tc.Graph.load(file.write(tmp_path / "crafted.tcgraph"))
    for use in USES:
        try:
            use(graph)
        except tc.Error as error:
            assert "a fault in Tensorcell" not in str(error)


def test_overlapping_arrays_and_an_index_without_its_slots_are_refused(path, tmp_path):
    file = GraphFile(path)
    file.arrays["ids"] |= file.arrays["indices"]
    with pytest.raises(tc.Error, match="two arrays overlap"):
        tc.Graph.load(file.write(tmp_path / "g.tcgraph"))
    file = GraphFile(path)
    index = next(each for each in file.header["edge_types"][0]["indexes"] if each["outgoing"])
    index["arrays"] = [each for each in index["arrays"] if each["name"] != "slots"]
    with pytest.raises(tc.Error, match="lacks its slots"):
        tc.Graph.load(file.write(tmp_path / "g.tcgraph"))


def test_a_false_claim_that_lists_are_sorted_is_not_saved_again(path, tmp_path):
    file = GraphFile(path)
    file.header["edge_types"][0]["sorted"] = True
    graph = tc.Graph.load(file.write(tmp_path / "g.tcgraph"))
    for use in graph.verify, lambda: graph.save(tmp_path / "copy.tcgraph"):
        with pytest.raises(tc.Error, match="not sorted"):
            use()
    tc.Graph.from_edges([3, 2, 1], [0, 0, 0]).save(tmp_path / "small.tcgraph")
    file = GraphFile(tmp_path / "small.tcgraph")
    file.header["edge_types"][0]["sorted"] = True
    assert tc.Graph.load(file.write(tmp_path / "small.tcgraph")).has_edges_between([3, 2, 1], 0).all()


def test_a_file_without_block_checksums_is_verified_when_it_is_opened(graph, expected, tmp_path):
    graph.with_columns(node_data={"padding": np.zeros((NODES, 600), np.uint8)}).save(tmp_path / "g.tcgraph")
    file = GraphFile(tmp_path / "g.tcgraph")
    for array in file.arrays.values():
        del array["block_crc32_offset"]
    del file.header["edge_types"][0]["sorted"], file.header["edge_types"][0]["indexes"]
    old = tc.Graph.load(file.write(tmp_path / "old.tcgraph"))
    np.testing.assert_equal([use(old) for use in USES], expected)
    file.values("indices")[3000] ^= 1
    with pytest.raises(tc.Error, match="checksum does not match"):
        tc.Graph.load(file.write(tmp_path / "old.tcgraph"))


def test_damaged_labels_and_a_pickle_of_damaged_arrays(tmp_path):
    np.savez(tmp_path / "g.npz", src=np.arange(200_000) * 1000, dst=np.zeros(200_000, int))
    tc.Graph.load(tmp_path / "g.npz").save(tmp_path / "g.tcgraph")
    file = GraphFile(tmp_path / "g.tcgraph")
    file.values("labels")[100_000] += 1
    graph = tc.Graph.load(file.write(tmp_path / "g.tcgraph"))
    assert graph.in_degrees(0) == 200_000
    (tmp_path / "g.tcgraph").unlink()
    for use in graph.node_labels, lambda: pickle.dumps(graph):
        with pytest.raises(tc.Error, match="damaged"):
            use()
