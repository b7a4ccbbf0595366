"""A custom operator: `alpha * tanh(x)`."""

import math

from tensorcell_sdk import ElementType, Tensor, operator


# Without a `rule`, the output has the type and shape of the first input.
@operator("com.example.ScaledTanh", element_type=ElementType.F32, pure=True)
def scaled_tanh(x: Tensor, *, alpha: float = 1.0) -> list[float]:
    """alpha * tanh(x), for float32"""
    return [alpha * math.tanh(element) for element in x]
