"""One table of registrations and calls, with the answers that any dispatcher by these rules must give."""

from collections.abc import Callable, Iterator
from typing import Any, List, Optional, Union  # noqa: UP035

import numpy as np

import tensorcell as tc

DEFAULT, AMBIGUOUS = "default", "ambiguous"
Row = tuple[str, tuple[Any, ...], dict[str, Any], str]
"""An operator, its arguments by position and by name, and the target that answers."""


def signatures(masked: Any, other: Any) -> list[tuple[str, str, dict[str, Any]]]:
    """Operator, target and checkers, in the syntax that TensorFlow reads too."""
    either: Any = Union[masked, np.ndarray]  # noqa: UP007
    lists: Any = List  # noqa: UP006
    return [
        ("add", "masked", {"a": either, "b": either}),
        ("add", "other", {"a": other}),
        ("add", "other", {"b": other}),
        ("add", "rival", {"a": other, "b": masked}),
        ("concat", "masked", {"inputs": lists[either]}),
        ("concat", "nested", {"inputs": lists[Union[other, lists[other]]]}),  # noqa: UP007
        ("clip", "masked", {"input": masked, "max": Optional[masked]}),  # noqa: UP045
        ("clip", "other", {"min": other}),
    ]


def calls(m: Any, sub: Any, o: Any) -> list[Row]:
    """Over a masked value, one of a subclass, and one of another dispatchable class."""
    x = np.ones(2, np.float32)
    return [
        ("add", (x, x), {}, DEFAULT),
        ("add", (m, x), {}, "masked"),
        ("add", (x, m), {}, "masked"),
        ("add", (m, m), {}, "masked"),
        ("add", (sub, x), {}, "masked"),
        ("add", (m, 1.0), {}, DEFAULT),
        ("add", (x,), {"b": m}, "masked"),
        ("add", (), {"b": x, "a": m}, "masked"),
        ("add", (o, x), {}, "other"),
        ("add", (m, o), {}, "other"),
        ("add", (o, o), {}, "other"),
        ("add", (o, m), {}, AMBIGUOUS),
        ("add", (), {"b": sub, "a": o}, AMBIGUOUS),
        ("add", ([m], x), {}, DEFAULT),
        ("concat", ([], 0), {}, DEFAULT),
        ("concat", ([x, x], 0), {}, DEFAULT),
        ("concat", ([x, m], 0), {}, "masked"),
        ("concat", ((m, sub),), {"axis": 0}, "masked"),
        ("concat", ([m, o], 0), {}, DEFAULT),
        ("concat", (m, 0), {}, DEFAULT),
        ("concat", ([o, [o, o]], 0), {}, "nested"),
        ("concat", ([[], o], 0), {}, "nested"),
        ("concat", ([[], []], 0), {}, DEFAULT),
        ("concat", ([[[o]]], 0), {}, DEFAULT),
        ("clip", (x,), {}, DEFAULT),
        ("clip", (m,), {}, "masked"),
        ("clip", (m, 0.0), {"max": m}, "masked"),
        ("clip", (m,), {"max": 1.0}, DEFAULT),
        ("clip", (x,), {"min": o}, "other"),
        ("clip", (x,), {"max": o}, DEFAULT),
        ("clip", (m, o), {}, AMBIGUOUS),
    ]


def function(operator: str, answer: str) -> Callable[..., str]:
    """A function with the operator's parameters."""

    def clip(input: Any, min: Any = None, max: Any = None) -> str:
        return answer

    functions: dict[str, Callable[..., str]] = {
        "add": lambda a, b: answer,
        "concat": lambda inputs, axis: answer,
        "clip": clip,
    }
    return functions[operator]


def answers(
    base: type,
    operators: dict[str, Any],
    register: Callable[[Any, list[dict[str, Any]], Any], object],
    unregister: Callable[[Any, Any], object],
    classify: Callable[[Exception], str],
) -> Iterator[tuple[Row, str]]:
    """Each row with a dispatcher's answer, then the same calls once the targets are gone. `base` is dispatchable."""
    masked, other = (type(name, (base,), {}) for name in ("Masked", "Other"))
    rows = calls(masked(), type("Sub", (masked,), {})(), other())
    table = signatures(masked, other)
    targets = {(operator, name): function(operator, name) for operator, name, _ in table}
    for key, target in targets.items():
        register(operators[key[0]], [checkers for *own, checkers in table if tuple(own) == key], target)

    def answered(row: Row) -> tuple[Row, str]:
        try:
            result = operators[row[0]](*row[1], **row[2])
        except Exception as error:
            return row, classify(error)
        return row, result if isinstance(result, str) else DEFAULT

    found = [answered(row) for row in rows]
    for (operator, _), target in targets.items():
        unregister(operators[operator], target)
    yield from found
    yield from (answered((*row[:3], DEFAULT)) for row in rows)


def our_answers() -> Iterator[tuple[Row, str]]:
    def classify(error: Exception) -> str:
        """The dense kernel refuses what is not an array."""
        if not isinstance(error, tc.Error):
            raise error
        return AMBIGUOUS if "several targets" in str(error) else DEFAULT

    return answers(
        tc.dispatchable(type("Base", (), {})),
        {"add": tc.ops.add, "concat": tc.ops.concat, "clip": tc.ops.clip},
        lambda operator, all_checkers, target: [tc.dispatch_for(operator, **each)(target) for each in all_checkers],
        lambda operator, target: operator.unregister(target),
        classify,
    )
