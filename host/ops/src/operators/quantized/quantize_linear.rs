//! `QuantizeLinear`, `DequantizeLinear` and `DynamicQuantizeLinear`.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tensorcell_ir::{DType, Fact, Facts};

use super::granularity::{Granularity, QuantizationParams};
use crate::framework::call::one;
use crate::framework::memory::scratch;
use crate::framework::registry::ambiguity::{reads_nan, reads_non_finite};
use crate::framework::symbolic::shaped_like;
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{convert, write};
use crate::kernels::low_precision::LowPrecision;
use crate::kernels::number::{integer_bounds, unsupported};
use crate::kernels::simd::{fold, typed, typed_mut, vectorized};
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, Traits, View, cost};

/// Elements that are converted together. They fill whole bytes at any width.
const TILE: usize = 4096;
/// The cost of one element, relative to an addition.
const COST: usize = 2;

pub(super) fn operators() -> Vec<Operator> {
    let dynamic_rule = |call: &Call<'_>| {
        let facts = [shaped_like(DType::U8, call.input(0)), Fact::tensor(DType::F32, []), Fact::tensor(DType::U8, [])];
        Ok(facts.into_iter().collect())
    };
    let quantize_rule = |call: &Call<'_>| rule(call, call.optional(2).map_or(DType::U8, Fact::dtype));
    vec![
        Operator::define(schemas::QUANTIZE_LINEAR, quantize_rule, quantize)
            .with(Traits::DISCONTINUOUS)
            .with_cost(cost::linear)
            .ambiguous_values(reads_nan),
        Operator::define(schemas::DEQUANTIZE_LINEAR, |call| rule(call, call.dtype(1)), dequantize)
            .with(Traits::NEVER_FOLDED)
            .with_cost(cost::linear),
        Operator::define(schemas::DYNAMIC_QUANTIZE_LINEAR, dynamic_rule, |_| Kernel::dense(dynamic))
            .with(Traits::DISCONTINUOUS)
            .with_cost(cost::linear)
            .ambiguous_values(reads_non_finite),
    ]
}

mod schemas {
    pub const QUANTIZE_LINEAR: &str = "QuantizeLinear 10 13 19 21 23 24 25 28;
        ..19 (x: T1, y_scale: f32, y_zero_point?: T2) -> (y: T2);
        19..23 (x: T1, y_scale: T1, y_zero_point?: T2) -> (y: T2);
        23.. (x: T1, y_scale: T2, y_zero_point?: T3) -> (y: T3);
        13.. <axis = 1>; 19.. <saturate = 1>; 21.. <block_size = 0, output_dtype = 0>; 23.. <precision = 0>;
        T1: f32 i32; T3: i8 i16 u8 u16 float8 i4 u4 f4e2m1; ..23 T2: i8 u8; 19..23 T2: float8; 19.. T1: f16 bf16;
        21..23 T2: i16 u16 i4 u4; 23.. T2: f16 f32 bf16 i32; 24.. T2: f8e8m0; 25.. T3: i2 u2; 28.. T3: float6";
    pub const DEQUANTIZE_LINEAR: &str = "DequantizeLinear 10 13 19 21 23 24 25 28;
        ..19 (x: T, x_scale: f32, x_zero_point?: T) -> (y: f32);
        19..23 (x: T1, x_scale: T2, x_zero_point?: T1) -> (y: T2);
        23.. (x: T1, x_scale: T2, x_zero_point?: T1) -> (y: T3);
        13.. <axis = 1>; 21.. <block_size = 0>; 23.. <output_dtype = 0>;
        T: i8 i32 u8; T1: i8 i32 u8 float8; T2 T3: f16 f32 bf16; 21.. T1: i16 u16 i4 u4; 23.. T1: f4e2m1;
        24.. T2: f8e8m0; 25.. T1: i2 u2; 28.. T1: float6";
    pub const DYNAMIC_QUANTIZE_LINEAR: &str = "DynamicQuantizeLinear 11;
        (x: f32) -> (y: u8, y_scale: f32, y_zero_point: u8)";
}

fn rule(call: &Call<'_>, dtype: DType) -> Result<Facts> {
    if let Some(dims) = call.input(0).dims() {
        let granularity = Granularity::of(call)?;
        (1..3).filter_map(|index| call.input(index).dims()).try_for_each(|given| granularity.check(dims, given))?;
    }
    one(shaped_like(call.dtype_attribute("output_dtype")?.unwrap_or(dtype), call.input(0)))
}

