"""`convert-opset` beside ONNX's version converter, from file to file.

Our time is the whole process's, and ONNX's leaves out start-up and imports. Each is the median of several runs.
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import onnx.version_converter

from workloads import MODELS


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def with_tensorcell(binary: Path, source: Path, target: Path, opset: int) -> None:
    command = [str(binary), "optimize", str(source), "-o", str(target), "--pass", f"convert-opset:to={opset}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def with_onnx(source: Path, target: Path, opset: int) -> None:
    onnx.save(onnx.version_converter.convert_version(onnx.load(source), opset), target)


def seconds(convert: Callable[[], None], target: Path, rounds: int, clock: Callable[[], float]) -> float:
    times = []
    for _ in range(rounds):
        start = clock()
        convert()
        times.append(clock() - start)
        target.unlink()
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of tensorcell")
    parser.add_argument("models", type=Path, help="the folder that benches/models.py filled")
    parser.add_argument("--only", nargs="*", default=list(MODELS), choices=MODELS, help="the models to time")
    parser.add_argument("--to", type=int, default=21, help="the opset")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, in place of wall-clock time")
    args = parser.parse_args()
    clock = cpu_time if args.cpu_time else time.perf_counter
    print(f"Seconds to opset {args.to}, beside ONNX {onnx.__version__}\n")
    print("| Model | Tensorcell | ONNX | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "converted.onnx")
        for name in args.only:
            source = args.models / f"{name}.onnx"
            convert = partial(with_tensorcell, args.binary, source, target, args.to)
            seconds(convert, target, 1, clock)  # Fills the caches.
            ours = seconds(convert, target, args.rounds, clock)
            try:
                theirs = seconds(partial(with_onnx, source, target, args.to), target, args.rounds, clock)
            except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
                print(f"| {name} | {ours:.3f} | fails | |", flush=True)
                continue
            ratios.append(theirs / ours)
            print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ratios[-1]:.1f} |", flush=True)
    if ratios:
        print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.1f} |")


if __name__ == "__main__":
    main()
