"""Gives each call of an in-process plugin a generator of its own behind the module `random`.

Saving and restoring the module's generator would not do, since other threads may draw from it during the call. So
while any call runs, its functions are replaced by ones that use the generator of the call that they are in, if any.
"""

import os
import random
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

from ._namespaces import Namespace, namespaces_of

_GLOBAL: random.Random = vars(random)["_inst"]

# The running call's generator, or a seed, which its first draw turns into one.
_CURRENT: ContextVar[list[Any] | None] = ContextVar("tensorcell_random", default=None)


class Place(NamedTuple):
    """A variable that holds a method of the module's generator, as after `from random import sample`."""

    namespace: Namespace
    name: Any
    method: Any
    replacement: Callable[..., Any]


def _replacement(method: Any) -> Callable[..., Any]:
    name = method.__name__

    def draw(*arguments: Any, **keywords: Any) -> Any:
        current = _CURRENT.get()
        if current is None:
            return method(*arguments, **keywords)
        if isinstance(current[0], int):
            current[0] = random.Random(current[0])
        return getattr(current[0], name)(*arguments, **keywords)

    vars(draw)["method"] = method
    return draw


def _places_in(namespace: Namespace) -> list[Place]:
    places = []
    for name, value in list(namespace.items()):
        # Another call may be running.
        if type(value) is FunctionType and value.__globals__ is globals():
            value = vars(value).get("method")
        if type(value) in (MethodType, BuiltinMethodType) and value.__self__ is _GLOBAL:
            places.append(Place(namespace, name, value, _replacement(value)))
    return places


# By module name. Each is searched once, since a search of all takes longer than most passes do.
_in_modules: dict[str, list[Place]] = {}


def find_places(function: Callable[..., Any]) -> list[Place]:
    """Those of all modules, and those of `__main__` and of the function itself as they are now."""
    for name, module in list(sys.modules.items()):
        # Reading an attribute of a subclass may import a lazy module.
        if name not in _in_modules and type(module) is type(sys):
            _in_modules[name] = _places_in(vars(module))
    known = [place for places in list(_in_modules.values()) for place in places]
    again = [getattr(sys.modules.get("__main__"), "__dict__", {}), *namespaces_of(function)]
    return known + [place for namespace in again for place in _places_in(namespace)]


class _Replacements:
    def __init__(self) -> None:
        # A finalizer or a signal handler may start a call while this thread holds it.
        self.lock = threading.RLock()
        self.calls = 0
        self.made: list[Place] = []

    def after_fork(self) -> None:
        self.lock = threading.RLock()

    def enter(self, places: list[Place]) -> None:
        with self.lock:
            self.calls += 1
            for place in places:
                namespace, name, method, replacement = place
                if namespace.get(name) is method:
                    self.made.append(place)
                    namespace[name] = replacement

    def leave(self) -> None:
        with self.lock:
            self.calls -= 1
            while self.made and not self.calls:
                namespace, name, method, replacement = self.made.pop()
                if namespace.get(name) is replacement:
                    namespace[name] = method


_replacements = _Replacements()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replacements.after_fork)


class Seeded:
    """Within it, and on its thread, the module `random` draws from `generator`, or from a new one with that seed."""

    def __init__(self, generator: int | random.Random, places: list[Place]) -> None:
        self._generator = [generator]
        self._places = places

    def __enter__(self) -> None:
        _replacements.enter(self._places)
        self._token = _CURRENT.set(self._generator)

    def __exit__(self, *exception: object) -> None:
        _CURRENT.reset(self._token)
        _replacements.leave()
