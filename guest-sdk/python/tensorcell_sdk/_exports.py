"""The component's exports. `tensorcell build` runs `load`, and snapshots the interpreter in that state."""

# `traceback` imports these when it first needs them, and by then there are no files.
import ast  # noqa: F401
import importlib
import json
import linecache
import random
import re
import sys
import traceback
import unicodedata  # noqa: F401
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._host import Err
from ._operators import OPERATORS
from ._plugin import PARTITIONERS, PASSES, SAMPLERS, summary

# componentize-py shows each folder of the module path as a number.
_MOUNT = re.compile(r'(?<![^"])/\d+/')
_SDK = str(Path(__file__).parent)

_manifest: dict[str, Any] = {}


def load(name: str, module_name: str) -> None:
    """Imports the author's module, and keeps the source text that a traceback may quote."""
    module = importlib.import_module(module_name)
    if not (PASSES or SAMPLERS or OPERATORS or PARTITIONERS):
        raise ValueError(
            f"{module_name}.py offers nothing; decorate a function with graph_pass, sampler, operator or partitioner"
        )
    _manifest.update(name=name, version=str(getattr(module, "__version__", "0.1.0")), description=summary(module))
    _manifest.update(passes=[it.entry for it in PASSES], samplers=[it.entry for it in SAMPLERS])
    _manifest.update(operators=[it.entry for it in OPERATORS.values()])
    _manifest.update(partitioners=[it.entry for it in PARTITIONERS])
    for loaded in list(sys.modules.values()):
        if _MOUNT.match(path := getattr(loaded, "__file__", None) or "") and path.endswith(".py"):
            lines = linecache.getlines(path)
            # An entry without a time is never checked against its file.
            linecache.cache[path] = (0, None, lines, path)


def _report(work: Callable[[], str | None]) -> None:
    """An exception becomes the call's error, and its traceback goes to the log. So does a text that is returned."""
    try:
        refusal = work()
    except BaseException as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_SDK)]
        print(_MOUNT.sub("", "".join(report.format())), end="", file=sys.stderr)
        own = [frame for frame in report.stack if _MOUNT.match(frame.filename)]
        place = f" (at {_MOUNT.sub('', own[-1].filename)}:{own[-1].lineno})" if own else ""
        refusal = f"{type(error).__name__}: {error}".removesuffix(": ") + place
    if refusal:
        raise Err(refusal.encode(errors="replace").decode())


class Manifest:
    def describe(self, host_version: str) -> str:
        return json.dumps(_manifest)


class Passes:
    def run(self, name: str, graph: int) -> None:
        declared = next(it for it in PASSES if it.entry["name"] == name)
        _report(lambda: declared.run(graph))


class Samplers:
    def sample(self, name: str, seed: int) -> None:
        declared = next(it for it in SAMPLERS if it.entry["name"] == name)
        random.seed(seed)
        _report(lambda: declared.sample(seed))


class Operators:
    def infer(self, operator: str) -> None:
        _report(OPERATORS[operator].infer)

    def compute(self, operator: str) -> None:
        _report(OPERATORS[operator].compute)


class Partitioners:
    def supported(self, name: str, graph: int) -> list[int]:
        declared = next(it for it in PARTITIONERS if it.entry["name"] == name)
        ids: list[int] = []
        _report(lambda: ids.extend(declared.supported(graph)))
        return ids

    def accept(self, name: str, nodes: list[int], inputs: list[int], outputs: list[int]) -> bool:
        declared = next(it for it in PARTITIONERS if it.entry["name"] == name)
        answers: list[bool] = []
        _report(lambda: answers.append(declared.accept(nodes, inputs, outputs)))
        return answers[0]
