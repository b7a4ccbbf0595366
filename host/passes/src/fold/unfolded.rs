//! The nodes on constants that a pass added and that were not folded, for its report.

use foldhash::HashSet;
use tensorcell_base::{Message, Setting, message};
use tensorcell_ir::NodeId;
use tensorcell_ops::{self as ops, Traits};
use tensorcell_sandbox::{HostResult, escape};

use super::Folder;
use super::expression::{Expression, has_constant_inputs, inputs};
use crate::editor::FUEL_PER_EDIT;

/// A node that a pass added, that depends only on constants, and that is still in the model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unfolded {
    /// The node, as messages name it.
    pub node: String,
    /// Its operator.
    pub operator: String,
    /// Why it was not folded.
    pub reason: UnfoldedReason,
}

/// Why a node on constants was not folded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum UnfoldedReason {
    /// The constants would be larger than those that they come from.
    Growth,
    /// It takes more fuel than the pass had left.
    Fuel,
    /// It takes more memory than the pass had left.
    Memory,
    /// The size of a result is not known beforehand, or the result is not a tensor of numbers.
    UnknownSize,
    /// ONNX leaves its result unspecified for these inputs.
    Unspecified,
    /// Its kernel refuses the inputs, with this message.
    Fails(String),
    /// There is no kernel for it.
    NoKernel,
    /// It is random, or has effects.
    Impure,
    /// Its operator has the trait `never-folded`.
    NeverFolded,
    /// It reads the result of a node that was not folded.
    Input,
}

impl UnfoldedReason {
    /// A stable lower-case name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Growth => "growth",
            Self::Fuel => "fuel",
            Self::Memory => "memory",
            Self::UnknownSize => "unknown-size",
            Self::Unspecified => "unspecified",
            Self::Fails(_) => "fails",
            Self::NoKernel => "no-kernel",
            Self::Impure => "impure",
            Self::NeverFolded => "never-folded",
            Self::Input => "unfolded-input",
        }
    }

    /// The reason in words, with the remedy if there is one.
    pub fn message(&self) -> Message {
        match self {
            Self::Growth => "the model would grow".into(),
            Self::Fuel => message!["that takes more fuel than the pass had left; raise ", Setting::Fuel],
            Self::Memory => message!["that takes more memory than the pass had left; raise ", Setting::Memory],
            Self::UnknownSize => "the size of the result is not known beforehand".into(),
            Self::Unspecified => "runtimes may give different results for these inputs".into(),
            Self::Fails(error) => format!("the kernel fails: {error}").into(),
            Self::NoKernel => "there is no kernel for it".into(),
            Self::Impure => "the operator is random or has effects".into(),
            Self::NeverFolded => "runtimes look for this operator".into(),
            Self::Input => "an input comes from a node that is not folded".into(),
        }
    }

    pub(super) fn fails(error: &str) -> Self {
        /// An error may quote an attribute.
        const MAX_CHARACTERS: usize = 200;
        Self::Fails(escape(&format!("{error:.MAX_CHARACTERS$}")))
    }

    /// Whether it holds whichever other nodes are folded with this one.
    pub(super) fn is_permanent(&self) -> bool {
        !matches!(self, Self::Growth | Self::UnknownSize)
    }
}

impl From<ops::Error> for UnfoldedReason {
    fn from(error: ops::Error) -> Self {
        match error {
            ops::Error::Unsupported(_) => Self::NoKernel,
            error => Self::fails(&error.to_string()),
        }
    }
}

impl Folder<'_> {
    /// Those of these nodes, which are in ascending order, that are still there and depend only on constants.
    pub(super) fn list_unfolded(self, nodes: &[NodeId]) -> HostResult<Vec<Unfolded>> {
        let Self { editor, meter, mut reasons, .. } = self;
        let module = &editor.module;
        let rules = &editor.rules;
        // A subgraph may read any value, and a function's attributes are not constant.
        let is_plain = |node: NodeId| {
            module
                .node(node)
                .is_ok_and(|node| node.attributes.graphs().next().is_none() && !node.attributes.has_references())
        };
        let is_first = |&node: &NodeId| {
            is_plain(node)
                && has_constant_inputs(module, node)
                && (inputs(&module[node]).next().is_some() || reasons.contains_key(&node))
        };
        let first = nodes.iter().copied().filter(is_first).collect();
        let all =
            Expression::downstream_of(module, meter, first, |it| is_plain(it) && nodes.binary_search(&it).is_ok())?;

        let mut blocked = HashSet::default();
        let mut unfolded = Vec::new();
        for &node in all.nodes() {
            let is_blocked =
                inputs(&module[node]).any(|it| module[it].producer().is_some_and(|it| blocked.contains(&it)));
            let reason = match reasons.remove(&node) {
                _ if is_blocked => UnfoldedReason::Input,
                Some(reason) => reason,
                None if rules.operator_of(module, node).is_none() => UnfoldedReason::NoKernel,
                None if !rules.is_pure(module, node) => UnfoldedReason::Impure,
                None if rules.node_traits(module, node).contains(Traits::NEVER_FOLDED) => UnfoldedReason::NeverFolded,
                None => UnfoldedReason::Growth,
            };
            blocked.extend((reason != UnfoldedReason::Growth).then_some(node));
            let operator = escape(&module[node].op.to_string());
            let node = escape(&module.describe_node(node));
            meter.charge(FUEL_PER_EDIT + node.len() as u64)?;
            meter.allocate(size_of::<Unfolded>() + node.len() + operator.len())?;
            unfolded.push(Unfolded { node, operator, reason });
        }
        Ok(unfolded)
    }
}
