"""Lets the packages that `tensorcell build` has bundled read their own data files and versions."""

import builtins
import io
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any


class _Distributions:
    """The finder that `importlib.metadata` asks. It finds no modules."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, *arguments: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> list[Any]:
        from importlib.metadata import PathDistribution

        wanted = getattr(context, "name", None)
        found = (folder for folder in self._folders if not wanted or _plain(folder.partition("-")[0]) == _plain(wanted))
        return [PathDistribution(Path(folder)) for folder in found]


def _plain(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def install(importer: Any) -> None:
    """Serves the importer's files to `open`, `pkgutil.get_data`, `importlib.resources` and `importlib.metadata`."""
    files: dict[str, bytes] = importer.sources
    system_open = builtins.open

    def open(
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *more: Any,
        **named: Any,
    ) -> Any:
        path = None if isinstance(file, int) else os.path.normpath(os.fsdecode(file)).lstrip("/")
        if path is None or path not in files or set(mode) - set("rbt"):
            return system_open(file, mode, buffering, encoding, errors, newline, *more, **named)
        stream = io.BytesIO(files[path])
        if "b" in mode:
            return stream
        return io.TextIOWrapper(stream, "utf-8" if encoding in (None, "locale") else encoding, errors, newline)

    builtins.open = io.open = open
    importer.get_data = lambda path: Path(path).read_bytes()
    importer.get_resource_reader = lambda name: SimpleNamespace(files=lambda: Path(name.replace(".", "/")))
    sys.meta_path.append(_Distributions(sorted(folder for folder in importer.folders if folder.endswith(".dist-info"))))
