"""Passes, partitioners and operators that are Python functions, and run in this process."""

import functools
import gc
import runpy
import signal
import subprocess
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorcell as tc
import tensorcell_sdk as sdk
from driver import ROOT
from languages.shared_calls import SharedCalls
from tensorcell_sdk import ElementType, TensorType, graph_pass, op, operator

MODEL = "graph (a: f32[2], b: f32[2]) -> (y) { n = Neg(b)  y = Add(a, n) }"
CUSTOM = "graph (x: f32[N,3]) -> (y) { t = com.acme.F(x)  y = Neg(t) }"
OVERCOMMIT = Path("/proc/sys/vm/overcommit_memory")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Mine(Exception):
    pass


@graph_pass
def make_sub(graph, note: str = ""):
    for found in graph.matches("Add(a, Neg(b))"):
        sdk.log(note)
        found.replace_with(found["a"] - found["b"])


def lines_of(error):
    return [frame.line for frame in traceback.extract_tb(error.__traceback__)]


def run(model, *plugins, x=X):
    return tc.Session(model, plugins=plugins).run(None, {"x": x})[0]


class TestSharedCalls(SharedCalls):
    """The source that the sandbox's tests build, given function by function."""

    failure = ValueError

    @pytest.fixture
    def plugin(self):
        def log(*words):
            sdk.log(" ".join(map(str, words)))

        module = runpy.run_path(str(ROOT / "tests/interpreted/python/plugin.py"), {"print": log})
        return {name.replace("_", "-"): value for name, value in module.items()}


def test_a_pass_edits_takes_options_and_is_checked(load):
    model = load(MODEL).optimize(make_sub, options={"note": "hello"})
    (report,) = model.report.passes
    assert (report.name, report.nodes_added, report.check, report.log) == ("make-sub", {"Sub": 1}, "passed", ["hello"])


def test_the_numeric_check_refuses_a_wrong_pass(load):
    def wrong(graph):
        for found in graph.matches("Add(a, Neg(b))"):
            found.replace_with(found["b"] - found["a"])

    with pytest.raises(tc.PluginError, match="pass wrong: changes results without declaring it"):
        load(MODEL).optimize(wrong)


def test_functions_of_one_name_lambdas_methods_and_partials_run_in_order_on_this_thread(load):
    seen = []

    def make(tag):
        return lambda graph: seen.append((tag, threading.current_thread()))

    class Owner:
        def method(self, graph):
            make("method")(graph)

    def with_object(graph, tag):
        make(tag[0])(graph)

    passes = [make(1), make(2), Owner().method, graph_pass(Owner().method), functools.partial(with_object, tag=[3])]
    load(MODEL).optimize(*passes)
    assert seen == [(tag, threading.current_thread()) for tag in (1, 2, "method", "method", 3)]


def test_a_wrapper_around_a_declared_function_is_called(load):
    calls = []

    @functools.wraps(make_sub)
    def counted(*arguments, **options):
        calls.append(options)
        make_sub(*arguments, **options)

    assert load(MODEL).optimize(counted).report.passes[0].changed and calls == [{"note": ""}]


@pytest.mark.parametrize("raised", [Mine("mine"), KeyboardInterrupt(), SystemExit(3)], ids=repr)
def test_an_exception_arrives_unchanged(load, raised):
    def fail(graph):
        raise raised

    with pytest.raises(type(raised)) as caught:
        load(MODEL).optimize(fail, "standard")
    assert caught.value is raised and "raise raised" in lines_of(raised)


def test_a_refused_call_raises_at_its_line_and_fails_the_pass_even_if_caught(load):
    went_on = []

    def stubborn(graph):
        with pytest.raises(tc.PluginError, match="add-node"):
            op("Add", graph.inputs[0])
        with pytest.raises(tc.PluginError, match="add-node"):
            len(graph.inputs)
        went_on.append(True)

    with pytest.raises(tc.PluginError, match="plugin stubborn, pass stubborn: add-node: ") as caught:
        load(MODEL).optimize(stubborn)
    assert went_on and 'op("Add", graph.inputs[0])' in lines_of(caught.value)


