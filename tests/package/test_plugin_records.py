"""What a saved model says about the plugins that its operators come from."""

import hashlib
import warnings

import numpy as np
import onnx
import pytest
from samples import EXAMPLES, MISBEHAVING

import tensorcell as tc
from tensorcell_sdk import graph_pass, load_model, operator

GELU = EXAMPLES / "gelu.wasm"
OPERATORS = MISBEHAVING.with_name("test-operators.wasm")
JOIN = """opset 21, test 2 metadata author = "Ada"
    graph (a: f32[2]) -> (y: f32[4], n: f32[2]) { y = test.Join(a, a)  n = Neg(a) }"""
KEY = "tensorcell.operator.test.Join"
FEEDS = {"a": np.float32([1, 2])}


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def metadata(model):
    return {entry.key: entry.value for entry in onnx.load_from_string(model.to_bytes()).metadata_props}


@pytest.fixture
def saved(load):
    return load(JOIN).optimize(plugins=[OPERATORS])


def test_only_the_plugins_whose_operators_occur_are_recorded(load):
    plugin = tc.load_plugin(OPERATORS)
    model = load(JOIN).optimize("standard", plugins=[GELU, plugin])
    assert model.plugins == [tc.PluginRecord("test.Join", plugin.name, plugin.version, digest(OPERATORS), False)]
    record = f"plugin={plugin.name} sha256={digest(OPERATORS)} version={plugin.version}"
    assert metadata(model) == {"author": "Ada", KEY: record}
    assert load(JOIN).optimize().plugins == []


@pytest.mark.parametrize("name", ["m.onnx", "m.tcg"])
def test_a_record_outlives_saving_without_the_plugin(saved, tmp_path, name):
    saved.save(tmp_path / name)
    again = tc.load(tmp_path / name).optimize()
    assert again.plugins == saved.plugins != []
    assert metadata(again.optimize(plugins=[OPERATORS])) == metadata(saved)


@pytest.mark.parametrize("plugins", [[], [OPERATORS]])
def test_a_record_goes_with_the_last_node(saved, plugins):
    assert metadata(saved.optimize("extract", options={"outputs": "n"}, plugins=plugins)) == {"author": "Ada"}


def test_a_record_comes_along_with_a_joined_model(saved, load, tmp_path, monkeypatch):
    @graph_pass(changes_results=True)
    def append(graph):
        graph.outputs = {"joined": load_model("other.onnx").copy(graph.outputs[0])[0]}

    saved.save(tmp_path / "other.onnx")
    monkeypatch.chdir(tmp_path)
    assert load("graph (x: f32[2]) -> (t: f32[2]) { t = Relu(x) }").optimize(append).plugins == saved.plugins


def test_a_function_of_the_model_needs_no_plugin(load):
    model = load(JOIN + " function test.Join graph (a, b) -> (y) { y = Concat<axis=0>(a, b) }")
    assert model.optimize(plugins=[OPERATORS]).plugins == []


def test_a_model_from_variables_is_recorded_once_a_pass_brings_in_an_operator():
    model = tc.Model(tc.ops.gelu(tc.var("x", "f32[N]"), approximate="tanh"))
    assert model.plugins == []
    (record,) = model.optimize(tc.load_plugin(GELU)).plugins
    assert (record.operator, record.name, record.sha256) == ("com.example.Gelu", "gelu", digest(GELU))


def test_the_error_for_a_missing_operator_quotes_the_record(saved):
    (record,) = saved.plugins
    with pytest.raises(tc.UnsupportedError) as caught:
        tc.Session(saved)
    quoted = f"test.Join (from plugin {record.name} {record.version}, sha256:{record.sha256}; load it with plugins=)"
    assert quoted in str(caught.value)


def test_another_build_of_the_plugin_runs_with_a_warning(saved):
    with warnings.catch_warnings(action="error"):
        tc.Session(saved, plugins=[OPERATORS])
    older = tc.load(with_record(saved, f"plugin=old sha256={'0' * 64} version=0.9"))
    expected = f"now comes from plugin .*{digest(OPERATORS)}; the model was saved with plugin old 0.9, sha256:0000"
    with pytest.warns(UserWarning, match=expected):
        assert tc.Session(older, plugins=[OPERATORS]).run(["y"], FEEDS)[0].tolist() == [1, 2, 1, 2]
    with pytest.warns(UserWarning, match=expected):
        updated = older.optimize(plugins=[OPERATORS])
    assert updated.plugins == saved.plugins and len(updated.report.warnings) == 1


def with_record(model, value):
    proto = onnx.load_from_string(model.to_bytes())
    onnx.helper.set_model_props(proto, {KEY: value})
    return proto


def test_a_python_function_has_a_name_and_no_digest(load):
    @operator("acme.Twice")
    def twice(x):
        return x * 2

    model = load("graph (a: f32[2]) -> (y) { y = acme.Twice(a) }").optimize(plugins=[twice])
    assert model.plugins == [tc.PluginRecord("acme.Twice", "twice", "", None, False)]
    with pytest.raises(tc.UnsupportedError, match=r"acme\.Twice \(from the Python function twice; load it with"):
        tc.Session(model)
    with warnings.catch_warnings(action="error"):
        assert tc.Session(model, plugins=[twice]).run(None, FEEDS)[0].tolist() == [2, 4]


def test_a_record_is_escaped_and_loads_nothing(saved, monkeypatch):
    monkeypatch.chdir(OPERATORS.parent)
    value = f"plugin={OPERATORS.name} sha256={digest(OPERATORS)} version=1\x1b[2J\n\u202e" + "9" * 10_000
    with pytest.raises(tc.UnsupportedError, match=OPERATORS.name) as caught:
        tc.Session(with_record(saved, value))
    assert str(caught.value).isprintable() and len(str(caught.value)) < 400


@pytest.mark.parametrize(
    "value", ["", "plugin=", "plugin=a sha256=12", "plugin=a fallbacks=Other", "plugin=" + "a" * 65]
)
def test_a_malformed_record_is_plain_metadata(saved, value):
    model = tc.load(with_record(saved, value))
    assert model.plugins == [] and metadata(model.optimize()) == {KEY: value}
    assert model.optimize(plugins=[OPERATORS]).plugins == saved.plugins
