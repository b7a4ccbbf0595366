//! Random tensors. A node with a `seed` gives the same series of results in every session.

use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, split_mix};

use crate::call::one;
use crate::convert::{read, write};
use crate::error::invalid;
use crate::number::with_real;
use crate::symbolic::{check_sizes, shaped_like};
use crate::{Call, Kernel, Operator, Result};

pub(crate) fn operators() -> Vec<Operator> {
    let operators = [
        Operator::new("RandomNormal", 0..=0, shaped_rule, normal),
        Operator::new("RandomNormalLike", 1..=1, like_rule, normal),
        Operator::new("RandomUniform", 0..=0, shaped_rule, uniform),
        Operator::new("RandomUniformLike", 1..=1, like_rule, uniform),
        Operator::new("Bernoulli", 1..=1, like_rule, bernoulli),
    ];
    operators.map(Operator::impure).into()
}

/// One stream of numbers, which runs take in turn.
struct Source {
    seed: u64,
    drawn: AtomicU64,
}

impl Source {
    fn new(call: &Call<'_>) -> Result<Self> {
        let seed = call
            .float("seed")?
            .map_or_else(|| RandomState::new().hash_one(0), |seed| split_mix(seed.to_bits().into(), 0));
        Ok(Self { seed, drawn: AtomicU64::new(0) })
    }

    /// Sets `count` numbers in `[0, 1)` aside, to be read by their index.
    fn draw(&self, count: usize) -> impl Fn(usize) -> f64 + Sync {
        let first = self.drawn.fetch_add(count as u64, Relaxed);
        move |index| (split_mix(self.seed, first.wrapping_add(index as u64)) >> 11) as f64 / (1u64 << 53) as f64
    }
}

fn shaped_rule(call: &Call<'_>) -> Result<Facts> {
    let shape = call.ints("shape")?.ok_or_else(|| invalid!("it needs the attribute shape"))?;
    let dims: Dims = shape.iter().map(|&size| Dim::Known(size)).collect();
    check_sizes(&dims)?;
    one(Fact::tensor(call.dtype_attribute("dtype")?.unwrap_or(DType::F32), dims))
}

fn like_rule(call: &Call<'_>) -> Result<Facts> {
    one(shaped_like(call.dtype_attribute("dtype")?.unwrap_or(call.dtype(0)), call.input(0)))
}

/// By the Box-Muller transform, two values from two numbers.
fn normal(call: &Call<'_>) -> Result<Kernel> {
    let (source, mean, scale) =
        (Source::new(call)?, call.float("mean")?.unwrap_or(0.0), call.float("scale")?.unwrap_or(1.0));
    Kernel::dense(move |_, outputs, _| {
        with_real!(outputs[0].dtype, T => write::<T>(&mut outputs[0], |out| {
            let number = source.draw(out.len() + 1);
            for (index, pair) in out.chunks_mut(2).enumerate() {
                let radius = (-2.0 * ((1.0 - number(2 * index)) as T).ln()).sqrt() * T::from(scale);
                let sides = <[T; 2]>::from(((TAU * number(2 * index + 1)) as T).sin_cos());
                pair.iter_mut().zip(sides).for_each(|(out, side)| *out = radius * side + T::from(mean));
            }
            Ok(())
        }))
    })
}

fn uniform(call: &Call<'_>) -> Result<Kernel> {
    let (source, low, high) =
        (Source::new(call)?, call.float("low")?.unwrap_or(0.0), call.float("high")?.unwrap_or(1.0));
    Kernel::dense(move |_, outputs, _| {
        with_real!(outputs[0].dtype, T => write::<T>(&mut outputs[0], |out| {
            let (number, span) = (source.draw(out.len()), f64::from(high) - f64::from(low));
            for (index, out) in out.iter_mut().enumerate() {
                // Rounding must not reach the upper bound.
                let value = (f64::from(low) + span * number(index)) as T;
                *out = if value == T::from(high) { T::from(low) } else { value };
            }
            Ok(())
        }))
    })
}

fn bernoulli(call: &Call<'_>) -> Result<Kernel> {
    let source = Source::new(call)?;
    Kernel::dense(move |inputs, outputs, _| {
        let chances = read::<f64>(inputs.get(0)?)?;
        let number = source.draw(chances.len());
        write(&mut outputs[0], |out: &mut [u8]| {
            for (index, (out, &chance)) in out.iter_mut().zip(chances.iter()).enumerate() {
                *out = u8::from(number(index) < chance);
            }
            Ok(())
        })
    })
}

#[test]
fn distributions_have_their_moments_and_seeds_repeat() {
    use crate::cases::{Node, Pieces};
    let chances = [Some(tensorcell_ir::Tensor::vector(vec![0.25f32; 40_001]))];
    for (node, mean, variance) in [
        ("21 RandomNormalLike<seed=1.0, mean=3.0, scale=0.5>", 3.0, 0.25),
        ("21 RandomUniformLike<seed=2.0, low=-1.0, high=2.0>", 0.5, 0.75),
        ("21 Bernoulli<seed=3.0>", 0.25, 0.1875),
    ] {
        let draw = || Node::parse(node, 1).run(&chances, &Pieces).unwrap()[0].to_f64s().unwrap();
        let moment = |power| draw().iter().map(|x| (x - mean).powi(power)).sum::<f64>() / 40_001.0;
        assert!(moment(1).abs() < 0.02 && (moment(2) - variance).abs() < 0.02, "{node}");
        assert_eq!(draw(), draw());
    }
}
