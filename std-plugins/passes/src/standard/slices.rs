//! Slices of Slices, and sibling Slices or Gathers that are one Split.

use std::collections::HashMap;

use tensorcell_sdk::{Graph, Match, Node, Value, op};

use crate::operands::{MAX_READ, add_list, axis_index, is_integer, list};
use crate::rules::{require, since};

/// No axis is this long, so such an end is the axis's own.
const UNBOUNDED: i64 = 1 << 62;

/// What a Slice takes along one axis.
#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    start: i64,
    end: i64,
    step: i64,
}

impl Cut {
    /// With both ends counted from the front and within an axis of this size. The step must be positive.
    fn within(self, size: i64) -> Self {
        let index = |index: i64| if index < 0 { index + size } else { index }.clamp(0, size);
        Self { start: index(self.start), end: index(self.end), ..self }
    }

    /// The cut that takes what `next` takes from this one's result. `sizes` are those of their inputs.
    fn then(self, next: Self, sizes: Option<(i64, i64)>) -> Option<Self> {
        require(self.step > 0 && next.step > 0)?;
        let (first, next) = sizes.map_or((self, next), |sizes| (self.within(sizes.0), next.within(sizes.1)));
        require(first.start >= 0 && next.start >= 0)?;
        let index = |index: i64| first.start.checked_add(index.checked_mul(first.step)?);
        let end = match (first.end, next.end) {
            (end, UNBOUNDED..) => end,
            (0.., 0..) => first.end.min(index(next.end)?),
            (UNBOUNDED.., ..0) if first.step == 1 => next.end,
            (..0, ..0) if first.step == 1 => first.end.checked_add(next.end)?,
            _ => return None,
        };
        // Runtimes take the largest 32-bit end to mean the whole axis, and compute with steps unchecked.
        let step = first.step.checked_mul(next.step).filter(|&step| step < i32::MAX.into())?;
        Some(Self { axis: first.axis, start: index(next.start)?, end, step })
    }
}

fn cuts(slice: Node, rank: usize) -> Option<Vec<Cut>> {
    let starts = list(slice, "starts", 1)?;
    let ends = list(slice, "ends", 2)?;
    let axes = list(slice, "axes", 3)?;
    let steps = list(slice, "steps", 4)?;
    let cut = |(index, (start, end))| {
        let axis = axis_index(axes.get(index).copied().unwrap_or(index as i64), rank)?;
        Some(Cut { axis, start, end, step: steps.get(index).copied().unwrap_or(1) })
    };
    starts.into_iter().zip(ends).enumerate().map(cut).collect()
}

pub fn merge(found: &Match) -> Option<Value> {
    let x = found["x"];
    let from = x.shape()?;
    let middle = found["inner"].shape()?;
    let mut merged = cuts(found.node("inner"), from.len())?;
    for cut in cuts(found.root(), from.len())? {
        match merged.iter_mut().find(|first| first.axis == cut.axis) {
            Some(first) => *first = first.then(cut, from[cut.axis].fixed().zip(middle[cut.axis].fixed()))?,
            None => merged.push(cut),
        }
    }
    let column = |field: fn(&Cut) -> i64| Vec::from_iter(merged.iter().map(field));
    let starts = column(|cut| cut.start);
    let ends = column(|cut| cut.end);
    let axes = column(|cut| cut.axis as i64);
    if !since(10) {
        return Some(op("Slice", [x]).with("starts", starts).with("ends", ends).with("axes", axes).add());
    }
    let steps = Some(column(|cut| cut.step)).filter(|steps| steps.iter().any(|&step| step != 1));
    let lists = [starts, ends, axes].into_iter().chain(steps).map(|list| add_list(&list));
    Some(op("Slice", [x].into_iter().chain(lists)).add())
}

/// A range along one axis, and the value that holds it.
type Piece = (i64, i64, Value);

/// Where nodes take each part of an axis once, a Split does so in one step.
pub fn make_splits(graph: Graph) {
    let mut groups: Vec<(Value, usize, i64, Vec<Piece>)> = Vec::new();
    let mut places = HashMap::new();
    for found in graph.matches("Slice(x, ...) or Gather(x, indices:const)") {
        let Some((cut, size)) = piece(&found) else { continue };
        let place = *places.entry((found["x"], cut.axis)).or_insert(groups.len());
        if place == groups.len() {
            groups.push((found["x"], cut.axis, size, Vec::new()));
        }
        groups[place].3.push((cut.start, cut.end, found.root().output()));
    }
    // From the last, since one group's input may be an earlier group's piece.
    for (x, axis, size, pieces) in groups.into_iter().rev() {
        let Some(pieces) = partition(pieces, size) else { continue };
        let sizes = Vec::from_iter(pieces.iter().map(|(start, end, _)| end - start));
        let split = if since(13) { op("Split", [x, add_list(&sizes)]) } else { op("Split", [x]).with("split", sizes) };
        let parts = split.with("axis", axis as i64).add_with_outputs(pieces.len());
        pieces.into_iter().zip(parts).for_each(|((.., old), new)| old.replace_with(new));
    }
}

/// The one range that the node takes, and the size of its axis.
fn piece(found: &Match) -> Option<(Cut, i64)> {
    let node = found.root();
    let x = found["x"];
    require(x.use_count() > 1 && !x.is_constant())?;
    let dims = x.shape()?;
    // Lists of sizes are left as shape arithmetic reads them.
    require(dims.len() > 1 || !is_integer(x.element_type()))?;
    let cut = match found.get("indices") {
        None => cuts(node, dims.len()).filter(|cuts| cuts.len() == 1)?[0],
        Some(indices) => {
            let axis = axis_index(node.attribute("axis").unwrap_or(0), dims.len())?;
            let ([..=MAX_READ], size) = (&indices.fixed_shape()?[..], dims[axis].fixed()?) else { return None };
            let indices = Vec::from_iter(indices.ints()?.into_iter().map(|at| if at < 0 { at + size } else { at }));
            let start = indices.first().copied().filter(|start| (0..=size - indices.len() as i64).contains(start))?;
            let end = start + indices.len() as i64;
            require(indices.into_iter().eq(start..end))?;
            Cut { axis, start, end, step: 1 }
        }
    };
    let size = dims[cut.axis].fixed()?;
    let cut = cut.within(size);
    (cut.step == 1 && cut.start < cut.end && cut.end - cut.start < size).then_some((cut, size))
}

/// Those of the pieces that follow each other from one end of the axis to the other.
fn partition(mut pieces: Vec<Piece>, size: i64) -> Option<Vec<Piece>> {
    pieces.sort_by_key(|&(start, end, _)| (start, end));
    let mut reached = 0;
    pieces.retain(|&(start, end, _)| {
        let follows = start == reached;
        reached = if follows { end } else { reached };
        follows
    });
    (reached == size).then_some(pieces)
}
