"""The passes that change results or the interface, with onnxruntime as the oracle."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator

from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

HALF, INT8 = onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8
X = {"x": signed(4, 32)}


def converted(tc, model, *passes):
    onnx.checker.check_model(model, full_check=True)
    after = tc.optimize(model, *(word for name in passes for word in ("--pass", name)))
    onnx.checker.check_model(after, full_check=True)
    return after


def assert_close(after, model, feeds, share):
    """Each output is within this share of its largest element."""
    got, want = onnxruntime_outputs(after, feeds), onnxruntime_outputs(model, feeds)
    assert list(got) == list(want)
    for name, value in want.items():
        np.testing.assert_allclose(got[name], value, rtol=0, atol=share * np.abs(value).max(), strict=True)


def graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            yield from graphs(attribute.g) if attribute.HasField("g") else ()


def weight_types(model, rank=2):
    return {
        weight.data_type for graph in graphs(model.graph) for weight in graph.initializer if len(weight.dims) == rank
    }


def halved(tc, model, *feeds):
    after = converted(tc, onnx.shape_inference.infer_shapes(model), "to-float16")
    assert (after.graph.input, after.graph.output) == (model.graph.input, model.graph.output)
    casts = [node for graph in graphs(after.graph) for node in graph.node if node.op_type == "Cast"]
    assert not {node.input[0] for node in casts} & {node.output[0] for node in casts}
    for feed in feeds:
        assert_close(after, model, feed, 5e-3)
    return after


DENSE = """g (float[N,32] x) => (float[N,32] y, float[N,32] h) {
    m = MatMul(x, w)  h = Relu(m)  y = Gemm<transB = 1>(h, v, b) }"""


def dense(opset=17):
    return model_from(
        DENSE, opset, w=signed(32, 32), v=signed(32, 32).T * np.logspace(0, -2, 32, dtype="f")[:, None], b=(32,)
    )


def test_float16_keeps_the_interface(tc):
    after = halved(tc, dense(), X)
    assert weight_types(after) == {HALF} and operators(after).count("Cast") == 3
    want = onnxruntime_outputs(dense(), X)["y"]
    np.testing.assert_allclose(tc.run("after.onnx", X)["y"], want, rtol=0, atol=5e-3 * np.abs(want).max(), strict=True)
    assert converted(tc, after, "to-float16") == after


def test_float16_converts_the_interface_on_request(tc):
    after = converted(tc, dense(), "to-float16:keep-io=false")
    assert operators(after) == ["MatMul", "Relu", "Gemm"]
    got, want = onnxruntime_outputs(after, {"x": X["x"].astype("e")})["y"], onnxruntime_outputs(dense(), X)["y"]
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, want, rtol=0, atol=5e-3 * np.abs(want).max())


@pytest.mark.parametrize(
    "formula",
    [
        "off = Sub(one, mask)  low = Mul(off, least)  s = Add(h, low)  r = Softmax(s)",
        "big = Mul(h, million)  r = Div(big, million)",
        "z = Mul(h, mask)  q = Mul(z, z)  v = ReduceMean<axes = [1]>(q)  e = Add(v, tiny)  d = Sqrt(e)  r = Div(z, d)",
        "z = Mul(h, hundred)  q = Pow(z, two)  v = ReduceMean<axes = [1]>(q)  d = Sqrt(v)  r = Div(z, d)",
        "s = Size(h)  f = Cast<to = 1>(s)  t = Mul(f, hundred)  u = Add(t, one)  v = Sub(u, t)  r = Mul(h, v)",
        "r = Resize(h, , same)",
        't = Einsum<equation = "ij->ij">(h)  r = Add(t, h)',
        "t = Cast<to = 10>(h)  r = Cast<to = 1>(t)",
    ],
)
def test_float16_leaves_alone_what_it_would_break(tc, formula):
    graph = f"""g (float[4,32] x, float[4,1] mask) => (float[4,32] y)
        <float one = {{1}}, float two = {{2}}, float hundred = {{100}}, float million = {{1e6}}, float tiny = {{1e-12}},
         float least = {{-3.4e38}}, float[2] same = {{1, 1}}> {{
        m = MatMul(x, w)  h = Tanh(m)  {formula}  y = MatMul(r, w) }}"""
    halved(tc, model_from(graph, w=signed(32, 32) / 8), X | {"mask": np.array([[1], [0], [1], [0]], "f")})


def in_true_float16(model, feeds):
    """ONNX's reference evaluator rounds each result to its type, where runtimes for CPUs may keep it wider."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("formula", "gain"),
    [
        ("a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  y = LayerNormalization(c, scale)", 300),
        ("a = MatMul(x, w)  b = MatMul(a, w)  c = Add(b, a)  y = LayerNormalization(c, scale)", 80),
        ("a = MatMul(x, w)  b = MatMul(a, w)  c = Div(b, tiny)  y = Mul(c, scale)", 1e-5),
        ("a = MatMul(x, w)  y = Sin(a)", 100),
        (
            """y = Loop(rounds, yes, x) <body = b (int64 i, bool go, float[4,32] s) => (bool more, float[4,32] next) {
                more = Identity(go)  next = MatMul(s, w) }>""",
            1,
        ),
    ],
)
def test_float16_keeps_what_runs_show_to_need_float32(tc, formula, gain):
    graph = f"""g (float[4,32] x) => (float[4,32] y)
        <float tiny = {{1e-8}}, int64 rounds = {{8}}, bool yes = {{1}}> {{ {formula} }}"""
    model = model_from(graph, w=signed(32, 32) * np.float32(gain), scale=(32,))
    want = onnxruntime_outputs(model, X)["y"]
    got = in_true_float16(converted(tc, model, "to-float16"), X)
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-2 * np.abs(want).max())


