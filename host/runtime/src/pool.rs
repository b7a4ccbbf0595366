//! A fork-join pool for jobs that take microseconds and come in bursts.
//!
//! Workers spin briefly after a job and then sleep. The caller works too, and never waits for a worker
//! to wake: it takes over the tasks of any that is late.

use std::any::Any;
use std::hint::spin_loop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tensorcell_base::cancel::{self, interruptible, progress};
use tensorcell_base::cpu::{WorkerTime, WorkerTimer};
use tensorcell_base::fork::PerProcess;
use tensorcell_ops::{Serial, Threads};

/// Long enough to bridge a model's serial operators, short enough not to matter between runs.
const SPIN: Duration = Duration::from_micros(300);

/// How often a caller that waits for its workers asks whether the kernel is to stop.
const ASK_EVERY: Duration = Duration::from_millis(5);

/// Threads for kernels. They start on first need, and again in a forked process.
pub struct Pool {
    threads: usize,
    crew: PerProcess<Mutex<Option<Crew>>>,
}

struct Crew {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
}

/// One cache line each, so that claiming a task disturbs nobody else.
#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(T);

#[derive(Default)]
struct Board {
    /// Counts jobs. Workers watch it.
    posted: Padded<AtomicUsize>,
    /// The open job, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// Workers that may be looking at the job.
    inside: Padded<AtomicUsize>,
    /// The next task of each thread's share.
    cursors: Vec<Padded<AtomicUsize>>,
    dismissed: AtomicBool,
}

struct Job<'a> {
    tasks: usize,
    task: &'a (dyn Fn(usize) + Sync),
    /// What a worker panicked with.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// Its caller is unwinding, so no result will be read.
    abandoned: AtomicBool,
    /// Where workers report their CPU time, if the caller is under a time limit.
    time: Option<WorkerTime>,
}

impl Pool {
    /// A pool of this many threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), crew: PerProcess::new() }
    }

    /// Ends the workers unless they have a job, which frees their scratch space. The next job starts new ones.
    pub(crate) fn stop_workers(&self) {
        let Some(mut crew) = self.crew.get().try_lock().ok().and_then(|mut crew| crew.take()) else { return };
        crew.board.dismissed.store(true, SeqCst);
        crew.wake();
        for worker in crew.workers.drain(..) {
            worker.join().expect("workers catch the panics of their tasks");
        }
    }
}

/// A thread for each physical core.
impl Default for Pool {
    fn default() -> Self {
        Self::new(tensorcell_base::cpu::default_threads().get())
    }
}

// SAFETY: atomic cursors hand each task to one thread, and `run` waits for the workers before it returns or unwinds.
unsafe impl Threads for Pool {
    fn count(&self) -> usize {
        self.threads
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        if tasks < 2 || self.threads < 2 {
            return Serial.run(tasks, task);
        }
        let mut crew = match self.crew.get().try_lock() {
            Ok(crew) => crew,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            // Another run has the workers, or this is a task's own job.
            Err(TryLockError::WouldBlock) => return Serial.run(tasks, task),
        };
        crew.get_or_insert_with(|| Crew::hire(self.threads)).run(tasks, task);
    }
}

impl Crew {
    fn hire(threads: usize) -> Self {
        let cursors = (0..threads).map(|_| Padded::default()).collect();
        let board = Arc::new(Board { cursors, ..Board::default() });
        // The share of a thread that cannot be started goes to the others.
        let workers = (1..threads).filter_map(|seat| {
            let board = board.clone();
            thread::Builder::new().name("tensorcell".into()).spawn(move || board.serve(seat)).ok()
        });
        Self { workers: workers.collect(), board }
    }

    fn wake(&self) {
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let board = &self.board;
        let time = WorkerTime::of_this_thread();
        let job = Job { tasks, task, panic: Mutex::default(), abandoned: false.into(), time };
        for (seat, cursor) in board.cursors.iter().enumerate() {
            cursor.0.store(board.share_start(seat, tasks), Relaxed);
        }
        board.job.store((&raw const job).cast_mut().cast(), SeqCst);
        board.posted.0.fetch_add(1, SeqCst);
        self.wake();
        let mut outcome = catch_unwind(AssertUnwindSafe(|| board.work(&job, 0)));
        board.job.store(std::ptr::null_mut(), SeqCst);
        let (mut waiting, mut asked) = (Waiting::default(), Duration::ZERO);
        while board.inside.0.load(SeqCst) > 0 {
            let waited = waiting.pause();
            if outcome.is_err() {
                job.abandoned.store(true, Relaxed);
            } else if waited > asked + ASK_EVERY {
                (outcome, asked) = (catch_unwind(|| progress(usize::MAX)), waited);
            }
        }
        outcome.unwrap_or_else(|cause| resume_unwind(cause));
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(payload);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.board.dismissed.store(true, SeqCst);
        self.wake();
    }
}

