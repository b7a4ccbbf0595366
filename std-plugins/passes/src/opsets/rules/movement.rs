//! Operators that reshape, cut or pad tensors.

use tensorcell_sdk::{Dim, ElementType, Graph, Tensor, Value, op};

use crate::opsets::build::{apply, cast, concat, int, list, number, reshape_like, size, slice};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, element_type, index, known_ints, rank, shape};

pub fn flatten_of_floats(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    if element_type(x)?.is_float() {
        return Ok(());
    }
    let rows = (0..node.int("axis")?.min(rank(x)? as i64)).fold(list(&[1]), |rows, axis| rows * size(x, axis));
    node.replace(&[apply("Reshape", &[x, concat(&[rows, list(&[-1])], 0)])])
}

/// The older operator reads a 0 in the target as the size of the same axis of its input.
pub fn reshape_without_allowzero(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["allowzero"]);
    if node.int("allowzero")? == 0 {
        return Ok(());
    }
    let x = node.input(0)?;
    let target = node.input(1)?;
    let own = x.shape().unwrap_or_default();
    let means_the_same = |(axis, size): (usize, &Dim)| {
        size.fixed().is_some_and(|size| size != 0) || own.get(axis).is_some_and(|own| own.same(size))
    };
    // A target with a -1 may have no 0.
    let has_no_zero = x.fixed_shape().is_some_and(|shape| !shape.contains(&0))
        || target
            .elements()
            .is_some_and(|it| it.contains(&Dim::Fixed(-1)) || it.iter().enumerate().all(means_the_same));
    if has_no_zero {
        return Ok(());
    }
    // If the input is empty, this makes every axis 0, so a 0 in the target stays one. Otherwise it repeats nothing.
    let [count @ 1..=64] = target.fixed_shape().unwrap_or_default()[..] else {
        return node.require(false, "allowzero with a target of unknown length");
    };
    let mut column = vec![1; count as usize];
    column[0] = -1;
    let has_elements = cast(cast(apply("Size", &[x]), ElementType::BOOL), ElementType::I64);
    node.set_input(0, apply("Tile", &[x.reshape(&column), list(&vec![1; count as usize]) * has_elements]));
    Ok(())
}

pub fn whole_shape(node: &mut Rewrite<'_>) -> Outcome {
    let start = node.int("start")?;
    let end = node.int("end").unwrap_or(i64::MAX);
    node.remove(&["start", "end"]);
    if (start, end) == (0, i64::MAX) {
        return Ok(());
    }
    node.replace(&[slice(apply("Shape", &[node.input(0)?]), 0, list(&[start]), list(&[end]), 1)])
}

pub fn slice_to_inputs(node: &mut Rewrite<'_>) -> Outcome {
    node.set_input(1, list(&node.ints("starts")));
    node.set_input(2, list(&node.ints("ends")));
    if let Ok(axes) = node.get::<Vec<i64>>("axes") {
        node.set_input(3, list(&axes));
    }
    node.remove(&["starts", "ends", "axes"]);
    Ok(())
}

pub fn slice_to_attributes(node: &mut Rewrite<'_>) -> Outcome {
    node.require(node.constant_ints(4, "steps")?.iter().all(|&step| step == 1), "a step other than 1")?;
    for (index, name) in [(1, "starts"), (2, "ends"), (3, "axes")] {
        if node.optional(index).is_some() {
            node.set(name, Setting::Ints(node.constant_ints(index, name)?));
        }
    }
    node.inputs.truncate(1);
    Ok(())
}

pub fn split_with_count(node: &mut Rewrite<'_>) -> Outcome {
    if node.optional(1).is_none() {
        node.set("num_outputs", Setting::Int(node.outputs.len() as i64));
    }
    Ok(())
}

/// With `num_outputs` the last part may be smaller, whereas the older operator demands equal parts.
pub fn split_without_count(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["num_outputs"]);
    if node.optional(1).is_some() {
        return Ok(());
    }
    let count = node.outputs.len().max(1) as i64;
    let total = size(node.input(0)?, node.int("axis")?);
    // If nothing is left for the last part, the node fails in either form. A branch that is never taken may hold one.
    let is_uneven = |total: i64| total % count != 0 && (total / count + 1) * (count - 1) <= total;
    if known_ints(total).is_none_or(|total| is_uneven(total[0])) {
        let part = (total + int(count - 1)) / int(count);
        let mut sizes = vec![part; count as usize - 1];
        sizes.push(total - part * int(count - 1));
        node.set_input(1, concat(&sizes, 0));
    }
    Ok(())
}

pub fn pad_to_inputs(node: &mut Rewrite<'_>) -> Outcome {
    node.set_input(1, list(&node.ints("pads")));
    let value = node.float("value")?;
    if value != 0. {
        node.set_input(2, number(node.input(0)?, value)?);
    }
    node.remove(&["pads", "value"]);
    Ok(())
}

