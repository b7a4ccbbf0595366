//! A program with the plans that its runs use again: the main graph's, or a subgraph's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensorcell_base::cancel;
use tensorcell_ops::{self as ops, Threads, Value};

use crate::execute::Run;
use crate::plan::{Plan, Progress};
use crate::program::Program;
use crate::slots::{Role, roles};
use crate::workspace::{Frame, Workspace};
use crate::{Error, Observer};

/// How many plans that begin with the same step are kept. The one that was used longest ago makes room.
const PLANS: usize = 32;

pub(crate) struct Routine {
    pub program: Program,
    roles: Vec<Role>,
    /// By their first step, the most recently used one last.
    plans: Mutex<BTreeMap<usize, Vec<Arc<Plan>>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Routine {
    pub fn new(program: Program) -> Self {
        Self { roles: roles(&program), program, plans: Mutex::default() }
    }

    /// Runs on the inputs that `bind` puts in the slots that it is shown.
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
        let results = bound.and_then(|()| self.follow_plans(&mut frame, workspace, threads, max_bytes, observer));
        if let Err(error) = &results {
            error.fail_channels(frame.values.iter().flatten());
        }
        frame.values.clear();
        workspace.frames.push(frame);
        results
    }

    fn follow_plans(
        &self,
        frame: &mut Frame,
        workspace: &mut Workspace,
        threads: &dyn Threads,
        max_bytes: usize,
        mut observer: Option<&mut Observer<'_>>,
    ) -> Result<Vec<Value>, Error> {
        let (program, mut start) = (&self.program, 0);
        loop {
            let plan = self.plan(Progress { program, roles: &self.roles, values: &frame.values, start }, threads)?;
            let mut run = Run { program, plan: &plan, frame, workspace, threads, max_bytes };
            run.advance(observer.as_deref_mut()).map_err(|error| match error {
                // A kernel that is not ours reports cancellation with an error of its own.
                Error::Node { source: ops::Error::Foreign(_), .. } if cancel::requested() => Error::Stopped,
                error => error,
            })?;
            start = plan.end;
            if start == program.steps.len() {
                return run.results();
            }
        }
    }

    fn plan(&self, progress: Progress<'_>, threads: &dyn Threads) -> Result<Arc<Plan>, Error> {
        if let Some(plans) = lock(&self.plans).get_mut(&progress.start)
            && let Some(index) = plans.iter().rposition(|plan| plan.suits(progress.values))
        {
            plans[index..].rotate_left(1);
            return Ok(plans[plans.len() - 1].clone());
        }
        let plan = Arc::new(Plan::new(progress, threads)?);
        let mut all = lock(&self.plans);
        let plans = all.entry(progress.start).or_default();
        if plans.len() == PLANS {
            plans.remove(0);
        }
        plans.push(plan.clone());
        Ok(plan)
    }
}
