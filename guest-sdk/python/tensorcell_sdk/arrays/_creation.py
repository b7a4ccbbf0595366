"""Functions that make arrays. As in NumPy, the default types are int64 and float64."""

import math
from typing import Any

from . import _dtypes
from ._array import Array, ArrayLike, asarray, call, from_bytes, sizes
from ._dtypes import DTypeLike, bits_of, dtype_of, kind_order
from ._elementwise import floor, where

__all__ = [
    "arange", "array", "empty", "empty_like", "eye", "from_dlpack", "frombuffer", "full", "full_like", "identity",
    "linspace", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def array(obj: Any, /, dtype: DTypeLike = None) -> Array:
    return asarray(obj, dtype, copy=True)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    return asarray(x, copy=copy, device=device)


def frombuffer(data: bytes, /, dtype: DTypeLike = _dtypes.float64) -> Array:
    """An array of one axis, from little-endian bytes."""
    return from_bytes(dtype_of(dtype), [8 * len(data) // bits_of(dtype_of(dtype))], bytes(data))


def arange(start: Any, /, stop: Any = None, step: Any = 1, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (it.item() if hasattr(it, "item") else it for it in bounds)
    if isinstance(start + stop + step, int):
        result = call("arange", (), (start, stop, step))
    elif not step or not math.isfinite(stop - start):
        raise ValueError(f"arange: steps of {step} do not lead from {start} to {stop}")
    else:
        result = call("arange", (), (0, math.ceil((stop - start) / step), 1)) * float(step) + start
    return asarray(result, dtype, device=device)


def linspace(
    start: float, stop: float, /, num: int = 50, endpoint: bool = True, dtype: DTypeLike = None, *, device: Any = None
) -> Array:
    if num < 0:
        raise ValueError(f"linspace: {num} is not a number of samples")
    result = arange(num) * ((stop - start) / max(num - endpoint, 1)) + start
    if endpoint and num > 1:
        result[-1] = stop
    if dtype is not None and kind_order(dtype_of(dtype)) in (1, 2):
        result = floor(result)
    return asarray(result, dtype, device=device)


def full(shape: Any, fill_value: ArrayLike, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    if dtype is not None or device is not None:
        fill_value = asarray(fill_value, dtype, device=device)
    return call("broadcast_to", (fill_value,), sizes(shape))


def zeros(shape: Any, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Any, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    return full(shape, 1.0, dtype, device=device)


def full_like(x: ArrayLike, /, fill_value: ArrayLike, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    x = asarray(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, device=device)


def zeros_like(x: ArrayLike, /, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    return full_like(x, 0, dtype, device=device)


def ones_like(x: ArrayLike, /, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    return full_like(x, 1, dtype, device=device)


empty = zeros
empty_like = zeros_like


def _diagonals(rows: int, columns: int) -> Array:
    """The number of the diagonal that each element lies on."""
    if min(rows, columns) < 0:
        raise ValueError(f"{min(rows, columns)} is not a size")
    return arange(columns) - arange(rows)[:, None]


def eye(n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    ones = _diagonals(n_rows, n_rows if n_cols is None else n_cols) == k
    return asarray(ones, _dtypes.float64 if dtype is None else dtype, device=device)


def identity(n: int, /, dtype: DTypeLike = None) -> Array:
    return eye(n, dtype=dtype)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    x = asarray(x)
    return where(_diagonals(x.shape[-min(2, x.ndim)], x.shape[-1]) <= k, x, False)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    x = asarray(x)
    return where(_diagonals(x.shape[-min(2, x.ndim)], x.shape[-1]) >= k, x, False)


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: the indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    vectors = [
        asarray(it).reshape([-1 if at == axis else 1 for at in sorted(axes)])
        for it, axis in zip(arrays, axes, strict=True)
    ]
    return tuple(full([vectors[axis].size for axis in axes], vector) for vector in vectors)
