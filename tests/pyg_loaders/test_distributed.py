"""Three processes share epochs. They take seconds to start, so one group runs all the checks."""

import pickle

import pytest
import torch
from graphs import WRITES, plain, typed
from torch import distributed
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

import local_group
import tensorcell as tc
from ranks import check_shared, check_shuffled, gathered
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader

# Fewer than ranks, a full step, one seed more than two steps, and an uneven last step.
COUNTS = [0, 2, 12, 25, 59]


def seeds_of(batch):
    return batch.n_id[: batch.batch_size].tolist()


def nodes_are_shared():
    for count in COUNTS:
        loader = NeighborLoader(plain(), [2, 2], torch.arange(count) + 1, batch_size=4, distributed=True)
        ranks = check_shared(loader, seeds_of, range(1, count + 1))
        assert count < 3 or all(batch for rank in ranks for batch in rank)
    loader = NeighborLoader(typed(), [2], "author", batch_size=4, shuffle=True, distributed=True)
    check_shuffled(lambda: pickle.loads(pickle.dumps(loader)), lambda batch: seeds_of(batch["author"]), range(40))


def drop_last_leaves_full_steps():
    loader = NeighborLoader(plain(), [2], batch_size=7, shuffle=True, drop_last=True, distributed=True)
    batches = [batch for rank in gathered(list(map(seeds_of, loader))) for batch in rank]
    assert len(loader) == 2 and len({seed for batch in batches for seed in batch}) == 7 * len(batches) == 42


def links_are_shared():
    data = plain()
    for count in COUNTS:
        for rule in ({"mode": "binary", "amount": 1}, {"mode": "triplet", "amount": 2}):
            pairs = data.edge_index[:, :count]
            loader = LinkNeighborLoader(data, [2], pairs, neg_sampling=rule, batch_size=4, distributed=True)
            check_shared(loader, lambda batch: batch.input_id.tolist(), range(count))
    loader = LinkNeighborLoader(typed(), [2], WRITES, batch_size=9, shuffle=True, distributed=True)
    check_shuffled(lambda: loader, lambda batch: batch[WRITES].input_id.tolist(), range(110))


def a_sampler_shares_its_batches():
    sampler = tc.Sampler(tc.Graph.from_edges(*plain().edge_index, 60), fanout=[2])
    for count in COUNTS:
        batches = sampler.batches(range(count), 4, shuffle=True, distributed=True)
        first, second = (check_shared(batches, lambda batch: batch.positions.tolist(), range(count)) for _ in range(2))
        assert count < 12 or first != second


def ranks_with_one_torch_seed_draw_different_samples():
    torch.manual_seed(0)
    star = Data(edge_index=torch.stack([torch.arange(1000), torch.zeros(1000, dtype=torch.long)]), num_nodes=1000)
    [batch] = NeighborLoader(star, [5], [0, 0, 0], distributed=True)
    assert len(set(gathered(tuple(batch.e_id.tolist())))) == 3


def shards_with_one_torch_seed_draw_other_negatives():
    given = {"neg_sampling": "binary", "batch_size": 100}
    loader = LinkNeighborLoader(plain(), [0], sampler=torch.utils.data.DistributedSampler(range(200)), **given)
    [batch] = loader
    negatives = batch.n_id[batch.edge_label_index[0, batch.edge_label == 0]]
    assert len(set(gathered(tuple(negatives[:5].tolist())))) == 3


def a_rank_without_seeds_adds_no_gradient():
    data, model = plain(), GraphSAGE(3, 4, 2, 5)
    [batch] = NeighborLoader(data, [2, 2], [3, 4], distributed=True)
    assert gathered(batch.batch_size) == [1, 1, 0]
    together = torch.nn.parallel.DistributedDataParallel(model)
    scores = together(batch.x, batch.edge_index)
    torch.nn.functional.cross_entropy(scores[: batch.batch_size], batch.y[: batch.batch_size]).backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())


def other_loaders_have_all_their_inputs_and_wait_for_nobody():
    own = torch.arange(distributed.get_rank() * 9 + 2)
    for _ in range(distributed.get_rank() + 1):
        assert [seed for batch in NeighborLoader(plain(), [2], own) for seed in seeds_of(batch)] == own.tolist()
    by_hand = torch.utils.data.DistributedSampler(range(60))
    check_shared(NeighborLoader(plain(), [2], sampler=by_hand, batch_size=8), seeds_of, range(60))


def a_smaller_group_shares_alone():
    group = distributed.new_group([1, 2])
    if distributed.get_rank():
        loader = NeighborLoader(plain(), [2], batch_size=7, shuffle=True, distributed=group)
        check_shared(loader, seeds_of, range(60), group)
    else:
        with pytest.raises(tc.Error, match="that this process is in"):
            NeighborLoader(plain(), [2], distributed=group)


def ranks_that_disagree_are_refused():
    rank = distributed.get_rank()
    with pytest.raises(tc.Error, match="ranks 0 and 1 differ in their seeds"):
        iter(NeighborLoader(plain(), [2], torch.arange(60)[rank::3], distributed=True))
    with pytest.raises(tc.Error, match="ranks 0 and 2 differ in `batch_size`"):
        iter(NeighborLoader(plain(), [2], batch_size=4 + rank // 2, distributed=True))
    with pytest.raises(tc.Error, match="no `sampler` of indices"):
        NeighborLoader(plain(), [2], sampler=[1, 2], distributed=True)


def on_every_rank():
    nodes_are_shared()
    drop_last_leaves_full_steps()
    links_are_shared()
    a_sampler_shares_its_batches()
    ranks_with_one_torch_seed_draw_different_samples()
    shards_with_one_torch_seed_draw_other_negatives()
    a_rank_without_seeds_adds_no_gradient()
    other_loaders_have_all_their_inputs_and_wait_for_nobody()
    a_smaller_group_shares_alone()
    ranks_that_disagree_are_refused()


def test_three_ranks():
    local_group.run(on_every_rank, 3)


def test_sharing_needs_a_group():
    with pytest.raises(tc.Error, match="init_process_group"):
        NeighborLoader(plain(), [2], distributed=True)
