"""What all of our DGL samplers share: a policy with its options, and what has been prepared for each graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import dgl
import torch

from .._arguments import as_mapping, as_names
from .._batch import Batch
from .._errors import ArgumentError, Error
from .._functions import Function
from .._plugin import Offer
from .._policy import Policy, argument_names, check_options
from .._sampler import Sampler
from .._torch import Feature, Snapshot, batch_arrays
from ._arguments import as_arrays, as_count, check_fanouts, find_policy, random_seed, try_policy, with_replace
from ._source import Source

_NAMES = {"fanout": "fanouts", "seeds": "seed_nodes", "exclude": "exclude_eids", "weight": "prob"}
# The options that every policy takes.
_HOST_OPTIONS = ("limits", "columns")


@dataclass
class Bound:
    """What has been prepared for one graph, and from which arguments and tensors."""

    arguments: tuple[Any, ...]
    source: Source
    columns: list[Snapshot]
    features: dict[tuple[str, str], Feature]
    sampler: Sampler

    def gathered(self, batch: Batch) -> dict[tuple[str, str], Any]:
        """The rows of the features to prefetch, by node type and name."""
        return {key: each.restore(batch.node_features[key[0]][key[1]]) for key, each in self.features.items()}


class Adapter:
    """A base of samplers for DGL's loaders. A subclass sets the attributes that it has, and then calls `_choose`."""

    fanouts: Any = None
    edge_dir: str = "in"
    prob: str | None = None
    replace: bool = False
    arrays: Mapping[str, Any]
    """The tensors that the policy reads with `batch_array`, as they are when a batch is asked for."""
    _names: Mapping[str, str] = _NAMES
    _induced = False

    @property
    def policy(self) -> str | Offer | Function:
        """Assigning another drops the options of this one."""
        return self._policy

    @policy.setter
    def policy(self, value: str | Offer | Function) -> None:
        if value != self._policy:
            self._choose(value, {name: each for name, each in self._options.items() if name in _HOST_OPTIONS})

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "sampler":
            raise Error("`sampler` is the earlier spelling of `policy`; assign to `policy`")
        is_option = "_declared" in vars(self) and name in (*_HOST_OPTIONS, *self._declared.options)
        if is_option and name not in vars(self):
            self._choose(self._policy, {**self._options, name: value})
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_options"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _bound=WeakKeyDictionary())

    def _choose(self, policy: str | Offer | Function, options: dict[str, Any], argument: str = "policy") -> None:
        check_options(options, self._names)
        arrays = as_mapping(options.pop("arrays"), "`arrays`") if "arrays" in options else vars(self).get("arrays", {})
        declared = find_policy(policy, argument)
        if not self._induced and (declared.kind != "neighbors" or declared.induced):
            problem = f"`{argument}` is {declared.name!r}, which gives every edge among its nodes"
            raise Error(f"{problem}, but blocks need the edges of each hop; give it to ShaDowKHopSampler")
        if not isinstance(self.prob, str | None):
            raise Error(f"`{self._names['weight']}` takes the name of an edge feature")
        check_fanouts(self.fanouts, declared)
        with argument_names(self._names):
            try_policy(policy, self.fanouts, self.prob, self._own_options(declared, options))
        self._policy = policy
        self._declared = declared
        self._options = options
        self.arrays = arrays
        vars(self).setdefault("_bound", WeakKeyDictionary())

    def _own_options(self, declared: Policy, options: dict[str, Any]) -> dict[str, Any]:
        """Adds the options that stand for the namesake's arguments."""
        return with_replace(declared, options, self.replace)

    def _prefetched(self) -> Any:
        """The names of the node features to prefetch."""
        return self.prefetch_node_feats

    def _random_seed(self, seeds: Any) -> int:
        return random_seed(seeds)

    def _sample(self, g: Any, seed_nodes: Any, exclude_eids: Any) -> tuple[Bound, Batch]:
        try:
            bound = self._bind(g)
            if isinstance(exclude_eids, Mapping):
                exclude_eids = {bound.source.edge_types[_edge_type(g, key)]: ids for key, ids in exclude_eids.items()}
            seeds = as_arrays(seed_nodes)
            return bound, bound.sampler.sample(
                seeds, seed=self._random_seed(seeds), exclude=as_arrays(exclude_eids), arrays=batch_arrays(self.arrays)
            )
        except ArgumentError as error:
            raise error.renamed(self._names) from None

    def _bind(self, g: Any) -> Bound:
        """The sampler for `g`, which is made again if the graph, its features or the arguments have changed."""
        if not isinstance(g, dgl.DGLGraph):
            raise Error(f"the graph must be a DGLGraph, not {type(g).__name__}")
        check_fanouts(self.fanouts, self._declared)
        layers = () if self.fanouts is None else self.fanouts
        fanouts = [dict(hop) if isinstance(hop, Mapping) else as_count(hop) for hop in layers]
        options = self._own_options(self._declared, self._options)
        arguments = (self._policy, fanouts, self.prob, options)
        granted = as_names(options["columns"], "columns") if "columns" in options else []
        names = granted if self.prob is None else [self.prob, *granted]
        columns = [frame.get(name) for name in names for frame in (*g._node_frames, *g._edge_frames)]
        tensors = self._to_gather(g)
        outward = self.edge_dir == "out"

        old: Bound | None = self._bound.get(g)
        if old is None or not old.source.matches(g, outward):
            source = Source(g, outward, self.prob)
        elif (
            old.arguments == arguments
            and all(map(Snapshot.matches, old.columns, columns))
            and old.features.keys() == tensors.keys()
            and all(old.features[key].matches(value) for key, value in tensors.items())
        ):
            return old
        else:
            source = old.source

        features = {key: Feature(value) for key, value in tensors.items()}
        settings: dict[str, Any] = {}
        if fanouts:
            hops = [_by_type(g, hop) for hop in reversed(fanouts)]
            settings["fanout"] = {key: [hop[index] for hop in hops] for index, key in enumerate(source.edge_types)}
        if self._declared.kind == "neighbors":
            # DGL expands all nodes so far at each hop.
            settings |= {"frontier": "all", "induced": self._induced}
        if features:
            settings["node_features"] = {
                node_type: {name: each.rows() for (of, name), each in features.items() if of == node_type}
                for node_type in g.ntypes
            }
        graph = source.graph(g, self.prob, granted)
        sampler = Sampler(graph, self._policy, weight=self.prob, merge_seeds=False, threads=1, **settings, **options)
        self._bound[g] = bound = Bound(arguments, source, [*map(Snapshot, columns)], features, sampler)
        return bound

    def _to_gather(self, g: Any) -> dict[tuple[str, str], Any]:
        """A worker gathers nothing, since the rows would be copied again on their way to the main process."""
        wanted = self._prefetched()
        if not wanted or torch.utils.data.get_worker_info() is not None:
            return {}
        by_type: Mapping[str, Any] = wanted if isinstance(wanted, Mapping) else dict.fromkeys(g.ntypes, wanted)
        found = {(key, name): g.nodes[key].data.get(name) for key, names in by_type.items() for name in names}
        return {key: value for key, value in found.items() if Feature.fits(value)}


def _edge_type(g: Any, key: Any) -> int:
    try:
        return int(g.get_etype_id(key))
    except dgl.DGLError as error:
        raise Error(f"{key!r} is not one of the graph's edge types: {error}") from None


def _by_type(g: Any, hop: Any) -> list[Any]:
    """One layer's fanout for each edge type."""
    if not isinstance(hop, Mapping):
        return [hop] * len(g.etypes)
    given = {_edge_type(g, key): as_count(count) for key, count in hop.items()}
    if len(given) != len(g.etypes):
        raise Error(f"a dict in `fanouts` needs every edge type: {g.canonical_etypes}")
    return [given[index] for index in range(len(given))]
