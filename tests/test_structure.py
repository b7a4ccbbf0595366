"""Branches, loops, functions and equal weights, with onnxruntime as the oracle."""

import numpy as np
import onnx
import pytest

from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

X = {"x": signed(2, 3)}


def rewritten(tc, model, feeds, *flags):
    """The optimised model, once both it and the original have run right, here and in onnxruntime."""
    onnx.checker.check_model(model, full_check=True)
    after = tc.optimize(model, *flags)
    onnx.checker.check_model(after, full_check=True)
    assert (after.graph.input, after.graph.output) == (model.graph.input, model.graph.output)
    for feed in feeds:
        want = onnxruntime_outputs(model, feed)
        assert_same_outputs(onnxruntime_outputs(after, feed), want)
        assert_same_outputs(tc.run("before.onnx", feed), want)
        if not model.functions:
            assert_same_outputs(tc.run("before.onnx", feed, "--skip", "cpu"), want)
    assert tc.optimize(after, *flags) == after
    return after


@pytest.mark.parametrize(("rank", "left"), [(2, ["Relu", "Add", "Mul", "Identity", "Neg"]), (3, None)])
def test_a_known_branch_moves_out_with_all_that_it_holds(tc, rank, left):
    graph = f"""g (float[N,3] x) => (float[N,3] y, float[N,3] z, float[N,3] w) <int64 rank = {{{rank}}}> {{
        s = Shape(x)  r = Size(s)  c = Equal(r, rank)
        [twin] outer = Relu(x)
        y, z = If(c) <
            then_branch = a () => (float[N,3] p, float[N,3] q) <float[3] k = {{1, 2, 3}}> {{
                [twin] w = Add(outer, k)
                p = If(c) <then_branch = aa () => (float[N,3] u) {{ u = Mul(w, k) }},
                           else_branch = ab () => (float[N,3] u) {{ u = Exp(w) }}>
                q = Identity(p) }},
            else_branch = b () => (float[N,3] p, float[N,3] q) {{ p = Identity(x)  q = Identity(outer) }}>
        w = Neg(y) }}"""
    model = model_from(graph)
    after = rewritten(tc, model, [X, {"x": signed(5, 3)}])
    assert sorted(operators(after)) == sorted(left or ["Relu", "Identity", "Neg"])


def test_branches_with_the_same_names_move_out_side_by_side(tc):
    def choice(result, source, op):
        return f"""{result} = If(yes) <
            then_branch = a () => (float[2,3] p) <float k = {{{len(op)}}}> {{ [n] t = {op}({source})  p = Add(t, k) }},
            else_branch = b () => (float[2,3] p) {{ p = Neg({source}) }}>"""

    graph = f"""g (float[2,3] x, bool c) => (float[2,3] y) <bool yes = {{1}}> {{
        m = If(c) <then_branch = a () => (float[2,3] p) {{ t = Sin(x)  p = Abs(t) }},
                   else_branch = b () => (float[2,3] p) {{ p = Cos(x) }}>
        {choice("u", "x", "Tanh")} {choice("v", "u", "Exp")}  y = Sub(v, m) }}"""
    after = rewritten(tc, model_from(graph), [X | {"c": np.array(c)} for c in (True, False)])
    assert operators(after).count("If") == 1


def test_a_condition_that_callers_may_override_stays(tc):
    graph = """g (float[2,3] x, bool c) => (float[2,3] y) {
        y = If(c) <then_branch = a () => (float[2,3] p) { p = Abs(x) },
                   else_branch = b () => (float[2,3] q) { q = Neg(x) }> }"""
    model = model_from(graph, c=np.array(True))
    assert operators(rewritten(tc, model, [X, X | {"c": np.array(False)}])) == ["If"]
    assert operators(tc.optimize(model, "--pass", "freeze-weights", "--pass", "standard")) == ["Abs"]


