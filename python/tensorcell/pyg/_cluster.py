"""Unions of a graph's parts, as in Cluster-GCN."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch_geometric.loader import ClusterData

from .._arguments import as_names
from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._plugin import Offer
from .._torch import numbers
from ._backend import Backend
from ._backends import backend
from ._ids import NODE
from ._preset import SubgraphLoader, rebuilt_loader
from ._seeds import NodeSeeds
from ._setup import Setup

# The attribute that holds the parts of a `ClusterData`. Batches do not have it.
_PART = "tensorcell_part"


class ClusterLoader(SubgraphLoader):
    """`torch_geometric.loader.ClusterLoader`, with its arguments and its batches. See also `NeighborLoader`.

    Args:
        cluster_data: PyG's `ClusterData`, or with `parts` a `Data` or a `tensorcell.Graph`.
        parts: The name of the node attribute that has each node's part, as an integer. The loader's inputs are its
            distinct values, in ascending order.
        policy: It gets one node of each of the batch's parts as seeds, and may read the attribute.
    """

    input_data: Any
    parts: str | None = None
    _counted: object = None
    """The version of the attribute `parts` that the inputs were found in."""

    def __init__(
        self,
        cluster_data: Any,
        *,
        parts: str | None = None,
        policy: str | Offer | Function = "cluster",
        transform: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        rebuilt = rebuilt_loader(kwargs)
        if isinstance(rebuilt, ClusterLoader):
            data, members, self._seeded = rebuilt.data, rebuilt.input_nodes, rebuilt._seeded
        elif isinstance(cluster_data, ClusterData):
            if parts is not None:
                raise Error("a ClusterData has its own parts; leave out `parts`")
            data = _as_data(cluster_data)
            bounds = numbers(cluster_data.partition.partptr)
            # METIS may leave a part empty.
            self._seeded = np.diff(bounds) > 0
            members = np.where(self._seeded, bounds[:-1], 0)
        else:
            self._check_plain(cluster_data)
            data = cluster_data
            members = _first_members(backend(data), parts)
            self._seeded = np.ones(len(members), bool)
        columns = [parts or _PART, *as_names(kwargs.pop("columns", ()), "columns")]
        self._construct(data, members, {"policy": policy, "columns": columns}, transform, kwargs)
        self.cluster_data = cluster_data
        self.parts = parts
        self.policy = policy
        if parts is not None and rebuilt is None:
            self._counted = self._sampler._prepare().source.version(NODE, parts)

    def _begin_epoch(self) -> None:
        super()._begin_epoch()
        self._follow_parts(self._sampler._prepare(), may_resize=True)

    def _seeds(self, setup: Setup) -> NodeSeeds:
        self._follow_parts(setup, may_resize=False)
        return super()._seeds(setup)

    def _follow_parts(self, setup: Setup, may_resize: bool) -> None:
        """Finds a node of each part again, if the attribute has changed."""
        if self.parts is None or (version := setup.source.version(NODE, self.parts)) is self._counted:
            return
        members = _first_members(setup.source.backend, self.parts)
        if len(members) != len(self.dataset):
            if not (may_resize and self._orders_its_inputs):
                problem = f"`parts` {self.parts!r} now has {len(members)} parts, but the batches were planned"
                raise Error(f"{problem} for {len(self.dataset)}; make a new loader")
            self._resize(len(members))
        self.input_nodes = members
        self.input_data = replace(self.input_data, input_id=None, node=torch.from_numpy(members))
        self._seeded = np.ones(len(members), bool)
        self._counted = version

    @property
    def _orders_its_inputs(self) -> bool:
        """Whether nothing of the caller's, and no other rank, depends on the number of inputs."""
        indices = getattr(self.batch_sampler, "sampler", None)
        is_default = getattr(indices, "data_source", None) is self.dataset
        return is_default and self._shard is None and self.input_data.time is None

    def _resize(self, count: int) -> None:
        batches = copy.copy(self.batch_sampler)
        indices = batches.sampler = copy.copy(batches.sampler)
        indices.data_source = range(count)
        # PyTorch refuses to have these assigned.
        self.__dict__.update(dataset=indices.data_source, sampler=indices, batch_sampler=batches)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_counted": None}

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        super()._label(out, metadata)
        del out[_PART]


def _first_members(graph: Backend, name: Any) -> Array:
    if not isinstance(name, str):
        raise Error("give a ClusterData, or as `parts` the name of the node attribute that has each node's part")
    graph.check_shows_column("parts", name)
    if (column := graph.node_attribute(NODE, name)) is None:
        raise Error(f"`parts` names {name!r}, but the data has no such node attribute")
    values = numbers(column)
    if values.dtype.kind not in "iu" or values.shape != (graph.node_counts[NODE],):
        raise Error(f"`parts` {name!r} must have one integer for each node, not {values.dtype}{list(values.shape)}")
    return np.unique(values, return_index=True)[1]


def _as_data(clusters: Any) -> Any:
    """The graph in the order of its parts, with the attributes that PyG has put in that order."""
    partition = clusters.partition
    data = copy.copy(clusters.data)
    ends = [torch.repeat_interleave(partition.indptr.diff()), partition.index]
    data.edge_index = torch.stack(ends if partition.sparse_format == "csr" else ends[::-1])
    data[_PART] = torch.repeat_interleave(partition.partptr.diff())
    if not any(name in data for name in ("x", "num_nodes")):
        data.num_nodes = len(partition.node_perm)
    # So the batches have the ids of the graph that was partitioned.
    for name, ids in (("n_id", partition.node_perm), ("e_id", partition.edge_perm)):
        if name not in data:
            data[name] = ids
    return data
