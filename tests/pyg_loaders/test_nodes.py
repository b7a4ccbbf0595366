import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import CITES, WRITES, WRITTEN, assert_same, plain, typed, unordered
from torch_geometric import loader as pyg
from torch_geometric.data import Data
from torch_geometric.sampler import NumNeighbors

import tensorcell as tc
from tensorcell.pyg import NeighborLoader

SEEDS = torch.tensor([5, 1, 33, 8, 59, 20, 0, 41, 17])
TIMES = torch.tensor([90, 10, 50, 70, 99, 0, 30, 60, 80])
TOP_P = Path(__file__).parents[2] / "example-passes/top-p.wasm"


def double(batch):
    return batch.apply(lambda x: 2 * x, "x")


def reverse(out):
    if not isinstance(out.row, dict):
        out.row, out.col = out.col, out.row
    else:
        out.row[CITES], out.col[CITES] = out.col[CITES], out.row[CITES]
    return out


ARGUMENTS = [
    {},
    {"replace": True},
    {"disjoint": True},
    {"subgraph_type": "induced"},
    {"directed": False},
    {"weight_attr": "w"},
    {"time_attr": "born"},
    {"time_attr": "born", "input_time": TIMES},
    {"time_attr": "t", "input_time": TIMES},
    {"time_attr": "t", "input_time": TIMES, "temporal_strategy": "last"},
    {"transform": double},
    {"drop_last": True},
    {"input_id": 7 * SEEDS},
    {"filter_per_worker": False},
    {"sampler": [8, 2, 3, 0, 1]},
    {"transform_sampler_output": reverse},
    {"num_workers": 0},
    {"num_workers": 1, "prefetch_factor": 3, "timeout": 60, "worker_init_fn": abs, "in_order": False},
    {"num_workers": 1, "persistent_workers": True},
]


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=lambda each: ",".join(each))
@pytest.mark.parametrize("make", [plain, typed])
def test_a_full_batch_is_pygs(make, arguments):
    given = {"input_nodes": SEEDS if make is plain else ("paper", SEEDS), "batch_size": 4} | arguments
    assert_same(NeighborLoader(make(), [-1, -1], **given), pyg.NeighborLoader(make(), [-1, -1], **given))


@pytest.mark.parametrize("make", [plain, typed])
def test_bidirectional_batches_are_pygs(make):
    data = make()
    if make is plain:
        # Which id an edge keeps is open if it has a parallel or a reverse edge.
        data.edge_index = torch.combinations(torch.arange(60))[torch.randperm(1770)[:200]].t().contiguous()
    given = {"input_nodes": None if make is plain else "paper", "batch_size": 16, "subgraph_type": "bidirectional"}
    assert_same(NeighborLoader(data, [-1, -1], **given), pyg.NeighborLoader(data, [-1, -1], **given))


@pytest.mark.parametrize(
    ("make", "fanout", "inputs"),
    [
        (plain, [-1], None),
        (plain, [-1, 0], plain().mask),
        (plain, [-1], [3, 4]),
        (plain, [], SEEDS),
        (typed, [-1, -1, -1], "venue"),
        (typed, [-1], ("author", None)),
        (typed, [-1], ("author", typed()["author"].mask)),
        (typed, {WRITES: [-1, 0], WRITTEN: [0, -1], CITES: [-1, -1], ("paper", "in", "venue"): [0, 0]}, "paper"),
        (typed, NumNeighbors({CITES: [0, -1]}, default=[-1, 0]), "paper"),
    ],
)
def test_inputs_and_fanouts_mean_what_they_do_in_pyg(make, fanout, inputs):
    assert_same(*(loader(make(), fanout, inputs, batch_size=7) for loader in (NeighborLoader, pyg.NeighborLoader)))


def test_the_latest_edges_are_pygs():
    data = plain()
    data.t = torch.randperm(200)
    given = {"input_nodes": SEEDS, "input_time": 2 * TIMES, "time_attr": "t", "temporal_strategy": "last"}
    assert_same(*(each(data, [2, 1], batch_size=4, **given) for each in (NeighborLoader, pyg.NeighborLoader)))


@pytest.mark.parametrize("replace", [False, True])
def test_a_seed_gets_its_fanout_and_repeats_come_first(replace):
    data, seeds = plain(), torch.tensor([7, 3, 7, 9, 3])
    (batch,) = NeighborLoader(data, [3], seeds, batch_size=5, replace=replace)
    degrees = data.edge_index[1].bincount(minlength=60)[seeds]
    assert torch.equal(batch.n_id[: batch.batch_size], seeds)
    assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
    assert torch.equal(
        batch.edge_index[1].bincount(minlength=5), 3 * degrees.sign() if replace else degrees.clamp(max=3)
    )


