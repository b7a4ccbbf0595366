"""On random graphs, with onnxruntime as the oracle. `make test-random` tries many more."""

import os

import onnx
import pytest

from oracle import assert_same_outputs, onnxruntime_outputs
from random_graphs import random_model

COUNT = int(os.environ.get("TENSORCELL_RANDOM_GRAPHS", "40"))


def assert_close(got, want):
    """Within 1e-4 of the largest, or of 1, since terms of that size may cancel."""
    assert_same_outputs(got, want, least=1)


def count_nodes(model):
    return sum(node.op_type != "Identity" for node in model.graph.node)


def has_branches(model):
    return any(node.op_type == "If" for node in model.graph.node)


@pytest.mark.parametrize("seed", range(COUNT))
def test_the_pipelines_keep_results(tc, seed):
    model, feeds = random_model(seed)
    after = tc.optimize(model)
    onnx.checker.check_model(after, full_check=True)
    assert count_nodes(after) <= count_nodes(model) or has_branches(model)
    for feed in feeds:
        want = onnxruntime_outputs(model, feed)
        assert_close(onnxruntime_outputs(after, feed), want)
    assert_close(tc.run("before.onnx", feed), want)
    assert tc.optimize(after) == after


@pytest.mark.parametrize("seed", range(COUNT, COUNT + COUNT // 2))
def test_fixed_shapes_leave_a_valid_model(tc, seed):
    model, (_, feed) = random_model(seed)
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in feed.items() if array.ndim]
    after = tc.optimize(model, *shapes)
    onnx.checker.check_model(after, full_check=True)
    assert_close(onnxruntime_outputs(after, feed), onnxruntime_outputs(model, feed))
