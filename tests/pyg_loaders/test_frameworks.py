"""Frameworks build a loader again from its parts."""

from pathlib import Path

import pytest
import pytorch_lightning as lightning
import torch
from accelerate.data_loader import prepare_data_loader
from graphs import plain
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Data
from torch_geometric.data.lightning import LightningLinkData, LightningNodeData

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler

TOP_P = Path(__file__).parents[2] / "example-passes/top-p.wasm"


def star():
    ends = torch.stack([torch.arange(1000), torch.zeros(1000, dtype=torch.long)])
    return Data(edge_index=ends, x=torch.randn(1000, 2))


class Collector(lightning.LightningModule):
    """Keeps the batches that it is given."""

    def __init__(self, make_loader=None):
        super().__init__()
        self.weight, self.make_loader = torch.nn.Parameter(torch.zeros(())), make_loader
        self.trained, self.validated = [], []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def training_step(self, batch):
        self.trained.append(batch)
        return self.weight * 1

    def validation_step(self, batch):
        self.validated.append(batch)

    def predict_dataloader(self):
        return self.make_loader()

    def predict_step(self, batch):
        return batch


def trainer():
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    return lightning.Trainer(accelerator="cpu", max_epochs=1, num_sanity_val_steps=0, **quiet)


def predict(make_loader, in_hook):
    """Lightning records the arguments of a loader that is made in a hook, and reads the attributes of any other."""
    return trainer().predict(Collector(make_loader), None if in_hook else make_loader())


@pytest.mark.parametrize("in_hook", [False, True])
def test_lightning_keeps_the_policy_and_its_options(in_hook):
    data = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), w=torch.tensor([1.0, 6, 3]), num_nodes=4)
    given = {"weight_attr": "w", "policy": tc.load_plugin(TOP_P)["top-p"], "top_p": 0.5, "num_workers": 2}
    mask = torch.tensor([True, False, True, False])
    batches = predict(lambda: NeighborLoader(data, [-1], mask, **given), in_hook)
    assert [(batch.input_id.tolist(), batch.e_id.tolist()) for batch in batches] == [([0], [1]), ([2], [])]


@pytest.mark.parametrize("in_hook", [False, True])
def test_lightning_keeps_the_labels_and_times_of_links(in_hook):
    data = plain()
    given = {"edge_label": torch.arange(200) % 3, "edge_label_time": data.t, "time_attr": "t", "batch_size": 200}
    (batch,) = predict(lambda: LinkNeighborLoader(data, [2], neg_sampling_ratio=0.5, **given), in_hook)
    assert torch.equal(batch.edge_label, torch.cat([torch.arange(200) % 3 + 1, torch.zeros(100, dtype=torch.long)]))
    assert torch.equal(batch.edge_label_time[:200], data.t)


@pytest.mark.parametrize("in_hook", [False, True])
def test_lightning_keeps_a_graph_and_excluded_links(in_hook):
    graph = tc.Graph.from_edges([1, 2, 0], [0, 0, 1], node_data={"x": [5, 6, 7]})
    given = {"edge_label_index": torch.tensor([[1], [0]]), "exclude_links": True, "arrays": {"unread": torch.ones(2)}}
    (batch,) = predict(lambda: LinkNeighborLoader(graph, [-1], **given), in_hook)
    assert (batch.e_id.tolist(), batch.x.tolist()) == ([1], [6, 5, 7])


def test_lightnings_data_modules_take_the_sampler():
    data, model = star(), Collector()
    sampler, hub = NeighborSampler(data, [5]), torch.zeros(4, dtype=torch.long)
    given = {"batch_size": 2, "eval_loader_kwargs": {"num_neighbors": [7]}}
    trainer().fit(model, LightningNodeData(data, hub, input_val_nodes=hub, node_sampler=sampler, **given))
    assert [batch.num_edges for batch in model.trained + model.validated] == [10, 10, 14, 14]

    model, pairs = Collector(), data.edge_index[:, 1:5]
    module = LightningLinkData(data, pairs, input_val_edges=pairs, link_sampler=sampler, num_workers=1, **given)
    trainer().fit(model, module)
    assert [batch.num_edges for batch in model.trained + model.validated] == [5, 5, 7, 7]


def edges_in_training_and_evaluation(sampler, **eval_loader_kwargs):
    model, hub = Collector(), torch.zeros(1, dtype=torch.long)
    module = LightningNodeData(
        sampler.data, hub, input_val_nodes=hub, node_sampler=sampler, eval_loader_kwargs=eval_loader_kwargs
    )
    trainer().fit(model, module)
    return [batch.num_edges for batch in model.trained + model.validated]


def test_evaluation_may_have_other_options_and_another_policy():
    data = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), w=torch.tensor([1.0, 6, 3]), num_nodes=4)
    top_p = tc.load_plugin(TOP_P)["top-p"]
    sampler = NeighborSampler(data, [-1], weight_attr="w", policy=top_p, top_p=0.5)
    assert edges_in_training_and_evaluation(sampler, top_p=0.8, batch_size=4) == [1, 2]
    sampler = NeighborSampler(data, [-1], weight_attr="w")
    assert edges_in_training_and_evaluation(sampler, policy=top_p, top_p=0.5) == [3, 1]
    with pytest.raises(tc.Error, match="`budget` is not an option of sampler neighbor"):
        edges_in_training_and_evaluation(sampler, budget=8)


def test_evaluation_may_have_another_budget():
    ring = Data(edge_index=torch.stack([torch.arange(10), torch.arange(10).roll(1)]), num_nodes=10)
    sampler = NeighborSampler(ring, None, policy="saint", budget=1)
    trained, validated = edges_in_training_and_evaluation(sampler, budget=1000)
    assert trained < validated == 10


@pytest.mark.parametrize(
    "workers",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
    ids=str,
)
def test_its_parts_give_fresh_batches_in_another_loader(workers):
    """This is what Ray Train builds. Every batch has the same inputs, so only its randomness sets it apart."""
    data = star()
    # PyTorch cannot send a generator to a process that it spawns.
    generator = None if "multiprocessing_context" in workers else torch.Generator()
    loader = NeighborLoader(data, [5], [0], generator=generator, filter_per_worker=False)
    list(loader)
    rebuilt = DataLoader(loader.dataset, sampler=[0] * 4, collate_fn=loader.collate_fn, **workers)
    batches = [batch for _ in range(2) for batch in rebuilt]
    assert len({tuple(batch.e_id.tolist()) for batch in batches}) == 8
    assert all(torch.equal(batch.x, data.x[batch.n_id]) for batch in batches)


def test_ranks_with_one_torch_seed_draw_different_samples_in_another_loader():
    def first(rank):
        torch.manual_seed(0)
        shard = DistributedSampler(loader.dataset, 2, rank, shuffle=False)
        (batch,) = DataLoader(loader.dataset, sampler=shard, collate_fn=loader.collate_fn)
        return batch.e_id.tolist()

    loader = NeighborLoader(star(), [5], [0, 0])
    assert first(0) == first(0) != first(1)


@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}], ids=str)
def test_accelerate_shards_the_inputs(workers):
    data = plain()
    loader = NeighborLoader(data, [2], batch_size=10, policy="labor", **workers)
    shards = [prepare_data_loader(loader, num_processes=2, process_index=rank) for rank in range(2)]
    batches = [batch for shard in shards for batch in shard]
    assert sorted(torch.cat([batch.input_id for batch in batches]).tolist()) == list(range(60))
    assert all("sampler_weight" in batch and torch.equal(batch.x, data.x[batch.n_id]) for batch in batches)
    assert shards[0].num_workers == workers.get("num_workers", 0)
