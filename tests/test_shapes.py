"""Changing fixed sizes. A case is a graph for any batch B and length L, with constants as an exporter folds them.

It is written out at the old sizes and changed, and must then agree in onnxruntime with itself written out at others.
"""

import json
import re

import numpy as np
import onnx
import pytest

import tensorcell
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed


def written_out(graph, batch, length, opset=17):
    """`$(...)` is a number, and `@(...)` a constant, each a Python expression in B and L. `w(...)` is a weight."""
    names = {"B": batch, "L": length, "np": np, "w": signed}
    weights = {}

    def constant(match):
        array = np.asarray(eval(match[1], names))
        key = (array.dtype.str, array.shape, array.tobytes())
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return weights.setdefault(key, (f"c{len(weights)}", array))[0]

    within = r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
    text = re.sub(r"@" + within, constant, re.sub(r"\$" + within, lambda match: str(eval(match[1], names)), graph))
    model = model_from(text, opset, **dict(weights.values()))
    # Exporters declare every value, so all of these go stale.
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def shapes_of(model):
    return {
        it.name: [dim.dim_value or dim.dim_param for dim in it.type.tensor_type.shape.dim] for it in model.graph.input
    }


def request(graph, new_batch, new_length):
    """The shapes that replace the old batch and length."""
    names = {101: new_batch, 103: new_length}
    marked = shapes_of(written_out(graph, 101, 103))
    return {name: [names.get(size, size) for size in shape] for name, shape in marked.items()}


def changed(model, shapes, *passes, **options):
    result = tensorcell.load(model).optimize(*passes, shapes=shapes, **options)
    proto = onnx.load_from_string(result.to_bytes())
    onnx.checker.check_model(proto, full_check=True)
    return proto


def assert_agree(model, reference):
    feeds = {
        name: signed(*(3 if size == "K" else size for size in shape)) for name, shape in shapes_of(reference).items()
    }
    assert_same_outputs(onnxruntime_outputs(model, feeds), onnxruntime_outputs(reference, feeds))


def on_sequences(body, rank=3, inputs=""):
    return f"g (float[$(B),$(L),8] x{inputs}) => (float[{','.join('?' * rank)}] y) {{ {body} }}"


def on_images(body, rank=4):
    return f"g (float[$(B),2,$(L),$(L)] x) => (float[{','.join('?' * rank)}] y) {{ {body} }}"


