"""Functions that rearrange or select elements."""

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from ._array import Array, ArrayLike, asarray, call, sizes
from ._creation import arange, full, zeros
from ._dtypes import kind_order

__all__ = [
    "append", "array_split", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "column_stack", "concat", "diag",
    "diagonal", "expand_dims", "flip", "hstack", "matrix_transpose", "moveaxis", "pad", "permute_dims",
    "put_along_axis", "ravel", "repeat", "reshape", "roll", "split", "squeeze", "stack", "swapaxes", "take",
    "take_along_axis", "tile", "unravel_index", "unstack", "vstack",
]  # fmt: skip


def axis_of(axis: int, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise IndexError(f"axis {axis} is out of range for an array with {ndim} axes")
    return operator.index(axis) % ndim


def axes_of(axes: Any, ndim: int) -> list[int]:
    """`None` stands for all."""
    found = list(range(ndim)) if axes is None else [axis_of(axis, ndim) for axis in sizes(axes)]
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is named twice in {axes}")
    return found


def flat_unless(x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """The array and the axis. Without an axis, the array is read as having one."""
    x = asarray(x)
    return (x.flatten(), 0) if axis is None else (x, axis_of(axis, x.ndim))


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The index that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def reshape(x: ArrayLike, /, shape: Any, *, copy: bool | None = None) -> Array:
    return asarray(x, copy=copy).reshape(shape)


def ravel(x: ArrayLike, /) -> Array:
    return asarray(x).ravel()


def permute_dims(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    return asarray(x).transpose(axes)


def swapaxes(x: ArrayLike, axis1: int, axis2: int, /) -> Array:
    x = asarray(x)
    order = list(range(x.ndim))
    first, second = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    order[first], order[second] = second, first
    return x.transpose(order)


def matrix_transpose(x: ArrayLike, /) -> Array:
    return asarray(x).mT


def moveaxis(x: ArrayLike, source: Any, destination: Any, /) -> Array:
    x = asarray(x)
    moved = axes_of(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(axes_of(destination, x.ndim), moved, strict=True)):
        order.insert(place, axis)
    return x.transpose(order)


def expand_dims(x: ArrayLike, /, axis: Any = 0) -> Array:
    x = asarray(x)
    shape = list(x.shape)
    for new in sorted(axes_of(axis, x.ndim + len(sizes(axis)))):
        shape.insert(new, 1)
    return x.reshape(shape)


def squeeze(x: ArrayLike, /, axis: Any = None) -> Array:
    x = asarray(x)
    gone = [at for at in axes_of(axis, x.ndim) if axis is not None or x.shape[at] == 1]
    if any(x.shape[at] != 1 for at in gone):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} does not have size 1")
    return x.reshape([size for at, size in enumerate(x.shape) if at not in gone])


def broadcast_to(x: ArrayLike, /, shape: Any) -> Array:
    return call("broadcast_to", (x,), sizes(shape))


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    common = asarray(False)
    for shape in shapes:
        common = common | full(shape, False)
    return common.shape


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    converted = list(map(asarray, arrays))
    shape = broadcast_shapes(*(it.shape for it in converted))
    return tuple(broadcast_to(it, shape) for it in converted)


def concat(arrays: Iterable[ArrayLike], /, axis: int | None = 0) -> Array:
    if axis is None:
        return call("concat", [asarray(it).flatten() for it in arrays])
    return call("concat", list(arrays), (axis,))


def stack(arrays: Iterable[ArrayLike], /, axis: int = 0) -> Array:
    return concat([expand_dims(it, axis) for it in arrays], axis)


def hstack(arrays: Iterable[ArrayLike], /) -> Array:
    parts = [it if it.shape else it[None] for it in map(asarray, arrays)]
    return concat(parts, int(any(it.ndim > 1 for it in parts)))


def vstack(arrays: Iterable[ArrayLike], /) -> Array:
    return concat([it[(None,) * (2 - it.ndim)] for it in map(asarray, arrays)])


def column_stack(arrays: Iterable[ArrayLike], /) -> Array:
    return concat([it if it.ndim > 1 else it.reshape(it.size, 1) for it in map(asarray, arrays)], 1)


def append(x: ArrayLike, values: ArrayLike, /, axis: int | None = None) -> Array:
    return concat([asarray(x), asarray(values)], axis)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    x, axis = flat_unless(x, axis)
    return tuple(x[along(axis, at)] for at in range(x.shape[axis]))


def array_split(x: ArrayLike, indices_or_sections: Any, /, axis: int = 0) -> list[Array]:
    x, axis = flat_unless(x, axis)
    cuts = asarray(indices_or_sections).tolist()
    if isinstance(cuts, int):
        if cuts <= 0:
            raise ValueError(f"an array cannot be split into {cuts} parts")
        size, longer = divmod(x.shape[axis], cuts)
        cuts = [part * size + min(part, longer) for part in range(1, cuts)]
    return [x[along(axis, slice(*bounds))] for bounds in pairwise([None, *cuts, None])]


def split(x: ArrayLike, indices_or_sections: Any, /, axis: int = 0) -> list[Array]:
    parts = array_split(x, indices_or_sections, axis)
    if not asarray(indices_or_sections).shape and parts[0].shape != parts[-1].shape:
        raise ValueError(f"split: axis {axis} of shape {asarray(x).shape} has no {len(parts)} equal parts")
    return parts


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    if (x := asarray(x)).ndim < 2:
        raise ValueError(f"an array of shape {x.shape} has no diagonal")
    x = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    places = arange(min(x.shape[-2:]))
    return x[..., places, places]


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """The diagonal of a matrix, or the matrix that has this diagonal."""
    if (x := asarray(x)).ndim > 2:
        raise ValueError(f"diag: it takes one or two axes, not {x.ndim}")
    if x.ndim != 1:
        return diagonal(x, k)
    matrix = zeros([len(x) + abs(k)] * 2, x.dtype)
    matrix[arange(len(x)) + max(-k, 0), arange(len(x)) + max(k, 0)] = x
    return matrix


def unravel_index(indices: ArrayLike, shape: Any, /) -> tuple[Array, ...]:
    rest = asarray(indices)
    if kind_order(rest.dtype) == 3:
        raise TypeError("unravel_index: the indices must be integers")
    rest = rest.astype(int)
    if ((rest < 0) | (rest >= math.prod(sizes(shape)))).any():
        raise ValueError(f"unravel_index: an index is out of range for shape {shape}")
    inner = []
    for size in sizes(shape)[:0:-1]:
        rest, position = divmod(rest, size)
        inner.append(position)
    return rest, *inner[::-1]


def flip(x: ArrayLike, /, axis: Any = None) -> Array:
    x = asarray(x)
    flipped = axes_of(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if at in flipped else 1) for at in range(x.ndim))]


