"""A file is written over while it is open: what was loaded stays right, or raises an error that names the file."""

import os
import pickle
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from exports import MODELS, X, export, ring, single_file, version_of

import tensorcell as tc
from oracle import model_from, onnxruntime_outputs, signed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")


def run(model):
    return version_of(tc.Session(model, threads=1).run(None, X)[0])


def uses(folder):
    """Each takes a model, reads its weights, and gives a model again."""

    def saved(name, **options):
        return lambda model: model.save(folder / name, **options) or tc.load(folder / name)

    return [
        lambda model: model,
        lambda model: model.optimize(),
        lambda model: pickle.loads(pickle.dumps(model)),
        saved("copy.onnx"),
        saved("apart.onnx", external_data=True),
    ]


@pytest.mark.parametrize("files", MODELS)
@pytest.mark.parametrize("new", ["same size", "empty"])
def test_a_model_and_those_made_from_it_name_the_file(tmp_path, files, new):
    path = export(tmp_path / "in", files(1))
    model, session = tc.load(path), tc.Session(path)
    models = [model, model.optimize()]
    export(path.parent, files(3) if new == "same size" else dict.fromkeys(files(1), b""))
    for each in models:
        for use in [run, str, *uses(tmp_path)[1:]]:
            with pytest.raises(tc.Error, match=f"{list(files(1))[-1]}: the file was overwritten"):
                use(each)
    assert version_of(session.run(None, X)[0]) == 1
    assert list(tmp_path.iterdir()) == [path.parent]


