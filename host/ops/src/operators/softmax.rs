//! `Softmax` and `LogSoftmax`.

use rten_simd::functional::simd_map;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::{Exp, Ln1p};
use tensorcell_ir::{DType, Facts};

use crate::framework::call::{axis_index, one};
use crate::framework::memory::scratch;
use crate::framework::registry::ambiguity::reads_non_finite;
use crate::framework::symbolic::{shaped_like, split_at_axis};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Real, compute_dtype, with_real};
use crate::kernels::simd::vectorized;
use crate::operators::reduce::{Reduction, fold_into};
use crate::{Call, Kernel, Operator, Result, Threads, Traits, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::SOFTMAX, rule, |call| kernel(call, false))
            .with(Traits::COMPRESSES_RANGE | Traits::FLOAT16_SAFE)
            .with_cost(cost::linear)
            .ambiguous_values(reads_non_finite),
        Operator::define(schemas::LOG_SOFTMAX, rule, |call| kernel(call, true))
            .with(Traits::FLOAT16_SAFE)
            .with_cost(cost::linear)
            .ambiguous_values(reads_non_finite),
    ]
}

mod schemas {
    pub const SOFTMAX: &str = "Softmax 1 11 13; (input: T) -> (output: T);
        ..13 <axis = 1>; 13.. <axis = -1>;
        T: floats; 13.. T: bf16";
    pub const LOG_SOFTMAX: &str = "LogSoftmax 1 11 13; (input: T) -> (output: T);
        ..13 <axis = 1>; 13.. <axis = -1>;
        T: floats; 13.. T: bf16";
}

fn axis(call: &Call<'_>) -> Result<i64> {
    Ok(call.int("axis")?.unwrap_or(if call.version < 13 { 1 } else { -1 }))
}

pub(crate) fn rule(call: &Call<'_>) -> Result<Facts> {
    axis_index(axis(call)?, call.dims(0)?.len())?;
    one(shaped_like(call.dtype(0), call.input(0)))
}

/// Reads a shape as `[_, len, inner]`, of which the middle axis is normalised.
/// Before opset 13, that axis took in all later ones.
pub(crate) fn extent(call: &Call<'_>) -> Result<impl Fn(&[usize]) -> Result<[usize; 2]> + use<>> {
    let axis = axis(call)?;
    let takes_later_axes = call.version < 13;
    Ok(move |shape: &[usize]| {
        let [_, len, inner] = split_at_axis(shape, axis_index(axis, shape.len())?);
        Ok(if takes_later_axes { [len * inner, 1] } else { [len, inner] })
    })
}

fn kernel(call: &Call<'_>, log: bool) -> Result<Kernel> {
    let extent = extent(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let [len, inner] = extent(x.shape)?;
        if inner == 1 && len >= 4 && compute_dtype(x.dtype) == DType::F32 {
            return write(out, |out| by_rows(&read(x)?, len, log, out, threads));
        }
        with_real!(x.dtype, T => write::<T>(out, |out| by_blocks(&read(x)?, len, inner, log, out, threads)))
    })
}

fn by_rows(x: &[f32], len: usize, log: bool, out: &mut [f32], threads: &dyn Threads) -> Result<()> {
    threads.rows(out, len, 4 * len, |first, out| {
        let x = &x[first * len..];
        if log {
            Rows::<true> { x, len, out }.dispatch()
        } else {
            Rows::<false> { x, len, out }.dispatch()
        }
        Ok(())
    })
}

struct Rows<'a, const LOG: bool> {
    x: &'a [f32],
    len: usize,
    out: &'a mut [f32],
}

impl<const LOG: bool> SimdOp for Rows<'_, LOG> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        /// Rows that are processed together, to hide the latency of each one's horizontal sum.
        const GROUP: usize = 8;
        let ops = isa.f32();
        let len = self.len;
        let lanes = ops.len();
        let zero = ops.zero();
        let lowest = ops.splat(f32::NEG_INFINITY);
        // The last vector of a row may be partial.
        let body = (len - 1) / lanes * lanes;
        let mask = ops.first_n_mask(len - body);
        for (group, out) in self.out.chunks_mut(GROUP * len).enumerate() {
            let x = &self.x[group * GROUP * len..][..out.len()];
            let mut peaks = [0.0; GROUP];
            let mut sums = [0.0; GROUP];
            for (x, peak) in x.chunks_exact(len).zip(&mut peaks) {
                let mut high = ops.select(ops.load_pad(&x[body..]).0, lowest, mask);
                for chunk in x[..body].chunks_exact(lanes) {
                    high = ops.max(high, ops.load(chunk));
                }
                let mut values = [f32::NEG_INFINITY; 16];
                let mut half = lanes / 2;
                ops.store(high, &mut values);
                while half > 0 {
                    for lane in 0..half {
                        values[lane] =
                            if values[lane] > values[lane + half] { values[lane] } else { values[lane + half] };
                    }
                    half /= 2;
                }
                *peak = values[0];
            }
            for (row, out) in out.chunks_exact_mut(len).enumerate() {
                let x = &x[row * len..][..len];
                let peak = ops.splat(peaks[row]);
                let mut sum = zero;
                let mut ties = zero;
                macro_rules! step {
                    ($x:expr) => {{
                        let shifted = ops.sub($x, peak);
                        let power = Exp::apply(isa, shifted);
                        if LOG {
                            let is_peak = ops.eq(shifted, zero);
                            sum = ops.add(sum, ops.select(zero, power, is_peak));
                            ties = ops.add(ties, ops.select(ops.one(), zero, is_peak));
                        } else {
                            sum = ops.add(sum, power);
                        }
                        if LOG { shifted } else { power }
                    }};
                }
                for at in (0..body).step_by(lanes) {
                    let result = step!(ops.load(&x[at..]));
                    ops.store(result, &mut out[at..]);
                }
                let last = step!(ops.select(ops.load_pad(&x[body..]).0, lowest, mask));
                // SAFETY: the mask covers exactly the rest of the row.
                unsafe { ops.store_ptr_mask(last, out[body..].as_mut_ptr(), mask) };
                sums[row] = if LOG { ops.sum(sum) + (ops.sum(ties) - 1.0) } else { ops.sum(sum).recip() };
            }
            if LOG {
                simd_map(
                    ops,
                    &mut sums[..],
                    #[inline(always)]
                    |rest| Ln1p::apply(isa, rest),
                );
            }
            for (out, sum) in out.chunks_exact_mut(len).zip(sums) {
                let sum = ops.splat(sum);
                simd_map(
                    ops,
                    out,
                    #[inline(always)]
                    |x| if LOG { ops.sub(x, sum) } else { ops.mul(x, sum) },
                );
            }
        }
    }
}

