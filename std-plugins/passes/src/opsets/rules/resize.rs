//! `Upsample`, `Resize`, `GridSample` and `RoiAlign`.

use tensorcell_sdk::{Dim, ElementType, Value, op};

use super::movement::spread;
use crate::opsets::build::{apply, cast, concat, floats, select};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, element_type, is_empty, rank};

const COORDINATES: &str = "coordinate_transformation_mode";

fn constant_scales(scales: Value) -> Option<Vec<f32>> {
    Some(scales.floats()?.into_iter().map(|scale| scale as f32).collect())
}

pub fn scales_to_input(node: &mut Rewrite<'_>) -> Outcome {
    node.set_input(1, floats(&node.get::<Vec<f32>>("scales")?));
    node.remove(&["scales"]);
    Ok(())
}

pub fn scales_to_attribute(node: &mut Rewrite<'_>) -> Outcome {
    let scales = constant_scales(node.input(1)?).ok_or_else(|| node.not_constant(1, "scales"))?;
    node.set("scales", Setting::Floats(scales));
    node.inputs.truncate(1);
    Ok(())
}

pub fn upsample_to_resize(node: &mut Rewrite<'_>) -> Outcome {
    node.operator = "Resize".into();
    Ok(())
}

pub fn resize_to_upsample(node: &mut Rewrite<'_>) -> Outcome {
    let scales = constant_scales(node.input(1)?).ok_or_else(|| node.not_constant(1, "scales"))?;
    node.operator = "Upsample".into();
    node.require(scales.iter().all(|&scale| scale >= 1.), "a scale below 1")
}

/// In opset 10 the coordinates are asymmetric. The nearest one is rounded down on axes that grow, and up on the others.
pub fn with_coordinate_modes(node: &mut Rewrite<'_>) -> Outcome {
    let scales = node.input(1)?;
    node.set(COORDINATES, Setting::Text("asymmetric"));
    node.inputs = vec![node.optional(0), Some(floats(&[])), Some(scales)];
    if node.text("mode")? != "nearest" {
        return Ok(());
    }
    let known = constant_scales(scales);
    let all = |holds: fn(&f32) -> bool| known.as_ref().is_some_and(|known| known.iter().all(holds));
    if node.original_operator == "Upsample" || all(|&scale| scale >= 1.) {
        node.set("nearest_mode", Setting::Text("floor"));
        return Ok(());
    }
    node.set("nearest_mode", Setting::Text("ceil"));
    if all(|&scale| scale <= 1.) {
        return Ok(());
    }
    let one = floats(&[1.]);
    node.set_input(2, apply("Min", &[scales, one]));
    let shrunk = node.add_copy()[0];
    node.set_input(0, shrunk);
    node.set_input(2, apply("Max", &[scales, one]));
    node.set("nearest_mode", Setting::Text("floor"));
    Ok(())
}

/// The scales that give exactly these sizes.
fn scales_for(x: Value, sizes: Value) -> Option<Vec<f32>> {
    let scale = |(own, size): (&Dim, Dim)| {
        if own.same(&size) {
            return Some(1.);
        }
        let [own, size] = [own.fixed()? as f32, size.fixed()? as f32];
        Some(size / own).filter(|scale| (own * scale).floor() == size)
    };
    x.shape()?.iter().zip(sizes.elements()?).map(scale).collect()
}

pub fn without_coordinate_modes(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let scales = match node.optional(3).filter(|&sizes| !is_empty(sizes)) {
        Some(sizes) => floats(&scales_for(x, sizes).ok_or("its input sizes needs opset 11")?),
        None => node.input(2)?,
    };
    let known = constant_scales(scales);
    let all = |holds: fn(&f32) -> bool| known.as_ref().is_some_and(|known| known.iter().all(holds));
    let [mode, coordinates, rounding] = [node.text("mode")?, node.text(COORDINATES)?, node.text("nearest_mode")?];
    let is_as_before = match (mode.as_str(), coordinates.as_str(), rounding.as_str()) {
        ("linear", "asymmetric", _) => true,
        ("nearest", "asymmetric", "floor") => all(|&scale| scale >= 1.),
        ("nearest", "asymmetric", "ceil") => all(|&scale| scale <= 1.),
        // Whole scales repeat each element.
        ("nearest", "half_pixel" | "pytorch_half_pixel", "round_prefer_floor" | "round_prefer_ceil") => {
            all(|scale| scale.fract() == 0.)
        }
        _ => false,
    };
    node.require(is_as_before, &format!("this {mode} interpolation with {coordinates} coordinates"))?;
    node.remove(&[COORDINATES, "cubic_coeff_a", "exclude_outside", "extrapolation_value", "nearest_mode"]);
    node.inputs = vec![Some(x), Some(scales)];
    Ok(())
}

