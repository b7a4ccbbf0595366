//! Matmuls with weights of 2, 4 or 8 bits, which have a scale for each block of a column: onnxruntime's `MatMulNBits`,
//! and the fused `BlockLinear`. The weights are never widened as a whole.

mod floats;
mod rounded;
mod weights;

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Shape};
use weights::{Format, Weights};

use super::int8_gemm::{PANEL, in_parts};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{read, write};
use crate::kernels::gemm::Epilogue;
use crate::operators::activation::Activation;
use crate::operators::residual::with_residual;
use crate::{Call, Error, Kernel, Operator, Result, Slab, Threads, Traits, View, aligned, cost};

/// The input index of each operand. The weights are input 1.
#[derive(Clone, Copy)]
struct InputIndices {
    scales: usize,
    zeros: usize,
    bias: usize,
}

const ONNXRUNTIME: InputIndices = InputIndices { scales: 2, zeros: 3, bias: 5 };
const FUSED: InputIndices = InputIndices { scales: 4, zeros: 5, bias: 2 };
/// `MatMulNBits` may name the block of each row here.
const BLOCK_NUMBERS: usize = 4;

pub(super) fn operators() -> Vec<Operator> {
    let plain_rule = |call: &Call<'_>| {
        let (dtype, dims, columns) = product(call, ONNXRUNTIME)?;
        let bias = call.input(ONNXRUNTIME.bias).dims();
        ensure!(
            bias.is_none_or(|bias| matches!(bias, [size] if !size.differs(&columns))),
            "its bias does not have shape [{columns}]"
        );
        one(Fact::tensor(dtype, dims))
    };
    let fused_rule = |call: &Call<'_>| -> Result<Facts> {
        let (dtype, dims, columns) = product(call, FUSED)?;
        crate::operators::residual::rule(call, dtype, dims, &columns)
    };
    vec![
        Operator::define(schemas::MATMUL_NBITS, plain_rule, |call| kernel(call, false))
            .with(Traits::CONTRACTION)
            .with_cost(cost::matmul),
        Operator::define(schemas::BLOCK_LINEAR, fused_rule, |call| kernel(call, true))
            .with(Traits::CONTRACTION)
            .with_cost(cost::matmul),
    ]
}

mod schemas {
    pub const MATMUL_NBITS: &str = "com.microsoft.MatMulNBits 1;
        (A: T1, B: u8, scales: T1, zero_points?: T3, g_idx?: i32, bias?: T1) -> (Y: T1);
        <accuracy_level = 0, bits = 4, block_size: int, K: int, N: int, weight_prepacked = 0>;
        T1: f16 f32 bf16; T3: f16 f32 bf16 u8";
    pub const BLOCK_LINEAR: &str = "ai.tensorcell.BlockLinear 1; (a, b, bias?, residual?, scales?, zeros?) -> (y);
        <accuracy_level = 0, bits = 4, block_size: int, K: int, N: int, weight_prepacked = 0>;
        <activation = '' | 'relu' | 'relu6' | 'gelu' | 'gelu_tanh' | 'sigmoid' | 'silu' | 'quick_gelu' | 'tanh' | 'hard_swish'>";
}

/// The type, the dimensions and the number of columns of the matmul.
fn product(call: &Call<'_>, places: InputIndices) -> Result<(DType, Dims, Dim)> {
    let dtype = call.common_dtype([0, places.scales, places.bias])?;
    let format = Format::of(call)?;
    let a = call.dims(0)?;
    let (depth, outer) = a.split_last().ok_or_else(|| invalid!("it cannot multiply a scalar"))?;
    ensure!(!depth.differs(&format.depth.into()), "its input of shape {a:?} does not fit K = {}", format.depth);
    Ok((dtype, outer.iter().cloned().chain([format.columns.into()]).collect(), format.columns.into()))
}

