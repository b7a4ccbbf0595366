"""The inference stage against NumPy, and against `Session` in this process."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import ray
from pyarrow import parquet

import tensorcell as tc
import tensorcell.ray as stages

GELU = Path(__file__).parents[2] / "example-passes/gelu.wasm"
X = np.random.default_rng(0).standard_normal((100, 4), np.float32)
ITEMS = [{"n": n, "x": x} for n, x in enumerate(X)]
SOFTMAX = np.exp(X) / np.exp(X).sum(1, keepdims=True)


@pytest.fixture
def model(tmp_path):
    def write(text):
        (tmp_path / "model.tcg").write_text(text)
        return tmp_path / "model.tcg"

    return write


def column(dataset, name):
    return [row[name] for row in sorted(dataset.take_all(), key=lambda row: row["n"])]


def test_results_equal_those_of_one_process_without_any_file(model, tmp_path, two):
    path, plugin = model("graph (x: f32[N,4]) -> (y) { y = com.example.Gelu(x) }"), shutil.copy(GELU, tmp_path)
    [expected] = tc.Session(path, plugins=[plugin]).run(None, {"x": X})
    datasets = [
        stages.infer(ray.data.from_items(items, override_num_blocks=blocks), path, plugins=[plugin], **two)
        for items, blocks in ((ITEMS, 2), (ITEMS[::-1], 9))
    ]
    shutil.rmtree(tmp_path)
    for dataset in datasets:
        np.testing.assert_array_equal(np.stack(column(dataset, "y")), expected, strict=True)


def test_a_worker_is_killed_half_way(model, two, dies_once):
    die, note = dies_once

    def rows(batch):
        if 50 in batch["id"]:
            die()
        return {"n": batch["id"], "x": X[batch["id"]]}

    # Ray runs this step in the workers of the next.
    dataset = ray.data.from_items([{"id": n} for n in range(100)], override_num_blocks=10)
    dataset = dataset.map_batches(rows, udf_modifying_row_count=False)
    path = model("graph (x: f32[N,4]) -> (y) { y = Softmax(x) }")
    found = np.stack(column(stages.infer(dataset, path, batch_size=10, **two), "y"))
    assert b"Infer" in note.read_bytes()
    np.testing.assert_array_equal(found, tc.Session(path).run(None, {"x": X})[0])
    np.testing.assert_allclose(found, SOFTMAX, rtol=1e-5)


def test_a_fixed_batch_is_filled_and_columns_are_chosen(model):
    path = model("graph (a: f32[8,4]) -> (y, z, k) { y = Softmax(a)  z = Neg(a)  k = ArgMax<axis=1, keepdims=0>(a) }")
    dataset = ray.data.from_items(ITEMS, override_num_blocks=3)
    dataset = stages.infer(dataset, path, inputs={"a": "x"}, outputs={"y": "scores", "k": "best"}).materialize()
    assert dataset.columns() == ["n", "x", "scores", "best"]
    np.testing.assert_allclose(np.stack(column(dataset, "scores")), SOFTMAX, rtol=1e-5)
    assert column(dataset, "best") == X.argmax(1).tolist()


def test_lists_of_any_lengths(model):
    ids = [list(range(3 if n < 20 else n % 5 + 1)) for n in range(40)]
    dataset = ray.data.from_items([{"n": n, "ids": each} for n, each in enumerate(ids)], override_num_blocks=4)
    dataset = stages.infer(dataset, model("graph (ids: i64[N,L]) -> (y) { y = Mul(ids, ids) }"), batch_size=10)
    found = {
        n: y.tolist()
        for batch in dataset.iter_batches(batch_size=40)
        for n, y in zip(batch["n"], batch["y"], strict=True)
    }
    assert found == {n: [each**2 for each in row] for n, row in enumerate(ids)}


def test_lists_of_one_length_from_parquet(model, tmp_path):
    file = str(tmp_path / "x.parquet")
    rows = [{"n": n, "x": x.tolist()} for n, x in enumerate(X)]
    parquet.write_table(pa.Table.from_pylist(rows, pa.schema({"n": pa.int64(), "x": pa.list_(pa.float32())})), file)
    dataset = stages.infer(ray.data.read_parquet(file), model("graph (x: f32[N,4]) -> (y) { y = Softmax(x) }"))
    np.testing.assert_allclose(np.stack(column(dataset, "y")), SOFTMAX, rtol=1e-5)


def test_sampled_subgraphs_feed_a_model(model):
    graph = tc.Graph.from_edges(*np.random.default_rng(0).integers(0, 100, (2, 900)), 100)
    sampler = tc.Sampler(graph, fanout=[3], node_features={"x": X})
    path = model("graph (x: f32[N,4], edge_index: i64[2,E]) -> (y) { y = Gather(x, edge_index) }")
    dataset = stages.batches(sampler, np.arange(100), 16, seed=0)
    rows = stages.infer(dataset, path, inputs={"x": "node_features.x"}, stack=False).take_all()
    for row, batch in zip(
        sorted(rows, key=lambda row: row["step"]), sampler.batches(range(100), 16, seed=0), strict=True
    ):
        np.testing.assert_array_equal(row["y"], X[batch.node[batch.edge_index]], strict=True)


def test_mistakes_are_named(model):
    dataset, path = ray.data.from_items(ITEMS), model("graph (x: f32[N,4]) -> (y) { y = ReduceSum<keepdims=0>(x) }")
    with pytest.raises(tc.Error, match="no input 'image'"):
        stages.infer(dataset, path, inputs={"image": "x"})
    with pytest.raises(tc.Error, match="no output 'z'"):
        stages.infer(dataset, path, outputs=["z"])
    with pytest.raises(tc.Error, match=r"must be a ray\.data\.Dataset"):
        stages.infer(ITEMS, path)
    with pytest.raises(Exception, match="stack=False"):
        stages.infer(dataset, path).take_all()
