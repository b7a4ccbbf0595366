"""Arrays that the host holds and computes on, with the names and meanings of the Python array API standard.

    from tensorcell_sdk import arrays as xp

Indexing and type promotion are NumPy's. An array is valid until the pass, the batch or the kernel that made it ends.
"""

# ruff: noqa: F401, I001
# fmt: off
from math import e, inf, nan, pi

from . import linalg, random
from ._array import Array, asarray
from ._creation import (
    arange, array, empty, empty_like, eye, from_dlpack, frombuffer, full, full_like, linspace, meshgrid, ones,
    ones_like, tril, triu, zeros, zeros_like,
)
from ._dtypes import (
    bfloat16, bool, finfo, float16, float32, float64, float8_e4m3fn, float8_e5m2, iinfo, int16, int32, int4, int64,
    int8, isdtype, uint16, uint32, uint4, uint64, uint8,
)
from ._elementwise import (
    abs, acos, acosh, add, asin, asinh, astype, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift,
    bitwise_or, bitwise_right_shift, bitwise_xor, can_cast, ceil, clip, copysign, cos, cosh, divide, equal, erf,
    exp, expm1, floor, floor_divide, greater, greater_equal, hypot, isclose, isfinite, isinf, isnan, less,
    less_equal, log, log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or, logical_xor, maximum,
    minimum, multiply, negative, not_equal, positive, pow, reciprocal, remainder, result_type, round, sigmoid, sign,
    signbit, sin, sinh, sqrt, square, subtract, tan, tanh, trunc, where,
)
from ._lists import Lists
from ._manipulation import (
    broadcast_arrays, broadcast_shapes, broadcast_to, concat, expand_dims, flip, matrix_transpose, moveaxis, pad,
    permute_dims, put_along_axis, ravel, repeat, reshape, roll, split, squeeze, stack, swapaxes, take,
    take_along_axis, tile, unstack,
)
from ._operators import apply, apply_with_outputs, einsum
from ._searching import (
    argpartition, argsort, bincount, flatnonzero, intersect1d, isin, nonzero, partition, searchsorted, setdiff1d,
    sort, union1d, unique, unique_all, unique_counts, unique_inverse, unique_values,
)
from ._statistics import (
    all, allclose, any, argmax, argmin, array_equal, count_nonzero, cumulative_prod, cumulative_sum, diff, dot,
    matmul, max, mean, median, min, outer, percentile, prod, quantile, std, sum, tensordot, var, vecdot,
)
# fmt: on

newaxis = None

# NumPy's names for the same things.
absolute = abs
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
bool_ = bool
concatenate = concat
cumprod, cumsum = cumulative_prod, cumulative_sum
mod = remainder
power = pow
rint = round
transpose = permute_dims
