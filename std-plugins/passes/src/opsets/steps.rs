//! What each version of ONNX changed about each operator. The registry says which versions revised an operator, and a
//! revision that is not listed here is refused.

use self::Rule::{Defaults, Same, Typed, Untyped};
use super::rewrite::{Outcome, Rewrite};
use super::rules::{
    activations, attention, axes, containers, indexing, layers, movement, norms, numbers, quantization, resize, scan,
    signal,
};

type Convert = fn(&mut Rewrite<'_>) -> Outcome;

/// How a node gets from one version to the next.
#[derive(Clone, Copy)]
pub enum Rule {
    /// It stays as it is. The host refuses an element type that the target opset lacks.
    Same,
    /// It loses these attributes, which must have their defaults.
    Defaults(&'static [&'static str]),
    /// The function reads only the node's attributes, so it works in the body of a function too.
    Untyped(Convert),
    /// The function may read the types, shapes or elements of the node's inputs.
    Typed(Convert),
}

const REDUCTIONS: &str = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd \
    ReduceSumSquare";

/// The version, the operators that it revised, the rule up to it, and the rule down from it.
const REVISIONS: &[(i64, &str, Rule, Rule)] = &[
    (8, "Max Mean Min Sum", Same, Typed(numbers::without_broadcasting)),
    (8, "MaxPool", Same, Untyped(layers::max_pool_without_indices)),
    (9, "BatchNormalization", Untyped(norms::batch_norm_without_spatial), Same),
    (9, "Flatten", Same, Typed(movement::flatten_of_floats)),
    (9, "Greater Less", Same, Typed(numbers::compare_floats)),
    (9, "Scan", Typed(scan::without_batch), Typed(scan::with_batch)),
    (9, "Upsample", Untyped(resize::scales_to_input), Typed(resize::scales_to_attribute)),
    (10, "AveragePool MaxPool", Same, Typed(layers::pool_without_ceil_mode)),
    (10, "Dropout", Untyped(layers::dropout_without_mask), Untyped(layers::dropout_without_mask)),
    (10, "Slice", Untyped(movement::slice_to_inputs), Typed(movement::slice_to_attributes)),
    (10, "TopK", Untyped(indexing::k_to_input), Typed(indexing::k_to_attribute)),
    (10, "Upsample", Untyped(resize::upsample_to_resize), Same),
    (11, "ArgMax ArgMin Compress Concat Flatten Hardmax LogSoftmax Softmax Split", Same, Typed(axes::count_from_front)),
    (11, "OneHot ReduceSum Squeeze Unsqueeze", Same, Typed(axes::count_from_front)),
    (11, REDUCTIONS, Same, Typed(axes::count_from_front)),
    (11, "Clip", Typed(numbers::clip_to_inputs), Typed(numbers::clip_to_attributes)),
    (11, "DepthToSpace", Same, Typed(movement::blocks_without_mode)),
    (11, "Equal", Same, Typed(numbers::equal_of_integers)),
    (11, "Gather", Same, Typed(indexing::without_negative_indices)),
    (11, "Gemm", Same, Typed(layers::gemm_with_bias)),
    (11, "If", Same, Typed(containers::branches_of_one_shape)),
    (11, "Pad", Typed(movement::pad_to_inputs), Typed(movement::pad_to_attributes)),
    (11, "Resize", Typed(resize::with_coordinate_modes), Typed(resize::without_coordinate_modes)),
    (11, "Scan", Same, Typed(axes::scan_from_front)),
    (11, "Scatter", Untyped(indexing::scatter_to_elements), Same),
    (11, "Slice", Same, Typed(axes::slice_from_front)),
    (11, "TopK", Same, Typed(indexing::top_k_of_largest)),
    (12, "ArgMax ArgMin", Same, Typed(indexing::first_index)),
    (12, "Clip Max Min", Same, Typed(numbers::extremes_of_floats)),
    (12, "Dropout", Untyped(layers::dropout_to_inputs), Typed(layers::dropout_to_attributes)),
    (12, "GatherND", Same, Defaults(&["batch_dims"])),
    (12, "MaxPool ReduceMax ReduceMin", Same, Typed(numbers::widen_integers)),
    (12, "Pow", Same, Typed(numbers::pow_of_one_type)),
    (13, "DequantizeLinear QuantizeLinear", Same, Typed(quantization::per_tensor)),
    (13, "Hardmax LogSoftmax Softmax", Typed(axes::softmax_of_one_axis), Typed(axes::softmax_of_later_axes)),
    (13, "If Loop", Same, Typed(containers::check_types)),
    (13, "ReduceSum Split Squeeze Unsqueeze", Untyped(axes::list_to_input), Typed(axes::list_to_attribute)),
    (13, "Resize", Typed(resize::with_optional_inputs), Untyped(resize::without_optional_inputs)),
    (14, "Add Div Mul Sub", Same, Typed(numbers::widen_integers)),
    (14, "BatchNormalization", Untyped(norms::with_training_mode), Untyped(norms::without_training_mode)),
    (14, "GRU LSTM RNN", Same, Untyped(layers::sequence_first)),
    (14, "Identity", Same, Typed(containers::identity_of_tensors)),
    (14, "Relu", Same, Typed(activations::relu_of_floats)),
    (14, "Reshape", Same, Typed(movement::reshape_without_allowzero)),
    (15, "BatchNormalization", Same, Typed(norms::batch_norm_of_one_type)),
    (15, "Shape", Same, Untyped(movement::whole_shape)),
    (16, "Identity", Same, Typed(containers::identity_of_tensors)),
    (16, "If Loop Scan", Same, Typed(containers::check_types)),
    (16, "RoiAlign", Untyped(resize::roi_align_with_mode), Untyped(resize::roi_align_without_mode)),
    (16, "ScatterElements ScatterND", Same, Defaults(&["reduction"])),
    (18, REDUCTIONS, Untyped(axes::list_to_input), Typed(axes::list_to_attribute)),
    (18, "LpPool", Same, Typed(layers::pool_without_ceil_mode)),
    (18, "OptionalGetElement OptionalHasElement", Same, Typed(containers::of_optionals_only)),
    (18, "Pad", Same, Typed(movement::pad_of_all_axes)),
    (18, "Resize", Same, Typed(resize::of_all_axes)),
    (18, "ScatterElements ScatterND", Same, Untyped(indexing::older_reductions)),
    (18, "Split", Untyped(movement::split_with_count), Typed(movement::split_without_count)),
    (19, "AveragePool", Same, Untyped(layers::pool_without_dilations)),
    (19, "Cast CastLike", Same, Untyped(quantization::without_saturate)),
    (19, "Pad", Same, Untyped(movement::pad_without_wrap)),
    (19, "QuantizeLinear", Typed(quantization::in_type_of_scale), Untyped(quantization::without_saturate)),
    (19, "Resize", Same, Typed(resize::without_symmetric_mode)),
    (19, "If Loop Scan", Same, Typed(containers::check_types)),
    (20, "DFT", Untyped(signal::axis_to_input), Typed(signal::axis_to_attribute)),
    (20, "GridSample", Untyped(resize::rename_grid_modes), Typed(resize::grid_sample_of_images)),
    (20, "IsInf", Same, Typed(numbers::widen_floats)),
    (20, "ReduceMax ReduceMin", Same, Typed(numbers::widen_booleans)),
    (21, "DequantizeLinear QuantizeLinear", Same, Untyped(quantization::without_blocks)),
    // The older operator is deprecated, so ONNX's checker refuses it.
    (21, "GroupNormalization", Typed(norms::group_norm_per_channel), Typed(norms::group_norm)),
    (21, "If Loop Scan", Same, Typed(containers::check_types)),
    (22, "AveragePool LpPool MaxPool", Same, Typed(layers::pool_without_idle_windows)),
    (23, "DequantizeLinear", Same, Typed(quantization::without_output_type)),
    (23, "QuantizeLinear", Same, Typed(quantization::without_precision)),
    (23, "If Loop Scan", Same, Typed(containers::check_types)),
    (24, "Attention", Same, Typed(attention::without_padding)),
    (24, "Cast CastLike", Same, Untyped(quantization::without_round_mode)),
    (24, "If Loop Scan", Same, Typed(containers::check_types)),
    (25, "Attention", Typed(attention::without_unused_heads), Typed(attention::without_windows)),
    (25, "If Loop Scan", Same, Typed(containers::check_types)),
    (27, "Range", Same, Typed(numbers::range_without_stash_type)),
    (28, "Celu", Same, Typed(activations::celu_of_float32)),
    (28, "Mod", Same, Typed(numbers::mod_of_integers)),
    (28, "Optional OptionalGetElement OptionalHasElement", Same, Typed(containers::check_types)),
    (28, "SpaceToDepth", Same, Typed(movement::blocks_without_mode)),
    (29, "CausalConvWithState", Same, Defaults(&["dilation"])),
    (29, "GatherND ScatterND", Same, Typed(indexing::with_int64_indices)),
    (29, "Gemm", Same, Typed(layers::gemm_of_matrices)),
    (29, "HammingWindow", Untyped(signal::with_coefficients), Untyped(signal::without_coefficients)),
    (29, "LinearAttention", Same, Untyped(attention::linear_without_value_heads)),
    // onnxruntime's older kernel has no epsilon, and gives NaN for a variance of 0.
    (29, "MeanVarianceNormalization", Same, Typed(norms::mean_variance)),
    (29, "ScatterElements", Same, Untyped(indexing::older_reductions)),
];

