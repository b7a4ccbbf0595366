"""Pipeline files."""

from pathlib import Path
from typing import Any

from . import _native
from ._arguments import PathLike, as_path
from ._errors import Error
from ._plugin import Limits, as_folder, as_limits
from ._progress import show_elapsed


class Pipeline:
    """A pipeline file with its plugins loaded, from `load_pipeline`. It pickles as its path, limits and grants."""

    def __init__(self, path: str, limits: Limits, read: str | None, write: str | None) -> None:
        with show_elapsed("Compiling the pipeline's plugins, which only their first load does"):
            self._native = _native.Pipeline(path, limits, read, write)
        self.path = Path(path).absolute()
        self.description, self.passes, self.plugins = self._native.about()
        """What its author says of it, and the names of its passes and of its plugins."""
        self._arguments = (str(self.path), limits, read, write)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, self._arguments

    def __repr__(self) -> str:
        return f"<tensorcell.Pipeline {self.path.name!r}: {', '.join(self.passes or self.plugins)}>"


def load_pipeline(
    path: PathLike,
    limits: Limits | None = None,
    *,
    allow_read: PathLike | None = None,
    allow_write: PathLike | None = None,
) -> Pipeline:
    """Reads a pipeline file, and loads its plugins into the sandbox if all of them match their pins.

    The file cannot set limits or grant folders. Its plugins get those that are given here, as in `load_plugin`.
    """
    name = as_path(path, "a pipeline")
    if "\n" in name:
        raise Error("a pipeline is the path of a TOML file, not its text")
    return Pipeline(name, as_limits(limits), as_folder(allow_read), as_folder(allow_write))
