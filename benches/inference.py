"""Tensorcell beside onnxruntime and OpenVINO on the real models, through Python: time, start-up and memory.

The runtimes take turns for several rounds, so that other load on the machine affects all alike. Where start-up counts,
a turn is two processes in a row, because a virtual machine may first have to get idle memory back from its host. Each
figure is the best of all. A ratio above 1 means that Tensorcell is faster than the faster peer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from runtimes import PEERS
from workloads import NARROW, WORKLOADS, Workload, relative_error

Figures = dict[str, float]
HEADINGS = {
    "f32": "ms | onnxruntime | OpenVINO | Speed | Start-up ms | Faster peer | Start-up | MiB | onnxruntime | Error",
    "bf16": "ms | OpenVINO bf16 | Speed | Beside their float32 | Error | OpenVINO's",
}


def measure(runtimes: list[str], model: Path, workload: Workload, threads: int, rounds: int) -> dict[str, Figures]:
    """Errors are against the first runtime. OpenVINO is left out where it cannot run the model."""
    best: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), allow_pickle=False, **workload.feeds())
        for runtime in [it for it in runtimes for _ in range(1 if it.endswith("bf16") else 2)] * rounds:
            files = [model, Path(folder, "in.npz"), Path(folder, f"{runtime}.npy")]
            command: list[str | Path] = [sys.executable, Path(__file__).with_name("runtimes.py"), runtime, str(threads)]
            done = subprocess.run([*command, *files], capture_output=True, text=True)
            if done.returncode and runtime.startswith("openvino"):
                continue
            if done.returncode:
                sys.exit(done.stderr)
            figures = json.loads(done.stdout)
            figures["error"] = relative_error(np.load(files[2]), np.load(Path(folder, f"{runtimes[0]}.npy")))
            best[runtime] = {name: min(it, best.get(runtime, figures)[name]) for name, it in figures.items()}
    return best


def row(found: dict[str, Figures], precision: str) -> tuple[float, list[str]]:
    """The ratio of speeds, and the cells."""

    def milliseconds(runtime: str) -> str:
        return f"{found[runtime]['run'] * 1e3:.1f}" if runtime in found else ""

    run, start = (min(found[peer][figure] for peer in PEERS if peer in found) for figure in ("run", "start"))
    if precision == "bf16":
        ours = found["tensorcell-bf16"]
        theirs = found.get("openvino-bf16", dict.fromkeys(("run", "error"), np.nan))
        ratios = [f"{theirs['run'] / ours['run']:.2f}", f"{run / ours['run']:.2f}"]
        errors = [f"{ours['error']:.1e}", f"{theirs['error']:.1e}"]
        return run / ours["run"], [*map(milliseconds, ("tensorcell-bf16", "openvino-bf16")), *ratios, *errors]
    ours = found["tensorcell"]
    times = [*map(milliseconds, ("tensorcell", *PEERS)), f"{run / ours['run']:.2f}"]
    starts = [f"{ours['start'] * 1e3:.0f}", f"{start * 1e3:.0f}", f"{start / ours['start']:.1f}"]
    memory = [f"{found[runtime]['memory'] / 2**20:.0f}" for runtime in ("tensorcell", "onnxruntime")]
    return run / ours["run"], [*times, *starts, *memory, f"{ours['error']:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that benches/models.py filled")
    parser.add_argument("--only", nargs="+", default=[""], help="time only the workloads whose name holds such a text")
    parser.add_argument("--precision", nargs="+", choices=HEADINGS, default=list(HEADINGS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    rows: dict[str, list[str]] = {precision: [] for precision in args.precision}
    ratios: dict[tuple[str, int], list[float]] = {}
    for workload in (it for it in WORKLOADS if any(text in str(it) for text in args.only)):
        precisions = [it for it in rows if it == "f32" or workload.model not in NARROW]
        runtimes = [*PEERS, *["tensorcell"] * ("f32" in rows)]
        runtimes += ["openvino-bf16", "tensorcell-bf16"] * ("bf16" in precisions)
        for threads in args.threads:
            found = measure(runtimes, args.models / f"{workload.model}.onnx", workload, threads, args.rounds)
            for precision in precisions:
                ratio, cells = row(found, precision)
                rows[precision].append(f"| {workload} | {threads} | {' | '.join(cells)} |")
                print(rows[precision][-1], file=sys.stderr)
                if workload.model not in NARROW:
                    ratios.setdefault((precision, threads), []).append(ratio)
    for precision, lines in rows.items():
        print(f"\n| Model | Threads | {HEADINGS[precision]} |\n|---|{'--:|' * (HEADINGS[precision].count('|') + 2)}")
        print(*lines, sep="\n")
    for (precision, threads), each in ratios.items():
        print(f"\nGeometric mean in {precision} at {threads} threads, beside float32: {geometric_mean(each):.2f}")


if __name__ == "__main__":
    main()