FOLLOWED = {
    "flatten": on_sequences("y = Reshape(x, @([B, L * 8]))", 2),
    "rest": on_sequences("y = Reshape(x, @([B, -1, 4]))"),
    "allowzero": on_sequences("y = Reshape<allowzero = 1>(x, @([B, L, 2, 4]))", 4),
    "rows": on_sequences("r = Reshape(x, @([B * L, 8]))  m = Gemm(r, @(w(8, 6)))  y = Reshape(m, @([B, L, 6]))"),
    "heads": on_sequences("""r = Reshape(x, @([B, L, 2, 4]))  t = Transpose<perm = [0, 2, 1, 3]>(r)
        q = Reshape(t, @([B * 2, L, 4]))  k = Transpose<perm = [0, 2, 1]>(q)  s = MatMul(q, k)
        y = Reshape(s, @([B, 2, L * L]))"""),
    "batch in the middle": on_sequences("""t = Transpose<perm = [1, 0, 2]>(x)  r = Reshape(t, @([L, B * 2, 4]))
        q = Transpose<perm = [1, 0, 2]>(r)  k = Transpose<perm = [1, 2, 0]>(r)  s = MatMul(q, k)  p = Softmax(s)
        v = MatMul(p, q)  u = Transpose<perm = [1, 0, 2]>(v)  f = Reshape(u, @([L * B, 8]))
        m = Gemm(f, @(w(8, 6)))  y = Reshape(m, @([L, B, 6]))"""),
    "the likeliest axis is wrong": on_sequences("""t = Transpose<perm = [1, 0, 2]>(x)
        r = Reshape(t, @([L * B, 2, 4]))  p = Softmax<axis = 1>(r)  y = Reshape(p, @([L, B, 8]))"""),
    "two axes of size 1": on_sequences("""m = ReduceMax<axes = [1], keepdims = 0>(x)  r = Reshape(m, @([1, B, 8]))
        t = Transpose<perm = [1, 0, 2]>(x)  y = Add(t, r)"""),
    "expanded token": on_sequences("e = Expand(@(w(1, 1, 8)), @([B, 1, 8]))  y = Concat<axis = 1>(e, x)"),
    "folded token": on_sequences("y = Concat<axis = 1>(@(np.tile(w(1, 1, 8), (B, 1, 1))), x)"),
    "tiled token": on_sequences("e = Tile(@(w(1, 1, 8)), @([B, 1, 1]))  y = Concat<axis = 1>(e, x)"),
    "zeros": on_sequences("z = ConstantOfShape(@([B, L, 3]))  y = Concat<axis = 2>(z, x)"),
    "lstm": on_sequences(
        """t = Transpose<perm = [1, 0, 2]>(x)  c = ConstantOfShape(@([1, B, 3]))
        y = LSTM<hidden_size = 3>(t, @(w(1, 12, 8)), @(w(1, 12, 3)), , , @(np.tile(w(1, 1, 3), (1, B, 1))), c)""",
        4,
    ),
    "slice to the end": on_sequences("y = Slice(x, @([0, 1, 0]), @([B, L, 6]))"),
    "flip": on_sequences("y = Slice(x, @([-1]), @([-L - 1]), @([1]), @([-1]))"),
    "last position": on_sequences("y = Gather<axis = 1>(x, @(-1))", 2),
    "split off a token": on_sequences("a, b = Split<axis = 1>(x, @([1, L - 1]))  y = Add(a, b)"),
    "two passes in one": on_sequences(
        "n = Neg(x)  c = Concat<axis = 0>(x, n)  r = Relu(c)  a, b = Split(r, @([B, B]))  y = Sub(a, b)"
    ),
    "sequence": on_sequences(
        "s = SplitToSequence<axis = 2>(x, @(4))  a = SequenceAt(s, @(1))  y = Reshape(a, @([B, L, 2, 2]))", 4
    ),
    "squeeze": on_sequences("m = ReduceMax<axes = [2]>(x)  y = Squeeze(m, @([2]))", 2),
    "position ids": on_sequences("p = Gather(@(w(32, 8)), @(np.tile(np.arange(L), (B, 1))))  y = Add(x, p)"),
    "range": on_sequences("r = Range(@(0), @(L), @(1))  p = Gather(@(w(32, 8)), r)  y = Add(x, p)"),
    "sliced table": on_sequences("p = Slice(@(w(1, 32, 8)), @([0]), @([L]), @([1]))  y = Add(x, p)"),
    "causal mask": on_sequences(
        "k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, k)  y = Where(@(np.tri(L, dtype=bool)), s, @(-9.0))"
    ),
    "expanded mask": on_sequences("""k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, k)  m = ReduceMax<axes = [1]>(k)
        e = Expand(m, @([B, L, L]))  n = Neg(e)  y = Add(s, n)"""),
    "gather of everything": on_sequences(
        "r = Reshape(x, @([B * L, 8]))  y = Gather(r, @(np.arange(B * L).reshape(B, 1, L)))", 4
    ),
    "a constant for two needs": on_sequences("""a = Reshape(@(w(8)), @([1, 8]))  m = ReduceMax<axes = [1]>(x)
        b = Reshape(m, @([B, 8]))  y = Add(a, b)""", 2),
    "branches": on_sequences("""s = ReduceSum<keepdims = 0>(@(w(2)))  c = Less(s, @(1e9))
        y = If(c) <then_branch = a () => (float[?,?] p) { p = Reshape(x, @([B, L * 8])) },
                   else_branch = b () => (float[?,?] q) { q = ConstantOfShape(@([B, L * 8])) }>""", 2),
    "loop": on_sequences("""m = ReduceMax<axes = [1], keepdims = 0>(x)
        y = Loop(@(3), , m) <body = b (int64 i, bool go, float[$(B),8] h) => (bool on, float[$(B),8] g) {
            on = Identity(go)  r = Reshape(x, @([B, L, 2, 4]))  a = ReduceMin<axes = [1], keepdims = 0>(r)
            f = Reshape(a, @([B, 8]))  g = Add(h, f) }>""", 2),
    "two inputs": on_sequences("u = Reshape(z, @([B, L, 1]))  y = Mul(x, u)", inputs=", float[$(B),$(L)] z"),
    "beside a dynamic size": """g (float[$(B),K,$(L),8] x) => (float[?,?,?,?] y) { s = Shape<start = 1, end = 2>(x)
        t = Concat<axis = 0>(@([B]), s, @([L * 2, 4]))  y = Reshape(x, t) }""",
    "pixels": on_images("c = Conv(x, @(w(4, 2, 3, 3)))  y = Reshape(c, @([B, 4, (L - 2) ** 2]))", 3),
    "skip connection": on_images("""d = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        u = Resize(d, , , @([B, 2, L, L]))  y = Concat<axis = 1>(x, u)"""),
}  # fmt: skip


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("graph", FOLLOWED.values(), ids=FOLLOWED)
def test_constants_follow_the_batch_and_the_length(graph, batch):
    # The length equals the number of features, which must not follow it.
    model = changed(written_out(graph, batch, 8), request(graph, "N", "max_len"))
    for sizes in [(3, 5), (1, 11)]:
        assert_agree(model, written_out(graph, *sizes))