def roll(x: ArrayLike, /, shift: Any, axis: Any = None) -> Array:
    x = asarray(x, copy=True)
    if axis is None:
        return roll(x.flatten(), shift, 0).reshape(x.shape)
    shifts, axes = (it.tolist() for it in broadcast_arrays(sizes(shift), sizes(axis)))
    for amount, at in zip(shifts, axes, strict=True):
        at = axis_of(at, x.ndim)
        x = concat(split(x, [-amount % max(x.shape[at], 1)], at)[::-1], at)
    return x


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    x, axis = flat_unless(x, axis)
    return call("repeat", (x, repeats), (axis,))


def tile(x: ArrayLike, repetitions: Any, /) -> Array:
    x = asarray(x)
    counts = sizes(repetitions)
    counts = (1,) * (x.ndim - len(counts)) + counts
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spread = x.reshape([size for pair in pairs for size in (1, pair[1])])
    tiled = broadcast_to(spread, [size for pair in pairs for size in pair])
    return tiled.reshape([count * size for count, size in pairs])


def pad(x: ArrayLike, /, pad_width: Any, *, constant_values: ArrayLike = 0) -> Array:
    """`pad_width` is one number, a pair for before and after, or a pair for each axis."""
    x = asarray(x)
    widths = broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError("pad: a width cannot be negative")
    padded = full([size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)], constant_values, x.dtype)
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True))] = x
    return padded


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    x, axis = flat_unless(x, axis)
    indices = asarray(indices)
    return x[along(axis, indices.astype(int) if indices.dtype == indices.dtype.BOOL else indices)]


def _index_along(x: Array, indices: ArrayLike, axis: int) -> tuple[Array, ...]:
    indices = asarray(indices)
    if kind_order(indices.dtype) == 0:
        raise IndexError("the indices must be integers, not booleans")
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices have {indices.ndim} axes, but the array has {x.ndim}")
    ranges = ((at, [-1] + [1] * (x.ndim - 1 - at)) for at in range(x.ndim))
    return tuple(indices if at == axis else arange(x.shape[at]).reshape(shape) for at, shape in ranges)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int | None = -1) -> Array:
    x, axis = flat_unless(x, axis)
    return x[_index_along(x, indices, axis)]


def put_along_axis(x: Array, indices: ArrayLike, values: ArrayLike, /, axis: int) -> None:
    x[_index_along(x, indices, axis_of(axis, x.ndim))] = values
