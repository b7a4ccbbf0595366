"""The operators of the domain com.microsoft that run here."""

from __future__ import annotations

from typing import Any

from .._operator import operator, publish
from .._signatures import (
    T2,
    Float32,
    Floats,
    Int32,
    Real,
    Strings,
    T,
    UInt8,
)


@operator("com.microsoft.BiasGelu")
def bias_gelu(a: Real, b: Real) -> Any: ...


@operator("com.microsoft.DynamicQuantizeLSTM", "y, y_h, y_c")
def dynamic_quantize_lstm(
    x: Float32,
    w: T,
    r: T,
    b: Float32 = None,
    sequence_lens: Int32 = None,
    initial_h: Float32 = None,
    initial_c: Float32 = None,
    p: Float32 = None,
    *,
    w_scale: Float32,
    w_zero_point: T,
    r_scale: Float32,
    r_zero_point: T,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: Strings | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    outputs: int = 3,
) -> Any: ...


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_mat_mul(
    a: Float32, b: T, b_scale: Float32, b_zero_point: T = None, bias: Float32 = None
) -> Any: ...


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Real, bias: Real = None) -> Any: ...


@operator(
    "com.microsoft.FusedMatMul",
    trans_a="transA",
    trans_b="transB",
    trans_batch_a="transBatchA",
    trans_batch_b="transBatchB",
)
def fused_mat_mul(
    a: Real,
    b: Real,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Any: ...


@operator("com.microsoft.Gelu")
def gelu(x: Real) -> Any: ...


@operator("com.microsoft.MatMulIntegerToFloat")
def mat_mul_integer_to_float(
    a: T, b: T2, a_scale: Real, b_scale: Real, a_zero_point: T = None, b_zero_point: T2 = None, bias: Real = None
) -> Any: ...


@operator("com.microsoft.MatMulNBits", k="K", n="N")
def mat_mul_n_bits(
    a: Real,
    b: UInt8,
    scales: Real,
    zero_points: T = None,
    g_idx: Int32 = None,
    bias: Real = None,
    *,
    block_size: int,
    k: int,
    n: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Any: ...


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: Real, alpha: float = 1.702) -> Any: ...


@operator("com.microsoft.SkipLayerNormalization", "output, mean, inv_std_var, input_skip_bias_sum")
def skip_layer_normalization(
    input: Real,
    skip: Real,
    gamma: Real,
    beta: Real = None,
    bias: Real = None,
    epsilon: float = 1e-12,
    *,
    outputs: int = 1,
) -> Any: ...


@operator("com.microsoft.SkipSimplifiedLayerNormalization", "output, mean, inv_std_var, input_skip_bias_sum")
def skip_simplified_layer_normalization(
    input: Real, skip: Real, gamma: Real, bias: Real = None, epsilon: float = 1e-12, *, outputs: int = 1
) -> Any: ...


publish(globals())
