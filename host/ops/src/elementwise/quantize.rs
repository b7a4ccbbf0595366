//! `QuantizeLinear`, `DequantizeLinear` and `DynamicQuantizeLinear`.

use half::{bf16, f16};
use tensorcell_ir::{DType, Dim, Element, Fact, Facts, Shape};

use super::engine::Loop;
use crate::call::{axis_index, one};
use crate::convert::{Converted, read, write};
use crate::error::ensure;
use crate::lanes::{fold, typed, typed_mut, vectorized};
use crate::memory::scratch;
use crate::movement::take_rows;
use crate::narrow::Narrow;
use crate::number::{integer_bounds, unsupported};
use crate::symbolic::{around, shaped_like};
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, View};

pub(super) fn operators() -> Vec<Operator> {
    let dynamic_rule = |call: &Call<'_>| {
        let facts = [shaped_like(DType::U8, call.input(0)), Fact::tensor(DType::F32, []), Fact::tensor(DType::U8, [])];
        Ok(facts.into_iter().collect())
    };
    let quantize_rule = |call: &Call<'_>| rule(call, call.optional(2).map_or(DType::U8, Fact::dtype));
    vec![
        Operator::new("QuantizeLinear", 2..=3, quantize_rule, quantize),
        Operator::new("DequantizeLinear", 2..=3, |call| rule(call, call.dtype(1)), dequantize),
        Operator::new("DynamicQuantizeLinear", 1..=1, dynamic_rule, |_| Kernel::dense(dynamic)).outputs(3),
    ]
}

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
struct Grain {
    axis: i64,
    /// Zero unless each block of this many places along the axis has its own.
    block: i64,
}

impl Grain {
    fn of(call: &Call<'_>) -> Result<Self> {
        let block = call.int("block_size")?.unwrap_or(0);
        ensure!(block >= 0, "its block_size is negative");
        Ok(Self { axis: call.int("axis")?.unwrap_or(1), block })
    }

    fn check(self, dims: &[Dim], given: &[Dim]) -> Result<()> {
        if given.len() <= 1 && !given.iter().any(|dim| dim.differs(&Dim::Known(1))) {
            return Ok(());
        }
        let axis = axis_index(self.axis, dims.len())?;
        let mut expected = if self.block == 0 { vec![dims[axis].clone()] } else { dims.to_vec() };
        if self.block > 0 {
            expected[axis] = &(&dims[axis] - 1).div_floor(self.block) + 1;
        }
        let fits = given.len() == expected.len() && !given.iter().zip(&expected).any(|(a, b)| a.differs(b));
        ensure!(fits, "its scale and zero point must be one value or have shape {expected:?}, not {given:?}");
        Ok(())
    }

