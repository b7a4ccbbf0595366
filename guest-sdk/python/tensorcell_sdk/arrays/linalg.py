"""Norms. There are no decompositions or solvers."""

import math
from typing import Any

from ._array import Array, ArrayLike, asarray
from ._dtypes import kind_order
from ._elementwise import sqrt

__all__ = ["norm", "vector_norm"]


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
