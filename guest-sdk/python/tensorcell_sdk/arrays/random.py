"""Random arrays, with the names of NumPy's `Generator`. They follow the batch's seed, with the same bits everywhere."""

import math
from typing import Any

from ._array import Array, ArrayLike, asarray, call, call_all, sizes
from ._lists import Lists
from ._manipulation import broadcast_shapes

__all__ = ["choice", "exponential", "gumbel", "integers", "normal", "permutation", "random", "seed", "uniform"]


def _shape(size: Any, *parameters: ArrayLike) -> tuple[int, ...]:
    return broadcast_shapes(*(asarray(it).shape for it in parameters)) if size is None else sizes(size)


def seed(value: int, /) -> None:
    """Starts the numbers again. A sampler needs no call of this, and a pass begins with the seed 0."""
    call_all("seed", (), ((value + 2**63) % 2**64 - 2**63,))


def random(size: Any = None) -> Array:
    """Uniform, at least 0 and below 1."""
    return call("random", (), _shape(size))


def uniform(low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Array:
    return low + (asarray(high) - low) * random(_shape(size, low, high))


def normal(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return call("normal", (), _shape(size, loc, scale)) * scale + loc


def exponential(scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return call("exponential", (), _shape(size, scale)) * scale


def gumbel(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return call("gumbel", (), _shape(size, loc, scale)) * scale + loc


def integers(low: ArrayLike, high: ArrayLike = None, size: Any = None) -> Array:
    """From `low` to below `high`; with one bound, from 0 to below it."""
    bounds = (0, low) if high is None else (low, high)
    return call("integers", bounds, _shape(size, *bounds))


def permutation(x: ArrayLike, /) -> Array:
    """The rows of an array, or the numbers below an integer, in random order."""
    x = asarray(x)
    order = call("argsort", (random(len(x) if x.shape else x),))
    return x[order] if x.shape else order


def choice(a: ArrayLike, size: Any = None, replace: bool = True, p: ArrayLike = None) -> Array:
    """Rows of an array, or numbers below an integer. `p` has weights, which need not add up to 1."""
    a = asarray(a)
    shape = _shape(size)
    count = math.prod(shape)
    drawn = Lists([len(a) if a.shape else int(a)]).sample(count, p, replace=replace)
    if len(drawn) < count:
        raise ValueError(f"choice: it cannot draw {count} where {len(drawn)} can be drawn")
    # The other ways of drawing give a random order themselves.
    drawn = (drawn if replace or p is not None else permutation(drawn)).reshape(shape)
    return a[drawn] if a.shape else drawn
