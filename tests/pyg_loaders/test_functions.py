"""Policies and operators that are Python functions, with torch."""

import logging
import threading

import numpy as np
import pytest
import torch
from graphs import plain

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader


class Best(torch.nn.Module):
    """Picks the neighbours with the highest learned scores."""

    def __init__(self):
        super().__init__()
        self.score = torch.nn.Parameter(torch.rand(60))
        self.threads = []

    def forward(self, hops):
        self.threads.append(threading.current_thread())
        for hop in hops:
            scores = [self.score[list(nodes)] for nodes in hop.neighbors()]
            best = [each.topk(hop.take(len(each))) for each in scores]
            hop.pick(each.indices for each in best)
            sdk.add_column("score", torch.cat([each.values for each in best]))


def test_a_policy_sees_the_model_of_each_step():
    data = plain()
    model = Best()
    source, target = data.edge_index
    for step, batch in enumerate(NeighborLoader(data, [1], batch_size=1, policy=model)):
        assert model.threads == [threading.current_thread()] * (step + 1)
        expected = model.score[source[target == step]].sort().values[-1:]
        assert torch.equal(model.score[batch.n_id[batch.edge_index[0]]], expected)
        model.score.data = torch.rand(60)
    assert step == 59


def test_workers_are_used_only_on_request():
    for loader in (NeighborLoader, LinkNeighborLoader):
        for workers in ({}, {"num_workers": 2}):
            model = Best()
            batches = list(loader(plain(), [2], batch_size=20, policy=model, **workers))
            assert [thread is threading.current_thread() for thread in model.threads] == [not workers] * len(batches)


def test_a_policy_reads_rows_of_node_features():
    data = plain()
    data.embedding = torch.randn(data.num_nodes, 2, 3)
    seen = []

    def reads(hops):
        seen.append(np.asarray(sdk.node_data("embedding")))

    NeighborLoader(data, [2], policy=reads, columns=["embedding"])([0])
    np.testing.assert_array_equal(seen[0], data.embedding)
    with pytest.raises(tc.Error, match="needs one number for each"):
        NeighborLoader(data, [2], time_attr="embedding")


def test_what_a_policy_logs_reaches_the_logger(caplog):
    def talks(hops, word: str = ""):
        sdk.log(word)

    with caplog.at_level(logging.INFO, "tensorcell.sampler"):
        list(NeighborLoader(plain(), [2], batch_size=30, policy=talks, word="hello"))
    assert caplog.messages == ["hello"] * 2


def test_an_operator_runs_a_torch_module(tmp_path):
    layer = torch.nn.Linear(3, 3)
    (tmp_path / "model.tcg").write_text("graph (x: f32[N,3]) -> (y) { y = com.acme.Layer(x) }")
    operator = sdk.operator("com.acme.Layer")(lambda x: layer(torch.from_dlpack(x)))
    x = torch.randn(4, 3)
    (y,) = tc.Session(tmp_path / "model.tcg", plugins=[operator]).run(None, {"x": x})
    np.testing.assert_array_equal(y, layer(x).detach())
