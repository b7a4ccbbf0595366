//! Gathers that read every element in order, and so are reshapes. `mask[arange(B)[:, None], arange(L)]` is exported so.
//!
//! Their indices are computed here, at the old sizes, because the host does not fold what would make a model larger.

use std::collections::HashMap;

use tensorcell_sdk::{Dim, Value};

use super::trace::Step;
use crate::operands::{axis_index, is_integer};

/// Bounds on the indices that are computed.
const MAX_ELEMENTS: i64 = 1 << 18;
const MAX_NODES: usize = 200;

type Shapes = HashMap<Value, Vec<i64>>;

/// Whether the node is such a gather. The graph must not have been edited since the `old` shapes were read.
pub fn is_identity_gather(step: &Step, old: &Shapes) -> bool {
    matches!(step.wiring.operator.as_str(), "Gather" | "GatherND") && reads_in_order(step, old) == Some(true)
}

fn reads_in_order(step: &Step, old: &Shapes) -> Option<bool> {
    let data = old.get(&step.wiring.input(0)?)?;
    let indices = step.wiring.input(1)?;
    let shape = old.get(&indices)?;
    let indexed = match step.wiring.operator.as_str() {
        "Gather" => std::slice::from_ref(&data[axis_index(step.node.attribute("axis").unwrap_or(0), data.len())?]),
        _ if step.node.attribute::<i64>("batch_dims").unwrap_or(0) == 0 => data.get(..*shape.last()? as usize)?,
        _ => return None,
    };
    if shape.is_empty() || indexed.is_empty() || count(shape) != count(indexed).saturating_mul(indexed.len() as i64) {
        return None;
    }
    let elements = Evaluator { old, nodes_left: MAX_NODES }.evaluate(indices)?;
    let place = |indices: &[i64]| {
        let step = |place: i64, (index, &size): (&i64, &i64)| (0..size).contains(index).then(|| place * size + index);
        indices.iter().zip(indexed).try_fold(0, step)
    };
    Some(elements.chunks(indexed.len()).zip(0..).all(|(indices, expected)| place(indices) == Some(expected)))
}

fn count(shape: &[i64]) -> i64 {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

struct Evaluator<'a> {
    old: &'a Shapes,
    nodes_left: usize,
}

impl Evaluator<'_> {
    fn evaluate(&mut self, value: Value) -> Option<Vec<i64>> {
        let old = self.old;
        let shape = old.get(&value).filter(|shape| (1..=MAX_ELEMENTS).contains(&count(shape)))?;
        self.nodes_left = self.nodes_left.checked_sub(1).filter(|_| is_integer(value.element_type()))?;
        if let Some(known) = value.ints().or_else(|| value.elements()?.iter().map(Dim::fixed).collect()) {
            return Some(known);
        }
        let node = value.producer()?;
        let wiring = node.wiring();
        let x = wiring.input(0)?;
        match wiring.operator.as_str() {
            "Identity" | "Cast" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => self.evaluate(x),
            "Expand" => self.broadcast(x, shape),
            "Shape" => old.get(&x).filter(|sizes| sizes.len() as i64 == shape[0]).cloned(),
            "Gather" if old.get(&x)?.len() == 1 => {
                let list = self.evaluate(x)?;
                self.evaluate(wiring.input(1)?)?.iter().map(|&it| Some(list[axis_index(it, list.len())?])).collect()
            }
            "Range" => {
                let start = self.evaluate(x)?[0];
                let delta = self.evaluate(wiring.input(2)?)?[0];
                Some((0..shape[0]).map(|index| start.wrapping_add(index.wrapping_mul(delta))).collect())
            }
            operator @ ("Add" | "Mul") => {
                let combine = if operator == "Add" { i64::wrapping_add } else { i64::wrapping_mul };
                let pairs = self.broadcast(x, shape)?.into_iter().zip(self.broadcast(wiring.input(1)?, shape)?);
                Some(pairs.map(|(a, b)| combine(a, b)).collect())
            }
            "Concat" => {
                let rows = count(&shape[..axis_index(node.attribute("axis")?, shape.len())?]) as usize;
                let parts = wiring.inputs.iter().map(|&part| self.evaluate(part?)).collect::<Option<Vec<_>>>()?;
                let mut joined = Vec::new();
                for row in 0..rows {
                    parts
                        .iter()
                        .for_each(|part| joined.extend(&part[row * (part.len() / rows)..][..part.len() / rows]));
                }
                Some(joined)
            }
            _ => None,
        }
    }

    fn broadcast(&mut self, value: Value, shape: &[i64]) -> Option<Vec<i64>> {
        let elements = self.evaluate(value)?;
        let own = self.old.get(&value)?;
        let element = |mut place: i64| {
            let mut source = 0;
            let mut stride = 1;
            for (own, size) in own.iter().rev().zip(shape.iter().rev()) {
                source += place % size % own * stride;
                stride *= own;
                place /= size;
            }
            elements[source as usize]
        };
        Some((0..count(shape)).map(element).collect())
    }
}
