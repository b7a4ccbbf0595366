//! Decides whether a loop runs compiled code, by timing real runs both ways.
//!
//! Compiled steps pass values in registers but use 128-bit vectors, while the kernels use the widest vectors available.
//! Which is faster depends on the CPU, the operators, and the cache level that holds the values.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use tensorcell_ops as ops;

use super::compile::{Compiled, compile};
use super::tiles::CompiledSegment;
use super::{Loop, Loops};
use crate::program::Program;

/// A loop is compiled after computing this many elements, which takes about ten times as long as compiling does.
const HOT_ELEMENTS: usize = 1 << 27;
/// The number of timed runs, half with kernels and half with compiled code.
const TIMED_RUNS: usize = 16;

#[derive(Default)]
pub(super) struct Autotuner {
    runs: AtomicUsize,
    compiled: OnceLock<Option<Compiled>>,
    /// Elements per second in the best run, with kernels alone and with compiled code.
    speeds: [AtomicU64; 2],
}

impl Autotuner {
    /// Calls `work` once, with the code that this run is to use.
    pub fn run(
        &self,
        fused: &Loop,
        program: &Program,
        work: impl FnOnce(&[CompiledSegment]) -> ops::Result<()>,
    ) -> ops::Result<()> {
        let run = self.runs.fetch_add(1, Relaxed);
        let warmup_runs = HOT_ELEMENTS.div_ceil(fused.count.saturating_mul(fused.members.len()));
        if program.loops == Loops::Compiled || program.loops == Loops::Fastest && run == warmup_runs {
            self.compiled.get_or_init(|| compile(fused, program));
        }
        let Some(Some(compiled)) = self.compiled.get() else { return work(&[]) };
        let variants = [&[], &compiled.segments[..]];
        if program.loops == Loops::Compiled {
            return work(variants[1]);
        }
        if run >= warmup_runs + TIMED_RUNS {
            return work(variants[usize::from(self.speeds[1].load(Relaxed) > self.speeds[0].load(Relaxed))]);
        }
        let start = Instant::now();
        work(variants[run % 2])?;
        self.speeds[run % 2].fetch_max((fused.count as f64 / start.elapsed().as_secs_f64()) as u64, Relaxed);
        Ok(())
    }
}
