"""The package as a newcomer meets it: names, help, printing, types and first mistakes."""

import copy
import inspect
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from samples import EXAMPLES, log_exp_add, model

import tensorcell as tc

PACKAGE = Path(tc.__file__).parent
CPU = "CPUExecutionProvider"


def python(*words):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent)}
    done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def net():
    return tc.load(log_exp_add())


@pytest.fixture(scope="module")
def graph():
    return tc.Graph.from_edges([1, 2], [0, 0])


def test_the_command_starts_without_numpy():
    done = python("-X", "importtime", "-m", "tensorcell", "--version")
    assert tc.__version__ in done.stdout and "tensorcell._native" in done.stderr and "numpy" not in done.stderr


def test_any_module_may_be_the_first_to_be_imported():
    """Unpickling imports the module of a class, and no other."""
    script = """
import importlib, sys, tensorcell
for name in sys.argv[1:]:
    for loaded in [it for it in sys.modules if it.startswith("tensorcell.") and it != "tensorcell._native"]:
        del sys.modules[loaded]
    importlib.import_module(f"tensorcell.{name}")
"""
    python("-c", script, *{path.stem for path in PACKAGE.glob("*.py")} - {"__init__", "_torch"})


def test_modules_list_their_public_names_and_no_others():
    everything = {}
    exec("from tensorcell import *", everything)
    assert {*dir(tc)} == {*everything, "__version__"} - {"__builtins__"} >= {"Session", "ops", "backend"}
    for module in (tc.ops, tc.ops.fused, tc.ops.microsoft):
        others = [name for name in dir(module) if not isinstance(getattr(module, name), type(tc.ops.add))]
        assert dir(module) == module.__all__ != others == (["fused", "microsoft"] if module is tc.ops else [])
    with pytest.raises(AttributeError, match="use reduce_l2"):
        tc.ops.ReduceL2  # noqa: B018


def test_every_public_name_has_a_docstring():
    members = {name: getattr(tc, name) for name in tc.__all__}
    for name, each in [*members.items()]:
        if inspect.isclass(each):
            own = {key: it for key, it in vars(each).items() if inspect.isroutine(it) or isinstance(it, property)}
            members |= {f"{name}.{key}": it for key, it in own.items() if not key.startswith("_")}
    assert "Session.run" in members and [name for name, each in members.items() if not each.__doc__] == []


def test_objects_print_what_they_hold(net, graph):
    assert repr(tc.Session(net)) == "<tensorcell.Session ['a', 'b'] -> ['y']>"
    sampler = tc.Sampler(graph, fanout=[-1], node_features={"x": np.zeros((3, 500), np.float32)})
    assert repr(sampler.sample([0])) == (
        "Batch(node=int64[3], edge=int64[2], edge_index=int64[2, 2], row=int64[2], col=int64[2], seeds=int64[1], "
        "num_sampled_nodes=[1, 2], num_sampled_edges=[2], node_features={'x': float32[3, 500]})"
    )
    assert repr(sampler.batches([0, 1, 2], 2)) == "<tensorcell.Batches: an epoch of 2>"
    idle = tc.load(model("g (float[3] x) => (float[3] y) { same = Identity(x) y = Tanh(same) }"))
    assert str(idle.optimize().report) == "remove-no-ops: -1 Identity"
    assert str(idle.optimize(check={}).report) == "remove-no-ops: -1 Identity (check: passed)"
    assert str(idle.optimize().optimize().report) == "Nothing changed"


def test_a_session_takes_the_arguments_of_onnxruntime_in_their_order(net):
    assert tc.Session(net, None, ["CUDAExecutionProvider", (CPU, {})], [{}, {}]).get_providers() == [CPU]
    session = copy.copy(tc.Session(net, sess_options=None))
    assert session.get_outputs()[0].name == "y"
    with pytest.raises(TypeError, match="send the Model or its path"):
        pickle.dumps(session)


def test_a_list_loses_no_fractions_to_an_integer_input():
    session = tc.Session(model("g (int64[N] x) => (int64[N] y) { y = Neg(x) }"))
    assert session.run(None, {"x": [1.0, 2]})[0].tolist() == [-1, -2]
    with pytest.raises(tc.Error, match=r"holds 2\.5, which is not a whole number"):
        session.run(None, {"x": [1, 2.5]})


