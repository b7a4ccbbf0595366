"""Graphs on which optimisers tend to change results, interfaces or sizes."""

import numpy as np
import onnx
import pytest

from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

NORM = {"gamma": (5,), "beta": (5,), "mu": (5,), "sigma": (5,)}
KERNEL = {"k": (5, 2, 3, 3)}
IMAGE = {"image": signed(1, 2, 7, 7)}


def optimized(tc, model, *feeds):
    """The result of the standard pipeline, once it is known to be valid and to compute the same."""
    onnx.checker.check_model(model, full_check=True)
    after = tc.optimize(model)
    onnx.checker.check_model(after, full_check=True)
    assert after.graph.output == model.graph.output
    assert after.opset_import == model.opset_import
    if model.ir_version >= 4:
        assert after.graph.input == model.graph.input
    for feed in feeds:
        assert_same_outputs(onnxruntime_outputs(after, feed), onnxruntime_outputs(model, feed))
    return after


@pytest.mark.parametrize("bias", ["", ", b"])
def test_batch_norm_folds_into_conv(tc, bias):
    graph = f"""net (float[1,2,7,7] image) => (float[1,5,5,5] out) {{
        conv = Conv(image, k{bias})
        out = BatchNormalization<epsilon = 0.1>(conv, gamma, beta, mu, sigma) }}"""
    model = model_from(graph, **KERNEL, **NORM, b=(5,))
    assert operators(optimized(tc, model, IMAGE)) == ["Conv"]
    assert_same_outputs(tc.run("before.onnx", IMAGE), onnxruntime_outputs(model, IMAGE))


def test_a_weight_with_two_readers_changes_for_one_only(tc):
    graph = """net (float[1,2,7,7] image) => (float[1,5,5,5] normed, float[1,5,3,3] plain) {
        conv = Conv(image, k)
        normed = BatchNormalization(conv, gamma, beta, mu, sigma)
        plain = Conv<strides = [2, 2]>(image, k) }"""
    assert operators(optimized(tc, model_from(graph, **KERNEL, **NORM), IMAGE)) == ["Conv", "Conv"]


@pytest.mark.parametrize("other", ["conv", "negated"])
def test_a_value_with_another_reader_is_not_fused_away(tc, other):
    graph = f"""net (float[1,2,7,7] image) => (float[1,5,5,5] out, float[1,5,5,5] {other}) {{
        conv = Conv(image, k)
        negated = Neg(conv)
        normed = BatchNormalization(conv, gamma, beta, mu, sigma)
        out = Relu(normed) }}"""
    model = model_from(graph, **KERNEL, **NORM)
    optimized(tc, model, IMAGE)
    assert_same_outputs(tc.run("before.onnx", IMAGE), onnxruntime_outputs(model, IMAGE))


def test_outputs_that_become_one_value_keep_their_names(tc):
    graph = """net (float[6] v) => (float[6] second, float[6] first, float[6] echo) {
        left = Tanh(v)  right = Tanh(v)
        first = Identity(left)  second = Identity(right)  echo = Identity(v) }"""
    model, feeds = model_from(graph), {"v": signed(6)}
    assert operators(optimized(tc, model, feeds)).count("Tanh") == 1
    assert_same_outputs(tc.run("before.onnx", feeds), onnxruntime_outputs(model, feeds))


def test_nodes_that_differ_in_an_attribute_are_not_merged(tc):
    graph = """net (float[3,3] v) => (float[3,3] out) {
        rows = Softmax<axis = 0>(v)  columns = Softmax<axis = 1>(v)  out = Sub(rows, columns) }"""
    optimized(tc, model_from(graph), {"v": signed(3, 3)})


def test_metadata_outlives_a_rewrite(tc):
    model = model_from("net (float[6] v) => (float[6] out) { same = Identity(v)  out = Abs(same) }")
    model.doc_string, model.graph.node[1].doc_string, model.graph.node[1].name = "a model", "a node", "abs"
    onnx.helper.set_model_props(model, {"classes": "oak,elm"})
    after = optimized(tc, model, {"v": signed(6)})
    assert (after.doc_string, after.metadata_props) == (model.doc_string, model.metadata_props)
    assert [(node.name, node.doc_string) for node in after.graph.node] == [("abs", "a node")]


def test_an_input_with_a_default_is_not_a_constant(tc):
    graph = "net (float[2] v, float[2] gain) => (float[2] out) { root = Sqrt(gain)  out = Mul(v, root) }"
    model = model_from(graph, gain=(2,))
    feeds = [{"v": signed(2)}, {"v": signed(2), "gain": np.array([16, 25], np.float32)}]
    optimized(tc, model, *feeds)
    for feed in feeds:
        assert_same_outputs(tc.run("before.onnx", feed), onnxruntime_outputs(model, feed))


def test_before_ir_version_4_listed_weights_are_constants(tc):
    graph = """net (float[1,2,7,7] image, float[5,2,3,3] k, float[5] gamma, float[5] beta, float[5] mu, float[5] sigma)
        => (float[1,5,5,5] out) { conv = Conv(image, k)  out = BatchNormalization(conv, gamma, beta, mu, sigma) }"""
    model = model_from(graph, opset=8, ir_version=3, **KERNEL, **NORM)
    assert operators(optimized(tc, model, IMAGE)) == ["Conv"]


