"""The registry's operators, applied to arrays."""

import json
import re
from typing import Any

from .._host import arrays as host
from .._tensor import integers
from ._array import Array, ArrayLike, asarray, request
from ._elementwise import result_type


def _literal(value: Any) -> str:
    """An attribute in the text form."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return json.dumps(value)
    return repr(float(value)) if isinstance(value, float) else str(int(value))


def apply_with_outputs(count: int, operator: str, /, *inputs: ArrayLike, **attributes: Any) -> list[Array]:
    """Like `apply`, for an operator with several results."""
    listed = ", ".join(f"{name}={_literal(value)}" for name, value in attributes.items())
    text = f"{operator}<{listed}>" if listed else operator
    return list(map(Array, request(host.apply, text, inputs, integers([count])[0])))


def apply(operator: str, /, *inputs: ArrayLike, **attributes: Any) -> Array:
    """Applies an operator of the newest ONNX opset, as in `apply("Softmax", x, axis=0)`. `None` omits an input."""
    return apply_with_outputs(1, operator, *inputs, **attributes)[0]


def einsum(equation: str, /, *operands: ArrayLike) -> Array:
    arrays = list(map(asarray, operands))
    dtype = result_type(*arrays)
    return apply("Einsum", *(it.astype(dtype) for it in arrays), equation=re.sub(r"\s", "", equation))