pub fn pad_to_attributes(node: &mut Rewrite<'_>) -> Outcome {
    node.set("pads", Setting::Ints(node.constant_ints(1, "pads")?));
    if let Some(value) = node.optional(2) {
        let value = value.scalar().ok_or_else(|| node.not_constant(2, "constant_value"))?;
        node.require(f64::from(value as f32) == value || value.is_nan(), "a value that float32 cannot hold")?;
        node.set("value", Setting::Float(value as f32));
    }
    node.inputs.truncate(1);
    Ok(())
}

/// `given` has one element for each of `axes`, or several such runs, as `pads` has. This extends each run to all axes,
/// with the elements of `defaults`, which is as long as the result.
pub fn spread(given: Value, defaults: Value, axes: &[i64], rank: usize, runs: usize) -> Outcome<Value> {
    let mut sources = Vec::from_iter(0..(runs * rank) as i64);
    for run in 0..runs {
        for (place, &axis) in axes.iter().enumerate() {
            sources[run * rank + index(axis, rank)?] = (runs * rank + run * axes.len() + place) as i64;
        }
    }
    Ok(apply("Gather", &[concat(&[defaults, given], 0), list(&sources)]))
}

fn spread_pads(pads: Value, axes: &[i64], rank: usize) -> Outcome<Value> {
    spread(pads, list(&vec![0; 2 * rank]), axes, rank, 2)
}

pub fn pad_of_all_axes(node: &mut Rewrite<'_>) -> Outcome {
    if node.optional(3).is_some() {
        node.set_input(1, spread_pads(node.input(1)?, &node.constant_ints(3, "axes")?, rank(node.input(0)?)?)?);
    }
    node.inputs.truncate(3);
    Ok(())
}

pub fn pad_without_wrap(node: &mut Rewrite<'_>) -> Outcome {
    node.require(node.text("mode")? != "wrap", "mode = wrap")
}

/// A negative pad crops. Division rounds towards 0, so the odd element goes to the end in either case.
pub fn center_crop_pad(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let rank = rank(x)?;
    let axes = node.get::<Vec<i64>>("axes").unwrap_or_else(|_| (0..rank as i64).collect());
    let growth = cast(node.input(1)?, ElementType::I64) - apply("Gather", &[apply("Shape", &[x]), list(&axes)]);
    let before = growth / int(2);
    node.replace(&[apply("Pad", &[x, spread_pads(concat(&[before, growth - before], 0), &axes, rank)?])])
}

/// `DepthToSpace` and `SpaceToDepth`, which had only the order DCR.
pub fn blocks_without_mode(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["mode"]);
    if node.text("mode")? == "DCR" {
        return Ok(());
    }
    let x = node.input(0)?;
    let block = node.int("blocksize")?;
    let area = block.saturating_mul(block);
    let swap_channels = |value: Value, groups: &[i64]| {
        let split = concat(&[size(value, 0), list(groups), size(value, 2), size(value, 3)], 0);
        let swapped = apply("Reshape", &[value, split]).transpose(&[0, 2, 1, 3, 4]);
        reshape_like(swapped, value)
    };
    let result = if node.operator == "DepthToSpace" {
        node.copy_with(&[Some(swap_channels(x, &[-1, area]))]).add()
    } else {
        swap_channels(node.copy_with(&[Some(x)]).add(), &[area, -1])
    };
    node.replace(&[result])
}

pub fn constant_of_shape(node: &mut Rewrite<'_>) -> Outcome {
    let value = node.node.attribute("value").unwrap_or_else(|| Tensor::f32(&[], &[0.]));
    let scalar = Tensor::from_bytes(value.element_type(), &[], value.bytes().to_vec());
    node.replace(&[apply("Expand", &[Graph::current().add_constant(&scalar), node.input(0)?])])
}

pub fn expand(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let target = node.constant_ints(1, "shape")?;
    let own = shape(x)?;
    let added = target.len().saturating_sub(own.len());
    let mut repeats = vec![1; own.len() + added];
    let sizes = own.iter().rev().map(Dim::fixed).chain(std::iter::repeat(Some(1)));
    for ((repeat, &wanted), size) in repeats.iter_mut().rev().zip(target.iter().rev()).zip(sizes) {
        node.require(size.is_some() || wanted == 1, "expanding a dynamic dimension")?;
        *repeat = if size == Some(1) { wanted } else { 1 };
    }
    let x = if added == 0 { x } else { op("Unsqueeze", [x]).with("axes", Vec::from_iter(0..added as i64)).add() };
    node.replace(&[apply("Tile", &[x, list(&repeats)])])
}
