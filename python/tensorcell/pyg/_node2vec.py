"""PyG's `Node2Vec`, with walks from the host."""

from typing import Any

import numpy as np
import torch
from torch_geometric.nn import models as pyg
from torch_geometric.utils.num_nodes import maybe_num_nodes

from .._arguments import whole
from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._plugin import Offer
from ._ids import as_pairs, checked_pairs
from ._walks import WalkModel


class Node2Vec(WalkModel, pyg.Node2Vec):
    """`torch_geometric.nn.Node2Vec`, with its arguments, its parameters and its loader's batches.

    Args:
        edge_index: May also be a `tensorcell.Graph` without types.
        policy: A sampler of tables that has the option `length`, and `p` and `q` unless they are 1.
        options: The policy's own, and `weight`, `columns` and `limits` as for `tensorcell.Sampler`.
    """

    _SAMPLING_METHODS = ("sample", "pos_sample", "neg_sample")

    def __init__(
        self,
        edge_index: Any,
        embedding_dim: int,
        walk_length: int,
        context_size: int,
        walks_per_node: int = 1,
        p: float = 1.0,
        q: float = 1.0,
        num_negative_samples: int = 1,
        num_nodes: int | None = None,
        sparse: bool = False,
        *,
        policy: str | Offer | Function = "walk",
        **options: Any,
    ) -> None:
        torch.nn.Module.__init__(self)
        graph = _as_graph(edge_index, None if num_nodes is None else whole(num_nodes, "`num_nodes`"))
        self.num_nodes = graph.num_nodes()
        self.EPS = 1e-15
        # The argument counts nodes, and PyG's attribute counts steps.
        self.walk_length = whole(walk_length, "`walk_length`", 1) - 1
        self.p = p
        self.q = q
        self._initialize(
            graph,
            policy,
            options,
            self.num_nodes,
            sparse,
            embedding_dim=embedding_dim,
            context_size=context_size,
            walks_per_node=walks_per_node,
            num_negative_samples=num_negative_samples,
        )

    def pos_sample(self, batch: Any) -> Any:
        """The windows on walks from these nodes."""
        return self._sample_positive(batch)

    def neg_sample(self, batch: Any) -> Any:
        """The windows on rows that start with these nodes, and go on with random ones."""
        return self._sample_negative(batch)

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in (("p", self.p), ("q", self.q)) if value != 1}

    def _ranges(self) -> list[range]:
        return [range(self.num_nodes)] * 2

    def _embedding_ids(self, walks: Array) -> Array:
        """As in PyG, a walk stays at a dead end."""
        if (ended := np.flatnonzero(walks[:, -1] < 0)).size:
            rows = walks[ended]
            last = rows[np.arange(len(rows)), (rows < 0).argmax(1) - 1]
            walks[ended] = np.where(rows < 0, last[:, None], rows)
        return walks


def _as_graph(edges: Any, num_nodes: int | None) -> Graph:
    if isinstance(edges, Graph):
        if edges.node_types:
            raise Error("`edge_index` is a graph with types; use MetaPath2Vec")
        if num_nodes not in (None, edges.num_nodes()):
            raise Error(f"`num_nodes` is {num_nodes}, but the graph has {edges.num_nodes()} nodes")
        return edges
    pairs = as_pairs(edges, "edge_index")
    if num_nodes is None:
        # An `EdgeIndex` may know its size.
        num_nodes = maybe_num_nodes(edges) if isinstance(edges, torch.Tensor) else int(pairs.max(initial=-1)) + 1
    try:
        return Graph.from_edges(pairs[0], pairs[1], num_nodes)
    except Error:
        # Only now, since it takes another pass over the edges.
        checked_pairs(pairs, "edge_index", (num_nodes, num_nodes))
        raise
