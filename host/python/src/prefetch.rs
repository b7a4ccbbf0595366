//! Prefetching: batches that are sampled in advance on a sampler's threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use pyo3::prelude::*;
use tensorcell::sampling::{self, PrefetchQueue};
use tensorcell::{Cancel, Tensor};

use crate::arrays::WritableArray;
use crate::calls::{SIGNAL_POLL_INTERVAL, catch_panic, catch_raised};
use crate::errors::{raise, refusal};
use crate::in_process::before_exit;
use crate::sampler::{Request, SampleResult, draw};

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Epoch(pub Arc<sampling::Epoch>);

#[pymethods]
impl Epoch {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn positions(&self, batch: usize) -> WritableArray {
        WritableArray(Tensor::vector(self.0.positions(batch).to_vec()))
    }
}

#[derive(FromPyObject)]
pub enum Job {
    Request(Request),
    /// The seeds at these positions among those of the epoch, and a random seed.
    OfSeeds(Py<Epoch>, Vec<i64>, u64),
    OfEpoch(Py<Epoch>, usize),
}

impl Job {
    /// How many ids it has.
    pub fn size(&self) -> usize {
        match self {
            Self::OfEpoch(epoch, batch) => epoch.get().0.positions(*batch).len(),
            Self::OfSeeds(_, positions, _) => positions.len(),
            Self::Request(request) => request.size(),
        }
    }

    /// The work, for any thread to do.
    pub fn into_work(self) -> Box<Work> {
        match self {
            Self::OfEpoch(epoch, batch) => {
                let epoch = epoch.get().0.clone();
                Box::new(move |sampler, cancel| draw(sampler, &epoch.request(batch), cancel))
            }
            Self::OfSeeds(epoch, positions, seed) => {
                let epoch = epoch.get().0.clone();
                Box::new(move |sampler, cancel| draw(sampler, &epoch.request_at(&positions, seed), cancel))
            }
            Self::Request(request) => {
                Box::new(move |sampler, cancel| draw(sampler, &request.resolve(sampler, cancel)?, cancel))
            }
        }
    }
}

type Work = dyn FnOnce(&sampling::Sampler, &Cancel) -> PyResult<SampleResult> + Send;

/// It belongs to one Python generator, so its lock is never contended.
#[pyclass(frozen, module = "tensorcell._native")]
pub struct Queue {
    sampler: sampling::Sampler,
    ahead: Mutex<PrefetchQueue<PyResult<SampleResult>>>,
}

impl Queue {
    pub fn new(sampler: &sampling::Sampler) -> PyResult<Self> {
        Ok(Self { sampler: sampler.clone(), ahead: Mutex::new(sampler.prefetch_queue().map_err(raise)?) })
    }

    fn ahead(&self) -> MutexGuard<'_, PrefetchQueue<PyResult<SampleResult>>> {
        self.ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn poll(&self, timeout: Duration) -> PyResult<Option<SampleResult>> {
        match self.ahead().pop(timeout).map_err(raise)? {
            Poll::Ready(result) => result.unwrap_or_else(|| Err(refusal("no batch was asked for"))).map(Some),
            Poll::Pending => Ok(None),
        }
    }
}

#[pymethods]
impl Queue {
    fn is_inherited(&self) -> bool {
        self.ahead().is_inherited()
    }

    fn has_room(&self) -> bool {
        self.ahead().has_room()
    }

    fn push(&self, job: Job) {
        let sampler = self.sampler.clone();
        let work = job.into_work();
        self.ahead().push(move |cancel| {
            let work = || work(&sampler, cancel);
            if sampler.is_native() { before_exit(|| catch_raised(work)) } else { work() }
        });
    }

    /// The oldest job's batch. It keeps the GIL if that is ready.
    fn pop(&self, py: Python<'_>) -> PyResult<SampleResult> {
        catch_panic(|| {
            let mut result = self.poll(Duration::ZERO)?;
            loop {
                match result {
                    Some(result) => return Ok(result),
                    None => py.check_signals()?,
                }
                result = py.detach(|| self.poll(SIGNAL_POLL_INTERVAL))?;
            }
        })
    }
}