@pytest.mark.parametrize(
    ("ports", "formula"),
    [
        ("int64[3,1] n", "f = Cast<to = 1>(n)  a = MatMul(f, rates)  y = Cos(a)"),
        ("float[3,1] n", "a = Mul(n, rates)  b = Concat<axis = 1>(a, a)  y = Sin(b)"),
        ("float[3,1] n", "a = Add(n, n)  b = Floor(a)  c = Cast<to = 7>(b)  d = Mod(c, seven)  y = Cast<to = 1>(d)"),
        ("int64[3,1] n", "k = Mul(n, n)  f = Cast<to = 1>(k)  a = MatMul(f, rates)  y = LayerNormalization(a, rates)"),
    ],
)
@pytest.mark.parametrize("option", ["", ":keep-io=false"])
def test_float16_rounds_no_position_angle_or_index(tc, ports, formula, option):
    graph = f"g ({ports}) => (float[3,K] y) <int64 seven = {{7}}> {{ {formula} }}"
    model = model_from(graph, rates=np.linspace(0.2, 0.9, 8, dtype="f")[None])
    feeds = {"n": np.array([[3], [2051], [40001]], "f" if "float" in ports else "q")}
    got = in_true_float16(converted(tc, model, "to-float16" + option), feeds)
    np.testing.assert_allclose(got, onnxruntime_outputs(model, feeds)["y"], rtol=0, atol=1e-2)


@pytest.mark.parametrize("special", [1, 102, 29999])
@pytest.mark.parametrize("shape", ["B,L", "1,8"])
def test_float16_finds_the_large_activations_of_a_special_token(tc, special, shape):
    graph = f"""g (int64[{shape}] ids) => (float[{shape},8] y) {{
        e = Gather(table, ids)  m = MatMul(e, w)  y = LayerNormalization(m, scale) }}"""
    table = signed(30000, 8) / 100
    table[special] *= 1e4
    model = model_from(graph, table=table, w=signed(8, 8) * 100, scale=(8,))
    feeds = {"ids": np.array([[7, 500, special, 9, 9, 9, 9, 9]])}
    got = in_true_float16(converted(tc, model, "to-float16"), feeds)
    np.testing.assert_allclose(got, onnxruntime_outputs(model, feeds)["y"], rtol=0, atol=2e-2)


