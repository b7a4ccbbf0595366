"""Weights, columns, arrays and options that change while a loader is in use."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import CITES, WRITES, plain, typed, unordered
from torch_geometric import loader as pyg
from torch_geometric.data import Data

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler

TOP_P = Path(__file__).parents[2] / "example-passes/top-p.wasm"
WRITES_TO = {
    "reassigned": lambda store, new: setattr(store, "w", new),
    "in place": lambda store, new: store.w.copy_(new),
    "through .data": lambda store, new: store.w.data.copy_(new),
    "through NumPy": lambda store, new: np.copyto(np.asarray(store.w), new.numpy()),
}


def edges(loader, key=None):
    return sorted(edge for batch in loader for edge in (batch if key is None else batch[key]).e_id.tolist())


@pytest.mark.parametrize("change", WRITES_TO)
@pytest.mark.parametrize("make", [plain, typed])
def test_an_epoch_has_the_weights_of_its_time(make, change):
    data, key = make(), None if make is plain else CITES
    store = data if key is None else data[key]
    if key is not None:
        del data[WRITES].w
    loader = NeighborLoader(data, [-1], key and "paper", weight_attr="w", batch_size=16)
    for _ in range(3):
        new = (torch.rand(len(store.w)) < 0.3).float()
        WRITES_TO[change](store, new)
        # The second is drawn from the sums that the first has left.
        assert edges(loader, key) == edges(loader, key) == new.nonzero()[:, 0].tolist()
    assert key is None or edges(loader, WRITES) == list(range(110))


def test_new_weights_set_the_probabilities():
    data = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), w=np.ones(3), num_nodes=4)
    loader = NeighborLoader(data, [1], [0] * 20_000, weight_attr="w", batch_size=5000)
    for expected in ([0.2, 0.3, 0.5], [0.7, 0.2, 0.1]):
        data.w[:] = expected
        np.testing.assert_allclose(np.bincount(edges(loader)) / 20_000, expected, atol=5 * np.sqrt(0.25 / 20_000))


def test_the_edges_and_unchanged_weights_are_prepared_once():
    data = plain()
    loader = NeighborLoader(data, [2], weight_attr="w", batch_size=30)
    first = loader.node_sampler._prepare().source
    list(loader), list(loader)
    assert loader.node_sampler._prepare().source is first
    data.w = data.w + 1
    list(loader)
    assert loader.node_sampler._prepare().source.topology is first.topology


def test_new_times_are_noticed():
    data = plain()
    loader = NeighborLoader(data, [-1], input_time=[50] * 60, time_attr="t", batch_size=30)
    for _ in range(2):
        data.t.copy_(torch.randint(100, (200,)))
        assert edges(loader) == (data.t <= 50).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("kind", [NeighborLoader, LinkNeighborLoader])
def test_prefetching_does_not_change_what_a_step_sees(kind):
    def epoch(workers):
        data = plain()
        given = {"neg_sampling": "binary"} if kind is LinkNeighborLoader else {}
        loader = kind(data, [2], weight_attr="w", batch_size=5, shuffle=True, num_workers=workers, **given)
        found = []
        for step, batch in enumerate(loader):
            assert (data.w[batch.e_id] > 0).all()
            found.append(unordered(batch))
            if step in (1, 2, 3, 7, 9):
                data.w.copy_(torch.rand(200) < 0.5)
        assert len(found) == len(loader)
        return found

    assert epoch(0) == epoch(2)


def test_pygs_loader_and_a_pickled_one_notice_too():
    data = plain()
    theirs = pyg.NodeLoader(data, NeighborSampler(data, [-1], weight_attr="w"), batch_size=60)
    ours = pickle.loads(pickle.dumps(NeighborLoader(data, [-1], weight_attr="w", batch_size=60)))
    for loader in (theirs, ours):
        assert edges(loader) == list(range(200))
        loader.data.w[5:] = 0
        assert edges(loader) == list(range(5))


def test_new_weights_that_are_wrong_are_refused_by_name():
    data = plain()
    loader = NeighborLoader(data, [1], weight_attr="w", batch_size=60)
    for wrong, message in ((-torch.ones(200), "weight_attr.*not negative"), (torch.ones(7), "weight_attr.*200 edges")):
        data.w = wrong
        with pytest.raises(tc.Error, match=message):
            list(loader)
    data.w = torch.ones(200)
    assert edges(loader)


def best(scores):
    """A policy that picks the neighbour with the highest score."""

    def policy(hops):
        for hop in hops:
            hop.pick(hop.lists.top_k(scores()[hop.lists.neighbors], 1))

    return policy


def assert_best(data, batch, scores):
    source, target = data.edge_index
    expected = scores[source[target == batch.n_id[0]]].sort().values[-1:]
    assert torch.equal(scores[batch.n_id[batch.edge_index[0]]], expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_step_sees_its_granted_columns(workers):
    data = plain()
    data.score = torch.rand(60)
    policy = best(lambda: sdk.node_data("score"))
    for step, batch in enumerate(NeighborLoader(data, [1], policy=policy, columns=["score"], num_workers=workers)):
        assert_best(data, batch, data.score)
        if step % 7 == 0:
            data.score = torch.rand(60)
        elif step % 7 == 3:
            data.score.uniform_()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_step_sees_its_arrays(workers):
    data = plain()
    scores = torch.nn.Parameter(torch.rand(60))
    policy = best(lambda: sdk.batch_array("scores"))
    loader = NeighborLoader(data, [1], policy=policy, arrays={"scores": scores}, num_workers=workers)
    for step, batch in enumerate(loader):
        assert_best(data, batch, loader.arrays["scores"])
        if step < 30:
            scores.data.uniform_()
        else:
            loader.arrays["scores"] = torch.rand(60)
    assert step == 59
    assert_best(data, pyg.NodeLoader(data, loader.node_sampler)([4]), loader.arrays["scores"])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_step_sees_its_options(workers):
    star = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), w=torch.tensor([1.0, 6, 3]), num_nodes=4)
    given = {"weight_attr": "w", "policy": tc.load_plugin(TOP_P)["top-p"], "top_p": 0.5, "num_workers": workers}
    loader = NeighborLoader(star, [-1], [0] * 8, **given)
    counts = []
    for batch in loader:
        counts.append(batch.num_edges)
        if len(counts) in (2, 5, 6):
            loader.options["top_p"] = {2: 0.8, 5: 1.0, 6: 0.5}[len(counts)]
    assert counts == [1, 1, 2, 2, 2, 3, 1, 1]


@pytest.mark.parametrize("arrays", [[1, 2], {"scores": "high"}])
def test_arrays_that_are_none_are_refused(arrays):
    with pytest.raises(tc.Error, match="arrays"):
        list(NeighborLoader(plain(), [1], arrays=arrays))
