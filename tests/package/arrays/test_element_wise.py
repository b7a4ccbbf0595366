"""Functions of each element, operators, conversions and type promotion, against NumPy."""

import itertools
import operator

import numpy as np
import pytest
import scipy.special
from against_numpy import DTYPES, FLOATS, Comparison, assert_same, extremes, in_pass, random_shape, small, wild

from tensorcell_sdk import arrays as xp

EXACT_UNARY = """abs negative positive sign signbit ceil floor trunc round square sqrt isfinite isinf isnan logical_not
    bitwise_invert real imag conj nan_to_num"""
ROUNDED_UNARY = "exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
EXACT_BINARY = """add subtract multiply divide remainder copysign nextafter equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift
    bitwise_right_shift"""
ROUNDED_BINARY = "floor_divide pow atan2 hypot logaddexp"
SYMBOLS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="]
NUMBERS = [True, 0, 2, -3, 200, 70000, 2**63 - 1, 2**63, 2**70, -(2**70), 1.5, -0.0, 1e300, float("nan")]


def tolerance(name):
    # NumPy's choice between equal zeros depends on the CPU or on the type.
    zero_signs = name not in ("maximum", "minimum", "nextafter")
    # NumPy's float32 loses digits where the terms cancel.
    exact = "xp.logaddexp(a, b, dtype=float).astype(xp.logaddexp(a, b).dtype)" if name == "logaddexp" else None
    return {"zero_signs": zero_signs, "ulps": 4 * (name in ROUNDED_BINARY.split()), "oracle": exact}


@pytest.mark.parametrize("name", EXACT_UNARY.split() + ROUNDED_UNARY.split())
@in_pass
def test_functions_of_one_array(name):
    rng = np.random.default_rng(0)
    with Comparison() as check:
        for dtype in DTYPES:
            spread = (rng.normal(size=300) * 10.0 ** rng.integers(-6, 3, 300)).astype(dtype)
            for x in [extremes(dtype), spread, small(rng, (), dtype), small(rng, (2, 0), dtype)]:
                bounds = {"ulps": 4 * (name in ROUNDED_UNARY.split())}
                if name in ("sin", "cos") and x.itemsize < 8 and dtype not in ("int32", "uint32"):
                    # A listed difference: in float32, their error is absolute.
                    bounds |= {"atol": 2e-7, "zero_signs": False}
                check(f"xp.{name}(a)", x, **bounds)
        for number in [True, 2, 0.5]:
            check(f"xp.{name}(a)", number, oracle=f"xp.{name}(xp.asarray(a))", ulps=4)


@pytest.mark.parametrize("dtype", FLOATS)
@in_pass
def test_functions_of_floats_alone(dtype):
    x = np.concatenate([extremes(dtype), np.linspace(-20, 20, 999, dtype=dtype)])
    assert_same(xp.reciprocal(x), np.reciprocal(x))
    assert_same(xp.erf(x), scipy.special.erf(x.astype(float)).astype(dtype), ulps=8)
    assert_same(xp.sigmoid(x), scipy.special.expit(x.astype(float)).astype(dtype), ulps=8, atol=np.finfo(dtype).tiny)
    with pytest.raises(TypeError):
        xp.reciprocal([1, 2])


@pytest.mark.parametrize("name", [*EXACT_BINARY.split(), *ROUNDED_BINARY.split(), "maximum", "minimum"])
@in_pass
def test_functions_of_every_pair_of_types(name):
    with Comparison() as check:
        for first, second in itertools.product(DTYPES, DTYPES):
            a, b = extremes(first)[:, None], extremes(second)
            check(f"xp.{name}(a, b)", a, b, **tolerance(name))
            if name == "pow":
                check("xp.pow(a, b)", a, b[b >= 0], **tolerance(name))


@pytest.mark.parametrize("symbol", SYMBOLS)
@in_pass
def test_operators_with_python_numbers(symbol):
    with Comparison() as check:
        for dtype, number in itertools.product(DTYPES, NUMBERS):
            for code in (f"a {symbol} b", f"b {symbol} a"):
                check(code, extremes(dtype), number, ulps=4 * (symbol in ("//", "**")))


@in_pass
def test_operands_broadcast():
    rng = np.random.default_rng(1)
    with Comparison() as check:
        for _ in range(200):
            shape = random_shape(rng)
            a, b, c = (
                small(rng, [rng.choice([size, 1, 2], p=[0.6, 0.37, 0.03]) for size in shape[rng.integers(3) :]], dtype)
                for dtype in rng.choice(DTYPES, 3)
            )
            check(f"a {rng.choice([it for it in SYMBOLS if it != '**'])} b", a, b)
            check("xp.where(a, b, c)", a, b, c)
            check("xp.clip(a, b, c)", a, b, c)
            check("xp.broadcast_arrays(a, b, c)", a, b, c)
            check("xp.broadcast_shapes(a.shape, b.shape)", a, b)
            check("divmod(a, b), divmod(3, b)", a, b)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
