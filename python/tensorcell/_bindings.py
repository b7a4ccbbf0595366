"""The WIT interfaces for a plugin that runs in this process, in the forms that componentize-py gives them."""

from abc import ABCMeta
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import make_dataclass
from enum import Enum
from functools import cache
from keyword import iskeyword
from types import SimpleNamespace
from typing import Any

from . import _native

CONNECTION: ContextVar[object] = ContextVar("tensorcell_connection", default=None)
"""The host of the running call."""
STATE: ContextVar[dict[Any, Any]] = ContextVar("tensorcell_state", default={})  # noqa: B039
"""The SDK's state in that call. The default stands for no call, and so owns no handle."""


class ResultError(Exception):
    """The error of a WIT `result`."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.value = value


@cache
def interface(name: str) -> SimpleNamespace:
    members = _native.interface(name, CONNECTION.get)
    return SimpleNamespace(**{key if isinstance(it, type) else _snake(key): it for key, it in members.items()})


def _snake(name: str) -> str:
    return name.replace("-", "_") + "_" * iskeyword(name)


def _camel(name: str) -> str:
    return "".join(map(str.capitalize, name.split("-")))


# The extension module makes the classes with these.


def record(name: str, fields: Sequence[str]) -> type:
    return make_dataclass(_camel(name), list(map(_snake, fields)))


def enum(name: str, cases: Sequence[str]) -> Any:
    return Enum(_camel(name), [case.upper().replace("-", "_") for case in cases], start=0)


def case(variant: str, name: str, has_payload: bool) -> type:
    return make_dataclass(f"{_camel(variant)}_{_camel(name)}", ["value"] * has_payload)


def variant(name: str, cases: Sequence[type]) -> type:
    """A class for annotations, of which the cases count as subclasses."""
    base = ABCMeta(_camel(name), (), {})
    for each in cases:
        base.register(each)
    return base
