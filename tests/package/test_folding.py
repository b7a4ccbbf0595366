"""Constant expressions are folded as a whole, and what is left of them is reported. NumPy is the oracle."""

import numpy as np
import onnx
import pytest

import tensorcell
from oracle import model_from, operators, signed
from tensorcell_sdk import ElementType, Tensor, constant, graph_pass, op, op_with_outputs

SHAPE = (96, 160)
RANK = 4
W = signed(*SHAPE)
A, B = (np.random.default_rng(3).normal(size=shape).astype(np.float32) for shape in [(RANK, 96), (160, RANK)])
LAYER = "net (float[N,96] x) => (float[N,160] y) { y = MatMul(x, w) }"
HALF = W.size // 2


def rewrite(tmp_path, model, change, **settings):
    """Runs `change` on the weight `w`, which the first node reads. Returns the saved model and the pass's report."""

    @graph_pass(changes_results=True)
    def rewriting(graph):
        node = next(iter(graph))
        node.set_input(1, change(node.inputs[1]))

    return optimized(tmp_path, model, rewriting, **settings)


def optimized(tmp_path, model, *passes, **settings):
    onnx.save(model, tmp_path / "in.onnx")
    result = tensorcell.load(tmp_path / "in.onnx").optimize(*passes, **settings)
    result.save(tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    return onnx.load(tmp_path / "out.onnx"), result.report


def only_weight(model):
    (weight,) = model.graph.initializer
    return onnx.numpy_helper.to_array(weight)


def integers(*values):
    return constant(np.array(values, np.int64))


def below(w, threshold):
    return op("Where", op("Less", op("Abs", w), threshold), constant(np.float32(0)), w)


def prune_half(w):
    largest, _ = op_with_outputs(2, "TopK", op("Abs", w).reshape([-1]), integers(HALF))
    return below(w, op("ReduceMin", largest))


def prune_below_mean(w):
    return below(w, op("ReduceMean", op("Abs", w), axes=[0]))


def prune_half_of_positive(w):
    """TopK's size is known only once the count is."""
    count = op("ReduceSum", op("Cast", op("Greater", w, constant(np.float32(0))), to=7), keepdims=0)
    largest, _ = op_with_outputs(2, "TopK", op("Abs", w).reshape([-1]), count.reshape([1]))
    return below(w, op("ReduceMin", largest))


def merge_lora(w):
    return w + 0.5 * (constant(B) @ constant(A)).transpose([1, 0])


def pruned(threshold):
    return np.where(abs(W) < threshold, 0, W)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (prune_half, pruned(np.sort(abs(W), axis=None)[-HALF])),
        (prune_below_mean, pruned(abs(W).mean(axis=0))),
        (prune_half_of_positive, pruned(np.sort(abs(W), axis=None)[-(W > 0).sum()])),
        (merge_lora, W + 0.5 * (B @ A).T),
    ],
    ids=lambda it: getattr(it, "__name__", ""),
)
def test_what_a_pass_computes_from_a_weight_leaves_no_node(tmp_path, change, expected):
    model = model_from(LAYER, w=W)
    result, report = rewrite(tmp_path, model, change)
    assert (operators(result), report.passes[0].unfolded) == (["MatMul"], [])
    assert result.ByteSize() <= model.ByteSize() + 16
    np.testing.assert_allclose(only_weight(result), expected, atol=1e-5)


PRUNING = """<int64[1] flat = {-1}, int64[1] k = {7680}, float zero = {0}> {
    size = Abs(w)  all = Reshape(size, flat)  top, at = TopK(all, k)  t = ReduceMin(top)
    small = Less(size, t)  new = Where(small, zero, w)"""
LORA = "<float scale = {0.5}> { ba = MatMul(b, a)  t = Transpose(ba)  delta = Mul(scale, t)  new = Add(w, delta)"


@pytest.mark.parametrize(
    ("body", "expected"),
    [(PRUNING, pruned(np.sort(abs(W), axis=None)[-HALF])), (LORA, W + 0.5 * (B @ A).T)],
    ids=["pruning", "lora"],
)
def test_fold_constants_judges_the_whole_expression(tmp_path, body, expected):
    graph = f"net (float[N,96] x) => (float[N,160] y) {body}  y = MatMul(x, new) }}"
    result, _ = optimized(tmp_path, model_from(graph, w=W, a=A, b=B), "fold-constants", "remove-dead")
    assert operators(result) == ["MatMul"]
    np.testing.assert_allclose(only_weight(result), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("rest", "left"),
    [
        # The weight is still needed, so a pruned copy would double the file. The threshold is small.
        ("p = MatMul(x, new)  q = MatMul(x, w)  y = Add(p, q)", ["Abs", "Less", "Where", "MatMul", "MatMul", "Add"]),
        ("often = Constant<value_ints=[1, 3]>()  wide = Tile(new, often)  y = MatMul(x, wide)", ["Tile", "MatMul"]),
    ],
    ids=["shared", "tiled"],
)
def test_the_part_that_would_grow_the_model_stays(tmp_path, rest, left):
    model = model_from(f"net (float[N,96] x) => (float[N,M] y) {PRUNING}  {rest} }}", w=W)
    result, _ = optimized(tmp_path, model, "fold-constants")
    assert operators(result) == left
    assert result.ByteSize() <= model.ByteSize()


