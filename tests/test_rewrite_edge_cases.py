"""Each rewrite on NaN, infinities and empty axes. onnxruntime, on the model as written, is the oracle."""

import numpy as np
import pytest

import tensorcell as tc
from oracle import model_from, onnxruntime_outputs, signed

SCALARS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "root": 2**0.5, "tiny": 1e-5}
SCALARS |= {"cubic": 0.044715, "slope": 0.79788456, "quick": 1.702}
LISTS = {"last": [-1], "pads": [0, 0, 1, 1, 0, 0, 1, 1], "rows": [-1, 4], "first": 0, "third": [3]}
WEIGHTS = {"vector": (4,), "bias": (4,), "matrix": (4, 4), "filters": (4, 4, 3, 3), "points": (4, 4, 1, 1)}
WEIGHTS |= {"depthwise": (4, 1, 3, 3), "channels": (4, 1, 1)}
CONV = "c = Conv(x, points)"
MEAN_SQUARE = "s = Pow(d, two) v = ReduceMean(s, last) e = Add(v, tiny) r = Sqrt(e) n = Div(d, r)"

# Each computes `y` from an `x` of shape [N,4,H,4].
REWRITTEN = {
    "gelu": "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)",
    "gelu by tanh": "a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, slope) e = Tanh(d) f = Add(e, one) "
    "g = Mul(x, half) y = Mul(g, f)",
    "silu": "a = Sigmoid(x) y = Mul(x, a)",
    "quick gelu": "a = Mul(x, quick) b = Sigmoid(a) y = Mul(x, b)",
    "hard swish": "a = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, a)",
    "layer norm": f"m = ReduceMean(x, last) d = Sub(x, m) {MEAN_SQUARE} o = Mul(n, vector) y = Add(o, bias)",
    "rms norm": f"d = Identity(x) {MEAN_SQUARE} y = Mul(n, vector)",
    **{
        f"{layer} and {activation.split('(')[0]}": f"{steps} y = {activation}"
        for layer, steps in {"linear": "p = MatMul(x, matrix) c = Add(p, bias)", "convolution": CONV}.items()
        for activation in ["Relu(c)", "Clip(c, zero, six)", "Sigmoid(c)", "Tanh(c)", "HardSwish(c)", "Gelu(c)"]
    },
    "residual": f"{CONV} y = Add(c, x)",
    "gemm": "f = Reshape(x, rows) p = MatMul(f, matrix) y = Add(p, bias)",
    "gemm over an empty axis": "f = Reshape(x, rows) t = Transpose(f) p = MatMul(t, f) y = Add(p, bias)",
    "padding": "p = Pad(x, pads) y = Conv(p, filters)",
    "depthwise padding": "p = Pad(x, pads) y = Conv<group=4>(p, depthwise)",
    "padding of a transposed convolution": "p = Pad(x, pads) y = ConvTranspose<pads=[1,1,1,1]>(p, filters)",
    "batch norm": f"{CONV} y = BatchNormalization(c, vector, bias, bias, vector)",
    "scale": f"{CONV} y = Mul(c, channels)",
    "scale of zero": f"{CONV} y = Mul(c, zero)",
    "division by zero": f"{CONV} y = Div(c, zero)",
    "batch norm channels last": f"{CONV} r = Neg(c) y = BatchNormalization(r, vector, bias, bias, vector)",
    "average pool channels last": f"{CONV} y = AveragePool<kernel_shape=[1,2]>(c)",
    "global pool channels last": f"{CONV} y = GlobalAveragePool(c)",
    "mean channels last": f"{CONV} y = ReduceMean(c, third)",
    "picked row": "p = MatMul(x, matrix) n = LayerNormalization(p, vector) y = Gather<axis=1>(n, first)",
    "neutral operands": "a = Mul(x, one) b = Pow(a, one) c = Sub(b, zero) d = Max(c, c) y = Div(d, one)",
    "repeated functions": "a = Relu(x) b = Relu(a) c = Floor(b) y = Ceil(c)",
    "pool of one element": "y = AveragePool<kernel_shape=[1,1]>(x)",
    "reduction of one element": "u = Unsqueeze(x, last) y = ReduceMax(u, last)",
    "transposes": "t = Transpose<perm=[0,1,3,2]>(x) r = ReduceSum(t, last) y = Transpose<perm=[0,1,3,2]>(r)",
}