fn kernel(call: &Call<'_>, is_fused: bool) -> Result<Kernel> {
    let format = Format::of(call)?;
    let places = if is_fused { FUSED } else { ONNXRUNTIME };
    call.require(0, if is_fused { &[DType::F32] } else { &[DType::F32, DType::F16, DType::BF16] })?;
    call.require(1, &[DType::U8])?;
    call.require(places.zeros, &[DType::U8, DType::F32, DType::F16, DType::BF16])?;
    if let Some(numbers) = call.optional(BLOCK_NUMBERS).filter(|_| !is_fused) {
        let numbers = numbers.constant().and_then(|numbers| numbers.to_f64s());
        if !numbers.is_some_and(|all| all.iter().enumerate().all(|(row, &block)| block == (row / format.block) as f64))
        {
            return Err(Error::Unsupported("a g_idx that reorders the rows".into()));
        }
    }
    let activation = Activation::of(call)?;
    let in_bytes = call.int("accuracy_level")? == Some(4);

    let parts = [1, places.scales, places.zeros];
    let mut kept = None;
    if parts.iter().all(|&index| call.optional(index).is_none_or(|input| input.constant().is_some())) {
        let [levels, scales, zeros] = parts.map(|index| call.input(index).constant().map(aligned).transpose());
        let tensors = [levels?, scales?, zeros?];
        kept = Some(Weights::pack(format, tensors.each_ref().map(|part| part.as_ref().map(View::from)), call.slab)?);
    }
    let packed = Vec::from_iter(parts.into_iter().filter(|&index| kept.is_some() && call.optional(index).is_some()));
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let weights = match &kept {
            Some(weights) => weights,
            None => &Weights::pack(format, parts.map(|index| inputs.optional(index)), &Slab::default())?,
        };
        let a = inputs.get(0)?;
        let out = &mut outputs[0];
        let mut shape = Shape::from_slice(a.shape);
        let a = read::<f32>(a)?;
        let run = |epilogue: Epilogue<'_>, out: &mut [f32]| multiply(&a, weights, in_bytes, epilogue, out, threads);
        if is_fused {
            *shape.last_mut().expect("the rule refuses scalars") = format.columns;
            return with_residual(inputs, activation, &shape, out, threads, run);
        }
        let bias = inputs.optional(places.bias).map(read::<f32>).transpose()?;
        write(out, |out| run(Epilogue { bias: bias.as_deref(), ..Epilogue::default() }, out))
    });
    Ok(kernel?.packing(packed))
}

/// One matmul, of which each thread computes some rows and panels.
struct Job<'a> {
    weights: &'a Weights,
    epilogue: Epilogue<'a>,
    out: SharedSlice<'a, f32>,
}

impl Job<'_> {
    /// Stores a row of a panel.
    ///
    /// # Safety
    /// Nothing else may touch that part of the result.
    #[inline(always)]
    unsafe fn store(&self, row: usize, panel: usize, sums: &[f32; PANEL]) {
        let stride = self.weights.format.columns;
        let first = panel * PANEL;
        let at = row * stride + first;
        let epilogue = self.epilogue.from(first, row * stride);
        // SAFETY: the caller upholds the same contract.
        let out = unsafe { self.out.part(at..at + PANEL.min(stride - first)) };
        out.copy_from_slice(&sums[..out.len()]);
        for terms in [epilogue.bias, epilogue.residual].into_iter().flatten() {
            out.iter_mut().zip(terms).for_each(|(out, term)| *out += term);
        }
        epilogue.activation.apply(out);
    }
}

/// With `in_bytes`, each block of `a` is rounded to signed bytes first.
fn multiply(
    a: &[f32],
    weights: &Weights,
    in_bytes: bool,
    epilogue: Epilogue<'_>,
    out: &mut [f32],
    threads: &dyn Threads,
) -> Result<()> {
    /// With more rows than this, it is faster to dequantise each panel once.
    const FEW_ROWS: usize = 4;
    let Format { depth, columns, .. } = weights.format;
    let count = out.len() / columns;
    let job = Job { weights, epilogue, out: SharedSlice::new(out) };
    let method = match count {
        _ if in_bytes && depth > 0 => rounded::multiply,
        1..=FEW_ROWS if depth > 0 => floats::row_by_row,
        _ => floats::by_panels,
    };
    // SAFETY: each call has its own rows and panels.
    in_parts([count, columns], depth, threads, &|rows, panels| unsafe { method(&job, a, rows, panels) })
}
