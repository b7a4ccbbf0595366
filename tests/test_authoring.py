"""What `new`, `build`, `inspect` and the debugging flags do without a toolchain, and the command in the package."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

import tensorcell
import wit_reference
from driver import ROOT

EXAMPLES = ROOT / "example-passes"
MODEL = "graph (x: f32[2]) -> (y) { t = Identity(x)  y = Relu(t) }"


@pytest.mark.parametrize(("folder", "name"), [("My Pass (2)", "my-pass-2"), ("a/b/3d", "plugin-3d"), ("図", "plugin")])
def test_new_takes_any_folder(tc, folder, name):
    made = tc.json("new", folder, "--kind", "Pass", "--lang", "RUST")
    assert made["name"] == name
    assert all((tc.folder / folder / file).is_file() for file in made["files"])
    assert f'"{name}"' in (tc.folder / folder / "src/lib.rs").read_text()


def test_new_overwrites_nothing(tc):
    tc.write("mine/src/lib.rs", "precious")
    assert "lib.rs exists already" in tc.refuses("new", "mine", "--kind", "op", "--lang", "rust")


def test_wrong_projects_are_refused(tc):
    assert "tensorcell new" in tc.refuses("build", "nowhere")
    tc.write("p/tensorcell.toml", 'name = "p"\nlanguage = "cobol"\nkinds = []')
    assert "rust" in tc.refuses("test", "p")
    tc.write("p/tensorcell.toml", 'name = "p"\nlanguage = rust')
    assert "line 2" in tc.refuses("build", "p")
    tc.ok("new", "q", "--kind", "op", "--lang", "rust")
    assert ".wasm" in tc.refuses("build", "q", "-o", "q/src/lib.rs")


@pytest.mark.parametrize("language", ["rust", "c", "cpp", "python", "js"])
def test_a_missing_toolchain_comes_with_its_command(tc, monkeypatch, language):
    tc.ok("new", "p", "--kind", "pass", "--lang", language)
    monkeypatch.setenv("PATH", str(tc.folder))
    monkeypatch.delenv("RUSTC", raising=False)
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(tc.folder / "cache"))
    error = json.loads(tc("build", "p", "--json").stdout)["error"]
    assert error["kind"] == "toolchain" and re.search("install it with: .*(rustup|pip|npm)", error["message"])


def test_print_after_shows_each_stage(tc):
    flags = ["--print-after", "remove-dead", "--print-after", "standard", "--print-after", "cpu"]
    printed = tc.json("optimize", tc.write("m.tcg", MODEL), "-o", "o.tcg", *flags)["printed"]
    assert [(it["after"], "Identity" in it["text"]) for it in printed] == [("remove-dead", True), ("standard", False)]
    assert "cpu did not run" in tc.ok("optimize", "m.tcg", "-o", "o.tcg", *flags)
    assert "unknown pass `nope`" in tc.refuses("optimize", "m.tcg", "-o", "o.tcg", "--print-after", "nope")
    constant = tc.write("c.tcg", "graph (x: f32[1] = f32[1]{2}) -> (y) { y = Identity(x) }")
    assert "# After cpu" in tc.ok("run", constant, "--print-after", "cpu")


def test_a_failure_keeps_what_was_printed_and_shows_a_backtrace(tc):
    passes = ["--plugin", EXAMPLES / "runaway.wasm", "--pass", "standard", "--pass", "runaway", "--fuel", "2e7"]
    done = tc("optimize", tc.write("m.tcg", MODEL), "-o", "o.tcg", *passes, "--print-after", "standard")
    assert done.returncode == 1 and "# After standard" in done.stdout
    assert re.search("^backtrace: .*passes@1.0.0#run$", done.stdout, re.MULTILINE)
    plugin = tensorcell.load_plugin(EXAMPLES / "runaway.wasm", limits=tensorcell.Limits(fuel=20_000_000))
    with pytest.raises(tensorcell.PluginError) as raised:
        tensorcell.load(tc.folder / "m.tcg").optimize(plugin["runaway"])
    assert raised.value.backtrace[-1].endswith("passes@1.0.0#run")


def test_inspect_shows_the_access_that_imports_ask_for(tc):
    assert tc.json("inspect", EXAMPLES / "fold-batch-norm.wasm")["access"] == []
    assert "--allow-read" in tc.ok("inspect", ROOT / "tests/plugins/misbehaving.wasm")


def test_the_wit_reference_is_current():
    page = wit_reference.PAGE.read_text()
    assert page == wit_reference.reference(), "run python tests/wit_reference.py"
    for path in (ROOT / "wit").glob("*.wit"):
        assert all(f"{name}: func" in page for name in re.findall(r"([\w-]+): func", path.read_text()))


def packaged(*args):
    command = [sys.executable, "-m", "tensorcell", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT / "python")}, text=True, **pipes)


@pytest.mark.parametrize(("args", "code"), [(["--version"], 0), (["inspect", "none.onnx"], 1), (["--what"], 2)])
def test_the_packaged_command_is_the_command(tc, args, code):
    process, expected = packaged(*args), tc(*args)
    assert process.communicate() == (expected.stdout, expected.stderr) and process.returncode == code


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_ctrl_c_stops_the_packaged_command(tmp_path):
    os.mkfifo(pipe := tmp_path / "slow.wasm")
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = packaged("inspect", pipe)
    signal.signal(signal.SIGINT, inherited)
    # This opens once the command is reading.
    with pipe.open("wb"):
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT
