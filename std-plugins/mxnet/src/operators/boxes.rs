//! Bounding boxes, whose coordinates lie along the last axis: priors, decoding and overlaps.

use tensorcell_sdk::{Result, Value};

use super::{Operator, operator};
use crate::build::{add, arange, cast, concat, floats, like, list, rank, size, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator(
        "_contrib_MultiBoxPrior",
        Rank::Rule(|call, ranks| {
            ranks.fix(call.x()?, 4);
            ranks.fix_results(call, 3);
            Ok(())
        }),
        priors,
    ),
    operator(
        "_contrib_box_decode",
        Rank::Rule(|call, ranks| {
            ranks.prefer(call.input(1)?, 3);
            ranks.note(call, Rank::Fixed(3))
        }),
        |call| {
            let anchors = Format::of(call, "format", Format::Center)?.to_centers(call.input(1)?.reshape(&[1, -1, 4]));
            let scales = ["std0", "std1", "std2", "std3"].into_iter().map(|key| Ok(call.real(key, 1.0)? as f32));
            let limit = Some(call.real("clip", -1.0)?).filter(|&limit| limit > 0.0);
            Ok(decode(call.x()?, anchors, &scales.collect::<Result<Vec<_>>>()?, limit))
        },
    ),
    operator("_contrib_box_iou", Rank::Rule(iou_ranks), iou),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// Left, top, right and bottom.
    Corner,
    /// The centre's x and y, the width and the height.
    Center,
}

impl Format {
    pub fn of(call: &Call, key: &str, default: Self) -> Result<Self> {
        match call.text(key).as_deref() {
            None => Ok(default),
            Some("corner") => Ok(Self::Corner),
            Some("center") => Ok(Self::Center),
            Some(_) => Err(call.bad(key)),
        }
    }

    pub fn to_corners(self, boxes: Value) -> Value {
        if self == Self::Corner {
            return boxes;
        }
        let [centers, sizes] = pairs(boxes);
        around(centers, sizes)
    }

    pub fn to_centers(self, boxes: Value) -> Value {
        if self == Self::Center {
            return boxes;
        }
        let [starts, ends] = pairs(boxes);
        concat(&[(starts + ends) * 0.5, ends - starts], -1)
    }
}

/// A range of the last axis.
pub fn columns(x: Value, start: i64, end: i64) -> Value {
    add("Slice", [x, list(&[start]), list(&[end]), list(&[-1])])
}

/// The first two coordinates, and the others.
pub fn pairs(boxes: Value) -> [Value; 2] {
    [columns(boxes, 0, 2), columns(boxes, 2, i64::MAX)]
}

fn around(centers: Value, sizes: Value) -> Value {
    let halves = sizes * 0.5;
    concat(&[centers - halves, centers + halves], -1)
}

/// The corners of anchors, given by their centres, once a network's predictions have moved and scaled them.
pub fn decode(predictions: Value, anchors: Value, scales: &[f32], log_scale_limit: Option<f64>) -> Value {
    let [shifts, log_scales] = pairs(predictions * floats(predictions.element_type(), scales));
    let [centers, sizes] = pairs(anchors);
    let log_scales = log_scale_limit.map_or(log_scales, |limit| add("Min", [log_scales, like(log_scales, limit)]));
    around(shifts * sizes + centers, add("Exp", [log_scales]) * sizes)
}

/// For each pixel, every size at the first ratio, and then the first size at every other ratio.
fn priors(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let dtype = x.element_type();
    let sizes = call.reals("sizes", &[1.0])?;
    let ratios = call.reals("ratios", &[1.0])?;
    let [step_y, step_x] = call.reals("steps", &[-1.0; 2])?[..] else { return Err(call.bad("steps")) };
    let [offset_y, offset_x] = call.reals("offsets", &[0.5; 2])?[..] else { return Err(call.bad("offsets")) };

    let length = |axis| cast(size(x, axis), dtype);
    let centers = |axis, offset: f32, step: f32| {
        let positions = cast(arange(size(x, axis)), dtype) + offset;
        if step_y > 0.0 && step_x > 0.0 { positions * step } else { positions / length(axis) }
    };
    let is_x = floats(dtype, &[1.0, 0.0, 1.0, 0.0]);
    let is_y = 1.0 - is_x;
    let rows = unsqueeze(centers(2, offset_y, step_y), &[1, 2, 3]) * is_y;
    let columns = unsqueeze(centers(3, offset_x, step_x), &[1, 2]) * is_x;

    let shapes = sizes.iter().map(|&size| (size, ratios[0])).chain(ratios[1..].iter().map(|&ratio| (sizes[0], ratio)));
    let extents = shapes.flat_map(|(size, ratio)| {
        let half_width = size * ratio.sqrt() / 2.0;
        let half_height = size / ratio.sqrt() / 2.0;
        [-half_width, -half_height, half_width, half_height]
    });
    // Sizes are fractions of the height.
    let extents = floats(dtype, &Vec::from_iter(extents)).reshape(&[-1, 4]) * (is_x * length(2) / length(3) + is_y);
    let boxes = (rows + columns + extents).reshape(&[1, -1, 4]);
    Ok(if call.flag("clip", false)? { clip_to_unit(boxes) } else { boxes })
}

pub fn clip_to_unit(boxes: Value) -> Value {
    add("Clip", [boxes, like(boxes, 0.0), like(boxes, 1.0)])
}

fn iou_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let other = call.input(1)?;
    call.inputs.iter().for_each(|&boxes| ranks.need(boxes, 2));
    let rank = ranks.of(other).unwrap_or(2);
    ranks.follow(call, rank as i64 - 2)
}

/// Of each box of the first input with each of the second.
fn iou(call: &Call) -> Result<Value> {
    let format = Format::of(call, "format", Format::Corner)?;
    let left = call.x()?;
    let right = call.input(1)?;
    let new_axes = Vec::from_iter((rank(left)? as i64 - 1..).take(rank(right)?.saturating_sub(1)));
    let [left_starts, left_ends] = pairs(unsqueeze(format.to_corners(left), &new_axes));
    let [right_starts, right_ends] = pairs(format.to_corners(right));
    let zero = like(left, 0.0);
    let area = |starts: Value, ends: Value| {
        let sides = add("Max", [ends - starts, zero]);
        columns(sides, 0, 1) * columns(sides, 1, 2)
    };
    let shared = area(add("Max", [left_starts, right_starts]), add("Min", [left_ends, right_ends]));
    let ratio = shared / (area(left_starts, left_ends) + area(right_starts, right_ends) - shared);
    Ok(add("Squeeze", [add("Where", [add("Greater", [shared, zero]), ratio, zero]), list(&[-1])]))
}
