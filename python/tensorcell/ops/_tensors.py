"""ONNX's operators that make, cast and rearrange tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._operator import operator
from .._signatures import (
    T2,
    T3,
    Anything,
    Bool,
    DType,
    Float32,
    Floats,
    Index,
    Int64,
    Ints,
    Real,
    Stored,
    Strings,
    T,
    UInt8,
)
from ._rules import by_int64, parts, without_mean


@operator("AffineGrid")
def affine_grid(theta: Real, size: Int64, align_corners: int = 0) -> Any: ...


@operator("Bernoulli")
def bernoulli(input: Real, dtype: DType = None, seed: float | None = None) -> Any: ...


@operator("BitCast")
def bit_cast(input: T, to: DType) -> Any: ...


@operator("Cast")
def cast(input: T, to: DType, round_mode: str = "up", saturate: int = 1) -> Any: ...


@operator("CastLike")
def cast_like(input: T, target_type: T2, round_mode: str = "up", saturate: int = 1) -> Any: ...


@operator("CenterCropPad")
def center_crop_pad(input_data: T, shape: Index, axes: Ints | None = None) -> Any: ...


@operator("Compress")
def compress(input: T, condition: Bool, axis: int | None = None) -> Any: ...


@operator("Concat")
def concat(inputs: Sequence[T], axis: int) -> Any: ...


@operator("Constant")
def constant(
    value: Stored = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_string: str | None = None,
    value_strings: Strings | None = None,
) -> Any: ...


@operator("ConstantOfShape")
def constant_of_shape(input: Int64, value: Stored = None) -> Any: ...


@operator("DepthToSpace")
def depth_to_space(input: T, blocksize: int, mode: str = "DCR") -> Any: ...


@operator("EyeLike")
def eye_like(input: T, dtype: DType = None, k: int = 0) -> Any: ...


@operator("Gather")
def gather(data: T, indices: Index, axis: int = 0) -> Any: ...


@operator("GatherElements")
def gather_elements(data: T, indices: Index, axis: int = 0) -> Any: ...


@operator("GatherND", portable=by_int64)
def gather_nd(data: T, indices: Index, batch_dims: int = 0) -> Any: ...


@operator("GridSample")
def grid_sample(x: T, grid: Real, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros") -> Any: ...


@operator("Identity")
def identity(input: Anything) -> Any: ...


@operator("IsInf")
def is_inf(x: Real, detect_negative: int = 1, detect_positive: int = 1) -> Any: ...


@operator("IsNaN")
def is_nan(x: Real) -> Any: ...


@operator("Multinomial")
def multinomial(input: Real, dtype: DType = 6, sample_size: int = 1, seed: float | None = None) -> Any: ...


@operator("NonZero")
def non_zero(x: T) -> Any: ...


@operator("OneHot")
def one_hot(indices: T, depth: T2, values: T3, axis: int = -1) -> Any: ...


@operator("Pack", portable=None)
def pack(
    x: UInt8,
    axis: int = -1,
    bits: int | None = None,
    group_size: int | None = None,
    output_type: DType = 2,
    radix: int | None = None,
) -> Any: ...


@operator("Pad")
def pad(data: T, pads: Int64, constant_value: T = None, axes: Index = None, mode: str = "constant") -> Any: ...


@operator("RandomNormal")
def random_normal(
    shape: Ints, dtype: DType = 1, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Any: ...


@operator("RandomNormalLike")
def random_normal_like(
    input: T, dtype: DType = None, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Any: ...


@operator("RandomUniform")
def random_uniform(
    shape: Ints, dtype: DType = 1, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Any: ...


@operator("RandomUniformLike")
def random_uniform_like(
    input: T, dtype: DType = None, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Any: ...


@operator("Range")
def range(start: T, limit: T, delta: T, stash_type: DType = 1) -> Any: ...


@operator("Reshape")
def reshape(data: T, shape: Int64, allowzero: int = 0) -> Any: ...


@operator("Resize")
def resize(
    x: T,
    roi: Real = None,
    scales: Float32 = None,
    sizes: Int64 = None,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Any: ...


@operator("ReverseSequence")
def reverse_sequence(input: T, sequence_lens: Int64, batch_axis: int = 1, time_axis: int = 0) -> Any: ...


@operator("Scatter")
def scatter(data: T, indices: Index, updates: T, axis: int = 0) -> Any: ...


@operator("ScatterElements", portable=without_mean)
def scatter_elements(data: T, indices: Index, updates: T, axis: int = 0, reduction: str = "none") -> Any: ...


@operator("ScatterND", portable=without_mean)
def scatter_nd(data: T, indices: Index, updates: T, reduction: str = "none") -> Any: ...


@operator("Shape")
def shape(data: T, end: int | None = None, start: int = 0) -> Any: ...


@operator("Size")
def size(data: T) -> Any: ...


@operator("Slice")
def slice(data: T, starts: T2, ends: T2, axes: T2 = None, steps: T2 = None) -> Any: ...


@operator("SpaceToDepth")
def space_to_depth(input: T, blocksize: int, mode: str = "DCR") -> Any: ...


@operator("Split", outputs=parts)
def split(input: T, split: Int64 = None, axis: int = 0, num_outputs: int | None = None) -> Any: ...


@operator("Squeeze")
def squeeze(data: T, axes: Int64 = None) -> Any: ...


@operator("TensorScatter")
def tensor_scatter(
    past_cache: T, update: T, write_indices: Int64 = None, axis: int = -2, mode: str = "linear"
) -> Any: ...


@operator("Tile")
def tile(input: T, repeats: Int64) -> Any: ...


@operator("Transpose")
def transpose(data: T, perm: Ints | None = None) -> Any: ...


@operator("Trilu")
def trilu(input: T, k: Int64 = None, upper: int = 1) -> Any: ...


@operator("Unique", "y, indices, inverse_indices, counts")
def unique(x: T, axis: int | None = None, sorted: int = 1, *, outputs: int = 1) -> Any: ...


@operator("Unpack", portable=None)
def unpack(
    x: T, count: Int64, axis: int = -1, bits: int | None = None, group_size: int | None = None, radix: int | None = None
) -> Any: ...


@operator("Unsqueeze")
def unsqueeze(data: T, axes: Int64) -> Any: ...


@operator("Upsample")
def upsample(x: T, scales: Float32, mode: str = "nearest") -> Any: ...


@operator("Where")
def where(condition: Bool, x: T, y: T) -> Any: ...
