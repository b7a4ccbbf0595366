"""Python plugins that are refused before they need an interpreter. `tests/interpreted` runs those that are not."""

import os
import sys

import pytest

import tensorcell


@pytest.fixture(autouse=True)
def tools(monkeypatch, tmp_path_factory):
    """The only folder on the `PATH` of a machine that has built no interpreter."""
    folder = tmp_path_factory.mktemp("machine")
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.mark.parametrize("command", ["inspect", "build", "test"])
def test_without_componentize_py_nothing_runs(tc, command):
    tc.write("probe.py", "open('ran', 'w')")
    assert "pip install 'tensorcell[python]'" in tc.refuses(command, "probe.py")


@pytest.mark.parametrize(("version", "message"), [("0.19.3", "0.25.x, not 0.19.3"), ("0.25.1", "the disk is full")])
def test_a_componentize_py_that_does_not_work(tc, tools, version, message):
    script = (
        f"import sys\nsys.exit(print('componentize-py {version}') if '--version' in sys.argv else 'the disk is full')"
    )
    (tools / "componentize-py").write_text(f"#!{sys.executable}\n{script}")
    (tools / "componentize-py").chmod(0o755)
    assert message in tc.refuses("inspect", tc.write("probe.py", ""))


def test_a_pin_is_checked_first(tc):
    tc.write("kit/plugin.py", "")
    for source in ["kit", "kit/plugin.py"]:
        assert "not the pinned" in tc.refuses("inspect", f"{source}@sha256:{'0' * 64}")


def test_a_folder_needs_a_plugin(tc):
    with pytest.raises(tensorcell.PluginError, match=r"a folder without a plugin\.py"):
        tensorcell.load_plugin(tc.folder)


@pytest.mark.parametrize("name", ["plugin.py", "secret.py"])
def test_a_module_must_not_be_a_link(tc, name):
    link = tc.folder / tc.write(f"kit/{name}", "")
    tc.write("kit/plugin.py", "")
    link.unlink()
    link.symlink_to(tc.folder / tc.write("private.txt", "key"))
    assert f"{name}: it is a symbolic link" in tc.refuses("inspect", "kit")


def test_sources_are_bounded(tc):
    os.truncate(tc.folder / tc.write("kit/plugin.py", "#"), 33 << 20)
    for source in ["kit", "kit/plugin.py"]:
        assert "bytes of Python source" in tc.refuses("inspect", source)
    tc.write("deep/plugin.py", "")
    tc.write("deep/" + "a/" * 40 + "b.py", "")
    assert "levels of folders" in tc.refuses("inspect", "deep")
