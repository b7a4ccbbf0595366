"""Graphs and features that are larger than the memory that a process may take."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import tensorcell as tc
from driver import ROOT

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits and counters")

NODES, DEGREE, WIDTH = 100_000, 40, 128

SCRIPT = """
import pickle, re, resource, sys
sys.path.insert(0, {python!r})
import numpy as np, tensorcell as tc
tc.Sampler(tc.Graph.from_edges([0], [0]), fanout=[1]).sample([0])
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (24 << 20), resource.RLIM_INFINITY))
seeds = np.arange(0, 100_000, 1000)
{code}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The features take 49 MiB, and the indexes of out-edges and of their weights 61 MiB."""
    folder = tmp_path_factory.mktemp("large")
    rng = np.random.default_rng(0)
    np.save(folder / "x.npy", rng.random((NODES, WIDTH), np.float32))
    edges = {"w": rng.random(NODES * DEGREE, np.float32)}
    nodes = {"x": np.load(folder / "x.npy", mmap_mode="r")}
    indices = rng.integers(0, NODES, NODES * DEGREE, np.int32)
    tc.Graph.from_csc(np.arange(NODES + 1) * DEGREE, indices, edges, nodes).save(folder / "g.tcgraph")
    return folder


def capped(folder, code):
    script = SCRIPT.format(python=str(ROOT / "python"), code=code)
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_features_are_not_copied_when_strided_or_pickled(folder):
    code = """
x = np.load("x.npy", mmap_mode="r")
views = {"some": x[:, 1:], "odd": x[:, ::-1], "fortran": x.reshape(128, -1).T}
sampler = tc.Sampler(tc.Graph.load("g.tcgraph"), fanout=[5], node_features={"own": "x", **views}, edge_features=["w"])
batch = pickle.loads(pickle.dumps(sampler)).sample(seeds)
print(all((batch.node_features[name] == view[batch.node]).all() for name, view in (views | {"own": x}).items()))
"""
    assert capped(folder, code) == ["True"]


def test_indexes_are_built_in_files_and_then_shared(folder):
    code = """
def edges(path):
    graph = tc.Graph.load(path)
    graph.verify()
    sampler = tc.Sampler(graph, fanout=[5], weight="w", direction="out", replace=True)
    return sampler.sample(seeds, seed=0).edge
try:
    edges("g.tcgraph")
except tc.Error as error:
    print(error)
tc.Graph.load("g.tcgraph").save("indexed.tcgraph", ["out,weight=w"])
print(edges("indexed.tcgraph").tolist())
"""
    error, edges = capped(folder, code)
    sampler = tc.Sampler(tc.Graph.load(folder / "g.tcgraph"), fanout=[5], weight="w", direction="out", replace=True)
    assert "memory" in error and edges == str(sampler.sample(np.arange(0, NODES, 1000), seed=0).edge.tolist())
    assert sorted(path.name for path in folder.iterdir()) == ["g.tcgraph", "indexed.tcgraph", "x.npy"]


def pages_in_memory(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        flags = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
        address = ctypes.c_void_p(np.frombuffer(mapped, np.uint8).ctypes.data)
        assert ctypes.CDLL(None).mincore(address, ctypes.c_size_t(len(mapped)), flags.ctypes) == 0
    return int((flags & 1).sum())


def evicted_copy(path, folder):
    copy = folder / path.name
    with copy.open("wb") as file:
        file.write(path.read_bytes())
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if pages_in_memory(copy):
        pytest.skip("this file system keeps its files in memory")
    return copy


@pytest.mark.parametrize("own", [True, False])
def test_a_cold_batch_asks_for_its_pages_and_reads_little_else(folder, tmp_path, own):
    paths = [evicted_copy(folder / name, tmp_path) for name in ("g.tcgraph", "x.npy")]
    features = ["x"] if own else {"x": np.load(paths[1], mmap_mode="r")}
    sampler = tc.Sampler(tc.Graph.load(paths[0]), fanout=[3], node_features=features)
    # This batch finds that the features are not in memory.
    sampler.sample(np.arange(0, NODES, 20_000), seed=0)
    before = sum(map(pages_in_memory, paths))
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_majflt
    batch = sampler.sample(np.arange(500, NODES, 1000), seed=0)
    # A fault reads 32 pages or more around each row.
    assert 200 < sum(map(pages_in_memory, paths)) - before < 3 * len(batch.node)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_majflt - faults < len(batch.node) / 2
    np.testing.assert_array_equal(batch.node_features["x"], np.load(folder / "x.npy")[batch.node])
