"""A kill or a power cut at any step of a save, or a full disk, leaves the old output or the new one, whole."""

import os
import re
import shutil
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
from exports import X, export, external_data, mxnet, ring, single_file, version_of

import tensorcell
from driver import BINARY
from oracle import model_from

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits and tracing")

COPY = ("--skip", "standard")
# The output, and the command that writes it. `old` has what is to be replaced.
SAVES = {
    "onnx": ("m.onnx", ["optimize", "../new/m.onnx", *COPY, "-o"]),
    "external": ("m.onnx", ["optimize", "../new/m.onnx", *COPY, "--external-data", "-o"]),
    "itself": ("m.onnx", ["optimize", "m.onnx", *COPY, "--external-data", "-o"]),
    "mxnet": ("m-symbol.json", ["optimize", "../new/m-symbol.json", "-o"]),
    "text": ("m.tcg", ["optimize", "../new/random.onnx", *COPY, "-o"]),
    "npz": ("y.npz", ["run", "../new/echo.tcg", "--input", "x=../new/x.npy", "-o"]),
    "graph": ("g.tcgraph", ["convert", "../new/g.npz", "-o"]),
    "page": ("d.html", ["diff", "../new/m.onnx", "../new/echo.tcg", "--html"]),
}


class Save:
    def __init__(self, folder, kind):
        name, arguments = SAVES[kind]
        self.kind, self.folder, self.output = kind, folder / "old", folder / "old" / name
        self.command = [BINARY, *arguments, name]
        self.old = {
            "onnx": single_file(2),
            "external": external_data(2),
            "itself": external_data(2),
            "mxnet": mxnet(2),
        }.get(kind, {name: b"old"})
        new = export(folder / "new", single_file(1) | mxnet(1) | {"echo.tcg": b"graph (x: f32[N]) -> (x) {}"}).parent
        tensorcell.load(model_from("g () => (float[999] w) {}", w=(999,))).save(new / "random.onnx")
        np.save(new / "x.npy", np.ones(50_000, np.float32))
        np.savez(new / "g.npz", **ring(1, 20_000))
        self.reset()

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        export(self.folder, self.old)

    def run(self, *wrapper, **options):
        return subprocess.run(
            [*wrapper, *self.command], cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def contents(self):
        """What a reader finds."""
        if self.output.suffix in (".onnx", ".json"):
            return version_of(tensorcell.Session(self.output, threads=1).run(None, X)[0])
        return self.output.read_bytes()


@pytest.fixture(params=SAVES)
def save(request, tmp_path):
    return Save(tmp_path, request.param)


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_changes_nothing(save, killed):
    """A limit on the size of files stands for it, which by default also kills the process in the middle of a write."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)

    # This also fills the cache of compiled plugins.
    assert save.run().returncode == 0
    save.reset()
    done = save.run(preexec_fn=limit)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1)
    assert killed or f"{save.output.name}: File too large" in done.stderr
    left = save.files()
    assert {name: left.pop(name) for name in save.old} == save.old
    assert not left or (killed and not has_nameless_files(save.folder))


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_kill_before_each_step(save):
    old = save.contents()
    assert save.run().returncode == 0
    new, names, kills = save.contents(), set(save.files()), 0
    for calls in "/^link", "/^rename", "/^unlink":
        for number in range(1, 20):
            save.reset()
            done = save.run("strace", "-o", os.devnull, "-e", f"inject={calls}:signal=KILL:when={number}")
            if "ptrace" in done.stderr.lower():
                pytest.skip("tracing is not allowed here")
            if done.returncode == 0:
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            assert save.contents() in (old, new)
            kills += 1
            # The next save fixes what is left, and removes the second name of the weights.
            assert save.run().returncode == 0 and save.contents() == new
            assert not [name for name in set(save.files()) - names if name.endswith(tuple(names))]
    assert kills >= (2 if len(names) == 1 else 7)


def traced_steps(save):
    """Each call that flushes or names a file in the output's folder: its kind, and the descriptor or names."""
    log = save.folder.parent / "trace"
    done = save.run("strace", "-y", "-o", log, "-e", "trace=/^(f(data)?sync|link|rename|unlink)")
    if "ptrace" in done.stderr.lower():
        pytest.skip("tracing is not allowed here")
    assert done.returncode == 0, done.stderr
    for line in log.read_text().splitlines():
        if flushed := re.match(r"f\w*sync\((\d+)<([^>]*)>", line):
            yield ("flush folder", None) if flushed[2] == str(save.folder) else ("flush file", flushed[1])
        elif (named := re.match(r"link|rename|unlink", line)) and line.endswith("= 0"):
            yield named[0], [name.rsplit("/")[-1] for name in re.findall(r'"([^"]*)"', line)]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_replacement_is_flushed_in_order_and_a_new_file_is_not(save):
    if not has_nameless_files(save.folder):
        pytest.skip("files are told apart by their descriptors")
    assert save.run().returncode == 0
    save.reset()
    flushed, renamed, needs_flush = set(), [], False
    for kind, what in traced_steps(save):
        if kind == "flush file":
            flushed.add(what)
        elif kind == "flush folder":
            needs_flush = False
        else:
            assert not needs_flush, f"{kind} {what} may reach the disk before the step that it relies on"
            if kind == "link":
                assert what[0] in flushed
                needs_flush = what[1].startswith(".tensorcell-0-")
            elif kind == "rename":
                renamed.append(what[1])
                needs_flush = True
    weights = [name for name in save.old if name != save.output.name]
    assert renamed == ([save.output.name, *weights, save.output.name] if weights else [save.output.name])
    assert not needs_flush
    if save.kind != "itself":
        for path in save.folder.iterdir():
            path.unlink()
        assert {kind for kind, _ in traced_steps(save)} == {"link", "rename"}


def test_a_link_is_replaced_and_what_it_led_to_stays(save):
    for path in list(save.folder.iterdir()):
        path.symlink_to(path.rename(path.with_name(f"real-{path.name}")).name)
    for _ in range(2):
        assert save.run().returncode == 0
    assert not save.output.is_symlink() and save.contents()
    assert {name: save.files()[f"real-{name}"] for name in save.old} == save.old


def test_permissions_stay(save):
    save.output.chmod(0o640)
    assert save.run().returncode == 0
    assert stat.S_IMODE(save.output.stat().st_mode) == 0o640


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_no_file_is_not_replaced(tc, make):
    make(tc.folder / "out.onnx")
    assert "cannot replace" in tc.refuses("optimize", export(tc.folder, single_file(1)), "-o", "out.onnx", *COPY)


def test_saving_in_a_hugging_face_cache_leaves_its_blobs(tc):
    files = external_data(1)
    blobs = {f"{at:040}": contents for at, contents in enumerate(files.values())}
    export(tc.folder / "blobs", blobs)
    (snapshot := tc.folder / "snapshots/main/onnx").mkdir(parents=True)
    for name, blob in zip(files, blobs, strict=True):
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    for flags in ["--external-data"], ["--external-data"], []:
        tc.ok("optimize", snapshot / "m.onnx", "-o", snapshot / "m.onnx", *flags)
        assert version_of(tensorcell.Session(snapshot / "m.onnx").run(None, X)[0]) == 1
    assert {path.name: path.read_bytes() for path in (tc.folder / "blobs").iterdir()} == blobs
