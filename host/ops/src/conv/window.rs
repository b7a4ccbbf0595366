//! The geometry that convolutions and pools share: strides, dilations and padding.

use std::ops::Range;

use smallvec::SmallVec;
use tensorcell_ir::{Dim, Dims, Shape};

use crate::error::{ensure, invalid};
use crate::{Call, Result};

/// Strides, dilations, pads and windows past this are refused, which keeps their arithmetic from overflowing.
const LARGEST: i64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Explicit,
    Valid,
    /// As many outputs as strides fit; an odd pad's extra element goes first if `lower`.
    Same {
        lower: bool,
    },
}

/// A node's window attributes. Lists that it leaves out are empty.
#[derive(Clone)]
pub(super) struct Window {
    pub kernel: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    padding: Padding,
    ceil: bool,
    /// For a transposed convolution alone.
    output_padding: Shape,
    output_shape: Shape,
}

/// One spatial axis, with exact sizes.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

pub(super) type Axes = SmallVec<[Axis; 3]>;

impl Axis {
    /// The taps of the window at `position` that fall inside the input.
    #[inline]
    pub fn taps(&self, position: usize) -> Range<usize> {
        self.taps_within(position, self.before..self.before + self.input)
    }

    /// The taps of the window at `position` that fall in this part of the padded input.
    #[inline]
    pub fn taps_within(&self, position: usize, part: Range<usize>) -> Range<usize> {
        let tap = |bound: usize| match bound.saturating_sub(position * self.stride) {
            gap if self.dilation == 1 => gap.min(self.kernel),
            gap => gap.div_ceil(self.dilation).min(self.kernel),
        };
        tap(part.start)..tap(part.end)
    }

    /// The input element that one of [`taps`](Self::taps) reads.
    #[inline]
    pub fn source(&self, position: usize, tap: usize) -> usize {
        position * self.stride + tap * self.dilation - self.before
    }

    pub fn padded(&self) -> usize {
        self.before + self.input + self.after
    }
}

impl Window {
    pub fn of(call: &Call<'_>) -> Result<Self> {
        let list = |name: &str, least: i64| -> Result<Shape> {
            let values = call.ints(name)?.unwrap_or_default();
            ensure!(
                values.iter().all(|value| (least..=LARGEST).contains(value)),
                "its {name} {values:?} are out of range"
            );
            Ok(values.iter().map(|&value| value as usize).collect())
        };
        let padding = match call.string("auto_pad")?.unwrap_or("") {
            "" | "NOTSET" => Padding::Explicit,
            "VALID" => Padding::Valid,
            "SAME_UPPER" => Padding::Same { lower: false },
            "SAME_LOWER" => Padding::Same { lower: true },
            other => return Err(invalid!("it has the unknown auto_pad {other:?}")),
        };
        Ok(Self {
            kernel: list("kernel_shape", 1)?,
            strides: list("strides", 1)?,
            dilations: list("dilations", 1)?,
            pads: if padding == Padding::Explicit { list("pads", 0)? } else { Shape::new() },
            padding,
            ceil: call.flag("ceil_mode", false)?,
            output_padding: list("output_padding", 0)?,
            output_shape: list("output_shape", 0)?,
        })
    }

    /// Whether every stride and dilation is 1.
    pub fn is_dense(&self) -> bool {
        self.strides.iter().chain(&self.dilations).all(|&step| step == 1)
    }

    /// Checks that the attributes describe this kernel.
    fn check(&self, input: &[Dim], kernel: &[Dim]) -> Result<()> {
        let rank = input.len();
        let lists = [&self.kernel, &self.strides, &self.dilations, &self.output_padding];
        let fits = lists.iter().all(|list| [0, rank].contains(&list.len())) && [0, 2 * rank].contains(&self.pads.len());
        ensure!(fits && kernel.len() == rank, "its window does not have the {rank} spatial axes of its input");
        let usable = kernel.iter().all(|size| size.known().is_none_or(|size| (1..=LARGEST).contains(&size)));
        let stated = !self.kernel.iter().zip(kernel).any(|(&stated, size)| size.differs(&stated.into()));
        ensure!(usable && stated, "its window of shape {kernel:?} is empty or differs from its kernel_shape");
        Ok(())
    }

    /// An axis with its attributes and explicit pads, and no sizes yet.
    pub fn axis(&self, index: usize, kernel: usize) -> Axis {
        let at = |list: &Shape, index: usize, default| list.get(index).copied().unwrap_or(default);
        let (stride, dilation) = (at(&self.strides, index, 1), at(&self.dilations, index, 1));
        let (before, after) = (at(&self.pads, index, 0), at(&self.pads, self.pads.len() / 2 + index, 0));
        Axis { input: 0, output: 0, kernel, stride, dilation, before, after }
    }

