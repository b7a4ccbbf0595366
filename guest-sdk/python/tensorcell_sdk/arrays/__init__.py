"""Arrays that the host holds and computes on, with the names and meanings of the Python array API standard.

    from tensorcell_sdk import arrays as xp

Indexing and type promotion are NumPy's. An array is valid until the pass, the batch or the kernel that made it ends.
"""

# ruff: noqa: F403, F405
from math import e as e, inf as inf, nan as nan, pi as pi

from . import linalg as linalg, random as random
from ._array import Array as Array, asarray as asarray
from ._bits import packbits as packbits, unpackbits as unpackbits
from ._creation import *
from ._dtypes import *
from ._elementwise import *
from ._lists import Lists as Lists
from ._manipulation import *
from ._operators import apply as apply, apply_with_outputs as apply_with_outputs, einsum as einsum
from ._searching import *
from ._statistics import *

__array_api_version__ = "2025.12"
newaxis = None

# NumPy's names for the same things.
absolute = abs
amax, amin = max, min
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
around = round
ascontiguousarray = asarray
bool_ = bool
concatenate = concat
copy = array
cumprod, cumsum = cumulative_prod, cumulative_sum
invert, left_shift, right_shift = bitwise_invert, bitwise_left_shift, bitwise_right_shift
mod = remainder
power = pow
rint = round
transpose = permute_dims
