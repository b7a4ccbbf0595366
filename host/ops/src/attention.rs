//! Our `Attention`, and the plain form of ONNX's: `softmax(scale · q·kᵀ + mask) · v` for each head, a band of queries at a time,
//! so that the scores never leave the cache and nothing is transposed in memory.

use tensorcell_ir::{DType, Dim, Fact, Facts};

use crate::broadcast::{broadcast_dims, broadcast_strides};
use crate::call::one;
use crate::error::{ensure, invalid};
use crate::gemm::{Matrix, Product, Rows, share};
use crate::memory::scratch;
use crate::softmax::softmax_rows;
use crate::threads::Shared;
use crate::{Call, Error, Inputs, Kernel, Operator, Output, Result, Serial, Threads};

/// Scores held at once, in elements.
const BAND: usize = 32 << 10;

/// Whose operator it is.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The axes are batch, rows, heads and width.
    Ours,
    /// Heads come before rows, and a query whose keys are all masked gives zeros.
    Onnx,
}

impl Form {
    /// The axes of batch, rows, heads and width.
    fn axes(self) -> [usize; 4] {
        if self == Self::Ours { [0, 1, 2, 3] } else { [0, 2, 1, 3] }
    }
}

pub(crate) fn operators() -> Vec<Operator> {
    let our_rule = |call: &Call<'_>| {
        let dims = result_dims(call, [call.dims(0)?, call.dims(1)?, call.dims(2)?])?;
        one(Fact::tensor(call.common_dtype(0..4)?, dims))
    };
    vec![
        Operator::new("ai.tensorcell.Attention", 3..=4, our_rule, |call| kernel(call, Form::Ours)),
        Operator::new("Attention", 3..=7, onnx_rule, |call| kernel(call, Form::Onnx)).since(23).outputs(4),
    ]
}

fn kernel(call: &Call<'_>, form: Form) -> Result<Kernel> {
    call.require(0, &[DType::F32])?;
    if form == Form::Onnx {
        check_plain(call)?;
    }
    let scale = call.float("scale")?;
    Kernel::dense(move |inputs, outputs, threads| {
        let default = if form == Form::Ours { 1.0 } else { (inputs.get(0)?.shape[3] as f32).sqrt().recip() };
        attend(inputs, form, scale.unwrap_or(default), &mut outputs[0], threads)
    })
}

/// Refuses the forms of ONNX's operator that have no kernel.
fn check_plain(call: &Call<'_>) -> Result<()> {
    let unsupported = |what: &str| Err(Error::Unsupported(what.into()));
    if let Some(attribute) = call.attributes.0.iter().find(|attribute| attribute.name != "scale") {
        return unsupported(&format!("the attribute {}", attribute.name.escape_debug()));
    }
    if call.outputs > 1 || (4..7).any(|index| call.optional(index).is_some()) {
        return unsupported("a cache or a further output");
    }
    (0..4).try_for_each(|index| call.require(index, &[DType::F32]))?;
    let [q, k, mask] = [0, 1, 3].map(|index| call.input(index).dims().unwrap_or_default());
    match (q, k) {
        ([_, _, _], _) => unsupported("an input of three axes"),
        ([_, heads, ..], [_, groups, ..]) if heads.differs(groups) => unsupported("sharing keys among heads"),
        (_, [_, _, keys, _]) if mask.last().is_some_and(|size| size.differs(keys)) => unsupported("a short mask"),
        _ => Ok(()),
    }
}

fn onnx_rule(call: &Call<'_>) -> Result<Facts> {
    check_plain(call)?;
    let swap_heads = |dims: &[Dim]| {
        let mut dims = dims.to_vec();
        if let [_, heads, rows, _] = &mut dims[..] {
            std::mem::swap(heads, rows);
        }
        dims
    };
    let [q, k, v] = [call.dims(0)?, call.dims(1)?, call.dims(2)?].map(swap_heads);
    one(Fact::tensor(call.dtype(0), swap_heads(&result_dims(call, [&q, &k, &v])?)))
}

/// Batch and head axes broadcast among all four inputs, as they do in the operators that this replaces.
fn result_dims(call: &Call<'_>, shapes: [&[Dim]; 3]) -> Result<[Dim; 4]> {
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
    Ok(dims([&outer[0], queries, &outer[1], width]))
}

/// The rows of one head of an input, and how far apart they lie.
fn head<'a>(inputs: Inputs<'a>, form: Form, index: usize, batch: usize, head: usize) -> Result<(&'a [f32], usize)> {
    let (view, [_, rows, heads, _]) = (inputs.get(index)?, form.axes());
    let strides = broadcast_strides(view.shape, 4);
    let rest = view.values()?.get(batch * strides[0] + head * strides[heads]..).unwrap_or_default();
    Ok((rest, view.shape[rows + 1..].iter().product()))
}

fn attend(inputs: Inputs<'_>, form: Form, scale: f32, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    let [batches, queries, heads, width] = form.axes().map(|axis| out.shape[axis]);
    let [batch_stride, stride, head_stride, _] =
        form.axes().map(|axis| out.shape[axis + 1..].iter().product::<usize>());
    let [keys, depth] = [form.axes()[1], 3].map(|axis| inputs.get(1).map_or(0, |k| k.shape[axis]));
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
                [head(inputs, form, 0, b, h)?, head(inputs, form, 1, b, h)?, head(inputs, form, 2, b, h)?];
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
                let is_masked = |row: &[f32]| form == Form::Onnx && row.iter().all(|&score| score == f32::NEG_INFINITY);
                let masked = Vec::from_iter((0..rows.len()).filter(|row| is_masked(&scores[row * keys..][..keys])));
                softmax_rows(scores, keys);
                masked.into_iter().for_each(|row| scores[row * keys..][..keys].fill(0.0));
                let product =
                    Product { stride, ..Product::new(Rows::strided(scores, rows.len(), keys, keys), v.get()) };
                // SAFETY: each task writes the rows of its own band, in the columns of its own head.
                unsafe { product.run_shared(out, b * batch_stride + rows.start * stride + h * head_stride, &Serial) };
            }
        }
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        23 Attention: f32[1,2,1,2]{1,-2,3,0.5}; f32[1,2,2,2]{1,0,0,1,-1,1,0.5,2}; f32[1,2,2,1]{1,2,3,4}
           -> f32[1,2,1,1]{1.107042,3.971682}
        23 Attention<scale=0.5>: f32[1,1,2,1]{1,-2}; f32[1,1,2,1]{1,3}; f32[1,1,2,1]{1,2}; f32[2,2]{-inf,-inf,0,1}
           -> f32[1,1,2,1]{0,1.268941}
        23 Attention<is_causal=1>: f32[1,1,1,1]{1}; f32[1,1,1,1]{1}; f32[1,1,1,1]{1} -> error: is_causal
        "#,
    );
}
