"""The sampling stages against `Sampler` in this process."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import ray

import confined_ray
import shared_memory
import tensorcell as tc
import tensorcell.ray as stages

TOP_P = Path(__file__).parents[2] / "example-passes/top-p.wasm"
NODES, EDGES = 2000, 30_000
RANDOM = np.random.default_rng(0)
SRC, DST = RANDOM.integers(0, NODES - 10, (2, EDGES))
COLUMNS = {"w": RANDOM.random(EDGES), "t": RANDOM.integers(0, 100, EDGES)}
X = RANDOM.random((NODES, 3), np.float32)
EPOCH = {"seeds": np.arange(NODES), "batch_size": 48, "shuffle": True, "seed": 7}


def graph():
    return tc.Graph.from_edges(SRC, DST, NODES, COLUMNS)


def sampler():
    return tc.Sampler(graph(), fanout=[4, 3], weight="w", node_features={"x": X})


def assert_same(row, batch):
    for name in ("node", "edge", "edge_index", "seeds", "num_sampled_nodes", "num_sampled_edges"):
        np.testing.assert_array_equal(row[name], np.asarray(getattr(batch, name), np.int64), strict=True)


def assert_epoch(rows, batches):
    rows = sorted(rows, key=lambda row: row["step"])
    assert [row["step"] for row in rows] == list(range(len(batches)))
    for row, batch in zip(rows, batches, strict=True):
        assert_same(row, batch)
        np.testing.assert_array_equal(row["positions"], batch.positions)
        np.testing.assert_array_equal(row["node_features.x"], X[batch.node], strict=True)


def test_an_epoch_equals_that_of_one_process_without_any_file(tmp_path, two):
    graph().save(tmp_path / "g.tcgraph")
    plugin = tc.load_plugin(shutil.copy(TOP_P, tmp_path))
    mapped = tc.Graph.load(tmp_path / "g.tcgraph")
    own = tc.Sampler(mapped, plugin["top-p"], fanout=[4, 3], weight="w", top_p=0.5, node_features={"x": X})
    dataset = stages.batches(own, **EPOCH, exclude=np.arange(5000), **two)
    shutil.rmtree(tmp_path)
    assert_epoch(dataset.take_all(), own.batches(**EPOCH, exclude=np.arange(5000)))


def test_a_worker_with_more_cpus_gives_the_same_epoch(cluster):
    large = confined_ray.add_node(cluster, num_cpus=2)
    try:
        assert_epoch(stages.batches(sampler(), **EPOCH, num_cpus=2).take_all(), sampler().batches(**EPOCH))
    finally:
        cluster.remove_node(large)


def test_a_worker_is_killed_half_way(two, dies_once):
    (die, note), own = dies_once, sampler()
    middle = list(own.batches(**EPOCH))[21].positions

    def edges(batch):
        if np.array_equal(batch.positions, middle):
            die()
        return {"edge": batch.edge}

    rows = stages.batches(own, **EPOCH, transform=edges, **two).take_all()
    assert b"SampleEpoch" in note.read_bytes()
    found = sorted((row["step"], row["edge"].tolist()) for row in rows)
    assert found == [(step, batch.edge.tolist()) for step, batch in enumerate(own.batches(**EPOCH))]


def test_a_node_is_lost_half_way(cluster, two, tmp_path):
    own, [second] = sampler(), cluster.worker_nodes
    doomed, stuck = second.node_id, tmp_path / "stuck"

    def edges(batch, done=[]):  # noqa: B006
        node = ray.get_runtime_context().get_node_id()
        done.append(batch.positions)
        if node == doomed and len(done) == 4:
            stuck.touch()
            time.sleep(600)
        while node != doomed and not stuck.exists():
            time.sleep(0.05)
        return {"edge": batch.edge}

    found = []
    for batch in stages.batches(own, **EPOCH, transform=edges, **two).iter_batches(batch_size=None, prefetch_batches=0):
        found += zip(batch["step"], map(np.ndarray.tolist, batch["edge"]), strict=True)
        if stuck.exists() and second in cluster.worker_nodes:
            cluster.remove_node(second, allow_graceful=False)
            confined_ray.add_node(cluster, num_cpus=1, object_store_memory=1 << 30, resources={"second": 1})
    assert second not in cluster.worker_nodes
    assert sorted(found) == [(step, batch.edge.tolist()) for step, batch in enumerate(own.batches(**EPOCH))]


def test_rows_do_not_depend_on_blocks_or_their_order(two):
    own = tc.Sampler(graph(), fanout=[3, 2], time="t")
    stored = stages.put(own)
    items = [
        {"n": n, "ids": [NODES - 1 - n % 30, n % 30][: 1 + n % 2], "at": [50, 90][: 1 + n % 2], "out": [n, n + 1]}
        for n in range(90)
    ]
    runs = []
    for order, blocks, size in ((items, 1, None), (items[::-1], 7, 5)):
        dataset = ray.data.from_items(order, override_num_blocks=blocks)
        columns = {"seed_time": "at", "exclude": "out", "key": "n"}
        rows = stages.sample(dataset, stored, "ids", seed=3, **columns, batch_size=size, **two).take_all()
        for row in rows:
            assert_same(row, own.sample(row["ids"], seed=row["random_seed"], seed_time=row["at"], exclude=row["out"]))
        runs.append({row["n"]: row["random_seed"] for row in rows})
    assert runs[0] == runs[1] and len(set(runs[0].values())) == 90


def test_a_row_for_each_node_of_a_range():
    own = tc.Sampler(graph(), "walk", length=5, weight="w")
    rows = [stages.sample(ray.data.range(NODES), own, seed=seed).take_all() for seed in (0, 1)]
    assert sorted(row["id"] for row in rows[0]) == list(range(NODES))
    assert not {row["random_seed"] for row in rows[0]} & {row["random_seed"] for row in rows[1]}
    for row in rows[0]:
        np.testing.assert_array_equal(row["nodes"], own.sample(row["id"], seed=row["random_seed"]).nodes, strict=True)


def test_a_typed_graph_names_its_columns_by_type():
    cites, writes = ("paper", "cites", "paper"), ("author", "writes", "paper")
    typed = tc.Graph.from_typed_edges({cites: (SRC, DST), writes: (SRC % 50, DST)}, {"paper": NODES})
    own = tc.Sampler(typed, "labor", fanout=[2], node_features={"paper": {"x": X}})
    for row in stages.sample(ray.data.range(5), own, {"paper": "id"}).take_all():
        batch = own.sample({"paper": row["id"]}, seed=row["random_seed"])
        np.testing.assert_array_equal(row["edge_index.author.writes.paper"], batch.edge_index[writes])
        np.testing.assert_array_equal(row["columns.paper.cites.paper.weight"], batch.columns[cites]["weight"])
        np.testing.assert_array_equal(row["node_features.paper.x"], X[batch.node["paper"]])


def test_an_epoch_without_a_seed_is_drawn_once_and_may_be_empty():
    dataset = stages.batches(sampler(), np.arange(100), 30, shuffle=True)
    assert sorted(np.concatenate([row["positions"] for row in dataset.take_all()])) == list(range(100))
    assert stages.batches(sampler(), []).take_all() == []


@pytest.mark.parametrize(
    ("settings", "times"),
    [({"sampler": "walk", "weight": "w"}, None), ({"fanout": [5], "time": "t", "node_features": "x"}, [50])],
)
def test_a_machine_holds_the_graph_its_indexes_and_features_once(settings, times):
    nodes, edges = 100_000, 4_000_000
    columns = {"w": RANDOM.random(edges, np.float32), "t": RANDOM.integers(0, 100, edges, np.int32)}
    large = tc.Graph.from_edges(*RANDOM.integers(0, nodes, (2, edges)), nodes, columns)
    features = {"node_features": {"x": np.ones((nodes, 80), np.float32)}} if "node_features" in settings else {}
    stored = stages.put(tc.Sampler(large, **settings | features))
    request = {"seeds": [5], "seed_time": times}
    held = shared_memory.held(stored, request, 3, resources={"second": 0.01})
    # 16 bytes an edge for the graph and 16 for the indexes; the smallest array has 4.
    assert held.mapped == pytest.approx(32 * edges + (32e6 if features else 0), rel=0.03)
    assert held.shared <= held.mapped * 1.01 and held.private < 2 * edges


def test_mistakes_are_named():
    with pytest.raises(tc.Error, match="out of range"):
        stages.batches(sampler(), [NODES])
    with pytest.raises(tc.Error, match=r"call tensorcell\.ray\.sample"):
        stages.batches(sampler(), ray.data.range(3))
    with pytest.raises(tc.Error, match="name of a column"):
        stages.sample(ray.data.range(3), sampler(), [1, 2])
    with pytest.raises(tc.Error, match=r"must be a tensorcell\.Sampler"):
        stages.sample(ray.data.range(3), graph())
    for item, cause in (({"paper": 1}, "no column 'id'"), ({"id": 1, "node": 2}, "already has a column 'node'")):
        with pytest.raises(Exception, match=cause):
            stages.sample(ray.data.from_items([item]), sampler()).take_all()