def inputs():
    for special in (np.nan, np.inf, -np.inf):
        x = signed(2, 4, 5, 4)
        x[0, 0, 0, 0] = x[1, 2, 3, 3] = special
        yield x
    yield signed(0, 4, 5, 4)
    yield signed(2, 4, 0, 4)


def assert_pipelines_agree(model, all_feeds):
    """Returns on how many of the feeds onnxruntime runs the model."""
    optimized, session, compared = tc.load(model).optimize().to_bytes(), tc.Session(model), 0
    for feeds in all_feeds:
        try:
            want = onnxruntime_outputs(model, feeds)
        except Exception:
            continue
        compared += 1
        for got in (onnxruntime_outputs(optimized, feeds).values(), session.run(None, feeds)):
            for result, expected in zip(got, want.values(), strict=True):
                np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4, strict=True)
    return compared


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_rewrite_keeps_nan_infinities_and_empty_axes(name):
    constants = {key: np.array(value, np.float32) for key, value in SCALARS.items()}
    constants |= {key: np.array(value) for key, value in LISTS.items()} | WEIGHTS
    model = model_from(f"g (float[N,4,H,4] x) => (float[] y) {{ {REWRITTEN[name]} }}", opset=23, **constants)
    assert assert_pipelines_agree(model, ({"x": x} for x in inputs())) >= 3


@pytest.mark.parametrize(
    "steps",
    [
        "y = Concat<axis=1>(past, x)",
        "y = Concat<axis=1>(x, past, x)",
        "inner = Concat<axis=1>(past, past) y = Concat<axis=1>(inner, x)",
        "y = Concat<axis=1>(nothing, x)",
        "y = Concat<axis=1>(x, nothing)",
        "all = SequenceConstruct(past, x) y = ConcatFromSequence<axis=1>(all)",
    ],
)
@pytest.mark.parametrize("past", ["A,P,C", "1,P,2"])
def test_an_empty_part_need_not_match_the_others(steps, past):
    model = model_from(
        f"""g (float[{past}] past, float[B,S,D] x) => (float[E,F,G] y, int64[3] sizes, int64[3] own) {{
            {steps} sizes = Shape(y) own = Shape(past) }}""",
        nothing=signed(1, 0, 2),
    )
    shapes = [((1, 0, 2), (3, 5, 4)), ((1, 0, 2), (3, 0, 4)), ((1, 6, 2), (3, 0, 4)), ((1, 6, 2), (1, 5, 2))]
    assert assert_pipelines_agree(model, ({"past": signed(*a), "x": signed(*b)} for a, b in shapes)) == 4


def test_fixing_the_shape_of_an_empty_cache_leaves_a_valid_model():
    model = model_from("g (float[A,P] past, float[3,S] x) => (float[E,F] y) { y = Concat<axis=1>(past, x) }")
    feeds = {"past": signed(1, 0), "x": signed(3, 2)}
    fixed = tc.load(model).optimize(shapes={"past": [1, 0]}).to_bytes()
    np.testing.assert_array_equal(onnxruntime_outputs(fixed, feeds)["y"], feeds["x"])


def test_a_global_maximum_of_one_element_still_makes_it_finite():
    model = model_from("g (float[1,3,1,1] x) => (float[1,3,1,1] y) { y = GlobalMaxPool(x) }")
    feeds = {"x": np.float32([np.nan, -np.inf, 1]).reshape(1, 3, 1, 1)}
    after = tc.load(model).optimize().to_bytes()
    np.testing.assert_array_equal(onnxruntime_outputs(after, feeds)["y"], onnxruntime_outputs(model, feeds)["y"])


def test_a_part_that_lacks_elements_for_its_place_is_refused():
    model = model_from("g (float[A,P] past, float[B,S] x) => (float[E,F] y) { y = Concat<axis=1>(past, x) }")
    with pytest.raises(tc.Error, match="cannot be joined"):
        tc.Session(model).run(None, {"past": signed(0, 5), "x": signed(3, 2)})