def test_an_ill_typed_branch_fails_only_when_taken(tc):
    source = """graph (x: f32[2,3], c: bool[]) -> (y) { w = f32[1,1,1,1]{2}
        y = If<then_branch=graph () -> (p) { p = Neg(x) }, else_branch=graph () -> (q) { q = Conv(x, w) }>(c) }"""
    model = tc.write("model.tcg", source)
    assert_same_outputs(tc.run(model, X | {"c": np.array(True)}), {"y": -X["x"]})
    assert "Conv" in tc.refuses("run", model, "--inputs", tc.write("in.npz", X | {"c": np.array(False)}))


GROWING = """g (float[2,3] x, int64 n) => (int64[2] grown, int64[2] kept, int64[3] stacked, float[M,3] a,
    float[K,2,3] s) <bool yes = {1}, float limit = {40}> {
    a, b, s = Loop(n, yes, x, x) <body = body (int64 i, bool c, float[R,3] p, float[2,3] q)
        => (bool more, float[S,3] longer, float[2,3] r, float[2,3] item) {
        longer = Concat<axis = 0>(p, x)  f = Cast<to = 1>(i)  r = Add(q, f)  item = Mul(r, x)
        most = ReduceMax<keepdims = 0>(r)  more = Less(most, limit) }>
    grown = Shape(a)  kept = Shape(b)  stacked = Shape(s) }"""


def test_shapes_that_change_between_iterations_are_not_folded(tc):
    rewritten(tc, model_from(GROWING), [X | {"n": np.array(n)} for n in (0, 1, 4, 100)])


def test_shapes_that_do_not_change_flow_out_of_subgraphs(tc):
    graph = """g (float[2,3] x, bool c) => (int64[3] y) <int64 n = {4}, bool yes = {1}> {
        m = If(c) <then_branch = a () => (float[2,3] p) { p = Abs(x) },
                   else_branch = b () => (float[2,3] q) { q = Neg(x) }>
        last, all = Loop(n, yes, m) <body = body (int64 i, bool go, float[2,3] h)
            => (bool more, float[2,3] next, float[2,3] item) { more = Identity(go)  next = Sin(h)  item = Cos(h) }>
        rows = Scan(all) <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [1],
            body = each (float[4,2] row) => (float[4,2] out) { out = Neg(row) }>
        y = Shape(rows) }"""
    assert operators(rewritten(tc, model_from(graph), [X | {"c": np.array(True)}])) == []


@pytest.mark.parametrize("axes", [(0, 0), (1, 2), (-1, -2)])
@pytest.mark.parametrize("backwards", [(0, 1), (1, 0)])
def test_scan_walks_any_axis_either_way(tc, axes, backwards):
    graph = f"""g (float[3,3,3] x, float[3,3] h0) => (float[3,3] h, float[3,3,3] y) {{
        outer = Tanh(h0)
        h, y = Scan(h0, x) <num_scan_inputs = 1, scan_input_axes = [{axes[0]}], scan_output_axes = [{axes[1]}],
            scan_input_directions = [{backwards[0]}], scan_output_directions = [{backwards[1]}],
            body = body (float[3,3] p, float[3,3] row) => (float[3,3] next, float[3,3] item) {{
                m = MatMul(p, w)  next = Add(m, row)  item = Mul(next, outer) }}> }}"""
    rewritten(tc, model_from(graph, w=(3, 3)), [{"x": signed(3, 3, 3), "h0": signed(3, 3)}])


def test_equal_weights_are_kept_once(tc):
    w = signed(3, 2000)
    late = w.copy()
    late[1, 1000] += 1
    weights = {"a": w, "b": w, "late": late, "flat": w.reshape(2000, 3), "free": w, "out": w}
    graph = """g (float[2,3] x, float[3,2000] free) => (float[2,3] y, float[3,2000] out) {
        p = MatMul(x, a)  n = Sin(x)  q = MatMul(n, b)  r = MatMul(x, late)  s = MatMul(x, free)
        t = Max(p, q, r, s)  y = MatMul(t, flat) }"""
    after = rewritten(tc, model_from(graph, **weights), [X, X | {"free": -w}])
    assert [weight.name for weight in after.graph.initializer] == ["a", "late", "flat", "free", "out"]


