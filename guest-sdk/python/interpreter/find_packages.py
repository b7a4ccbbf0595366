"""Lists the project's modules and the installed packages that a plugin imports, for `tensorcell build`. It runs none.

It reads the project's texts as JSON. It prints the paths of those that are needed, and where each of the packages'
files goes and where it is. Imports are found by pattern, because the plugin's Python may be newer than this one.
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

IMPORT = re.compile(r"(?:^|[:;])\s*(?:from\b\s*([\w.]+)\s*\bimport\b|import\b)([\w\s.,()*]+)")
# A call's first argument if that starts with a string, and what follows the string.
IMPORT_CALL = re.compile(r'\b(?:import_module|__import__)\(\s*(?:name\s*=\s*)?(?:[rf]?"([^"]*)"\s*(.))?')
COMMENT_OR_STRING = re.compile(
    r"#[^\n]*|" + "|".join(rf"{q * 3}(?:\\.|[^\\])*?{q * 3}|{q}(?:\\.|[^\\\n{q}])*{q}" for q in "\"'"), re.DOTALL
)
MODULE_NAME = re.compile(r"[\w.{}%]*")
STATEMENT = re.compile(r"\s*(?:import|def|class|from\s+[\w.]+\s+import)\s")
# The heads of blocks that a plugin never runs, and of those that importing a module does not run.
NEVER_RUN = re.compile(
    r'(?:el)?if[\s(]+(?:__name__\s*==\s*"__main__"|"__main__"\s*==\s*__name__|[\w.]*TYPE_CHECKING)[\s)]*(?::|and\b)'
)
FUNCTION = re.compile(r"(?:async\s+)?def\s")
# A small package with native code may have a fallback in Python, as MarkupSafe and PyYAML do. NumPy has none.
MAX_BYTES_BESIDE_NATIVE_CODE = 1 << 20
METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
PROVIDED = {"componentize_py_types", "plugin", "tensorcell_sdk", "wit_world", *getattr(sys, "stdlib_module_names", ())}


def logical_lines(text: str) -> Iterator[str]:
    """Without comments. Strings are in double quotes, and empty unless they could name a module."""

    def simplify(match: re.Match[str]) -> str:
        inner = match[0].strip("\"'")
        return "" if match[0][0] == "#" else f'"{inner}"' if MODULE_NAME.fullmatch(inner) else '""'

    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    parts: list[str] = []
    brackets = 0
    for line in COMMENT_OR_STRING.sub(simplify, text).replace("\\\n", " ").split("\n"):
        # Quotes that are nested in an f-string can upset the count.
        if brackets <= 0 or STATEMENT.match(line):
            yield " ".join(parts)
            parts, brackets = [], 0
        parts.append(line)
        brackets += line.count("(") + line.count("[") - line.count(")") - line.count("]")
    yield " ".join(parts)


def statements(text: str, in_functions: bool) -> Iterator[str]:
    """The lines that can run in a plugin."""
    skipped_depth = None
    for line in logical_lines(text):
        code = line.lstrip()
        depth = len(line) - len(code)
        if not code or (skipped_depth is not None and depth > skipped_depth):
            continue
        skipped_depth = depth if NEVER_RUN.match(code) or (not in_functions and FUNCTION.match(code)) else None
        if skipped_depth is None:
            yield code


def imports(code: str) -> Iterator[str]:
    """What a line imports: `from .a import b` gives `.a.b`."""
    for module, names in IMPORT.findall(code) if "import" in code else ():
        prefix = module if not module or module.endswith(".") else f"{module}."
        yield from (prefix + name for name in re.findall(r"(?:^|,)[\s(]*([\w.]+|\*)", names))


def absolute(name: str, path: str) -> str:
    """The module that the file `path` means by `name`."""
    rest = name.lstrip(".")
    return name if rest == name else ".".join([*path.split("/")[: len(rest) - len(name)], rest])


class Project:
    """The plugin's own files."""

    def __init__(self, texts: dict[str, str], are_modules: bool) -> None:
        self.texts = texts
        # A package comes before a module of the same name.
        paths = sorted(texts, key=lambda path: path.endswith("/__init__.py")) if are_modules else []
        self.modules = {path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path for path in paths}

    def strings(self, path: str) -> list[str]:
        return [found for code in statements(self.texts[path], True) for found in re.findall(r'"([^"]*)"', code)]

    def imported_by(self, path: str) -> Iterator[str]:
        has_computed_name = False
        for code in statements(self.texts[path], in_functions=True):
            for name in (absolute(name, path) for name in imports(code)):
                yield name
                if name.endswith(".*") and name[:-2] in self.modules:
                    # `__all__` may list submodules.
                    yield from (name[:-1] + each for each in self.strings(self.modules[name[:-2]]))
            for text, following in IMPORT_CALL.findall(code):
                name = absolute(re.sub(r"^\{__(?:package|name)__\}", "", text), path)
                prefix = re.split(r"[{%]", name)[0]
                if name and prefix == name and following in ",)":
                    yield name
                elif prefix:
                    yield from (module for module in self.modules if module.startswith(prefix))
                has_computed_name |= not prefix or text.startswith(".")
        if has_computed_name:
            yield from self.named_in(path)

    def named_in(self, path: str) -> set[str]:
        """The modules that the file's strings name, alone or as a package and a relative name."""
        strings = set(self.strings(path))
        relative = {each for each in strings if each.startswith(".")}
        joined = {package + each for package in strings for each in relative}
        return (strings | joined | {absolute(each, path) for each in relative}) & self.modules.keys()

    def reach(self, main: str) -> tuple[set[str], set[str]]:
        """The paths that `main` needs, and the top-level names that they import from elsewhere."""
        reached, waiting, others = {main}, [main], set()
        while waiting:
            for name in self.imported_by(waiting.pop()):
                steps = accumulate(name.split("."), "{}.{}".format)
                paths = {self.modules[step] for step in steps if step in self.modules}
                if not paths:
                    others.add(name.partition(".")[0])
                waiting.extend(paths - reached)
                reached |= paths
        return reached, others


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
    project = Project(plugin["texts"], plugin["are_modules"])
    own, others = project.reach(plugin["main"])
    # A folder without an `__init__.py` hides no installed package.
    seen = PROVIDED | {name for name, path in project.modules.items() if path in own}
    waiting = list(others)
    found = {}
    while waiting:
        name = waiting.pop()
        if name in seen or not name.isidentifier():
            continue
        seen.add(name)
        for path, file in files(name).items():
            found[path] = file
            if file.suffix == ".py":
                # A package imports its optional dependencies within functions.
                lines = statements(file.read_text("utf-8", "replace"), in_functions=False)
                waiting.extend(module.partition(".")[0] for code in lines for module in imports(code))
    found.update(metadata(set(map(top_level, found))))
    installed = sorted((path, str(file)) for path, file in found.items() if path not in own)
    print("\n" + json.dumps({"own": sorted(own), "installed": installed}))


main()
