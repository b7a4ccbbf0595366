"""ONNX's layers of networks."""

from __future__ import annotations

from typing import Any

from .._operator import operator
from .._signatures import (
    T2,
    T3,
    Bool,
    DType,
    Float32,
    Floats,
    Int32,
    Int64,
    Ints,
    Real,
    Real2,
    Real3,
    Strings,
    T,
    UInt8,
)


@operator("Attention", "y, present_key, present_value, qk_matmul_output")
def attention(
    q: Real,
    k: Real,
    v: Real2,
    attn_mask: T = None,
    past_key: Real = None,
    past_value: Real2 = None,
    nonpad_kv_seqlen: Int64 = None,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType = None,
    *,
    outputs: int = 1,
) -> Any: ...


@operator("AveragePool")
def average_pool(
    x: Real,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("BatchNormalization", "y, running_mean, running_var")
def batch_normalization(
    x: Real,
    scale: Real2,
    b: Real2,
    input_mean: Real3,
    input_var: Real3,
    epsilon: float = 1e-05,
    momentum: float = 0.9,
    training_mode: int = 0,
    *,
    outputs: int = 1,
) -> Any: ...


@operator("CausalConvWithState", "output, present_state", outputs=2, portable=None)
def causal_conv_with_state(
    input: Real, weight: Real, bias: Real = None, past_state: Real = None, activation: str = "none", dilation: int = 1
) -> Any: ...


@operator("Col2Im")
def col2_im(
    input: T,
    image_shape: Int64,
    block_shape: Int64,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("Conv")
def conv(
    x: Real,
    w: Real,
    b: Real = None,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("ConvInteger")
def conv_integer(
    x: T,
    w: T2,
    x_zero_point: T = None,
    w_zero_point: T2 = None,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("ConvTranspose")
def conv_transpose(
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


@operator("DeformConv")
def deform_conv(
    x: Real,
    w: Real,
    offset: Real,
    b: Real = None,
    mask: Real = None,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("DequantizeLinear")
def dequantize_linear(
    x: T, x_scale: Real, x_zero_point: T = None, axis: int = 1, block_size: int = 0, output_dtype: DType = 0
) -> Any: ...


@operator("DequantizePacked", portable=None)
def dequantize_packed(x: UInt8, format: str, shape: Ints, output_dtype: DType = 1) -> Any: ...


@operator("Dropout", "output, mask")
def dropout(
    data: Real, ratio: Real2 = None, training_mode: Bool = None, seed: int | None = None, *, outputs: int = 1
) -> Any: ...


@operator("DynamicQuantizeLinear", "y, y_scale, y_zero_point", outputs=3)
def dynamic_quantize_linear(x: Float32) -> Any: ...


@operator("Flatten")
def flatten(input: T, axis: int = 1) -> Any: ...


@operator("GRU", "y, y_h")
def gru(
    x: Real,
    w: Real,
    r: Real,
    b: Real = None,
    sequence_lens: Int32 = None,
    initial_h: Real = None,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: Strings | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
    *,
    outputs: int = 2,
) -> Any: ...


@operator("GlobalAveragePool")
def global_average_pool(x: Real) -> Any: ...


@operator("GlobalLpPool")
def global_lp_pool(x: Real, p: int = 2) -> Any: ...


@operator("GlobalMaxPool")
def global_max_pool(x: Real) -> Any: ...


@operator("GroupNormalization")
def group_normalization(
    x: Real, scale: Real, bias: Real, num_groups: int, epsilon: float = 1e-05, stash_type: DType = 1
) -> Any: ...


@operator("InstanceNormalization")
def instance_normalization(input: Real, scale: Real, b: Real, epsilon: float = 1e-05) -> Any: ...


@operator("LRN")
def lrn(x: Real, size: int, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1.0) -> Any: ...


@operator("LSTM", "y, y_h, y_c")
def lstm(
    x: Real,
    w: Real,
    r: Real,
    b: Real = None,
    sequence_lens: Int32 = None,
    initial_h: Real = None,
    initial_c: Real = None,
    p: Real = None,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: Strings | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    *,
    outputs: int = 3,
) -> Any: ...


@operator("LayerNormalization", "y, mean, inv_std_dev")
def layer_normalization(
    x: Real,
    scale: Real,
    b: Real = None,
    axis: int = -1,
    epsilon: float = 1e-05,
    stash_type: DType = 1,
    *,
    outputs: int = 1,
) -> Any: ...


@operator("LinearAttention", "output, present_state, states", portable=None)
def linear_attention(
    query: Real,
    key: Real,
    value: Real,
    past_state: Real2 = None,
    decay: Real = None,
    beta: Real = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
    outputs: int = 2,
) -> Any: ...


@operator("LpNormalization")
def lp_normalization(input: Real, axis: int = -1, p: int = 2) -> Any: ...


@operator("LpPool")
def lp_pool(
    x: Real,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("MaxPool", "y, indices")
def max_pool(
    x: T,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: int = 0,
    strides: Ints | None = None,
    *,
    outputs: int = 1,
) -> Any: ...


@operator("MaxRoiPool")
def max_roi_pool(x: Real, rois: Real, pooled_shape: Ints, spatial_scale: float = 1.0) -> Any: ...


@operator("MaxUnpool")
def max_unpool(
    x: Real,
    i: Int64,
    output_shape: Int64 = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("MeanVarianceNormalization", portable=None)
def mean_variance_normalization(x: Real, axes: Ints = (0, 2, 3), epsilon: float = 1e-09) -> Any: ...


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Float32,
    scores: Float32,
    max_output_boxes_per_class: Int64 = None,
    iou_threshold: Float32 = None,
    score_threshold: Float32 = None,
    center_point_box: int = 0,
) -> Any: ...


@operator("QLinearConv")
def q_linear_conv(
    x: T,
    x_scale: Float32,
    x_zero_point: T,
    w: T2,
    w_scale: Float32,
    w_zero_point: T2,
    y_scale: Float32,
    y_zero_point: T3,
    b: Int32 = None,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Any: ...


@operator("QuantizeLinear")
def quantize_linear(
    x: T,
    y_scale: T2,
    y_zero_point: T3 = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType = 0,
    precision: DType = 0,
    saturate: int = 1,
) -> Any: ...


@operator("RMSNormalization")
def rms_normalization(x: Real, scale: Real2, axis: int = -1, epsilon: float = 1e-05, stash_type: DType = 1) -> Any: ...


@operator("RNN", "y, y_h")
def rnn(
    x: Real,
    w: Real,
    r: Real,
    b: Real = None,
    sequence_lens: Int32 = None,
    initial_h: Real = None,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: Strings = ("Tanh", "Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    *,
    outputs: int = 2,
) -> Any: ...


@operator("RoiAlign")
def roi_align(
    x: Real,
    rois: Real,
    batch_indices: Int64,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Any: ...


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Real,
    cos_cache: Real,
    sin_cache: Real,
    position_ids: Int64 = None,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Any: ...


@operator("Shrink")
def shrink(input: T, bias: float = 0.0, lambd: float = 0.5) -> Any: ...


@operator("SimplifiedLayerNormalization", "y, inv_std_var")
def simplified_layer_normalization(
    x: Real, scale: Real2, axis: int = -1, epsilon: float = 1e-05, stash_type: DType = 1, *, outputs: int = 1
) -> Any: ...
