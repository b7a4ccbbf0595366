//! Winograd's transforms of weights, patches and tiles, on a vector of channels at a time.
//!
//! They interpolate at 0, ±1 and infinity, and with a side of 6 at ±2 too.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Mask, SimdOp};

use crate::framework::threads::SharedSlice;
use crate::kernels::gemm::Epilogue;
use crate::operators::activation::{Activation, relu};
use crate::operators::conv::window::Axis;

/// The three transforms along one axis. Each returns `SIDE` values, of which the tile transform uses all but two.
#[derive(Clone, Copy)]
struct Transform1d<O, const SIDE: usize>(O);

impl<O: NumOps<f32>, const SIDE: usize> Transform1d<O, SIDE> {
    /// `factor · x + y`
    #[inline(always)]
    fn scaled(self, factor: f32, x: O::Simd, y: O::Simd) -> O::Simd {
        self.0.mul_add(self.0.splat(factor), x, y)
    }

    #[inline(always)]
    fn pick(self, values: &[O::Simd]) -> [O::Simd; SIDE] {
        let mut picked = [self.0.zero(); SIDE];
        picked[..values.len()].copy_from_slice(values);
        picked
    }

    #[inline(always)]
    fn weights(self, [a, b, c]: [O::Simd; 3]) -> [O::Simd; SIDE] {
        let Self(ops) = self;
        let ends = ops.add(a, c);
        let unit = ops.splat(if SIDE == 4 { 0.5 } else { -1.0 / 6.0 });
        let plus = ops.mul(ops.add(ends, b), unit);
        let minus = ops.mul(ops.sub(ends, b), unit);
        if SIDE == 4 {
            return self.pick(&[a, plus, minus, c]);
        }
        let even = ops.mul(self.scaled(4.0, c, a), ops.splat(1.0 / 24.0));
        let twos = [self.scaled(1.0 / 12.0, b, even), self.scaled(-1.0 / 12.0, b, even)];
        self.pick(&[ops.mul(a, ops.splat(0.25)), plus, minus, twos[0], twos[1], c])
    }

    #[inline(always)]
    fn patch(self, d: &[O::Simd]) -> [O::Simd; SIDE] {
        let Self(ops) = self;
        if SIDE == 4 {
            return self.pick(&[ops.sub(d[0], d[2]), ops.add(d[1], d[2]), ops.sub(d[2], d[1]), ops.sub(d[1], d[3])]);
        }
        let even = self.scaled(-4.0, d[2], d[4]);
        let odd = self.scaled(-4.0, d[1], d[3]);
        let wide_even = ops.sub(d[4], d[2]);
        let wide_odd = ops.sub(d[3], d[1]);
        self.pick(&[
            self.scaled(4.0, d[0], self.scaled(-5.0, d[2], d[4])),
            ops.add(even, odd),
            ops.sub(even, odd),
            self.scaled(2.0, wide_odd, wide_even),
            self.scaled(-2.0, wide_odd, wide_even),
            self.scaled(4.0, d[1], self.scaled(-5.0, d[3], d[5])),
        ])
    }

    #[inline(always)]
    fn tile(self, m: &[O::Simd]) -> [O::Simd; SIDE] {
        let Self(ops) = self;
        let sum = ops.add(m[1], m[2]);
        let gap = ops.sub(m[1], m[2]);
        if SIDE == 4 {
            return self.pick(&[ops.add(m[0], sum), ops.sub(gap, m[3])]);
        }
        let wide_sum = ops.add(m[3], m[4]);
        let wide_gap = ops.sub(m[3], m[4]);
        self.pick(&[
            ops.add(ops.add(m[0], sum), wide_sum),
            self.scaled(2.0, wide_gap, gap),
            self.scaled(4.0, wide_sum, sum),
            ops.add(self.scaled(8.0, wide_gap, gap), m[5]),
        ])
    }
}

/// Nine planes of taps become a plane per point.
pub(super) struct Weights<'a, const SIDE: usize>(pub &'a [f32], pub &'a mut [f32]);

impl<const SIDE: usize> SimdOp for Weights<'_, SIDE> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "rows and columns swap places")]
    fn eval<I: Isa>(self, isa: I) {
        let Self(taps, points) = self;
        let ops = isa.f32();
        let along = Transform1d::<_, SIDE>(ops);
        let plane = taps.len() / 9;
        // Row by row, so that few streams are written at once.
        for row in 0..SIDE {
            for at in (0..plane).step_by(ops.len()) {
                let mut line = [ops.zero(); 3];
                for column in 0..3 {
                    let a = column * plane + at;
                    let b = (3 + column) * plane + at;
                    let c = (6 + column) * plane + at;
                    line[column] =
                        along.weights([ops.load(&taps[a..]), ops.load(&taps[b..]), ops.load(&taps[c..])])[row];
                }
                for (column, point) in along.weights(line).into_iter().enumerate() {
                    ops.store(point, &mut points[(row * SIDE + column) * plane + at..]);
                }
            }
        }
    }
}

/// Transforms the patch under one tile. Its points go `step` elements apart. Returns whether it is all finite.
pub(super) struct Patch<'a, const SIDE: usize> {
    pub x: &'a [f32],
    pub place: [usize; 3],
    pub axes: [Axis; 2],
    pub channels: usize,
    pub to: &'a mut [f32],
    pub step: usize,
}

