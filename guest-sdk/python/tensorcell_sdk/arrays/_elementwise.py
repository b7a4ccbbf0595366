"""Functions of each element. Their operands broadcast, and may be Python numbers."""

from collections.abc import Callable
from typing import Any

from .._tensor import ElementType
from . import _dtypes
from ._array import Array, ArrayLike, asarray, call
from ._dtypes import DTypeLike, dtype_of, kind_order

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "can_cast",
    "ceil",
    "clip",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "not_equal",
    "positive",
    "pow",
    "reciprocal",
    "remainder",
    "result_type",
    "round",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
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
reciprocal, erf, sigmoid = map(_unary, ["reciprocal", "erf", "sigmoid"])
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
    raised = x.copy() if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return call("where", (condition, x1, x2))


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> Array:
    b = asarray(b) * 1.0
    return (abs(a - b) <= atol + rtol * abs(b)) & isfinite(b) | (b == a)


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    return asarray(x).astype(dtype, copy=copy)


def result_type(*arrays_and_dtypes: Any) -> ElementType:
    def operand(given: Any) -> ArrayLike:
        if type(given) in (bool, int, float):
            return type(given)()
        return asarray(0, given.dtype if isinstance(given, Array) else dtype_of(given))

    # Python numbers come last, so that they meet the type of all the arrays.
    first, *others = sorted(map(operand, arrays_and_dtypes), key=lambda it: not isinstance(it, Array))
    for other in others:
        first = add(first, other)
    return asarray(first).dtype


def can_cast(from_: Any, to: DTypeLike, /) -> bool:
    return result_type(from_, to) == dtype_of(to)
