"""Turns a sampled batch into GraphBolt's subgraphs, one for each layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from dgl import graphbolt as gb

from .._arrays import Array
from .._batch import Batch
from .._torch import COLUMN_PREFIX


@dataclass(slots=True)
class _Edges:
    """Edges of one type, sorted by the local id of their target, and so in CSC order."""

    row: Array
    col: Array
    values: dict[str, Array]

    def __getitem__(self, rows: Array | slice) -> "_Edges":
        return _Edges(self.row[rows], self.col[rows], {name: each[rows] for name, each in self.values.items()})

    def sorted(self) -> "_Edges":
        return self[np.argsort(self.col, kind="stable")] if (self.col[1:] < self.col[:-1]).any() else self


def make_layers(batch: Batch, layers: int, induced: bool, dtype: Any, indptr_dtype: Any) -> list[Any]:
    """The outermost first. Every layer of an induced batch has all its edges, but the last only those into seeds."""
    typed = isinstance(batch.node, dict)

    def by_type(value: Any) -> Any:
        return value if typed else {None: value}

    def shown(values: dict[Any, Any]) -> Any:
        if not typed:
            return values[None]
        return {key if isinstance(key, str) else gb.etype_tuple_to_str(key): each for key, each in values.items()}

    # For each node type, the destinations of each layer from the seeds outward, and then the outermost's sources.
    nodes = {}
    for key, ids in by_type(batch.node).items():
        counts = by_type(batch.num_sampled_nodes)[key]
        ends = [counts[0], *[len(ids)] * layers] if induced else accumulate(counts)
        tensor = torch.from_numpy(ids).to(dtype)
        nodes[key] = [tensor[:end] for end in ends]

    def hops(key: Any) -> Iterator[_Edges]:
        values = {COLUMN_PREFIX + name: column for name, column in by_type(batch.columns)[key].items()}
        if batch.edge is not None:
            values["original_edge_ids"] = by_type(batch.edge)[key]
        edges = _Edges(by_type(batch.row)[key], by_type(batch.col)[key], values)
        if induced:
            edges = edges.sorted()
            yield edges[: np.searchsorted(edges.col, len(nodes[key and key[2]][0]))]
            yield from [edges] * (layers - 1)
        else:
            counts = by_type(batch.num_sampled_edges)[key]
            yield from (
                edges[end - count : end].sorted() for count, end in zip(counts, accumulate(counts), strict=True)
            )

    by_hop = {key: list(hops(key)) for key in by_type(batch.row)}
    subgraphs = []
    for hop in reversed(range(layers)):
        matrices = {}
        values: dict[str, dict[Any, Any]] = {}
        for key, each in by_hop.items():
            edges = each[hop]
            indptr = _indptr(edges.col, len(nodes[key and key[2]][hop]), indptr_dtype)
            matrices[key] = gb.CSCFormatBase(indptr, torch.from_numpy(edges.row).to(dtype))
            for name, column in edges.values.items():
                values.setdefault(name, {})[key] = torch.from_numpy(column)
        columns = shown({key: each[hop] for key, each in nodes.items()})
        rows = shown({key: each[hop + 1] for key, each in nodes.items()})
        subgraph = gb.SampledSubgraphImpl(shown(matrices), columns, rows)
        for name, tensors in values.items():
            setattr(subgraph, name, shown(tensors))
        subgraphs.append(subgraph)
    return subgraphs


def _indptr(col: Array, size: int, dtype: Any) -> Any:
    return torch._convert_indices_from_coo_to_csr(torch.from_numpy(col), size, out_int32=dtype == torch.int32)