/// Revisions that only changed the element types, or put into words what runtimes did before. Those of `Constant` added
/// forms that can become initializers.
const COMPATIBLE: &[(i64, &str)] = &[
    (9, "Cast Constant Gemm MatMul PRelu"),
    (11, "AveragePool Constant Conv ConvTranspose Loop LpPool MaxPool MaxUnpool NonMaxSuppression"),
    (12, "Constant"),
    (13, "Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf Exp Expand Flatten"),
    (13, "Floor Gather GatherElements GatherND Gemm Greater Identity IsNaN LRN Less Log MatMul Max Mean"),
    (13, "MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero Pad Pow Reciprocal ReduceL1"),
    (13, "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare Relu"),
    (13, "Reshape ScatterElements ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Sqrt"),
    (13, "Sub Sum Tanh Tile Transpose"),
    (14, "CumSum"),
    (15, "Pow"),
    (16, "GreaterOrEqual LeakyRelu LessOrEqual PRelu Where"),
    (19, "Constant DequantizeLinear Equal Identity Reshape Shape Size"),
    (20, "ConstantOfShape IsNaN"),
    (21, "Cast CastLike Constant ConstantOfShape Flatten Identity Pad QLinearMatMul Reshape Shape Size Squeeze"),
    (21, "Transpose Unsqueeze"),
    (22, "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu EyeLike"),
    (22, "GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish InstanceNormalization"),
    (22, "LSTM LpNormalization MaxRoiPool MaxUnpool Mish Multinomial NegativeLogLikelihoodLoss RNN RandomNormal"),
    (22, "RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus Softsign Tan"),
    (22, "ThresholdedRelu"),
    (23, "Cast CastLike Constant ConstantOfShape Flatten Identity Pad Reshape Shape Size Squeeze Transpose Unsqueeze"),
    (24, "Constant ConstantOfShape DequantizeLinear Flatten Identity Pad QuantizeLinear Reshape Shape Size"),
    (24, "SplitToSequence Squeeze TopK Transpose Unsqueeze"),
    (25, "Cast CastLike Constant ConstantOfShape DequantizeLinear Flatten Identity Pad QuantizeLinear Reshape Shape"),
    (25, "Size Squeeze Transpose Unsqueeze"),
    (28, "BitShift Cast Compress DepthToSpace DequantizeLinear Einsum OneHot QuantizeLinear ReduceLogSum"),
    (28, "ReduceLogSumExp ReverseSequence Unique"),
];

