//! Timing work by the CPU time that it takes.

use std::time::Duration;

use super::{thread, workers};

/// Measures the CPU time of the thread that starts it, and of that thread's [workers](super::count_workers).
///
/// A reading costs about as much as `Instant::now`, and is exact to a millisecond; on Windows, to 16 ms.
#[derive(Clone, Copy, Debug)]
pub struct CpuTimer {
    thread: usize,
    start: Duration,
    elapsed: Duration,
}

impl CpuTimer {
    /// Starts at zero.
    pub fn start() -> Self {
        Self { thread: thread::id(), start: now(), elapsed: Duration::ZERO }
    }

    /// The time so far. Another thread than the timer's own gets the last reading again.
    pub fn read(&mut self) -> Duration {
        if thread::id() == self.thread {
            self.elapsed = now().saturating_sub(self.start);
        }
        self.elapsed
    }
}

fn now() -> Duration {
    thread::cpu_time() + workers::reported()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::system::thread_cpu_time;
    use crate::cpu::{WorkerTime, count_workers};

    const WORK: Duration = Duration::from_millis(100);

    fn work() {
        let end = thread_cpu_time() + WORK;
        while thread_cpu_time() < end {}
    }

    /// The CPU time of `run`, in multiples of [`WORK`].
    fn measure(run: impl FnOnce()) -> f64 {
        let mut timer = CpuTimer::start();
        run();
        timer.read().div_duration_f64(WORK).round()
    }

    fn work_on_another_thread() {
        let time = WorkerTime::of_this_thread();
        let worker = std::thread::spawn(move || {
            let _timer = time.as_ref().map(WorkerTime::timer);
            work();
        });
        worker.join().unwrap();
    }

    #[test]
    fn work_counts_and_sleep_does_not() {
        assert_eq!(measure(work), 1.0);
        assert_eq!(measure(|| std::thread::sleep(WORK)), 0.0);
    }

    #[test]
    fn workers_count_and_other_threads_do_not() {
        assert_eq!(measure(|| count_workers(work_on_another_thread)), 1.0);
        assert_eq!(measure(work_on_another_thread), 0.0);
        let unrelated = || std::thread::spawn(|| count_workers(work_on_another_thread)).join().unwrap();
        assert_eq!(measure(|| count_workers(unrelated)), 0.0);
    }

    #[test]
    fn another_thread_gets_the_last_reading() {
        let mut timer = CpuTimer::start();
        work();
        let last = timer.read();
        assert_eq!(std::thread::spawn(move || timer.read()).join().unwrap(), last);
    }
}
