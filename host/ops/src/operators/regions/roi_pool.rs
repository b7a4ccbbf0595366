//! Pools over regions of interest: `RoiAlign` and `MaxRoiPool`.

use std::ops::Range;

use tensorcell_ir::{Dim, Fact, Facts};

use super::{Taps, blend, linear};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, Real, with_real};
use crate::kernels::simd::vectorized;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, Traits, cost};

/// A region that would be sampled at more points than this is refused.
const MAX_SAMPLES: f64 = (1 << 24) as f64;

pub(super) fn operators() -> [Operator; 2] {
    let align_rule = |call: &Call<'_>| {
        call.require_integer(2)?;
        let size = |name| Ok::<_, crate::Error>(call.int(name)?.unwrap_or(1));
        rule(call, 4, &[size("output_height")?, size("output_width")?])
    };
    let max_rule = |call: &Call<'_>| rule(call, 5, call.ints("pooled_shape")?.unwrap_or_default());
    [
        Operator::define(schemas::ROI_ALIGN, align_rule, align).with(Traits::RESAMPLES).with_cost(operations),
        Operator::define(schemas::MAX_ROI_POOL, max_rule, max).with(Traits::RESAMPLES).with_cost(operations),
    ]
}

mod schemas {
    pub const ROI_ALIGN: &str = "RoiAlign 10 16 22; (X: T1, rois: T1, batch_indices: i64) -> (Y: T1);
        <mode = 'avg' | 'max', output_height = 1, output_width = 1, sampling_ratio = 0, spatial_scale = 1.0>;
        16.. <coordinate_transformation_mode = 'half_pixel' | 'output_half_pixel'>;
        T1: floats; 22.. T1: bf16";
    pub const MAX_ROI_POOL: &str = "MaxRoiPool 1 22; (X: T, rois: T) -> (Y: T);
        <pooled_shape: ints, spatial_scale = 1.0>;
        T: floats; 22.. T: bf16";
}

/// The samples of each result, and at worst the whole image for each region, which has about four numbers.
fn operations(sizes: &cost::Sizes<'_>) -> f64 {
    let image = cost::size(sizes.first().get(1..).unwrap_or_default());
    sizes.written * sizes.count("sampling_ratio").powi(2) + image * sizes.largest_other() / 4.
}

/// Each region is `numbers` numbers.
fn rule(call: &Call<'_>, numbers: i64, pooled: &[i64]) -> Result<Facts> {
    let &[height @ (1..), width @ (1..)] = pooled else {
        return Err(invalid!("it cannot pool to the shape {pooled:?}"));
    };
    let x = call.dims(0)?;
    let regions = call.dims(1)?.first().unwrap_or(&Dim::Unknown);
    ensure!(x.len() == 4 && !x[2..].contains(&Dim::Known(0)), "its input of shape {x:?} is no batch of images");
    call.expect_dims(1, [regions, &Dim::Known(numbers)])?;
    call.expect_dims(2, [regions])?;
    one(Fact::tensor(call.common_dtype(0..2)?, [regions.clone(), x[1].clone(), height.into(), width.into()]))
}

/// The planes of the image that a region names.
fn planes<'a, T>(x: &'a [T], shape: &[usize], image: i64) -> Result<std::slice::Chunks<'a, T>> {
    ensure!((0..shape[0] as i64).contains(&image), "image {image} is out of range for a batch of {}", shape[0]);
    let plane = shape[2] * shape[3];
    Ok(x[image as usize * shape[1] * plane..].chunks(plane))
}

#[derive(Clone, Copy)]
struct Align {
    scale: f32,
    half_pixel: bool,
    /// Samples along each side of a bin, or zero for about one a pixel.
    ratio: i64,
    max: bool,
}

