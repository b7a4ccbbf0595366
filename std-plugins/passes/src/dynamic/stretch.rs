//! Giving the new size to a value that still has the old one, for one of its readers.
//!
//! A batch gets a copy of the value for each item. For any other size, the nodes that compute the value are copied,
//! back to the one that made the axis. The originals stay for the readers that need them.

use tensorcell_sdk::{Dim, Node, Value, log, op};

use super::axis::{Axis, Kind, Layout, old_sizes};
use super::counts::untraceable_number;
use super::emit::{Entry, require_opset};
use super::index::{Bounds, entries};
use super::regroup::{Written, regroup};
use super::trace::{Step, Traced, Tracer, describe};
use super::views::permutation;
use crate::operands::{axis_index, list};
use crate::traits::{self, BROADCASTING, ELEMENT_WISE};

/// The longest chain of nodes that is copied, which bounds the recursion.
const MAX_DEPTH: usize = 100;

/// Which axes of a stretched value may have size 1 in place of the wanted size.
#[derive(Clone, Copy)]
pub enum Fit {
    Exact,
    Broadcast,
    /// All but this many last ones.
    Matrix(usize),
}

/// Whether an axis has the old size of one that has changed.
fn is_outdated(own: &Axis, wanted: &Axis) -> bool {
    own.old() == wanted.old() && !own.is_one() && wanted.has(Kind::Changed) && !own.has(Kind::Changed)
}

/// `own`, with the axes of `to` where those are newer. The two are aligned at their ends.
fn updated(own: &[Axis], to: &[Axis]) -> Layout {
    let mut layout = own.to_vec();
    for (own, wanted) in layout.iter_mut().rev().zip(to.iter().rev()).filter(|(own, it)| is_outdated(own, it)) {
        *own = if own.has(Kind::Batch) { wanted.clone() } else { wanted.without_batch() };
    }
    layout
}

impl Tracer {
    /// A value like this one that fits the last axes of `to`.
    pub fn stretch(&mut self, value: Value, to: &[Axis], fit: Fit) -> Traced<Value> {
        let Some(own) = self.layout(value).filter(|own| own.len() <= to.len()) else { return Ok(value) };
        let to = &to[to.len() - own.len()..];
        let mut value = self.rebuild(value, to, 0)?;
        for (index, wanted) in to.iter().enumerate() {
            value = self.repeat_for_batch(value, index, wanted)?;
        }
        let exact_from = match fit {
            Fit::Exact => 0,
            Fit::Broadcast => own.len(),
            Fit::Matrix(axes) => own.len().saturating_sub(axes),
        };
        let mut layout = self.layout(value).unwrap_or_default();
        for (index, axis) in layout.iter_mut().enumerate().skip(exact_from) {
            if axis.is_one() && to[index].is_changed() && to[index].old() == own[index].old() {
                *axis = to[index].clone();
            }
        }
        self.expanded(value, &layout)
    }

    /// Repeats the value within an axis into which the batch is folded.
    fn repeat_for_batch(&mut self, value: Value, index: usize, wanted: &Axis) -> Traced<Value> {
        let own = self.layout(value).unwrap_or_default();
        let lacks_batch = !own[index].is_one() && !own[index].has(Kind::Batch) && own[index].old() == wanted.old();
        let Some([outer, batch, inner]) = wanted.around_batch().filter(|_| lacks_batch) else { return Ok(value) };
        let with = |middle: &[Axis]| [&own[..index], middle, &own[index + 1..]].concat();
        let split = self.reshaped(value, with(&[outer.clone(), Axis::fixed(1), inner.clone()]));
        let repeated = self.expanded(split, &with(&[outer, batch, inner]))?;
        Ok(self.reshaped(repeated, with(std::slice::from_ref(wanted))))
    }

