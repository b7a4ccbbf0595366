"""Batches around nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as pyg

from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._plugin import Offer
from .._torch import numbers
from ._arguments import choose_sampler, input_times, per_input, records_passed
from ._backend import Backend
from ._backends import backend
from ._ids import NODE, checked_ids
from ._loader import Loader
from ._sampler import NeighborSampler
from ._seeds import NodeSeeds
from ._setup import Setup


class NeighborLoader(Loader, pyg.NeighborLoader):
    """`torch_geometric.loader.NeighborLoader`, with its arguments and its batches.

    `data` may also be a `tensorcell.Graph`, and `input_nodes` the name of a mask among the nodes' attributes.

    `policy` is a standard sampler's name, `plugin["name"]` or a function. Keywords that are not PyTorch's go to
    `NeighborSampler`. `num_workers` counts threads; without it, a function runs on the calling thread, with no
    prefetch. An argument that cannot be honoured raises `tensorcell.Error`.

    With `distributed=True`, or a process group, the ranks of `torch.distributed` share each epoch: every input comes
    once, and all get as many batches. They must be given the same inputs, and begin each epoch together.
    """

    _LINKS = False

    @records_passed
    def __init__(
        self,
        data: Any,
        num_neighbors: Any = None,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: NeighborSampler | None = None,
        directed: bool = True,
        *,
        input_id: Any = None,
        policy: str | Offer | Function = "neighbor",
        distributed: Any = False,
        **kwargs: Any,
    ) -> None:
        arguments = {
            "num_neighbors": num_neighbors,
            "replace": replace,
            "subgraph_type": subgraph_type,
            "directed": directed,
            "disjoint": disjoint,
            "temporal_strategy": temporal_strategy,
            "time_attr": time_attr,
            "weight_attr": weight_attr,
            "policy": policy,
        }
        if named := [name for name in ("exclude_links", "rev_edge_type") if name in kwargs]:
            raise Error(f"`{named[0]}` is for a LinkNeighborLoader; nodes have no links to exclude")
        sampler = choose_sampler(data, neighbor_sampler, arguments, kwargs, self._passed)
        self.data = data
        held = sampler._backend_of(data)
        node_type, nodes, masked = node_inputs(held, input_nodes)
        seeds = torch.from_numpy(nodes)
        base = partial(
            pyg.NodeLoader.__init__,
            self,
            held.stand_in(),
            sampler,
            input_nodes=seeds if held.plain else (node_type, seeds),
            input_time=input_times(input_time, "input_time", len(nodes), sampler),
            input_id=seeds if masked and input_id is None else per_input(input_id, "input_id", len(nodes)),
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker is not False,
        )
        self._initialize(base, kwargs, distributed, [nodes])
        self.input_nodes = input_nodes
        self.input_time = input_time

    @property
    def _sampler(self) -> Any:
        return self.node_sampler

    def _seeds(self, setup: Setup) -> NodeSeeds:
        inputs = self.input_data
        time_attr = self._sampler.time_attr
        if time_attr is None and inputs.time is not None:
            raise Error("`input_time` needs a `time_attr`")
        if time_attr is not None and inputs.time is None and setup.source.node_times(inputs.input_type or NODE) is None:
            raise Error(f"the input nodes have no attribute {time_attr!r}, so they need an `input_time`")
        return NodeSeeds(inputs)

    def _sample(self, inputs: Any) -> Any:
        return self.node_sampler.sample_from_nodes(inputs)

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        node_type = self.input_data.input_type
        store = out._store if node_type is None else out[node_type]
        store["input_id"], store["seed_time"] = metadata[:2]
        store["batch_size"] = len(metadata[0])


def node_inputs(data: Any, given: Any, name: str = "input_nodes") -> tuple[str, Array, bool]:
    """The type of the input nodes, their ids, and whether they came as a mask."""
    held = backend(data)
    nodes = held.node_counts
    if held.plain:
        given = (NODE, given)
    elif isinstance(given, str):
        given = (given, None)
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str) and given[0] in nodes):
        raise Error(f"`{name}` must be a node type or (node type, nodes); the data has {list(nodes)}")
    node_type = given[0]
    count = nodes[node_type]
    if isinstance(given[1], str):
        given = (node_type, _mask(held, node_type, given[1], name))
    ids = np.arange(count) if given[1] is None else numbers(given[1])
    if ids.dtype != bool:
        return node_type, checked_ids(ids, name, count), False
    if ids.size != count:
        raise Error(f"`{name}` is a mask of shape {list(ids.shape)}, but there are {count} nodes")
    return node_type, np.flatnonzero(ids), True


def _mask(data: Backend, node_type: str, attribute: str, name: str) -> Array:
    if (values := data.node_attribute(node_type, attribute)) is None:
        raise Error(f"`{name}` names {attribute!r}, but the nodes have no such attribute")
    mask = numbers(values)
    # A file may hold a mask as numbers.
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise Error(f"`{name}` names {attribute!r}, which is no mask: it has other values than 0 and 1")
    return mask.astype(bool, copy=False)
