"""Interfaces, subgraphs, functions, reports and fallbacks in the C, C++ and JavaScript SDKs, with a plugin in each."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorcell
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed
from toolchains import LANGUAGES, build

X = signed(2, 3)
RELU = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
OTHER = "other (float[2,3] a, float[2,3] b) => (float[2,3] c) { d = Sub(a, b)  c = Mul(d, w) }"
WEIGHT = np.float32([2, -3, 5])


@pytest.fixture(scope="module", params=[language for language in LANGUAGES if language in ("c", "cpp", "js")])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def granted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("granted")
    onnx.save(model_from(OTHER, w=WEIGHT), folder / "other.onnx")
    np.savez(folder / "changes.npz", unused=X, w=WEIGHT)
    return folder


@pytest.fixture(scope="module")
def plugin(language, granted, tmp_path_factory):
    path = build(Path(__file__).parent / "editing" / language, tmp_path_factory.mktemp("editing"))
    return tensorcell.load_plugin(path, allow_read=granted)


@pytest.fixture
def optimize(plugin, tmp_path):
    """Runs a pass, or none, and returns the saved model, which the checker has accepted, and the report."""

    def optimize(model, name=None, **options):
        onnx.save(model, tmp_path / "before.onnx")
        loaded = tensorcell.load(tmp_path / "before.onnx")
        result = loaded.optimize(plugin[name], options=options) if name else loaded.optimize(plugins=[plugin])
        result.save(tmp_path / "after.onnx")
        onnx.checker.check_model(tmp_path / "after.onnx", full_check=True)
        return onnx.load(tmp_path / "after.onnx"), result.report

    return optimize


def declared(values):
    return [onnx.helper.printable_value_info(value) for value in values]


def test_inputs_and_outputs_are_added_replaced_and_reordered(optimize):
    model = model_from("g (float[N,3] x, float[3] b, float spare) => (float[N,3] y) { y = Add(x, b) }")
    saved, _ = optimize(model, "wrap")
    inputs = ["%scale[FLOAT, 1]", "%b[FLOAT, 3]", "%x[UINT8, Bx3]", "%shift[FLOAT, 3]"]
    assert declared(saved.graph.input) == inputs
    assert declared(saved.graph.output)[0] == "%scores[FLOAT, Bx3]"
    x = np.uint8([[0, 100, 255], [7, 8, 9]])
    logits = (x.astype(np.float32) / 255 + X[0]) * 2 + X[1]
    scores = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    got = onnxruntime_outputs(saved, {"scale": np.float32([2]), "b": X[0], "x": x, "shift": X[1]})
    assert_same_outputs(got, {"scores": scores, "again": scores, "bias": X[0], "negated": -scores, "y": logits})


def test_names_metadata_and_descriptions_are_read_and_set(optimize):
    model = model_from("g (float[2,3] x) => (float[2,3] y) { t = Relu(x)  y = Neg(t) }")
    onnx.helper.set_model_props(model, {"author": "Ann", "draft": "yes"})
    for part in (model, model.graph, model.graph.node[0], model.graph.input[0]):
        part.doc_string = type(part).__name__
    saved, report = optimize(model, "annotate")
    assert list(report.passes[0].log) == ["author=Ann", "draft=yes", "ModelProto|GraphProto|NodeProto|ValueInfoProto"]
    assert {entry.key: entry.value for entry in saved.metadata_props} == {"author": "Zoë", "copied": "Ann"}
    node = saved.graph.node[0]
    assert (node.name, node.output) == ("first", ["hidden"])
    descriptions = [part.doc_string for part in (saved, saved.graph, node, saved.graph.output[0])]
    assert descriptions == ["new model", "new graph", "new node", "new value"]
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X}), {"y": -X.clip(min=0)})


def test_a_loop_is_built_with_branches_that_read_the_graphs_around_them(optimize):
    saved, _ = optimize(model_from(RELU), "repeat")
    assert operators(saved) == ["Relu", "Loop"]
    y = X.clip(min=0)
    for rounds, last in [(0, y), (1, y * X), (4, y * X + 3 * X)]:
        assert_same_outputs(onnxruntime_outputs(saved, {"x": X, "rounds": np.array(rounds)}), {"last": last})


def test_a_function_is_defined_with_parameters_and_a_default(optimize):
    saved, _ = optimize(model_from(RELU), "outline")
    assert operators(saved) == ["Block", "Block"] and [function.name for function in saved.functions] == ["Block"]
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X}), {"y": 4 * np.where(X < 0, 0.25 * 3 * X, X)})


def test_the_body_of_a_function_is_rewritten_with_its_references(optimize):
    model = model_from(
        """g (float[2,3] x) => (float[2,3] y) { y = acme.Soft<slope = 0.5>(x) }
        <domain: "acme", opset_import: ["": 17]> Soft<slope>(a) => (b) { b = Elu<alpha: float = @slope>(a) }"""
    )
    saved, report = optimize(model, "rewrite-bodies")
    assert list(report.passes[0].log) == ["no function", "acme.Soft", "alpha is slope, a float"]
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X}), {"y": np.where(X < 0, X / 2, X)})


def test_another_model_is_copied_with_inputs_by_place_and_by_name(optimize):
    saved, _ = optimize(model_from(RELU), "surround")
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X}), {"y": ((X - X.clip(min=0)) * WEIGHT - X) * WEIGHT})
    with pytest.raises(tensorcell.PluginError, match="the graph has no input `typo`"):
        optimize(model_from(RELU), "surround", second="typo")


def test_arrays_from_a_file_are_merged_into_weights(optimize):
    model = model_from("g (float[2,3] x) => (float[2,3] y) { t = Mul(x, w)  y = Add(t, b) }", w=X[0], b=X[1])
    saved, _ = optimize(model, "merge")
    assert operators(saved) == ["Mul", "Add"]
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X}), {"y": X * (X[0] + WEIGHT) + X[1]})


@pytest.mark.parametrize(("name", "path"), [("surround", "absent.onnx"), ("merge", "absent.npz")])
def test_a_missing_file_is_an_error_of_the_language(optimize, name, path):
    with pytest.raises(tensorcell.PluginError, match=f"failed: .*{path}"):
        optimize(model_from(RELU), name, path=path)


def test_a_report_has_totals_and_tables_and_leaves_the_model_alone(optimize):
    model = model_from("g (float[2,3] x) => (float[2,3] y) { t = Elu<alpha = 0.5>(x)  y = Add(t, x) }")
    saved, report = optimize(model, "count")
    assert operators(saved) == ["Elu", "Add"]
    assert report.passes[0].totals == {"large": 10**10, "half": 1.0, "op": "Add"}
    assert report.passes[0].tables == {
        "nodes": [
            {"op": "Elu", "change": -1, "alpha": 0.5, "last": False},
            {"op": "Add", "change": -2, "alpha": None, "last": True},
        ],
        "none": [],
    }


def test_a_pass_converts_between_versions(optimize):
    text = """g (float[1,2,3] x) => (float[2,3] y) { n = acme.Flip(x)  y = Squeeze<axes = [0]>(n) }
        <domain: "acme", opset_import: ["": 12]> Flip(a) => (b) { b = Neg(a) }"""
    saved, report = optimize(model_from(text, opset=12), "upgrade")
    newest, versions, defaults, body, reason = report.passes[0].log
    newest, others = newest.split()
    assert 21 <= int(newest) <= onnx.defs.onnx_opset_version() and others == "only"
    revised = {onnx.defs.get_schema("Squeeze", opset).since_version for opset in range(1, int(newest) + 1)}
    assert versions == "".join(f"{version};" for version in sorted(revised))
    assert (defaults, body) == ("1 then -1", "acme.Flip") and "axes" in reason
    assert saved.opset_import[0].version == 13
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X[None]}), {"y": -X})


def test_a_pass_gets_the_opset_that_it_declares(optimize):
    text = "g (float[1,2,3] x) => (float[2,3] y) { y = Squeeze<axes = [0]>(x) }"
    saved, _ = optimize(model_from(text, opset=11), "flatten")
    assert saved.opset_import[0].version == 13
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X[None]}), {"y": X, "flat": X})


def with_operators(outputs, nodes):
    model = model_from(f"g (float[2,3] x) => ({', '.join(f'float[2,3] {name}' for name in outputs)}) {{ {nodes} }}")
    model.opset_import[1].domain = "com.acme"
    return model


def test_fallbacks_run_without_the_plugin(optimize):
    nodes = "a, b = com.acme.Spread<factor = 2.5>(x)  c = com.acme.Spread(b)  d = com.acme.Partial(a)"
    saved, _ = optimize(with_operators("abcd", nodes))
    assert_same_outputs(onnxruntime_outputs(saved, {"x": X}), {"a": 2.5 * X, "b": -X, "c": -X, "d": 2.5 * X})


def test_a_fallback_must_give_every_output(optimize):
    with pytest.raises(tensorcell.Error, match="the fallback gives no result for output 1"):
        optimize(with_operators("ab", "a, b = com.acme.Partial(x)"))