    /// The value with its outdated axes as in `to`, or of size 1 if it is the same all along them.
    fn rebuild(&mut self, value: Value, to: &[Axis], depth: usize) -> Traced<Value> {
        let Some(own) = self.layout(value) else { return Ok(value) };
        let wanted = updated(&own, to);
        if wanted == own {
            return Ok(value);
        }
        let key = (self.graph, value, wanted.clone());
        if let Some(&rebuilt) = self.rebuilt.get(&key) {
            return Ok(rebuilt);
        }
        let size = own.iter().zip(&wanted).find(|(own, wanted)| own != wanted).map_or(0, |(own, _)| own.old());
        let name = value.name();
        let rebuilt = match value.producer() {
            _ if value.is_constant() => self.rebuild_constant(value, &own, &wanted)?.ok_or_else(|| {
                format!("needs the constant {name:?} at a new size, but it holds data for the old size {size}")
            })?,
            None => return Err(format!("needs input {name:?} to change its size {size} too; give its shape as well")),
            Some(node) => {
                let rebuilt = if depth < MAX_DEPTH { self.rebuild_node(node, &own, &wanted, depth + 1)? } else { None };
                rebuilt.ok_or_else(|| format!("needs a new size in place of {size} from {}", describe(node)))?
            }
        };
        self.rebuilt.insert(key, rebuilt);
        Ok(rebuilt)
    }

    /// Like [`rebuild`](Self::rebuild), but the outdated axes get their full size.
    fn rebuild_in_full(&mut self, value: Value, to: &[Axis], depth: usize) -> Traced<Value> {
        let wanted = updated(&self.layout(value).unwrap_or_default(), to);
        let rebuilt = self.rebuild(value, to, depth)?;
        self.expanded(rebuilt, &wanted)
    }

    fn rebuild_node(&mut self, node: Node, own: &[Axis], wanted: &[Axis], depth: usize) -> Traced<Option<Value>> {
        // The node may have been edited, so its inputs are read anew.
        let step = Step { node, wiring: node.wiring(), graph: self.graph, subgraphs: Vec::new(), is_reshape: false };
        let operator = step.wiring.operator.as_str();
        let mut inputs = step.wiring.inputs.clone();
        let first = step.wiring.input(0).and_then(|x| Some((x, self.layout(x)?)));
        let Some((x, from)) = first.filter(|_| step.wiring.outputs.len() == 1) else { return Ok(None) };
        let is_new = |index: usize| own[index] != wanted[index];
        let mut layout = wanted.to_vec();
        // As in positions that are divided by the length, or counted from the end.
        if let Some(number) = traits::has(operator, BROADCASTING).then(|| self.suspect_operand(&step)).flatten() {
            return Err(format!("needs {} at a new size, which {}", describe(node), untraceable_number(number)));
        }
        match operator {
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => {
                let forms = vec![Written::Constant; from.len()];
                let Ok(sources) = regroup(wanted, &old_sizes(&from), &forms) else { return Ok(None) };
                let source = self.rebuild_in_full(x, &sources[0], depth)?;
                return Ok(Some(self.reshaped(source, layout)));
            }
            "Expand" => {
                let source = self.rebuild(x, wanted, depth)?;
                return self.expanded(source, wanted).map(Some);
            }
            "Range" => {
                let [start, delta] = [0, 2].map(|index| inputs[index].and_then(number));
                let counts_up = |start: &f64| start.fract() == 0. && (0. ..own[0].old() as f64).contains(start);
                let Some(start) = start.filter(|start| counts_up(start) && delta == Some(1.)) else { return Ok(None) };
                let positions = self.positions(&wanted[0], start as i64)?;
                let positions = self.cast(positions, x.element_type());
                return Ok(Some(self.with_layout(positions, layout)));
            }
            "ConstantOfShape" => inputs[0] = Some(self.sizes(wanted)),
            "Tile" => {
                let Some(old) = list(node, "repeats", 1) else { return Ok(None) };
                if (0..own.len()).any(|index| is_new(index) && old[index] != 1 && !from[index].is_one()) {
                    return Ok(None);
                }
                let is_repeated = |index: usize| is_new(index) && from[index].is_one();
                let entry =
                    |it: usize| if is_repeated(it) { Entry::size(&wanted[it]) } else { Entry::Constant(old[it]) };
                inputs[0] = Some(self.rebuild_in_full(x, wanted, depth)?);
                inputs[1] = Some(self.list(&Vec::from_iter((0..own.len()).map(entry))));
            }
            "Transpose" => {
                let mut source = from.clone();
                permutation(node, from.len()).into_iter().zip(wanted).for_each(|(it, axis)| source[it] = axis.clone());
                inputs[0] = Some(self.rebuild_in_full(x, &source, depth)?);
            }
            "Slice" => {
                let Some((source, ends)) = self.longer_slice(&step, &from, own, wanted)? else { return Ok(None) };
                inputs[0] = Some(self.rebuild_in_full(x, &source, depth)?);
                inputs[2] = Some(ends);
            }
            "Gather" => {
                let axis = axis_index(node.attribute("axis").unwrap_or(0), from.len());
                let Some((axis, indices)) = axis.zip(inputs[1]) else { return Ok(None) };
                let end = axis + wanted.len() + 1 - from.len();
                let source = [&wanted[..axis], &from[axis..=axis], &wanted[end..]].concat();
                inputs[0] = Some(self.rebuild_in_full(x, &source, depth)?);
                inputs[1] = Some(self.rebuild_in_full(indices, &wanted[axis..end], depth)?);
            }
            "GatherElements" => {
                let axis = axis_index(node.attribute("axis").unwrap_or(0), own.len());
                let is_along_axis = (0..own.len()).all(|index| !is_new(index) || Some(index) == axis);
                let Some(indices) = inputs[1].filter(|_| is_along_axis) else { return Ok(None) };
                inputs[1] = Some(self.rebuild_in_full(indices, wanted, depth)?);
            }
            "Concat" => {
                let axis = axis_index(node.attribute("axis").unwrap_or(1), own.len());
                let Some(axis) = axis.filter(|&axis| !is_new(axis)) else { return Ok(None) };
                let others = [&wanted[..axis], &[Axis::fixed(1)], &wanted[axis + 1..]].concat();
                for input in inputs.iter_mut().flatten() {
                    *input = self.rebuild_in_full(*input, &others, depth)?;
                }
            }
            "MatMul" if from.len() > 1 && inputs[1].and_then(Value::rank) > Some(1) => {
                for (index, input) in inputs.iter_mut().flatten().enumerate() {
                    let mut source = wanted.to_vec();
                    source[wanted.len() - 1 - index] = Axis::fixed(1);
                    *input = self.rebuild_in_full(*input, &source, depth)?;
                }
            }
            "Trilu" | "CumSum" | "Identity" => inputs[0] = Some(self.rebuild_in_full(x, wanted, depth)?),
            _ if traits::has(operator, ELEMENT_WISE) => {
                let operands = if traits::has(operator, BROADCASTING) { inputs.len() } else { 1 };
                let mut layouts = Vec::new();
                for input in inputs.iter_mut().take(operands).flatten() {
                    *input = self.rebuild(*input, wanted, depth)?;
                    layouts.extend(self.layout(*input));
                }
                layout = self.broadcast(&Vec::from_iter(layouts.iter().map(Vec::as_slice)))?;
            }
            _ => return Ok(None),
        }
        let copy = self.add(op(operator, inputs).like(node));
        Ok(Some(self.with_layout(copy, layout)))
    }

