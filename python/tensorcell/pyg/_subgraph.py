"""A sampled subgraph as tensors, between the host's batch and the output of a PyG sampler."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from .._batch import Batch
from .._errors import Error
from .._torch import COLUMN_PREFIX
from ._ids import EDGE, NODE

NO_IDS = torch.empty(0, dtype=torch.int64)
NO_EDGES = torch.empty((2, 0), dtype=torch.int64)


@dataclass(slots=True)
class Subgraph:
    """Each field is a dict by node type or by edge type, for a `Data` too."""

    node: dict[Any, Any]
    ends: dict[Any, Any]
    """Local ids, as [2, edges]."""
    edge: dict[Any, Any]
    """`None` for a type whose edges have lost their ids."""
    batch: dict[Any, Any] | None
    num_sampled_nodes: dict[Any, Any] | None
    num_sampled_edges: dict[Any, Any] | None
    node_columns: dict[Any, dict[str, Any]]
    edge_columns: dict[Any, dict[str, Any]]
    fetched: dict[Any, dict[str, Any]] | None = None
    """Its rows of a feature store's tensors, if they were fetched ahead."""

    @classmethod
    def from_batch(cls, batch: Batch, subgraph_type: str, plain: bool) -> Self:
        by_hop = subgraph_type == "directional"
        subgraph = cls(
            _tensors(batch.node),
            _tensors(batch.edge_index),
            _tensors(batch.edge),
            None if batch.batch is None else _tensors(batch.batch),
            batch.num_sampled_nodes if by_hop else None,
            batch.num_sampled_edges if by_hop else None,
            {key: _tensors(named) for key, named in batch.node_columns.items() if named},
            {key: _tensors(named) for key, named in batch.columns.items() if named},
        )
        if subgraph_type != "bidirectional":
            return subgraph
        if subgraph.edge_columns:
            raise Error("`subgraph_type` cannot be 'bidirectional' with a `policy` that gives a value for each edge")
        # PyG knows which edge types are each other's reverse, and which edges keep an id.
        return cls.from_output(subgraph.to_output(plain, None).to_bidirectional())

    def describe_nodes(self, key: str, target: Any) -> None:
        """Gives a batch's store of one node type what the sampler knows about its nodes."""
        if "n_id" not in target:
            target["n_id"] = self.node.get(key, NO_IDS)
        target["batch"] = self.batch and self.batch.get(key)
        target["num_sampled_nodes"] = self.num_sampled_nodes and self.num_sampled_nodes.get(key)
        for name, column in self.node_columns.get(key, {}).items():
            target[COLUMN_PREFIX + name] = column

    def describe_edges(self, key: Any, target: Any) -> None:
        """The same for one edge type, apart from the edges' ends."""
        if "e_id" not in target:
            target["e_id"] = self.edge.get(key, NO_IDS)
        target["num_sampled_edges"] = self.num_sampled_edges and self.num_sampled_edges.get(key)
        for name, column in self.edge_columns.get(key, {}).items():
            target[COLUMN_PREFIX + name] = column

    def reordered(self, key: Any, order: Any) -> Self:
        """The edges of one type alone, permuted. They keep their counts by hop only if the hops stay apart."""
        ids = self.edge.get(key, NO_IDS)
        hops = self.num_sampled_edges and self.num_sampled_edges.get(key)
        return replace(
            self,
            ends={key: self.ends.get(key, NO_EDGES)[:, order]},
            edge={key: None if ids is None else ids[order]},
            num_sampled_edges={key: hops} if hops and _keeps_hops(order, hops) else None,
            edge_columns={key: {name: column[order] for name, column in self.edge_columns.get(key, {}).items()}},
        )

    def to_output(self, plain: bool, metadata: Any) -> Any:
        """The policy's columns come along as `node_columns` and `edge_columns`."""
        nodes = {"node": self.node, "batch": self.batch, "num_sampled_nodes": self.num_sampled_nodes}
        edges = {"edge": self.edge, "num_sampled_edges": self.num_sampled_edges}
        edges["row"] = {key: ends[0] for key, ends in self.ends.items()}
        edges["col"] = {key: ends[1] for key, ends in self.ends.items()}
        if not plain:
            out = HeteroSamplerOutput(**nodes, **edges, metadata=metadata)
            out.node_columns = self.node_columns
            out.edge_columns = self.edge_columns
            return out
        fields = {name: by_type and by_type[NODE] for name, by_type in nodes.items()}
        fields |= {name: by_type and by_type[EDGE] for name, by_type in edges.items()}
        out = SamplerOutput(**fields, metadata=metadata)
        out.node_columns = self.node_columns.get(NODE, {})
        out.edge_columns = self.edge_columns.get(EDGE, {})
        return out

    @classmethod
    def from_output(cls, out: Any) -> Self:
        if not isinstance(out, SamplerOutput | HeteroSamplerOutput):
            raise Error(f"`transform_sampler_output` must return a sampler's output, not {type(out).__name__}")

        def by_type(name: str, only: Any) -> Any:
            value = getattr(out, name, None)
            return {only: value} if isinstance(out, SamplerOutput) and value is not None else value

        columns = by_type("col", EDGE)
        ends = {key: torch.stack([rows, columns[key]]) for key, rows in by_type("row", EDGE).items()}
        subgraph = cls(
            by_type("node", NODE),
            ends,
            by_type("edge", EDGE) or dict.fromkeys(ends),
            by_type("batch", NODE),
            by_type("num_sampled_nodes", NODE),
            by_type("num_sampled_edges", EDGE),
            by_type("node_columns", NODE) or {},
            by_type("edge_columns", EDGE) or {},
        )
        for side, ids in (("node_columns", subgraph.node), ("edge_columns", ends)):
            for key, named in getattr(subgraph, side).items():
                if any(len(values) != ids[key].shape[-1] for values in named.values()):
                    raise Error(f"`transform_sampler_output` changed the subgraph, but not its `{side}`")
        return subgraph


def _tensors(arrays: dict[Any, Any]) -> dict[Any, Any]:
    return {key: None if array is None else torch.from_numpy(array) for key, array in arrays.items()}


def _keeps_hops(order: Any, counts: list[int]) -> bool:
    """Whether a permutation leaves each edge among those of its hop."""
    hops = np.repeat(np.arange(len(counts)), counts)
    return len(hops) == len(order) and np.array_equal(hops[order.numpy()], hops)
