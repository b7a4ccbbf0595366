"""An operator means what it meant at the model's opset. The oracle is onnxruntime, which runs opset 7 and later."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import tensorcell as tc
from oracle import model_from, onnxruntime_outputs, signed
from tensorcell import _native

SCHEMAS = _native.schemas()
CASES_PER_FORM = 8
# The names that some inputs had as attributes.
FORMER_NAMES = {"K": "k", "constant_value": "value"}
# Their results are random, or have a mask that only training defines.
LEFT_OUT = {"Bernoulli", "Dropout", "RandomUniformLike"}
# onnxruntime lacks the epsilon of ONNX's formula, and takes the reduction "mean", which is of opset 29, for "none".
DISPUTED = r"test_mvn_zero_variance|test_scatter.*mean"


def rewritten(case, opset):
    """A node case for an earlier opset, with attributes for the inputs that were attributes then. None if it fails."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, node = model.graph, model.graph.node[0]
    feeds = {port.name: np.asarray(array) for port, array in zip(graph.input, case.data_sets[0][0], strict=True)}
    revisions = SCHEMAS[node.op_type]
    new, old = (revisions[max(v for v in revisions if v <= at)] for at in (model.opset_import[0].version, opset))
    for name, parameter in list(zip(node.input, new["inputs"], strict=False))[len(old["inputs"]) :]:
        former = FORMER_NAMES.get(parameter["name"], parameter["name"])
        if name and former not in old["attributes"]:
            return None
        if name:
            values = feeds.pop(name).ravel().tolist()
            kind = old["attributes"][former]["kind"]
            node.attribute.add().CopyFrom(
                onnx.helper.make_attribute(
                    former,
                    values if kind.endswith("s") else values[0],
                    attr_type=onnx.AttributeProto.AttributeType.Value(kind.upper()),
                )
            )
            graph.input.remove(next(port for port in graph.input if port.name == name))
    if not old["inputs"] or not old["inputs"][-1]["variadic"]:
        del node.input[len(old["inputs"]) :]
    for output in graph.output:
        output.ClearField("type")
    model.opset_import[0].version, model.ir_version = opset, 10
    return model, feeds


def earlier_forms():
    with warnings.catch_warnings(action="ignore"):  # the cases overflow and divide by zero on purpose
        cases = collect_testcases()
    forms = {}
    for case in cases:
        graph = case.model.graph
        if len(graph.node) > 1 or graph.node[0].domain or graph.node[0].op_type in LEFT_OUT:
            continue
        if re.match(DISPUTED, case.name):
            continue
        if all(isinstance(array, np.ndarray | np.generic) for array in case.data_sets[0][0]):
            op = graph.node[0].op_type
            for opset in {max(version, 7) for version in SCHEMAS[op]}:
                if opset < case.model.opset_import[0].version:
                    forms.setdefault((op, opset), []).append(case)
    return forms


FORMS = earlier_forms()


def assert_agrees(model, feeds, want, name=""):
    got = tc.backend.run_model(model, feeds)
    for ours, theirs in zip(got, want.values(), strict=True):
        if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f":
            tolerance = 1e-2 if theirs.dtype == np.float16 else 1e-4
            atol = tolerance * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, strict=True, err_msg=name)
        else:
            np.testing.assert_equal(ours, theirs, err_msg=name)


@pytest.mark.parametrize(("op", "opset"), sorted(FORMS))
def test_onnxs_cases_at_each_earlier_revision(op, opset):
    compared = 0
    for case in FORMS[op, opset]:
        try:
            model, feeds = rewritten(case, opset)
            want = onnxruntime_outputs(model, feeds)
        except Exception:  # the case needs a later opset, or a kernel that onnxruntime lacks
            continue
        assert_agrees(model, feeds, want, case.name)
        compared += 1
        if compared == CASES_PER_FORM:
            return
    if not compared:
        pytest.skip("onnxruntime runs none of its cases at this opset")


IMAGE = "(float[2,2,3,4] x) => (float[] y)"