    /// For a `Slice` of the first rows of a table: the layout that its input needs, and its new ends.
    fn longer_slice(
        &mut self,
        step: &Step,
        from: &[Axis],
        own: &[Axis],
        wanted: &[Axis],
    ) -> Traced<Option<(Layout, Value)>> {
        require_opset(10)?;
        let Some((bounds, old_ends)) = Bounds::of(step, from.len()).zip(step.wiring.input(2)) else { return Ok(None) };
        let mut source = wanted.to_vec();
        let mut ends = entries(step, 2, &bounds.ends);
        for (place, &index) in bounds.axes.iter().enumerate() {
            let size = own[index].old();
            let rows = from[index].old();
            // The last rows of a table would start elsewhere at another size.
            let is_first = |&start: &i64| start == 0 || ((0..size).contains(&start) && start + size < rows);
            let start = bounds.starts[place].fixed().filter(is_first);
            let Some(start) = start.filter(|_| own[index] != wanted[index] && bounds.steps[place] == 1) else {
                if own[index] != wanted[index] {
                    return Ok(None);
                }
                source[index] = from[index].clone();
                continue;
            };
            ends[place] = Entry::Size(wanted[index].clone(), start);
            if bounds.ends[place] == Dim::Fixed(start + size) && from[index].doubt.is_none() {
                source[index] = from[index].clone();
                log!("{} limits the size that was {size} to {}", describe(step.node), rows - start);
            } else if rows != size {
                return Ok(None);
            }
        }
        let ends = self.list(&ends);
        Ok(Some((source, self.cast(ends, old_ends.element_type()))))
    }
}

/// The value of a scalar that is stored, or that follows from fixed shapes.
fn number(value: Value) -> Option<f64> {
    value.scalar().or_else(|| Some(value.elements()?.first()?.fixed()? as f64))
}
