//! Sliding windows over one channel's plane at a time, for the less common operators and types. A tap is one element of
//! a window.

use std::ops::Range;

use smallvec::SmallVec;

use super::window::Axis;

/// Adjacent positions of a window, under one of its taps.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub tap: usize,
    /// The first position, and how many there are.
    pub position: usize,
    pub len: usize,
    /// The element that the tap reads at the first position, and how far it moves to the next.
    pub source: usize,
    pub step: usize,
}

/// Every pair of a position and a tap that falls inside the plane.
pub(super) struct Runs<'a> {
    outer: &'a [Axis],
    last: Axis,
    /// The last axis's taps that ever fall inside, with the positions at which they do.
    taps: SmallVec<[(usize, Range<usize>); 8]>,
}

impl<'a> Runs<'a> {
    pub fn new(axes: &'a [Axis]) -> Self {
        let (&last, outer) = axes.split_last().expect("an image has a spatial axis");
        let mut taps = SmallVec::new();
        let mut next = 0;
        for inside in (0..last.output).rev().map(|position| last.taps(position)) {
            for tap in inside.start.max(next)..inside.end {
                let position = |bound: usize| bound.saturating_sub(tap * last.dilation).div_ceil(last.stride);
                taps.push((tap, position(last.before)..position(last.before + last.input).min(last.output)));
            }
            next = inside.end;
        }
        Self { outer, last, taps }
    }

    /// The sizes of the plane, of the grid of positions and of the window. The last may saturate.
    pub fn sizes(&self) -> [usize; 3] {
        let product =
            |size: fn(&Axis) -> usize| self.outer.iter().map(size).fold(size(&self.last), usize::saturating_mul);
        [product(|axis| axis.input), product(|axis| axis.output), product(|axis| axis.kernel)]
    }

    /// Visits the runs so that each position gets its taps in order.
    pub fn visit(&self, mut visit: impl FnMut(Run)) {
        self.descend(0, [0; 3], &mut |[tap, position, source]| {
            let last = self.last;
            if last.output.saturating_mul(self.taps.len()) > 512 {
                crate::progress(last.output.saturating_mul(self.taps.len()));
            }
            for (own, positions) in &self.taps {
                visit(Run {
                    tap: tap.wrapping_mul(last.kernel).wrapping_add(*own),
                    position: position * last.output + positions.start,
                    len: positions.len(),
                    source: source * last.input + last.source(positions.start, *own),
                    step: last.stride,
                });
            }
        });
    }

    fn descend(&self, depth: usize, at @ [tap, position, source]: [usize; 3], line: &mut dyn FnMut([usize; 3])) {
        let Some(axis) = self.outer.get(depth) else { return line(at) };
        for own in 0..axis.output {
            for own_tap in axis.taps(own) {
                let tap = tap.wrapping_mul(axis.kernel).wrapping_add(own_tap);
                let position = position * axis.output + own;
                self.descend(depth + 1, [tap, position, source * axis.input + axis.source(own, own_tap)], line);
            }
        }
    }
}

impl Run {
    /// The elements of the plane that the run reads.
    #[inline(always)]
    pub fn sources<T>(self, plane: &[T]) -> impl Iterator<Item = &T> {
        plane[self.source..].iter().step_by(self.step)
    }

    /// The run's part of a grid of positions.
    #[inline(always)]
    pub fn positions<T>(self, grid: &mut [T]) -> &mut [T] {
        &mut grid[self.position..][..self.len]
    }
}
