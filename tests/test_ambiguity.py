"""Results that ONNX leaves open: passes do not decide them, and a session gives what onnxruntime gives."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tensorcell as tc
from oracle import onnxruntime_outputs, operators, signed

NAN, INF = np.nan, np.inf


def floats(*values):
    return np.array(values, np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def case(op, *inputs, opset=21, outputs=1, **attributes):
    return pytest.param(op, inputs, opset, outputs, attributes, id=op)


def with_shape(op, inputs, opset, outputs, attributes, fed):
    """One node, and the shape of its result. The first `fed` inputs are fed, and the others constant."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    feeds = {name: arrays.pop(name) for name in names[:fed]}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes), helper.make_node("Shape", ["y0"], ["shape"])],
        "g",
        [helper.make_tensor_value_info(x, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for x, a in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in [*results, "shape"]],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feeds


def optimized_operators(model):
    return operators(onnx.load_from_string(tc.load(model).optimize().to_bytes()))


def assert_runs_as_in_onnxruntime(model, feeds):
    want = onnxruntime_outputs(model, feeds).values()
    for skip in ([], ["cpu"]):
        for got, expected in zip(tc.Session(model, skip=skip).run(None, feeds), want, strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(got, expected, strict=True)


ROW = signed(1, 2, 8)
SIZES = [
    case("MaxPool", ROW, kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1),
    case("AveragePool", ROW, kernel_shape=[3], strides=[3], auto_pad="VALID", ceil_mode=1, count_include_pad=1),
    case("LpPool", ROW, kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1),
    case("MaxPool", ROW, kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER"),
    case("MaxPool", ROW, kernel_shape=[2], strides=[2], pads=[0, 1], ceil_mode=1),
    case("MaxPool", ROW, kernel_shape=[9], strides=[2]),
    case("MaxPool", ROW, kernel_shape=[9]),
    case("AveragePool", ROW, kernel_shape=[9], strides=[2], count_include_pad=1, opset=17),
    case("AveragePool", ROW, kernel_shape=[9], strides=[2], count_include_pad=1),
    case("ConvTranspose", ROW, signed(2, 3, 2), strides=[3], auto_pad="SAME_LOWER"),
    case("Slice", ROW, ints(5), ints(2**63 - 1), ints(2), ints(-2)),
    case("Slice", ROW, *ints([-1], [2**31 - 1], [2], [-1], dtype=np.int32)),
    case("Slice", ROW, ints(-20), ints(-30), ints(2), ints(-1)),
    case("Resize", signed(1, 1, 2, 10), None, floats(1, 1, 1, 0.7)),
    case("NonZero", np.float32(1)),
]


@pytest.mark.parametrize(("op", "inputs", "opset", "outputs", "attributes"), SIZES)
def test_an_ambiguous_size_is_left_to_the_runtime(op, inputs, opset, outputs, attributes):
    model, feeds = with_shape(op, inputs, opset, outputs, attributes, fed=1)
    assert optimized_operators(model) == [op, "Shape"]
    assert_runs_as_in_onnxruntime(model, feeds)


# onnxruntime gives the same on every CPU for these.
FOLLOWED = [
    *(case("Cast", floats(-1, 300, -200.5, 70000), to=to) for to in (3, 5)),
    case("Cast", np.array(["1e3", "-2.9"], object), to=7),
    case("Range", *floats(-0.5, 0.7, 0.2)),
    case("Clip", floats(INF, -INF, 1), np.float32(0)),
    case("MaxPool", floats(-INF, -INF, 1).reshape(1, 1, 3), kernel_shape=[2]),
    case("AveragePool", signed(1, 1, 1), kernel_shape=[2], dilations=[2], pads=[1, 1]),
    case("AveragePool", ROW, kernel_shape=[1], strides=[4], auto_pad="SAME_LOWER"),
    case("Conv", signed(1, 2, 8, 8), signed(3, 2, 1, 1), strides=[8, 4], auto_pad="SAME_UPPER"),
    case("ReduceMean", np.zeros((0, 2), np.float32), ints(0)),
    case("ReduceMean", ints(2**31 - 1, 2**31 - 3, dtype=np.int32)),
    case("ReduceMean", ints(*[1_700_000_000_000_000_000] * 6)),
    case("ReduceL2", ints(3_000_000_000, 4_000_000_000)),
    case("BitShift", ints(5, 5, dtype=np.uint8), ints(8, 200, dtype=np.uint8), direction="LEFT"),
    case("OneHot", ints(-1), np.int64(3), floats(0, 1), opset=9),
    case("ScatterND", floats(1, 2), ints([0], [0]), floats(3, 4)),
    case("ScatterElements", floats(1, 2), ints(1, -1), floats(3, 4)),
    case("Resize", signed(1, 1, 2, 3), None, floats(1, 1, 1, 1.1), mode="linear"),
]
# Its answers depend on the CPU, on where a NaN stands, or on its version.
UNSTABLE = [
    *(case("Cast", floats(value), to=6) for value in (NAN, INF, 2**31)),
    case("CastLike", floats(-1), ints(0, dtype=np.uint32)),
    case("Pow", ints(3), ints(39)),
    case("Pow", ints(-8), floats(0.5)),
    case("Div", ints(-(2**31), dtype=np.int32), ints(-1, dtype=np.int32)),
    case("ReduceSum", ints(2**31 - 1, 1, dtype=np.int32)),
    case("ReduceProd", ints(2**30 + 1, 2**30 + 1)),
    *(case(op, floats(1, NAN, 3)) for op in ("ArgMax", "ArgMin", "ReduceMax", "Hardmax", "Sign", "LogSoftmax")),
    case("Max", floats(NAN), floats(1)),
    case("TopK", floats(1, 3, 2), ints(2), outputs=2, sorted=0),
    case("ScatterElements", floats(NAN), ints(0), floats(3), reduction="max"),
]


@pytest.mark.parametrize(("op", "inputs", "opset", "outputs", "attributes"), FOLLOWED + UNSTABLE)
def test_an_ambiguous_value_is_not_folded(op, inputs, opset, outputs, attributes):
    model, _ = with_shape(op, inputs, opset, outputs, attributes, fed=0)
    assert optimized_operators(model)[:1] == [op.removesuffix("Like")]


@pytest.mark.parametrize(
    ("op", "inputs", "opset", "outputs", "attributes"),
    [
        *FOLLOWED,
        case("Cast", floats(1e-5, 0.1, 123456789, 1e7, -INF), to=8),
        case("Resize", signed(1, 1, 1, 30), None, None, ints(1, 1, 1, 9), nearest_mode="round_prefer_ceil"),
    ],
)
def test_a_session_gives_what_onnxruntime_gives(op, inputs, opset, outputs, attributes):
    assert_runs_as_in_onnxruntime(*with_shape(op, inputs, opset, outputs, attributes, fed=1))


@pytest.mark.parametrize(
    ("op", "inputs", "opset", "outputs", "attributes"),
    [
        case("Cast", floats(-0.9, 255.9), to=2),
        case("Cast", floats(NAN, 1e30), to=10),
        case("MaxPool", ROW, kernel_shape=[3], strides=[2], ceil_mode=1),
        case("MaxPool", ROW, kernel_shape=[2], strides=[2], auto_pad="VALID", ceil_mode=1),
        case("ConvTranspose", ROW, signed(2, 1, 4), strides=[2], auto_pad="SAME_UPPER"),
        case("Slice", ROW, ints(-1), ints(-(2**63)), ints(2), ints(-1)),
        case("Range", *floats(0, 2, 0.5)),
        case("Pow", ints(2, -3), ints(10, 3)),
        case("ReduceMax", floats(-INF, 2)),
        case("ScatterND", floats(1, 2), ints([0], [0]), floats(3, 4), reduction="add"),
        case("ScatterElements", signed(2, 2), ints([0, 0]), floats([3, 4])),
        case("Resize", signed(1, 1, 2, 4), None, floats(1, 1, 1.5, 0.5), mode="linear"),
    ],
)
def test_its_unambiguous_neighbours_are_folded(op, inputs, opset, outputs, attributes):
    assert optimized_operators(with_shape(op, inputs, opset, outputs, attributes, fed=0)[0]) == []


@pytest.mark.parametrize(("size", "stride"), list(product(range(5, 9), (2, 4, 7))))
@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_negative_same_padding_starts_inside_the_image(size, stride, auto_pad):
    x = signed(2, 3, size, 9)
    window = {"strides": [stride, 3], "auto_pad": auto_pad}
    assert_runs_as_in_onnxruntime(*with_shape("Conv", [x, signed(4, 3, 2, 1)], 21, 1, window, fed=1))
    assert_runs_as_in_onnxruntime(*with_shape("AveragePool", [x], 21, 1, window | {"kernel_shape": [2, 1]}, fed=1))