    fn output(&self, index: usize, input: &Dim, kernel: &Dim) -> Dim {
        let Axis { stride, dilation, before, after, .. } = self.axis(index, 0);
        let (stride, span) = (stride as i64, &(&(kernel - 1) * dilation as i64) + 1);
        let room = &(input + (before + after) as i64) - &span;
        match self.padding {
            Padding::Same { .. } => (input + (stride - 1)).div_floor(stride),
            Padding::Explicit if self.ceil => {
                // A window may hang over the end, but may not start in the padding there.
                let count = &(&room + (stride - 1)).div_floor(stride) + 1;
                match (&(&(&count - 1) * stride) - &(input + before as i64)).known() {
                    Some(overshoot) => &count - i64::from(overshoot >= 0),
                    None => Dim::Unknown,
                }
            }
            _ => &room.div_floor(stride) + 1,
        }
    }

    /// The spatial dimensions of the result.
    pub fn output_dims(&self, input: &[Dim], kernel: &[Dim]) -> Result<Dims> {
        self.check(input, kernel)?;
        let dims: Dims = (0..input.len()).map(|index| self.output(index, &input[index], &kernel[index])).collect();
        let fits = dims.iter().zip(input).all(|(size, input)| {
            size.known().is_none_or(|size| size > 0) || (size, input) == (&Dim::Known(0), &Dim::Known(0))
        });
        ensure!(fits, "its window of shape {kernel:?} does not fit in an input of shape {input:?}");
        Ok(dims)
    }

    /// The axes for sizes that [`output_dims`](Self::output_dims) accepts.
    pub fn axes(&self, input: &[usize], kernel: &[usize]) -> Axes {
        let axis = |index: usize| {
            let output = self.output(index, &input[index].into(), &kernel[index].into()).known().unwrap_or(0) as usize;
            let mut axis = Axis { input: input[index], output, ..self.axis(index, kernel[index]) };
            if let Padding::Same { lower } = self.padding {
                let reach = output.saturating_sub(1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
                let total = reach.saturating_sub(axis.input);
                axis.before = (total + usize::from(lower)) / 2;
                axis.after = total - axis.before;
            }
            axis
        };
        (0..input.len()).map(axis).collect()
    }

    /// How far a transposed convolution reaches before its pads are cut off.
    fn transposed_reach(&self, index: usize, input: &Dim, kernel: &Dim) -> Dim {
        let (Axis { stride, dilation, .. }, extra) =
            (self.axis(index, 0), self.output_padding.get(index).unwrap_or(&0));
        &(&(&(input - 1) * stride as i64) + &(&(kernel - 1) * dilation as i64)) + (*extra as i64 + 1)
    }

    /// The spatial dimensions of a transposed convolution's result.
    pub fn transposed_dims(&self, input: &[Dim], kernel: &[Dim]) -> Result<Dims> {
        self.check(input, kernel)?;
        // Some exporters put batch and channels before the stated sizes.
        let stated = self.output_shape.len().checked_sub(input.len()).map(|skip| &self.output_shape[skip..]);
        ensure!(stated.is_some() || self.output_shape.is_empty(), "its output_shape has too few axes");
        let dim = |index: usize| {
            let Axis { stride, before, after, .. } = self.axis(index, 0);
            match (stated, self.padding) {
                (Some(stated), _) => stated[index].into(),
                (None, Padding::Same { .. }) => &input[index] * stride as i64,
                (None, _) => &self.transposed_reach(index, &input[index], &kernel[index]) - (before + after) as i64,
            }
        };
        let dims: Dims = (0..input.len()).map(dim).collect();
        ensure!(dims.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "its pads exceed its result");
        Ok(dims)
    }

    /// The axes of the convolution that a transposed one undoes: their `input` is its result.
    pub fn transposed_axes(&self, input: &[usize], kernel: &[usize], result: &[usize]) -> Axes {
        let axis = |index: usize| {
            let mut axis = Axis { input: result[index], output: input[index], ..self.axis(index, kernel[index]) };
            if !self.output_shape.is_empty() || matches!(self.padding, Padding::Same { .. }) {
                let reach = self.transposed_reach(index, &input[index].into(), &kernel[index].into());
                let total = (&reach - &result[index].into()).known().unwrap_or(0).max(0) as usize;
                axis.before = (total + usize::from(self.padding != Padding::Same { lower: false })) / 2;
            }
            axis
        };
        (0..input.len()).map(axis).collect()
    }
}
