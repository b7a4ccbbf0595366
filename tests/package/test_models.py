"""Loading, optimising and saving models, and loading plugins."""

import hashlib
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from samples import EXAMPLES, MISBEHAVING, ROOT, log_exp_add, model

import tensorcell as tc


def padded():
    return tc.load(model("g (float[n] x) => (float[n] y) { a = Identity(x) b = Relu(a) y = Neg(b) }"))


def operators(model):
    return [node.op_type for node in onnx.load_from_string(model.to_bytes()).graph.node]


def test_the_import_needs_only_numpy():
    code = "import sys, numpy; before = set(sys.modules); import tensorcell; print(*set(sys.modules) - before)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT / "python", capture_output=True, text=True, check=True)
    assert {name.partition(".")[0] for name in done.stdout.split()} - sys.stdlib_module_names - {"numpy"} == {
        "tensorcell"
    }


def test_optimize_gives_a_new_model_and_a_report(tmp_path):
    before = padded()
    after = before.optimize(shapes={"x": [3]})
    assert (operators(before), operators(after)) == (["Identity", "Relu", "Neg"], ["Relu", "Neg"])
    assert (before.inputs[0].shape, after.outputs[0].shape, before.report) == (["n"], [3], None)
    (changed,) = (each for each in after.report.passes if each.changed)
    assert (changed.nodes_removed, changed.check) == ({"Identity": 1}, "standard")
    assert "Identity" in operators(before.optimize(skip=[changed.name]))
    after.save(tmp_path / "out.onnx")
    (y,) = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"x": np.array([-1, 0, 2], np.float32)})
    assert y.tolist() == [0, 0, -2]


@pytest.mark.parametrize("check", [True, {"x": np.array([-1, 2], np.float32)}])
def test_the_standard_passes_are_checked_on_request(check):
    assert {each.check for each in padded().optimize(check=check).report.passes if each.changed} == {"passed"}


def test_inputs_for_the_check_must_suit_the_model():
    with pytest.raises(tc.Error, match="must be f32"):
        padded().optimize(check={"x": np.zeros(2, np.int64)})


def test_a_pass_with_options():
    plugin = tc.load_plugin(EXAMPLES / "replace-input.wasm")
    assert list(plugin) == ["replace-input"] and plugin["replace-input"].kind == "pass"
    before = tc.load(log_exp_add())
    assert before.optimize(plugin).report.left_out == ["replace-input"]
    after = before.optimize(plugin["replace-input"], options={"value": np.float32(2.5)})
    zeros = np.zeros((3, 2), np.float32)
    np.testing.assert_allclose(tc.Session(after).run(None, {"a": zeros, "b": zeros})[0], 2.5, rtol=1e-6)
    with pytest.raises(tc.Error, match="unknown option `valeu`"):
        before.optimize(plugin["replace-input"], options={"valeu": 1})
    with pytest.raises(tc.Error, match="it offers replace-input"):
        plugin["other"]


def test_a_pinned_digest():
    digest = hashlib.sha256(MISBEHAVING.read_bytes()).hexdigest()
    assert tc.load_plugin(MISBEHAVING, sha256=digest).sha256 == digest
    with pytest.raises(tc.PluginError, match="not the pinned"):
        tc.load_plugin(MISBEHAVING, sha256="0" * 64)


@pytest.mark.parametrize(
    ("name", "limits", "message"),
    [
        ("loop", tc.Limits(fuel=1e7), r"out of fuel.*Limits\.fuel"),
        ("loop", tc.Limits(fuel=1e15, timeout=0.2), r"Limits\.timeout"),
        ("allocate", tc.Limits(memory=32 << 20), r"Limits\.memory"),
        ("panic", None, r"the sky is\\n\\u\{1b\}"),
        ("read-file", None, "allow_read="),
        ("change-results", None, "change-results"),
    ],
)
def test_a_failing_pass(name, limits, message):
    before = padded()
    with pytest.raises(tc.PluginError, match=message):
        before.optimize(tc.load_plugin(MISBEHAVING, limits=limits)[name])
    assert operators(before.optimize()) == ["Relu", "Neg"]


def test_a_granted_folder_and_the_log(tmp_path):
    (tmp_path / "table.txt").write_text("from the table")
    # The pass also negates the output, which leaves zeros as they are.
    zeros = tc.load(model("g (float[2] x) => (float[2] y) { y = Sub(x, x) }"))
    (report,) = zeros.optimize(tc.load_plugin(MISBEHAVING, allow_read=tmp_path)["read-file"]).report.passes
    assert (report.log, report.check) == (["from the table"], "passed")
    with pytest.raises(tc.PluginError) as stopped:
        padded().optimize(tc.load_plugin(MISBEHAVING, limits=tc.Limits(fuel=1e7))["flood-log"])
    assert stopped.value.log[0] == "and on it goes"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.load("absent.onnx"), "absent.onnx"),
        (lambda: tc.load(b"text"), "not an ONNX model"),
        (lambda: tc.load(3), "not int"),
        (lambda: tc.load_plugin("absent.wasm"), "absent.wasm"),
        (lambda: tc.load_plugin(b"text"), "not a WebAssembly file"),
        (lambda: tc.Limits(fuel=-1), "Limits.fuel"),
        (lambda: tc.Limits(timeout=float("nan")), "Limits.timeout"),
        (lambda: padded().optimize("absent"), "absent"),
        (lambda: padded().optimize(options={"size": 1}), "one named pass"),
        (lambda: padded().save("absent/out.onnx"), "absent"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tc.Error, match=message):
        call()
