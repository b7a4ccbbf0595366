"""ONNX's own node test cases: each runs right or is refused by name, and survives a load and save.

`-k PATTERN` picks cases. `TENSORCELL_BLESS=1` rewrites the list of refused ones, for those that ran.
"""

import copy
import os
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import tensorcell as tc
from oracle import onnxruntime_outputs

with warnings.catch_warnings(action="ignore"):  # the cases overflow and divide by zero on purpose
    CASES = collect_testcases()

REFUSED = Path(__file__).with_name("refused_onnx_cases.txt")

# Cases whose stored outputs we do not aim for. Another oracle gives the outputs, and they do not count.
DISPUTED = {
    # Where the exact result is 0, the stored one is float32's rounding error, 1.9e-7, and `atol` is 1e-7.
    r"test_dft_inverse": lambda _, feeds: {
        "y": np.fft.ifft(feeds["x"].astype(float).view(complex), axis=1).view(float).astype(np.float32)
    },
    # Decomposed, log(1 + tiny) is 0, in ONNX's own evaluator too. The stored outputs are the single operator's.
    r"test_logsoftmax_small_log_probability_.*_expanded": lambda model, feeds: {
        "y": ReferenceEvaluator(model).run(None, feeds)[0]
    },
    # It counts as padding what `ceil_mode` adds beyond `pads`. We side with onnxruntime, which does not.
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": onnxruntime_outputs,
    # Rounded to float16 at each step, the stored outputs are 0.9e-3 from the exact ones, and ours 0.7e-3.
    r"test_attention_4d_causal_fp16_expanded": onnxruntime_outputs,
}


@pytest.fixture(scope="module")
def refused():
    names = set(REFUSED.read_text().split())
    yield names
    if os.environ.get("TENSORCELL_BLESS"):
        REFUSED.write_text("".join(f"{name}\n" for name in sorted(names & {case.name for case in CASES})))


def named(ports, values):
    def plain(value):
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return onnx.numpy_helper.to_array(value)
        return value if value is None else np.asarray(value)

    return {port.name: plain(value) for port, value in zip(ports, values, strict=False)}


def assert_matches(got, want, case):
    """As strict as the suite's own comparison, and exact for integers."""
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert isinstance(got, list)
        for got_item, want_item in zip(got, want, strict=True):
            assert_matches(got_item, want_item, case)
    elif want.dtype.kind in "OU":
        np.testing.assert_array_equal(got, want.astype(object), strict=True)
    elif "float" in want.dtype.name or want.dtype.kind == "c":
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
        wide = complex if want.dtype.kind == "c" else float
        np.testing.assert_allclose(got.astype(wide), want.astype(wide), rtol=rtol, atol=case.atol)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def check_bernoulli(case):
    """Draws many times for each probability, and compares the frequencies with those of ONNX's own evaluator."""
    model, draws = copy.deepcopy(case.model), 40_000
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        value.type.tensor_type.ClearField("shape")
    feeds = {"x": np.tile(case.data_sets[0][0][0], (draws, 1))}
    (got,), (want,) = tc.backend.run_model(model, feeds), ReferenceEvaluator(model).run(None, feeds)
    assert set(np.unique(got)) == {0, 1}
    six_sigma = 6 * np.sqrt(2 * 0.25 / draws)
    np.testing.assert_allclose(got.mean(axis=0), want.mean(axis=0), rtol=0, atol=six_sigma, strict=True)


def check_dropout(case):
    """Draws many times, and checks how often each element is kept and how it is scaled."""
    graph, draws = case.model.graph, 4_000
    prepared, feeds = tc.backend.prepare(case.model), named(graph.input, case.data_sets[0][0])
    runs, keep = [prepared.run(feeds) for _ in range(draws)], 1 - feeds["r"]
    masks = np.array([run[1] if len(run) > 1 else run[0] != 0 for run in runs])
    np.testing.assert_allclose([run[0] for run in runs], masks * feeds["x"] / keep, rtol=case.rtol)
    np.testing.assert_allclose(masks.mean(axis=0), keep, rtol=0, atol=6 * np.sqrt(keep * (1 - keep) / draws))


def check(case):
    if case.name.startswith("test_training_dropout"):
        return check_dropout(case)
    if case.name.startswith("test_bernoulli"):
        return check_bernoulli(case)
    graph, prepared = case.model.graph, tc.backend.prepare(case.model)
    oracle = next((oracle for pattern, oracle in DISPUTED.items() if re.match(pattern, case.name)), None)
    for inputs, outputs in case.data_sets:
        feeds = named(graph.input, inputs)
        want = oracle(case.model, feeds) if oracle else named(graph.output, outputs)
        for got, expected in zip(prepared.run(feeds), want.values(), strict=True):
            assert_matches(got, expected, case)


