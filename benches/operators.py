"""Each operator family beside onnxruntime, through Python, on shapes that the real models do not have.

The rows are in operator_cases.py. A speed above 1 means that Tensorcell is faster.
"""

import argparse
import re

import numpy as np
from onnx import helper

import tensorcell as tc
from call_timing import agree, fastest, model, opened
from operator_cases import FAMILIES, Case, Feed


def compare(case: Case, threads: int, seconds: float) -> tuple[float, float, bool]:
    """Our time and onnxruntime's in microseconds, and whether the results agree."""
    rng = np.random.default_rng(0)
    given = {f"x{index}": value for index, value in enumerate(case.inputs)}
    feeds = {name: value.draw(rng) for name, value in given.items() if isinstance(value, Feed)}
    constants = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    domain, _, op = case.op.rpartition(".")
    inputs = ["" if value is None else name for name, value in given.items()]
    outputs = [f"y{index}" for index in range(case.outputs)]
    node = helper.make_node(op, inputs, outputs, domain=domain, **case.attributes)
    source = model([node], feeds, constants, outputs, case.opset)
    calls = opened(source, feeds, ["tensorcell", "onnxruntime"], threads)
    same = agree(*(call() for call in calls))
    # onnxruntime's threads spin for a while after a run, so ours go first and only once.
    ours, theirs = fastest(calls, seconds) if threads == 1 else fastest(calls, 2 * seconds, rounds=1, rest=0.05)
    return ours, theirs, same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help=f"a regular expression for rows or families: {', '.join(FAMILIES)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.006, help="the length of a turn")
    parser.add_argument("--below", type=float, default=float("inf"), help="print only rows with a lower speed")
    args = parser.parse_args()
    print(
        f"| {'Operator':<84} | Tensorcell µs | onnxruntime µs | Speed |\n|{'-' * 86}|{'-' * 14}:|{'-' * 15}:|------:|"
    )
    speeds = []
    for family, cases in FAMILIES.items():
        for case in (case for case in cases if re.search(args.only, f"{family} {case}")):
            try:
                ours, theirs, same = compare(case, args.threads, args.seconds)
            except tc.Error as error:
                print(f"| {case!s:<84} | {error} | | |")
                continue
            speeds.append(theirs / ours)
            if speeds[-1] < args.below or not same:
                row = f"| {case!s:<84} | {ours:13.1f} | {theirs:14.1f} | {speeds[-1]:5.2f} |"
                print(row if same else f"{row} results differ", flush=True)
    if speeds:
        mean = np.exp(np.mean(np.log(speeds)))
        slow = sum(speed < 0.5 for speed in speeds)
        print(f"\n{len(speeds)} rows: geometric mean {mean:.2f}, lowest {min(speeds):.2f}, {slow} below 0.5")


if __name__ == "__main__":
    main()
