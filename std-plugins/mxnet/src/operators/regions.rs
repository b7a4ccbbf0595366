//! Pooling over regions of interest. A region is an index into the batch, and then two corners.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::boxes::columns;
use super::{Operator, operator};
use crate::build::{add, arange, cast, concat, join, like, list, size};
use crate::call::Call;
use crate::ranks::Rank;

const IMAGE_AND_REGIONS: Rank = Rank::Rule(|call, ranks| {
    ranks.fix(call.input(1)?, 2);
    ranks.note(call, Rank::Fixed(4))
});

pub const OPERATORS: &[Operator] = &[
    operator("ROIPooling", IMAGE_AND_REGIONS, |call| {
        let x = call.x()?;
        let regions = Regions::of(call)?;
        let is_used = add("And", [regions.is_used, add("Less", [regions.items, size(x, 0)])]);
        let items = cast(add("Where", [is_used, regions.items, list(&[0])]), x.element_type());
        let pool = op("MaxRoiPool", [x, concat(&[items, regions.corners], 1)]).with("pooled_shape", pooled_size(call)?);
        Ok(zero_unless(is_used, pool.with("spatial_scale", call.real("spatial_scale", 1.0)? as f32).add()))
    }),
    operator("_contrib_ROIAlign", IMAGE_AND_REGIONS, align),
];

struct Regions {
    /// A column of indices into the batch.
    items: Value,
    corners: Value,
    /// A negative index marks a region as padding.
    is_used: Value,
}

impl Regions {
    fn of(call: &Call) -> Result<Self> {
        let regions = call.input(1)?;
        let items = cast(columns(regions, 0, 1), ElementType::I64);
        Ok(Self { items, corners: columns(regions, 1, i64::MAX), is_used: add("GreaterOrEqual", [items, list(&[0])]) })
    }
}

fn pooled_size(call: &Call) -> Result<Vec<i64>> {
    match call.ints("pooled_size")? {
        size if size.len() == 2 && size.iter().all(|side| (1..1 << 15).contains(side)) => Ok(size),
        _ => Err(call.bad("pooled_size")),
    }
}

fn zero_unless(is_used: Value, pooled: Value) -> Value {
    add("Where", [is_used.reshape(&[-1, 1, 1, 1]), pooled, like(pooled, 0.0)])
}

fn align(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let regions = Regions::of(call)?;
    let pooled_size = pooled_size(call)?;
    let coordinates = if call.flag("aligned", false)? { "half_pixel" } else { "output_half_pixel" };
    let items = add("Max", [regions.items, list(&[0])]).reshape(&[-1]);
    let mut pooled = op("RoiAlign", [x, regions.corners, items])
        .with("output_height", pooled_size[0])
        .with("output_width", pooled_size[1])
        .with("spatial_scale", call.real("spatial_scale", 1.0)? as f32)
        .with("sampling_ratio", call.int("sample_ratio", -1)?.max(0))
        .with("coordinate_transformation_mode", coordinates.to_owned())
        .add();
    if call.flag("position_sensitive", false)? {
        // Each bin has a channel of its own, so of every `bins` channels the diagonal is wanted.
        let bins = pooled_size[0] * pooled_size[1];
        let channels = size(x, 1) / list(&[bins]);
        let squares = add("Reshape", [pooled, join(&[list(&[0]), channels, list(&[bins * bins])])]);
        let diagonal = (arange(list(&[bins])) * list(&[bins + 1])).reshape(&pooled_size);
        pooled = op("Gather", [squares, diagonal]).with("axis", 2).add();
    }
    Ok(zero_unless(regions.is_used, pooled))
}