impl<const SIDE: usize> SimdOp for Patch<'_, SIDE> {
    type Output = bool;

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "rows and columns swap places")]
    fn eval<I: Isa>(self, isa: I) -> bool {
        let Self { x, place: [image, top, left], axes: [down, across], channels, to, step } = self;
        let ops = isa.f32();
        let along = Transform1d::<_, SIDE>(ops);
        let line = across.input * channels;
        let x = &x[image * down.input * line..][..down.input * line];
        let to = &mut to[..(SIDE * SIDE - 1) * step + channels];
        let inside = |axis: Axis, at: usize| at.checked_sub(axis.before).filter(|&at| at < axis.input);
        let rows: [_; SIDE] = std::array::from_fn(|row| Some(inside(down, top + row)? * line));
        let columns: [_; SIDE] = std::array::from_fn(|column| Some(inside(across, left + column)? * channels));
        let mut zero = ops.zero();
        for channel in (0..channels / ops.len()).map(|vector| vector * ops.len()) {
            let mut halfway = [[ops.zero(); SIDE]; SIDE];
            for column in 0..SIDE {
                let Some(across) = columns[column] else { continue };
                let mut pixels = [ops.zero(); SIDE];
                for row in 0..SIDE {
                    if let Some(down) = rows[row] {
                        // SAFETY: the pixel is inside the image, and the vector inside its channels.
                        pixels[row] = unsafe { ops.load_ptr(x.as_ptr().add(down + across + channel)) };
                    }
                }
                let transformed = along.patch(&pixels);
                for row in 0..SIDE {
                    halfway[row][column] = transformed[row];
                }
            }
            for row in 0..SIDE {
                let points = along.patch(&halfway[row]);
                // Every pixel contributes to a corner point, so checking the corners is enough.
                if row == 0 || row == SIDE - 1 {
                    zero = along.scaled(0.0, ops.add(points[0], points[SIDE - 1]), zero);
                }
                for column in 0..SIDE {
                    // SAFETY: `to` was sliced to hold all channels of the last point.
                    unsafe {
                        ops.store_ptr(points[column], to.as_mut_ptr().add((row * SIDE + column) * step + channel))
                    };
                }
            }
        }
        ops.eq(zero, ops.zero()).to_array().as_ref().iter().all(|&is_zero| is_zero)
    }
}

/// Transforms one tile's sums back, for some of the filters, and applies the epilogue.
pub(super) struct Tile<'a, const SIDE: usize> {
    pub sums: &'a [f32],
    pub step: usize,
    pub place: [usize; 3],
    pub axes: [Axis; 2],
    pub columns: Range<usize>,
    pub filters: usize,
    pub epilogue: Epilogue<'a>,
    pub out: SharedSlice<'a, f32>,
}

impl<const SIDE: usize> SimdOp for Tile<'_, SIDE> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "rows and columns swap places")]
    fn eval<I: Isa>(self, isa: I) {
        let Self { sums, step, place: [image, top, left], axes: [down, across], columns, filters, epilogue, out } =
            self;
        let ops = isa.f32();
        let count = columns.len();
        let along = Transform1d::<_, SIDE>(ops);
        let sums = &sums[..(SIDE * SIDE - 1) * step + count];
        let height = (down.output - top).min(SIDE - 2);
        let width = (across.output - left).min(SIDE - 2);
        let offset = |row: usize, column: usize| (row * across.output + column) * filters;
        let start = offset(image * down.output + top, left) + columns.start;
        let span = start..start + offset(height - 1, width - 1) + count;
        let out = out.pointer(span.clone());
        let residual = epilogue.residual.map(|residual| &residual[span]);
        for filter in (0..count / ops.len()).map(|vector| vector * ops.len()) {
            let mut halfway = [[ops.zero(); SIDE]; SIDE];
            for column in 0..SIDE {
                let mut points = [ops.zero(); SIDE];
                for row in 0..SIDE {
                    // SAFETY: `sums` was sliced to hold all filters of the last point.
                    points[row] = unsafe { ops.load_ptr(sums.as_ptr().add((row * SIDE + column) * step + filter)) };
                }
                let transformed = along.tile(&points);
                for row in 0..SIDE - 2 {
                    halfway[row][column] = transformed[row];
                }
            }
            let mut bias = ops.zero();
            if let Some(all) = epilogue.bias {
                bias = ops.load(&all[columns.start + filter..]);
            }
            for row in 0..SIDE - 2 {
                let pixels = along.tile(&halfway[row]);
                for column in 0..SIDE - 2 {
                    if row >= height || column >= width {
                        continue;
                    }
                    let at = offset(row, column) + filter;
                    let mut y = ops.add(pixels[column], bias);
                    if let Some(residual) = residual {
                        y = ops.add(y, ops.load(&residual[at..]));
                    }
                    if let Activation::Relu(bound) = epilogue.activation {
                        y = relu(ops, y, bound);
                    }
                    // SAFETY: the position is within the span, and these filters of this tile are this task's.
                    unsafe { ops.store_ptr(y, out.add(at)) };
                }
            }
        }
        if epilogue.activation.is_transcendental() {
            for at in (0..height * width).map(|pixel| offset(pixel / width, pixel % width)) {
                // SAFETY: these are the elements that were just stored.
                epilogue.activation.apply(unsafe { std::slice::from_raw_parts_mut(out.add(at), count) });
            }
        }
    }
}
