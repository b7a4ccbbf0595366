"""This platform's command beside what `jobs.py` recorded on another, in the folder TENSORCELL_REFERENCE."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

from jobs import GRAPHS, SAMPLES
from oracle import assert_same_outputs, model_from, onnxruntime_outputs
from small_networks import NETWORKS, floats

REFERENCE = Path(os.environ["TENSORCELL_REFERENCE"]).resolve()
RESULTS = REFERENCE / "results"


@pytest.fixture(autouse=True)
def inputs(tc):
    shutil.copytree(REFERENCE / "inputs", tc.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("result", SAMPLES)
def test_samples_are_the_same(tc, result):
    tc.ok(*SAMPLES[result].split(), "-o", result)
    got, want = tc.arrays(result), tc.arrays(RESULTS / result)
    assert list(got) == list(want) and max(array.size for array in want.values()) > 100
    for name, array in want.items():
        np.testing.assert_array_equal(got[name], array, strict=True, err_msg=name)


@pytest.mark.parametrize("result", GRAPHS)
def test_optimised_graphs_are_the_same(tc, result):
    tc.ok(*GRAPHS[result].split(), "-o", result)
    got, want = onnx.load(tc.folder / result), onnx.load(RESULTS / result)
    for ours, theirs in zip(got.graph.initializer, want.graph.initializer, strict=True):
        # A sum rounds by the size of its terms, however small it comes out.
        values = to_array(theirs)
        atol = 1e-6 * np.abs(values).max(initial=0) if values.dtype.kind == "f" else 0
        np.testing.assert_allclose(to_array(ours), values, rtol=0, atol=atol, strict=True, err_msg=ours.name)
        ours.raw_data = theirs.raw_data = b""
    assert got == want


@pytest.mark.parametrize("name", NETWORKS)
def test_runs_agree_with_onnxruntime(tc, name):
    """Both the plain model, and the one that the other platform has prepared."""
    feeds = tc.arrays(f"{name}.npz")
    want = onnxruntime_outputs(tc.folder / f"{name}.onnx", feeds)
    shutil.copy(RESULTS / f"{name}-cpu.onnx", tc.folder)
    for model in [f"{name}.onnx", f"{name}-cpu.onnx"]:
        assert_same_outputs(tc.run(model, feeds, "--skip", "cpu"), want)


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_a_mapped_model_is_saved_over_itself(tc, flags):
    model = model_from("net (float[2,700] x) => (float[2,700] y) { y = MatMul(x, w) }", w=floats(700, 700))
    path, feeds = tc.write("a folder/modèle 模型.onnx", model), {"x": floats(2, 700)}
    for _ in range(2):
        tc.ok("optimize", path, "-o", path, *flags)
    assert len(list((tc.folder / "a folder").iterdir())) == 1 + len(flags)
    assert_same_outputs(tc.run(path, feeds, "--skip", "cpu"), onnxruntime_outputs(model, feeds))


def test_a_mapped_graph_is_saved_over_itself(tc):
    tc.ok("convert", tc.write("large.npy", np.random.default_rng(0).integers(0, 999, (2, 300_000))), "-o", "g.tcgraph")
    before = tc.files()
    tc.ok("convert", "g.tcgraph", "-o", "g.tcgraph")
    assert tc.files() == before


def test_a_new_project_is_the_same(tc):
    def files(top):
        paths = (path for path in top.rglob("*") if path.is_file())
        return {path.relative_to(top): path.read_bytes() for path in paths}

    tc.ok("new", "project", "--kind", "pass", "--lang", "c")
    assert files(tc.folder / "project") == files(RESULTS / "project")
