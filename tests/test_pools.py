"""Channels-first pools on rows that are long enough for vectors, under random attributes, against onnxruntime."""

import numpy as np
import pytest
from onnx import helper

from turns import model, opened


@pytest.mark.parametrize("seed", range(120))
def test_wide_pools_match_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 4))
    kernel = rng.integers(1, 5, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": rng.integers(1, 5, rank).tolist(),
        "dilations": rng.integers(1, 3, rank).tolist(),
        "pads": rng.integers(0, np.tile(kernel, 2)).tolist(),
        "ceil_mode": int(rng.integers(2)),
    }
    if seed % 2:
        attributes["count_include_pad"] = int(rng.integers(2))
    feeds = {"x": rng.standard_normal((2, 3, *rng.integers(7, 12, rank - 1), rng.integers(60, 90)), np.float32)}
    node = helper.make_node("AveragePool" if seed % 2 else "MaxPool", ["x"], ["y"], **attributes)
    ours, theirs = opened(model([node], feeds, {}, ["y"], 22), feeds, ["tensorcell", "onnxruntime"], 2)
    np.testing.assert_allclose(ours()[0], theirs()[0], rtol=1e-5, atol=1e-6)
