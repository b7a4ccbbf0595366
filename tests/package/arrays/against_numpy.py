"""Runs a test inside a pass, where arrays are valid, and compares what they give with NumPy."""

import functools
import tempfile
import warnings
from pathlib import Path

import numpy as np

import tensorcell as tc
from tensorcell_sdk import arrays as xp

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


@functools.cache
def small_model():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.tcg"
        path.write_text("graph (x: f32[2]) -> (y) { y = Neg(x) }")
        return tc.load(path)


def run_pass(body, model=None):
    """Calls `body(graph)` as a pass."""
    ran = []

    def test(graph):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            ran.append(body(graph))

    (model or small_model()).optimize(test)
    (result,) = ran
    return result


def in_pass(test):
    return functools.wraps(test)(lambda *args, **kwargs: run_pass(lambda _: test(*args, **kwargs)))


def extremes(dtype):
    """The values of a type at which functions tend to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 1e-4, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 88.5, 1000, info.max, np.inf]
        return np.array([*sizes, *(-float(it) for it in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    near = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, info.max // 2, info.max // 2 + 1, info.max - 1, info.max]
    return np.array(near + [-1, -2, -7, info.min + 1, info.min] * (dtype.kind == "i"), dtype)


def small(rng, shape, dtype):
    """Whole numbers with many ties, whose sums are exact in any order."""
    kind = np.dtype(dtype).kind
    return np.asarray(rng.integers(0 if kind in "bu" else -3, 2 if kind == "b" else 4, shape)).astype(dtype)


def wild(rng, shape, dtype):
    return np.asarray(rng.choice(extremes(dtype), shape), dtype)


def random_shape(rng, least_rank=0):
    return tuple(rng.choice([0, 1, 2, 3, 4, 5], rng.integers(least_rank, 5), p=[0.05, *[0.19] * 5]).tolist())


def to_host(value):
    if isinstance(value, list | tuple):
        return type(value)(map(to_host, value))
    return xp.asarray(value) if isinstance(value, np.ndarray) else value


def difference(actual, expected, ulps=0, atol=0, zero_signs=True):
    """What is wrong with a result, if anything. Without `ulps`, floats must be the same numbers."""
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            return f"{actual!r}, not {expected!r}"
        found = (difference(*pair, ulps, atol, zero_signs) for pair in zip(actual, expected, strict=True))
        return next(filter(None, found), None)
    if isinstance(expected, np.ndarray | np.generic) and not isinstance(actual, xp.Array):
        return f"{actual!r}, not an array"
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    # As bytes, a boolean that was never written is neither true nor false.
    same = (actual.view(np.uint8) if actual.dtype == bool else actual) == expected
    if expected.dtype.kind == "f":
        if ulps or atol:
            info = np.finfo(expected.dtype)
            wide = expected.astype(float)
            bound = ulps * (float(info.eps) * abs(wide) + float(info.smallest_subnormal)) + atol
            same |= (abs(actual - wide) <= bound) & np.isfinite(expected)
        if zero_signs:
            same &= (actual != 0) | (expected != 0) | (np.signbit(actual) == np.signbit(expected))
        same |= np.isnan(actual) & np.isnan(expected)
    if not same.all():
        wrong = np.flatnonzero(~same)[:4]
        return f"{actual.flat[wrong].tolist()}, not {expected.flat[wrong].tolist()}, at {wrong.tolist()}"
    return None


def assert_same(actual, expected, **tolerance):
    assert not (found := difference(actual, expected, **tolerance)), found


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        return error


def brief(value):
    if isinstance(value, list | tuple):
        return f"({', '.join(map(brief, value))})"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{value.tolist() if value.size < 7 else ''}"
    return repr(value)


class Comparison:
    """Collects the cases in which arrays differ from NumPy, so that a failure shows many."""

    def __init__(self):
        self.differences = []
        self.results = 0

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            assert not self.differences, f"{len(self.differences)} differ:\n" + "\n".join(self.differences[:12])
            assert self.results, "NumPy refused every case"

    def __call__(self, code, *arguments, oracle=None, **tolerance):
        """`code` is an expression of the module `xp` and the arguments `a`, `b`, `c` and `d`, or a function of them."""
        expected = outcome(as_function(oracle or code), np, *arguments)
        actual = outcome(as_function(code), xp, *to_host(arguments))
        if isinstance(expected, Exception):
            # A listed difference: the host has no kind of failure for an overflow.
            kind = ValueError() if isinstance(expected, OverflowError) and type(actual) is ValueError else expected
            is_same = isinstance(actual, Exception) and isinstance(kind, type(actual))
            found = None if is_same else f"{actual!r:.100}, not {expected!r}"
        else:
            self.results += 1
            found = repr(actual) if isinstance(actual, Exception) else difference(actual, expected, **tolerance)
        if found:
            self.differences.append(f"{getattr(code, '__name__', code)} of {brief(arguments)}: {found}")


@functools.cache
def as_function(code):
    return eval(f"lambda xp, a=None, b=None, c=None, d=None: ({code})") if isinstance(code, str) else code
