//! Constants whose data shows what they are at any size: copies of one slice, positions, and causal masks.

use tensorcell_sdk::{ElementType, Value, op};

use super::axis::{Axis, Layout, old_sizes};
use super::trace::{Traced, Tracer};

/// The most elements that are read from one constant.
const MAX_ELEMENTS: i64 = 1 << 23;
/// Fewer elements than this along an axis may form a pattern by chance.
const MIN_PATTERN_SIZE: i64 = 3;

struct Data {
    elements: Vec<f64>,
    sizes: Vec<i64>,
}

impl Data {
    fn stride(&self, axis: usize) -> usize {
        self.sizes[axis + 1..].iter().product::<i64>() as usize
    }

    /// Whether every element is what `expected` gives for its place, and for its indices along these axes.
    fn follows<const N: usize>(&self, axes: [usize; N], expected: impl Fn(usize, [usize; N]) -> f64) -> bool {
        let steps = axes.map(|axis| (self.stride(axis), self.sizes[axis] as usize));
        let mut elements = self.elements.iter().enumerate();
        elements.all(|(at, &element)| element == expected(at, steps.map(|(stride, size)| at / stride % size)))
    }

    fn is_uniform(&self, axis: usize) -> bool {
        let stride = self.stride(axis);
        self.follows([axis], |at, [index]| self.elements[at - index * stride])
    }
}

impl Tracer {
    /// The constant with the axes of `wanted`, or with size 1 where it is uniform. `None` if its data has no pattern.
    pub fn rebuild_constant(&mut self, constant: Value, own: &[Axis], wanted: &[Axis]) -> Traced<Option<Value>> {
        let sizes = old_sizes(own);
        let is_readable = (1..=MAX_ELEMENTS).contains(&sizes.iter().product());
        let Some(elements) = is_readable.then(|| constant.floats()).flatten() else { return Ok(None) };
        let data = Data { elements, sizes };
        let new = (0..own.len()).filter(|&axis| own[axis] != wanted[axis]);
        let (uniform, varying): (Vec<_>, Vec<_>) = new.partition(|&axis| data.is_uniform(axis));
        // Copies of the size, or of its reciprocal as in a mean, may have to change their value too.
        let first = data.elements[0];
        let is_size = |&axis: &usize| [first, 1. / first].iter().any(|it| (it - data.sizes[axis] as f64).abs() < 1e-4);
        if uniform.iter().any(is_size) {
            return Ok(None);
        }
        let mut layout = wanted.to_vec();
        uniform.iter().for_each(|&axis| layout[axis] = Axis::fixed(1));
        if varying.iter().any(|&axis| wanted[axis].only_variable().is_none() || data.sizes[axis] < MIN_PATTERN_SIZE) {
            return Ok(None);
        }
        let rebuilt = match varying[..] {
            [] => {
                let first = |value, axis| self.add(op("Gather", [value, self.vector(&[0])]).with("axis", axis as i64));
                let narrowed = uniform.into_iter().fold(constant, first);
                return Ok(Some(self.with_layout(narrowed, layout)));
            }
            [axis] => self.counting(constant, &data, axis, wanted)?,
            [rows, columns] => self.triangular(constant, &data, [rows, columns], wanted)?,
            _ => None,
        };
        rebuilt.map(|value| self.expanded(value, &layout)).transpose()
    }

    /// Positions along one axis of `wanted`, with size 1 in the others.
    fn positions_along(&mut self, wanted: &[Axis], axis: usize, start: i64) -> Traced<Value> {
        let positions = self.positions(&wanted[axis], start)?;
        Ok(if wanted.len() == 1 { positions } else { self.reshaped(positions, only(wanted, &[axis])) })
    }

    /// Position ids: 0, 1, 2, and so on, or from a later start.
    fn counting(&mut self, constant: Value, data: &Data, axis: usize, wanted: &[Axis]) -> Traced<Option<Value>> {
        let start = data.elements[0];
        let counts = start.fract() == 0. && (0. ..data.sizes[axis] as f64).contains(&start);
        if !counts || !data.follows([axis], |_, [index]| start + index as f64) {
            return Ok(None);
        }
        let positions = self.positions_along(wanted, axis, start as i64)?;
        let positions = self.cast(positions, constant.element_type());
        Ok(Some(self.with_layout(positions, only(wanted, &[axis]))))
    }

    /// A square with one value below its diagonal, one on it and one above it.
    fn triangular(&mut self, constant: Value, data: &Data, axes: [usize; 2], wanted: &[Axis]) -> Traced<Option<Value>> {
        let [rows, columns] = axes;
        let places = [data.stride(rows), 0, data.stride(columns)];
        let side = |[row, column]: [usize; 2]| usize::from(column >= row) + usize::from(column > row);
        let is_square = data.sizes[rows] == data.sizes[columns];
        if !is_square || !data.follows(axes, |_, indices| data.elements[places[side(indices)]]) {
            return Ok(None);
        }
        let row = self.positions_along(wanted, rows, 0)?;
        let column = self.positions_along(wanted, columns, 0)?;
        let next_column = self.add(op("Add", [column, self.scalar(1)]));
        let sides = [next_column, column].map(|it| self.cast(self.add(op("Greater", [it, row])), ElementType::I64));
        // A table works for every element type, which `Where` does not in all runtimes.
        let flat = self.add(op("Reshape", [constant, self.vector(&[-1])]));
        let table = self.add(op("Gather", [flat, self.vector(&places.map(|place| place as i64))]));
        let mask = self.add(op("Gather", [table, self.add(op("Add", sides))]));
        Ok(Some(self.with_layout(mask, only(wanted, &axes))))
    }
}

/// A layout with size 1 in all axes but these.
fn only(layout: &[Axis], axes: &[usize]) -> Layout {
    (0..layout.len()).map(|axis| if axes.contains(&axis) { layout[axis].clone() } else { Axis::fixed(1) }).collect()
}
