//! `NonMaxSuppression`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tensorcell_ir::{DType, Dim, Fact, Facts, Tensor};

use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::kernels::convert::{read, read_scalar};
use crate::kernels::number::float_sort_key;
use crate::kernels::simd::vectorized;
use crate::operators::movement::tensor;
use crate::{Call, Kernel, Operator, Result, Traits, Value, cost};

pub(super) fn operator() -> Operator {
    Operator::define(schemas::NON_MAX_SUPPRESSION, rule, kernel).with(Traits::DISCONTINUOUS).with_cost(operations)
}

mod schemas {
    pub const NON_MAX_SUPPRESSION: &str = "NonMaxSuppression 10 11;
        (boxes: f32, scores: f32, max_output_boxes_per_class?: i64, iou_threshold?: f32, score_threshold?: f32)
            -> (selected_indices: i64);
        <center_point_box = 0>";
}

/// For each class, every box may be compared with every other.
fn operations(sizes: &cost::Sizes<'_>) -> f64 {
    sizes.largest_other() * sizes.longest_axis()
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let size = |axis| call.input(0).dims().and_then(|dims| dims.get(axis)).unwrap_or(&Dim::Unknown);
    call.expect_dims(0, [size(0), size(1), &Dim::Known(4)])?;
    call.expect_dims(1, [size(0), &Dim::Unknown, size(1)])?;
    one(Fact::tensor(DType::I64, [Dim::Unknown, Dim::Known(3)]))
}

/// The lower and upper bound along each of two axes, and the area.
type Extent = [f32; 5];

fn extent(&[a, b, c, d]: &[f32; 4], centred: bool) -> Extent {
    let [low_a, low_b, high_a, high_b] = match centred {
        true => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        false => [a.min(c), b.min(d), a.max(c), b.max(d)],
    };
    [low_a, high_a, low_b, high_b, (high_a - low_a) * (high_b - low_b)]
}

/// Boxes in struct-of-arrays form, so that one is compared with many at once. An unused slot has an empty box.
type Group = [[f32; LANES]; 5];
const LANES: usize = 16;

#[inline(always)]
fn overlaps(group: &Group, [low_a, high_a, low_b, high_b, area]: Extent, threshold: f32) -> bool {
    let mut found = false;
    let [lows_a, highs_a, lows_b, highs_b, areas] = group;
    let shared = |low: f32, high: f32, other_low: f32, other_high: f32| {
        (if high < other_high { high } else { other_high }) - if low > other_low { low } else { other_low }
    };
    for lane in 0..LANES {
        let a = shared(low_a, high_a, lows_a[lane], highs_a[lane]);
        let b = shared(low_b, high_b, lows_b[lane], highs_b[lane]);
        found |= (a > 0.0) & (b > 0.0) & (a * b / (area + areas[lane] - a * b) > threshold);
    }
    found
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let centred = call.flag("center_point_box", false)?;
    Kernel::general(move |inputs, _| {
        let given = |index: usize| inputs.get(index).is_some_and(Option::is_some).then(|| tensor(inputs, index));
        let number = |index, name| {
            let given = given(index).transpose()?.filter(|tensor| !tensor.is_empty());
            given.map(|tensor| read_scalar::<f64>((&tensor).into(), name)).transpose()
        };
        let most = number(2, "max_output_boxes_per_class")?.unwrap_or(0.0) as usize;
        let overlap = number(3, "iou_threshold")?.unwrap_or(0.0) as f32;
        let least = number(4, "score_threshold")?;
        ensure!((0.0..=1.0).contains(&overlap), "its iou_threshold, {overlap}, must be from 0 to 1");
        let boxes = tensor(inputs, 0)?;
        let scores = tensor(inputs, 1)?;
        let classes = scores.shape()[1];
        let count = scores.shape()[2];
        let boxes = read::<f32>((&boxes).into())?;
        let scores = read::<f32>((&scores).into())?;
        let mut chosen = Vec::new();
        let mut queue = BinaryHeap::new();
        let mut kept = Vec::<Group>::new();
        for (row, scores) in scores.chunks(count.max(1)).enumerate() {
            let boxes = &boxes.as_chunks().0[row / classes * count..];
            let passing = scores.iter().enumerate().filter(|(_, score)| least.is_none_or(|x| f64::from(**score) > x));
            queue.clear();
            queue.extend(passing.map(|(index, &score)| (float_sort_key(score.into()), Reverse(index))));
            kept.clear();
            let mut taken = 0;
            while let Some((_, Reverse(index))) = queue.pop().filter(|_| taken < most) {
                crate::progress(taken + 64);
                let extent = extent(&boxes[index], centred);
                let suppressed = vectorized!(f32, {
                    let mut groups = kept.iter();
                    loop {
                        let Some(group) = groups.next() else { break false };
                        if overlaps(group, extent, overlap) {
                            break true;
                        }
                    }
                });
                if !suppressed {
                    kept.resize(taken / LANES + 1, Group::default());
                    kept[taken / LANES].iter_mut().zip(extent).for_each(|(lanes, value)| lanes[taken % LANES] = value);
                    chosen.extend([row / classes, row % classes, index].map(|index| index as i64));
                    taken += 1;
                }
            }
        }
        Ok(vec![Value::from(Tensor::new(&[chosen.len() / 3, 3], chosen)?)])
    })
}

#[test]
fn cases() {
    crate::cases::check(
        "
        11 NonMaxSuppression: f32[1,3,4]{0,0,1,1,1,1.1,0,0,0,5,1,6}; f32[1,1,3]{0.5,0.9,0.5}; i64[]{9}; f32[]{0.5}
           -> i64[2,3]{0,0,1,0,0,2}
        11 NonMaxSuppression: f32[1,1,4]{0,0,1,1}; f32[1,1,1]{1} -> i64[0,3]{}
        11 NonMaxSuppression: f32[1,2,4]{0}; f32[1,1,3]{1} -> error: must have shape
        ",
    );
}
