//! Operators that are based on im2col: `Col2Im`, `DeformConv`, and convolutions in float64.

use bytemuck::{cast_slice, cast_slice_mut};
use tensorcell_ir::{DType, Dim, Fact, Facts, Shape};

use super::columns::Runs;
use super::window::{Axis, Window};
use super::{Layout, groups};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::check_sizes;
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, Real, with_number, with_real};
use crate::kernels::simd::vectorized;
use crate::operators::einsum::Sizes;
use crate::operators::movement::transpose;
use crate::operators::regions::{Taps, blend, linear};
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, Traits, View, cost};

pub(super) fn operators() -> [Operator; 2] {
    [
        Operator::define(schemas::COL2IM, fold_rule, fold_kernel).with_cost(cost::linear),
        Operator::define(schemas::DEFORM_CONV, deformed_rule, deformed)
            .with(Traits::CONTRACTION)
            .with_cost(cost::convolution),
    ]
}

mod schemas {
    pub const COL2IM: &str = "Col2Im 18; (input: T, image_shape: i64, block_shape: i64) -> (output: T);
        <dilations?: ints, pads?: ints, strides?: ints>;
        T: basic bf16";
    pub const DEFORM_CONV: &str = "DeformConv 19 22; (X: T, W: T, offset: T, B?: T, mask?: T) -> (Y: T);
        <dilations?: ints, group = 1, kernel_shape?: ints, offset_group = 1, pads?: ints, strides?: ints>;
        T: floats; 22.. T: bf16";
}

fn fold_rule(call: &Call<'_>) -> Result<Facts> {
    let image = call.list(1)?.required("image_shape")?;
    let block = call.list(2)?.required("block_shape")?;
    let [batch, rows, columns] = call.dims(0)? else { return Err(invalid!("its input must have three axes")) };
    ensure!(!image.is_empty(), "its image_shape is empty");
    check_sizes(&image)?;
    let positions = Window::of(call)?.output_dims(&image, &block)?;
    let taps = Dim::product(&block);
    let channels = rows.div_exact(&taps).unwrap_or(Dim::Unknown);
    let exact = positions.iter().chain(&block).chain([rows, columns]).all(|size| size.known().is_some());
    let count = Dim::product(&positions);
    let fits = if exact { count.same(columns) && channels.known().is_some() } else { !count.differs(columns) };
    ensure!(fits, "its input, {}, is not blocks of {block:?} from an image of {image:?}", call.input(0).ty);
    one(Fact::tensor(call.dtype(0), [batch.clone(), channels].into_iter().chain(image)))
}

fn fold_kernel(call: &Call<'_>) -> Result<Kernel> {
    let window = Window::of(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let block: Shape = read::<i64>(inputs.get(2)?)?.iter().map(|&size| size as usize).collect();
        let axes = window.axes(&outputs[0].shape[2..], &block);
        with_number!(outputs[0].dtype, T => {
            write::<T>(&mut outputs[0], |out| fold(&read(inputs.get(0)?)?, &axes, out, threads))
        })
    })
}

/// Adds up `[planes, taps, positions]` into the planes that those were read from.
fn fold<T: Number>(columns: &[T], axes: &[Axis], out: &mut [T], threads: &dyn Threads) -> Result<()> {
    let runs = Runs::new(axes);
    let [size, positions, taps] = runs.sizes();
    threads.rows(out, size, positions * taps, |first, out| {
        out.fill(T::ZERO);
        for (number, plane) in (first..).zip(out.chunks_exact_mut(size)) {
            runs.visit(|run| {
                let terms = &columns[(number * taps + run.tap) * positions + run.position..][..run.len];
                let add = |(sum, &term): (&mut T, &T)| *sum = sum.plus(term);
                match run.step {
                    1 => plane[run.source..].iter_mut().zip(terms).for_each(add),
                    step => plane[run.source..].iter_mut().step_by(step).zip(terms).for_each(add),
                }
            });
        }
        Ok(())
    })
}

fn add_bias<T: Real>(bias: Option<View<'_>>, plane: usize, out: &mut [T]) -> Result<()> {
    if let Some(bias) = bias.map(read::<T>).transpose()? {
        for (out, &bias) in out.chunks_exact_mut(plane).zip(bias.iter().cycle()) {
            out.iter_mut().for_each(|out| *out = *out + bias);
        }
    }
    Ok(())
}

