//! Decides whether a loop runs compiled code, by timing real runs both ways.
//!
//! Compiled steps share registers, but work on 128 bits at a time, while the kernels use the widest vectors there are.
//! Which wins depends on the CPU, the operators and the cache level that the values lie in.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use tensorcell_ops as ops;

use super::compile::{Compiled, compile};
use super::tiles::Shortcut;
use super::{Loop, Loops};
use crate::program::Program;

/// A loop is compiled after computing this many elements, which takes about ten times as long as compiling does.
const HOT: usize = 1 << 27;
/// The runs that are timed, half of them each way.
const TIMED: usize = 16;

#[derive(Default)]
pub(super) struct Trial {
    runs: AtomicUsize,
    compiled: OnceLock<Option<Compiled>>,
    /// Elements a second in the best run, with kernels alone and with compiled code.
    speeds: [AtomicU64; 2],
}

impl Trial {
    /// Calls `work` once, with the code that this run is to use.
    pub fn run(
        &self,
        fused: &Loop,
        program: &Program,
        work: impl FnOnce(&[Shortcut]) -> ops::Result<()>,
    ) -> ops::Result<()> {
        let (run, cold) =
            (self.runs.fetch_add(1, Relaxed), HOT.div_ceil(fused.count.saturating_mul(fused.members.len())));
        if program.loops == Loops::Compiled || program.loops == Loops::Fastest && run == cold {
            self.compiled.get_or_init(|| compile(fused, program));
        }
        let Some(Some(compiled)) = self.compiled.get() else { return work(&[]) };
        let ways = [&[], &compiled.shortcuts[..]];
        if program.loops == Loops::Compiled {
            return work(ways[1]);
        }
        if run >= cold + TIMED {
            return work(ways[usize::from(self.speeds[1].load(Relaxed) > self.speeds[0].load(Relaxed))]);
        }
        let start = Instant::now();
        work(ways[run % 2])?;
        self.speeds[run % 2].fetch_max((fused.count as f64 / start.elapsed().as_secs_f64()) as u64, Relaxed);
        Ok(())
    }
}