@pytest.mark.parametrize(
    "call",
    [
        "tc.Graph.load(path, header='false')",
        "tc.Sampler(graph, fanout=[1], disjoint='no')",
        "tc.Sampler(graph, fanout=[1], induced='False')",
        "tc.Sampler(graph, fanout=[1], merge_seeds='False')",
        "tc.Sampler(graph, fanout=[1]).batches([0], 1, 42)",
        "tc.Sampler(graph, fanout=[1]).batches([0], drop_last='false')",
        "net.save(path.with_suffix('.onnx'), external_data='no')",
    ],
)
def test_text_is_not_taken_for_true(call, net, graph, tmp_path):
    (path := tmp_path / "edges.csv").write_text("0,1\n1,2\n")
    with pytest.raises(tc.Error, match="must be True or False"):
        eval(call, globals(), {"net": net, "graph": graph, "path": path})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("tc.Session(net, options)", "write Session(model, threads=2)"),
        ("tc.Session(net, providers=CPU)", "providers must be a list"),
        ("tc.Session(net, providers=[''])", "must include"),
        ("tc.Session(file)", "what read() returns"),
        ("tc.Session(net).run(None, dict.fromkeys('ab', np.ones((3, 2))))", "convert it to f32"),
        ("tc.load('net', 7)", "tensorcell.load('net-symbol.json', params='net-0007.params')"),
        ("tc.load('net')", "tensorcell.load('net-symbol.json')"),
        ("tc.load(EXAMPLES / 'gelu.wasm')", "tensorcell.load_plugin"),
        ("net.optimize('gelu.wasm')", "tensorcell.load_plugin('gelu.wasm')"),
        ("net.optimize(['standard', 'cpu'])", "optimize(*passes)"),
        ("net.optimize('to-float16:keep-io=false')", "optimize('to-float16', options="),
        ("net.optimize('standrad')", "did you mean `standard`"),
        ("net.optimize(shapes={'a': 3})", "a list of sizes"),
        ("net.optimize(shapes={'a': '3x2'})", "a list of sizes"),
        ("tc.Graph([0], [1])", "Graph.from_edges"),
        ("tc.Graph.load('edges.csv', header=False)", "ids='text'"),
        ("tc.Sampler(graph, [10, 5])", "as fanout="),
        ("tc.Sampler(graph, num_neighbors=[10, 5])", "write fanout="),
        ("tc.Sampler(graph, fanout=[1], batch_size=4)", "Sampler.batches"),
        ("tc.Sampler(graph, fanout='10,5')", "such as [15, 10, 5]"),
        ("tc.Sampler(graph, fanout=[1], edge_types=3)", "a list of edge types"),
        ("tc.Sampler(graph, 'top-p.wasm')", "tensorcell.load_plugin('top-p.wasm')"),
        ("tc.Sampler(graph, tc.load_plugin(EXAMPLES / 'top-p.wasm'))", "it offers top-p"),
        ("tc.Sampler(graph, tc.load_plugin(EXAMPLES / 'gelu.wasm')['use-gelu'])", "its kind is 'pass'"),
        ("tc.Sampler(graph, fanout=[1]).sample({0, 1})", "an array or a list, not set"),
        ("tc.Sampler(graph, fanout=[1]).prefetch(3)", "a list of tensorcell.Request"),
        ("tc.Reader([], 3)", "a list of types"),
        ("tc.Ragged.from_sequences(3)", "must be a list"),
        ("tc.var('x', [1, 3])", "shape=[1, 3]"),
    ],
)
def test_an_error_says_what_to_write(call, words, net, graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net-symbol.json").touch()
    Path("edges.csv").write_text("src,dst\n" + "".join(f"{node},{node + 1}\n" for node in range(50)))
    names = {"net": net, "graph": graph, "options": onnxruntime.SessionOptions(), "file": io.BytesIO()}
    with pytest.raises(tc.Error) as caught:
        eval(call, {**globals(), "EXAMPLES": EXAMPLES}, names)
    assert words in str(caught.value)
