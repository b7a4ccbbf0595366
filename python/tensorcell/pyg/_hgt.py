"""A fixed number of nodes of each type in each layer, as for the Heterogeneous Graph Transformer."""

from collections.abc import Callable, Mapping
from typing import Any

from torch_geometric import loader as pyg

from .._errors import Error
from .._functions import Function
from .._plugin import Offer
from .._sampler import as_fanout
from ._backends import backend
from ._preset import PresetLoader


class HGTLoader(PresetLoader, pyg.HGTLoader):
    """`torch_geometric.loader.HGTLoader`, with its arguments and its batches. See also `NeighborLoader`."""

    def __init__(
        self,
        data: Any,
        num_samples: Any,
        input_nodes: Any,
        is_sorted: bool = False,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        filter_per_worker: bool | None = None,
        *,
        policy: str | Offer | Function = "hgt",
        **kwargs: Any,
    ) -> None:
        self._construct(
            data,
            input_nodes,
            {"num_neighbors": _fanout(data, num_samples), "policy": policy},
            transform,
            kwargs,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
        )
        self.num_samples = num_samples
        self.policy = policy


def _fanout(data: Any, sizes: Any) -> Any:
    """The sampler takes the layers' sizes by edge type, as those of the type's sources."""
    if not isinstance(sizes, Mapping):
        return as_fanout(sizes, "`num_samples`")
    graph = backend(data)
    if graph.plain:
        raise Error("`num_samples` must be a list, since the data has no node types")
    sizes = {key: as_fanout(each, "`num_samples`") for key, each in sizes.items()}
    if unknown := [key for key in sizes if key not in graph.node_counts]:
        raise Error(f"`num_samples` has {unknown[0]!r}, but the node types are {list(graph.node_counts)}")
    if missing := [key[0] for key in graph.edge_types if key[0] not in sizes]:
        raise Error(f"`num_samples` lacks the node type {missing[0]!r}")
    if len({len(each) for each in sizes.values()}) > 1:
        raise Error("`num_samples` must have as many layers for each node type")
    return {key: sizes[key[0]] for key in graph.edge_types}
