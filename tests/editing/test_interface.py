"""Passes that change a model's inputs, outputs, names, metadata and descriptions."""

import numpy as np
import onnx
import pytest
from edited import change, checked, edit, ports, run
from onnx import TensorProto as T

import tensorcell as tc
import tensorcell_sdk as sdk
from oracle import model_from, signed
from tensorcell_sdk import ElementType, find_value, op

A = signed(2, 3)
B = signed(2, 3)[::-1] + 1


@pytest.fixture
def model():
    return model_from(
        "g (float[N,3] a, float[N,3] b) => (float[N,3] y, float[N,3] z) { t = Sub(a, b) y = Relu(t) z = Neg(b) }"
    )


def test_a_replacement_input_keeps_the_name_and_the_place(model):
    def from_bytes(graph):
        old = graph.inputs[0]
        new = graph.replace_input(old, ElementType.U8, old.shape[::-1])
        old.replace_with(op("Cast", new, to=ElementType.F32).transpose([1, 0]) / 255)

    saved, report = change(model, from_bytes)
    assert ports(saved.graph.input) == [("a", T.UINT8, [3, "N"]), ("b", T.FLOAT, ["N", 3])]
    assert ports(saved.graph.output) == ports(model.graph.output)
    assert report.model_changes == ['input "a" was f32[N,3] and is u8[3,N]']
    pixels = np.arange(6, dtype=np.uint8).reshape(3, 2) * 40
    np.testing.assert_allclose(run(saved, a=pixels, b=B)["y"], np.maximum(pixels.T / 255 - B, 0), rtol=1e-6)


def test_the_name_of_an_axis_that_inputs_share_is_kept(model):
    def like_b(graph):
        graph.add_output(graph.add_input("c", graph.inputs[1].type) + 1, "c1")
        graph.add_output(graph.add_input("d", ElementType.I64, [graph.inputs[1].shape[0], None, "K"]))

    saved, _ = change(model, like_b)
    assert ports(saved.graph.input)[2:] == [("c", T.FLOAT, ["N", 3]), ("d", T.INT64, ["N", None, "K"])]
    assert ports(saved.graph.output)[2] == ("c1", T.FLOAT, ["N", 3])


@pytest.mark.parametrize("ir_version", [3, 8])
def test_inputs_and_outputs_are_reordered_renamed_added_and_removed(ir_version):
    model = model_from(
        """g (float[2,3] a, float[2,3] b, float[2] c) => (float[2,3] y, float[2] z) {
            t = Sub(a, b) y = Mul(t, w) z = Neg(c) }""",
        opset=8,
        ir_version=ir_version,
        w=np.float32([1, 2, 3]),
    )
    if ir_version < 4:
        model.graph.input.insert(1, onnx.helper.make_tensor_value_info("w", T.FLOAT, [3]))

    def rearrange(graph):
        a, b, _ = graph.inputs
        graph.inputs = [b, a]
        a.name, b.name = "b", "first"
        graph.outputs = {"difference": find_value("t"), "y": graph.outputs[0]}

    saved, report = change(model, rearrange)
    assert [it.name for it in saved.graph.input if it.name != "w"] == ["first", "b"]
    assert ports(saved.graph.output) == [("difference", T.FLOAT, [2, 3]), ("y", T.FLOAT, [2, 3])]
    np.testing.assert_array_equal(run(saved, b=A, first=B)["y"], (A - B) * np.float32([1, 2, 3]))
    assert report.model_changes == [
        'renamed input "b" to "first"',
        'renamed input "a" to "b"',
        "reordered the inputs",
        'removed input "c"',
        'added output "difference": f32[2,3]',
        'removed output "z"',
    ]


def test_an_input_or_a_repeated_value_becomes_an_output_under_another_name(model):
    def expose(graph):
        graph.outputs = {"echo": graph.inputs[0], "one": graph.outputs[1], "two": graph.outputs[1]}

    saved, _ = change(model, expose)
    assert [it.name for it in saved.graph.input] == ["a", "b"]
    np.testing.assert_equal(run(saved, a=A, b=B), {"echo": A, "one": -B, "two": -B})


def test_a_removed_output_takes_unknown_operators_with_it():
    model = model_from(
        "g (float[2] a, float[2] b) => (float[2] y, float[2] z) { y = Neg(a) z = acme.Mystery(b) dead = Neg(z) }"
    )

    def keep_first(graph):
        graph.inputs = graph.inputs[:1]
        graph.outputs = graph.outputs[:1]

    assert [node.op_type for node in change(model, keep_first)[0].graph.node] == ["Neg"]


@pytest.mark.parametrize("size", [5, "batch", None])
def test_shapes_downstream_follow_a_redeclared_input(size):
    model = model_from("g (float[1,3] x) => (float[1,4] y) { t = MatMul(x, w) y = Relu(t) }", w=(3, 4))
    model = onnx.shape_inference.infer_shapes(model)
    saved, report = change(model, lambda graph: graph.inputs[0].declare(ElementType.F32, [size, 3]))
    assert ports(saved.graph.output) == [("y", T.FLOAT, [size, 4])]
    assert ports(saved.graph.value_info) == [("t", T.FLOAT, [size, 4])]
    assert run(saved, x=signed(5, 3))["y"].shape == (5, 4)
    assert len(report.model_changes) == 2


def test_sizes_that_inference_cannot_confirm_are_dropped_with_the_inputs():
    model = model_from("g (float[1,3] x) => (float[1,3] y) { t = acme.Mystery(x) y = acme.Mystery(t) }")
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("t", T.FLOAT, [1, 3]))
    saved, _ = change(model, lambda graph: graph.inputs[0].declare(ElementType.F32, [2, 3]))
    assert ports([*saved.graph.value_info, *saved.graph.output]) == [(it, T.FLOAT, [None, None]) for it in "ty"]


