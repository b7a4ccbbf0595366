"""Every weight of a model of 1 GB is rewritten within a small bound on memory.

`make test-large` runs these. They need 3 GB of disk: for the model, the result and a temporary file.
"""

import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from oracle import model_from, operators

pytestmark = [pytest.mark.large, pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")]

WIDTH, LAYERS, RANK = 2048, 60, 16
WEIGHT_BYTES = 4 * WIDTH * WIDTH
# Mapped pages count, and so do Python and NumPy. The model has five times as much.
MOST_RESIDENT_BYTES = 192 << 20

SCRIPT = f"""
import sys
import numpy as np
import tensorcell as tc
from tensorcell_sdk import arrays as xp, constant, graph_pass, op

a, b = np.load("a.npy"), np.load("b.npy")
CHANGES = {{
    "prune nodes": lambda w: op("Where", op("Less", op("Abs", w), op("ReduceMax", w) / 2), w - w, w),
    "prune arrays": lambda w: xp.where(abs(w.array()) < xp.max(w.array()) / 2, 0, w.array()),
    "lora nodes": lambda w: w + 0.5 * (constant(b) @ constant(a)).transpose([1, 0]),
    "lora arrays": lambda w: w.array() + 0.5 * (xp.asarray(b) @ xp.asarray(a)).T,
    "gather nodes": lambda w: op("Gather", w, constant(np.arange({WIDTH})[::-1].copy())),
    "sum arrays": lambda w: xp.cumulative_sum(w.array(), axis=0),
}}

@graph_pass(changes_results=True)
def rewrite(graph):
    for found in graph.matches("MatMul(x, w:const)"):
        found.root.set_input(1, CHANGES[sys.argv[1]](found["w"]))

passes = [rewrite, "standard"] if sys.argv[1] in CHANGES else [sys.argv[1]]
tc.load("in.onnx").optimize(*passes).save("out.onnx", external_data=True)
print(open("/proc/self/status").read())
"""


def whole_numbers(seed, *shape):
    """Arithmetic on these is exact."""
    return np.random.default_rng(seed).integers(-8, 9, shape, np.int8).astype(np.float32)


BASE, A, B = whole_numbers(0, WIDTH, WIDTH), whole_numbers(1, RANK, WIDTH), whole_numbers(2, WIDTH, RANK)


def weight(layer):
    return np.roll(BASE, layer, axis=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rewrites")
    body = "".join(f"m{at} = MatMul(v{at}, w{at})  v{at + 1} = Tanh(m{at})\n" for at in range(LAYERS))
    model = model_from(f"net (float[N,{WIDTH}] v0) => (float[N,{WIDTH}] v{LAYERS}) {{ {body} }}")
    with (folder / "weights.bin").open("wb") as file:
        for layer in range(LAYERS):
            tensor = model.graph.initializer.add(name=f"w{layer}", data_type=1, dims=BASE.shape, data_location=1)
            for key, value in {"location": "weights.bin", "offset": file.tell(), "length": WEIGHT_BYTES}.items():
                tensor.external_data.add(key=key, value=str(value))
            weight(layer).tofile(file)
    (folder / "in.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "a.npy", A)
    np.save(folder / "b.npy", B)
    yield folder
    shutil.rmtree(folder)


def rewritten(folder, job):
    """Returns the model without its weights, once the peak memory has been checked."""
    (folder / "out.onnx").unlink(missing_ok=True)
    (folder / "out.onnx.data").unlink(missing_ok=True)
    done = subprocess.run([sys.executable, "-c", SCRIPT, job], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) << 10 < MOST_RESIDENT_BYTES
    return onnx.load(folder / "out.onnx", load_external_data=False)


def second_inputs(folder, model, operator):
    """Some layers, each with the weight of its node of this operator."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == operator]
    assert len(nodes) == LAYERS
    for layer in (0, 1, LAYERS // 2, LAYERS - 1):
        yield layer, onnx.numpy_helper.to_array(weights[nodes[layer].input[1]], str(folder))


EXPECTED = {
    "prune": lambda w: np.where(abs(w) < w.max() / 2, 0, w),
    "lora": lambda w: w + 0.5 * (B @ A).T,
    "gather": lambda w: w[::-1],
    "sum": lambda w: w.cumsum(axis=0),
}


@pytest.mark.parametrize(
    "job", ["prune nodes", "prune arrays", "lora nodes", "lora arrays", "gather nodes", "sum arrays"]
)
def test_a_pass(folder, job):
    model = rewritten(folder, job)
    assert operators(model) == ["MatMul", "Tanh"] * LAYERS
    assert (folder / "out.onnx.data").stat().st_size == LAYERS * WEIGHT_BYTES
    for layer, found in second_inputs(folder, model, "MatMul"):
        np.testing.assert_array_equal(found, EXPECTED[job.split()[0]](weight(layer)), strict=True)


def test_float16(folder):
    for layer, found in second_inputs(folder, rewritten(folder, "to-float16"), "MatMul"):
        np.testing.assert_array_equal(found, weight(layer).astype(np.float16), strict=True)


def test_int8(folder):
    for layer, found in second_inputs(folder, rewritten(folder, "quantize-int8"), "MatMulInteger"):
        scales = abs(weight(layer)).max(axis=0) / 64
        np.testing.assert_array_equal(found, np.round(weight(layer) / scales).astype(np.int8), strict=True)
