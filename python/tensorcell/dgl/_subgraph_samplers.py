"""DGL's samplers that return an induced subgraph."""

from collections.abc import Sequence
from typing import Any

import dgl
import numpy as np
import torch
from dgl.dataloading import set_edge_lazy_features, set_node_lazy_features

from .._arguments import whole
from .._batch import Batch
from .._errors import Error
from .._functions import Function
from .._plugin import Limits, Offer
from .._policy import Policy
from ._adapter import Adapter, Bound
from ._arguments import as_arrays
from ._blocks import make_subgraph


class _SubgraphSampler(Adapter, dgl.dataloading.Sampler):
    _induced = True

    def _finish(self, subgraph: Any, edge_features: Any, gathered: dict[tuple[str, str], Any]) -> Any:
        """Leaves to DGL's loader only those features to prefetch that the host has not gathered."""
        if self.output_device is not None:
            subgraph = subgraph.to(self.output_device)
        set_node_lazy_features(subgraph, self._prefetched() or None)
        set_edge_lazy_features(subgraph, edge_features or None)
        for (node_type, name), rows in gathered.items():
            subgraph.nodes[node_type].data[name] = rows.to(subgraph.device)
        return subgraph

    def _subgraph(self, g: Any, bound: Bound, batch: Batch, edge_features: Any) -> Any:
        return self._finish(make_subgraph(g, bound.source, batch), edge_features, bound.gathered(batch))


class ShaDowKHopSampler(_SubgraphSampler):
    """`dgl.dataloading.ShaDowKHopSampler`, with its arguments: the subgraph that the sampled nodes induce, seeds first.

    `policy` chooses the nodes, and further keywords are its options. If it has no hops, `fanouts` must be `None`.
    """

    def __init__(
        self,
        fanouts: Sequence[Any] | None,
        replace: bool = False,
        prob: str | None = None,
        prefetch_node_feats: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        *,
        policy: str | Offer | Function = "shadow",
        **options: Any,
    ) -> None:
        self.fanouts = fanouts
        self.replace = replace
        self.prob = prob
        self.prefetch_node_feats = prefetch_node_feats
        self.prefetch_edge_feats = prefetch_edge_feats
        self.output_device = output_device
        self._choose(policy, options)

    def sample(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> tuple[Any, Any, Any]:
        """The input nodes, the output nodes and the subgraph."""
        bound, batch = self._sample(g, seed_nodes, exclude_eids)
        subgraph = self._subgraph(g, bound, batch, self.prefetch_edge_feats)
        return subgraph.ndata[dgl.NID], seed_nodes, subgraph


class SAINTSampler(_SubgraphSampler):
    """`dgl.dataloading.SAINTSampler`, with its arguments, on the standard sampler "saint". `cache` has no effect.

    `budget` counts the nodes or edges to draw. In the mode "walk" it is the number of walks and their length.
    """

    def __init__(
        self,
        mode: str,
        budget: int | Sequence[int],
        cache: bool = True,
        prefetch_ndata: Any = None,
        prefetch_edata: Any = None,
        output_device: Any = "cpu",
        *,
        limits: Limits | None = None,
    ) -> None:
        self.mode = mode
        self.budget = budget
        self.cache = cache
        self.prefetch_ndata = prefetch_ndata or []
        self.prefetch_edata = prefetch_edata or []
        self.output_device = output_device
        self._choose("saint", {"limits": limits})

    def _prefetched(self) -> Any:
        return self.prefetch_ndata

    def _own_options(self, declared: Policy, options: dict[str, Any]) -> dict[str, Any]:
        if self.mode not in ("node", "edge", "walk"):
            raise Error(f"`mode` must be 'node', 'edge' or 'walk', not {self.mode!r}")
        options = {"norms": False} | options | {"mode": self.mode, "redraw": True}
        if self.mode != "walk":
            return options | {"budget": whole(self.budget, "`budget`", 1)}
        if not isinstance(self.budget, Sequence) or len(self.budget) != 2:
            raise Error(
                f"in the mode 'walk', `budget` must be the number of walks and their length, not {self.budget!r}"
            )
        walks = whole(self.budget[0], "the number of walks in `budget`", 1)
        return options | {"budget": walks, "length": whole(self.budget[1], "the length in `budget`")}

    def sample(self, g: Any, indices: Any) -> Any:
        """A random subgraph. The loader's `indices` only count the batches."""
        if isinstance(g, dgl.DGLGraph) and not g.is_homogeneous:
            raise Error("SAINTSampler needs a graph with one type of nodes and one of edges")
        bound = self._bind(g)
        seed = self._random_seed(as_arrays(indices))
        if self.mode != "node" or not len(sinks := bound.source.sinks):
            return self._subgraph(g, bound, bound.sampler.sample([], seed=seed), self.prefetch_edata)

        if self._options.get("norms"):
            raise Error("in the mode 'node', `norms` needs every node to have an out-edge; add self-loops")
        # DGL draws a node without out-edges as if it had one. "saint" never draws it, so it goes in as a seed.
        generator = np.random.default_rng(seed)
        budget = whole(self.budget, "`budget`", 1)
        draws = generator.binomial(budget, len(sinks) / (len(sinks) + g.num_edges()))
        seeds = np.unique(sinks[generator.integers(len(sinks), size=draws)])
        if draws == budget:
            return self._finish(g.subgraph(torch.from_numpy(seeds).to(g.idtype)), self.prefetch_edata, {})
        batch = bound.sampler.sample(seeds, seed=seed, budget=budget - draws)
        return self._subgraph(g, bound, batch, self.prefetch_edata)
