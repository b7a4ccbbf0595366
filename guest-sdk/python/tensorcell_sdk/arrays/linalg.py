"""Norms and products. There are no decompositions or solvers."""

import math
from typing import Any

from . import _manipulation
from ._array import Array, ArrayLike, asarray
from ._dtypes import DTypeLike, kind_order
from ._elementwise import sqrt
from ._manipulation import matrix_transpose
from ._statistics import matmul, outer, tensordot, vecdot

__all__ = [
    "diagonal", "matmul", "matrix_transpose", "norm", "outer", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


def vector_norm(x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Array:
    x = asarray(x)
    sizes = abs(x if kind_order(x.dtype) == 3 else x.astype(float))
    if math.isinf(ord):
        return (sizes.max if ord > 0 else sizes.min)(axis, keepdims=keepdims)
    if ord == 0:
        return (sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    total = (sizes if ord == 1 else sizes**ord).sum(axis, keepdims=keepdims)
    return total if ord == 1 else sqrt(total) if ord == 2 else total ** (1 / ord)


def norm(x: ArrayLike, /, ord: float | None = None, axis: Any = None, keepdims: bool = False) -> Array:
    """NumPy's norm of vectors, or the Frobenius norm of matrices."""
    x = asarray(x)
    if ord is not None and (isinstance(axis, tuple) or (axis is None and x.ndim != 1)):
        raise ValueError("norm: of a matrix, there is only the default norm; see vector_norm")
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    return _manipulation.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    return diagonal(x, offset=offset).sum(-1, dtype)
