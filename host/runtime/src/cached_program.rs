//! A program, of the main graph or of a subgraph, with its cache of plans.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensorcell_base::cancel;
use tensorcell_ops::{self as ops, Threads, Value};

use crate::execute::Run;
use crate::plan::{Plan, RunState};
use crate::program::Program;
use crate::slots::{SlotInfo, slot_infos};
use crate::workspace::{Frame, Workspace};
use crate::{Error, Observer};

/// How many plans that begin at the same step are cached. The least recently used one is evicted.
const MAX_PLANS: usize = 32;

pub(crate) struct CachedProgram {
    pub program: Program,
    slot_infos: Vec<SlotInfo>,
    /// By their first step, the most recently used one last.
    plans: Mutex<BTreeMap<usize, Vec<Arc<Plan>>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CachedProgram {
    pub fn new(program: Program) -> Self {
        Self { slot_infos: slot_infos(&program), program, plans: Mutex::default() }
    }

    /// Runs the program. `bind` fills the input slots.
    pub fn run(
        &self,
        workspace: &mut Workspace,
        bind: impl FnOnce(&mut [Option<Value>]) -> Result<(), Error>,
        threads: &dyn Threads,
        max_bytes: usize,
        observer: Option<&mut Observer<'_>>,
    ) -> Result<Vec<Value>, Error> {
        let mut frame = workspace.frames.pop().unwrap_or_default();
        frame.values.resize(self.program.slots, None);
        let bound = bind(&mut frame.values[..self.program.inputs.len()]);
        let results = bound.and_then(|()| self.run_plans(&mut frame, workspace, threads, max_bytes, observer));
        if let Err(error) = &results {
            error.fail_channels(frame.values.iter().flatten());
        }
        frame.values.clear();
        workspace.frames.push(frame);
        results
    }

    fn run_plans(
        &self,
        frame: &mut Frame,
        workspace: &mut Workspace,
        threads: &dyn Threads,
        max_bytes: usize,
        mut observer: Option<&mut Observer<'_>>,
    ) -> Result<Vec<Value>, Error> {
        let program = &self.program;
        let mut start = 0;
        loop {
            let plan =
                self.plan(RunState { program, slot_infos: &self.slot_infos, values: &frame.values, start }, threads)?;
            let mut run = Run { program, plan: &plan, frame, workspace, threads, max_bytes };
            run.advance(observer.as_deref_mut()).map_err(|error| match error {
                // A custom operator's kernel reports cancellation with an error of its own.
                Error::Node { source: ops::Error::Foreign(_), .. } if cancel::requested() => Error::Stopped,
                error => error,
            })?;
            start = plan.end;
            if start == program.steps.len() {
                return run.results();
            }
        }
    }

    fn plan(&self, state: RunState<'_>, threads: &dyn Threads) -> Result<Arc<Plan>, Error> {
        if let Some(plans) = lock(&self.plans).get_mut(&state.start)
            && let Some(index) = plans.iter().rposition(|plan| plan.matches(state.values))
        {
            plans[index..].rotate_left(1);
            return Ok(plans[plans.len() - 1].clone());
        }
        let plan = Arc::new(Plan::new(state, threads)?);
        let mut all = lock(&self.plans);
        let plans = all.entry(state.start).or_default();
        if plans.len() == MAX_PLANS {
            plans.remove(0);
        }
        plans.push(plan.clone());
        Ok(plan)
    }
}
