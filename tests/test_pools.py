"""Channels-first pools on rows that are long enough for vectors, under random attributes, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import tensorcell as tc
from oracle import onnxruntime_outputs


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
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, feeds["x"].shape)
    graph = helper.make_graph([node], "pool", [x], [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    (ours,) = tc.Session(model.SerializeToString(), threads=2).run(None, feeds)
    np.testing.assert_allclose(ours, onnxruntime_outputs(model, feeds)["y"], rtol=1e-5, atol=1e-6)
