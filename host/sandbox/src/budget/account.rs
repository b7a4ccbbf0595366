//! A budget that several calls share, so that making many calls is no way around a limit.

use std::time::Duration;

use super::relative::Baseline;
use super::{Budget, Clock, GuestKind, Limits, Stopwatch, Workload};
use crate::{ErrorKind, Outcome, Sandbox};

/// What a series of calls has used, where the plugin decides their number, as when it lists the steps to run.
///
/// Together they get the default time and memory of one call on four times their workload.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    /// Fixed at the start, so that the plugin cannot raise its limits by enlarging its input.
    workload: Workload,
    pub(super) time: Duration,
    /// The bytes that the calls have left allocated in the host.
    pub(super) memory: u64,
    /// Measured by the first [`RelativeMeter`](super::RelativeMeter).
    pub(super) baseline: Option<Baseline>,
}

impl Account {
    /// For calls that all work on `workload`.
    pub fn new(workload: Workload) -> Self {
        Self { workload, ..Self::default() }
    }

    /// What the calls work on.
    pub fn workload(&self) -> Workload {
        self.workload
    }

    /// Charges the time of a call, and the memory that it leaves in the host, its log included.
    pub fn record<H, R>(&mut self, outcome: &Outcome<H, R>) {
        let logged: usize = outcome.log.iter().map(|line| size_of::<String>() + line.len()).sum();
        self.time += outcome.usage.counted;
        self.memory += outcome.usage.kept + logged as u64;
    }

    /// Charges the CPU time of `work` that the host does between calls.
    pub fn timed<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let mut stopwatch = Stopwatch::new(Clock::Cpu, self.time);
        let result = work();
        self.time = stopwatch.read();
        result
    }

    /// Charges a call's time less its `credit`, as in a token bucket. So any `n` calls in a row take at most the base
    /// time plus `n` credits, and quick calls can go on for ever. A timeout has failed the work in hand, so the next
    /// work starts at zero.
    pub(crate) fn record_with_credit(&mut self, taken: Duration, credit: Duration, error: Option<&ErrorKind>) {
        self.time = match error {
            Some(ErrorKind::Timeout(_)) => Duration::ZERO,
            _ => (self.time + taken).saturating_sub(credit),
        };
    }

    /// The default limits of all calls together.
    pub(super) fn total(&self, kind: GuestKind) -> Budget {
        let twice = self.workload.plus(self.workload);
        Limits::default().budget(kind, twice.plus(twice))
    }
}

impl Sandbox {
    /// The limits on host work that the calls of `account` lead to. The timeout includes the time that they have taken.
    /// Fuel and memory that were set to suit the guest do not lower the default.
    pub fn budget_after(&self, account: &Account) -> Budget {
        let total = account.total(self.kind);
        let Limits { fuel, memory, timeout } = self.limits;
        Budget {
            fuel: total.fuel.max(fuel.unwrap_or(0)),
            memory: total.memory.max(memory.unwrap_or(0)),
            timeout: timeout.map_or(total.timeout, |own| own.saturating_add(account.time)),
            clock: self.limits.clock(),
        }
    }

    /// What `workload` adds to the default time of a call.
    pub fn time_for(&self, workload: Workload) -> Duration {
        let time = |workload| Limits::default().budget(self.kind, workload).timeout;
        time(workload) - time(Workload::default())
    }
}

#[test]
fn quick_calls_make_up_for_slow_ones_but_cannot_save_up_credit() {
    let mut account = Account::default();
    let mut time_after = |calls: u32, milliseconds, error| {
        for _ in 0..calls {
            account.record_with_credit(Duration::from_millis(milliseconds), Duration::from_millis(2), error);
        }
        account.time.as_millis()
    };
    assert_eq!(time_after(1000, 1, None), 0);
    assert_eq!(time_after(100, 6, None), 400);
    assert_eq!(time_after(100, 1, None), 300);
    assert_eq!(time_after(1, 0, Some(&ErrorKind::Timeout(Duration::ZERO))), 0);
}
