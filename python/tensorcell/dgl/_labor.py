"""DGL's layer-neighbour sampler."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._arguments import as_flag, whole
from .._errors import Error
from .._plugin import Limits
from .._policy import Policy
from .._torch import COLUMN_PREFIX
from ._sampler import NeighborSampler


class LaborSampler(NeighborSampler):
    """`dgl.dataloading.LaborSampler`, with its arguments and its blocks, on the standard sampler "labor".

    With `prob` or `importance_sampling`, blocks have the edge feature "edge_weights". `batch_dependency` must be 1.
    """

    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        importance_sampling: int = 0,
        layer_dependency: bool = False,
        batch_dependency: int = 1,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        *,
        limits: Limits | None = None,
    ) -> None:
        if batch_dependency != 1:
            raise Error(f"`batch_dependency` must be 1, not {batch_dependency!r}: each batch has its own variates")
        self.importance_sampling = importance_sampling
        self.layer_dependency = layer_dependency
        self._generator: np.random.Generator | None = None
        prefetch = (prefetch_node_feats, prefetch_labels, prefetch_edge_feats)
        super().__init__(fanouts, edge_dir, prob, None, False, *prefetch, output_device, policy="labor", limits=limits)

    def set_seed(self, random_seed: int | None = None) -> None:
        """Samplers that get the same number here use the same variates, batch by batch, whatever their seed nodes.

        Without a number, it moves on to the next batch's variates.
        """
        if random_seed is not None:
            self._generator = np.random.default_rng(whole(random_seed, "`random_seed`", 0, 2**64 - 1))
        elif self._generator is not None:
            self._random_seed(None)

    def _random_seed(self, seeds: Any) -> int:
        return super()._random_seed(seeds) if self._generator is None else int(self._generator.integers(2**63))

    def _own_options(self, declared: Policy, options: dict[str, Any]) -> dict[str, Any]:
        if rounds := whole(self.importance_sampling, "`importance_sampling`", -(2**31)):
            options = declared.with_option(options, "importance_sampling", max(rounds, -1), "importance_sampling")
        if as_flag(self.layer_dependency, "layer_dependency"):
            options = declared.with_option(options, "layer_dependency", True, "layer_dependency")
        return options

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> tuple[Any, Any, list[Any]]:
        """The input nodes, the output nodes and the blocks."""
        result = super().sample_blocks(g, seed_nodes, exclude_eids)
        if self.prob is not None or self.importance_sampling:
            for block in result[2]:
                for key, frame in zip(block.canonical_etypes, block._edge_frames, strict=True):
                    frame["edge_weights"] = self._edge_weights(frame, block.edges(etype=key)[1])
        return result

    def _edge_weights(self, frame: Any, targets: Any) -> Any:
        """Each edge's weight over its probability, scaled so that the mean over a node's sampled edges is 1."""
        weights = frame.get(COLUMN_PREFIX + "weight")
        if weights is None:
            # The sampler was shown no list of this edge type.
            weights = torch.ones(len(targets), device=targets.device)
        if self.prob in frame:
            weights = weights * frame[self.prob].detach().reshape(-1)
        scales = torch.bincount(targets) / torch.bincount(targets, weights)
        return weights * scales.to(weights.dtype).index_select(0, targets)
