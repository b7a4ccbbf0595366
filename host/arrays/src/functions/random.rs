//! Random numbers. They use basic arithmetic and `libm`, so a seed gives the same bits on every machine.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, TAU};

use tensorcell_ir::{DType, split_mix};

use crate::error::ensure;
use crate::expression::{CHUNK, vectorized};
use crate::{Array, Context, Result};

/// The logarithm of a positive, finite, normal number, within two units in the last place. Unlike `libm`'s it has no
/// branch, so loops over it vectorise.
#[inline(always)]
fn log(x: f64) -> f64 {
    // x = mantissa * 2^exponent, with a mantissa from sqrt(1/2) to sqrt(2).
    let exponent = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((i64::from(exponent) << 52) as u64));
    // The logarithm of the mantissa is 2 atanh(s), and the series of that has converged after 11 terms.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let tail =
        [21.0, 19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0].iter().fold(0.0, |sum, n| (sum + 2.0 / n) * (s * s));
    f64::from(exponent) * LN_2 + (2.0 * s + s * tail)
}

/// An exponential number, from an [open fraction](Generator::open_fraction).
#[inline(always)]
pub(super) fn exponential(fraction: f64) -> f64 {
    -log(fraction)
}

/// Likewise.
#[inline(always)]
pub(super) fn gumbel(fraction: f64) -> f64 {
    -log(exponential(fraction))
}

/// SplitMix64.
#[derive(Default, Clone, Copy)]
pub(crate) struct Generator {
    seed: u64,
    drawn: u64,
}

impl Generator {
    /// The stream is unrelated to the one that an SDK's own generator has for the same seed.
    pub fn new(seed: u64) -> Self {
        Self { seed: split_mix(seed, u64::MAX), drawn: 0 }
    }

    #[inline]
    fn bits(&mut self) -> u64 {
        self.drawn += 1;
        split_mix(self.seed, self.drawn)
    }

    /// A number below a `bound` that is not 0, each exactly as likely (Lemire's method).
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        loop {
            let product = u128::from(self.bits()) * u128::from(bound);
            if product as u64 >= bound || product as u64 >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }

    /// Uniform, at least 0 and below 1.
    #[inline]
    pub fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// Uniform, above 0 and below 1, so that its logarithm is finite and not 0.
    #[inline]
    pub fn open_fraction(&mut self) -> f64 {
        (self.bits() >> 11 | 1) as i64 as f64 / (1u64 << 53) as f64
    }

    pub fn exponential(&mut self) -> f64 {
        exponential(self.open_fraction())
    }

    /// By the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * libm::cos(TAU * self.fraction())
    }
}

impl Context<'_> {
    /// Applies `transform` to each number from `draw`, in a loop of its own, which vectorises on more CPUs.
    pub(super) fn draw(
        &mut self,
        shape: &[usize],
        fuel: u64,
        draw: impl Fn(&mut Generator) -> f64,
        transform: impl Fn(f64) -> f64,
    ) -> Result<Array> {
        let mut values = self.uninitialized::<f64>(shape.iter().product())?;
        for chunk in values.chunks_mut(CHUNK) {
            self.meter.charge_each(chunk.len(), fuel)?;
            let mut generator = self.arrays.generator;
            vectorized!({
                for value in &mut *chunk {
                    *value = draw(&mut generator);
                }
                for value in &mut *chunk {
                    *value = transform(*value);
                }
            });
            self.arrays.generator = generator;
        }
        Ok(values.into_array(shape))
    }

    pub(super) fn draw_integers(&mut self, low: &Array, high: &Array, shape: &[usize]) -> Result<Array> {
        let [low_type, high_type] = [low.dtype, high.dtype];
        let widen = |bound: i64, dtype| if dtype == DType::U64 { i128::from(bound as u64) } else { bound.into() };
        let low = self.broadcast_to(low, shape)?;
        let low = self.integers(&low, "the bounds")?;
        let high = self.broadcast_to(high, shape)?;
        let high = self.integers(&high, "the bounds")?;
        self.meter.charge_each(low.len(), 3)?;
        let mut values = self.uninitialized::<i64>(low.len())?;
        for ((value, &low), &high) in values.iter_mut().zip(&*low).zip(&*high) {
            let [low, high] = [widen(low, low_type), widen(high, high_type)];
            ensure!(low < high, Value, "there is no integer from {low} to below {high}");
            ensure!(high <= 1 << 63, Value, "the integers below {high} are out of range for i64");
            let generator = &mut self.arrays.generator;
            let offset = match u64::try_from(high - low) {
                Ok(count) => generator.below(count),
                Err(_) => generator.bits(),
            };
            *value = (low as i64).wrapping_add_unsigned(offset);
        }
        Ok(values.into_array(shape))
    }
}

#[test]
fn the_logarithm_agrees_with_libm() {
    let mut generator = Generator::new(0);
    let special = [1.0, 1.0f64.next_down(), 1.0f64.next_up(), FRAC_1_SQRT_2, FRAC_1_SQRT_2.next_down(), 2f64.powi(-53)];
    for x in special.into_iter().chain((0..100_000).map(|_| libm::exp(generator.normal() * 3.0))) {
        assert!(log(x).to_bits().abs_diff(libm::log(x).to_bits()) <= 2, "{x}");
    }
}
