"""Models from ONNX's own parser, and results from onnxruntime."""

import numpy as np
import onnx
import onnxruntime as ort


def model_from(graph, opset=17, ir_version=8, **weights):
    """A weight is an array, or the shape of a random positive one."""
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "acme": 1]>'
    model = onnx.parser.parse_model(header + graph)
    if "acme." not in graph:
        del model.opset_import[1]
    rng = np.random.default_rng(1)
    for name, weight in weights.items():
        array = weight if isinstance(weight, np.ndarray) else rng.uniform(0.2, 2, weight).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def signed(*shape):
    return np.random.default_rng(2).normal(0, 2, shape).astype(np.float32)


def onnxruntime_outputs(model, feeds):
    """Runs a model or its file as written, with none of onnxruntime's rewrites."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = ort.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_same_outputs(got, want, least=0):
    """Same names, order, types and shapes; values within 1e-4 of the largest, or of `least` if that is larger."""
    assert list(got) == list(want)
    for name, value in want.items():
        atol = 1e-4 * float(np.abs(value).max(initial=least))
        np.testing.assert_allclose(got[name], value, rtol=0, atol=atol, strict=True, err_msg=name)


def operators(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]
