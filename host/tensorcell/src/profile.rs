//! Where the time of a run goes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tensorcell_ir::Op;
use tensorcell_runtime::{EventKind, NodeEvent};

/// Times gathered over any number of runs of one session.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    runs: u32,
    /// Calls and time, by operator and node.
    totals: BTreeMap<(Op, String), (u32, Duration)>,
}

/// The share of one operator or one node in an average run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// The operator, or the node as messages name it.
    pub name: String,
    /// Calls per run.
    pub calls: u32,
    /// Time per run.
    pub time: Duration,
}

impl Profile {
    /// Counts a run, and returns the observer that adds its nodes.
    pub(crate) fn observe_run(&mut self) -> impl FnMut(NodeEvent<'_>) {
        self.runs += 1;
        |event| {
            let time = match event.kind {
                EventKind::Finished(time) => time,
                EventKind::RanSubgraph => Duration::ZERO,
                EventKind::Waiting => return,
            };
            let (calls, total) = self.totals.entry((event.op.clone(), event.node.to_owned())).or_default();
            *calls += 1;
            *total += time;
        }
    }

    /// The time of each operator, slowest first.
    pub fn operators(&self) -> Vec<Timing> {
        self.grouped(|op, _| op.to_string())
    }

    /// The time of each node, slowest first.
    pub fn nodes(&self) -> Vec<Timing> {
        self.grouped(|_, node| node.to_owned())
    }

    fn grouped(&self, name: impl Fn(&Op, &str) -> String) -> Vec<Timing> {
        let mut groups = BTreeMap::<String, (u32, Duration)>::new();
        for ((op, node), (calls, time)) in &self.totals {
            let group = groups.entry(name(op, node)).or_default();
            *group = (group.0 + calls, group.1 + *time);
        }
        let average = |(name, (calls, time)): (String, (u32, Duration))| Timing {
            name,
            calls: calls / self.runs,
            time: time / self.runs,
        };
        let mut timings: Vec<_> = groups.into_iter().map(average).collect();
        timings.sort_by_key(|timing| Reverse(timing.time));
        timings
    }
}
