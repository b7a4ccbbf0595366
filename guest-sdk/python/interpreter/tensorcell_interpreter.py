"""The interpreter that serves every Python plugin. componentize-py runs this once, and snapshots CPython afterwards.

The SDK and the plugin arrive later, as data. Keep this file small: any change has every machine build it again.
"""

import gc
import importlib
import os
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from componentize_py_types import Err

STANDARD_LIBRARY = "/python/"
SDK = "/sdk/"

# Any other module is compiled whenever a plugin that imports it is loaded.
PREIMPORTED = """
    __future__ array ast bisect collections.abc contextlib contextvars copy dataclasses enum functools heapq inspect
    itertools json linecache math numbers operator random re struct textwrap threading traceback typing unicodedata
    warnings weakref
"""
# These need a screen, a terminal, processes or native code, or are no library.
LEFT_OUT = """
    __phello__ __pycache__ antigravity.py ctypes curses ensurepip idlelib pydoc_data site-packages tkinter turtle.py
    turtledemo venv
"""


class SourceImporter:
    """Imports modules from sources that are held in memory. Their file names are `root` and their paths."""

    def __init__(self, root: str, sources: dict[str, bytes], compressed: bool = False) -> None:
        self.root = root
        self.sources = sources
        self.compressed = compressed
        self.folders = {path[:end] for path in sources for end in range(len(path)) if path[end] == "/"}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        parent = stem.rpartition("/")[0]
        if parent and self.root + parent not in (path or ()):
            return None
        file = next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.sources), None)
        if file is None and stem not in self.folders:
            return None
        spec = self.spec(name, file) if file else ModuleSpec(name, None)
        if file != f"{stem}.py":
            spec.submodule_search_locations = [self.root + stem]
        return spec

    def spec(self, name: str, file: str) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=self.root + file, loader_state=file)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        exec(self.code(module.__spec__.loader_state), vars(module))

    def code(self, file: str) -> CodeType:
        return compile(self.read(file), self.root + file, "exec", dont_inherit=True)

    def get_source(self, name: str) -> str | None:
        """What tracebacks and `inspect` quote."""
        spec = getattr(sys.modules.get(name), "__spec__", None)
        return decode_source(self.read(spec.loader_state)) if spec and spec.loader is self else None

    def read(self, file: str) -> bytes:
        return zlib.decompress(self.sources[file]) if self.compressed else self.sources[file]


def standard_library() -> SourceImporter:
    """Holds every module that is not imported by now."""
    imported = {getattr(module, "__file__", None) for module in sys.modules.values()}
    left_out = set(LEFT_OUT.split())
    sources = {}
    for folder, folders, files in os.walk(STANDARD_LIBRARY):
        folders[:] = sorted(set(folders) - left_out)
        for path in (Path(folder, file) for file in sorted(set(files) - left_out) if file.endswith(".py")):
            if str(path) not in imported:
                sources[str(path).removeprefix(STANDARD_LIBRARY)] = zlib.compress(path.read_bytes(), 1)
    return SourceImporter(STANDARD_LIBRARY, sources, compressed=True)


class Interpreter:
    def load(self, name: str, main: str, files: list[tuple[str, bytes]]) -> None:
        sdk = SourceImporter(SDK, {path: text for path, text in files if path.startswith("tensorcell_sdk/")})
        own = SourceImporter("", {path: text for path, text in files if path not in sdk.sources})
        sys.meta_path += [sdk, own]
        importlib.import_module("tensorcell_sdk._loader").load(name, main, own)


class Export:
    """Stands for the SDK's class of the same name, which does not exist yet when componentize-py asks for it."""

    def __getattr__(self, function: str) -> Any:
        if "tensorcell_sdk._exports" not in sys.modules:
            raise Err("it is an interpreter that was given no sources; it needs Tensorcell 0.3 or later")
        return getattr(getattr(sys.modules["tensorcell_sdk._exports"], type(self).__name__)(), function)


def __getattr__(name: str) -> type[Export]:
    if not name[0].isupper():
        raise AttributeError(name)
    return type(name, (Export,), {})


sys.dont_write_bytecode = True
bindings = [f"wit_world.imports.{path.stem}" for path in sorted(Path("/world/wit_world/imports").glob("[!_]*.py"))]
for module in [*PREIMPORTED.split(), *bindings]:
    importlib.import_module(module)
# After the built-in and the frozen modules, and before the search for files, which finds none once this has run.
sys.meta_path.insert(2, standard_library())
gc.collect()
gc.freeze()
