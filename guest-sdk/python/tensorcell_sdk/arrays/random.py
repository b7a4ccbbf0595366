"""Random arrays, with the names of NumPy's `Generator`. They follow the batch's seed, with the same bits everywhere."""

import math
from typing import Any

from ._array import Array, ArrayLike, asarray, call, call_all, sizes
from ._lists import Lists
from ._manipulation import broadcast_shapes

__all__ = [
    "choice", "exponential", "gumbel", "integers", "normal", "permutation", "random", "seed", "shuffle",
    "standard_normal", "uniform",
]  # fmt: skip


def _shape(size: Any, *parameters: ArrayLike) -> tuple[int, ...]:
    shapes = [asarray(it).shape for it in parameters if type(it) not in (int, float)]
    if size is None:
        return broadcast_shapes(*shapes)
    if shapes and broadcast_shapes(size, *shapes) != sizes(size):
        raise ValueError(f"parameters of shapes {shapes} do not broadcast to the size {size}")
    return sizes(size)


def _scaled(name: str, scale: ArrayLike, size: Any, loc: ArrayLike = 0.0) -> Array:
    if scale < 0 if isinstance(scale, int | float) else (asarray(scale) < 0).any():
        raise ValueError(f"{name}: the scale cannot be negative")
    standard = call(name, (), _shape(size, loc, scale))
    is_standard = isinstance(scale, int | float) and isinstance(loc, int | float) and (loc, scale) == (0, 1)
    return standard if is_standard else standard * scale + loc


def seed(value: int, /) -> None:
    """Starts the numbers again. A sampler needs no call of this, and a pass begins with the seed 0."""
    call_all("seed", (), ((value + 2**63) % 2**64 - 2**63,))


def random(size: Any = None) -> Array:
    """Uniform, at least 0 and below 1."""
    return call("random", (), _shape(size))


def uniform(low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Array:
    return (asarray(high, float) - low) * random(_shape(size, low, high)) + low


def normal(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return _scaled("normal", scale, size, loc)


def standard_normal(size: Any = None) -> Array:
    return call("normal", (), _shape(size))


def exponential(scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return _scaled("exponential", scale, size)


def gumbel(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return _scaled("gumbel", scale, size, loc)


def integers(low: ArrayLike, high: ArrayLike = None, size: Any = None) -> Array:
    """From `low` to below `high`; with one bound, from 0 to below it."""
    bounds = (0, low) if high is None else (low, high)
    return call("integers", bounds, _shape(size, *bounds))


def permutation(x: ArrayLike, /) -> Array:
    """The rows of an array, or the numbers below an integer, in random order."""
    x = asarray(x)
    order = call("argsort", (random(len(x) if x.shape else x),))
    return x[order] if x.shape else order


def shuffle(x: Array, /) -> None:
    x[...] = x[permutation(len(x))]


def choice(a: ArrayLike, size: Any = None, replace: bool = True, p: ArrayLike = None) -> Array:
    """Rows of an array, or numbers below an integer. `p` has weights, which need not add up to 1."""
    rows = None if type(a) is int or not (a := asarray(a)).shape else a
    shape = _shape(size)
    count = math.prod(shape)
    drawn = Lists(call("reshape", (a if rows is None else len(rows),), (1,))).sample(count, p, replace=replace)
    if len(drawn) < count:
        raise ValueError(f"choice: it cannot draw {count} where {len(drawn)} can be drawn")
    # The other ways of drawing give a random order themselves.
    drawn = drawn if replace or p is not None else permutation(drawn)
    drawn = drawn if len(shape) == 1 else drawn.reshape(shape)
    return drawn if rows is None else rows[drawn]
