//! Rules for the operators that rearrange axes, and for those that make them from a list of sizes.

use tensorcell_sdk::{Dim, Node, op, opset};

use super::axis::{Axis, Kind, Layout};
use super::emit::Entry;
use super::index::{entries, written};
use super::infer::{Outcome, one};
use super::regroup::{Written, regroup};
use super::trace::{Step, Tracer, Undo};
use crate::operands::{axis_index, list};

/// For each axis of a `Transpose`'s result, the input's.
pub fn permutation(node: Node, rank: usize) -> Vec<usize> {
    let given = node.attribute::<Vec<i64>>("perm").filter(|perm| !perm.is_empty());
    let axes = given.unwrap_or_else(|| (0..rank as i64).rev().collect());
    axes.into_iter().filter_map(|axis| axis_index(axis, rank)).collect()
}

fn axes(step: &Step, rank: usize) -> Option<Vec<usize>> {
    let axes = written(step, "axes", 1)?;
    axes.iter().map(|axis| axis_index(axis.fixed()?, rank)).collect()
}

/// Optimisers turn a `Transpose` that moves only axes of size 1 into a `Reshape`. So a batch may also go to an axis of
/// size 1 at another offset. That is likelier than folding it if the axis is the first.
fn offer_moves(x: &[Axis], old: &[i64], forms: &[Written], layouts: &mut Vec<Layout>) {
    let Some([_, batch, _]) = Axis::merged(x).around_batch().filter(|[.., inner]| !inner.has(Kind::Batch)) else {
        return;
    };
    let Ok(rest) = regroup(&Vec::from_iter(x.iter().map(Axis::without_batch)), old, forms) else { return };
    let is_alone = layouts[0].contains(&batch);
    for index in (0..old.len()).filter(|&index| rest[0][index].is_one()) {
        let mut layout = rest[0].clone();
        layout[index] = batch.clone();
        if !layouts.contains(&layout) {
            layouts.insert(if index == 0 && !is_alone { 0 } else { layouts.len() }, layout);
        }
    }
}

impl Tracer {
    pub fn reshape(&mut self, step: &Step, x: &[Axis], old: &[i64]) -> Outcome {
        let allows_zero = step.node.attribute::<i64>("allowzero").unwrap_or(0) != 0;
        let form = |dim: &Dim| match dim.fixed() {
            None => Written::Computed,
            Some(-1) => Written::Rest,
            Some(0) if !allows_zero => Written::Copied,
            Some(_) => Written::Constant,
        };
        let target = written(step, "shape", 1).filter(|target| target.len() == old.len());
        let forms =
            target.as_ref().map_or(vec![Written::Computed; old.len()], |target| target.iter().map(form).collect());
        let is_changed = x.iter().any(Axis::is_changed);
        let mut layouts = match regroup(x, old, &forms) {
            Ok(layouts) => layouts,
            Err(Some(variable)) if variable.kind != Kind::Kept && !forms.contains(&Written::Computed) => {
                return Err(match variable.old {
                    1 => format!("has no place for the changed axis in its shape {old:?}"),
                    size => format!("splits the old size {size} into {old:?}, and nothing shows which part changes"),
                });
            }
            Err(_) => Vec::new(),
        };
        // The model itself has the last word on the sizes that it computes.
        layouts
            .retain(|layout| layout.iter().zip(&forms).all(|(it, &form)| form != Written::Computed || !it.is_fixed()));
        if layouts.is_empty() {
            return if is_changed { self.check_constant_sizes(step).map(|()| None) } else { Ok(None) };
        }
        let agrees = |layout: &Layout| {
            let mut sizes = layout.iter().zip(target.iter().flatten());
            sizes.all(|(axis, size)| size.fixed().is_some() || axis.has(Kind::Batch) == self.names_batch(size, x))
        };
        if layouts.iter().any(agrees) {
            layouts.retain(agrees);
        }
        let in_place = layouts.clone();
        if !forms.contains(&Written::Computed) {
            offer_moves(x, old, &forms, &mut layouts);
        }
        let layout = self.choose(layouts);
        let is_moved = !in_place.contains(&layout);
        let moved = if is_moved { self.move_batch(step, x, &layout) } else { None };
        let x = moved.as_deref().unwrap_or(x);
        let holds = |index: usize| match forms[index] {
            Written::Constant => layout[index].is_fixed(),
            Written::Copied => x.get(index).is_some_and(|axis| axis.same_size(&layout[index])),
            Written::Rest | Written::Computed => true,
        };
        if is_changed && (is_moved || !(0..layout.len()).all(holds)) {
            if allows_zero {
                self.note(Undo::Integer(step.node, "allowzero", 1));
                step.node.set_attribute("allowzero", 0i64);
            }
            let target = self.target(x, &layout);
            self.set_input(step, 1, target);
        }
        one(layout)
    }

    /// Whether the host's formula for a size has the name of a batch of `x`.
    fn names_batch(&self, size: &Dim, x: &[Axis]) -> bool {
        let Dim::Symbolic(formula) = size else { return false };
        let batches = x.iter().flat_map(Axis::variables).filter(|variable| variable.kind == Kind::Batch);
        let mut names = batches.filter_map(|variable| self.symbols[variable.symbol].name.as_deref());
        names.any(|name| formula.split(['*', '+', '-', '(', ')', ',']).any(|word| word == name))
    }

