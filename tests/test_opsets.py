"""`convert-opset` on what ONNX's node cases lack: old opsets, subgraphs, functions and refusals."""

import numpy as np
import onnx
import pytest

import tensorcell as tc
from opset_conversion import NEWEST, convert, opset_of
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed
from tensorcell_sdk import (
    attribute_default,
    function_bodies,
    graph_pass,
    newest_opset,
    operator_versions,
    opset,
    opset_violations,
    set_opset,
)

SHAPE = (2, 4, 6, 6)
FEEDS = {"x": signed(*SHAPE)}
CHANNELS = {"s": (4,), "b": (4,), "m": (4,), "v": (4,)}
SCAN_BODY = "body = step (float[6] a, float[6] e) => (float[6] t, float[6] o) { t = Add(a, e) o = Mul(t, e) }"


def network(nodes, opset, **weights):
    """`nodes` compute `y` from `x`, whose batch size is dynamic."""
    model = model_from("net (float[N,4,6,6] x) => (float[] z) { " + nodes + " z = Neg(y) }", opset, 4, **weights)
    model.ir_version = max(4, onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True))
    rank = onnxruntime_outputs(model, FEEDS)["z"].ndim
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("z", onnx.TensorProto.FLOAT, [None] * rank))
    return model


def assert_same_results(converted, model, feeds=FEEDS):
    assert_same_outputs(onnxruntime_outputs(converted, feeds), onnxruntime_outputs(model, feeds))


def refusal(model, to):
    with pytest.raises(tc.UnsupportedError) as caught:
        tc.load(model).optimize("convert-opset", options={"to": to})
    return str(caught.value)


