"""The operators' schemas are ONNX's and onnxruntime's, and a node that breaks one is neither run nor rewritten."""

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import tensorcell as tc
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed
from tensorcell import _native

OURS = _native.schemas()

# Revisions in ONNX's default domain that only onnxruntime has.
ONLY_IN_ONNXRUNTIME = {
    "Affine": [1, 10],
    "Crop": [1, 10],
    "DisentangledAttention_TRT": [1],
    "DynamicSlice": [1, 10],
    "EfficientNMS_TRT": [1],
    "GRUUnit": [1, 10],
    "GivenTensorFill": [1, 10],
    "ImageScaler": [1, 10],
    "LayerNormalization": [1],
    "MeanVarianceNormalization": [1],
    "MemcpyFromHost": [1],
    "MemcpyToHost": [1],
    "MultilevelCropAndResize_TRT": [1],
    "ParametricSoftplus": [1, 10],
    "PyramidROIAlign_TRT": [1],
    "Scale": [1, 10],
    "ScaledTanh": [1, 10],
    "SimplifiedLayerNormalization": [1],
    "ThresholdedRelu": [1],
}

# Where we differ: operator, version, attribute, and its default there and here.
OTHER_DEFAULTS = {("GRU", 1, "direction"): ("foward", "forward")}


def by_version(schemas):
    table = {}
    for schema in schemas:
        table.setdefault(f"{schema.domain}.{schema.name}".lstrip("."), {})[schema.since_version] = schema
    return table


ONNX = by_version(onnx.defs.get_all_schemas_with_history())
ONNXRUNTIME = by_version(get_all_operator_schema())


def their_revisions(op):
    if op.startswith("com.microsoft."):
        return ONNXRUNTIME[op]
    return ONNX.get(op, {}) | {version: ONNXRUNTIME[op][version] for version in ONLY_IN_ONNXRUNTIME.get(op, [])}


def their_parameters(schema, parameters, least):
    constraints = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    for index, parameter in enumerate(parameters):
        from_onnx = isinstance(schema, onnx.defs.OpSchema)
        variable = parameter.type_str if from_onnx else parameter.typeStr
        variadic = parameter.option.name == "Variadic"
        is_mixed = variadic and not (parameter.is_homogeneous if from_onnx else parameter.isHomogeneous)
        tensors = [name[7:-1] for name in constraints.get(variable, [variable]) if name.startswith("tensor(")]
        dtypes = [] if is_mixed else sorted(onnx.TensorProto.DataType.Value(name.upper()) for name in tensors)
        yield {
            "name": parameter.name.rstrip("."),
            "optional": parameter.option.name == "Optional" or (variadic and least <= index),
            "variadic": variadic,
            "type_variable": variable if len(dtypes) > 1 else None,
            "dtypes": dtypes or None,
        }


def their_default(attribute):
    stored = onnx.AttributeProto.FromString(attribute._default_value)
    if stored.type == stored.STRINGS:
        return [text.decode() for text in stored.strings]
    value = onnx.helper.get_attribute_value(stored)
    return value.decode() if isinstance(value, bytes) else value


def test_the_table_has_every_operator_of_onnx_and_the_listed_ones():
    borrowed = {op for op in OURS if op.startswith(("ai.tensorcell.", "com.microsoft."))}
    assert set(OURS) - borrowed == set(ONNX) | set(ONLY_IN_ONNXRUNTIME)
    assert set(_native.operator_schemas()) <= set(OURS)
    in_default_domain = {op: set(versions) for op, versions in ONNXRUNTIME.items() if "." not in op}
    beyond_onnx = {op: sorted(versions - set(ONNX.get(op, {}))) for op, versions in in_default_domain.items()}
    assert {op: versions for op, versions in beyond_onnx.items() if versions} == ONLY_IN_ONNXRUNTIME


@pytest.mark.parametrize("op", sorted(op for op in OURS if not op.startswith("ai.tensorcell.")))
def test_each_revision_is_theirs(op):
    theirs = their_revisions(op)
    assert list(OURS[op]) == sorted(theirs)
    for version, ours in OURS[op].items():
        schema = theirs[version]
        assert ours["deprecated"] == schema.deprecated, version
        assert ours["inputs"] == list(their_parameters(schema, schema.inputs, schema.min_input)), version
        assert ours["outputs"] == list(their_parameters(schema, schema.outputs, schema.min_output)), version
        assert set(ours["attributes"]) == set(schema.attributes), version
        for name, attribute in schema.attributes.items():
            own = ours["attributes"][name]
            assert (own["kind"], own["required"]) == (attribute.type.name.lower(), attribute.required), (version, name)
            default = their_default(attribute)
            assert (default, own["default"]) == OTHER_DEFAULTS.get((op, version, name), (default, default))


# Each would be rewritten, or be trusted by the rewrite of a neighbour, if it lacked the attribute `odd`.
BROKEN = {
    "no-op": "y = Identity<odd = 1>(x)",
    "constant": "k = Constant<value_float = 2.0, odd = 1>() y = Mul(x, k)",
    "fold": "k = Neg<odd = 1>(w) y = MatMul(x, k)",
    "duplicates": "a = Exp<odd = 1>(x) b = Exp<odd = 1>(x) y = Add(a, b)",
    "chain": "t = Transpose<odd = 1>(x) y = Transpose(t)",
    "product": "t = Transpose<odd = 1>(x) y = MatMul(t, x)",
    "region": "t = Transpose(x) a = Relu<odd = 1>(t) b = Neg(a) y = Transpose(b)",
    "source": "t = Transpose<odd = 1>(x) a = Relu(t) y = Transpose(a)",
    "concats": "a = Concat<axis = 0, odd = 1>(x, x) b = Concat<axis = 0>(a, x) y = ReduceMax<axes = [0]>(b)",
    "addend": "p = MatMul<odd = 1>(x, x) q = MatMul(x, w) y = Add(p, q)",
    "repeat": "s = Shape(x) e = Expand<odd = 1>(v, s) y = Where(c, e, x)",
    "filling": "s = Shape(x) e = ConstantOfShape<odd = 1>(s) y = Sub(x, e)",
    "epilogue": "p = MatMul(x, w) y = Relu<odd = 1>(p)",
    "row": "a = Add<odd = 1>(x, x) i = Constant<value_int = 0>() y = Gather(a, i)",
    "halves": "h = Cast<to = 10>(x) p = MatMul(h, half) r = Relu<odd = 1>(p) y = Cast<to = 1>(r)",
}


