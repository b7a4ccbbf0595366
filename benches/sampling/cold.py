"""Batches with features from files whose pages are not in memory, beside PyG on `np.memmap`. And opening a file."""

import ctypes
import mmap
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

import tensorcell as tc

from .graphs import Arrays
from .ours import BATCH, FANOUT

Step: TypeAlias = Callable[[int], Any]

WIDTH = 128
ROUNDS = 3
LIBC = ctypes.CDLL(None)
# The files must be on a disk, which /tmp may not be.
SCRATCH = Path(__file__).parents[2] / "target"


def evict(path: Path) -> None:
    """Drops a file's pages from this process and then from the page cache, and confirms that they are gone."""
    pattern = rf"(?m)^(\w+)-(\w+) r..s .* {re.escape(str(path.resolve()))}$"
    for start, end in re.findall(pattern, Path("/proc/self/maps").read_text()):
        size = int(end, 16) - int(start, 16)
        assert LIBC.madvise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), mmap.MADV_DONTNEED) == 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        os.fsync(file.fileno())
        flags = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
        address = ctypes.c_void_p(np.frombuffer(mapped, np.uint8).ctypes.data)
        # Pages that are still being read ahead cannot be dropped yet.
        for _ in range(20):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert LIBC.mincore(address, ctypes.c_size_t(len(mapped)), flags.ctypes) == 0
            if not (flags & 1).any():
                return
            time.sleep(0.05)
    raise RuntimeError(f"{(flags & 1).sum()} pages of {path} are still in memory")


@dataclass
class Cold:
    """Steps that each begin with the files in `folder` evicted. A side's time is the median of its rounds."""

    name: str
    folder: Path
    sides: Callable[[], tuple[Step, Step]]
    peer: str

    def run(self, _seconds: float) -> str:
        sides = self.sides()
        times: list[list[float]] = [[], []]
        for step in range(ROUNDS):
            for work, own in zip(sides, times, strict=True):
                for file in self.folder.iterdir():
                    evict(file)
                start = time.perf_counter()
                work(step)
                own.append(time.perf_counter() - start)
        ours, peer = map(statistics.median, times)
        return f"{self.name} | 1 | {1 / ours:.3g} | {1 / peer:.3g} | {peer / ours:.1f} | {self.peer} | "


class Dataset:
    """A graph with features, in files that are written on first use. PyG keeps its edges in memory."""

    def __init__(self, arrays: Callable[[], Arrays], folder: Path) -> None:
        self.arrays = cache(arrays)
        self.folder = folder

    @cached_property
    def x(self) -> Any:
        rows = np.random.default_rng(0).random((1 << 16, WIDTH), np.float32)
        with (self.folder / "x").open("wb") as file:
            for start in range(0, self.arrays().nodes, len(rows)):
                file.write(rows[: self.arrays().nodes - start].data)
        return np.memmap(self.folder / "x", np.float32, "r").reshape(-1, WIDTH)

    @cached_property
    def data(self) -> Any:
        arrays = self.arrays()
        ends = np.stack([arrays.indices, np.repeat(np.arange(arrays.nodes), np.diff(arrays.indptr))])
        return Data(x=self.x, edge_index=torch.from_numpy(ends), num_nodes=arrays.nodes)

    def sides(self, size: int, fanout: list[int], as_column: bool) -> tuple[Step, Step]:
        arrays = self.arrays()
        file = self.folder / ("with-x.tcgraph" if as_column else "edges.tcgraph")
        if not file.exists():
            columns = {"x": self.x} if as_column else {}
            tc.Graph.from_csc(arrays.indptr, arrays.indices.astype(np.int32), node_data=columns).save(file)
        sampler = tc.Sampler(tc.Graph.load(file), fanout=fanout, node_features={"x": "x" if as_column else self.x})
        loader = NeighborLoader(self.data, fanout, is_sorted=True)
        seeds = np.resize(arrays.seeds, (ROUNDS, size))
        return (lambda step: sampler.sample(seeds[step]), lambda step: loader(torch.from_numpy(seeds[step])))

    def batches(self, title: str, size: int, fanout: list[int], as_column: bool = False) -> Cold:
        name = f"{title}, {size} x {fanout}, {'a column' if as_column else 'np.memmap'}"
        return Cold(name, self.folder, partial(self.sides, size, fanout, as_column), "PyG on np.memmap")


def many_nodes() -> Arrays:
    """A batch reads few of these nodes' pages, as it does of features that are larger than memory."""
    nodes, degree = 16_000_000, 10
    rng = np.random.default_rng(0)
    indices = rng.integers(0, nodes, nodes * degree)
    return Arrays("many", np.arange(nodes + 1) * degree, indices, np.empty(0), rng.integers(0, nodes, ROUNDS * BATCH))


def opening(arrays: Arrays, file: Path) -> tuple[Step, Step]:
    """Each edge is repeated four times, which gives the large graph 495M."""
    tc.Graph.from_csc(4 * arrays.indptr, np.repeat(arrays.indices.astype(np.int32), 4)).save(file)
    return lambda _: tc.Graph.load(file), lambda _: tc.Graph.load(file).verify()


def comparisons(arrays: Arrays, _thread_counts: list[int]) -> Iterator[Cold]:
    if arrays.shape != "large":
        return
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        sides = partial(opening, arrays, Path(folder) / "edges.tcgraph")
        yield Cold("open 495M edges", Path(folder), sides, "opening and verifying it")
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        dataset = Dataset(lambda: arrays, Path(folder))
        for size, fanout in (64, FANOUT[:2]), (BATCH, FANOUT[:2]), (BATCH, FANOUT):
            yield dataset.batches("1.3 GB of features", size, fanout)
        yield dataset.batches("1.3 GB of features", 64, FANOUT[:2], as_column=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        dataset = Dataset(many_nodes, Path(folder))
        yield dataset.batches("8 GB of features", BATCH, FANOUT[:2])
