//! Arithmetic and comparisons, mostly on element types that older opsets lack.

use tensorcell_sdk::{ElementType, Value};

use crate::operands::{is_integer, same_dims};
use crate::opsets::build::{apply, cast, is_half, number, select};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, element_type};

fn is_narrow_integer(element: ElementType) -> bool {
    matches!(element, ElementType::I8 | ElementType::U8 | ElementType::I16 | ElementType::U16)
}

/// Runs the node on `wide` in place of the type of its first input, if that `is_narrow`.
fn compute_in(node: &mut Rewrite<'_>, wide: ElementType, is_narrow: fn(ElementType) -> bool) -> Outcome {
    let narrow = node.input(0)?.element_type();
    if !is_narrow(narrow) {
        return Ok(());
    }
    let inputs = node.inputs.iter_mut().flatten().filter(|input| input.element_type() == narrow);
    inputs.for_each(|input| *input = cast(*input, wide));
    let mut results = node.add_copy();
    if results[0].element_type() == wide {
        results[0] = cast(results[0], narrow);
    }
    node.replace(&results)
}

/// Casting back wraps, as the narrow arithmetic does. The extreme of no elements would not survive it.
pub fn widen_integers(node: &mut Rewrite<'_>) -> Outcome {
    let wide = if node.operator == "MaxPool" { ElementType::F32 } else { ElementType::I32 };
    let x = node.input(0)?;
    if node.operator.starts_with("Reduce") && is_narrow_integer(x.element_type()) {
        node.require(x.fixed_shape().is_none_or(|shape| !shape.contains(&0)), "an empty input of bytes")?;
    }
    compute_in(node, wide, is_narrow_integer)
}

pub fn widen_floats(node: &mut Rewrite<'_>) -> Outcome {
    compute_in(node, ElementType::F32, is_half)
}

pub fn widen_booleans(node: &mut Rewrite<'_>) -> Outcome {
    compute_in(node, ElementType::U8, |element| element == ElementType::BOOL)
}

pub fn range_without_stash_type(node: &mut Rewrite<'_>) -> Outcome {
    let is_in_float32 = node.int("stash_type")? == i64::from(ElementType::F32.0);
    node.require(is_in_float32 || !is_half(node.input(0)?.element_type()), "this stash_type")?;
    node.remove(&["stash_type"]);
    widen_floats(node)
}

pub fn cast_like(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let element = element_type(node.input(1)?)?;
    node.replace(&[if x.element_type() == element { apply("Identity", &[x]) } else { cast(x, element) }])
}

pub fn without_broadcasting(node: &mut Rewrite<'_>) -> Outcome {
    let first = node.input(0)?;
    let others = Vec::from_iter(node.inputs.iter().skip(1).flatten().copied());
    let has_same_shape = |other: &Value| first.shape().zip(other.shape()).is_some_and(|(a, b)| same_dims(&a, &b));
    if others.iter().all(has_same_shape) {
        return Ok(());
    }
    if matches!(node.operator.as_str(), "Sum" | "Mean") {
        let sum = others.iter().fold(first, |sum, &other| sum + other);
        let count = (others.len() + 1) as f64;
        return node.replace(&[if node.operator == "Sum" { sum } else { sum / number(first, count)? }]);
    }
    // `Or` broadcasts, and gives a tensor of the common shape whatever the inputs hold.
    let any =
        others.iter().fold(cast(first, ElementType::BOOL), |any, &it| apply("Or", &[any, cast(it, ElementType::BOOL)]));
    let ones = cast(apply("Or", &[any, apply("Not", &[any])]), element_type(first)?);
    node.inputs.iter_mut().flatten().for_each(|input| *input = *input * ones);
    Ok(())
}

pub fn compare_floats(node: &mut Rewrite<'_>) -> Outcome {
    let element = node.input(0)?.element_type();
    if !matches!(element, ElementType::I64 | ElementType::U64) {
        return compute_in(node, ElementType::F64, is_integer);
    }
    // Where both round to one float64, their difference is small, and tells them apart.
    let [a, b] = [node.input(0)?, node.input(1)?];
    let rounded = cast(a, ElementType::F64) - cast(b, ElementType::F64);
    let exact = cast(cast(a, ElementType::I64) - cast(b, ElementType::I64), ElementType::F64);
    let is_tie = cast(apply("Not", &[cast(rounded, ElementType::BOOL)]), ElementType::F64);
    node.replace(&[apply(&node.operator, &[rounded + is_tie * exact, number(rounded, 0.)?])])
}

