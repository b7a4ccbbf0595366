"""Runs a plugin's top level in the sandbox. The host then starts every call from the state that this leaves."""

import gc
import importlib.util
import io
import random
import sys
from typing import Any

from . import _exports
from ._log import log

_MODULE = "plugin"
# Heap that a call can use without growing the memory, after which the host cannot use its instance again.
_HEADROOM_BYTES = 8 << 20


class _LogBuffer(io.BufferedIOBase):
    """Standard output and error. Those of WASI need handles, which are outside the memory that the host restores."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._line = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        data = bytes(memoryview(data))
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            log((self._line + lines + newline).decode(errors="replace"))
            self._line.clear()
        self._line += rest
        return len(data)

    def close(self) -> None:
        """It stays open, since any text wrapper around it closes it when that is collected."""

    def finish_line(self) -> None:
        if self._line:
            self.write(b"\n")


def _log_stream(name: str) -> io.TextIOWrapper:
    buffer: Any = _LogBuffer(name)
    _exports.AFTER_CALL.append(buffer.finish_line)
    return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", write_through=True)


def _flush_streams() -> None:
    """A plugin may have made them buffer, or replaced them."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            stream.flush()


def _refuse_utf_16(importer: Any) -> None:
    """Some Windows tools write it, and Python's own error speaks only of null bytes."""
    compile_file = importer.code

    def code(file: str) -> Any:
        if importer.sources[file].startswith((b"\xff\xfe", b"\xfe\xff")):
            raise SyntaxError(f"{file} is encoded in UTF-16; save it as UTF-8")
        return compile_file(file)

    importer.code = code


def _refuse_breakpoint(*arguments: object, **keywords: object) -> None:
    raise RuntimeError("breakpoint() needs a terminal; to debug a function, import it and pass it in place of a plugin")


def load(name: str, main: str, importer: Any) -> None:
    """Imports the file `main` through the interpreter's `importer` of the plugin's own sources."""
    sys.argv[:] = [main]
    sys.breakpointhook = _refuse_breakpoint
    _exports.AFTER_CALL.append(_flush_streams)
    stdout, stderr = _log_stream("<stdout>"), _log_stream("<stderr>")
    for stream, value in {"stdin": io.StringIO(), "stdout": stdout, "stderr": stderr}.items():
        setattr(sys, stream, value)
        setattr(sys, f"__{stream}__", value)
    _refuse_utf_16(importer)
    if not all(path.endswith(".py") for path in importer.sources):
        importlib.import_module("._package_data", __package__).install(importer)

    def run() -> str | None:
        module = sys.modules[_MODULE] = importlib.util.module_from_spec(importer.spec(_MODULE, main))
        importer.exec_module(module)
        return _exports.publish(name, module)

    # The top level draws the same numbers in every build of the interpreter.
    random.seed(0)
    _exports.report(run)
    # Passes and operators start as they do in the caller's process.
    random.seed(0)
    # Or a collection during a call would write to every page that holds an object.
    gc.collect()
    gc.freeze()
    bytearray(_HEADROOM_BYTES)
