//! onnxruntime's normalisations of a sum: `SkipLayerNormalization` and `SkipSimplifiedLayerNormalization`.
//!
//! The inputs are a value, a residual, the scale, the shift unless it is simplified, and a bias. The outputs are the
//! result, the mean, the inverse of the deviation, and the sum.

use tensorcell_ir::{DType, Dim, Fact, Facts};

use super::layer::normalize;
use crate::framework::broadcast::check_broadcasts_to;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::operators::elementwise::add;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, View, cost};

pub(super) fn operators() -> [Operator; 2] {
    [
        Operator::define(schemas::SKIP_LAYER_NORMALIZATION, rule, |call| kernel(call, true)).with_cost(cost::linear),
        Operator::define(schemas::SKIP_SIMPLIFIED_LAYER_NORMALIZATION, rule, |call| kernel(call, false))
            .with_cost(cost::linear),
    ]
}

mod schemas {
    pub const SKIP_LAYER_NORMALIZATION: &str = "com.microsoft.SkipLayerNormalization 1;
        (input: T, skip: T, gamma: T, beta?: T, bias?: T) -> (output: T, mean?: f32, inv_std_var?: f32,
            input_skip_bias_sum?: T);
        <epsilon = 1e-12>;
        T: f16 f32 bf16";
    pub const SKIP_SIMPLIFIED_LAYER_NORMALIZATION: &str = "com.microsoft.SkipSimplifiedLayerNormalization 1;
        (input: T, skip: T, gamma: T, bias?: T) -> (output: T, mean?: f32, inv_std_var?: f32,
            input_skip_bias_sum?: T);
        <epsilon = 1e-12>;
        T: f16 f32 bf16";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype(0..5)?;
    let dims = call.dims(0)?;
    let (width, outer) = dims.split_last().ok_or_else(|| invalid!("it cannot normalise a scalar"))?;
    call.input(1).dims().map_or(Ok(()), |skip| check_broadcasts_to(skip, dims))?;
    for weight in (2..5).filter_map(|index| call.input(index).dims()) {
        ensure!(matches!(weight, [size] if !size.differs(width)), "it has a weight of shape {weight:?}, not [{width}]");
    }
    let full = Fact::tensor(dtype, dims.iter().cloned());
    let statistic = Fact::tensor(DType::F32, outer.iter().cloned().chain([Dim::Known(1)]));
    Ok([full.clone(), statistic.clone(), statistic, full].into_iter().take(call.outputs).collect())
}

fn kernel(call: &Call<'_>, centred: bool) -> Result<Kernel> {
    call.require(0, &[DType::F32])?;
    let epsilon = call.float("epsilon")?.unwrap_or(1e-12);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let (outputs, kept) = outputs.split_at_mut(outputs.len().min(3));
        let (shift, bias) = if centred { (inputs.optional(3), inputs.optional(4)) } else { (None, inputs.optional(3)) };
        let mut space = scratch::<u8>(&[usize::from(kept.is_empty()), x.bytes.len()])?;
        let mut sum =
            Output { dtype: x.dtype, shape: x.shape, bytes: kept.first_mut().map_or(&mut space, |sum| sum.bytes) };
        if !x.bytes.is_empty() {
            add(x, inputs.get(1)?, &mut sum, threads)?;
            if let Some(bias) = bias.map(|bias| bias.values::<f32>()).transpose()? {
                for row in sum.values::<f32>()?.chunks_exact_mut(bias.len()) {
                    row.iter_mut().zip(bias).for_each(|(sum, bias)| *sum += bias);
                }
            }
        }
        let operands = [Some(View { bytes: sum.bytes, ..x }), inputs.optional(2), shift];
        normalize(Inputs(&operands), x.shape.len() - 1, centred, epsilon, outputs, threads)
    })
}
