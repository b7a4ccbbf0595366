//! Transposes that meet, directly or across nodes that work in any order of axes.

use std::collections::HashMap;

use tensorcell_sdk::{Dim, Graph, Match, Node, Value, Wiring, op};

use crate::operands::{MAX_COPIED, add_list, axis_index, element_count, kept_axes, padded_shape};
use crate::permutation;
use crate::rules::{require, rewrite};
use crate::traits::{ELEMENT_WISE, REDUCTION, has};

pub fn merge(found: &Match) -> Option<Value> {
    permutation::of(found.node("inner"))?;
    Some(permutation::apply(found["inner"], &permutation::of(found.root())?))
}

/// Moves a Transpose up through the nodes that compute nothing but its input, if Transposes feed all of them. Such
/// regions do not overlap, so each node is looked at once.
pub fn cancel(graph: Graph) {
    rewrite(graph, "Transpose(y)", |found| {
        let operator = found["y"].producer()?.operator();
        require(operator == "Concat" || has(&operator, ELEMENT_WISE) || has(&operator, REDUCTION))?;
        require(found["y"].use_count() == 1)?;
        let perm = permutation::of(found.root())?;
        let region = Region::above(found["y"], graph, perm.len());
        region.is_worth_transposing(&perm).then(|| region.transpose(&perm))?
    });
}

struct Region {
    /// Each before the nodes that it reads.
    steps: Vec<Step>,
    /// What they read from outside, with whether nothing else does.
    sources: Vec<(Value, bool)>,
}

struct Step {
    node: Node,
    wiring: Wiring,
    /// How many of the first inputs are data, rather than a list of axes.
    operands: usize,
    /// The axes that it reduces or joins along.
    axes: Vec<usize>,
}

impl Step {
    fn computing(value: Value, graph: Graph, rank: usize) -> Option<Self> {
        let node = value.producer().filter(|node| node.graph() == graph && value.rank() == Some(rank))?;
        let wiring = node.wiring();
        let (operands, axes) = match wiring.operator.as_str() {
            "Concat" => (wiring.inputs.len(), vec![axis_index(node.attribute("axis")?, rank)?]),
            operator if has(operator, REDUCTION) => (1, kept_axes(node, rank)?),
            operator => has(operator, ELEMENT_WISE).then_some((wiring.inputs.len(), Vec::new()))?,
        };
        Some(Self { node, wiring, operands, axes })
    }

    fn data(&self) -> impl Iterator<Item = Value> {
        self.wiring.inputs.iter().take(self.operands).flatten().copied()
    }
}

impl Region {
    /// A node joins once all its readers have.
    fn above(result: Value, graph: Graph, rank: usize) -> Self {
        let mut steps = Vec::from_iter(Step::computing(result, graph, rank));
        let mut outside_readers = HashMap::new();
        let mut read = Vec::new();
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            next += 1;
            for value in Vec::from_iter(step.data()) {
                let readers = outside_readers.entry(value).or_insert_with(|| {
                    read.push(value);
                    value.use_count()
                });
                *readers -= 1;
                if let Some(step) = (*readers == 0).then(|| Step::computing(value, graph, rank)).flatten() {
                    steps.push(step);
                    outside_readers.remove(&value);
                }
            }
        }
        let sources = read.into_iter().filter_map(|value| Some((value, *outside_readers.get(&value)? == 0))).collect();
        Self { steps, sources }
    }

    /// Whether no source needs a Transpose more than it has, and one cancels.
    fn is_worth_transposing(&self, perm: &[i64]) -> bool {
        let cancels = |value| permutation::behind(value).is_some_and(|(_, first)| first == permutation::inverse(perm));
        let is_free = |&(value, is_own): &(Value, bool)| {
            let is_cheap = || element_count(value).is_some_and(|count| count > 0 && (is_own || count <= MAX_COPIED));
            cancels(value) || is_single(value, perm.len()) || (value.is_constant() && is_cheap())
        };
        self.sources.iter().all(is_free) && self.sources.iter().any(|&(value, _)| cancels(value))
    }

    /// Adds the same computation on transposed values.
    fn transpose(&self, perm: &[i64]) -> Option<Value> {
        let rank = perm.len();
        let inverse = permutation::inverse(perm);
        let mut transposed = HashMap::new();
        for &(source, _) in &self.sources {
            let new = if is_single(source, rank) {
                source
            } else if source.is_constant() {
                source.reshape(&padded_shape(source, rank)?).transpose(perm)
            } else {
                permutation::apply(source, perm)
            };
            transposed.insert(source, new);
        }
        let mut last = None;
        for Step { node, wiring, operands, axes } in self.steps.iter().rev() {
            let axes = Vec::from_iter(axes.iter().map(|&axis| inverse[axis]));
            let data = wiring.inputs[..*operands].iter().map(|input| input.map(|input| transposed[&input]));
            let axes_input = wiring.input(*operands).map(|_| add_list(&axes));
            let new = op(&wiring.operator, data.chain([axes_input])).like(*node);
            let new = match wiring.operator.as_str() {
                "Concat" => new.with("axis", axes[0]),
                _ if axes.is_empty() || axes_input.is_some() => new,
                _ => new.with("axes", axes),
            };
            last = Some(new.add());
            transposed.insert(wiring.outputs[0]?, last?);
        }
        last
    }
}

/// Whether the value has one element, and so is the same in any order of axes.
fn is_single(value: Value, rank: usize) -> bool {
    value.shape().is_some_and(|dims| dims.len() <= rank && dims.iter().all(|dim| *dim == Dim::Fixed(1)))
}
