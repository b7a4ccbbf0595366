"""Quantised operators, and what onnxruntime's quantisers write, with onnxruntime as the oracle."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import tensorcell as tc
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

RNG = np.random.default_rng(3)


def floats(*shape):
    return RNG.normal(0, 0.3, shape).astype(np.float32)


def scales(*shape):
    return RNG.uniform(0.005, 0.02, shape).astype(np.float32)


def levels(dtype, *shape):
    """Signed bytes keep to seven bits, since onnxruntime's sums saturate on CPUs without VNNI."""
    return RNG.integers(*((0, 256) if dtype == np.uint8 else (-64, 64)), shape).astype(dtype)


def ours(model, feeds):
    session = tc.Session(model, threads=2)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def fused(model, tmp_path):
    tc.load(model).optimize("cpu").save(tmp_path / "cpu.onnx")
    return operators(onnx.load(tmp_path / "cpu.onnx"))


def both(operator, inputs, constant=True, **attributes):
    """The result of one node here and in onnxruntime. All inputs but the first are weights if `constant`."""
    domain, _, name = operator.rpartition(".")
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feeds = {"x0": arrays["x0"]} if constant else arrays
    graph = helper.make_graph(
        [helper.make_node(name, names, ["y"], domain=domain, **attributes)],
        "one",
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()],
        [helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(value, name) for name, value in arrays.items() if name not in feeds],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return ours(model, feeds), onnxruntime_outputs(model, feeds)


def assert_equal(got, want):
    np.testing.assert_array_equal(got["y"], want["y"], strict=True)


TYPES = [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)]
MATMUL_SHAPES = [((37, 70), (70, 131)), ((2, 1, 5, 9), (3, 9, 17)), ((300,), (300, 70)), ((3, 8, 40), (40,))]


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(("a", "b"), MATMUL_SHAPES)
@pytest.mark.parametrize("constant", [False, True])
def test_int8_matmuls(left, right, a, b, constant):
    columns = b[1:] if len(b) == 2 else ()
    a, b, a_zero, b_zero = levels(left, *a), levels(right, *b), levels(left), levels(right, *columns)
    assert_equal(*both("MatMulInteger", [a, b, a_zero, b_zero], constant))
    inputs = [a, scales(), a_zero, b, scales(*columns), b_zero, np.float32(0.2), levels(left)]
    assert_equal(*both("QLinearMatMul", inputs, constant))


@pytest.mark.parametrize("right", [np.uint8, np.int8])
def test_onnxruntimes_int8_matmuls_with_float_results(right):
    b, b_scale, b_zero, bias = levels(right, 50, 77), scales(77), levels(right, 77), floats(77)
    inputs = [levels(np.uint8, 2, 9, 50), b, scales(), b_scale, levels(np.uint8), b_zero, bias]
    assert_same_outputs(*both("com.microsoft.MatMulIntegerToFloat", inputs))
    assert_same_outputs(*both("com.microsoft.DynamicQuantizeMatMul", [floats(2, 9, 50), b, b_scale, b_zero, bias]))


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 3, 17, 15), (20, 3, 3, 3), {"strides": [2, 1], "pads": [1, 0, 2, 1]}),
        ((1, 40, 9, 9), (70, 40, 1, 1), {}),
        ((1, 70, 12, 11), (70, 1, 3, 3), {"group": 70, "auto_pad": "SAME_UPPER"}),
        ((2, 6, 30), (9, 2, 4), {"group": 3, "dilations": [2]}),
        ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), {"pads": [1] * 6}),
    ],
)
def test_int8_convolutions(left, right, x, w, attributes):
    filters, x, w, x_zero, w_zero = w[0], levels(left, *x), levels(right, *w), levels(left), levels(right)
    assert_equal(*both("ConvInteger", [x, w, x_zero, w_zero], constant=False, **attributes))
    bias = RNG.integers(-9999, 9999, filters, np.int32)
    inputs = [x, scales(), x_zero, w, scales(filters), w_zero, np.float32(0.1), levels(left), bias]
    assert_equal(*both("QLinearConv", inputs, **attributes))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("steps", "attributes"),
    [
        ((), {}),
        ((70,), {"axis": 1}),
        ((333,), {"axis": -1}),
        ((3, 5, 333), {"axis": 1, "block_size": 16}),
        ((3, 70, 11), {"axis": 2, "block_size": 32}),
    ],
)
def test_quantize_and_dequantize(dtype, steps, attributes):
    scale, zero = scales(*steps), levels(dtype, *steps)
    assert_equal(*both("QuantizeLinear", [signed(3, 70, 333), scale, zero], **attributes))
    assert_equal(*both("DequantizeLinear", [levels(dtype, 3, 70, 333), scale, zero], **attributes))


