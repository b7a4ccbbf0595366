//! Numbers in the arithmetic that may be an old size, as the count of a mean is. They are refused, never changed.

use tensorcell_sdk::{Value, Wiring};

use super::axis::{Axis, Kind};
use super::trace::{Step, Traced, Tracer, refuse_doubt};
use crate::operands::{axis_index, is_integer, list};
use crate::traits::{self, BROADCASTING, MOVES_DATA, REDUCTION};

/// Smaller integers are too common in arithmetic to be taken for a size.
const MIN_SUSPECT_INTEGER: f64 = 3.;

/// Whether a node divides by a multiple of `count`, or multiplies by the reciprocal.
fn divides_by(wiring: &Wiring, count: i64) -> bool {
    let scale = || wiring.inputs.iter().flatten().copied().find_map(Value::scalar);
    let divisor = match wiring.operator.as_str() {
        "Div" => scale(),
        "Mul" => scale().map(f64::recip),
        _ => None,
    };
    divisor.map(|it| it / count as f64).is_some_and(|times| times > 0.5 && (times - times.round()).abs() < 1e-5 * times)
}

impl Tracer {
    /// `x` is the layout of the node's first input.
    pub fn check_counts(&mut self, step: &Step, x: &[Axis]) -> Traced<()> {
        let operator = step.wiring.operator.as_str();
        let Some(output) = step.outputs().next() else { return Ok(()) };
        let mean = |count| Err(format!("scales a sum of {count} elements by what may be a constant for that number"));
        if let Some(&count) = step.inputs().find_map(|input| self.sums.get(&input)) {
            if divides_by(&step.wiring, count) {
                return mean(count);
            }
            self.sums.extend((operator == "Cast" || traits::has(operator, MOVES_DATA)).then_some((output, count)));
        }
        // Shapes are compared with and divided by other sizes, which may equal an old one.
        if traits::has(operator, BROADCASTING) && self.reaches(step) && output.elements().is_none() {
            let integers = step.inputs().filter(|input| is_integer(input.element_type())).filter_map(Value::scalar);
            if let Some(size) =
                integers.filter(|&it| it >= MIN_SUSPECT_INTEGER).find(|&it| self.requested.contains(&(it as i64)))
            {
                return Err(format!(
                    "has the constant {}, and nothing shows whether that is the old size",
                    size as i64
                ));
            }
        }
        let summed = if traits::has(operator, REDUCTION) {
            let axes = list(step.node, "axes", 1).unwrap_or_default();
            let is_summed = |at: usize| axes.is_empty() || axes.iter().any(|&it| axis_index(it, x.len()) == Some(at));
            let summed = Vec::from_iter((0..x.len()).filter(|&index| is_summed(index)).map(|index| &x[index]));
            summed.iter().try_for_each(|axis| refuse_doubt(axis))?;
            summed
        } else {
            Vec::from_iter(x.last().filter(|_| operator == "MatMul"))
        };
        let count = Axis::merged(summed.into_iter().filter(|axis| axis.has(Kind::Changed))).old();
        if count > 1 && matches!(operator, "ReduceSum" | "ReduceSumSquare" | "ReduceL1" | "MatMul") {
            let before = step.wiring.input(0).and_then(Value::producer).filter(|_| operator != "MatMul");
            if before.is_some_and(|node| divides_by(&node.wiring(), count)) {
                return mean(count);
            }
            self.sums.insert(output, count);
        }
        Ok(())
    }
}