@pytest.mark.parametrize("name", ["batch in the middle", "folded token", "causal mask", "skip connection"])
def test_a_fixed_size_becomes_another(name):
    graph = FOLLOWED[name]
    model = changed(written_out(graph, 1, 8), request(graph, 4, 6))
    reference = written_out(graph, 4, 6)
    assert_agree(model, reference)
    assert "Shape" not in operators(model) and "from_" not in str(model)
    assert model.graph.output[0].type == reference.graph.output[0].type


def test_a_constant_is_repeated_within_an_axis_that_has_the_batch():
    graph = on_sequences("""r = Reshape(x, @([B * L, 8]))  b = Add(r, @(np.tile(w(L, 1), (B, 1))))
        y = Reshape(b, @([B, L, 8]))""")
    assert_agree(changed(written_out(graph, 1, 3), {"x": ["N", 3, 8]}), written_out(graph, 4, 3))


def test_a_reshape_may_stand_for_a_transpose_of_the_batch():
    layer = "r = LSTM<hidden_size = 3>(t, @(w(1, 12, 8)), @(w(1, 12, 3)))  s = Squeeze(r, @([1]))"
    exported = on_sequences(f"t = Transpose<perm = [1, 0, 2]>(x)  {layer}  y = Transpose<perm = [1, 0, 2]>(s)")
    simplified = on_sequences(f"t = Reshape(x, @([L, 1, 8]))  {layer}  y = Reshape(s, @([1, L, 3]))")
    assert_agree(changed(written_out(simplified, 1, 5), {"x": ["N", "L", 8]}), written_out(exported, 4, 6))


OLD_OPSETS = {
    "slice": on_sequences("y = Slice<starts = [0, 1], ends = [$(B), $(L)]>(x)"),
    "squeeze without axes": on_sequences("m = ReduceMax<axes = [2]>(x)  y = Squeeze(m)", 2),
}


