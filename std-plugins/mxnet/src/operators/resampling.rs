//! Resampling of feature maps.

use tensorcell_sdk::{ElementType, NewNode, Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, cast, concat, join, list, size, sizes};
use crate::call::Call;
use crate::ranks::Rank;

const IMAGES: Rank = Rank::Rule(|call, ranks| {
    call.inputs.iter().for_each(|&input| ranks.fix(input, 4));
    ranks.follow(call, 0)
});

pub const OPERATORS: &[Operator] = &[
    operator("UpSampling", IMAGES, upsample),
    operator("_contrib_BilinearResize2D", IMAGES, bilinear_resize),
    operator("BilinearSampler", IMAGES, |call| {
        Ok(op("GridSample", [call.x()?, call.input(1)?.transpose(&[0, 2, 3, 1])]).with("align_corners", 1).add())
    }),
];

/// A `Resize` of an image to the height and width in a list.
fn resized(x: Value, height_and_width: Value) -> NewNode {
    op("Resize", [Some(x), None, None, Some(join(&[sizes(x, 0, 2), height_and_width]))])
}

fn upsample(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let scale = call.count("scale")?;
    if call.is("sample_type", "bilinear") {
        let node = op("ConvTranspose", [x, call.input(1)?]).with("group", call.count("num_filter")?);
        return Ok(node.with("strides", vec![scale; 2]).with("pads", vec![scale / 2; 4]).add());
    }
    let nearest = |node: NewNode| {
        let node = node.with("coordinate_transformation_mode", "asymmetric".to_owned());
        node.with("nearest_mode", "floor".to_owned()).add()
    };
    let scales = cast(list(&[1, 1, scale, scale]), ElementType::F32);
    let first = nearest(op("Resize", [Some(x), None, Some(scales)]));
    let others = call.inputs[1..].iter().map(|&other| nearest(resized(other, sizes(first, 2, 4))));
    Ok(match call.is("multi_input_mode", "sum") {
        true => others.fold(first, |sum, other| sum + other),
        false => concat(&Vec::from_iter([first].into_iter().chain(others)), 1),
    })
}

fn bilinear_resize(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let mode = call.word("mode", "size");
    let side = |axis, size_key, scale_key| -> Result<Value> {
        let length = size(x, axis);
        let is_odd = || add("Mod", [length, list(&[2])]);
        let is_even = || list(&[1]) - is_odd();
        let scaled = |length| -> Result<Value> {
            let scale: f32 = call.maybe(scale_key)?.ok_or_else(|| call.bad(scale_key))?;
            Ok(cast(cast(length, ElementType::F32) * scale, ElementType::I64))
        };
        Ok(match mode.as_str() {
            // MXNet ignores `scale_width` unless `scale_height` is given too.
            "size" if call.text("scale_height").is_some() => scaled(length)?,
            "size" => list(&[call.maybe_count(size_key)?.unwrap_or(1)]),
            "like" => size(call.input(1)?, axis),
            "odd_scale" => scaled(length - is_odd())? + is_odd(),
            "to_even_down" => length - is_odd(),
            "to_even_up" => length + is_odd(),
            "to_odd_down" => length - is_even(),
            "to_odd_up" => length + is_even(),
            _ => return Err(call.bad("mode")),
        })
    };
    let target = join(&[side(2, "height", "scale_height")?, side(3, "width", "scale_width")?]);
    // Unlike `half_pixel`, this one gives the first pixel for a result of size 1, as MXNet does.
    let coordinates = if call.flag("align_corners", true)? { "align_corners" } else { "pytorch_half_pixel" };
    let node = resized(x, target).with("mode", "linear".to_owned());
    Ok(node.with("coordinate_transformation_mode", coordinates.to_owned()).add())
}
