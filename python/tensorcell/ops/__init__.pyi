"""Every operator, under ONNX's names in snake case. They compute on arrays, and build graphs from variables.

Inputs come first, then attributes. An operator with optional results takes `outputs`, the number to return.

An input's annotation says which element type Python's numbers and lists take there:

    T, T2, ...          That of an array or a variable among the inputs with the same annotation
    Real, Real2, ...    The same, but without one even integers become floats
    Bool, Int64, ...    That type. `Index` is int64, and `Text` is strings.
    Items, Anything     A list of arrays is one sequence. `Anything` takes a value of any kind.
"""

# Generated from the operator registry by `make generated`. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any

from .._operator import Operator, P
from .._types import Type
from . import fused as fused
from . import microsoft as microsoft

def _operator(declaration: Callable[P, Any]) -> Operator[P]: ...
@_operator
def abs(x: Any) -> Any:
    """The operator Abs."""
@_operator
def acos(input: Any) -> Any:
    """The operator Acos."""
@_operator
def acosh(input: Any) -> Any:
    """The operator Acosh."""
@_operator
def add(a: Any, b: Any) -> Any:
    """The operator Add."""
@_operator
def affine_grid(theta: Any, size: Any, align_corners: int = 0) -> Any:
    """The operator AffineGrid."""
@_operator
def and_(a: Any, b: Any) -> Any:
    """The operator And."""
