"""What the numeric check lets through, as the command and the package report it."""

import numpy as np
import onnx
import pytest

import tensorcell
from driver import ROOT
from oracle import model_from, operators

PLUGIN = ROOT / "tests/plugins/mistaken.wasm"
PLAIN = "net (float[N,4] x) => (float[N,4] y) { r = Relu(x)  s = Add(r, x)  y = Tanh(s) }"
AFTER_A_VENDOR = (
    "net (float[N,4] x) => (float[N,4] y) <float[N,4] r> { r = acme.Secret(x)  s = Add(r, x)  y = Tanh(s) }"
)


def command(tc, graph, name, *flags):
    return (
        "optimize",
        tc.write("m.onnx", model_from(graph)),
        "-o",
        "out.onnx",
        "--plugin",
        PLUGIN,
        "--pass",
        name,
        *flags,
    )


@pytest.mark.parametrize("graph", [PLAIN, AFTER_A_VENDOR])
def test_a_mistake_is_named_where_it_starts(tc, graph):
    assert "checked: same results" in tc.ok(*command(tc, graph, "round-otherwise"))
    for flags in ([], ["--allow-unchecked"]):
        line = tc.refuses(*command(tc, graph, "scale-sums", *flags))
        assert (
            'pass scale-sums: changes results without declaring it: value "s", from a node of Add, has a largest'
            in line
        )


def test_what_cannot_be_checked_is_kept_only_on_request(tc):
    line = tc.refuses(*command(tc, PLAIN, "use-vendor"))
    assert "pass use-vendor" in line and "acme.Relu" in line and "--allow-unchecked" in line
    (entry,) = tc.json(*command(tc, PLAIN, "use-vendor", "--allow-unchecked"))["passes"]
    assert entry["check"] == "impossible" and "acme.Relu" in entry["check_reason"]


def test_allowing_that_hides_no_mistake_elsewhere(tc):
    assert "changes results" in tc.refuses(*command(tc, PLAIN, "use-vendor-and-scale", "--allow-unchecked"))


def test_the_package_has_the_same_rule():
    model, plugin = tensorcell.load(model_from(PLAIN)), tensorcell.load_plugin(PLUGIN)
    with pytest.raises(tensorcell.PluginError, match="allow_unchecked=True"):
        model.optimize(plugin["use-vendor"])
    kept = model.optimize(plugin["use-vendor"], allow_unchecked=True)
    assert kept.report.passes[0].check == "impossible"
    assert [node.domain for node in onnx.load_from_string(kept.to_bytes()).graph.node] == ["acme", "", ""]
    assert operators(onnx.load_from_string(model.to_bytes())) == ["Relu", "Add", "Tanh"]


def test_an_approximation_runs_only_when_named_and_keeps_to_its_tolerance(tc):
    assert "within its tolerance of 0.01" in tc.ok(*command(tc, PLAIN, "approximate"))
    assert "by more than its tolerance of 0.01" in tc.refuses(*command(tc, PLAIN, "approximate-badly"))
    unchanged = tc.write("tanh.onnx", model_from("net (float[4] x) => (float[4] y) { y = Tanh(x) }"))
    report = tc.json("optimize", unchanged, "-o", "out.onnx", "--plugin", PLUGIN)
    assert report["left_out"] == ["approximate", "approximate-badly"]
    assert "approximates, within 0.01" in tc.ok("inspect", PLUGIN)


def test_a_pass_reads_the_ranges_on_the_given_inputs(tc):
    graph = "net (float[N] x) => (float[N] y, float[N] z) { y = Neg(x)  z = OTHER(x) }"
    given = "--inputs", tc.write("in.npz", {"x": np.float32([-2, 0.5, 7, -np.inf])})
    for other, expected in [
        ("Abs", "true [Some((-7.0, 2.0)), Some((0.5, 7.0))]"),
        ("acme.Secret", "false [Some((-7.0, 2.0)), None]"),
    ]:
        (entry,) = tc.json(*command(tc, graph.replace("OTHER", other), "print-ranges", *given))["passes"]
        assert entry["log"] == [expected]
