//! The arithmetic on sizes that exporters write out for every `view` and `expand`.
//!
//! The host knows each element of these small tensors as a formula of the inputs' sizes. A target that a
//! constant can express becomes that constant, and what is left is computed once, in few steps.

use tensorcell_sdk::{Dim, ElementType, Graph, Match, Node, Result, Tensor, Value, op};

use crate::tables::{HashMap, HashSet};

pub fn simplify(graph: Graph) -> Result {
    for found in graph.matches("Reshape|Expand(x, target)") {
        if let Some(target) = constant_target(&found) {
            let target = graph.add_constant(&Tensor::i64(&[target.len() as u64], &target));
            found.replace_with(op(&found.root().operator(), [found["x"], target]).add());
        }
    }
    let pending = graph.matches("Shape|Size(...)").map(|found| found.root()).collect();
    let mut known = Known { pending, ..Known::default() };
    for node in graph.nodes() {
        if known.pending.remove(&node) && node.exists() {
            known.visit(node);
        }
    }
    Ok(())
}

/// A constant that has the same effect as a computed target.
fn constant_target(found: &Match) -> Option<Vec<i64>> {
    let node = found.root();
    let target = Some(found["target"]).filter(|target| !target.is_constant())?.elements()?;
    let from = found["x"].shape().unwrap_or_default();
    if node.operator() == "Expand" {
        // A size of 1 keeps the input's.
        let kept = |axis: usize| {
            from.get((axis + from.len()).checked_sub(target.len())?).filter(|size| size.same(&target[axis]))
        };
        return (0..target.len()).map(|axis| target[axis].fixed().or(kept(axis).map(|_| 1))).collect();
    }
    // A size of 0 keeps the input's, unless the node says that it means zero.
    let zero_is_size = node.attribute::<i64>("allowzero").unwrap_or(0) != 0;
    if zero_is_size && target.contains(&Dim::Fixed(0)) {
        return None;
    }
    let kept = |axis: usize| from.get(axis).filter(|size| size.same(&target[axis])).map(|_| 0);
    let mut sizes: Vec<_> = (0..target.len()).map(|axis| target[axis].fixed().or(kept(axis))).collect();
    // The one -1 goes to the size that nothing else can express, if the host has worked out what it stood for.
    if let Some(open) = sizes.iter().position(|&size| size == Some(-1)).filter(|_| sizes.contains(&None)) {
        sizes[open] = node.output().shape()?[open].fixed().filter(|&size| size > 0);
    }
    // Beside a size that may be zero, -1 would be ambiguous where the computed target was not.
    let may_be_empty = sizes.contains(&Some(0)) && !target.contains(&Dim::Fixed(-1));
    match sizes.iter().filter(|size| size.is_none()).count() {
        0 | 1 if !(may_be_empty && sizes.contains(&None)) => {
            Some(sizes.into_iter().map(|size| size.unwrap_or(-1)).collect())
        }
        _ => None,
    }
}

/// Element type, shape and elements.
type Formula = (u32, Vec<i64>, Vec<String>);

/// The values so far whose elements are all known as formulas.
#[derive(Default)]
struct Known {
    /// The nodes still to visit: those that read a shape, or a value that depends on one.
    pending: HashSet<Node>,
    first: HashMap<Formula, Value>,
    /// For each size, the results of `Shape` nodes that have it, with all their sizes.
    shapes: HashMap<String, Vec<(Value, Vec<String>)>>,
}

/// Bounds the search for a shape that has all of some sizes.
const SHAPES_TRIED: usize = 8;

impl Known {
    fn visit(&mut self, node: Node) {
        let wiring = node.wiring();
        let reads_shape = matches!(wiring.operator.as_str(), "Shape" | "Size");
        // An Identity that is still there gives an output its name.
        let (&[Some(value)], false) = (&wiring.outputs[..], wiring.operator == "Identity") else { return };
        let Some(formula) = formula(value) else { return };
        self.pending.extend(value.consumers());
        if let Some(&first) = self.first.get(&formula).filter(|first| first.exists()) {
            return value.replace_with(first);
        }
        let value = if reads_shape {
            value
        } else {
            self.gather_from_shape(node, &formula).inspect(|&new| value.replace_with(new)).unwrap_or(value)
        };
        if wiring.operator == "Shape" {
            for size in &formula.2 {
                let shapes = self.shapes.entry(size.clone()).or_default();
                shapes.retain(|(shape, _)| shape.exists());
                shapes.extend((shapes.len() < SHAPES_TRIED).then(|| (value, formula.2.clone())));
            }
        }
        self.first.insert(formula, value);
    }

    /// One node that takes all of the elements from a single shape, where they now take more.
    fn gather_from_shape(&self, node: Node, (element_type, shape, elements): &Formula) -> Option<Value> {
        let mut shapes = self.shapes.get(elements.first()?).filter(|_| *element_type == ElementType::I64.0)?.iter();
        let (source, axes) = shapes.find_map(|(source, sizes)| {
            let axis = |element| Some(sizes.iter().position(|size| size == element)? as i64);
            Some((*source, elements.iter().map(axis).collect::<Option<Vec<_>>>().filter(|_| source.exists())?))
        })?;
        let is_direct = node.input(0).and_then(Value::producer).is_some_and(|input| input.operator() == "Shape");
        if is_direct && matches!(node.operator().as_str(), "Gather" | "Slice") {
            return None;
        }
        let shape: Vec<_> = shape.iter().map(|&size| size as u64).collect();
        Some(op("Gather", [source, node.graph().add_constant(&Tensor::i64(&shape, &axes))]).add())
    }
}

fn formula(value: Value) -> Option<Formula> {
    let text = |element| match element {
        Dim::Fixed(number) => Some(number.to_string()),
        Dim::Symbolic(formula) => Some(formula),
        Dim::Unknown => None,
    };
    let elements = value.elements()?.into_iter().map(text).collect::<Option<_>>()?;
    Some((value.element_type().0, value.fixed_shape()?, elements))
}
