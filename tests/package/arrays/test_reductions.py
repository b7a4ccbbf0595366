"""Reductions, running totals, products of matrices, sorting and searching, against NumPy."""

import itertools

import numpy as np
import pytest
from against_numpy import DTYPES, FLOATS, Comparison, assert_same, extremes, in_pass, random_shape, small, wild

from tensorcell_sdk import arrays as xp

# On both sides of a tile and of a chunk, and with rows that are longer than either.
LARGE_SHAPES = [(4097,), (65536,), (65537,), (3, 65537), (22000, 3), (5, 16385), (7, 101, 99), (70000, 1)]


def random_axes(rng, rank):
    """Now and then, one is out of range or named twice."""
    some = tuple((rng.permutation(rank) - rank * rng.integers(2))[: rng.integers(rank + 1)].tolist())
    return [None, random_axis(rng, rank), some, some + some[:1]][rng.choice(4, p=[0.2, 0.4, 0.35, 0.05])]


def random_axis(rng, rank):
    # NumPy lets some functions take the axes 0 and -1 of an array that has none.
    return int(rng.integers(-rank, rank)) if rank and rng.random() < 0.95 else rank + 1


def cases(seed, count, fill):
    rng = np.random.default_rng(seed)
    return ((rng, fill(rng, random_shape(rng), dtype)) for dtype in DTYPES for _ in range(count))


def with_nan(rng, shape, dtype):
    """Integers of any size, or floats whose sums and products do not depend on the order."""
    if dtype not in FLOATS:
        return wild(rng, shape, dtype)
    return np.asarray(rng.choice([1, -1, 0, np.inf, -np.inf, np.nan], shape, p=[0.45, 0.45] + [0.025] * 4), dtype)


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "max", "min", "any", "all", "count_nonzero", "var", "std", "ptp"]
)
@in_pass
def test_reductions(name):
    is_rounded = name in ("mean", "var", "std")
    with Comparison() as check:
        for fill in [small, with_nan]:
            for rng, x in cases(0, 12, fill):
                if name == "prod" and x.dtype.kind == "f":
                    x = np.asarray(np.where(np.isfinite(x), np.sign(x), x))
                if is_rounded and x.dtype.kind != "f":
                    x = np.asarray(x % 100, x.dtype)
                code = f"xp.asarray(xp.{name}(a, axis=b, keepdims=c))"
                check(code, x, random_axes(rng, x.ndim), rng.random() < 0.5, ulps=16 * is_rounded, zero_signs=False)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
@in_pass
def test_extremes(name):
    with Comparison() as check:
        for rng, x in cases(1, 20, wild):
            axis = random_axis(rng, x.ndim) if rng.random() < 0.8 else None
            check(f"a.{name}(b, keepdims=c)", x, axis, rng.random() < 0.5, zero_signs=False)


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
@in_pass
def test_large_reductions(shape):
    rng = np.random.default_rng(2)
    with Comparison() as check:
        for dtype, axis in itertools.product(["bool", "int16", "float32"], [None, *range(len(shape)), (0, -1)]):
            x = small(rng, shape, dtype)
            check("a.sum(b), (a + a).max(b), a[::-1].min(b), a.any(b), a.all(b), a.mean(b)", x, axis, ulps=1)
            if dtype == "float32":
                x.flat[rng.integers(x.size, size=2)] = np.nan
            check("a.max(b), a.argmax(b), (a * a).argmin(b), a.cumsum(b)", x, axis, zero_signs=False)


@in_pass
def test_long_sums_keep_their_precision():
    x = np.random.default_rng(3).random(1 << 20, "float32") + 1
    assert_same(xp.sum(x), np.float32(x.sum(dtype=float)), ulps=8)
    assert_same(xp.var(x), np.float32(x.var(dtype=float)), ulps=8)
    halves = x[:100000].astype("float16")
    assert_same(xp.mean(halves), np.float16(halves.mean(dtype=float)), ulps=1)
    assert_same(xp.std(halves), np.float16(halves.std(dtype=float)), ulps=1)


