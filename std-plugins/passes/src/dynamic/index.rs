//! Rules for the operators that pick or resample positions along an axis.

use tensorcell_sdk::{Dim, ElementType};

use super::axis::{Axis, Factor, Kind, Layout};
use super::emit::{Entry, require_opset};
use super::infer::{Outcome, one};
use super::trace::{Step, Traced, Tracer, Undo};
use crate::operands::{axis_index, element_count};

/// A list that is an input or, in older opsets, an attribute. It is empty if it is omitted.
pub fn written(step: &Step, attribute: &str, input: usize) -> Option<Vec<Dim>> {
    match step.wiring.input(input) {
        Some(list) if element_count(list) == Some(0) => Some(Vec::new()),
        Some(list) => list.elements(),
        None => Some(step.node.attribute::<Vec<i64>>(attribute).into_iter().flatten().map(Dim::Fixed).collect()),
    }
}

/// The entries that reproduce a [`written`] list.
pub fn entries(step: &Step, input: usize, written: &[Dim]) -> Vec<Entry> {
    let entry = |(index, dim): (usize, &Dim)| match (dim.fixed(), step.wiring.input(input)) {
        (None, Some(list)) => Entry::Element(list, index),
        (size, _) => Entry::Constant(size.unwrap_or(0)),
    };
    written.iter().enumerate().map(entry).collect()
}

/// Whether a constant index counts a few elements from one end of an axis. Any other, such as half the size or the size
/// less one, may have been computed from the size.
fn is_offset(index: i64, size: i64) -> bool {
    let distance = index.saturating_abs();
    // A third or a quarter, rounded either way.
    let is_share =
        || distance > 2 && [3, 4].iter().any(|parts| (size / parts..=(size + parts - 1) / parts).contains(&distance));
    match distance {
        0 => true,
        1 => index == -1 || size > 2,
        _ => distance < size / 2 && size % distance != 0 && !is_share(),
    }
}

fn untraceable_index(index: i64, size: i64) -> String {
    format!("has the index {index} on an axis of the old size {size}, and nothing shows whether it follows that size")
}

/// The starts, ends, axes and steps of a `Slice`.
pub struct Bounds {
    pub starts: Vec<Dim>,
    pub ends: Vec<Dim>,
    pub axes: Vec<usize>,
    pub steps: Vec<i64>,
}

impl Bounds {
    pub fn of(step: &Step, rank: usize) -> Option<Self> {
        let fixed = |name, input| written(step, name, input)?.iter().map(Dim::fixed).collect::<Option<Vec<_>>>();
        let mut axes = fixed("axes", 3)?;
        let mut steps = fixed("steps", 4)?;
        let count = step.wiring.input(1).and_then(element_count).unwrap_or(0) as usize;
        let starts = written(step, "starts", 1).unwrap_or(vec![Dim::Unknown; count]);
        let ends = written(step, "ends", 2).unwrap_or(vec![Dim::Unknown; count]);
        if axes.is_empty() {
            axes.extend(0..starts.len() as i64);
        }
        steps.resize(starts.len(), 1);
        let axes = axes.into_iter().map(|axis| axis_index(axis, rank)).collect::<Option<_>>()?;
        Some(Self { starts, ends, axes, steps })
    }
}

