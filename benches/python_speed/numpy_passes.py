"""The passes of `example-passes/python/compress.py`, with NumPy and onnx.

python numpy_passes.py quantize|prune MODEL OUTPUT
"""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper


def matrices(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [it for it in model.graph.initializer if it.data_type == onnx.TensorProto.FLOAT and len(it.dims) == 2]


def quantize(model: onnx.ModelProto) -> None:
    for weight in matrices(model):
        name = weight.name
        w = numpy_helper.to_array(weight)
        scale = np.maximum(np.abs(w).max(axis=0) / 127, 1e-12)
        weight.CopyFrom(numpy_helper.from_array(np.round(w / scale).astype(np.int8), f"{name}.int8"))
        model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        model.graph.node.insert(0, helper.make_node("DequantizeLinear", [weight.name, f"{name}.scale"], [name], axis=1))


def prune(model: onnx.ModelProto) -> None:
    for weight in matrices(model):
        w = numpy_helper.to_array(weight)
        sizes = np.abs(w)
        weight.CopyFrom(numpy_helper.from_array(np.where(sizes < np.quantile(sizes, 0.5), 0, w), weight.name))


if __name__ == "__main__":
    loaded = onnx.load(sys.argv[2])
    {"quantize": quantize, "prune": prune}[sys.argv[1]](loaded)
    onnx.save(loaded, sys.argv[3])
