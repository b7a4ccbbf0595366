"""The example application in TENSORCELL_RUNTIME_ONLY runs what the full build prepares."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from oracle import assert_same_outputs, onnxruntime_outputs
from small_networks import NETWORKS

APPLICATION = Path(os.environ["TENSORCELL_RUNTIME_ONLY"]).resolve()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_prepared_model_agrees_with_onnxruntime(tc, name):
    model, feeds = NETWORKS[name]()
    tc.ok("optimize", tc.write("model.onnx", model), "--pass", "cpu", "-o", "cpu.onnx")
    inputs = [tc.write(f"{name}.npy", array) for name, array in feeds.items()]
    subprocess.run([APPLICATION, "cpu.onnx", "2", *inputs], cwd=tc.folder, check=True)
    want = onnxruntime_outputs(model, feeds)
    assert_same_outputs({name: np.load(tc.folder / f"output-{index}.npy") for index, name in enumerate(want)}, want)
