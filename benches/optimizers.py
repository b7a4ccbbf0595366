"""`tensorcell optimize` beside onnxruntime's offline optimiser, onnxslim and onnxsim, and on very long graphs.

Each figure is the median of several runs, one process at a time, with the files in the page cache and no old output.

- Our time is the whole process's, from spawning it to its exit, with the standard passes already compiled.
- A peer's time is from loading the model to having saved it. It leaves out Python's start-up, imports and exit.
  onnxruntime runs at its basic level, and can only save by creating a session, which its time includes.
- Memory is the process's peak resident size, with the pages of mapped files. A peer's includes Python and its imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime as ort

import long_graphs
from workloads import MODELS, Feeds, relative_error, sizes_of

PEERS = ["onnxruntime", "onnxslim", "onnxsim"]
# Past these, a result does not count as keeping the outputs or the size.
MOST_ERROR = 1e-4
MOST_GROWTH = 1.01
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Run:
    seconds: float
    mebibytes: float


@dataclass(frozen=True)
class Result(Run):
    nodes: int
    faults: str
    """`!` if it changes the outputs, and `*` if the file grows."""

    def __str__(self) -> str:
        return f"{self.seconds:.3f} / {self.nodes}{self.faults} / {self.mebibytes:.0f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---|" + "--:|" * (len(columns) - 1))


def nodes_in(graph: onnx.GraphProto) -> int:
    """With subgraphs, and without `Constant`, which is one way to store a weight."""
    inner = sum(nodes_in(attribute.g) for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return inner + sum(node.op_type != "Constant" for node in graph.node)


def session(model: Path, *, rewrites: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not rewrites:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_times(models: Iterable[Path], feeds: Feeds) -> list[float]:
    """Each model's fastest run in milliseconds, under onnxruntime's defaults. They take turns."""
    sessions = [session(model, rewrites=True) for model in models]
    times: list[list[float]] = [[] for _ in sessions]
    while len(times[0]) < 8 or sum(times[0]) < 1500:
        for each, own in zip(sessions, times, strict=True):
            start = time.perf_counter()
            each.run(None, feeds)
            own.append((time.perf_counter() - start) * 1e3)
    return list(map(min, times))


def run_once(tool: str, binary: Path, model: Path, out: Path, timeout: float = 600, env: Mapping[str, str] = {}) -> Run:
    """Raises `subprocess.CalledProcessError` if the tool fails or runs out of time."""
    # Freeing the file that a save replaces is no part of optimising.
    out.unlink(missing_ok=True)
    command: list[str | Path] = [sys.executable, "-S", HERE / "lone_run.py", str(timeout)]
    if tool in PEERS:
        command += [sys.executable, HERE / "peer_optimizer.py", tool, model, out]
    else:
        command += [binary, "optimize", model, "-o", out]
    printed = subprocess.check_output(command, text=True, env={**os.environ, **env}).split()
    return Run(float(printed[-3 if tool in PEERS else -2]), int(printed[-1]) / 2**20)


def middle(runs: Sequence[Run]) -> Run:
    return Run(median(run.seconds for run in runs), median(run.mebibytes for run in runs))


@dataclass(frozen=True)
class Bench:
    binary: Path
    scratch: Path
    rounds: int
    peers: list[str]

    def output_of(self, tool: str) -> Path:
        return self.scratch / f"{tool}.onnx"

    def run(self, tool: str, model: Path, timeout: float = 600) -> Run:
        return run_once(tool, self.binary, model, self.output_of(tool), timeout)

    def measure(self, tool: str, model: Path, feeds: Feeds) -> Result | None:
        """Returns `None` if a peer fails."""
        try:
            run = middle([self.run(tool, model) for _ in range(self.rounds)])
        except subprocess.CalledProcessError:
            if tool in PEERS:
                return None
            raise
        out = self.output_of(tool)
        faults = "" if same_outputs(model, out, feeds) else "!"
        faults += "*" if out.stat().st_size > MOST_GROWTH * model.stat().st_size else ""
        return Result(run.seconds, run.mebibytes, nodes_in(onnx.load(out).graph), faults)

    def models(self, paths: list[Path], *, run_results: bool) -> None:
        title = "Seconds / nodes left / peak MiB. ! changes the outputs, and * grows the file."
        heading(title, "Model", "Nodes", "Tensorcell", *self.peers)
        speedups: list[list[float | None]] = []
        others = []
        for path in paths:
            feeds = sizes_of(path.stem)[0].feeds()
            ours, *theirs = (self.measure(tool, path, feeds) for tool in ["tensorcell", *self.peers])
            assert ours
            row(path.stem, nodes_in(onnx.load(path).graph), ours, *(result or "fails" for result in theirs))
            speedups.append([result.seconds / ours.seconds if result else None for result in theirs])
            done = [result for result in theirs if result]
            fewest = min((result.nodes for result in done if not result.faults), default=None)
            nodes = "" if fewest is None else f"{ours.nodes - fewest:+}"
            memory = f"{ours.mebibytes / min(result.mebibytes for result in done):.2f}" if done else ""
            others.append([nodes, memory])
            if run_results:
                before, after = run_times([path, self.output_of("tensorcell")], feeds)
                others[-1] += [f"{before:.1f} / {after:.1f}", f"{after / before:.2f}"]
        title = (
            "How many times as fast as each peer; nodes beside the best that keeps outputs and size; memory as a share "
            "of the leanest's."
        )
        title += " Run times are the original's and our result's in onnxruntime, on one thread." if run_results else ""
        heading(title, "Model", *self.peers, "Nodes", "Memory", *(["Run ms", "Run ratio"] if run_results else []))
        for path, ratios, cells in zip(paths, speedups, others, strict=True):
            row(path.stem, *(f"{ratio:.1f}" if ratio else "" for ratio in ratios), *cells)
        columns = [[ratio for ratio in column if ratio] for column in zip(*speedups, strict=True)]
        blanks = [""] * len(others[0])
        row("Least", *(f"{min(column):.1f}" if column else "" for column in columns), *blanks)
        row("Geometric mean", *(f"{geometric_mean(column):.1f}" if column else "" for column in columns), *blanks)

    def long_graphs(self, kinds: list[str], sizes: list[int], patience: float) -> None:
        peers = self.peers if patience else []
        columns = [f"{size:,} nodes" for size in sizes]
        title = "Long graphs, in seconds / peak MiB." + (" The peers get the smaller, once." if peers else "")
        heading(title, "Kind", *columns, "Ratio of times", *peers)
        for kind in kinds:
            paths = [long_graphs.write(kind, size, self.scratch / f"{size}.onnx") for size in sizes]
            # The sizes take turns, so that a change in the machine's speed affects both.
            rounds = [[self.run("tensorcell", path) for path in paths] for _ in range(self.rounds)]
            small, large = map(middle, zip(*rounds, strict=True))
            cells = [f"{run.seconds:.3f} / {run.mebibytes:.0f}" for run in (small, large)]
            cells.append(f"{large.seconds / small.seconds:.1f}")
            for tool in peers:
                try:
                    run = self.run(tool, paths[0], patience)
                    cells.append(f"{run.seconds:.1f} / {run.mebibytes:.0f}")
                except subprocess.CalledProcessError:
                    cells.append(f"nothing in {patience:.0f} s")
            row(kind, *cells)

    def first_run(self, model: Path) -> None:
        pairs = []
        for _ in range(self.rounds):
            with tempfile.TemporaryDirectory() as cache:
                env = {"TENSORCELL_CACHE_DIR": cache}
                out = self.output_of("tensorcell")
                pairs.append([run_once("tensorcell", self.binary, model, out, env=env) for _ in range(2)])
        runs = map(middle, zip(*pairs, strict=True))
        heading("100 nodes, in seconds / peak MiB. The very first run compiles the passes.", "Empty cache", "Cached")
        row(*(f"{run.seconds:.3f} / {run.mebibytes:.0f}" for run in runs))


def same_outputs(original: Path, result: Path, feeds: Feeds) -> bool:
    want = session(original, rewrites=False).run(None, feeds)
    try:
        got = session(result, rewrites=False).run(None, feeds)
    except Exception:  # onnxruntime's errors have no common base.
        return False
    return all(relative_error(*pair) <= MOST_ERROR for pair in zip(got, want, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of tensorcell")
    parser.add_argument("models", type=Path, help="the folder that benches/models.py filled")
    parser.add_argument("--only", nargs="*", default=list(MODELS), choices=MODELS, help="the models to time")
    parser.add_argument("--peers", nargs="*", default=PEERS[:1], choices=PEERS, help="onnxslim and onnxsim are slow")
    parser.add_argument("--run-results", action="store_true", help="also time the optimised models in onnxruntime")
    kinds = long_graphs.KINDS
    parser.add_argument("--graphs", nargs="*", default=list(kinds), choices=kinds, help="the kinds of long graph")
    parser.add_argument("--sizes", type=int, nargs=2, default=[100_000, 1_000_000], help="their numbers of nodes")
    parser.add_argument("--patience", type=float, default=0, help="seconds for a peer on a long graph; 0 for no peers")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    print(", ".join(f"{peer} {version(peer)}" for peer in args.peers))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.binary, Path(scratch), args.rounds, args.peers)
        small = long_graphs.write("removed", 100, Path(scratch, "small.onnx"))
        bench.run("tensorcell", small)  # Fills the cache.
        if args.only:
            bench.models([args.models / f"{name}.onnx" for name in args.only], run_results=args.run_results)
        if args.graphs:
            bench.long_graphs(args.graphs, args.sizes, args.patience)
        bench.first_run(small)


if __name__ == "__main__":
    main()
