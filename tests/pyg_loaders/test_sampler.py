"""Our sampler in PyG's loaders, and our loaders in PyG's helpers."""

import copy

import pytest
import torch
from graphs import CITES, WRITES, assert_same, plain, typed
from torch_geometric import loader as pyg, sampler as pyg_samplers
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
    for name, value in {"num_neighbors": [3], "policy": "labor", "replace": True, "disjoint": False}.items():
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


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("filter_per_worker", [False, True])
def test_a_zipped_batch_is_filtered_and_transformed_once(filter_per_worker, own):
    class Adding(NeighborLoader):
        def filter_fn(self, out):
            return super().filter_fn(out)[0] + 1000

    data, given = plain(), {"transform": lambda batch: (batch.y[:7],), "filter_per_worker": own, "batch_size": 7}
    loaders = [each(data, [2], SEEDS, **given) for each in (Adding, NeighborLoader)]
    assert torch.equal(loaders[0].collate_fn(range(7)), data.y[SEEDS] + 1000)
    ((added, (labels,)),) = pyg.ZipLoader(loaders, filter_per_worker, batch_size=7)
    assert torch.equal(labels, data.y[SEEDS])
    for found in (added, loaders[0](range(7)), *loaders[0]):
        assert torch.equal(found, data.y[SEEDS] + 1000)


@pytest.mark.parametrize("loader", [NeighborLoader, LinkNeighborLoader])
@pytest.mark.parametrize(
    ("name", "own", "default"),
    [("replace", True, False), ("policy", "labor", "neighbor"), ("directed", False, True), ("weight_attr", "w", None)],
)
def test_a_default_that_is_written_can_contradict_the_sampler(loader, name, own, default):
    data = plain()
    sampler = NeighborSampler(data, [2], **{name: own})
    loader(data, [2], neighbor_sampler=sampler)
    loader(data, [2], neighbor_sampler=sampler, **{name: own})
    with pytest.raises(tc.Error, match=f"`{name}` contradicts"):
        loader(data, [2], neighbor_sampler=sampler, **{name: default})


def test_arguments_are_compared_by_their_effect():
    data = typed()
    sampler, counts = NeighborSampler(data, [2], time_attr="born"), {key: [2] for key in data.edge_types}
    NeighborLoader(data, counts, "paper", disjoint=True, frontier="new", neighbor_sampler=sampler)
    with pytest.raises(tc.Error, match="`batchsize` is neither"):
        NeighborLoader(data, [2], "paper", batchsize=3, neighbor_sampler=sampler)


def test_a_sampler_of_another_graph_is_refused():
    data, sampler = plain(), NeighborSampler(plain(), [-1])
    assert_same(NeighborLoader(data, None, SEEDS, neighbor_sampler=sampler), pyg.NeighborLoader(data, [-1], SEEDS))
    data.edge_index = data.edge_index.flip(1)
    for other in (data, typed()):
        with pytest.raises(tc.Error, match="other nodes or edges"):
            NeighborLoader(other, None, neighbor_sampler=sampler)


def test_later_changes_to_a_sampler_take_effect():
    data = plain()

    def nodes(sampler):
        torch.manual_seed(0)
        return pyg.NodeLoader(data, sampler, SEEDS)(list(range(7))).n_id.tolist()

    sampler = NeighborSampler(data, None, policy="saint", budget=1)
    small, large = nodes(sampler), nodes(NeighborSampler(data, None, policy="saint", budget=1000))
    other = copy.copy(sampler)
    other.budget = 1000
    assert other.budget == 1000 and nodes(other) == large != small == nodes(sampler)
    sampler.options["budget"] = 1000
    assert nodes(sampler) == large
    sampler.policy, sampler.num_neighbors, sampler.directed = "neighbor", [-1, -1], False
    sampler.directed = True
    assert_same(pyg.NodeLoader(data, sampler, SEEDS), pyg.NeighborLoader(data, [-1, -1], SEEDS))


def test_pygs_loaders_do_not_compare_numbers_with_dates():
    class Overriding(NeighborSampler):
        def sample_from_nodes(self, index):
            return super().sample_from_nodes(index)

    data = plain()
    expected = pyg.NeighborLoader(data, [-1], SEEDS, TIMES, time_attr="t")([0, 1])
    data.t = data.t.numpy().astype("datetime64[s]")
    sampler = Overriding(data, [-1], time_attr="t")
    with pytest.raises(tc.Error, match="`input_time` holds numbers"):
        pyg.NodeLoader(data, sampler, SEEDS, TIMES)([0])
    with pytest.raises(tc.Error, match="`edge_label_time` holds numbers"):
        pyg.LinkLoader(data, sampler, PAIRS, edge_label_time=TIMES)([0])
    loader = NeighborLoader(data, None, SEEDS, TIMES.numpy().astype("datetime64[s]"), neighbor_sampler=sampler)
    assert sorted(loader([0, 1]).e_id.tolist()) == sorted(expected.e_id.tolist())


def test_errors_use_the_callers_terms():
    data = plain()
    with pytest.raises(tc.Error, match="write neighbor_sampler="):
        NeighborLoader(data, [2], sampler=NeighborSampler(data, [2]))
    with pytest.raises(tc.Error, match="needs num_neighbors"):
        NeighborLoader(data, None)
    with pytest.raises(tc.Error, match="need input_time"):
        pyg.NodeLoader(data, NeighborSampler(data, [2], time_attr="t"))([0])
    for key in (("author", "typo", "paper"), ("typo", "writes", "paper")):
        with pytest.raises(tc.Error, match="typo"):
            LinkNeighborLoader(typed(), [2], key)