def test_manual_seed_repeats_epochs_whatever_the_threads():
    def epochs(seed, workers):
        loader = NeighborLoader(plain(), [2, 2], batch_size=8, shuffle=True, num_workers=workers)
        torch.manual_seed(seed)
        return [[(batch.e_id.tolist(), torch.rand(1).item()) for batch in loader] for _ in range(2)]

    first, second = epochs(1, 0)
    assert [first, second] == epochs(1, 3) != epochs(2, 3)
    loader = NeighborLoader(plain(), [1], batch_size=60)
    assert first != second and not torch.equal(next(iter(loader)).e_id, next(iter(loader)).e_id)


def test_kept_batches_are_not_overwritten():
    data = plain()
    kept = [(batch.x, batch.n_id) for batch in NeighborLoader(data, [3, 3], batch_size=2, num_workers=2)]
    assert len(kept) == 30 and all(torch.equal(x, data.x[ids]) for x, ids in kept)


def test_a_batch_has_the_features_of_the_moment():
    data = plain()
    loader = NeighborLoader(data, [3], batch_size=10, num_workers=2)
    for _ in range(2):
        for batch in loader:
            assert all(torch.equal(batch[name], data[name][batch.n_id]) for name in ("x", "y", "strided"))
            data.x += 1
            data.strided.mul_(2)
            data.y = data.y + 1


def test_gradients_reach_learned_features():
    data = plain()
    data.x.requires_grad_()
    batch = NeighborLoader(data, [3])([4, 5])
    batch.x.sum().backward()
    assert data.x.grad[:, 0].nonzero().flatten().tolist() == sorted(batch.n_id.tolist())


def test_a_zero_weight_is_never_drawn():
    data = plain()
    data.w[::2] = 0
    for fanout in (-1, 3):
        (batch,) = NeighborLoader(data, [fanout], batch_size=60, weight_attr="w")
        assert batch.num_edges > 50 and (batch.e_id % 2 == 1).all()


def test_what_pyg_refuses_to_combine_works():
    data, times = plain(), torch.full((60,), 50)
    data.w[::2] = 0
    (batch,) = NeighborLoader(data, [-1], input_time=times, time_attr="t", weight_attr="w", batch_size=60)
    assert torch.equal(batch.e_id.sort().values, ((data.t <= 50) & (data.w > 0)).nonzero().flatten())
    (batch,) = NeighborLoader(data, [3], SEEDS, disjoint=True, subgraph_type="induced", batch_size=9)
    for seed in range(9):
        inside = torch.isin(data.edge_index, batch.n_id[batch.batch == seed]).all(0).nonzero().flatten()
        assert torch.equal(batch.e_id[batch.batch[batch.edge_index[0]] == seed].sort().values, inside)


def test_pytorch_splits_the_batches():
    for order in (lambda: {"batch_sampler": [[4, 1], [0]]}, lambda: {"shuffle": True, "generator": torch.Generator()}):
        assert_same(*(each(plain(), [-1], SEEDS, **order()) for each in (NeighborLoader, pyg.NeighborLoader)))


def test_other_samplers_take_their_options():
    star = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), w=torch.tensor([1.0, 6, 3]), num_nodes=4)
    top_p = tc.load_plugin(TOP_P)["top-p"]
    for share, edges in ((0.5, [1]), (0.8, [1, 2])):
        (batch,) = NeighborLoader(star, [-1], [0], weight_attr="w", policy=top_p, top_p=share)
        assert sorted(batch.e_id.tolist()) == edges
    (batch,) = NeighborLoader(plain(), [2, 2], SEEDS, batch_size=9, policy="labor", frontier="new")
    assert batch.e_id.unique().shape == batch.sampler_weight.shape == (batch.num_edges,)
    data = plain()
    (batch,) = NeighborLoader(data, None, SEEDS, batch_size=9, policy="saint")
    assert batch.num_edges == torch.isin(data.edge_index, batch.n_id).all(0).sum()


def test_a_policy_that_expands_all_nodes_gives_each_hop_its_edges():
    data = plain()
    for arguments in ({"policy": "labor"}, {"frontier": "all"}):
        (batch,) = NeighborLoader(data, [-1, -1], SEEDS, batch_size=9, **arguments)
        expanded = torch.tensor(batch.num_sampled_nodes).cumsum(0)
        for edges, count in zip(batch.e_id.split(batch.num_sampled_edges), expanded[:2], strict=True):
            assert torch.equal(edges.sort().values, torch.isin(data.edge_index[1], batch.n_id[:count]).nonzero()[:, 0])


def test_the_old_keyword_is_refused_with_the_new_one():
    with pytest.raises(tc.Error, match="write policy='labor'"):
        NeighborLoader(plain(), [2], sampler="labor")
    with pytest.raises(tc.Error, match="write policy=plugin"):
        NeighborLoader(plain(), [2], sampler=tc.load_plugin(TOP_P)["top-p"])


