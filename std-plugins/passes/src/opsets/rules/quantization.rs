//! `QuantizeLinear`, `DequantizeLinear`, and casts to small floats.

use tensorcell_sdk::{ElementType, Tensor, op};

use crate::operands::is_single;
use crate::opsets::build::{apply, cast};
use crate::opsets::rewrite::{Outcome, Rewrite, element_type};

pub fn per_tensor(node: &mut Rewrite<'_>) -> Outcome {
    node.require(is_single(node.input(1)?), "a scale for each position of an axis")?;
    node.remove(&["axis"]);
    Ok(())
}

/// The attribute applies only to element types that came with it, which the host refuses.
pub fn without_saturate(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["saturate"]);
    Ok(())
}

/// The attribute applies only to an element type that came with it, which the host refuses.
pub fn without_round_mode(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["round_mode"]);
    Ok(())
}

/// Opsets 19 to 22 demand one type for the input and the scale. The others divide in the scale's.
pub fn in_type_of_scale(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let scale = node.input(1)?.element_type();
    if scale.is_float() && x.element_type() != ElementType::UNKNOWN {
        node.set_input(0, cast(x, scale));
    }
    Ok(())
}

/// The older operator takes the type of its result from the zero point.
pub fn without_blocks(node: &mut Rewrite<'_>) -> Outcome {
    node.remove_default("block_size")?;
    node.remove(&["output_dtype"]);
    let element = ElementType(node.int("output_dtype").unwrap_or(0) as u32);
    if node.optional(2).is_none() && !matches!(element, ElementType::UNKNOWN | ElementType::U8) {
        // Of the types with 8 bits, these are int8 and the floats.
        node.require(matches!(element.0, 3 | 17..=20), "this output_dtype")?;
        let zero = Tensor::from_bytes(element, &[1], vec![0]);
        node.set_input(2, op("ConstantOfShape", [apply("Shape", &[node.input(1)?])]).with("value", zero).add());
    }
    Ok(())
}

/// Casts the scale to the float type that an attribute names, if it names one.
fn move_type_to_scale(node: &mut Rewrite<'_>, name: &'static str) -> Outcome {
    let scale = node.input(1)?;
    let element = ElementType(node.int(name)? as u32);
    if element != ElementType::UNKNOWN && element != element_type(scale)? {
        node.require(element.is_float(), &format!("this {name}"))?;
        node.set_input(1, cast(scale, element));
    }
    node.remove(&[name]);
    Ok(())
}

pub fn without_output_type(node: &mut Rewrite<'_>) -> Outcome {
    move_type_to_scale(node, "output_dtype")
}

pub fn without_precision(node: &mut Rewrite<'_>) -> Outcome {
    move_type_to_scale(node, "precision")?;
    in_type_of_scale(node)
}