def operators_within(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_within(attribute.g)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, refused):
    refusal = None
    try:
        check(case)
    except tc.UnsupportedError as error:
        refusal = str(error)
        assert any(re.search(rf"\b{name}\b", refusal) for name in operators_within(case.model.graph)), refusal
    if os.environ.get("TENSORCELL_BLESS"):
        (refused.add if refusal else refused.discard)(case.name)
    if refusal:
        assert case.name in refused, refusal
        pytest.skip(refusal)
    assert case.name not in refused, f"it passes now; take it out of {REFUSED.name}"


def test_enough_cases_count(refused):
    counted = [case for case in CASES if not any(re.match(pattern, case.name) for pattern in DISPUTED)]
    assert sum(case.name not in refused for case in counted) >= 2000


def test_every_model_survives_load_and_save():
    saved = {case.name: onnx.load_from_string(tc.load(case.model).to_bytes()) for case in CASES}
    assert [case.name for case in CASES if saved[case.name] != case.model] == []


def converts_to_float16(case):
    model, ((inputs, _), *_) = case.model, case.data_sets
    feeds = named(model.graph.input, inputs)
    if not any(getattr(array, "dtype", None) == np.float32 for array in feeds.values()):
        return False
    try:
        onnx.checker.check_model(model, full_check=True)
        want = onnxruntime_outputs(model, feeds)
    except Exception:  # the checker and onnxruntime share no error type
        return False
    try:
        after = onnx.load_from_string(tc.load(model).optimize("to-float16", allow_unchecked=True).to_bytes())
    except tc.Error as error:
        assert "needs opset 7" in str(error), case.name
        return False
    try:
        onnx.checker.check_model(after, full_check=True)
        assert list(onnxruntime_outputs(after, feeds)) == list(want)
    except Exception as error:
        raise AssertionError(case.name) from error
    return True


# Its sizes are an input, and the search for samples tries vast ones. That takes minutes in a debug build.
SLOW_TO_MEASURE = "test_affine_grid_2d_align_corners_expanded"


def test_float16_leaves_every_model_valid():
    assert sum(converts_to_float16(case) for case in CASES if case.name != SLOW_TO_MEASURE) >= 500


@pytest.mark.large
def test_float16_leaves_a_model_valid_that_is_slow_to_measure():
    assert converts_to_float16(next(case for case in CASES if case.name == SLOW_TO_MEASURE))


def as_call(case):
    """The operator and keywords for a case of one node, if its opset defines that as the newest does."""
    (node, *others), versions = case.model.graph.node, {each.domain: each.version for each in case.model.opset_import}
    lowercase = node.op_type.lower()
    operator = next((each for name, each in vars(tc.ops).items() if name.replace("_", "") == lowercase), None)
    if others or not operator or node.domain or any(each.type == each.GRAPH for each in node.attribute):
        return None
    if onnx.defs.get_schema(node.op_type).since_version > versions[""] or "" in node.output:
        return None
    parameters = operator._parameters
    keywords = {"outputs": len(node.output)} if parameters and parameters[-1].name == "outputs" else {}
    for each in node.attribute:
        value = onnx.helper.get_attribute_value(each)
        value = onnx.numpy_helper.to_array(value) if each.type == each.TENSOR else value
        value = value.decode() if each.type == each.STRING else value
        value = [item.decode() for item in value] if each.type == each.STRINGS else value
        keywords[next(it.name for it in parameters if it.schema_name == each.name)] = value
    if "type" in keywords or node.op_type.startswith(("Optional", "Random", "Bernoulli", "Dropout")):
        return None

    def call(values):
        inputs = [values.get(name) for name in node.input]
        results = operator(*([inputs] if parameters[0].role == "inputs" else inputs), **keywords)
        return list(results) if isinstance(results, tuple) else [results]

    return call


RUNNING = {case.name for case in CASES} - set(REFUSED.read_text().split())


@pytest.mark.parametrize("case", [it for it in CASES if it.name in RUNNING and as_call(it)], ids=lambda case: case.name)
def test_ops_compute_and_build_what_a_session_does(case):
    call, feeds = as_call(case), named(case.model.graph.input, case.data_sets[0][0])
    model = tc.load(case.model)
    wanted, tried = tc.Session(model).run(None, feeds), [call(feeds)]
    if feeds:
        built = tc.Model(call({port.name: tc.var(port.name, port.value_type) for port in model.inputs}))
        tried.append(tc.Session(built).run(None, feeds))
    for results in tried:
        for got, want in zip(results, wanted, strict=True):
            assert_matches(got, want, case)
