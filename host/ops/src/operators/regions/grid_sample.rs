//! `GridSample`, of any spatial rank.

use tensorcell_ir::{DType, Dim, Fact, Facts};

use super::{Tap, Taps, blend, linear};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::registry::ambiguity::reads_non_finite;
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{read, write};
use crate::kernels::number::{FLOATS, Real};
use crate::kernels::simd::vectorized;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, Traits, cost};

pub(super) fn operator() -> Operator {
    Operator::define(schemas::GRID_SAMPLE, rule, kernel)
        .with(Traits::RESAMPLES)
        .with_cost(cost::linear)
        .ambiguous_values(reads_non_finite)
}

mod schemas {
    pub const GRID_SAMPLE: &str = "GridSample 16 20 22; (X: T1, grid: T2) -> (Y: T1);
        <align_corners = 0, padding_mode = 'zeros' | 'border' | 'reflection'>;
        ..20 <mode = 'bilinear' | 'nearest' | 'bicubic'>; 20.. <mode = 'linear' | 'nearest' | 'cubic'>;
        T1: basic; T2: floats; 22.. T1 T2: bf16";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    match (call.dims(0)?, call.dims(1)?) {
        ([batch, channels, image @ ..], [grids, points @ .., rank])
            if !batch.differs(grids) && points.len() == image.len() && !rank.differs(&image.len().into()) =>
        {
            ensure!(!image.is_empty() && !image.contains(&Dim::Known(0)), "its image has no elements to sample");
            one(Fact::tensor(call.dtype(0), [batch, channels].into_iter().chain(points).cloned()))
        }
        (x, grid) => Err(invalid!("a grid of shape {grid:?} does not fit an input of shape {x:?}")),
    }
}

#[derive(Clone, Copy)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

#[derive(Clone, Copy)]
struct Sampler {
    /// How many taps each axis has: one for nearest, two for linear and four for cubic interpolation.
    taps: usize,
    padding: Padding,
    align_corners: bool,
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    call.require(1, FLOATS)?;
    let taps = match call.string("mode")?.unwrap_or("linear") {
        "nearest" => 1,
        "linear" | "bilinear" => 2,
        "cubic" | "bicubic" => 4,
        other => return Err(invalid!("its mode must be nearest, linear or cubic, not {other:?}")),
    };
    let padding = match call.string("padding_mode")?.unwrap_or("zeros") {
        "zeros" => Padding::Zeros,
        "border" => Padding::Border,
        "reflection" => Padding::Reflection,
        other => return Err(invalid!("its padding_mode must be zeros, border or reflection, not {other:?}")),
    };
    let sampler = Sampler { taps, padding, align_corners: call.flag("align_corners", false)? };
    Kernel::dense(move |inputs, outputs, threads| match (outputs[0].dtype, inputs.get(1)?.dtype) {
        (DType::F32 | DType::F16 | DType::BF16, DType::F32 | DType::F16 | DType::BF16) => {
            sampler.run::<f32>(inputs, &mut outputs[0], threads)
        }
        _ => sampler.run::<f64>(inputs, &mut outputs[0], threads),
    })
}

/// The four taps of a cubic convolution around a position.
#[inline(always)]
fn cubic(position: f64) -> [Tap; 4] {
    const A: f64 = -0.75;
    let [(low, rest), (high, part)] = linear(position);
    let near = |gap: f64| ((A + 2.0) * gap - (A + 3.0)) * gap * gap + 1.0;
    let far = |gap: f64| ((A * gap - 5.0 * A) * gap + 8.0 * A) * gap - 4.0 * A;
    let before = low.saturating_sub(1);
    let after = high.saturating_add(1);
    [(before, far(part + 1.0)), (low, near(part)), (high, near(rest)), (after, far(rest + 1.0))]
}