fn align(call: &Call<'_>) -> Result<Kernel> {
    let usual = if call.version < 16 { "output_half_pixel" } else { "half_pixel" };
    let half_pixel = match call.string("coordinate_transformation_mode")?.unwrap_or(usual) {
        "half_pixel" => true,
        "output_half_pixel" => false,
        other => return Err(invalid!("it has the unknown coordinate_transformation_mode {other:?}")),
    };
    let max = match call.string("mode")?.unwrap_or("avg") {
        "avg" => false,
        "max" => true,
        other => return Err(invalid!("its mode must be avg or max, not {other:?}")),
    };
    let scale = call.float("spatial_scale")?.unwrap_or(1.0);
    let ratio = call.int("sampling_ratio")?.unwrap_or(0);
    let align = Align { scale, half_pixel, ratio, max };
    Kernel::dense(
        move |inputs, outputs, threads| with_real!(outputs[0].dtype, T => align.run::<T>(inputs, &mut outputs[0], threads)),
    )
}

impl Align {
    fn run<T: Real>(self, inputs: Inputs<'_>, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
        let shape = inputs.get(0)?.shape;
        let x = read::<T>(inputs.get(0)?)?;
        let corners = read::<T>(inputs.get(1)?)?;
        let images = read::<i64>(inputs.get(2)?)?;
        let bins = [out.shape[2], out.shape[3]];
        let x = &x[..];
        let corners = &corners[..];
        let images = &images[..];
        let len = shape[1] * bins[0] * bins[1];
        write::<T>(out, |out| {
            threads.rows(out, len, 16 * len, |first, out| {
                for (region, out) in (first..).zip(out.chunks_exact_mut(len)) {
                    let planes = planes(x, shape, images[region])?;
                    let Some(taps) = vectorized!(T, self.locate(&corners[4 * region..], &shape[2..], bins))? else {
                        out.fill(T::ZERO);
                        continue;
                    };
                    for (out, plane) in out.chunks_exact_mut(bins[0] * bins[1]).zip(planes) {
                        // As ONNX defines it, the maximum is over the weighted corners and not over the samples.
                        match self.max {
                            true => blend(&taps, plane, out, T::LOWEST, |a, b| if b > a { b } else { a }),
                            false => blend(&taps, plane, out, T::ZERO, T::plus),
                        }
                    }
                }
                Ok(())
            })
        })
    }

    /// The taps of each bin, unless the region has no samples.
    #[inline(always)]
    fn locate<T: Real>(self, corners: &[T], image: &[usize], bins: [usize; 2]) -> Result<Option<Taps<T>>> {
        let number = |value: f64| T::from_f64(value);
        let [rows, columns] = [0, 1].map(|axis| {
            let shift = number(if self.half_pixel { 0.5 } else { 0.0 });
            let [start, end] = [1 - axis, 3 - axis].map(|at| corners[at] * number(self.scale.into()) - shift);
            let bin =
                if self.half_pixel { end - start } else { (end - start).larger(T::ONE) } / number(bins[axis] as f64);
            (start, bin, if self.ratio > 0 { self.ratio as f64 } else { bin.to_f64().ceil().max(0.0) })
        });
        let samples = rows.2 * columns.2;
        if rows.2 == 0.0 || columns.2 == 0.0 {
            return Ok(None);
        }
        let fits = samples * (bins[0] * bins[1]) as f64 <= MAX_SAMPLES;
        ensure!(fits, "a region needs over {MAX_SAMPLES} samples");
        let mut taps = Taps::new(bins[0] * bins[1] * samples as usize, 4)?;
        let mut point = 0;
        let scale = number(if self.max { 1.0 } else { 1.0 / samples });
        for bin in (0..bins[0]).flat_map(|row| (0..bins[1]).map(move |column| [row, column])) {
            for sample in (0..rows.2 as usize).flat_map(|row| (0..columns.2 as usize).map(move |column| [row, column]))
            {
                taps.set(
                    point,
                    image,
                    scale,
                    #[inline(always)]
                    |axis| {
                        let (start, size, count) = [rows, columns][axis];
                        let side = image[axis] as f64;
                        let within = number(sample[axis] as f64 + 0.5) * size / number(count);
                        let position = (start + number(bin[axis] as f64) * size + within).to_f64();
                        // Up to a pixel outside the image, its edge is read.
                        linear(if (-1.0..=side).contains(&position) { position.clamp(0.0, side - 1.0) } else { -2.0 })
                    },
                );
                point += 1;
            }
        }
        taps.each *= samples as usize;
        Ok(Some(taps))
    }
}