pub fn equal_of_integers(node: &mut Rewrite<'_>) -> Outcome {
    let [a, b] = [node.input(0)?, node.input(1)?];
    if !a.element_type().is_float() {
        let is_lacking = |it| is_integer(it) && it != ElementType::I32 && it != ElementType::I64;
        return compute_in(node, ElementType::I64, is_lacking);
    }
    let is_ordered = apply("Or", &[apply("Less", &[a, b]), apply("Greater", &[a, b])]);
    let has_nan = apply("Or", &[apply("IsNaN", &[a]), apply("IsNaN", &[b])]);
    node.replace(&[apply("Not", &[apply("Or", &[is_ordered, has_nan])])])
}

pub fn compare_or_equal(node: &mut Rewrite<'_>) -> Outcome {
    let operands = [node.input(0)?, node.input(1)?];
    let strict = apply(node.operator.trim_end_matches("OrEqual"), &operands);
    node.replace(&[apply("Or", &[strict, apply("Equal", &operands)])])
}

/// `Max`, `Min` and `Clip`.
pub fn extremes_of_floats(node: &mut Rewrite<'_>) -> Outcome {
    let first = node.input(0)?;
    let element = first.element_type();
    if is_narrow_integer(element) {
        return compute_in(node, ElementType::F32, is_narrow_integer);
    }
    if element == ElementType::U32 {
        return compute_in(node, ElementType::F64, is_integer);
    }
    if !is_integer(element) {
        return Ok(());
    }
    let mut result = first;
    for (index, other) in node.inputs.iter().enumerate().skip(1) {
        let takes_larger = node.operator == "Max" || (node.operator == "Clip" && index == 1);
        if let Some(other) = *other {
            result = select(apply(if takes_larger { "Less" } else { "Greater" }, &[result, other]), other, result);
        }
    }
    node.replace(&[if result == first { apply("Identity", &[first]) } else { result }])
}

const BOUNDS: [(usize, &str, &str); 2] = [(1, "min", "Max"), (2, "max", "Min")];

/// An omitted bound is the limit of float32 in the older operator, and that of the element type in the newer one.
pub fn clip_to_inputs(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    for (index, name, _) in BOUNDS {
        if node.node.attribute::<f32>(name).is_some() || x.element_type() == ElementType::F64 {
            node.set_input(index, number(x, node.float(name)?)?);
        }
    }
    node.remove(&["min", "max"]);
    Ok(())
}

pub fn clip_to_attributes(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let bounds = BOUNDS.map(|(index, ..)| node.optional(index));
    let fits_attribute = |bound: &Option<Value>| match bound {
        Some(bound) => bound.scalar().is_some_and(|bound| f64::from(bound as f32) == bound),
        None => x.element_type() != ElementType::F64,
    };
    let is_ordered = bounds[0].and_then(Value::scalar) <= bounds[1].and_then(Value::scalar).or(Some(f64::INFINITY));
    if !is_ordered || !bounds.iter().all(fits_attribute) {
        let given = BOUNDS.iter().zip(bounds).filter_map(|(&(.., operator), bound)| Some((operator, bound?)));
        let result = given.fold(x, |result, (operator, bound)| apply(operator, &[result, bound]));
        return node.replace(&[if result == x { apply("Identity", &[x]) } else { result }]);
    }
    for ((_, name, _), bound) in BOUNDS.into_iter().zip(bounds) {
        if let Some(bound) = bound.and_then(Value::scalar) {
            node.set(name, Setting::Float(bound as f32));
        }
    }
    node.inputs.truncate(1);
    Ok(())
}

/// float64 holds every int32, and runtimes compute powers of integers in it.
pub fn pow_of_one_type(node: &mut Rewrite<'_>) -> Outcome {
    let [base, exponent] = [node.input(0)?, node.input(1)?];
    let element = element_type(base)?;
    if element.is_float() && element == element_type(exponent)? {
        return Ok(());
    }
    node.require(element != ElementType::I64, "a base of int64")?;
    let is_small = exponent.range().is_some_and(|(least, most)| -2048. <= least && most <= 2048.);
    let is_exact = is_half(exponent.element_type()) || (is_integer(exponent.element_type()) && is_small);
    let wide = if element == ElementType::F32 && is_exact { element } else { ElementType::F64 };
    node.replace(&[cast(apply("Pow", &[cast(base, wide), cast(exponent, wide)]), element)])
}

/// For floats, the older operator has only the remainder with the sign of the dividend.
pub fn mod_of_integers(node: &mut Rewrite<'_>) -> Outcome {
    let [a, b] = [node.input(0)?, node.input(1)?];
    if node.int("fmod")? != 0 || !element_type(a)?.is_float() {
        return Ok(());
    }
    node.set("fmod", Setting::Int(1));
    let remainder = node.add_copy()[0];
    let zero = number(a, 0.)?;
    let has_other_sign = apply("Less", &[remainder * apply("Sign", &[b]), zero]);
    let moved = select(has_other_sign, remainder + b, remainder);
    // A zero takes the sign of the divisor too.
    node.replace(&[apply("Abs", &[moved]) * apply("Sign", &[b])])
}
