//! Numbers in the arithmetic that may be an old size, as the count of a mean is. They are never changed.

use tensorcell_sdk::{Value, Wiring, log};

use super::axis::{Axis, Kind};
use super::trace::{Step, Traced, Tracer, describe, refuse_doubt};
use crate::operands::{axis_index, is_integer, list};
use crate::traits::{self, BROADCASTING, MOVES_DATA, REDUCTION};

/// Smaller integers are too common in arithmetic to be taken for a size.
const MIN_SUSPECT_INTEGER: i64 = 3;
/// The same for a size less one, and for a float.
const MIN_SUSPECT_NUMBER: i64 = 7;
/// Besides arithmetic, these take a position or a length as a number.
const TAKE_POSITIONS: [&str; 4] = ["Clip", "DFT", "OneHot", "Trilu"];

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-5 * b.abs()
}

/// The constant that a node divides by, or whose reciprocal it multiplies by.
fn divisor(wiring: &Wiring) -> Option<f64> {
    let scale = || wiring.inputs.iter().flatten().copied().find_map(Value::scalar);
    match wiring.operator.as_str() {
        "Div" => scale(),
        "Mul" => scale().map(f64::recip),
        _ => None,
    }
}

/// Whether a node divides by a multiple of `count`.
fn divides_by(wiring: &Wiring, count: i64) -> bool {
    divisor(wiring).map(|it| it / count as f64).is_some_and(|times| times > 0.5 && is_near(times.round(), times))
}

/// Whether a node has a factor of an unbiased variance of `count` elements, as exporters write it.
fn corrects_bias(wiring: &Wiring, count: i64) -> bool {
    let count = count as f64;
    let is_factor = |it: f64| [count - 1., 1. / count, (count - 1.) / count].iter().any(|&own| is_near(it, own));
    divisor(wiring).is_some_and(|it| it != 1. && is_factor(it))
}

impl Tracer {
    /// Whether a number, whatever its sign, is the old size of an axis that changes, or the last index along it.
    fn may_be_size(&self, number: f64, least: i64) -> bool {
        let whole = number.abs().round() as i64;
        let is_last = whole >= MIN_SUSPECT_NUMBER && self.is_old_size(whole.saturating_add(1));
        is_near(number.abs(), whole as f64) && whole >= least && (self.is_old_size(whole) || is_last)
    }

    /// A constant operand that may be an old size, or the reciprocal of one.
    pub fn suspect_operand(&self, step: &Step) -> Option<f64> {
        let is_suspect = |&it: &f64| [it, it.recip()].iter().any(|&it| self.may_be_size(it, MIN_SUSPECT_NUMBER));
        step.inputs().filter_map(Value::scalar).find(is_suspect)
    }

    /// Reports the first factor that may be an old size. Too many are something else, such as the scale of attention, to
    /// refuse them.
    pub fn log_suspect_factor(&self, steps: &[Step]) {
        let scales = |step: &&Step| matches!(step.wiring.operator.as_str(), "Div" | "Mul") && self.reaches(step);
        let of_floats = steps.iter().filter(scales).filter(|step| step.inputs().all(|it| it.element_type().is_float()));
        if let Some((step, factor)) = of_floats.filter_map(|step| Some((step, self.suspect_operand(step)?))).next() {
            let node = describe(step.node);
            log!("{node} keeps its constant {}, which is wrong if that follows from an old size", factor as f32);
        }
    }

    /// `x` is the layout of the node's first input, and `result` the old shape of its first output.
    pub fn check_counts(&mut self, step: &Step, x: &[Axis], result: &[i64]) -> Traced<()> {
        let operator = step.wiring.operator.as_str();
        let Some(output) = step.outputs().next() else { return Ok(()) };
        let mean = |count| Err(format!("scales a sum of {count} elements by what may be a constant for that number"));
        if let Some(&count) = step.inputs().find_map(|input| self.sums.get(&input)) {
            if divides_by(&step.wiring, count) || corrects_bias(&step.wiring, count) {
                return mean(count);
            }
            let is_square = operator == "Pow" || (operator == "Mul" && step.wiring.input(0) == step.wiring.input(1));
            let passes_on = operator == "Cast" || is_square || traits::has(operator, MOVES_DATA);
            self.sums.extend(passes_on.then_some((output, count)));
        }
        // Shapes are compared with and divided by other sizes, which may equal an old one.
        let takes_numbers = traits::has(operator, BROADCASTING) || TAKE_POSITIONS.contains(&operator);
        if takes_numbers && self.reaches(step) && output.elements().is_none() {
            let mut integers = step.inputs().filter(|input| is_integer(input.element_type())).filter_map(Value::scalar);
            if let Some(size) = integers.find(|&it| self.may_be_size(it, MIN_SUSPECT_INTEGER)) {
                return Err(untraceable_number(size));
            }
        }
        let summed = if traits::has(operator, REDUCTION) {
            let axes = list(step.node, "axes", 1).unwrap_or_default();
            let is_summed = |at: usize| axes.is_empty() || axes.iter().any(|&it| axis_index(it, x.len()) == Some(at));
            let summed = Vec::from_iter((0..x.len()).filter(|&index| is_summed(index)).map(|index| &x[index]));
            summed.iter().try_for_each(|axis| refuse_doubt(axis))?;
            summed
        } else if operator == "Einsum" {
            // By size, which tells the axes apart well enough for a suspicion.
            Vec::from_iter(x.iter().filter(|axis| !result.contains(&axis.old())))
        } else {
            Vec::from_iter(x.last().filter(|_| operator == "MatMul"))
        };
        let count = Axis::merged(summed.into_iter().filter(|axis| axis.has(Kind::Changed))).old();
        let is_sum = matches!(operator, "ReduceSum" | "ReduceSumSquare" | "ReduceL1");
        if count > 1 && (is_sum || matches!(operator, "ReduceL2" | "ReduceMean" | "MatMul" | "Einsum")) {
            let before = step.wiring.input(0).and_then(Value::producer).filter(|_| is_sum);
            if before.is_some_and(|node| divides_by(&node.wiring(), count)) {
                return mean(count);
            }
            self.sums.insert(output, count);
        }
        Ok(())
    }
}

pub fn untraceable_number(number: f64) -> String {
    format!(
        "has the constant {}, and nothing shows whether that follows from the old size",
        (number * 1e6).round() / 1e6
    )
}
