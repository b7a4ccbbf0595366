"""The real models, against onnxruntime. `make test-models` fetches them."""

import filecmp
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from driver import ROOT, Tensorcell
from oracle import assert_same_outputs, onnxruntime_outputs, operators
from workloads import MODELS, sizes_of

pytestmark = pytest.mark.models

MISTAKEN = ROOT / "tests/plugins/mistaken.wasm"


def path_of(name):
    return Path(os.environ["TENSORCELL_MODELS"], f"{name}.onnx").resolve()


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def optimized(name, tmp_path_factory):
    tc = Tensorcell(tmp_path_factory.mktemp(name))
    tc.ok("optimize", path_of(name), "-o", "standard.onnx")
    yield tc.folder / "standard.onnx"
    (tc.folder / "standard.onnx").unlink()


@pytest.fixture(autouse=True)
def leave_no_large_files(tc):
    yield
    for path in tc.folder.iterdir():
        path.unlink()


def test_the_checker_accepts_it(optimized):
    onnx.checker.check_model(optimized, full_check=True)


def test_it_is_no_larger(name, optimized):
    assert optimized.stat().st_size <= path_of(name).stat().st_size
    assert len(operators(onnx.load(optimized))) < len(operators(onnx.load(path_of(name))))


@pytest.mark.parametrize("size", [0, 1])
def test_onnxruntime_gives_the_same_outputs(name, optimized, size):
    feeds = sizes_of(name)[size].feeds()
    assert_same_outputs(onnxruntime_outputs(optimized, feeds), onnxruntime_outputs(path_of(name), feeds))


def test_optimizing_again_changes_nothing(tc, optimized):
    report = tc.json("optimize", optimized, "-o", "again.onnx")
    assert [entry["name"] for entry in report["passes"] if entry["changed"]] == []
    assert filecmp.cmp(optimized, tc.folder / "again.onnx", shallow=False)


def checks(tc, name, *flags):
    report = tc.json("optimize", path_of(name), "-o", "out.onnx", *flags)
    assert report["unsettled"] == []
    return {entry["check_reason"] or entry["check"] for entry in report["passes"] if entry["changed"]}


@pytest.mark.parametrize("pipeline", ["standard", "cpu"])
def test_the_built_in_passes_pass_the_check(tc, name, pipeline):
    assert checks(tc, name, "--check", "--pass", pipeline) == {"passed"}


@pytest.fixture(scope="module")
def third_party(tmp_path_factory):
    """The standard plugin under another name, and so with another digest."""
    code = (ROOT / "host/passes/standard.wasm").read_bytes()
    renamed, count = re.subn(rb"tensorcell(?=\d+\.\d+\.\d+)", b"thirdparty", code)
    assert count > 0
    path = tmp_path_factory.mktemp("third_party") / "third_party.wasm"
    path.write_bytes(renamed)
    return path


@pytest.mark.parametrize("pipeline", ["standard", "cpu"])
def test_the_built_in_passes_raise_no_false_alarm_as_a_third_party_plugin(tc, name, third_party, pipeline):
    assert checks(tc, name, "--plugin", third_party, "--pass", f"thirdparty/{pipeline}") == {"passed"}


def test_the_check_tells_rounding_from_a_small_mistake(tc, name):
    if name.endswith("-fp16"):
        pytest.skip("the plugin rewrites only sums in float32")
    assert checks(tc, name, "--plugin", MISTAKEN, "--pass", "round-otherwise") == {"passed"}
    flags = ["--plugin", MISTAKEN, "--pass", "scale-sums"]
    assert "changes results" in tc.refuses("optimize", path_of(name), "-o", "wrong.onnx", *flags)


def test_the_diff_accounts_for_every_node(tc, name, optimized):
    nodes = tc.json("diff", path_of(name), optimized)["nodes"]
    kept = nodes["same"] + nodes["changed"]
    assert kept + nodes["removed"] == len(operators(onnx.load(path_of(name))))
    assert kept + nodes["added"] == len(operators(onnx.load(optimized)))
    assert tc.json("diff", optimized, optimized)["same"]


@pytest.mark.parametrize("size", [0, 1])
def test_our_runtime_gives_the_same_outputs(tc, name, optimized, size):
    feeds = sizes_of(name)[size].feeds()
    want = onnxruntime_outputs(path_of(name), feeds)
    tc.ok("optimize", path_of(name), "-o", "cpu.onnx", "--pass", "cpu")
    for model, threads in ((path_of(name), 1), (optimized, 2), ("cpu.onnx", 2)):
        got = tc.run(model, feeds, "--threads", threads)
        if name.endswith(("-int8", "-fp16")):
            # Narrow types amplify rounding, so each runtime is judged by its distance from the float model.
            exact = onnxruntime_outputs(path_of(name.rpartition("-")[0]), feeds)
            for key, value in exact.items():
                assert np.linalg.norm(got[key] - value) < 1.25 * np.linalg.norm(want[key] - value)
        else:
            assert_same_outputs(got, want)


def test_load_and_save_lose_nothing(tc, name):
    tc.ok("optimize", path_of(name), "-o", "copy.onnx", "--skip", "standard")
    same = onnx.load(tc.folder / "copy.onnx") == onnx.load(path_of(name))
    assert same


@pytest.mark.parametrize("opset", [21, 14])
def test_another_opset_gives_the_same_outputs(tc, name, opset):
    tc.ok("optimize", path_of(name), "-o", "converted.onnx", "--pass", f"convert-opset:to={opset}")
    converted = tc.folder / "converted.onnx"
    onnx.checker.check_model(converted, full_check=True)
    feeds = sizes_of(name)[1].feeds()
    assert_same_outputs(onnxruntime_outputs(converted, feeds), onnxruntime_outputs(path_of(name), feeds))
