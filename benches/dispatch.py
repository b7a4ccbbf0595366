"""Dispatch beside TensorFlow's `dispatch_for_api`, and eager operators beside NumPy.

Added time is that of a call through a dispatcher, less that of calling the function that it picks. Both dispatchers
stand in front of the same empty Python functions. TensorFlow's filter of tracebacks is off, which makes it faster.
"""

import sys
import timeit
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tensorcell as tc
from dispatch_table import AMBIGUOUS, DEFAULT, Row, answers, function, our_answers, signatures
from tensorcell import _native

OPERATORS = ("add", "concat", "clip")
CALLS = [
    ("matched", "add", "m, x"),
    ("matched, by keywords", "add", "b=m, a=x"),
    ("matched, with defaults", "clip", "m"),
    ("matched, a list of 8", "concat", "masks, 0"),
    ("matched, a list of 100", "concat", "many, 0"),
    ("not matched", "add", "x, x"),
    ("not matched, a dispatchable value", "add", "m, 1.0"),
    ("not matched, a list of 8", "concat", "arrays, 0"),
]


def nanoseconds(statements: list[str], names: dict[str, Any], number: int = 2000) -> list[float]:
    """The fastest batch of each statement. They take turns."""
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    rounds = [[timer.timeit(number) / number * 1e9 for timer in timers] for _ in range(40)]
    return [min(times) for times in zip(*rounds, strict=True)]


def their_operators() -> dict[str, Any]:
    return {name: tf.__internal__.dispatch.add_dispatch_support(function(name, DEFAULT)) for name in OPERATORS}


def their_answers() -> Iterator[tuple[Row, str]]:
    def classify(error: Exception) -> str:
        if "Multiple dispatch targets" not in str(error):
            raise error
        return AMBIGUOUS

    return answers(
        tf.experimental.ExtensionType,
        their_operators(),
        lambda operator, all_checkers, target: tf.experimental.dispatch_for_api(operator, *all_checkers)(target),
        lambda _, target: tf.experimental.unregister_dispatch_for(target),
        classify,
    )


def compare_answers() -> bool:
    pairs = list(zip(our_answers(), their_answers(), strict=True))
    wrong = [(row, ours, theirs) for (row, ours), (_, theirs) in pairs if not ours == theirs == row[3]]
    print(f"{len(pairs) - len(wrong)} of {len(pairs)} calls get the stated answer from both\n")
    for row, ours, theirs in wrong:
        print(f"{row}: we answer {ours}, TensorFlow {theirs}")
    return not wrong


def without_kernels(name: str) -> Any:
    """One of our operators, with an empty function as its default."""
    about = vars(getattr(tc.ops, name))
    operator = _native.Operator(name, name, about["_parameters"], None, function(name, DEFAULT))
    vars(operator).update(about)
    return operator


def time_dispatch() -> None:
    masked, other = (tc.dispatchable(type(name, (tf.experimental.ExtensionType,), {})) for name in ("Masked", "Other"))
    ours = {name: without_kernels(name) for name in OPERATORS}
    theirs = their_operators()
    for name, answer, checkers in signatures(masked, other):
        tc.dispatch_for(ours[name], **checkers)(function(name, answer))
        tf.experimental.dispatch_for_api(theirs[name], checkers)(function(name, answer))
    m = masked()
    x = np.ones(2, np.float32)
    values = {"m": m, "x": x, "masks": [m, x] * 4, "many": [m, x] * 50, "arrays": [x] * 8}
    print("| Call | Added, ns | TensorFlow's | Ratio |\n|---|---|---|---|")
    for title, name, arguments in CALLS:
        callees = {"plain": function(name, DEFAULT), "ours": ours[name], "theirs": theirs[name]}
        plain, we, they = nanoseconds([f"{callee}({arguments})" for callee in callees], callees | values)
        print(f"| {title} | {we - plain:.0f} | {they - plain:.0f} | {(we - plain) / (they - plain):.2f} |")


def time_eager() -> None:
    print("\n| Eager call | ns | NumPy's | Ratio |\n|---|---|---|---|")

    def row(title: str, call: str, shape: tuple[int, ...], dtype: str = "float32") -> None:
        x, name, arguments = np.ones(shape, dtype), *call.split("(")
        names = {"ours": getattr(tc.ops, name), "theirs": getattr(np, name), "x": x, "y": x.copy(), "row": x[0, ...]}
        we, they = nanoseconds([f"ours({arguments}", f"theirs({arguments}"], names, 2000 if x.size < 1e4 else 5)
        print(f"| `{call}`, {dtype}{list(shape)}{title} | {we:.0f} | {they:.0f} | {we / they:.2f} |")

    for shape in [(4,), (16, 16), (1000, 1000)]:
        row("", "add(x, y)", shape)
    row("", "add(x, y)", (4,), "int64")
    row("", "add(x, 1.0)", (4,))
    row("", "add(x, row)", (4, 4))
    row("", "exp(x)", (16,))
    row("", "matmul(x, y)", (8, 8))
    masked: Any = tc.dispatchable(type("Masked", (), {}))
    tc.dispatch_for(tc.ops.add, a=masked | np.ndarray, b=masked | np.ndarray)(function("add", "masked"))
    row(", beside a target", "add(x, y)", (4,))


if __name__ == "__main__":
    tf.debugging.disable_traceback_filtering()
    agreed = compare_answers()
    time_dispatch()
    time_eager()
    sys.exit(not agreed)
