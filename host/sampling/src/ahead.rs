//! Works ahead of a consumer on other threads, and hands the results over in order.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use tensorcell_sandbox::Cancel;

use crate::store::Keyed;
use crate::{Error, Result};

type Job = Box<dyn FnOnce() + Send>;

/// A short queue of jobs. Dropping it cancels those that are left.
pub struct Ahead<T> {
    jobs: Sender<Job>,
    results: VecDeque<Receiver<thread::Result<T>>>,
    depth: usize,
    cancel: Cancel,
    process: u32,
}

/// Threads that start on first need, again in a forked process, and end when this and its queues are dropped.
#[derive(Default)]
pub(crate) struct Crew(Keyed<u32, Sender<Job>>);

impl Crew {
    fn jobs(&self, threads: NonZero<usize>) -> Result<&Sender<Job>> {
        self.0.get(&std::process::id(), &Cancel::default(), || {
            let (jobs, queue) = channel::<Job>();
            let queue = Arc::new(Mutex::new(queue));
            for _ in 0..threads.get() {
                let queue = queue.clone();
                let work = move || std::iter::from_fn(|| queue.lock().ok()?.recv().ok()).for_each(|job| job());
                let started = thread::Builder::new().name("tensorcell-sampler".into()).stack_size(4 << 20).spawn(work);
                started.map_err(|error| Error::Invalid(format!("cannot start {threads} threads: {error}")))?;
            }
            Ok(jobs)
        })
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        // After a fork, a thread that is gone may hold the lock of a parent's channel.
        if self.0.keys().any(|&process| process != std::process::id()) {
            std::mem::forget(std::mem::take(&mut self.0));
        }
    }
}

impl<T: Send + 'static> Ahead<T> {
    /// A queue that keeps up to `depth` results under way on a crew of `threads`.
    pub(crate) fn new(crew: &Crew, threads: NonZero<usize>, depth: usize) -> Result<Self> {
        let jobs = crew.jobs(threads)?.clone();
        Ok(Self { jobs, results: VecDeque::new(), depth, cancel: Cancel::default(), process: std::process::id() })
    }

    /// Whether another job should be pushed before the next result is taken.
    pub fn has_room(&self) -> bool {
        self.results.len() < self.depth
    }

    /// Queues a job, which should stop when its flag is set.
    pub fn push(&mut self, job: impl FnOnce(&Cancel) -> T + Send + 'static) {
        let ((sender, result), cancel) = (sync_channel(1), self.cancel.clone());
        self.results.push_back(result);
        // Either end may be gone, and then nobody wants the result.
        let _ = self.jobs.send(Box::new(move || {
            if !cancel.is_cancelled() {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(|| job(&cancel))));
            }
        }));
    }

    /// The result of the oldest job, or `None` if there is no job. It is pending if that takes longer than `patience`.
    pub fn pop(&mut self, patience: Duration) -> Result<Poll<Option<T>>> {
        let Some(oldest) = self.results.front() else { return Ok(Poll::Ready(None)) };
        match oldest.recv_timeout(patience) {
            Ok(result) => {
                self.results.pop_front();
                Ok(Poll::Ready(Some(result.unwrap_or_else(|panic| resume_unwind(panic)))))
            }
            Err(RecvTimeoutError::Timeout) if self.process == std::process::id() => Ok(Poll::Pending),
            Err(_) => Err(Error::Invalid("batches that were begun before a fork cannot be taken after it".into())),
        }
    }
}

impl<T> Drop for Ahead<T> {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
