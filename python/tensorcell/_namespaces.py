"""Finds the variables that a callable can read, without running any of its code."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, Protocol


class Namespace(Protocol):
    def items(self) -> Iterable[tuple[Any, Any]]: ...
    def get(self, name: Any, /) -> Any: ...
    def __setitem__(self, name: Any, value: Any, /) -> None: ...


class _Closure:
    """A function's free variables, by position."""

    def __init__(self, cells: tuple[CellType, ...]) -> None:
        self._cells = cells

    def items(self) -> Iterable[tuple[int, Any]]:
        return enumerate(map(self.get, range(len(self._cells))))

    def get(self, index: int) -> Any:
        try:
            return self._cells[index].cell_contents
        except ValueError:
            return None

    def __setitem__(self, index: int, value: Any) -> None:
        self._cells[index].cell_contents = value


class _Defaults:
    """The defaults of a function's positional parameters."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def items(self) -> Iterable[tuple[int, Any]]:
        return enumerate(self._function.__defaults__ or ())

    def get(self, index: int) -> Any:
        return dict(self.items()).get(index)

    def __setitem__(self, index: int, value: Any) -> None:
        self._function.__defaults__ = tuple(value if at == index else old for at, old in self.items())


def _parts(value: Any) -> tuple[list[Namespace], list[Any]]:
    """The namespaces that `value` owns, and what else it may call."""
    own: list[Namespace] = []
    with suppress(AttributeError):
        attributes = object.__getattribute__(value, "__dict__")
        own += [attributes] if type(attributes) is dict else []
    kind = type(value)
    if kind is FunctionType:
        own += [_Closure(value.__closure__ or ()), _Defaults(value), value.__kwdefaults__ or {}]
        return own, []
    if kind is MethodType:
        return [], [value.__func__, value.__self__]
    if issubclass(kind, partial):
        return [*own, value.keywords], [value.func, *filter(callable, value.args)]
    methods = [each for base in kind.__mro__ for each in list(vars(base).values()) if type(each) is FunctionType]
    # A torch module keeps its submodules there.
    submodules = own[0].get("_modules") if own else None
    return [*own, submodules] if isinstance(submodules, dict) else own, methods


def namespaces_of(function: Any) -> list[Namespace]:
    """The globals, closures, defaults and attributes of `function`, and of the callables that it wraps or holds."""
    found: dict[int, Namespace] = {}
    seen = {id(function): function}
    waiting = [function]
    while waiting:
        value = waiting.pop()
        own, called = _parts(value)
        called += [each for namespace in own for _, each in list(namespace.items()) if callable(each)]
        if type(value) is FunctionType:
            own.append(value.__globals__)
        found.update((id(namespace), namespace) for namespace in own)
        for each in called:
            if id(each) not in seen:
                seen[id(each)] = each
                waiting.append(each)
    return list(found.values())
