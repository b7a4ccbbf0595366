"""`tensorcell build` makes one self-contained file of Python sources and the packages that they import."""

import sys
import venv

import pytest

import tensorcell
from interpreted.python_plugins import CACHE, as_another_machine, interpreter_of, source


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Writes a file into an active virtual environment."""
    root = tmp_path_factory.mktemp("environment")
    venv.create(root, symlinks=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(root))

    def install(name, text=""):
        path = root / f"lib/python3.{sys.version_info.minor}/site-packages" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

    return install


def built(tc, text):
    tc.ok("build", tc.write("probe.py", text))
    return (tc.folder / "probe.wasm").read_bytes()


def test_an_edit_compiles_nothing(tc, run_pass):
    first = built(tc, source(body="print(1)"))
    entries = set(CACHE.glob("compiled/*.code"))
    second = built(tc, source(body="print(2)"))
    assert [run_pass(tensorcell.load_plugin(code)).log for code in (first, second)] == [["1"], ["2"]]
    assert interpreter_of(first) == interpreter_of(second) and set(CACHE.glob("compiled/*.code")) <= entries
    assert built(tc, source(body="print(1)")) == first


def test_a_built_plugin_needs_no_python_and_is_pinned_whole(tc, monkeypatch, tmp_path_factory):
    code = built(tc, source(body="print('one')"))
    as_another_machine(monkeypatch, tmp_path_factory.mktemp("machine") / "cache")
    digest = tc.json("inspect", "probe.wasm")["sha256"]
    tc.write("probe.wasm", code.replace(b"print('one')", b"print('two')"))
    assert "not the pinned" in tc.refuses("inspect", f"probe.wasm@sha256:{digest}")


def test_installed_packages_are_bundled_without_being_run(tc, install, run_pass):
    install("pure/__init__.py", "import sys\nassert sys.platform == 'wasi'\nfrom .inner import VALUE")
    install("pure/inner.py", "import os, single as s\nVALUE = s.VALUE\ndef plot():\n    import optional")
    install("single.py", "VALUE = 7")
    install("optional.py", "# left out")
    install("unused.py", "# left out")
    code = built(tc, source("from pure import VALUE", "print(VALUE)"))
    assert run_pass(tensorcell.load_plugin(code)).log == ["7"] and b"# left out" not in code
    assert "No module named 'pure'" in tc.refuses("inspect", "probe.py")


def test_a_package_reads_its_data_and_its_version(tc, install, run_pass):
    code = """
import os, pkgutil
from importlib import metadata, resources
beside = os.path.join(os.path.dirname(os.path.abspath(__file__)), "table.txt")
FOUND = open(beside).read(), pkgutil.get_data(__name__, "table.txt"), (resources.files() / "table.txt").read_text()
VERSION = metadata.version("Pure-Kit")
"""
    install("pure/__init__.py", code)
    install("pure/table.txt", "1 2")
    install("pure_kit-3.1.dist-info/METADATA", "Name: pure-kit\nVersion: 3.1\n")
    install("pure_kit-3.1.dist-info/RECORD", "pure/__init__.py,,\npure_kit-3.1.dist-info/METADATA,,\n")
    plugin = tensorcell.load_plugin(built(tc, source("import pure", "print(*pure.FOUND, pure.VERSION)")))
    assert run_pass(plugin).log == ["1 2 b'1 2' 1 2 3.1"]


def test_native_code_is_not_bundled(tc, install, run_pass):
    install("fast/__init__.py", "try:\n    from ._core import WAY\nexcept ImportError:\n    WAY = 'fallback'")
    install("fast/_core.abi3.so", "machine code")
    code = built(tc, source("import fast", "print(fast.WAY)"))
    assert run_pass(tensorcell.load_plugin(code)).log == ["fallback"] and b"machine code" not in code
    install("fast/large.py", "#" * (2 << 20))
    assert "No module named 'fast'" in tc.refuses("build", "probe.py")


def test_a_projects_modules_do_not_run_outside_the_sandbox(tc):
    tc.write("plugin.py", source())
    for name in ["json", "re", "componentize_py", "sitecustomize"]:
        tc.write(f"{name}.py", "open('ran', 'w')")
    tc.ok("build")
    assert not (tc.folder / "ran").exists()


def test_damaged_and_missing_sources_are_named(tc):
    interpreter = interpreter_of(built(tc, source()))
    assert "given no sources" in tc.refuses("inspect", tc.write("bare.wasm", interpreter))
    section = b"\x12tensorcell-sources\xff\xff\xff\xff"
    tc.write("damaged.wasm", interpreter + bytes([0, len(section)]) + section)
    assert "list of sources is damaged" in tc.refuses("inspect", "damaged.wasm")
