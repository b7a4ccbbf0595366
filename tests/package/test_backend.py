"""ONNX's backend interface, and ONNX's own runner on top of it."""

import subprocess
import sys
import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest
from samples import ROOT, log_exp_add, model

import tensorcell as tc

A, B = np.random.default_rng(0).standard_normal((2, 3, 2), np.float32)


def test_onnx_runner():
    """It passes or refuses every model that needs no download. Node cases have a test of their own, so a few serve."""
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(tc.backend, __name__)
    classes = {name: tests for name, tests in runner.test_cases.items() if "Real" not in name}
    refused, passed = [], 0
    for kind, tests in classes.items():
        for name in dir(tests):
            wanted = "Node" not in kind or name.startswith(("test_cast_FLOAT", "test_sequence_", "test_string_"))
            if name.startswith("test_") and name.endswith("_cpu") and wanted:
                try:
                    tests(name).debug()
                    passed += 1
                except (tc.UnsupportedError, unittest.SkipTest):
                    refused.append(name)
    assert [name for name in refused if "gradient" not in name] == []
    assert passed >= 70


@pytest.mark.parametrize("inputs", [[A, B], (A, B), {"b": B, "a": A}])
def test_inputs_and_outputs_go_by_position_or_name(inputs):
    outputs = tc.backend.prepare(log_exp_add(), "CPU").run(inputs)
    assert len(outputs) == 1 and outputs["y"] is outputs[0]
    np.testing.assert_allclose(outputs[0], A + B, atol=1e-6)


def test_run_node():
    clip = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    np.testing.assert_array_equal(tc.backend.run_node(clip, [A, np.float32(0)])["y"], np.minimum(A, 0), strict=True)
    old = onnx.helper.make_node("Squeeze", ["x"], ["y"], axes=[0])
    assert tc.backend.run_node(old, [A[None, None]], opset_version=11)[0].shape == (1, 3, 2)
    assert tc.backend.run_node(onnx.helper.make_node("SequenceLength", ["s"], ["n"]), [[A, B]])[0] == 2


def test_what_cannot_run_is_not_compatible():
    assert tc.backend.is_compatible(log_exp_add())
    assert not tc.backend.is_compatible(log_exp_add(), "CUDA")
    assert not tc.backend.is_compatible(model("g (float x) => (float y) { y = Nonesuch(x) }"))
    assert tc.backend.supports_device("CPU") and not tc.backend.supports_device("CUDA:0")


@pytest.mark.parametrize("number", sorted(set(onnx.helper.get_all_tensor_dtypes()) - {onnx.TensorProto.STRING}))
def test_every_element_type_passes_between_numpy_and_the_host(number):
    """Both ways, and in agreement with how ONNX packs it in a file."""
    x = np.array([[0, 1, -1, 2, 1]]).astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    port = lambda name: onnx.helper.make_tensor_value_info(name, number, x.shape)  # noqa: E731
    nodes = [onnx.helper.make_node("Identity", [source], [name]) for source, name in ("xy", "wz")]
    graph = onnx.helper.make_graph(
        nodes, "g", [port("x")], [port("y"), port("z")], [onnx.numpy_helper.from_array(x, "w")]
    )
    prepared = tc.backend.prepare(onnx.helper.make_model(graph))
    for output in prepared.run(x):
        assert (output.dtype, output.shape, output.tobytes()) == (x.dtype, x.shape, x.tobytes())
    name = onnx.TensorProto.DataType.Name(number).lower()
    assert prepared.session.get_inputs()[0].type == f"tensor({name})"


def test_importing_needs_no_onnx():
    code = "import sys, tensorcell.backend; assert not {'onnx', 'ml_dtypes'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "python", check=True)
