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
    /// Why the first sample that did not show it could not.
    pub obstacle: Option<Message>,
    /// Whether the pass has written an unknown operator, which no sample can show.
    pub is_hopeless: bool,
    /// The pairs that have agreed, on a sample and in their region alone.
    pub equal: HashSet<Pair>,
    /// The subgraphs that have run, or that equal their counterparts.
    pub covered: HashSet<Subgraph>,
    /// Those that lie in changed regions, each with the words for it.
    pub needed: Vec<(Subgraph, String)>,
    /// Branches that differed on values which their conditions exclude, each with the message for that.
    pub suspects: Vec<(GraphId, String)>,
    /// The structures of the regions that have agreed alone.
    pub regions_passed: HashSet<u64>,
}

impl Coverage {
    /// How a branch has differed that no sample has since taken, so that its condition cannot excuse it.
    pub fn suspicion(&self) -> Option<&str> {
        let is_open = |branch: GraphId| !self.is_complete || !self.covered.contains(&(false, branch));
        self.suspects.iter().find(|&&(branch, _)| is_open(branch)).map(|(_, message)| message.as_str())
    }

    /// Why something is still unchecked, if it is.
    pub fn gap(&self) -> Option<Message> {
        if !self.is_complete {
            return Some(self.obstacle.clone().unwrap_or_else(|| "no sample suits the model".into()));
        }
        if let Some(message) = self.suspicion() {
            return Some(message.into());
        }
        let (_, node) = self.needed.iter().find(|(graph, _)| !self.covered.contains(graph))?;
        Some(format!("no sample reaches every subgraph of {node}").into())
    }
}
