"""`tensorcell optimize` beside onnxruntime's offline optimiser, onnxslim and onnxsim.

Our time is the whole process's, and theirs leaves out start-up and imports. Each is the best of several runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime as ort

from footprint import measure_command
from workloads import MODELS, Feeds, relative_error, sizes_of

PEERS = ["onnxruntime", "onnxslim", "onnxsim"]
# Past these, a result does not count as keeping the outputs or the size.
MOST_ERROR = 1e-4
MOST_GROWTH = 1.01


@dataclass(frozen=True)
class Result:
    seconds: float
    nodes: int
    mebibytes: float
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


def chain(length: int, path: Path) -> Path:
    """Every other node is an `Identity`, so that there is work all along it."""
    ports = [onnx.helper.make_tensor_value_info(f"v{end}", onnx.TensorProto.FLOAT, ["N", 4]) for end in (0, length)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([], "chain", ports[:1], ports[1:]),
        ir_version=8,
        opset_imports=[onnx.helper.make_opsetid("", 17)],
    )
    for index in range(length):
        operator = ("Identity", "Sin", "Identity", "Tanh")[index % 4]
        model.graph.node.add(op_type=operator, input=[f"v{index}"], output=[f"v{index + 1}"])
    onnx.save(model, path)
    return path


@dataclass(frozen=True)
class Bench:
    binary: Path
    scratch: Path
    rounds: int

    def measure(self, tool: str, model: Path, feeds: Feeds | None = None, timeout: float = 600) -> Result | None:
        """Leaves the result in TOOL.onnx. Returns `None` if a peer fails or runs out of time."""
        out = self.scratch / f"{tool}.onnx"
        times = []
        peaks = []
        try:
            for _ in range(self.rounds):
                # Freeing the file that a save replaces is no part of optimising.
                out.unlink(missing_ok=True)
                if tool in PEERS:
                    run = measure_command(
                        [sys.executable, Path(__file__).with_name("peer_optimizer.py"), tool, model, out], timeout
                    )
                else:
                    run = measure_command([self.binary, "optimize", model, "-o", out], timeout)
                times.append(float(run.printed.split()[-1]) if tool in PEERS else run.seconds)
                peaks.append(run.peak_bytes)
        except (subprocess.CalledProcessError, TimeoutError):
            if tool in PEERS:
                return None
            raise
        faults = "!" if feeds and not same_outputs(model, out, feeds) else ""
        faults += "*" if out.stat().st_size > MOST_GROWTH * model.stat().st_size else ""
        return Result(min(times), nodes_in(onnx.load(out).graph), max(peaks) / 2**20, faults)

    def models(self, paths: list[Path]) -> None:
        title = "Seconds / nodes left / peak MiB without mapped files. ! changes the outputs, and * grows the file."
        heading(title, "Model", "Nodes", "Tensorcell", *PEERS)
        ratios = []
        for path in paths:
            feeds = sizes_of(path.stem)[0].feeds()
            ours, *theirs = (self.measure(tool, path, feeds) for tool in ["tensorcell", *PEERS])
            assert ours
            row(path.stem, nodes_in(onnx.load(path).graph), ours, *(result or "fails" for result in theirs))
            speeds = [f"{result.seconds / ours.seconds:.1f}" if result else "" for result in theirs]
            done = [result for result in theirs if result]
            fewest = min((result.nodes for result in done if not result.faults), default=None)
            nodes = "" if fewest is None else f"{ours.nodes - fewest:+}"
            memory = f"{ours.mebibytes / min(result.mebibytes for result in done):.2f}" if done else ""
            before, after = run_times([path, self.scratch / "tensorcell.onnx"], feeds)
            ratios.append([path.stem, *speeds, nodes, memory, f"{before:.1f} / {after:.1f}", f"{after / before:.2f}"])
        heading(
            "How many times as fast as each peer; nodes beside the best that keeps outputs and size; memory as a share "
            "of the leanest's; and the original and our result in onnxruntime, on one thread.",
            *("Model", *PEERS, "Nodes", "Memory", "Run ms", "Run ratio"),
        )
        for cells in ratios:
            row(*cells)

    def chains(self, lengths: list[int], patience: float) -> None:
        heading("Chains, in the units of the first table. The peers get the shortest.", "Nodes", "Tensorcell", *PEERS)
        once = Bench(self.binary, self.scratch, 1)
        for length in lengths:
            path = chain(length, self.scratch / "chain.onnx")
            peers = PEERS if length == min(lengths) and patience else []
            theirs = [once.measure(tool, path, timeout=patience) or f"nothing in {patience:.0f} s" for tool in peers]
            row(f"{length:,}", self.measure("tensorcell", path), *(theirs or [""] * len(PEERS)))

    def first_run(self, model: Path) -> None:
        pairs = []
        for _ in range(self.rounds):
            with tempfile.TemporaryDirectory() as cache:
                command: list[str | Path] = [self.binary, "optimize", model, "-o", Path(cache, "out.onnx")]
                pairs.append([measure_command(command, env={"TENSORCELL_CACHE_DIR": cache}).seconds for _ in range(2)])
        cold, warm = map(min, zip(*pairs, strict=True))
        heading("The very first run, which compiles the passes.", "Empty cache, s", "Cached, s", "Difference")
        row(f"{cold:.3f}", f"{warm:.3f}", f"{cold - warm:.3f}")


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
    parser.add_argument("--chains", type=int, nargs="*", default=[100_000, 1_000_000], help="their lengths")
    parser.add_argument("--patience", type=float, default=30, help="seconds for a peer on a chain; 0 leaves them out")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    print(", ".join(f"{peer} {version(peer)}" for peer in PEERS))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.binary, Path(scratch), args.rounds)
        small = chain(100, Path(scratch, "small.onnx"))
        bench.measure("tensorcell", small)  # Fills the cache.
        bench.models([args.models / f"{name}.onnx" for name in args.only])
        bench.chains(args.chains, args.patience)
        bench.first_run(small)


if __name__ == "__main__":
    main()
