"""Sessions, with onnxruntime as the oracle."""

import gc
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from samples import LAYOUTS, log_exp_add, model

import tensorcell as tc

A, B = np.random.default_rng(0).standard_normal((2, 3, 2), np.float32)


def both(proto):
    return tc.Session(proto), onnxruntime.InferenceSession(proto.SerializeToString())


def layer():
    proto = model("""net (float[batch,4] x, float[4] bias, int64[?] rows) => (float[?,4] y, float[batch,4] hidden)
        <float[4] bias = {1, -2, 3, -4}> { s = Add(x, bias) hidden = Relu(s) y = Gather(hidden, rows) }""")
    proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "about the model", "about the graph"
    onnx.helper.set_model_props(proto, {"labels": "cat,dog"})
    return proto


@pytest.mark.parametrize("names", [None, [], ["hidden"], ["hidden", "y"]])
@pytest.mark.parametrize("extra", [{}, {"bias": np.ones(4, np.float32)}])
def test_results_equal_onnxruntime(names, extra):
    feeds = {"x": np.random.default_rng(1).standard_normal((5, 4), np.float32), "rows": np.array([4, 0]), **extra}
    ours, theirs = (session.run(names, feeds) for session in both(layer()))
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_descriptions_equal_onnxruntime():
    ours, theirs = both(layer())
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        got, want = ([(it.name, it.type, it.shape) for it in getattr(each, method)()] for each in (ours, theirs))
        assert got == want
    for field in tc.ModelMetadata.__slots__:
        assert getattr(ours.get_modelmeta(), field) == getattr(theirs.get_modelmeta(), field)


@pytest.mark.parametrize("declared", ["float[?,?]", "float[rows,columns]", "float[]"])
def test_output_shapes_are_filled_in_as_onnxruntime_does(declared):
    ours, theirs = both(model(f"g (float[batch,4] x) => ({declared} y) {{ y = Relu(x) }}"))
    assert ours.get_outputs()[0].shape == theirs.get_outputs()[0].shape


@pytest.mark.parametrize("name", ["bool", "int8", "uint16", "int32", "uint64", "float16", "double", "string"])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_element_types(name, shape):
    ours, theirs = both(model(f"g ({name}[n,3] x) => ({name}[n,3] y) {{ y = Identity(x) }}"))
    x = np.arange(np.prod(shape)).reshape(shape)
    feeds = {"x": x.astype(str).astype(object) if name == "string" else x.astype(name)}
    np.testing.assert_array_equal(ours.run(None, feeds)[0], theirs.run(None, feeds)[0], strict=True)
    assert ours.get_inputs()[0].type == theirs.get_inputs()[0].type


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout):
    (y,) = tc.Session(log_exp_add()).run(None, {"a": LAYOUTS[layout](A), "b": B})
    np.testing.assert_allclose(y, A + B, atol=1e-6)


def test_every_source(tmp_path):
    proto, path = log_exp_add(), tmp_path / "a model é.onnx"
    onnx.save(proto, path)
    for source in (proto, proto.SerializeToString(), path, str(path), tc.load(path)):
        session = tc.Session(source, threads=2, providers=["CUDAExecutionProvider", ("CPUExecutionProvider", {})])
        np.testing.assert_allclose(session.run(None, {"a": A, "b": B})[0], A + B, atol=1e-6)


@pytest.mark.parametrize("size", [4, 1 << 16])
def test_outputs_share_memory_with_nothing(size):
    session = tc.Session(
        model("""g (float[n] x) => (float[n] same, float[n] minus, float[n] again, float[2] weight)
        { same = Identity(x) minus = Neg(x) again = Identity(minus) weight = Constant<value = float[2] {1, 2}>() }""")
    )
    x, kept = np.ones(size, np.float32), []
    for _ in range(4):
        outputs = session.run(None, {"x": x})
        for output, want in zip(outputs, (1, -1, -1, [1, 2]), strict=True):
            np.testing.assert_array_equal(output, want)
            assert not output.flags.owndata
            output[:] = 9
        kept += outputs
    assert (x == 1).all() and all((output == 9).all() for output in kept)