@_operator
def arg_max(data: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    """The operator ArgMax."""
@_operator
def arg_min(data: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    """The operator ArgMin."""
@_operator
def asin(input: Any) -> Any:
    """The operator Asin."""
@_operator
def asinh(input: Any) -> Any:
    """The operator Asinh."""
@_operator
def atan(input: Any) -> Any:
    """The operator Atan."""
@_operator
def atanh(input: Any) -> Any:
    """The operator Atanh."""
@_operator
def attention(q: Any, k: Any, v: Any, attn_mask: Any = None, past_key: Any = None, past_value: Any = None, nonpad_kv_seqlen: Any = None, is_causal: int = 0, kv_num_heads: int | None = None, left_window_size: int = -1, q_num_heads: int | None = None, qk_matmul_output_mode: int = 0, right_window_size: int = -1, scale: float | None = None, softcap: float = 0.0, softmax_precision: Any = None, *, outputs: int = 1) -> Any:
    """The operator Attention. Its results are y, present_key, present_value, qk_matmul_output."""
@_operator
def average_pool(x: Any, kernel_shape: Sequence[int], auto_pad: str = 'NOTSET', ceil_mode: int = 0, count_include_pad: int = 0, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator AveragePool. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER', ''."""
@_operator
def batch_normalization(x: Any, scale: Any, b: Any, input_mean: Any, input_var: Any, epsilon: float = 1e-05, momentum: float = 0.9, training_mode: int = 0, *, outputs: int = 1) -> Any:
    """The operator BatchNormalization. Its results are y, running_mean, running_var."""
@_operator
def bernoulli(input: Any, dtype: Any = None, seed: float | None = None) -> Any:
    """The operator Bernoulli."""
@_operator
def bit_cast(input: Any, to: Any) -> Any:
    """The operator BitCast."""
@_operator
def bit_shift(x: Any, y: Any, direction: str) -> Any:
    """The operator BitShift. `direction` is one of 'LEFT', 'RIGHT'."""
@_operator
def bitwise_and(a: Any, b: Any) -> Any:
    """The operator BitwiseAnd."""
@_operator
def bitwise_not(x: Any) -> Any:
    """The operator BitwiseNot."""
@_operator
def bitwise_or(a: Any, b: Any) -> Any:
    """The operator BitwiseOr."""
@_operator
def bitwise_xor(a: Any, b: Any) -> Any:
    """The operator BitwiseXor."""
@_operator
def blackman_window(size: Any, output_datatype: Any = 1, periodic: int = 1) -> Any:
    """The operator BlackmanWindow."""
@_operator
def cast(input: Any, to: Any, round_mode: str = 'up', saturate: int = 1) -> Any:
    """The operator Cast. `round_mode` is one of 'up', 'down', 'nearest'."""
@_operator
def cast_like(input: Any, target_type: Any, round_mode: str = 'up', saturate: int = 1) -> Any:
    """The operator CastLike. `round_mode` is one of 'up', 'down', 'nearest'."""
@_operator
def causal_conv_with_state(input: Any, weight: Any, bias: Any = None, past_state: Any = None, activation: str = 'none', dilation: int = 1) -> Any:
    """The operator CausalConvWithState. Its results are output, present_state. `activation` is one of 'none', 'silu',
    'swish'."""
@_operator
def ceil(x: Any) -> Any:
    """The operator Ceil."""
@_operator
def celu(x: Any, alpha: float = 1.0) -> Any:
    """The operator Celu."""
@_operator
def center_crop_pad(input_data: Any, shape: Any, axes: Sequence[int] | None = None) -> Any:
    """The operator CenterCropPad."""
@_operator
def channel_close(channel: Any) -> Any:
    """The operator ai.tensorcell.ChannelClose. It returns the channel, as `channel_send` does."""
@_operator
def channel_make(type: Type | str, capacity: int = 1) -> Any:
    """The operator ai.tensorcell.ChannelMake."""
@_operator
def channel_receive(channel: Any) -> Any:
    """The operator ai.tensorcell.ChannelReceive. Its results are the item, and whether there was one."""
@_operator
def channel_send(channel: Any, item: Any) -> Any:
    """The operator ai.tensorcell.ChannelSend. It returns the channel. Outside a body, a model has the node only if an
    output needs that result."""
@_operator
def clip(input: Any, min: Any = None, max: Any = None) -> Any:
    """The operator Clip."""
@_operator
def col2_im(input: Any, image_shape: Any, block_shape: Any, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator Col2Im."""
@_operator
def compress(input: Any, condition: Any, axis: int | None = None) -> Any:
    """The operator Compress."""
@_operator
def concat(inputs: Sequence[Any], axis: int) -> Any:
    """The operator Concat."""
@_operator
def concat_from_sequence(input_sequence: Any, axis: int, new_axis: int = 0) -> Any:
    """The operator ConcatFromSequence."""
@_operator
def constant(value: Any = None, value_float: float | None = None, value_floats: Sequence[float] | None = None, value_int: int | None = None, value_ints: Sequence[int] | None = None, value_string: str | None = None, value_strings: Sequence[str] | None = None) -> Any:
    """The operator Constant."""
@_operator
def constant_of_shape(input: Any, value: Any = None) -> Any:
    """The operator ConstantOfShape."""
@_operator
def conv(x: Any, w: Any, b: Any = None, auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator Conv. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER', ''."""
@_operator
def conv_integer(x: Any, w: Any, x_zero_point: Any = None, w_zero_point: Any = None, auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ConvInteger. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER', ''."""
@_operator
def conv_transpose(x: Any, w: Any, b: Any = None, auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, output_padding: Sequence[int] | None = None, output_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator ConvTranspose. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER', ''."""
@_operator
def cos(input: Any) -> Any:
    """The operator Cos."""
@_operator
def cosh(input: Any) -> Any:
    """The operator Cosh."""
@_operator
def cum_prod(x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    """The operator CumProd."""
@_operator
def cum_sum(x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    """The operator CumSum."""
@_operator
def deform_conv(x: Any, w: Any, offset: Any, b: Any = None, mask: Any = None, dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, offset_group: int = 1, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator DeformConv."""
@_operator
def depth_to_space(input: Any, blocksize: int, mode: str = 'DCR') -> Any:
    """The operator DepthToSpace. `mode` is one of 'DCR', 'CRD'."""
@_operator
def dequantize_linear(x: Any, x_scale: Any, x_zero_point: Any = None, axis: int = 1, block_size: int = 0, output_dtype: Any = 0) -> Any:
    """The operator DequantizeLinear."""
@_operator
def dequantize_packed(x: Any, format: str, shape: Sequence[int], output_dtype: Any = 1) -> Any:
    """The operator DequantizePacked."""
@_operator
def det(x: Any) -> Any:
    """The operator Det."""
@_operator
def dft(input: Any, dft_length: Any = None, axis: Any = None, inverse: int = 0, onesided: int = 0) -> Any:
    """The operator DFT."""
@_operator
def div(a: Any, b: Any) -> Any:
    """The operator Div."""
@_operator
def dropout(data: Any, ratio: Any = None, training_mode: Any = None, seed: int | None = None, *, outputs: int = 1) -> Any:
    """The operator Dropout. Its results are output, mask."""
@_operator
def dynamic_quantize_linear(x: Any) -> Any:
    """The operator DynamicQuantizeLinear. Its results are y, y_scale, y_zero_point."""
@_operator
def einsum(inputs: Sequence[Any], equation: str) -> Any:
    """The operator Einsum."""
@_operator
def elu(x: Any, alpha: float = 1.0) -> Any:
    """The operator Elu."""
@_operator
def equal(a: Any, b: Any) -> Any:
    """The operator Equal."""
@_operator
def erf(input: Any) -> Any:
    """The operator Erf."""
@_operator
def exp(input: Any) -> Any:
    """The operator Exp."""
@_operator
def expand(input: Any, shape: Any) -> Any:
    """The operator Expand."""
@_operator
def expm1(input: Any) -> Any:
    """The operator Expm1."""
@_operator
def eye_like(input: Any, dtype: Any = None, k: int = 0) -> Any:
    """The operator EyeLike."""
@_operator
def flatten(input: Any, axis: int = 1) -> Any:
    """The operator Flatten."""
@_operator
def flex_attention(q: Any, k: Any, v: Any, prob_mod: Callable[..., Any] | None = None, scale: float | None = None, score_mod: Callable[..., Any] | None = None, softmax_precision: Any = None) -> Any:
    """The operator ai.onnx.preview.FlexAttention. Each modifier takes and returns a tensor of all scores."""
@_operator
def floor(x: Any) -> Any:
    """The operator Floor."""
@_operator
def gather(data: Any, indices: Any, axis: int = 0) -> Any:
    """The operator Gather."""
@_operator
def gather_elements(data: Any, indices: Any, axis: int = 0) -> Any:
    """The operator GatherElements."""
@_operator
def gather_nd(data: Any, indices: Any, batch_dims: int = 0) -> Any:
    """The operator GatherND."""
@_operator
def ge_glu(a: Any, b: Any, approximate: str = 'none') -> Any:
    """The operator GeGLU. `approximate` is one of 'none', 'tanh'."""
@_operator
def gelu(x: Any, approximate: str = 'none') -> Any:
    """The operator Gelu. `approximate` is one of 'none', 'tanh'."""
@_operator
def gemm(a: Any, b: Any, c: Any = None, alpha: float = 1.0, beta: float = 1.0, trans_a: int = 0, trans_b: int = 0) -> Any:
    """The operator Gemm."""
@_operator
def global_average_pool(x: Any) -> Any:
    """The operator GlobalAveragePool."""
@_operator
def global_lp_pool(x: Any, p: int = 2) -> Any:
    """The operator GlobalLpPool."""
@_operator
def global_max_pool(x: Any) -> Any:
    """The operator GlobalMaxPool."""
@_operator
def greater(a: Any, b: Any) -> Any:
    """The operator Greater."""
@_operator
def greater_or_equal(a: Any, b: Any) -> Any:
    """The operator GreaterOrEqual."""
@_operator
def grid_sample(x: Any, grid: Any, align_corners: int = 0, mode: str = 'linear', padding_mode: str = 'zeros') -> Any:
    """The operator GridSample. `mode` is one of 'linear', 'nearest', 'cubic'. `padding_mode` is one of 'zeros',
    'border', 'reflection'."""
@_operator
def group_normalization(x: Any, scale: Any, bias: Any, num_groups: int, epsilon: float = 1e-05, stash_type: Any = 1) -> Any:
    """The operator GroupNormalization."""
@_operator
def grouped_mat_mul(input: Any, weights: Any, group_indices: Any, bias: Any = None, trans_b: int = 0) -> Any:
    """The operator GroupedMatMul."""
@_operator
def gru(x: Any, w: Any, r: Any, b: Any = None, sequence_lens: Any = None, initial_h: Any = None, activation_alpha: Sequence[float] | None = None, activation_beta: Sequence[float] | None = None, activations: Sequence[str] | None = None, clip: float | None = None, direction: str = 'forward', hidden_size: int | None = None, layout: int = 0, linear_before_reset: int = 0, *, outputs: int = 2) -> Any:
    """The operator GRU. Its results are y, y_h. `direction` is one of 'forward', 'reverse', 'bidirectional'."""
@_operator
def hamming_window(size: Any, alpha: float = 0.54, beta: float = 0.46, output_datatype: Any = 1, periodic: int = 1) -> Any:
    """The operator HammingWindow."""
@_operator
def hann_window(size: Any, output_datatype: Any = 1, periodic: int = 1) -> Any:
    """The operator HannWindow."""
@_operator
def hard_sigmoid(x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    """The operator HardSigmoid."""
@_operator
def hard_swish(x: Any) -> Any:
    """The operator HardSwish."""
@_operator
def hardmax(input: Any, axis: int = -1) -> Any:
    """The operator Hardmax."""
@_operator
def identity(input: Any) -> Any:
    """The operator Identity."""
@_operator
def if_(cond: Any, then_branch: Callable[..., Any], else_branch: Callable[..., Any]) -> Any:
    """The operator If. The branches take no arguments."""
@_operator
def instance_normalization(input: Any, scale: Any, b: Any, epsilon: float = 1e-05) -> Any:
    """The operator InstanceNormalization."""
@_operator
def is_inf(x: Any, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    """The operator IsInf."""
@_operator
def is_nan(x: Any) -> Any:
    """The operator IsNaN."""
@_operator
def layer_normalization(x: Any, scale: Any, b: Any = None, axis: int = -1, epsilon: float = 1e-05, stash_type: Any = 1, *, outputs: int = 1) -> Any:
    """The operator LayerNormalization. Its results are y, mean, inv_std_dev."""
@_operator
def leaky_relu(x: Any, alpha: float = 0.01) -> Any:
    """The operator LeakyRelu."""
@_operator
def less(a: Any, b: Any) -> Any:
    """The operator Less."""
@_operator
def less_or_equal(a: Any, b: Any) -> Any:
    """The operator LessOrEqual."""
@_operator
def linear_attention(query: Any, key: Any, value: Any, past_state: Any = None, decay: Any = None, beta: Any = None, *, kv_num_heads: int, q_num_heads: int, chunk_size: int = 64, scale: float = 0.0, update_rule: str = 'gated_delta', v_num_heads: int = 0, outputs: int = 2) -> Any:
    """The operator LinearAttention. Its results are output, present_state, states. `update_rule` is one of
    'gated_delta', 'linear', 'gated', 'delta'."""
@_operator
def log(input: Any) -> Any:
    """The operator Log."""
@_operator
def log1p(input: Any) -> Any:
    """The operator Log1p."""
@_operator
def log_cum_sum_exp(x: Any, axis: int = 0) -> Any:
    """The operator LogCumSumExp."""
@_operator
def log_softmax(input: Any, axis: int = -1) -> Any:
    """The operator LogSoftmax."""
@_operator
def loop(m: Any = None, cond: Any = None, v_initial: Sequence[Any] = (), *, body: Callable[..., Any]) -> Any:
    """The operator Loop. Its results are the carried values, then the stacked ones. `body(iteration, cond, *carried)`
    returns `(cond, *carried, *stacked)`."""
@_operator
def lp_normalization(input: Any, axis: int = -1, p: int = 2) -> Any:
    """The operator LpNormalization."""
@_operator
def lp_pool(x: Any, kernel_shape: Sequence[int], auto_pad: str = 'NOTSET', ceil_mode: int = 0, dilations: Sequence[int] | None = None, p: int = 2, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator LpPool. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER', ''."""
@_operator
def lrn(x: Any, size: int, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1.0) -> Any:
    """The operator LRN."""
@_operator
def lstm(x: Any, w: Any, r: Any, b: Any = None, sequence_lens: Any = None, initial_h: Any = None, initial_c: Any = None, p: Any = None, activation_alpha: Sequence[float] | None = None, activation_beta: Sequence[float] | None = None, activations: Sequence[str] | None = None, clip: float | None = None, direction: str = 'forward', hidden_size: int | None = None, input_forget: int = 0, layout: int = 0, *, outputs: int = 3) -> Any:
    """The operator LSTM. Its results are y, y_h, y_c. `direction` is one of 'forward', 'reverse', 'bidirectional'."""
@_operator
def mat_mul(a: Any, b: Any) -> Any:
    """The operator MatMul."""
@_operator
def mat_mul_integer(a: Any, b: Any, a_zero_point: Any = None, b_zero_point: Any = None) -> Any:
    """The operator MatMulInteger."""
@_operator
def max(data_0: Sequence[Any]) -> Any:
    """The operator Max."""
@_operator
def max_pool(x: Any, kernel_shape: Sequence[int], auto_pad: str = 'NOTSET', ceil_mode: int = 0, dilations: Sequence[int] | None = None, pads: Sequence[int] | None = None, storage_order: int = 0, strides: Sequence[int] | None = None, *, outputs: int = 1) -> Any:
    """The operator MaxPool. Its results are y, indices. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER',
    'SAME_LOWER', ''."""
@_operator
def max_roi_pool(x: Any, rois: Any, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Any:
    """The operator MaxRoiPool."""
@_operator
def max_unpool(x: Any, i: Any, output_shape: Any = None, *, kernel_shape: Sequence[int], pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator MaxUnpool."""
@_operator
def mean(data_0: Sequence[Any]) -> Any:
    """The operator Mean."""
@_operator
def mean_variance_normalization(x: Any, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-09) -> Any:
    """The operator MeanVarianceNormalization."""
@_operator
def mel_weight_matrix(num_mel_bins: Any, dft_length: Any, sample_rate: Any, lower_edge_hertz: Any, upper_edge_hertz: Any, output_datatype: Any = 1) -> Any:
    """The operator MelWeightMatrix."""
@_operator
def min(data_0: Sequence[Any]) -> Any:
    """The operator Min."""
@_operator
def mish(x: Any) -> Any:
    """The operator Mish."""
@_operator
def mod(a: Any, b: Any, fmod: int = 0) -> Any:
    """The operator Mod."""
@_operator
def mul(a: Any, b: Any) -> Any:
    """The operator Mul."""
@_operator
def multinomial(input: Any, dtype: Any = 6, sample_size: int = 1, seed: float | None = None) -> Any:
    """The operator Multinomial."""
@_operator
def neg(x: Any) -> Any:
    """The operator Neg."""
@_operator
def negative_log_likelihood_loss(input: Any, target: Any, weight: Any = None, ignore_index: int | None = None, reduction: str = 'mean') -> Any:
    """The operator NegativeLogLikelihoodLoss. `reduction` is one of 'mean', 'none', 'sum'."""
@_operator
def non_max_suppression(boxes: Any, scores: Any, max_output_boxes_per_class: Any = None, iou_threshold: Any = None, score_threshold: Any = None, center_point_box: int = 0) -> Any:
    """The operator NonMaxSuppression."""
@_operator
def non_zero(x: Any) -> Any:
    """The operator NonZero."""
@_operator
def not_(x: Any) -> Any:
    """The operator Not."""
@_operator
def one_hot(indices: Any, depth: Any, values: Any, axis: int = -1) -> Any:
    """The operator OneHot."""
@_operator
def optional(input: Any = None, type: Type | str | None = None) -> Any:
    """The operator Optional."""
@_operator
def optional_get_element(input: Any) -> Any:
    """The operator OptionalGetElement."""
@_operator
def optional_has_element(input: Any = None) -> Any:
    """The operator OptionalHasElement."""
@_operator
def or_(a: Any, b: Any) -> Any:
    """The operator Or."""
@_operator
def p_relu(x: Any, slope: Any) -> Any:
    """The operator PRelu."""
@_operator
def pack(x: Any, axis: int = -1, bits: int | None = None, group_size: int | None = None, output_type: Any = 2, radix: int | None = None) -> Any:
    """The operator Pack."""
@_operator
def pad(data: Any, pads: Any, constant_value: Any = None, axes: Any = None, mode: str = 'constant') -> Any:
    """The operator Pad. `mode` is one of 'constant', 'reflect', 'edge', 'wrap'."""
@_operator
def pow(x: Any, y: Any) -> Any:
    """The operator Pow."""
@_operator
def q_linear_conv(x: Any, x_scale: Any, x_zero_point: Any, w: Any, w_scale: Any, w_zero_point: Any, y_scale: Any, y_zero_point: Any, b: Any = None, auto_pad: str = 'NOTSET', dilations: Sequence[int] | None = None, group: int = 1, kernel_shape: Sequence[int] | None = None, pads: Sequence[int] | None = None, strides: Sequence[int] | None = None) -> Any:
    """The operator QLinearConv. `auto_pad` is one of 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER', ''."""
@_operator
def q_linear_mat_mul(a: Any, a_scale: Any, a_zero_point: Any, b: Any, b_scale: Any, b_zero_point: Any, y_scale: Any, y_zero_point: Any) -> Any:
    """The operator QLinearMatMul."""
@_operator
def quantize_linear(x: Any, y_scale: Any, y_zero_point: Any = None, axis: int = 1, block_size: int = 0, output_dtype: Any = 0, precision: Any = 0, saturate: int = 1) -> Any:
    """The operator QuantizeLinear."""
@_operator
def ragged_from_offsets(values: Any, offsets: Sequence[Any]) -> Any:
    """The operator ai.tensorcell.RaggedFromOffsets. `offsets` has a vector for each level, the outermost first."""
@_operator
def ragged_from_padded(padded: Any, lengths: Sequence[Any]) -> Any:
    """The operator ai.tensorcell.RaggedFromPadded. `lengths` has a vector for each level, the outermost first."""
@_operator
def ragged_gather(table: Any, indices: Any) -> Any:
    """The operator ai.tensorcell.RaggedGather."""
@_operator
def ragged_pool(x: Any, mode: str = 'sum') -> Any:
    """The operator ai.tensorcell.RaggedPool. `mode` is one of 'sum', 'mean', 'max', 'min', 'sqrt', 'first', 'last'. An
    empty sequence gives zeros."""
@_operator
def ragged_softmax(x: Any, log: int = 0) -> Any:
    """The operator ai.tensorcell.RaggedSoftmax."""
@_operator
def ragged_to_offsets(x: Any) -> Any:
    """The operator ai.tensorcell.RaggedToOffsets. Its results are the values, then each level's offsets."""
@_operator
def ragged_to_padded(x: Any, pad: Any = None) -> Any:
    """The operator ai.tensorcell.RaggedToPadded. Its results are the padded tensor, then each level's lengths."""
@_operator
def random_normal(shape: Sequence[int], dtype: Any = 1, mean: float = 0.0, scale: float = 1.0, seed: float | None = None) -> Any:
    """The operator RandomNormal."""
@_operator
def random_normal_like(input: Any, dtype: Any = None, mean: float = 0.0, scale: float = 1.0, seed: float | None = None) -> Any:
    """The operator RandomNormalLike."""
@_operator
def random_uniform(shape: Sequence[int], dtype: Any = 1, high: float = 1.0, low: float = 0.0, seed: float | None = None) -> Any:
    """The operator RandomUniform."""
@_operator
def random_uniform_like(input: Any, dtype: Any = None, high: float = 1.0, low: float = 0.0, seed: float | None = None) -> Any:
    """The operator RandomUniformLike."""
@_operator
def range(start: Any, limit: Any, delta: Any, stash_type: Any = 1) -> Any:
    """The operator Range."""
@_operator
def reader_has_next(reader: Any) -> Any:
    """The operator ai.tensorcell.ReaderHasNext."""
@_operator
def reader_read(reader: Any) -> Any:
    """The operator ai.tensorcell.ReaderRead. Its results are the tuple, and whether there was one."""
@_operator
def reciprocal(x: Any) -> Any:
    """The operator Reciprocal."""
@_operator
def reduce_l1(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceL1."""
@_operator
def reduce_l2(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceL2."""
@_operator
def reduce_log_sum(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceLogSum."""
@_operator
def reduce_log_sum_exp(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceLogSumExp."""
@_operator
def reduce_max(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceMax."""
@_operator
def reduce_mean(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceMean."""
@_operator
def reduce_min(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceMin."""
@_operator
def reduce_prod(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceProd."""
@_operator
def reduce_sum(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceSum."""
@_operator
def reduce_sum_square(data: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    """The operator ReduceSumSquare."""
@_operator
def regex_full_match(x: Any, pattern: str | None = None) -> Any:
    """The operator RegexFullMatch."""
@_operator
def relu(x: Any) -> Any:
    """The operator Relu."""
@_operator
def reshape(data: Any, shape: Any, allowzero: int = 0) -> Any:
    """The operator Reshape."""
@_operator
def resize(x: Any, roi: Any = None, scales: Any = None, sizes: Any = None, antialias: int = 0, axes: Sequence[int] | None = None, coordinate_transformation_mode: str = 'half_pixel', cubic_coeff_a: float = -0.75, exclude_outside: int = 0, extrapolation_value: float = 0.0, keep_aspect_ratio_policy: str = 'stretch', mode: str = 'nearest', nearest_mode: str = 'round_prefer_floor') -> Any:
    """The operator Resize. `coordinate_transformation_mode` is one of 'half_pixel', 'half_pixel_symmetric',
    'pytorch_half_pixel', 'align_corners', 'asymmetric', 'tf_half_pixel_for_nn', 'tf_crop_and_resize'.
    `keep_aspect_ratio_policy` is one of 'stretch', 'not_larger', 'not_smaller'. `mode` is one of 'nearest', 'linear',
    'cubic'. `nearest_mode` is one of 'round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'."""
@_operator
def reverse_sequence(input: Any, sequence_lens: Any, batch_axis: int = 1, time_axis: int = 0) -> Any:
    """The operator ReverseSequence."""
@_operator
def rms_normalization(x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-05, stash_type: Any = 1) -> Any:
    """The operator RMSNormalization."""
@_operator
def rnn(x: Any, w: Any, r: Any, b: Any = None, sequence_lens: Any = None, initial_h: Any = None, activation_alpha: Sequence[float] | None = None, activation_beta: Sequence[float] | None = None, activations: Sequence[str] = ('Tanh', 'Tanh'), clip: float | None = None, direction: str = 'forward', hidden_size: int | None = None, layout: int = 0, *, outputs: int = 2) -> Any:
    """The operator RNN. Its results are y, y_h. `direction` is one of 'forward', 'reverse', 'bidirectional'."""
@_operator
def roi_align(x: Any, rois: Any, batch_indices: Any, coordinate_transformation_mode: str = 'half_pixel', mode: str = 'avg', output_height: int = 1, output_width: int = 1, sampling_ratio: int = 0, spatial_scale: float = 1.0) -> Any:
    """The operator RoiAlign. `coordinate_transformation_mode` is one of 'half_pixel', 'output_half_pixel'. `mode` is
    one of 'avg', 'max'."""
@_operator
def rotary_embedding(x: Any, cos_cache: Any, sin_cache: Any, position_ids: Any = None, interleaved: int = 0, num_heads: int | None = None, rotary_embedding_dim: int = 0) -> Any:
    """The operator RotaryEmbedding."""
@_operator
def round(x: Any) -> Any:
    """The operator Round."""
@_operator
def scan(initial_state_and_scan_inputs: Sequence[Any], body: Callable[..., Any], num_scan_inputs: int, scan_input_axes: Sequence[int] | None = None, scan_input_directions: Sequence[int] | None = None, scan_output_axes: Sequence[int] | None = None, scan_output_directions: Sequence[int] | None = None) -> Any:
    """The operator Scan. Its results are the states, then the stacked values. `body(*states, *items)` returns
    `(*states, *stacked)`."""
@_operator
def scatter(data: Any, indices: Any, updates: Any, axis: int = 0) -> Any:
    """The operator Scatter."""
@_operator
def scatter_elements(data: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = 'none') -> Any:
    """The operator ScatterElements. `reduction` is one of 'none', 'add', 'mul', 'max', 'min', 'mean'."""
@_operator
def scatter_nd(data: Any, indices: Any, updates: Any, reduction: str = 'none') -> Any:
    """The operator ScatterND. `reduction` is one of 'none', 'add', 'mul', 'max', 'min', 'mean'."""
@_operator
def selected_rows_add(dense: Any, rows: Any) -> Any:
    """The operator ai.tensorcell.SelectedRowsAdd."""
@_operator
def selected_rows_lookup(table: Any, ids: Any) -> Any:
    """The operator ai.tensorcell.SelectedRowsLookup."""
@_operator
def selected_rows_make(indices: Any, values: Any, height: Any) -> Any:
    """The operator ai.tensorcell.SelectedRowsMake."""
@_operator
def selected_rows_merge(rows: Any) -> Any:
    """The operator ai.tensorcell.SelectedRowsMerge."""
@_operator
def selected_rows_parts(rows: Any) -> Any:
    """The operator ai.tensorcell.SelectedRowsParts. Its results are indices, values."""
@_operator
def selected_rows_to_dense(rows: Any) -> Any:
    """The operator ai.tensorcell.SelectedRowsToDense."""
@_operator
def selu(x: Any, alpha: float = 1.6732632, gamma: float = 1.050701) -> Any:
    """The operator Selu."""
@_operator
def sequence_at(input_sequence: Any, position: Any) -> Any:
    """The operator SequenceAt."""
@_operator
def sequence_construct(inputs: Sequence[Any]) -> Any:
    """The operator SequenceConstruct."""
@_operator
def sequence_empty(dtype: Any = None) -> Any:
    """The operator SequenceEmpty."""
@_operator
def sequence_erase(input_sequence: Any, position: Any = None) -> Any:
    """The operator SequenceErase."""
@_operator
def sequence_insert(input_sequence: Any, tensor: Any, position: Any = None) -> Any:
    """The operator SequenceInsert."""
@_operator
def sequence_length(input_sequence: Any) -> Any:
    """The operator SequenceLength."""
@_operator
def sequence_map(input_sequence: Any, additional_inputs: Sequence[Any] = (), *, body: Callable[..., Any]) -> Any:
    """The operator SequenceMap. `body(item, *others)` returns an item for each resulting sequence."""
@_operator
def shape(data: Any, end: int | None = None, start: int = 0) -> Any:
    """The operator Shape."""
@_operator
def shrink(input: Any, bias: float = 0.0, lambd: float = 0.5) -> Any:
    """The operator Shrink."""
@_operator
def sigmoid(x: Any) -> Any:
    """The operator Sigmoid."""
@_operator
def sign(input: Any) -> Any:
    """The operator Sign."""
@_operator
def simplified_layer_normalization(x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-05, stash_type: Any = 1, *, outputs: int = 1) -> Any:
    """The operator SimplifiedLayerNormalization. Its results are y, inv_std_var."""
@_operator
def sin(input: Any) -> Any:
    """The operator Sin."""
@_operator
def sinh(input: Any) -> Any:
    """The operator Sinh."""
@_operator
def size(data: Any) -> Any:
    """The operator Size."""
@_operator
def slice(data: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    """The operator Slice."""
@_operator
def softmax(input: Any, axis: int = -1) -> Any:
    """The operator Softmax."""
@_operator
def softmax_cross_entropy_loss(scores: Any, labels: Any, weights: Any = None, ignore_index: int | None = None, reduction: str = 'mean', *, outputs: int = 1) -> Any:
    """The operator SoftmaxCrossEntropyLoss. Its results are output, log_prob. `reduction` is one of 'mean', 'none',
    'sum'."""
@_operator
def softplus(x: Any) -> Any:
    """The operator Softplus."""
@_operator
def softsign(input: Any) -> Any:
    """The operator Softsign."""
@_operator
def space_to_depth(input: Any, blocksize: int, mode: str = 'DCR') -> Any:
    """The operator SpaceToDepth. `mode` is one of 'DCR', 'CRD'."""
@_operator
def split(input: Any, split: Any = None, axis: int = 0, num_outputs: int | None = None) -> Any:
    """The operator Split."""
@_operator
def split_to_sequence(input: Any, split: Any = None, axis: int = 0, keepdims: int = 1) -> Any:
    """The operator SplitToSequence."""
@_operator
def sqrt(x: Any) -> Any:
    """The operator Sqrt."""
@_operator
def squeeze(data: Any, axes: Any = None) -> Any:
    """The operator Squeeze."""
@_operator
def stft(signal: Any, frame_step: Any, window: Any = None, frame_length: Any = None, onesided: int = 1) -> Any:
    """The operator STFT."""
@_operator
def string_concat(x: Any, y: Any) -> Any:
    """The operator StringConcat."""
@_operator
def string_normalizer(x: Any, case_change_action: str = 'NONE', is_case_sensitive: int = 0, locale: str | None = None, stopwords: Sequence[str] | None = None) -> Any:
    """The operator StringNormalizer. `case_change_action` is one of 'NONE', 'LOWER', 'UPPER'."""
@_operator
def string_split(x: Any, delimiter: str | None = None, maxsplit: int | None = None) -> Any:
    """The operator StringSplit. Its results are y, z."""
@_operator
def sub(a: Any, b: Any) -> Any:
    """The operator Sub."""
@_operator
def sum(data_0: Sequence[Any]) -> Any:
    """The operator Sum."""
@_operator
def swi_glu(a: Any, b: Any, alpha: float = 1.0) -> Any:
    """The operator SwiGLU."""
@_operator
def swish(x: Any, alpha: float = 1.0) -> Any:
    """The operator Swish."""
@_operator
def tan(input: Any) -> Any:
    """The operator Tan."""
@_operator
def tanh(input: Any) -> Any:
    """The operator Tanh."""
@_operator
def tensor_scatter(past_cache: Any, update: Any, write_indices: Any = None, axis: int = -2, mode: str = 'linear') -> Any:
    """The operator TensorScatter. `mode` is one of 'linear', 'circular'."""
@_operator
def tf_idf_vectorizer(x: Any, max_gram_length: int, max_skip_count: int, min_gram_length: int, mode: str, ngram_counts: Sequence[int], ngram_indexes: Sequence[int], pool_int64s: Sequence[int] | None = None, pool_strings: Sequence[str] | None = None, weights: Sequence[float] | None = None) -> Any:
    """The operator TfIdfVectorizer. `mode` is one of 'TF', 'IDF', 'TFIDF'."""
@_operator
def thresholded_relu(x: Any, alpha: float = 1.0) -> Any:
    """The operator ThresholdedRelu."""
@_operator
def tile(input: Any, repeats: Any) -> Any:
    """The operator Tile."""
@_operator
def top_k(x: Any, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    """The operator TopK. Its results are values, indices."""
@_operator
def transpose(data: Any, perm: Sequence[int] | None = None) -> Any:
    """The operator Transpose."""
@_operator
def trilu(input: Any, k: Any = None, upper: int = 1) -> Any:
    """The operator Trilu."""
@_operator
def tuple_get(tuple: Any, index: int) -> Any:
    """The operator ai.tensorcell.TupleGet."""
@_operator
def tuple_make(fields: Sequence[Any]) -> Any:
    """The operator ai.tensorcell.TupleMake."""
@_operator
def unique(x: Any, axis: int | None = None, sorted: int = 1, *, outputs: int = 1) -> Any:
    """The operator Unique. Its results are y, indices, inverse_indices, counts."""
@_operator
def unpack(x: Any, count: Any, axis: int = -1, bits: int | None = None, group_size: int | None = None, radix: int | None = None) -> Any:
    """The operator Unpack."""
@_operator
def unsqueeze(data: Any, axes: Any) -> Any:
    """The operator Unsqueeze."""
@_operator
def upsample(x: Any, scales: Any, mode: str = 'nearest') -> Any:
    """The operator Upsample. `mode` is one of 'nearest', 'linear', 'bilinear', 'cubic'."""
@_operator
def where(condition: Any, x: Any, y: Any) -> Any:
    """The operator Where."""
@_operator
def xor(a: Any, b: Any) -> Any:
    """The operator Xor."""
argmax = arg_max
argmin = arg_min
cumsum = cum_sum
matmul = mat_mul
topk = top_k
