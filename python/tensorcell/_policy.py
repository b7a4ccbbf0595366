"""The sampler that an adapter is given as `policy`, and errors in the terms of the adapter's caller."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from . import _native
from ._errors import ArgumentError, Error
from ._functions import Function, FunctionPlugin, label
from ._plugin import Offer, Plugin

# Arguments of `Sampler` that an adapter derives from those of the PyG or DGL class that it replaces.
_DERIVED = {"fanout", "weight", "time", "frontier", "disjoint", "direction", "induced", "merge_seeds", "edge_types"}
_DERIVED |= {"threads", "node_features", "edge_features", "graph", "sampler"}


def resolve_sampler(sampler: str | Offer | Function) -> tuple[FunctionPlugin | None, _native.Plugin | None, str]:
    """What must be kept alive if it is a function, its plugin unless it is a standard one, and its name there."""
    if isinstance(sampler, str):
        return None, None, sampler
    if isinstance(sampler, Offer):
        return None, sampler.plugin._native, sampler.name
    plugin, name = FunctionPlugin.of_sampler(sampler)
    return plugin, plugin.native, name


def sampler_name(sampler: str | Offer | Function) -> str:
    return sampler if isinstance(sampler, str) else sampler.name if isinstance(sampler, Offer) else label(sampler)


@dataclass(frozen=True, slots=True)
class Policy:
    """What a sampler's manifest declares."""

    name: str
    kind: str
    expands_all: bool
    induced: bool
    options: list[str]
    exclude_links: bool

    @classmethod
    def declared(cls, plugin: Any) -> dict[str, Self]:
        """The samplers of a native plugin, or the standard ones, by name."""
        return {each[0]: cls(*each) for each in _native.Sampler.declared(plugin)}

    @classmethod
    def find(cls, given: Any, argument: str = "policy", tables: bool = False) -> Self:
        """Refuses anything but a sampler of subgraphs, or with `tables` of tables."""
        if (
            isinstance(given, Offer)
            or callable(given)
            or (isinstance(given, str) and not given.lower().endswith((".wasm", ".py")))
        ):
            _, plugin, name = resolve_sampler(given)
        else:
            found = f"a plugin, which offers {', '.join(given)}" if isinstance(given, Plugin) else repr(given)
            raise Error(f'`{argument}` must be a name, a function or tensorcell.load_plugin(file)["name"], not {found}')
        declared = cls.declared(plugin)
        if name not in declared:
            raise Error(f"`{argument}` is {name!r}, which is no sampler; known: {', '.join(declared) or 'none'}")
        if declared[name].kind == "table" and not tables:
            raise Error(f"`{argument}` is {name!r}, which gives a table of nodes, but a loader needs a subgraph")
        return declared[name]

    def with_option(self, options: Mapping[str, Any], name: str, value: Any, argument: str) -> dict[str, Any]:
        """Adds the option that stands for one of the adapter's own arguments."""
        if name not in self.options:
            raise Error(f"sampler {self.name} does not take `{argument}`")
        if options.get(name, value) != value:
            raise Error(f"`{argument}` contradicts `{name}`; give only one")
        return {**options, name: value}


def check_options(options: Mapping[str, Any], names: Mapping[str, str]) -> None:
    """`names` are as for `argument_names`. The host refuses the other keywords that the sampler does not declare."""
    for name in options:
        if name in _DERIVED:
            remedy = f"write `{names[name]}`" if name in names else "leave it out"
            raise Error(f"the argument `{name}` is not supported; {remedy}")


@contextmanager
def argument_names(names: Mapping[str, str]) -> Iterator[None]:
    """Makes errors about the arguments of `Sampler` use these names for them."""
    try:
        yield
    except ArgumentError as error:
        raise error.renamed(names) from None
