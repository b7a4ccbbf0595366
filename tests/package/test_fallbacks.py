"""Operators' fallbacks, judged by ONNX's checker, onnxruntime and NumPy."""

import numpy as np
import onnx
import onnxruntime
import pytest
from samples import EXAMPLES

import tensorcell as tc
from tensorcell_sdk import ElementType, Graph, TensorType, arrays as xp, constant, graph_pass, op, operator

GELU = EXAMPLES / "gelu.wasm"
X = np.random.default_rng(0).normal(0, 2, (3, 4)).astype(np.float32)
SWISH = "graph (x: f32[N,4]) -> (y: f32[N,4]) { y = acme.Swish<alpha=1.5>(x) }"


def swish_with(fallback, **declared):
    @operator("acme.Swish", pure=True, fallback=fallback, **declared)
    def swish(x, *, alpha=1.0):
        swish.calls += 1
        return x / (1 + xp.exp(-alpha * x))

    swish.calls = 0
    return swish


swish = swish_with(lambda x, alpha=1.0: x * op("Sigmoid", x * alpha))


def expected_swish(x, alpha=1.0):
    return x / (1 + np.exp(-alpha * x.astype(np.float64)))


def functions(model):
    return [function.name for function in onnx.load_from_string(model.to_bytes()).functions]


def assert_runs_everywhere(model, plugin, feeds, expected):
    onnx.checker.check_model(model.to_bytes(), full_check=True)
    for session in (
        onnxruntime.InferenceSession(model.to_bytes()),
        tc.Session(model),
        tc.Session(model, plugins=[plugin]),
    ):
        for found, wanted in zip(session.run(None, feeds), expected, strict=True):
            tolerance = 5e-3 if found.dtype == np.float16 else 1e-5
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("opset", [7, 11, 14, 18, 21, 24])
def test_the_model_keeps_its_opset_and_runs_without_the_plugin(load, opset):
    model = load(f"opset {opset}, acme 1 {SWISH}").optimize(plugins=[swish])
    proto = onnx.load_from_string(model.to_bytes())
    assert [node.op_type for node in proto.graph.node] == functions(model) == ["Swish"]
    assert proto.opset_import[0].version == opset and model.plugins[0].has_fallback
    assert (model.report.passes[-1].name, model.report.passes[-1].check) == ("acme.Swish", "passed")
    assert "defined function acme.Swish as its fallback" in str(model.report)
    assert_runs_everywhere(model, swish, {"x": X}, [expected_swish(X, 1.5)])


@pytest.mark.parametrize("opset", [7, 9])
def test_integer_constants(load, opset):
    odd = operator("acme.Odd", fallback=lambda x: x * 2 + 1)(lambda x: x * 2 + 1)
    model = load(f"opset {opset}, acme 1 graph (x: i64[N]) -> (y: i64[N]) {{ y = acme.Odd(x) }}")
    assert_runs_everywhere(model.optimize(plugins=[odd]), odd, {"x": np.int64([-3, 4])}, [[-5, 9]])


def test_fixed_shapes_reach_through_an_operator_that_has_its_fallback(load):
    model = load(SWISH.replace("y: f32[N", "y: f32[M")).optimize(plugins=[swish])
    fixed = model.optimize(plugins=[swish], shapes={"x": [3, 4]})
    assert fixed.outputs[0].shape == [3, 4] and functions(fixed) == ["Swish"]


def test_a_plugin_in_rust(load):
    model = load('opset 20 graph (x: f32[N,4]) -> (y: f32[N,4]) { y = Gelu<approximate="tanh">(x) }')
    expected = onnxruntime.InferenceSession(model.to_bytes()).run(None, {"x": X})
    model = model.optimize(tc.load_plugin(GELU))
    assert functions(model) == ["Gelu"]
    assert_runs_everywhere(model, GELU, {"x": X}, expected)


@pytest.mark.parametrize("opset", [11, 21])
def test_nodes_share_a_function_unless_their_types_or_attributes_need_another(load, opset):
    text = f"""opset {opset}, acme 1
        graph (x: f32[N,4], v: f32[4], h: f16[N,4], d: f64[N,4])
            -> (a: f32[N,4], b: f32[4], c: f32[N,4], e: f16[N,4], f: f64[N,4]) {{
        a = acme.Swish(x)  b = acme.Swish<alpha=1.0>(v)  c = acme.Swish<alpha=-2.0>(x)
        e = acme.Swish(h)  f = acme.Swish(d) }}"""
    model = load(text).optimize(plugins=[swish])
    assert functions(model) == ["Swish", "Swish__2", "Swish__3", "Swish__4"]
    feeds = {"x": X, "v": X[0], "h": X.astype(np.float16), "d": X.astype(np.float64)}
    expected = [expected_swish(*it) for it in [(X,), (X[0],), (X, -2), (feeds["h"],), (X,)]]
    assert_runs_everywhere(model, swish, feeds, expected)


