"""A `.py` file or a folder is a plugin: what it is made of, what it can import, and how it fails."""

import hashlib
import json
import os
import pickle
import random
import runpy
import shutil
import subprocess
import sys
import textwrap

import pytest

import tensorcell
from driver import BINARY, ROOT
from interpreted.python_plugins import as_another_machine, interpreter_of, source

MODEL = "graph (x: f32[2]) -> (y) { y = Relu(x) }"


@pytest.fixture
def plugin(tc):
    return lambda text, name="probe.py", **how: tensorcell.load_plugin(tc.folder / tc.write(name, text), **how)


def test_a_file_runs_sandboxed_from_the_command(tc):
    tc.write("my pass.py", source('"""Says where"""\nimport sys', "print(sys.platform, __file__, end='')"))
    about = tc.json("inspect", "my pass.py")["manifest"]
    assert (about["name"], about["description"], about["passes"][0]["name"]) == ("my-pass", "Says where", "probe")
    assert "wasi my pass.py" in tc.ok("optimize", tc.write("m.tcg", MODEL), "-o", "out.tcg", "--plugin", "my pass.py")
    assert {path.name for path in tc.folder.iterdir()} == {"my pass.py", "m.tcg", "out.tcg"}


def test_an_edit_is_seen_at_once(plugin, run_pass):
    assert [run_pass(plugin(source(body=f"print({n})"))).log for n in (1, 2)] == [["1"], ["2"]]


def test_a_file_is_pinned_by_its_own_digest(tc, plugin):
    text = source()
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert plugin(text, sha256=digest).sha256 == tensorcell.load_plugin(text.encode()).sha256 == digest
    tc.ok("inspect", f"probe.py@sha256:{digest}")
    tc.write("probe.py", text + "#")
    assert f"not the pinned {digest}" in tc.refuses("inspect", f"probe.py@sha256:{digest}")


def test_the_top_level_has_no_disk_or_environment(tc, monkeypatch):
    monkeypatch.setenv("SECRET", "1")
    target = tc.folder / "written"
    tc.write("probe.py", source(f"import os\nassert 'SECRET' not in os.environ\nopen({str(target)!r}, 'w')"))
    for command in ["inspect", "build"]:
        assert "FileNotFoundError" in tc.refuses(command, "probe.py")


@pytest.mark.parametrize("module", ["beside", "numpy", "tensorcell"])
def test_a_file_imports_nothing_beside_it_or_installed(tc, module):
    tc.write("beside.py", "")
    error = tc.refuses("inspect", tc.write("probe.py", source(f"import {module}")))
    assert f"ModuleNotFoundError: No module named '{module}'" in error and "(at probe.py:1)" in error


def test_the_standard_library_works(plugin, run_pass):
    code = """
        import argparse, doctest, unittest.mock
        import base64, csv, datetime, decimal, difflib, fractions, hashlib, io, logging, pickle, statistics, tomllib
        import xml.etree.ElementTree as tree
        from concurrent import futures
        from email.utils import parseaddr
        answers = [
            argparse.ArgumentParser().parse_args([]), unittest.mock.Mock(return_value=4)(),
            fractions.Fraction(1, 3) + 1, statistics.median([3, 1, 2]), decimal.Decimal("0.1") * 3,
            hashlib.sha256(b"a").hexdigest(), base64.b85encode(b"abc"), tomllib.loads("a = 1"), "é".encode("cp437"),
            datetime.datetime.strptime("2001-02-03", "%Y-%m-%d"), tree.fromstring("<a b='c'/>").attrib,
            next(csv.reader(io.StringIO('a,"b,c"'))), pickle.loads(pickle.dumps({1: 2})), parseaddr("A <a@b>"),
            difflib.get_close_matches("aple", ["apple"]), logging.getLevelName(30), futures.Future().done(),
        ]
    """
    exec(textwrap.dedent(code), here := {})
    assert run_pass(plugin(source(code, "print(answers)"))).log == [str(here["answers"])]


def test_a_function_may_import_and_a_file_may_be_named_like_a_module(plugin, run_pass):
    text = source(body="import string\nfrom wit_world.imports import log\nlog.write(string.digits)")
    assert run_pass(plugin(text, "string.py")).log == ["0123456789"]


