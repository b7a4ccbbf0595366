"""That the plugin which runs is the one that was meant: pins, names and the cache."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from samples import EXAMPLES, ROOT, log_exp_add

import components
import tensorcell
from driver import BINARY

PRINT, TOP_P = EXAMPLES / "print-graph.wasm", EXAMPLES / "top-p.wasm"
OPTIMIZE = ("optimize", "m.onnx", "-o", "out.onnx")
RUN = ("run", "m.onnx", "--inputs", "in.npz")
SAMPLE = ("sample", "g.csv", "--seeds", "seeds.txt", "--fanout", "2", "-o", "out.npz")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and modes")


@pytest.fixture(autouse=True)
def inputs(tc):
    tc.write("m.onnx", log_exp_add())
    tc.write("in.npz", {name: np.ones((3, 2), np.float32) for name in "ab"})
    tc.write("g.csv", "src,dst,w\n0,1,1.0\n2,1,3.0\n")
    tc.write("seeds.txt", "1\n")


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ((*OPTIMIZE, "--plugin"), PRINT),
        ((*RUN, "--plugin"), PRINT),
        ((*SAMPLE, "--sampler", "top-p:weight=w", "--plugin"), TOP_P),
        (("inspect",), PRINT),
    ],
)
def test_the_command_takes_a_pin(tc, command, path):
    copy, pin = tc.write("me@home/p.wasm", path.read_bytes()), digest(path)
    for wrong in "0" * 64, pin[:12], "":
        assert pin in tc.refuses(*command, f"{copy}@sha256:{wrong}")
    tc.ok(*command, f"{copy}@SHA256:{pin.upper()}")


def test_python_takes_a_pin():
    pin = digest(PRINT)
    for load in (
        lambda pin: tensorcell.load_plugin(PRINT, pin),
        lambda pin: tensorcell.load_plugin(PRINT.read_bytes(), sha256=pin),
        lambda pin: tensorcell.load_plugin(f"{PRINT}@sha256:{pin}"),
        lambda pin: tensorcell.Session(log_exp_add(), plugins=[f"{PRINT}@sha256:{pin}"]),
    ):
        load(pin)
        for wrong in "0" * 64, pin[:12], "":
            with pytest.raises(tensorcell.PluginError, match=pin):
                load(wrong)
    with pytest.raises(tensorcell.Error, match="has a pin already"):
        tensorcell.load_plugin(f"{PRINT}@sha256:{pin}", "0" * 64)


def offering(kind, item, name="a", **more):
    extra = {"pipelines": {"stages": []}, "samplers": {"kind": "neighbors"}}.get(kind, {})
    return components.plugin(name=name, **{kind: [{"name": item} | extra | more]})


def operator(domain, item, name="a"):
    return offering("operators", item, name, domain=domain)


# The plugins, the name that is asked for, and what the refusal says.
CLASHES = {
    "two passes": ([offering("passes", "p"), offering("passes", "p", "b")], "p", "a/p or b/p"),
    "pass and partitioner": ([offering("passes", "p"), offering("partitioners", "p", "b")], "p", "a/p or b/p"),
    "pass and pipeline": ([offering("passes", "p"), offering("pipelines", "p", "b")], "p", "a/p or b/p"),
    "standard pass": ([offering("passes", "remove-dead")], "remove-dead", "tensorcell/remove-dead"),
    "default pipeline": ([offering("pipelines", "standard")], None, "tensorcell/standard"),
    "lowering": ([offering("passes", "lower-mxnet")], "lower-mxnet", "tensorcell-mxnet/lower-mxnet"),
    "two of one name": ([offering("passes", "p"), offering("passes", "q")], "p", "both named `a`"),
    "our name": ([offering("passes", "p", "tensorcell")], None, "both named `tensorcell`"),
    "our other name": ([offering("passes", "p", "tensorcell-mxnet")], "lower-mxnet", "both named"),
    "two operators": ([operator("com.acme", "A"), operator("com.acme", "A", "b")], None, "so does plugin"),
    "built-in operator": ([operator("com.microsoft", "Gelu")], None, "Tensorcell itself"),
    "empty domain": ([operator("", "Relu")], None, "standard domain"),
    "ONNX's domain": ([operator("ai.onnx.ml", "New")], None, "standard domain"),
    "our domain": ([operator("ai.tensorcell", "New")], None, "standard domain"),
    "our domain for functions": ([offering("partitioners", "p", domain="ai.tensorcell")], None, "standard domain"),
}


def plugin_flags(tc, plugins):
    return [word for k, code in enumerate(plugins) for word in ("--plugin", tc.write(f"{k}.wasm", code))]


@pytest.mark.parametrize(("plugins", "asked", "words"), CLASHES.values(), ids=CLASHES)
def test_a_name_that_is_taken_is_refused(tc, plugins, asked, words):
    assert words in tc.refuses(*OPTIMIZE, *plugin_flags(tc, plugins), *(["--pass", asked] if asked else []))
    with pytest.raises(tensorcell.Error, match=words):
        loaded = [tensorcell.load_plugin(code) for code in plugins]
        tensorcell.load(log_exp_add()).optimize(*filter(None, [asked]), plugins=loaded)


@pytest.mark.parametrize(
    ("plugins", "asked", "words"),
    [
        ([offering("samplers", "neighbor")], "neighbor", "a/neighbor, tensorcell/neighbor"),
        ([offering("samplers", "s"), offering("samplers", "s", "b")], "s", "a/s, b/s"),
        ([offering("samplers", "s"), offering("samplers", "t")], "a/t", "both named `a`"),
        ([offering("samplers", "s", "tensorcell")], "tensorcell/s", "both named `tensorcell`"),
    ],
    ids=["standard", "two samplers", "two of one name", "our name"],
)
def test_a_samplers_name_that_is_taken_is_refused(tc, plugins, asked, words):
    assert words in tc.refuses(*SAMPLE, *plugin_flags(tc, plugins), "--sampler", asked)


def test_a_report_distinguishes_a_pass_of_the_same_name_from_the_standard_one(tc):
    reaching = ("--plugin", ROOT / "tests/plugins/reaching.wasm")
    assert "reaching/fold-constants" in tc.ok(*OPTIMIZE, *reaching, "--pass", "reaching/fold-constants")


def test_a_changed_copy_of_the_standard_plugin_is_checked(tc):
    """Only its digest makes a plugin the standard one."""
    code = (ROOT / "host/passes/standard.wasm").read_bytes()
    copy = tc.write("copy.wasm", code + components.custom("more", b""))
    assert "both named `tensorcell`" in tc.refuses(*OPTIMIZE, "--plugin", copy)


@pytest.fixture
def entry(tc, monkeypatch):
    """The cached code of `a.wasm`, and that of `b.wasm`."""
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(tc.folder / "cache"))
    paths = [tc.folder / tc.write(f"{name}.wasm", components.plugin(name=name)) for name in "ab"]
    for path in paths:
        tc.ok("inspect", path)
    return [next(tc.folder.glob(f"cache/compiled/{digest(path)}-*")) for path in paths]


def rewrite(path, content):
    mode = path.stat().st_mode
    path.chmod(0o600)
    path.write_bytes(content)
    path.chmod(mode)


def replace(path, make):
    kept = path.rename(path.parent.parent / "kept")
    make(kept)


def give_away(own, _):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(own, 12345, -1)


DAMAGE = {
    "changed": lambda own, _: rewrite(own, own.read_bytes().replace(b'"name": "a"', b'"name": "x"')),
    "truncated": lambda own, _: rewrite(own, own.read_bytes()[:4096]),
    "empty": lambda own, _: rewrite(own, b""),
    "longer": lambda own, _: rewrite(own, own.read_bytes() * 2),
    "another plugin's": lambda own, other: rewrite(own, other.read_bytes()),
    "another owner's": give_away,
    "open to others": lambda own, _: own.chmod(0o666),
    "as a plugin could write it": lambda own, _: own.chmod(0o600),
    "a link": lambda own, _: replace(own, own.symlink_to),
    "a pipe": lambda own, _: replace(own, lambda _: os.mkfifo(own, 0o400)),
}


@posix
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_suspect_cache_entry_is_rebuilt(tc, entry, damage):
    own, other = entry
    good = own.read_bytes()
    for load in lambda: tc.json("inspect", "a.wasm")["manifest"]["name"], lambda: load_a(tc).name:
        damage(own, other)
        doubtful = own.lstat().st_ino
        assert load() == "a"
        rebuilt = own.lstat().st_ino
        assert rebuilt != doubtful and own.read_bytes() == good
        assert load() == "a" and own.lstat().st_ino == rebuilt


def load_a(tc):
    return tensorcell.load_plugin(tc.folder / "a.wasm")


def test_processes_that_fill_the_cache_together_all_succeed(tc, entry):
    good = entry[0].read_bytes()
    entry[0].unlink()
    racing = [
        subprocess.Popen([BINARY, "inspect", "a.wasm"], cwd=tc.folder, stdout=subprocess.DEVNULL) for _ in range(8)
    ]
    assert [process.wait(60) for process in racing] == [0] * 8
    assert entry[0].read_bytes() == good and sorted(entry[0].parent.iterdir()) == sorted(entry)


def test_a_loaded_plugin_outlives_its_entry(tc, entry):
    """A large entry too, which it would be tempting to map."""
    data = components.section(components.DATA, b"\x01" + components.sized(b"a" * (17 << 20)))
    code = PRINT.read_bytes() + components.module(data)
    tensorcell.load_plugin(code)
    plugin = tensorcell.load_plugin(code)
    (large,) = set(entry[0].parent.iterdir()) - set(entry)
    assert large.stat().st_size > 17 << 20
    for content in b"\xcc" * large.stat().st_size, b"":
        rewrite(large, content)
        assert tensorcell.load(log_exp_add()).optimize(plugin).report.passes[0].log
