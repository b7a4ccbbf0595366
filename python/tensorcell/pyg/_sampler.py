"""The sampler that PyG's loaders call, and that ours are built on."""

import inspect
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from keyword import iskeyword
from typing import Any, Literal

import numpy as np
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.sampler import BaseSampler, EdgeSamplerInput, NegativeSampling, NodeSamplerInput, NumNeighbors
from torch_geometric.sampler.base import SubgraphType

from .._arguments import as_flag, as_names
from .._arrays import Array
from .._batch import Batch
from .._errors import ArgumentError, Error
from .._functions import Function
from .._graph_types import EdgeType
from .._plugin import Offer
from .._policy import Policy, check_options, sampler_name
from .._request import Request
from .._sampler import Sampler, as_fanout
from .._times import as_seed_times
from .._torch import draw_seed, numbers
from ._negatives import Negatives
from ._seeds import LinkSeeds, NodeSeeds, Seeds
from ._source import EDGE, Source, stores
from ._sparse import check_needs_no_ids, matrix_name
from ._subgraph import Subgraph

_NAMES = {"fanout": "num_neighbors", "weight": "weight_attr", "time": "time_attr", "direction": "sample_direction"}
NODE_NAMES = {"seeds": "input_nodes", "seed_time": "input_time"}
LINK_NAMES = {"seeds": "edge_label_index", "seed_time": "edge_label_time"}
HOST_OPTIONS = ("limits", "columns")
"""The options that every policy takes."""
TIMES_ARE_CHECKED = ContextVar("TIMES_ARE_CHECKED", default=False)
"""Set while one of our loaders calls the sampler: it has turned dates into a tensor of nanoseconds."""
# A policy may declare options of these names, but the attributes stand for the sampler's own arguments.
_ARGUMENTS = {"data", "num_neighbors", "subgraph_type", "replace", "disjoint", "temporal_strategy", "time_attr"}
_ARGUMENTS |= {"weight_attr", "sample_direction", "policy", "frontier", "options"}


@contextmanager
def argument_names(names: Mapping[str, str]) -> Iterator[None]:
    """Makes the host's errors use PyG's names, without the article that suited the host's own."""
    try:
        yield
    except ArgumentError as error:
        if error.argument not in names:
            raise
        before = error.before.removesuffix("a ") if error.before.endswith(" a ") else error.before
        raise ArgumentError(before, names[error.argument], error.after) from None


@dataclass(eq=False)
class Setup:
    """A sampler's arguments, checked and turned into those of `tensorcell.Sampler`."""

    source: Source
    policy: str | Offer | Function
    settings: dict[str, Any]
    options: dict[str, Any]
    subgraph_type: str
    induced: bool
    """Whether the caller or the policy asks for every edge among a batch's nodes."""
    _samplers: dict[bool, Sampler] = field(default_factory=dict)
    _negatives: dict[EdgeType, Negatives] = field(default_factory=dict)

    def bind(self, links: bool, threads: int = 1, **features: Any) -> Sampler:
        """As in PyG, links share their ends, but a node that is given twice comes twice."""
        with argument_names(_NAMES):
            return Sampler(
                self.source.graph, self.policy, merge_seeds=links, threads=threads, **features, **self.settings
            )

    def without_features(self, links: bool) -> Sampler:
        if links not in self._samplers:
            self._samplers[links] = self.bind(links)
        return self._samplers[links]

    def check_links(self) -> None:
        if self.induced and (self.settings["disjoint"] or self.settings["time"] is not None):
            cause = "`disjoint`" if self.settings["disjoint"] else "`time_attr`"
            chosen = "`subgraph_type` 'induced'" if self.subgraph_type == "induced" else "a `policy` that induces edges"
            raise Error(f"for links, {cause} cannot go with {chosen}: each end would get a subgraph of its own")

    def negatives(self, edge_type: EdgeType, rule: Any) -> Negatives | None:
        """Kept for the latest rule, since they take a pass over the nodes."""
        if rule is None:
            return None
        if edge_type not in self._negatives or self._negatives[edge_type].rule is not rule:
            self._negatives[edge_type] = Negatives(self.source, edge_type, rule)
        return self._negatives[edge_type]


