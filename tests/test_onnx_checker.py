"""Models that pass ONNX's checker only while it cannot see their shapes. They must still pass once it can."""

from itertools import product

import numpy as np
import onnx
import pytest

import tensorcell as tc
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, signed

# The checker does not follow this arithmetic, and the passes remove it.
OBSCURE = "size = Shape({x})  same = Div(size, one)  obscure = Reshape({x}, same)"
# Inference does not know the rank of `grown`, which is that of `x`.
GROW = """grown = Loop(one, , zero) <body = grow (int64 i, bool go, float a) => (bool on, float[] b) {
    on = Identity(go)  b = Add(a, x) }>"""
CONSTANTS = {"one": np.array(1), "zero": np.array(0, np.float32)}


def optimized(model, *passes, **options):
    return onnx.load_from_string(tc.load(model).optimize(*passes, **options).to_bytes())


def assert_stays_valid(model, feeds, **options):
    onnx.checker.check_model(model, full_check=True)
    after = optimized(model, **options)
    onnx.checker.check_model(after, full_check=True)
    assert_same_outputs(onnxruntime_outputs(after, feeds), onnxruntime_outputs(model, feeds))
    assert optimized(after) == after
    return after


def declared_shapes(model):
    types = {info.name: info.type.tensor_type for info in model.graph.value_info}
    return {name: [dim.dim_value for dim in ty.shape.dim] for name, ty in types.items() if ty.HasField("shape")}


@pytest.mark.parametrize("source", [GROW, "grown = Mul(x, gain)"], ids=["loop", "scalar input"])
@pytest.mark.parametrize("reader", ["MatMul(obscure, w)", "Add(obscure, x)"])
def test_a_false_declaration_that_inference_cannot_refute(source, reader):
    graph = f"""g (float[2,3] x, float gain) => (float[2,3] y) <float[50,50] false> {{
        {source}  size = Shape(grown)  same = Div(size, one)  hidden = Reshape(grown, same)
        flat = Flatten(hidden)  false = Sin(flat)
        false_size = Shape(false)  same_false = Div(false_size, one)  obscure = Reshape(false, same_false)
        y = {reader} }}"""
    model = model_from(graph, w=(3, 3), **CONSTANTS)
    assert_stays_valid(model, {"x": signed(2, 3), "gain": np.array(2, np.float32)})


def test_unconfirmed_declarations_stay_if_they_cause_no_error():
    graph = f"g (float[2,3] x) => (float[2,3] y) <float[2,3] wave> {{ {GROW}  wave = Sin(grown)  y = MatMul(wave, w) }}"
    after = assert_stays_valid(model_from(graph, w=(3, 3), **CONSTANTS), {"x": signed(2, 3)})
    assert declared_shapes(after) == {"wave": [2, 3]}


def test_the_declaration_of_a_vendors_result_stays_beside_a_false_one():
    graph = """g (float[2,3] x) => (float[2,3] y) <float[2,3] vendor, float[50,50] false> {
        vendor = acme.Op(x)  false = Sin(vendor)  y = Cos(false) }"""
    assert declared_shapes(optimized(model_from(graph))) == {"vendor": [2, 3]}


def with_failing_branch(body, before="", outputs="", opset=17):
    graph = f"""g (float[2,3] x, bool c) => (float[A,B] y{outputs}) {{ {before}
        y = If(c) <then_branch = a () => (float[] p) {{ p = Relu(x) }},
                   else_branch = b () => (float[] q) {{ {body} }}> }}"""
    return model_from(graph, opset, w=(5, 5), v=(6, 5), **CONSTANTS)


@pytest.mark.parametrize("opset", [11, 17])
def test_a_branch_that_fails_on_the_declared_shape_of_an_output(opset):
    before = f"{GROW}  z = Sin(grown)  flat = Flatten(z)"
    model = with_failing_branch(OBSCURE.format(x="flat") + " q = MatMul(obscure, w)", before, ", float[2,3] z", opset)
    assert_stays_valid(model, {"x": signed(2, 3), "c": np.array(True)})


@pytest.mark.parametrize(
    "body",
    [
        "m = MatMul(obscure, w)  n = MatMul(obscure, v)  q = Add(m, n)",
        "t = Transpose(obscure)  q = Add(obscure, t)",
        "t = Transpose(obscure)  m = MatMul(obscure, w)  n = MatMul(t, v)  q = Add(m, n)",
    ],
    ids=["one input twice", "two inputs", "two nodes"],
)
def test_deferred_errors_leave_nothing_to_optimize(body):
    model = with_failing_branch(OBSCURE.format(x="x") + " " + body)
    assert_stays_valid(model, {"x": signed(2, 3), "c": np.array(True)})


@pytest.mark.parametrize("is_inside", [False, True])
def test_deferred_errors_share_the_models_constants(is_inside):
    ones = "ones = Constant<value = int64[2] {1, 1}>()  z = Gather(x, ones)"
    body = OBSCURE.format(x="x") + " m = MatMul(obscure, w)  q = MatMul(z, m)"
    model = with_failing_branch(f"{ones} {body}") if is_inside else with_failing_branch(body, before=ones)
    assert_stays_valid(model, {"x": signed(2, 3), "c": np.array(True)})


@pytest.mark.parametrize("opset", [10, 22])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
def test_an_output_shape_below_the_fixed_size_of_the_input(auto_pad, opset):
    feeds = {"x": signed(1, 2, 5, 4)}
    windows = ["", ", dilations = [2, 1]", ", output_padding = [1, 0]"]
    for shape, window in product([[3, 3], [4, 2], [8, 3], [4, 9]], windows):
        graph = f"""g (float[N,2,H,W] x) => (float[N,2,A,B] y) {{
            up = ConvTranspose<output_shape = {shape}, strides = [2, 2], auto_pad = "{auto_pad}"{window}>(x, w)
            y = Conv(up, w) }}"""
        assert_stays_valid(model_from(graph, opset, w=(2, 2, 2, 2)), feeds, shapes={"x": [1, 2, 5, 4]})
