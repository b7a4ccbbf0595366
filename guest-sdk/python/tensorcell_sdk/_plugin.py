"""Declaring passes, samplers and partitioners, from whose signatures and docstrings the manifest is made."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, overload

from ._declared import Declared, Partitioner, Pass, Sampler
from ._host import IN_SANDBOX
from .arrays import Array

F = TypeVar("F", bound=Callable[..., Any])

_ATTRIBUTE = "_tensorcell_declared"
_OPTION_TYPES = {bool: "bool", int: "int", float: "float", str: "string"}

# What the sandboxed plugin offers. In the caller's process, each function carries its own declarations instead.
PASSES: list[Pass] = []
SAMPLERS: list[Sampler] = []
PARTITIONERS: list[Partitioner] = []


def summary(documented: object) -> str:
    documented = documented.func if isinstance(documented, partial) else documented
    return (documented.__doc__ or "").strip().partition("\n")[0]


def attach(function: F, name: str, declared: Any) -> F:
    """Records a declaration on the function, or on a wrapper if it is declared already or is no plain function."""
    earlier = getattr(function, _ATTRIBUTE, {})
    carrier: Any = function
    if earlier or not inspect.isfunction(function):
        carrier = update_wrapper(partial(function), function, updated=())
    key = (declared.kind, name)
    setattr(carrier, _ATTRIBUTE, {other: it for other, it in earlier.items() if other != key} | {key: declared})
    return carrier


def offered_by(function: Callable[..., Any], default: str | None) -> dict[Any, Any]:
    """Its declarations by kind and name, the latest last. One without any is declared as a `default`, if given.

    They call `function` itself, which may be a wrapper or a `partial` of what was declared.
    """
    declared = getattr(function, _ATTRIBUTE, None) or getattr(getattr(function, "func", None), _ATTRIBUTE, {})
    if not declared and default:
        declare: Any = sampler if default == "sampler" else graph_pass
        # The function itself stays undeclared.
        declared = getattr(declare(partial(function) if inspect.isfunction(function) else function), _ATTRIBUTE)
    offered = {}
    for key, it in declared.items():
        free = [option for option in it.entry.get("options", ()) if option["name"] not in _bound_keywords(function)]
        offered[key] = replace(it, function=function, entry=it.entry | {"options": free})
    return offered


def free_parameters(function: Callable[..., Any], eval_str: bool = False) -> list[inspect.Parameter]:
    """Those that a call must fill: without what a `partial` binds, and without the `self` of a method."""
    # A torch module takes any arguments, and passes them to `forward`.
    parameters = inspect.signature(getattr(function, "forward", function), eval_str=eval_str).parameters.values()
    free = [it for it in parameters if it.name not in _bound_keywords(function)]
    return free[1:] if not IN_SANDBOX and free and free[0].name == "self" else free


def _bound_keywords(function: Callable[..., Any]) -> dict[str, Any]:
    return function.keywords if isinstance(function, partial) else {}


def _default_name(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, partial) else function
    name = str(getattr(inner, "__name__", type(inner).__name__)).strip("<>").replace("_", "-")
    # A manifest's names are at most 64 characters of ASCII.
    return "".join(each if each.isascii() else f"u{ord(each):04x}" for each in name)[:64]


def _option(parameter: inspect.Parameter) -> dict[str, Any]:
    default = None if parameter.default is parameter.empty else parameter.default
    hint = type(default) if parameter.annotation is parameter.empty else parameter.annotation
    hint, help = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, "")
    if hint not in _OPTION_TYPES or parameter.default is None:
        raise TypeError(
            f"option `{parameter.name}` must be a bool, int, float or str, by its annotation or its default"
        )
    return {"name": parameter.name, "type": _OPTION_TYPES[hint], "default": default, "help": str(help)}


def require_plain(function: Callable[..., Any]) -> None:
    """Calling any other kind would not run its body."""
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError(
            f"`{getattr(function, '__name__', function)}` must be a plain function, without `async` or `yield`"
        )


def _declare(
    among: list[Any], kind: Callable[..., Declared], function: F | None, name: str | None, entry: dict[str, Any]
) -> Any:
    def declare(function: F) -> F:
        require_plain(function)
        options = list(map(_option, free_parameters(function, eval_str=True)[1:]))
        about = {"name": name or _default_name(function), "description": summary(function), "options": options}
        declared = kind(function, about | entry)
        if not IN_SANDBOX:
            return attach(function, declared.entry["name"], declared)
        among.append(declared)
        return function

    return declare if function is None else declare(function)


@overload
def graph_pass(function: F, /) -> F: ...
@overload
def graph_pass(
    *,
    name: str | None = None,
    operators: Sequence[str] = (),
    changes_results: bool = False,
    tolerance: float | None = None,
    visits_functions: bool = False,
    opset: int | None = None,
) -> Callable[[F], F]: ...
def graph_pass(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    operators: Sequence[str] = (),
    changes_results: bool = False,
    tolerance: float | None = None,
    visits_functions: bool = False,
    opset: int | None = None,
) -> Any:
    """Makes `function(graph, **options)` a pass, which is called for the main graph and then for each nested one.

    Its name is the function's, with `-` for `_`. An option's help is given as in `size: Annotated[int, "help"] = 3`.
    The pass is skipped when none of `operators` occurs. One that `changes_results` runs only when it is named. So does
    one with a `tolerance`, the share of a tensor's largest element by which it may move results. One that
    `visits_functions` is called for the bodies of the model's functions too.

    A pass that is written for one `opset` gets a model that the host has converted to it.
    """
    operators = [operators] if isinstance(operators, str) else list(operators)
    traits = {"operators": operators, "changes-results": changes_results, "tolerance": tolerance, "opset": opset}
    traits["visits-functions"] = visits_functions
    return _declare(PASSES, Pass, function, name, traits)


SamplerKind = Literal["neighbors", "table", "subgraph"]


@overload
def sampler(function: F, /) -> F: ...
@overload
def sampler(
    *,
    name: str | None = None,
    kind: SamplerKind = "neighbors",
    weighted: bool = False,
    frontier: Literal["new", "all"] = "new",
    induced: bool = False,
    whole_graph: bool = False,
    disjoint: bool = False,
    exclude_links: bool = False,
    takes_fanout: bool = False,
    any_seed_type: bool = False,
) -> Callable[[F], F]: ...
def sampler(
    function: F | None = None, /, *, name: str | None = None, kind: SamplerKind = "neighbors", **traits: Any
) -> Any:
    """Makes `function(hops, **options)` a sampler of one batch. The module `random` is seeded per batch.

    A "table" or "subgraph" sampler gets the seeds in place of the hops: a list, or an array if the parameter is
    annotated `arrays.Array`. It answers with `add_rows` or `add_nodes`. Only a `weighted` one may be given weights.
    `frontier`, `induced` and `exclude_links` are defaults for the caller's arguments. A `whole_graph` one is never
    given excluded edges or a time. A `disjoint` one always gives each seed a subgraph of its own.
    With `takes_fanout`, a "table" or "subgraph" sampler needs a fanout, which `EdgeType.fanouts` gives. With
    `any_seed_type`, its seeds may be at either end of any edge type.
    """
    flags = {"weighted", "induced", "whole_graph", "disjoint", "exclude_links", "takes_fanout", "any_seed_type"}
    if unknown := traits.keys() - {"frontier", *flags}:
        raise TypeError(f"sampler() got an unexpected keyword argument {min(unknown)!r}")

    def declared(function: F, entry: dict[str, Any]) -> Sampler:
        first = free_parameters(function, eval_str=True)[:1]
        return Sampler(function, entry, takes_array=any(it.annotation is Array for it in first))

    return _declare(
        SAMPLERS, declared, function, name, {"kind": kind} | {key.replace("_", "-"): traits[key] for key in traits}
    )


@overload
def partitioner(function: F, /) -> F: ...
@overload
def partitioner(
    *, name: str | None = None, domain: str = "", accept: Callable[..., bool] | None = None
) -> Callable[[F], F]: ...
def partitioner(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    domain: str = "",
    accept: Callable[..., bool] | None = None,
) -> Any:
    """Makes `function(graph, **options)` a partitioner, which returns the nodes of a graph that a backend supports.

    The host groups those nodes, and turns each group into a call of a function in `domain`, by default
    `partition.NAME`. `accept(group, **options)` can return false for a `Group` that should stay as it is.
    """
    if accept:
        require_plain(accept)
    return _declare(PARTITIONERS, partial(Partitioner, accepts=accept), function, name, {"domain": domain})