impl Board {
    fn share_start(&self, seat: usize, tasks: usize) -> usize {
        (tasks * seat).div_ceil(self.cursors.len())
    }

    /// Does this seat's share of the tasks, then what is left of the others'.
    fn work(&self, job: &Job<'_>, seat: usize) {
        for seat in (seat..self.cursors.len()).chain(0..seat) {
            let end = self.share_start(seat + 1, job.tasks);
            let claim = || Some(self.cursors[seat].0.fetch_add(1, Relaxed)).filter(|&task| task < end);
            std::iter::from_fn(claim).for_each(job.task);
        }
    }

    fn serve(&self, seat: usize) {
        let (mut seen, mut waiting) = (0, Waiting::default());
        while !self.dismissed.load(Relaxed) {
            let posted = self.posted.0.load(SeqCst);
            if posted != std::mem::replace(&mut seen, posted) {
                self.inside.0.fetch_add(1, SeqCst);
                // SAFETY: a caller closes its job and then waits until nobody is inside, so a job that is
                // still open after we have entered outlives our stay.
                if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                    let timer = job.time.as_ref().map(WorkerTime::timer);
                    let should_stop = || {
                        timer.iter().for_each(WorkerTimer::report);
                        job.abandoned.load(Relaxed)
                    };
                    let work = || cancel::when(should_stop, || interruptible(|| self.work(job, seat)));
                    if let Err(payload) = catch_unwind(AssertUnwindSafe(work)) {
                        *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
                    }
                }
                self.inside.0.fetch_sub(1, SeqCst);
                waiting = Waiting::default();
            } else if waiting.pause() > SPIN {
                thread::park();
            }
        }
    }
}

/// A spin that now and then lets another thread have the core, in case it is the one being waited for.
#[derive(Default)]
struct Waiting {
    spins: u32,
    since: Option<Instant>,
    elapsed: Duration,
}

impl Waiting {
    /// Returns roughly how long the wait has lasted.
    fn pause(&mut self) -> Duration {
        spin_loop();
        self.spins = self.spins.wrapping_add(1);
        if self.spins.is_multiple_of(512) {
            thread::yield_now();
            self.elapsed = self.since.get_or_insert_with(Instant::now).elapsed();
        }
        self.elapsed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_from_many_callers() {
        let pool = Pool::new(3);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for tasks in (0..2000).map(|round| round % 17) {
                        let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                        pool.run(tasks, &|task| _ = counts[task].fetch_add(1, Relaxed));
                        assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn a_stop_ends_every_threads_task_even_if_the_caller_has_none_left() {
        let (pool, caller) = (Pool::new(3), thread::current().id());
        for caller_works in [true, false] {
            let started = AtomicUsize::new(0);
            let endless = |_| {
                started.fetch_add(1, SeqCst);
                while started.load(SeqCst) < 3 || caller_works || thread::current().id() != caller {
                    progress(1 << 20);
                    thread::yield_now();
                }
            };
            let result = cancel::when(|| started.load(SeqCst) == 3, || interruptible(|| pool.run(3, &endless)));
            assert_eq!(result, Err(cancel::Cancelled));
        }
    }

    #[test]
    fn the_cpu_time_of_workers_counts_for_their_caller() {
        use tensorcell_base::cpu::{CpuTimer, count_workers};
        let pool = Pool::new(3);
        let each = Duration::from_millis(60);
        let busy = |_| {
            let mut timer = CpuTimer::start();
            while timer.read() < each {}
        };
        let mut timer = CpuTimer::start();
        let started = std::sync::Barrier::new(3);
        let caller = thread::current().id();
        let task = |index| {
            started.wait();
            if thread::current().id() != caller {
                busy(index);
            }
        };
        count_workers(|| pool.run(3, &task));
        assert!(timer.read() >= 2 * each);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_survives() {
        let pool = Pool::new(2);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(8, &|task| assert_ne!(task, 7)))).is_err());
        let sum = AtomicUsize::new(0);
        pool.run(8, &|task| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 28);
    }
}
