"""Checks that run on every rank of a `torch.distributed` group."""

import itertools

import torch
from torch import distributed


def gathered(value, group=None):
    values = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(values, value, group)
    return values


def check_shared(loader, seeds_of, seeds, group=None):
    """Checks an epoch, and returns every rank's batches of seeds."""
    ranks = gathered([list(seeds_of(batch)) for batch in loader], group)
    assert {len(batches) for batches in ranks} == {len(loader)}
    assert sorted(itertools.chain(*itertools.chain(*ranks))) == sorted(seeds)
    return ranks


def check_shuffled(make_loader, seeds_of, seeds):
    """Whatever the ranks' own seeds are, seeds move between ranks, and rank 0's seed repeats a run."""
    runs = []
    for run in range(2):
        torch.manual_seed(distributed.get_rank() * (run + 1))
        loader = make_loader()
        runs.append([check_shared(loader, seeds_of, seeds) for _ in range(2)])
    first, second = ({seed for batch in epoch[0] for seed in batch} for epoch in runs[0])
    assert first != second and runs[0] == runs[1]
