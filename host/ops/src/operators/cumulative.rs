//! `CumSum`, `CumProd` and `LogCumSumExp`.

use tensorcell_ir::Facts;

use crate::framework::call::{axis_index, one};
use crate::framework::symbolic::{shaped_like, split_at_axis};
use crate::kernels::convert::{read, read_scalar, write};
use crate::kernels::number::{Number, with_number};
use crate::{Call, Kernel, Operator, Result, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::CUM_SUM, rule, |call| kernel(call, false)).with_cost(cost::linear),
        Operator::define(schemas::CUM_PROD, rule, |call| kernel(call, true)).with_cost(cost::linear),
        Operator::define(schemas::LOG_CUM_SUM_EXP, rule, log_sums).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const CUM_SUM: &str = "CumSum 11 14; (x: T, axis: T2) -> (y: T);
        <exclusive = 0, reverse = 0>;
        T: f32 f64 i32 i64 u32 u64; T2: i32 i64; 14.. T: f16 bf16";
    pub const CUM_PROD: &str = "CumProd 26; (x: T, axis: T2) -> (y: T);
        <exclusive = 0, reverse = 0>;
        T: floats bf16 i32 i64 u32 u64; T2: i32 i64";
    pub const LOG_CUM_SUM_EXP: &str = "LogCumSumExp 29; (X: T) -> (Y: T); <axis = 0>; T: floats bf16";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    one(shaped_like(call.dtype(0), call.input(0)))
}

fn kernel(call: &Call<'_>, product: bool) -> Result<Kernel> {
    let order = [call.flag("exclusive", false)?, call.flag("reverse", false)?];
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [_, len, inner] = split_at_axis(x.shape, axis_index(read_scalar(inputs.get(1)?, "axis")?, x.shape.len())?);
        let block = len * inner;
        with_number!(x.dtype, T => write::<T>(&mut outputs[0], |out| {
            let x = &read::<T>(x)?[..];
            threads.rows(out, block, 2 * block, |first, out| {
                for (x, out) in x[first * block..].chunks_exact(block).zip(out.chunks_exact_mut(block)) {
                    match product {
                        true => accumulate(x, inner, order, out, T::ONE, T::times),
                        false => accumulate(x, inner, order, out, T::ZERO, T::plus),
                    }
                }
                Ok(())
            })
        }))
    })
}

fn log_sums(call: &Call<'_>) -> Result<Kernel> {
    // Equal terms are a special case, since the difference of two infinities is NaN.
    let add = |a: f64, b: f64| a.max(b) + if a == b { std::f64::consts::LN_2 } else { (-(a - b).abs()).exp().ln_1p() };
    let axis = call.int("axis")?.unwrap_or(0);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let [_, len, inner] = split_at_axis(x.shape, axis_index(axis, x.shape.len())?);
        let x = &read::<f64>(x)?[..];
        let block = len * inner;
        write::<f64>(&mut outputs[0], |out| {
            threads.rows(out, block, 40 * block, |first, out| {
                let blocks = x[first * block..].chunks_exact(block).zip(out.chunks_exact_mut(block));
                blocks.for_each(|(x, out)| accumulate(x, inner, [false; 2], out, f64::NEG_INFINITY, add));
                Ok(())
            })
        })
    })
}

/// Along the first axis of `[_, inner]`.
fn accumulate<T: Copy>(
    x: &[T],
    inner: usize,
    [exclusive, reverse]: [bool; 2],
    out: &mut [T],
    identity: T,
    combine: impl Fn(T, T) -> T,
) {
    let len = x.len() / inner;
    let place = |step: usize| (if reverse { len - 1 - step } else { step }) * inner;
    if inner == 1 {
        let mut total = identity;
        for at in (0..len).map(place) {
            let next = combine(total, x[at]);
            out[at] = if exclusive { total } else { next };
            total = next;
        }
        return;
    }
    let first = place(0)..place(0) + inner;
    if exclusive {
        out[first].fill(identity)
    } else {
        out[first.clone()].copy_from_slice(&x[first])
    }
    for (previous, at) in (1..len).map(|step| (place(step - 1), place(step))) {
        let (low, high) = out.split_at_mut(previous.max(at));
        let (totals, out) = if reverse { (&*high, &mut low[at..]) } else { (&low[previous..], &mut high[..inner]) };
        for ((out, &total), &x) in out.iter_mut().zip(totals).zip(&x[if exclusive { previous } else { at }..]) {
            *out = combine(total, x);
        }
    }
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        14 CumSum: f32[2,3]{1,-2,3,4,5,-6}; i64[]{-1} -> f32[2,3]{1,-1,2,4,9,3}
        14 CumSum<exclusive=1, reverse=1>: i64[2,3]{1,2,3,4,5,6}; i32[]{1} -> i64[2,3]{5,3,0,11,6,0}
        14 CumSum<reverse=1>: f32[2,3]{1,-2,3,4,5,-6}; i64[]{0} -> f32[2,3]{5,3,-3,4,5,-6}
        26 CumProd<exclusive=1>: f32[2,3]{1,-2,3,4,5,-6}; i64[]{0} -> f32[2,3]{1,1,1,1,-2,3}
        "#,
    );
}