impl Tracer {
    pub fn slice(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let Some(bounds) = Bounds::of(step, x.len()) else { return Ok(None) };
        let Some(old) = self.old_shape(step.node.output()) else { return Ok(None) };
        let mut starts = entries(step, 1, &bounds.starts);
        let mut ends = entries(step, 2, &bounds.ends);
        let mut known = Vec::from_iter(x.iter().cloned().map(Some));
        let mut is_edited = false;
        for (place, &index) in bounds.axes.iter().enumerate() {
            let axis = &x[index];
            let size = axis.old();
            let [start, end] = [&bounds.starts[place], &bounds.ends[place]].map(Dim::fixed);
            let stride = bounds.steps[place];
            let is_whole = stride == 1 && start == Some(0) && end >= Some(size);
            known[index] = is_whole.then(|| axis.clone());
            if !axis.is_changed() {
                continue;
            }
            let within = |bound: i64| if bound < 0 { bound.saturating_add(size).max(0) } else { bound.min(size) };
            let scaled = start.zip(end).filter(|_| stride == 1 && !is_whole).and_then(|(start, end)| {
                Some([axis.leading(within(start))?, axis.leading(within(end))?, axis.leading(old[index])?])
            });
            if let Some([start, end, part]) = scaled.filter(|[.., part]| part.old() > 0) {
                let entry = |axis: Axis| if axis.old() == 0 { Entry::Constant(0) } else { Entry::size(&axis) };
                starts[place] = entry(start);
                ends[place] = entry(end);
                known[index] = Some(part);
                is_edited = true;
                continue;
            }
            if axis.has(Kind::Batch) && !is_whole && start.is_some() && end.is_some() {
                self.mixes("takes a part of the changed axis")?;
            }
            // `x[:1]` of a batch of 1 is all of it, but an end of 1 in a stride is not the size.
            let is_open = |bound: i64| bound.saturating_abs() > size;
            if end == Some(size) && stride > 0 {
                ends[place] = Entry::Constant(self.open_end(step));
                is_edited = true;
            }
            if end == Some(-size - 1) && stride < 0 {
                ends[place] = Entry::Constant(-self.open_end(step));
                is_edited = true;
            }
            // The phases of a stride, as in `x[1::2]`, are offsets.
            let is_plain = |bound: i64| is_open(bound) || is_offset(bound, size) || (0..stride).contains(&bound);
            let checked = [start, end.filter(|&end| end != size || stride < 0)];
            if let Some(bound) = checked.into_iter().flatten().find(|&bound| !is_plain(bound)) {
                return Err(untraceable_index(bound, size));
            }
            let is_near_end = |bound: i64| bound < 0 || bound >= size;
            if let Some((start, end)) = start.zip(end).filter(|&(start, _)| !is_open(start) && stride > 0)
                && is_near_end(start) == is_near_end(end)
            {
                known[index] = Some(Axis::fixed(old[index]));
            }
        }
        if is_edited {
            self.set_bounds(step, 1, "starts", &starts)?;
            self.set_bounds(step, 2, "ends", &ends)?;
        }
        let Some(Some(inferred)) = self.inferred(step).pop() else { return Ok(None) };
        one(known.into_iter().zip(inferred).map(|(known, inferred)| known.unwrap_or(inferred)).collect())
    }

    fn open_end(&self, step: &Step) -> i64 {
        let is_narrow = step.wiring.input(2).is_some_and(|ends| ends.element_type() == ElementType::I32);
        if is_narrow { i32::MAX.into() } else { i64::MAX }
    }

    fn set_bounds(&mut self, step: &Step, input: usize, name: &'static str, bounds: &[Entry]) -> Traced<()> {
        if let Some(old) = step.wiring.input(input) {
            let list = self.list(bounds);
            self.set_input(step, input, self.cast(list, old.element_type()));
            return Ok(());
        }
        let constant = |entry: &Entry| if let Entry::Constant(bound) = entry { Some(*bound) } else { None };
        let Some(list) = bounds.iter().map(constant).collect::<Option<Vec<_>>>() else { return require_opset(10) };
        self.note(Undo::List(step.node, name, step.node.attribute(name)));
        step.node.set_attribute(name, list);
        Ok(())
    }

    pub fn split(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let Some(index) = axis_index(step.node.attribute("axis").unwrap_or(0), x.len()) else { return Ok(None) };
        let axis = &x[index];
        let given = written(step, "split", 1).filter(|sizes| sizes.iter().all(|size| size.fixed().is_some()));
        let old: Option<Vec<_>> = step.wiring.outputs.iter().map(|&it| Some(self.old_shape(it?)?[index])).collect();
        let (Some(given), Some(old), true) = (given, old, axis.is_changed()) else { return Ok(None) };
        let is_even = old.iter().all(|&size| size == old[0]);
        let share = axis.only_variable().filter(|_| is_even && (old[0] > 1 || old.len() == 1));
        let share = share.map(|variable| Axis::new([Factor::Variable(variable.divided(old.len() as i64))]));
        let parts: Option<Layout> = old.iter().map(|&size| axis.leading(size).or(share.clone())).collect();
        if let Some(parts) = parts {
            if step.wiring.input(1).is_some() {
                let sizes = self.sizes(&parts);
                self.set_input(step, 1, sizes);
            } else if !given.is_empty() {
                if !is_even {
                    require_opset(13)?;
                }
                self.note(Undo::List(step.node, "split", step.node.attribute("split")));
                step.node.remove_attribute("split");
            }
            return Ok(Some(parts.into_iter().map(|part| [&x[..index], &[part], &x[index + 1..]].concat()).collect()));
        }
        let size = axis.old();
        let large = Vec::from_iter((0..old.len()).filter(|&place| !is_offset(old[place], size)));
        let (&[rest], false) = (&large[..], given.is_empty() || axis.has(Kind::Batch)) else {
            return Err(format!("splits the old size {size} into {old:?}, and nothing shows which part changes"));
        };
        require_opset(13)?;
        let mut sizes = entries(step, 1, &given);
        sizes[rest] = Entry::Size(axis.clone(), old[rest] - size);
        let sizes = self.list(&sizes);
        self.set_input(step, 1, sizes);
        Ok(None)
    }

