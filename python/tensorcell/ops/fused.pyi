"""The fused operators that the `cpu` pipeline writes. A model with them runs only in Tensorcell."""

# Generated from the operator registry by `make generated`. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any

from .._operator import Operator, P
from .._types import Type

def _operator(declaration: Callable[P, Any]) -> Operator[P]: ...
@_operator
def activation(x: Any, activation: str = '') -> Any:
    """The operator ai.tensorcell.Activation. `activation` is one of '', 'relu', 'relu6', 'gelu', 'gelu_tanh',
    'sigmoid', 'silu', 'quick_gelu', 'tanh', 'hard_swish'."""
@_operator
def attention(q: Any, k: Any, v: Any, mask: Any = None, grouped: int = 0, heads_first: Sequence[int] | None = None, scale: float = 1.0, zero_nans: int = 0, keep: Any = None) -> Any:
    """The operator ai.tensorcell.Attention."""
@_operator
def block_linear(a: Any, b: Any, bias: Any = None, residual: Any = None, scales: Any = None, zeros: Any = None, *, block_size: int, k: int, n: int, accuracy_level: int = 0, activation: str = '', bits: int = 4) -> Any:
    """The operator ai.tensorcell.BlockLinear. `activation` is one of '', 'relu', 'relu6', 'gelu', 'gelu_tanh',
    'sigmoid', 'silu', 'quick_gelu', 'tanh', 'hard_swish'."""
@_operator
def layer_norm(x: Any, scale: Any, b: Any = None, axis: int = -1, epsilon: float = 1e-05) -> Any:
    """The operator ai.tensorcell.LayerNorm."""
@_operator
def linear(a: Any, b: Any, bias: Any = None, residual: Any = None, activation: str = '', transposed: int = 0) -> Any:
    """The operator ai.tensorcell.Linear. `activation` is one of '', 'relu', 'relu6', 'gelu', 'gelu_tanh', 'sigmoid',
    'silu', 'quick_gelu', 'tanh', 'hard_swish'."""
@_operator
def nhwc_average_pool(x: Any, kernel_shape: Sequence[int], auto_pad: str = 'NOTSET', ceil_mode: int = 0, count_include_pad: int = 0, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ai.tensorcell.NhwcAveragePool. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER',
    ''."""
@_operator
def nhwc_conv(x: Any, w: Any, b: Any = None, residual: Any = None, scale: Any = None, activation: str = '', auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ai.tensorcell.NhwcConv. `activation` is one of '', 'relu', 'relu6', 'gelu', 'gelu_tanh', 'sigmoid',
    'silu', 'quick_gelu', 'tanh', 'hard_swish'. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER',
    ''."""
@_operator
def nhwc_conv_transpose(x: Any, w: Any, b: Any = None, auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, output_padding: Sequence[int] | None = None, output_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ai.tensorcell.NhwcConvTranspose. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER',
    ''."""
@_operator
def nhwc_global_average_pool(x: Any) -> Any:
    """The operator ai.tensorcell.NhwcGlobalAveragePool."""
@_operator
def nhwc_global_max_pool(x: Any) -> Any:
    """The operator ai.tensorcell.NhwcGlobalMaxPool."""
@_operator
def nhwc_max_pool(x: Any, kernel_shape: Sequence[int], auto_pad: str = 'NOTSET', ceil_mode: int = 0, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ai.tensorcell.NhwcMaxPool. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER',
    ''."""
@_operator
def nhwc_quantized_conv(a: Any, b: Any, bias: Any = None, residual: Any = None, a_scale: Any = None, a_zero: Any = None, b_scale: Any = None, b_zero: Any = None, activation: str = '', auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ai.tensorcell.NhwcQuantizedConv. `activation` is one of '', 'relu', 'relu6', 'gelu', 'gelu_tanh',
    'sigmoid', 'silu', 'quick_gelu', 'tanh', 'hard_swish'. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER',
    'SAME_LOWER', ''."""
@_operator
def quantized_linear(a: Any, b: Any, bias: Any = None, residual: Any = None, a_scale: Any = None, a_zero: Any = None, b_scale: Any = None, b_zero: Any = None, activation: str = '') -> Any:
    """The operator ai.tensorcell.QuantizedLinear. `activation` is one of '', 'relu', 'relu6', 'gelu', 'gelu_tanh',
    'sigmoid', 'silu', 'quick_gelu', 'tanh', 'hard_swish'."""
@_operator
def rms_norm(x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-05) -> Any:
    """The operator ai.tensorcell.RmsNorm."""
