"""Times `tensorcell convert` under RLIMIT_DATA, from text, .npy and Parquet. Run it as `python -m sampling.convert`."""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import tensorcell

CHUNK = 5_000_000
CHECKED_NODES = 1000


def chunks(args: argparse.Namespace) -> Iterator[dict[str, np.ndarray]]:
    """Edges in random order. The in-degrees follow a power law, and hubs are spread over the ids."""
    for start in range(0, args.edges, CHUNK):
        rng = np.random.default_rng(start)
        count = min(CHUNK, args.edges - start)
        rank = (args.nodes * rng.random(count) ** 3).astype(np.int64)
        chunk = {"src": rng.integers(0, args.nodes, count), "dst": rank * 2_654_435_761 % args.nodes}
        if args.weights:
            chunk["weight"] = rng.integers(1, 1000, count) / 100
        yield chunk


def with_ids(nodes: np.ndarray, ids: str) -> np.ndarray:
    return nodes if ids == "numbers" else nodes * 1_000_003


def write_parts(folder: Path, form: str, args: argparse.Namespace) -> None:
    for number, chunk in enumerate(chunks(args)):
        chunk |= {end: with_ids(chunk[end], args.ids) for end in ("src", "dst")}
        path = folder / f"part-{number}.{form}"
        if form == "csv":
            pyarrow.csv.write_csv(pa.table(chunk), path)
        elif form == "parquet":
            pyarrow.parquet.write_table(pa.table(chunk), path)
        else:
            np.save(path, np.stack([chunk["src"], chunk["dst"]]))


def convert(parts: Path, output: Path, args: argparse.Namespace) -> tuple[float, resource.struct_rusage]:
    """The seconds that the command takes, and what it used."""
    limit = args.max_memory << 20
    command = [args.binary, "convert", parts, "-o", output, "--max-memory", str(limit)]
    command += ["--ids", "text"] if args.ids == "text" else []
    started = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, status
    return time.perf_counter() - started, usage


def check(output: Path, args: argparse.Namespace) -> None:
    """Compares all edges of some nodes with the input."""
    graph = tensorcell.Graph.load(output)
    assert graph.num_edges() == args.edges
    labels = graph.node_labels()
    ids = np.arange(graph.num_nodes()) if labels is None else labels.astype(np.int64)
    seeds = np.random.default_rng(0).choice(len(ids), min(CHECKED_NODES, len(ids)), replace=False)
    batch = tensorcell.Sampler(graph, fanout=[-1]).sample(seeds)
    found = np.stack([batch.edge, ids[batch.node[batch.row]], ids[batch.node[batch.col]]])[:, np.argsort(batch.edge)]
    is_seed = np.isin(with_ids(np.arange(args.nodes), args.ids), ids[seeds])
    expected = []
    for number, chunk in enumerate(chunks(args)):
        (edges,) = np.nonzero(is_seed[chunk["dst"]])
        expected.append([number * CHUNK + edges, *(with_ids(chunk[end][edges], args.ids) for end in ("src", "dst"))])
    assert np.array_equal(found, np.concatenate(expected, axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the command")
    parser.add_argument("folder", type=Path, help="on a disk with 45 bytes free for each edge; it is left as it was")
    parser.add_argument("--edges", type=lambda text: int(float(text)), default=500_000_000)
    parser.add_argument("--degree", type=int, default=25, help="edges for each node")
    parser.add_argument("--max-memory", type=int, default=512, help="in MiB; it is also the RLIMIT_DATA")
    parser.add_argument("--formats", nargs="+", choices=["csv", "npy", "parquet"], default=["csv", "npy", "parquet"])
    parser.add_argument("--ids", choices=["numbers", "labels", "text"], default="numbers")
    parser.add_argument("--weights", action="store_true", help="adds a column, except to .npy files")
    args = parser.parse_args()
    args.nodes = args.edges // args.degree

    print("| Input | Size | Seconds | Million edges/s | CPU seconds, user + system |")
    print("|---|---|---|---|---|")
    args.folder.mkdir(parents=True, exist_ok=True)
    for form in args.formats:
        with tempfile.TemporaryDirectory(dir=args.folder) as temporary:
            parts, output = Path(temporary, "parts"), Path(temporary, "g.tcgraph")
            parts.mkdir()
            write_parts(parts, form, args)
            # Otherwise the conversion would wait for its own input to be written.
            for path in parts.iterdir():
                with path.open() as file:
                    os.fsync(file)
            size = sum(path.stat().st_size for path in parts.iterdir())
            seconds, usage = convert(parts, output, args)
            shutil.rmtree(parts)
            check(output, args)
        rate = args.edges / seconds / 1e6
        used = f"{usage.ru_utime:.1f} + {usage.ru_stime:.1f}"
        print(f"| {form} | {size / 1e9:.2f} GB | {seconds:.1f} | {rate:.1f} | {used} |", flush=True)


if __name__ == "__main__":
    main()
