"""`Resize` of integers, and of axes that keep their size, where ONNX leaves the results to onnxruntime."""

import numpy as np
import onnx
import pytest

import tensorcell as tc
from oracle import model_from, onnxruntime_outputs, operators

TYPES = {"uint8": (0, 255), "int8": (-128, 127), "int32": (-9999, 9999)}
LAYOUTS = {
    "matrix": ((9, 8), (13, 5)),
    "channels first": ((2, 3, 9, 8), (2, 3, 4, 19)),
    "channels last": ((2, 9, 8, 3), (2, 13, 11, 3)),
    "one axis": ((1, 2, 9, 8), (1, 2, 9, 11)),
    "volume": ((1, 2, 4, 9, 8), (1, 2, 7, 13, 5)),
}
ALIGNMENTS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def resized(x, attributes, inputs="x, , , sizes", **constants):
    """Our result and onnxruntime's."""
    element = "float" if x.dtype == np.float32 else x.dtype.name
    graph = f"g ({element}[] x) => ({element}[] y) {{ y = Resize<{attributes}>({inputs}) }}"
    model = model_from(graph, opset=19, **constants)
    return tc.Session(model).run(None, {"x": x})[0], onnxruntime_outputs(model, {"x": x})["y"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("element", TYPES)
def test_linear_interpolation_truncates(element, layout):
    (low, high), (shape, sizes) = TYPES[element], LAYOUTS[layout]
    x = np.random.default_rng(0).integers(low, high, shape, element, endpoint=True)
    x[..., :3] = high
    for alignment in ALIGNMENTS:
        got, want = resized(x, f'mode="linear", coordinate_transformation_mode="{alignment}"', sizes=np.array(sizes))
        assert got.dtype == want.dtype
        # On other CPUs, onnxruntime fuses products and sums, which moves a few results across a whole number.
        assert np.abs(got.astype(int) - want).max() <= 1 and np.mean(got != want) < 0.1


@pytest.mark.parametrize("layout", ["matrix", "channels first", "channels last"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("element", ["uint8", "int32"])
def test_antialiasing_rounds_and_saturates_after_each_axis(element, mode, layout):
    (low, high), (shape, sizes) = TYPES[element], LAYOUTS[layout]
    x = np.random.default_rng(0).integers(low, high, shape, element, endpoint=True)
    for exclude in (0, 1):
        got, want = resized(x, f'mode="{mode}", antialias=1, exclude_outside={exclude}', sizes=np.array(sizes))
        assert np.abs(got.astype(int) - want).max() <= 1 and np.mean(got != want) < 0.05


def test_antialiasing_keeps_negative_bytes():
    """onnxruntime makes them zero, so its result for the same image as unsigned bytes is the oracle."""
    x, sizes = np.random.default_rng(0).integers(0, 256, (9, 8), np.uint8), np.array([5, 13])
    got, _ = resized((x.astype(int) - 128).astype(np.int8), 'mode="cubic", antialias=1', sizes=sizes)
    _, want = resized(x, 'mode="cubic", antialias=1', sizes=sizes)
    assert np.abs(got.astype(int) + 128 - want).max() <= 1


@pytest.mark.parametrize("scales", [[1.05, 1.05], [2, 1.05], [1, 2]])
@pytest.mark.parametrize("form", ["antialias=0", "antialias=1", 'coordinate_transformation_mode="tf_crop_and_resize"'])
def test_an_axis_that_keeps_its_size(form, scales):
    x = np.random.default_rng(0).random((7, 9), np.float32)
    constants = {"roi": np.float32([0.2, 0.1, 0.9, 0.8]), "scales": np.float32(scales)}
    got, want = resized(x, f'mode="linear", {form}', "x, roi, scales", **constants)
    np.testing.assert_allclose(got, want, atol=1e-5, strict=True)


@pytest.mark.parametrize(("element", "scale", "stays"), [("uint8", 2, True), ("float", 1.1, True), ("float", 2, False)])
def test_results_on_which_runtimes_differ_are_not_folded(element, scale, stays):
    constants = {"x": np.array([[1, 8], [4, 9]], element.replace("float", "f")), "scales": np.float32([scale] * 2)}
    model = model_from(f'g () => ({element}[H,W] y) {{ y = Resize<mode="linear">(x, , scales) }}', **constants)
    assert ("Resize" in operators(onnx.load_from_string(tc.load(model).optimize().to_bytes()))) == stays