@pytest.mark.parametrize("opset", [11, 21])
def test_optional_inputs_and_several_outputs(load, opset):
    def formula(x, scale=None, shift=None, *, mode="plain"):
        y = x if scale is None else x * scale
        y = y if shift is None else y + shift
        return y, -y if mode == "negated" else y

    affine = operator("acme.Affine", outputs=2, fallback=formula)(formula)
    text = f"""opset {opset}, acme 1 graph (x: f32[N,4], s: f32[4])
            -> (a: f32[N,4], b: f32[N,4], c: f32[N,4], d: f32[N,4], e: f32[N,4], f: f32[N,4]) {{
        a, b = acme.Affine<mode="negated">(x, s, s)  c = acme.Affine(x, _, s)
        _, d = acme.Affine(x, s)  e, f = acme.Affine(x) }}"""
    s = X[0]
    model = load(text).optimize(plugins=[affine])
    assert_runs_everywhere(model, affine, {"x": X, "s": s}, [X * s + s, -(X * s + s), X + s, X * s, X, X])


def test_nodes_in_subgraphs_and_functions(load):
    text = """opset 17, acme 1 graph (x: f32[N,4], c: bool[]) -> (y: f32[N,4]) {
            t = acme.Block<k=2.0>(x)
            y = If<then_branch=graph () -> (a: f32[N,4]) { a = acme.Swish<alpha=3.0>(t) },
                   else_branch=graph () -> (b: f32[N,4]) { b = acme.Swish(t) }>(c) }
        function acme.Block<k> graph (x) -> (y) { y = acme.Swish<alpha=$k: float>(x) }"""
    model = load(text).optimize(plugins=[swish])
    for condition, alpha in [(True, 3), (False, 1)]:
        expected = expected_swish(expected_swish(X, 2), alpha)
        assert_runs_everywhere(model, swish, {"x": X, "c": np.array(condition)}, [expected])


def test_a_fallback_suits_any_size_and_may_change_the_shape(load):
    def rule(x):
        return TensorType(x.element_type, x.shape[:-1])

    def fallback(x):
        size = op("Cast", op("Gather", op("Shape", x), constant(-1)), to=int(x.element_type))
        return op("ReduceSum", x, constant([-1]), keepdims=0) / size

    mean = operator("acme.Mean", rule=rule, fallback=fallback)(lambda x: xp.mean(x, axis=-1))
    model = load("graph (x: f32[N,M]) -> (y: f32[N]) { y = acme.Mean(x) }").optimize(plugins=[mean])
    for x in X, X.T.copy():
        assert_runs_everywhere(model, mean, {"x": x}, [x.mean(-1)])


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_a_fallback_is_converted_from_the_opset_that_it_is_written_for(load, opset):
    def fallback(x):
        return x - op("ReduceSum", x, constant([-1]))

    centre = operator("acme.Centre", fallback=fallback, fallback_opset=13)(lambda x: x - xp.sum(x, axis=-1)[:, None])
    model = load(f"opset {opset}, acme 1 graph (x: f32[N,4]) -> (y: f32[N,4]) {{ y = acme.Centre(x) }}")
    model = model.optimize(plugins=[centre])
    assert onnx.load_from_string(model.to_bytes()).opset_import[0].version == opset
    assert_runs_everywhere(model, centre, {"x": X}, [X - X.sum(-1, keepdims=True)])


def test_with_the_plugin_every_node_uses_the_kernel(load):
    text = "graph (x: f32[N,4]) -> (y: f32[N,4]) { t = acme.Swish(x)  y = acme.Swish<alpha=2.0>(t) }"
    model = load(text).optimize(plugins=[swish])
    for prepared in model, *(model.optimize(name, plugins=[swish]) for name in ("inline-functions", "cpu")):
        assert functions(prepared) == ["Swish", "Swish__2"]
        session = tc.Session(prepared, plugins=[swish])
        before = swish.calls
        session.run(None, {"x": X})
        assert swish.calls == before + 2
    inlined = model.optimize("inline-functions")
    assert (functions(inlined), inlined.plugins) == ([], [])


@pytest.mark.parametrize("name", ["m.onnx", "m.tcg"])
def test_saving_again_keeps_replaces_or_removes_the_function(load, tmp_path, name):
    load(SWISH).optimize(plugins=[swish]).save(tmp_path / name)
    model = tc.load(tmp_path / name)
    assert model.optimize(plugins=[swish]).to_bytes() == model.optimize().to_bytes() == model.to_bytes()

    newer = swish_with(lambda x, alpha: x / (1 + op("Exp", x * -alpha)))
    replaced = model.optimize(plugins=[newer])
    assert functions(replaced) == ["Swish"] and "Exp" in str(replaced) and "Sigmoid" not in str(replaced)
    assert_runs_everywhere(replaced, newer, {"x": X}, [expected_swish(X, 1.5)])

    for bare in model.optimize(plugins=[swish_with(None)]), model.optimize(plugins=[swish], skip=["acme.Swish"]):
        assert functions(bare) == [] and not bare.plugins[0].has_fallback