/// Opset 13 omits the inputs that were empty, and has no `tf_half_pixel_for_nn`, which is `half_pixel` plus 0.5.
pub fn with_optional_inputs(node: &mut Rewrite<'_>) -> Outcome {
    let has_sizes = node.optional(3).is_some_and(|sizes| !is_empty(sizes));
    node.inputs.resize(if has_sizes { 4 } else { 3 }, None);
    if has_sizes {
        node.inputs[2] = None;
    }
    node.inputs[1] = node.inputs[1].filter(|&roi| !is_empty(roi));
    if node.text(COORDINATES)? == "tf_half_pixel_for_nn" {
        if node.text("mode")? != "nearest" || node.text("nearest_mode")? != "floor" {
            return Err("opset 13 has an equivalent of tf_half_pixel_for_nn only with nearest_mode = floor".into());
        }
        node.set(COORDINATES, Setting::Text("half_pixel"));
        node.set("nearest_mode", Setting::Text("round_prefer_ceil"));
    }
    Ok(())
}

pub fn without_optional_inputs(node: &mut Rewrite<'_>) -> Outcome {
    for index in [1, 2] {
        if node.optional(index).is_none() {
            node.set_input(index, floats(&[]));
        }
    }
    Ok(())
}

pub fn of_all_axes(node: &mut Rewrite<'_>) -> Outcome {
    node.remove_default("antialias")?;
    let [roi, scales, sizes] = [1, 2, 3].map(|index| node.optional(index).filter(|&input| !is_empty(input)));
    if sizes.is_some() {
        node.remove_default("keep_aspect_ratio_policy")?;
    }
    node.remove(&["axes", "keep_aspect_ratio_policy"]);
    let axes = node.ints("axes");
    if axes.is_empty() {
        return Ok(());
    }
    let x = node.input(0)?;
    let rank = rank(x)?;
    if let Some(roi) = roi {
        let whole = cast(floats(&[vec![0.; rank], vec![1.; rank]].concat()), element_type(roi)?);
        node.set_input(1, spread(roi, whole, &axes, rank, 2)?);
    }
    if let Some(scales) = scales {
        node.set_input(2, spread(scales, floats(&vec![1.; rank]), &axes, rank, 1)?);
    }
    if let Some(sizes) = sizes {
        node.set_input(3, spread(sizes, apply("Shape", &[x]), &axes, rank, 1)?);
    }
    Ok(())
}

/// `half_pixel_symmetric` shifts the coordinates where a scale gives a fractional size. A region of interest can express
/// that, once the input has a border that stands for the clamping of coordinates.
pub fn without_symmetric_mode(node: &mut Rewrite<'_>) -> Outcome {
    if node.text(COORDINATES)? != "half_pixel_symmetric" {
        return Ok(());
    }
    node.set(COORDINATES, Setting::Text("half_pixel"));
    let Some(scales) = node.optional(2).filter(|&scales| !is_empty(scales)) else {
        return node.require(node.text("keep_aspect_ratio_policy")? == "stretch", "this use of half_pixel_symmetric");
    };
    if constant_scales(scales).is_some_and(|scales| scales.iter().all(|scale| scale.fract() == 0.)) {
        return Ok(());
    }
    let is_plain = node.text("mode")? != "nearest" && node.int("antialias")? == 0 && node.int("exclude_outside")? == 0;
    node.require(is_plain, "this use of half_pixel_symmetric")?;
    let x = node.input(0)?;
    let scales = match &node.ints("axes")[..] {
        [] => scales,
        axes => spread(scales, floats(&vec![1.; rank(x)?]), axes, rank(x)?, 1)?,
    };
    let [zero, half, one, two] = [0., 0.5, 1., 2.].map(|number| floats(&[number]));
    let own = cast(apply("Shape", &[x]), ElementType::F32);
    let new = apply("Floor", &[own * scales]);
    let is_kept = apply("Equal", &[scales, one]);
    // Runtimes do not crop an axis whose size stays the same.
    let border = select(is_kept, zero, select(apply("Equal", &[new, own + two]), two, one));
    let half_span = select(is_kept, half, half * (new - one) / scales / (own + two * border - one));
    let pads = cast(concat(&[border, border], 0), ElementType::I64);
    let padded = op("Pad", [x, pads]).with("mode", "edge".to_owned()).add();
    let region = concat(&[half - half_span, half + half_span], 0);
    node.inputs = vec![Some(padded), Some(region), None, Some(cast(new, ElementType::I64))];
    node.set(COORDINATES, Setting::Text("tf_crop_and_resize"));
    node.remove(&["axes", "keep_aspect_ratio_policy"]);
    Ok(())
}

pub fn rename_grid_modes(node: &mut Rewrite<'_>) -> Outcome {
    let mode = node.node.attribute::<String>("mode").unwrap_or_default();
    for (old, new) in [("bilinear", "linear"), ("bicubic", "cubic")] {
        if mode == old || mode == new {
            node.set("mode", Setting::Text(if node.to > node.from { new } else { old }));
        }
    }
    Ok(())
}

pub fn grid_sample_of_images(node: &mut Rewrite<'_>) -> Outcome {
    node.require(rank(node.input(0)?).or(rank(node.input(1)?))? == 4, "an input whose rank is not 4")?;
    rename_grid_modes(node)
}

pub fn roi_align_with_mode(node: &mut Rewrite<'_>) -> Outcome {
    node.set(COORDINATES, Setting::Text("output_half_pixel"));
    Ok(())
}

pub fn roi_align_without_mode(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&[COORDINATES]);
    node.require(node.text(COORDINATES)? == "output_half_pixel", "half_pixel")
}
