"""Memory that the system refuses is an error. The command leaves the old output, and Python goes on."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from bombs import model
from onnx import helper, numpy_helper

from driver import BINARY, ROOT

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits")

MIB = 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Small files that need far more than 64 MiB: in a few large buffers, or in many small ones."""
    folder = tmp_path_factory.mktemp("memory")
    np.savez_compressed(folder / "edges.npz", src=np.zeros(12_000_000, np.uint8), dst=np.zeros(12_000_000, np.uint8))
    np.save(folder / "labels.npy", np.arange(1_500_000 * 2, dtype=np.uint32).reshape(2, -1) * 1000)
    (folder / "nodes.mtx").write_text("%%MatrixMarket matrix coordinate pattern general\n99000000 99000000 1\n1 2\n")
    (folder / "filled.tcg").write_text("graph () -> (w) { w = f32[50000000]{1} }")
    chain = [helper.make_node("Relu", [f"v{at}" if at else "x"], [f"v{at + 1}"]) for at in range(200_000)]
    onnx.save(model([*chain, helper.make_node("Relu", ["v200000"], ["y"])]), folder / "chain.onnx")
    # Protobuf's own reader grows this list, so it has no error path of ours.
    entries = onnx.TensorProto(name="y", dims=[12_000_000], data_type=onnx.TensorProto.INT64).SerializeToString()
    packed = numpy_helper.from_array(np.zeros(12_000_000, np.uint8)).SerializeToString().partition(b"\x4a")[2]
    whole = model([])
    whole.graph.initializer.add().ParseFromString(entries + b"\x3a" + packed)
    onnx.save(whole, folder / "integers.onnx")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        ["inspect", "edges.npz"],
        ["inspect", "nodes.mtx"],
        ["convert", "labels.npy", "-o", "old.tcgraph"],
        *(["optimize", name, "-o", "old.onnx"] for name in ("filled.tcg", "chain.onnx", "integers.onnx")),
    ],
    ids=lambda command: command[1],
)
def test_the_command(folder, command):
    (output := folder / (command[-1] if "-o" in command else "old")).write_text("old")
    before = set(folder.iterdir())
    done = subprocess.run(
        [BINARY, *command, "--json"],
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (64 * MIB, 64 * MIB)),
    )
    assert done.returncode == 1, done.stderr
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1 and "memory" in done.stderr
    assert json.loads(done.stdout)["error"]["kind"] == "memory"
    assert output.read_text() == "old" and set(folder.iterdir()) == before


SCRIPT = """
import re, resource, numpy as np, tensorcell as tc
zeros = np.zeros(4_000_000, np.int32)
star = tc.Graph.from_csc([0, len(zeros)], zeros)
sampler = tc.Sampler(star, fanout=[-1], threads=1)
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (56 << 20), resource.RLIM_INFINITY))
try:
    {call}
except tc.Error as error:
    print(error)
resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
print(tc.Graph.from_edges([0], [1]).num_nodes(), len(sampler.sample([0]).edge) if {samples} else 0)
"""


@pytest.mark.parametrize(
    "call",
    [
        *(f"tc.Graph.load('{name}')" for name in ("edges.npz", "nodes.mtx")),
        *(f"tc.load('{name}')" for name in ("filled.tcg", "chain.onnx", "integers.onnx")),
        "tc.Graph.from_typed_edges({('a', 'to', 'b'): ([0], [0])}, {'a': 99_000_000}).out_degrees(0)",
        "sampler.sample([0])",
    ],
)
def test_python(folder, call):
    samples = "sampler" in call
    script = f"import sys; sys.path.insert(0, {str(ROOT / 'python')!r})" + SCRIPT.format(call=call, samples=samples)
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    error, afterwards = done.stdout.splitlines()
    assert "memory" in error and afterwards == f"2 {4_000_000 if samples else 0}"
