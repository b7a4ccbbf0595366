"""The bindings in the sandbox, wrapped so that a refused call is reported with the plugin's own lines."""

import gc
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

from wit_world.imports import refusals

# A refused call returns a zero value, which is false if it is of one of these types.
_FALSE_IF_ZERO = frozenset({bool, int, float, str, bytes, list})


@cache
def interface(name: str) -> SimpleNamespace:
    members = vars(import_module(f"wit_world.imports.{name}"))
    return SimpleNamespace(**{key: _checked(it) if isinstance(it, FunctionType) else it for key, it in members.items()})


def stop_if_refused() -> None:
    if refusals.pending():
        # A finalizer that called the host now would be stopped without the frames.
        gc.disable()
        refusals.stop(_own_frames(sys._getframe()))


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        result = function(*arguments)
        if not (result and type(result) in _FALSE_IF_ZERO):
            stop_if_refused()
        return result

    call.__wrapped__ = function  # type: ignore[attr-defined]
    return call


def _own_frames(frame: FrameType | None) -> list[refusals.Frame]:
    """Innermost first."""
    frames = []
    while frame:
        path = frame.f_code.co_filename
        # Only the plugin's files have relative names.
        if not path.startswith(("/", "<")):
            file = path.encode(errors="replace").decode()
            frames.append(refusals.Frame(frame.f_code.co_name, file, frame.f_lineno or 0))
        frame = frame.f_back
    return frames
