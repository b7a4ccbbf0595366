"""A node must agree with its subgraphs, and a call with its function, or runtimes refuse or misread the model."""

import numpy as np
import onnx
import pytest
from edited import change, ports, run
from onnx import TensorProto as T

import tensorcell as tc
from oracle import model_from, signed
from tensorcell_sdk import ElementType, Graph, load_model, op, op_with_outputs

X = signed(2, 3)
F32, F64 = ElementType.F32, ElementType.F64


def negation(opset=17):
    return model_from("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }", opset)


@pytest.fixture
def calling():
    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17, "acme": 1]>
        g (float[2,3] x) => (float[2,3] y) <float[2,3] t> { t = acme.F(x, x) y = Identity(t) }
        <domain: "acme", opset_import: ["": 17]> F(a, b) => (c) { c = Mul(a, b) }""")


def branches(condition, one, other):
    with Graph.new() as then_branch:
        then_branch.outputs = [one()]
    with Graph.new() as else_branch:
        else_branch.outputs = [other()]
    return op("If", condition, then_branch=then_branch, else_branch=else_branch)


def twice(value, step, *declared, count=1):
    """A `Loop` that carries the value."""
    with Graph.new() as body:
        body.add_input("step")
        body.outputs = [body.add_input("running"), *step(body.add_input("carried", *declared))]
    return op_with_outputs(count, "Loop", 2, None, value, body=body)


def define(name, compute, *declared, inputs="a"):
    with Graph.function(name) as body:
        body.outputs = compute(*(body.add_input(it, *declared) for it in inputs))


def called(model, compute, *declared):
    """The model's result after it has gone through a new function."""

    def call(graph):
        define("acme.G", compute, *declared)
        graph.outputs = {"z": op("acme.G", graph.outputs[0])}

    return run(change(model, call)[0], x=X)["z"]


def test_a_loop_may_grow_a_value_of_fixed_size():
    def grow(graph):
        (y,) = graph.outputs
        _, shapes = twice(y, lambda it: [op("Concat", it, it, axis=0), op("Shape", it)], y.type, count=2)
        graph.outputs = {"shapes": shapes}

    assert run(change(negation(), grow)[0], x=X)["shapes"].tolist() == [[2, 3], [4, 3]]


def test_the_inputs_of_a_body_need_no_types():
    saved, _ = change(negation(), lambda it: it.outputs[0].insert_after(*twice(it.outputs[0], lambda v: [v * 2])))
    np.testing.assert_array_equal(run(saved, x=X)["y"], X * -4)


def test_a_function_of_untyped_inputs_may_have_subgraphs():
    def compute(a):
        return [branches(op("Greater", op("Size", a), 1), lambda: twice(a, lambda v: [v * 2])[0], lambda: -a)]

    def call(graph):
        define("acme.G", compute)
        graph.outputs[0].insert_after(op("acme.G", graph.outputs[0]))

    np.testing.assert_array_equal(run(change(negation(), call)[0], x=X)["y"], X * -4)


def test_a_function_relies_on_no_declared_rank():
    assert called(negation(), lambda a: [op("Size", op("Shape", a))], F32, [5]) == 2


def test_a_call_may_leave_out_results():
    np.testing.assert_array_equal(called(negation(), lambda a: [-a, a + a]), X)


def test_a_function_holds_integers_before_opset_9():
    np.testing.assert_array_equal(called(negation(8), lambda a: [a.reshape([-1])], F32), -X.ravel())


def test_a_joined_model_may_go_into_a_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_from("g (float[2,3] x) => (float[2,3] y) { y = Mul(x, w) }", w=X), "other.onnx")
    np.testing.assert_array_equal(called(negation(), lambda a: load_model("other.onnx").copy(a)), -X * X)


def test_copied_subgraphs_suit_other_sizes():
    model = model_from("""g (float[2,3] x, bool c) => (float[2,3] y) {
        y = If<then_branch = one () => (float[2,3] p) { p = Add(x, x) },
            else_branch = two () => (float[2,3] q) { q = Abs(x) }>(c)
    }""")
    saved, _ = change(model, lambda it: it.add_output(it.copy(it.add_input("b", F32, ["N", 3]))[0], "z"))
    b = signed(4, 3)
    np.testing.assert_array_equal(run(saved, x=X, c=np.array(True), b=b)["z"], b * 2)


def test_the_results_of_a_call_follow_its_arguments(calling):
    saved, _ = change(calling, lambda graph: graph.inputs[0].declare(F64, [6]))
    assert ports(saved.graph.output) == [("y", T.DOUBLE, [None])]
    x = np.float64(X.ravel())
    np.testing.assert_array_equal(run(saved, x=x)["y"], x * x)


MISTAKES = {
    "output 0 is f32 in one branch and i64 in the other": lambda x: branches(True, lambda: x, lambda: op("Shape", x)),
    "input 2 of its body is f64, but is given f32": lambda x: twice(x, lambda v: [-v], F64),
    "input 2 of its body is f32, but the body passes on f64": lambda x: twice(x, lambda v: [op("Cast", v, to=F64)]),
    "acme.F would call itself": lambda _: define("acme.F", lambda a, b: [op("acme.F", a, b)], inputs="ab"),
    "has 2 inputs and 1 outputs, but its function now has 1 and 1": lambda _: define("acme.F", lambda a: [-a]),
    'output "y" is declared f32.*but would be bool': lambda _: define(
        "acme.F", lambda a, b: [op("Less", a, b)], inputs="ab"
    ),
    "an input of the model needs a name": lambda x: setattr(x, "name", ""),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mismatch_is_named(calling, message):
    with pytest.raises(tc.Error, match=message):
        change(calling, lambda graph: MISTAKES[message](graph.inputs[0]))
