"""Passes that build subgraphs, copy graphs, and define and visit functions."""

import numpy as np
import onnx
import pytest
from edited import change, edit, ports, run
from onnx import TensorProto as T

import tensorcell as tc
from oracle import model_from, operators, signed
from tensorcell_sdk import ElementType, Graph, Parameter, constant, op, op_with_outputs

X = signed(2, 3)
W = signed(3, 3) / 4


@pytest.fixture
def model():
    return model_from("g (float[N,3] x) => (float[N,3] y) { t = MatMul(x, w) y = Tanh(t) }", w=W)


def test_an_if_reads_the_values_around_it(model):
    def bypass(graph):
        (x,), (y,) = graph.inputs, graph.outputs
        with Graph.new() as taken:
            taken.outputs = [y * 2]
        with Graph.new() as skipped:
            skipped.outputs = [x]
        flag = graph.add_input("flag", ElementType.BOOL, [])
        y.insert_after(op("If", flag, then_branch=taken, else_branch=skipped))

    saved, _ = change(model, bypass)
    np.testing.assert_allclose(run(saved, x=X, flag=np.array(True))["y"], np.tanh(X @ W) * 2, atol=1e-5)
    np.testing.assert_array_equal(run(saved, x=X, flag=np.array(False))["y"], X)


def test_the_model_becomes_the_body_of_a_loop_and_shares_its_weights(model):
    def repeat(graph):
        with Graph.new() as body:
            body.add_input("step")
            running = body.add_input("running")
            (y,) = graph.copy(body.add_input("x", graph.inputs[0].type))
            body.outputs = [running, y, y]
        last, every = op_with_outputs(2, "Loop", 3, None, graph.inputs[0], body=body)
        graph.outputs = {"y": last, "every": every}

    saved, _ = change(model, repeat)
    assert operators(saved) == ["Loop"]
    assert not saved.graph.node[0].attribute[0].g.initializer
    steps = [X := signed(2, 3)]
    steps += [X := np.tanh(X @ W) for _ in range(3)]
    for outputs in (
        run(saved, x=steps[0]),
        dict(zip(["y", "every"], tc.Session(saved.SerializeToString()).run(None, {"x": steps[0]}), strict=True)),
    ):
        np.testing.assert_allclose(outputs["y"], steps[-1], atol=1e-5)
        np.testing.assert_allclose(outputs["every"], steps[1:], atol=1e-5)


def test_a_scan_that_keeps_results_is_checked():
    model = model_from("g (float[4,3] x) => (float[4,3] y) { y = CumSum(x, zero) }", zero=np.array(0))

    def lower(graph, start=0.0):
        with Graph.new() as body:
            total = body.add_input("total", ElementType.F32, [3]) + body.add_input("row", ElementType.F32, [3])
            body.outputs = [total, total]
        _, sums = op_with_outputs(2, "Scan", [start] * 3, graph.inputs[0], body=body, num_scan_inputs=1)
        graph.outputs[0].replace_with(sums)

    saved, report = edit(model, lower)
    assert (operators(saved), report.check) == (["Scan"], "passed")
    np.testing.assert_allclose(run(saved, x=signed(4, 3))["y"], signed(4, 3).cumsum(0), atol=1e-5)
    with pytest.raises(tc.Error, match="changes results without declaring it"):
        edit(model, lambda graph: lower(graph, 1.0))


def test_a_loop_is_rebuilt_with_another_output():
    model = model_from(
        """g (float[3] x) => (float[3] y) { y = Loop<body = b (int64 i, bool c, float[3] v) => (bool d, float[3] u) {
            d = Identity(c) k = Constant<value = float[3] {1, 2, 3}>() u = Mul(v, k) }>(n, , x) }""",
        n=np.array(2),
    )

    def record(graph):
        (loop,) = graph
        old = loop.subgraph("body")
        with Graph.new() as body:
            running, state = old.copy(*(body.add_input(it.name, it.type) for it in old.inputs))
            body.outputs = [running, state, state]
        last, every = op_with_outputs(2, "Loop", *loop.inputs, body=body)
        loop.output.replace_with(last)
        graph.add_output(every, "every")

    np.testing.assert_array_equal(
        run(change(model, record)[0], x=np.ones(3, np.float32))["every"], [[1, 2, 3], [1, 4, 9]]
    )


def test_a_graph_that_no_node_takes_is_dropped(model):
    def forget(graph):
        with Graph.new() as outer, Graph.new() as inner:
            inner.outputs = graph.copy(outer.add_input("x", graph.inputs[0].type))

    saved, report = edit(model, forget)
    assert (saved, report.changed) == (model, False)


def define_block():
    with Graph.function("com.acme.Block", slope=0.25) as body:
        x = body.add_input("x")
        body.outputs = [op("LeakyRelu", x, alpha=Parameter("slope")) * Parameter("gain") + 1]


def test_a_function_is_defined_and_called(model):
    def call(graph):
        define_block()
        y = op("com.acme.Block", graph.outputs[0], gain=2.0)
        assert (y.element_type, len(y.shape)) == (ElementType.F32, 2)
        graph.add_output(op("com.acme.Block", op("Cast", y, to=ElementType.F16), gain=-1.0, slope=0.5), "z")

    saved, report = change(model, call)
    y = np.tanh(X @ W)
    y = np.where(y < 0, y / 4, y) * 2 + 1
    np.testing.assert_allclose(run(saved, x=X)["z"], 1 - np.where(y < 0, y / 2, y), atol=5e-3)
    assert ports(saved.graph.output)[1][:2] == ("z", T.FLOAT16)
    assert "defined function com.acme.Block" in report.model_changes


