"""Arguments that DGL's samplers and GraphBolt's stages have in common."""

import zlib
from collections.abc import Mapping
from typing import Any

from .._arguments import as_flag, whole
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._plugin import Offer
from .._policy import Policy
from .._sampler import Sampler
from .._torch import draw_seed, numbers


def find_policy(given: Any, argument: str = "policy") -> Policy:
    """Refuses a sampler for links, since DGL and GraphBolt split pairs into nodes before they sample."""
    declared = Policy.find(given, argument)
    if declared.exclude_links:
        problem = f"`{argument}` is {declared.name!r}, which samples around pairs, but DGL gives it single nodes"
        raise Error(f"{problem}; give the pairs to a tensorcell.Sampler")
    return declared


def check_fanouts(fanouts: Any, declared: Policy) -> None:
    """The host knows whether a sampler of subgraphs needs any."""
    if fanouts is None and declared.kind != "neighbors":
        return
    if not hasattr(fanouts, "__len__") or not len(fanouts):
        raise Error(f"`fanouts` must have an entry for each layer, not {fanouts!r}")


def as_count(fanout: Any) -> int:
    return whole(fanout, "each number in `fanouts`", -1, 2**32 - 1)


def with_replace(declared: Policy, options: dict[str, Any], replace: Any) -> dict[str, Any]:
    return declared.with_option(options, "replace", True, "replace") if as_flag(replace, "replace") else options


def try_policy(policy: str | Offer | Function, fanouts: Any, weight: str | None, options: Mapping[str, Any]) -> None:
    """Refuses a wrong sampler or option now, and not later in a worker process."""
    probe = Graph.from_edges([0], [0], edge_data={"weight": [1.0]})
    tried = {name: value for name, value in options.items() if name != "columns"}
    fanout = None if fanouts is None else [1]
    Sampler(probe, policy, fanout=fanout, weight=None if weight is None else "weight", **tried)


def as_arrays(ids: Any) -> Any:
    if isinstance(ids, Mapping):
        return {key: numbers(each) for key, each in ids.items()}
    return None if ids is None else numbers(ids)


def random_seed(seeds: Any) -> int:
    """Ranks often share a torch seed. Their nodes differ, and so give each a random stream of its own."""
    return draw_seed() ^ _digest(seeds)


def _digest(seeds: Any) -> int:
    if isinstance(seeds, Mapping):
        return sum(map(_digest, seeds.values()))
    return 0 if seeds is None else zlib.crc32(seeds.tobytes())