@pytest.mark.parametrize(
    ("formula", "x"),
    [
        ("c = Clip(x, low, high)  d = Sub(one, c)  q = Div(c, d)  y = Log(q)", [[0, 0.5, 1, 1]]),
        ("s = Softmax(x)  y = Log(s)", [[10, -10, 0, 0]]),
        ("m = Add(x, offset)  y = LayerNormalization(m, ones)", [[0.1, 0.2, 0.3, 0.4]]),
        ("y = BatchNormalization<epsilon = 1e-9>(x, ones, ones, ones, var)", [[0, 1.001, 0, 2]]),
        ("t = Transpose(z)  g = MatMul(z, t)  y = Mul(x, g)", [[1, 2, 3, 4]]),
        ("t = Identity(x)  e = Equal(t, missing)  y = Where(e, one, t)", [[-999.9, 1, 2, 3]]),
        ("r = Relu(x)  d = Add(r, floors)  y = Div(x, d)", [[0, -1e-6, 2, 3]]),
        ("m = Mul(x, gain)  y = Exp(m)", [[2.7013, 1, 2, 0]]),
        (
            """y = Loop(rounds, yes, x) <body = b (int64 i, bool go, float[1,4] s) => (bool more, float[1,4] next) {
                more = Identity(go)  next = Add(s, one) }>""",
            [[0, 1, 2, 3]],
        ),
    ],
)
def test_float16_loses_no_digits_that_matter(tc, formula, x):
    graph = f"""g (float[1,4] x, float[1,S] z) => (float[1,4] y) <float low = {{1e-4}}, float high = {{0.9999}},
        float one = {{1}}, float offset = {{1000}}, float[4] ones = {{1, 1, 1, 1}}, float[4] var = {{1, 1e-8, 1, 1}},
        float missing = {{-999.9}}, float[4] floors = {{1e-8, 1e-8, 1, 1}}, float gain = {{25}},
        int64 rounds = {{2500}}, bool yes = {{1}}> {{ {formula} }}"""
    model, feeds = model_from(graph), {"x": np.float32(x), "z": np.full((1, 16000), 2.5, "f")}
    want = onnxruntime_outputs(model, feeds)["y"]
    got = in_true_float16(converted(tc, model, "to-float16"), feeds)
    np.testing.assert_allclose(got, want, rtol=0, atol=5e-3 * np.abs(want).max())


def test_float16_rounds_no_size(tc):
    graph = """g (float[1,8,H,W] x, float[2] zoom) => (float[1,8,A,B] y) <float[2] same = {1, 1}, float half = {0.5}> {
        c = Conv(x, w)  z = Mul(zoom, half)  scales = Concat<axis = 0>(same, z)  y = Resize(c, , scales) }"""
    model = model_from(graph, w=(8, 8, 1, 1))
    after = halved(tc, model, {"x": signed(1, 8, 50, 100), "zoom": np.float32([0.4, 0.2])})
    assert weight_types(after, rank=4) == {HALF}


def test_float16_measures_on_the_given_inputs(tc):
    model = model_from("g (float[4,32] x) => (float[4,32] y) { m = MatMul(x, w)  y = Tanh(m) }", w=(32, 32))
    assert weight_types(converted(tc, model, "to-float16")) == {HALF}
    large = tc.write("large.npz", {"x": X["x"] * 1e4})
    assert weight_types(tc.optimize(model, "--pass", "to-float16", "--inputs", large)) == {onnx.TensorProto.FLOAT}


def test_float16_needs_a_model_that_runs(tc):
    graph = "g (float[4,32] x) => (float[4,32] y) <float[4,32] s> { s = acme.Secret(x)  y = MatMul(s, w) }"
    command = "optimize", tc.write("m.onnx", model_from(graph, w=(32, 32))), "-o", "out.onnx", "--pass", "to-float16"
    line = tc.refuses(*command)
    assert "acme.Secret" in line and "--allow-unchecked" in line
    assert "not checked" in tc.ok(*command, "--allow-unchecked")
    assert weight_types(onnx.load(tc.folder / "out.onnx")) == {HALF}


def test_float16_convolutions_run_here_too(tc):
    graph = """g (float[1,2,6,6] x) => (float[1,3,4,4] y) {
        c = Conv(x, w, b)  n = BatchNormalization(c, b, b, b, var)  p = MaxPool<kernel_shape = [2, 2]>(n)
        y = ConvTranspose(p, v) }"""
    weights = {"w": (3, 2, 3, 3), "b": (3,), "v": (3, 3, 2, 2), "var": np.array([1, 1e6, 2], "f")}
    model, feeds = model_from(graph, **weights), {"x": signed(1, 2, 6, 6)}
    assert weight_types(halved(tc, model, feeds), rank=4) == {HALF}
    want = onnxruntime_outputs(model, feeds)["y"]
    np.testing.assert_allclose(tc.run("after.onnx", feeds)["y"], want, rtol=0, atol=5e-3 * np.abs(want).max())