# The opset, the nodes, their weights, and the other opsets that they are converted to.
FORMS = {
    "softmax of later axes": (7, "y = Softmax(x)", {}, [13]),
    "log-softmax": (11, "y = LogSoftmax<axis = -2>(x)", {}, [7, 21]),
    "softmax of one axis": (13, "y = Softmax<axis = 1>(x)", {}, [7]),
    "clip": (7, "y = Clip<min = -1.0>(x)", {}, [21]),
    "pad": (7, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5>(x)", {}, [21]),
    "slice": (7, "y = Slice<starts = [1], ends = [-1], axes = [2]>(x)", {}, [21]),
    "top-k": (7, "y, i = TopK<k = 2>(x)", {}, [21]),
    "lists": (7, "r = ReduceSum<axes = [1]>(x) s = Squeeze<axes = [1]>(r) y = Unsqueeze<axes = [0]>(s)", {}, [21]),
    "split": (7, "a, b = Split<axis = 1>(x) y, d = Split<axis = 2, split = [1, 5]>(b)", {}, [21]),
    "dropout": (7, "y, mask = Dropout<ratio = 0.3>(x)", {}, [10, 21]),
    "batch norm": (7, "y = BatchNormalization<spatial = 1>(x, s, b, m, v)", CHANNELS, [21]),
    "batch norm per element": (
        7,
        "y = BatchNormalization<spatial = 0>(x, s, b, m, v)",
        dict.fromkeys(CHANNELS, SHAPE[1:]),
        [21],
    ),
    "batch norm in training": (9, "y, p, q, r, t = BatchNormalization(x, s, b, m, v)", CHANNELS, [21]),
    "upsample": (7, "y = Upsample<scales = [1.0, 1.0, 1.5, 2.7]>(x)", {}, [10, 21]),
    "linear upsample": (9, 'y = Upsample<mode = "linear">(x, s)', {"s": np.float32([1, 1, 2, 1.5])}, [7, 21]),
    "shrink": (10, "y = Resize(x, s)", {"s": np.float32([1, 1, 0.7, 0.4])}, [21]),
    "shrink and grow": (10, "y = Resize(x, s)", {"s": np.float32([1, 1, 0.7, 1.7])}, [21]),
    "tensorflow's coordinates": (
        11,
        'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(x, e, s)',
        {"e": np.float32([]), "s": np.float32([1, 1, 0.7, 1.7])},
        [21],
    ),
    "symmetric coordinates": (
        19,
        'y = Resize<coordinate_transformation_mode = "half_pixel_symmetric", mode = "cubic", axes = [3, 2]>(x, , s)',
        {"s": np.float32([1.4, 0.6])},
        [11],
    ),
    "scatter": (9, "y = Scatter<axis = 1>(x, i, u)", {"i": np.int64([[[[2, 0]]]]), "u": (1, 1, 1, 2)}, [21]),
    "roi-align": (
        10,
        "y = RoiAlign<output_height = 2, output_width = 2>(x, r, i)",
        {"r": np.float32([[0.5, 1, 4, 5]]), "i": np.int64([1])},
        [21],
    ),
    "grid-sample": (16, 'y = GridSample<mode = "bicubic">(x, g)', {"g": signed(2, 3, 3, 2) / 4}, [21]),
    "dft": (17, "r = Reshape(x, s) y = DFT(r)", {"s": np.int64([0, 4, 36, 1])}, [21]),
    "group norm": (18, "y = GroupNormalization<num_groups = 2>(x, s, b)", {"s": (2,), "b": (2,)}, [11, 21]),
    "negative indices": (13, "y = Gather(x, i)", {"i": np.int64([-1, 0])}, [7]),
    "uneven split": (18, "a, b, c, y = Split<axis = 0, num_outputs = 4>(t)", {"t": (7, 2)}, [7]),
    "max of a scalar": (8, "y = Max(x, k)", {"k": np.array(0.5, np.float32)}, [7]),
    "ceil mode": (10, "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)", {}, [7]),
    "layer norm and gelu": (20, "n = LayerNormalization(x, s, b) y = Gelu(n)", {"s": (6,), "b": (6,)}, [9]),
    "scan with a batch": (
        8,
        "r = Reshape(x, s) a = ReduceMax<axes = [1], keepdims = 0>(r) "
        f"f, y = Scan<num_scan_inputs = 1, directions = [1], {SCAN_BODY}>(, a, r)",
        {"s": np.int64([0, 24, 6])},
        [9, 21],
    ),
    "scan": (
        9,
        f"r = Reshape(x, s) f, y = Scan<num_scan_inputs = 1, {SCAN_BODY}>(a, r)",
        {"s": np.int64([-1, 6]), "a": (6,)},
        [8, 21],
    ),
    "nested graphs": (
        11,
        """y = Loop<body = step (int64 i, bool c, float[N,4,6,6] a) => (bool d, float[N,4,6,6] b) {
            d = Identity(c)
            b = If<then_branch = yes () => (float[N,4,6,6] p) { p = Softmax(a) },
                else_branch = no () => (float[N,4,6,6] q) { m = ReduceMean<axes = [-1]>(x) q = Sub(a, m) }>(c)
        }>(n, t, x)""",
        {"n": np.array(2), "t": np.array(True)},
        [9, 21],
    ),
}


@pytest.mark.parametrize(("source", "nodes", "weights", "targets"), FORMS.values(), ids=FORMS)
def test_each_form_keeps_its_results(source, nodes, weights, targets):
    model = network(nodes, source, **weights)
    # The numeric check cannot follow a body that moves into another one.
    is_checked = not (source == 8 and "Scan" in nodes)
    for target in targets:
        assert_same_results(convert(model, target, check=is_checked), model)


@pytest.mark.parametrize("rows", [0, 3])
def test_allowzero_keeps_its_meaning_for_an_empty_input(rows):
    model = model_from("net (float[N,4] x, int64[2] s) => (float[A,B] y) { y = Reshape<allowzero = 1>(x, s) }", 14)
    feeds = {"x": signed(rows, 4), "s": np.int64([4, rows])}
    assert_same_results(convert(model, 13), model, feeds)


def test_large_integers_are_compared_exactly():
    model = model_from("net (int64[3] a, int64[3] b) => (bool[3] y) { y = Greater(a, b) }", 9)
    feeds = {"a": np.int64([2**60 + 1, 2**60, 2**63 - 1]), "b": np.int64([2**60, 2**60 + 1, -(2**63)])}
    assert onnxruntime_outputs(convert(model, 8), feeds)["y"].tolist() == [True, False, True]


def lone_nodes(names, version):
    nodes = [onnx.helper.make_node(name, [], [name]) for name in names]
    graph = onnx.helper.make_graph(nodes, "net", [], [onnx.ValueInfoProto(name=name) for name in names])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", version)])


@pytest.mark.parametrize("version", range(8, NEWEST + 1))
def test_every_revision_in_onnx_has_a_rule(version):
    """The nodes lack their inputs, so each is refused. The reason must not be that no rule covers it."""
    history = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""]
    older = {schema.name for schema in history if schema.since_version < version}
    revised = sorted(schema.name for schema in history if schema.since_version == version and schema.name in older)
    for start in range(0, len(revised), 25):  # a refusal lists only so many reasons
        names = revised[start : start + 25]
        for source, target in [(version - 1, version), (version, version - 1)]:
            try:
                tc.load(lone_nodes(names, source)).optimize("convert-opset", options={"to": target})
            except tc.UnsupportedError as error:
                assert "no rule" not in str(error)
                assert "more nodes" not in str(error)