@pytest.mark.skipif(
    not OVERCOMMIT.exists() or int(OVERCOMMIT.read_text()) == 1, reason="the system may grant any amount"
)
def test_a_call_that_needs_more_memory_than_there_is_raises(load):
    with pytest.raises(tc.PluginError, match=r"add-node: .* more memory than is available"):
        load(MODEL).optimize(lambda graph: sdk.op_with_outputs(2**32 - 1, "com.acme.Split", graph.inputs[0]))


def test_a_partitioner_cannot_edit(load):
    @sdk.partitioner
    def edits(graph):
        return [op("Neg", graph.inputs[0]).producer]

    with pytest.raises(tc.PluginError, match="partitioner edits: add-node: "):
        load(MODEL).optimize(edits)


def test_a_handle_that_outlives_its_call_raises(load):
    kept = []
    load(MODEL).optimize(lambda graph: kept.extend([graph, *graph, sdk.Pattern("Neg(x)")]))
    graph, node, _, pattern = kept
    uses = [lambda _: graph.inputs, lambda _: node.name, lambda now: pattern.match_at(next(iter(now)))]
    for use in uses:
        with pytest.raises(RuntimeError, match="only during the call that made it"):
            load(MODEL).optimize(use)
    with pytest.raises(RuntimeError, match="only during the call that made it"):
        len(graph.inputs)
    assert repr(node) == "<Node of a call that has ended>"


def test_the_sdk_raises_outside_a_call_and_on_another_thread(load):
    with pytest.raises(RuntimeError, match="only while Tensorcell calls your function"):
        sdk.opset()

    def delegates(graph):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(sdk.opset).result()

    with pytest.raises(RuntimeError, match="on that thread"):
        load(MODEL).optimize(delegates)


def test_a_pass_can_optimize_another_model(load):
    other = load("graph (p: f32[3], q: f32[3]) -> (y) { r = Relu(p)  n = Neg(q)  y = Add(r, n) }")

    def outer(graph):
        for found in graph.matches("Add(a, Neg(b))"):
            assert other.optimize(make_sub).report.passes[0].changed
            found.replace_with(found["a"] - found["b"])

    assert load(MODEL).optimize(outer).report.passes[0].nodes_added == {"Sub": 1}


def test_passes_on_two_threads_keep_their_own_state(load):
    both = threading.Barrier(2, timeout=20)
    models = [load(MODEL), load(MODEL.replace("b", "c"))]

    def meet(graph):
        both.wait()
        sdk.log(sdk.Graph.current.inputs[1].name)
        make_sub(graph)
        both.wait()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda model: model.optimize(meet).report.passes[0].log[0], models)) == ["b", "c"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_signal_interrupts_a_function(load):
    def forever(graph):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        while True:
            list(graph)

    former = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            load(MODEL).optimize(forever)
    finally:
        signal.signal(signal.SIGALRM, former)


def test_the_debugger_stops_in_a_pass_and_reads_the_graph(tmp_path):
    (tmp_path / "model.tcg").write_text(MODEL)
    script = "import tensorcell\ndef look(graph):\n  breakpoint()\n  pass\ntensorcell.load('model.tcg').optimize(look)"
    commands = "p [node.operator for node in graph]\ncontinue\n"
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}\n{script}"]
    done = subprocess.run(command, input=commands, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "['Neg', 'Add']" in done.stdout


def test_files_are_relative_to_the_working_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load(MODEL).optimize(lambda graph: sdk.write_file("copy", sdk.read_file("model.tcg")))
    assert (tmp_path / "copy").read_text() == MODEL


def test_an_operator_uses_numpy_and_a_closure(load):
    state = {"scale": 2}

    @operator("com.acme.F")
    def scaled(x):
        assert threading.current_thread() is threading.main_thread()
        return np.tanh(np.asarray(x)) * state["scale"]

    session = tc.Session(load(CUSTOM), plugins=[scaled], threads=2)
    for state["scale"] in (2, 3):
        np.testing.assert_allclose(session.run(None, {"x": X})[0], -np.tanh(X) * state["scale"], rtol=1e-6)


def test_an_array_of_another_layout_or_float_type_is_converted_and_one_of_another_shape_refused(load):
    def declared(kernel):
        return operator("com.acme.F")(lambda x: kernel(np.asarray(x)))

    np.testing.assert_array_equal(run(load(CUSTOM), declared(lambda x: np.asfortranarray(x, np.float64))), -X)
    with pytest.raises(tc.PluginError, match=r"gave f32\[3,2\] for output 0, but the rule f32\[2,3\]"):
        run(load(CUSTOM), declared(np.transpose))


def test_an_operator_that_is_defined_again_replaces_the_old_one(load):
    old = operator("com.acme.F")(lambda x: np.asarray(x) + 1)
    new = operator("com.acme.F")(lambda x: np.asarray(x) + 2)
    np.testing.assert_array_equal(run(load(CUSTOM), old), -X - 1)
    np.testing.assert_array_equal(run(load(CUSTOM), new), -X - 2)
    np.testing.assert_array_equal(run(load(CUSTOM), old, new), -X - 2)


def test_an_exception_of_a_kernel_or_a_rule_arrives_unchanged_and_the_session_still_works(load):
    def fail(x):
        if x.shape[0] == 1:
            raise Mine
        return x

    session = tc.Session(load(CUSTOM), plugins=[operator("com.acme.F")(fail)])
    with pytest.raises(Mine):
        session.run(None, {"x": X[:1]})
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], -X)
    with pytest.raises(Mine):
        tc.Session(load(CUSTOM.replace("N,", "1,")), plugins=[operator("com.acme.F", rule=fail)(lambda x: x)])


