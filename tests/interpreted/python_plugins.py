"""Sources and caches for the tests of Python plugins. They share the user's cache, which holds the interpreter."""

import os
import textwrap
from pathlib import Path

CACHE = Path(
    os.environ.get("TENSORCELL_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorcell"
)


def source(top="", body="pass", options=""):
    """A plugin whose first lines are `top`, with the pass `probe`."""
    head = f"from tensorcell_sdk import graph_pass\n@graph_pass\ndef probe(graph, {options}):"
    return f"{textwrap.dedent(top).strip()}\n{head}\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"


def as_another_machine(monkeypatch, folder):
    """One without an interpreter or componentize-py. It has the compiled code, only to save the time."""
    folder.mkdir()
    (folder / "compiled").symlink_to(CACHE / "compiled")
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(folder))
    monkeypatch.setenv("PATH", str(folder))


def interpreter_of(component):
    """A built plugin without its last section."""
    end = 8
    while end < len(component):
        start, size, shift = end, 0, 0
        for end in range(start + 1, start + 6):
            size |= (component[end] & 0x7F) << shift
            shift += 7
            if component[end] < 0x80:
                break
        end += 1 + size
    return component[:start]
