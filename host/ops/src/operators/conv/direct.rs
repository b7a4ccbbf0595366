//! Convolution as one matmul per group, whose rows are read straight from the padded image.

use tensorcell_ir::{Element, Shape, element_count};

use super::window::Axis;
use crate::framework::memory::{Scratch, scratch};
use crate::framework::threads::SharedSlice;
use crate::kernels::gemm::{Epilogue, Gemm, PackedWeights, RowStarts, Rows};
use crate::{Error, Result, Serial, Threads, View};

/// Small images are batched until a matmul has this many rows.
const ROWS: usize = 1024;

pub(super) fn convolve(
    x: View<'_>,
    axes: &[Axis],
    groups: &[PackedWeights],
    epilogue: Epilogue<'_>,
    out: &mut [f32],
    threads: &dyn Threads,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let batch = x.shape[0];
    let channels = x.shape[x.shape.len() - 1];
    let x = x.values::<f32>()?;
    let depth = channels / groups.len();
    let filters = groups[0].get().columns;
    let pixels = axes.iter().map(|axis| axis.output).product::<usize>();
    let stride = filters * groups.len();
    let together = ROWS.div_ceil(pixels).min(batch);

    let Patches { starts, segments, run, image } = Patches::new(axes, together, channels, groups.len())?;
    let needs_padding = axes.iter().any(|axis| axis.padded() > axis.input);
    let mut padded = needs_padding.then(|| scratch::<f32>(&[together, image])).transpose()?;

    for (first, out) in (0..batch).step_by(together).zip(out.chunks_mut(together * pixels * stride)) {
        let count = out.len() / stride;
        let mut data = &x[first * (x.len() / batch)..];
        if let Some(padded) = &mut padded {
            pad(data, axes, channels, 0.0, &mut padded[..count / pixels * image], threads)?;
            data = padded;
        }
        let out = SharedSlice::new(out);
        let multiply = |group: usize, threads: &dyn Threads| {
            let a = Rows {
                data: &data[group * depth..],
                count,
                starts: RowStarts::Listed(&starts),
                segments: &segments,
                run,
            };
            let epilogue = epilogue.from(group * filters, first * pixels * stride);
            // SAFETY: each group writes its own columns.
            unsafe { Gemm { a, b: groups[group].get(), epilogue, stride }.run_shared(out, group * filters, threads) };
        };
        if groups.len() < 2 * threads.count() {
            (0..groups.len()).for_each(|group| multiply(group, threads));
        } else {
            let cost = count * segments.len() * run * filters.div_ceil(8);
            threads.ranges(groups.len(), cost, |groups| {
                groups.for_each(|group| multiply(group, &Serial));
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// The windows in a batch of padded images, as the rows of a matmul.
pub(super) struct Patches {
    pub starts: Scratch<usize>,
    pub segments: Scratch<usize>,
    pub run: usize,
    /// The elements of one padded image.
    pub image: usize,
}

impl Patches {
    pub fn new(axes: &[Axis], images: usize, channels: usize, groups: usize) -> Result<Self> {
        let mut shape: Shape = [images].into_iter().chain(axes.iter().map(Axis::padded)).chain([channels]).collect();
        element_count(&shape).ok_or_else(|| Error::TooLarge(format!("shape {shape:?}")))?;
        // From here on `shape[i]` is the stride of the axis before it.
        (0..shape.len() - 1).rev().for_each(|axis| shape[axis] *= shape[axis + 1]);
        let steps = axes.iter().zip(&shape[2..]);
        let starts =
            grid([(images, shape[1])].into_iter().chain(steps.clone().map(|(a, step)| (a.output, a.stride * step))))?;
        let taps = Self::taps_in_run(&axes[axes.len() - 1], groups);
        let segments =
            grid(steps.take(axes.len() - usize::from(taps > 1)).map(|(a, step)| (a.kernel, a.dilation * step)))?;
        Ok(Self { starts, segments, run: channels / groups * taps, image: shape[1] })
    }

    /// Without groups or dilation, the taps along the last axis are contiguous.
    pub fn taps_in_run(last: &Axis, groups: usize) -> usize {
        if groups == 1 && last.dilation == 1 { last.kernel } else { 1 }
    }
}

/// The offset of each point of a grid, in row-major order. An axis is a count and a step.
pub(super) fn grid(axes: impl DoubleEndedIterator<Item = (usize, usize)> + Clone) -> Result<Scratch<usize>> {
    let mut offsets = scratch::<usize>(&axes.clone().map(|(count, _)| count).collect::<Shape>())?;
    let mut done = 1;
    offsets[0] = 0;
    for (count, step) in axes.rev() {
        let (first, rest) = offsets[..done * count].split_at_mut(done);
        for (index, copy) in (1..).zip(rest.chunks_exact_mut(done)) {
            copy.iter_mut().zip(&*first).for_each(|(to, from)| *to = from + index * step);
        }
        done *= count;
    }
    Ok(offsets)
}

/// Copies images into `padded`, with `zero` around them.
pub(super) fn pad<T: Element>(
    x: &[T],
    axes: &[Axis],
    channels: usize,
    zero: T,
    padded: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    let (last, outer) = axes.split_last().expect("an image has a spatial axis");
    let width = last.padded() * channels;
    let len = last.input * channels;
    threads.rows(padded, width, 2 * width, |first, lines| {
        for (mut index, line) in (first..).zip(lines.chunks_exact_mut(width)) {
            let mut source = Some(0);
            let mut step = len;
            for axis in outer.iter().rev() {
                let at = (index % axis.padded()).checked_sub(axis.before).filter(|&at| at < axis.input);
                source = source.zip(at).map(|(source, at)| source + at * step);
                index /= axis.padded();
                step *= axis.input;
            }
            let Some(source) = source else {
                line.fill(zero);
                continue;
            };
            let (before, rest) = line.split_at_mut(last.before * channels);
            before.fill(zero);
            rest[..len].copy_from_slice(&x[index * step + source..][..len]);
            rest[len..].fill(zero);
        }
        Ok(())
    })
}
