"""Checks on the arguments that are not arrays."""

import numbers
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, cast

import numpy as np

from ._errors import Error, OptionError

PathLike: TypeAlias = str | os.PathLike[str]
Option: TypeAlias = bool | int | float | str | np.bool_ | np.integer[Any] | np.floating[Any]


def whole(value: Any, name: str, least: int = 0, most: int = 2**63 - 1) -> int:
    """`value` as an int. A float such as 1e9 counts if it is whole."""
    try:
        number = int(value)
        fits = number == value and least <= number <= most and not isinstance(value, bool)
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits:
        raise Error(f"{name} must be a whole number from {least} to {most}, not {reprlib.repr(value)}")
    return number


def as_flag(value: Any, name: str) -> bool:
    """`bool` would take "false", and a number that was meant for another parameter, for `True`."""
    if value is not None and not (isinstance(value, int | np.integer | np.bool_) and value in (0, 1)):
        raise Error(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def as_items(value: Any, name: str, wanted: str) -> Iterator[Any]:
    """The items of a list or the like, which text is not."""
    if not isinstance(value, str | bytes):
        with suppress(TypeError):
            return cast(Iterator[Any], iter(value))
    raise Error(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def thread_count(threads: Any) -> int | None:
    return None if threads is None else whole(threads, "threads", 1, 1024)


def as_path(path: Any, name: str = "path") -> str:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"{name} must be a path, not {type(path).__name__}")
    return os.fsdecode(path)


def as_mapping(value: Any, name: str) -> Mapping[Any, Any]:
    """`None` counts as empty."""
    if value is not None and not isinstance(value, Mapping):
        raise Error(f"{name} must be a dict, not {type(value).__name__}")
    return {} if value is None else value


def as_names(names: Any, name: str) -> list[str]:
    """One name, or any number of them."""
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(each, str) for each in listed):
        raise Error(f"{name} must be names, not {names!r}")
    return listed


def option_texts(options: Mapping[str, Option] | None) -> list[tuple[str, str]]:
    """Options as the host reads them, which checks them against the plugin's manifest."""
    texts = []
    for name, value in as_mapping(options, "options").items():
        if not isinstance(value, str | numbers.Real | np.bool_):
            raise OptionError(f"option `{name}` must be a bool, a number or text, not {type(value).__name__}", name)
        texts.append((str(name), str(value)))
    return texts