/// Multiplies the weights in input 1 by the `[channels, taps, positions]` that `unfold` gives for each sample.
fn convolve<T: Real>(
    (inputs, bias): (Inputs<'_>, usize),
    out: &mut Output<'_>,
    groups: usize,
    threads: &dyn Threads,
    unfold: impl Fn(usize, &mut [T]) -> Result<()>,
) -> Result<()> {
    let shape = inputs.get(1)?.shape;
    let w = read::<T>(inputs.get(1)?)?;
    let positions = out.shape[2..].iter().product();
    let sizes = Sizes { rows: shape[0] / groups, depth: w.len() / shape[0], columns: positions, transposed: false };
    write::<T>(out, |out| {
        let mut columns = scratch::<T>(&[groups, sizes.depth, positions])?;
        for (sample, out) in out.chunks_exact_mut(shape[0] * positions).enumerate() {
            unfold(sample, &mut columns)?;
            sizes.multiply(T::DTYPE, cast_slice(&w), cast_slice(&columns), cast_slice_mut(out), threads)?;
        }
        add_bias(inputs.optional(bias), positions, out)
    })
}

/// `Conv` in float64.
pub(super) fn convolution(call: &Call<'_>) -> Result<Kernel> {
    let window = Window::of(call)?;
    let groups = groups(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let shape = inputs.get(0)?.shape;
        let x = inputs.get(0)?.values::<f64>()?;
        let axes = window.axes(&shape[2..], &inputs.get(1)?.shape[2..]);
        let runs = Runs::new(&axes);
        let [size, positions, taps] = runs.sizes();
        convolve((inputs, 2), &mut outputs[0], groups, threads, |sample, columns| {
            threads.rows(columns, taps * positions, taps * positions, |first, columns| {
                columns.fill(0.0);
                for (number, out) in (sample * shape[1] + first..).zip(columns.chunks_exact_mut(taps * positions)) {
                    runs.visit(|run| {
                        let targets = run.positions(&mut out[run.tap * positions..]).iter_mut();
                        targets.zip(run.sources(&x[number * size..])).for_each(|(to, &from)| *to = from);
                    });
                }
                Ok(())
            })
        })
    })
}

/// `ConvTranspose` in float64.
pub(super) fn transposed(call: &Call<'_>) -> Result<Kernel> {
    let window = Window::of(call)?;
    let groups = groups(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let w = inputs.get(1)?;
        let shape = outputs[0].shape;
        let axes = window.transposed_axes(&x.shape[2..], &w.shape[2..], &shape[2..]);
        let rows = w.shape[1..].iter().product();
        let depth = w.shape[0] / groups;
        let positions = x.shape[2..].iter().product();
        let mut turned = scratch::<f64>(w.shape)?;
        let mut columns = scratch::<f64>(&[groups, rows, positions])?;
        transpose(View { shape: &[groups, depth, rows], ..w }, &[0, 2, 1], cast_slice_mut(&mut turned), threads)?;
        let sizes = Sizes { rows, depth, columns: positions, transposed: false };
        let out = outputs[0].values::<f64>()?;
        for (sample, out) in out.chunks_exact_mut(shape[1..].iter().product()).enumerate() {
            if positions > 0 {
                let x = cast_slice(&x.values::<f64>()?[sample * w.shape[0] * positions..]);
                sizes.multiply(DType::F64, cast_slice(&turned), x, cast_slice_mut(&mut columns), threads)?;
            }
            fold(&columns, &axes, out, threads)?;
        }
        add_bias(inputs.optional(2), shape[2..].iter().product(), out)
    })
}

fn offset_groups(call: &Call<'_>) -> Result<i64> {
    Some(call.int("offset_group")?.unwrap_or(1))
        .filter(|&count| count > 0)
        .ok_or(invalid!("its offset_group is not positive"))
}

fn deformed_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype(0..5)?;
    let x = Layout::First.input(call)?;
    let w = call.dims(1)?;
    let spatial = super::convolution::result_dims(call, Layout::First, call.dims(1)?)?;
    let groups = offset_groups(call)?;
    let divides = x.channels.known().is_none_or(|channels| channels % groups == 0);
    ensure!(divides, "{} channels do not make {groups} equal offset groups", x.channels);
    ensure!(spatial.len() <= 8, "it cannot interpolate along {} axes", spatial.len());
    let taps = &Dim::product(&w[2..]) * groups;
    call.expect_dims(2, [x.batch, &(&taps * spatial.len() as i64)].into_iter().chain(&spatial))?;
    call.expect_dims(3, [&w[0]])?;
    call.expect_dims(4, [x.batch, &taps].into_iter().chain(&spatial))?;
    one(Fact::tensor(dtype, Layout::First.dims(x.batch, &w[0], spatial)))
}

