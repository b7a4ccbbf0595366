"""Models that declare other shapes than they have, and branches that cannot run, with onnxruntime as the oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest

import tensorcell as tc
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed


def optimized(model, **options):
    return onnx.load_from_string(tc.load(model).optimize(**options).to_bytes())


def session_outputs(model, feeds, **options):
    results = tc.Session(model, **options).run(None, feeds)
    return dict(zip((output.name for output in model.graph.output), results, strict=True))


def assert_unchanged_results(model, feeds):
    want = onnxruntime_outputs(model, feeds)
    assert_same_outputs(onnxruntime_outputs(optimized(model), feeds), want)
    assert_same_outputs(session_outputs(model, feeds), want)
    assert_same_outputs(session_outputs(model, feeds, skip=["cpu"]), want)


def loop_over(body, carried="float a"):
    return model_from(f"""g (float[2,3] x) => (int64[N] y)
        <int64 trips = {{3}}, float zero = {{0}}, int64[1] first = {{0}}> {{
        last, y = Loop(trips, , zero) <body = b (int64 i, bool go, {carried}) => (bool on, float[] next, int64 rank) {{
            on = Identity(go)  {body} }}> }}""")


@pytest.mark.parametrize("step", ["Add(a, x)", "Unsqueeze(a, first)", "Identity(x)"])
def test_a_carried_value_may_change_its_rank(step):
    assert_unchanged_results(loop_over(f"s = Shape(a)  rank = Size(s)  next = {step}"), {"x": signed(2, 3)})


def test_a_body_may_declare_another_rank_than_it_is_given():
    model = loop_over("s = Shape(a)  rank = Size(s)  next = Neg(a)", carried="float[A,B] a")
    assert_unchanged_results(model, {"x": signed(2, 3)})


def test_a_change_of_rank_passes_from_one_carried_value_to_the_next():
    count = 20
    inputs = ", ".join(f"float a{index}" for index in range(count))
    outputs = ", ".join(f"float[] b{index}" for index in range(count))
    shifts = " ".join(f"b{index + 1} = Neg(a{index})" for index in range(count - 1))
    model = model_from(f"""g (float[2,3] x) => (int64[N] y) <int64 trips = {{{count + 2}}}, float zero = {{0}}> {{
        {", ".join(f"r{index}" for index in range(count))}, y = Loop(trips, {", zero" * count}) <body =
            b (int64 i, bool go, {inputs}) => (bool on, {outputs}, int64 rank) {{
                on = Identity(go)  b0 = Neg(x)  {shifts}  s = Shape(a{count - 1})  rank = Size(s) }}> }}""")
    assert_unchanged_results(model, {"x": signed(2, 3)})


def test_a_rank_that_a_loop_keeps_is_still_known():
    model = loop_over("s = Shape(a)  rank = Size(s)  next = Neg(a)")
    assert "Shape" not in [node.op_type for node in optimized(model).graph.node[0].attribute[0].g.node]


def test_a_counter_has_the_rank_that_the_body_declares():
    model = model_from(
        """g (int64[1] trips) => (int64[N,1] y) {
        y = Loop(trips, "") <body = b (int64[1] i, bool[1] go) => (bool[1] on, int64[1] out) {
            on = Identity(go)  out = Neg(i) }> }"""
    )
    assert_unchanged_results(model, {"trips": np.array([2])})


def test_the_tensors_of_a_sequence_may_have_any_rank():
    model = model_from("""g (float[2,3] x, float[4] z) => (int64[N] y) {
        both = SequenceConstruct(x, z)
        ranks = SequenceMap(both) <body = b (float[A,B] item) => (int64[1] rank) { s = Shape(item)  rank = Shape(s) }>
        y = ConcatFromSequence<axis = 0>(ranks) }""")
    assert_unchanged_results(model, {"x": signed(2, 3), "z": signed(4)})


@pytest.mark.parametrize("declared", ["float", "float[4]", "float[1,2,2]"])
def test_an_unknown_operator_may_give_any_rank(declared):
    model = model_from(f"""g (float[2,2] x) => (float y, int64[N] rank) <{declared} h> {{
        h = com.microsoft.Inverse(x)  y = ReduceMax<keepdims = 0>(h)  s = Shape(h)  rank = Shape(s) }}""")
    model.opset_import.add(domain="com.microsoft", version=1)
    assert operators(optimized(model)) == operators(model)


def test_an_input_without_axes_may_have_any_shape():
    model = model_from("g (float x) => (float y, int64 n) { y = ReduceMax<keepdims = 0>(x)  n = Size(x) }")
    feeds = {"x": signed(2, 3)}
    want = onnxruntime_outputs(model, feeds)
    assert_same_outputs(onnxruntime_outputs(optimized(model), feeds), want)
    assert_same_outputs(session_outputs(optimized(model, shapes={"x": [2, 3]}), feeds), want)
    with pytest.raises(tc.Error, match='"x"'):
        session_outputs(model, feeds)


def test_output_sizes_follow_fixed_ones_past_a_scalar_input():
    model = model_from("g (float[N,3] x, float gain) => (float[N,3] y) { y = Mul(x, gain) }")
    output = optimized(model, shapes={"x": [5, 3]}).graph.output[0]
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [5, 3]


FAILING = {
    "product": "q = MatMul(x, w)",
    "broadcast": "t = Transpose(w)  q = Add(x, t)",
    "one after another": "r = Reshape(x, fixed)  t = MatMul(r, w)  u = Squeeze(x, last)  q = Add(t, u)",
    "inner branch": """s = Shape(x)  n = Gather(s, last)  is_one = Equal(n, last)
        r = If(is_one) <then_branch = c () => (float[] u) { u = Identity(x) },
                        else_branch = d () => (float[] v) { v = Unsqueeze(x, last) }>
        q = Gemm(r, w)""",
}


@pytest.mark.parametrize("passes", [["standard"], ["remove-dead"]])
@pytest.mark.parametrize("body", FAILING.values(), ids=FAILING)
def test_fixed_shapes_may_suit_only_the_branch_that_is_taken(body, passes):
    graph = f"""g (float[N,T] x, bool c) => (float[A,B] y) <int64[1] last = {{1}}, int64[2] fixed = {{1, 3}}> {{
        y = If(c) <then_branch = a () => (float[] p) {{ p = Relu(x) }},
                   else_branch = b () => (float[] q) {{ {body} }}> }}"""
    model = model_from(graph, w=(3, 2))
    onnx.checker.check_model(model, full_check=True)
    after = onnx.load_from_string(tc.load(model).optimize(*passes, shapes={"x": [2, 4]}).to_bytes())
    onnx.checker.check_model(after, full_check=True)
    onnxruntime.InferenceSession(after.SerializeToString())
    feeds = {"x": signed(2, 4), "c": np.array(True)}
    want = onnxruntime_outputs(model, feeds)
    assert_same_outputs(onnxruntime_outputs(after, feeds), want)
    assert_same_outputs(session_outputs(after, feeds), want)
    feeds["c"] = np.array(False)
    with pytest.raises(Exception, match="Non-zero status code"):
        onnxruntime_outputs(after, feeds)
    with pytest.raises(tc.Error):
        session_outputs(after, feeds)


def test_shapes_that_the_taken_branch_cannot_have_are_refused():
    graph = """g (float[N,T] x) => (float[A,B] y) <int64 one = {1}> {
        s = Shape(x)  n = Gather(s, one)  c = Greater(n, one)
        y = If(c) <then_branch = a () => (float[] p) { p = MatMul(x, w) },
                   else_branch = b () => (float[] q) { q = Neg(x) }> }"""
    with pytest.raises(tc.Error, match="MatMul"):
        optimized(model_from(graph, w=(3, 2)), shapes={"x": [2, 4]})


def test_a_name_that_leaves_a_branch_stays_unique():
    graph = """g (float[2,3] x) => (float[3,2] y) <bool yes = {1}> {
        [same] r = Relu(x)
        y = If(yes) <then_branch = a () => (float[] p) { [other] t = Transpose(r)  [same] p = Neg(t) },
                     else_branch = b () => (float[] q) { [same] q = Transpose(r) }> }"""
    assert_unchanged_results(model_from(graph), {"x": signed(2, 3)})