@pytest.mark.parametrize(
    ("opset", "graph"),
    [
        (7, IMAGE + "{ y = MeanVarianceNormalization(x) }"),
        (8, IMAGE + "{ y = MeanVarianceNormalization<across_channels = 1>(x) }"),
        (7, IMAGE + "{ y = MeanVarianceNormalization<normalize_variance = 0>(x) }"),
        (7, IMAGE + "{ r = Reshape(x, three) y = MeanVarianceNormalization(r) }"),
        (7, IMAGE + "{ s = Mul(x, tiny) y = MeanVarianceNormalization(s) }"),
        (7, IMAGE + "{ y = BatchNormalization<spatial = 0>(x, each, each, each, each) }"),
        (7, IMAGE + "{ y = Dropout<ratio = 0.9>(x) }"),
        (7, IMAGE + "{ y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x) }"),
        (7, IMAGE + '{ y = Upsample<scales = [1.0, 1.0, 2.0, 1.5], mode = "linear">(x) }'),
        (9, IMAGE + '{ y = Upsample<mode = "linear">(x, scales) }'),
        (9, IMAGE + "{ y = ThresholdedRelu<alpha = 0.5>(x) }"),
        (10, IMAGE + "{ y = Resize(x, scales) }"),
        (10, IMAGE + '{ y = Resize<mode = "cubic">(x, scales) }'),
        (10, IMAGE + '{ y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w) }'),
        (10, IMAGE + "{ y = ConvTranspose<output_shape = [6, 8], strides = [2, 2]>(x, w) }"),
        (11, IMAGE + "{ y = LayerNormalization<axis = 1>(x, each, each) }"),
        (11, IMAGE + "{ y = SimplifiedLayerNormalization<axis = 1>(x, each) }"),
        (18, IMAGE + "{ y = GroupNormalization<num_groups = 2>(x, two, two) }"),
        (
            9,
            """(float[2,2,3,4] x) => (float[] y, float[] mean, float[] var, float[] own_mean, float[] own_var) {
                y, mean, var, own_mean, own_var = BatchNormalization(x, two, bias, old_mean, old_var) }""",
        ),
    ],
)
def test_forms_that_onnx_has_no_case_for(opset, graph):
    constants = {"three": np.int64([2, 2, 12]), "tiny": np.float32([1e-9]), "scales": np.float32([1, 1, 2, 1.5])}
    shapes = {"each": (2, 3, 4), "w": (2, 1, 3, 3), "two": (2,), "bias": (2,), "old_mean": (2,), "old_var": (2,)}
    model, feeds = model_from("net " + graph, opset, **constants, **shapes), {"x": signed(2, 2, 3, 4)}
    assert_agrees(model, feeds, onnxruntime_outputs(model, feeds))


def test_omitted_statistics_do_not_put_batch_normalization_in_training():
    def model(outputs):
        return model_from(f"net {IMAGE} {{ {outputs} = BatchNormalization(x, two, two, two, two) }}", 9, two=(2,))

    feeds = {"x": signed(2, 2, 3, 4)}
    assert_agrees(model('y, "", "", "", ""'), feeds, onnxruntime_outputs(model("y"), feeds))


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (6, "Add<broadcast = 1, axis = 0>(x, x)"),
        (6, "Gemm<broadcast = 1>(x, x, x)"),
        (6, "Dropout(x)"),
        (6, "PRelu(x, x)"),
        (6, "Upsample<height_scale = 2.0, width_scale = 2.0>(x)"),
        (5, "Selu(x)"),
        (4, "Reshape<shape = [4]>(x)"),
        (1, "Pad<paddings = [1, 0, 0, 0]>(x)"),
    ],
)
def test_forms_that_meant_something_else_are_refused_by_name(opset, node):
    model = model_from(f"net (float[2,2] x) => (float[] y) {{ y = {node} }}", opset)
    with pytest.raises(tc.UnsupportedError, match=rf"{model.graph.node[0].op_type} \(opset {opset} "):
        tc.Session(model)