def test_a_revision_without_a_rule_is_refused():
    assert 'Crop at output "Crop": no rule covers its revision in opset 10' in refusal(lone_nodes(["Crop"], 9), 10)
    assert "ONNX has no such operator" in refusal(lone_nodes(["Novel"], 17), 18)
    assert f"the known opsets are 1 to {NEWEST}" in refusal(lone_nodes(["Relu"], 17), 99)
    assert f"the known opsets are 1 to {NEWEST}" in refusal(lone_nodes(["Relu"], 99), 17)


def test_a_refusal_names_every_node_that_is_at_fault_and_no_other():
    model = model_from(
        """net (float[2,3] x, int64[1] axes, int32[3] n) => (float[2,3] y, float[A,B] r, int32[3] c) {
            [first] g = Gelu(x)
            [inverse] d = Trilu(g)
            [second] h = Gelu(d)
            s = Softmax<axis = 0>(h)
            y = Round(s)
            [mean] r = ReduceMean(x, axes)
            [bits] c = BitwiseNot(n)
        }""",
        20,
    )
    loaded = tc.load(model)
    message = refusal(model, 8)
    assert message.startswith("cannot convert the model from opset 20 to 8: ")
    assert 'Gelu at node "first", node "second": it needs Erf, but the operator comes with opset 9' in message
    assert 'ReduceMean at node "mean": its input axes must be a constant before opset 18' in message
    assert 'BitwiseNot at node "bits"' in message
    assert 'Round at output "y"' in message
    assert "Softmax" not in message
    assert onnx.load_from_string(loaded.to_bytes()) == model


def test_a_refusal_is_bounded():
    nodes = " ".join(f"v{index + 1} = Round(v{index})" for index in range(300))
    assert "and 280 more" in refusal(model_from("net (float[2] v0) => (float[2] v300) { " + nodes + " }"), 10)


def test_an_element_type_that_the_target_lacks_is_refused():
    model = model_from("net (bfloat16[2] x) => (bfloat16[2] y) { [wave] y = Sin(x) }", 22, 10)
    assert 'Sin at node "wave": its input is bf16' in refusal(model, 21)


def test_an_ill_typed_branch_is_converted_too():
    model = model_from(
        """net (float[2,3] x, bool c) => (float[2,3] y) { y = If(c) <
            then_branch = yes () => (float[2,3] p) { p = Relu(x) },
            else_branch = no () => (float[2,3] q) { m = MatMul(x, x) q = ReduceMean<axes = [0]>(m) }> }"""
    )
    feeds = {"x": signed(2, 3), "c": np.array(True)}
    assert_same_outputs(onnxruntime_outputs(convert(model, 21), feeds), {"y": np.maximum(feeds["x"], 0)})


@pytest.mark.parametrize(("source", "target"), [(7, 21), (11, 23), (21, 11), (21, 17), (17, 18)])
def test_the_ir_version_follows_the_opset(source, target):
    converted = convert(network("y = Relu(x)", source), target)
    assert converted.ir_version == onnx.helper.find_min_ir_version_for(converted.opset_import)


def test_the_ir_version_stays_high_enough_for_the_types():
    model = model_from("net (float[2] x, int4[2] n) => (float[2] y, int4[2] n) { y = Relu(x) }", 21, 10)
    assert convert(model, 13).ir_version == 10


