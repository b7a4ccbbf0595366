"""The base of the loaders that are a `NeighborLoader` with a particular sampler."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from .._arrays import Array
from .._batch import Batch
from .._errors import Error
from .._policy import Policy
from .._request import Request
from ._backends import backend
from ._epochs import DATA_LOADER_KEYWORDS
from ._ids import EDGE, NODE
from ._nodes import NeighborLoader
from ._seeds import NodeSeeds
from ._setup import Setup

# Arguments of `NeighborLoader` that would change what kind of batch this is.
_DECIDED = {"num_neighbors", "input_nodes", "subgraph_type", "directed", "disjoint", "neighbor_sampler"}
_DECIDED |= {"sort_by_seed"}


class PresetLoader(NeighborLoader):
    """Its batches have every edge among their nodes, and no counts by hop."""

    def _construct(
        self,
        data: Any,
        input_nodes: Any,
        sampling: dict[str, Any],
        transform: Callable[[Any], Any] | None,
        keywords: dict[str, Any],
        **more: Any,
    ) -> None:
        """`sampling` has the sampler's arguments that the subclass derives from its own, and `keywords` the rest."""
        for name in sorted(keywords.keys() & (_DECIDED | sampling.keys())):
            raise Error(f"{type(self).__name__} does not take `{name}`; leave it out")
        if (declared := Policy.find(sampling["policy"], tables=True)).kind == "table":
            problem = f"`policy` is {declared.name!r}, which gives a table of nodes"
            raise Error(f"{problem}, but {type(self).__name__} needs a subgraph; give it to NeighborLoader")
        sampling = {"num_neighbors": None, "subgraph_type": "induced"} | sampling
        # Lightning does not pass the options of the policy.
        if (rebuilt := rebuilt_loader(keywords)) is not None:
            sampling = {"num_neighbors": None, "neighbor_sampler": rebuilt._sampler}
            keywords = {name: it for name, it in keywords.items() if name in {*DATA_LOADER_KEYWORDS, "distributed"}}
        super().__init__(data, input_nodes=input_nodes, transform=transform, **sampling, **keywords, **more)

    def _check_plain(self, data: Any) -> None:
        if not backend(data).plain:
            raise Error(f"{type(self).__name__} needs `data` with one type of nodes and edges, such as a Data")


def rebuilt_loader(keywords: dict[str, Any]) -> Any:
    """The loader that Lightning is building again, if these keywords have its `collate_fn`, or else `None`."""
    loader = getattr(keywords.get("collate_fn"), "__self__", None)
    return loader if isinstance(loader, PresetLoader) else None


class SubgraphLoader(PresetLoader):
    """Its inputs are not nodes but steps or parts, and its batches do not mark their seeds."""

    _seeded: Array
    """For each input, whether its entry in `input_nodes` is a seed."""

    def _seeds(self, setup: Setup) -> NodeSeeds:
        return _SomeSeeds(self.input_data, self._seeded)

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        # The data may be a `Batch` of several graphs, whose attribute a `NeighborLoader` would drop.
        if isinstance(self.data, Data) and "batch" in self.data:
            out["batch"] = self.data["batch"][metadata[0]]


class _SomeSeeds(NodeSeeds):
    def __init__(self, inputs: Any, seeded: Array) -> None:
        super().__init__(inputs)
        self._seeded = seeded

    def request(self, index: Array, rng: np.random.Generator) -> Request:
        return super().request(index[self._seeded[index]], rng)

    def metadata(self, batch: Batch) -> tuple[Any, ...]:
        """The ids of the nodes and of the edges, since `n_id` and `e_id` may be attributes of the data's own."""
        return torch.from_numpy(batch.node[NODE]), torch.from_numpy(batch.edge[EDGE])
