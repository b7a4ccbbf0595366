//! What differs between two models. Nodes are matched by structure, so renaming or reordering them changes nothing.
//!
//! Each model is flattened (`flat`), their vertices are matched (`matching`), and the differences are grouped into
//! regions (`regions`), which `html` draws. Every step takes time linear in the size of the models.

mod describe;
mod drawing;
mod flat;
mod html;
mod layout;
mod matching;
mod properties;
mod regions;
mod weights;

use std::collections::BTreeMap;

use self::drawing::Drawing;
use self::flat::{ConstantPool, FlatGraph};
use self::matching::Matching;
use crate::{Model, Result, Summary};

/// The differences between two models. Its text comes from their files, so escape it for a terminal.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Diff {
    /// The size of the first model.
    pub before: Summary,
    /// The size of the second.
    pub after: Summary,
    /// Inputs and outputs.
    pub interface: Vec<Change>,
    /// Opsets, functions, the producer, descriptions and the author's keys.
    pub metadata: Vec<Change>,
    /// Constants that were added or removed, or whose values changed.
    pub weights: Vec<Change>,
    /// How many nodes are unchanged, changed, removed and added. `Constant` nodes count as weights.
    pub nodes: NodeCounts,
    /// Where the graphs differ, sorted by the number of nodes involved, largest first.
    pub regions: Vec<Region>,
}

/// One thing that was added, removed or changed.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// What it is, such as `input x`.
    pub what: String,
    /// `None` if it was added.
    pub before: Option<String>,
    /// `None` if it was removed.
    pub after: Option<String>,
    /// For numeric tensors of equal shape, the largest absolute difference between corresponding elements.
    pub largest_difference: Option<f64>,
}

/// The number of nodes by kind of change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeCounts {
    /// In both models, and identical apart from their names.
    pub same: usize,
    /// In both, with other attributes, constants or inputs.
    pub changed: usize,
    /// Only in the first.
    pub removed: usize,
    /// Only in the second.
    pub added: usize,
}

/// A connected group of nodes that differ, with every place where the same difference occurs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Region {
    /// The operators removed in each place, with their counts.
    pub removed: BTreeMap<String, usize>,
    /// The operators added in each place.
    pub added: BTreeMap<String, usize>,
    /// The operators whose attributes, constants or inputs changed.
    pub changed: BTreeMap<String, usize>,
    /// The name of a node in each place.
    pub places: Vec<String>,
    /// How the changed nodes of the first place differ.
    pub details: Vec<Change>,
    /// Drawings of the first place, before and after. Only the largest regions have them.
    drawings: Option<[Drawing; 2]>,
}

impl Change {
    fn new(what: impl Into<String>, [before, after]: [Option<String>; 2]) -> Self {
        Self { what: what.into(), before, after, largest_difference: None }
    }
}

impl Region {
    /// One line, such as `-1 Add, -1 MatMul, +1 Gemm`. A changed operator has `~`.
    pub fn title(&self) -> String {
        let mut parts = Vec::new();
        for (sign, operators) in [('-', &self.removed), ('+', &self.added), ('~', &self.changed)] {
            let mut operators = Vec::from_iter(operators);
            operators.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            let shown = if operators.len() > 5 { 4 } else { operators.len() };
            let others: usize = operators.split_off(shown).into_iter().map(|(_, count)| count).sum();
            parts.extend(operators.into_iter().map(|(op, count)| format!("{sign}{count} {op}")));
            parts.extend((others > 0).then(|| format!("{sign}{others} others")));
        }
        parts.join(", ")
    }
}

impl Diff {
    /// Whether the models are equal apart from internal names, the order of nodes, and how constants are stored.
    pub fn is_empty(&self) -> bool {
        self.interface.is_empty() && self.metadata.is_empty() && self.weights.is_empty() && self.regions.is_empty()
    }

    /// One page that draws the regions side by side. It has no script and loads nothing. `names` are the models'.
    pub fn to_html(&self, names: [&str; 2]) -> String {
        html::page(self, names)
    }
}

impl Model {
    /// Like [`diff`](Self::diff), but fails if a file of either model has been overwritten since it was loaded.
    pub fn try_diff(&self, after: &Self) -> Result<Diff> {
        Ok(self.backing().reading(|| after.backing().reading(|| self.diff(after)))??)
    }

    /// Compares this model with a later form of it, or with any other. Weights whose file has been overwritten are
    /// compared as they are now.
    pub fn diff(&self, after: &Self) -> Diff {
        let models = [self, after];
        let modules = models.map(|model| {
            let mut module = model.module.clone();
            module.infer(tensorcell_ops::Registry::standard());
            module
        });
        let mut pool = ConstantPool::default();
        let matching = Matching::of(modules.each_ref().map(|module| FlatGraph::of(module, &mut pool)));
        let (nodes, regions) = regions::find(&matching);
        Diff {
            before: self.summary(),
            after: after.summary(),
            interface: properties::interface(models),
            metadata: properties::metadata(models),
            weights: weights::changes(&matching),
            nodes,
            regions,
        }
    }
}
