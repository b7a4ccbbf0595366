"""Every SDK wraps every function that a plugin can import. This reads the sources, so it needs no toolchain."""

import re
from collections.abc import Callable, Iterable

import pytest

from driver import ROOT

# An interface and a function of it, without hyphens or capitals, so that every language writes them alike.
Call = tuple[str, str]


def plain(name: str) -> str:
    return re.sub("[-_%]", "", name).lower()


def calls(pairs: Iterable[tuple[str, str]]) -> set[Call]:
    return {(plain(interface), plain(function)) for interface, function in pairs}


def sources(pattern: str) -> list[str]:
    """The text of the matching files, without comments or docstrings."""
    comment = r'""".*?"""|#[^\n]*' if pattern.endswith(".py") else r"/\*.*?\*/|//[^\n]*"
    return [re.sub(comment, "", path.read_text(), flags=re.S) for path in sorted(ROOT.glob(pattern))]


def imported_functions() -> list[tuple[str, str]]:
    """The functions of every interface that some world imports, named as in the WIT."""
    wit = "\n".join(sources("wit/*.wit"))
    bodies = dict(re.findall(r"^interface ([\w-]+) \{(.*?)^\}", wit, re.M | re.S))
    interfaces = sorted(set(re.findall(r"\bimport ([\w-]+);", wit)))
    return [(name, function) for name in interfaces for function in re.findall(r"([\w-]+): func\b", bodies[name])]


def through_aliases(text: str, aliases: dict[str, str]) -> set[Call]:
    """The uses of `alias.function` in a file whose `aliases` stand for interfaces."""
    used = re.findall(r"(?<![\w.])(\w+)\.(?=(\w+))", text)
    return calls((aliases[alias], function) for alias, function in used if alias in aliases)


def aliases_in(imports: str) -> dict[str, str]:
    """For a list such as `edit, graph as wit`."""
    return {alias or name: name for name, alias in re.findall(r"(\w+)(?: as (\w+))?", imports)}


def rust() -> set[Call]:
    wrapped = set()
    for text in sources("guest-sdk/rust/src/**/*.rs"):
        aliases = {alias: name for name, alias in re.findall(r"\buse [\w:]*wit::(\w+) as (\w+);", text)}
        paths = re.findall(r"(\w+)::(?=(\w+))", text)
        wrapped |= calls((aliases.get(module, module), function) for module, function in paths)
    return wrapped


def python() -> set[Call]:
    wrapped = set()
    for text in sources("guest-sdk/python/tensorcell_sdk/**/*.py"):
        imports = ",".join(re.findall(r"^from \.+_host import (.*)", text, re.M))
        wrapped |= through_aliases(text, aliases_in(imports))
    return wrapped


def javascript() -> set[Call]:
    wrapped = set()
    for text in sources("guest-sdk/js/*.js"):
        imports = ",".join(re.findall(r'^import \{(.*)\} from "\./host\.js"', text, re.M))
        wrapped |= through_aliases(text, aliases_in(imports))
    return wrapped


def reached_from(headers: str) -> set[Call]:
    """The generated bindings that are called, directly or not, by the C SDK's functions which these headers name."""
    code = "\n".join(sources("guest-sdk/c/src/*.c") + sources("guest-sdk/c/include/tensorcell/*.h"))
    # A definition starts in the first column, and ends on the same line or with a brace in the first column.
    bodies = dict(re.findall(r"^\w[^(\n]*?(\w+)\([^;{]*\) \{( [^\n]*\}$|\n.*?^\})", code, re.M | re.S))
    reached = set()
    waiting = re.findall(r"\btc_\w+", "\n".join(sources(headers)))
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += re.findall(r"(\w+)\(", bodies.get(name, ""))
    bound = {plain(name) for name in reached}
    return {call for call in calls(imported_functions()) if "wit" + "".join(call) in bound}


SDKS: dict[str, Callable[[], set[Call]]] = {
    "rust": rust,
    "c": lambda: reached_from("guest-sdk/c/include/tensorcell/*.h"),
    "cpp": lambda: reached_from("guest-sdk/cpp/include/tensorcell/*.hpp"),
    "python": python,
    "js": javascript,
}


# Python has only the array form of these, which gives the same numbers.
ARRAY_FORMS = {
    ("topology", "seed-times"): ("sampler-arrays", "seed-times"),
    ("topology", "seed-integers"): ("sampler-arrays", "seed-times"),
    ("topology", "nodes-with"): ("sampler-arrays", "nodes-with"),
    ("answer", "next-frontier"): ("sampler-arrays", "next-frontier"),
    ("answer", "node-seeds"): ("sampler-arrays", "node-seeds"),
    ("answer", "induce"): ("sampler-arrays", "induce"),
}


def test_every_function_of_the_wit_is_read() -> None:
    wit = "\n".join(sources("wit/*.wit"))
    exported = set(re.findall(r"\bexport ([\w-]+);", wit))
    for name in exported:
        wit = re.sub(rf"^interface {name} \{{.*?^\}}", "", wit, flags=re.M | re.S)
    assert len(imported_functions()) == len(re.findall(r"\bfunc\(", wit)) > 100


@pytest.mark.parametrize("sdk", SDKS)
def test_the_sdk_wraps_every_import(sdk: str) -> None:
    wrapped = SDKS[sdk]()
    # The host has the call stacks of compiled languages.
    needed = [call for call in imported_functions() if call[0] != "refusals"]
    if sdk == "python":
        needed = [ARRAY_FORMS.get(call, call) for call in needed]
    missing = [".".join(call) for call in needed if not calls([call]) <= wrapped]
    assert not missing, f"guest-sdk/{sdk} has no wrapper for {', '.join(missing)}"
