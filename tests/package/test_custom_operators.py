"""Plugins' operators in sessions and passes, against NumPy."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import EXAMPLES, MISBEHAVING
from test_processes import PATIENT, ctrl_c_after, in_a_worker, posix

import tensorcell as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

GELU = EXAMPLES / "gelu.wasm"
OPERATORS = MISBEHAVING.with_name("test-operators.wasm")
GOOD, BAD = np.float32([1, 2, 3]), np.float32([-1, 2, 3])
COUNT = "graph (x: f32[N]) -> (n) { y = test.Faulty(x)  n = test.Count(y) }"


def faulty(fault):
    return f'graph (x: f32[N]) -> (y, n) {{ y = test.Faulty<fault="{fault}">(x) @culprit  n = test.Count(y) }}'


def gelu(x):
    x = x.astype(np.float64)
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 5), (3, 4096), (101, 1001)])
def test_gelu(load, shape):
    session = tc.Session(load("graph (x: f32[A,B]) -> (y) { t = com.example.Gelu(x)  y = Neg(t) }"), plugins=[GELU])
    x = np.random.default_rng(0).normal(0, 4, shape).astype(np.float32)
    x.flat[:3] = [1e30, -1e30, np.nan]
    np.testing.assert_allclose(session.run(None, {"x": x})[0], -gelu(x), rtol=1e-5, atol=1e-6)
    assert session.get_outputs()[0].shape == ["A", "B"]


def test_a_pass_brings_in_its_plugins_operator_and_is_checked(load):
    model = load('opset 20 graph (x: f32[N,8]) -> (y) { y = Gelu<approximate="tanh">(x) }')
    report, fallback = model.optimize(tc.load_plugin(GELU)).report.passes
    assert (fallback.name, fallback.check) == ("com.example.Gelu", "passed")
    assert (report.nodes_added, report.check) == ({"com.example.Gelu": 1}, "passed")


def test_attributes_optional_inputs_and_several_outputs(load):
    text = """opset 21, test 3 graph (a: f32[A], b: f32[B]) -> (y, positive, z, f) {
        y, positive = test.Join<scale=-2.0>(a, b, a)  z = test.Join(b, a, _)
        rows = Shape(y)  two = i64[1]{2}  shape = Concat<axis=0>(rows, two)  f = test.Fill(shape) }"""
    session = tc.Session(load(text), plugins=[OPERATORS])
    for a, b in [(BAD, GOOD), (GOOD[:0], BAD[:2])]:
        y, positive, z, f = session.run(None, {"a": a, "b": b})
        assert y.tolist() == (-2 * np.concatenate([a, b, a])).tolist() and z.tolist() == [*b, *a]
        assert positive.view(np.uint8).tolist() == (y > 0).astype(int).tolist()
        assert f.tolist() == [[3, 3]] * len(y)


def test_a_shape_may_come_from_data(load):
    session = tc.Session(load("graph (s: i64[2]) -> (y) { f = test.Fill(s)  y = Neg(f) }"), plugins=[OPERATORS])
    for shape in [(2, 3), (4, 1)]:
        assert session.run(None, {"s": np.int64(shape)})[0].tolist() == np.full(shape, -1).tolist()


def test_types_flow_on_and_only_pure_nodes_are_merged_or_folded(load):
    text = """opset 21, test 2 graph (a: f32[3]) -> (size, sum, counts, known) {
        p = test.Join(a, a)  q = test.Join(a, a)  size = Shape(p)  sum = Add(p, q)
        c = f32[1]{4}  known = test.Join(c, c)  m = test.Count(c)  n = test.Count(c)  counts = Add(m, n) }"""
    optimized = str(load(text).optimize(plugins=[OPERATORS], check=True))
    assert "size = i64[1]{6}" in optimized and "known = f32[2]{4, 4}" in optimized
    assert (optimized.count("test.Join("), optimized.count("test.Count(")) == (1, 2)
    assert str(load(text).optimize()).count("test.Join(") == 3

    free = load("graph (x: f32[N]) -> (y: f32[M]) { y = com.example.Gelu(x) }")
    assert free.optimize(plugins=[GELU], shapes={"x": [5]}).outputs[0].shape == [5]


def test_what_is_missing_or_ill_typed_is_named(load):
    join = "opset 21, test {} graph (a: f32[{}]) -> (y) {{ y = test.Join({}) @j }}"
    with pytest.raises(tc.UnsupportedError, match=r"test\.Join \(if a plugin offers it, use plugins="):
        tc.Session(load(join.format(2, "2", "a, a")))
    for parts, message in [
        ((1, "2", "a, a"), r"test\.Join \(opset 1"),
        ((2, "2,2", "a, a"), '"j": it joins only vectors'),
        ((2, "2", "a"), '"j": its input 1 is missing'),
    ]:
        with pytest.raises(tc.Error, match=message) as caught:
            tc.Session(load(join.format(*parts)), plugins=[OPERATORS])
        assert not isinstance(caught.value, tc.PluginError)


def test_no_operator_is_taken_over(load):
    model = load("graph (x: f32[3]) -> (y) { y = test.Faulty(x) } function test.Faulty graph (a) -> (b) { b = Neg(a) }")
    assert tc.Session(model, plugins=[OPERATORS, OPERATORS]).run(None, {"x": GOOD})[0].tolist() == [-1, -2, -3]
    with pytest.raises(tc.PluginError, match=r"offers the operator test\.Join, but so does plugin"):
        tc.Session(model, plugins=[OPERATORS, MISBEHAVING.with_name("misbehaving-partitioners.wasm")])
    for name in [b"ai.tensorcell.Ge", b"ai.onnx.ml.Scale", b"InstanceNormaliz"]:
        with pytest.raises(tc.PluginError, match="cannot be in the standard domain"):
            tc.load_plugin(GELU.read_bytes().replace(b"com.example.Gelu", name))


@pytest.mark.parametrize(("fault", "message"), [("error", r"failed: cannot \\+u\{1b\}"), ("trap", "no kernel today")])
def test_a_faulty_kernel_is_named_and_the_session_continues_with_a_new_instance(load, fault, message):
    session = tc.Session(load(faulty(fault)), plugins=[OPERATORS])
    assert [session.run(None, {"x": GOOD})[1][0] for _ in range(2)] == [1, 2]
    with pytest.raises(tc.PluginError, match=rf'"culprit": plugin .*, operator test\.Faulty: .*{message}') as caught:
        session.run(None, {"x": BAD})
    assert caught.value.log == ["about to fail"] * (fault == "trap")
    y, counted = session.run(None, {"x": GOOD})
    assert (y.tolist(), counted[0]) == (GOOD.tolist(), 1)


def test_a_faulty_rule_is_named(load):
    for shapes in [None, {"x": [3]}]:
        with pytest.raises(tc.PluginError, match=r'test\.Faulty node "culprit": .*panicked: no rule today'):
            load(faulty("rule-trap")).optimize(plugins=[OPERATORS], shapes=shapes)


def test_a_kernel_that_fails_in_a_fold_is_named(load):
    model = load("graph () -> (y) { c = f32[2]{1, 2}  y = com.example.Gelu(c) @g }")
    assert "Gelu" not in str(model.optimize("standard", plugins=[GELU]))
    model = load("graph () -> (y) { c = f32[500000]{1}  y = com.example.Gelu(c) @g }")
    with pytest.raises(tc.PluginError, match='Gelu node "g": out of fuel'):
        model.optimize("standard", plugins=[tc.load_plugin(GELU, limits=tc.Limits(fuel=1e6))])


@pytest.mark.parametrize(("fault", "message"), [("rule-vague", "which no tensor has"), ("rule-vast", "too large")])
def test_a_result_that_cannot_be_made_is_refused(load, fault, message):
    with pytest.raises(tc.Error, match=message):
        tc.Session(load(faulty(fault)), plugins=[OPERATORS]).run(None, {"x": GOOD})


def test_each_session_has_one_instance_that_neither_grows_nor_runs_out_of_fuel(load):
    plugin = tc.load_plugin(OPERATORS, limits=tc.Limits(fuel=500_000, memory=4 << 20))
    first, second = (tc.Session(load(COUNT), plugins=[plugin]) for _ in range(2))
    x = np.ones(20_000, np.float32)
    with ThreadPoolExecutor(8) as pool:
        counts, pages = np.transpose(list(pool.map(lambda _: first.run(None, {"x": x})[0], range(2000))))
    assert sorted(counts) == list(range(1, 2001)) and len(set(pages)) == 1
    assert second.run(None, {"x": x})[0][0] == 1


def count(session):
    return session.run(None, {"x": GOOD})[1][0]


@posix
def test_a_busy_instance_stops_neither_ctrl_c_nor_a_forked_worker(load):
    session = tc.Session(load(faulty("runaway")), plugins=[tc.load_plugin(OPERATORS, limits=PATIENT)])
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.3):
        session.run(None, {"x": BAD})
    assert time.monotonic() - start < 1.3 and count(session) == 1

    plugin = tc.load_plugin(OPERATORS, limits=tc.Limits(fuel=1e18, timeout=4))
    session = tc.Session(load(faulty("runaway")), plugins=[plugin])
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(session.run, None, {"x": BAD})
        time.sleep(0.2)
        with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.2):
            count(session)
        assert in_a_worker("fork", count, session) == 1 and not busy.done()
    assert "still running" in str(busy.exception())
