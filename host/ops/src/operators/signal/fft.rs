//! The fast Fourier transform of any length, in float64, vectorised across several signals.
//!
//! Lengths whose factors are 2, 3 and 5 use Stockham's algorithm. Any other uses Bluestein's, which turns it into a
//! convolution of such a length.

use std::f64::consts::TAU;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::BytesMut;
use rten_simd::SimdOp;

use crate::kernels::simd::{Multiversioned, typed, typed_mut};
use crate::{Error, Result, allocate};

pub(super) type Complex = [f64; 2];

#[inline(always)]
fn times([a, b]: Complex, [c, d]: Complex) -> Complex {
    [a * c - b * d, a * d + b * c]
}

/// The root of unity at `numerator / denominator` of a clockwise turn, exact at the quarters.
fn root(numerator: usize, denominator: usize) -> Complex {
    let quarter = 4 * numerator / denominator;
    let rest = 4 * numerator % denominator;
    let (sin, cos) = (TAU / 4.0 * rest as f64 / denominator as f64).sin_cos();
    [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][quarter]
}

fn table(len: usize, entry: impl Fn(usize) -> Complex) -> Result<BytesMut> {
    let mut table = allocate(len.checked_mul(size_of::<Complex>()).ok_or(Error::TooLarge(format!("{len} values")))?)?;
    typed_mut(&mut table).iter_mut().enumerate().for_each(|(index, to)| *to = entry(index));
    Ok(table)
}

fn radix(len: usize) -> Option<usize> {
    [4, 2, 3, 5].into_iter().find(|&radix| len.is_multiple_of(radix))
}

fn is_smooth(len: usize) -> bool {
    len == 1 || radix(len).is_some_and(|radix| is_smooth(len / radix))
}

/// The tables for one length.
pub(super) struct Plan {
    len: usize,
    /// The length that the passes work at, which buffers must have room for.
    pub padded: usize,
    roots: BytesMut,
    /// What the signal is multiplied by, and the spectrum of what it is then convolved with.
    chirp: Option<[BytesMut; 2]>,
}

/// The plan that a node last used.
#[derive(Default)]
pub(super) struct LastPlan(Mutex<Option<Arc<Plan>>>);

impl LastPlan {
    pub fn get(&self, len: usize) -> Result<Arc<Plan>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let plan = last.take().filter(|plan| plan.len == len).map_or_else(|| Plan::new(len).map(Arc::new), Ok)?;
        Ok(last.insert(plan).clone())
    }
}

impl Plan {
    fn new(len: usize) -> Result<Self> {
        let least = if is_smooth(len) { len } else { 2 * len - 1 };
        let padded = (least..).find(|&len| is_smooth(len)).expect("a power of two follows");
        let mut plan = Self { len, padded, roots: table(padded, |index| root(index, padded))?, chirp: None };
        if padded != len {
            let chirp = table(len, |index| root((index as u128).pow(2).rem_euclid(2 * len as u128) as usize, 2 * len))?;
            let mut filter = table(padded, |_| [0.0; 2])?;
            let mut spare = table(padded, |_| [0.0; 2])?;
            let mut values = typed_mut::<f64>(&mut filter);
            let mut other = typed_mut(&mut spare);
            for (index, [re, im]) in typed::<Complex>(&chirp).iter().enumerate() {
                for at in [index, (padded - index) % padded] {
                    (values[at], values[padded + at]) = (re / padded as f64, -im / padded as f64);
                }
            }
            plan.passes(&mut values, &mut other, 1);
            let spectrum = table(padded, |index| [values[index], values[padded + index]])?;
            plan.chirp = Some([chirp, spectrum]);
        }
        Ok(plan)
    }

    /// Transforms `values`, which are `[2, padded, lanes]` with the real parts first and zeros past the length.
    /// `spare` is as large, and the two may change places.
    pub fn transform<'a>(&self, values: &mut &'a mut [f64], spare: &mut &'a mut [f64], lanes: usize) {
        let Some([chirp, spectrum]) = &self.chirp else { return self.passes(values, spare, lanes) };
        // Between two conjugations, the forward transform is the inverse one.
        let scale = |values: &mut [f64], factors: &[u8], [before, after]: [f64; 2]| {
            let (re, im) = values.split_at_mut(values.len() / 2);
            for ((re, im), &factor) in re.chunks_exact_mut(lanes).zip(im.chunks_exact_mut(lanes)).zip(typed(factors)) {
                for (re, im) in re.iter_mut().zip(im) {
                    let product = times([*re, *im * before], factor);
                    *re = product[0];
                    *im = product[1] * after;
                }
            }
        };
        scale(values, chirp, [1.0, 1.0]);
        self.passes(values, spare, lanes);
        scale(values, spectrum, [1.0, -1.0]);
        self.passes(values, spare, lanes);
        scale(values, chirp, [-1.0, 1.0]);
    }

    fn passes<'a>(&self, values: &mut &'a mut [f64], spare: &mut &'a mut [f64], lanes: usize) {
        let mut len = self.padded;
        let roots = typed(&self.roots);
        while let Some(radix) = radix(len) {
            crate::progress(values.len());
            let run = self.padded / len * lanes;
            Multiversioned::new(
                #[inline(always)]
                || match radix {
                    2 => pass::<2>(values, spare, len, run, roots),
                    3 => pass::<3>(values, spare, len, run, roots),
                    4 => pass::<4>(values, spare, len, run, roots),
                    _ => pass::<5>(values, spare, len, run, roots),
                },
            )
            .dispatch();
            std::mem::swap(values, spare);
            len /= radix;
        }
    }
}

/// Splits transforms of length `len`, of which `run` are contiguous, into `RADIX` shorter ones each.
#[inline(always)]
fn pass<const RADIX: usize>(x: &[f64], out: &mut [f64], len: usize, run: usize, roots: &[Complex]) {
    let (x_re, x_im) = x.split_at(len * run);
    let (re, im) = out.split_at_mut(len * run);
    let part = len / RADIX;
    let spacing = roots.len() / len;
    let mut targets = re.chunks_exact_mut(run).zip(im.chunks_exact_mut(run));
    for place in 0..part {
        let mut sources = [(&x_re[..run], &x_im[..run]); RADIX];
        for (leg, source) in sources.iter_mut().enumerate() {
            let at = (place + leg * part) * run;
            *source = (&x_re[at..][..run], &x_im[at..][..run]);
        }
        for (turn, (re, im)) in targets.by_ref().take(RADIX).enumerate() {
            let mut factors = [[0.0; 2]; RADIX];
            for (leg, factor) in factors.iter_mut().enumerate() {
                let at = turn * place + turn * leg % RADIX * part;
                *factor = roots[if at < len { at } else { at - len } * spacing];
            }
            combine(&sources, factors, re, im);
        }
    }
}

#[inline(always)]
fn combine<const N: usize>(sources: &[(&[f64], &[f64]); N], factors: [Complex; N], re: &mut [f64], im: &mut [f64]) {
    for (at, (re, im)) in re.iter_mut().zip(im).enumerate() {
        let mut sum = times([sources[0].0[at], sources[0].1[at]], factors[0]);
        for leg in 1..N {
            let term = times([sources[leg].0[at], sources[leg].1[at]], factors[leg]);
            sum = [sum[0] + term[0], sum[1] + term[1]];
        }
        [*re, *im] = sum;
    }
}
