//! A program with the plans and the memory that its runs use again: the main graph's, or a subgraph's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensorcell_ops::{Threads, Value};

use crate::execute::{Frame, Run};
use crate::plan::Plan;
use crate::program::Program;
use crate::{Error, Observer};

/// How many plans a routine keeps. The one that was used longest ago makes room.
const PLANS: usize = 32;

pub(crate) struct Routine {
    pub program: Program,
    /// The most recently used one last.
    plans: Mutex<Vec<Arc<Plan>>>,
    idle: Mutex<Vec<Frame>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Routine {
    pub fn new(program: Program) -> Self {
        Self { program, plans: Mutex::default(), idle: Mutex::default() }
    }

    /// Lends out a frame that no other run has.
    pub fn with_frame<T>(&self, work: impl FnOnce(&mut Frame) -> T) -> T {
        let mut frame = lock(&self.idle).pop().unwrap_or_default();
        let result = work(&mut frame);
        lock(&self.idle).push(frame);
        result
    }

    /// Runs on the inputs that `bind` puts in the slots that it is shown.
    pub fn run(
        &self,
        frame: &mut Frame,
        bind: impl FnOnce(&mut [Option<Value>]) -> Result<(), Error>,
        threads: &dyn Threads,
        max_bytes: usize,
        observer: Option<&mut Observer<'_>>,
    ) -> Result<Vec<Value>, Error> {
        let program = &self.program;
        frame.values.resize(program.slots, None);
        let given = &mut frame.values[..program.inputs.len()];
        let plan = bind(given).and_then(|()| self.plan(given, threads));
        let results = plan.and_then(|plan| Run { program, plan: &plan, frame, threads, max_bytes }.finish(observer));
        frame.values.clear();
        results
    }

    fn plan(&self, inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Arc<Plan>, Error> {
        let mut plans = lock(&self.plans);
        if let Some(index) = plans.iter().rposition(|plan| plan.suits(inputs)) {
            plans[index..].rotate_left(1);
            return Ok(plans[plans.len() - 1].clone());
        }
        drop(plans);
        let plan = Arc::new(Plan::new(&self.program, inputs, threads)?);
        let mut plans = lock(&self.plans);
        if plans.len() == PLANS {
            plans.remove(0);
        }
        plans.push(plan.clone());
        Ok(plan)
    }
}