class _OptionsSignature:
    """The constructor's signature, with a keyword for each option of the standard policies and of those used so far.

    PyG's Lightning data modules give the sampler only the keywords that its class's signature names.
    """

    def __init__(self) -> None:
        self.used = set(HOST_OPTIONS)
        # Read now, since Lightning wraps the constructors while it calls a module's hooks.
        loaders = (DataLoader, NodeLoader, LinkLoader)
        self._reserved = {name for loader in loaders for name in inspect.signature(loader.__init__).parameters}

    def names(self, owner: type[Any]) -> set[str]:
        """Empty for a subclass with a constructor of its own, which may use such names for other things."""
        if owner.__init__ is not NeighborSampler.__init__:
            return set()
        names = self.used.union(*(policy.options for policy in Policy.declared(None).values()))
        return {name for name in names - self._reserved - _ARGUMENTS if name.isidentifier() and not iskeyword(name)}

    def __get__(self, instance: object, owner: type[Any]) -> inspect.Signature | None:
        if not (names := self.names(owner)):
            return None
        _, *named, rest = inspect.signature(owner.__init__).parameters.values()
        names -= {parameter.name for parameter in named}
        options = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=...) for name in sorted(names)]
        return inspect.Signature([*named, *options, rest], return_annotation=None)


_SIGNATURE = _OptionsSignature()