    pub fn gather(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let ([data, indices], Some(list)) = (inputs, step.wiring.input(1)) else { return Ok(None) };
        let Some(index) = axis_index(step.node.attribute("axis").unwrap_or(0), data.len()) else { return Ok(None) };
        let axis = &data[index];
        let size = axis.old();
        let constant = list.ints().or_else(|| list.elements()?.iter().map(Dim::fixed).collect());
        if axis.has(Kind::Batch) {
            self.mixes("picks from the changed axis")?;
        } else if axis.is_changed() && axis.only_variable().is_none() {
            return Err("picks from an axis into which a changed size is folded".into());
        } else if axis.is_changed() && constant.is_none() && !self.is_reached(list) && list.producer().is_some() {
            return Err("has indices that may follow from the old size".into());
        } else if axis.is_changed()
            && let Some(bad) = constant.into_iter().flatten().find(|&it| !is_offset(it, size))
        {
            return Err(untraceable_index(bad, size));
        }
        one([&data[..index], indices, &data[index + 1..]].concat())
    }

    /// Gathers and scatters by coordinates. Indices that were written for the old shape cover only that.
    pub fn indexed(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let [data, indices, ..] = inputs else { return Ok(None) };
        let covered = match indices.last().filter(|_| step.wiring.operator.ends_with("ND")) {
            Some(depth) => (depth.old() + step.node.attribute::<i64>("batch_dims").unwrap_or(0)) as usize,
            None => data.len(),
        };
        let changed = |layout: &[Axis]| layout.iter().filter(|axis| axis.is_changed()).count();
        if changed(&data[..covered.min(data.len())]) > 0 && changed(indices) == 0 {
            return Err("has indices for the old size only".into());
        }
        Ok(None)
    }

    /// A constant size follows the input's axis, or the latest value that had that size at that axis, as the other
    /// side of a skip connection has.
    pub fn resize(&mut self, step: &Step, x: &[Axis], old: &[i64]) -> Outcome {
        let Some(target) = written(step, "sizes", 3).filter(|sizes| !sizes.is_empty()) else { return Ok(None) };
        let axes = step.node.attribute("axes").unwrap_or_else(|| Vec::from_iter(0..x.len() as i64));
        let mut sizes = entries(step, 3, &target);
        let mut followed = Vec::new();
        for (size, index) in sizes.iter_mut().zip(axes.into_iter().filter_map(|axis| axis_index(axis, x.len()))) {
            let own = &x[index];
            if !matches!(size, Entry::Constant(_)) || (own.is_fixed() && own.old() == old[index]) {
                continue;
            }
            let alike = self.seen.values().filter(|seen| {
                let is_visible = seen.graph.is_main() || seen.graph == step.graph;
                is_visible
                    && seen.indices.contains(&index)
                    && seen.axis.old() == old[index]
                    && seen.axis.has(Kind::Changed)
            });
            let latest = alike.max_by_key(|seen| (seen.position, seen.axis.variables().next().map(|it| it.symbol)));
            let axis = match latest.map(|seen| &seen.axis) {
                _ if own.old() == old[index] && own.is_changed() => own,
                Some(axis) if self.reaches(step) => axis,
                _ if own.is_changed() => {
                    let [from, to] = [own.old(), old[index]];
                    return Err(format!("resizes the old size {from} to {to}, and nothing shows whether {to} changes"));
                }
                _ => continue,
            };
            *size = Entry::size(axis);
            followed.push((index, axis.clone()));
        }
        if !followed.is_empty() {
            let sizes = self.list(&sizes);
            self.set_input(step, 3, sizes);
        }
        let Some(Some(mut layout)) = self.inferred(step).pop() else { return Ok(None) };
        followed.into_iter().for_each(|(index, axis)| layout[index] = axis);
        one(layout)
    }
}
