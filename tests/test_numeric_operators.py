"""Recurrent layers, contractions, spectra and region operators, on shapes and attributes that ONNX's cases lack."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tensorcell as tc
from oracle import assert_same_outputs, onnxruntime_outputs

EQUATIONS = """ij,jk->ki bhid,bhjd->bhij bij,bjk,bkl->bil ij,ij->ij bi,bi->b i,j->ji iij,jk->k bij,bj->bi
...ij,j...->i... ijk->j ij,kl->i ,ij->ji hid,djk,hk ij,j->ij bjh,bhk->bjk hd,dk"""


@pytest.fixture
def normal():
    rng = np.random.default_rng(3)
    return lambda *shape, scale=1.0: rng.normal(0, scale, shape).astype(np.float32)


def single(op, inputs, outputs=1, constant=(), opset=22, **attributes):
    """A model of one node and its feeds. `None` is an omitted input."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    given = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    weights = [onnx.numpy_helper.from_array(given.pop(names[index]), names[index]) for index in constant]
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in given.items()
    ]
    node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)], **attributes)
    graph = helper.make_graph([node], op, ports, [onnx.ValueInfoProto(name=name) for name in node.output], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), given


def run(model, feeds):
    return dict(
        zip((port.name for port in model.graph.output), tc.Session(model, threads=2).run(None, feeds), strict=True)
    )


def reference_outputs(model, feeds):
    return dict(
        zip((port.name for port in model.graph.output), ReferenceEvaluator(model).run(None, feeds), strict=True)
    )


def check(*args, oracle=onnxruntime_outputs, **kwargs):
    model, feeds = single(*args, **kwargs)
    assert_same_outputs(run(model, feeds), oracle(model, feeds))


def check_exactly(want, *args, **kwargs):
    (got,) = run(*single(*args, **kwargs)).values()
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-11 * np.abs(want).max(), strict=True)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("batch", "hidden"), [(3, 5), (40, 70)])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["Softsign"], "clip": 0.5}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("GRU", {"activations": ["HardSigmoid", "Elu"], "activation_alpha": [0.3, 0.8], "activation_beta": [0.4]}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.6}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.2, 0.8],
                "activation_beta": [2.0],
            },
        ),
    ],
)
def test_recurrent(normal, op, attributes, batch, hidden, direction):
    count, width = 1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    attributes = {name: value * count if isinstance(value, list) else value for name, value in attributes.items()}
    inputs = [normal(6, batch, 9), normal(count, width, 9, scale=0.3), normal(count, width, hidden, scale=0.1)]
    more = [normal(count, 2 * width), np.arange(batch, dtype=np.int32) * 3 % 7, normal(count, batch, hidden)]
    more += [normal(count, batch, hidden), normal(count, 3 * hidden)] if op == "LSTM" else []
    attributes |= {"outputs": 2 + (op == "LSTM"), "direction": direction, "hidden_size": hidden}
    check(op, inputs, **attributes)
    check(op, inputs + more, constant=[1, 2], **attributes)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.float32])
@pytest.mark.parametrize("equation", EQUATIONS.split())
def test_einsum(normal, equation, dtype):
    sizes = dict(zip("bhijkld.", [5, 2, 71, 19, 33, 4, 17, 3], strict=True))
    terms = equation.split("->")[0].replace("...", ".").split(",")
    inputs = [normal(*(sizes[letter] for letter in term), scale=3).round().astype(dtype) for term in terms]
    check_exactly(np.einsum(equation, *inputs), "Einsum", inputs, equation=equation)


@pytest.mark.parametrize("length", [1, 2, 7, 30, 64, 97, 400, 1001, 40_009])
def test_dft(normal, length):
    x = normal(3, length, 3, 2).astype(np.float64)
    signal, axis, size = x[..., 0] + 1j * x[..., 1], np.int64(1), np.int64(length + 3)

    def parts(z):
        return np.stack([z.real, z.imag], axis=-1)

    check_exactly(parts(np.fft.fft(signal, axis=1)), "DFT", [x, None, axis])
    check_exactly(parts(np.fft.ifft(signal, size, axis=1)), "DFT", [x, size, axis], inverse=1)
    check_exactly(parts(np.fft.rfft(x[..., 0], axis=1)), "DFT", [x[..., :1].copy(), None, axis], onesided=1)
    check_exactly(np.fft.irfft(signal, size, axis=1)[..., None], "DFT", [x, size, axis], onesided=1, inverse=1)