/// The version that added an operator to ONNX, and how the version before it computes the same.
const LOWERINGS: &[(i64, &str, Rule)] = &[
    (8, "Expand", Typed(movement::expand)),
    (9, "ConstantOfShape", Untyped(movement::constant_of_shape)),
    (9, "MeanVarianceNormalization", Typed(norms::mean_variance)),
    (10, "Resize", Typed(resize::resize_to_upsample)),
    (10, "ThresholdedRelu", Typed(activations::thresholded_relu)),
    (11, "ScatterElements", Typed(indexing::elements_to_scatter)),
    (12, "Celu", Typed(activations::celu)),
    (12, "GreaterOrEqual LessOrEqual", Untyped(numbers::compare_or_equal)),
    (14, "HardSwish", Untyped(activations::hard_swish)),
    (14, "Trilu", Typed(indexing::trilu)),
    (15, "CastLike", Typed(numbers::cast_like)),
    (17, "BlackmanWindow HammingWindow HannWindow", Untyped(signal::window)),
    (17, "LayerNormalization", Typed(norms::layer_norm)),
    (18, "CenterCropPad", Typed(movement::center_crop_pad)),
    (18, "GroupNormalization", Typed(norms::group_norm)),
    (18, "Mish", Untyped(activations::mish)),
    (20, "Gelu", Typed(activations::gelu)),
    (23, "Attention", Typed(attention::attention)),
    (23, "RMSNormalization", Typed(norms::rms_norm)),
    (23, "RotaryEmbedding", Typed(attention::rotary_embedding)),
    (24, "Swish", Typed(activations::swish)),
    (28, "SwiGLU", Typed(activations::gated)),
    (29, "Expm1", Typed(activations::expm1)),
    (29, "GeGLU", Typed(activations::gated)),
    (29, "Log1p", Typed(activations::log1p)),
];

