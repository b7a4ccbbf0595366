"""From the arguments of PyG's `NeighborSampler` to those of a `tensorcell.Sampler`."""

from typing import Any

from torch_geometric.sampler import NumNeighbors
from torch_geometric.sampler.base import SubgraphType

from .._arguments import as_flag, as_mapping
from .._errors import Error
from .._policy import Policy, check_options
from .._sampler import as_fanout
from ._backend import Backend
from ._exclusion import as_exclusion
from ._host import NAMES


def host_settings(sampler: Any, policy: Policy, data: Backend) -> dict[str, Any]:
    """The keywords for a `tensorcell.Sampler`, from the attributes of a `NeighborSampler`."""
    # A table's policy has no fanouts that could choose its edge types.
    check_options({name: None for name in sampler.options if name != "edge_types" or policy.kind != "table"}, NAMES)
    as_mapping(sampler.arrays, "`arrays`")
    if policy.kind == "table" and sampler.num_neighbors is not None:
        raise Error(f"`policy` {policy.name!r} gives a table of nodes, and has no hops; give num_neighbors=None")
    if policy.kind == "table" and len(data.edge_types) > 1 and "edge_types" not in sampler.options:
        raise Error(
            f"`policy` {policy.name!r} needs the `edge_types` to follow, from the inputs on: some of {data.edge_types}"
        )
    for argument in ("weight_attr", "time_attr"):
        if not isinstance(name := getattr(sampler, argument), str | None):
            raise Error(f"`{argument}` must be the name of an attribute, not {type(name).__name__}")
    if sampler.temporal_strategy not in ("uniform", "last"):
        raise Error(f"`temporal_strategy` must be 'uniform' or 'last', not {sampler.temporal_strategy!r}")
    if sampler.sample_direction not in ("forward", "backward"):
        raise Error(f"`sample_direction` must be 'forward' or 'backward', not {sampler.sample_direction!r}")
    settings = dict(sampler.options)
    if sampler.temporal_strategy == "last":
        if sampler.time_attr is None:
            raise Error("`temporal_strategy` 'last' needs a `time_attr`")
        settings = policy.with_option(settings, "strategy", "last", "temporal_strategy")
    if as_flag(sampler.replace, "replace"):
        settings = policy.with_option(settings, "replace", True, "replace")
    if sampler.subgraph_type is SubgraphType.induced and policy.kind == "neighbors":
        settings["induced"] = True
    if sampler.num_neighbors is not None:
        settings["fanout"] = fanout_of(data, sampler.num_neighbors)
    settings["direction"] = "in" if sampler.sample_direction == "forward" else "out"
    settings["frontier"] = sampler.frontier
    settings |= {"exclude_links": as_exclusion(sampler.exclude_links), "rev_edge_type": sampler.rev_edge_type}
    return settings | {"weight": sampler.weight_attr, "time": sampler.time_attr, "disjoint": sampler.disjoint}


def as_num_neighbors(value: Any) -> Any:
    """A `NumNeighbors` of lists, or `None` for a policy without hops."""
    if value is None:
        return None
    values, default = (value.values, value.default) if isinstance(value, NumNeighbors) else (value, None)
    try:
        if not isinstance(values, dict):
            return NumNeighbors(as_fanout(values, "`num_neighbors`"))
        by_type = {key: as_fanout(counts, "`num_neighbors`") for key, counts in values.items()}
        return NumNeighbors(by_type, None if default is None else as_fanout(default, "`num_neighbors`"))
    except ValueError as error:
        raise Error(f"`num_neighbors`: {error}") from None


def fanout_of(data: Backend, counts: Any) -> Any:
    if not isinstance(counts.values, dict):
        return counts.values
    if data.plain:
        raise Error("`num_neighbors` must be a list, since the data has no edge types")
    try:
        # It keeps its first answer, whatever the graph.
        return NumNeighbors(counts.values, counts.default).get_values(data.edge_types)
    except ValueError as error:
        raise Error(f"`num_neighbors`: {error}") from None
