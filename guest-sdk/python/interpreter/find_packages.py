"""Lists the installed pure-Python packages that a plugin imports, for `tensorcell build`. It imports none of them.

It reads the plugin's paths and texts as JSON, and prints each module's path in the plugin with its file. Imports are
found by pattern, because the plugin's Python may be newer than this one.
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

IMPORT = re.compile(r"(?:^|[:;])\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w\s.,]+))")
FUNCTION = re.compile(r"\s*(?:async\s+)?def\s|if __name__ ==")
PROVIDED = {"componentize_py_types", "plugin", "tensorcell_sdk", "wit_world", *getattr(sys, "stdlib_module_names", ())}


def imports(text: str, in_functions: bool) -> Iterator[str]:
    """The top-level names of the modules that `text` imports."""
    function_depth = None
    for line in text.replace("\\\n", " ").splitlines():
        code = line.lstrip()
        depth = len(line) - len(code)
        if not code or code[0] in "#)" or (function_depth is not None and depth > function_depth):
            continue
        function_depth = depth if not in_functions and FUNCTION.match(line) else None
        for package, modules in IMPORT.findall(code):
            for module in (package or modules).split(","):
                yield from re.findall(r"^\s*(\w+)", module)


def modules(name: str) -> dict[str, Path]:
    """Nothing for a package that is missing or has native code. Its tests are left out."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return {}
    if spec is None or spec.submodule_search_locations is None:
        return {f"{name}.py": Path(spec.origin)} if spec and spec.origin and spec.origin.endswith(".py") else {}
    found = {}
    for folder in map(Path, spec.submodule_search_locations):
        for file in folder.rglob("*"):
            if file.name.endswith(tuple(EXTENSION_SUFFIXES)):
                return {}
            within = file.relative_to(folder)
            if file.suffix == ".py" and "tests" not in within.parts and file.is_file():
                found[f"{name}/{within.as_posix()}"] = file
    return found


def main() -> None:
    plugin = json.load(sys.stdin.buffer)
    seen = PROVIDED | {re.split(r"[/.]", path)[0] for path in plugin["own"]}
    waiting = [name for text in plugin["texts"] for name in imports(text, in_functions=True)]
    found = {}
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        for path, file in modules(name).items():
            found[path] = str(file)
            # A package imports its optional dependencies within functions.
            waiting.extend(imports(file.read_text("utf-8", "replace"), in_functions=False))
    print("\n" + json.dumps(sorted(found.items())))


main()
