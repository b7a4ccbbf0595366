"""The operators that onnxruntime's optimiser writes, as they stand and through the `cpu` pipeline."""

import itertools

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

MS = "com.microsoft"
NODES = [
    f"y = {MS}.Gelu(x)",
    f"y = {MS}.BiasGelu(x, a)",
    f"y = {MS}.FastGelu(x)",
    f"y = {MS}.FastGelu(x, a)",
    f"y = {MS}.QuickGelu(x)",
    f"y = {MS}.QuickGelu<alpha=1.0>(x)",
    f"y = {MS}.QuickGelu<alpha=-0.5>(x)",
    "y = LayerNormalization<epsilon=0.1>(x, a, b)",
    "y = SimplifiedLayerNormalization<epsilon=0.1>(x, a)",
    "z, y = SimplifiedLayerNormalization(x, a)",
    f"y = {MS}.SkipLayerNormalization(x, x, a)",
    f"y = {MS}.SkipLayerNormalization<epsilon=0.5>(x, rows, a, b, c)",
    f'z, "", "", sum = {MS}.SkipLayerNormalization(x, rows, a, b, c)  y = Sub(z, sum)',
    f"y = {MS}.SkipSimplifiedLayerNormalization(x, rows, a, c)",
    f'z, "", "", sum = {MS}.SkipSimplifiedLayerNormalization<epsilon=0.5>(x, x, a)  y = Sub(z, sum)',
    f"y = {MS}.FusedMatMul<alpha=0.5>(x, w)",
    f"y = {MS}.FusedMatMul<transB=1>(x, rows)",
    f"y = {MS}.FusedMatMul<transB=1>(x, a)",
    *(
        f"z = Neg(x)  y = {MS}.FusedMatMul<transA={a}, transB={1 - a}, transBatchA={i}, transBatchB={j}>(x, z)"
        for a, i, j in itertools.product((0, 1), repeat=3)
    ),
]
WEIGHTS = {"a": (20,), "b": (20,), "c": (20,), "rows": (3, 20), "w": (20, 20)}


def with_nodes(nodes, opset=13, **weights):
    model = model_from(f"g (float[3,3,20] x) => (y) {{ {nodes} }}", opset, **WEIGHTS | weights)
    model.opset_import.add(domain=MS, version=1)
    return model


def check(tc, model):
    """Returns the operators that the `cpu` pipeline leaves."""
    feeds, file = {"x": signed(3, 3, 20)}, tc.write("model.onnx", model)
    for flags in (["--skip", "cpu"], []):
        assert_same_outputs(tc.run(file, feeds, *flags), onnxruntime_outputs(model, feeds))
    return operators(tc.optimize(model, "--pass", "cpu"))


@pytest.mark.parametrize("nodes", NODES)
def test_each_operator(tc, nodes):
    check(tc, with_nodes(nodes))


def test_what_onnxruntime_fused_ends_in_our_epilogues(tc):
    nodes = """
        p = MatMul(x, w)  q = Add(p, a)  r = Div(q, root)  s = Erf(r)  t = Add(s, one)  u = Mul(q, t)  h = Mul(u, half)
        i = MatMul(h, w)  j = Add(i, b)  k = Add(j, x)  y = LayerNormalization(k, a, c)"""
    numbers = {name: np.array(it, np.float32) for name, it in {"root": 2**0.5, "one": 1, "half": 0.5}.items()}
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, 4
    options.optimized_model_filepath = str(tc.folder / "theirs.onnx")
    model = with_nodes(nodes, 17, **numbers)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    ort.InferenceSession(model.SerializeToString(), options)
    theirs = onnx.load(options.optimized_model_filepath)
    assert {"BiasGelu", "SkipLayerNormalization"} <= set(operators(theirs))
    assert check(tc, theirs) == ["Linear", "Linear", "LayerNorm"]
