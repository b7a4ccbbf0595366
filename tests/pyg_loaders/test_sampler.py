"""Our sampler in PyG's loaders, and our loaders in PyG's helpers."""

import pytest
import torch
from graphs import CITES, WRITES, assert_same, plain, typed
from torch_geometric import loader as pyg
from torch_geometric import sampler as pyg_samplers
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NegativeSampling

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler

SEEDS = torch.tensor([5, 1, 33, 8, 39, 20, 0])
PAIRS = torch.stack([SEEDS, torch.tensor([8, 5, 2, 9, 59, 8, 31])])
TIMES = torch.tensor([90, 40, 50, 70, 99, 20, 30])
ARGUMENTS = [{}, {"disjoint": True}, {"subgraph_type": "induced"}, {"weight_attr": "w"}, {"time_attr": "t"}]
SAMPLERS = (NeighborSampler, pyg_samplers.NeighborSampler)


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=",".join)
@pytest.mark.parametrize("make", [plain, typed])
def test_a_node_loader_gives_pygs_batches(make, arguments):
    data, nodes = make(), SEEDS if make is plain else ("paper", SEEDS)
    given = {"input_time": TIMES if "time_attr" in arguments else None, "batch_size": 4}
    assert_same(*(pyg.NodeLoader(data, each(data, [-1, -1], **arguments), nodes, **given) for each in SAMPLERS))


def test_sampling_backward_gives_pygs_batches():
    data = plain()
    samplers = (each(data, [-1, -1], sample_direction="backward") for each in SAMPLERS)
    assert_same(*(pyg.NodeLoader(data, sampler, SEEDS, batch_size=4) for sampler in samplers))


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=",".join)
@pytest.mark.parametrize("kind", [None, CITES, WRITES])
@pytest.mark.parametrize("mode", [None, "binary", "triplet"])
def test_a_link_loader_gives_pygs_batches(mode, kind, arguments):
    """The weights leave one negative: from node 3, and to a node that no edge leads to."""
    data = plain() if kind is None else typed()
    ends = data.edge_index if kind is None else data[kind].edge_index
    ends[1, ends[1] == 50] = 51
    rule = mode and NegativeSampling(mode, 2, torch.eye(40 if kind == WRITES else 60)[3], torch.eye(60)[50])
    given = {"edge_label_time": TIMES if "time_attr" in arguments else None, "neg_sampling": rule, "batch_size": 4}
    pairs = PAIRS if kind is None else (kind, PAIRS)
    assert_same(*(pyg.LinkLoader(data, each(data, [-1, -1], **arguments), pairs, **given) for each in SAMPLERS))


def test_a_link_loaders_negative_is_no_edge_and_no_pair_of_its_batch():
    data = plain()
    pairs = torch.randint(60, (2, 2000))
    (batch,) = pyg.LinkLoader(data, NeighborSampler(data, [0]), pairs, neg_sampling="binary", batch_size=2000)
    taken = torch.eye(60, dtype=torch.bool)
    taken[tuple(pairs)] = taken[tuple(data.edge_index)] = True
    assert not taken[tuple(batch.n_id[batch.edge_label_index[:, 2000:]])].any()


def test_the_output_has_the_policys_columns():
    out = NeighborSampler(plain(), [2], policy="labor").sample_from_nodes(pyg_samplers.NodeSamplerInput(None, SEEDS))
    assert out.edge_columns["weight"].shape == out.edge.shape
    (batch,) = NeighborLoader(plain(), [2], SEEDS, batch_size=7, policy="labor", transform_sampler_output=lambda x: x)
    assert batch.sampler_weight.shape == batch.e_id.shape


def test_the_loaders_are_pygs():
    nodes, links = NeighborLoader(plain(), [2], batch_size=25), LinkNeighborLoader(plain(), [2])
    assert isinstance(nodes, pyg.NeighborLoader) and isinstance(nodes.node_sampler, pyg_samplers.BaseSampler)
    assert isinstance(links, pyg.LinkNeighborLoader) and isinstance(links.link_sampler, pyg_samplers.BaseSampler)
    for wrapped in (pyg.PrefetchLoader(nodes), pyg.CachedLoader(nodes)):
        assert [batch.batch_size for batch in wrapped] == [25, 25, 10]


@pytest.mark.parametrize("cache", [False, True])
def test_layerwise_inference_equals_the_whole_graph(cache):
    data, model = plain(), GraphSAGE(3, 6, 3, 2).eval()
    found = model.inference(NeighborLoader(data, [-1], batch_size=17), cache=cache)
    torch.testing.assert_close(found, model(data.x, data.edge_index))


@pytest.mark.parametrize("filter_per_worker", [False, True])
def test_loaders_can_be_zipped(filter_per_worker):
    def zipped(loader):
        loaders = [loader(plain(), [-1], SEEDS), loader(plain(), [-1, -1], SEEDS + 1)]
        return [batch for pair in pyg.ZipLoader(loaders, filter_per_worker, batch_size=3) for batch in pair]

    assert_same(zipped(NeighborLoader), zipped(pyg.NeighborLoader))


def test_a_loader_follows_its_sampler():
    data = plain()
    sampler = NeighborSampler(data, [1])
    loader = NeighborLoader(data, [1], SEEDS, batch_size=4, neighbor_sampler=sampler)
    sampler.num_neighbors, sampler.disjoint = [-1, -1], True
    assert_same(loader, pyg.NeighborLoader(data, [-1, -1], SEEDS, batch_size=4, disjoint=True))
    for name, value in {"num_neighbors": [3], "policy": "labor", "replace": True, "top_p": 0.5}.items():
        with pytest.raises(tc.Error, match=f"`{name}` contradicts `neighbor_sampler`"):
            NeighborLoader(data, **{"num_neighbors": None, name: value}, neighbor_sampler=sampler)


def test_overridden_methods_are_called():
    class Filtering(NeighborLoader):
        def filter_fn(self, out):
            return super().filter_fn(out).update({"seen": len(out.node)})

    class Collating(NeighborLoader):
        def collate_fn(self, index):
            return super().collate_fn(index[:1])

    class Sampling(NeighborSampler):
        def sample_from_nodes(self, index):
            return super().sample_from_nodes(index[[0]])

    data = plain()
    assert all(batch.seen == batch.num_nodes for batch in Filtering(data, [2], batch_size=30))
    assert [batch.input_id.tolist() for batch in Collating(data, [2], batch_size=30)] == [[0], [30]]
    loader = NeighborLoader(data, None, batch_size=30, neighbor_sampler=Sampling(data, [2]))
    assert [batch.n_id[: batch.batch_size].tolist() for batch in loader] == [[0], [30]]


def test_what_tunes_worker_processes_does_no_harm():
    for workers in ({}, {"num_workers": 0}, {"num_workers": 64}):
        tuning = {"prefetch_factor": 4, "persistent_workers": True, "multiprocessing_context": "spawn"}
        loader = NeighborLoader(plain(), [2], batch_size=25, pin_memory=True, **workers, **tuning)
        with loader.enable_cpu_affinity(), loader.enable_multithreading(), loader.enable_memory_log():
            epoch = iter(loader)
            assert len(epoch) == len(list(epoch)) == 3
