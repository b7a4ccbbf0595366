"""Declaring passes, samplers and partitioners, from whose signatures and docstrings the manifest is made."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, overload

from ._declared import Declared, Partitioner, Pass, Sampler

F = TypeVar("F", bound=Callable[..., Any])

_OPTION_TYPES = {bool: "bool", int: "int", float: "float", str: "string"}

PASSES: list[Pass] = []
SAMPLERS: list[Sampler] = []
PARTITIONERS: list[Partitioner] = []


def summary(documented: object) -> str:
    return (documented.__doc__ or "").strip().partition("\n")[0]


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
        raise TypeError(f"`{function.__name__}` must be a plain function, without `async` or `yield`")


def _declare(
    among: list[Any], kind: Callable[..., Declared], function: F | None, name: str | None, entry: dict[str, Any]
) -> Any:
    def declare(function: F) -> F:
        require_plain(function)
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
        about = {"name": name or function.__name__.replace("_", "-"), "description": summary(function)}
        among.append(kind(function, {**about, "options": list(map(_option, parameters[1:])), **entry}))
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
) -> Callable[[F], F]: ...
def graph_pass(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    operators: Sequence[str] = (),
    changes_results: bool = False,
    tolerance: float | None = None,
) -> Any:
    """Makes `function(graph, **options)` a pass, which is called for the main graph and then for each nested one.

    Its name is the function's, with `-` for `_`. An option's help is given as in `size: Annotated[int, "help"] = 3`.
    The pass is skipped when none of `operators` occurs. One that `changes_results` runs only when it is named. So does
    one with a `tolerance`, the share of a tensor's largest element by which it may move results.
    """
    operators = [operators] if isinstance(operators, str) else list(operators)
    traits = {"operators": operators, "changes-results": changes_results, "tolerance": tolerance}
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
) -> Callable[[F], F]: ...
def sampler(
    function: F | None = None, /, *, name: str | None = None, kind: SamplerKind = "neighbors", **traits: Any
) -> Any:
    """Makes `function(hops, **options)` a sampler of one batch. The module `random` is seeded per batch.

    A "table" or "subgraph" sampler gets the list of seeds in place of the hops, and answers with `add_rows` or
    `add_nodes`. Only a `weighted` one may be given weights. `frontier` and `induced` are defaults for the caller's
    arguments. A `whole_graph` one is never given excluded edges or a time.
    """
    if unknown := traits.keys() - {"weighted", "frontier", "induced", "whole_graph"}:
        raise TypeError(f"sampler() got an unexpected keyword argument {min(unknown)!r}")
    return _declare(
        SAMPLERS, Sampler, function, name, {"kind": kind} | {key.replace("_", "-"): traits[key] for key in traits}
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
