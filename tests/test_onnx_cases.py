"""ONNX's own node test cases: each survives a load and save, and either runs right or is refused by name."""

import copy
import json
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from driver import Tensorcell
from oracle import onnxruntime_outputs

# Raise this as operators are added, so that none is lost unnoticed.
PASSING_AT_LEAST = 1431

# Cases whose stored outputs we do not aim for. Another judge gives the outputs, and they do not count.
DISPUTED = {
    # Spelled out, log(1 + tiny) is 0, in ONNX's own evaluator too. The stored outputs are the single operator's.
    r"test_logsoftmax_small_log_probability_.*_expanded": lambda model, feeds: {
        "y": ReferenceEvaluator(model).run(None, feeds)[0]
    },
    # It counts as padding what `ceil_mode` adds beyond `pads`. We side with onnxruntime, which does not.
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": onnxruntime_outputs,
    # Rounded to float16 at each step, the stored outputs are 0.9e-3 from the exact ones, and ours 0.7e-3.
    r"test_attention_4d_causal_fp16_expanded": onnxruntime_outputs,
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):  # the cases overflow and divide by zero on purpose
        return collect_testcases()


def verdicts(judge, cases, folder):
    def one(case):
        try:
            return judge(Tensorcell(folder / case.name), case)
        except AssertionError as error:
            return "wrong: " + " ".join(str(error).split())[:300]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = dict(zip((case.name for case in cases), pool.map(one, cases), strict=True))
    wrong = [f"{name} {verdict}" for name, verdict in found.items() if verdict.startswith("wrong")]
    assert not wrong, "\n".join([f"{len(wrong)} cases", *wrong])
    return list(found.values())


def round_trip(tc, case):
    assert tc.optimize(case.model, "--skip", "standard") == case.model, "changed"
    return "passed"


def as_array(value):
    """The value as NumPy stores it in a file, or None for sequences, optionals and the types that NumPy lacks."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    if value.dtype == object:
        return value.astype(str)
    return np.asarray(value) if value.dtype.type.__module__ == "numpy" else None


def run_random(tc, case):
    """Draws many times for each probability, and compares the frequencies with those of ONNX's own evaluator."""
    model, draws = copy.deepcopy(case.model), 40_000
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        value.type.tensor_type.ClearField("shape")
    feeds = {"x": np.tile(case.data_sets[0][0][0], (draws, 1))}
    got, (want,) = tc.run(tc.write("model.onnx", model), feeds)["y"], ReferenceEvaluator(model).run(None, feeds)
    assert set(np.unique(got)) == {0, 1}
    six_sigma = 6 * np.sqrt(2 * 0.25 / draws)
    np.testing.assert_allclose(got.mean(axis=0), want.mean(axis=0), rtol=0, atol=six_sigma, strict=True)
    return "passed"


def run(tc, case):
    if case.name.startswith("test_bernoulli"):
        return run_random(tc, case)
    graph = case.model.graph
    judge = next((judge for pattern, judge in DISPUTED.items() if re.match(pattern, case.name)), None)
    for inputs, outputs in case.data_sets:
        feeds = {value.name: as_array(array) for value, array in zip(graph.input, inputs, strict=False)}
        want = {value.name: as_array(array) for value, array in zip(graph.output, outputs, strict=True)}
        if any(array is None for array in [*feeds.values(), *want.values()]):
            return "no .npz holds its values"
        model, arrays = tc.write("model.onnx", case.model), tc.write("in.npz", feeds)
        done = tc("run", model, "--inputs", arrays, "-o", "out.npz", "--json")
        if done.returncode:
            assert done.returncode == 1, done.stderr
            assert json.loads(done.stdout)["error"]["kind"] == "unsupported", done.stderr
            assert any(node.op_type in done.stderr for node in graph.node), done.stderr
            return "refused"
        got = tc.arrays("out.npz")
        for name, array in (judge(case.model, feeds) if judge else want).items():
            if array.dtype.kind in "fc":
                np.testing.assert_allclose(got[name], array, rtol=case.rtol, atol=case.atol, strict=True)
            else:
                np.testing.assert_array_equal(got[name], array, strict=array.dtype.kind != "U")
    return "disputed" if judge else "passed"


def test_every_model_survives_load_and_save(cases, tmp_path):
    assert verdicts(round_trip, cases, tmp_path).count("passed") == len(cases)


def test_every_case_passes_or_is_refused_by_name(cases, tmp_path):
    passed = verdicts(run, cases, tmp_path).count("passed")
    print(f"{passed} of {len(cases)} cases pass")
    assert passed >= PASSING_AT_LEAST


def converts_to_float16(tc, case):
    model, ((inputs, _), *_) = case.model, case.data_sets
    feeds = {value.name: as_array(array) for value, array in zip(model.graph.input, inputs, strict=False)}
    if not any(getattr(array, "dtype", None) == np.float32 for array in feeds.values()):
        return "no floats"
    try:
        onnx.checker.check_model(model, full_check=True)
        want = onnxruntime_outputs(model, feeds)
    except Exception:  # the checker and onnxruntime share no error type
        return "no judge"
    done = tc("optimize", tc.write("before.onnx", model), "-o", "after.onnx", "--pass", "to-float16")
    if done.returncode:
        assert "needs opset 7" in done.stderr, done.stderr
        return "too old"
    try:
        onnx.checker.check_model(tc.folder / "after.onnx", full_check=True)
        assert list(onnxruntime_outputs(tc.folder / "after.onnx", feeds)) == list(want)
    except Exception as error:
        raise AssertionError(error) from error
    return "passed"


def test_float16_leaves_every_case_valid(cases, tmp_path):
    assert verdicts(converts_to_float16, cases, tmp_path).count("passed") >= 500
