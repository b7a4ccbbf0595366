"""Reductions, running totals and products of matrices."""

import builtins
import math
from typing import Any

from ._array import Array, ArrayLike, asarray, call, sizes
from ._creation import full
from ._dtypes import DTypeLike, bfloat16, float16, float32, kind_order
from ._elementwise import floor, isclose, isnan, minimum, sqrt, where
from ._manipulation import along, axes_of, concat, diagonal, expand_dims, flat_unless, moveaxis
from ._searching import sort

__all__ = [
    "all", "allclose", "any", "argmax", "argmin", "array_equal", "count_nonzero", "cumulative_prod", "cumulative_sum",
    "diff", "dot", "matmul", "max", "mean", "median", "min", "outer", "percentile", "prod", "ptp", "quantile", "std",
    "sum", "tensordot", "trace", "var", "vecdot",
]  # fmt: skip


def _reduce(name: str, x: ArrayLike, axis: Any, keepdims: bool, dtype: DTypeLike = None) -> Array:
    x = asarray(x, dtype)
    if axis is None and not keepdims:
        return asarray(call(name, (x,)), dtype)
    return asarray(call(name, (x,), (bool(keepdims), *(range(x.ndim) if axis is None else sizes(axis)))), dtype)


def sum(x: ArrayLike, /, axis: Any = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return _reduce("sum", x, axis, keepdims, dtype)


def prod(x: ArrayLike, /, axis: Any = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return _reduce("prod", x, axis, keepdims, dtype)


def mean(x: ArrayLike, /, axis: Any = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return _reduce("mean", x, axis, keepdims, dtype)


def max(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce("max", x, axis, keepdims)


def min(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce("min", x, axis, keepdims)


def ptp(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


def any(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce("any", x, axis, keepdims)


def all(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce("all", x, axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum(asarray(x, bool), axis, keepdims=keepdims)


def var(x: ArrayLike, /, axis: Any = None, *, correction: float = 0, ddof: float = 0, keepdims: bool = False) -> Array:
    x = asarray(x)
    if x.dtype in (float16, bfloat16):
        return var(x.astype(float32), axis, correction=correction, ddof=ddof, keepdims=keepdims).astype(x.dtype)
    count = math.prod(x.shape[at] for at in axes_of(axis, x.ndim))
    squares = sum((x - mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return squares / float(builtins.max(count - correction - ddof, 0))


def std(x: ArrayLike, /, axis: Any = None, *, correction: float = 0, ddof: float = 0, keepdims: bool = False) -> Array:
    return sqrt(var(x, axis, correction=correction, ddof=ddof, keepdims=keepdims))


def _kept(shape: tuple[int, ...], axis: Any) -> list[int]:
    reduced = axes_of(axis, len(shape))
    return [1 if at in reduced else size for at, size in enumerate(shape)]


def _position(name: str, x: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    x = asarray(x)
    flat, at = flat_unless(x, axis)
    found = call(name, (flat,), (at,))
    return found.reshape(_kept(x.shape, axis)) if keepdims else found


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _position("argmax", x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _position("argmin", x, axis, keepdims)


def _merged(x: Array, axis: Any) -> tuple[Array, list[int]]:
    """The array with these axes as one, the last; and the sizes of the others."""
    axes = sorted(axes_of(axis, x.ndim))
    others = [size for at, size in enumerate(x.shape) if at not in axes]
    if not (count := math.prod(x.shape[at] for at in axes)):
        raise ValueError(f"a quantile needs an element, but the array has shape {x.shape}")
    return moveaxis(x, axes, list(range(-len(axes), 0))).reshape(*others, count), others


def _ranked(x: Array, ranks: ArrayLike) -> Array:
    """For each rank in the last axis, its elements as floats; NaN where that axis has any."""
    ranks = concat([ranks, [x.shape[-1] - 1]])
    found = call("order_statistics", (x,), ranks.tolist()) if x.ndim == 1 else moveaxis(sort(x)[..., ranks], -1, 0)
    # NaN sorts last.
    return where(isnan(found[-1]), math.nan, found[:-1])


def quantile(x: ArrayLike, q: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """With linear interpolation. Without an axis, it neither sorts nor copies the array."""
    x = asarray(x)
    fractions = asarray(q, float)
    if not all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("quantile: q must be from 0 to 1")
    rows, others = _merged(x, axis)
    last = rows.shape[-1] - 1
    places = fractions.flatten() * last
    below = floor(places).astype(int)
    low, high = _ranked(rows, concat([below, minimum(below + 1, last)])).reshape(2, len(places), *others)
    share = (places - below).reshape([len(places)] + [1] * len(others))
    share = share.astype(low.dtype) if type(q) in (int, float) else share
    between = where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return where(share == 0, low, between).reshape((*fractions.shape, *(_kept(x.shape, axis) if keepdims else others)))


def percentile(x: ArrayLike, q: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return quantile(x, q / 100 if isinstance(q, int | float) else asarray(q) / 100, axis, keepdims=keepdims)


def median(x: ArrayLike, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    x = asarray(x)
    rows, others = _merged(x, axis)
    middle = range((rows.shape[-1] - 1) // 2, rows.shape[-1] // 2 + 1)
    return mean(_ranked(rows, middle), 0).reshape(_kept(x.shape, axis) if keepdims else others)


def _running(name: str, x: ArrayLike, axis: int | None, dtype: DTypeLike, initial: int | None) -> Array:
    x, axis = flat_unless(asarray(x, dtype), axis)
    totals = asarray(call(name, (x,), (axis,)), dtype)
    return totals if initial is None else concat([full(_kept(x.shape, axis), initial, totals.dtype), totals], axis)


def cumulative_sum(
    x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None, *, include_initial: bool = False
) -> Array:
    return _running("cumulative_sum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None, *, include_initial: bool = False
) -> Array:
    return _running("cumulative_prod", x, axis, dtype, 1 if include_initial else None)


def diff(x: ArrayLike, /, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> Array:
    if n < 0:
        raise ValueError(f"diff: the order cannot be {n}")
    x, axis = flat_unless(x, axis)
    parts = [asarray(part) for part in (prepend, x, append) if part is not None] if n else [x]
    x = concat([part if part.shape else full(_kept(x.shape, axis), part) for part in parts], axis)
    for _ in range(n):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = later != earlier if kind_order(x.dtype) == 0 else later - earlier
    return x


def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a: ArrayLike, b: ArrayLike, /) -> bool:
    a, b = asarray(a), asarray(b)
    return a.shape == b.shape and bool(all(a == b))


def trace(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None) -> Array:
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return call("matmul", (asarray(x1), asarray(x2)))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    x1, x2 = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError(f"vecdot: the vectors have sizes {x1.shape[-1]} and {x2.shape[-1]}")
    products = x1 * x2
    return sum(products, -1).astype(products.dtype)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: Any = 2) -> Array:
    x1, x2 = asarray(x1), asarray(x2)
    first, second = map(sizes, (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int) else axes)
    count = len(first)
    x1, x2 = moveaxis(x1, first, list(range(-count, 0))), moveaxis(x2, second, list(range(count)))
    rows, inner, columns = x1.shape[: x1.ndim - count], x2.shape[:count], x2.shape[count:]
    if x1.shape != rows + inner:
        raise ValueError(f"tensordot: the summed axes have sizes {x1.shape[len(rows) :]} and {inner}")
    product = x1.reshape(math.prod(rows), math.prod(inner)) @ x2.reshape(math.prod(inner), math.prod(columns))
    return product.reshape(rows + columns)


def dot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    x1, x2 = asarray(x1), asarray(x2)
    return tensordot(x1, x2, (-1, -builtins.min(2, x2.ndim))) if x1.shape and x2.shape else x1 * x2


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return expand_dims(asarray(x1).flatten(), 1) * asarray(x2).flatten()