/// [`QuantizationParams::apply`] with a function that is inlined.
macro_rules! apply {
    ($params:expr, $first:expr, $x:expr => $out:expr, |$($name:pat_param),*| $value:expr) => {
        $params.apply($first, $x, $out, #[inline(always)] move |$($name),*| $value)
    };
}

/// The bytes of these elements, the first of which starts a byte.
fn span(dtype: DType, elements: &Range<usize>) -> Range<usize> {
    elements.start * dtype.bits() / 8..(elements.end * dtype.bits()).div_ceil(8)
}

/// Gets the number of a tile's first element, its elements, room for as many floats, and its bytes of the result.
type Work<'a> = dyn Fn(usize, View<'_>, &mut [f32], &mut [u8]) -> Result<()> + Sync + 'a;

/// Works on `x` tile by tile. Unless its type is among `readable`, each tile is converted to float32 first.
fn by_tiles(
    x: View<'_>,
    readable: &[DType],
    out: &mut Output<'_>,
    threads: &dyn Threads,
    work: &Work<'_>,
) -> Result<()> {
    let count = x.shape.iter().product::<usize>();
    let dtype = out.dtype;
    let out = SharedSlice::new(out.bytes);
    threads.ranges(count.div_ceil(TILE), COST * TILE, |tiles| {
        let mut room = scratch::<f32>(&[2, TILE])?;
        let (wide, spare) = room.split_at_mut(TILE);
        for elements in tiles.map(|tile| tile * TILE..count.min((tile + 1) * TILE)) {
            let shape = [elements.len()];
            let bytes = &x.bytes[span(x.dtype, &elements)];
            let mut tile = View { dtype: x.dtype, shape: &shape, bytes };
            if !readable.contains(&x.dtype) {
                convert(x.dtype, bytes, DType::F32, bytemuck::cast_slice_mut(&mut wide[..shape[0]]))?;
                tile = View::new(&shape, &wide[..shape[0]]);
            }
            // SAFETY: each tile has its own bytes.
            work(elements.start, tile, &mut spare[..shape[0]], unsafe { out.part(span(dtype, &elements)) })?;
        }
        Ok(())
    })
}

fn dequantize(call: &Call<'_>) -> Result<Kernel> {
    let granularity = Granularity::of(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let dtype = outputs[0].dtype;
        granularity.with(inputs, |params| {
            by_tiles(x, &[DType::U8, DType::I8], &mut outputs[0], threads, &|first, x, spare, out| {
                let y = if dtype == DType::F32 { typed_mut(out) } else { &mut *spare };
                match x.dtype {
                    DType::U8 => apply!(params, first, x.bytes => y, |x, scale, zero| (f32::from(x) - zero) * scale),
                    DType::I8 => {
                        apply!(params, first, x.bytes => y, |x, scale, zero| (f32::from(x as i8) - zero) * scale)
                    }
                    _ => apply!(params, first, typed::<f32>(x.bytes) => y, |x, scale, zero| (x - zero) * scale),
                }
                if dtype == DType::F32 { Ok(()) } else { convert(DType::F32, bytemuck::cast_slice(spare), dtype, out) }
            })
        })
    })
}

/// Rounds to even, adds the zero point and saturates.
#[inline(always)]
fn quantized(quotient: f32, zero: f32, [low, high]: [f32; 2]) -> i32 {
    /// Added to a small number, this rounds it and leaves it in the low bits: a conversion that vectorises.
    const SHIFT: f32 = (3 << 22) as f32;
    let quotient = if quotient > low - zero { quotient } else { low - zero };
    let quotient = if quotient < high - zero { quotient } else { high - zero };
    (quotient + SHIFT + zero).to_bits().wrapping_sub(SHIFT.to_bits()) as i32
}

/// Writes quantised values of at most eight bits, one in each byte.
fn to_bytes(params: QuantizationParams<'_>, first: usize, x: &[f32], bounds: [f32; 2], out: &mut [u8]) {
    apply!(params, first, x => out, |x, scale, zero| quantized(x / scale, zero, bounds) as u8);
}

/// Packs the low `8 / N` bits of each byte, the first lowest.
fn pack<const N: usize>(levels: &[u8], out: &mut [u8]) {
    let byte =
        |levels: &[u8]| levels.iter().rev().fold(0, |byte, level| byte << (8 / N) | level & ((1 << (8 / N)) - 1));
    let (whole, rest) = levels.as_chunks::<N>();
    out.iter_mut().zip(whole).for_each(|(out, levels)| *out = byte(levels));
    out[whole.len()..].fill(byte(rest));
}

/// Rounds each value to a narrower type of float.
fn round_to(precision: DType, values: &mut [f32]) -> Result<()> {
    let mut narrow = scratch::<u8>(&[values.len(), 2])?;
    convert(DType::F32, bytemuck::cast_slice(values), precision, &mut narrow)?;
    convert(precision, &narrow, DType::F32, bytemuck::cast_slice_mut(values))
}

