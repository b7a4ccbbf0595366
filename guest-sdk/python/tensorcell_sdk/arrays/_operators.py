"""The registry's operators, applied to arrays."""

import json
import re
from functools import partial
from typing import Any

from .._host import arrays as host
from .._tensor import integers, plain
from ._array import Array, ArrayLike, asarray, request
from ._creation import arange
from ._dtypes import kind_order
from ._elementwise import add, maximum, minimum, multiply, result_type
from ._manipulation import broadcast_to


def _literal(value: Any) -> str:
    """An attribute in the text form."""
    value = plain(value)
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
    inputs = (it.astype(dtype if kind_order(dtype) else int) for it in arrays)
    return apply("Einsum", *inputs, equation=re.sub(r"\s", "", equation)).astype(dtype)


def _at(reduction: str, x: Array, index: Any, values: ArrayLike, /) -> None:
    """NumPy's `add.at` and the like: an update in place, in which an element that is named twice is updated twice."""
    places = arange(x.size).reshape(x.shape)[index]
    updates = broadcast_to(asarray(values, x.dtype), places.shape).flatten()
    x[...] = apply("ScatterElements", x.flatten(), places.flatten(), updates, reduction=reduction).reshape(x.shape)


for _function, _reduction in [(add, "add"), (multiply, "mul"), (maximum, "max"), (minimum, "min")]:
    vars(_function)["at"] = partial(_at, _reduction)
