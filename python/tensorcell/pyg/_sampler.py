"""The sampler that PyG's loaders call, and that ours are built on."""

import zlib
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Literal, Self

import numpy as np
from torch_geometric.sampler import BaseSampler, EdgeSamplerInput, NodeSamplerInput
from torch_geometric.sampler.base import SubgraphType

from .._arguments import as_flag, as_mapping, as_names
from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._graph_types import EdgeType
from .._plugin import Offer
from .._policy import Policy, argument_names, sampler_name
from .._times import as_seed_times
from .._torch import batch_arrays, draw_seed, numbers
from ._backend import Backend
from ._backends import backend, is_same_data
from ._host import LINK_NAMES, NAMES, NODE_NAMES, are_same, sample_now
from ._ids import EDGE
from ._negative_policy import as_rule
from ._pickling import portable
from ._seeds import LinkSeeds, NodeSeeds, Seeds
from ._settings import as_num_neighbors, fanout_of, host_settings
from ._setup import Setup
from ._signature import ARGUMENTS, HOST_OPTIONS, SIGNATURE
from ._source import Source

TIMES_ARE_CHECKED = ContextVar("TIMES_ARE_CHECKED", default=False)
"""Set while one of our loaders calls the sampler: it has turned dates into a tensor of nanoseconds."""


