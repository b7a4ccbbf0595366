"""DGL's neighbour samplers, which return blocks."""

from collections.abc import Sequence
from typing import Any

import dgl

from .._arguments import whole
from .._errors import Error
from .._functions import Function
from .._plugin import Offer
from ._adapter import Adapter
from ._blocks import make_blocks

# Gathered rows are stored on their block, since a subclass may come between `sample_blocks` and its caller.
_GATHERED = "_tensorcell_gathered"


class NeighborSampler(Adapter, dgl.dataloading.BlockSampler):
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
        if edge_dir not in ("in", "out"):
            raise Error(f"`edge_dir` must be 'in' or 'out', not {edge_dir!r}")
        if prob is not None and mask is not None:
            raise Error("`prob` and `mask` cannot be given together; multiply them into one feature")
        if policy is not None and sampler is not None:
            raise Error("`sampler` is the earlier spelling of `policy`; give only `policy`")
        self.fanouts = fanouts
        self.edge_dir = edge_dir
        self.prob = prob if mask is None else mask
        self.replace = replace
        if mask is not None:
            self._names = {**self._names, "weight": "mask"}
        argument, given = ("policy", policy) if sampler is None else ("sampler", sampler)
        self._choose("neighbor" if given is None else given, options, argument)

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> tuple[Any, Any, list[Any]]:
        """The input nodes, the output nodes and the blocks."""
        bound, batch = self._sample(g, seed_nodes, exclude_eids)
        blocks = make_blocks(g, bound.source, batch, len(self.fanouts))
        if self.output_device is not None:
            blocks = [block.to(self.output_device) for block in blocks]
        if bound.features:
            setattr(blocks[0], _GATHERED, bound.gathered(batch))
        return blocks[0].srcdata[dgl.NID], seed_nodes, blocks

    def assign_lazy_features(self, result: Any) -> Any:
        """Leaves to DGL's loader only those features to prefetch that the host has not gathered."""
        if not (self.prefetch_node_feats or self.prefetch_labels or self.prefetch_edge_feats):
            return result
        result = super().assign_lazy_features(result)
        block = result[2][0]
        for (node_type, name), rows in vars(block).pop(_GATHERED, {}).items():
            block.srcnodes[node_type].data[name] = rows.to(block.device)
        return result


MultiLayerNeighborSampler = NeighborSampler


class MultiLayerFullNeighborSampler(NeighborSampler):
    """`dgl.dataloading.MultiLayerFullNeighborSampler`: every neighbour. The keywords are `NeighborSampler`'s."""

    def __init__(self, num_layers: int, **kwargs: Any) -> None:
        super().__init__([-1] * whole(num_layers, "`num_layers`", 1), **kwargs)