@pytest.mark.parametrize(
    ("text", "message", "quoted"),
    [
        ("x = 1\ndef broken(:\n", r"top level: .*SyntaxError: .* \(at probe.py:2\)", "def broken(:"),
        ("print('first')\n1 / 0", r"top level: .*ZeroDivisionError: .* \(at probe.py:2\)", "1 / 0"),
        ("import sys\nsys.exit(3)", r"SystemExit: 3 \(at probe.py:2\)", "sys.exit(3)"),
        ("breakpoint()", r"to debug a function, .* \(at probe.py:1\)", "breakpoint()"),
        ("print('first')", "probe.py offers nothing", "first"),
        (b"x = '\xff'", "SyntaxError", None),
        ("", "offers nothing", None),
        ("x = 1".encode("utf-16"), "probe.py is encoded in UTF-16; save it as UTF-8", None),
    ],
)
def test_a_top_level_that_fails_says_where(plugin, text, message, quoted):
    with pytest.raises(tensorcell.PluginError, match=message) as caught:
        plugin(text)
    assert not any("/sdk/" in line or "importlib" in line for line in caught.value.log)
    assert quoted is None or quoted in [line.strip() for line in caught.value.log]


def test_a_top_level_is_held_to_limits(plugin):
    with pytest.raises(tensorcell.PluginError, match=r"top level: needs more than .* raise Limits.memory"):
        plugin(source("big = bytes(1 << 30)"))


@pytest.fixture
def folder(tc):
    tc.write("kit/plugin.py", source("from parts import maths\nimport loose.inner", "print(maths.twice(n))", "n=2"))
    tc.write("kit/parts/__init__.py", "TWO = 2")
    tc.write("kit/parts/maths.py", "from . import TWO\ndef twice(n):\n    return TWO * n * n // n\n")
    tc.write("kit/loose/inner.py", "")
    return tc.folder / "kit"


def test_a_folder_imports_its_own_modules(folder, run_pass):
    loaded = tensorcell.load_plugin(folder)
    assert (loaded.name, run_pass(loaded).log) == ("kit", ["4"])
    with pytest.raises(tensorcell.PluginError, match=r"ZeroDivisionError.* \(at parts/maths.py:3\)") as caught:
        run_pass(loaded, n=0)
    assert "    return TWO * n * n // n" in caught.value.log


def test_a_folders_digest_covers_its_modules_and_nothing_else(tc, folder):
    def digest():
        return tc.json("inspect", "kit")["sha256"]

    first = digest()
    for name in [".hidden.py", ".git/a.py", "__pycache__/a.py", "env/pyvenv.cfg", "env/a.py", "tests/a.py", "notes"]:
        tc.write(f"kit/{name}", "x")
    (folder / "linked").symlink_to(folder / "parts")
    moved = shutil.copytree(folder, tc.folder / "moved", symlinks=True)
    assert digest() == tensorcell.load_plugin(f"{moved}@sha256:{first}").sha256 == first
    tc.write("kit/parts/unused.py", "")
    added = digest()
    (folder / "parts/unused.py").rename(folder / "parts/other.py")
    renamed = digest()
    tc.write("kit/parts/other.py", " ")
    assert len({first, added, renamed, digest()}) == 4


def test_a_folder_cannot_replace_the_sdk_or_the_standard_library(tc, folder, run_pass):
    for name in ["tensorcell_sdk/__init__.py", "tensorcell_sdk/_loader.py", "tensorcell_sdk.py", "colorsys.py"]:
        tc.write(f"kit/{name}", "raise SystemExit")
    tc.write("kit/loose/inner.py", "import colorsys")
    assert run_pass(tensorcell.load_plugin(folder)).log == ["4"]


def test_a_pickle_holds_the_sources(folder, run_pass):
    loaded = tensorcell.load_plugin(folder)
    pickled = pickle.dumps(loaded)
    shutil.rmtree(folder)
    again = pickle.loads(pickled)
    assert (again.name, again.sha256, run_pass(again).log) == ("kit", loaded.sha256, ["4"]) and len(pickled) < 5000


def test_a_file_is_tested_with_the_cases_beside_it(tc):
    shutil.copy(ROOT / "guest-sdk/python/templates/pass/plugin.py", tc.folder / "fuse.py")
    shutil.copytree(ROOT / "guest-sdk/cases/pass", tc.folder / "tests/fuse")
    before = tc.files()
    report = tc.json("test", "fuse.py")
    assert {test["status"] for test in report["tests"]} == {"passed"} and tc.files() == before
    assert "tests/fuse/two-products.tcg" in [test["name"] for test in report["tests"]]


