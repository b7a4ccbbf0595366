"""`count-costs`, against formulas on the shapes that NumPy gives."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tensorcell as tc
from oracle import model_from


def one_node(operator, shapes, opset=23, dtypes=(), **attributes):
    """A model whose inputs have these shapes. `None` is an omitted one."""
    names = ["" if shape is None else f"in{index}" for index, shape in enumerate(shapes)]
    types = [*dtypes, *["f4"] * len(shapes)]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, dtype, shape in zip(names, types, shapes, strict=False)
        if name
    ]
    domain, _, name = operator.rpartition(".")
    outputs = ["y", "keys", "values"] if name == "Attention" and len(shapes) > 4 else ["y"]
    node = helper.make_node(name, names, outputs, domain=domain, **attributes)
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")])
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return helper.make_model(graph, opset_imports=opsets)


def flops(model):
    totals = tc.load(model).analyze().totals
    assert totals["uncounted_nodes"] == 0
    return totals["flops"]


def products(function, *shapes):
    """With ones for operands, each element of the result is the number of products that it sums."""
    return int(np.sum(function(*map(np.ones, shapes))))


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 5), (5, 7)],
        [(2, 4, 3, 5), (2, 4, 5, 7)],
        [(2, 1, 3, 5), (4, 5, 7)],
        [(6, 3, 5), (5, 7)],
        [(5,), (2, 5, 7)],
        [(3, 5), (5,)],
        [(5,), (5,)],
        [(0, 5), (5, 7)],
    ],
)
def test_matmul(shapes):
    assert flops(one_node("MatMul", shapes)) == 2 * products(np.matmul, *shapes)


@pytest.mark.parametrize(
    ("operator", "shapes", "settings", "batch"),
    [
        ("Gemm", [(3, 5), (7, 5), (7,)], {"transB": 1}, 1),
        ("Gemm", [(5, 3), (5, 7), (3, 7)], {"transA": 1}, 1),
        ("MatMulInteger", [(2, 3, 5), (5, 7), (), (7,)], {"dtypes": ["u1", "i1", "u1", "i1"]}, 2),
        (
            "QLinearMatMul",
            [(3, 5), (), (), (5, 7), (), (), (), ()],
            {"dtypes": ["u1", "f4", "u1", "u1", "f4", "u1", "f4", "u1"]},
            1,
        ),
        ("com.microsoft.FusedMatMul", [(2, 5, 3), (2, 7, 5)], {"transA": 1, "transB": 1}, 2),
        ("com.microsoft.FusedMatMul", [(5, 2, 3), (2, 5, 7)], {"transA": 1, "transBatchA": 1}, 2),
        ("com.microsoft.DynamicQuantizeMatMul", [(2, 3, 5), (5, 7), (7,)], {"dtypes": ["f4", "i1"]}, 2),
    ],
)
def test_other_matmuls(operator, shapes, settings, batch):
    assert flops(one_node(operator, shapes, **settings)) == 2 * products(np.matmul, (batch, 3, 5), (5, 7))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,jk", [(2, 3, 4), (4, 5)]),
        ("i,j->ij", [(3,), (4,)]),
        ("bij,bjk->ik", [(2, 3, 4), (2, 4, 5)]),
    ],
)
def test_einsum(equation, shapes):
    expected = products(lambda a, b: np.einsum(equation, a, b), *shapes)
    assert flops(one_node("Einsum", shapes, equation=equation)) == 2 * expected


@pytest.mark.parametrize(("stride", "pad", "dilation", "group"), [(1, 0, 1, 1), (2, 1, 1, 2), (3, 2, 2, 4)])
def test_convolutions(stride, pad, dilation, group):
    settings = {"strides": [stride] * 2, "pads": [pad] * 4, "dilations": [dilation] * 2, "group": group}
    padded = np.ones((2, 4 // group, 11 + 2 * pad, 9 + 2 * pad))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * dilation + 1, dilation + 1), axis=(2, 3))
    expected = 2 * 8 * windows[:, :, ::stride, ::stride, ::dilation, ::dilation].size
    shapes = [(2, 4, 11, 9), (8, 4 // group, 3, 2)]
    assert flops(one_node("Conv", [*shapes, (8,)], **settings)) == expected
    assert flops(one_node("ConvInteger", shapes, dtypes=["u1", "u1"], **settings)) == expected
    # Each input element is spread over one window in each filter of its group.
    transposed = one_node("ConvTranspose", [(2, 4, 11, 9), (4, 8 // group, 3, 2)], **settings)
    assert flops(transposed) == 2 * (2 * 4 * 11 * 9) * (8 // group * 3 * 2)


def test_attention_counts_its_two_matmuls():
    def expected(keys):
        return 2 * (products(np.matmul, (2, 4, 3, 8), (8, keys)) + products(np.matmul, (2, 4, 3, keys), (keys, 6)))

    heads = [(2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6)]
    assert flops(one_node("Attention", heads)) == expected(5)
    assert flops(one_node("Attention", [*heads, None, (2, 2, 9, 8), (2, 2, 9, 6)])) == expected(14)
    merged = one_node("Attention", [(2, 3, 32), (2, 5, 16), (2, 5, 12)], q_num_heads=4, kv_num_heads=2)
    assert flops(merged) == expected(5)
    fused = one_node("ai.tensorcell.Attention", [(2, 3, 4, 8), (2, 4, 5, 8), (2, 5, 4, 6)], heads_first=[1])
    assert flops(fused) == expected(5)


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(operator, gates):
    shapes = [(7, 2, 5), (2, gates * 3, 5), (2, gates * 3, 3)]
    step = products(np.matmul, (2, 5 + 3), (5 + 3, gates * 3))
    assert flops(one_node(operator, shapes, hidden_size=3, direction="bidirectional")) == 2 * 2 * 7 * step


def column(report, name):
    return [row[name] for row in report.tables["nodes"]]


def test_shared_weights_count_once_and_shapes_and_scalars_not_at_all():
    text = """g (float[2,4] x) => (float[8] y) {
        a = MatMul(x, w)  t = Transpose(w)  b = MatMul(a, t)  c = Mul(b, half)  d = Add(c, bias)
        y = Reshape(d, shape) }"""
    weights = {"w": (4, 6), "bias": (4,), "half": np.array(0.5, np.float32), "shape": np.int64([8])}
    report = tc.load(model_from(text, **weights)).analyze()
    assert column(report, "parameters") == [24, 0, 0, 0, 4, 0]
    assert column(report, "activation_bytes") == [48, 0, 32, 32, 32, 32]
    assert column(report, "other_flops") == [0, 0, 0, 8, 8, 0]
    assert (report.totals["parameters"], report.totals["parameter_bytes"]) == (28, 112)


def test_quantised_weights_count_at_the_node_that_multiplies():
    text = "g (float[2,4] x) => (float[2,6] y) { w = DequantizeLinear(q, scale)  y = MatMul(x, w) }"
    report = tc.load(model_from(text, q=np.ones((4, 6), np.int8), scale=np.array(0.5, np.float32))).analyze()
    assert column(report, "parameters") == [0, 24]
    assert [report.totals[key] for key in ("parameter_bytes", "flops", "activation_bytes")] == [24, 2 * 48, 48]

    dtypes = ["f4", "u1"]
    packed = one_node("com.microsoft.MatMulNBits", [(3, 32), (5, 2, 8), (10,)], 21, dtypes, K=32, N=5, block_size=16)
    for name, array in {"in1": np.ones((5, 2, 8), np.uint8), "in2": np.ones(10, np.float32)}.items():
        packed.graph.initializer.append(numpy_helper.from_array(array, name))
    totals = tc.load(packed).analyze().totals
    assert [totals[key] for key in ("parameters", "parameter_bytes", "flops")] == [32 * 5 + 10, 80 + 40, 2 * 3 * 32 * 5]


@pytest.mark.parametrize("seed", range(5))
def test_the_peak_is_that_of_a_run_that_frees_each_value_after_its_last_use(seed):
    rng = np.random.default_rng(seed)
    arrays = {"x": np.ones(3, np.float32)}
    nodes = []
    for index in range(12):
        read = [str(name) for name in rng.choice(list(arrays), 2)]
        arrays[f"v{index}"] = np.concatenate([arrays[name] for name in read])
        nodes.append(read)
    body = " ".join(f"v{index} = Concat<axis=0>({a}, {b})" for index, (a, b) in enumerate(nodes))
    report = tc.load(model_from(f"g (float[3] x) => (float[?] v11, float[?] v4) {{ {body} }}")).analyze()

    def live(step):
        needed = {"v11", "v4", f"v{step}", *(name for read in nodes[step:] for name in read)}
        return sum(arrays[name].nbytes for name in list(arrays)[: step + 2] if name in needed)

    assert column(report, "live_bytes") == [live(step) for step in range(12)]
    assert report.totals["peak_activation_bytes"] == max(map(live, range(12)))


def test_dynamic_sizes_count_as_one_and_the_report_says_so(load):
    model = load("graph (x: f32[N,S,4]) -> (y) { w = f32[4,6]{1}  y = MatMul(x, w) }")
    assumed = model.analyze().totals
    assert assumed["flops"] == 2 * 4 * 6 and assumed["assumed_shapes"].startswith("x=1x1x4; ")
    given = model.analyze(shapes={"x": [2, 5, 4]}).totals
    assert given["flops"] == 10 * assumed["flops"] and "assumed_shapes" not in given


def test_what_cannot_be_counted_is_named(load):
    report = load("graph (x: f32[4]) -> (y, z) { t = com.acme.F(x)  y = MatMul(t, x)  z = MatMul(x, x) }").analyze()
    assert column(report, "flops") == [None, None, 8]
    assert (report.totals["flops"], report.totals["uncounted_nodes"]) == (8, 2)
    assert "1 MatMul" in report.totals["uncounted"] and "1 com.acme.F" in report.totals["uncounted"]


BRANCHES = """g (float[2,4] x, bool[1] c) => (float[2,4] y) { y = If(c) <
    then_branch = a () => (float[2,4] once) { once = MatMul(x, w) },
    else_branch = b () => (float[2,4] twice) { t = MatMul(x, w)  twice = MatMul(t, v) }> }"""
LOOP = """g (float[2,4] x, int64 given) => (float[2,4] y) { y = Loop(COUNT, , x) <
    body = b (int64 i, bool go, float[2,4] h) => (bool again, float[2,4] next) {
        again = Identity(go)  next = MatMul(h, w) }> }"""
SCAN = """g (float[2,7,4] xs) => (float[7,2,4] ys) { ys = Scan(xs) <num_scan_inputs = 1, scan_input_axes = [1],
    body = b (float[2,4] x) => (float[2,4] y) { y = MatMul(x, w) }> }"""
MATMUL = 2 * 2 * 4 * 4


def test_an_if_counts_its_more_expensive_branch():
    report = tc.load(model_from(BRANCHES, w=(4, 4), v=(4, 4))).analyze()
    runs = {row["node"]: (row["graph"], row["runs"]) for row in report.tables["nodes"]}
    assert runs == {"y": (None, 1), "once": ("y/then_branch", 0)} | dict.fromkeys(["t", "twice"], ("y/else_branch", 1))
    assert (report.totals["flops"], report.totals["parameters"]) == (2 * MATMUL, 32)
    # The condition, `x`, `t` and `twice`.
    assert report.totals["peak_activation_bytes"] == 1 + 3 * 32


@pytest.mark.parametrize(
    ("text", "runs"), [(LOOP.replace("COUNT", "five"), 5), (LOOP.replace("COUNT", "given"), None), (SCAN, 7)]
)
def test_a_body_counts_once_for_each_iteration(text, runs):
    totals = tc.load(model_from(text, w=(4, 4), five=np.array(5))).analyze().totals
    assert (totals["flops"], totals["parameters"]) == ((runs or 1) * MATMUL, 16)
    assert ("assumed_iterations" in totals) == (runs is None)


def test_a_loop_whose_shapes_grow_counts_at_its_first_sizes_and_says_so():
    text = LOOP.replace("COUNT", "five").replace("next = MatMul(h, w)", "t = MatMul(h, w)  next = Concat<axis=0>(h, t)")
    totals = tc.load(model_from(text.replace("[2,4] y", "[?,4] y"), w=(4, 4), five=np.array(5))).analyze().totals
    assert totals["flops"] == 5 * MATMUL and totals["assumed_loop_shapes"].startswith("y; ")


def test_each_call_of_a_function_counts_at_its_own_sizes_and_the_model_stays_as_it_is(load):
    model = load("""graph (x: f32[N,4]) -> (y) { w = f32[4,6]{1}  v = f32[6,3]{1}
        h = acme.Layer(x, w)  y = acme.Layer(h, v) }
        function acme.Layer graph (a, b) -> (c) { t = MatMul(a, b)  c = Relu(t) }""")
    counted = model.optimize("count-costs")
    assert column(counted.report, "flops") == [2 * 4 * 6, 0, 2 * 6 * 3, 0]
    assert not counted.report.passes[0].changed
    assert onnx.load_from_string(counted.to_bytes()) == onnx.load_from_string(model.optimize("remove-dead").to_bytes())
    assert model.optimize("count-costs", "cpu").to_bytes() == model.optimize("cpu").to_bytes()