def test_slices_that_together_replace_a_weight_are_folded(tmp_path):
    graph = """net (float[N,48] x) => (float[N,160] y) <int64[1] a = {0}, int64[1] b = {48}, int64[1] c = {96}> {
        top = Slice(w, a, b)  bottom = Slice(w, b, c)  p = MatMul(x, top)  q = MatMul(x, bottom)  y = Mul(p, q) }"""
    result, _ = optimized(tmp_path, model_from(graph, w=W), "fold-constants")
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in result.graph.initializer}
    np.testing.assert_equal(weights, {"top": W[:48], "bottom": W[48:]})


def test_a_matmul_of_more_than_2_to_the_28_operations_is_folded(tmp_path):
    size, rank = 1024, 272
    w, a, b = (
        np.random.default_rng(4).integers(-3, 4, shape).astype(np.float32)
        for shape in [(size, size), (rank, size), (size, rank)]
    )
    graph = f"net (float[N,{size}] x) => (float[N,{size}] y) {LORA}  y = MatMul(x, new) }}"
    onnx.save(model_from(graph, w=w, a=a, b=b), tmp_path / "in.onnx")
    report = tensorcell.load(tmp_path / "in.onnx").optimize("fold-constants").report
    assert report.passes[0].nodes_removed == {"MatMul": 1, "Transpose": 1, "Mul": 1, "Add": 1}


def test_a_pass_may_copy_a_shared_weight(tmp_path):
    graph = "net (float[N,96] x) => (float[N,160] y) { p = MatMul(x, w)  q = MatMul(x, w)  y = Sub(p, q) }"
    result, _ = rewrite(tmp_path, model_from(graph, w=W), merge_lora)
    assert operators(result) == ["MatMul", "MatMul", "Sub"]
    assert len(result.graph.initializer) == 2


def dequantized(w):
    levels = constant(Tensor(ElementType.I8, SHAPE, bytes(W.size)))
    return op("Neg", op("DequantizeLinear", levels, constant(np.float32(0.1))))


def divided_by_zero(w):
    return op("Cast", op("Div", op("Cast", w, to=6), constant(np.zeros(160, np.int32))), to=1)


def unspecified(w):
    return op("Max", w, constant(np.float32(np.nan)))


LEFT = {
    "growth": (
        lambda w: op("Expand", op("ReduceMean", w), integers(*SHAPE)) + constant(A[:1].T),
        [("Expand", "growth"), ("Add", "growth")],
    ),
    "never": (dequantized, [("DequantizeLinear", "never-folded"), ("Neg", "unfolded-input")]),
    "random": (lambda w: w + op("RandomNormalLike", w), [("RandomNormalLike", "impure"), ("Add", "unfolded-input")]),
    "fails": (divided_by_zero, [("Div", "fails"), ("Cast", "unfolded-input")]),
    "unspecified": (unspecified, [("Max", "unspecified")]),
    "size": (lambda w: op("Compress", w, constant(np.ones(96, bool)), axis=0), [("Compress", "unknown-size")]),
}


@pytest.mark.parametrize("case", LEFT)
def test_what_is_left_is_reported_with_its_reason(tmp_path, case):
    change, expected = LEFT[case]
    graph = "net (float[N,96] x) => (float[N,160] y) { p = MatMul(x, w)  q = MatMul(x, w)  y = Sub(p, q) }"
    result, report = rewrite(tmp_path, model_from(LAYER if case == "fails" else graph, w=W), change)
    unfolded = report.passes[0].unfolded
    assert [(each.operator, each.reason) for each in unfolded] == expected
    assert [name for name in operators(result) if name not in ("MatMul", "Sub")] == [name for name, _ in expected]
    assert f"on constants not folded: {unfolded[0].message}" in str(report)


def test_the_command_reports_what_a_limit_has_left(tc):
    model = tc.write(
        "m.onnx", model_from("net (float[N,900] x) => (float[N,900] y) { y = MatMul(x, w) }", w=(900, 900))
    )
    command = ["optimize", model, "-o", "out.onnx", "--pass", "quantize-int8", "--fuel", 5_000_000]
    assert "on constants not folded: that takes more fuel than the pass had left; raise --fuel" in tc.ok(*command)
    unfolded = tc.json(*command)["passes"][0]["unfolded"]
    assert {"fuel"} <= {each["reason"] for each in unfolded} <= {"fuel", "unfolded-input", "growth"}
    left = operators(onnx.load(tc.folder / "out.onnx"))
    assert all(each["operator"] in left and each["operator"] in each["node"] for each in unfolded)
    assert tc.json(*command[:-2])["passes"][0]["unfolded"] == []