/// Along the middle axis of `[_, len, inner]`, each step taken for many blocks at once.
fn by_blocks<T: Real>(
    x: &[T],
    len: usize,
    inner: usize,
    log: bool,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let block = len * inner;
    let together = (2048 / block).max(1);
    threads.rows(out, block, 4 * block, |first, out| {
        let mut space = scratch::<T>(&[3, together, inner])?;
        for (x, out) in x[first * block..].chunks(together * block).zip(out.chunks_mut(together * block)) {
            let (peaks, both_sums) = space[..3 * (out.len() / len)].split_at_mut(out.len() / len);
            let (sums, rests) = both_sums.split_at_mut(peaks.len());
            let x = &x[..out.len()];
            fold_into(Reduction::Max, x, len, inner, 0, peaks);
            out.copy_from_slice(x);
            update(out, peaks, len, inner, |x, peak| x - peak);
            T::exponentiate(out);
            fold_into(Reduction::Sum, out, len, inner, 0, sums);
            if log {
                // Small terms are lost when added to the maximum's term of 1, yet they alone determine the logarithm.
                out.iter_mut().for_each(|term| *term = if *term == T::ONE { T::ZERO } else { *term });
                fold_into(Reduction::Sum, out, len, inner, 0, rests);
                for (sum, rest) in sums.iter_mut().zip(rests) {
                    *sum = T::from_f64(if sum.to_f64() < 2.0 { rest.to_f64().ln_1p() } else { sum.to_f64().ln() });
                }
                out.copy_from_slice(x);
                update(out, peaks, len, inner, |x, peak| x - peak);
                update(out, sums, len, inner, |x, log_sum| x - log_sum);
            } else {
                update(out, sums, len, inner, |x, sum| x / sum);
            }
        }
        Ok(())
    })
}

/// Combines each element of `[_, len, inner]` with the one for its column in `[_, inner]`.
pub(crate) fn update<T: Real>(values: &mut [T], columns: &[T], len: usize, inner: usize, combine: impl Fn(T, T) -> T) {
    let mut repeated = [T::ZERO; 256];
    vectorized!(T, {
        for (block, columns) in values.chunks_exact_mut(len * inner).zip(columns.chunks_exact(inner)) {
            if let &[column] = columns {
                block.iter_mut().for_each(|value| *value = combine(*value, column));
                continue;
            }
            // Rows of a few columns are taken many at a time.
            let columns = if inner < 16 && len > 64 {
                repeated.iter_mut().zip(columns.iter().cycle()).for_each(|(to, &column)| *to = column);
                &repeated[..256 / (16 * inner) * 16 * inner]
            } else {
                columns
            };
            for row in block.chunks_mut(columns.len()) {
                for (value, &column) in row.iter_mut().zip(columns) {
                    *value = combine(*value, column);
                }
            }
        }
    });
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Softmax<axis=0>: f32[2,3]{1,-2,3,4,5,-6}
           -> f32[2,3]{0.04742587,0.0009110512,0.9998766,0.9525741,0.999089,0.0001233946}
        11 Softmax<axis=0>: f32[2,3]{1,-2,3,4,5,-6}
           -> f32[2,3]{0.0120303,0.0005989534,0.08889256,0.2416351,0.6568322,1.097021e-05}
        13 LogSoftmax: f64[2]{1,1000} -> f64[2]{-999,0}
        13 LogSoftmax: f32[8]{1,2,3,4,5,6,7,-inf}
           -> f32[8]{-6.457763,-5.457763,-4.457763,-3.457763,-2.457763,-1.457763,-0.4577628,-inf}
        13 Softmax: f32[8]{1000,1001,-inf,0,0,0,0,0} -> f32[8]{0.2689414,0.7310586,0,0,0,0,0,0}
        13 LogSoftmax: f32[4]{inf,0,0,0} -> f32[4]{nan}
        13 Softmax: f32[4]{1,nan,0,0} -> f32[4]{nan}
        13 Softmax: f32[8]{-inf} -> f32[8]{nan}
        "#,
    );
}