def test_a_function_goes_with_its_last_call(load):
    text = "graph (x: f32[4]) -> (y: f32[4], z: f32[4]) { y = acme.Swish(x)  z = acme.Swish<alpha=2.0>(x) }"
    model = load(text).optimize(plugins=[swish]).optimize("extract", options={"outputs": "z"})
    assert functions(model) == ["Swish__2"]
    assert_runs_everywhere(model, swish, {"x": X[0]}, [expected_swish(X[0], 2)])
    assert functions(model.optimize(plugins=[swish])) == ["Swish"]


def test_the_function_follows_a_pass_that_changes_its_node(load):
    @graph_pass(changes_results=True)
    def sharpen(graph: Graph):
        for found in graph.matches("acme.Swish(x)"):
            found.root.set_attribute("alpha", 4.0)

    model = load(SWISH).optimize(plugins=[swish])
    assert_runs_everywhere(model.optimize(sharpen, plugins=[swish]), swish, {"x": X}, [expected_swish(X, 4)])
    with pytest.raises(tc.UnsupportedError, match="built for, by the Python function swish; load it with plugins="):
        model.optimize(sharpen)


def test_a_fallback_may_have_subgraphs(load):
    def fallback(x):
        with Graph.new() as body:
            body.add_input("i", ElementType.I64, [])
            going = body.add_input("going", ElementType.BOOL, [])
            body.outputs = [op("Identity", going), body.add_input("power", x.type) * x]
        return op("Loop", constant(2), None, x, body=body)

    cube = operator("acme.Cube", fallback=fallback)(lambda x: x * x * x)
    model = load("graph (x: f32[N,4]) -> (y: f32[N,4]) { y = acme.Cube(x) }").optimize(plugins=[cube])
    assert_runs_everywhere(model, cube, {"x": X}, [X**3])


@pytest.mark.parametrize("plugins", [[], [swish]])
def test_the_function_follows_the_models_opset(load, plugins):
    model = load(f"opset 11, acme 1 {SWISH}").optimize(plugins=[swish])
    model = model.optimize("convert-opset", options={"to": 21}, plugins=plugins)
    assert [it.version for it in onnx.load_from_string(model.to_bytes()).functions[0].opset_import] == [21]
    assert_runs_everywhere(model, swish, {"x": X}, [expected_swish(X, 1.5)])


def test_a_fallback_that_differs_at_the_models_attributes_is_refused(load):
    wrong = swish_with(lambda x, alpha: x * op("Sigmoid", x))
    assert functions(load(SWISH.replace("1.5", "1.0")).optimize(plugins=[wrong])) == ["Swish"]
    with pytest.raises(tc.PluginError, match=r'with the fallback of acme\.Swish in place of its kernel, .*"y"'):
        load(SWISH).optimize(plugins=[wrong])
    # A session needs no fallback.
    np.testing.assert_allclose(
        tc.Session(load(SWISH), plugins=[wrong]).run(None, {"x": X})[0], expected_swish(X, 1.5), 1e-5
    )


@pytest.mark.parametrize(
    ("fallback", "error", "message"),
    [
        (lambda x, alpha: op("acme.Swish", x), tc.PluginError, r"at opset 13: .*ONNX's operators, but has acme\.Swish"),
        (lambda x, alpha: op("Mish", x), tc.Error, "Mish"),
        (lambda x, alpha: op("Cast", x, to=11), tc.Error, r"would be f64"),
        (lambda x, alpha: None, TypeError, "must return a Value for each output, not NoneType"),
        (lambda x, alpha: [], TypeError, "has 1 outputs, but the fallback returned 0"),
    ],
)
def test_a_faulty_fallback_is_named(load, fallback, error, message):
    with pytest.raises(error, match=message):
        load(f"opset 13, acme 1 {SWISH}").optimize(plugins=[swish_with(fallback)])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("graph (x: f32[4]) -> (y: f32[4]) { t = other.Op(x)  y = acme.Swish(t) }", "its input 0 is unknown"),
        (
            """graph (x: f32[4]) -> (y: f32[4]) { t = acme.Block<k=1.0>(x)  y = acme.Block<k=2.0>(t) }
            function acme.Block<k> graph (x) -> (y) { y = acme.Swish<alpha=$k: float>(x) }""",
            "run the pass inline-functions",
        ),
    ],
)
def test_a_model_that_cannot_have_the_fallback_is_saved_with_a_warning(load, text, reason):
    with pytest.warns(UserWarning, match=f"acme.Swish gets no fallback.*{reason}"):
        model = load(text).optimize(plugins=[swish])
    assert "Swish" not in functions(model) and not model.plugins[0].has_fallback
