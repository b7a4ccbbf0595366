"""Runs a plugin's top level in the sandbox. The host then starts every call from the state that this leaves."""

import gc
import importlib.util
import io
import sys
from typing import Any

from . import _exports
from ._log import log

_MODULE = "plugin"
# Heap that a call can use without growing the memory, after which the host cannot use its instance again.
_HEADROOM_BYTES = 8 << 20


class _LogStream(io.TextIOBase):
    """Standard output and error. Those of WASI need handles, which are outside the memory that the host restores."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._line: list[str] = []

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        lines, newline, rest = text.rpartition("\n")
        if newline:
            log("".join([*self._line, lines, newline]))
            self._line.clear()
        if rest:
            self._line.append(rest)
        return len(text)

    def finish_line(self) -> None:
        if self._line:
            self.write("\n")


def _refuse_breakpoint(*arguments: object, **keywords: object) -> None:
    raise RuntimeError("breakpoint() needs a terminal; to debug a function, import it and pass it in place of a plugin")


def load(name: str, main: str, importer: Any) -> None:
    """Imports the file `main` through the interpreter's `importer` of the plugin's own sources."""
    sys.argv[:] = [main]
    sys.breakpointhook = _refuse_breakpoint
    stdout, stderr = _LogStream(), _LogStream()
    for stream, value in {"stdin": io.StringIO(), "stdout": stdout, "stderr": stderr}.items():
        setattr(sys, stream, value)
        setattr(sys, f"__{stream}__", value)
    _exports.AFTER_CALL.extend([stdout.finish_line, stderr.finish_line])
    if not all(path.endswith(".py") for path in importer.sources):
        importlib.import_module("._package_data", __package__).install(importer)

    def run() -> str | None:
        module = sys.modules[_MODULE] = importlib.util.module_from_spec(importer.spec(_MODULE, main))
        importer.exec_module(module)
        return _exports.publish(name, module)

    _exports.report(run)
    # Or a collection during a call would write to every page that holds an object.
    gc.collect()
    gc.freeze()
    bytearray(_HEADROOM_BYTES)