def test_an_operator_can_run_its_own_session(load):
    @operator("com.acme.F")
    def recursive(x):
        x = np.asarray(x)
        return x if len(x) == 1 else np.concatenate([session.run(None, {"x": row[None]})[0] for row in x])

    session = tc.Session(load(CUSTOM), plugins=[recursive])
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], X)


def test_a_pass_adds_an_operator_that_is_a_function(load):
    @operator("com.acme.Minus", rule=lambda a, b: TensorType(ElementType.F32, a.shape), pure=True)
    def minus(a, b):
        return np.subtract(a, b)

    def use_minus(graph):
        sdk.import_opset("com.acme", 1)
        for found in graph.matches("Add(a, Neg(b))"):
            found.replace_with(op("com.acme.Minus", found["a"], found["b"]))

    (report,) = load(MODEL).optimize(use_minus, plugins=[minus]).report.passes
    assert (report.nodes_added, report.check) == ({"com.acme.Minus": 1}, "passed")


def test_a_session_that_its_operator_refers_to_is_collected(load):
    def make():
        session = tc.Session(load(CUSTOM), plugins=[operator("com.acme.F")(lambda x: session and x)])
        gc.collect()
        session.run(None, {"x": X})
        return weakref.ref(session)

    reference = make()
    gc.collect()
    assert reference() is None


def test_a_function_of_the_wrong_kind_is_refused(load):
    with pytest.raises(tc.Error, match="is an operator, not a pass"):
        load(MODEL).optimize(operator("com.acme.F")(lambda x: x))
    with pytest.raises(tc.Error, match="is a sampler, not a pass"):
        load(MODEL).optimize(sdk.sampler(lambda hops: None))
    with pytest.raises(tc.Error, match="offers nothing; decorate it"):
        tc.Session(load(MODEL), plugins=[lambda x: x])


def test_a_pass_that_is_defined_again_replaces_the_old_one(load):
    ran = []
    old, new = (graph_pass(name="note")(lambda graph, n=n: ran.append(n)) for n in (1, 2))
    load(MODEL).optimize(plugins=[old, new])
    load(MODEL).optimize("note", plugins=[old, new])
    load(MODEL).optimize(old, plugins=[old, new])
    assert ran == [2, 2, 1]


def test_a_function_may_have_any_name(load):
    def größe(graph):
        pass

    assert load(MODEL).optimize(größe).report.passes[0].name == "gru00f6u00dfe"


def test_python_dash_m_imports_nothing_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(tc.__file__).parent.parent))
    for name in ["signal", "enum", "typing", "json", "threading"]:
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    subprocess.run([sys.executable, "-m", "tensorcell", "inspect"], cwd=tmp_path, check=True, capture_output=True)
    assert not (tmp_path / "ran").exists()