def test_float16_reaches_into_subgraphs(tc):
    graph = """g (float[4,32] x, bool c) => (float[4,32] y) <int64 n = {2}> {
        h = MatMul(x, w)
        m = If(c) <then_branch = a () => (float[4,32] p) { p = MatMul(h, v) },
                   else_branch = b () => (float[4,32] q) { q = Exp(h) }>
        y = Loop(n, c, m) <body = body (int64 i, bool go, float[4,32] s) => (bool more, float[4,32] next) {
            more = Identity(go)  t = MatMul(s, w)  next = Add(t, h) }> }"""
    model = model_from(graph, w=signed(32, 32) / 32, v=(32, 32))
    assert weight_types(halved(tc, model, *(X | {"c": np.array(c)} for c in (True, False)))) == {HALF}


@pytest.mark.parametrize("opset", [11, 18])
def test_int8_takes_the_form_that_onnxruntime_fuses(tc, opset):
    after = converted(tc, dense(opset), "quantize-int8")
    assert weight_types(after) == {INT8}
    assert_close(after, dense(opset), X, 0.03)
    assert_same_outputs(tc.run("after.onnx", X), onnxruntime_outputs(after, X))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tc.folder / "fused.onnx")
    ort.InferenceSession(after.SerializeToString(), options)
    assert operators(onnx.load(tc.folder / "fused.onnx")) == ["DynamicQuantizeMatMul", "Relu", "DynamicQuantizeMatMul"]


def test_int8_handles_tied_tables_and_odd_weights(tc):
    graph = """g (int64[N] ids) => (float[N,50] y, float[N,32] z) {
        e = Gather(table, ids)  t = Transpose(table)  y = MatMul(e, t)  z = MatMul(e, zero) }"""
    model = model_from(graph, table=signed(50, 32), zero=np.zeros((32, 32), "f"))
    after = converted(tc, model, "quantize-int8")
    assert operators(after).count("DynamicQuantizeLinear") == 1 and after.ByteSize() < model.ByteSize() * 0.6
    assert_close(after, model, {"ids": np.array([3, -1, 0])}, 0.03)
    old = tc.write("old.onnx", dense(10))
    assert "needs opset 11" in tc.refuses("optimize", old, "-o", "out.onnx", "--pass", "quantize-int8")


def chain(middle):
    """Its second value has this name."""
    graph = """g (float[N,32] x, float[32] shift, float[32] spare) => (float[N,32] y) {
        a = MatMul(x, w)  b = Relu(a)  c = Add(b, shift)  y = Mul(c, spare) }"""
    model = model_from(graph, w=(32, 32))
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = middle
    return model


def ports(model):
    return [value.name for value in model.graph.input], [value.name for value in model.graph.output]


@pytest.mark.parametrize(
    ("name", "typed"),
    [("/l.0/Relu:0", "/l.0/Relu:0"), ("p,q", "p,q"), ("a,c", '"a,c"'), ('k,outputs="\\', r'"k,outputs=\"\\"')],
)
def test_extracted_parts_compute_the_whole(tc, name, typed):
    model, rest = chain(name), {"shift": signed(32), "spare": signed(32)}
    head, tail = (converted(tc, model, f"extract:{side}={typed}") for side in ("outputs", "inputs"))
    assert (ports(head), ports(tail)) == ((["x"], [name]), ([name, "shift", "spare"], ["y"]))
    assert not tail.graph.initializer and tail.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "N"
    got = onnxruntime_outputs(tail, onnxruntime_outputs(head, X) | rest)
    assert_same_outputs(got, onnxruntime_outputs(model, X | rest))


def test_extract_takes_lists_and_names_what_is_wrong(tc):
    part = converted(tc, chain("b"), "extract:inputs=shift, a,outputs=c,b,a")
    assert ports(part) == (["shift", "a"], ["c", "b", "a"]) and operators(part) == ["Relu", "Add"]
    for options, cause in [(":outputs=c,d", 'no value "d"'), (":outputs=c,c", "twice"), ("", "name the values")]:
        assert cause in tc.refuses("optimize", "before.onnx", "-o", "out.onnx", "--pass", "extract" + options)


def test_freezing_is_suggested_and_lets_weights_fold(tc):
    graph = "g (float[32] k, float[4,32] x) => (float[4,32] y) { n = Neg(k)  y = Add(x, n) }"
    model = model_from(graph, k=(32,))
    after = converted(tc, model, "freeze-weights", "standard")
    assert ports(after) == (["x"], ["y"]) and operators(after) == ["Add"]
    assert_same_outputs(onnxruntime_outputs(after, X), onnxruntime_outputs(model, X))
    assert "freeze-weights" in tc.ok("optimize", "before.onnx", "-o", "out.onnx")
    assert "freeze-weights" not in tc.ok("optimize", "after.onnx", "-o", "out.onnx")
