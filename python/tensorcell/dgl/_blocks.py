"""Turns a sampled batch into DGL's blocks, or into a subgraph."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from dgl import heterograph_index, utils
from dgl.heterograph import DGLBlock, DGLGraph

from .._arrays import Array
from .._batch import Batch
from .._torch import COLUMN_PREFIX
from ._source import Source

_ALL = slice(None)


def make_blocks(g: Any, source: Source, batch: Batch, hops: int) -> list[Any]:
    """One for each hop, the outermost first. Nodes come in hop order, so each block's are a prefix of the batch's."""
    nodes = [
        [_ids(source, batch.node[key][:count]) for count in accumulate(batch.num_sampled_nodes[key])]
        for key in source.node_types
    ]
    spans = [list(pairwise(accumulate(batch.num_sampled_edges[key], initial=0))) for key in source.edge_types]
    blocks = []
    for hop in reversed(range(hops)):
        src = [each[hop + 1] for each in nodes]
        dst = [each[hop] for each in nodes]
        parts = [slice(*each[hop]) for each in spans]
        index = _index(source, batch, parts, src, dst)
        node_frames = utils.extract_node_subframes_for_block(g, src, dst)
        edge_frames = _edge_frames(g, source, batch, parts)
        blocks.append(DGLBlock(index, (g.ntypes, g.ntypes), g.etypes, node_frames, edge_frames))
    return blocks


def make_subgraph(g: Any, source: Source, batch: Batch) -> Any:
    """All of the batch's nodes and edges, as `g.subgraph` would give them."""
    nodes = [_ids(source, batch.node[key]) for key in source.node_types]
    parts = [_ALL] * len(source.edge_types)
    node_frames = utils.extract_node_subframes(g, nodes)
    for frame, key in zip(node_frames, source.node_types, strict=True):
        _add_columns(frame, batch.node_columns[key], _ALL)
    index = _index(source, batch, parts, nodes, None)
    return DGLGraph(index, g.ntypes, g.etypes, node_frames, _edge_frames(g, source, batch, parts))


def _ids(source: Source, ids: Array) -> Any:
    return torch.from_numpy(ids).to(source.idtype)


def _index(source: Source, batch: Batch, parts: Sequence[slice], src: list[Any], dst: list[Any] | None) -> Any:
    """The structure of a block, or without `dst` of a graph. DGL's public constructors would scan the edges."""
    relations = [
        heterograph_index.create_unitgraph_from_coo(
            1 if dst is None and start == end else 2,
            len(src[start]),
            len((dst or src)[end]),
            _ids(source, batch.row[key][part]),
            _ids(source, batch.col[key][part]),
            ["coo", "csr", "csc"],
        )
        for key, (start, end), part in zip(source.edge_types, source.ends, parts, strict=True)
    ]
    counts = utils.toindex([len(ids) for ids in src + (dst or [])], "int64")
    metagraph = source.metagraph if dst is None else source.block_metagraph
    return heterograph_index.create_heterograph_from_relations(metagraph, relations, counts)


def _edge_frames(g: Any, source: Source, batch: Batch, parts: Sequence[slice]) -> Any:
    by_type = list(zip(source.edge_types, parts, strict=True))
    frames = utils.extract_edge_subframes(g, [_ids(source, batch.edge[key][part]) for key, part in by_type])
    for frame, (key, part) in zip(frames, by_type, strict=True):
        _add_columns(frame, batch.columns[key], part)
    return frames


def _add_columns(frame: Any, columns: Mapping[str, Array], part: slice) -> None:
    for name, column in columns.items():
        frame[COLUMN_PREFIX + name] = torch.from_numpy(column[part])
