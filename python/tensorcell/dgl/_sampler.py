"""The sampler that DGL's loaders call."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import dgl
import torch

from .._arguments import as_flag, as_names, whole
from .._errors import ArgumentError, Error
from .._functions import Function
from .._graph import Graph
from .._plugin import Offer
from .._policy import Policy, argument_names, check_options
from .._sampler import Sampler
from .._torch import Feature, draw_seed, numbers
from ._blocks import make_blocks
from ._source import Source

# Gathered rows are stored on their block, since a subclass may come between `sample_blocks` and its caller.
_GATHERED = "_tensorcell_gathered"
_NAMES = {"fanout": "fanouts", "seeds": "seed_nodes", "exclude": "exclude_eids"}
# The options that every policy takes.
_HOST_OPTIONS = ("limits", "columns")


@dataclass
class _Bound:
    """What has been prepared for one graph, and from which arguments."""

    arguments: tuple[Any, ...]
    source: Source
    features: dict[tuple[str, str], Feature]
    sampler: Sampler


class NeighborSampler(dgl.dataloading.BlockSampler):
    """`dgl.dataloading.NeighborSampler`, with its arguments and its blocks.

    `policy` is a standard sampler's name, `plugin["name"]` or a function, and further keywords are its options.
    `sampler` is its earlier name.
    Its randomness comes from PyTorch's generator. An argument that cannot be honoured raises `tensorcell.Error`.
    """

    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        fused: bool = True,
        *,
        policy: str | Offer | Function | None = None,
        sampler: str | Offer | Function | None = None,
        **options: Any,
    ) -> None:
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        check_options(options)
        if edge_dir not in ("in", "out"):
            raise Error(f"`edge_dir` must be 'in' or 'out', not {edge_dir!r}")
        if prob is not None and mask is not None:
            raise Error("`prob` and `mask` cannot be given together; multiply them into one feature")
        if not isinstance(prob, str | None) or not isinstance(mask, str | None):
            raise Error("`prob` and `mask` take the name of an edge feature")
        if not hasattr(fanouts, "__len__") or not len(fanouts):
            raise Error(f"`fanouts` must have an entry for each layer, not {fanouts!r}")
        self.fanouts = fanouts
        self.edge_dir = edge_dir
        self.prob = prob or mask
        self.replace = replace
        if policy is not None and sampler is not None:
            raise Error("`sampler` is the earlier spelling of `policy`; give only `policy`")
        argument, given = ("policy", policy) if sampler is None else ("sampler", sampler)
        self._names = _NAMES | {"weight": "prob" if mask is None else "mask"}
        self._choose("neighbor" if given is None else given, options, argument)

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

    def _choose(self, policy: str | Offer | Function, options: dict[str, Any], argument: str = "policy") -> None:
        """Refuses a wrong sampler or option here, and not later in a worker process."""
        declared = Policy.find(policy, argument)
        if declared.kind != "neighbors" or declared.induced:
            problem = f"`{argument}` is {declared.name!r}, which gives every edge among its nodes"
            raise Error(f"{problem}, but blocks need the edges of each hop")
        tried = {name: value for name, value in self._own_options(declared, options).items() if name != "columns"}
        probe = Graph.from_edges([0], [0], edge_data={"weight": [1.0]})
        with argument_names(self._names):
            Sampler(probe, policy, fanout=[1], weight=None if self.prob is None else "weight", **tried)
        self._policy = policy
        self._declared = declared
        self._options = options
        self._bound = WeakKeyDictionary[Any, _Bound]()

    def _own_options(self, declared: Policy, options: dict[str, Any]) -> dict[str, Any]:
        if not as_flag(self.replace, "replace"):
            return options
        return declared.with_option(options, "replace", True, "replace")

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> tuple[Any, Any, list[Any]]:
        """The input nodes, the output nodes and the blocks."""
        try:
            bound = self._bind(g)
            if isinstance(exclude_eids, Mapping):
                exclude_eids = {bound.source.edge_types[_edge_type(g, key)]: ids for key, ids in exclude_eids.items()}
            seeds = _arrays(seed_nodes)
            batch = bound.sampler.sample(seeds, seed=draw_seed() ^ _digest(seeds), exclude=_arrays(exclude_eids))
        except ArgumentError as error:
            raise error.renamed(self._names) from None
        blocks = make_blocks(g, bound.source, batch, len(self.fanouts))
        if self.output_device is not None:
            blocks = [block.to(self.output_device) for block in blocks]
        if bound.features:
            rows = {key: each.restore(batch.node_features[key[0]][key[1]]) for key, each in bound.features.items()}
            setattr(blocks[0], _GATHERED, rows)
        return blocks[0].srcdata[dgl.NID], seed_nodes, blocks

    def assign_lazy_features(self, result: Any) -> Any:
        """Leaves to DGL's loader only those features to prefetch that the host has not gathered."""
        result = super().assign_lazy_features(result)
        block = result[2][0]
        for (node_type, name), rows in vars(block).pop(_GATHERED, {}).items():
            block.srcnodes[node_type].data[name] = rows.to(block.device)
        return result

    def _bind(self, g: Any) -> _Bound:
        """The sampler for `g`, which is made again if the graph, its features or the arguments have changed."""
        if not isinstance(g, dgl.DGLGraph):
            raise Error(f"the graph must be a DGLGraph, not {type(g).__name__}")
        fanouts = [dict(hop) if isinstance(hop, Mapping) else _count(hop) for hop in self.fanouts]
        arguments = (fanouts, self.edge_dir, self.prob, self.replace)
        tensors = self._to_gather(g)
        old = self._bound.get(g)
        if old is not None and old.arguments == arguments and old.source.matches(g):
            if old.features.keys() == tensors.keys() and all(old.features[k].matches(v) for k, v in tensors.items()):
                return old
            source = old.source
        else:
            source = Source(g, self.edge_dir == "out", self.prob, as_names(self._options.get("columns", ()), "columns"))
        features = {key: Feature(value) for key, value in tensors.items()}
        hops = [_by_type(g, hop) for hop in reversed(fanouts)]
        sampler = Sampler(
            source.graph,
            self._policy,
            fanout={key: [hop[index] for hop in hops] for index, key in enumerate(source.edge_types)},
            weight=self.prob,
            # Each block's destinations are all the sources of the block after it.
            frontier="all",
            merge_seeds=False,
            threads=1,
            node_features={
                node_type: {name: each.rows() for (of, name), each in features.items() if of == node_type}
                for node_type in g.ntypes
            },
            **self._own_options(self._declared, self._options),
        )
        self._bound[g] = bound = _Bound(arguments, source, features, sampler)
        return bound

    def _to_gather(self, g: Any) -> dict[tuple[str, str], Any]:
        """A worker gathers nothing, since the rows would be copied again on their way to the main process."""
        wanted = self.prefetch_node_feats
        if not wanted or torch.utils.data.get_worker_info() is not None:
            return {}
        by_type: Mapping[str, Any] = wanted if isinstance(wanted, Mapping) else dict.fromkeys(g.ntypes, wanted)
        found = {(key, name): g.nodes[key].data.get(name) for key, names in by_type.items() for name in names}
        return {key: value for key, value in found.items() if Feature.fits(value)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _bound=WeakKeyDictionary())


def _arrays(ids: Any) -> Any:
    if isinstance(ids, Mapping):
        return {key: numbers(each) for key, each in ids.items()}
    return None if ids is None else numbers(ids)


def _digest(seeds: Any) -> int:
    """Ranks often share a torch seed. Their nodes differ, and so give each a random stream of its own."""
    if isinstance(seeds, Mapping):
        return sum(map(_digest, seeds.values()))
    return 0 if seeds is None else zlib.crc32(seeds.tobytes())


def _edge_type(g: Any, key: Any) -> int:
    try:
        return int(g.get_etype_id(key))
    except dgl.DGLError as error:
        raise Error(f"{key!r} is not one of the graph's edge types: {error}") from None


def _count(fanout: Any) -> int:
    return whole(fanout, "each number in `fanouts`", -1, 2**32 - 1)


def _by_type(g: Any, hop: Any) -> list[Any]:
    """One layer's fanout for each edge type."""
    if not isinstance(hop, Mapping):
        return [hop] * len(g.etypes)
    given = {_edge_type(g, key): _count(count) for key, count in hop.items()}
    if len(given) != len(g.etypes):
        raise Error(f"a dict in `fanouts` needs every edge type: {g.canonical_etypes}")
    return [given[index] for index in range(len(given))]
