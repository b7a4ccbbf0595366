"""The operators of the domain com.microsoft that Tensorcell can run."""

# Generated from the operator registry by `make generated`. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any

from .._operator import Operator, P
from .._types import Type

def _operator(declaration: Callable[P, Any]) -> Operator[P]: ...
@_operator
def bias_gelu(a: Any, b: Any) -> Any:
    """The operator com.microsoft.BiasGelu."""
@_operator
def dynamic_quantize_lstm(x: Any, w: Any, r: Any, b: Any = None, sequence_lens: Any = None, initial_h: Any = None, initial_c: Any = None, p: Any = None, *, w_scale: Any, w_zero_point: Any, r_scale: Any, r_zero_point: Any, activation_alpha: Sequence[float] | None = None, activation_beta: Sequence[float] | None = None, activations: Sequence[str] | None = None, clip: float | None = None, direction: str = 'forward', hidden_size: int | None = None, input_forget: int = 0, outputs: int = 3) -> Any:
    """The operator com.microsoft.DynamicQuantizeLSTM. Its results are y, y_h, y_c. `direction` is one of 'forward',
    'reverse', 'bidirectional'."""
@_operator
def dynamic_quantize_mat_mul(a: Any, b: Any, b_scale: Any, b_zero_point: Any = None, bias: Any = None) -> Any:
    """The operator com.microsoft.DynamicQuantizeMatMul."""
@_operator
def fast_gelu(x: Any, bias: Any = None) -> Any:
    """The operator com.microsoft.FastGelu."""
@_operator
def fused_mat_mul(a: Any, b: Any, alpha: float = 1.0, trans_a: int = 0, trans_b: int = 0, trans_batch_a: int = 0, trans_batch_b: int = 0) -> Any:
    """The operator com.microsoft.FusedMatMul."""
@_operator
def gelu(x: Any) -> Any:
    """The operator com.microsoft.Gelu."""
@_operator
def mat_mul_integer_to_float(a: Any, b: Any, a_scale: Any, b_scale: Any, a_zero_point: Any = None, b_zero_point: Any = None, bias: Any = None) -> Any:
    """The operator com.microsoft.MatMulIntegerToFloat."""
@_operator
def mat_mul_n_bits(a: Any, b: Any, scales: Any, zero_points: Any = None, g_idx: Any = None, bias: Any = None, *, block_size: int, k: int, n: int, accuracy_level: int = 0, bits: int = 4, weight_prepacked: int = 0) -> Any:
    """The operator com.microsoft.MatMulNBits."""
@_operator
def quick_gelu(x: Any, alpha: float = 1.702) -> Any:
    """The operator com.microsoft.QuickGelu."""
@_operator
def skip_layer_normalization(input: Any, skip: Any, gamma: Any, beta: Any = None, bias: Any = None, epsilon: float = 1e-12, *, outputs: int = 1) -> Any:
    """The operator com.microsoft.SkipLayerNormalization. Its results are output, mean, inv_std_var,
    input_skip_bias_sum."""
@_operator
def skip_simplified_layer_normalization(input: Any, skip: Any, gamma: Any, bias: Any = None, epsilon: float = 1e-12, *, outputs: int = 1) -> Any:
    """The operator com.microsoft.SkipSimplifiedLayerNormalization. Its results are output, mean, inv_std_var,
    input_skip_bias_sum."""
