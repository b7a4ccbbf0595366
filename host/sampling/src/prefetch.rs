//! Runs jobs ahead of a consumer on worker threads, and returns their results in order.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use tensorcell_base::fork::{PerProcess, ProcessLocal};
use tensorcell_sandbox::Cancel;

use crate::store::Lazy;
use crate::{Error, Result};

type Job = Box<dyn FnOnce() + Send>;

/// A short queue of jobs. Dropping it cancels those that are left.
pub struct PrefetchQueue<T> {
    channels: ProcessLocal<Channels<T>>,
    /// The jobs whose results have not been taken.
    pending: usize,
    depth: usize,
    cancel: Cancel,
}

struct Channels<T> {
    jobs: Sender<Job>,
    results: VecDeque<Receiver<thread::Result<T>>>,
}

/// Threads that start on first use, again in a forked process, and end when this and its queues are dropped.
#[derive(Default)]
pub(crate) struct SamplerThreads(PerProcess<Lazy<Sender<Job>>>);

impl SamplerThreads {
    fn jobs(&self, threads: NonZero<usize>) -> Result<&Sender<Job>> {
        self.0.get().get(&Cancel::default(), || {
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

impl<T: Send + 'static> PrefetchQueue<T> {
    /// A queue that keeps up to `depth` jobs in flight on `threads` workers.
    pub(crate) fn new(workers: &SamplerThreads, threads: NonZero<usize>, depth: usize) -> Result<Self> {
        let channels = ProcessLocal::new(Channels { jobs: workers.jobs(threads)?.clone(), results: VecDeque::new() });
        Ok(Self { channels, pending: 0, depth, cancel: Cancel::default() })
    }

    /// Whether this process was forked since the queue was made. Its results can then not be taken.
    pub fn is_inherited(&self) -> bool {
        self.channels.is_inherited()
    }

    /// Whether another job should be pushed before the next result is taken.
    pub fn has_room(&self) -> bool {
        self.pending < self.depth
    }

    /// Queues a job, which should stop when its flag is set.
    pub fn push(&mut self, job: impl FnOnce(&Cancel) -> T + Send + 'static) {
        self.pending += 1;
        let Some(channels) = self.channels.get_mut() else { return };
        let (sender, result) = sync_channel(1);
        let cancel = self.cancel.clone();
        channels.results.push_back(result);
        // Either end may be gone, and then nobody wants the result.
        let _ = channels.jobs.send(Box::new(move || {
            if !cancel.is_cancelled() {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(|| job(&cancel))));
            }
        }));
    }

    /// The result of the oldest job, or `None` if there is no job. It is pending if that takes longer than `timeout`.
    pub fn pop(&mut self, timeout: Duration) -> Result<Poll<Option<T>>> {
        let forked = || Error::Invalid("batches that were begun before a fork cannot be taken after it".into());
        let channels = self.channels.get_mut().ok_or_else(forked)?;
        let Some(oldest) = channels.results.front() else { return Ok(Poll::Ready(None)) };
        match oldest.recv_timeout(timeout) {
            Ok(result) => {
                channels.results.pop_front();
                self.pending -= 1;
                Ok(Poll::Ready(Some(result.unwrap_or_else(|panic| resume_unwind(panic)))))
            }
            Err(RecvTimeoutError::Timeout) => Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => Err(Error::Cancelled),
        }
    }
}

impl<T> Drop for PrefetchQueue<T> {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
