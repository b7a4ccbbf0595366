//! What the check may cost, so that a pass cannot have the host run, or give up on, a model that it has made vast.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tensorcell_ir::{Fact, Site};
use tensorcell_ops::{self as ops, Operator, Registry, dense_size};
use tensorcell_sandbox::{Budget, Cancel, Clock, ErrorKind, Stopwatch};

/// A run of the new model may cost this many times a run of the model that the plugin was given, plus its limits.
const GROWTH: u64 = 16;
/// The same for the time of a whole check, which runs each changed region many times.
const TIME_GROWTH: u32 = 64;
/// A plugin pays up to this much of any check, which bounds how many it can ask for.
const LEAST_OWED: Duration = Duration::from_millis(10);

/// The steps of one run, and the bytes of all its results.
#[derive(Clone, Copy, Debug, Default)]
struct Work {
    steps: u64,
    bytes: u64,
}

/// What a model cost in one check: the work of its largest run, and the time of all runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    work: Work,
    time: Duration,
}

/// The limits of one check, and what it has used.
pub(crate) struct Allowance {
    quota: Quota,
    usage: Mutex<Usage>,
}

struct Usage {
    watch: Stopwatch,
    /// Of the run in progress.
    work: Work,
    /// Whether that run is one of the original model.
    is_original: bool,
    original: Cost,
    overrun: Option<ErrorKind>,
}

/// What a plugin's next check may cost. The default has no limits.
#[derive(Clone, Default)]
pub(crate) struct Quota {
    /// The plugin's limits. Without them, only cancelling stops the check.
    pub budget: Option<Budget>,
    /// The time that the plugin has used.
    pub used: Duration,
    /// What the model cost before the plugin's passes, unless this is the first check and has to find that out.
    pub reference: Option<Cost>,
    pub cancel: Cancel,
}

impl Quota {
    /// Starts the clock.
    pub fn allowance(&self) -> Arc<Allowance> {
        let watch = Stopwatch::new(self.budget.map_or(Clock::Cpu, |budget| budget.clock), self.used);
        let usage = Usage { watch, work: Work::default(), is_original: true, original: Cost::default(), overrun: None };
        Arc::new(Allowance { quota: self.clone(), usage: Mutex::new(usage) })
    }
}

impl Allowance {
    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn cancel(&self) -> &Cancel {
        &self.quota.cancel
    }

    /// The same operators, whose work is counted and, if it would break a limit, refused before it starts.
    pub(super) fn metered(self: &Arc<Self>, registry: Registry) -> Registry {
        let allowance = self.clone();
        registry.vetted(Arc::new(move |operator: &Operator, site: &Site<'_>, results: &[Fact]| {
            allowance.count(operator.cost(site, results), results);
            if allowance.may_go_on() { Ok(()) } else { Err(ops::Error::TooLarge("this model".into())) }
        }))
    }

    fn count(&self, cost: Option<ops::Cost>, results: &[Fact]) {
        let work = &mut self.usage().work;
        work.steps = work.steps.saturating_add(cost.map_or(0, ops::Cost::total));
        for result in results {
            let bytes = dense_size(result).map_or(usize::MAX, |size| size.map_or(0, |(_, bytes)| bytes));
            work.bytes = work.bytes.saturating_add(bytes as u64);
        }
    }

    /// Measures a run of the model as it was before the pass.
    pub(super) fn original<T>(&self, run: impl FnOnce() -> T) -> T {
        let start = self.elapsed();
        let (result, work) = self.run(true, run);
        let time = self.elapsed().saturating_sub(start);
        let cost = &mut self.usage().original;
        cost.work = Work { steps: cost.work.steps.max(work.steps), bytes: cost.work.bytes.max(work.bytes) };
        cost.time += time;
        result
    }

    /// Leaves out the work of old nodes that run within a run of the new model. Their time still counts.
    pub(super) fn exempt<T>(&self, run: impl FnOnce() -> T) -> T {
        self.run(true, run).0
    }

    /// Holds a run of what the pass made to the limits.
    pub(super) fn changed<T>(&self, run: impl FnOnce() -> T) -> T {
        self.run(false, run).0
    }

    fn run<T>(&self, is_original: bool, run: impl FnOnce() -> T) -> (T, Work) {
        let exchange = |work: Work, is_original: bool| {
            let usage = &mut *self.usage();
            (std::mem::replace(&mut usage.work, work), std::mem::replace(&mut usage.is_original, is_original))
        };
        let (outer_work, outer_is_original) = exchange(Work::default(), is_original);
        let result = run();
        (result, exchange(outer_work, outer_is_original).0)
    }

    /// Whether the check is within its limits, and the caller still wants it.
    pub(super) fn may_go_on(&self) -> bool {
        let usage = &mut *self.usage();
        if usage.overrun.is_none() {
            usage.overrun = self.broken_limit(usage);
        }
        usage.overrun.is_none() && !self.quota.cancel.is_cancelled()
    }

    fn broken_limit(&self, usage: &mut Usage) -> Option<ErrorKind> {
        let budget = self.quota.budget?;
        // The first check runs the user's own model, whose cost is not the plugin's doing.
        let reference =
            if usage.is_original { self.quota.reference? } else { self.quota.reference.unwrap_or(usage.original) };
        let limit = |own: u64, reference: u64, original: u64| {
            own.saturating_add(reference.saturating_mul(GROWTH)).saturating_add(original)
        };
        let memory = limit(budget.memory, reference.work.bytes, usage.original.work.bytes);
        let fuel = limit(budget.fuel, reference.work.steps, usage.original.work.steps);
        let timeout = Self::timeout(budget, reference);
        if !usage.is_original && usage.work.bytes > memory {
            Some(ErrorKind::OutOfMemory(memory))
        } else if !usage.is_original && usage.work.steps > fuel {
            Some(ErrorKind::OutOfFuel(fuel))
        } else {
            (usage.watch.read() > timeout).then_some(ErrorKind::Timeout(timeout))
        }
    }

    fn timeout(budget: Budget, reference: Cost) -> Duration {
        budget.timeout.saturating_add(reference.time * TIME_GROWTH)
    }

    /// How much longer the check may take.
    pub(super) fn time_left(&self) -> Duration {
        let timeout = self.quota.budget.map_or(Duration::MAX, |budget| Self::timeout(budget, self.reference()));
        timeout.saturating_sub(self.usage().watch.read())
    }

    /// The time since the check began.
    pub(super) fn elapsed(&self) -> Duration {
        self.usage().watch.read().saturating_sub(self.quota.used)
    }

    /// The time that the original model has taken in this check.
    pub(super) fn original_time(&self) -> Duration {
        self.usage().original.time
    }

    /// Why the check was stopped, if it was.
    pub fn stopped(&self) -> Option<ErrorKind> {
        self.quota.cancel.is_cancelled().then_some(ErrorKind::Cancelled).or_else(|| self.usage().overrun.clone())
    }

    /// What later checks of the same plugin's passes are measured against.
    pub fn reference(&self) -> Cost {
        self.quota.reference.unwrap_or_else(|| self.usage().original)
    }

    /// How much of the check's time counts against the plugin.
    pub fn time_owed(&self) -> Duration {
        let taken = self.elapsed();
        taken.saturating_sub(self.reference().time * TIME_GROWTH).max(taken.min(LEAST_OWED))
    }
}