def with_functions(nodes, version, element="float"):
    header = f'<domain: "acme", opset_import: ["": {version}, "acme": 1]>'
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": {version}, "acme": 1]>
        net ({element}[N,4,6,6] x) => ({element}[N,4,6,6] y) {{ {nodes} }}
        {header} Wave (a) => (b) {{ b = Sin(a) }}
        {header} Leak <slope> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
        {header} Shares <along> (a) => (b) {{ b = Softmax<axis: int = @along>(a) }}
        {header} Outer (a) => (b) {{ s = acme.Shares<along = 1>(a) b = acme.Wave(s) }}
        """
        + (f"{header} Centre (a) => (b) {{ m = ReduceMean<axes = [1]>(a) b = Sub(a, m) }}" if version < 18 else "")
    )


@pytest.mark.parametrize(
    ("nodes", "source", "target", "called"),
    [
        ("c = acme.Centre(x) y = acme.Leak<slope = 0.3>(c)", 17, 21, ["Centre", "Leak"]),
        ("c = acme.Outer(x) y = acme.Leak<slope = 0.3>(c)", 17, 12, ["Wave", "Leak"]),
        ("y = acme.Outer(x)", 12, 21, ["Wave"]),
        ("w = acme.Wave(x) y = Softmax(w)", 12, 13, []),
        ("y = acme.Centre(x)", 17, 9, []),
    ],
)
def test_a_function_stays_unless_its_conversion_needs_types(nodes, source, target, called):
    model = with_functions(nodes, source)
    converted = convert(model, target, check=True)
    assert [node.op_type for node in converted.graph.node if node.domain] == called
    assert {opset_of(function) for function in converted.functions} <= {target, None}
    assert_same_results(converted, model)


def test_the_types_of_a_call_are_checked_in_the_body():
    message = refusal(with_functions("[call] y = acme.Wave(x)", 22, "bfloat16"), 21)
    assert 'acme.Wave at node "call": in its body, ' in message
    assert "bf16" in message


def observer(seen, **declared):
    @graph_pass(**declared)
    def observe(graph):
        seen.append((opset(""), [node.operator for node in graph]))

    return observe


@pytest.mark.parametrize("source", [11, 21])
def test_a_pass_sees_the_opset_that_it_declares(source):
    seen, model = [], network("y = Relu(x)", source)
    result = tc.load(model).optimize(observer(seen, opset=17))
    assert seen == [(17, ["Relu", "Neg"])]
    assert opset_of(onnx.load_from_string(result.to_bytes())) == 17
    assert [(entry.name, entry.changed) for entry in result.report.passes] == [
        ("convert-opset", True),
        ("observe", False),
    ]


def test_a_model_at_the_declared_opset_is_not_converted():
    result = tc.load(network("y = Relu(x)", 17)).optimize(observer([], opset=17))
    assert [entry.name for entry in result.report.passes] == ["observe"]


def test_the_declared_operators_count_at_the_declared_opset():
    seen, model = [], network("y = Gelu(x)", 20)
    for declared in [{"opset": 17, "operators": ["Conv"]}, {"opset": 7, "operators": ["Conv"]}]:
        assert onnx.load_from_string(tc.load(model).optimize(observer(seen, **declared)).to_bytes()) == model
    assert seen == []
    result = tc.load(model).optimize(observer(seen, opset=17, operators=["Erf"]))
    assert len(seen) == 1
    assert "Erf" in operators(onnx.load_from_string(result.to_bytes()))


def test_the_host_says_why_it_cannot_convert_for_a_pass():
    with pytest.raises(tc.UnsupportedError, match=r'pass observe: it is written for opset 8; .*Gelu at output "y"'):
        tc.load(network("y = Gelu(x)", 20)).optimize(observer([], opset=8))


def test_a_session_converts_for_a_pass():
    seen, model = [], network("y = Softmax(x)", 11)
    session = tc.Session(model, plugins=[observer(seen, opset=21)])
    assert [version for version, _ in seen] == [21]
    assert_same_outputs({"z": session.run(None, FEEDS)[0]}, onnxruntime_outputs(model, FEEDS))


def test_a_pass_reads_the_versions_of_operators():
    seen = []

    @graph_pass
    def read(graph):
        defaults = [attribute_default("Softmax", version, "axis") for version in (12, 13)]
        seen.extend([newest_opset(), operator_versions("Softmax"), defaults, function_bodies()])

    tc.load(network("y = Relu(x)", 17)).optimize(read)
    assert seen == [NEWEST, [1, 11, 13], [1, -1], []]


def test_a_pass_that_only_changes_the_version_is_caught():
    seen = []

    @graph_pass
    def relabel(graph):
        set_opset("", 18)
        seen.extend(node.operator for node, _ in opset_violations())

    with pytest.raises(tc.PluginError, match='no attribute "axes" at opset 18'):
        tc.load(network("y = ReduceMean<axes = [1]>(x)", 17)).optimize(relabel)
    assert seen == ["ReduceMean"]
    with pytest.raises(tc.PluginError, match="changes results without declaring it"):
        tc.load(network("y = Softmax<axis = 1>(x)", 12)).optimize(relabel)