impl Sampler {
    /// Moves taps that lie outside an axis to where the padding takes its values from.
    #[inline(always)]
    fn padded<const N: usize>(self, mut taps: [Tap; N], size: usize) -> [Tap; N] {
        let last = size as i64 - 1;
        for (index, _) in &mut taps {
            match self.padding {
                Padding::Border => *index = (*index).max(0).min(last),
                Padding::Reflection if !(0..=last).contains(index) => {
                    let edge = i64::from(!self.align_corners);
                    let period = (2 * (last + edge)).max(1);
                    let phase = index.rem_euclid(period);
                    *index = if phase <= last { phase } else { period - edge - phase };
                }
                _ => {}
            }
        }
        taps
    }

    fn run<T: Real>(self, inputs: Inputs<'_>, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
        let shape = inputs.get(0)?.shape;
        let x = &read::<T>(inputs.get(0)?)?[..];
        let grid = &read::<T>(inputs.get(1)?)?[..];
        let channels = shape[1];
        let image = &shape[2..];
        let points = out.shape[2..].iter().product::<usize>();
        let rank = image.len();
        let plane = image.iter().product::<usize>();
        let each = self.taps.saturating_pow(rank as u32);
        ensure!(each <= 1 << 16, "it cannot interpolate along {rank} axes");
        // The taps of a block of points stay in the L1 cache while all channels are sampled.
        let block = (2048 / each).clamp(1, points);
        let blocks = points.div_ceil(block);
        write::<T>(out, |out| {
            let out = SharedSlice::new(out);
            threads.ranges(shape[0] * blocks, block * each * (channels + 4), |tasks| {
                let mut taps = Taps::<T>::new(block, each)?;
                for (sample, first) in tasks.map(|task| (task / blocks, task % blocks * block)) {
                    let count = block.min(points - first);
                    let grid = &grid[(sample * points + first) * rank..][..count * rank];
                    vectorized!(T, self.locate(grid, image, &mut taps));
                    for channel in sample * channels..(sample + 1) * channels {
                        // SAFETY: each task has its own points of one sample.
                        let out = unsafe { out.part(channel * points + first..channel * points + first + count) };
                        blend(&taps, &x[channel * plane..][..plane], out, T::ZERO, T::plus);
                    }
                }
                Ok(())
            })
        })
    }

    #[inline(always)]
    fn locate<T: Real>(self, grid: &[T], image: &[usize], taps: &mut Taps<T>) {
        for (point, coordinates) in grid.chunks_exact(image.len()).enumerate() {
            macro_rules! set {
                (|$position:ident| $taps:expr) => {
                    taps.set(
                        point,
                        image,
                        T::ONE,
                        #[inline(always)]
                        |axis| {
                            let $position = self.position(coordinates[image.len() - 1 - axis], image[axis]);
                            self.padded($taps, image[axis])
                        },
                    )
                };
            }
            match self.taps {
                1 => set!(|position| [(position.round_ties_even() as i64, 1.0)]),
                2 => set!(|position| linear(position)),
                _ => set!(|position| cubic(position)),
            }
        }
    }

    /// In the grid's own precision, so that ties fall as they do elsewhere.
    #[inline(always)]
    fn position<T: Real>(self, coordinate: T, size: usize) -> f64 {
        let size = T::from_f64(size as i64 as f64);
        let half = T::from_f64(0.5);
        let shifted = coordinate + T::ONE;
        (if self.align_corners { shifted * half * (size - T::ONE) } else { (shifted * size - T::ONE) * half }).to_f64()
    }
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        20 GridSample: f32[1,1,2,2]{1,2,3,4}; f32[1,1,3,2]{0,0,1,-0.5,inf,0} -> f32[1,1,1,3]{2.5,1,0}
        20 GridSample<padding_mode="border", align_corners=1>: f64[1,1,3]{1,2,4}; f64[1,2,1]{0.5,-9} -> f64[1,1,2]{3,1}
        20 GridSample<padding_mode="reflection", mode="nearest">: i32[1,1,2]{5,7}; f32[1,2,1]{1.5,2.5} -> i32[1,1,2]{7,5}
        20 GridSample: f32[1,1,2,2]{1}; f32[1,1,1,3]{0} -> error: does not fit
        "#,
    );
}
