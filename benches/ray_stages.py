"""Times the Ray stages with one worker and with two, beside one process, and measures what a graph takes in memory.

Run it under confined_ray.py. The cluster has two nodes with one CPU each.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import ray

import confined_ray
import shared_memory
import tensorcell as tc
import tensorcell.ray as stages
from sampling.graphs import load

BATCHES = 96
ROWS = 320
HEADER = "| Work, per s | Process, 1 thread | 2 threads | Ray, 1 worker | 2 workers | Scaling | Start, s |\n"


def timed(amounts: Iterable[int]) -> tuple[float, float]:
    """The rate once the first quarter of the work is done, and what the run took beyond all of it at that rate."""
    start = time.perf_counter()
    done = 0
    marks = [(time.perf_counter() - start, done := done + amount) for amount in amounts]
    warm, before = next(mark for mark in marks if mark[1] >= done / 4)
    rate = (done - before) / (marks[-1][0] - warm)
    return rate, marks[-1][0] - done / rate


def row(name: str, alone: list[float], stage: Callable[..., Any]) -> None:
    """The results stay in the object store, as they do for a next stage."""

    def rows(workers: int) -> Iterator[int]:
        dataset = stage(compute=ray.data.ActorPoolStrategy(size=workers))
        yield from (bundle.num_rows() for bundle in dataset.iter_internal_ref_bundles())

    (one, _) = timed(rows(1))
    (two, start) = timed(rows(2))
    print(f"| {name} | {alone[0]:.1f} | {alone[1]:.1f} | {one:.1f} | {two:.1f} | {two / one:.2f} | {start:.1f} |")


def sampling(folder: Path) -> None:
    arrays = load(folder, "large")
    graph = tc.Graph.from_csc(arrays.indptr, arrays.indices)
    seeds = arrays.seeds[: BATCHES * 1024]
    samplers = [tc.Sampler(graph, fanout=[15, 10, 5], threads=threads) for threads in (1, 2)]
    alone = [timed(1 for _ in sampler.batches(seeds, seed=0))[0] for sampler in samplers]
    stored = stages.put(samplers[0])
    row("Batches, handed on whole", alone, lambda **pool: stages.batches(stored, seeds, seed=0, **pool))

    def size(batch: tc.Batch) -> dict[str, int]:
        return {"edges": len(batch.edge)}

    row("Batches, used in place", alone, lambda **pool: stages.batches(stored, seeds, seed=0, transform=size, **pool))


def inference(folder: Path) -> None:
    model = tc.load(folder / "minilm.onnx")
    with np.load(folder / "minilm.npz") as sample:
        feeds = {port.name: np.repeat(sample[port.name][:1], 8, 0) for port in model.inputs}

    def runs(threads: int) -> Iterator[int]:
        session = tc.Session(model, threads=threads)
        return (len(session.run(None, feeds)[0]) for _ in range(ROWS // 16))

    items = [{name: values[0] for name, values in feeds.items()}] * ROWS
    dataset = ray.data.from_items(items, override_num_blocks=ROWS // 16)
    alone = [timed(runs(threads))[0] for threads in (1, 2)]
    row("MiniLM rows", alone, lambda **pool: stages.infer(dataset, model, batch_size=8, **pool))


def memory() -> None:
    """One graph has next to no nodes and another next to no edges, which tells the two costs apart."""
    many = 2**24
    few = 2**12
    random = np.random.default_rng(0)
    cases: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "neighbor": ({"fanout": [10]}, {}),
        "neighbor, exclude": ({"fanout": [10]}, {"exclude": [0]}),
        "neighbor, float32 weight": ({"fanout": [10], "weight": "w", "replace": True}, {}),
        "neighbor, int64 time": ({"fanout": [10], "time": "t"}, {"seed_time": np.full(1024, 50)}),
        "walk": ({"sampler": "walk"}, {}),
        "walk, float32 weight": ({"sampler": "walk", "weight": "w"}, {}),
    }
    print("| Bytes | Shared, per edge | Per node | In each worker, per edge | Per node | PSS of 3 workers, per edge |")
    print("|---" * 6 + "|")
    for name, (settings, request) in cases.items():
        sizes = []
        for nodes, edges in ((few, many), (many, few)):
            columns = {"w": np.ones(edges, np.float32), "t": random.integers(100, size=edges)}
            columns = {key: values for key, values in columns.items() if key in settings.values()}
            src, dst = random.integers(nodes, size=(2, edges))
            sampler = tc.Sampler(tc.Graph.from_edges(src, dst, nodes, columns), **settings)
            stored = stages.put(sampler, excludes="exclude" in request)
            sizes.append(shared_memory.held(stored, request | {"seeds": dst[:1024]}, 3, resources={"second": 0.01}))
        edge, node = sizes
        cells = (edge.mapped, node.mapped, edge.private, node.private, edge.shared + 3 * edge.private)
        print(f"| {name} | {' | '.join(f'{cell / many:.1f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=Path, help="where the graphs are kept; a missing one is generated")
    parser.add_argument("models", type=Path, help="the folder with minilm.onnx and minilm.npz")
    parts = ["sampling", "inference", "memory"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    node = {"num_cpus": 1, "object_store_memory": 3 << 30}
    with confined_ray.cluster(node, node | {"resources": {"second": 1}}):
        if args.parts != ["memory"]:
            print(HEADER + "|---" * 7 + "|")
        if "sampling" in args.parts:
            sampling(args.graphs)
        if "inference" in args.parts:
            inference(args.models)
        if "memory" in args.parts:
            memory()