@in_pass
def test_options_of_reductions():
    with Comparison() as check:
        for rng, x in cases(4, 6, small):
            axis, dtype = random_axis(rng, x.ndim), str(rng.choice(["int8", "int64", "float32", "float64"]))
            check("a.sum(b, c), xp.prod(a != 0, b, c), a.cumsum(b, c)", x, axis, dtype, zero_signs=False)
            check("a.var(b, ddof=1), xp.std(a, b, correction=1), a.mean(b, 'float64')", x, axis, ulps=16)
            check("xp.cumulative_sum(a, axis=b, include_initial=True), a.cumsum()", x, axis, zero_signs=False)
            check("xp.cumulative_prod(a, axis=b, include_initial=True), a.cumprod(b)", x, axis)
            if x.ndim:
                check("xp.diff(a, c, b), xp.diff(a, 1, b, 1, a)", x, axis, int(rng.integers(-1, 4)))
            for order in [0, 1, 2, 3, np.inf, -np.inf] * bool(x.size):
                check("xp.linalg.vector_norm(a, axis=b, ord=c)", x, axis, order, ulps=8)
            check("xp.linalg.norm(a), xp.linalg.norm(a, axis=b, keepdims=True)", x, axis, ulps=8)


@in_pass
def test_quantiles():
    with Comparison() as check:
        for rng, x in cases(5, 4, small):
            if x.size and x.dtype != bool:
                axis, keep = random_axes(rng, x.ndim), rng.random() < 0.5
                atol = 8 * float(np.finfo((x * 1.0).dtype).eps)
                for q in [0.0, 0.3, 1.0, 1.5, [0.5, 0.1], np.array([[0.25], [1]])]:
                    check("xp.quantile(a, b, c, keepdims=d)", x, q, axis, keep, atol=atol, zero_signs=False)
                check("xp.median(a, b, keepdims=c), xp.percentile(a, 25, b)", x, axis, keep, zero_signs=False)
        for rng, x in cases(6, 6, with_nan):
            if x.size:
                check("xp.median(a, b)", x, random_axes(rng, x.ndim), ulps=1, zero_signs=False)
        rng = np.random.default_rng(7)
        for size, dtype in itertools.product([9, 1000, 8193, 70001], ["float32", "float64", "int32", "uint64"]):
            x = abs(rng.normal(size=size) * 10.0 ** rng.integers(5, size=size)).astype(dtype)
            check("xp.quantile(a + a, [0, 0.01, 0.5, 0.999, 1]), xp.median(-a)", x, ulps=4)


@in_pass
def test_products():
    rng = np.random.default_rng(8)
    shapes = [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 1, 4, 3), (5, 3, 2)), ((2, 0), (0, 3))]
    shapes += [((0, 3), (3, 2)), ((2, 3), (2, 3)), ((), (3,)), ((3, 3), (3, 3))]
    with Comparison() as check:
        for dtype, (first, second) in itertools.product(DTYPES, shapes):
            a, b = small(rng, first, dtype), small(rng, second, rng.choice([dtype, rng.choice(DTYPES)]))
            for code in ["a @ b", "xp.dot(a, b)", "xp.outer(a, b)", "xp.tensordot(a, b, 0)"]:
                check(code, a, b, zero_signs=False)
            for code in ["xp.vecdot(a, b)", "xp.tensordot(a, b, 1)", "xp.tensordot(a, b, (0, -1))"] * bool(first):
                check(code, a, b, zero_signs=False)
        for dtype in DTYPES:
            a, b = small(rng, (2, 3, 3), dtype), small(rng, (3, 3), dtype)
            check("a @ b", small(rng, (33, 70), dtype), small(rng, (70, 35), dtype), zero_signs=False)
            for equation in ["bij,jk->bik", "bij, ij", "...j,kj->...k", "bii,jj->b"]:
                check("xp.einsum(c, a, b)", a, b, equation, zero_signs=False)
            if dtype not in FLOATS:
                check("a @ a.T", wild(rng, (4, 5), dtype))


@in_pass
def test_sorting():
    with Comparison() as check:
        for rng, x in cases(9, 15, wild):
            axis = random_axis(rng, x.ndim) if rng.random() < 0.8 else None
            check("xp.argsort(a, b, stable=True), xp.sort(a, b, stable=True)", x, axis)
            if x.ndim == 2 and len(x):
                check("xp.lexsort(a)", x)


