"""The example application in TENSORCELL_RUNTIME_ONLY runs what the full build prepares."""

import os
import subprocess
from pathlib import Path

import pytest

from oracle import assert_same_outputs, onnxruntime_outputs
from small_networks import NETWORKS

APPLICATION = Path(os.environ["TENSORCELL_RUNTIME_ONLY"]).resolve()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_prepared_model_agrees_with_onnxruntime(tc, name):
    model, feeds = NETWORKS[name]()
    tc.ok("optimize", tc.write("model.onnx", model), "--pass", "cpu", "-o", "cpu.onnx")
    subprocess.run([APPLICATION, "cpu.onnx", tc.write("in.npz", feeds), "out.npz", "2"], cwd=tc.folder, check=True)
    assert_same_outputs(tc.arrays("out.npz"), onnxruntime_outputs(model, feeds))
