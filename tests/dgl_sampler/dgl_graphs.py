"""Small graphs, and comparisons of what two samplers make of them."""

from pathlib import Path

import dgl
import torch

SEEDS = torch.tensor([5, 1, 33, 8, 39, 20, 0])
SIZES = {"author": 40, "paper": 60, "venue": 5}
TYPES = [
    ("paper", "cites", "paper"),
    ("author", "writes", "paper"),
    ("paper", "by", "author"),
    ("paper", "in", "venue"),
]
TOP_P = Path(__file__).parents[2] / "example-passes/top-p.wasm"


def with_features(g):
    for key in g.ntypes:
        count = g.num_nodes(key)
        g.nodes[key].data.update(x=torch.randn(3, count).t(), b=torch.randn(count, 2).bfloat16(), y=torch.arange(count))
    for key in g.canonical_etypes:
        count = g.num_edges(key)
        g.edges[key].data.update(w=torch.rand(count) * (torch.rand(count) < 0.7), keep=torch.rand(count) < 0.5)
    return g


def plain(seed=0):
    torch.manual_seed(seed)
    return with_features(dgl.graph(tuple(torch.randint(60, (2, 240))), num_nodes=60))


def narrow():
    return plain().int()


def typed():
    torch.manual_seed(0)
    edges = {key: (torch.randint(SIZES[key[0]], (110,)), torch.randint(SIZES[key[2]], (110,))) for key in TYPES}
    return with_features(dgl.heterograph(edges, SIZES))


def seeds_of(g):
    return SEEDS.to(g.idtype) if g.is_homogeneous else {"author": SEEDS, "venue": torch.tensor([2])}


def unordered(block):
    """Every feature, with rows sorted and local ids replaced by the graph's."""

    def rows(data, *more):
        columns = [*more, *(data[name] for name in sorted(data))]
        kinds = {name: data[name].dtype for name in data}
        return kinds, sorted(zip(*(column.tolist() for column in columns), strict=True))

    form = {("src", key): rows(block.srcnodes[key].data) for key in block.srctypes}
    form |= {("dst", key): rows(block.dstnodes[key].data) for key in block.dsttypes}
    for key in block.canonical_etypes:
        src, dst = block.edges(etype=key)
        ends = block.srcnodes[key[0]].data[dgl.NID][src], block.dstnodes[key[2]].data[dgl.NID][dst]
        form[key] = rows(block.edges[key].data, *ends)
    return block.idtype, form


def assert_same(ours, theirs):
    assert [*map(unordered, ours)] == [*map(unordered, theirs)]
    for block, inner in zip(ours, [*ours[1:], None], strict=True):
        for key in block.dsttypes:
            dst = block.dstnodes[key].data[dgl.NID]
            assert torch.equal(dst, block.srcnodes[key].data[dgl.NID][: len(dst)])
            assert inner is None or torch.equal(dst, inner.srcnodes[key].data[dgl.NID])


def assert_same_means(ours, theirs, draws=600):
    """Each function draws a vector. No mean may differ by five standard errors."""
    torch.manual_seed(0)
    dgl.seed(0)
    mine, expected = (torch.stack([draw().double() for _ in range(draws)]) for draw in (ours, theirs))
    error = ((mine.var(0) + expected.var(0)) / draws).sqrt()
    assert (error > 0).any()
    assert ((mine.mean(0) - expected.mean(0)).abs() <= 5 * error + 1e-6).all()


def counted(ids, size, weights=None):
    """How often each id occurs, and then how many there are."""
    return torch.cat([torch.bincount(ids, weights, size).double(), torch.tensor([len(ids)])])
