//! Where the time of a run goes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tensorcell_ir::Op;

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
    pub(crate) fn add_run(&mut self, mut steps: Vec<(Op, String, Duration)>) {
        self.runs += 1;
        // A long step is heard of several times, and has its time at the end.
        steps.dedup_by(|later, earlier| {
            let goes_on = earlier.2.is_zero() && earlier.1 == later.1;
            earlier.2 += if goes_on { later.2 } else { Duration::ZERO };
            goes_on
        });
        for (op, node, time) in steps {
            let total = self.totals.entry((op, node)).or_default();
            *total = (total.0 + 1, total.1 + time);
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
