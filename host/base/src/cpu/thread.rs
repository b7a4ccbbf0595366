//! The calling thread's CPU time, with at most one system call in each millisecond.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::system::thread_cpu_time;

/// For this long after a system call, the thread is assumed to have been running. That bounds the error of a reading.
const MAX_EXTRAPOLATION: Duration = Duration::from_millis(1);

/// A clock that never goes back, so the intervals between its readings add up to the thread's time.
#[derive(Clone, Copy)]
struct ThreadClock {
    synced_at: Instant,
    /// The system's clock at `synced_at`. It starts again at zero in a forked process.
    system: Duration,
    /// Our clock at `synced_at`.
    synced: Duration,
    latest: Duration,
}

thread_local!(static CLOCK: Cell<Option<ThreadClock>> = const { Cell::new(None) });

impl ThreadClock {
    fn new(now: Instant, system: Duration) -> Self {
        Self { synced_at: now, system, synced: Duration::ZERO, latest: Duration::ZERO }
    }

    fn read(&mut self, now: Instant, system: impl FnOnce() -> Duration) -> Duration {
        let mut since = now.saturating_duration_since(self.synced_at);
        if since > MAX_EXTRAPOLATION {
            let system = system();
            self.synced += system.checked_sub(self.system).unwrap_or(system);
            self.system = system;
            self.synced_at = now;
            since = Duration::ZERO;
        }
        self.latest = self.latest.max(self.synced + since);
        self.latest
    }
}

/// This thread's CPU time since it first asked.
pub(crate) fn cpu_time() -> Duration {
    let now = Instant::now();
    let mut clock = CLOCK.get().unwrap_or_else(|| ThreadClock::new(now, thread_cpu_time()));
    let time = clock.read(now, thread_cpu_time);
    CLOCK.set(Some(clock));
    time
}

/// A number that no other live thread has.
pub(crate) fn id() -> usize {
    CLOCK.with(|clock| std::ptr::from_ref(clock).addr())
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn micros(count: u64) -> Duration {
        Duration::from_micros(count)
    }

    #[test]
    fn readings_in_quick_succession_make_no_system_call() {
        let start = Instant::now();
        let mut clock = ThreadClock::new(start, micros(5000));
        assert_eq!(clock.read(start + micros(30), || unreachable!()), micros(30));
    }

    #[test]
    fn time_off_the_cpu_is_not_counted_and_the_clock_never_goes_back() {
        let start = Instant::now();
        let mut clock = ThreadClock::new(start, micros(5000));
        assert_eq!(clock.read(start + micros(900), || unreachable!()), micros(900));
        assert_eq!(clock.read(start + micros(60_000), || micros(5100)), micros(900));
        assert_eq!(clock.read(start + micros(90_000), || micros(7000)), micros(2000));
    }

    #[test]
    fn the_clock_goes_on_after_a_fork_has_reset_that_of_the_system() {
        let start = Instant::now();
        let mut clock = ThreadClock::new(start, Duration::ZERO);
        assert_eq!(clock.read(start + micros(9000), || micros(8000)), micros(8000));
        assert_eq!(clock.read(start + micros(20_000), || micros(3000)), micros(11_000));
    }
}
