"""Choosing passes, and the report of what they did."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from . import _native
from ._arguments import Option, PathLike, as_flag, as_mapping, as_names, option_texts
from ._errors import Error
from ._functions import Function, FunctionPlugin, Kind, label, offers
from ._pipeline import Pipeline, load_pipeline
from ._plugin import Limits, Offer, Plugin, as_limits, load_plugin

Options: TypeAlias = Mapping[str, Option | PathLike | Sequence[str]]
Pass: TypeAlias = str | Offer | Plugin | Function | tuple[str | Offer | Function, Options]
Cell: TypeAlias = Any
"""A bool, an int, a float, a str or `None`."""
_Texts: TypeAlias = list[tuple[str, str | list[str]]]
Plugins: TypeAlias = Iterable[Plugin | PathLike | Function]


class Choice(NamedTuple):
    plugins: list[_native.Plugin]
    selected: list[tuple[str, _Texts]]
    skipped: list[str]
    limits: Limits
    allow_unchecked: bool
    shapes: list[tuple[str, list[int | str | None]]]
    pipeline: _native.Pipeline | None
    functions: list[FunctionPlugin]
    """Those of `plugins` that are functions, which work only while these live."""

    def add_function(self, function: Function, offered: dict[tuple[Kind, str], Any]) -> FunctionPlugin:
        for known in self.functions:
            if known.function is function:
                return known
        taken = [each.about()[0] for each in self.plugins] + (self.pipeline.about()[2] if self.pipeline else [])
        self.functions.append(FunctionPlugin(function, offered, taken))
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
    options: Options | None,
    skip: Iterable[str],
    limits: Limits | None,
    plugins: Plugins,
    allow_unchecked: bool,
    pipeline: Pipeline | PathLike | None,
    shapes: list[tuple[str, list[int | str | None]]],
) -> Choice:
    given = _with_options(list(passes), options)
    allows_unchecked = as_flag(allow_unchecked, "allow_unchecked")
    file = pipeline if isinstance(pipeline, Pipeline | None) else load_pipeline(pipeline, limits)
    native = file._native if file else None
    choice = Choice([], [], as_names(skip, "skip"), as_limits(limits), allows_unchecked, shapes, native, [])
    loaded = load_plugins(plugins, limits)
    choice.plugins.extend(each._native for each in loaded if isinstance(each, Plugin))
    functions = [(each, offers(each)) for each in loaded if not isinstance(each, Plugin)]
    # What is defined again replaces the old one, unless that is itself given as a pass to run.
    latest = {key: function for function, offered in functions for key in offered}
    for function, offered in functions:
        is_named = any(each is function for each, _ in given)
        kept = {
            key: it for key, it in offered.items() if latest[key] is function or (is_named and key[0] != "operator")
        }
        if kept:
            choice.add_function(function, kept)
    for each, texts in given:
        match each:
            case str() | os.PathLike() if str(each).lower().endswith((".wasm", ".py")):
                raise Error(f"a plugin is loaded first: optimize(tensorcell.load_plugin({str(each)!r}))")
            case Pipeline() | str() | os.PathLike() if isinstance(each, Pipeline) or str(each).lower().endswith(
                ".toml"
            ):
                raise Error("a pipeline file is given by keyword: optimize(pipeline=...)")
            case str() if "=" in each:
                name = repr(each.partition(":")[0])
                raise Error(
                    f"options go in a dict: optimize({name}, options={{...}}), or ({name}, {{...}}) as one pass"
                )
            case list() | tuple():
                raise Error("each pass is an argument of its own: optimize(*passes); one with options is (pass, {...})")
            case Mapping():
                raise Error("a pass and its options are a pair, in parentheses of their own: optimize((pass, {...}))")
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
    if len(choice.selected) < len(given) and (choice.selected or (file and file.passes)):
        raise Error('a whole plugin cannot run beside named passes; name its passes too, as plugin["name"]')
    return choice


def _with_options(passes: list[Any], options: Options | None) -> list[tuple[Any, _Texts]]:
    """Each pass with its own options."""
    given = [(each[0], _option_texts(each[1])) if _is_pair(each) else (each, []) for each in passes]
    if shared := _option_texts(options):
        if len(given) != 1:
            raise Error("options= is for one named pass; give each of several its own, as a pair (pass, {...})")
        given[0][1].extend(shared)
    if any(texts and isinstance(each, Plugin) for each, texts in given):
        raise Error('options are for one named pass, not for a whole plugin; name the pass, as plugin["name"]')
    return given


def _is_pair(each: object) -> bool:
    return isinstance(each, tuple | list) and len(each) == 2 and isinstance(each[1], Mapping)


def _option_texts(options: Options | None) -> _Texts:
    """A list stays one, for the host to join."""
    texts: _Texts = []
    for name, value in as_mapping(options, "options").items():
        is_list = isinstance(value, list | tuple)
        items = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in (value if is_list else [value])]
        words = [text for each in items for _, text in option_texts({name: each})]
        texts.append((str(name), words if is_list else words[0]))
    return texts


def _require_pass(kind: str, name: str) -> None:
    if kind == "operator":
        raise Error(f"{name} is an operator, not a pass; give its plugin in plugins=")
    if kind == "sampler":
        raise Error(f"{name} is a sampler, not a pass; give it to tensorcell.Sampler")


@dataclass(frozen=True, slots=True)
class Unfolded:
    """A node that a pass added, that depends only on constants, and that is still in the model."""

    node: str
    operator: str
    reason: str
    """A stable name, such as "growth" or "fuel"."""
    message: str
    """The reason in words, with the remedy if there is one."""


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
    model_changes: list[str]
    """A line for each change to the inputs, outputs, opsets, functions, metadata, names and descriptions."""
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
    totals: dict[str, Cell] = field(default_factory=dict)
    """The figures that it reported for the whole model."""
    tables: dict[str, list[dict[str, Cell]]] = field(default_factory=dict, repr=False)
    """The tables that it reported, each as a list of rows. A pass that returns a list has the one table "rows"."""
    unfolded: list[Unfolded] = field(default_factory=list)
    """The nodes on constants that it added, and that could not be folded."""


def _unfolded(report: PassReport) -> Iterable[str]:
    operators: dict[str, Counter[str]] = {}
    for each in report.unfolded:
        operators.setdefault(each.message, Counter())[each.operator] += 1
    for message, counts in operators.items():
        nodes = ", ".join(f"{count} {operator}" for operator, count in counts.most_common())
        yield f"{report.name}: {nodes} on constants not folded: {message}"


def _changes(report: PassReport) -> str:
    signed = {"-": report.nodes_removed, "+": report.nodes_added}
    nodes = ", ".join(f"{sign}{count} {op}" for sign, counts in signed.items() for op, count in counts.items())
    within = f", to a tolerance of {report.tolerance}" if report.tolerance else ""
    check = "" if report.check == "standard" else f" ({report.check_reason or f'check: {report.check}{within}'})"
    return f"{nodes or 'edits only'}{check}" + "".join(f"\n  {line}" for line in report.model_changes)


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
    _printed: list[str] = field(default_factory=list, repr=False, compare=False)

    @property
    def totals(self) -> dict[str, Cell]:
        """The totals that the passes reported. Of two with one name, this has the later."""
        return {name: value for each in self.passes for name, value in each.totals.items()}

    @property
    def tables(self) -> dict[str, list[dict[str, Cell]]]:
        """The tables that the passes reported. Of two with one name, this has the later."""
        return {name: rows for each in self.passes for name, rows in each.tables.items()}

    def __str__(self) -> str:
        """A line for each pass that changed the model, and then the tables and totals that passes reported."""
        lines = [f"{each.name}: {_changes(each)}" for each in self.passes if each.changed]
        if not lines and not self._printed:
            lines = ["Nothing changed"]
        lines += [line for each in self.passes for line in _unfolded(each)]
        notes = {"Left out, since they change results": self.left_out, "Still making changes": self.unsettled}
        notes["Read weights from"] = self.files[1:]
        lines += [f"{note}: {', '.join(names)}" for note, names in notes.items() if names]
        return "\n\n".join(filter(None, ["\n".join(lines), *self._printed]))

    @classmethod
    def _of(cls, fields: dict[str, Any], files: Iterable[PathLike]) -> Self:
        passes = [
            PassReport(**each | {"unfolded": [Unfolded(*node) for node in each["unfolded"]]})
            for each in fields["passes"]
        ]
        names = ["".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(file)) for file in files]
        texts = zip(passes, fields["printed"], strict=True)
        printed = [f"Report of {each.name}:\n\n{text}" for each, text in texts if text]
        return cls(passes, fields["left_out"], fields["unsettled"], names, fields["warnings"], printed)