    /// A scale or a zero point, with a shape that broadcasts to `shape`.
    fn spread<'a>(
        self,
        given: View<'a>,
        shape: &[usize],
        threads: &dyn Threads,
    ) -> Result<(Shape, Converted<'a, f32>)> {
        let values = read::<f32>(given)?;
        if values.len() == 1 {
            return Ok((Shape::new(), values));
        }
        let axis = axis_index(self.axis, shape.len())?;
        if self.block == 0 {
            return Ok((
                (axis..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect(),
                values,
            ));
        }
        let (mut rows, mut all) = (scratch::<usize>(&[shape[axis]])?, scratch::<f32>(shape)?);
        rows.iter_mut().enumerate().for_each(|(place, row)| *row = place / self.block as usize);
        let ([_, blocks, inner], out) = (around(given.shape, axis), bytemuck::cast_slice_mut(&mut all));
        take_rows(bytemuck::cast_slice(&values), blocks, 4 * inner, &rows, out, threads)?;
        Ok((shape.into(), Converted::Copied(all)))
    }

    /// Calls `run` with the input, the scale and the zero point as operands that broadcast.
    fn with_operands(
        self,
        inputs: Inputs<'_>,
        threads: &dyn Threads,
        run: impl FnOnce([View<'_>; 3]) -> Result<()>,
    ) -> Result<()> {
        let x = inputs.get(0)?;
        let scale = self.spread(inputs.get(1)?, x.shape, threads)?;
        let zero = self.spread(inputs.optional(2).unwrap_or(View::new(&[], &[0f32])), x.shape, threads)?;
        let unpacked = Narrow::of(x.dtype).map(|_| read::<f32>(x)).transpose()?;
        let x = unpacked.as_ref().map_or(x, |values| View::new(x.shape, values));
        run([x, View::new(&scale.0, &scale.1), View::new(&zero.0, &zero.1)])
    }
}

fn rule(call: &Call<'_>, dtype: DType) -> Result<Facts> {
    if let Some(dims) = call.input(0).dims() {
        let grain = Grain::of(call)?;
        (1..3).filter_map(|index| call.input(index).dims()).try_for_each(|given| grain.check(dims, given))?;
    }
    one(shaped_like(call.dtype_attribute("output_dtype")?.unwrap_or(dtype), call.input(0)))
}

/// Applies a function of an element, its scale and its zero point.
fn apply<O: Element>(
    operands: [View<'_>; 3],
    out: &mut Output<'_>,
    threads: &dyn Threads,
    function: impl Fn(f32, f32, f32) -> O + Sync + Copy,
) -> Result<()> {
    let row = &|operands: [&[u8]; 3], out: &mut [u8]| {
        let ([x, scale, zero], out) = (operands.map(typed::<f32>), typed_mut::<O>(out));
        vectorized!(f32, {
            for (((out, &x), &scale), &zero) in out.iter_mut().zip(x).zip(scale).zip(zero) {
                *out = function(x, scale, zero);
            }
        });
    };
    Loop { reads: [DType::F32; 3], writes: O::DTYPE, cost: 1, row }.run(operands, out, threads)
}

fn dequantize(call: &Call<'_>) -> Result<Kernel> {
    let grain = Grain::of(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        grain.with_operands(inputs, threads, |operands| {
            apply(operands, &mut outputs[0], threads, |x, scale, zero| (x - zero) * scale)
        })
    })
}

/// Rounds to even, adds the zero point and saturates.
#[inline(always)]
fn level(quotient: f32, zero: f32, [low, high]: [f32; 2]) -> i32 {
    /// Added to a small whole number, this leaves it in the low bits: a conversion that vectorises.
    const SHIFT: f32 = (3 << 22) as f32;
    let level = quotient.round_ties_even() + zero;
    let level = if level > low { level } else { low };
    ((if level < high { level } else { high }) + SHIFT).to_bits() as i32 - SHIFT.to_bits() as i32
}

fn quantize(call: &Call<'_>) -> Result<Kernel> {
    let (grain, precision, saturate) =
        (Grain::of(call)?, call.dtype_attribute("precision")?, call.flag("saturate", true)?);
    Kernel::dense(move |inputs, outputs, threads| {
        let (out, precision) = (&mut outputs[0], precision.unwrap_or(inputs.get(1)?.dtype));
        let (dtype, shape) = (out.dtype, out.shape);
        let bounds = dtype.is_integer().then(|| integer_bounds(dtype).map(|bound| bound as f32));
        let quotient = move |x: f32, scale: f32| match precision {
            DType::F16 => f16::from_f32(f16::from_f32(x).to_f32() / scale).to_f32(),
            DType::BF16 => bf16::from_f32(bf16::from_f32(x).to_f32() / scale).to_f32(),
            _ => x / scale,
        };
        grain.with_operands(inputs, threads, |operands| match (Narrow::of(dtype), bounds) {
            (Some(narrow), _) => {
                let mut wide = scratch::<f32>(shape)?;
                let levels = &mut Output { dtype: DType::F32, shape, bytes: bytemuck::cast_slice_mut(&mut wide) };
                apply(operands, levels, threads, |x, scale, zero| match (quotient(x, scale), bounds) {
                    (quotient, Some(bounds)) => level(quotient, zero, bounds) as f32,
                    (quotient, None) => quotient + zero,
                })?;
                narrow.encode(&wide, saturate, out.bytes);
                Ok(())
            }
            (_, Some(bounds)) if dtype.bits() <= 16 && precision == DType::F32 => {
                to_levels(operands, bounds, out, threads)
            }
            (_, Some(bounds)) if dtype.bits() <= 16 => {
                apply(operands, out, threads, |x, scale, zero| level(quotient(x, scale), zero, bounds))
            }
            _ => Err(unsupported(dtype)),
        })
    })
}

fn to_levels(operands: [View<'_>; 3], bounds: [f32; 2], out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    match out.dtype {
        DType::U8 => apply(operands, out, threads, move |x, scale, zero| level(x / scale, zero, bounds) as u8),
        DType::I8 => apply(operands, out, threads, move |x, scale, zero| level(x / scale, zero, bounds) as i8),
        _ => apply(operands, out, threads, move |x, scale, zero| level(x / scale, zero, bounds)),
    }
}

fn dynamic(inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
    const BOUNDS: [f32; 2] = [0.0, 255.0];
    let x = inputs.get(0)?;
    let values = x.values::<f32>()?;
    let low = vectorized!(f32, fold(values, 0.0, |x| x, |low, x| if x < low { x } else { low }));
    let high = vectorized!(f32, fold(values, 0.0, |x| x, |high, x| if x > high { x } else { high }));
    let scale = if high == low { 1.0 } else { (high - low) / BOUNDS[1] };
    let zero = level(-low / scale, 0.0, BOUNDS) as f32;
    for (out, value) in outputs[1..].iter_mut().zip([scale, zero]) {
        write(out, |out: &mut [f32]| {
            out.fill(value);
            Ok(())
        })?;
    }
    to_levels([x, View::new(&[], &[scale]), View::new(&[], &[zero])], BOUNDS, &mut outputs[0], threads)
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 QuantizeLinear: f32[5]{-1000,1,3,5,1000}; f32[]{2}; u8[]{128} -> u8[5]{0,128,130,130,255}
        13 QuantizeLinear<axis=0>: f32[2,3]{1,-2,3,4,5,-6}; f32[2]{0.5,2}; i8[2]{-1,1} -> i8[2,3]{1,-5,5,3,3,-2}
        21 QuantizeLinear<block_size=2>: f32[2,3]{1,-2,3,4,5,-6}; f32[2,2]{1,0.5,2,0.25}; i8[2,2]{0,1,2,3}
           -> i8[2,3]{1,-2,7,4,4,-21}
        13 DequantizeLinear: u8[1,2]{0,255}; f32[2]{0.5,2}; u8[2]{128,5} -> f32[1,2]{-64,500}
        21 DequantizeLinear: i4[3]{-8,0,7}; f32[]{2}; i4[]{1} -> f32[3]{-18,-2,12}
        11 DynamicQuantizeLinear: f32[2,3]{1,-2,3,4,5,-6} -> u8[2,3]{162,93,209,232,255,0}; f32[]{0.04313726};
           u8[]{139}
        11 DynamicQuantizeLinear: f32[2]{0} -> u8[2]{0,0}; f32[]{1}; u8[]{0}
        13 DequantizeLinear: u8[1,2]{0}; f32[3]{1} -> error: must be one value or have shape [2]
        "#,
    );
}
