//! Resampling along one axis: where each result lies in the input, and which neighbours it is made of.

use crate::framework::error::invalid;
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::number::Real;
use crate::kernels::simd::{map_into, vectorized};
use crate::operators::movement::take_rows;
use crate::{Call, Result, Threads};

/// An axis that goes from one size to another.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub number: usize,
    pub from: usize,
    pub to: usize,
    pub scale: f32,
    /// The part that is cropped to, in fractions of the axis.
    pub roi: [f32; 2],
}

/// For each position in the result, where `count` of its neighbours start in the input, and their weights.
pub(super) struct Taps<T> {
    pub count: usize,
    pub rows: Scratch<usize>,
    pub weights: Scratch<T>,
}

#[derive(Clone, Copy, PartialEq)]
enum Alignment {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TfHalfPixel,
    Corners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy)]
enum Filter {
    /// Rounds a coordinate, given the scale.
    Nearest(fn(f32, f32) -> f32),
    Linear,
    Cubic(f64),
}

#[derive(Clone, Copy)]
pub(super) struct Sampling {
    alignment: Alignment,
    filter: Filter,
    antialias: bool,
    exclude_outside: bool,
}

/// Whether a coordinate is half-way between two elements. As in onnxruntime, it may be off by a rounding error.
fn is_tie(x: f32) -> bool {
    (x - x.floor() - 0.5).abs() < 1e-6
}

impl Sampling {
    /// `early` is for `Upsample` and the `Resize` of opset 10, which had no attributes to choose with.
    pub fn of(call: &Call<'_>, early: bool) -> Result<Self> {
        let alignment = match call.string("coordinate_transformation_mode")?.unwrap_or("half_pixel") {
            _ if early => Alignment::Asymmetric,
            "half_pixel" => Alignment::HalfPixel,
            "half_pixel_symmetric" => Alignment::HalfPixelSymmetric,
            "pytorch_half_pixel" => Alignment::PytorchHalfPixel,
            "tf_half_pixel_for_nn" => Alignment::TfHalfPixel,
            "align_corners" => Alignment::Corners,
            "asymmetric" => Alignment::Asymmetric,
            "tf_crop_and_resize" => Alignment::Crop,
            other => return Err(invalid!("there is no coordinate_transformation_mode {other:?}")),
        };
        let filter = match call.string("mode")?.unwrap_or("nearest") {
            "nearest" => Filter::Nearest(match call.string("nearest_mode")?.unwrap_or("round_prefer_floor") {
                _ if early => |x, scale| if scale < 1.0 { x.ceil() } else { x.floor() },
                "round_prefer_floor" => |x, _| if is_tie(x) { x.floor() } else { x.round() },
                "round_prefer_ceil" => |x, _| if is_tie(x) { x.ceil() } else { x.round() },
                "floor" => |x, _| x.floor(),
                "ceil" => |x, _| x.ceil(),
                other => return Err(invalid!("there is no nearest_mode {other:?}")),
            }),
            "linear" | "bilinear" => Filter::Linear,
            "cubic" => Filter::Cubic(call.float("cubic_coeff_a")?.unwrap_or(-0.75).into()),
            other => return Err(invalid!("its mode must be nearest, linear or cubic, not {other:?}")),
        };
        let antialias = call.flag("antialias", false)?;
        let exclude_outside = call.flag("exclude_outside", false)?;
        Ok(Self { alignment, filter, antialias, exclude_outside })
    }

    pub fn is_nearest(self) -> bool {
        matches!(self.filter, Filter::Nearest(_))
    }

    /// Whether a result is made of just the two neighbours on each axis.
    pub fn is_plain_linear(self) -> bool {
        matches!(self.filter, Filter::Linear) && !self.antialias
    }

    pub fn antialiases(self) -> bool {
        self.antialias && !self.is_nearest()
    }

    pub fn crops(self) -> bool {
        self.alignment == Alignment::Crop
    }

    /// The coordinate in the input of a position in the result. Single precision settles ties as exporters do.
    pub fn source(self, Axis { from, to, scale, roi: [start, end], .. }: Axis, place: usize) -> f32 {
        let x = place as f32;
        let from = from as f32;
        let to = to as f32;
        match self.alignment {
            Alignment::PytorchHalfPixel | Alignment::Corners if to == 1.0 => 0.0,
            Alignment::HalfPixel | Alignment::PytorchHalfPixel => (x + 0.5) / scale - 0.5,
            Alignment::HalfPixelSymmetric => {
                let offset = from / 2.0 * (1.0 - to / (scale * from));
                (f64::from(offset) + (f64::from(x) + 0.5) / f64::from(scale) - 0.5) as f32
            }
            Alignment::TfHalfPixel => (x + 0.5) / scale,
            Alignment::Corners => x * (from - 1.0) / (to - 1.0),
            Alignment::Asymmetric => x / scale,
            Alignment::Crop if to == 1.0 => 0.5 * (start + end) * (from - 1.0),
            Alignment::Crop => start * (from - 1.0) + x * (end - start) * (from - 1.0) / (to - 1.0),
        }
    }

