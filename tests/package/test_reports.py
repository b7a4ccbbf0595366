"""The reports that passes return, in Python and in the command."""

import collections
import dataclasses
import pickle

import numpy as np
import pytest

import tensorcell
import tensorcell_sdk as sdk
from driver import ROOT

MODEL = "graph (a: f32[2]) -> (y) { n = Neg(a) @first  m = Neg(n) @second  y = Relu(m) @third }"
BRANCHES = """graph (c: bool[1], x: f32[2]) -> (y) {
  y = If<then_branch = graph () -> (a) { a = Neg(x) }, else_branch = graph () -> (b) { t = Abs(x)  b = Neg(t) }>(c) }"""
NET = ROOT / "demo/net.tcg"


def test_a_list_of_dicts_is_a_table(load):
    def sizes(graph):
        return [{"node": node, "size": 10 ** (3 * index), "share": 1 / (index + 3)} for index, node in enumerate(graph)]

    report = load(MODEL).analyze(sizes)
    assert report.tables["rows"][1] == {"node": "second", "size": 1000, "share": 0.25}
    assert str(report).splitlines() == [
        "Report of sizes:",
        "",
        "node         size   share",
        "first           1  0.3333",
        "second      1,000  0.2500",
        "third   1,000,000  0.2000",
    ]
    assert pickle.loads(pickle.dumps(report)) == report


def test_a_dict_has_totals_and_tables_of_whatever_python_computes(load):
    @dataclasses.dataclass
    class Finding:
        kind: object
        shape: object

    def survey(graph):
        return {
            "count": np.int64(3),
            "mean": sdk.arrays.mean(sdk.arrays.asarray([1.0, 2.0])),
            "fine": np.True_,
            "huge": 2**70,
            "unknown": None,
            "operators": collections.Counter(node.operator for node in graph),
            "findings": (Finding(value.element_type, np.int64([2, 3])) for value in graph.inputs),
            "ragged": [{"a": 1}, None, {"b": 2}],
            "names": [node.name for node in graph][:1],
            "nothing": [],
        }

    report = load(MODEL).analyze(survey)
    assert report.totals == {"count": 3, "mean": 1.5, "fine": True, "huge": 2.0**70, "unknown": None}
    assert [type(value) for value in report.totals.values()] == [int, float, bool, float, type(None)]
    assert report.tables == {
        "operators": [{"name": "Neg", "value": 2}, {"name": "Relu", "value": 1}],
        "findings": [{"kind": "F32", "shape": "[2, 3]"}],
        "ragged": [{"a": 1, "b": None}, {"a": None, "b": 2}],
        "names": [{"value": "first"}],
        "nothing": [],
    }


def test_the_calls_for_all_graphs_add_to_one_report(load):
    def count(graph):
        sdk.report_row("graphs", main=graph.is_main)
        sdk.report_total("large", 2**62)
        return {"nodes": len(list(graph))}

    report = load(BRANCHES).analyze(count)
    assert report.totals == {"large": 3 * 2.0**62, "nodes": 4}
    assert report.tables == {"graphs": [{"main": True}, {"main": False}, {"main": False}]}


def test_a_rewrite_may_report_and_may_discard_its_edits(load):
    def cancel(graph, dry_run: bool = False):
        if dry_run:
            sdk.discard_edits()
        return {"pairs": len([found.replace_with(found["x"]) for found in graph.matches("Neg(Neg(x))")])}

    edited = load(MODEL).optimize(cancel)
    assert "Neg" not in str(edited)
    assert str(edited.report).splitlines() == [
        "cancel: -2 Neg (check: passed)",
        "",
        "Report of cancel:",
        "",
        "pairs  1",
    ]
    kept = load(MODEL).optimize((cancel, {"dry_run": True}))
    assert str(kept).count("Neg") == 2 and kept.report.totals == {"pairs": 1}


