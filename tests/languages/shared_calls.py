"""Tests that the C, C++, Python and JavaScript SDKs must all pass, through test plugins that offer the same passes."""

import re
import zipfile

import numpy as np
import pytest

import tensorcell
from driver import ROOT

QUERIED = """graph (x: f32[N,3], k: f32[1] = f32[1]{2}, c: bool[1], r: ragged(f32[4,?,3]), n: i64,
       t: tuple(i64, f32[2])) -> (y, s) {
  w = f32[3]{1, -2, 3}
  same = f32[3]{1, -2, 3}
  idle = f32[]{7}
  a = Add(x, w)
  b = Add(x, same)
  s = Shape(x)
  m = LeakyRelu<alpha=0.5>(a)
  y = If<then_branch=graph () -> (p) { p = Neg(m) }, else_branch=graph () -> (q) { q = Abs(b) }>(c)
}"""
NESTED = """opset 21, acme 1, unused 1
graph (x: f32[N], k: f32[] = f32[]{2}, c: bool[], spare: f32[]) -> (y) {
  one = f32[]{1}
  idle = Abs(spare)
  scale = Add(k, one)
  t = acme.Twice(x)
  u = If<then_branch=graph () -> (p) { p = Mul(t, scale) }, else_branch=graph () -> (q) { q = Neg(t) }>(c)
  y = Relu(u)
}
function acme.Twice graph (a) -> (b) { b = acme.Sum(a, a) }
function acme.Sum graph (a, b) -> (c) { c = Add(a, b) }"""
CHAIN = "graph (x: f32[2]) -> (y) { w = f32[]{2}  a = Relu(x)  b = Neg(a)  c = Mul(b, w)  y = Neg(c) }"


def log_of(model: tensorcell.Model) -> list[str]:
    return list(model.report.passes[0].log)


def text_of(model: tensorcell.Model, folder) -> str:
    model.save(folder / "saved.tcg")
    return (folder / "saved.tcg").read_text()


class SharedCalls:
    """A test module subclasses this, and provides the loaded test plugin as the fixture `plugin`."""

    failure = tensorcell.PluginError
    """What a call raises if the plugin fails."""

    def test_types_constants_and_subgraphs_are_read(self, plugin, load):
        log = log_of(load(QUERIED).optimize(plugin["query"]))
        assert log == [
            # After the flags: the element type, the rank, the levels and the number of parts.
            "f32[N,3] tensor composite 1 2 0 0",
            "f32[1] tensor composite default 1 1 0 0",
            "bool[1] tensor composite 9 1 0 0",
            "ragged(f32[4,?,3]) ragged tensor composite 1 3 1 0",
            "i64 pod 7 0 0 0",
            "tuple(i64, f32[2]) composite 0 0 0 2",
            "same repeats w, from -2 to 3",
            "idle is unused",
            "s holds N 3",
            "alpha is f32",
            "else runs Abs",
            "w",
        ], log

    def test_traits_and_costs_come_from_the_registry(self, plugin, load):
        text = "graph (x: f32[2,3], w: f32[3,5]) -> (y) { p = MatMul(x, w)  r = Relu(p)  y = acme.Unknown(r) }"
        matmul, relu, unknown = log_of(load(text).optimize(plugin["estimate"]))
        elements, operations = map(int, re.fullmatch(r"MatMul pure (\d+) (\d+)", matmul).groups())
        assert elements == 6 + 15 + 10 and operations >= 2 * 3 * 5, matmul
        assert relu.startswith("Relu pure element-wise 20 "), relu
        assert unknown == "acme.Unknown", unknown

    def test_functions_subgraphs_and_inputs_are_edited(self, plugin, load, tmp_path):
        model = load(NESTED).optimize(plugin["restructure"])
        assert log_of(model) == ["folded 1"], log_of(model)
        text = text_of(model, tmp_path)
        assert "(x: f32[2], c: bool[], bias: f32[2] = f32[2]{10, 20})" in text, text
        assert not re.search("acme|unused|If|Abs", text), text
        (y,) = tensorcell.Session(model).run(None, {"x": np.float32([-1, 2]), "c": np.array(False)})
        np.testing.assert_array_equal(y, [10, 32])

    def test_a_call_that_cannot_be_inlined_is_an_error(self, plugin, load):
        with pytest.raises(self.failure, match="calls itself"):
            load(NESTED.replace("Add(a, b)", "acme.Sum(a, b)")).optimize(plugin["restructure"])

    def test_a_part_of_the_model_is_extracted(self, plugin, load):
        (b,) = tensorcell.Session(load(CHAIN).optimize(plugin["cut"])).run(["b"], {"a": np.float32([-1, 2])})
        np.testing.assert_array_equal(b, [1, -2])
        with pytest.raises(self.failure, match='"a" has no known element type'):
            load("graph (x: f32[2]) -> (b) { a = acme.Unknown(x)  b = Neg(a) }").optimize(plugin["cut"])

    def test_inputs_get_other_types(self, plugin, load, tmp_path):
        model = load("graph (a: f32[2], b: f32[2]) -> (y) { y = Add(a, b) }").optimize(plugin["widen"])
        text = text_of(model, tmp_path)
        assert "(a: f64[2], b: f64[..])" in text, text

    def test_mxnet_variables_are_read_and_added(self, plugin, tmp_path):
        with zipfile.ZipFile(ROOT / "tests/mxnet_models/small.zip") as archive:
            archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith("classifier-")])
        model = tensorcell.load(tmp_path / "classifier-symbol.json").optimize(plugin["rename-variables"])
        assert "conv_weight kernel=(3, 3)" in log_of(model), log_of(model)
        model.save(tmp_path / "out-symbol.json")
        saved = (tmp_path / "out-0000.params").read_bytes()
        assert re.search(rb"aux:new_\w+_var", saved) and re.search(rb"arg:new_\w+_gamma", saved)

    def test_a_partitioner_accepts_some_groups(self, plugin, load, tmp_path):
        model = load(CHAIN).optimize(plugin["offload"])
        assert log_of(model)[:2] == ["2 from x to b", "1 from c to y"], log_of(model)
        text = text_of(model, tmp_path)
        assert "= com.example.npu.offload_0(x)" in text and "y = Neg(c)" in text, text
        assert "offload_1" in text_of(load(CHAIN).optimize(plugin["offload"], options={"least": 1}), tmp_path)
        assert "offload" not in text_of(
            load("graph (x: f32[2]) -> (y) { y = Abs(x) }").optimize(plugin["offload"]), tmp_path
        )
        with pytest.raises(self.failure, match="least is negative"):
            load(CHAIN).optimize(plugin["offload"], options={"least": -1})

    def test_edges_are_read_by_number(self, plugin):
        graph = tensorcell.Graph.from_edges([0, 1, 2], [1, 2, 0], 3)
        rows = tensorcell.Sampler(graph, plugin["ends"]).sample([0, 1, 2]).nodes.tolist()
        assert sorted(rows) == [[0, 1], [1, 2], [2, 0]], rows
