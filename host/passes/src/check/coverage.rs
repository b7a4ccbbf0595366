//! Which changes the samples of one check have covered.

use foldhash::HashSet;
use tensorcell_base::Message;
use tensorcell_ir::{GraphId, ValueId};

/// An old value and a new one.
pub(super) type Pair = (ValueId, ValueId);

/// A subgraph of the old model, or with `true` of the new.
type Subgraph = (bool, GraphId);

/// What the samples so far have shown.
#[derive(Default)]
pub(super) struct Coverage {
    /// Whether a sample has shown all outputs to be equal.
    pub is_complete: bool,
    /// Why the first inconclusive sample was inconclusive.
    pub obstacle: Option<Message>,
    /// Whether the pass has written an unknown operator, which no sample can check.
    pub has_new_unknown_operator: bool,
    /// The pairs that have agreed, on a sample and in their isolated region.
    pub equal: HashSet<Pair>,
    /// The subgraphs that have run, or that equal their counterparts.
    pub covered: HashSet<Subgraph>,
    /// Those that lie in changed regions, each with a description of its node.
    pub needed: Vec<(Subgraph, String)>,
    /// Branches that differed on values which their conditions exclude, each with the message for that.
    pub untaken_mismatches: Vec<(GraphId, String)>,
    /// The structures of the regions that have agreed in isolation.
    pub regions_passed: HashSet<u64>,
}

impl Coverage {
    /// The mismatch of a branch that no sample has taken since. Only a sample that takes the branch can show that its
    /// condition rules out the values on which it differed.
    pub fn unresolved_mismatch(&self) -> Option<&str> {
        let is_open = |branch: GraphId| !self.is_complete || !self.covered.contains(&(false, branch));
        self.untaken_mismatches.iter().find(|&&(branch, _)| is_open(branch)).map(|(_, message)| message.as_str())
    }

    /// Why something is still unchecked, if it is.
    pub fn gap(&self) -> Option<Message> {
        if !self.is_complete {
            return Some(self.obstacle.clone().unwrap_or_else(|| "no sample suits the model".into()));
        }
        if let Some(message) = self.unresolved_mismatch() {
            return Some(message.into());
        }
        let (_, node) = self.needed.iter().find(|(graph, _)| !self.covered.contains(graph))?;
        Some(format!("no sample reaches every subgraph of {node}").into())
    }
}
