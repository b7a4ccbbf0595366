//! Adding the nodes that compute sizes at run time.

use tensorcell_sdk::{ElementType, NewNode, Tensor, Value, op, opset};

use super::axis::{Axis, Factor, Layout, Variable};
use super::trace::{Traced, Tracer};

/// One element of a list of sizes.
#[derive(Clone)]
pub enum Entry {
    Constant(i64),
    /// The size of an axis, plus a number.
    Size(Axis, i64),
    /// This element of another list.
    Element(Value, usize),
}

impl Entry {
    pub fn size(axis: &Axis) -> Self {
        Self::Size(axis.clone(), 0)
    }

    fn constant(&self) -> Option<i64> {
        match self {
            Self::Constant(size) => Some(*size),
            Self::Size(axis, offset) if axis.is_fixed() => Some(axis.old() + offset),
            _ => None,
        }
    }
}

/// Refuses an edit that the model's opset cannot express.
pub fn require_opset(version: i64) -> Traced<()> {
    if opset("") >= Some(version) {
        return Ok(());
    }
    Err(format!("needs opset {version} to follow a size; raise the model's with the pass convert-opset first"))
}

impl Tracer {
    pub fn add(&self, node: NewNode) -> Value {
        node.add_to(self.graph)
    }

    pub fn vector(&self, elements: &[i64]) -> Value {
        self.graph.add_constant(&Tensor::i64(&[elements.len() as u64], elements))
    }

    pub fn scalar(&self, element: i64) -> Value {
        self.graph.add_constant(&Tensor::i64(&[], &[element]))
    }

    pub fn cast(&self, value: Value, to: ElementType) -> Value {
        if value.element_type() == to { value } else { self.add(op("Cast", [value]).with("to", i64::from(to.0))) }
    }

    /// A vector that holds the size of the axis.
    fn size(&mut self, axis: &Axis) -> Value {
        let key = (self.graph, axis.clone());
        if let Some(&size) = self.emitted.get(&key) {
            return size;
        }
        let size = match axis.only_variable().filter(|variable| variable.divisor == 1) {
            Some(variable) => {
                let symbol = &self.symbols[variable.symbol];
                let shape = self.add(op("Shape", [symbol.source]));
                self.add(op("Gather", [shape, self.vector(&[symbol.axis as i64])]))
            }
            None => {
                let whole = |it: Variable| Variable { divisor: 1, old: it.old * it.divisor, ..it };
                let sizes =
                    Vec::from_iter(axis.variables().map(|it| self.size(&Axis::new([Factor::Variable(whole(it))]))));
                let fixed = axis.old() / axis.variables().map(|it| it.old).product::<i64>().max(1);
                let divisor: i64 = axis.variables().map(|it| it.divisor).product();
                let factors = sizes.into_iter().chain((fixed != 1).then(|| self.vector(&[fixed])));
                let product = factors.reduce(|a, b| self.add(op("Mul", [a, b]))).unwrap_or_else(|| self.vector(&[1]));
                if divisor == 1 { product } else { self.add(op("Div", [product, self.vector(&[divisor])])) }
            }
        };
        self.emitted.insert(key, size);
        size
    }

    pub fn list(&mut self, entries: &[Entry]) -> Value {
        let mut parts = Vec::new();
        for run in entries.chunk_by(|a, b| a.constant().is_some() && b.constant().is_some()) {
            parts.push(match &run[0] {
                Entry::Size(axis, offset) if !axis.is_fixed() => {
                    let size = self.size(axis);
                    if *offset == 0 { size } else { self.add(op("Add", [size, self.vector(&[*offset])])) }
                }
                &Entry::Element(list, index) => {
                    let element = self.add(op("Gather", [list, self.vector(&[index as i64])]));
                    self.cast(element, ElementType::I64)
                }
                _ => self.vector(&Vec::from_iter(run.iter().filter_map(Entry::constant))),
            });
        }
        match parts[..] {
            [] => self.vector(&[]),
            [only] => only,
            _ => self.add(op("Concat", parts).with("axis", 0i64)),
        }
    }

    pub fn sizes(&mut self, layout: &[Axis]) -> Value {
        self.list(&Vec::from_iter(layout.iter().map(Entry::size)))
    }

    /// The target of a `Reshape`. It is constant where 0 and one -1 can express the variable sizes.
    pub fn target(&mut self, from: &[Axis], to: &[Axis]) -> Value {
        let is_copied = |index: usize| from.get(index).is_some_and(|axis| axis.same_size(&to[index]));
        let rest = (0..to.len()).rfind(|&index| !to[index].is_fixed() && !is_copied(index));
        let entry = |index: usize| match &to[index] {
            axis if !axis.is_fixed() && is_copied(index) => Entry::Constant(0),
            _ if rest == Some(index) => Entry::Constant(-1),
            axis => Entry::size(axis),
        };
        self.list(&Vec::from_iter((0..to.len()).map(entry)))
    }

    pub fn reshaped(&mut self, value: Value, to: Layout) -> Value {
        let target = self.target(&self.layout(value).unwrap_or_default(), &to);
        let reshaped = self.add(op("Reshape", [value, target]));
        self.with_layout(reshaped, to)
    }

    /// Repeats a value along those of its axes that have size 1 where `to` has another.
    pub fn expanded(&mut self, value: Value, to: &[Axis]) -> Traced<Value> {
        let from = self.layout(value).unwrap_or_default();
        let missing = to.len().saturating_sub(from.len());
        let grows = |index: usize| index < missing || (from[index - missing].is_one() && !to[index].is_one());
        if !(0..to.len()).any(grows) {
            return Ok(value);
        }
        require_opset(8)?;
        let entry = |index: usize| if grows(index) { Entry::size(&to[index]) } else { Entry::Constant(1) };
        let sizes = self.list(&Vec::from_iter((0..to.len()).map(entry)));
        let expanded = self.add(op("Expand", [value, sizes]));
        Ok(self.with_layout(expanded, to.to_vec()))
    }

    /// The integers from `start` on, as many as the axis has elements.
    pub fn positions(&mut self, axis: &Axis, start: i64) -> Traced<Value> {
        require_opset(11)?;
        let end = self.list(&[Entry::Size(axis.clone(), start)]);
        let end = self.add(op("Gather", [end, self.scalar(0)]));
        let range = self.add(op("Range", [self.scalar(start), end, self.scalar(1)]));
        Ok(self.with_layout(range, vec![axis.clone()]))
    }
}
