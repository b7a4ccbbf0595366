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

/// How long an idle worker spins before it sleeps: longer than a model's serial operators, but negligible between runs.
const SPIN_TIME: Duration = Duration::from_micros(300);

/// How often a caller that is waiting for its workers polls for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A thread pool for kernels. Its threads start on first use, and again in a forked process.
pub struct Pool {
    threads: usize,
    workers: PerProcess<Mutex<Option<Workers>>>,
}

struct Workers {
    shared: Arc<SharedState>,
    handles: Vec<JoinHandle<()>>,
}

/// Gives a value its own cache line, to avoid false sharing.
#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(T);

/// The state that the caller and the workers share.
#[derive(Default)]
struct SharedState {
    /// The number of jobs posted so far. Workers poll it.
    posted: Padded<AtomicUsize>,
    /// The current job, which lives on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// The number of workers that may hold a reference to the job.
    active_workers: Padded<AtomicUsize>,
    /// The next task of each thread's share.
    cursors: Vec<Padded<AtomicUsize>>,
    shutdown: AtomicBool,
}

struct Job<'a> {
    tasks: usize,
    task: &'a (dyn Fn(usize) + Sync),
    /// What a worker panicked with.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// Its caller is unwinding, so no result will be read.
    cancelled: AtomicBool,
    /// Where workers report their CPU time, if the caller is under a time limit.
    time: Option<WorkerTime>,
}

impl Pool {
    /// A pool of this many threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), workers: PerProcess::new() }
    }

    /// Stops the workers unless they have a job, which frees their scratch space. The next job starts new ones.
    pub(crate) fn stop_workers(&self) {
        let Some(mut workers) = self.workers.get().try_lock().ok().and_then(|mut workers| workers.take()) else {
            return;
        };
        workers.shared.shutdown.store(true, SeqCst);
        workers.wake();
        for worker in workers.handles.drain(..) {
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
        let mut workers = match self.workers.get().try_lock() {
            Ok(workers) => workers,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            // Another run is using the workers, or this is a nested call from a task.
            Err(TryLockError::WouldBlock) => return Serial.run(tasks, task),
        };
        workers.get_or_insert_with(|| Workers::spawn(self.threads)).run(tasks, task);
    }
}

impl Workers {
    fn spawn(threads: usize) -> Self {
        let cursors = (0..threads).map(|_| Padded::default()).collect();
        let shared = Arc::new(SharedState { cursors, ..SharedState::default() });
        // The share of a thread that cannot be started goes to the others.
        let handles = (1..threads).filter_map(|worker_index| {
            let shared = shared.clone();
            thread::Builder::new().name("tensorcell".into()).spawn(move || shared.worker_loop(worker_index)).ok()
        });
        Self { handles: handles.collect(), shared }
    }

    fn wake(&self) {
        self.handles.iter().for_each(|worker| worker.thread().unpark());
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let shared = &self.shared;
        let time = WorkerTime::of_this_thread();
        let job = Job { tasks, task, panic: Mutex::default(), cancelled: false.into(), time };
        for (worker_index, cursor) in shared.cursors.iter().enumerate() {
            cursor.0.store(shared.share_start(worker_index, tasks), Relaxed);
        }
        shared.job.store((&raw const job).cast_mut().cast(), SeqCst);
        shared.posted.0.fetch_add(1, SeqCst);
        self.wake();
        let mut outcome = catch_unwind(AssertUnwindSafe(|| shared.work(&job, 0)));
        shared.job.store(std::ptr::null_mut(), SeqCst);
        let mut spin_wait = SpinWait::default();
        let mut last_poll = Duration::ZERO;
        while shared.active_workers.0.load(SeqCst) > 0 {
            let waited = spin_wait.pause();
            if outcome.is_err() {
                job.cancelled.store(true, Relaxed);
            } else if waited > last_poll + POLL_INTERVAL {
                outcome = catch_unwind(|| progress(usize::MAX));
                last_poll = waited;
            }
        }
        outcome.unwrap_or_else(|cause| resume_unwind(cause));
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(payload);
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.shutdown.store(true, SeqCst);
        self.wake();
    }
}

impl SharedState {
    fn share_start(&self, worker_index: usize, tasks: usize) -> usize {
        (tasks * worker_index).div_ceil(self.cursors.len())
    }

    /// Runs this thread's share of the tasks, and then steals what is left of the others' shares.
    fn work(&self, job: &Job<'_>, worker_index: usize) {
        for worker_index in (worker_index..self.cursors.len()).chain(0..worker_index) {
            let end = self.share_start(worker_index + 1, job.tasks);
            let claim = || Some(self.cursors[worker_index].0.fetch_add(1, Relaxed)).filter(|&task| task < end);
            std::iter::from_fn(claim).for_each(job.task);
        }
    }

    fn worker_loop(&self, worker_index: usize) {
        let mut seen = 0;
        let mut spin_wait = SpinWait::default();
        while !self.shutdown.load(Relaxed) {
            let posted = self.posted.0.load(SeqCst);
            if posted != seen {
                seen = posted;
                self.active_workers.0.fetch_add(1, SeqCst);
                // SAFETY: a caller clears `job` and then waits until `active_workers` is zero. So a job that is still
                // set after we incremented it stays alive until we decrement it.
                if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                    let timer = job.time.as_ref().map(WorkerTime::timer);
                    let should_stop = || {
                        timer.iter().for_each(WorkerTimer::report);
                        job.cancelled.load(Relaxed)
                    };
                    let work = || cancel::when(should_stop, || interruptible(|| self.work(job, worker_index)));
                    if let Err(payload) = catch_unwind(AssertUnwindSafe(work)) {
                        *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
                    }
                }
                self.active_workers.0.fetch_sub(1, SeqCst);
                spin_wait = SpinWait::default();
            } else if spin_wait.pause() > SPIN_TIME {
                thread::park();
            }
        }
    }
}

/// A spin-wait that occasionally yields the core, in case the awaited thread needs it.
#[derive(Default)]
struct SpinWait {
    spins: u32,
    since: Option<Instant>,
    elapsed: Duration,
}

impl SpinWait {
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
        let pool = Pool::new(3);
        let caller = thread::current().id();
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