class NeighborSampler(BaseSampler):
    """`torch_geometric.sampler.NeighborSampler`, with its arguments and its output.

    It is the `node_sampler` or `link_sampler` for PyG's `NodeLoader`, `LinkLoader`, `LightningNodeData` and
    `LightningLinkData`. Its randomness comes from PyTorch's generator. Arguments can be changed later as attributes.

    Args:
        policy: A standard sampler's name, `plugin["name"]`, or a function that runs in this process.
        frontier: "new" expands each node once, and "all" every node again at each hop. The policy has a default.
        options: The policy's own, and `limits` and `columns` as for `tensorcell.Sampler`.
    """

    __signature__ = _SIGNATURE

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: Literal["forward", "backward"] = "forward",
        *,
        policy: str | Offer | Function = "neighbor",
        frontier: Literal["new", "all"] | None = None,
        **options: Any,
    ) -> None:
        self._source: Source | None = None
        self._setup: Setup | None = None
        self.data = data
        self.num_neighbors = num_neighbors
        self.subgraph_type: Any = subgraph_type if as_flag(directed, "directed") else "induced"
        self.replace = replace
        self.disjoint = disjoint
        self.temporal_strategy = temporal_strategy
        self.time_attr = time_attr
        self.weight_attr = weight_attr
        self.sample_direction = sample_direction
        self.policy = policy
        self.frontier = frontier
        self.options = options
        self._prepare()

    def __setattr__(self, name: str, value: Any) -> None:
        """`LightningNodeData` makes its sampler for evaluation by setting arguments on a copy."""
        if name == "directed":
            directed = as_flag(value, "directed")
            if directed and self.subgraph_type is not SubgraphType.induced:
                return
            name = "subgraph_type"
            value = "directional" if directed else "induced"
        elif name == "policy" and "options" in vars(self) and value != self.policy:
            self.options = {key: each for key, each in self.options.items() if key in HOST_OPTIONS}
        elif self._is_option(name):
            # A new dict, since a copy of the sampler shares the old one.
            name, value = "options", {**self.options, name: value}
        elif not name.startswith("_") and name not in _ARGUMENTS and name in _SIGNATURE.names(type(self)):
            raise Error(f"`{name}` is not an option of sampler {Policy.find(self.policy).name}; set `policy` first")
        if name == "subgraph_type":
            value = _subgraph_type(value)
        elif name == "num_neighbors":
            value = as_num_neighbors(value)
        super().__setattr__(name, value)
        if not name.startswith("_"):
            self._setup = None

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["options"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None

    def _is_option(self, name: str) -> bool:
        if name.startswith("_") or name in _ARGUMENTS or "options" not in vars(self):
            return False
        return name in HOST_OPTIONS or name in Policy.find(self.policy).options

    def _agrees(self, name: str, value: Any) -> bool:
        """Whether the sampler already does what this argument asks for."""
        policy = Policy.find(self.policy)
        if name == "num_neighbors":
            return value is None or self._fanouts(as_num_neighbors(value)) == self._fanouts(self.num_neighbors)
        if name == "subgraph_type":
            value = _subgraph_type(value)
            return value is self.subgraph_type or (value is SubgraphType.induced and self._prepare().induced)
        if name == "directed":
            return as_flag(value, name) == (self.subgraph_type is not SubgraphType.induced)
        if name == "disjoint":
            return self.is_temporal or as_flag(value, name) == self.disjoint
        if name == "frontier":
            return value in (None, self.frontier or ("all" if policy.expands_all else "new"))
        if name == "temporal_strategy" or (name == "strategy" and name in policy.options):
            return bool(value == self._prepare().settings.get("strategy", "uniform"))
        if name in ("is_sorted", "share_memory"):
            return True
        if name in _ARGUMENTS:
            return bool(value == getattr(self, name))
        if not self._is_option(name):
            raise Error(f"`{name}` is neither an argument of the loader nor an option of sampler {policy.name}")
        return bool(value == self.options.get(name))

    def _fanouts(self, counts: Any) -> Any:
        fanout = None if counts is None else _fanout(self.data, counts)
        return fanout if isinstance(fanout, dict) else dict.fromkeys(stores(self.data)[1], fanout)

    @property
    def is_hetero(self) -> bool:
        return not isinstance(self.data, Data)

    @property
    def is_temporal(self) -> bool:
        return self.time_attr is not None

    def sample_from_nodes(self, index: Any, **kwargs: Any) -> Any:
        """The subgraph around the nodes of a `NodeSamplerInput`."""
        inputs = NodeSamplerInput.cast(index)
        self._check_times(inputs.time, "input_time")
        with argument_names(NODE_NAMES):
            return self._sample(NodeSeeds(inputs), inputs.node.numpy(), links=False)

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        """The subgraph around the pairs of an `EdgeSamplerInput`. No negative is an edge or one of those pairs."""
        inputs = EdgeSamplerInput.cast(index)
        setup = self._prepare()
        setup.check_links()
        if inputs.time is None and self.is_temporal:
            raise Error("`time_attr` needs an `edge_label_time`")
        self._check_times(inputs.time, "edge_label_time")
        pairs = _pair_keys(inputs.row.numpy(), inputs.col.numpy())
        negatives = setup.negatives(inputs.input_type or EDGE, NegativeSampling.cast(neg_sampling))
        seeds = LinkSeeds(inputs, negatives, lambda src, dst: np.isin(_pair_keys(src, dst), pairs))
        with argument_names(LINK_NAMES):
            return self._sample(seeds, pairs, links=True)

    def _check_times(self, times: Any, name: str) -> None:
        if times is not None and self.is_temporal and not TIMES_ARE_CHECKED.get():
            try:
                as_seed_times(numbers(times), f"`{name}`", self._prepare().source.time_kind)
            except Error as error:
                raise Error(
                    f"{error}. PyG's loaders take only tensors, so dates need a loader of tensorcell.pyg"
                ) from None

    def _sample(self, seeds: Seeds, ids: Array, links: bool) -> Any:
        setup = self._prepare()
        request = seeds.request(np.arange(len(ids)), np.random.default_rng(batch_seed(ids)))
        if request.seed_time is not None and not self.is_temporal:
            raise Error(f"`{(LINK_NAMES if links else NODE_NAMES)['seed_time']}` needs a `time_attr`")
        batch = sample_now(setup.without_features(links), request)
        metadata = seeds.metadata(batch)
        plain = not self.is_hetero
        return Subgraph.from_batch(batch, setup.subgraph_type, plain).to_output(plain, metadata)

    def _prepare(self) -> Setup:
        """The setup for the present arguments. The graph is copied again only if it needs other attributes."""
        # `options` may have been changed in place.
        if self._setup is not None and _are_same(self._setup.options, self.options):
            return self._setup
        policy = Policy.find(self.policy)
        _SIGNATURE.used.update(policy.options)
        settings = self._settings(policy)
        arguments = (self.weight_attr, self.time_attr, as_names(self.options.get("columns", ()), "columns"))
        if self._source is None or self._source.data is not self.data or self._source.arguments != arguments:
            with argument_names(_NAMES):
                self._source = Source(self.data, *arguments)
        subgraph_type = self.subgraph_type.value
        if subgraph_type == "bidirectional" and self.is_hetero:
            for store in stores(self.data)[1].values():
                check_needs_no_ids(store, "in a HeteroData, `subgraph_type` 'bidirectional'")
        induced = subgraph_type == "induced" or policy.induced or policy.kind == "subgraph"
        setup = Setup(self._source, self.policy, settings, dict(self.options), subgraph_type, induced)
        # The host refuses what the policy does not take.
        setup.without_features(links=False)
        repeats = self.frontier == "all" or (self.frontier is None and policy.expands_all)
        if repeats and not induced and subgraph_type == "directional" and len(self.num_neighbors) > 1:
            for name in filter(None, map(matrix_name, stores(self.data)[1].values())):
                problem = (
                    f"sampler {policy.name} expands every node at each hop, and `{name}` cannot keep the hops apart"
                )
                raise Error(f"{problem}; give frontier='new', or the edges as `edge_index`")
        self._setup = setup
        return setup

    def _settings(self, policy: Policy) -> dict[str, Any]:
        check_options(self.options)
        for argument in ("weight_attr", "time_attr"):
            if not isinstance(name := getattr(self, argument), str | None):
                raise Error(f"`{argument}` must be the name of an attribute, not {type(name).__name__}")
        if self.temporal_strategy not in ("uniform", "last"):
            raise Error(f"`temporal_strategy` must be 'uniform' or 'last', not {self.temporal_strategy!r}")
        if self.sample_direction not in ("forward", "backward"):
            raise Error(f"`sample_direction` must be 'forward' or 'backward', not {self.sample_direction!r}")
        settings = dict(self.options)
        if self.temporal_strategy == "last":
            if self.time_attr is None:
                raise Error("`temporal_strategy` 'last' needs a `time_attr`")
            settings = policy.with_option(settings, "strategy", "last", "temporal_strategy")
        if as_flag(self.replace, "replace"):
            settings = policy.with_option(settings, "replace", True, "replace")
        if self.subgraph_type is SubgraphType.induced and policy.kind == "neighbors":
            settings["induced"] = True
        if self.num_neighbors is not None:
            settings["fanout"] = _fanout(self.data, self.num_neighbors)
        settings["direction"] = "in" if self.sample_direction == "forward" else "out"
        settings["frontier"] = self.frontier
        return settings | {"weight": self.weight_attr, "time": self.time_attr, "disjoint": self.disjoint}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(policy={sampler_name(self.policy)!r})"


def batch_seed(ids: Array, generator: Any = None) -> list[int]:
    """For one batch on its own. Ranks often share a torch seed, but their inputs differ."""
    return [draw_seed(generator), zlib.crc32(ids.tobytes())]


def sample_now(sampler: Sampler, request: Request) -> Batch:
    batch = sampler.sample(request.seeds, seed=request.seed, seed_time=request.seed_time)
    batch.tag = request.tag
    return batch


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


def _are_same(old: dict[str, Any], new: dict[str, Any]) -> bool:
    return old.keys() == new.keys() and all(old[name] is value for name, value in new.items())


def _subgraph_type(value: Any) -> Any:
    try:
        return SubgraphType(value)
    except ValueError:
        raise Error(f"`subgraph_type` must be 'directional', 'bidirectional' or 'induced', not {value!r}") from None


def _fanout(data: Any, counts: Any) -> Any:
    if not isinstance(counts.values, dict):
        return counts.values
    if isinstance(data, Data):
        raise Error("`num_neighbors` must be a list, since the data has no edge types")
    try:
        # It keeps its first answer, whatever the graph.
        return NumNeighbors(counts.values, counts.default).get_values(list(stores(data)[1]))
    except ValueError as error:
        raise Error(f"`num_neighbors`: {error}") from None


def _pair_keys(src: Any, dst: Array) -> Array:
    """One number for each pair. Ids are below 2^32."""
    keys: Array = np.asarray(src, np.uint64) << np.uint64(32) | dst.astype(np.uint64)
    return keys
