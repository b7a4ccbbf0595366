"""The names that a `NeighborSampler` takes: its own arguments, and the options of its policies."""

import inspect
from keyword import iskeyword
from typing import Any

from torch.utils.data import DataLoader
from torch_geometric.loader import LinkLoader, NodeLoader

from .._policy import Policy

HOST_OPTIONS = ("limits", "columns")
"""The options that every policy takes."""
# A policy may declare options of these names, but the attributes stand for the sampler's own arguments.
ARGUMENTS = {"data", "num_neighbors", "subgraph_type", "replace", "disjoint", "temporal_strategy", "time_attr"}
ARGUMENTS |= {"weight_attr", "sample_direction", "policy", "frontier", "options"}
ARGUMENTS |= {"arrays", "exclude_links", "rev_edge_type"}


class _OptionsSignature:
    """The constructor's signature, with a keyword for each option of the standard policies and of those used so far.

    PyG's Lightning data modules give the sampler only the keywords that its class's signature names.
    """

    def __init__(self) -> None:
        self.used = set(HOST_OPTIONS)
        # Read now, since Lightning wraps the constructors while it calls a module's hooks.
        loaders = (DataLoader, NodeLoader, LinkLoader)
        self._reserved = {name for loader in loaders for name in inspect.signature(loader.__init__).parameters}

    def __set_name__(self, owner: type[Any], name: str) -> None:
        self._constructor = owner.__init__

    def names(self, owner: type[Any]) -> set[str]:
        """Empty for a subclass with a constructor of its own, which may use such names for other things."""
        if owner.__init__ is not self._constructor:
            return set()
        names = self.used.union(*(policy.options for policy in Policy.declared(None).values()))
        return {name for name in names - self._reserved - ARGUMENTS if name.isidentifier() and not iskeyword(name)}

    def __get__(self, instance: object, owner: type[Any]) -> inspect.Signature | None:
        if not (names := self.names(owner)):
            return None
        _, *named, rest = inspect.signature(owner.__init__).parameters.values()
        names -= {parameter.name for parameter in named}
        options = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=...) for name in sorted(names)]
        return inspect.Signature([*named, *options, rest], return_annotation=None)


SIGNATURE = _OptionsSignature()
