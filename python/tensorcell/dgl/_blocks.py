"""Turns a sampled batch into DGL's blocks."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from dgl import heterograph_index, utils
from dgl.heterograph import DGLBlock

from .._arrays import Array
from .._batch import Batch
from .._torch import COLUMN_PREFIX
from ._source import Source


def make_blocks(g: Any, source: Source, batch: Batch, hops: int) -> list[Any]:
    """One for each hop, the outermost first. Nodes come in hop order, so each block's are a prefix of the batch's."""
    idtype = g.idtype
    blocks = []

    def tensor(ids: Array) -> Any:
        return torch.from_numpy(ids).to(idtype)

    nodes = [
        [tensor(batch.node[key][:count]) for count in accumulate(batch.num_sampled_nodes[key])]
        for key in source.node_types
    ]
    spans = {key: list(pairwise(accumulate(counts, initial=0))) for key, counts in batch.num_sampled_edges.items()}
    for hop in reversed(range(hops)):
        src = [each[hop + 1] for each in nodes]
        dst = [each[hop] for each in nodes]
        parts = {key: slice(*spans[key][hop]) for key in source.edge_types}
        # `dgl.create_block` would scan the edges, and build each relation as a whole graph first.
        relations = [
            heterograph_index.create_unitgraph_from_coo(
                2,
                len(src[g.get_ntype_id(key[0])]),
                len(dst[g.get_ntype_id(key[2])]),
                tensor(batch.row[key][part]),
                tensor(batch.col[key][part]),
                ["coo", "csr", "csc"],
            )
            for key, part in parts.items()
        ]
        counts = utils.toindex([len(ids) for ids in src + dst], "int64")
        index = heterograph_index.create_heterograph_from_relations(source.block_metagraph, relations, counts)
        edge_frames = utils.extract_edge_subframes(g, [tensor(batch.edge[key][part]) for key, part in parts.items()])
        for frame, (key, part) in zip(edge_frames, parts.items(), strict=True):
            for name, column in batch.columns[key].items():
                frame[COLUMN_PREFIX + name] = torch.from_numpy(column[part])
        node_frames = utils.extract_node_subframes_for_block(g, src, dst)
        blocks.append(DGLBlock(index, (g.ntypes, g.ntypes), g.etypes, node_frames, edge_frames))
    return blocks
