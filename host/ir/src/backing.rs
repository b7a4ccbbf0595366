//! Reading tensors safely from memory-mapped files that another program may overwrite.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;

/// A file that no longer holds what was loaded from it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}: the file was overwritten, or became unreadable, after it was loaded; load it again", .0.display())]
pub struct Overwritten(pub PathBuf);

impl Overwritten {
    /// Unwinds to the nearest [`Backing::reading`].
    #[cold]
    pub fn raise(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

/// A memory-mapped file. Reading it never faults, but its bytes are garbage once it has been overwritten.
pub trait Mapped: fmt::Debug + Send + Sync {
    /// Fails if the file has ever changed. Unless `thorough`, it may miss a change made in the last millisecond, which
    /// saves a system call.
    fn check(&self, thorough: bool) -> Result<(), Overwritten>;
}

/// The memory-mapped files that the tensors of a model or a graph point into. By default, none.
#[derive(Debug, Clone, Default)]
pub struct Backing(Vec<Arc<dyn Mapped>>);

impl Backing {
    /// Whether there is no file.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if one of the files has been overwritten.
    pub fn check(&self) -> Result<(), Overwritten> {
        self.0.iter().try_for_each(|file| file.check(true))
    }

    /// Runs `work`, which reads the tensors. If a file is overwritten before it ends, its result or its panic is
    /// discarded, and an error is returned.
    #[inline]
    pub fn reading<T>(&self, work: impl FnOnce() -> T) -> Result<T, Overwritten> {
        self.guard(true, work)
    }

    /// Like [`reading`](Self::reading), but checks each file's metadata at most once per millisecond. Use it for work
    /// that is cheaper than a system call.
    #[inline]
    pub fn reading_throttled<T>(&self, work: impl FnOnce() -> T) -> Result<T, Overwritten> {
        self.guard(false, work)
    }

    #[inline]
    fn guard<T>(&self, thorough: bool, work: impl FnOnce() -> T) -> Result<T, Overwritten> {
        self.0.iter().try_for_each(|file| file.check(false))?;
        let outcome = catch_unwind(AssertUnwindSafe(work));
        self.0.iter().try_for_each(|file| file.check(thorough || outcome.is_err()))?;
        outcome.map_err(|panic| panic.downcast().map_or_else(|panic| resume_unwind(panic), |error| *error))
    }

    /// Drops the files that no tensor points into any more.
    pub fn without_unused_files(mut self) -> Self {
        self.0.retain(|file| Arc::strong_count(file) > 1);
        self
    }
}

impl<M: Mapped + 'static> FromIterator<Arc<M>> for Backing {
    fn from_iter<I: IntoIterator<Item = Arc<M>>>(files: I) -> Self {
        Self(files.into_iter().map(|file| file as _).collect())
    }
}

/// Always equal: where tensors are stored does not affect their value.
impl PartialEq for Backing {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
