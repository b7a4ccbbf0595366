"""The registry's operators on arrays, against onnxruntime."""

import numpy as np
import pytest
from against_numpy import assert_same, in_pass
from onnx import helper

from oracle import onnxruntime_outputs, signed
from tensorcell_sdk import arrays as xp

CASES = [
    ("Softmax", [signed(70, 80)], {"axis": 0}, 1),
    ("LeakyRelu", [signed(5)], {"alpha": 1e-7}, 1),
    ("Gelu", [signed(5000)], {"approximate": "tanh"}, 1),
    ("Conv", [signed(1, 2, 7, 7), signed(3, 2, 3, 3)], {"pads": [1, 0, 1, 0], "strides": (2, 1)}, 1),
    ("Gemm", [signed(3, 4), signed(5, 4)], {"transB": True, "alpha": np.float32(0.5)}, 1),
    ("Transpose", [signed(2, 0, 3)], {"perm": np.array([2, 0, 1])}, 1),
    ("Clip", [signed(9), None, np.array(0.5, "float32")], {}, 1),
    ("LayerNormalization", [signed(4, 6), signed(6)], {}, 3),
    ("TopK", [signed(4, 6), np.array([2])], {"largest": 0}, 2),
    ("Split", [signed(7, 2)], {"num_outputs": 2}, 2),
    ("QuantizeLinear", [signed(4, 6), np.array(0.03, "float32"), np.array(3, "int8")], {}, 1),
    ("Cast", [signed(4)], {"to": xp.float16}, 1),
]


@pytest.mark.parametrize(("operator", "inputs", "attributes", "count"), CASES, ids=[case[0] for case in CASES])
@in_pass
def test_operators(operator, inputs, attributes, count):
    names = ["" if it is None else f"x{at}" for at, it in enumerate(inputs)]
    feeds = {name: it for name, it in zip(names, inputs, strict=True) if name}
    node = helper.make_node(operator, names, [f"y{at}" for at in range(count)], **attributes)
    typed = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape) for n, it in feeds.items()
    ]
    graph = helper.make_graph([node], "g", typed, [helper.make_empty_tensor_value_info(it) for it in node.output])
    expected = onnxruntime_outputs(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), feeds
    )
    # The product makes a large input a deferred one.
    arrays = [None if it is None else xp.asarray(it) * 1 for it in inputs]
    actual = xp.apply_with_outputs(count, operator, *arrays, **attributes)
    assert_same(
        actual, list(expected.values()), ulps=8, atol=1e-5 * (operator in ("Conv", "Gemm", "Gelu")), zero_signs=False
    )
    assert_same(arrays[0], inputs[0])


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("Nonsense", {}, "no operator"),
        ("RandomNormalLike", {}, "random"),
        ("Softmax", {"axis": 5}, "axis"),
        ("Add", {}, "Add"),
    ],
)
@in_pass
def test_refusals(operator, attributes, message):
    with pytest.raises(ValueError, match=message):
        xp.apply(operator, signed(3), **attributes)
