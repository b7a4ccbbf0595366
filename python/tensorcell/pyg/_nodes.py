"""Batches around nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from .._arrays import Array
from .._batch import Batch, Request
from .._errors import Error
from .._torch import numbers
from ._loader import Loader, beside, checked_ids
from ._source import NODE, stores


class NeighborLoader(Loader):
    """`torch_geometric.loader.NeighborLoader`, with its arguments and its batches.

    `sampler` may be a standard sampler's name or `plugin["name"]`, and further keywords are that sampler's options.
    `num_workers` counts threads. An argument that cannot be honoured raises `tensorcell.Error`.

    With `distributed=True`, or a process group, the ranks of `torch.distributed` share each epoch: every input comes
    once, and all get as many batches. They must be given the same inputs, and begin each epoch together.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: None = None,
        directed: bool = True,
        *,
        input_id: Any = None,
        **kwargs: Any,
    ) -> None:
        self._type, self._seeds, masked = _inputs(data, input_nodes)
        count = len(self._seeds)
        self.input_nodes, self.input_time = input_nodes, beside(input_time, "input_time", count)
        self._ids = (
            torch.from_numpy(self._seeds) if masked and input_id is None else beside(input_id, "input_id", count)
        )
        if input_time is not None and time_attr is None:
            raise Error("`input_time` needs a `time_attr`")
        super().__init__(
            data,
            [self._seeds],
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            directed=directed,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            transform=transform,
            filter_per_worker=filter_per_worker,
            merge_seeds=False,
            keywords=kwargs
            | {"transform_sampler_output": transform_sampler_output, "neighbor_sampler": neighbor_sampler},
        )
        store = stores(data)[0][self._type]
        if time_attr is not None and input_time is None and not (time_attr in store and store.is_node_attr(time_attr)):
            raise Error(f"the input nodes have no attribute {time_attr!r}, so they need an `input_time`")

    def _request(self, index: Array, rng: np.random.Generator) -> Request:
        positions = torch.from_numpy(index)
        times = None if self.input_time is None else self.input_time[positions]
        return Request(
            {self._type: self._seeds[index]},
            seed=int(rng.integers(2**63)),
            seed_time=None if times is None else {self._type: numbers(times)},
            tag=(positions, times),
        )

    def _label(self, out: Any, batch: Batch) -> None:
        store, (positions, times) = stores(out)[0][self._type], batch.tag
        store["input_id"] = positions if self._ids is None else self._ids[positions]
        store["seed_time"] = times
        store["batch_size"] = len(positions)


def _inputs(data: Any, given: Any) -> tuple[str, Array, bool]:
    """The type of the input nodes, their ids, and whether they came as a mask."""
    nodes = stores(data)[0]
    if isinstance(data, Data):
        given = (NODE, given)
    elif isinstance(given, str):
        given = (given, None)
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str) and given[0] in nodes):
        raise Error(f"`input_nodes` must be a node type or (node type, nodes); the data has {list(nodes)}")
    node_type, count = given[0], nodes[given[0]].num_nodes or 0
    ids = np.arange(count) if given[1] is None else numbers(given[1])
    if ids.dtype != bool:
        return node_type, checked_ids(ids, "input_nodes", count), False
    if ids.size != count:
        raise Error(f"`input_nodes` is a mask of shape {list(ids.shape)}, but there are {count} nodes")
    return node_type, np.flatnonzero(ids), True
