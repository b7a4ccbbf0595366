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


def built_folder(tc, text):
    tc.write("kit/plugin.py", text)
    tc.ok("build", "kit")
    return (tc.folder / "kit/kit.wasm").read_bytes()


def test_only_what_the_plugin_reaches_is_bundled(tc, install, run_pass):
    install("heavy.py", "# left out")
    for name in ["train", "typed", "parts/unused"]:
        tc.write(f"kit/{name}.py", "import heavy  # left out")
    tc.write("kit/parts/__init__.py", "from . import (  # the first\n    a,\nb as c)\n__all__ = ['starred']")
    tc.write("kit/parts/a.py", "from .deep.inner import *")
    tc.write("kit/parts/deep/inner.py", "from ..last import *")
    for name in ["parts/b", "parts/last", "parts/starred", "late", "literal", "listed", "rules/one"]:
        tc.write(f"kit/{name}.py", "")
    top = """
        import importlib, typing
        from parts import *
        importlib.import_module("literal")
        for name in ["listed"]:
            importlib.import_module(name)
        which = "one"
        importlib.import_module(f"rules.{which}")
        if typing.TYPE_CHECKING:
            import typed
        if __name__ == '__main__': import train, heavy
    """
    code = built_folder(tc, source(top, "import late\nprint(starred.__name__)"))
    assert run_pass(tensorcell.load_plugin(code)).log == ["parts.starred"] and b"# left out" not in code


def test_no_text_or_folder_hides_an_installed_package(tc, install, run_pass):
    for name in ["first.py", "second.py", "third/__init__.py"]:
        install(name, "N = 1")
    tc.write("kit/third/script.py", "# left out")
    top = '\ufeffimport first\nQ = \'"""\'\nimport second, third\n"""text"""'
    code = built_folder(tc, source(top, "print(first.N + second.N + third.N)").encode())
    assert run_pass(tensorcell.load_plugin(code)).log == ["3"] and b"# left out" not in code


def test_the_size_error_names_the_largest_packages(tc, install):
    install("huge/__init__.py")
    install("huge/table.bin", "x" * (33 << 20))
    assert "the largest are huge (33.0 MiB), " in tc.refuses("build", tc.write("probe.py", source("import huge")))


def test_only_our_own_interpreter_is_instantiated_for_free(tc, monkeypatch, tmp_path_factory):
    built(tc, source())
    command = ["optimize", tc.write("m.tcg", "graph (x: f32[2]) -> (y) { y = Relu(x) }"), "-o", "out.tcg"]
    command += ["--plugin", "probe.wasm", "--pass", "probe"]
    ours = tc.json(*command)["passes"][0]["fuel"]
    as_another_machine(monkeypatch, tmp_path_factory.mktemp("machine") / "cache")
    assert tc.json(*command)["passes"][0]["fuel"] > ours
    assert "network" in tc.json("inspect", "probe.wasm")["access"]


def test_a_case_can_have_pairs_and_arrays(tc):
    tc.ok("new", "near", "--kind", "sampler", "--lang", "python")
    for case in (tc.folder / "near/tests").glob("*.sample"):
        case.unlink()
    code = """from tensorcell_sdk import batch_array, sampler

@sampler(exclude_links=True)
def near(hops):
    for hop in hops:
        hop.pick(batch_array("keep")[hop.lists.edge_ids] > 0)
"""
    tc.write("near/plugin.py", code)
    given = "edges 1->0 2->0 3->0 0->1 4->1\npairs 0 1\nfanout -1\narray keep 1 1 0 1 1\n"
    expected = "node 0 draws 1 from 2\nnode 1 draws 1 from 4\n"
    tc.write("near/tests/pairs.sample", f"# sampler: near\n{given}# expected\n{expected}")
    report = tc.json("test", "near")
    assert (report["passed"], report["failed"]) == (5, 0)