def keep_times(path):
    before = path.stat()
    export(path.parent, single_file(2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def move_first(path):
    path.rename(path.with_name("moved")).write_bytes(single_file(2)["m.onnx"])


def patch(path):
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(b"1234")
    os.utime(path, (0, 0))


@pytest.mark.parametrize("change", [keep_times, move_first, patch])
def test_every_way_of_overwriting_is_noticed(tmp_path, change):
    model = tc.load(path := export(tmp_path, single_file(1)))
    change(path)
    with pytest.raises(tc.Error, match="overwritten"):
        run(model)


def test_other_changes_leave_the_weights(tmp_path):
    model = tc.load(path := export(tmp_path, single_file(1)))
    path.chmod(0o600)
    os.link(path, tmp_path / "other name")
    export(tmp_path / "new", single_file(2)).replace(path)
    (tmp_path / "other name").unlink()
    assert (run(model), run(path)) == (1, 2)


def test_a_session_keeps_nothing_in_the_file(tmp_path):
    """Attributes are read again for each new shape of the inputs."""
    model = model_from(
        """g (float[1,1,h,w] x) => (float[?,?,?,?] y, string[1] label) {
            c = Conv<auto_pad="SAME_UPPER">(x, k)
            twice = Constant<value=float[4]{1, 1, 2, 2}>()
            r = Resize<mode="linear">(c, "", twice)
            s = Shape(r)
            half = ConstantOfShape<value=float[1]{0.5}>(s)
            y = Mul(r, half)
            label = Constant<value=string[1]{"cat"}>() }""",
        k=(1, 1, 3, 3),
    )
    model.doc_string = " " * 2**20
    onnx.save(model, path := tmp_path / "m.onnx")
    session = tc.Session(path)
    path.write_bytes(b"")
    assert str(path) not in Path("/proc/self/maps").read_text()
    (got, label), want = session.run(None, feeds := {"x": signed(1, 1, 5, 4)}), onnxruntime_outputs(model, feeds)
    np.testing.assert_allclose(got, want["y"], atol=1e-4)
    assert label.tolist() == ["cat"]


@contextmanager
def rewriting(path, *versions):
    """Another process empties the file and writes each version in turn, with pauses of any length."""
    for at, contents in enumerate(versions):
        Path(f"{path}.{at}").write_bytes(contents)
    script = """
        import pathlib, random, sys, time
        versions = [pathlib.Path(f"{sys.argv[1]}.{at}").read_bytes() for at in (0, 1)]
        while True:
            pathlib.Path(sys.argv[1]).write_bytes(random.choice(versions))
            time.sleep(2 ** random.uniform(-12, -3))
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script), path]) as writer:
        try:
            yield
        finally:
            writer.kill()


def race(attempt, name):
    """What the attempts gave, once some have succeeded and some lost the race."""
    results, overtaken, deadline = [], 0, time.monotonic() + 120
    while len(results) < 10 or overtaken < 10:
        assert time.monotonic() < deadline
        try:
            results.append(attempt(len(results)))
        except tc.Error as error:
            assert name in str(error)
            overtaken += "overwritten" in str(error)
    return results


@pytest.mark.parametrize("files", MODELS)
def test_a_writer_races_with_calls_on_a_model(tmp_path, files):
    path, (name, first) = export(tmp_path, files(1)), files(1).popitem()
    second = first.replace(np.float32(1).tobytes(), np.float32(2).tobytes())
    all_uses = uses(tmp_path)
    with rewriting(tmp_path / name, first, second):
        assert set(race(lambda at: run(all_uses[at % len(all_uses)](tc.load(path))), name)) <= {1, 2}


def stored_ring(path, step):
    tc.Graph.from_csc(**ring(step)).save(path)
    return path.read_bytes()


def test_a_writer_races_with_calls_on_a_graph(tmp_path):
    path, seeds = tmp_path / "g.tcgraph", np.arange(0, 100_000, 50)

    def steps(_):
        graph = tc.Graph.load(path)
        batch = tc.Sampler(graph, fanout=[-1], threads=1).sample(seeds)
        assert (graph.in_degrees(seeds) == 2).all()
        return tuple(np.unique(batch.node[batch.row] - batch.node[batch.col]))

    with rewriting(path, stored_ring(path, 1), stored_ring(path, 5)):
        assert set(race(steps, path.name)) <= {(1, 2), (5, 10)}


@pytest.mark.parametrize("name", ["g.tcgraph", "g.npz"])
def test_a_mapped_graph_names_its_file(tmp_path, name):
    stored_ring(tmp_path / "g.tcgraph", 1)
    np.savez(tmp_path / "g.npz", **ring(1), x=np.zeros(150_000))
    graph = tc.Graph.load(tmp_path / name)
    sampler = tc.Sampler(graph, fanout=[2], threads=2)
    (tmp_path / name).write_bytes(b"")
    for call in (
        lambda: graph.has_edges_between(1, 0),
        lambda: graph.has_edges_between([1], [0]),
        lambda: graph.in_degrees(0),
        graph.out_degrees,
        lambda: sampler.sample([0], exclude=[1]),
        lambda: list(sampler.batches(range(100), 10)),
        lambda: tc.Sampler(graph, "walk", length=2),
        lambda: graph.save(tmp_path / "copy.tcgraph"),
        lambda: pickle.dumps(graph),
    ):
        with pytest.raises(tc.Error, match=f"{name}: the file was overwritten"):
            call()


def test_what_was_copied_out_of_a_graph_file_outlives_it(tmp_path):
    np.savez(tmp_path / "g.npz", src=np.arange(200_000) * 1000, dst=np.zeros(200_000, int))
    graph = tc.Graph.load(tmp_path / "g.npz")
    graph.save(tmp_path / "g.tcgraph")
    labels = tc.Graph.load(tmp_path / "g.tcgraph").node_labels()
    export(tmp_path, {"g.npz": b"", "g.tcgraph": b""})
    assert graph.in_degrees(0) == 200_000
    np.testing.assert_array_equal(labels, np.arange(200_000) * 1000)


def python(folder, script):
    """Runs a script that has loaded `model`, in a process of its own."""
    export(folder, single_file(1))
    start = "import faulthandler, mmap, os, resource, signal, time, tensorcell as tc\nmodel = tc.load('m.onnx')\n"
    command = [sys.executable, "-c", start + textwrap.dedent(script)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)


def test_the_guard_returns_after_another_handler_took_its_place(tmp_path):
    """PyTorch's workers do that. With the file under another name, only a fault tells that it was emptied."""
    script = """
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        os.rename("m.onnx", "moved")
        os.truncate("moved", 0)
        time.sleep(0.01)
        model.to_bytes()
    """
    assert "m.onnx: the file was overwritten" in python(tmp_path, script).stderr


@pytest.mark.parametrize("before", ["", "faulthandler.enable(); model.to_bytes()"])
@pytest.mark.parametrize("cause", ["os.kill(os.getpid(), signal.SIGBUS)", "os.truncate('own', 0); own[0]"])
def test_other_bus_errors_end_the_process_as_ever(tmp_path, before, cause):
    (tmp_path / "own").write_bytes(b"1")
    script = f"""
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        own = mmap.mmap(os.open("own", os.O_RDWR), 1)
        {before}
        {cause}
    """
    done = python(tmp_path, script)
    assert (done.returncode, "Bus error" in done.stderr) == (-signal.SIGBUS, bool(before))
