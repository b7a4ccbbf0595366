"""Flags, reports, errors and exit codes."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest

from driver import BINARY
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

A, B = signed(4, 3), np.ones(3, np.float32)


@pytest.fixture
def model(tc):
    graph = "net (float[N,3] a, float[3] b) => (float[N,3] y) { same = Identity(a)  s = Add(same, b)  y = Tanh(s) }"
    tc.write("a.npy", A)
    tc.write("ab.npz", {"a": A, "b": B})
    return tc.write("m.onnx", model_from(graph))


def test_optimize_reports_changes_time_and_fuel(tc, model):
    report = tc.json("optimize", model, "-o", "out.onnx")
    assert (report["before"]["nodes"], report["after"]["nodes"]) == (3, 2)
    (changed,) = (entry for entry in report["passes"] if entry["changed"])
    assert changed["nodes_removed"] == {"Identity": 1}
    assert changed["fuel"] > 0 and changed["seconds"] > 0
    page = tc.ok("optimize", model, "-o", "out.onnx")
    assert all(word in page for word in (changed["name"], "-1 Identity", "Time", "Fuel"))
    rows = [line.split() for line in page.splitlines()]
    assert ["Identity", "1", "0", "-1"] in rows and ["All", "nodes", "3", "2", "-1"] in rows
    assert report["after"]["operators"] == {"Add": 1, "Tanh": 1}


def test_the_standard_passes_are_checked_on_request(tc, model):
    def checks(*flags):
        passes = tc.json("optimize", model, "-o", "out.onnx", *flags)["passes"]
        return {entry["check"] for entry in passes if entry["changed"]}

    assert checks() == {"standard"}
    assert checks("--check") == checks("--inputs", "ab.npz") == {"passed"}
    assert "checked: same results" in tc.ok("optimize", model, "-o", "out.onnx", "--check")


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"a": A}, 'missing input "b"'),
        ({"a": A, "b": B, "c": B}, 'no input "c"'),
        ({"a": B, "b": B}, "must be f32[N,3]"),
    ],
)
def test_inputs_for_the_check_must_suit_the_model(tc, model, feeds, words):
    assert words in tc.refuses("optimize", model, "-o", "out.onnx", "--inputs", tc.write("bad.npz", feeds))


def test_an_operator_without_a_kernel_does_not_stop_the_check(tc):
    name = tc.write("m.onnx", model_from("net (float[2] x) => (float[2] y) { t = Identity(x)  y = acme.Secret(t) }"))
    assert "checked: same results" in tc.ok("optimize", name, "-o", "out.onnx", "--check")


def test_a_skipped_pass_does_not_run(tc, model):
    (name,) = (entry["name"] for entry in tc.json("optimize", model, "-o", "out.onnx")["passes"] if entry["changed"])
    assert name not in [
        entry["name"] for entry in tc.json("optimize", model, "-o", "out.onnx", "--skip", name)["passes"]
    ]


def test_optimize_may_replace_its_input(tc, model):
    (tc.folder / model).chmod(0o640)
    tc.ok("optimize", model, "-o", model)
    assert operators(onnx.load(tc.folder / model)) == ["Add", "Tanh"]
    assert (tc.folder / model).stat().st_mode & 0o777 == 0o640


def test_shape_fixes_an_input_and_what_follows(tc, model):
    tc.ok("optimize", model, "-o", "out.onnx", "--shape", "a=4x3")
    onnx.checker.check_model(tc.folder / "out.onnx", full_check=True)
    facts = tc.json("inspect", "out.onnx")
    assert facts["inputs"][0]["shape"] == facts["outputs"][0]["shape"] == [4, 3]


def test_shape_carries_over_to_sizes_of_the_same_name(tc):
    name = tc.write("m.tcg", 'graph (a: f32[N,"?"], b: f32[N,"?"], c: f32[M]) -> (y) { y = Concat<axis=1>(a, b) }')
    tc.ok("optimize", name, "-o", "out.onnx", "--shape", "a=4x3")
    assert [port["shape"] for port in tc.json("inspect", "out.onnx")["inputs"]] == [[4, 3], [4, "?"], ["M"]]
    assert "Concat" in tc.refuses("optimize", name, "-o", "out.onnx", "--shape", "a=4x3", "--shape", "b=5x3")


def test_the_cpu_form_saves_and_runs(tc):
    graph = "net (float[1,4,6,6] x) => (float[1,8,4,4] y) { c = Conv(x, w, b)  y = Relu(c) }"
    model, feeds = model_from(graph, w=(8, 4, 3, 3), b=(8,)), {"x": signed(1, 4, 6, 6)}
    assert "Relu" not in operators(tc.optimize(model, "--pass", "cpu"))
    assert_same_outputs(tc.run("after.onnx", feeds, "--skip", "cpu"), onnxruntime_outputs(model, feeds))


def test_a_single_input_overrides_the_archive(tc, model):
    got = tc.run(model, {"a": A * 0, "b": B}, "--input", "a=a.npy", "--threads", 2)
    assert_same_outputs(got, {"y": np.tanh(A + B)})


def test_run_profiles_and_repeats(tc, model):
    flags = ("run", model, "--inputs", "ab.npz", "--profile", "--repeat", 5)
    report = tc.json(*flags)
    assert sorted((entry["name"], entry["calls"]) for entry in report["profile"]["operators"]) == [
        ("Add", 1),
        ("Tanh", 1),
    ]
    assert 0 < report["repeat"]["fastest_seconds"] <= report["repeat"]["median_seconds"]
    assert [(output["name"], output["shape"]) for output in report["outputs"]] == [("y", [4, 3])]
    assert all(word in tc.ok(*flags) for word in ("f32[4,3]", "Tanh", "%", "median"))


def test_inspect_describes_a_model(tc, model):
    facts = tc.json("inspect", model)
    assert (facts["nodes"], facts["opsets"]) == (3, {"ai.onnx": 17})
    assert [(port["name"], port["dtype"], port["shape"]) for port in facts["inputs"]] == [
        ("a", "f32", ["N", 3]),
        ("b", "f32", [3]),
    ]
    assert "s: f32[N,3] = Add(same, b)" in tc.ok("inspect", model, "--text")


def test_inspect_lists_the_built_in_passes(tc):
    assert {"standard", "cpu"} <= {pipeline["name"] for pipeline in tc.json("inspect")["manifest"]["pipelines"]}


def test_all_unsupported_operators_are_named_at_once(tc):
    graph = "net (float[2] v) => (float[2] y) { a = acme.Warp(v)  b = Relu(a)  c = acme.Weft(b)  y = Nonesuch(c) }"
    line = tc.refuses("run", tc.write("m.onnx", model_from(graph)), "-o", "out.npz")
    assert all(name in line for name in ("acme.Warp", "acme.Weft", "Nonesuch")) and "Relu" not in line


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({}, ["missing", '"a"', '"b"', "--inputs"]),
        ({"a": A, "b": B, "c": B}, ['"c"', '"a"']),
        ({"a": A.T, "b": B}, ['"a"', "f32[N,3]", "f32[3,4]"]),
        ({"a": A.astype(np.float64), "b": B}, ['"a"', "f32", "f64"]),
    ],
    ids=["missing", "unknown", "shape", "type"],
)
def test_bad_inputs_are_named(tc, model, feeds, words):
    line = tc.refuses("run", model, "--inputs", tc.write("in.npz", feeds), "-o", "out.npz")
    assert all(word in line for word in words), line


@pytest.mark.parametrize(
    ("args", "kind", "words"),
    [
        ("optimize absent.onnx -o out.onnx", "file", ["absent.onnx"]),
        ("optimize m.onnx -o absent/out.onnx", "file", ["absent/out.onnx", "folder"]),
        ("optimize m.onnx -o out.bin", "file", [".onnx", ".tcg"]),
        ("optimize m.onnx -o out.onnx --pass nonesuch", "selection", ["nonesuch", "standard", "cpu"]),
        ("optimize m.onnx -o out.onnx --skip nonesuch", "selection", ["nonesuch", "standard"]),
        ("optimize m.onnx -o out.onnx --shape z=1", "input", ['"z"', '"a"']),
        ("optimize m.onnx -o out.onnx --shape a=4x5", "input", ["f32[N,3]"]),
        ("optimize m.onnx -o out.onnx --fuel 10", "plugin", ["--fuel"]),
        ("run m.onnx --inputs a.npy", "file", ["a.npy", ".npz"]),
        ("run m.onnx --inputs ab.npz -o out.npy", "file", [".npz"]),
    ],
)
def test_errors_are_one_line_or_json(tc, model, args, kind, words):
    line = tc.refuses(*args.split())
    assert all(word in line for word in words) and ".tensorcell-" not in line, line
    error = json.loads(tc(*args.split(), "--json").stdout)["error"]
    assert (error["kind"], f"error: {error['message']}\n") == (kind, line)


@pytest.mark.parametrize(
    "args",
    [
        "",
        "frobnicate",
        "optimize m.onnx",
        "run m.onnx --threads 0",
        "run m.onnx --timeout soon",
        "run m.onnx --input a.npy",
    ],
)
def test_wrong_usage_exits_with_2(tc, args):
    assert tc(*args.split()).returncode == 2


def test_text_from_a_model_cannot_inject_terminal_escapes(tc):
    odd = r'"\x1b[2J\n\xe2\x80\xae"'
    name = tc.write("m.tcg", f"metadata {odd} = {odd} graph ({odd}: f32[{odd}]) -> (y) {{ y = {odd} {odd}({odd}) }}")
    for text in tc.ok("inspect", name), tc.ok("inspect", name, "--text"), tc.refuses("run", name):
        assert "[2J" in text and all(line.isprintable() for line in text.split("\n"))


def test_a_closed_pipe_is_no_error(tc, model):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([BINARY, "inspect", model], cwd=tc.folder, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_files_hold_no_sequence(tc):
    feeds = tc.write("in.npz", {"x": np.ones(2, np.float32)})
    gives = tc.write("gives.tcg", "graph (x: f32[2]) -> (y) { y = SequenceConstruct(x) }")
    takes = tc.write("takes.tcg", "graph (s: sequence(f32[2])) -> (y) { y = SequenceLength(s) }")
    assert 'output "y" is sequence(f32[..]), but .npy and .npz' in tc.refuses("run", gives, "--inputs", feeds)
    assert 'input "s" is sequence(f32[2]), but .npy and .npz' in tc.refuses("run", takes)
