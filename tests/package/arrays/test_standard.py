"""The manual says what the module has, and what it lacks of the array API standard."""

import re
from functools import reduce
from types import ModuleType

from driver import ROOT
from tensorcell_sdk import arrays as xp

# The names of version 2025.12, as array-api-strict 2.6.1 has them.
NAMESPACE = """
    __array_api_version__ __array_namespace_info__ abs acos acosh add all any arange argmax argmin argsort asarray asin
    asinh astype atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift
    bitwise_xor bool broadcast_arrays broadcast_shapes broadcast_to can_cast ceil clip complex128 complex64 concat conj
    copysign cos cosh count_nonzero cumulative_prod cumulative_sum diff divide e empty empty_like equal exp expand_dims
    expm1 eye fft finfo flip float32 float64 floor floor_divide from_dlpack full full_like greater greater_equal hypot
    iinfo imag inf int16 int32 int64 int8 isdtype isfinite isin isinf isnan less less_equal linalg linspace log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_transpose max maximum mean
    meshgrid min minimum moveaxis multiply nan negative newaxis nextafter nonzero not_equal ones ones_like permute_dims
    pi positive pow prod real reciprocal remainder repeat reshape result_type roll round searchsorted sign signbit sin
    sinh sort sqrt square squeeze stack std subtract sum take take_along_axis tan tanh tensordot tile tril triu trunc
    uint16 uint32 uint64 uint8 unique_all unique_counts unique_inverse unique_values unstack var vecdot where zeros
    zeros_like
"""
LINALG = """
    cholesky cross det diagonal eig eigh eigvals eigvalsh inv matmul matrix_norm matrix_power matrix_rank
    matrix_transpose outer pinv qr slogdet solve svd svdvals tensordot trace vecdot vector_norm
"""
ARRAY = """
    T __abs__ __add__ __and__ __array_namespace__ __bool__ __complex__ __dlpack__ __dlpack_device__ __eq__ __float__
    __floordiv__ __ge__ __getitem__ __gt__ __iadd__ __iand__ __ifloordiv__ __ilshift__ __imatmul__ __imod__ __imul__
    __index__ __int__ __invert__ __ior__ __ipow__ __irshift__ __isub__ __itruediv__ __ixor__ __le__ __lshift__ __lt__
    __matmul__ __mod__ __mul__ __ne__ __neg__ __or__ __pos__ __pow__ __radd__ __rand__ __reduce__ __rfloordiv__
    __rlshift__ __rmatmul__ __rmod__ __rmul__ __ror__ __rpow__ __rrshift__ __rshift__ __rsub__ __rtruediv__ __rxor__
    __setitem__ __str__ __sub__ __truediv__ __xor__ device dtype mT ndim shape size to_device
"""
PAGE = (ROOT / "docs/arrays.md").read_text(encoding="utf-8")


def exists(name):
    return reduce(lambda owner, part: getattr(owner, part, ...), name.split("."), xp) is not ...


def names_in_table(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n#")[0]
    return {
        name for cell in re.findall(r"^\|.*\|(.*)\|$", section, re.MULTILINE) for name in re.findall("`(.*?)`", cell)
    }


def test_the_manual_lists_what_is_missing():
    names = NAMESPACE.split() + [f"linalg.{it}" for it in LINALG.split()] + [f"Array.{it}" for it in ARRAY.split()]
    assert names_in_table("What is missing") == {name for name in names if not exists(name)}


def test_the_manual_lists_what_there_is():
    listed = names_in_table("What there is")
    assert [name for name in listed if not exists(name)] == []
    public = {name for name, it in vars(xp).items() if not (name.startswith("_") or isinstance(it, ModuleType))}
    assert public - listed == {"Array", "Lists", "apply", "apply_with_outputs"}
    assert [name for name in xp.random.__all__ if not re.search(rf"`(xp.random.)?{name}\b", PAGE)] == []
