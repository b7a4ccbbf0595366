"""Plugins, and the limits that they run under."""

import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._arguments import PathLike, as_path, whole
from ._errors import Error
from ._progress import show_elapsed


@dataclass(frozen=True, slots=True)
class Limits:
    """Limits on one call into a plugin: a pass, a batch or a kernel. One left at `None` grows with the input."""

    fuel: float | None = None
    """Units of work: about one for each instruction, plus what the host does for the plugin."""
    memory: float | None = None
    """Bytes, with those that the host allocates for the plugin."""
    timeout: float | None = None
    """Seconds of wall-clock time. The default limit counts CPU time, so a busy machine does not use it up."""

    def __post_init__(self) -> None:
        for name in ("fuel", "memory"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole(value, f"Limits.{name}", 0, 2**64 - 1))
        timeout: Any = self.timeout
        if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
            raise Error(f"Limits.timeout must be a number of seconds, not {timeout!r}")


def as_limits(limits: Limits | None) -> Limits:
    if not isinstance(limits, Limits | None):
        raise Error(f"limits must be a tensorcell.Limits, not {type(limits).__name__}")
    return limits or Limits()


@dataclass(frozen=True, slots=True)
class Offer:
    """One thing that a plugin offers, as `plugin["name"]` gives it."""

    plugin: "Plugin"
    name: str
    kind: Literal["pass", "pipeline", "sampler", "partitioner", "operator"]
    description: str


@dataclass(frozen=True, slots=True)
class PluginRecord:
    """The plugin that one of a model's operators came from. Whoever wrote the model chose this text."""

    operator: str
    name: str
    version: str
    sha256: str | None
    """`None` for a Python function, whose `version` is empty."""
    has_fallback: bool
    """Whether the model has a function that stands in for the operator."""


class Plugin:
    """A sandboxed plugin, from `load_plugin`. Iterating gives the names that `plugin[name]` takes.

    It pickles with its code, its limits and its grants.
    """

    def __init__(
        self, label: str, code: bytes, sha256: str | None, limits: Limits, read: str | None, write: str | None
    ) -> None:
        compiling = f"Compiling {Path(label).name!r}, which only its first load does"
        preparing = "Preparing Python for the sandbox, which takes about half a minute the first time"
        with show_elapsed(compiling if code.startswith(b"\0asm") else preparing):
            self._native = _native.Plugin(label, code, sha256, limits, read, write)
        self._offers = {name: (kind, description) for name, kind, description in self._native.offers()}
        self.sha256: str = self._native.sha256
        self.limits = limits
        self.name, self.version, self.description = self._native.about()
        self._arguments = (label, code, self.sha256, limits, read, write)

    def __getitem__(self, name: str) -> Offer:
        if not isinstance(name, str) or name not in self._offers:
            raise Error(f"plugin {self.name} has no {name!r}; it offers {', '.join(self) or 'nothing'}")
        return Offer(self, name, *self._offers[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._offers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plugin, self._arguments

    def __repr__(self) -> str:
        return f"<tensorcell.Plugin {self.name} {self.version}: {', '.join(self)}>"


def load_plugin(
    source: PathLike | bytes,
    sha256: str | None = None,
    limits: Limits | None = None,
    *,
    allow_read: PathLike | None = None,
    allow_write: PathLike | None = None,
) -> Plugin:
    """Loads a `.wasm` component, a `.py` file or a folder with a `plugin.py`, or a file's bytes, into the sandbox.

    Compiled code is cached, so only the first load of a component is slow, and only the first of any Python plugin.

    With `sha256`, or a path that ends in `@sha256:HEX`, any other file is refused before it is parsed. The plugin can
    reach no file outside the folders `allow_read` and `allow_write`.
    """
    if not isinstance(sha256, str | None):
        raise Error(f"sha256 must be hexadecimal text, not {type(sha256).__name__}")
    if isinstance(source, bytes | bytearray | memoryview):
        label = "<bytes>"
        code = bytes(source)
    else:
        path = as_path(source, "a plugin")
        if pinned := re.fullmatch("(.*)@sha256:(.*)", path, re.IGNORECASE | re.DOTALL):
            if sha256 is not None:
                raise Error(f"{path!r} has a pin already; leave out sha256=")
            path, sha256 = pinned.groups()
        label = path.encode(errors="replace").decode()
        code = _native.read_plugin(path)
    return Plugin(label, code, sha256, as_limits(limits), as_folder(allow_read), as_folder(allow_write))


def as_folder(path: PathLike | None) -> str | None:
    """Absolute, so that a pickled plugin is granted the same folder."""
    return None if path is None else str(Path(as_path(path, "a granted folder")).absolute())