def odd_nodes(model):
    nodes = [node for node in model.graph.node if any(attribute.name == "odd" for attribute in node.attribute)]
    return [(node.op_type, list(node.attribute), len(node.input)) for node in nodes]


@pytest.mark.parametrize("passes", ["standard", "cpu"])
@pytest.mark.parametrize("nodes", BROKEN.values(), ids=BROKEN)
def test_a_broken_node_stays_and_the_rest_is_optimised(tmp_path, nodes, passes):
    graph = "net (float[3,3] x, bool[3,3] c) => (float[] y, float[3,3] z) { n = Neg(x) z = Neg(n) " + nodes + " }"
    model = model_from(graph, w=(3, 3), v=(3,), half=signed(3, 3).astype(np.float16))
    # Declared types are all that is known about a broken node's results, and must not make it look sound.
    valid = onnx.ModelProto.FromString(model.SerializeToString())
    for node in valid.graph.node:
        kept = [attribute for attribute in node.attribute if attribute.name != "odd"]
        del node.attribute[:]
        node.attribute.extend(kept)
    model.graph.value_info.extend(onnx.shape_inference.infer_shapes(valid).graph.value_info)
    loaded = tc.load(model.SerializeToString())
    loaded = loaded.optimize(passes)
    loaded.save(tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    assert odd_nodes(saved) == odd_nodes(model)
    assert [node.op_type for node in saved.graph.node if "z" in node.output] == ["Identity"]
    with pytest.raises(tc.Error, match='has no attribute "odd"'):
        tc.Session(tmp_path / "saved.onnx")


def test_conversion_to_float16_leaves_a_broken_node_its_types(tmp_path):
    model = model_from("net (float[3,3] x) => (float[3,3] y) { p = MatMul(x, w) y = Relu<odd = 1>(p) }", w=(3, 3))
    tc.load(model).optimize("to-float16", allow_unchecked=True).save(tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    assert operators(saved) == ["Cast", "MatMul", "Cast", "Relu"]
    assert odd_nodes(saved) == odd_nodes(model)


def test_a_session_refuses_a_broken_node_in_a_branch_before_any_run():
    model = model_from(
        """net (float[2] x, bool c) => (float[2] y) { y = If(c) <
            then_branch = yes () => (float[2] p) { p = Relu(x) },
            else_branch = no () => (float[2] q) { q = Softmax<dim = 0>(x) }> }"""
    )
    with pytest.raises(tc.Error, match='Softmax has no attribute "dim"'):
        tc.Session(model.SerializeToString())


def calling(attribute):
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17, "acme": 1]>
        net (float[2,3] x) => (float[2,3] y) {{ y = acme.Shares<along = 0>(x) }}
        <domain: "acme", opset_import: ["": 17]>
        Shares <along> (a) => (b) {{ b = Softmax<{attribute}: int = @along, __origin = "layer 1">(a) }}"""
    )


def test_references_and_annotations_are_no_faults():
    feeds = {"x": signed(2, 3)}
    session = tc.Session(calling("axis").SerializeToString())
    assert_same_outputs({"y": session.run(None, feeds)[0]}, onnxruntime_outputs(calling("axis"), feeds))


def test_a_function_with_a_broken_node_is_inlined_as_it_is_and_refused(tmp_path):
    model = tc.load(calling("dim").SerializeToString())
    model = model.optimize("inline-functions")
    model.save(tmp_path / "saved.onnx")
    assert operators(onnx.load(tmp_path / "saved.onnx")) == ["Softmax"]
    with pytest.raises(tc.Error, match='no attribute "dim"'):
        tc.Session(calling("dim").SerializeToString())


def test_a_newer_opset_passes_through(tmp_path):
    model = model_from("net (float[2] x) => (float[2] y) { r = Relu<slope = 2>(x) y = Novel(r) }", opset=99)
    loaded = tc.load(model.SerializeToString())
    loaded = loaded.optimize()
    loaded.save(tmp_path / "saved.onnx")
    assert onnx.load(tmp_path / "saved.onnx").graph.node == model.graph.node


def test_the_standard_passes_keep_to_the_element_types_of_the_opset(tmp_path):
    """`Reshape` takes 8-bit floats from opset 19 on, and `Unsqueeze` only from 21."""
    graph = """net (float[2,3] x) => (float[1,2,3] y) {
        n = Cast<to = 17>(x) a = Reshape(n, flat) b = Reshape(a, kept) y = Cast<to = 1>(b) }"""
    loaded = tc.load(model_from(graph, 19, 9, flat=np.int64([1, 6]), kept=np.int64([0, 2, 3])).SerializeToString())
    loaded = loaded.optimize()
    loaded.save(tmp_path / "saved.onnx")
    onnx.checker.check_model(tmp_path / "saved.onnx", full_check=True)
