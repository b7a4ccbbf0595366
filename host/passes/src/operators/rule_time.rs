//! The time that the calls of one plugin's type rules share.
//!
//! Each call has a small share, and what it takes beyond that is a debt. Later calls pay it off with what they leave of
//! their shares, and a call is stopped once the debt reaches the base time. So any `n` calls in a row take at most the
//! base time and `n` shares, and a session can plan for new shapes for ever.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tensorcell_sandbox::{ErrorKind, Series};

/// It has no lock, which another thread of a session might hold at a fork.
#[derive(Default)]
pub(super) struct RuleTime {
    debt_nanoseconds: AtomicU64,
}

impl RuleTime {
    /// Holds the next call to the base time less the debt.
    pub fn series(&self) -> Series {
        Series { time: Duration::from_nanos(self.debt_nanoseconds.load(Relaxed)), ..Series::default() }
    }

    /// A timeout fails the work in hand. The session's next run starts without debt, since it may have other shapes.
    pub fn record(&self, taken: Duration, share: Duration, error: Option<&ErrorKind>) {
        let update = |debt| match error {
            Some(ErrorKind::Timeout(_)) => 0,
            _ => (Duration::from_nanos(debt) + taken).saturating_sub(share).as_nanos() as u64,
        };
        let _ = self.debt_nanoseconds.fetch_update(Relaxed, Relaxed, |debt| Some(update(debt)));
    }
}

#[test]
fn slow_calls_run_up_a_debt_that_quick_ones_pay_off_and_cannot_prepay() {
    let time = RuleTime::default();
    let debt_after = |calls: u32, milliseconds| {
        (0..calls).for_each(|_| time.record(Duration::from_millis(milliseconds), Duration::from_millis(2), None));
        time.series().time.as_millis()
    };
    assert_eq!(debt_after(1000, 1), 0);
    assert_eq!(debt_after(100, 6), 400);
    assert_eq!(debt_after(100, 1), 300);
    time.record(Duration::ZERO, Duration::ZERO, Some(&ErrorKind::Timeout(Duration::ZERO)));
    assert_eq!(debt_after(0, 0), 0);
}
