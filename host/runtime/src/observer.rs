//! Observing the nodes of a run.

use std::time::Duration;

use tensorcell_ir::Op;

/// A callback that receives an event for each node of a run.
pub type Observer<'a> = dyn FnMut(NodeEvent<'_>) + 'a;

/// What has happened at one node.
#[derive(Debug, Clone, Copy)]
pub struct NodeEvent<'a> {
    /// The operator.
    pub op: &'a Op,
    /// The node, as messages name it.
    pub node: &'a str,
    /// What has happened.
    pub kind: EventKind,
}

/// The kinds of [`NodeEvent`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// A kernel has finished, after this time.
    Finished(Duration),
    /// A subgraph of the node has run once. Its own nodes were reported one by one.
    RanSubgraph,
    /// The node is waiting for another thread. This repeats every few milliseconds.
    Waiting,
}
