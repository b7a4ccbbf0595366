"""Models that are built from variables, beside NumPy and onnxruntime."""

import operator
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tensorcell as tc
from tensorcell import ops

X = np.float32([[1, -2], [3, 4]])


def check(outputs, feeds, *wanted):
    model = tc.Model(outputs)
    onnx.checker.check_model(model.to_bytes(), full_check=True)
    for session in (tc.Session(model), onnxruntime.InferenceSession(model.to_bytes())):
        for got, want in zip(session.run(None, feeds), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-6, strict=True)
    return model


def test_variables_need_no_type(tmp_path):
    a, b = tc.var("a"), tc.var("b")
    model = tc.Model(tc.ops.log(tc.ops.exp(a + b)))
    model.save(path := tmp_path / "built.onnx")
    for session in (tc.Session(model), tc.Session(path), onnxruntime.InferenceSession(path)):
        for x in (X, X[0]):
            np.testing.assert_allclose(session.run(None, {"a": x, "b": x})[0], 2 * x, rtol=1e-6)


@pytest.mark.parametrize("name", "add sub mul truediv pow matmul lt le gt ge eq ne mod and_ or_ xor".split())  # noqa: SIM905
def test_pythons_operators_take_arrays_and_numbers_on_either_side(name):
    apply, x = getattr(operator, name), X.astype(np.int64) if name in ("mod", "and_", "or_", "xor") else abs(X)
    v = tc.var("x", x.dtype, ["N", 2])
    others = [x.T] if name == "matmul" else [x.T, 2, x.dtype.type(3)]
    built = [each for other in others for each in (apply(v, other), apply(other, v))]
    check(built, {"x": x}, *(each for other in others for each in (apply(x, other), apply(other, x))))


def test_unary_and_logical_operators():
    x = tc.var("x", shape=[2, 2])
    check([-x, abs(x), ~(x > 1) | (x > 3) & True], {"x": X}, -X, abs(X), ~(X > 1) | (X > 3))


def test_types_are_inferred_as_the_graph_grows():
    x = tc.var("x", shape=["N", 3, -1])
    assert (x.name, x.dtype, x.shape) == ("x", "float32", ["N", 3, None])
    assert ops.transpose(x).shape == [None, 3, "N"]
    assert str(ops.expand(1, ops.shape(x, end=2)).type) == "i64[N,3]"
    with pytest.raises(tc.Error, match=r"Add\(f32\[N,3,\?\], i64\[2\]\): .*f32 and i64"):
        x + tc.var("y", np.int64, [2])


def test_ports():
    y, x, _ = tc.var("y", shape=[2, 2]), tc.var("output_0", shape=[2, 2]), tc.var("unused")
    top, where = ops.top_k(x + y + tc.var("y", shape=[2, 2]), [1])
    feeds, best = {"output_0": X, "y": X}, np.float32([[3], [12]])
    model = check({"b": top, "a": where, "again": top, "same": x}, feeds, best, np.int64([[0], [1]]), best, X)
    assert repr(model) == "<tensorcell.Model ['y', 'output_0'] -> ['b', 'a', 'again', 'same']>"
    assert [port.name for port in tc.Model([top, where]).outputs] == ["output_0_", "output_1"]


def test_arrays_are_copied_and_stored_once():
    x, weight = tc.var("x", shape=[2, 2]), X.copy()
    y = x @ weight @ weight
    weight[:] = 1
    model = check(y + weight, {"x": X}, X @ X @ X + 1)
    assert len(onnx.load_from_string(model.to_bytes()).graph.initializer) == 2


def test_the_opset_is_the_oldest_that_will_do():
    def opset(output):
        return onnx.load_from_string(tc.Model(output).to_bytes()).opset_import[0].version

    x = tc.var("x", shape=[2, 2])
    assert [opset(x + x), opset(ops.gemm(x, x)), opset(ops.sin(x)), opset(ops.log1p(x))] == [21, 21, 22, 29]


def test_long_chains():
    y = x = tc.var("x", np.int64, [])
    for _ in range(20_000):
        y = y + x
    assert tc.Session(tc.Model(y)).run(None, {"x": np.int64(1)})[0] == 20_001


@pytest.mark.parametrize("flag", [False, True])
def test_control_flow_nests_and_captures(flag):
    x, choice = tc.var("x", shape=[2, 2]), tc.var("choice", bool, [])
    doubled = x * 2

    def body(_, go, total):
        total = ops.if_(choice, lambda: total + doubled, lambda: x)
        return go, total, ops.reduce_sum(total, keepdims=False)

    last, sums = ops.loop(3, True, [x], body=body)
    totals = np.float32([3, 5, 7] if flag else [1, 1, 1])
    check([last, sums], {"x": X, "choice": np.array(flag)}, totals[-1] * X, totals * X.sum())


def test_scan_and_sequence_map():
    x = tc.var("x", shape=[2, 2])
    _, sums = ops.scan([np.float32([0, 0]), x], lambda total, row: (total + row,) * 2, 1)
    mapped = ops.sequence_map(ops.split_to_sequence(x), body=lambda row: row * 3)
    check([sums, ops.reshape(ops.concat_from_sequence(mapped, 0), [2, 2])], {"x": X}, X.cumsum(0), 3 * X)


def escaped():
    inner = []
    ops.if_(tc.var("c", bool, []), lambda: inner.append(-tc.var("x")) or inner[0], lambda: tc.var("x"))
    return inner[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.var(""), "name"),
        (lambda: tc.var("x", "nothing"), "not an element type"),
        (lambda: tc.var("x", "f32[2]", [2]), "takes no shape"),
        (lambda: bool(tc.var("x") > 0), "neither true nor false"),
        (lambda: tc.Model([]), "must be variables"),
        (lambda: tc.Model(X), "not ndarray"),
        (lambda: tc.Model({"x": -tc.var("x")}), "name of an input"),
        (lambda: tc.Model(tc.var("x") + tc.var("x", shape=[1])), "two variables are named 'x'"),
        (lambda: ops.abs([tc.var("x")]), "list with variables"),
        (lambda: ops.if_(tc.var("c", bool), lambda: 1, lambda: 1.0), r"i64\[\] in then_branch, but f32\[\]"),
        (lambda: ops.loop(1, None, [X], body=lambda _, go, x: (go, x > 0)), r"bool\[\?,\?\], but must be f32"),
        (lambda: escaped() + 1, "made inside a branch"),
        (lambda: tc.Model(escaped()), "made inside a branch"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tc.Error, match=message):
        call()


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "ops.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    joined = ops.concat([names["Masked"](X, X > 0)] * 2, 0)
    ops.concat.unregister(names["masked_concat"])
    np.testing.assert_array_equal(joined.values, np.concatenate([X, X]))
    check(names["power"], {"x": X[0], "steps": np.array(2)}, X[0] ** 3)