@pytest.mark.parametrize("graph", OLD_OPSETS.values(), ids=OLD_OPSETS)
def test_attributes_follow_too(graph):
    model = changed(written_out(graph, 2, 8, opset=9), {"x": ["N", "L", 8]})
    assert_agree(model, written_out(graph, 3, 5, opset=9))
    assert onnxruntime_outputs(model, {"x": signed(1, 5, 8)})["y"].shape[0] == 1


BATCH, LENGTH = ["N", 12, 8], [1, "L", 8]
REFUSED = {
    "weights for each position": (LENGTH, "y = Add(x, @(w(1, L, 8)))", 3, "Add", "data for the old size 12"),
    "windows": (LENGTH, "y = Reshape(x, @([B, L // 4, 4, 8]))", 4, "Reshape", "which part"),
    "half": (LENGTH, "y = Slice(x, @([0]), @([L // 2]), @([1]))", 3, "Slice", "index 6"),
    "last by number": (LENGTH, "y = Gather<axis = 1>(x, @(L - 1))", 2, "Gather", "index 11"),
    "uneven parts": (LENGTH, "y, z = Split<axis = 1>(x, @([4, L - 4]))", 3, "Split", "which part"),
    "mean": (LENGTH, "s = ReduceSum(x, @([1]))  y = Div(s, @(float(L)))", 3, "Div", "sum of 12"),
    "open expand": (LENGTH, "m = ReduceMax<axes = [1]>(x)  y = Expand(m, @([B, L, 8]))", 3, "Expand", "size of 12"),
    "resize": (LENGTH, "y = Resize(x, , , @([B, 2 * L, 8]))", 3, "Resize", "12 to 24"),
    "a step for each position": (
        LENGTH,
        """y = Loop(@(L), , x) <body = b (int64 i, bool go, float[?,?,?] h) => (bool on, float[?,?,?] g) {
            on = Identity(go)  g = Neg(h) }>""",
        3, "Loop", "size 12",
    ),
    "features": ([1, 12, "D"], "y = LayerNormalization(x, @(w(8)))", 3, "LayerNormalization", "D = 11"),
    "squeezed batch": (BATCH, "y = Squeeze(x)", 2, "Squeeze", "removes axis 0"),
    "first item": (BATCH, "r = Reshape(x, @([B, L * 8]))  y = Gather(r, @(0))", 1, "Gather", "independent items"),
    "folded output": (BATCH, "y = Reshape(x, @([L, 1, 8]))", 3, 'output "y"', "folded"),
    "all in one": (BATCH, "r = Reshape(x, @([B * L * 8]))  y = Softmax(r)", 1, "Softmax", "independent items"),
    "items mix unseen": (
        BATCH, "r = Reshape(x, @([B, L, 2, 4]))  y = MeanVarianceNormalization(r)", 4, 'output "y"', "N = 3",
    ),
    "another rank": (["N", 8], "y = Relu(x)", 3, "f32[1,12,8]", "number of its axes"),
    "one name for two sizes": (["N", "N", 8], "y = Relu(x)", 3, '"N"', "1 and 12"),
    "no name": (["2*N", 12, 8], "y = Relu(x)", 3, "2*N", "name of letters"),
    "beyond the table": ([1, 40, 8], FOLLOWED["sliced table"].split("{")[1][:-1], 3, "Add", "40"),
}  # fmt: skip


