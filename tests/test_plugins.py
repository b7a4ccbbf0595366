"""Passes from .wasm files: the examples, and plugins that break the rules."""

import hashlib
import subprocess
import sys

import numpy as np
import onnx
import pytest

from driver import BINARY, ROOT
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

FOLD, PRINT, REPLACE = (
    ROOT / f"example-passes/{name}.wasm" for name in ("fold-batch-norm", "print-graph", "replace-input")
)
MISBEHAVING, DECLINING = (ROOT / f"tests/plugins/{name}.wasm" for name in ("misbehaving", "declining"))
ONES = {name: np.ones((3, 2), np.float32) for name in "ab"}


@pytest.fixture
def model(tc):
    graph = "net (float[3,2] a, float[3,2] b) => (float[3,2] y) { s = Add(a, b)  e = Exp(s)  y = Log(e) }"
    tc.write("ones.npz", ONES)
    return tc.write("m.onnx", model_from(graph))


def everywhere(value):
    return {"y": np.full((3, 2), value, np.float32)}


def test_replace_input_turns_two_into_six(tc, model):
    flags = ("--plugin", REPLACE, "--pass", "replace-input:value=5")
    assert_same_outputs(tc.run(model, ONES), everywhere(2))
    assert_same_outputs(tc.run(model, ONES, *flags), everywhere(6))

    (report,) = tc.json("optimize", model, "-o", "six.onnx", *flags)["passes"]
    assert (report["inputs_added"], report["check"]) == (["test_arg"], "changes-results")
    onnx.checker.check_model(tc.folder / "six.onnx", full_check=True)
    assert_same_outputs(tc.run("six.onnx", ONES), everywhere(6))
    assert_same_outputs(onnxruntime_outputs(tc.folder / "six.onnx", ONES), everywhere(6))
    assert_same_outputs(tc.run("six.onnx", ONES | {"test_arg": 8 * ONES["a"]}), everywhere(9))


def test_a_pass_that_changes_results_runs_only_when_named(tc, model):
    assert tc.json("optimize", model, "-o", "out.onnx", "--plugin", REPLACE)["left_out"] == ["replace-input"]
    assert onnx.load(tc.folder / "out.onnx") == onnx.load(tc.folder / model)


def test_the_graph_prints_in_topological_order(tc, model):
    backwards = onnx.load(tc.folder / model)
    backwards.graph.node.reverse()
    page = tc.ok("optimize", tc.write("backwards.onnx", backwards), "-o", "out.onnx", "--plugin", PRINT)
    assert page.index("s = Add(a, b)") < page.index("e = Exp(s)") < page.index("y = Log(e)")


def test_a_third_party_pass_is_checked(tc):
    graph = "net (float[N,2,5,5] x) => (float[N,3,3,3] y) { c = Conv(x, k)  y = BatchNormalization(c, g, b, m, v) }"
    model, feeds = model_from(graph, k=(3, 2, 3, 3), **dict.fromkeys("gbmv", (3,))), {"x": signed(2, 2, 5, 5)}
    (report,) = tc.json("optimize", tc.write("m.onnx", model), "-o", "out.onnx", "--plugin", FOLD)["passes"]
    assert report["check"] == "passed"
    assert operators(onnx.load(tc.folder / "out.onnx")) == ["Conv"]
    assert_same_outputs(onnxruntime_outputs(tc.folder / "out.onnx", feeds), onnxruntime_outputs(model, feeds))


def test_inspect_describes_a_plugin(tc):
    facts = tc.json("inspect", REPLACE)
    assert facts["sha256"] == hashlib.sha256(REPLACE.read_bytes()).hexdigest()
    assert [option["name"] for option in facts["manifest"]["passes"][0]["options"]] == ["value"]
    assert all(word in tc.ok("inspect", REPLACE) for word in ("replace-input", "value=<float>", "changes results"))


def test_a_misbehaving_pass_leaves_no_trace(tc, model):
    """tests/misbehaving has the other ways to misbehave."""
    for command in ("optimize", model, "-o", model), ("run", model, "--inputs", "ones.npz", "-o", "out.npz"):
        line = tc.refuses(*command, "--plugin", MISBEHAVING, "--pass", "panic")
        assert "misbehaving.wasm, pass panic: panicked: the sky is" in line and line.rstrip("\n").isprintable()


@pytest.mark.parametrize(
    ("name", "flags", "word"),
    [
        ("loop", ["--fuel", "1e6"], "1.0e6"),
        ("loop", ["--fuel", "1e18", "--timeout", "50ms"], "--timeout"),
        ("allocate", ["--max-memory", "40M"], "40.0 MiB"),
    ],
)
def test_limits_can_be_set(tc, model, name, flags, word):
    assert word in tc.refuses("optimize", model, "-o", "out.onnx", "--plugin", MISBEHAVING, "--pass", name, *flags)


def test_files_need_a_grant(tc):
    # The pass also negates the output, which zeros do not mind.
    model = tc.write("m.onnx", model_from("net (float[2] v) => (float[2] y) { y = Sub(v, v) }"))
    tc.write("tables/table.txt", "calibration")
    command = ("optimize", model, "-o", "out.onnx", "--plugin", MISBEHAVING, "--pass", "read-file")
    assert "--allow-read" in tc.refuses(*command)
    assert "calibration" in tc.ok(*command, "--allow-read", "tables")


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"\0asm\x01\0\0\0", "core"),
        (b"#!/bin/sh\n", "not a WebAssembly"),
        (FOLD.read_bytes()[:1000], "not a valid component"),
        (DECLINING.read_bytes(), "needs version 99"),
    ],
    ids=["core module", "text", "truncated", "declining"],
)
def test_a_file_that_is_no_usable_plugin_is_refused(tc, model, content, word):
    line = tc.refuses("optimize", model, "-o", "out.onnx", "--plugin", tc.write("p.wasm", content))
    assert "p.wasm" in line and word in line


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        ("replace-inptu", ["replace-inptu", "replace-input", "standard"]),
        ("replace-input:valeu=5", ["valeu", "value"]),
        ("replace-input:value=five", ["five", "float"]),
    ],
)
def test_unknown_passes_and_options_list_the_known_ones(tc, model, selection, words):
    line = tc.refuses("optimize", model, "-o", "out.onnx", "--plugin", REPLACE, "--pass", selection)
    assert all(word in line for word in words), line


def test_the_demo():
    done = subprocess.run([sys.executable, ROOT / "demo/demo.py", BINARY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("-1 BatchNormalization", "outputs are equal", "It was stopped"))


def test_the_check_tells_rounding_from_a_small_mistake(tc):
    graph = """net (int64[B,L] ids) => (float[B,L,64] y) {
        e = Gather(table, ids)  s = Add(e, bias)  q, k, z = DynamicQuantizeLinear(s)  y = DequantizeLinear(q, k, z) }"""
    name = tc.write("m.onnx", model_from(graph, table=(100, 64), bias=(64,)))
    command = ["optimize", name, "-o", "out.onnx", "--plugin", ROOT / "tests/plugins/mistaken.wasm", "--pass"]
    assert [entry["check"] for entry in tc.json(*command, "round-otherwise")["passes"]] == ["passed"]
    assert 'pass scale-sums: changes results without declaring it: value "s"' in tc.refuses(*command, "scale-sums")