class NeighborSampler(BaseSampler):
    """`torch_geometric.sampler.NeighborSampler`, with its arguments and its output.

    It is the `node_sampler` or `link_sampler` for PyG's `NodeLoader`, `LinkLoader`, `LightningNodeData` and
    `LightningLinkData`. Its randomness comes from PyTorch's generator. Arguments can be changed later as attributes.

    Args:
        policy: A standard sampler's name, `plugin["name"]`, or a function that runs in this process.
        frontier: "new" expands each node once, and "all" every node again at each hop. The policy has a default.
        arrays: Tensors by name, which the policy reads with `batch_array`, as they are when a batch is asked for.
        exclude_links: For links: `True` hides the edges between a pair's nodes, in both directions, and "directed" only
            those from source to target. The policy has a default, which for most is `False`.
        rev_edge_type: The type of the links' reverses. By default, the one that `ToUndirected` would have made.
        options: The policy's own, and `limits` and `columns` as for `tensorcell.Sampler`.
    """

    __signature__ = SIGNATURE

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
        arrays: Mapping[str, Any] | None = None,
        exclude_links: bool | Literal["directed"] | None = None,
        rev_edge_type: EdgeType | None = None,
        **options: Any,
    ) -> None:
        self._backend: Backend | None = None
        self._setup: Setup | None = None
        self._unpickled: tuple[Any, Graph | None] | None = None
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
        self.arrays = {} if arrays is None else arrays
        self.exclude_links = exclude_links
        self.rev_edge_type = rev_edge_type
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
        elif not name.startswith("_") and name not in ARGUMENTS and name in SIGNATURE.names(type(self)):
            policy = Policy.find(self.policy, tables=True)
            raise Error(f"`{name}` is not an option of sampler {policy.name}; set `policy` first")
        if name == "subgraph_type":
            value = _subgraph_type(value)
        elif name == "num_neighbors":
            value = as_num_neighbors(value)
        super().__setattr__(name, value)
        if not name.startswith("_") and name != "arrays":
            self._changed = True

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["options"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None

    def _is_option(self, name: str) -> bool:
        if name.startswith("_") or name in ARGUMENTS or "options" not in vars(self):
            return False
        return name in HOST_OPTIONS or name in Policy.find(self.policy, tables=True).options

    def _agrees(self, name: str, value: Any) -> bool:
        """Whether the sampler already does what this argument asks for."""
        policy = Policy.find(self.policy, tables=True)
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
        if name == "arrays":
            return are_same(as_mapping(value, name), self.arrays)
        if name in ARGUMENTS:
            return bool(value == getattr(self, name))
        if not self._is_option(name):
            raise Error(f"`{name}` is neither an argument of the loader nor an option of sampler {policy.name}")
        return bool(value == self.options.get(name))

    def _fanouts(self, counts: Any) -> Any:
        data = self._backend_of(self.data)
        fanout = None if counts is None else fanout_of(data, counts)
        return fanout if isinstance(fanout, dict) else dict.fromkeys(data.edge_types, fanout)

    @property
    def is_hetero(self) -> bool:
        return not self._backend_of(self.data).plain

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
        if inputs.time is None and self.is_temporal:
            raise Error("`time_attr` needs an `edge_label_time`")
        self._check_times(inputs.time, "edge_label_time")
        pairs = _pair_keys(inputs.row.numpy(), inputs.col.numpy())
        negatives = setup.negatives(inputs.input_type or EDGE, as_rule(neg_sampling))
        seeds = LinkSeeds(inputs, setup, negatives, lambda src, dst: np.isin(_pair_keys(src, dst), pairs))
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
        with argument_names(NAMES):
            batch = sample_now(setup.without_features(links), request, self._arrays())
        metadata = seeds.metadata(batch)
        plain = not self.is_hetero
        return setup.subgraph(batch, links).to_output(plain, metadata)

    def _backend_of(self, data: Any) -> Backend:
        """That of the sampler's own data is kept, since it may have asked a store."""
        if not is_same_data(data, self.data):
            return backend(data)
        if self._backend is None or self._backend.data is not self.data:
            self._backend = backend(self.data)
        return self._backend

    def _prepare(self, thorough: bool = False) -> Setup:
        """The setup for the present arguments and attributes. See `Source.current` for `thorough`."""
        old = self._setup
        # `options` may have been changed in place.
        if old is not None and not self._changed and are_same(old.options, self.options):
            with argument_names(NAMES):
                source = old.source.current(thorough)
            if source is not old.source:
                old = self._setup = old.on(source)
            return old
        policy = Policy.find(self.policy, tables=True)
        SIGNATURE.used.update(policy.options)
        settings = host_settings(self, policy, self._backend_of(self.data))
        with argument_names(NAMES):
            source = self._source(thorough)
        setup = Setup(source, self.policy, policy, settings, dict(self.options), self.subgraph_type.value)
        setup.check()
        setup.inherit(old)
        self._setup = setup
        self._changed = False
        return setup

    def _source(self, thorough: bool) -> Source:
        """The edges are copied again only if the sampler needs other attributes."""
        data = self._backend_of(self.data)
        arguments = (self.weight_attr, self.time_attr, as_names(self.options.get("columns", ()), "columns"))
        old = self._setup
        if old is not None and old.source.backend is data and old.source.arguments == arguments:
            return old.source.current(thorough)
        sampled, topology = self._unpickled or (None, None)
        source = Source(data, *arguments, topology if sampled is self.data else None)
        self._unpickled = None
        return source

    def _arrays(self) -> dict[str, Array] | None:
        return batch_arrays(self.arrays)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        # Of the graph only the edges go along, since the data has its other arrays.
        unpickled = self._unpickled
        if self._setup is not None and self._setup.source.data is self.data:
            unpickled = (self.data, self._setup.source.topology)
        data = portable(self.data)
        state = {"data": data, "_unpickled": unpickled and (data, unpickled[1]), "_setup": None, "_backend": None}
        return vars(self) | state

    def __repr__(self) -> str:
        return f"{type(self).__name__}(policy={sampler_name(self.policy)!r})"


def batch_seed(ids: Array, generator: Any = None) -> list[int]:
    """For one batch on its own. Ranks often share a torch seed, but their inputs differ."""
    return [draw_seed(generator), zlib.crc32(ids.tobytes())]


def _subgraph_type(value: Any) -> Any:
    try:
        return SubgraphType(value)
    except ValueError:
        raise Error(f"`subgraph_type` must be 'directional', 'bidirectional' or 'induced', not {value!r}") from None


def _pair_keys(src: Any, dst: Array) -> Array:
    """One number for each pair. Ids are below 2^32."""
    keys: Array = np.asarray(src, np.uint64) << np.uint64(32) | dst.astype(np.uint64)
    return keys
