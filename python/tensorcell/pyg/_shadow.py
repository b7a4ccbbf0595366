"""A small subgraph around each node, as in ShaDow-GNN."""

from collections.abc import Callable
from typing import Any

import torch
from torch_geometric.data import Batch

from .._arguments import whole
from .._functions import Function
from .._plugin import Offer
from ._ids import NODE
from ._nodes import node_inputs
from ._preset import PresetLoader


class ShaDowKHopSampler(PresetLoader):
    """`torch_geometric.loader.ShaDowKHopSampler`, with its arguments and its batches. See also `NeighborLoader`.

    For a `policy` without hops, `depth` and `num_neighbors` are `None`.
    """

    def __init__(
        self,
        data: Any,
        depth: int | None,
        num_neighbors: int | None,
        node_idx: Any = None,
        replace: bool = False,
        *,
        policy: str | Offer | Function = "shadow",
        transform: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._check_plain(data)
        fanout = _fanout(depth, num_neighbors)
        roots = torch.from_numpy(node_inputs(data, node_idx, "node_idx")[1])
        sampling = {
            "num_neighbors": fanout,
            "replace": replace,
            "disjoint": True,
            "sort_by_seed": True,
            "policy": policy,
        }
        self._construct(data, roots, sampling, transform, kwargs)
        self.__dict__.update(depth=depth, num_neighbors=num_neighbors, replace=replace, node_idx=roots, policy=policy)

    @property
    def num_neighbors(self) -> Any:
        """For each node at each hop."""
        return self.__dict__["num_neighbors"]

    @num_neighbors.setter
    def num_neighbors(self, value: Any) -> None:
        self._sampler.num_neighbors = _fanout(self.depth, value)
        self.__dict__["num_neighbors"] = value

    def __setattr__(self, name: str, value: Any) -> None:
        # As in PyG, the arguments can be changed later.
        if name == "depth":
            self._sampler.num_neighbors = _fanout(value, self.num_neighbors)
        elif name == "replace":
            self._sampler.replace = value
        super().__setattr__(name, value)

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        out["ptr"] = torch.searchsorted(out["batch"], torch.arange(len(metadata[0]) + 1))
        out["root_n_id"] = out["ptr"][:-1].clone()
        if "y" in out and self._backend.node_attribute(NODE, "y") is not None:
            out["y"] = out["y"][out["root_n_id"]]

    def _complete(self, out: Any) -> Any:
        return Batch(**out.to_dict())


def _fanout(depth: Any, count: Any) -> list[int] | None:
    if depth is None and count is None:
        return None
    return [whole(count, "`num_neighbors`", -1, 2**32 - 1)] * whole(depth, "`depth`", 0, 2**16)
