"""Partitioners and custom operators from the command line, against ONNX's checker and onnxruntime."""

import numpy as np
import onnx
import pytest

from driver import ROOT
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

OFFLOAD = ("--plugin", ROOT / "example-passes/offload.wasm")
GELU = ("--plugin", ROOT / "example-passes/gelu.wasm")
EVERYTHING = ("--plugin", ROOT / "tests/plugins/misbehaving-partitioners.wasm", "--pass", "everything")

DIAMOND = """g (float[N,4] x) => (float[N,4] y, float[N,4] a) {
    m = MatMul(x, w)  a = Relu(m)  t = Tanh(a)  b = Add(a, x)  c = Mul(b, t)  y = Add(c, a) }"""
BRANCHES = """g (float[N,4] x, bool go) => (float[N,4] y) {
    m = MatMul(x, w)  a = Relu(m)
    r = If(go) <
        then_branch = yes () => (float[N,4] p) { s = Add(a, x)  p = Mul(s, m) },
        else_branch = no () => (float[N,4] q) { q = Tanh(a) }>
    b = Add(r, a)  y = Relu(b) }"""


def partitioned(tc, model, feeds, *flags):
    after = tc.optimize(model, *flags)
    onnx.checker.check_model(after, full_check=True)
    want = onnxruntime_outputs(model, feeds)
    assert_same_outputs(onnxruntime_outputs(after, feeds), want)
    assert_same_outputs(tc.run("after.onnx", feeds), want)
    return after


def bodies(model):
    return [[node.op_type for node in function.node] for function in model.functions]


@pytest.mark.parametrize(("opset", "ir_version"), [(17, 8), (11, 6), (8, 3), (21, 10)])
def test_groups_become_valid_functions(tc, opset, ir_version):
    model = model_from(DIAMOND, opset, ir_version, w=(4, 4))
    if ir_version < 4:
        model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [4, 4]))
    after = partitioned(tc, model, {"x": signed(3, 4)}, *OFFLOAD)
    assert operators(after) == ["offload_0", "Tanh", "offload_1"]
    assert bodies(after) == [["MatMul", "Relu", "Add"], ["Mul", "Add"]]
    assert after.ir_version == max(ir_version, 8)


@pytest.mark.parametrize("go", [True, False])
def test_subgraphs_are_partitioned_or_go_with_their_node(tc, go):
    model, feeds = model_from(BRANCHES, w=(4, 4)), {"x": signed(3, 4), "go": np.array(go)}
    assert bodies(partitioned(tc, model, feeds, *OFFLOAD)) == [["MatMul", "Relu"], ["Add", "Relu"], ["Add", "Mul"]]
    assert bodies(partitioned(tc, model, feeds, *EVERYTHING)) == [["MatMul", "Relu", "If", "Add", "Relu"]]


def test_options_refusals_and_the_report(tc):
    tc.write("m.onnx", model_from(DIAMOND, w=(4, 4)))
    (report,) = tc.json("optimize", "m.onnx", "-o", "m.tcg", *OFFLOAD, "--pass", "offload:min_nodes=3")["passes"]
    assert report["nodes_added"] == {"com.example.offload.offload_0": 1}
    assert report["nodes_removed"] == {"Add": 1, "MatMul": 1, "Relu": 1}
    assert (report["check"], report["log"]) == ("passed", ["refused a group: nodes 2, inputs 3, outputs 1"])

    tc.ok("optimize", "m.tcg", "-o", "again.onnx", *OFFLOAD, "--pass", "offload:ops=Tanh,Mul")
    assert operators(onnx.load(tc.folder / "again.onnx")) == ["offload_0", "offload_1", "Add"]


def test_random_nodes_are_checked_in_their_new_places(tc):
    text = "graph (x: f32[9]) -> (y) { r = RandomUniformLike(x)  t = Tanh(r)  n = RandomNormalLike(x)  y = Sub(t, n) }"
    flags = (*OFFLOAD, "--pass", "offload:ops=RandomUniformLike,Tanh,Sub")
    assert tc.json("optimize", tc.write("m.tcg", text), "-o", "o.onnx", *flags)["passes"][0]["check"] == "passed"


def test_a_custom_operator_runs_with_its_plugin_in_a_group_too(tc):
    model = model_from('g (float[N,4] x) => (float[N,4] y) { a = Relu(x)  y = Gelu<approximate="tanh">(a) }', 20, 9)
    feeds = {"x": signed(3, 4)}
    after = tc.optimize(model, *GELU, *OFFLOAD, "--pass", "use-gelu", "--pass", "offload:ops=Relu,com.example.Gelu")
    onnx.checker.check_model(after, full_check=True)
    assert bodies(after)[0] == ["Relu", "Gelu"]
    assert_same_outputs(tc.run("after.onnx", feeds, *GELU), onnxruntime_outputs(model, feeds))
    assert_same_outputs(onnxruntime_outputs(after, feeds), onnxruntime_outputs(model, feeds))
    tc.ok("optimize", "after.onnx", "-o", "bare.onnx", *GELU, "--pass", "standard", "--skip", "com.example.Gelu")
    (record,) = tc.json("inspect", "bare.onnx")["plugins"]
    plugin = f"plugin gelu 1.0.0, sha256:{tc.json('inspect', GELU[1])['sha256']}"
    assert not record["has_fallback"] and plugin in tc.ok("inspect", "bare.onnx")
    refusal = tc.refuses("run", "bare.onnx", "--inputs", "in.npz")
    assert f"com.example.Gelu (from {plugin}; load it with --plugin)" in refusal


def test_inspect_lists_both(tc):
    assert "com.example.Gelu" in tc.ok("inspect", GELU[1])
    assert "min_nodes=<int>" in tc.ok("inspect", OFFLOAD[1])
    assert tc.json("inspect", GELU[1])["manifest"]["operators"][0]["pure"]
