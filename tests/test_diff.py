"""`tensorcell diff`, in the terminal and as JSON. `test_diff_page.py` has the page."""

import random

import numpy as np
import onnx
import pytest

from oracle import model_from


def diff(tc, before, after):
    return tc.json("diff", tc.write("a.tcg", before), tc.write("b.tcg", after))


def chain(steps, prefix="v"):
    """Each step is an operator, applied to the result of the one before."""
    lines = [f"{prefix}{index + 1} = {step}({prefix}{index})" for index, step in enumerate(steps)]
    return f"graph (x: f32[N]) -> (y) {{ {prefix}0 = Abs(x)\n{'  '.join(lines)}\ny = Exp({prefix}{len(steps)}) }}"


def tallies(report):
    return [
        (region["removed"], region["added"], region["changed"], len(region["places"])) for region in report["regions"]
    ]


def random_nodes(rng, count):
    """Few operators and no weights, so that little but the wiring tells nodes apart."""
    nodes, values = [], ["x"]
    for index in range(count):
        operator = rng.choice(["Relu", "Neg", "Sub", "Add"])
        inputs = [rng.choice(values[-6:]) for _ in range(1 + (operator in ("Sub", "Add")))]
        nodes.append((operator, inputs, f"v{index}"))
        values.append(f"v{index}")
    return nodes


def model_of(nodes, output, rename=lambda name: name):
    def name(value):
        return {"x": "x", output: "y"}.get(value) or rename(value)

    made = [onnx.helper.make_node(op, list(map(name, inputs)), [name(out)]) for op, inputs, out in nodes]
    x, y = (onnx.helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, [2]) for port in "xy")
    return onnx.helper.make_model(onnx.helper.make_graph(made, "g", [x], [y]))


@pytest.mark.parametrize("seed", range(12))
def test_names_and_order_are_no_difference_and_any_edit_is(tc, seed):
    rng = random.Random(seed)
    nodes = random_nodes(rng, 60)
    # The same names, reassigned, so that they mislead.
    names = dict(zip((node[2] for node in nodes), rng.sample([node[2] for node in nodes], len(nodes)), strict=True))
    tc.write("a.onnx", model_of(nodes, "v59"))
    report = tc.json("diff", "a.onnx", tc.write("b.onnx", model_of(rng.sample(nodes, len(nodes)), "v59", names.get)))
    assert report["same"], report["regions"]
    assert report["nodes"] == {"same": 60, "changed": 0, "removed": 0, "added": 0}

    index = rng.randrange(60)
    old, inputs, output = nodes[index]
    nodes[index] = ("Mul" if len(inputs) == 2 else "Tanh", inputs, output)
    report = tc.json("diff", "a.onnx", tc.write("c.onnx", model_of(nodes, "v59", names.get)))
    # The matching is not always the best one, but an edit must not spread over the graph.
    assert 55 <= report["nodes"]["same"] < 60
    assert any(old in region["removed"] for region in report["regions"])
    assert any(nodes[index][0] in region["added"] for region in report["regions"])


def test_repeated_regions_are_grouped(tc):
    report = diff(tc, chain(["Relu", "Sigmoid", "Neg", "Tanh"] * 2000), chain(["Relu", "Erf", "Tanh"] * 2000, "w"))
    assert tallies(report) == [({"Neg": 1, "Sigmoid": 1}, {"Erf": 1}, {}, 2000)]
    assert report["nodes"] == {"same": 4002, "changed": 0, "removed": 4000, "added": 2000}
    assert "2000  -1 Neg, -1 Sigmoid, +1 Erf" in tc.ok("diff", "a.tcg", "b.tcg")


def test_attributes_and_swapped_inputs_are_changes(tc):
    source = "graph (a: f32[2,2], b: f32[2,2]) -> (y) { d = Sub(a, b)  y = Softmax<axis=0>(d) }"
    (region,) = diff(tc, source, source.replace("axis=0", "axis=1"))["regions"]
    assert [(it["what"], it["before"], it["after"]) for it in region["details"]] == [("Softmax axis", "0", "1")]
    (region,) = diff(tc, source, source.replace("(a, b)", "(b, a)"))["regions"]
    assert [(it["before"], it["after"]) for it in region["details"]] == [("a", "b"), ("b", "a")]


def test_subgraphs_are_compared(tc):
    source = """graph (c: bool[], x: f32[2]) -> (y) {
        y = If<then_branch=graph () -> (t) { t = Relu(x) }, else_branch=graph () -> (e) { e = Neg(x) }>(c) }"""
    assert tallies(diff(tc, source, source.replace("Neg", "Tanh"))) == [({"Neg": 1}, {"Tanh": 1}, {}, 1)]
    swapped = source.replace("Relu", "?").replace("Neg", "Relu").replace("?", "Neg")
    assert not diff(tc, source, swapped)["same"]


def test_one_element_in_the_middle_of_a_weight_is_found(tc):
    graph, weight = "net (float[N,300] x) => (float[N,300] y) { y = MatMul(x, w) }", np.ones((300, 300), np.float32)
    tc.write("a.onnx", model_from(graph, w=weight, unused=(2, 7)))
    weight[250, 3] = 1.25
    report = tc.json("diff", "a.onnx", tc.write("b.onnx", model_from(graph, w=weight)))
    assert [
        tuple(change[key] for key in ("what", "before", "after", "largest_difference")) for change in report["weights"]
    ] == [
        ("w", "f32[300,300]", "f32[300,300]", 0.25),
        ("unused", "f32[2,7]", None, None),
    ]


def test_how_a_constant_is_stored_is_no_difference(tc):
    source = "graph (x: f32[N]) -> (y) { k = f32[]{2}  y = Mul(x, k) }"
    assert diff(tc, source, source.replace("f32[]{2}", "Constant<value=f32[]{2}>()"))["same"]
    assert tc.ok("diff", "a.tcg", "b.tcg") == "The models are the same\n"


def test_interface_and_metadata(tc):
    before = 'opset 17\nmetadata kept = "1"\nmetadata gone = "2"\ngraph (a: f32[N], b: f32[N]) -> (y) { y = Add(a, b) }'
    after = 'opset 18\nmetadata kept = "1"\ngraph (b: f32[N], a: f32[4]) -> (z) { z = Add(a, b) }'
    report = diff(tc, before, after)
    changes = {it["what"]: (it["before"], it["after"]) for it in report["interface"] + report["metadata"]}
    assert changes == {
        "input a": ("f32[N]", "f32[4]"),
        "order of inputs": ("a, b", "b, a"),
        "output y": ("?", None),
        "output z": (None, "?"),
        "opset ai.onnx": ("17", "18"),
        "key gone": ("2", None),
    }
    assert report["regions"] == []


def test_a_name_cannot_inject_terminal_escapes(tc):
    diff(tc, chain([]), chain([]).replace("(x", '("\\x1b[2J"'))
    page = tc.ok("diff", "a.tcg", "b.tcg")
    assert "\x1b" not in page and "[2J" in page


def test_the_page_cannot_replace_a_model(tc):
    diff(tc, chain([]), chain(["Neg"]))
    assert "must end in .html" in tc.refuses("diff", "a.tcg", "b.tcg", "--html", "b.tcg")
    assert "nowhere" in tc.refuses("diff", "a.tcg", "b.tcg", "--html", "nowhere/page.html")
    assert "absent.onnx" in tc.refuses("diff", "a.tcg", "absent.onnx", "--html", "page.html")
