//! Normalisations without weights: `LRN` across adjacent channels, and `LpNormalization` along an axis.

use tensorcell_ir::Facts;

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::{shaped_like, split_at_axis};
use crate::kernels::convert::{read, write};
use crate::kernels::number::with_real;
use crate::operators::reduce::{Reduction, fold_into};
use crate::{Call, Kernel, Operator, Result, Traits, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::LRN, |call| rule(call, 1), lrn).with_cost(lrn_cost),
        Operator::define(
            schemas::LP_NORMALIZATION,
            |call| rule(call, call.int("axis")?.unwrap_or(-1)),
            lp_normalization,
        )
        .with(Traits::COMPRESSES_RANGE)
        .with_cost(cost::linear),
    ]
}

mod schemas {
    pub const LRN: &str = "LRN 1 13; (X: T) -> (Y: T);
        <alpha = 1e-4, beta = 0.75, bias = 1.0, size: int>;
        T: floats; 13.. T: bf16";
    pub const LP_NORMALIZATION: &str = "LpNormalization 1 22; (input: T) -> (output: T);
        <axis = -1, p = 2>;
        T: floats; 22.. T: bf16";
}

/// One window of channels for each element.
fn lrn_cost(sizes: &cost::Sizes<'_>) -> f64 {
    sizes.written * sizes.count("size").min(sizes.longest_axis())
}

fn rule(call: &Call<'_>, axis: i64) -> Result<Facts> {
    axis_index(axis, call.dims(0)?.len())?;
    one(shaped_like(call.dtype(0), call.input(0)))
}

fn lrn(call: &Call<'_>) -> Result<Kernel> {
    let size = call.int("size")?.filter(|&size| size > 0).ok_or_else(|| invalid!("it needs a positive size"))? as usize;
    let alpha = call.float("alpha")?.unwrap_or(1e-4);
    let beta = call.float("beta")?.unwrap_or(0.75);
    let bias = call.float("bias")?.unwrap_or(1.0);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [_, channels, plane] = split_at_axis(x.shape, 1);
        with_real!(x.dtype, T => write::<T>(&mut outputs[0], |out| {
            let x = &read::<T>(x)?[..];
            let factor = T::from(alpha) / size as T;
            threads.rows(out, plane, 16 * plane, |first, out| {
                for (number, out) in (first..).zip(out.chunks_exact_mut(plane)) {
                    let channel = number % channels;
                    let before = channel.min((size - 1) / 2);
                    let after = (channels - 1 - channel).min(size / 2);
                    fold_into(Reduction::SumSquare, &x[(number - before) * plane..], before + 1 + after, plane, 0, out);
                    for (out, &x) in out.iter_mut().zip(&x[number * plane..]) {
                        *out = x / (T::from(bias) + factor * *out).powf(beta as T);
                    }
                }
                Ok(())
            })
        }))
    })
}

fn lp_normalization(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(-1);
    let p = call.int("p")?.unwrap_or(2);
    ensure!(p == 1 || p == 2, "its p must be 1 or 2, not {p}");
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [_, len, inner] = split_at_axis(x.shape, axis_index(axis, x.shape.len())?);
        let block = len * inner;
        with_real!(x.dtype, T => write::<T>(&mut outputs[0], |out| {
            let x = &read::<T>(x)?[..];
            threads.rows(out, block, 2 * block, |first, out| {
                let mut norms = scratch::<T>(&[out.len() / len])?;
                fold_into(if p == 1 { Reduction::L1 } else { Reduction::L2 }, x, len, inner, first * inner, &mut norms);
                // A line of zeros stays as it is.
                for sum in norms.iter_mut() {
                    *sum = if *sum == 0.0 { 1.0 } else if p == 1 { *sum } else { sum.sqrt() };
                }
                out.copy_from_slice(&x[first * block..][..out.len()]);
                crate::operators::softmax::update(out, &norms, len, inner, |x, norm| x / norm);
                Ok(())
            })
        }))
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 LRN<size=3, alpha=0.5>: f32[1,3,1,2]{1,-2,3,4,5,-6}
           -> f32[1,3,1,2]{0.4792074,-0.6659067,0.7098176,0.6940323,1.205143,-1.094444}
        13 LpNormalization: f32[2,2]{3,-4,0,0} -> f32[2,2]{0.6,-0.8,0,0}
        13 LpNormalization<axis=0, p=1>: f32[2,3]{1,-2,3,4,5,-6}
           -> f32[2,3]{0.2,-0.2857143,0.3333333,0.8,0.7142857,-0.6666667}
        "#,
    );
}
