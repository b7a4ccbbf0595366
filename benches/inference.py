"""Tensorcell's inference time beside onnxruntime's, on the real models.

The two take turns for several rounds, so that a busy spell of the machine hits both. Each figure is the fastest run.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

from workloads import WORKLOADS, Feeds, Workload, relative_error

SECONDS_PER_TURN = 0.4


def time_onnxruntime(model: Path, feeds: Feeds, threads: int) -> tuple[list[float], Feeds]:
    """Milliseconds per run, and the outputs. The session ends here, or its threads would spin through our turn."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    outputs = dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS_PER_TURN * 1e3:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append((time.perf_counter() - start) * 1e3)
    return times, outputs


def time_tensorcell(binary: Path, model: Path, feeds: Feeds, threads: int, runs: int) -> tuple[float, Feeds]:
    """The fastest run in milliseconds, and the outputs."""
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(inputs, allow_pickle=False, **feeds)
        flags = [f"--inputs={inputs}", f"--output={outputs}", f"--threads={threads}", f"--repeat={runs}", "--json"]
        report = json.loads(subprocess.check_output([binary, "run", model, *flags]))
        with np.load(outputs) as arrays:
            return report["repeat"]["fastest_seconds"] * 1e3, dict(arrays)


def compare(binary: Path, folder: Path, workload: Workload, threads: int, rounds: int) -> str:
    model, feeds = folder / f"{workload.model}.onnx", workload.feeds()
    ours = theirs = float("inf")
    for _ in range(rounds):
        times, want = time_onnxruntime(model, feeds, threads)
        fastest, got = time_tensorcell(binary, model, feeds, threads, len(times))
        ours, theirs = min(ours, fastest), min(theirs, *times)
    error = max(relative_error(got[name], value) for name, value in want.items())
    return f"| {workload!s:<20} | {threads:7} | {ours:13.2f} | {theirs:14.2f} | {ours / theirs:10.2f} | {error:7.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of tensorcell")
    parser.add_argument("models", type=Path, help="the folder that benches/models.py filled")
    parser.add_argument("--only", default="", help="time only the workloads whose name holds this text")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"onnxruntime {ort.__version__}; fastest run; a time ratio below 1 means that Tensorcell is faster\n")
    print("| Model                | Threads | Tensorcell ms | onnxruntime ms | Time ratio |   Error |")
    print("|----------------------|--------:|--------------:|---------------:|-----------:|--------:|")
    for workload in WORKLOADS:
        if args.only in str(workload):
            for threads in args.threads:
                print(compare(args.binary, args.models, workload, threads, args.rounds), flush=True)


if __name__ == "__main__":
    main()
