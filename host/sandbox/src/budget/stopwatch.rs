//! The clocks that time limits are measured on.

use std::time::{Duration, Instant};

use tensorcell_base::cpu::CpuTimer;

/// A gap between two readings of the wall clock counts beyond this only as far as the thread worked in it. Otherwise
/// the process was suspended, and that must not end an hour's training.
const LONGEST_STALL: Duration = Duration::from_millis(200);

/// What a time limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    /// The CPU time of the thread and of its [workers](crate::count_workers). Default limits count this, so that other
    /// programs cannot use them up.
    Cpu,
    /// Wall-clock time, which a timeout that the user sets counts. It should be read every few hundredths of a second.
    Wall,
}

/// Measures the time of work that the thread which starts it does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch {
    counted: Duration,
    cpu: CpuTimer,
    /// What `cpu` showed at the last reading.
    last_cpu: Duration,
    /// When that was, if wall-clock time is counted.
    last_wall: Option<Instant>,
}

impl Stopwatch {
    /// Counts on `clock`, with `counted` already on it.
    pub fn new(clock: Clock, counted: Duration) -> Self {
        let last_wall = (clock == Clock::Wall).then(Instant::now);
        Self { counted, cpu: CpuTimer::start(), last_cpu: Duration::ZERO, last_wall }
    }

    /// The time so far.
    pub fn read(&mut self) -> Duration {
        let cpu = self.cpu.read();
        let worked = cpu.saturating_sub(std::mem::replace(&mut self.last_cpu, cpu));
        self.counted += match &mut self.last_wall {
            Some(last) => {
                let before = std::mem::replace(last, Instant::now());
                last.saturating_duration_since(before).min(worked.max(LONGEST_STALL))
            }
            None => worked,
        };
        self.counted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_the_wall_clock_a_stall_counts_as_one_gap_and_short_gaps_in_full() {
        let mut watch = Stopwatch::new(Clock::Wall, Duration::ZERO);
        let mut after = |gap: Duration| {
            watch.last_wall = watch.last_wall.map(|last| last - gap);
            watch.read()
        };
        assert_eq!(after(Duration::from_secs(5)), LONGEST_STALL);
        assert!((0..90).any(|_| after(Duration::from_millis(10)) > Duration::from_secs(1)));
    }

    #[test]
    fn a_long_stretch_of_work_counts_in_full_on_both_clocks() {
        let watches = [Clock::Cpu, Clock::Wall].map(|clock| Stopwatch::new(clock, Duration::ZERO));
        let mut timer = CpuTimer::start();
        while timer.read() < 2 * LONGEST_STALL {}
        for mut watch in watches {
            assert!(watch.read() >= LONGEST_STALL * 18 / 10);
        }
    }
}
