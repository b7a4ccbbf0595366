//! Normalisations.

use tensorcell_sdk::{ElementType, Value};

use crate::opsets::build::{apply, cast, concat, int, list, number, reduce, reshape_like, size, unsqueeze, widened};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, element_type, index, rank};

/// Before opset 14, a node that has a second output runs in training mode.
fn is_training(node: &Rewrite<'_>) -> bool {
    node.outputs.iter().skip(1).any(Option::is_some)
}

/// With `spatial = 0`, each parameter has the shape of one sample.
pub fn batch_norm_without_spatial(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["spatial"]);
    if node.int("spatial")? != 0 {
        return Ok(());
    }
    if is_training(node) {
        return Err("opset 9 has no spatial = 0 for training".into());
    }
    let x = node.input(0)?;
    let mut inputs = vec![Some(x.reshape(&[0, -1]))];
    for index in 1..5 {
        inputs.push(Some(node.input(index)?.reshape(&[-1])));
    }
    node.replace(&[reshape_like(node.copy_with(&inputs).add(), x)])
}

pub fn with_training_mode(node: &mut Rewrite<'_>) -> Outcome {
    if !is_training(node) {
        node.outputs.truncate(1);
        return Ok(());
    }
    if node.is_read(3) || node.is_read(4) {
        return Err("opset 14 has no outputs saved_mean and saved_var".into());
    }
    node.set("training_mode", Setting::Int(1));
    node.replace(&node.copy_with(&node.inputs).add_with_outputs(3))
}

pub fn without_training_mode(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["training_mode"]);
    if node.int("training_mode")? == 0 {
        node.outputs.truncate(1);
        return Ok(());
    }
    node.replace(&node.copy_with(&node.inputs).add_with_outputs(5))
}

pub fn batch_norm_of_one_type(node: &mut Rewrite<'_>) -> Outcome {
    let types = Vec::from_iter(node.inputs.iter().flatten().map(|input| input.element_type()));
    let [data, scale, _, statistics, _] = types[..] else { return Ok(()) };
    if data == scale || types.contains(&ElementType::UNKNOWN) {
        return Ok(());
    }
    let wide = if types.contains(&ElementType::F64) { ElementType::F64 } else { ElementType::F32 };
    node.inputs.iter_mut().flatten().for_each(|input| *input = cast(*input, wide));
    let results = node.add_copy().into_iter().zip([data, statistics, statistics]);
    node.replace(&Vec::from_iter(results.map(|(result, element)| cast(result, element))))
}

/// The attribute `axis` and all axes after it.
fn trailing_axes(node: &Rewrite<'_>) -> Outcome<Vec<i64>> {
    let axis = node.int("axis")?;
    let x = node.input(0)?;
    match x.rank() {
        None if (-64..0).contains(&axis) => Ok((axis..0).collect()),
        _ => Ok((index(axis, rank(x)?)? as i64 - rank(x)? as i64..0).collect()),
    }
}

/// `sqrt(mean(x²) + epsilon)`, in the form that exporters write, which runtimes recognise and fuse again.
fn root_mean_square(x: Value, axes: &[i64], epsilon: f64) -> Outcome<Value> {
    Ok((reduce("ReduceMean", apply("Pow", &[x, number(x, 2.)?]), axes) + number(x, epsilon)?).sqrt())
}

/// The input in the type that the statistics are computed in. Like runtimes, this never rounds float64 to float32.
fn stashed(node: &Rewrite<'_>, x: Value) -> Value {
    let is_float64 = node.int("stash_type") == Ok(ElementType::F64.0.into());
    if is_float64 { cast(x, ElementType::F64) } else { widened(x) }
}

pub fn layer_norm(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let axes = trailing_axes(node)?;
    let x = stashed(node, input);
    let mean = reduce("ReduceMean", x, &axes);
    let centred = x - mean;
    let deviation = root_mean_square(centred, &axes, node.float("epsilon")?)?;
    let scaled = cast(centred / deviation, input.element_type()) * node.input(1)?;
    let mut results = vec![node.optional(2).map_or(scaled, |bias| scaled + bias)];
    if node.is_read(1) || node.is_read(2) {
        let stash = if node.int("stash_type")? == 16 { ElementType::BF16 } else { ElementType::F32 };
        results.extend([cast(mean, stash), cast(apply("Reciprocal", &[deviation]), stash)]);
    }
    node.replace(&results)
}

pub fn rms_norm(node: &mut Rewrite<'_>) -> Outcome {
    let x = stashed(node, node.input(0)?);
    let scale = node.input(1)?;
    let normalised = x / root_mean_square(x, &trailing_axes(node)?, node.float("epsilon")?)?;
    node.replace(&[cast(normalised, element_type(scale)?) * scale])
}

/// The scale and the bias are per group in opset 18, and per channel from 21 on.
pub fn group_norm(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let x = stashed(node, input).reshape(&[0, node.int("num_groups")?, -1]);
    let centred = x - reduce("ReduceMean", x, &[2]);
    let mut normalised = cast(centred / root_mean_square(centred, &[2], node.float("epsilon")?)?, element_type(input)?);
    if node.from >= 21 {
        normalised = apply("Reshape", &[normalised, concat(&[list(&[0]), size(input, 1), list(&[-1])], 0)]);
    }
    let result = normalised * unsqueeze(node.input(1)?, &[1]) + unsqueeze(node.input(2)?, &[1]);
    node.replace(&[reshape_like(result, input)])
}

pub fn group_norm_per_channel(node: &mut Rewrite<'_>) -> Outcome {
    let channels_in_group = size(node.input(0)?, 1) / int(node.int("num_groups")?.max(1));
    for index in [1, 2] {
        let repeated = apply("Expand", &[unsqueeze(node.input(index)?, &[1]), channels_in_group]);
        node.set_input(index, repeated.reshape(&[-1]));
    }
    Ok(())
}

/// The only epsilon before opset 29.
const MEAN_VARIANCE_EPSILON: f32 = 1e-9;

pub fn mean_variance(node: &mut Rewrite<'_>) -> Outcome {
    let input = node.input(0)?;
    let x = widened(input);
    let axes = node.ints("axes");
    let axes = axes.into_iter().map(|axis| Ok(index(axis, rank(x)?)? as i64)).collect::<Outcome<Vec<_>>>()?;
    let centred = x - reduce("ReduceMean", x, &axes);
    let epsilon = number(x, node.get("epsilon").unwrap_or(MEAN_VARIANCE_EPSILON).into())?;
    node.replace(&[cast(
        centred / (reduce("ReduceMean", centred * centred, &axes).sqrt() + epsilon),
        input.element_type(),
    )])
}