fn deformed(call: &Call<'_>) -> Result<Kernel> {
    let window = Window::of(call)?;
    let groups = groups(call)?;
    let offset_groups = offset_groups(call)? as usize;
    Kernel::dense(move |inputs, outputs, threads| {
        let shape = inputs.get(0)?.shape;
        let axes = window.axes(&shape[2..], &inputs.get(1)?.shape[2..]);
        with_real!(outputs[0].dtype, T => {
            let x = read::<T>(inputs.get(0)?)?;
            let offsets = read::<T>(inputs.get(2)?)?;
            let mask = inputs.optional(4).map(read::<T>).transpose()?;
            let deformed = Deformed { x: &x, shape, offsets: &offsets, mask: mask.as_deref(), axes: &axes, offset_groups };
            convolve((inputs, 3), &mut outputs[0], groups, threads, |sample, out| deformed.unfold(sample, out, threads))
        })
    })
}

struct Deformed<'a, T> {
    x: &'a [T],
    shape: &'a [usize],
    offsets: &'a [T],
    mask: Option<&'a [T]>,
    axes: &'a [Axis],
    offset_groups: usize,
}

impl<T: Real> Deformed<'_, T> {
    fn unfold(&self, sample: usize, out: &mut [T], threads: &dyn Threads) -> Result<()> {
        let [size, positions, taps] = Runs::new(self.axes).sizes();
        let channels = self.shape[1] / self.offset_groups;
        let out = crate::framework::threads::SharedSlice::new(out);
        threads.ranges(self.offset_groups * taps, 4 * positions * (channels + 4), |tasks| {
            let mut points = Taps::new(positions, 1 << self.axes.len())?;
            for task in tasks {
                vectorized!(T, self.locate(sample * self.offset_groups * taps + task, positions, &mut points));
                for channel in (task / taps * channels..).take(channels) {
                    let start = (channel * taps + task % taps) * positions;
                    // SAFETY: each task has one tap of its own channels.
                    let out = unsafe { out.part(start..start + positions) };
                    blend(&points, &self.x[(sample * self.shape[1] + channel) * size..][..size], out, T::ZERO, T::plus);
                }
            }
            Ok(())
        })
    }

    /// Where one tap reads at each position. `row` counts taps through groups and samples.
    #[inline(always)]
    fn locate(&self, row: usize, positions: usize, points: &mut Taps<T>) {
        let mut tap = Shape::new();
        let mut at = Shape::from_elem(0, self.axes.len());
        let mut rest = row;
        for axis in self.axes.iter().rev() {
            tap.insert(0, rest % axis.kernel);
            rest /= axis.kernel;
        }
        let tap = &tap[..];
        let at = &mut at[..];
        for position in 0..positions {
            let scale = self.mask.map_or(T::ONE, |mask| mask[row * positions + position]);
            points.set(
                position,
                &self.shape[2..],
                scale,
                #[inline(always)]
                |index| {
                    let axis = self.axes[index];
                    let offset = self.offsets[(row * tap.len() + index) * positions + position];
                    let regular = (at[index] * axis.stride + tap[index] * axis.dilation) as i64 - axis.before as i64;
                    linear(regular as f64 + offset.to_f64())
                },
            );
            for (at, axis) in at.iter_mut().zip(self.axes).rev() {
                *at += 1;
                if *at < axis.output {
                    break;
                }
                *at = 0;
            }
        }
    }
}

#[test]
fn cases() {
    crate::cases::check(
        "
        18 Col2Im: f32[1,2,2]{1,2,10,20}; i64[2]{1,3}; i64[2]{1,2} -> f32[1,1,1,3]{1,12,20}
        18 Col2Im: f32[1,2,3]{1}; i64[2]{1,3}; i64[2]{1,2} -> error: is not blocks
        22 Conv<pads=[1, 0]>: f64[1,1,3]{1,2,3}; f64[1,1,2]{1e-9,1}; f64[1]{1} -> f64[1,1,3]{2,3.000000001,4.000000002}
        22 ConvTranspose<strides=[2]>: f64[1,1,2]{1,2}; f64[1,1,3]{1,2,3} -> f64[1,1,5]{1,2,5,4,6}
        22 DeformConv: f32[1,1,3]{1,2,4}; f32[1,1,2]{1,10}; f32[1,2,2]{0.5,0,0,0.5} -> f32[1,1,2]{21.5,22}
        22 DeformConv: f32[1,1,3]{1}; f32[1,1,2]{1}; f32[1,1,2]{0} -> error: must have shape [1, 2, 2]
        ",
    );
}