fn max(call: &Call<'_>) -> Result<Kernel> {
    let scale = call.float("spatial_scale")?.unwrap_or(1.0);
    Kernel::dense(move |inputs, outputs, threads| {
        let shape = inputs.get(0)?.shape;
        let regions = &read::<f32>(inputs.get(1)?)?[..];
        let bins = [outputs[0].shape[2], outputs[0].shape[3]];
        let len = shape[1] * bins[0] * bins[1];
        with_real!(outputs[0].dtype, T => write::<T>(&mut outputs[0], |out| {
            let x = &read::<T>(inputs.get(0)?)?[..];
            threads.rows(out, len, 16 * len, |first, out| {
                for (region, out) in regions[5 * first..].chunks(5).zip(out.chunks_exact_mut(len)) {
                    let mut spans = crate::framework::memory::scratch::<[usize; 2]>(&[bins[0] + bins[1]])?;
                    let (rows, columns) = spans.split_at_mut(bins[0]);
                    cut(region[2] * scale..region[4] * scale, shape[2], rows);
                    cut(region[1] * scale..region[3] * scale, shape[3], columns);
                    for (out, plane) in out.chunks_exact_mut(bins[0] * bins[1]).zip(planes(x, shape, region[0] as i64)?) {
                        largest(plane, shape[3], rows, columns, out);
                    }
                }
                Ok(())
            })
        }))
    })
}

/// Splits one side of a region, whose last pixel belongs to it, into spans of whole pixels within the image.
fn cut(side: Range<f32>, size: usize, spans: &mut [[usize; 2]]) {
    let start = side.start.round();
    let bin = (side.end.round() - start + 1.0).max(1.0) / spans.len() as f32;
    for (index, span) in spans.iter_mut().enumerate() {
        *span =
            [(index as f32 * bin).floor(), ((index + 1) as f32 * bin).ceil()].map(|at| size.min((at + start) as usize));
    }
}

/// An empty bin is zero.
fn largest<T: Number>(plane: &[T], width: usize, rows: &[[usize; 2]], columns: &[[usize; 2]], out: &mut [T]) {
    for (out, &[top, bottom]) in out.chunks_exact_mut(columns.len()).zip(rows) {
        for (out, &[left, right]) in out.iter_mut().zip(columns) {
            let values = (top..bottom).flat_map(|row| &plane[row * width..][left..right]);
            let larger = |a: T, &b: &T| if b > a { b } else { a };
            *out = if top < bottom && left < right { values.fold(T::LOWEST, larger) } else { T::ZERO };
        }
    }
}

#[test]
fn cases() {
    crate::cases::check(
        "
        16 RoiAlign<output_width=2>: f32[1,1,2,2]{1,2,3,4}; f32[1,4]{0,0,2,2}; i64[1]{0} -> f32[1,1,1,2]{2,3}
        16 RoiAlign: f32[1,1,2,2]{1}; f32[1,4]{0,0,2,2}; i64[1]{1} -> error: image 1 is out of range
        16 RoiAlign: f32[1,1,2,2]{1}; f32[1,4]{0,0,1e9,1e9}; i64[1]{0} -> error: samples
        22 MaxRoiPool<pooled_shape=[1, 2]>: f32[1,1,2,2]{1,5,3,4}; f32[1,5]{0,0,0,1,1} -> f32[1,1,1,2]{3,5}
        22 MaxRoiPool<pooled_shape=[0, 1]>: f32[1,1,2,2]{1}; f32[1,5]{0} -> error: cannot pool
        ",
    );
}