def test_first_uses_at_once_build_one_interpreter_from_our_files_alone(tc, monkeypatch, tmp_path_factory):
    """The stand-in for componentize-py records what it is given, and answers with the interpreter that we have."""
    tc.ok("build", tc.write("probe.py", source("MARK = 'only in the plugin'")))
    built = (tc.folder / "probe.wasm").read_bytes()
    machine = tmp_path_factory.mktemp("machine") / "cache"
    as_another_machine(monkeypatch, machine)
    (machine / "interpreter.wasm").write_bytes(interpreter_of(built))
    tool = machine / "componentize-py"
    tool.write_text(f"""#!{sys.executable}
import pathlib, shutil, sys, time
if "--version" in sys.argv:
    sys.exit(print("componentize-py 0.25.0"))
texts = [path.read_text() for path in pathlib.Path().rglob("*") if path.is_file()]
print(any("only in the plugin" in text for text in texts), file=open({str(machine / "calls")!r}, "a"))
time.sleep(1)
shutil.copy({str(machine / "interpreter.wasm")!r}, sys.argv[-1])
""")
    tool.chmod(0o755)
    command = [BINARY, "inspect", "probe.py", "--json"]
    children = [subprocess.Popen(command, cwd=tc.folder, stdout=subprocess.PIPE) for _ in range(3)]
    assert [json.loads(child.communicate()[0])["manifest"]["name"] for child in children] == ["probe"] * 3
    assert (machine / "calls").read_text() == "False\n"


def test_componentize_py_gets_no_relative_module_path(tc, monkeypatch, tmp_path_factory):
    machine = tmp_path_factory.mktemp("machine") / "cache"
    as_another_machine(monkeypatch, machine)
    tool = machine / "componentize-py"
    tool.write_text(f'#!/bin/sh\necho "$PYTHONPATH" > "{machine}/seen"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["", ".", "lib", str(machine)]))
    tc.refuses("inspect", tc.write("probe.py", source()))
    assert (machine / "seen").read_text() == f"{machine}\n"


def test_the_standard_streams_take_bytes_and_settings(plugin, run_pass):
    body = """
        print("a", end="")
        for byte in "é\\n".encode():
            sys.stdout.buffer.write(bytes([byte]))
        sys.stdout.reconfigure(write_through=False)
        print("b", end="")
    """
    assert run_pass(plugin(source("import sys\nsys.stderr.reconfigure(encoding='utf-8')", body))).log == ["aé", "b"]


def test_names_outside_ascii_stay_distinct(plugin):
    assert [plugin(source(), name).name for name in ["采样.py", "优化.py"]] == ["u91c7u6837", "u4f18u5316"]


@pytest.mark.parametrize("command", ["inspect", "build"])
def test_an_empty_folder_is_told_what_it_lacks(tc, command):
    (tc.folder / "empty").mkdir()
    assert "plugin.py" in tc.refuses(command, "empty")


def test_inspect_shows_what_a_plugin_can_reach(tc):
    assert "no network" in tc.ok("inspect", tc.write("probe.py", source()))
    assert tc.json("inspect", "probe.py")["access"] == ["read-files", "write-files", "clock", "random"]


def test_a_new_project_needs_no_build(tc):
    tc.ok("new", "kit", "--kind", "pass", "--lang", "python")
    readme = (tc.folder / "kit/README.md").read_text()
    assert "--plugin .\n" in readme and ".wasm" not in readme


def test_passes_and_operators_draw_alike_in_both_modes(tc, plugin, load, run_pass):
    top = """
        import random
        from tensorcell_sdk import log, operator
        random.random()
        @operator("com.acme.Noise")
        def noise(x):
            return [random.random()]
    """
    sandboxed = plugin(source(top, "log(random.random())"))
    functions = runpy.run_path(tc.folder / "probe.py")
    generator = random.Random(0)
    expected = [generator.random() for _ in range(3)]
    for each in (sandboxed, functions):
        assert run_pass(each).log == [str(expected[0])]
    for each in (sandboxed, functions["noise"]):
        session = tensorcell.Session(load("graph (x: f64[1]) -> (y) { y = com.acme.Noise(x) }"), plugins=[each])
        assert [session.run(None, {"x": [0.0]})[0][0] for _ in range(3)] == expected