    /// Copies the nearest row of `len` bytes for each position.
    pub fn pick(self, axis: Axis, x: &[u8], len: usize, out: &mut [u8], threads: &dyn Threads) -> Result<()> {
        let mut rows = scratch::<usize>(&[axis.to])?;
        for (place, row) in rows.iter_mut().enumerate() {
            let source = self.source(axis, place);
            let nearest = if let Filter::Nearest(round) = self.filter { round(source, axis.scale) } else { source };
            *row = (nearest as usize).min(axis.from - 1);
        }
        take_rows(x, axis.from, len, &rows, out, threads)
    }

    fn weight(self, distance: f64) -> f64 {
        match (self.filter, distance.abs()) {
            (Filter::Cubic(a), d @ ..=1.0) => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            (Filter::Cubic(a), d @ ..2.0) => a * (((d - 5.0) * d + 8.0) * d - 4.0),
            (_, d) => (1.0 - d).max(0.0),
        }
    }

    /// The neighbours of each position along an axis whose rows have `inner` elements.
    pub fn taps<T: Real>(self, axis: Axis, inner: usize) -> Result<Taps<T>> {
        let squeeze = if self.antialias { f64::from(axis.scale).min(1.0) } else { 1.0 };
        let reach = (if matches!(self.filter, Filter::Cubic(_)) { 2.0 } else { 1.0 } / squeeze).ceil() as usize;
        let taps = reach.saturating_mul(2);
        let mut rows = scratch::<usize>(&[axis.to, taps])?;
        let mut weights = scratch::<T>(&[axis.to, taps])?;
        for (place, (rows, weights)) in rows.chunks_exact_mut(taps).zip(weights.chunks_exact_mut(taps)).enumerate() {
            let source = f64::from(self.source(axis, place));
            let mut total = T::ZERO;
            for (tap, (row, weight)) in rows.iter_mut().zip(weights.iter_mut()).enumerate() {
                let neighbour = source.floor() + 1.0 + tap as f64 - reach as f64;
                let excluded = self.exclude_outside && !(0.0..axis.from as f64).contains(&neighbour);
                *row = (neighbour as usize).min(axis.from - 1) * inner;
                *weight = T::from_f64(if excluded { 0.0 } else { self.weight((neighbour - source) * squeeze) });
                total = total + *weight;
            }
            weights.iter_mut().for_each(|weight| *weight = *weight / total);
        }
        Ok(Taps { count: taps, rows, weights })
    }

    /// Makes each row of `inner` elements a weighted sum of its neighbours.
    pub fn blend<T: Real>(self, axis: Axis, x: &[T], inner: usize, out: &mut [T], threads: &dyn Threads) -> Result<()> {
        let Taps { count: taps, rows, weights } = self.taps::<T>(axis, inner)?;
        let rows = &rows[..];
        let weights = &weights[..];
        let block = axis.from * inner;
        if inner == 1 {
            return threads.rows(out, axis.to, 2 * axis.to * taps, |first, out| {
                for (x, out) in x[first * block..].chunks_exact(block).zip(out.chunks_exact_mut(axis.to)) {
                    // A fixed number of taps unrolls the sum.
                    if taps == 2 {
                        blend_line(x, rows, weights, 2, out)
                    } else {
                        blend_line(x, rows, weights, taps, out)
                    }
                }
                Ok(())
            });
        }
        threads.rows(out, inner, inner * taps, |first, out| {
            vectorized!(T, {
                for (number, out) in (first..).zip(out.chunks_exact_mut(inner)) {
                    let x = &x[number / axis.to * block..];
                    let at = number % axis.to * taps;
                    let first_weight = weights[at];
                    map_into(&x[rows[at]..], out, |x| x * first_weight);
                    for (&row, &weight) in rows[at + 1..at + taps].iter().zip(&weights[at + 1..]) {
                        out.iter_mut().zip(&x[row..]).for_each(|(out, &x)| *out = *out + x * weight);
                    }
                }
            });
            Ok(())
        })
    }
}

#[inline(always)]
fn blend_line<T: Real>(x: &[T], places: &[usize], weights: &[T], taps: usize, out: &mut [T]) {
    for ((out, places), weights) in out.iter_mut().zip(places.chunks_exact(taps)).zip(weights.chunks_exact(taps)) {
        *out = places.iter().zip(weights).fold(T::ZERO, |sum, (&place, &weight)| sum + x[place] * weight);
    }
}
