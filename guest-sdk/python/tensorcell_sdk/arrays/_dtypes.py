"""Element types, under the names that the array API standard and NumPy give them."""

import builtins
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._tensor import NUMPY_NAMES, ElementType, numpy_name

__all__ = [
    "bfloat16", "bool", "finfo", "float8_e4m3fn", "float8_e5m2", "float16", "float32", "float64", "iinfo", "int4",
    "int8", "int16", "int32", "int64", "isdtype", "uint4", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

bool = ElementType.BOOL
int4 = ElementType.I4
int8 = ElementType.I8
int16 = ElementType.I16
int32 = ElementType.I32
int64 = ElementType.I64
uint4 = ElementType.U4
uint8 = ElementType.U8
uint16 = ElementType.U16
uint32 = ElementType.U32
uint64 = ElementType.U64
float8_e4m3fn = ElementType.F8E4M3FN
float8_e5m2 = ElementType.F8E5M2
float16 = ElementType.F16
bfloat16 = ElementType.BF16
float32 = ElementType.F32
float64 = ElementType.F64

SIGNED = {int4: 4, int8: 8, int16: 16, int32: 32, int64: 64}
UNSIGNED = {uint4: 4, uint8: 8, uint16: 16, uint32: 32, uint64: 64}
# The bits of the exponent and of the fraction.
FLOATS = {float16: (5, 10), bfloat16: (8, 7), float32: (8, 23), float64: (11, 52)}

DTypeLike: TypeAlias = Any
"""An element type, its name, a NumPy type, or one of Python's `bool`, `int` and `float`."""


def dtype_of(dtype: DTypeLike) -> ElementType:
    if isinstance(dtype, ElementType):
        return dtype
    if (found := NUMPY_NAMES.get(numpy_name(dtype))) is None:
        raise TypeError(f"{dtype!r} is not an element type of arrays")
    return found


def name_of(dtype: ElementType) -> str:
    return next((name for name, known in NUMPY_NAMES.items() if known is dtype), dtype.name)


def bits_of(dtype: ElementType) -> int:
    return SIGNED.get(dtype) or UNSIGNED.get(dtype) or (1 + sum(FLOATS[dtype]) if dtype in FLOATS else 8)


def kind_order(dtype: ElementType) -> int:
    """A conversion to a lower kind can lose more than precision."""
    return 0 if dtype is bool else 1 if dtype in UNSIGNED else 2 if dtype in SIGNED else 3


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether a type is `kind`: a type, a tuple of kinds, or a name such as "integral" or "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, it) for it in kind)
    kinds = {"bool": [0], "unsigned integer": [1], "signed integer": [2], "integral": [1, 2], "real floating": [3]}
    kinds |= {"complex floating": [], "numeric": [1, 2, 3]}
    return kind_order(dtype_of(dtype)) in kinds[kind] if kind in kinds else dtype_of(dtype) == dtype_of(kind)


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    min: int
    max: int
    dtype: ElementType


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    min: float
    max: float
    smallest_normal: float
    dtype: ElementType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


def _type_of(given: Any) -> ElementType:
    return dtype_of(given if isinstance(given, type) else getattr(given, "dtype", given))


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of a type of integers, or of an array's."""
    dtype = _type_of(type)
    if dtype in UNSIGNED:
        return IntegerInfo(UNSIGNED[dtype], 0, 2 ** UNSIGNED[dtype] - 1, dtype)
    if dtype not in SIGNED:
        raise ValueError(f"{name_of(dtype)} is not a type of integers")
    half = 2 ** (SIGNED[dtype] - 1)
    return IntegerInfo(SIGNED[dtype], -half, half - 1, dtype)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a type of floats, or of an array's."""
    dtype = _type_of(type)
    if dtype not in FLOATS:
        raise ValueError(f"{name_of(dtype)} is not a type of floats with 16 bits or more")
    exponent, fraction = FLOATS[dtype]
    bias = 2 ** (exponent - 1) - 1
    eps = 2.0**-fraction
    largest = (2 - eps) * 2.0**bias
    return FloatInfo(bits_of(dtype), eps, -largest, largest, 2.0 ** (1 - bias), dtype)