def test_the_element_type_of_an_output_follows_its_input():
    model = model_from("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    saved, _ = change(model, lambda graph: graph.inputs[0].declare(ElementType.I64, [2]))
    assert ports(saved.graph.output) == [("y", T.INT64, [2])]


def test_an_output_follows_from_a_scalar_input(model):
    def scale(graph):
        graph.outputs = {"s": op("Softmax", graph.outputs[0] * graph.add_input("heat", ElementType.F32, []))}

    assert ports(change(model, scale)[0].graph.output) == [("s", T.FLOAT, ["N", 3])]


def test_a_node_is_inserted_after_a_value(model):
    def clip(graph):
        for value in [graph.inputs[1], graph.outputs[0]]:
            value.insert_after(op("Min", value, 1.5) * value)

    b = np.minimum(B, 1.5) * B
    y = np.maximum(A - b, 0)
    np.testing.assert_equal(run(change(model, clip)[0], a=A, b=B), {"y": np.minimum(y, 1.5) * y, "z": -b})


def test_a_name_goes_to_the_value_or_node_that_was_given_it():
    model = model_from("g (float[2] x) => (float[2] y) { t = Neg(x) u = Abs(t) y = Exp(u) }")
    model.graph.node[0].name = "first"

    def name(graph):
        _, second, _ = graph
        second.name = "first"
        second.output.name = "t"

    saved, report = edit(model, name)
    assert [(node.name, node.output[0] == "t") for node in saved.graph.node] == [
        ("", False),
        ("first", True),
        ("", False),
    ]
    assert (report.changed, report.check) == (True, "passed")
    assert report.model_changes == ["values named: 1", "nodes named: 1"]


def test_metadata_and_descriptions_are_read_and_set(model):
    onnx.helper.set_model_props(model, {"author": "A", "old": "x", "kept": "k"})
    model.doc_string = "model"
    model.graph.doc_string = "graph"
    model.graph.node[0].doc_string = "node"
    model.graph.input[0].doc_string = "input"
    model.graph.input[1].doc_string = "renamed"

    def describe(graph):
        for it in (sdk.model, graph, next(iter(graph)), graph.inputs[0], find_value("t"), graph.outputs[0]):
            it.description += " é"
        graph.inputs[1].name = "other"
        sdk.model.metadata["author"] += "B"
        sdk.model.metadata["new"] = "\x1b[0m"
        del sdk.model.metadata["old"]

    saved, report = change(model, describe)
    graph = saved.graph
    described = [saved, graph, graph.node[0], *graph.input, *graph.value_info, *graph.output]
    assert [it.doc_string for it in described] == ["model é", "graph é", "node é", "input é", "renamed", " é", " é", ""]
    assert [(it.key, it.value) for it in saved.metadata_props] == [("author", "AB"), ("kept", "k"), ("new", "\x1b[0m")]
    assert report.model_changes[1:] == [
        'set metadata "author"',
        'set metadata "new"',
        'removed metadata "old"',
        "descriptions set: 6",
    ]


def test_setting_what_is_there_changes_nothing(model):
    def same(graph):
        graph.inputs = graph.inputs
        graph.outputs = graph.outputs
        graph.inputs[0].name = "a"
        graph.description = ""

    saved, report = change(model, same)
    assert (report.changed, saved) == (False, model)


def test_rename_is_a_standard_pass(model):
    renamed = tc.load(model.SerializeToString()).optimize("rename", options={"from": "a,b,y", "to": "b,a,out"})
    np.testing.assert_array_equal(run(checked(renamed), b=A, a=B)["out"], np.maximum(A - B, 0))
    assert 'renamed output "y" to "out"' in str(renamed.report)
    with pytest.raises(tc.Error, match='already has an input or output named "z"'):
        renamed.optimize("rename", options={"from": "out", "to": "z"})
    with pytest.raises(tc.Error, match="one new name for each old one"):
        renamed.optimize("rename", options={"from": "a,b", "to": "c"})


MISTAKES = {
    'input "a" was replaced or removed, but .*Sub.* still reads it': lambda it: it.replace_input(
        it.inputs[0], ElementType.U8, [1]
    ),
    'input "b" was replaced or removed': lambda it: setattr(it, "inputs", it.inputs[:1]),
    "is an output, and needs a name": lambda it: it.add_output(-it.inputs[0]),
    'output "u" has no known element type and rank': lambda it: (
        sdk.import_opset("acme", 1),
        it.add_output(op("acme.Mystery", it.inputs[0]), "u"),
    ),
    "a model needs an output": lambda it: setattr(it, "outputs", []),
    "is listed twice": lambda it: setattr(it, "outputs", it.outputs * 2),
    "is no input of the model": lambda it: setattr(it, "inputs", it.outputs),
    "needs an element type and a rank": lambda it: it.add_input("c", ElementType.F32),
    'already has an input or output named "a"': lambda it: setattr(find_value("t"), "name", "a"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(model, message):
    with pytest.raises(tc.Error, match=message):
        change(model, MISTAKES[message])


@pytest.mark.parametrize(
    "function",
    [
        lambda graph: setattr(graph.inputs[0], "name", "c"),
        lambda graph: setattr(graph, "inputs", graph.inputs[::-1]),
        lambda graph: setattr(graph, "outputs", graph.outputs[::-1]),
    ],
)
def test_only_a_pass_that_changes_results_changes_the_interface(model, function):
    with pytest.raises(tc.Error, match="declares that it changes results"):
        edit(model, function)
