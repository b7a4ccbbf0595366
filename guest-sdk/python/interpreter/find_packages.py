"""Lists the installed packages that a plugin imports, for `tensorcell build`. It imports none of them.

It reads the plugin's paths and texts as JSON, and prints where each of the packages' files goes, and where it is.
Imports are found by pattern, because the plugin's Python may be newer than this one.
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

IMPORT = re.compile(r"(?:^|[:;])\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w\s.,]+))")
LONG_STRING = re.compile(r"(\"{3}|'{3}).*?\1", re.DOTALL)
# The heads of blocks that importing a module does not run.
DEFERRED = re.compile(r"(?:async\s+)?def\s|if __name__ ==|if [\w.]*TYPE_CHECKING:")
# A small package with native code may have a fallback in Python, as MarkupSafe and PyYAML do. NumPy has none.
MAX_BYTES_BESIDE_NATIVE_CODE = 1 << 20
METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
PROVIDED = {"componentize_py_types", "plugin", "tensorcell_sdk", "wit_world", *getattr(sys, "stdlib_module_names", ())}


def imports(text: str, deferred: bool) -> Iterator[str]:
    """The top-level names of the modules that `text` imports, with or without those in `deferred` blocks."""
    block_depth = None
    for line in LONG_STRING.sub("", text).replace("\\\n", " ").splitlines():
        code = line.lstrip()
        depth = len(line) - len(code)
        if not code or code[0] in "#)" or (block_depth is not None and depth > block_depth):
            continue
        block_depth = depth if not deferred and DEFERRED.match(code) else None
        for package, modules in IMPORT.findall(code):
            for module in (package or modules).split(","):
                yield from re.findall(r"^\s*(\w+)", module)


def files(name: str) -> dict[str, Path]:
    """Nothing for a package that is missing or needs native code. Its tests are left out."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return {}
    if spec is None or spec.submodule_search_locations is None:
        return {f"{name}.py": Path(spec.origin)} if spec and spec.origin and spec.origin.endswith(".py") else {}
    found = {}
    has_native_code = False
    for folder in map(Path, spec.submodule_search_locations):
        for file in folder.rglob("*"):
            within = file.relative_to(folder)
            is_test = "tests" in within.parts or file.name == "conftest.py"
            if file.name.endswith(tuple(EXTENSION_SUFFIXES)):
                has_native_code = True
            elif file.suffix not in (".pyc", ".pyi") and not is_test and file.is_file():
                found[f"{name}/{within.as_posix()}"] = file
    if has_native_code and sum(file.stat().st_size for file in found.values()) > MAX_BYTES_BESIDE_NATIVE_CODE:
        return {}
    return found


def metadata(packages: set[str]) -> dict[str, Path]:
    """The files that `importlib.metadata` reads, as many packages do to learn their own version."""
    if not packages:
        return {}
    from importlib.metadata import distributions

    found = {}
    for distribution in distributions():
        paths = [line.partition(",")[0] for line in (distribution.read_text("RECORD") or "").splitlines()]
        if any(top_level(path) in packages for path in paths):
            for path in filter(METADATA.fullmatch, paths):
                found[path] = Path(str(distribution.locate_file(path)))
    return found


def top_level(path: str) -> str:
    return path.partition("/")[0].removesuffix(".py")


def main() -> None:
    plugin = json.load(sys.stdin.buffer)
    seen = PROVIDED | set(map(top_level, plugin["own"]))
    waiting = [name for text in plugin["texts"] for name in imports(text, deferred=True)]
    found = {}
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        for path, file in files(name).items():
            found[path] = file
            if file.suffix == ".py":
                # A package imports its optional dependencies within functions.
                waiting.extend(imports(file.read_text("utf-8", "replace"), deferred=False))
    found.update(metadata(set(map(top_level, found))))
    print("\n" + json.dumps(sorted((path, str(file)) for path, file in found.items())))


main()
