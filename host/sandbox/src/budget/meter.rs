//! Counting what one call uses.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wasmtime::ResourceLimiter;

use super::{Account, Budget, Clock, GuestKind, Limits, Stopwatch, Workload};
use crate::{Cancel, ErrorKind};

/// Epoch checks happen only in guest code, so the host reads the clock itself after this much work.
const FUEL_BETWEEN_CLOCK_READS: u64 = 1 << 17;

/// The bytes from which an allocation for a native guest is tried before it is allowed.
const SMALLEST_PROBE: usize = 256 << 20;

/// Counts what a guest spends. An import charges for its work and its allocations before it does them.
#[derive(Debug)]
pub struct Meter {
    pub(crate) budget: Budget,
    /// Current only while an import runs; the store holds it otherwise.
    pub(crate) fuel: u64,
    pub(crate) peak_memory: u64,
    pub(crate) started: Instant,
    clock: Stopwatch,
    /// The time and memory of earlier calls that counting began at.
    carried: (Duration, u64),
    limits: Limits,
    kind: GuestKind,
    workload: Workload,
    memory: u64,
    /// The part of `memory` that is the instance's own, and so outlasts a call.
    grown: u64,
    fuel_since_clock: u64,
    last_handle: u64,
    cancel: Cancel,
}

impl Meter {
    pub(crate) fn new(limits: Limits, kind: GuestKind, workload: Workload, cancel: Cancel) -> Self {
        let budget = limits.budget(kind, workload);
        let started = Instant::now();
        Self {
            budget,
            fuel: budget.fuel,
            peak_memory: 0,
            started,
            clock: Stopwatch::new(budget.clock, Duration::ZERO),
            carried: (Duration::ZERO, 0),
            limits,
            kind,
            workload,
            memory: 0,
            grown: 0,
            fuel_since_clock: 0,
            last_handle: 0,
            cancel,
        }
    }

    /// Starts to count another call into the same instance. Its memory cannot shrink, so neither does the limit.
    pub(crate) fn renew(&mut self, workload: Workload, cancel: Cancel) {
        let limit = self.budget.memory;
        let Self { grown, last_handle, .. } = *self;
        let fresh = Self::new(self.limits, self.kind, workload, cancel);
        *self = Self { memory: grown, peak_memory: grown, grown, last_handle, ..fresh };
        self.budget.memory = self.budget.memory.max(limit);
    }

    /// Holds the call to what its account has left, where that is less than its own default.
    pub(crate) fn join(&mut self, account: Option<Account>) {
        let Some(account) = account else { return };
        let total = account.total(self.kind);
        if self.limits.timeout.is_none() && total.timeout.saturating_sub(account.time) < self.budget.timeout {
            self.budget.timeout = total.timeout;
            self.carried.0 = account.time;
            self.clock = Stopwatch::new(Clock::Cpu, account.time);
        }
        let left = total.memory.saturating_sub(account.memory);
        if self.limits.memory.is_none() && account.memory > 0 && left < self.memory_left() {
            self.carried.1 = total.memory - left;
            self.budget.memory = total.memory + self.memory;
            self.memory += self.carried.1;
        }
    }

    /// The time that this call has been charged, and the bytes that the host still keeps for it.
    pub(crate) fn spent(&mut self) -> (Duration, u64) {
        (self.clock.read() - self.carried.0, self.memory.saturating_sub(self.grown + self.carried.1))
    }

    /// A meter that never runs out, for host work that no guest asked for.
    pub fn unlimited() -> Self {
        Self::new(
            Limits::default(),
            GuestKind::Compiled,
            Workload { items: u64::MAX, ..Workload::default() },
            Cancel::default(),
        )
    }

    /// Raises the default limits for input that has only now become known. Limits that the user set stay.
    pub fn extend(&mut self, more: Workload) {
        self.workload = self.workload.plus(more);
        let budget = self.limits.budget(self.kind, self.workload);
        self.fuel += budget.fuel - self.budget.fuel;
        self.budget = Budget { memory: budget.memory.max(self.budget.memory), ..budget };
    }

    /// What the default limits allow for by now.
    pub fn workload(&self) -> Workload {
        self.workload
    }

