"""Tensorcell beside MXNet on its own models, from NumPy arrays to NumPy arrays.

MXNet runs as a bound executor, which is its fastest form: oneDNN's kernels, with its fusions. The two take turns in
fresh processes, and each figure is the fastest run of all. A ratio above 1 means that Tensorcell is faster.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import numpy as np

SECONDS = 0.3


def opened(runtime: str, prefix: str, threads: int) -> Callable[[], object]:
    inputs = dict(np.load(f"{prefix}-inputs.npz"))
    if runtime == "tensorcell":
        import tensorcell

        session = tensorcell.Session(f"{prefix}-symbol.json", threads=threads)
        return lambda: session.run(None, inputs)
    import mxnet

    symbol, arguments, states = mxnet.model.load_checkpoint(prefix, 0)
    executor = symbol.simple_bind(mxnet.cpu(), "null", **{name: array.shape for name, array in inputs.items()})
    executor.copy_params_from(arguments, states)
    return lambda: [output.asnumpy() for output in executor.forward(is_train=False, **inputs)]


def fastest(run: Callable[[], object]) -> float:
    run()
    times = list[float]()
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def turn(python: str, runtime: str, prefix: Path, threads: int) -> float:
    settings = {"OMP_NUM_THREADS": str(threads), "MXNET_SUBGRAPH_VERBOSE": "0"}
    command = [python, __file__, "turn", runtime, str(prefix), str(threads)]
    return float(subprocess.check_output(command, env=os.environ | settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="one that has MXNet")
    parser.add_argument("models", type=Path, help="the folder that tests/mxnet_models/make.py filled")
    parser.add_argument("--only", nargs="+", default=[""], help="time only the models whose name holds such a text")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    names = sorted(path.name.removesuffix("-symbol.json") for path in args.models.glob("*-symbol.json"))
    ratios: dict[int, list[float]] = {threads: [] for threads in args.threads}
    pythons = {"tensorcell": sys.executable, "mxnet": args.python}
    print("| Model | Threads | ms | MXNet | Speed |\n|---|--:|--:|--:|--:|")
    for name in (name for name in names if any(text in name for text in args.only)):
        for threads in args.threads:
            turns = [*pythons.items()] * args.rounds
            times = [turn(python, runtime, args.models / name, threads) for runtime, python in turns]
            ours = min(times[::2])
            theirs = min(times[1::2])
            ratios[threads].append(theirs / ours)
            print(f"| {name} | {threads} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.2f} |", flush=True)
    for threads, each in ratios.items():
        print(f"\nGeometric mean at {threads} threads: {geometric_mean(each):.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["turn"]:
        print(fastest(opened(sys.argv[2], sys.argv[3], int(sys.argv[4]))))
    else:
        main()