def test_stft(normal):
    check("STFT", [normal(2, 3000, 1), np.int64(160), normal(400)])
    check("STFT", [normal(2, 300, 2), np.int64(7), None, np.int64(32)], onesided=0)


def test_determinant(normal):
    x = normal(3, 2, 40, 40, scale=0.3).astype(np.float64)
    check_exactly(np.linalg.det(x), "Det", [x])


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    list(product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])),
)
def test_grid_sample(normal, mode, padding, corners):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    check("GridSample", [normal(2, 3, 9, 14), normal(2, 37, 31, 2, scale=1.5)], **attributes)
    if mode != "cubic":
        check("GridSample", [normal(2, 3, 4, 5, 6), normal(2, 3, 7, 5, 3, scale=1.5)], **attributes)


@pytest.mark.parametrize(
    ("mode", "ratio", "shift"), list(product(["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]))
)
def test_roi_pools(normal, mode, ratio, shift):
    x, corner, images = normal(2, 5, 20, 27), normal(30, 2, scale=15) + 15, np.arange(30) % 2
    boxes = np.hstack([corner, corner + abs(normal(30, 2, scale=20))])
    attributes = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": shift}
    check("RoiAlign", [x, boxes, images], opset=21, output_height=3, output_width=4, spatial_scale=0.5, **attributes)
    regions = np.column_stack([images, boxes]).astype(np.float32)
    check("MaxRoiPool", [x, regions], opset=21, pooled_shape=[3, 4], spatial_scale=0.5)


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(normal, centred):
    inputs = [normal(2, 500, 4), normal(2, 3, 500), np.int64([60]), np.float32([0.3]), np.float32([-0.5])]
    check("NonMaxSuppression", inputs, center_point_box=centred)


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": 1}, {"axis": -1, "sorted": 0}])
def test_unique(normal, attributes):
    check("Unique", [normal(2, 50, 2, scale=0.6).round().astype(np.int64)], outputs=4, **attributes)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows(normal, rank):
    x, w = normal(2, 4, *[11, 8, 9][:rank]), normal(6, 2, *[3, 2, 2][:rank])
    window = {"strides": [2, 1, 3][:rank], "dilations": [1, 2, 1][:rank], "pads": [1, 0, 1][:rank] + [2, 1, 0][:rank]}
    pool = window | {"kernel_shape": w.shape[2:]}
    check("MaxPool", [x.round()], outputs=2, storage_order=rank % 2, **pool)
    check("MaxPool", [(x * 30).astype(np.int8)], ceil_mode=1, **pool)
    check("LpPool", [x], p=rank + 1, **pool)
    check("GlobalLpPool", [x], opset=21, p=rank)
    for op, inputs, attributes in [
        ("AveragePool", [x], pool | {"count_include_pad": rank % 2}),
        ("Conv", [x, w, normal(6)], window | {"group": 2}),
        ("ConvTranspose", [x, w[:4], normal(4)], window | {"group": 2}),
    ]:
        want = onnxruntime_outputs(*single(op, inputs, **attributes))["y0"].astype(np.float64)
        assert_same_outputs(run(*single(op, [x.astype(np.float64) for x in inputs], **attributes)), {"y0": want})
    positions = onnxruntime_outputs(*single("MaxPool", [x], **pool))["y0"].shape[2:]
    taps = np.prod(w.shape[2:])
    # In three dimensions, onnxruntime's Col2Im differs from ONNX's own evaluator.
    blocks = [normal(2, 4 * taps, np.prod(positions)), np.int64(x.shape[2:]), np.int64(w.shape[2:])]
    check("Col2Im", blocks, oracle=reference_outputs if rank == 3 else onnxruntime_outputs, **window)
    if rank == 2:
        inputs = [x, w, normal(2, 4 * taps, *positions), normal(6), normal(2, 2 * taps, *positions)]
        check("DeformConv", inputs, group=2, offset_group=2, **window)


def test_training_normalization(normal):
    inputs = [normal(3, 4, 50), normal(4), normal(4), normal(4), abs(normal(4))]
    check("BatchNormalization", inputs, oracle=reference_outputs, outputs=3, training_mode=1, momentum=0.7)
