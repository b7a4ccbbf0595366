"""Messages for the user."""

from typing import NoReturn

from ._host import log as wit


def _encodable(text: object) -> str:
    """The bindings would crash on a lone surrogate."""
    return str(text).encode(errors="replace").decode()


def log(text: object) -> None:
    """Adds a line to the report. What `print` writes goes there too."""
    wit.write(_encodable(text))


def panic(message: object) -> NoReturn:
    """Stops the plugin at once with this message. Unlike an exception, it cannot be caught."""
    wit.panic(_encodable(message))
    raise AssertionError("the host does not return from a panic")