@pytest.fixture
def with_functions():
    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17, "acme": 1]>
        g (float[N,3] x) => (float[N,3] y) { t = acme.F<slope = 0.5>(x) y = acme.F<slope = 0.125>(t) }
        <domain: "acme", opset_import: ["": 17]>
        F<slope>(v) => (w) {
            one = Constant<value = float {1}>() a = Mul(v, one) b = Neg(a) c = Add(v, b) d = Add(c, v)
            w = LeakyRelu<alpha: float = @slope>(d)
        }""")


def test_a_pass_rewrites_the_bodies_of_functions(with_functions):
    visited = []

    def rewrite(graph):
        visited.append(graph.function_name)
        assert not list(graph.matches("LeakyRelu(_)"))
        for found in graph.matches("Add(a, Neg(Mul(b, 1.0)))"):
            found.replace_with(found["a"] - found["b"])
        for node in [it for it in graph if it.operator == "LeakyRelu"]:
            assert node.attributes == {"alpha": Parameter("slope", float)}
            node.output.replace_with(op("PRelu", *node.inputs, node.references["alpha"]))

    saved, report = edit(with_functions, rewrite, visits_functions=True)
    assert (visited, report.check) == ([None, "acme.F"], "passed")
    assert sorted(node.op_type for node in saved.functions[0].node) == ["Add", "Constant", "PRelu", "Sub"]
    np.testing.assert_array_equal(run(saved, x=X)["y"], run(with_functions, x=X)["y"])


def test_a_wrong_edit_of_a_body_is_caught(with_functions):
    def drop_negation(graph):
        for found in graph.matches("Neg(x)"):
            found.replace_with(found["x"])

    with pytest.raises(tc.Error, match="changes results without declaring it"):
        edit(with_functions, drop_negation, visits_functions=True)


def test_a_reference_is_not_taken_for_a_default(with_functions):
    with pytest.raises(tc.Error, match='"alpha" refers to the function\'s attribute "slope"'):
        edit(with_functions, lambda graph: [node.attribute("alpha", 0.01) for node in graph], visits_functions=True)


def test_fractions_are_not_rounded_to_a_value_of_integers(model):
    with pytest.raises(TypeError, match="cannot be converted to I64"):
        change(model, lambda graph: op("Shape", graph.inputs[0]) * [1.0, 0.5])


def test_numbers_and_numpy_types_fit_the_values(model):
    def convert(graph):
        ids = graph.add_input("ids", np.int32, ["N", 3])
        kept = op("Where", op("Equal", ids, 0), 0, op("Clip", graph.outputs[0], 0, 1))
        graph.outputs = {"a": op("Cast", kept, to=np.float16), "b": op("Cast", ids, to=np.dtype("int8"))}

    ids = np.int32([[0, 1, 2], [3, 0, 5]])
    a, b = run(change(model, convert)[0], x=X, ids=ids).values()
    assert (a.dtype, b.dtype) == (np.float16, np.int8)
    np.testing.assert_allclose(a, np.where(ids == 0, 0, np.tanh(X @ W).clip(0, 1)), atol=1e-3)


@pytest.mark.parametrize(
    ("message", "function"),
    [
        ('write op."Equal"', lambda x: x == 0),
        ('write op."Equal"', lambda x: np.zeros(3) != x),
        ("pass them one by one", lambda x: op("Concat", [x, x], axis=0)),
        ("a dynamic size is no constant", lambda x: op("Reshape", x, [x.shape[0], 3, 1])),
    ],
)
def test_a_slip_of_python_is_named(model, message, function):
    with pytest.raises(TypeError, match=message):
        change(model, lambda graph: function(graph.inputs[0]))


def branch():
    with Graph.new() as graph:
        graph.outputs = [constant([1.0])]
    return graph


def nested(depth):
    with Graph.new():
        nested(depth - 1)


def reads_the_model(graph):
    with Graph.function("com.acme.F") as body:
        body.outputs = [-graph.inputs[0]]


def leaks(_):
    with Graph.new() as body:
        inner = body.add_input("x", ElementType.F32, [])
    return -inner


def standard_function(_):
    with Graph.function("Relu") as body:
        body.outputs = [body.add_input("x")]


MISTAKES = {
    "not used before": lambda _: op("If", True, then_branch=(same := branch()), else_branch=same),
    "is in no function": lambda graph: op("LeakyRelu", graph.inputs[0], alpha=Parameter("slope")),
    "nested more than 32 deep": lambda _: nested(40),
    '"x" is not visible from a new Neg node': reads_the_model,
    "is not visible from": leaks,
    "needs a domain of your own": standard_function,
    "defined function com.acme.Block already": lambda _: (define_block(), define_block()),
    "with these inputs, .*MatMul": lambda graph: graph.copy([[1.0, 2.0]]),
    "has 1 inputs, not 2": lambda graph: graph.copy(1, 2),
    "LeakyRelu.* in function com.acme.Block": lambda _: (define_block(), op("com.acme.Block", [True], gain=1.0)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(model, message):
    with pytest.raises(tc.Error, match=message):
        change(model, MISTAKES[message])
