//! Non-maximum suppression. A detection is a row of `[batch, rows, fields]`. MXNet keeps the number of rows, and fills
//! those that it does not need with -1.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::boxes::{Format, clip_to_unit, columns, decode, pairs};
use super::{Operator, operator};
use crate::build::{add, arange, cast, concat, fill, join, like, list, rank, reduce, scalar, size, sizes};
use crate::build::{unsqueeze, widen};
use crate::call::Call;
use crate::ranks::Rank;

pub const OPERATORS: &[Operator] = &[
    operator(
        "_contrib_box_nms _contrib_box_non_maximum_suppression",
        Rank::Rule(|call, ranks| {
            ranks.need(call.x()?, 3);
            ranks.follow(call, 0)
        }),
        box_nms,
    ),
    operator(
        "_contrib_MultiBoxDetection",
        Rank::Rule(|call, ranks| {
            call.inputs.iter().zip([3, 2, 3]).for_each(|(&input, rank)| ranks.fix(input, rank));
            ranks.fix_results(call, 3);
            Ok(())
        }),
        multibox_detection,
    ),
];

#[derive(Clone, Copy)]
struct Detections {
    rows: Value,
    /// Booleans of shape `[batch, rows, 1]`.
    is_valid: Value,
}

impl Detections {
    /// The valid rows by falling score and then filler, `limit` in all at most. Equal scores keep their order.
    fn sorted(self, scores: Value, limit: Option<i64>) -> Self {
        let count = limit.map_or(size(self.rows, 1), |limit| add("Min", [size(self.rows, 1), list(&[limit])]));
        let lowest = like(scores, f64::NEG_INFINITY);
        let keys = add("Squeeze", [add("Where", [self.is_valid, scores, lowest]), list(&[2])]);
        let best = op("TopK", [keys, count]).add_with_outputs(2);
        let indices = add("Expand", [unsqueeze(best[1], &[2]), join(&[list(&[1, 1]), size(self.rows, 2)])]);
        let rows = op("GatherElements", [self.rows, indices]).with("axis", 1).add();
        let is_valid = unsqueeze(add("Greater", [best[0], lowest]), &[2]);
        Self { rows: add("Where", [is_valid, rows, like(rows, -1.0)]), is_valid }
    }

    /// The valid rows in their order, and then filler.
    fn compacted(self) -> Value {
        self.sorted(scalar(ElementType::F32, 0.0), None).rows
    }

    /// Which valid rows overlap no earlier survivor of their class by more than `threshold`.
    fn survivors(self, corners: Value, classes: Option<Value>, threshold: f32) -> Value {
        // ONNX flips a box whose corners are in the wrong order. In MXNet it overlaps nothing, like an empty one.
        let [starts, ends] = pairs(corners);
        let is_ordered = add("Less", [starts, ends]);
        let has_area = add("And", [columns(is_ordered, 0, 1), columns(is_ordered, 1, 2)]);
        let corners = cast(add("Where", [has_area, corners, like(corners, 0.0)]), ElementType::F32);

        // ONNX wants a score for each box in each class, so a box scores 0 in the classes of others.
        let mut takes_part = self.is_valid.transpose(&[0, 2, 1]);
        if let Some(classes) = classes {
            let classes = cast(classes, ElementType::I64).transpose(&[0, 2, 1]);
            let distinct = unsqueeze(add("Unique", [classes]), &[1]);
            takes_part = add("And", [takes_part, add("Equal", [classes, distinct])]);
        }
        let count = size(self.rows, 1);
        let float = |number| scalar(ElementType::F32, number);
        let scores = add("Where", [takes_part, cast(count - arange(count), ElementType::F32), float(0.0)]);
        let thresholds = [threshold.into(), 0.5].map(|number| unsqueeze(float(number), &[0]));
        let selected = add("NonMaxSuppression", [corners, scores, count, thresholds[0], thresholds[1]]);

        let positions = op("Gather", [selected, list(&[0, 2])]).with("axis", 1).add();
        let zeros = fill(ElementType::F32, 0.0, sizes(self.rows, 0, 2));
        let marks = add("ScatterND", [zeros, positions, fill(ElementType::F32, 1.0, size(positions, 0))]);
        unsqueeze(cast(marks, ElementType::BOOL), &[2])
    }
}

/// `Gather` refuses a field that the rows do not have, where `Slice` would give nothing.
fn fields(rows: Value, first: i64, count: i64) -> Value {
    op("Gather", [rows, list(&Vec::from_iter(first..first + count))]).with("axis", 2).add()
}

