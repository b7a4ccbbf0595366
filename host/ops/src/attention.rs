//! The fused `Attention`: `softmax(scale · q·kᵀ + mask) · v` for each head, a band of queries at a time,
//! so that the scores never leave the cache and nothing is transposed in memory.

use tensorcell_ir::{DType, Dim, Fact, Facts};

use crate::broadcast::{broadcast_dims, broadcast_strides};
use crate::call::one;
use crate::error::{ensure, invalid};
use crate::gemm::{Matrix, Product, Rows, share};
use crate::memory::scratch;
use crate::softmax::softmax_rows;
use crate::threads::Shared;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Serial, Threads};

/// Scores held at once, in elements.
const BAND: usize = 32 << 10;

pub(crate) fn operators() -> Vec<Operator> {
    let kernel = |call: &Call<'_>| {
        call.require(0, &[DType::F32])?;
        let scale = call.float("scale")?.unwrap_or(1.0);
        Kernel::dense(move |inputs, outputs, threads| attend(inputs, scale, &mut outputs[0], threads))
    };
    vec![Operator::new("ai.tensorcell.Attention", 3..=4, rule, kernel)]
}

/// Batch and head axes broadcast among all four inputs, as they do in the operators that this replaces.
fn rule(call: &Call<'_>) -> Result<Facts> {
    let (dtype, shapes) = (call.common_dtype(0..4)?, [call.dims(0)?, call.dims(1)?, call.dims(2)?]);
    let [[q_batch, queries, q_heads, depth], [k_batch, keys, k_heads, k_depth], [v_batch, values, v_heads, width]] =
        shapes
    else {
        return Err(invalid!("its queries, keys and values must have four axes, but have shapes {shapes:?}"));
    };
    let dims = |dims: [&Dim; 4]| dims.map(Dim::clone);
    let mut scores =
        broadcast_dims(&dims([q_batch, q_heads, queries, keys]), &dims([k_batch, k_heads, queries, keys]))?;
    if call.optional(3).is_some() {
        let mask = call.dims(3)?;
        scores = broadcast_dims(&scores, mask)?;
        let fits = scores.len() == 4 && !scores[2].differs(queries) && !scores[3].differs(keys);
        ensure!(fits, "its mask of shape {mask:?} does not broadcast to {queries} queries and {keys} keys");
    }
    ensure!(!depth.differs(k_depth) && !keys.differs(values), "shapes {shapes:?} do not fit each other");
    let outer = broadcast_dims(&scores[..2], &[v_batch.clone(), v_heads.clone()])?;
    one(Fact::tensor(dtype, dims([&outer[0], queries, &outer[1], width])))
}

/// The rows of one head of a `[batch, rows, heads, width]` tensor, and how far apart they lie.
fn head<'a>(inputs: Inputs<'a>, index: usize, batch: usize, head: usize) -> Result<(&'a [f32], usize)> {
    let view = inputs.get(index)?;
    let strides = broadcast_strides(view.shape, 4);
    let rest = view.values()?.get(batch * strides[0] + head * strides[2]..).unwrap_or_default();
    Ok((rest, view.shape[2] * view.shape[3]))
}

fn attend(inputs: Inputs<'_>, scale: f32, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    let [batches, queries, heads, width] = [0, 1, 2, 3].map(|axis| out.shape[axis]);
    let [keys, depth] = [1, 3].map(|axis| inputs.get(1).map_or(0, |k| k.shape[axis]));
    let (mask, out) = (inputs.optional(3), out.values::<f32>()?);
    if keys == 0 {
        out.fill(0.0);
        return Ok(());
    }
    let mask_strides = broadcast_strides(mask.map_or(&[], |mask| mask.shape), 4);
    let (mask, out) = (mask.map(|mask| mask.values::<f32>()).transpose()?, Shared::new(out));
    let bands = queries.div_ceil((BAND / keys).max(48)).max(threads.count().div_ceil(batches * heads)).min(queries);
    let cost = queries.div_ceil(bands) * keys * (depth + width + 32) / 8;

    threads.ranges(batches * heads * bands, cost, |mut tasks| {
        let mut scores = scratch::<f32>(&[queries.div_ceil(bands), keys])?;
        while !tasks.is_empty() {
            let (pair, first) = (tasks.start / bands, tasks.start % bands);
            let (b, h, last) = (pair / heads, pair % heads, bands.min(first + tasks.len()));
            tasks.start += last - first;
            let [(q, q_stride), (k, k_stride), (v, v_stride)] =
                [head(inputs, 0, b, h)?, head(inputs, 1, b, h)?, head(inputs, 2, b, h)?];
            let k = Matrix::new(bytemuck::cast_slice(k), depth, keys, true).strided(k_stride).scaled(scale).pack()?;
            let v = Matrix::new(bytemuck::cast_slice(v), keys, width, false).strided(v_stride).pack()?;
            for rows in (first..last).map(|band| share(queries, bands, band)) {
                let scores = &mut scores[..rows.len() * keys];
                let mut product =
                    Product::new(Rows::strided(&q[rows.start * q_stride..], rows.len(), depth, q_stride), k.get());
                let mask =
                    mask.map(|mask| &mask[b * mask_strides[0] + h * mask_strides[1] + rows.start * mask_strides[2]..]);
                // A mask that is the same for all keys still counts: it may be infinite.
                let per_query = mask.filter(|_| mask_strides[3] == 0);
                let epilogue = &mut product.epilogue;
                *(if mask_strides[2] == 0 { &mut epilogue.bias } else { &mut epilogue.residual }) =
                    mask.filter(|_| per_query.is_none());
                product.run(scores, &Serial);
                if let Some(mask) = per_query {
                    for (index, row) in scores.chunks_exact_mut(keys).enumerate() {
                        row.iter_mut().for_each(|score| *score += mask[index * mask_strides[2]]);
                    }
                }
                softmax_rows(scores, keys);
                let product = Product {
                    stride: heads * width,
                    ..Product::new(Rows::strided(scores, rows.len(), keys, keys), v.get())
                };
                // SAFETY: each task writes the rows of its own band, in the columns of its own head.
                unsafe { product.run_shared(out, ((b * queries + rows.start) * heads + h) * width, &Serial) };
            }
        }
        Ok(())
    })
}
