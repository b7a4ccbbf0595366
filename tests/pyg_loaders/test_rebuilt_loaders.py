"""Frameworks build the subgraph and walk loaders again from their parts."""

import pickle

import pytest
import torch
from pytorch_lightning.utilities.data import _update_dataloader
from subgraphs import random_graph
from test_frameworks import predict
from torch.utils.data import DataLoader, DistributedSampler

from tensorcell import Error, pyg


def nodes(batch):
    return batch.num_nodes


def hgt():
    return pyg.HGTLoader(random_graph(10, 90), [9], torch.arange(2), max_neighbors=3, transform=nodes)


def shadow():
    return pyg.ShaDowKHopSampler(random_graph(10, 90), 1, 2, batch_size=4, transform=nodes)


def saint():
    given = {"batch_size": 200, "walk_length": 1, "num_steps": 2, "sample_coverage": 3, "log": False}
    return pyg.GraphSAINTRandomWalkSampler(random_graph(5, 20), transform=norm_sum, **given)


def norm_sum(batch):
    return round(float(batch.node_norm.sum()) * batch.num_nodes)


def cluster():
    data = random_graph(10, 20)
    data.part = torch.arange(10) // 3
    return pyg.ClusterLoader(data, parts="part", batch_size=3, transform=nodes)


LOADERS = [(hgt, [4, 4]), (shadow, [12, 12, 6]), (saint, [5, 5]), (cluster, [9, 1])]


@pytest.mark.parametrize("in_hook", [False, True])
@pytest.mark.parametrize(("make", "expected"), LOADERS)
def test_lightning_keeps_the_arguments(make, expected, in_hook):
    if make is saint and in_hook:
        # Lightning has replaced the number of draws with 1.
        with pytest.raises(Error, match="make it outside of hooks"):
            predict(make, in_hook)
    else:
        assert predict(make, in_hook) == expected


@pytest.mark.parametrize(("make", "expected"), LOADERS)
def test_lightning_can_replace_the_index_sampler(make, expected):
    loader = make()
    assert list(_update_dataloader(loader, DistributedSampler(loader.dataset, 1, 0, shuffle=False))) == expected


@pytest.mark.parametrize("in_hook", [False, True])
def test_lightning_keeps_the_walks(in_hook):
    model = pyg.Node2Vec(torch.tensor([[0, 1, 2], [1, 2, 0]]), 4, 2, 2)
    batches = predict(lambda: model.loader(batch_size=2), in_hook)
    assert [positive.tolist() for positive, _ in batches] == [[[0, 1], [1, 2]], [[2, 0]]]


@pytest.mark.parametrize(("make", "expected"), LOADERS)
def test_a_plain_loader_works_with_the_pickled_parts(make, expected):
    loader = pickle.loads(pickle.dumps(make()))
    assert list(DataLoader(loader.dataset, loader.batch_size, collate_fn=loader.collate_fn)) == expected