@pytest.mark.parametrize(("returned", "logs"), [(3, 0), ("done", 0), ([None, None], 0), ([("a", 1)], 1)])
def test_anything_else_that_a_pass_returns_is_no_report(load, returned, logs):
    report = load(MODEL).analyze(lambda graph: returned)
    assert (report.totals, report.tables, len(report.passes[0].log)) == ({}, {}, logs)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([{"a": 1}, 2], "must be a dict, not int"),
        ([dict.fromkeys(range(101))], "at most 100 columns"),
        (dict.fromkeys(range(1001), 1), "at most 1000 totals"),
        ({index: [] for index in range(101)}, "at most 100 tables"),
        ({"x" * 257: 1}, "at most 256 bytes"),
        ({"x": "x" * 16385}, "at most 16384 bytes"),
    ],
)
def test_a_report_is_bounded(load, returned, message):
    with pytest.raises((tensorcell.PluginError, TypeError), match=message):
        load(MODEL).analyze(lambda graph: returned)


def test_a_report_counts_against_the_memory_of_a_sandboxed_pass(load):
    chain = " ".join(f"v{index + 1} = Neg(v{index})" for index in range(1000))
    model = load(f"graph (v0: f32[2]) -> (v1000) {{ {chain} }}")
    short, long = (model.analyze(("count-costs", {"nodes": flag})).passes[0] for flag in (False, True))
    assert long.peak_memory_bytes - short.peak_memory_bytes > 100 * 10 * 1000
    with pytest.raises(tensorcell.PluginError, match="memory"):
        model.analyze(limits=tensorcell.Limits(memory=short.peak_memory_bytes + 100_000))


def test_text_stays_text_and_wide_letters_line_up(load):
    report = load(MODEL).analyze(lambda graph: {"t\n": [{"\x1b[2J": "a\nb", "n": 1}, {"\x1b[2J": "卷积", "n": 2}]})
    assert list(report.tables) == ["t\\n"]
    assert str(report).splitlines()[2:] == ["\\u{1b}[2J  n", "a\\nb       1", "卷积       2"]


def test_the_command_prints_the_costs_and_saves_nothing(tc):
    lines = [line.split() for line in tc.ok("analyze", NET, "--shape", "image=4x1x6x6").splitlines()]
    convolution = 2 * (4 * 2 * 5 * 5) * (2 * 2)
    assert ["edges", "Conv", "f32[4,2,5,5]", "1", "8", f"{convolution:,}", "0", "800", "1,376"] in lines
    assert ["flops", f"{convolution:,}"] in lines and not tc.files()

    [entry] = tc.json("analyze", NET)["passes"]
    report = tensorcell.load(NET).analyze()
    assert (entry["totals"], entry["tables"]) == (report.totals, report.tables)


def test_a_pass_sees_what_the_passes_before_it_left(tc):
    passes = tc.json("analyze", NET, "--pass", "count-costs", "--pass", "standard", "--pass", "count-costs")["passes"]
    assert [passes[0]["totals"]["parameters"], passes[-1]["totals"]["parameters"]] == [8 + 4 * 2, 8 + 2]
    assert "add: --pass count-costs" in tc.ok("analyze", NET, "--pass", "standard")
    shown = tc.ok("optimize", NET, "-o", "out.onnx", "--pass", "count-costs:nodes=false")
    assert "Report of count-costs:" in shown and "peak_activation_bytes" in shown and "live_bytes" not in shown


def test_the_command_escapes_the_names_of_a_model(tc):
    model = tc.write("m.tcg", r'graph (x: f32[2]) -> (y) { y = Relu(x) @"a\x1b[2J\nb" }')
    assert r"a\u{1b}[2J\nb  Relu" in tc.ok("analyze", model)


def test_the_command_says_where_a_misplaced_argument_goes(tc):
    assert "saves nothing" in tc("analyze", NET, "-o", "report.json").stderr
    assert "after --plugin" in tc("analyze", NET, "lint.py").stderr
