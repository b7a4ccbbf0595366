//! Quantisation granularity: scales and zero points per tensor, per axis or per block.

use tensorcell_ir::Dim;

use crate::framework::call::axis_index;
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::framework::symbolic::split_at_axis;
use crate::kernels::convert::{Converted, read};
use crate::kernels::simd::vectorized;
use crate::{Call, Inputs, Result, View};

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
pub(super) struct Granularity {
    axis: i64,
    /// Zero unless each block of this many positions along the axis has its own.
    block: i64,
}

impl Granularity {
    pub fn of(call: &Call<'_>) -> Result<Self> {
        let block = call.int("block_size")?.unwrap_or(0);
        ensure!(block >= 0, "its block_size is negative");
        Ok(Self { axis: call.int("axis")?.unwrap_or(1), block })
    }

    pub fn check(self, dims: &[Dim], given: &[Dim]) -> Result<()> {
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

    /// The scales and zero points of a node's inputs, which [`check`](Self::check) has accepted.
    pub fn with<R>(self, inputs: Inputs<'_>, work: impl FnOnce(QuantizationParams<'_>) -> Result<R>) -> Result<R> {
        let shape = inputs.get(0)?.shape;
        let scales = read::<f32>(inputs.get(1)?)?;
        let zeros = read::<f32>(inputs.optional(2).unwrap_or(View::new(&[], &[0f32])))?;
        let count = scales.len().max(zeros.len());
        let scales = repeated(scales, count)?;
        let zeros = repeated(zeros, count)?;
        if count == 1 {
            return work(QuantizationParams::uniform(&scales, &zeros));
        }
        let [_, places, inner] = split_at_axis(shape, axis_index(self.axis, shape.len())?);
        work(QuantizationParams { scales: &scales, zeros: &zeros, places, inner, block: self.block as usize })
    }
}

fn repeated(values: Converted<'_, f32>, count: usize) -> Result<Converted<'_, f32>> {
    if values.len() == count {
        return Ok(values);
    }
    let mut all = scratch(&[count])?;
    all.fill(values[0]);
    Ok(Converted::Copied(all))
}

/// The scales and as many zero points, for a tensor seen as `[outer, places, inner]`.
#[derive(Clone, Copy)]
pub(super) struct QuantizationParams<'a> {
    pub scales: &'a [f32],
    zeros: &'a [f32],
    places: usize,
    inner: usize,
    block: usize,
}

impl<'a> QuantizationParams<'a> {
    /// One scale and one zero point for all elements.
    pub fn uniform(scales: &'a [f32], zeros: &'a [f32]) -> Self {
        Self { scales, zeros, places: 1, inner: usize::MAX, block: 0 }
    }

    pub fn with_scales(self, scales: &'a [f32]) -> Self {
        Self { scales, ..self }
    }

    /// For the run that begins at an element: its length, its first scale, and whether each element has the next one.
    #[inline(always)]
    fn run_at(&self, element: usize) -> (usize, usize, bool) {
        let Self { places, inner, block, .. } = *self;
        let line = element / inner;
        let within = element % inner;
        let outer = line / places;
        let place = line % places;
        let number = || outer * places.div_ceil(block) + place / block;
        match (block, inner) {
            (0, 1) => (places - place, place, true),
            (0, _) => (inner - within, place, false),
            (_, 1) => ((block - place % block).min(places - place), number(), false),
            _ => (inner - within, number() * inner + within, true),
        }
    }

    /// Applies a function of an element, its scale and its zero point, to the elements from number `first` on.
    /// The function must be `#[inline(always)]`.
    pub fn apply<X: Copy, O>(&self, first: usize, x: &[X], out: &mut [O], function: impl Fn(X, f32, f32) -> O + Copy) {
        vectorized!(f32, {
            // Blocks along the last axis are short, so those that follow in the same line are found without dividing.
            let mut done = 0;
            let mut left_in_line = 0;
            let mut next = 0;
            while done < out.len() {
                let (len, index, varies) = match left_in_line {
                    0 => self.run_at(first + done),
                    _ => (self.block.min(left_in_line), next, false),
                };
                if self.block > 0 && self.inner == 1 {
                    if left_in_line == 0 {
                        left_in_line = self.places - (first + done) % self.places;
                    }
                    left_in_line -= len;
                    next = index + 1;
                }
                let len = len.min(out.len() - done);
                let x = &x[done..][..len];
                let out = &mut out[done..][..len];
                if varies {
                    let scales = &self.scales[index..][..len];
                    let zeros = &self.zeros[index..][..len];
                    for at in 0..len {
                        out[at] = function(x[at], scales[at], zeros[at]);
                    }
                } else {
                    let scale = self.scales[index];
                    let zero = self.zeros[index];
                    for at in 0..len {
                        out[at] = function(x[at], scale, zero);
                    }
                }
                done += len;
            }
        });
    }
}