def test_nanoseconds_and_dates_are_compared_exactly():
    start = np.datetime64("2024-05-01T00:00:00", "ns")
    ends = torch.tensor([[1, 2, 3, 4], [0, 0, 0, 0]])
    stamps = start + np.arange(4)
    forms = [
        (stamps, [start + 2]),
        (torch.from_numpy(stamps.view(np.int64)), [int(start.view(np.int64)) + 2]),
        (torch.tensor([1.7e9, 1.7e9 + 1, 1.7e9 + 2, 1.7e9 + 3], dtype=torch.float64), [1.7e9 + 2.5]),
    ]
    for times, now in forms:
        data = Data(edge_index=ends, t=times, num_nodes=5)
        (batch,) = NeighborLoader(data, [2], [0], now, time_attr="t", temporal_strategy="last")
        assert batch.e_id.tolist() == [1, 2] and (batch.t == times[1:3]).all()
    with pytest.raises(tc.Error, match="`input_time` holds numbers, but the graph's times are datetime64"):
        NeighborLoader(Data(edge_index=ends, t=stamps, num_nodes=5), [2], [0], [5], time_attr="t")


NAN = torch.full((200,), torch.nan)


@pytest.mark.parametrize(
    ("name", "arguments", "changes"),
    [
        ("num_neighbors", {"num_neighbors": None}, {}),
        ("num_neighbors", {"num_neighbors": 5}, {}),
        ("num_neighbors", {"num_neighbors": [-2]}, {}),
        ("num_neighbors", {"num_neighbors": [1] * 2000}, {}),
        ("num_neighbors", {"num_neighbors": {CITES: [2]}}, {}),
        ("num_neighbors", {"policy": "saint"}, {}),
        ("temporal_strategy", {"policy": "labor", "time_attr": "born", "temporal_strategy": "last"}, {}),
        ("time_attr", {"policy": "saint", "num_neighbors": None, "time_attr": "born"}, {}),
        ("time_attr", {"time_attr": "t", "input_time": torch.zeros(60)}, {"t": NAN}),
        ("time_attr", {"time_attr": "x"}, {}),
        ("time_attr", {"time_attr": TIMES}, {}),
        ("input_time", {"time_attr": "t", "input_time": NAN[:60]}, {}),
        ("weight_attr", {"weight_attr": "w"}, {"w": -torch.ones(200)}),
        ("weight_attr", {"weight_attr": "w"}, {"w": torch.ones(200, dtype=torch.complex64)}),
        ("weight_attr", {"weight_attr": "y"}, {}),
        ("weight_attr", {"weight_attr": "edge_attr"}, {}),
        ("edge_index", {}, {"edge_index": torch.tensor([[0], [60]])}),
        ("edge_index", {}, {"edge_index": torch.zeros(200, 2)}),
    ],
)
def test_errors_are_in_the_callers_terms(name, arguments, changes):
    with pytest.raises(tc.Error, match=name) as caught:
        list(NeighborLoader(plain().update(changes), **{"num_neighbors": [2]} | arguments))
    assert not re.search(
        r"""fanout|seed_time|_data|_features|`(weight|time|strategy)`|['"](node|edge)['"]""", str(caught.value)
    )


def test_a_loader_pickles():
    loader = NeighborLoader(plain(), [-1], batch_size=30)
    assert [*map(unordered, pickle.loads(pickle.dumps(loader)))] == [*map(unordered, loader)]


def test_pygs_extensions_are_not_needed():
    script = """
import sys
sys.modules.update(pyg_lib=None, torch_sparse=None, torch_scatter=None, torch_cluster=None)
import torch, torch_geometric, tensorcell.pyg
data = torch_geometric.data.Data(edge_index=torch.tensor([[1], [0]]), num_nodes=2)
assert tensorcell.pyg.NeighborLoader(data, [1], subgraph_type="bidirectional")([0]).num_edges == 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("neighbor_sampler", object()),
        ("collate_fn", print),
        ("timeout", -5),
        ("fanout", [3]),
        ("colour", "red"),
        ("num_workers", -1),
        ("batch_size", 0),
        ("subgraph_type", "all"),
        ("temporal_strategy", "last"),
        ("time_attr", "when"),
        ("weight_attr", "mass"),
        ("input_time", torch.zeros(60)),
        ("input_id", SEEDS),
        ("input_nodes", [60]),
        ("input_nodes", [-1]),
        ("input_nodes", [0.5]),
        ("input_nodes", torch.ones(5, dtype=torch.bool)),
        ("sampler", "labor"),
        ("policy", "walk"),
        ("policy", "hard"),
        ("policy", "top-p.wasm"),
        ("frontier", "old"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, value):
    with pytest.raises(tc.Error, match=name):
        NeighborLoader(plain(), [2], **{name: value})


def test_data_that_does_not_fit_is_refused():
    with pytest.raises(tc.Error, match="adj_t"):
        NeighborLoader(Data(adj_t=torch.ones(3, 3), num_nodes=3), [2])
    with pytest.raises(tc.Error, match="input_nodes"):
        NeighborLoader(typed(), [2])
    with pytest.raises(tc.Error, match="num_neighbors"):
        NeighborLoader(typed(), {CITES: [2]}, "paper")
    with pytest.raises(tc.Error, match="input_time"):
        NeighborLoader(plain(), [2], time_attr="t")