@pytest.mark.parametrize(("bits", "block"), [(2, 64), (4, 16), (4, 128), (8, 32)])
@pytest.mark.parametrize("rows", [1, 19])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_low_bit_weights(bits, block, rows, has_zeros):
    depth, columns, blocks = 200, 75, -(-200 // block)
    zeros = levels(np.uint8, columns, -(-blocks * bits // 8)) if has_zeros else None
    weights = levels(np.uint8, columns, blocks, block * bits // 8)
    inputs = [floats(1, rows, depth), weights, scales(columns, blocks), zeros, None, floats(columns)]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    got, want = both("com.microsoft.MatMulNBits", inputs, constant=has_zeros, **attributes)
    assert_same_outputs(got, want)

    def error(outputs):
        return np.linalg.norm(outputs["y"] - want["y"]) / np.linalg.norm(want["y"])

    # Rounding to 255 levels leaves about a part in 200.
    assert 1e-4 < error(both("com.microsoft.MatMulNBits", inputs, accuracy_level=4, **attributes)[0]) < 1e-2


def test_four_bits_with_float16_scales_and_zero_points():
    x, scale, zeros = (array.astype(np.float16) for array in (floats(5, 64), scales(30, 2), floats(30, 2) + 8))
    got, want = both(
        "com.microsoft.MatMulNBits", [x, levels(np.uint8, 30, 2, 16), scale, zeros], K=64, N=30, block_size=32
    )
    np.testing.assert_allclose(got["y"], want["y"], rtol=2e-3, atol=1e-4, strict=True)


def test_reordered_rows_are_refused_by_name():
    inputs = [floats(1, 32), levels(np.uint8, 3, 2, 8), scales(3, 2), None]
    order, attributes = np.arange(32, dtype=np.int32), {"K": 32, "N": 3, "block_size": 16}
    assert_same_outputs(*both("com.microsoft.MatMulNBits", [*inputs, order // 16], **attributes))
    with pytest.raises(tc.Error, match="g_idx"):
        both("com.microsoft.MatMulNBits", [*inputs, order % 2], **attributes)


def network():
    graph = """net (float[N,3,12,12] x) => (float[N,10] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1)  b = Relu(a)  c = Conv<group=24, strides=[2,2]>(b, w2)
        d = MaxPool<kernel_shape=[2,2]>(c)  e = Flatten(d)  f = MatMul(e, w3)  g = Add(f, b3)  h = Tanh(g)
        y = Gemm<transB=1>(h, w4, b4) }"""
    shapes = {"w1": (24, 3, 3, 3), "b1": (24,), "w2": (24, 1, 3, 3), "w3": (384, 48), "b3": (48,)}
    shapes |= {"w4": (10, 48), "b4": (10,)}
    return model_from(graph, **{name: floats(*shape) / 2 for name, shape in shapes.items()})


def assert_as_near_as_onnxruntime(model, quantized, feeds):
    """Quantisation amplifies rounding, so each runtime is judged by its distance from the float model."""
    got, want = ours(quantized, feeds), onnxruntime_outputs(quantized, feeds)
    for name, exact in onnxruntime_outputs(model, feeds).items():
        assert np.linalg.norm(got[name] - exact) < 1.1 * np.linalg.norm(want[name] - exact)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.batches = iter([feeds])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("how", ["dynamic", "QInt8", "QUInt8"])
def test_quantised_networks_are_fused(tmp_path, how, per_channel):
    model, feeds, path = network(), {"x": floats(16, 3, 12, 12)}, tmp_path / "quantized.onnx"
    onnx.save(model, tmp_path / "float.onnx")
    options = {"per_channel": per_channel, "reduce_range": True}
    if how == "dynamic":
        quantization.quantize_dynamic(tmp_path / "float.onnx", path, **options)
    else:
        options["activation_type"] = quantization.QuantType[how]
        quantization.quantize_static(tmp_path / "float.onnx", path, Calibration(feeds), **options)
    assert_as_near_as_onnxruntime(model, path, feeds)
    left = fused(path, tmp_path)
    assert (left.count("NhwcQuantizedConv"), left.count("QuantizedLinear")) == (2, 2)


def test_a_network_of_four_bits_is_fused(tmp_path):
    quantizer, feeds = MatMulNBitsQuantizer(network(), block_size=32), {"x": floats(5, 3, 12, 12)}
    quantizer.process()
    model = quantizer.model.model
    assert_same_outputs(ours(model, feeds), onnxruntime_outputs(model, feeds))
    left = fused(model, tmp_path)
    assert "BlockLinear" in left and "Tanh" not in left


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_a_quantised_lstm(tmp_path, direction, per_channel):
    count = 1 + (direction == "bidirectional")
    graph = f"""net (float[T,N,21] x, int32[N] lengths) => (float[T,?,N,40] y, float[?,N,40] h, float[?,N,40] c) {{
        y, h, c = LSTM<hidden_size=40, direction="{direction}">(x, w, r, b, lengths) }}"""
    model = model_from(graph, w=floats(count, 160, 21), r=floats(count, 160, 40), b=floats(count, 320))
    onnx.save(model, tmp_path / "float.onnx")
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(tmp_path / "float.onnx", path, per_channel=per_channel, reduce_range=True)
    assert operators(onnx.load(path)) == ["DynamicQuantizeLSTM"]
    assert_as_near_as_onnxruntime(model, path, {"x": signed(9, 3, 21), "lengths": np.array([9, 4, 7], np.int32)})
    # In one step, no rounding has been amplified yet.
    feeds = {"x": signed(1, 3, 21), "lengths": np.ones(3, np.int32)}
    assert_same_outputs(ours(path, feeds), onnxruntime_outputs(path, feeds))


GGUF = "q1_0 q2_0 q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq4_nl iq4_xs tq1_0 tq2_0 mxfp4 nvfp4"


@pytest.mark.parametrize("name", GGUF.split())
def test_gguf_blocks_against_onnxs_evaluator(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[f"gguf:{name}"]]
    node = f'y = DequantizePacked<format="gguf:{name}", shape=[300, {elements}]>(x)'
    model, feeds = model_from(f"g (uint8[?] x) => (float[?,?] y) {{ {node} }}", 29), {"x": levels(np.uint8, 300 * size)}
    with np.errstate(all="ignore"):
        (want,) = ReferenceEvaluator(model).run(None, feeds)
    assert_equal(ours(model, feeds), {"y": want})
