"""The WIT interfaces and their types, from which every other module imports them: `from ._host import topology`.

They have the names and forms that componentize-py gives them. A function that returns a `result` raises `Err`.
"""

import sys
from importlib import import_module
from typing import Any

IN_SANDBOX = sys.platform == "wasi"

_state: dict[Any, Any] = {}


def call_state() -> dict[Any, Any]:
    """Where the SDK keeps what belongs to the running pass or batch. It has no such state in globals."""
    return _state


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "Err":
        return import_module("componentize_py_types").Err
    return import_module(f"wit_world.imports.{name}")
