"""Two processes share epochs. They take seconds to start, so one group runs all the checks."""

from functools import partial

import dgl
import pytest
import torch
from dgl import dataloading
from test_blocks import plain, typed

import local_group
import tensorcell as tc
from ranks import check_shared, check_shuffled, gathered
from tensorcell.dgl import DataLoader, NeighborSampler


def seeds_of(batch):
    assert torch.equal(batch[1], batch[2][-1].dstdata[dgl.NID])
    return batch[1].tolist()


def typed_seeds_of(batch):
    return [(key, seed) for key, ids in batch[1].items() for seed in ids.tolist()]


def the_sampler_is_right_under_dgls_own_loader():
    g = plain()
    loader = dataloading.DataLoader(g, torch.arange(60), NeighborSampler([2, 2]), use_ddp=True, batch_size=8)
    check_shared(loader, seeds_of, range(60))
    for block in (block for _, _, blocks in loader for block in blocks):
        (src, dst), ends = block.edges(), g.find_edges(block.edata[dgl.EID])
        assert torch.equal(block.srcdata[dgl.NID][src], ends[0]) and torch.equal(block.dstdata[dgl.NID][dst], ends[1])


def ranks_with_one_torch_seed_draw_different_samples():
    edges = torch.arange(2000)
    fans = dgl.graph((edges + 2, edges // 1000))
    for loader in (dataloading.DataLoader, DataLoader):
        for workers in (0, 1):
            torch.manual_seed(0)
            [(_, _, [block])] = loader(fans, torch.arange(2), NeighborSampler([5]), use_ddp=True, **forked(workers))
            first, second = gathered(sorted((block.edata[dgl.EID] % 1000).tolist()))
            assert first != second


def forked(workers):
    return {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}


def nodes_are_shared():
    g, sampler = plain(), NeighborSampler([2, 2], prefetch_node_feats=["x"])
    for count in (1, 8, 17, 59):
        loader = DataLoader(g, torch.arange(count) + 1, sampler, use_ddp=True, batch_size=4)
        ranks = check_shared(loader, seeds_of, range(1, count + 1))
        assert count < 2 or all(batch for rank in ranks for batch in rank)
    for keywords in ({}, forked(2), forked(2) | {"persistent_workers": True}):
        make = partial(DataLoader, g, list(range(59)), sampler, use_ddp=True, batch_size=4, shuffle=True, **keywords)
        check_shuffled(make, seeds_of, range(59))
    loader = DataLoader(g, torch.arange(59), sampler, use_ddp=True, batch_size=4, drop_last=True)
    check_shared(loader, seeds_of, range(56))


def typed_nodes_are_shared():
    for papers, authors in ((0, 1), (20, 13)):
        ids = {"paper": torch.arange(papers), "author": torch.arange(authors)}
        make = partial(DataLoader, typed(), ids, NeighborSampler([2]), use_ddp=True, batch_size=4, shuffle=True)
        check_shared(make(), typed_seeds_of, typed_seeds_of((None, ids)))
    check_shuffled(make, typed_seeds_of, typed_seeds_of((None, ids)))


def edges_are_shared():
    negatives = dataloading.negative_sampler.Uniform(2)
    sampler = dataloading.as_edge_prediction_sampler(NeighborSampler([2]), "self", negative_sampler=negatives)
    for count in (1, 33):
        loader = DataLoader(plain(), torch.arange(count), sampler, use_ddp=True, batch_size=4, shuffle=True)
        check_shared(loader, lambda batch: batch[1].edata[dgl.EID].tolist(), range(count))


def other_loaders_have_all_their_seeds_and_wait_for_nobody():
    if torch.distributed.get_rank() == 0:
        loader = DataLoader(plain(), torch.arange(60), NeighborSampler([2]), batch_size=7, shuffle=True)
        assert sorted(seed for batch in loader for seed in seeds_of(batch)) == list(range(60))


def on_every_rank():
    the_sampler_is_right_under_dgls_own_loader()
    ranks_with_one_torch_seed_draw_different_samples()
    nodes_are_shared()
    typed_nodes_are_shared()
    edges_are_shared()
    other_loaders_have_all_their_seeds_and_wait_for_nobody()


def test_two_ranks():
    local_group.run(on_every_rank, 2)


def test_sharing_needs_a_group():
    with pytest.raises(tc.Error, match="`use_ddp` needs a process group"):
        DataLoader(plain(), torch.arange(4), NeighborSampler([2]), use_ddp=True)