@pytest.mark.parametrize("size", [1, 2, 1023, 1024, 8193, 70000])
@in_pass
def test_long_sorts(size):
    rng = np.random.default_rng(10)
    # The range of the keys decides how many passes a radix sort makes, or rules it out.
    rows = [rng.integers(-(2**bits), 2**bits, size) for bits in [0, 10, 11, 21, 32, 43, 44, 53, 62]]
    rows += [np.zeros(size, int), wild(rng, size, "uint64"), *(wild(rng, size, dtype) for dtype in FLOATS)]
    for x in [*rows, rng.normal(size=(2, size)).astype("float32")][:: 1 + 2 * (size > 10000)]:
        assert_same(xp.argsort(x), np.argsort(x, stable=True))
        assert_same(xp.argsort(x, descending=True), size - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1])
        kth = int(rng.integers(-size, size))
        order = np.asarray(xp.argpartition(x, kth))
        assert (np.sort(order) == np.arange(size)).all()
        parted = np.take_along_axis(x, order, -1)
        assert_same(xp.partition(x, kth), parted)
        sides = [np.sort(side) for side in np.split(parted, [kth % size, kth % size + 1], -1)]
        np.testing.assert_array_equal(np.concatenate(sides, -1), np.sort(x))


@pytest.mark.parametrize("fill", [small, wild])
@in_pass
def test_sets_and_searches(fill):
    with Comparison() as check:
        rng = np.random.default_rng(11)
        long = [(rng, fill(rng, 9000, dtype)) for dtype in ["int8", "int64", "float32"]]
        for rng, x in [*cases(11, 5, fill), *long]:
            other = fill(rng, rng.integers(8), rng.choice([x.dtype.name, rng.choice(DTYPES)]))
            check("xp.unique(a, True, True, True), xp.unique(a), xp.unique_all(a)", x, zero_signs=False)
            check("xp.unique_counts(a), xp.sort(xp.unique_values(a))", x, zero_signs=False)
            # Only `unique_all` keeps the NaNs in their order in NumPy.
            check("xp.unique_inverse(a)", x, oracle="xp.unique_all(a)[::2]", zero_signs=False)
            check("xp.isin(a, b), xp.isin(b, a, invert=True), xp.isin(a, 1)", x, other)
            check("xp.union1d(a, b), xp.setdiff1d(a, b)", x, other, zero_signs=False)
            # NumPy takes elements of one array that round to the same float to be in both.
            exact = "xp.intersect1d(a.astype(xp.result_type(a, b)), b.astype(xp.result_type(a, b)))"
            check("xp.intersect1d(a, b)", x, other, oracle=exact, zero_signs=False)
            check("xp.searchsorted(a, b), a.searchsorted(b, 'right'), a.searchsorted(1.5)", np.sort(other), x)
            check("xp.searchsorted(a, b, sorter=xp.argsort(a))", other, x)
            check("xp.flatnonzero(a), xp.argwhere(a)", x)
            check("xp.nonzero(a)", x)


@in_pass
def test_signed_and_unsigned_integers_are_found_exactly():
    signed, unsigned = extremes("int64"), extremes("uint64")
    for x, wanted in [(signed, unsigned[::2]), (unsigned, signed[::2]), (unsigned, signed[None, 1::2])]:
        assert xp.isin(x, wanted).tolist() == [it in wanted.ravel().tolist() for it in x.tolist()]


@in_pass
def test_counting():
    rng = np.random.default_rng(12)
    with Comparison() as check:
        for size, dtype in itertools.product([1, 17, 9000], ["bool", "uint8", "int32", "int64", "float32"]):
            x = rng.integers(50, size=size).astype(dtype)
            check("xp.bincount(a), xp.bincount(a, b), xp.bincount(a, minlength=70)", x, small(rng, size, "float32"))
        for code in ["a - 3", "a[None]", "a, a[1:]", "a, minlength=-1", "a[:0], minlength=2"]:
            check(f"xp.bincount({code})", np.arange(5))
        for dtype in ["int32", "float32", "float64"]:
            x = (rng.normal(size=(50, 100)) * 20).astype(dtype)
            for code in [
                "a",
                "a, 128, (-30, 30)",
                "a, [-5, 0, 1, 20]",
                "a * 0, 3",
                "a, 4, weights=(a > 0) * 2",
                "a[:0]",
            ]:
                check(f"xp.histogram({code})[0].astype(float)", x)
                check(f"xp.histogram({code})[1]", x, atol=1e-5)
            check("xp.digitize(a, [-3, 0, 8]), xp.digitize(a, [-3, 0, 8], True), xp.digitize(a, [8, 0, -3])", x)
        for code in ["a, 0", "a, [2, 1]", "a, 3, (2, 1)", "a * xp.nan"]:
            check(f"xp.histogram({code})", extremes("int8"))


@in_pass
def test_many_quantiles_at_once():
    x = np.random.default_rng(0).normal(size=5000)
    q = np.linspace(0, 1, 257)
    np.testing.assert_allclose(xp.quantile(xp.asarray(x), xp.asarray(q)), np.quantile(x, q), rtol=1e-12)