def test_a_branch_keeps_its_own_weights(tc):
    graph = """net (float[3] v) => (float[3] out) <bool never = {0}> {
        out = If(never) <
            then_branch = yes () => (float[3] a) { a = Abs(v) },
            else_branch = no () => (float[3] b) <float[3] own = {2, 3, 5}> { b = Mul(v, own) }> }"""
    optimized(tc, model_from(graph), {"v": signed(3)})


def test_a_value_that_only_a_branch_reads_stays(tc):
    graph = """net (float[3] v, bool which) => (float[3] out) {
        hidden = Exp(v)
        out = If(which) <
            then_branch = yes () => (float[3] a) { a = Identity(hidden) },
            else_branch = no () => (float[3] b) { b = Add(hidden, offset) }> }"""
    feeds = [{"v": signed(3), "which": np.array(which)} for which in (True, False)]
    optimized(tc, model_from(graph, offset=(3,)), *feeds)


@pytest.mark.parametrize("grow", ["Expand(seed, size)", "ConstantOfShape(size)", "Tile(seed, size)"])
def test_folding_does_not_inflate_the_file(tc, grow):
    graph = f"""net (float[900,900] v) => (float[900,900] out) <int64[2] size = {{900, 900}}> {{
        large = {grow}  out = Sub(v, large) }}"""
    model = model_from(graph, seed=(1, 1))
    assert optimized(tc, model, {"v": signed(900, 900)}).ByteSize() < model.ByteSize() + 1000


@pytest.mark.parametrize("call", ["RandomUniform<shape = [4]>()", "RandomNormalLike(like)", "acme.Mystery(like)"])
def test_random_and_unknown_operators_are_neither_folded_nor_merged(tc, call):
    model = model_from(f"net () => (float[4] out) {{ a = {call}  b = {call}  out = Div(a, b) }}", like=(4,))
    assert operators(optimized(tc, model)) == operators(model)


def test_a_cast_through_a_narrower_type_stays(tc):
    graph = "net (float[4] v) => (float[4] out) { whole = Cast<to = 6>(v)  out = Cast<to = 1>(whole) }"
    assert operators(optimized(tc, model_from(graph), {"v": signed(4)})) == ["Cast", "Cast"]


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        ("float", "MaxPool<kernel_shape = [1]>(x)"),
        ("int64", "Pow(x, one)"),
        ("int64", "ReduceSum(x, one)"),
        ("int64", "ReduceProd<axes = [1]>(x)"),
        ("int64", "ReduceMean<axes = [1]>(x)"),
    ],
)
def test_a_no_op_that_onnxruntime_computes_inexactly_gives_its_input(tc, dtype, call):
    x = np.array([[[np.nan, -np.inf]]], np.float32) if dtype == "float" else np.array([[[2**53 + 1, 2**63 - 1]]])
    model = model_from(f"net ({dtype}[1,1,2] x) => ({dtype}[1,1,2] y) {{ y = {call} }}", one=np.array([1]))
    np.testing.assert_array_equal(onnxruntime_outputs(optimized(tc, model), {"x": x})["y"], x, strict=True)


def test_zero_padding_is_not_max_pool_padding(tc):
    graph = """net (float[1,1,3,3] v) => (float[1,1,4,4] out) <int64[8] margin = {0,0,1,1,0,0,1,1}> {
        padded = Pad(v, margin)  out = MaxPool<kernel_shape = [2, 2]>(padded) }"""
    optimized(tc, model_from(graph), {"v": -np.abs(signed(1, 1, 3, 3))})


def test_quantized_weights_stay_quantized(tc):
    graph = """net (float[2,3] v) => (float[2,1] out) <uint8[3,1] q = {9, 120, 255}, float step = {0.02}> {
        real = DequantizeLinear(q, step)  out = MatMul(v, real) }"""
    assert "DequantizeLinear" in operators(optimized(tc, model_from(graph), {"v": signed(2, 3)}))


def test_shape_arithmetic_leaves_the_batch_size_dynamic(tc):
    graph = """net (float[B,2,5] v) => (float[B,10] out) <int64[1] first = {0}, int64[1] others = {-1}> {
        dims = Shape(v)  batch = Gather(dims, first)
        flat = Concat<axis = 0>(batch, others)  out = Reshape(v, flat) }"""
    model, feeds = model_from(graph), [{"v": signed(batch, 2, 5)} for batch in (1, 4)]
    optimized(tc, model, *feeds)
    for feed in feeds:
        assert_same_outputs(tc.run("before.onnx", feed), onnxruntime_outputs(model, feed))


def test_constants_fold_and_dead_nodes_go(tc):
    graph = """net (float[3] v) => (float[3] out) {
        unused = Erf(v)  total = Add(p, q)  root = Sqrt(total)  out = Mul(v, root) }"""
    after = optimized(tc, model_from(graph, p=(3,), q=(3,)), {"v": signed(3)})
    assert (operators(after), len(after.graph.initializer)) == (["Mul"], 1)