/// Whether an operator with these versions differs between two opsets that follow each other.
pub fn crosses(versions: &[i64], from: i64, to: i64) -> bool {
    versions.contains(&from.max(to))
}

/// The rules that an operator with these versions meets between any two opsets.
pub fn rules_between(
    operator: &str,
    versions: &[i64],
    source: i64,
    target: i64,
) -> impl Iterator<Item = Outcome<Rule>> {
    let crossed =
        versions.iter().filter(move |&&version| source.min(target) < version && version <= source.max(target));
    crossed.map(move |&version| {
        let [from, to] = if source < target { [version - 1, version] } else { [version, version - 1] };
        rule(operator, versions, from, to)
    })
}

/// The rule for an operator that [differs](crosses) between two opsets.
pub fn rule(operator: &str, versions: &[i64], from: i64, to: i64) -> Outcome<Rule> {
    let version = from.max(to);
    let is_listed = |own: i64, names: &str| own == version && names.split(' ').any(|name| name == operator);
    if let Some(&(.., up, down)) = REVISIONS.iter().find(|(own, names, ..)| is_listed(*own, names)) {
        return Ok(if from < to { up } else { down });
    }
    if COMPATIBLE.iter().any(|(own, names)| is_listed(*own, names)) {
        return Ok(Same);
    }
    match LOWERINGS.iter().find(|(own, names, _)| is_listed(*own, names)) {
        // onnxruntime had some operators before ONNX took them over.
        Some(_) if from < to => Ok(Same),
        Some(&(.., lowering)) => Ok(lowering),
        None if versions.first() == Some(&version) => Err(format!("the operator comes with opset {version}")),
        None => Err(format!("no rule covers its revision in opset {version}")),
    }
}
