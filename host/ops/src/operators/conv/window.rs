//! The geometry that convolutions and pools share: strides, dilations and padding. A tap is one element of a window.

use std::ops::Range;

use smallvec::SmallVec;
use tensorcell_ir::{Dim, Dims, Shape};

use crate::framework::error::{ensure, invalid};
use crate::{Call, Result};

/// Strides, dilations, pads and windows past this are refused, which keeps their arithmetic from overflowing.
const LARGEST: i64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Explicit,
    Valid,
    /// `SAME` padding: one output for each stride. If the total is odd, the extra element goes first when `lower`.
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
    /// Pools count their windows in their own way. See [`pool_output`](Self::pool_output).
    is_pool: bool,
    /// Whether `SAME` pads as if the window were not dilated, as onnxruntime's pools do. ONNX's own test cases rule
    /// that out for averages.
    pads_undilated: bool,
    /// Whether an average counts as padding the part of a window that extends past a smaller input.
    pads_overhang: bool,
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
            is_pool: false,
            pads_undilated: false,
            pads_overhang: false,
            output_padding: list("output_padding", 0)?,
            output_shape: list("output_shape", 0)?,
        })
    }

    pub fn of_pool(call: &Call<'_>) -> Result<Self> {
        let window = Self::of(call)?;
        // A channels-last pool stands for ONNX's at the model's opset. onnxruntime changed kernels at 19.
        let opset = call.module.and_then(|module| module.header.opsets.version("")).unwrap_or(call.version);
        let pads_undilated = !matches!(call.op.name.as_str(), "AveragePool" | "NhwcAveragePool");
        Ok(Self { is_pool: true, pads_undilated, pads_overhang: opset < 19 && !window.ceil, ..window })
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
        let stride = at(&self.strides, index, 1);
        let dilation = at(&self.dilations, index, 1);
        let before = at(&self.pads, index, 0);
        let after = at(&self.pads, self.pads.len() / 2 + index, 0);
        Axis { input: 0, output: 0, kernel, stride, dilation, before, after }
    }

    /// The elements from a window's first tap to its last.
    fn span(&self, index: usize, kernel: &Dim) -> Dim {
        &(&(kernel - 1) * self.axis(index, 0).dilation as i64) + 1
    }

    /// What `SAME` adds before and after an axis. Both are negative if the windows leave a gap at its end.
    fn same_pads(&self, index: usize, input: usize, kernel: usize, lower: bool) -> [i64; 2] {
        let Axis { stride, dilation, .. } = self.axis(index, 0);
        let span = if self.pads_undilated { kernel } else { (kernel - 1) * dilation + 1 };
        let total = (input.div_ceil(stride).saturating_sub(1) * stride + span) as i64 - input as i64;
        // onnxruntime's convolutions take a gap to be one element shorter than its pools do.
        let before = (total + i64::from(lower) + i64::from(total < 0 && !self.is_pool)) / 2;
        let before = if total < 0 { before.min(0) } else { before };
        [before, total - before]
    }

    /// Whether [`skipped`](Self::skipped) is above zero for some input.
    pub fn may_skip(&self, kernel: &[usize]) -> bool {
        let leaves_gaps =
            |(index, &size): (usize, &usize)| self.axis(index, 0).stride > size + 2 - usize::from(self.is_pool);
        matches!(self.padding, Padding::Same { .. }) && kernel.iter().enumerate().any(leaves_gaps)
    }

    /// The elements at the start of an axis that negative padding skips.
    pub fn skipped(&self, index: usize, input: usize, kernel: usize) -> usize {
        let Padding::Same { lower } = self.padding else { return 0 };
        (-self.same_pads(index, input, kernel, lower)[0]).max(0) as usize
    }

    /// The size of the padded input minus the span of a window.
    fn slack(&self, index: usize, input: &Dim, kernel: &Dim) -> Dim {
        let Axis { before, after, .. } = self.axis(index, 0);
        let padding = match (self.padding, input.known().zip(kernel.known())) {
            (Padding::Same { lower }, Some((input, kernel))) => {
                self.same_pads(index, input as usize, kernel as usize, lower).iter().sum()
            }
            (Padding::Same { .. }, None) => return Dim::Unknown,
            _ => (before + after) as i64,
        };
        &(input + padding) - &self.span(index, kernel)
    }

    fn output(&self, index: usize, input: &Dim, kernel: &Dim) -> Dim {
        let Axis { stride, dilation, .. } = self.axis(index, 0);
        let stride = stride as i64;
        let is_pool = self.is_pool && *input != Dim::Known(0);
        match self.padding {
            Padding::Same { .. } if !(is_pool && self.pads_undilated) || dilation == 1 => {
                (input + (stride - 1)).div_floor(stride)
            }
            _ if is_pool => self.pool_output(index, input, kernel),
            _ => &self.slack(index, input, kernel).div_floor(stride) + 1,
        }
    }

    /// As in onnxruntime, `ceil_mode` holds under `auto_pad` too, and without it the quotient is rounded toward zero.
    /// So an input that falls short of the window by less than a stride still has one.
    fn pool_output(&self, index: usize, input: &Dim, kernel: &Dim) -> Dim {
        let Axis { stride, before, .. } = self.axis(index, 0);
        let stride = stride as i64;
        let room = self.slack(index, input, kernel);
        if self.ceil {
            // A window may hang over the end, but may not start in the padding there.
            let count = &(&room + (stride - 1)).div_floor(stride) + 1;
            return match (&(&(&count - 1) * stride) - &(input + before as i64)).known() {
                Some(overshoot) => &count - i64::from(overshoot >= 0),
                None => Dim::Unknown,
            };
        }
        let fits_one_element = || self.slack(index, &Dim::Known(1), kernel).known().is_some_and(|room| room >= 0);
        match room.known() {
            Some(room) => Dim::Known(room / stride + 1),
            None if room.lower_bound() >= Some(0) || fits_one_element() || room.div_exact(&stride.into()).is_some() => {
                &room.div_floor(stride) + 1
            }
            None => Dim::function("pool", &[room, stride.into()]),
        }
    }

    /// Whether ONNX's reference, its shape inference and onnxruntime may count a pool's windows differently.
    pub fn is_pool_size_ambiguous(&self, index: usize, input: &Dim) -> bool {
        let Axis { kernel, stride, dilation, .. } = self.axis(index, self.kernel[index]);
        let room = self.slack(index, input, &kernel.into());
        let stride = stride as i64;
        match self.padding {
            Padding::Same { .. } => dilation > 1 || (self.ceil && (kernel as i64) < stride),
            _ if room.known().is_some_and(|room| room < 0) => true,
            Padding::Valid => self.ceil && room.div_exact(&stride.into()).is_none(),
            // Only later opsets say that a window which starts in the padding is dropped.
            Padding::Explicit => {
                let count = &(&room + (stride - 1)).div_floor(stride) + 1;
                self.ceil && !count.same(&self.pool_output(index, input, &kernel.into()))
            }
        }
    }

    /// Whether a pool may have windows that start elsewhere in other runtimes, or that hold no element of the input.
    pub fn are_pool_windows_ambiguous(&self) -> bool {
        self.may_skip(&self.kernel)
            || self.dilations.iter().any(|&dilation| dilation > 1) && self.pads.iter().any(|&pad| pad > 0)
    }

    /// The spatial dimensions of the result.
    pub fn output_dims(&self, input: &[Dim], kernel: &[Dim]) -> Result<Dims> {
        self.check(input, kernel)?;
        let dims: Dims = (0..input.len()).map(|index| self.output(index, &input[index], &kernel[index])).collect();
        let fits = dims.iter().zip(input).all(|(size, input)| {
            let may_be_empty = self.is_pool || *input == Dim::Known(0);
            size.known().is_none_or(|size| size > 0 || (size == 0 && may_be_empty))
        });
        ensure!(fits, "its window of shape {kernel:?} does not fit in an input of shape {input:?}");
        Ok(dims)
    }

    /// The axes for sizes that [`output_dims`](Self::output_dims) accepts, minus what is [`skipped`](Self::skipped).
    pub fn axes(&self, input: &[usize], kernel: &[usize]) -> Axes {
        let axis = |index: usize| {
            let output = self.output(index, &input[index].into(), &kernel[index].into()).known().unwrap_or(0) as usize;
            let mut axis = Axis { input: input[index], output, ..self.axis(index, kernel[index]) };
            if let Padding::Same { lower } = self.padding {
                let pads = self.same_pads(index, axis.input, axis.kernel, lower);
                [axis.before, axis.after] = pads.map(|pad| pad.max(0) as usize);
            }
            if self.pads_overhang {
                axis.after += ((axis.kernel - 1) * axis.dilation + 1).saturating_sub(axis.padded());
            }
            axis
        };
        (0..input.len()).map(axis).collect()
    }

    /// The size of a transposed convolution's result before the pads are removed.
    fn transposed_full_size(&self, index: usize, input: &Dim, kernel: &Dim) -> Dim {
        let Axis { stride, dilation, .. } = self.axis(index, 0);
        let extra = self.output_padding.get(index).unwrap_or(&0);
        &(&(&(input - 1) * stride as i64) + &(&(kernel - 1) * dilation as i64)) + (*extra as i64 + 1)
    }

    /// By how much that exceeds the input's size times the stride, which is the size that `SAME` requires.
    fn transposed_excess(&self, index: usize, kernel: &Dim) -> Option<i64> {
        self.transposed_full_size(index, &Dim::Known(0), kernel).known()
    }

    /// Whether ONNX's definition, its shape inference and onnxruntime may give a transposed convolution different sizes.
    pub fn is_transposed_size_ambiguous(&self, index: usize, kernel: &Dim) -> bool {
        let is_same = matches!(self.padding, Padding::Same { .. }) && self.output_shape.is_empty();
        let is_extended = self.output_padding.get(index).is_some_and(|&extra| extra > 0);
        is_same && (is_extended || self.transposed_excess(index, kernel) < Some(0))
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
                // As in onnxruntime, the result ends with the last tap.
                (None, Padding::Same { .. }) => match self.transposed_excess(index, &kernel[index]) {
                    Some(surplus) => &(&input[index] * stride as i64) + surplus.min(0),
                    None => Dim::Unknown,
                },
                (None, _) => &self.transposed_full_size(index, &input[index], &kernel[index]) - (before + after) as i64,
            }
        };
        let dims: Dims = (0..input.len()).map(dim).collect();
        ensure!(dims.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "its pads exceed its result");
        Ok(dims)
    }

    /// The `pads` and the `output_padding` that give a transposed convolution its `output_shape`, if all sizes are fixed.
    pub fn transposed_pads(&self, input: &[Dim], kernel: &[Dim]) -> Option<(Vec<i64>, Vec<i64>)> {
        let sizes = |dims: &[Dim]| dims.iter().map(|dim| usize::try_from(dim.known()?).ok()).collect::<Option<Shape>>();
        let result = sizes(&self.transposed_dims(input, kernel).ok()?)?;
        let axes = self.transposed_axes(&sizes(input)?, &sizes(kernel)?, &result);
        let mut pads = Vec::from_iter(axes.iter().map(|axis| axis.before as i64));
        let mut output_padding = Vec::new();
        for (index, axis) in axes.iter().enumerate() {
            let full = self.transposed_full_size(index, &input[index], &kernel[index]).known()?;
            let after = full - axis.before as i64 - result[index] as i64;
            pads.push(after.max(0));
            output_padding.push(self.output_padding.get(index).map_or(0, |&extra| extra as i64) - after.min(0));
        }
        Some((pads, output_padding))
    }

    /// The axes of the forward convolution that corresponds to a transposed one: their `input` is its result.
    pub fn transposed_axes(&self, input: &[usize], kernel: &[usize], result: &[usize]) -> Axes {
        let axis = |index: usize| {
            let mut axis = Axis { input: result[index], output: input[index], ..self.axis(index, kernel[index]) };
            if !self.output_shape.is_empty() || matches!(self.padding, Padding::Same { .. }) {
                let reach = self.transposed_full_size(index, &input[index].into(), &kernel[index].into());
                let total = (&reach - &result[index].into()).known().unwrap_or(0).max(0) as usize;
                axis.before = (total + usize::from(self.padding != Padding::Same { lower: false })) / 2;
            }
            axis
        };
        (0..input.len()).map(axis).collect()
    }
}