@pytest.mark.parametrize(("shape", "body", "rank", "place", "reason"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_traced_is_refused(shape, body, rank, place, reason):
    with pytest.raises(tensorcell.Error) as error:
        changed(written_out(on_sequences(body, rank), 1, 12), {"x": shape})
    assert place in str(error.value) and reason in str(error.value), error.value


HALVED = "d, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)"
PLACE = "a = ArgMax<axis = 1>(x)"
# At another length, each of these would run and give other results than its source.
HIDDEN_LENGTHS = {
    "sort": on_sequences("y, i = TopK<axis = 1>(x, @([L]))"),
    "better half": on_sequences("y, i = TopK<axis = 1>(x, @([L // 2]))"),
    "variance of a mean": on_sequences("m = ReduceMean<axes = [1]>(x)  y = Mul(m, @(float(L)))"),
    "variance by a ratio": on_sequences("m = ReduceMean<axes = [1]>(x)  y = Mul(m, @(L / (L - 1)))"),
    "variance of a sum": on_sequences("s = ReduceSum(x, @([1]))  y = Div(s, @(L - 1.0))"),
    "mean of a norm": on_sequences("n = ReduceL2<axes = [1]>(x)  s = Mul(n, n)  y = Div(s, @(float(L)))"),
    "mean of an einsum": on_sequences('s = Einsum<equation = "bld->bd">(x)  y = Div(s, @(float(L)))', 2),
    "half of an odd size": on_sequences("y = Gather<axis = 1>(x, @(L // 2))", 2),
    "third": on_sequences("y = Slice(x, @([0]), @([L // 3]), @([1]))"),
    "one-hot": on_sequences(f"{PLACE}  y = OneHot(a, @(L), @([0.0, 1.0]))", 4),
    "from the end": on_sequences(f"{PLACE}  b = Sub(@(L - 1), a)  y = Cast<to = 1>(b)"),
    "clipped index": on_sequences(f"{PLACE}  b = Clip(a, @(0), @(L - 1))  y = Cast<to = 1>(b)"),
    "diagonal": on_sequences("y = Trilu(x, @(1 - L))"),
    "dft": on_sequences("u = Unsqueeze(x, @([3]))  y = DFT<axis = 1>(u, @(L))", 4),
    "reversed": on_sequences("y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, @([L]))"),
    "last rows": on_sequences("p = Slice(@(w(1, 24, 8)), @([24 - L]), @([24]), @([1]))  y = Add(x, p)"),
    "relative positions": on_sequences(
        "r = Range(@(0.0), @(float(L)), @(1.0))  d = Div(r, @(float(L)))  u = Unsqueeze(d, @([1]))  y = Add(x, u)"
    ),
    "column in a feature map": on_images(
        f"""{HALVED}  r = Reshape(d, @([B, 2, -1]))  a = ArgMax<axis = 2>(r)  b = Mod(a, @(L // 2))
        y = Cast<to = 1>(b)""",
        3,
    ),
    "expanded to a feature map": on_images(f"{HALVED}  m = GlobalMaxPool(d)  y = Expand(m, @([B, 2, L // 2, L // 2]))"),
    "unpooled": on_images(f"{HALVED}  y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(d, i, @([B, 2, L, L]))"),
    "transposed convolution": on_images(
        f"{HALVED}  y = ConvTranspose<strides = [2, 2], output_shape = [$(L), $(L)]>(d, @(w(2, 2, 3, 3)))"
    ),
    "grid": on_images("y = GridSample(x, @(w(B, L, L, 2)))"),
}


@pytest.mark.parametrize("graph", HIDDEN_LENGTHS.values(), ids=HIDDEN_LENGTHS)
def test_a_constant_that_may_be_the_length_is_refused(graph):
    model = written_out(graph, 1, 17)
    with pytest.raises(tensorcell.Error, match=r"nothing shows|constant sequence|constant for that|in place of 17"):
        changed(model, request(graph, 1, "L"))


def report_of(graph, shapes, batch=1):
    entry = tensorcell.load(written_out(graph, batch, 12)).optimize(shapes=shapes).report.passes[0]
    assert (entry.name, entry.check) == ("make-dynamic", "passed")
    return "\n".join(entry.log)


def test_the_report_says_what_was_checked():
    log = report_of(FOLLOWED["batch in the middle"], {"x": ["N", "L", 8]}, batch=2)
    assert "N = 2 and L = 12: the original's results" in log
    assert "N = 3: the original's results, item by item" in log
    assert "L = 15: it runs" in log


def test_a_factor_that_equals_an_old_size_is_reported():
    assert "keeps its constant 12" in report_of(on_sequences("y = Div(x, @(float(L)))"), {"x": [1, "L", 8]})
    assert "keeps" not in report_of(on_sequences("y = Div(x, @(8.0))"), {"x": [1, "L", 8]})


def test_items_may_mix_in_a_model_that_needs_no_edit():
    log = report_of(on_sequences("y = Softmax<axis = 0>(x)"), {"x": ["N", 12, 8]})
    assert "item by item" not in log and "N = 4: it runs" in log


def test_an_input_that_was_left_out_is_named():
    assert 'input "z" keeps the size 1' in report_of(FOLLOWED["two inputs"], {"x": ["N", 12, 8]})
    with pytest.raises(tensorcell.Error, match='input "z" to change its size 12'):
        report_of(FOLLOWED["two inputs"], {"x": [1, "L", 8]})


def test_axes_of_one_old_size_stay_apart():
    graph = (
        "g (float[1,2,{0},{1}] x) => (float[?,?,?] y) {{ t = Transpose<perm = [0, 3, 1, 2]>(x)  y = Reshape(t, s) }}"
    )
    model = changed(model_from(graph.format(6, 6), s=np.array([1, 6, 12])), {"x": [1, 2, "H", "W"]})
    assert_agree(model, model_from(graph.format(3, 5), s=np.array([1, 5, 6])))
    assert model.graph.output[0].type.tensor_type.shape.dim[1].dim_param == "W"


def test_a_dynamic_size_gets_another_name():
    model = model_from("g (float[K,3] a, float[K,3] b) => (float[K,3] y) { y = Add(a, b) }")
    result = tensorcell.load(model).optimize(shapes={"a": ["batch", 3]})
    assert [port.shape for port in [*result.inputs, *result.outputs]] == [["batch", 3]] * 3


def test_a_size_without_a_name():
    result = tensorcell.load(written_out(FOLLOWED["flatten"], 1, 3)).optimize(shapes={"x": [None, 3, 8]})
    assert [result.inputs[0].shape, result.outputs[0].shape] == [[None, 3, 8], [None, 24]]


def test_a_function_is_inlined():
    model = model_from("""g (float[1,2,3] x) => (float[1,6] y) { y = acme.Flat(x) }
        <domain: "acme", opset_import: ["": 17]>
        Flat (a) => (b) { s = Constant<value_ints = [1, 6]>()  b = Reshape(a, s) }""")
    x = signed(4, 2, 3)
    assert_same_outputs(onnxruntime_outputs(changed(model, {"x": ["N", 2, 3]}), {"x": x}), {"y": x.reshape(4, 6)})


def test_an_unknown_operator_leaves_the_change_unchecked():
    model = model_from("g (float[1,3] x) => (float[1,3] y) { y = acme.Magic(x) }")
    with pytest.raises(tensorcell.Error, match=r"cannot be checked.*allow_unchecked"):
        changed(model, {"x": ["N", 3]})
    result = tensorcell.load(model).optimize(shapes={"x": ["N", 3]}, allow_unchecked=True)
    assert result.report.passes[0].check == "impossible" and result.outputs[0].shape[0] != 1


@pytest.mark.parametrize(
    "flags", [["--shape", "x=batchx8x8"], ["--shape", "x=batch,8,8"], ["--pass", "make-dynamic:axes=0:0:batch"]]
)
def test_the_command(tc, flags):
    onnx.save(written_out(FOLLOWED["rows"], 1, 8), tc.folder / "m.onnx")
    entry = json.loads(tc.ok("optimize", "m.onnx", "-o", "out.onnx", "--json", *flags))["passes"][0]
    assert (entry["name"], entry["check"]) == ("make-dynamic", "passed")
    assert tc.json("inspect", "out.onnx")["outputs"][0]["shape"] == ["batch", 8, 6]
    assert_agree(onnx.load(tc.folder / "out.onnx"), written_out(FOLLOWED["rows"], 5, 8))
