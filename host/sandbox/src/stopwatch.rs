//! Wall-clock time, without the stretches in which the process stood still.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A gap between two readings counts beyond this only as far as the thread worked in it. Otherwise the process was
/// suspended or starved, and that must not end an hour's training.
const LONGEST_STALL: Duration = Duration::from_millis(200);

/// Measures the time of work on one thread. It should be read every few hundredths of a second.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    counted: Duration,
    last: Instant,
    /// The thread's processor time at `last`.
    worked: Duration,
}

impl Stopwatch {
    /// Starts with `counted` already on it.
    pub fn starting_at(counted: Duration) -> Self {
        let last = Instant::now();
        Self { counted, last, worked: worked(last) }
    }

    /// The time so far.
    pub fn read(&mut self) -> Duration {
        let before = std::mem::replace(self, Self::starting_at(self.counted));
        let longest = self.worked.saturating_sub(before.worked).max(LONGEST_STALL);
        self.counted += self.last.saturating_duration_since(before.last).min(longest);
        self.counted
    }
}

/// This thread's processor time. Asking for it is a system call, so the answer may be a little out of date.
fn worked(now: Instant) -> Duration {
    thread_local!(static KNOWN: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) });
    let is_recent = |(asked, _): &(Instant, _)| now < *asked + Duration::from_millis(20);
    let known = KNOWN.get().filter(is_recent).unwrap_or_else(|| (now, processor_time()));
    KNOWN.set(Some(known));
    known.1
}

#[cfg(unix)]
fn processor_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn processor_time() -> Duration {
    Duration::ZERO
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_counts_as_one_gap_and_short_gaps_in_full() {
        let mut watch = Stopwatch::starting_at(Duration::ZERO);
        let mut after = |gap: Duration| {
            watch.last -= gap;
            watch.read()
        };
        assert_eq!(after(Duration::from_secs(5)), LONGEST_STALL);
        assert!((0..90).any(|_| after(Duration::from_millis(10)) > Duration::from_secs(1)));
    }

    #[cfg(unix)]
    #[test]
    fn a_long_stretch_of_work_counts_in_full() {
        let (mut watch, end) = (Stopwatch::starting_at(Duration::ZERO), processor_time() + 2 * LONGEST_STALL);
        while processor_time() < end {}
        assert!(watch.read() >= LONGEST_STALL * 19 / 10);
    }
}