@in_pass
def test_in_place_operators(name):
    def update(xp, a, b):
        target = a.copy()
        return getattr(operator, f"i{name}")(target, b) is target, target

    rng = np.random.default_rng(2)
    with Comparison() as check:
        for dtype in DTYPES:
            others = [small(rng, 3, other) for other in DTYPES]
            if name == "pow":
                others = list(map(abs, others))
            for other in [*others, True, 2, 2.5, [1, 2, 3], abs(small(rng, (2, 2, 3), dtype))]:
                check(update, small(rng, (2, 3), dtype), other, ulps=4 * (name == "pow"))


@in_pass
def test_conversions():
    rng = np.random.default_rng(3)
    # Rounding these twice, by way of a type in between, gives the wrong neighbour.
    ties = [np.array([1 + 2.0**-11 + 2.0**-40]), np.array([2**60 + 2**36 + 1]), np.array([2**63 + 2**39 + 1], "uint64")]
    with Comparison() as check:
        for x in [*map(extremes, DTYPES), *ties, *(wild(rng, 5000, dtype) for dtype in ["float32", "int64"])]:
            for dtype in DTYPES:
                if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
                    # NumPy leaves the others to the CPU.
                    info = np.iinfo(dtype)
                    check("a.astype(b)", x[(x.astype(float) > info.min - 1) & (x.astype(float) < info.max)], dtype)
                else:
                    check("a.astype(b)", x, dtype)


@in_pass
def test_types_that_numpy_lacks():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = np.random.default_rng(4).normal(0, 3, 5001).astype("float32")
    for name in ["bfloat16", "float8_e4m3fn", "float8_e5m2"]:
        assert_same(xp.astype(x, name).astype("float32"), x.astype(getattr(ml_dtypes, name)).astype("float32"))
    halves, expected = xp.astype(x, xp.bfloat16), x.astype(ml_dtypes.bfloat16)
    for function in [lambda it: it * it + it, lambda it: abs(it[::-2]), lambda it: it.max(), lambda it: it // it[:1]]:
        assert function(halves).dtype == xp.bfloat16
        assert_same(function(halves).astype("float32"), function(expected).astype("float32"))
    for dtype, values in [(xp.int4, [-8, 7, -1]), (xp.uint4, [0, 15, 3])]:
        packed = xp.asarray(values, dtype)
        assert packed.data == bytes([values[0] & 15 | (values[1] & 15) << 4, values[2] & 15])
        assert packed.copy().reshape(3, 1).tolist() == [[it] for it in values]
        with pytest.raises(TypeError, match="does not take elements"):
            packed + packed


@in_pass
def test_functions_with_options():
    rng = np.random.default_rng(5)
    with Comparison() as check:
        for dtype in DTYPES:
            x = extremes(dtype)
            check("-a, +a, abs(a)", x)
            check("~a", x)
            check("a ** 0.5, a ** -1.0", x, ulps=4)
            check("xp.where(a)", x)
            check("xp.isclose(a[:, None], a), xp.isclose(a, 1.4, 0.1, 0.3), xp.isclose(a, a, equal_nan=True)", x)
            check("xp.allclose(a, a), xp.array_equal(a, a), xp.array_equal(a, a[1:])", x)
            check("xp.nan_to_num(a, nan=1, posinf=2, neginf=3)", x)
            for low, high in [(0, 5), (None, 2), (1, None), (-1000, 1000), (0.5, 2.5), (3, 1)]:
                check("xp.clip(a, b, c)", x, low, high, zero_signs=False)
            for number in [True, 3, 2.5]:
                check("xp.where(a > 1, a, b), xp.where(a, b, 1), xp.maximum(a, b)", x, number)
            for decimals in [-2, -1, 1, 3] * (dtype != "bool"):
                check("xp.round(a, b)", (rng.random(99) * 120).astype(dtype), decimals)
        for dtype in FLOATS:
            check("xp.frexp(a)", extremes(dtype))
            check("xp.ldexp(a[:, None], b)", extremes(dtype), np.array([0, 1, -3, 30, -150, 1100, -1080, 2**31 - 1]))


@in_pass
def test_questions_about_types():
    for first in DTYPES:
        for second in [*DTYPES, True, 1, 1.0]:
            assert xp.result_type(first, second) == getattr(xp, np.result_type(first, second).name)
        for second in DTYPES:
            assert xp.can_cast(first, second) == np.can_cast(first, second)
        for second, third in itertools.combinations(DTYPES, 2):
            expected = np.result_type(first, second, third).name
            assert xp.result_type(first, second, third) == getattr(xp, expected), (first, second, third)
        for kind in ["bool", "signed integer", "unsigned integer", "integral", "real floating", ("bool", "numeric")]:
            assert xp.isdtype(getattr(xp, first), kind) == np.isdtype(np.dtype(first), kind)
    for dtype in DTYPES[1:]:
        name, more = ("finfo", ["eps", "smallest_normal", "tiny"]) if dtype in FLOATS else ("iinfo", [])
        for field in ["bits", "min", "max", *more]:
            assert getattr(getattr(xp, name)(dtype), field) == getattr(getattr(np, name)(dtype), field)
