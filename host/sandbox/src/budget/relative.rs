//! Limits on the host's work on a plugin's result, such as checking it.
//!
//! That work may be large for an honest plugin, because the user's input is. So the host first does the same work on the
//! input, the *baseline*, and allows the plugin's result, the *candidate*, a multiple of that.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Account, Budget, Clock, Stopwatch};
use crate::{Cancel, ErrorKind};

/// One run of the candidate may cost this many runs of the baseline, plus the plugin's budget.
const WORK_FACTOR: u64 = 16;
/// The same for the time of all runs together, since each changed part is run many times.
const TIME_FACTOR: u32 = 64;
/// A plugin is always charged up to this much time, which bounds how often it can cause such work.
const MIN_CHARGE: Duration = Duration::from_millis(10);

/// The fuel of one run, and the bytes of all its results.
#[derive(Clone, Copy, Debug, Default)]
struct Work {
    fuel: u64,
    bytes: u64,
}

/// The work of the baseline's largest run, and the time of all its runs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Baseline {
    work: Work,
    time: Duration,
}

/// Counts runs of a baseline and of a candidate, and stops those of the candidate at their limits.
pub struct RelativeMeter {
    /// Without it, only cancelling stops the work.
    budget: Option<Budget>,
    /// As it was at the start.
    account: Account,
    cancel: Cancel,
    state: Mutex<State>,
}

struct State {
    stopwatch: Stopwatch,
    /// Of the run in progress.
    work: Work,
    /// Whether that is a run of the candidate.
    is_candidate: bool,
    measured: Baseline,
    exceeded: Option<ErrorKind>,
}

impl RelativeMeter {
    /// Starts the clock. The work is cancelled with that of the calling thread.
    pub fn new(budget: Budget, account: &Account) -> Self {
        Self::start(Some(budget), *account)
    }

    /// A meter without limits.
    pub fn unlimited() -> Self {
        Self::start(None, Account::default())
    }

    fn start(budget: Option<Budget>, account: Account) -> Self {
        let state = State {
            stopwatch: Stopwatch::new(budget.map_or(Clock::Cpu, |budget| budget.clock), account.time),
            work: Work::default(),
            is_candidate: false,
            measured: Baseline::default(),
            exceeded: None,
        };
        Self { budget, account, cancel: Cancel::current(), state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds to the work of the run in progress.
    pub fn count(&self, fuel: u64, bytes: u64) {
        let work = &mut self.state().work;
        work.fuel = work.fuel.saturating_add(fuel);
        work.bytes = work.bytes.saturating_add(bytes);
    }

    /// Measures a run of the baseline.
    pub fn baseline<T>(&self, run: impl FnOnce() -> T) -> T {
        let start = self.elapsed();
        let (result, work) = self.run(false, run);
        let time = self.elapsed().saturating_sub(start);
        let measured = &mut self.state().measured;
        measured.work.fuel = measured.work.fuel.max(work.fuel);
        measured.work.bytes = measured.work.bytes.max(work.bytes);
        measured.time += time;
        result
    }

    /// Holds a run of the candidate to the limits.
    pub fn candidate<T>(&self, run: impl FnOnce() -> T) -> T {
        self.run(true, run).0
    }

    /// Leaves out the work of a part of the baseline that runs within the candidate. Its time still counts.
    pub fn exempt<T>(&self, run: impl FnOnce() -> T) -> T {
        self.run(false, run).0
    }

    fn run<T>(&self, is_candidate: bool, run: impl FnOnce() -> T) -> (T, Work) {
        let outer_work = std::mem::take(&mut self.state().work);
        let outer_is_candidate = std::mem::replace(&mut self.state().is_candidate, is_candidate);
        let result = run();
        let mut state = self.state();
        state.is_candidate = outer_is_candidate;
        (result, std::mem::replace(&mut state.work, outer_work))
    }

    /// Whether a limit is exceeded, or the caller has cancelled.
    pub fn should_stop(&self) -> bool {
        let mut state = self.state();
        if state.exceeded.is_none() {
            state.exceeded = self.exceeded_limit(&mut state);
        }
        let is_exceeded = state.exceeded.is_some();
        drop(state);
        is_exceeded || self.cancel.is_cancelled()
    }

    fn exceeded_limit(&self, state: &mut State) -> Option<ErrorKind> {
        let budget = self.budget?;
        // The first baseline is the user's own input, whose cost is not the plugin's doing.
        let reference = self.account.baseline.or(state.is_candidate.then_some(state.measured))?;
        let limit = |own: u64, reference: u64, measured: u64| {
            own.saturating_add(reference.saturating_mul(WORK_FACTOR)).saturating_add(measured)
        };
        let memory = limit(budget.memory, reference.work.bytes, state.measured.work.bytes);
        let fuel = limit(budget.fuel, reference.work.fuel, state.measured.work.fuel);
        let timeout = timeout(budget, reference);
        if state.is_candidate && state.work.bytes > memory {
            Some(ErrorKind::OutOfMemory(memory))
        } else if state.is_candidate && state.work.fuel > fuel {
            Some(ErrorKind::OutOfFuel(fuel))
        } else {
            (state.stopwatch.read() > timeout).then_some(ErrorKind::Timeout(timeout))
        }
    }

    /// How much longer the work may take.
    pub fn time_left(&self) -> Duration {
        let timeout = self.budget.map_or(Duration::MAX, |budget| timeout(budget, self.reference()));
        timeout.saturating_sub(self.state().stopwatch.read())
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.state().stopwatch.read().saturating_sub(self.account.time)
    }

    /// The time that runs of the baseline have taken since the start.
    pub fn baseline_time(&self) -> Duration {
        self.state().measured.time
    }

    /// Why the work was stopped, if it was.
    pub fn stopped(&self) -> Option<ErrorKind> {
        self.cancel.is_cancelled().then_some(ErrorKind::Cancelled).or_else(|| self.state().exceeded.clone())
    }

    /// Charges the time beyond the baseline's multiple. The first baseline stays the reference for later work.
    pub fn charge_to(&self, account: &mut Account) {
        let reference = self.reference();
        let taken = self.elapsed();
        account.time += taken.saturating_sub(reference.time * TIME_FACTOR).max(taken.min(MIN_CHARGE));
        account.baseline = Some(reference);
    }

    fn reference(&self) -> Baseline {
        self.account.baseline.unwrap_or_else(|| self.state().measured)
    }
}

fn timeout(budget: Budget, reference: Baseline) -> Duration {
    budget.timeout.saturating_add(reference.time * TIME_FACTOR)
}