    /// Transposes a node's input so that the batch has the offset that it has in `to`. Gives the input's new layout.
    fn move_batch(&mut self, step: &Step, x: &[Axis], to: &[Axis]) -> Option<Layout> {
        let from = Axis::merged(x).around_batch()?;
        let [outer, batch, inner] = Axis::merged(to).around_batch()?;
        let mut value = step.wiring.input(0)?;
        let mut layout = Vec::new();
        for mut sides in [from.to_vec(), vec![batch, outer, inner]] {
            value = self.reshaped(value, sides.clone());
            sides.swap(0, 1);
            value = self.add(op("Transpose", [value]).with("perm", vec![1i64, 0, 2]));
            self.with_layout(value, sides.clone());
            layout = sides;
        }
        self.set_input(step, 0, value);
        Some(layout)
    }

    pub fn gather_as_reshape(&mut self, step: &Step, x: &[Axis], old: &[i64]) -> Outcome {
        let (Some(data), Ok(layouts)) = (step.wiring.input(0), regroup(x, old, &vec![Written::Constant; old.len()]))
        else {
            return Err("has indices for the old size only".into());
        };
        let layout = self.choose(layouts);
        let reshaped = self.reshaped(data, layout.clone());
        self.note(Undo::Replacement(step.node.output(), reshaped));
        // Until then the node passes that value on, as the only row of a table.
        let table = self.reshaped(data, [&[Axis::fixed(1)], &layout[..]].concat());
        self.set_input(step, 0, table);
        self.set_input(step, 1, if step.wiring.operator == "Gather" { self.scalar(0) } else { self.vector(&[0]) });
        if let Some(axis) = step.node.attribute("axis") {
            self.note(Undo::Integer(step.node, "axis", axis));
            step.node.set_attribute("axis", 0i64);
        }
        one(layout)
    }

    pub fn flatten(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let axis = step.node.attribute::<i64>("axis").unwrap_or(1);
        let at = if axis < 0 { axis + x.len() as i64 } else { axis };
        let halves = x.split_at_checked(at as usize);
        Ok(halves.map(|(before, after)| vec![vec![Axis::merged(before), Axis::merged(after)]]))
    }

    pub fn squeeze(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let Some(mut removed) = axes(step, x.len()) else { return Ok(None) };
        let is_implicit = removed.is_empty();
        if is_implicit {
            removed.extend((0..x.len()).filter(|&index| x[index].old() == 1));
        }
        if let Some(index) = removed.iter().find(|&&index| x[index].is_changed()) {
            return Err(format!("removes axis {index}, which has size 1 only at the old size"));
        }
        // Otherwise it would remove a changed axis whenever that has size 1.
        if is_implicit && x.iter().any(Axis::is_changed) {
            if removed.is_empty() {
                return Err("has no axes, and would remove a changed axis whenever that has size 1".into());
            }
            let list = Vec::from_iter(removed.iter().map(|&index| index as i64));
            if opset("") < Some(13) {
                self.note(Undo::List(step.node, "axes", None));
                step.node.set_attribute("axes", list);
            } else {
                self.set_input(step, 1, self.vector(&list));
            }
        }
        one((0..x.len()).filter(|index| !removed.contains(index)).map(|index| x[index].clone()).collect())
    }

    pub fn unsqueeze(&mut self, step: &Step, x: &[Axis], rank: usize) -> Outcome {
        let Some(added) = axes(step, rank) else { return Ok(None) };
        let mut kept = x.iter().cloned();
        let axis = |index| if added.contains(&index) { Axis::fixed(1) } else { kept.next().unwrap_or_default() };
        one((0..rank).map(axis).collect())
    }

    pub fn transpose(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        one(permutation(step.node, x.len()).into_iter().map(|index| x[index].clone()).collect())
    }

    /// `Expand`, `Tile`, `ConstantOfShape` and `Range`. A fixed axis that they make stays, until a later node needs it
    /// to change.
    pub fn generate(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let operator = step.wiring.operator.as_str();
        let x = if matches!(operator, "Expand" | "Tile") { x } else { &[] };
        if operator == "Expand" {
            self.keep_changed_axes(step, x);
        }
        let Some(Some(mut layout)) = self.inferred(step).pop() else { return Ok(None) };
        let repeats = list(step.node, "repeats", 1).filter(|_| operator == "Tile");
        let missing = layout.len().saturating_sub(x.len());
        for (index, axis) in layout.iter_mut().enumerate() {
            match index.checked_sub(missing).map(|index| &x[index]).filter(|own| !own.is_one()) {
                Some(own) if own.old() == axis.old() && (operator == "Expand" || repeats.is_some()) => {
                    *axis = own.clone()
                }
                Some(own) if let Some(repeats) = &repeats => *axis = Axis::merged([&Axis::fixed(repeats[index]), own]),
                None if axis.is_fixed() && self.is_old_size(axis.old()) => {
                    axis.doubt = Some(step.node);
                }
                _ => {}
            }
        }
        Ok(Some(Vec::<Layout>::from([layout])))
    }

    /// Puts 1 in place of the constant sizes with which an `Expand` repeats the old sizes of its input.
    fn keep_changed_axes(&mut self, step: &Step, x: &[Axis]) {
        let Some(target) = written(step, "shape", 1) else { return };
        let mut sizes = entries(step, 1, &target);
        let mut is_edited = false;
        for (size, axis) in sizes.iter_mut().rev().zip(x.iter().rev()) {
            if axis.is_changed() && matches!(*size, Entry::Constant(size) if size > 1 && size == axis.old()) {
                *size = Entry::Constant(1);
                is_edited = true;
            }
        }
        if is_edited {
            let sizes = self.list(&sizes);
            self.set_input(step, 1, sizes);
        }
    }
}
