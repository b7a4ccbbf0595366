"""A model of more than 2 GB, in and out. `make test-large` runs these; they need 8 GB of disk."""

import shutil
import sys

import numpy as np
import onnx
import pytest

from driver import BINARY, Tensorcell
from footprint import measure_command
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

pytestmark = pytest.mark.large

WIDTH, LAYERS = 8192, 9
WEIGHT_BYTES = 4 * WIDTH * WIDTH
FEEDS = {"v0": signed(2, WIDTH)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The weights agree at both ends, so that telling them apart takes reading them. The last repeats the first."""
    folder = tmp_path_factory.mktemp("large")
    layer = "w{0} = Identity(k{0})  m{0} = MatMul(v{0}, w{0})  s{0} = Add(m{0}, b)  v{1} = Tanh(s{0})\n"
    body = "".join(layer.format(index, index + 1) for index in range(LAYERS + 1))
    model = model_from(f"net (float[N,{WIDTH}] v0) => (float[N,{WIDTH}] v{LAYERS + 1}) {{ {body} }}", b=(WIDTH,))
    weight = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / 100
    with (folder / "weights.bin").open("wb") as file:
        for index in range(LAYERS + 1):
            tensor = model.graph.initializer.add(name=f"k{index}", data_type=1, dims=weight.shape, data_location=1)
            for key, value in {"location": "weights.bin", "offset": file.tell(), "length": WEIGHT_BYTES}.items():
                tensor.external_data.add(key=key, value=str(value))
            weight[WIDTH // 2] = index % LAYERS / 10
            weight.tofile(file)
    yield folder / Tensorcell(folder).write("large.onnx", model)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def optimized(original):
    """The result, and the peak memory that it took."""
    path = original.with_name("out.onnx")
    return path, measure_command([BINARY, "optimize", original, "-o", path]).peak_bytes


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_no_weight_is_copied(optimized):
    assert 0 < optimized[1] < WEIGHT_BYTES / 2


def test_the_result_is_valid_and_computes_the_same(original, optimized):
    path = optimized[0]
    assert 1 << 31 < path.with_name("out.onnx.data").stat().st_size < LAYERS * WEIGHT_BYTES + (1 << 20)
    assert "Identity" not in operators(onnx.load(path, load_external_data=False))
    onnx.checker.check_model(path, full_check=True)
    assert_same_outputs(onnxruntime_outputs(path, FEEDS), onnxruntime_outputs(original, FEEDS))


def test_it_can_replace_itself(tc, original, optimized):
    path = optimized[0]
    assert tc.json("optimize", path, "-o", path)["external_data"] == f"{path}.data"
    assert sorted(file.name for file in path.parent.iterdir()) == [
        "large.onnx",
        "out.onnx",
        "out.onnx.data",
        "weights.bin",
    ]
    assert tc.json("diff", original, path)["weights"] == []


def test_the_check_covers_it(tc, original, optimized):
    assert "checked: same results" in tc.ok("optimize", original, "-o", optimized[0], "--check")
