"""A custom operator: `alpha * tanh(x)`."""

from tensorcell_sdk import ElementType, arrays as xp, operator


# Without a `rule`, the output has the type and shape of the first input.
@operator("com.example.ScaledTanh", element_type=ElementType.F32, pure=True)
def scaled_tanh(x: xp.Array, *, alpha: float = 1.0) -> xp.Array:
    """alpha * tanh(x), for float32"""
    return alpha * xp.tanh(x)
