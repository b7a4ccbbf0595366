"""Packing booleans into bytes."""

from ._array import Array, ArrayLike, asarray
from ._creation import arange
from ._dtypes import kind_order, name_of, uint8
from ._manipulation import flat_unless, pad, swapaxes


def _shifts(bitorder: str) -> Array:
    if bitorder not in ("big", "little"):
        raise ValueError(f"the order of bits must be 'big' or 'little', not {bitorder!r}")
    return arange(8, dtype=uint8)[:: -1 if bitorder == "big" else 1]


def packbits(x: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    x, axis = flat_unless(x, axis)
    if kind_order(x.dtype) == 3:
        raise TypeError(f"packbits: it takes booleans or integers, not {name_of(x.dtype)}")
    bits = pad(swapaxes(asarray(x, bool), axis, -1), [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[axis] % 8)])
    octets = bits.reshape(*bits.shape[:-1], bits.shape[-1] // 8, 8)
    return swapaxes((octets << _shifts(bitorder)).sum(-1, uint8), axis, -1)


def unpackbits(x: ArrayLike, /, axis: int | None = None, *, bitorder: str = "big") -> Array:
    x, axis = flat_unless(x, axis)
    if x.dtype != uint8:
        raise TypeError(f"unpackbits: it takes uint8, not {name_of(x.dtype)}")
    x = swapaxes(x, axis, -1)
    bits = x[..., None] >> _shifts(bitorder) & 1
    return swapaxes(bits.reshape(*x.shape[:-1], 8 * x.shape[-1]), axis, -1)
