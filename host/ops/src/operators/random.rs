//! Random tensors. A node with a `seed` gives the same series of results in every session.

use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Node, split_mix};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::{check_sizes, shaped_like};
use crate::kernels::convert::{read, read_scalar, write};
use crate::kernels::number::{Real, with_real};
use crate::{Body, Call, Kernel, Operator, Result, Traits, cost};

pub(crate) fn operators() -> Vec<Operator> {
    let operators = [
        Operator::define(schemas::RANDOM_NORMAL, shaped_rule, normal).with(Traits::RANDOM),
        Operator::define(schemas::RANDOM_NORMAL_LIKE, like_rule, normal).with(Traits::RANDOM),
        Operator::define(schemas::RANDOM_UNIFORM, shaped_rule, uniform).with(Traits::RANDOM),
        Operator::define(schemas::RANDOM_UNIFORM_LIKE, like_rule, uniform).with(Traits::RANDOM),
        Operator::define(schemas::BERNOULLI, like_rule, bernoulli).with(Traits::DISCONTINUOUS | Traits::RANDOM),
        Operator::define(schemas::MULTINOMIAL, multinomial_rule, multinomial).with(Traits::RANDOM),
        // Whether it is random can depend on an input, so it is never folded or merged.
        Operator::define(schemas::DROPOUT, dropout_rule, dropout).since(7).with_if(Traits::RANDOM, has_training_mode),
    ];
    operators.map(|operator| operator.impure().with_cost(cost::linear)).into()
}

mod schemas {
    pub const RANDOM_NORMAL: &str = "RandomNormal 1 22; () -> (output: T);
        <dtype = 1, mean = 0.0, scale = 1.0, seed?: float, shape: ints>;
        T: floats; 22.. T: bf16";
    pub const RANDOM_NORMAL_LIKE: &str = "RandomNormalLike 1 22; (input: T1) -> (output: T2);
        <dtype?: int, mean = 0.0, scale = 1.0, seed?: float>;
        T1: basic; T2: floats; 22.. T1 T2: bf16";
    pub const RANDOM_UNIFORM: &str = "RandomUniform 1 22; () -> (output: T);
        <dtype = 1, high = 1.0, low = 0.0, seed?: float, shape: ints>;
        T: floats; 22.. T: bf16";
    pub const RANDOM_UNIFORM_LIKE: &str = "RandomUniformLike 1 22; (input: T1) -> (output: T2);
        <dtype?: int, high = 1.0, low = 0.0, seed?: float>;
        T1: basic; T2: floats; 22.. T1 T2: bf16";
    pub const BERNOULLI: &str = "Bernoulli 15 22; (input: T1) -> (output: T2);
        <dtype?: int, seed?: float>;
        T1: floats; T2: numbers bf16 bool; 22.. T1: bf16";
    pub const MULTINOMIAL: &str = "Multinomial 7 22; (input: T1) -> (output: T2);
        <dtype = 6, sample_size = 1, seed?: float>;
        T1: floats; T2: i32 i64; 22.. T1: bf16";
    pub const DROPOUT: &str = "Dropout 1 6 7 10 12 13 22;
        ..10 (data: T) -> (output: T, mask?: T);
        10..12 (data: T) -> (output: T, mask?: bool);
        12.. (data: T, ratio?: T1, training_mode?: bool) -> (output: T, mask?: bool);
        ..6 <consumed_inputs?: ints>; ..7 <is_test = 0>; ..12 <ratio = 0.5>; 12.. <seed?: int>;
        T T1: floats; 13.. T: bf16; 22.. T: float8; 22.. T1: bf16 float8";
}

/// `Dropout` copies its input unless it has the input `training_mode`.
fn has_training_mode(node: &Node) -> bool {
    node.inputs.len() > 2
}

/// One stream of random numbers, which successive runs continue.
struct Source {
    seed: u64,
    drawn: AtomicU64,
}

impl Source {
    fn new(call: &Call<'_>) -> Result<Self> {
        // Only `Dropout`'s seed is an integer.
        let given = match call.op.is("Dropout") {
            true => call.int("seed")?.map(|seed| seed as u64),
            false => call.float("seed")?.map(|seed| seed.to_bits().into()),
        };
        let seed = given.map_or_else(|| RandomState::new().hash_one(0), |seed| split_mix(seed, 0));
        Ok(Self { seed, drawn: AtomicU64::new(0) })
    }

