"""Functions of each element. Their operands broadcast, and may be Python numbers."""

import builtins
from collections.abc import Callable
from typing import Any, overload

from .._tensor import ElementType
from . import _dtypes
from ._array import Array, ArrayLike, asarray, call
from ._dtypes import DTypeLike, bits_of, dtype_of, kind_order

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "can_cast", "ceil", "clip", "conj",
    "copysign", "cos", "cosh", "divide", "equal", "erf", "exp", "exp2", "expm1", "floor", "floor_divide", "frexp",
    "greater", "greater_equal", "hypot", "imag", "isclose", "isfinite", "isinf", "isnan", "ldexp", "less", "less_equal",
    "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum",
    "minimum", "multiply", "nan_to_num", "negative", "nextafter", "not_equal", "positive", "pow", "real", "reciprocal",
    "remainder", "result_type", "round", "sigmoid", "sign", "signbit", "sin", "sinh", "sqrt", "square", "subtract",
    "tan", "tanh", "trunc", "where",
]  # fmt: skip


def _named(name: str, function: Any) -> Any:
    function.__name__ = function.__qualname__ = name
    return function


def _unary(name: str) -> Callable[[ArrayLike], Array]:
    return _named(name, lambda x, /: call(name, (x,)))


def _binary(name: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    return _named(name, lambda x1, x2, /: call(name, (x1, x2)))


abs, negative, positive, sign, signbit = map(_unary, ["abs", "negative", "positive", "sign", "signbit"])
ceil, floor, trunc, square, sqrt = map(_unary, ["ceil", "floor", "trunc", "square", "sqrt"])
exp, expm1, log, log1p, log2, log10 = map(_unary, ["exp", "expm1", "log", "log1p", "log2", "log10"])
sin, cos, tan, asin, acos, atan = map(_unary, ["sin", "cos", "tan", "asin", "acos", "atan"])
sinh, cosh, tanh, asinh, acosh, atanh = map(_unary, ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"])
exp2, reciprocal, erf, sigmoid = map(_unary, ["exp2", "reciprocal", "erf", "sigmoid"])
isfinite, isinf, isnan = map(_unary, ["isfinite", "isinf", "isnan"])
logical_not, bitwise_invert = map(_unary, ["logical_not", "bitwise_invert"])

add, subtract, multiply, divide = map(_binary, ["add", "subtract", "multiply", "divide"])
floor_divide, remainder, pow = map(_binary, ["floor_divide", "remainder", "pow"])
maximum, minimum, copysign = map(_binary, ["maximum", "minimum", "copysign"])
atan2, hypot, logaddexp = map(_binary, ["atan2", "hypot", "logaddexp"])
equal, not_equal, less, less_equal = map(_binary, ["equal", "not_equal", "less", "less_equal"])
greater, greater_equal = map(_binary, ["greater", "greater_equal"])
logical_and, logical_or, logical_xor = map(_binary, ["logical_and", "logical_or", "logical_xor"])
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ["bitwise_and", "bitwise_or", "bitwise_xor"])
bitwise_left_shift, bitwise_right_shift = map(_binary, ["bitwise_left_shift", "bitwise_right_shift"])


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """Halves go to the even neighbour."""
    x = asarray(x)
    if decimals == 0 or (decimals > 0 and kind_order(x.dtype) < 3):
        return call("round", (x,))
    scale = 10.0 ** max(decimals, -decimals)
    rounded = call("round", (x * scale,)) / scale if decimals > 0 else call("round", (x / scale,)) * scale
    return rounded.astype(x.dtype)


def clip(x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None) -> Array:
    x = asarray(x)
    if kind_order(x.dtype) in (1, 2):
        limits = _dtypes.iinfo(x)
        min = None if type(min) is int and min < limits.min else min
        max = None if type(max) is int and max > limits.max else max
    if isinstance(min, Array) and isinstance(max, Array) and not x.dtype == min.dtype == max.dtype:
        x = x.astype(result_type(x, min, max))
    raised = x.copy() if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...
def where(condition: ArrayLike, /, *branches: ArrayLike) -> Any:
    """With a condition alone, it is `nonzero`."""
    return call("where", (condition, *branches)) if branches else asarray(condition).nonzero()


def real(x: ArrayLike, /) -> Array:
    return asarray(x)


def imag(x: ArrayLike, /) -> Array:
    x = asarray(x)
    return call("broadcast_to", (asarray(0, x.dtype),), x.shape)


def conj(x: ArrayLike, /) -> Array:
    x = asarray(x)
    return x.astype(x.dtype if kind_order(x.dtype) else _dtypes.int8)


def frexp(x: ArrayLike, /) -> tuple[Array, Array]:
    exponent = call("frexp_exponent", (x,)).astype(_dtypes.int32)
    return ldexp(x, -exponent), exponent


def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    x1 = copysign(x1, x1)
    return call("ldexp", (x1.astype(float), x2)).astype(x1.dtype)


def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    dtype = copysign(x1, x2).dtype
    start, goal = asarray(x1, dtype), asarray(x2, dtype)
    bits = where(start == 0, copysign(0.0, goal), start).view(f"int{bits_of(dtype)}")
    moved = where((start == 0) | ((start < goal) == (start > 0)), bits + 1, bits - 1).view(dtype)
    return where(isnan(start) | isnan(goal), start + goal, where(start == goal, goal, moved))


def nan_to_num(x: ArrayLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Array:
    x = asarray(x, copy=True)
    if kind_order(x.dtype) < 3:
        return x
    limits = _dtypes.finfo(x)
    finite = where(
        x > 0, limits.max if posinf is None else posinf, asarray(limits.min if neginf is None else neginf, x.dtype)
    )
    return where(isnan(x), nan, where(isinf(x), finite, x))


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Array:
    b = float(b) if type(b) in (int, float) else asarray(b) * 1.0
    close = (abs(subtract(a, b)) <= atol + rtol * builtins.abs(b)) & isfinite(b) | equal(a, b)
    return close | isnan(a) & isnan(b) if equal_nan else close


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> Array:
    return asarray(x, device=device).astype(dtype, copy=copy)


def result_type(*arrays_and_dtypes: Any) -> ElementType:
    def operand(given: Any) -> ArrayLike:
        if type(given) in (bool, int, float):
            return type(given)()
        return asarray([0], given.dtype if isinstance(given, Array) else dtype_of(given))

    operands = list(map(operand, arrays_and_dtypes))
    arrays = [it for it in operands if isinstance(it, Array)]
    common = call("concat", arrays) if arrays else operands[0]
    for number in (it for it in operands if not isinstance(it, Array)):
        common = add(common, number)
    return asarray(common).dtype


def can_cast(from_: Any, to: DTypeLike, /) -> bool:
    return result_type(from_, to) == dtype_of(to)
