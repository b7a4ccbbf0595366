"""An untrusted plugin is compiled in a child process, under a cap on memory, whatever the program around it does."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from misbehaviours import MIB, MODEL, measured
from unloadable import across, store

import components
import tensorcell
from driver import BINARY, ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and shell scripts")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
SMALL = components.plugin()
# More than a pipe holds.
LARGE = SMALL + components.custom("padding", bytes(MIB))
SLOW = components.plugin(components.functions((components.get(0) + b"\x10\0") * 100, count=20_000))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("PYTHONPATH", str(Path(tensorcell.__file__).parent.parent))
    monkeypatch.delenv("TENSORCELL_COMPILER", raising=False)


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Makes a shell script the compiler."""

    def compiler(script):
        path = tmp_path / "compiler"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("TENSORCELL_COMPILER", str(path))

    return compiler


def in_python(tc, code, setup):
    """Loads a plugin in a new interpreter, and returns its name or the error."""
    script = f"""
import os, signal, sys, tensorcell
load_plugin = tensorcell.load_plugin
{setup}
try:
    print(load_plugin("plugin.wasm").name)
except tensorcell.PluginError as error:
    print(error)
"""
    tc.write("plugin.wasm", code)
    return subprocess.check_output([sys.executable, "-c", script], cwd=tc.folder, text=True, timeout=120).strip()


def greeting():
    done = subprocess.run([BINARY, "--compile-for-parent"], input="", capture_output=True, text=True)
    return done.stdout.splitlines()[0]


def test_a_file_that_passes_the_estimate_is_stopped_at_the_cap(tc):
    code = components.plugin(across(10_000, b"", store(components.ZERO) * 18_500))
    done, _, peak = measured(tc.folder, "inspect", tc.write("plugin.wasm", code))
    assert done.returncode == 1 and peak < 1100 * MIB
    assert "plugin.wasm: too large to compile: the compiler needs more than its 1024.0 MiB" in done.stderr
    with pytest.raises(tensorcell.PluginError, match=r"its 1030\.0 MiB of memory; raise Limits\.memory"):
        tensorcell.load_plugin(code, limits=tensorcell.Limits(memory=1030 * MIB))
    assert tensorcell.load_plugin(SMALL, limits=tensorcell.Limits(memory=MIB)).name == "made"


@linux
def test_a_lower_inherited_limit_is_named(tc, compiler):
    compiler(f"echo '{greeting()}'\necho 'memory allocation of 8 bytes failed' >&2")
    message = in_python(tc, SMALL, "import resource; resource.setrlimit(resource.RLIMIT_DATA, (900 << 20, 900 << 20))")
    assert "the 900.0 MiB of memory that the system allows; raise `ulimit -d`" in message


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs several cores")
def test_a_file_that_does_not_fit_with_several_threads_is_tried_with_one(compiler):
    compiler(f"""echo '{greeting()}'
case $(head -n 1) in
*'"threads":1,'*) echo '[{{"Invalid":"tried with one thread"}},0]' ;;
*) echo '["Parallel",0]'; echo 'memory allocation of 8 bytes failed' >&2 ;;
esac""")
    with pytest.raises(tensorcell.PluginError, match="tried with one thread"):
        tensorcell.load_plugin(SMALL)


def test_built_in_and_cached_plugins_start_no_process(tc, monkeypatch):
    tc.ok("inspect", tc.write("cached.wasm", SMALL))
    monkeypatch.setenv("TENSORCELL_COMPILER", str(tc.folder / "absent"))
    tc.ok("inspect", "cached.wasm")
    assert tensorcell.load_plugin(SMALL).name == "made"
    tc.ok("optimize", MODEL, "-o", "out.tcg")
    assert "cannot start" in tc.refuses("inspect", tc.write("new.wasm", LARGE))
    monkeypatch.setenv("TENSORCELL_COMPILER", "in-process")
    tc.ok("inspect", "new.wasm")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo Tensorcell 0.0.1", 'but says "Tensorcell 0.0.1"'),
        ("printf 'no such \\033flag' >&2; exit 2", "no such \\u{1b}flag"),
        ("echo 'GREETING'; kill -9 $$", "ended without an answer"),
        ("echo 'GREETING'; echo '[\"Compiled\",100]'; echo short", "ended without an answer"),
    ],
)
def test_a_compiler_that_fails_is_an_error_and_no_reason_to_compile_here(tc, compiler, script, words):
    compiler(script.replace("GREETING", greeting()))
    message = in_python(tc, LARGE, "signal.signal(signal.SIGPIPE, signal.SIG_DFL)")
    assert "cannot compile it in a child process" in message and words in message


@pytest.mark.parametrize(
    "setup",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "os.close(0); os.close(2)",
        "os.environ['TENSORCELL_CACHE_DIR'] = os.devnull",
        "os.environ['PYTHONPATH'] = os.getcwd(); os.environ['PYTHONINSPECT'] = '1'",
        "sys.executable = sys._base_executable = None",
        "sys.executable = sys._base_executable = '/bin/sh'",
    ],
)
def test_the_package_compiles_in_any_program(tc, setup):
    traps = "for name in ['importlib', 'encodings', 'sitecustomize']: open(name + '.py', 'w').write('1 / 0')"
    assert in_python(tc, LARGE, f"{traps}\n{setup}") == "made"


def test_a_frozen_program_must_name_the_command(tc):
    frozen = "sys.frozen = True; sys.base_exec_prefix = os.getcwd()"
    assert "set TENSORCELL_COMPILER" in in_python(tc, SMALL, frozen)
    assert in_python(tc, SMALL, f"{frozen}; os.environ['TENSORCELL_COMPILER'] = {str(BINARY)!r}") == "made"


def test_the_command_of_the_package_compiles(tc):
    example = ROOT / "example-passes/print-graph.wasm"
    assert "print-graph" in subprocess.check_output([sys.executable, "-m", "tensorcell", "inspect", example], text=True)


def state(pid):
    """A process's state and its parent."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return "gone", 0
    return fields[0], int(fields[1])


def children(parent):
    return [int(path.name) for path in Path("/proc").glob("[0-9]*") if state(path.name)[1] == parent]


def eventually(find):
    for _ in range(3000):
        if found := find():
            return found
        time.sleep(0.01)
    pytest.fail("it never happened")


@linux
def test_the_child_ends_when_its_parent_is_killed(tc):
    with subprocess.Popen([BINARY, "inspect", tc.write("slow.wasm", SLOW)], cwd=tc.folder) as command:
        (child,) = eventually(lambda: children(command.pid))
        # Its compiler's threads have started.
        eventually(lambda: len(list(Path(f"/proc/{child}/task").iterdir())) > 3)
        command.kill()
    eventually(lambda: state(child)[0] in ("gone", "Z"))


@linux
def test_ctrl_c_kills_and_reaps_the_child(tc):
    script = """
import signal, sys, tensorcell
signal.signal(signal.SIGINT, signal.default_int_handler)
load_plugin = tensorcell.load_plugin
try:
    print("loading", flush=True)
    load_plugin(sys.argv[1])
except KeyboardInterrupt:
    print("interrupted", flush=True)
    input()
"""
    words = [sys.executable, "-c", script, tc.folder / tc.write("slow.wasm", SLOW)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0) as python:
        assert python.stdout.readline() == "loading\n"
        (child,) = eventually(lambda: children(python.pid))
        os.killpg(python.pid, signal.SIGINT)
        assert python.stdout.readline() == "interrupted\n"
        eventually(lambda: state(child)[0] == "gone")
        python.communicate("\n")
