"""Registers targets: implementations of an operator for arguments of users' classes."""

import collections.abc
import inspect
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from . import _native
from ._errors import CallError
from ._signatures import Parameter

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])

Checker: TypeAlias = type | list["Checker"] | tuple["Checker", ...]
"""A class, a list of the checker for a list's items, or a tuple of options."""

_MAX_DEPTH = 32
_dispatchable: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_abstract: list[weakref.ref[type]] = []
_lock = threading.Lock()


def dispatchable(cls: C) -> C:
    """Lets values of this class and its subclasses make a signature match. It does not keep the class alive."""
    global _abstract
    if not isinstance(cls, type):
        raise CallError(f"dispatchable takes a class, not {cls!r}")
    _checker(cls, "dispatchable", eval)
    _dispatchable[id(cls)] = cls
    if type(cls) is not type:
        with _lock:
            _abstract = [*(each for each in _abstract if each() is not None), weakref.ref(cls)]
    _native.classes_changed(type(cls) is not type)
    return cls


def is_dispatchable(cls: type) -> bool:
    if any(_dispatchable.get(id(base)) is base for base in cls.__mro__):
        return True
    return any((base := each()) is not None and issubclass(cls, base) for each in _abstract)


def _checker(written: Any, place: str, evaluate: Callable[[str], Any], depth: int = 0) -> Checker:
    """Reads an annotation."""

    def part(each: Any) -> Checker:
        return _checker(each, place, evaluate, depth + 1)

    if depth > _MAX_DEPTH:
        raise CallError(f"{place} nests more than {_MAX_DEPTH} deep, or names itself")
    if isinstance(written, str | typing.ForwardRef):
        text = written if isinstance(written, str) else written.__forward_arg__
        try:
            found = evaluate(text)
        except Exception as error:
            raise CallError(f"{place} is {text!r}, which cannot be evaluated: {error}") from error
        return part(found)
    origin = typing.get_origin(written)
    parts = typing.get_args(written)
    if written is None or written is Any:
        return object if written is Any else type(None)
    if origin in (typing.Union, types.UnionType):
        return tuple(map(part, parts))
    if origin is typing.Annotated:
        return part(parts[0])
    if parts and (origin in (list, collections.abc.Sequence) or (origin is tuple and parts[1:] == (...,))):
        return [part(parts[0])]
    if type(origin or written).__name__ == "TypeAliasType":
        return part((origin or written).__value__)
    # The parameters of a generic class, as in NDArray[float32], are not checked. Those of a container would mislead.
    cls = origin or written
    if not isinstance(cls, type) or (parts and cls.__module__ in ("builtins", "collections.abc")):
        raise CallError(f"{place} is {written!r}; a checker is a class, list[X] or X | Y")
    try:
        issubclass(int, cls)
    except TypeError as error:
        raise CallError(f"{place} is {written!r}, which cannot be told from a value's class: {error}") from None
    return cls


def _parameter_positions(
    title: str, parameters: Sequence[Parameter], signature: inspect.Signature
) -> tuple[list[int], list[int]]:
    """Which of the operator's parameters the target takes by position, and which by name."""
    places = {parameter.name: at for at, parameter in enumerate(parameters)}
    positional: list[int] = []
    named: list[int] = []
    for name, own in signature.parameters.items():
        if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
            rest = [at for at in places.values() if at not in positional + named]
            if own.kind is own.VAR_KEYWORD:
                named += rest
            else:
                positional += [at for at in rest if parameters[at].name not in signature.parameters]
        elif name not in places:
            raise CallError(f"{title} has the parameter {name!r}, but the operator's are {', '.join(places)}")
        else:
            (named if own.kind is own.KEYWORD_ONLY else positional).append(places[name])
    if missing := [it.name for at, it in enumerate(parameters) if it.required and at not in positional + named]:
        raise CallError(f"{title} lacks the parameter {missing[0]!r}; the operator's are {', '.join(places)}")
    return positional, named


def dispatch_for(operator: Callable[..., Any], /, **checkers: Any) -> Callable[[F], F]:
    """Makes the decorated function a target of an operator of `tensorcell.ops`, and returns it as it is.

    Each keyword names a parameter and gives its checker: a class, `list[X]` or `X | Y`, nested freely. Without
    keywords, the function's annotations are the checkers. A call goes to the target if its arguments pass them all,
    and at least one value among those is of a `dispatchable` class.

    The function has the operator's parameters, and is given the operator's defaults. It may leave out optional ones.
    """
    if not isinstance(operator, _native.Operator):
        raise CallError(f"dispatch_for takes an operator of tensorcell.ops, not {operator!r}")
    parameters: list[Parameter] = vars(operator)["_parameters"]
    places = {parameter.name: at for at, parameter in enumerate(parameters)}
    op = vars(operator)["__name__"]
    if unknown := [name for name in checkers if name not in places]:
        raise CallError(f"{op} has no parameter {unknown[0]!r}; its parameters are {', '.join(places)}")

    def register(target: F) -> F:
        name = getattr(target, "__qualname__", None) or repr(target)
        title = f"{name}, as a target of {op},"
        try:
            signature = inspect.signature(target)
        except (TypeError, ValueError) as error:
            raise CallError(f"{title} has no signature: {error}") from None
        positional, named = _parameter_positions(title, parameters, signature)
        own = signature.parameters.values()
        written = checkers or {
            it.name: it.annotation for it in own if it.annotation is not it.empty and it.name in places
        }
        caller = sys._getframe(1)

        def evaluate(text: str) -> Any:
            return eval(text, getattr(inspect.unwrap(target), "__globals__", caller.f_globals), dict(caller.f_locals))

        read = [(places[it], _checker(text, f"the checker of {op}'s {it}", evaluate)) for it, text in written.items()]
        if not checkers:
            read = [(at, checker) for at, checker in read if checker is not object]
        if not read:
            raise CallError(f"{title} has no checkers; annotate its parameters, or give dispatch_for keywords")
        operator._register(read, target, name, positional, named)
        return target

    return register
