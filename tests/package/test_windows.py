"""Convolutions, pools and matmuls under random attributes, with onnxruntime as the oracle."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tensorcell as tc
from oracle import onnxruntime_outputs


def window(rng, operator):
    """The shapes of the inputs, and the attributes."""
    rank = int(rng.integers(1, 4))
    draw = lambda low, high, count=rank: rng.integers(low, high, count).tolist()  # noqa: E731
    kernel, attributes = draw(1, 4), {"strides": draw(1, 4)}
    if rng.random() < 0.3:
        # onnxruntime has no SAME padding with dilations, nor with strides that pass the window.
        attributes = {"strides": np.minimum(draw(1, 3), kernel).tolist()}
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        attributes |= {
            "dilations": draw(1, 3),
            "pads": np.minimum(draw(0, 3, 2 * rank), np.tile(kernel, 2) - 1).tolist(),
        }
    groups, (channels, filters) = int(rng.choice([1, 1, 2, 5, 19])), rng.choice([1, 1, 3, 16], 2).tolist()
    x = [int(rng.integers(1, 3)), groups * channels, *draw(5, 12)]
    if operator == "Conv":
        return [x, [groups * filters, channels, *kernel], [groups * filters]], attributes | {"group": groups}
    if operator == "ConvTranspose":
        if "pads" in attributes:
            attributes["output_padding"] = np.minimum(draw(0, 2), np.array(attributes["strides"]) - 1).tolist()
        return [x, [groups * channels, filters, *kernel], [groups * filters]], attributes | {"group": groups}
    if operator == "AveragePool":
        attributes["count_include_pad"] = int(rng.integers(2))
    return [x], attributes | {"kernel_shape": kernel, "ceil_mode": int("pads" in attributes and rng.integers(2))}


def matmul(rng, operator):
    rows, depth, columns = rng.choice([1, 2, 7, 33, 70], 3).tolist()
    if operator == "Gemm":
        flips = {name: int(rng.integers(2)) for name in ("transA", "transB")}
        a, b = [rows, depth][:: 1 - 2 * flips["transA"]], [depth, columns][:: 1 - 2 * flips["transB"]]
        c = [[], [columns], [rows, 1], [rows, columns]][rng.integers(4)]
        return [a, b, c], flips | {"alpha": float(rng.choice([1, -0.5])), "beta": float(rng.choice([1, 0, 2]))}
    batches = [[], [3], [1], [2, 3], [2, 1]]
    a, b = [*batches[rng.integers(5)], rows, depth], [*batches[rng.integers(5)], depth, columns]
    return [shape if rng.random() < 0.85 else [depth] for shape in (a, b)], {}


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "MatMul", "Gemm"])
def test_random_attributes(operator):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        shapes, attributes = (matmul if operator in ("MatMul", "Gemm") else window)(rng, operator)
        arrays = {
            name: rng.standard_normal(shape).astype(np.float32) for name, shape in zip("xwb", shapes, strict=False)
        }
        feeds = arrays if seed % 3 == 0 else {"x": arrays["x"]}
        graph = helper.make_graph(
            [helper.make_node(operator, list(arrays), ["y"], **attributes)],
            "g",
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, feeds[name].shape) for name in feeds],
            [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
            [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feeds],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
        want = onnxruntime_outputs(model, feeds)["y"]
        (got,) = tc.Session(tc.load(model), threads=2).run(None, feeds)
        where = f"seed {seed}: {shapes} {attributes}"
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max(), err_msg=where, strict=True)
