"""The interpreter's exports, once a plugin is loaded in it."""

import json
import random
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._host import Err
from ._operators import OPERATORS
from ._plugin import PARTITIONERS, PASSES, SAMPLERS, summary

AFTER_CALL: list[Callable[[], None]] = []
"""What runs whenever the plugin's code has returned or raised."""

# File names of the SDK, the interpreter and the import system. Only the plugin's own have no `/` or `<` in front.
_HIDDEN = ("/sdk/", "/0/", "<frozen importlib")

_manifest: dict[str, Any] = {}


def publish(name: str, module: ModuleType) -> str | None:
    """Makes the manifest from all that has been declared, or says why there is none."""
    if not (PASSES or SAMPLERS or OPERATORS or PARTITIONERS):
        return (
            f"{module.__file__} offers nothing; decorate a function with graph_pass, sampler, operator or partitioner"
        )
    _manifest.update(name=name, version=str(getattr(module, "__version__", "0.1.0")), description=summary(module))
    _manifest.update(passes=[it.entry for it in PASSES], samplers=[it.entry for it in SAMPLERS])
    _manifest.update(operators=[it.entry for it in OPERATORS.values()])
    _manifest.update(partitioners=[it.entry for it in PARTITIONERS])
    return None


def report(work: Callable[[], str | None]) -> None:
    """An exception becomes the call's error, and its traceback goes to the log. So does a text that is returned."""
    try:
        try:
            refusal = work()
        finally:
            for step in AFTER_CALL:
                step()
    except BaseException as error:
        refusal = _log_exception(error)
    if refusal:
        raise Err(refusal.encode(errors="replace").decode())


def _log_exception(error: BaseException) -> str:
    """Logs the traceback, and returns the exception and its place on one line."""
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if not frame.filename.startswith(_HIDDEN)]
    print("".join(described.format()), end="", file=sys.__stderr__)
    places = [(frame.filename, frame.lineno) for frame in described.stack]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        text = str(error.msg)
    if isinstance(error, ModuleNotFoundError) and error.name in ("numpy", "torch"):
        text += "; in the sandbox, compute with tensorcell_sdk.arrays"
    own = [f" (at {file}:{line})" for file, line in places if not file.startswith(("/", "<"))]
    return f"{type(error).__name__}: {text}".removesuffix(": ") + "".join(own[-1:])


class Manifest:
    def describe(self, host_version: str) -> str:
        return json.dumps(_manifest)


class Passes:
    def run(self, name: str, graph: int) -> None:
        declared = OPERATORS.get(name) or next(it for it in PASSES if it.entry["name"] == name)
        report(lambda: declared.run(graph))


class Samplers:
    def sample(self, name: str, seed: int) -> None:
        declared = next(it for it in SAMPLERS if it.entry["name"] == name)
        random.seed(seed)
        report(lambda: declared.sample(seed))


class Operators:
    def infer(self, operator: str) -> None:
        report(OPERATORS[operator].infer)

    def compute(self, operator: str) -> None:
        report(OPERATORS[operator].compute)


class Partitioners:
    def supported(self, name: str, graph: int) -> list[int]:
        declared = next(it for it in PARTITIONERS if it.entry["name"] == name)
        ids: list[int] = []
        report(lambda: ids.extend(declared.supported(graph)))
        return ids

    def accept(self, name: str, nodes: list[int], inputs: list[int], outputs: list[int]) -> bool:
        declared = next(it for it in PARTITIONERS if it.entry["name"] == name)
        answers: list[bool] = []
        report(lambda: answers.append(declared.accept(nodes, inputs, outputs)))
        return answers[0]