def test_a_run_releases_its_inputs():
    session, a = tc.Session(log_exp_add()), A.copy()
    alive = weakref.ref(a)
    session.run(None, {"a": a, "b": B})
    del a
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {"a": A}, 'missing input "b"'),
        (None, {"a": A, "b": B, "c": B}, 'no input "c"'),
        (None, {"a": A.astype(float), "b": B}, r'"a" must be f32\[3,2\], but is f64'),
        (None, {"a": A.T, "b": B}, r"but is f32\[2,3\]"),
        (None, {"a": [[1], [2, 3]], "b": B}, "'a' cannot be read as an array"),
        (None, {"a": np.array([None]), "b": B}, "dtype object"),
        (None, [A, B], "must be a dict"),
        (["z"], {"a": A, "b": B}, 'no output "z"'),
        ("y", {"a": A, "b": B}, "list of names"),
    ],
)
def test_bad_runs_leave_the_session_working(names, feeds, message):
    session = tc.Session(log_exp_add())
    with pytest.raises(tc.Error, match=message):
        session.run(names, feeds)
    np.testing.assert_allclose(session.run(["y"], {"a": A, "b": B})[0], A + B, atol=1e-6)


@pytest.mark.parametrize("arguments", [{"threads": 0}, {"threads": 1.5}, {"providers": ["CUDAExecutionProvider"]}])
def test_bad_settings(arguments):
    with pytest.raises(tc.Error, match=next(iter(arguments))):
        tc.Session(log_exp_add(), **arguments)


def test_threads_share_a_session():
    session = tc.Session(model("g (float[n] x) => (float[n] y) { y = Add(x, x) }"), threads=2)

    def doubles(number):
        x = np.full(1 << number % 18, number, np.float32)
        return (session.run(None, {"x": x})[0] == 2 * number).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(doubles, range(200)))


@pytest.mark.parametrize(
    ("node", "good", "bad", "message"),
    [
        ("Gather(x, k)", [1], [6], "out of range"),
        ("GatherElements(x, k)", [1], [-7], "out of range"),
        ("Div(x, k)", [1], [0], "by zero"),
        ("Mod(x, k)", [4], [0], "by zero"),
        ("Reshape(x, k)", [6], [4], "cannot be reshaped"),
        ("Tile(x, k)", [2], [1 << 50], "too large"),
        ("Tile(x, k)", [2], [1 << 58], "too large"),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_failed_node_is_named_and_the_session_goes_on(node, good, bad, message, nested):
    branch = f"b () => (int64[?] z) {{ [culprit] z = {node} }}"
    body = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>" if nested else f"[culprit] y = {node}"
    ours, theirs = both(model(f"g (int64[6] x, int64[1] k, bool c) => (int64[?] y) {{ {body} }}"))
    feeds = {"x": np.arange(6), "k": np.array(good), "c": np.array(True)}
    with pytest.raises(tc.Error, match=f'node "culprit": .*{message}'):
        ours.run(None, {**feeds, "k": np.array(bad)})
    np.testing.assert_array_equal(ours.run(None, feeds)[0], theirs.run(None, feeds)[0], strict=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the states of threads from /proc")
def test_idle_threads_sleep():
    def workers():
        stats = (path.read_text().split() for path in Path("/proc/self/task").glob("*/stat"))
        return [state for _, name, state, *_ in stats if name == "(tensorcell)"]

    session = tc.Session(model("g (float[n] x) => (float[n] y) { y = Exp(x) }"), threads=3)
    session.run(None, {"x": np.zeros(1 << 22, np.float32)})
    deadline = time.monotonic() + 10
    while len(states := workers()) < 2 or set(states) != {"S"}:
        assert time.monotonic() < deadline, states
        time.sleep(0.01)


def test_what_users_of_other_tools_try_first():
    class NDArray:
        def asnumpy(self):
            return A

    np.testing.assert_allclose(tc.Session(log_exp_add()).run(None, {"a": NDArray(), "b": B})[0], A + B, atol=1e-6)
    with pytest.raises(AttributeError, match=r"use tensorcell\.Session"):
        tc.InferenceSession  # noqa: B018
    with pytest.raises(tc.Error, match="params must be a path"):
        tc.load("net-symbol.json", params=7)