    /// Reserves `count` numbers in `[0, 1)`, to be read by their index.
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
    let source = Source::new(call)?;
    let mean = call.float("mean")?.unwrap_or(0.0);
    let scale = call.float("scale")?.unwrap_or(1.0);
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
    let source = Source::new(call)?;
    let low = call.float("low")?.unwrap_or(0.0);
    let high = call.float("high")?.unwrap_or(1.0);
    Kernel::dense(move |_, outputs, _| {
        with_real!(outputs[0].dtype, T => write::<T>(&mut outputs[0], |out| {
            let number = source.draw(out.len());
            let span = f64::from(high) - f64::from(low);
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

fn multinomial_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.dtype_attribute("dtype")?.unwrap_or(DType::I32);
    let draws = call.int("sample_size")?.unwrap_or(1);
    ensure!(matches!(dtype, DType::I32 | DType::I64) && draws >= 0, "it cannot draw {draws} classes as {dtype}");
    call.expect_dims(0, [&Dim::Unknown; 2])?;
    one(Fact::tensor(dtype, [call.input(0).dims().map_or(Dim::Unknown, |dims| dims[0].clone()), draws.into()]))
}

/// Each row holds the logarithms of its classes' weights.
fn multinomial(call: &Call<'_>) -> Result<Kernel> {
    let source = Source::new(call)?;
    Kernel::dense(move |inputs, outputs, _| {
        let classes = inputs.get(0)?.shape[1];
        let draws = outputs[0].shape[1];
        let logits = read::<f32>(inputs.get(0)?)?;
        let mut weights = scratch::<f32>(&[classes])?;
        let mut bounds = scratch::<f64>(&[classes])?;
        write(&mut outputs[0], |out: &mut [i64]| {
            for (row, out) in out.chunks_exact_mut(draws).enumerate() {
                let logits = &logits[row * classes..][..classes];
                let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let mut total = 0.0;
                crate::kernels::simd::map_into(logits, &mut weights, |logit| logit - largest);
                f32::exponentiate(&mut weights);
                for (bound, &weight) in bounds.iter_mut().zip(weights.iter()) {
                    total += f64::from(weight);
                    *bound = total;
                }
                ensure!(total.is_normal(), "row {row} of its input gives no class a finite weight");
                let number = source.draw(draws);
                for (index, out) in out.iter_mut().enumerate() {
                    let point = number(index) * total;
                    *out = bounds[..classes - 1].partition_point(|&bound| bound <= point) as i64;
                }
            }
            Ok(())
        })
    })
}

fn dropout_rule(call: &Call<'_>) -> Result<Facts> {
    let mask = if call.version < 10 { call.dtype(0) } else { DType::Bool };
    Ok([call.dtype(0), mask].map(|dtype| shaped_like(dtype, call.input(0))).into_iter().take(call.outputs).collect())
}

fn dropout(call: &Call<'_>) -> Result<Kernel> {
    if call.outputs == 1 && call.optional(2).is_none_or(|training| training.ints() == Some(vec![0])) {
        return Ok(Body::View.into());
    }
    let source = Source::new(call)?;
    Kernel::dense(move |inputs, outputs, _| {
        let training = inputs.optional(2).map_or(Ok(0), |mode| read_scalar::<u8>(mode, "training_mode"))? != 0;
        let ratio = inputs.optional(1).map_or(Ok(0.5), |ratio| read_scalar::<f64>(ratio, "ratio"))?;
        let x = inputs.get(0)?;
        let mut mask = scratch::<u8>(outputs[0].shape)?;
        if training && ratio != 0.0 {
            ensure!((0.0..1.0).contains(&ratio), "its ratio, {ratio}, must be from 0 to below 1");
            let number = source.draw(mask.len());
            let scale = 1.0 / (1.0 - ratio);
            mask.iter_mut().enumerate().for_each(|(index, kept)| *kept = u8::from(number(index) >= ratio));
            with_real!(x.dtype, T => write::<T>(&mut outputs[0], |out| {
                for ((out, &x), &kept) in out.iter_mut().zip(read::<T>(x)?.iter()).zip(mask.iter()) {
                    *out = x * T::from(kept) * scale as T;
                }
                Ok(())
            }))?;
        } else {
            outputs[0].bytes.copy_from_slice(x.bytes);
            mask.fill(1);
        }
        outputs
            .get_mut(1)
            .map_or(Ok(()), |out| crate::kernels::convert::convert(DType::Bool, &mask, out.dtype, out.bytes))
    })
}

#[test]
fn cases() {
    crate::cases::check(
        "
        13 Dropout: f32[2]{1,2} -> f32[2]{1,2}; bool[2]{true,true}
        13 Dropout: f32[2]{1,2}; f32[]{1}; bool[]{true} -> error: below 1
        22 Multinomial<sample_size=2>: f32[2,3]{-inf,5,-inf,-inf,-inf,0} -> i32[2,2]{1,1,2,2}
        22 Multinomial: f32[1,2]{nan,0} -> error: no class
        ",
    );
}

#[test]
fn distributions_have_their_moments_and_seeds_repeat() {
    use crate::cases::{Node, Pieces};
    use tensorcell_ir::Tensor;
    let chances = &[Some(Tensor::vector(vec![0.25f32; 40_001]))][..];
    let logits = &[Tensor::new(&[1, 3], [1f32, 2.0, 1.0].map(f32::ln).into()).ok()];
    let training = Tensor::from_bytes(DType::Bool, &[], vec![1].into()).ok();
    let dropped = &[Some(Tensor::vector(vec![1f32; 40_001])), Some(Tensor::scalar(0.2f32)), training];
    for (node, inputs, mean, variance) in [
        ("21 Multinomial<seed=4.0, sample_size=40001>", &logits[..], 1.0, 0.5),
        ("21 Dropout<seed=5>", dropped, 1.0, 0.25),
        ("21 RandomNormalLike<seed=1.0, mean=3.0, scale=0.5>", chances, 3.0, 0.25),
        ("21 RandomUniformLike<seed=2.0, low=-1.0, high=2.0>", chances, 0.5, 0.75),
        ("21 Bernoulli<seed=3.0>", chances, 0.25, 0.1875),
    ] {
        let draw = || Node::parse(node, 1).run(inputs, &Pieces).unwrap()[0].to_f64s().unwrap();
        let moment = |power| draw().iter().map(|x| (x - mean).powi(power)).sum::<f64>() / 40_001.0;
        assert!(moment(1).abs() < 0.02 && (moment(2) - variance).abs() < 0.02, "{node}");
        assert_eq!(draw(), draw());
    }
}