def with_functions(graph, *functions, opset=18):
    header = f'<domain: "acme", opset_import: ["": {opset}, "acme": 1]>'
    model = model_from(graph, opset=18, ir_version=10)
    model.functions.extend(onnx.parser.parse_function(header + function) for function in functions)
    return model


def test_functions_are_inlined_with_attributes_defaults_and_omissions(tc):
    model = with_functions(
        """g (float[2,3] x, bool c) => (float[2,3] y, float[2,3] z) <float top = {1}> {
            a = acme.Outer<slope = 0.5>(x, c, top)  b = acme.Outer(a, c)  y, z = acme.Pair(b)
        }""",
        """Outer <slope: float = 0.25> (x, c, top) => (y) {
            [n] t = acme.Leak<by: float = @slope>(x)  u = Clip(t, , top)  v = acme.Leak(u)
            y = If(c) <then_branch = a () => (float[2,3] p) { p = acme.Leak<by: float = @slope>(v) },
                       else_branch = b () => (float[2,3] q) {
                           k = Constant<value_float: float = @slope>()  q = Add(v, k) }> }""",
        "Leak <by> (x) => (y) { [n] y = LeakyRelu<alpha: float = @by>(x) }",
        "Pair (x) => (y, z) { y = Neg(x)  z = Identity(x) }",
        "Unused (x) => (y) { y = acme.Pair(x) }",
    )
    after = rewritten(tc, model, [X | {"c": np.array(c)} for c in (True, False)], "--pass", "inline-functions")
    assert not after.functions and [entry.domain for entry in after.opset_import] == [""]
    assert tc.optimize(model).functions == model.functions


def test_overloads_are_told_apart(tc):
    graph = "g (float[2,3] x) => (float[2,3] y) { a = acme.F(x)  y = acme.F(a) }"
    model = with_functions(graph, "F (x) => (y) { y = Exp(x) }", "F (x) => (y) { y = Neg(x) }")
    model.functions[1].overload = model.graph.node[0].overload = "minus"
    assert operators(rewritten(tc, model, [X], "--pass", "inline-functions")) == ["Neg", "Exp"]
    assert tc.optimize(model) == model


def test_a_function_brings_its_domains_and_may_not_change_its_meaning(tc):
    graph, flags = "g (float[2,3] x) => (float[2,3] y) { y = acme.F(x) }", ("--pass", "inline-functions")
    model = with_functions(graph, "F (x) => (y) { t = Softmax(x)  y = ai.onnx.ml.Binarizer(t) }", opset=13)
    model.functions[0].opset_import.add(domain="ai.onnx.ml", version=1)
    after = tc.optimize(model, *flags)
    onnx.checker.check_model(after, full_check=True)
    assert {entry.domain: entry.version for entry in after.opset_import} == {"": 18, "ai.onnx.ml": 1}
    model.functions[0].opset_import[0].version = 12
    assert "Softmax is of opset 12" in tc.refuses("optimize", tc.write("old.onnx", model), "-o", "o.onnx", *flags)


@pytest.mark.parametrize(("last", "cause"), [("acme.F0(x)", "calls itself"), ("Neg(x)", "expands to over")])
def test_endless_expansion_is_refused(tc, last, cause):
    functions = [f"F{i} (x) => (y) {{ t = acme.F{i + 1}(x)  y = acme.F{i + 1}(t) }}" for i in range(80)]
    graph = "g (float[2] x) => (float[2] y) { y = acme.F0(x) }"
    model = tc.write("model.onnx", with_functions(graph, *functions, f"F80 (x) => (y) {{ y = {last} }}"))
    assert cause in tc.refuses("optimize", model, "-o", "out.onnx", "--pass", "inline-functions")
