"""The `cpu` pipeline on convolutional and float16 networks, with onnxruntime as the oracle."""

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

import tensorcell as tc
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

NORM = {"k": (8,), "b": signed(8), "m": signed(8), "v": (8,)}
# From `a`, a convolution's result with 8 channels, to `c`, which another one reads.
BETWEEN = {
    "scaled": "n = BatchNormalization(a, k, b, m, v) c = Relu(n)",
    "norm": "r = Relu(a) c = BatchNormalization(r, k, b, m, v)",
    "split": "p, q = Split<axis=1>(a, halves) c = Concat<axis=-3>(q, p)",
    "split-unread": "p, q = Split<axis=1>(a, halves) c = Concat<axis=1>(p, p)",
    "slice": "c = Slice(a, starts, ends, axes)",
    "pad": 'c = Pad<mode="reflect">(a, pads)',
    "excite": "s = ReduceMean<axes=[2, -1]>(a) g = Sigmoid(s) c = Mul(a, g)",
    "shape": "s = Shape(a) z = ConstantOfShape<value=float[1]{2}>(s) t = ReduceSum<keepdims=0>(z) c = Mul(a, t)",
    "mask": "c = Mul(mask, a)",
    "residual": "c = Add(x, a)",
    "transposed": "c = ConvTranspose<strides=[2, 3]>(a, w, b)",
}
LISTS = {"halves": [4, 4], "starts": [1, -4], "ends": [5, 9], "axes": [2, -1], "pads": [0, 0, 1, 2, 0, 0, 3, 0]}


def after_cpu(model):
    return onnx.load_from_string(tc.load(model).optimize("cpu").to_bytes())


@pytest.mark.parametrize("name", BETWEEN)
def test_the_layout_is_carried_through(name):
    model = model_from(
        f"""g (float[n,8,h,w] x, float[n,1,h,w] mask) => (float[?,?,?,?] y) {{
            a = Conv<pads=[1, 1, 1, 1]>(x, first) {BETWEEN[name]} y = Conv(c, w) }}""",
        first=signed(8, 8, 3, 3) + 1,
        w=signed(8, 8, 3, 3),
        **NORM,
        **{key: np.array(value) for key, value in LISTS.items()},
    )
    feeds = {"x": signed(2, 8, 6, 7), "mask": signed(2, 1, 6, 7)}
    assert_same_outputs({"y": tc.Session(model).run(None, feeds)[0]}, onnxruntime_outputs(model, feeds))
    assert operators(after_cpu(model)).count("Transpose") == 2 + (name == "mask")


def test_a_masked_stream_of_one_axis_settles():
    layer = "a{0} = Conv<pads=[1, 1]>(x{0}, w) s{0} = Add(x{0}, a{0}) x{1} = Mul(s{0}, mask)"
    layers = " ".join(layer.format(index, index + 1) for index in range(40))
    model = model_from(
        f"g (float[n,4,t] x0, float[n,1,t] mask) => (float[n,4,t] x40) {{ {layers} }}", w=signed(4, 4, 3) / 30
    )
    feeds = {"x0": signed(2, 4, 9), "mask": np.sign(signed(2, 1, 9))}
    assert_same_outputs({"x40": tc.Session(model).run(None, feeds)[0]}, onnxruntime_outputs(model, feeds))
    assert operators(after_cpu(model)).count("Transpose") == 3


@pytest.mark.parametrize("size", [6, 30])
def test_a_nan_pixel_affects_only_its_own_windows(size):
    graph = f"g (float[2,32,{size},{size}] x) => (float[?,?,?,?] y) {{ y = Conv<pads=[1, 1, 1, 1]>(x, w) }}"
    model, x = model_from(graph, w=signed(32, 32, 3, 3)), signed(2, 32, size, size)
    x[0, 3, 0, 1], x[1, 20, 4, 3] = np.nan, np.inf
    (got,), want = tc.Session(model).run(None, {"x": x}), onnxruntime_outputs(model, {"x": x})["y"]
    finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    assert_same_outputs({"y": got[finite]}, {"y": want[finite]})


def perceptron():
    return model_from(
        """g (int64[n] ids) => (float[n,48] y) {
            x = Gather(table, ids) h = MatMul(x, w) s = Add(h, b) r = Relu(s) y = MatMul(r, u) }""",
        table=signed(50, 160),
        w=signed(160, 128) / 10,
        b=signed(128),
        u=signed(128, 48) / 10,
    )


def distance(got, want):
    return np.abs(got - want).max() / np.abs(want).max()


def test_a_float16_network_gets_the_fusions():
    feeds, model = {"ids": np.arange(50)}, convert_float_to_float16(perceptron(), keep_io_types=True)
    (got,) = tc.Session(model).run(None, feeds)
    assert distance(got, onnxruntime_outputs(perceptron(), feeds)["y"]) < 2e-3
    assert [name for name in operators(after_cpu(model)) if name != "Cast"] == ["Gather", "Linear", "Linear"]


def test_bf16_is_on_request_and_keeps_two_digits():
    feeds = {"ids": np.arange(50)}
    want = onnxruntime_outputs(perceptron(), feeds)["y"]
    assert distance(tc.Session(perceptron()).run(None, feeds)[0], want) < 1e-5
    assert distance(tc.Session(perceptron(), precision="BF16").run(None, feeds)[0], want) < 1e-2
    with pytest.raises(tc.Error, match="f32 or bf16"):
        tc.Session(perceptron(), precision="int8")
