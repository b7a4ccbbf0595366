//! The operators of `mx.sym.image`, which Gluon's vision transforms export. Most take one image or a batch.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::shapes::slice;
use super::{Operator, operator};
use crate::build::{add, along, arange, cast, floats, is_float, like, list, rank, size};
use crate::call::Call;
use crate::ranks::Rank;

const MAX_SIDE: i64 = i32::MAX as i64;

/// Where nothing else decides, the input is a batch.
const IMAGE_OR_BATCH: Rank = Rank::Rule(|call, ranks| {
    ranks.need(call.x()?, 4);
    ranks.follow(call, 0)
});

pub const OPERATORS: &[Operator] = &[
    operator("_image_to_tensor", IMAGE_OR_BATCH, |call| {
        let order: &[i64] = if height_axis(call.x()?)? == 0 { &[2, 0, 1] } else { &[0, 3, 1, 2] };
        Ok(cast(call.x()?, ElementType::F32).transpose(order) / 255.0)
    }),
    operator("_image_normalize", IMAGE_OR_BATCH, |call| {
        let x = call.x()?;
        let dtype = if is_float(x.element_type()) { x.element_type() } else { ElementType::F32 };
        let per_channel =
            |key, default| -> Result<Value> { Ok(floats(dtype, &call.reals(key, &[default])?).reshape(&[-1, 1, 1])) };
        Ok(cast((cast(x, dtype) - per_channel("mean", 0.0)?) / per_channel("std", 1.0)?, x.element_type()))
    }),
    operator("_image_crop", IMAGE_OR_BATCH, crop),
    operator("_image_resize", IMAGE_OR_BATCH, resize),
    operator("_image_flip_top_bottom", Rank::Fixed(3), |call| Ok(slice(call.x()?, [(0, None, None, Some(-1))]))),
    operator("_image_flip_left_right", Rank::Fixed(3), |call| Ok(slice(call.x()?, [(1, None, None, Some(-1))]))),
];

/// The width and the channels follow it.
fn height_axis(x: Value) -> Result<usize> {
    match rank(x)? {
        rank @ 3..=4 => Ok(rank - 3),
        rank => Err(format!("an image has 3 axes and a batch of them 4, not {rank}").into()),
    }
}

/// `Gather` fails on an image that is too small, as MXNet does. `Slice` would give a smaller result.
fn crop(call: &Call) -> Result<Value> {
    let mut x = call.x()?;
    for (axis, (start_key, length_key)) in (height_axis(x)?..).zip([("y", "height"), ("x", "width")]) {
        let start = call.maybe::<u32>(start_key)?.ok_or_else(|| call.bad(start_key))?;
        x = gather(x, arange(list(&[call.count(length_key)?])) + list(&[start.into()]), axis);
    }
    Ok(x)
}

fn gather(x: Value, indices: Value, axis: usize) -> Value {
    op("Gather", [x, indices]).with("axis", axis as i64).add()
}

/// MXNet calls OpenCV's `resize`. ONNX's `Resize` rounds differently, and onnxruntime lacks some forms with channels
/// last.
fn resize(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let first = height_axis(x)?;
    let lengths = [size(x, first), size(x, first + 1)];
    let targets = match call.ints("size")?[..] {
        [side @ 1..=MAX_SIDE] if call.flag("keep_ratio", false)? => {
            lengths.map(|length| length * list(&[side]) / add("Min", lengths))
        }
        [side @ 1..=MAX_SIDE] => [list(&[side]); 2],
        [width @ 1..=MAX_SIDE, height @ 1..=MAX_SIDE] => [list(&[height]), list(&[width])],
        _ => return Err(call.bad("size")),
    };
    let axes = [0, 1].map(|index| ResizedAxis { axis: first + index, length: lengths[index], target: targets[index] });
    let filter: Filter = match (call.int("interp", 1)?, x.element_type()) {
        (0, _) => return Ok(axes.iter().fold(x, |x, axis| axis.nearest(x))),
        (1, ElementType::U8) => return linear_in_fixed_point(x, axes),
        (1, dtype) if is_float(dtype) => linear,
        (2, dtype) if is_float(dtype) => cubic,
        (interp, _) => return Err(format!("interp={interp} is not lowered for images of this element type").into()),
    };
    axes.iter().try_fold(x, |x, axis| Ok(sum(&axis.weighted_neighbours(x, filter)?)))
}

/// The weights of the neighbours on both sides, given the distance from the nearest one before.
type Filter = fn(Value) -> Vec<Value>;

fn linear(distance: Value) -> Vec<Value> {
    vec![1.0 - distance, distance]
}

/// Keys' cubic convolution, with a = -0.75.
fn cubic(distance: Value) -> Vec<Value> {
    let near = |d: Value| (1.25 * d - 2.25) * d * d + 1.0;
    let far = |d: Value| -0.75 * (d - 1.0) * (d - 2.0) * (d - 2.0);
    vec![far(1.0 + distance), near(distance), near(1.0 - distance), far(2.0 - distance)]
}

fn sum(terms: &[Value]) -> Value {
    terms[1..].iter().fold(terms[0], |sum, &term| sum + term)
}

struct ResizedAxis {
    axis: usize,
    length: Value,
    target: Value,
}

impl ResizedAxis {
    /// Where each pixel of the result, moved by `shift`, lies in the input. It rounds as OpenCV does.
    fn sources(&self, shift: f32) -> Value {
        let double = |x| cast(x, ElementType::F64);
        (double(arange(self.target)) + shift) * (1.0 / (double(self.target) / double(self.length))) - shift
    }

    fn pixels(&self, x: Value, positions: Value) -> Value {
        let indices = add("Max", [cast(positions, ElementType::I64), list(&[0])]);
        gather(x, add("Min", [indices, self.length - list(&[1])]), self.axis)
    }

    fn nearest(&self, x: Value) -> Value {
        self.pixels(x, self.sources(0.0))
    }

    /// The terms whose sum is the result.
    fn weighted_neighbours(&self, x: Value, filter: Filter) -> Result<Vec<Value>> {
        let sources = cast(self.sources(0.5), ElementType::F32);
        let before = add("Floor", [sources]);
        let weights = filter(along(sources - before, self.axis, rank(x)?));
        let offsets = 1 - weights.len() as i32 / 2..;
        let term = |(offset, weight)| self.pixels(x, before + offset as f32) * cast(weight, x.element_type());
        Ok(offsets.zip(weights).map(term).collect())
    }
}

/// OpenCV interpolates bytes with weights of 11 fractional bits, and drops low bits on the way. Floats would often be
/// off by one.
fn linear_in_fixed_point(x: Value, [rows, columns]: [ResizedAxis; 2]) -> Result<Value> {
    let filter: Filter =
        |distance| linear(distance).into_iter().map(|weight| add("Round", [weight * 2048.0])).collect();
    let shift_right = |x: Value, bits: u32| x / like(x, f64::from(1 << bits));
    let wide = sum(&columns.weighted_neighbours(cast(x, ElementType::I32), filter)?);
    let terms = rows.weighted_neighbours(shift_right(wide, 4), filter)?;
    let total = sum(&Vec::from_iter(terms.into_iter().map(|term| shift_right(term, 16))));
    Ok(cast(shift_right(total + 2.0, 2), ElementType::U8))
}
