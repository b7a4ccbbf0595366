"""PyG's `MetaPath2Vec`, with walks from the host."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, cycle, islice, pairwise
from typing import Any

import numpy as np
import torch
from torch_geometric.nn import models as pyg

from .._arguments import as_items, as_mapping, whole
from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._graph_types import EdgeType
from .._plugin import Offer
from ._ids import as_pairs
from ._walks import WalkModel


class MetaPath2Vec(WalkModel, pyg.MetaPath2Vec):
    """`torch_geometric.nn.MetaPath2Vec`, with its arguments, its parameters and its loader's batches.

    Args:
        edge_index_dict: May also be a `tensorcell.Graph` with types.
        policy: A sampler of tables that has the option `length`, and cycles through its edge types.
        options: The policy's own, and `weight`, `columns` and `limits` as for `tensorcell.Sampler`.
    """

    _SAMPLING_METHODS = ("_sample", "_pos_sample", "_neg_sample")

    def __init__(
        self,
        edge_index_dict: Any,
        embedding_dim: int,
        metapath: Sequence[EdgeType],
        walk_length: int,
        context_size: int,
        walks_per_node: int = 1,
        num_negative_samples: int = 1,
        num_nodes_dict: Mapping[str, int] | None = None,
        sparse: bool = False,
        *,
        policy: str | Offer | Function = "walk",
        **options: Any,
    ) -> None:
        torch.nn.Module.__init__(self)
        self.walk_length = whole(walk_length, "`walk_length`")
        given = edge_index_dict
        known = given.edge_types if isinstance(given, Graph) else list(as_mapping(given, "`edge_index_dict`"))
        self.metapath = _checked_metapath(metapath, known, self.walk_length)
        graph = _as_graph(given, self.metapath, num_nodes_dict)
        self.num_nodes_dict = {key: graph.num_nodes(key) for key in graph.node_types}

        # The embeddings are laid out as PyG's are, so that each can load the other's `state_dict`.
        types = sorted({key for step in self.metapath for key in step[::2]})
        bounds = list(accumulate((self.num_nodes_dict[key] for key in types), initial=0))
        self.start = dict(zip(types, bounds, strict=False))
        self.end = dict(zip(types, bounds[1:], strict=True))
        self.dummy_idx = bounds[-1]
        self.offset = torch.from_numpy(self._offsets())
        self._initialize(
            graph,
            policy,
            options,
            self.dummy_idx + 1,
            sparse,
            embedding_dim=embedding_dim,
            context_size=context_size,
            walks_per_node=walks_per_node,
            num_negative_samples=num_negative_samples,
        )

    def _pos_sample(self, batch: Any) -> Any:
        return self._sample_positive(batch)

    def _neg_sample(self, batch: Any) -> Any:
        return self._sample_negative(batch)

    def _settings(self) -> dict[str, Any]:
        return {"edge_types": list(self.metapath)}

    def _ranges(self) -> list[range]:
        types = [self.metapath[0][0], *(step[2] for step in self.metapath)]
        return [range(self.start[key], self.end[key]) for key in types]

    def _offsets(self) -> Array:
        """For each place in a walk, the first embedding of its node type."""
        first, *reached = (each.start for each in self._ranges())
        return np.array([first, *islice(cycle(reached), self.walk_length)], np.int64)

    def _embedding_ids(self, walks: Array) -> Array:
        """As in PyG, a walk goes from a dead end to an embedding that stands for no node."""
        ended = walks < 0
        walks += self._offsets()
        np.putmask(walks, ended, self.dummy_idx)
        return walks


def _checked_metapath(given: Any, known: list[EdgeType], length: int) -> list[EdgeType]:
    steps = as_items(given, "`metapath`", "a list of edge types")
    metapath: list[Any] = [tuple(step) if isinstance(step, list) else step for step in steps]
    if not metapath:
        raise Error("`metapath` needs at least one edge type")
    for step in metapath:
        if step not in known or not isinstance(step, tuple) or len(step) != 3:
            raise Error(f"`metapath` has {step!r}, but the edge types (source, name, target) are {known}")
    for before, after in pairwise(metapath):
        if before[2] != after[0]:
            raise Error(f"in `metapath`, {before} does not end at the node type where {after} starts")
    if length > len(metapath) and metapath[0][0] != metapath[-1][2]:
        raise Error(f"`walk_length` is {length}, but `metapath` has {len(metapath)} steps and is not a cycle")
    return metapath


def _as_graph(edges: Any, metapath: list[EdgeType], counts: Mapping[str, int] | None) -> Graph:
    """Edge types outside the metapath count only towards the numbers of nodes."""
    if isinstance(edges, Graph):
        for key, count in as_mapping(counts, "`num_nodes_dict`").items():
            if count != edges.num_nodes(key):
                raise Error(f"`num_nodes_dict` has {count} of {key!r}, but the graph has {edges.num_nodes(key)}")
        return edges
    pairs = {key: as_pairs(ends, f"edge_index_dict[{key}]") for key, ends in edges.items()}
    if counts is None:
        counts = {}
        for key, ends in pairs.items():
            for node_type, ids in zip(key[::2], ends, strict=True):
                counts[node_type] = max(counts.get(node_type, 0), int(ids.max(initial=-1)) + 1)
    if missing := [key for step in metapath for key in step[::2] if key not in as_mapping(counts, "`num_nodes_dict`")]:
        raise Error(f"`num_nodes_dict` lacks the node type {missing[0]!r}")
    return Graph.from_typed_edges({step: pairs[step] for step in metapath}, counts)
