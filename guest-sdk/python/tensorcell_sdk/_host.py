"""The WIT interfaces and their types, from which every other module imports them: `from ._host import topology`.

They have the names and forms that componentize-py gives them, and functions take their arguments by position. One that
returns a `result` raises `Err`. In the caller's process, they come from the package `tensorcell`.

`call_state()` is a dict for what belongs to the running pass or batch. The SDK has no such state in globals.
"""

import sys
from typing import TYPE_CHECKING, Any

IN_SANDBOX = sys.platform == "wasi"

if IN_SANDBOX or TYPE_CHECKING:
    from componentize_py_types import Err

    from ._refusals import interface, stop_if_refused

    _state: dict[Any, Any] = {}

    def call_state() -> dict[Any, Any]:
        return _state

else:
    from tensorcell._bindings import STATE, ResultError as Err, interface

    call_state = STATE.get

    def stop_if_refused() -> None:
        """Here a refused call raises."""


__all__ = ["IN_SANDBOX", "Err", "call_state", "stop_if_refused"]


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return interface(name)