fn quantize(call: &Call<'_>) -> Result<Kernel> {
    let granularity = Granularity::of(call)?;
    let precision = call.dtype_attribute("precision")?;
    let saturate = call.flag("saturate", true)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let dtype = outputs[0].dtype;
        let precision = precision.unwrap_or(inputs.get(1)?.dtype);
        let bounds = dtype.is_integer().then(|| integer_bounds(dtype).map(|bound| bound as f32));
        let tile = |params: QuantizationParams<'_>, first: usize, x: &[f32], spare: &mut [f32], out: &mut [u8]| {
            match (bounds, dtype.bits()) {
                (Some(bounds), 8) => to_bytes(params, first, x, bounds, out),
                (Some(bounds), 16) => {
                    apply!(params, first, x => typed_mut(out), |x, scale, zero| quantized(x / scale, zero, bounds) as u16)
                }
                (Some(bounds), bits @ (2 | 4)) => {
                    let levels = &mut bytemuck::cast_slice_mut(spare)[..x.len()];
                    to_bytes(params, first, x, bounds, levels);
                    if bits == 4 { pack::<2>(levels, out) } else { pack::<4>(levels, out) }
                }
                _ => {
                    apply!(params, first, x => spare, |x, scale, zero| x / scale + zero);
                    LowPrecision::of(dtype).ok_or_else(|| unsupported(dtype))?.encode(spare, saturate, out);
                }
            }
            Ok(())
        };
        granularity.with(inputs, |params| {
            if !matches!(precision, DType::F16 | DType::BF16) {
                return by_tiles(x, &[DType::F32], &mut outputs[0], threads, &|first, x, spare, out| {
                    tile(params, first, typed(x.bytes), spare, out)
                });
            }
            // The division is done in the narrow type, and its results are then quantised with scales of one.
            let mut both = scratch::<f32>(&[2, params.scales.len()])?;
            let (scales, ones) = both.split_at_mut(params.scales.len());
            scales.copy_from_slice(params.scales);
            round_to(precision, scales)?;
            ones.fill(1.0);
            let is_narrow = x.dtype == precision;
            by_tiles(x, &[DType::F32], &mut outputs[0], threads, &|first, x, spare, out| {
                let mut quotients = scratch::<f32>(x.shape)?;
                spare.copy_from_slice(typed(x.bytes));
                if !is_narrow {
                    round_to(precision, spare)?;
                }
                apply!(params.with_scales(scales), first, spare => &mut quotients, |x, scale, _| x / scale);
                round_to(precision, &mut quotients)?;
                tile(params.with_scales(ones), first, &quotients, spare, out)
            })
        })
    })
}

/// Maps the range of `x`, extended to include zero, to the 256 values of `out`. Returns the scale and the zero point.
pub(super) fn quantize_dynamically(x: &[f32], out: &mut [u8], threads: &dyn Threads) -> Result<(f32, u8)> {
    const BOUNDS: [f32; 2] = [0.0, 255.0];
    // How far the values reach below and above zero. Such floats are ordered as their bits are.
    let reach = [const { AtomicU32::new(0) }; 2];
    threads.ranges(x.len(), COST, |part| {
        let mut low = 0f32;
        let mut high = 0f32;
        for tile in x[part].chunks(TILE) {
            low = vectorized!(f32, fold(tile, low, |x| x, |low, x| if x < low { x } else { low }));
            high = vectorized!(f32, fold(tile, high, |x| x, |high, x| if x > high { x } else { high }));
        }
        reach[0].fetch_max(low.abs().to_bits(), Relaxed);
        reach[1].fetch_max(high.to_bits(), Relaxed);
        Ok(())
    })?;
    let [below, above] = reach.map(|bits| f32::from_bits(bits.into_inner()));
    let scale = if below + above == 0.0 { 1.0 } else { (below + above) / BOUNDS[1] };
    let zero = quantized(below / scale, 0.0, BOUNDS) as u8;
    threads.rows(out, 1, COST, |first, out| {
        to_bytes(QuantizationParams::uniform(&[scale], &[zero.into()]), 0, &x[first..], BOUNDS, out);
        Ok(())
    })?;
    Ok((scale, zero))
}

fn dynamic(inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
    let (scale, zero) = quantize_dynamically(inputs.get(0)?.values()?, outputs[0].bytes, threads)?;
    for (out, value) in outputs[1..].iter_mut().zip([scale, zero.into()]) {
        write(out, |out: &mut [f32]| {
            out.fill(value);
            Ok(())
        })?;
    }
    Ok(())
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