fn box_nms(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let rank = Some(rank(x)?).filter(|&rank| rank >= 2).ok_or("its input needs an axis of boxes and one of fields")?;
    let limit = Some(call.int("topk", -1)?).filter(|&limit| limit >= 0);
    if limit == Some(0) {
        return Ok(x);
    }
    let index = |key, default| call.maybe::<u16>(key).map(|index| index.map_or(default, i64::from));
    let coordinates = index("coord_start", 2)?;
    let class_index = Some(call.int("id_index", -1)?).filter(|&index| index >= 0);
    let threshold = Some(call.real("overlap_thresh", 0.5)? as f32).filter(|&threshold| threshold >= 0.0);
    let threshold = threshold.ok_or_else(|| call.bad("overlap_thresh"))?.min(1.0);
    let in_format = Format::of(call, "in_format", Format::Corner)?;
    let out_format = Format::of(call, "out_format", Format::Corner)?;

    let rows = widen(if rank == 3 { x } else { add("Reshape", [x, join(&[list(&[-1]), sizes(x, rank - 2, rank)])]) });
    let scores = fields(rows, index("score_index", 1)?, 1);
    let mut is_valid = add("Greater", [scores, widen(like(x, call.real("valid_thresh", 0.0)?))]);
    if let Some(index) = class_index {
        let is_background = add("Equal", [fields(rows, index, 1), like(rows, call.real("background_id", -1.0)?)]);
        is_valid = add("And", [is_valid, add("Not", [is_background])]);
    }
    let best = Detections { rows, is_valid }.sorted(scores, limit);
    let across_classes = call.flag("force_suppress", false)?;
    let classes = class_index.filter(|_| !across_classes).map(|index| fields(best.rows, index, 1));
    let is_valid = best.survivors(in_format.to_corners(fields(best.rows, coordinates, 4)), classes, threshold);
    let mut kept = Detections { is_valid, ..best }.compacted();

    if in_format != out_format {
        let boxes = fields(kept, coordinates, 4);
        let converted =
            if in_format == Format::Center { in_format.to_corners(boxes) } else { in_format.to_centers(boxes) };
        // MXNet takes every box that starts with a negative number for filler.
        let boxes = add("Where", [add("Less", [columns(boxes, 0, 1), like(boxes, 0.0)]), boxes, converted]);
        kept = concat(&[columns(kept, 0, coordinates), boxes, columns(kept, coordinates + 4, i64::MAX)], 2);
    }
    if limit.is_some() {
        let pads = join(&[list(&[0; 4]), size(rows, 1) - size(kept, 1), list(&[0])]);
        kept = add("Pad", [kept, pads, like(kept, -1.0)]);
    }
    Ok(cast(add("Reshape", [kept, sizes(x, 0, rank)]), x.element_type()))
}

/// Each row is a class, a score and two corners. A suppressed row stays in its place, with the class -1.
///
/// Class 0 is the background, whatever `background_id` says: MXNet's kernels do not read that option.
fn multibox_detection(call: &Call) -> Result<Value> {
    let probabilities = widen(call.x()?);
    let dtype = probabilities.element_type();
    let foreground = add("Slice", [probabilities, list(&[1]), list(&[i64::MAX]), list(&[1])]);
    let scores = unsqueeze(reduce("ReduceMax", foreground, &[1], false), &[2]);
    let classes = unsqueeze(op("ArgMax", [foreground]).with("axis", 1).with("keepdims", 0).add(), &[2]);

    let variances = Some(call.reals("variances", &[0.1, 0.1, 0.2, 0.2])?).filter(|variances| variances.len() == 4);
    let predictions = add("Reshape", [widen(call.input(1)?), join(&[list(&[0]), size(probabilities, 2), list(&[4])])]);
    let anchors = Format::Corner.to_centers(widen(call.input(2)?));
    let boxes = decode(predictions, anchors, &variances.ok_or_else(|| call.bad("variances"))?, None);
    let boxes = if call.flag("clip", true)? { clip_to_unit(boxes) } else { boxes };

    // The search for the best class starts from a score of -1, and finds none unless one is greater.
    let least_score = (call.real("threshold", 0.01)? as f32).max((-1f32).next_up());
    let is_valid = add("GreaterOrEqual", [scores, like(scores, least_score.into())]);
    let all = Detections { rows: concat(&[cast(classes, dtype), scores, boxes], 2), is_valid };
    let threshold = call.real("nms_threshold", 0.5)? as f32;
    if !(threshold > 0.0 && threshold <= 1.0) {
        return Ok(cast(all.compacted(), call.x()?.element_type()));
    }
    let limit = Some(call.int("nms_topk", -1)?).filter(|&limit| limit > 0);
    let best = all.sorted(scores, limit);
    let classes = (!call.flag("force_suppress", false)?).then(|| columns(best.rows, 0, 1));
    // Here an overlap that equals the threshold suppresses too.
    let mut survives = best.survivors(columns(best.rows, 2, 6), classes, threshold.next_down());
    let mut rows = best.rows;
    if let Some(limit) = limit {
        // MXNet sorts only the first rows. The others are as before the sort, and count as suppressed.
        let others = add("Slice", [all.compacted(), list(&[limit]), list(&[i64::MAX]), list(&[1])]);
        survives = concat(&[survives, fill(ElementType::BOOL, 0.0, join(&[sizes(others, 0, 2), list(&[1])]))], 1);
        rows = concat(&[rows, others], 1);
    }
    let rows = concat(&[add("Where", [survives, columns(rows, 0, 1), like(rows, -1.0)]), columns(rows, 1, 6)], 2);
    Ok(cast(add("Reshape", [rows, sizes(all.rows, 0, 3)]), call.x()?.element_type()))
}
