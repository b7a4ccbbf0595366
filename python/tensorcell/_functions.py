"""Python functions as plugins. They are the caller's own code, and run in this process."""

import atexit
import json
import os
import random
import re
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from . import _native
from ._bindings import CONNECTION, STATE, ResultError
from ._errors import Error
from ._random import Place, Seeded, find_places

Function: TypeAlias = Callable[..., Any]
Kind: TypeAlias = Literal["pass", "partitioner", "sampler", "operator"]

_LISTS: dict[Kind, str] = {
    "pass": "passes",
    "partitioner": "partitioners",
    "sampler": "samplers",
    "operator": "operators",
}
# The kind that each export of the WIT is for.
_EXPORTS: dict[str, Kind] = {
    "run": "pass",
    "supported": "partitioner",
    "accept": "partitioner",
    "sample": "sampler",
    "infer": "operator",
    "compute": "operator",
}

atexit.register(_native.finish_jobs)


def offers(function: Function, default: Literal["pass", "sampler"] | None = None) -> dict[tuple[Kind, str], Any]:
    """What the function was declared as, by kind and name, the latest last. Without a decorator, it is a `default`."""
    # Importing the SDK makes the bindings, which a program that gives no function does not need.
    from tensorcell_sdk._plugin import offered_by

    found = offered_by(function, default)
    if not found:
        raise Error(f"{label(function)} offers nothing; decorate it with tensorcell_sdk.operator or the like")
    return found


def label(function: Function) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))


class FunctionPlugin:
    """A plugin that offers what one function was declared as. The host can call it for as long as this object lives."""

    def __init__(self, function: Function, offered: dict[tuple[Kind, str], Any], taken: Iterable[str] = ()) -> None:
        self.function = function
        self.offered = offered
        self._of_operators = random.Random(0)
        stem = re.sub(r"[^A-Za-z0-9_]", "", label(function))[:48] or "function"
        names = {"tensorcell", *taken}
        self.name = next(name for name in (stem, *(f"{stem}-{n + 2}" for n in range(len(names)))) if name not in names)
        # The functions `read_file` and `write_file` need a folder.
        folder = os.curdir if os.access(os.curdir, os.R_OK | os.X_OK) else None
        self.native = _native.Plugin.in_process(label(function), weakref.ref(self), folder)

    @classmethod
    def of_sampler(cls, function: Function) -> tuple[Self, str]:
        """The plugin, and the name of its sampler."""
        offered = offers(function, "sampler")
        kind, name = list(offered)[-1]
        if kind != "sampler":
            raise Error(f"{name} is no sampler: its kind is {kind!r}")
        return cls(function, offered), name

    def manifest(self) -> str:
        entries = {
            key: [it.entry for (of, _), it in self.offered.items() if of == kind] for kind, key in _LISTS.items()
        }
        return json.dumps({"name": self.name, "version": "0.1.0", **entries})

    @cached_property
    def random_places(self) -> list[Place]:
        return find_places(self.function)

    def generator(self, export: str, arguments: list[Any]) -> int | random.Random:
        """What a call draws from, or its seed, as in the sandbox."""
        if _EXPORTS[export] == "operator":
            return self._of_operators
        return arguments[0] if export == "sample" else 0

    def instantiate(self) -> "_Instance":
        return _Instance(self)


class _Instance:
    """One pass, batch or call of an operator. The extension module calls it for each export."""

    def __init__(self, plugin: FunctionPlugin) -> None:
        self._plugin = plugin
        self._state: dict[Any, Any] = {}

    def __call__(self, connection: object, export: str, arguments: tuple[Any, ...]) -> Any:
        if export == "describe":
            return self._plugin.manifest()
        name, *rest = arguments
        # An operator's fallback is called as a pass of the operator's name.
        kind = "operator" if export == "run" and ("pass", name) not in self._plugin.offered else _EXPORTS[export]
        if Seeded not in self._state:
            self._state[Seeded] = Seeded(self._plugin.generator(export, rest), self._plugin.random_places)
        outer_connection = CONNECTION.set(connection)
        outer_state = STATE.set(self._state)
        try:
            with self._state[Seeded]:
                returned = getattr(self._plugin.offered[kind, name], export)(*rest)
        except StopIteration as error:
            # It would silently end the caller's loop over batches.
            raise RuntimeError(f"{name} raised StopIteration") from error
        finally:
            STATE.reset(outer_state)
            CONNECTION.reset(outer_connection)
        if isinstance(returned, str):
            raise ResultError(returned)
        return returned

    def __del__(self) -> None:
        # Handles refer to the state, and it to some of them.
        self._state.clear()
