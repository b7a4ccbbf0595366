"""Epochs that several processes share. The tests with `torch.distributed` are beside those of the adapters."""

import itertools

import numpy as np
import pytest
from samples import check_edges, fans, random_edges

import tensorcell as tc

SRC, DST = random_edges(100, 1500)


@pytest.fixture(scope="module")
def sampler():
    graph = tc.Graph.from_edges(SRC, DST, edge_data={"t": np.arange(len(SRC))})
    return tc.Sampler(graph, fanout=[3], threads=1)


def shares(sampler, world_size, *args, **keywords):
    epochs = [sampler.batches(*args, rank=rank, world_size=world_size, **keywords) for rank in range(world_size)]
    batches = [list(epoch) for epoch in epochs]
    assert len({len(each) for each in epochs + batches}) == 1
    return batches


@pytest.mark.parametrize("world_size", [1, 2, 3, 5])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_each_seed_comes_once_in_as_many_batches_on_every_rank(sampler, world_size, size):
    for count in range(2 * world_size * size + 3):
        seeds = np.arange(count)[::-1] + 7
        ranks = shares(sampler, world_size, seeds, size, shuffle=count % 2, seed=count)
        batches = [batch for rank in ranks for batch in rank]
        assert sorted(at for batch in batches for at in batch.positions) == list(range(count))
        assert all(np.array_equal(batch.node[batch.seeds], seeds[batch.positions]) for batch in batches)
        assert len(ranks[0]) == -(-count // (world_size * size))
        assert all(len(batch.seeds) <= size for batch in batches)
        assert np.ptp([sum(len(batch.seeds) for batch in rank) for rank in ranks]) <= 1
        assert count < len(batches) or all(len(batch.seeds) for batch in batches)
        assert count >= len(batches) or size == 1 or count < world_size


@pytest.mark.parametrize("count", [5, 6, 13, 17])
def test_drop_last_drops_less_than_one_step(sampler, count):
    ranks = shares(sampler, 3, np.arange(count), 2, shuffle=True, seed=0, drop_last=True)
    positions = [batch.positions for rank in ranks for batch in rank]
    assert all(len(each) == 2 for each in positions)
    assert len({at for each in positions for at in each}) == 2 * len(positions) == count // 6 * 6


@pytest.mark.parametrize(("world_size", "count"), [(1, 45), (3, 48)])
def test_full_steps_are_the_batches_of_one_process(sampler, world_size, count):
    arguments = {"seeds": np.arange(count), "batch_size": 8, "shuffle": True, "seed": 4}
    in_turn = itertools.chain(*zip(*shares(sampler, world_size, **arguments), strict=True))
    for shared, alone in zip(in_turn, sampler.batches(**arguments), strict=True):
        assert np.array_equal(shared.edge, alone.edge) and np.array_equal(shared.positions, alone.positions)


def test_ranks_draw_different_samples_even_in_the_last_steps():
    sampler = tc.Sampler(fans(1, 1000), fanout=[5], threads=1)
    drawn = [tuple(batch.edge) for rank in shares(sampler, 3, [0] * 25, 4, seed=0) for batch in rank]
    assert len(set(drawn)) == len(drawn) == 9


def test_times_and_exclusions_reach_every_batch(sampler):
    timed, times = tc.Sampler(sampler.graph, fanout=[-1], time="t"), np.arange(17) * 50 + 600
    for batch in itertools.chain(*shares(timed, 2, np.arange(17), 4, True, 1, seed_time=times, exclude=range(300))):
        check_edges(batch, SRC, DST)
        seen = [edge for seed in batch.positions for edge in np.flatnonzero(seed == DST) if 300 <= edge <= times[seed]]
        assert sorted(batch.edge) == sorted(seen)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"rank": 2, "world_size": 2}, "rank must be a whole number from 0 to 1"),
        ({"rank": 0}, "world_size must be"),
        ({"world_size": 2}, "rank must be"),
        ({"rank": 0, "world_size": 2, "shuffle": True}, "the same `seed`"),
        ({"rank": 0, "world_size": 2, "distributed": True}, "one or the other"),
        ({"distributed": True}, "needs PyTorch|needs a process group"),
    ],
)
def test_a_share_that_could_not_be_right_is_refused(sampler, keywords, cause):
    with pytest.raises(tc.Error, match=cause):
        sampler.batches([1, 2, 3], **keywords)
