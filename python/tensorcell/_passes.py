"""Choosing passes, and the report of what they did."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from . import _native
from ._arguments import Option, PathLike, as_flag, as_names, option_texts
from ._errors import Error
from ._functions import Function, FunctionPlugin, Kind, label, offers
from ._plugin import Limits, Offer, Plugin, as_limits, load_plugin

Pass: TypeAlias = str | Offer | Plugin | Function
Plugins: TypeAlias = Iterable[Plugin | PathLike | Function]


class Choice(NamedTuple):
    plugins: list[_native.Plugin]
    selected: list[tuple[str, list[tuple[str, str]]]]
    skipped: list[str]
    limits: Limits
    allow_unchecked: bool
    functions: list[FunctionPlugin]
    """Those of `plugins` that are functions, which work only while these live."""

    def add_function(self, function: Function, offered: dict[tuple[Kind, str], Any]) -> FunctionPlugin:
        for known in self.functions:
            if known.function is function:
                return known
        self.functions.append(FunctionPlugin(function, offered, [each.about()[0] for each in self.plugins]))
        self.plugins.append(self.functions[-1].native)
        return self.functions[-1]


def load_plugins(plugins: Plugins, limits: Limits | None) -> list[Plugin | Function]:
    if isinstance(plugins, Plugin | str | bytes | os.PathLike) or not isinstance(plugins, Iterable):
        raise Error(f"plugins must be a list of plugins or paths, not {type(plugins).__name__}")
    return [
        each if isinstance(each, Plugin) or callable(each) else load_plugin(each, limits=limits) for each in plugins
    ]


def choose(
    passes: Iterable[Pass],
    options: Mapping[str, Option] | None,
    skip: Iterable[str],
    limits: Limits | None,
    plugins: Plugins,
    allow_unchecked: bool,
) -> Choice:
    passes = list(passes)
    texts = option_texts(options)
    choice = Choice([], [], as_names(skip, "skip"), as_limits(limits), as_flag(allow_unchecked, "allow_unchecked"), [])
    loaded = load_plugins(plugins, limits)
    choice.plugins.extend(each._native for each in loaded if isinstance(each, Plugin))
    functions = [(each, offers(each)) for each in loaded if not isinstance(each, Plugin)]
    # What is defined again replaces the old one, unless that is itself given as a pass to run.
    latest = {key: function for function, offered in functions for key in offered}
    for function, offered in functions:
        is_named = any(each is function for each in passes)
        kept = {
            key: it for key, it in offered.items() if latest[key] is function or (is_named and key[0] != "operator")
        }
        if kept:
            choice.add_function(function, kept)
    for each in passes:
        match each:
            case str() | os.PathLike() if str(each).lower().endswith((".wasm", ".py")):
                raise Error(f"a plugin is loaded first: optimize(tensorcell.load_plugin({str(each)!r}))")
            case str() if "=" in each:
                raise Error(f"a pass's options go in a dict: optimize({each.partition(':')[0]!r}, options={{...}})")
            case list() | tuple():
                raise Error("each pass is an argument of its own: optimize(*passes)")
            case str():
                choice.selected.append((each, texts))
            case Offer():
                _require_pass(each.kind, each.name)
                choice.plugins.append(each.plugin._native)
                choice.selected.append((f"{each.plugin.name}/{each.name}", texts))
            case Plugin():
                choice.plugins.append(each._native)
            case _ if callable(each):
                plugin = choice.add_function(each, offers(each, "pass"))
                kind, name = next(reversed(plugin.offered), ("operator", label(each)))
                _require_pass(kind, name)
                choice.selected.append((f"{plugin.name}/{name}", texts))
            case _:
                raise Error(f'a pass is a name, a function, a plugin or plugin["name"], not {type(each).__name__}')
    if 0 < len(choice.selected) < len(passes):
        raise Error('a whole plugin cannot run beside named passes; name its passes too, as plugin["name"]')
    if texts and len(choice.selected) != 1:
        raise Error("options are for one named pass; call optimize once for each pass that has some")
    return choice


def _require_pass(kind: str, name: str) -> None:
    if kind == "operator":
        raise Error(f"{name} is an operator, not a pass; give its plugin in plugins=")
    if kind == "sampler":
        raise Error(f"{name} is a sampler, not a pass; give it to tensorcell.Sampler")


@dataclass(frozen=True, slots=True)
class PassReport:
    """What one pass did, summed over the rounds of a pipeline."""

    name: str
    plugin: str
    runs: int
    """0 if none of its operators occurred."""
    changed: bool
    nodes_added: dict[str, int]
    """By operator."""
    nodes_removed: dict[str, int]
    nodes_edited: int
    constants_added: int
    constants_removed: int
    inputs_added: list[str]
    check: Literal["unchanged", "standard", "passed", "changes-results", "impossible"]
    """What is known of its effect on results. "passed": they were the same on sample inputs."""
    check_reason: str | None
    """Why the check was impossible, which only `allow_unchecked=True` lets pass."""
    tolerance: float | None
    """The tolerance that it declares, if it approximates."""
    log: list[str]
    seconds: float
    fuel: int
    peak_memory_bytes: int


def _changes(report: PassReport) -> str:
    signed = {"-": report.nodes_removed, "+": report.nodes_added}
    nodes = ", ".join(f"{sign}{count} {op}" for sign, counts in signed.items() for op, count in counts.items())
    within = f", to a tolerance of {report.tolerance}" if report.tolerance else ""
    check = "" if report.check == "standard" else f" ({report.check_reason or f'check: {report.check}{within}'})"
    return f"{nodes or 'edits only'}{check}"


@dataclass(frozen=True, slots=True)
class Report:
    """What the passes did. All its text is safe to print."""

    passes: list[PassReport]
    left_out: list[str]
    """Passes that did not run, because they change results and were not named."""
    unsettled: list[str]
    """Pipelines that were still changing the model after their last round."""
    files: list[str] = field(default_factory=list)
    """The files that the model was read from, as in `Model.files`."""
    warnings: list[str] = field(default_factory=list)
    """Such as that a plugin is not the one that the model was saved with. Each was also issued as a warning."""

    def __str__(self) -> str:
        """A line for each pass that changed the model."""
        lines = [f"{each.name}: {_changes(each)}" for each in self.passes if each.changed] or ["Nothing changed"]
        notes = {"Left out, since they change results": self.left_out, "Still making changes": self.unsettled}
        notes["Read weights from"] = self.files[1:]
        return "\n".join(lines + [f"{note}: {', '.join(names)}" for note, names in notes.items() if names])

    @classmethod
    def _of(cls, fields: dict[str, Any], files: Iterable[PathLike]) -> Self:
        passes = [PassReport(**each) for each in fields["passes"]]
        names = ["".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(file)) for file in files]
        return cls(passes, fields["left_out"], fields["unsettled"], names, fields["warnings"])
