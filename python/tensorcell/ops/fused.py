"""The fused operators that the `cpu` pipeline writes. A model with them runs only here."""

from __future__ import annotations

from typing import Any

from .._operator import operator, publish
from .._signatures import T2, Bool, Float32, Ints, Real, T


@operator("ai.tensorcell.Activation")
def activation(x: Real, activation: str = "") -> Any: ...
@operator("ai.tensorcell.Attention")
def attention(
    q: Real,
    k: Real,
    v: Real,
    mask: T = None,
    grouped: int = 0,
    heads_first: Ints | None = None,
    scale: float = 1.0,
    zero_nans: int = 0,
    keep: Bool = None,
) -> Any: ...
@operator("ai.tensorcell.BlockLinear", k="K", n="N")
def block_linear(
    a: Real,
    b: T,
    bias: Real = None,
    residual: Real = None,
    scales: Real = None,
    zeros: T2 = None,
    *,
    block_size: int,
    k: int,
    n: int,
    accuracy_level: int = 0,
    activation: str = "",
    bits: int = 4,
) -> Any: ...
@operator("ai.tensorcell.LayerNorm")
def layer_norm(x: Real, scale: Real, b: Real = None, axis: int = -1, epsilon: float = 1e-5) -> Any: ...
@operator("ai.tensorcell.Linear")
def linear(
    a: Real, b: Real, bias: Real = None, residual: Real = None, activation: str = "", transposed: int = 0
) -> Any: ...
@operator("ai.tensorcell.NhwcAveragePool")
def nhwc_average_pool(
    x: Real,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...
@operator("ai.tensorcell.NhwcConv")
def nhwc_conv(
    x: Real,
    w: Real,
    b: Real = None,
    residual: Real = None,
    scale: Real = None,
    activation: str = "",
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...
@operator("ai.tensorcell.NhwcConvTranspose")
def nhwc_conv_transpose(
    x: Real,
    w: Real,
    b: Real = None,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...
@operator("ai.tensorcell.NhwcGlobalAveragePool")
def nhwc_global_average_pool(x: Real) -> Any: ...
@operator("ai.tensorcell.NhwcGlobalMaxPool")
def nhwc_global_max_pool(x: Real) -> Any: ...
@operator("ai.tensorcell.NhwcMaxPool")
def nhwc_max_pool(
    x: T,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...
@operator("ai.tensorcell.NhwcQuantizedConv")
def nhwc_quantized_conv(
    a: T,
    b: T2,
    bias: Float32 = None,
    residual: Float32 = None,
    a_scale: Float32 = None,
    a_zero: T = None,
    b_scale: Float32 = None,
    b_zero: T2 = None,
    activation: str = "",
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...
@operator("ai.tensorcell.QuantizedLinear")
def quantized_linear(
    a: T,
    b: T2,
    bias: Float32 = None,
    residual: Float32 = None,
    a_scale: Float32 = None,
    a_zero: T = None,
    b_scale: Float32 = None,
    b_zero: T2 = None,
    activation: str = "",
) -> Any: ...
@operator("ai.tensorcell.RmsNorm")
def rms_norm(x: Real, scale: Real, axis: int = -1, epsilon: float = 1e-5) -> Any: ...


publish(globals())
