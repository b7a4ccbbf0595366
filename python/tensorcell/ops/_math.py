"""ONNX's arithmetic, logic and reductions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._operator import operator
from .._signatures import (
    T2,
    T3,
    Bool,
    DType,
    Index,
    Int64,
    Real,
    T,
)
from ._rules import on_matrices


@operator("Abs")
def abs(x: T) -> Any: ...


@operator("Acos")
def acos(input: Real) -> Any: ...


@operator("Acosh")
def acosh(input: Real) -> Any: ...


@operator("Add")
def add(a: T, b: T) -> Any: ...


@operator("And")
def and_(a: Bool, b: Bool) -> Any: ...


@operator("ArgMax")
def arg_max(data: T, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any: ...


@operator("ArgMin")
def arg_min(data: T, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any: ...


@operator("Asin")
def asin(input: Real) -> Any: ...


@operator("Asinh")
def asinh(input: Real) -> Any: ...


@operator("Atan")
def atan(input: Real) -> Any: ...


@operator("Atanh")
def atanh(input: Real) -> Any: ...


@operator("BitShift")
def bit_shift(x: T, y: T, direction: str) -> Any: ...


@operator("BitwiseAnd")
def bitwise_and(a: T, b: T) -> Any: ...


@operator("BitwiseNot")
def bitwise_not(x: T) -> Any: ...


@operator("BitwiseOr")
def bitwise_or(a: T, b: T) -> Any: ...


@operator("BitwiseXor")
def bitwise_xor(a: T, b: T) -> Any: ...


@operator("BlackmanWindow")
def blackman_window(size: Index, output_datatype: DType = 1, periodic: int = 1) -> Any: ...


@operator("Ceil")
def ceil(x: Real) -> Any: ...


@operator("Celu")
def celu(x: Real, alpha: float = 1.0) -> Any: ...


@operator("Clip")
def clip(input: T, min: T = None, max: T = None) -> Any: ...


@operator("Cos")
def cos(input: Real) -> Any: ...


@operator("Cosh")
def cosh(input: Real) -> Any: ...


@operator("CumProd")
def cum_prod(x: T, axis: Index, exclusive: int = 0, reverse: int = 0) -> Any: ...


@operator("CumSum")
def cum_sum(x: T, axis: Index, exclusive: int = 0, reverse: int = 0) -> Any: ...


@operator("DFT")
def dft(input: Real, dft_length: Index = None, axis: Int64 = None, inverse: int = 0, onesided: int = 0) -> Any: ...


@operator("Det")
def det(x: Real) -> Any: ...


@operator("Div")
def div(a: T, b: T) -> Any: ...


@operator("Einsum")
def einsum(inputs: Sequence[T], equation: str) -> Any: ...


@operator("Elu")
def elu(x: Real, alpha: float = 1.0) -> Any: ...


@operator("Equal")
def equal(a: T, b: T) -> Any: ...


@operator("Erf")
def erf(input: Real) -> Any: ...


@operator("Exp")
def exp(input: Real) -> Any: ...


@operator("Expand")
def expand(input: T, shape: Int64) -> Any: ...


@operator("Expm1", portable=None)
def expm1(input: Real) -> Any: ...


@operator("Floor")
def floor(x: Real) -> Any: ...


@operator("GeGLU", portable=None)
def ge_glu(a: Real, b: Real, approximate: str = "none") -> Any: ...


@operator("Gelu")
def gelu(x: Real, approximate: str = "none") -> Any: ...


@operator("Gemm", portable=on_matrices, trans_a="transA", trans_b="transB")
def gemm(a: T, b: T, c: T = None, alpha: float = 1.0, beta: float = 1.0, trans_a: int = 0, trans_b: int = 0) -> Any: ...


@operator("Greater")
def greater(a: T, b: T) -> Any: ...


@operator("GreaterOrEqual")
def greater_or_equal(a: T, b: T) -> Any: ...


@operator("GroupedMatMul", portable=None, trans_b="transB")
def grouped_mat_mul(input: Real, weights: Real, group_indices: Index, bias: Real = None, trans_b: int = 0) -> Any: ...


@operator("HammingWindow", portable=None)
def hamming_window(
    size: Index, alpha: float = 0.54, beta: float = 0.46, output_datatype: DType = 1, periodic: int = 1
) -> Any: ...


@operator("HannWindow")
def hann_window(size: Index, output_datatype: DType = 1, periodic: int = 1) -> Any: ...


@operator("HardSigmoid")
def hard_sigmoid(x: Real, alpha: float = 0.2, beta: float = 0.5) -> Any: ...


@operator("HardSwish")
def hard_swish(x: Real) -> Any: ...


@operator("Hardmax")
def hardmax(input: Real, axis: int = -1) -> Any: ...


@operator("LeakyRelu")
def leaky_relu(x: Real, alpha: float = 0.01) -> Any: ...


@operator("Less")
def less(a: T, b: T) -> Any: ...


@operator("LessOrEqual")
def less_or_equal(a: T, b: T) -> Any: ...


@operator("Log")
def log(input: Real) -> Any: ...


@operator("Log1p", portable=None)
def log1p(input: Real) -> Any: ...


@operator("LogCumSumExp", portable=None)
def log_cum_sum_exp(x: Real, axis: int = 0) -> Any: ...


@operator("LogSoftmax")
def log_softmax(input: Real, axis: int = -1) -> Any: ...


@operator("MatMul")
def mat_mul(a: T, b: T) -> Any: ...


@operator("MatMulInteger")
def mat_mul_integer(a: T, b: T2, a_zero_point: T = None, b_zero_point: T2 = None) -> Any: ...


@operator("Max")
def max(data_0: Sequence[T]) -> Any: ...


@operator("Mean")
def mean(data_0: Sequence[Real]) -> Any: ...


@operator("MelWeightMatrix")
def mel_weight_matrix(
    num_mel_bins: T,
    dft_length: T,
    sample_rate: T,
    lower_edge_hertz: Real,
    upper_edge_hertz: Real,
    output_datatype: DType = 1,
) -> Any: ...


@operator("Min")
def min(data_0: Sequence[T]) -> Any: ...


@operator("Mish")
def mish(x: Real) -> Any: ...


@operator("Mod")
def mod(a: T, b: T, fmod: int = 0) -> Any: ...


@operator("Mul")
def mul(a: T, b: T) -> Any: ...


@operator("Neg")
def neg(x: T) -> Any: ...


@operator("NegativeLogLikelihoodLoss")
def negative_log_likelihood_loss(
    input: Real, target: Index, weight: Real = None, ignore_index: int | None = None, reduction: str = "mean"
) -> Any: ...


@operator("Not")
def not_(x: Bool) -> Any: ...


@operator("Or")
def or_(a: Bool, b: Bool) -> Any: ...


@operator("PRelu")
def p_relu(x: T, slope: T) -> Any: ...


@operator("Pow")
def pow(x: T, y: T) -> Any: ...


@operator("QLinearMatMul")
def q_linear_mat_mul(
    a: T, a_scale: Real, a_zero_point: T, b: T2, b_scale: Real, b_zero_point: T2, y_scale: Real, y_zero_point: T3
) -> Any: ...


@operator("Reciprocal")
def reciprocal(x: Real) -> Any: ...


@operator("ReduceL1")
def reduce_l1(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceL2")
def reduce_l2(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceLogSum")
def reduce_log_sum(data: Real, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceLogSumExp")
def reduce_log_sum_exp(data: Real, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceMax")
def reduce_max(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceMean")
def reduce_mean(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceMin")
def reduce_min(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceProd")
def reduce_prod(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceSum")
def reduce_sum(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("ReduceSumSquare")
def reduce_sum_square(data: T, axes: Int64 = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any: ...


@operator("Relu")
def relu(x: T) -> Any: ...


@operator("Round")
def round(x: Real) -> Any: ...


@operator("STFT")
def stft(signal: Real, frame_step: T, window: Real = None, frame_length: T = None, onesided: int = 1) -> Any: ...


@operator("Selu")
def selu(x: Real, alpha: float = 1.6732632, gamma: float = 1.050701) -> Any: ...


@operator("Sigmoid")
def sigmoid(x: Real) -> Any: ...


@operator("Sign")
def sign(input: T) -> Any: ...


@operator("Sin")
def sin(input: Real) -> Any: ...


@operator("Sinh")
def sinh(input: Real) -> Any: ...


@operator("Softmax")
def softmax(input: Real, axis: int = -1) -> Any: ...


@operator("SoftmaxCrossEntropyLoss", "output, log_prob")
def softmax_cross_entropy_loss(
    scores: Real,
    labels: Index,
    weights: Real = None,
    ignore_index: int | None = None,
    reduction: str = "mean",
    *,
    outputs: int = 1,
) -> Any: ...


@operator("Softplus")
def softplus(x: Real) -> Any: ...


@operator("Softsign")
def softsign(input: Real) -> Any: ...


@operator("Sqrt")
def sqrt(x: Real) -> Any: ...


@operator("Sub")
def sub(a: T, b: T) -> Any: ...


@operator("Sum")
def sum(data_0: Sequence[Real]) -> Any: ...


@operator("SwiGLU")
def swi_glu(a: Real, b: Real, alpha: float = 1.0) -> Any: ...


@operator("Swish")
def swish(x: Real, alpha: float = 1.0) -> Any: ...


@operator("Tan")
def tan(input: Real) -> Any: ...


@operator("Tanh")
def tanh(input: Real) -> Any: ...


@operator("ThresholdedRelu")
def thresholded_relu(x: Real, alpha: float = 1.0) -> Any: ...


@operator("TopK", "values, indices", outputs=2)
def top_k(x: T, k: Int64, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any: ...


@operator("Xor")
def xor(a: Bool, b: Bool) -> Any: ...