    /// Stops the clock for work that is done once and shared by later calls, such as building an index.
    pub fn untimed<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let counted = self.clock.read();
        let result = work();
        self.clock = Stopwatch::new(self.budget.clock, counted);
        result
    }

    /// Spends fuel on host work. A unit is about a nanosecond.
    #[inline]
    pub fn charge(&mut self, units: u64) -> Result<(), ErrorKind> {
        let Some(left) = self.fuel.checked_sub(units) else {
            self.fuel = 0;
            return Err(ErrorKind::OutOfFuel(self.budget.fuel));
        };
        self.fuel = left;
        self.fuel_since_clock = self.fuel_since_clock.saturating_add(units);
        if self.fuel_since_clock >= FUEL_BETWEEN_CLOCK_READS {
            self.fuel_since_clock = 0;
            self.check_time()?;
        }
        Ok(())
    }

    /// Spends fuel on host work that will be done after the call has ended. No clock can see that work, so the time
    /// limit is charged too, with the least that so much work takes: a quarter of a nanosecond for each unit.
    pub fn charge_ahead(&mut self, units: u64) -> Result<(), ErrorKind> {
        let counted = self.clock.read().saturating_add(Duration::from_nanos(units / 4));
        self.clock = Stopwatch::new(self.budget.clock, counted);
        self.charge(units)
    }

    /// Spends `each` units on each of `count` things.
    pub fn charge_each(&mut self, count: usize, each: u64) -> Result<(), ErrorKind> {
        self.charge((count as u64).saturating_mul(each))
    }

    /// Counts bytes that the host keeps for the guest.
    pub fn allocate(&mut self, bytes: usize) -> Result<(), ErrorKind> {
        if bytes as u64 > self.memory_left() {
            return Err(ErrorKind::OutOfMemory(self.budget.memory));
        }
        if bytes >= SMALLEST_PROBE && matches!(self.kind, GuestKind::Native) {
            probe(bytes)?;
        }
        self.memory += bytes as u64;
        self.peak_memory = self.peak_memory.max(self.memory - self.carried.1);
        Ok(())
    }

    /// Gives back bytes counted by [`allocate`](Self::allocate).
    pub fn release(&mut self, bytes: usize) {
        self.memory = self.memory.saturating_sub(bytes as u64);
    }

    /// Like [`allocate`](Self::allocate), for bytes that last as long as the instance.
    pub(crate) fn keep(&mut self, bytes: usize) -> Result<(), ErrorKind> {
        self.allocate(bytes)?;
        self.grown += bytes as u64;
        Ok(())
    }

    /// The bytes that are counted by [`keep`](Self::keep).
    pub(crate) fn instance_bytes(&self) -> u64 {
        self.grown
    }

    /// Gives back bytes counted by [`keep`](Self::keep).
    pub(crate) fn give_back(&mut self, bytes: usize) {
        self.release(bytes);
        self.grown = self.grown.saturating_sub(bytes as u64);
    }

    /// A number above 0 that this guest has not had before, so a handle from an earlier call is never valid again.
    pub fn new_handle(&mut self) -> u64 {
        // A native guest keeps its state from one instance to the next.
        static NATIVE_HANDLES: AtomicU64 = AtomicU64::new(1);
        self.last_handle = match self.kind {
            GuestKind::Native => NATIVE_HANDLES.fetch_add(1, Relaxed),
            GuestKind::Compiled | GuestKind::Interpreted => self.last_handle + 1,
        };
        self.last_handle
    }

    /// The units that can still be spent.
    pub fn fuel_left(&self) -> u64 {
        self.fuel
    }

    /// The bytes that can still be allocated.
    pub fn memory_left(&self) -> u64 {
        self.budget.memory - self.memory
    }

    /// Fails once the time is up, or the caller has cancelled.
    pub fn check_time(&mut self) -> Result<(), ErrorKind> {
        if self.cancel.is_cancelled() {
            Err(ErrorKind::Cancelled)
        } else if self.clock.read() > self.budget.timeout {
            Err(ErrorKind::Timeout(self.budget.timeout))
        } else {
            Ok(())
        }
    }

    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        // Stopping the guest names the cause; a refused growth would surface as an anonymous abort.
        self.keep(desired.saturating_sub(current).saturating_mul(unit))?;
        Ok(true)
    }
}

/// Imports rely on the limit to keep an allocation from aborting the process. Without one, the system is asked instead.
#[cold]
fn probe(bytes: usize) -> Result<(), ErrorKind> {
    let mut untouched = Vec::<u8>::new();
    let reserved = untouched.try_reserve_exact(bytes);
    std::hint::black_box(&untouched);
    reserved.map_err(|_| ErrorKind::misuse(format!("it needs {bytes} bytes, which is more memory than is available")))
}

impl ResourceLimiter for Meter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn instances(&self) -> usize {
        crate::scan::MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        64
    }

    fn memories(&self) -> usize {
        16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(time: Duration, memory: u64) -> Account {
        let mut account = Account::default();
        account.time = time;
        account.memory = memory;
        account
    }

    #[test]
    fn time_off_the_cpu_counts_against_a_timeout_that_is_set_and_not_against_the_default() {
        let left = Duration::from_millis(50);
        let after_sleep = |timeout| {
            let limits = Limits { timeout, ..Limits::default() };
            let mut meter = Meter::new(limits, GuestKind::Compiled, Workload::default(), Cancel::default());
            meter.join(Some(used(meter.budget.timeout - left, 0)));
            std::thread::sleep(2 * left);
            meter.check_time()
        };
        assert_eq!(after_sleep(None), Ok(()));
        assert_eq!(after_sleep(Some(left)), Err(ErrorKind::Timeout(left)));
    }

    #[test]
    fn an_account_shares_the_default_limits_and_not_those_that_are_set() {
        let spent = used(Duration::from_secs(60), 250 << 20);
        let meter = |limits| {
            let mut meter = Meter::new(limits, GuestKind::Compiled, Workload::default(), Cancel::default());
            meter.join(Some(spent));
            meter
        };
        let mut shared = meter(Limits::default());
        assert!(matches!(shared.check_time(), Err(ErrorKind::Timeout(_))));
        assert_eq!((shared.allocate(6 << 20), shared.allocate(1)), (Ok(()), Err(ErrorKind::OutOfMemory(256 << 20))));
        assert_eq!((shared.spent().1, shared.peak_memory), (6 << 20, 6 << 20));

        let mut own = meter(Limits { fuel: None, memory: Some(100 << 20), timeout: Some(Duration::from_secs(30)) });
        assert_eq!((own.check_time(), own.allocate(100 << 20)), (Ok(()), Ok(())));
    }
}
