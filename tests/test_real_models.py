"""MiniLM and the ResNets, against onnxruntime. `make test-models` fetches them."""

import os
from pathlib import Path

import onnx
import pytest

from oracle import assert_same_outputs, onnxruntime_outputs, operators
from workloads import WORKLOADS, Workload

pytestmark = pytest.mark.models


def path_of(name):
    return Path(os.environ["TENSORCELL_MODELS"], f"{name}.onnx").resolve()


@pytest.mark.parametrize("workload", [*WORKLOADS, Workload("resnet18", 3)], ids=str)
def test_optimized_model_keeps_its_outputs(tc, workload):
    original, feeds = path_of(workload.model), workload.feeds()
    want = onnxruntime_outputs(original, feeds)
    tc.ok("optimize", original, "-o", "standard.onnx")
    tc.ok("optimize", original, "-o", "cpu.onnx", "--pass", "cpu")
    optimized = tc.folder / "standard.onnx"
    onnx.checker.check_model(optimized, full_check=True)
    assert len(operators(onnx.load(optimized))) < len(operators(onnx.load(original)))
    assert_same_outputs(onnxruntime_outputs(optimized, feeds), want)
    assert_same_outputs(tc.run(original, feeds, "--threads", 1), want)
    assert_same_outputs(tc.run(optimized, feeds, "--threads", 2), want)
    assert_same_outputs(tc.run("cpu.onnx", feeds), want)


@pytest.mark.parametrize("name", sorted({workload.model for workload in WORKLOADS}))
def test_load_and_save_lose_nothing(tc, name):
    tc.ok("optimize", path_of(name), "-o", "copy.onnx", "--skip", "standard")
    same = onnx.load(tc.folder / "copy.onnx") == onnx.load(path_of(name))
    assert same
