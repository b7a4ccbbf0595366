//! What the check may cost, so that a pass cannot have the host run, or give up on, a model that it has made vast.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tensorcell_ir::{Fact, Site};
use tensorcell_ops::{self as ops, Registry, dense_size};
use tensorcell_sandbox::{Budget, Cancel, Clock, ErrorKind, Stopwatch};

use crate::cost::Steps;

/// A model may cost this many times what it did before the plugin's passes, and the plugin's limits on top.
const GROWTH: u32 = 16;
/// A plugin pays up to this much of any check, which bounds how many it can ask for.
const LEAST_OWED: Duration = Duration::from_millis(10);

/// What one model has cost, in all its runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    steps: u64,
    /// Of all results together.
    bytes: u64,
    time: Duration,
}

/// The account of one check. The default has no limits.
#[derive(Default)]
pub(crate) struct Allowance {
    /// The plugin's limits, and its clock with the time that it had used when the check began.
    plugin: Option<(Budget, Stopwatch, Duration)>,
    /// What the model cost before the plugin's passes. The first check finds that out.
    pub reference: Option<Cost>,
    /// The limit that the new model has broken.
    pub overrun: Option<ErrorKind>,
}

impl Allowance {
    pub fn new(budget: Budget, used: Duration, reference: Option<Cost>) -> Self {
        Self { plugin: Some((budget, Stopwatch::new(budget.clock, used), used)), reference, overrun: None }
    }

    /// For the next model to run. The first of all has no limits, since it is the user's.
    pub(super) fn gauge(&mut self, cancel: &Cancel) -> Arc<Gauge> {
        let used = self.plugin.as_mut().map_or(Duration::ZERO, |(_, watch, _)| watch.read());
        let limits = self.plugin.zip(self.reference).map(|((budget, ..), reference)| Budget {
            fuel: budget.fuel.saturating_add(reference.steps.saturating_mul(GROWTH.into())),
            memory: budget.memory.saturating_add(reference.bytes.saturating_mul(GROWTH.into())),
            timeout: budget.timeout.saturating_add(reference.time * GROWTH),
            ..budget
        });
        self.reference.get_or_insert_default();
        let clock = self.plugin.map_or(Clock::Cpu, |(budget, ..)| budget.clock);
        let reading = Reading { steps: 0, bytes: 0, watch: Stopwatch::new(clock, used), overrun: None };
        Arc::new(Gauge { limits, start: used, cancel: cancel.clone(), reading: Mutex::new(reading) })
    }

    /// Takes note of what the model cost before this pass.
    pub(super) fn note_old(&mut self, gauge: &Gauge, has_run: bool) {
        let mut reading = gauge.reading();
        let cost = Cost { steps: reading.steps, bytes: reading.bytes, time: reading.watch.read() - gauge.start };
        if let Some((_, watch, _)) = &mut self.plugin {
            *watch = reading.watch;
        }
        match &mut self.reference {
            // The first run is also the first of the threads and the caches.
            Some(reference) if gauge.limits.is_some() && has_run => reference.time = reference.time.min(cost.time),
            _ if gauge.limits.is_some() => {}
            reference => *reference = Some(cost),
        }
    }

    /// How much of the check's time counts against the plugin.
    pub fn time_owed(&mut self) -> Duration {
        let taken = self.plugin.as_mut().map_or(Duration::ZERO, |(_, watch, used)| watch.read() - *used);
        taken.saturating_sub(self.reference.unwrap_or_default().time * GROWTH).max(taken.min(LEAST_OWED))
    }
}

/// Measures one model, and stops it before a kernel that would break the limits.
pub(super) struct Gauge {
    limits: Option<Budget>,
    start: Duration,
    cancel: Cancel,
    reading: Mutex<Reading>,
}

struct Reading {
    steps: u64,
    bytes: u64,
    watch: Stopwatch,
    overrun: Option<ErrorKind>,
}

impl Gauge {
    fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same operators, which report to this gauge.
    pub fn watch(self: &Arc<Self>, registry: Registry) -> Registry {
        let gauge = self.clone();
        registry.vetted(Arc::new(move |site: &Site<'_>, results: &[Fact]| {
            gauge.count(site, results);
            if gauge.may_go_on() { Ok(()) } else { Err(ops::Error::TooLarge("this model".into())) }
        }))
    }

    fn count(&self, site: &Site<'_>, results: &[Fact]) {
        let (steps, mut reading) = (Steps::of(site.op, site.attributes, site.inputs, results), self.reading());
        reading.steps = reading.steps.saturating_add(steps.map_or(0, Steps::total));
        for result in results {
            let bytes = dense_size(result).map_or(usize::MAX, |size| size.map_or(0, |(_, bytes)| bytes));
            reading.bytes = reading.bytes.saturating_add(bytes as u64);
        }
    }

    /// Whether the model is within the limits, and the caller still wants it run.
    pub fn may_go_on(&self) -> bool {
        let mut reading = self.reading();
        let time = reading.watch.read();
        if let Some(Budget { fuel, memory, timeout, .. }) = self.limits.filter(|_| reading.overrun.is_none()) {
            reading.overrun = (reading.bytes > memory)
                .then_some(ErrorKind::OutOfMemory(memory))
                .or((reading.steps > fuel).then_some(ErrorKind::OutOfFuel(fuel)))
                .or((time > timeout).then_some(ErrorKind::Timeout(timeout)));
        }
        reading.overrun.is_none() && !self.cancel.is_cancelled()
    }

    /// The limit that the model has broken.
    pub fn overrun(&self) -> Option<ErrorKind> {
        self.reading().overrun.clone()
    }
}
