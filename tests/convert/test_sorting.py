"""Under any memory limit, a conversion sorts as NumPy does, and leaves nothing behind if it fails."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from converted import Stored, convert, csv

import tensorcell
from driver import BINARY

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits and pipes")


def random_edges(rng):
    """Uniform, with hubs, in clusters, or already in some order."""
    nodes, count = rng.choice([1, 2, 50, 3000, 40_000]), rng.choice([1, 7, 500, 6000])
    src, dst = rng.integers(0, nodes, (2, count))
    match rng.integers(5):
        case 1:
            dst = np.where(rng.random(count) < 0.8, rng.choice(rng.integers(0, nodes, 3), count), dst)
        case 2:
            dst = (nodes * rng.random(count) ** 8).astype(int)
        case 3:
            dst.sort()
    if rng.random() < 0.4:
        src.sort()
    return src, dst


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_under_any_limit(tmp_path, seed):
    rng = np.random.default_rng(seed)
    src, dst = random_edges(rng)
    ids = ["numbers", "labels", "text"][seed % 3]
    rename = {
        "numbers": np.asarray,
        "labels": lambda it: (it - 20) * 2**33 + 5,
        "text": lambda it: np.char.add("n", it.astype(str)),
    }
    src, dst = rename[ids](src), rename[ids](dst)
    columns = {"w": rng.random(len(src), "f4"), "flag": rng.random(len(src)) < 0.5}
    columns["wide"] = rng.integers(-9, 9, (len(src), rng.choice([0, 3, 200])), "i2")
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(np.split(np.arange(len(src)), np.sort(rng.integers(0, len(src) + 1, 2)))):
        arrays = {name: values[part] for name, values in {"src": src, "dst": dst, **columns}.items()}
        np.savez(tmp_path / f"parts/{number}.npz", **arrays, num_nodes=40_000)
    output = tmp_path / "g.tcgraph"
    tensorcell.convert_graph(tmp_path / "parts", output, ids=ids, max_memory=rng.choice([1, 20_000, 300_000, 2**30]))
    graph = Stored(output)
    graph.check(src, dst, **columns)
    if ids != "numbers":
        in_order = np.unique([src, dst]) if ids == "labels" else list(dict.fromkeys(np.stack([src, dst]).T.ravel()))
        assert np.array_equal(graph.labels, in_order)
    tensorcell.Graph.load(tmp_path / "parts", ids=ids).save(tmp_path / "in-memory.tcgraph")
    assert output.read_bytes() == (tmp_path / "in-memory.tcgraph").read_bytes()


def test_a_column_that_turns_to_floats_and_ids_that_turn_wide_late(tc):
    src, dst, weight = np.random.default_rng(0).integers(0, 50_000, (3, 90_000))
    src[-1] = 2**40
    text = csv("src,dst,w", src, dst, weight).removesuffix("\n") + ".5\n"
    graph = convert(tc, tc.write("g.csv", text), "--max-memory", "100K")
    graph.check(src, dst, w=weight + np.append(np.zeros(len(src) - 1), 0.5))


def test_no_edges(tc):
    convert(tc, tc.write("g.csv", "src,dst\n")).check([], [])


def limited(tc, limits, *arguments):
    import resource

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for name, size in limits.items():
            resource.setrlimit(getattr(resource, name), (size, size))

    command = [BINARY, "convert", *arguments, "-o", "g.tcgraph"]
    return subprocess.run(command, cwd=tc.folder, capture_output=True, text=True, preexec_fn=limit)


@on_linux
def test_a_hub_and_features_larger_than_the_process_may_be(tc):
    """The hub's edges and the features take 16 MB each, in orders that need decoding."""
    rng = np.random.default_rng(0)
    src, dst = rng.integers(0, 2000, (2, 2_200_000), np.int32)
    dst[100_000:-100_000] = 777
    x = np.asfortranarray(rng.random((2000, 1000)))
    files = [tc.write("e.npy", np.stack([src, dst], 1).astype(">i4")), "--node-data", "x=" + tc.write("x.npy", x)]
    done = limited(tc, {"RLIMIT_DATA": 14 << 20}, *files, "--max-memory", "2M")
    assert done.returncode == 0, done.stderr
    graph = Stored(tc.folder / "g.tcgraph")
    graph.check(src, dst)
    assert np.array_equal(graph.node_data["x"], x)


@on_linux
@pytest.mark.parametrize("room", [100_000, 3_000_000], ids=["at once", "on the second thread"])
def test_a_full_disk_while_sorting_changes_nothing(tc, room):
    tc.write("e.npy", np.random.default_rng(0).integers(0, 1000, (2, room // 4 + 10), np.int16))
    tc.write("g.tcgraph", "old")
    before = tc.files()
    done = limited(tc, {"RLIMIT_FSIZE": room}, "e.npy", "--max-memory", "64K")
    assert done.returncode == 1 and "cannot write a temporary file in .: File too large" in done.stderr
    assert tc.files() == before


@on_linux
@pytest.mark.parametrize("interrupted", [False, True])
def test_a_pipe_and_ctrl_c(tc, interrupted):
    tc.write("g.tcgraph", "old")
    before = tc.files()
    command = [BINARY, "convert", "/dev/stdin", "-o", "g.tcgraph", "--max-memory", "64K"]
    with subprocess.Popen(command, cwd=tc.folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        # This returns once most of it has been read, and so is in a temporary file. The last id makes all text.
        process.stdin.write(b"1000,2000\n" * 100_000 + b"007,1000\n")
        process.stdin.flush()
        if interrupted:
            process.send_signal(signal.SIGINT)
    if interrupted:
        assert process.returncode == -signal.SIGINT and tc.files() == before
    else:
        Stored(tc.folder / "g.tcgraph").check(["1000"] * 100_000 + ["007"], ["2000"] * 100_000 + ["1000"])


def test_indexes_are_those_of_a_saved_graph(tc):
    rng = np.random.default_rng(0)
    tc.write("g.csv", csv("src,dst,w,t", *rng.integers(0, 300, (4, 2000))))
    tc.ok("convert", "g.csv", "-o", "g.tcgraph", "--index", "out", "--index", "weight=w,time=t", "--max-memory", "9K")
    tensorcell.Graph.load(tc.folder / "g.csv").save(tc.folder / "saved.tcgraph", ["out", "weight=w,time=t"])
    assert (tc.folder / "g.tcgraph").read_bytes() == (tc.folder / "saved.tcgraph").read_bytes()
    assert "speed" in tc.refuses("convert", "g.csv", "-o", "g.tcgraph", "--index", "weight=speed")
