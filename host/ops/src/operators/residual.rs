//! The bias (input 2) and the residual (input 3) that fused matmuls and convolutions take.

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts};

use crate::framework::broadcast::broadcast_dims;
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::kernels::gemm::Epilogue;
use crate::operators::activation::Activation;
use crate::{Call, Inputs, Output, Result, Threads, View};

/// The type of a result of `dims` with `channels`, once bias and residual are added.
pub(crate) fn rule(call: &Call<'_>, dtype: DType, dims: Dims, channels: &Dim) -> Result<Facts> {
    if let Some(bias) = call.input(2).dims() {
        ensure!(matches!(bias, [size] if !size.differs(channels)), "its bias has shape {bias:?}, not [{channels}]");
    }
    one(Fact::tensor(dtype, if call.optional(3).is_some() { broadcast_dims(&dims, call.dims(3)?)? } else { dims }))
}

/// Calls `compute` to fill a result of `shape`. A residual of that shape is fused into its epilogue, and any other is
/// added afterwards.
pub(crate) fn with_residual(
    inputs: Inputs<'_>,
    activation: Activation,
    shape: &[usize],
    out: &mut Output<'_>,
    threads: &dyn Threads,
    compute: impl FnOnce(Epilogue<'_>, &mut [f32]) -> Result<()>,
) -> Result<()> {
    let bias = inputs.optional_values(2)?;
    let size = shape.iter().product::<usize>() * size_of::<f32>();
    let Some(residual) = inputs.optional(3).filter(|residual| residual.bytes.len() != size || out.bytes.len() != size)
    else {
        return compute(Epilogue { bias, residual: inputs.optional_values(3)?, activation }, out.values()?);
    };
    let mut partial = scratch(shape)?;
    compute(Epilogue { bias, ..Epilogue::default() }, &mut partial)?;
    crate::operators::elementwise::add(View::new(shape, &partial), residual, out, threads)?;
    activation.apply(out.values()?);
    Ok(())
}
