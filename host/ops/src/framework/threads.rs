//! How kernels share work among threads, whoever owns the threads.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;

use crate::{Result, progress};

/// The threads on which a kernel may run its tasks.
///
/// # Safety
/// Kernels give each task its own part of an output through raw pointers, and read all parts afterwards. So
/// [`run`](Self::run) must call `task` exactly once with each number below `tasks` and with no other, and every call
/// must happen before `run` returns. If `run` unwinds it may skip tasks, but none may still be running.
pub unsafe trait Threads: Sync {
    /// How many threads there are, the caller's included.
    fn count(&self) -> usize;

    /// Calls `task` once with each number below `tasks`, and returns when all calls have.
    /// If a call on this thread unwinds, the others end at their next [`progress`].
    /// Neighbouring numbers tend to go to the same thread.
    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync));
}

/// The calling thread alone.
pub struct Serial;

// SAFETY: each task is called once, on this thread.
unsafe impl Threads for Serial {
    fn count(&self) -> usize {
        1
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).for_each(task);
    }
}

/// Less work than this, counted in elements read or written, is not worth handing to another thread.
const MIN_TASK_WORK: usize = 1 << 15;

/// More work than this is split into pieces, with a check for cancellation between them.
const PIECE: usize = 1 << 26;

/// A closure over a range of items. Unlike `dyn Fn`, whose vtable also has `call_once`, this compiles the body once.
trait RangeTask: Sync {
    fn run(&self, range: Range<usize>) -> Result<()>;
}

impl<F: Fn(Range<usize>) -> Result<()> + Sync> RangeTask for F {
    #[inline(never)]
    fn run(&self, range: Range<usize>) -> Result<()> {
        self(range)
    }
}

fn in_pieces(range: Range<usize>, cost: usize, work: &dyn RangeTask) -> Result<()> {
    // Neighbouring items often share what they read, so a piece has many, if there are enough for several pieces.
    let most = (PIECE / cost.max(1)).max((range.len() / 16).min(64)).max(1);
    let len = if range.len() <= most { most } else { range.len().div_ceil(range.len().div_ceil(most)) };
    range.clone().step_by(len).try_for_each(|start| {
        progress(range.len().min(len).saturating_mul(cost));
        work.run(start..range.end.min(start + len))
    })
}

impl dyn Threads + '_ {
    /// Splits `0..items` into ranges and processes them in parallel, given enough work at `cost` elements an item.
    pub fn ranges(&self, items: usize, cost: usize, work: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<()> {
        if items > 0 && items.saturating_mul(cost) < MIN_TASK_WORK {
            return work.run(0..items);
        }
        self.split(items, cost, &work)
    }

    /// The part of `ranges` that all kernels share, and that is therefore not generic.
    fn split(&self, items: usize, cost: usize, work: &dyn RangeTask) -> Result<()> {
        if items == 0 {
            return Ok(());
        }
        let threads = self.count();
        let most = (items.saturating_mul(cost) / MIN_TASK_WORK).min(items);
        if threads == 1 || most < 2 {
            return in_pieces(0..items, cost, work);
        }
        // A few tasks each, so that a thread that starts late is not waited for.
        let tasks = if most < threads { most } else { (most / threads).min(4) * threads };
        let start = |task: usize| items / tasks * task + items % tasks * task / tasks;
        let failure = OnceLock::new();
        self.run(tasks, &|task| {
            if let Err(error) = in_pieces(start(task)..start(task + 1), cost, work) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Works on each of `items`: in parallel if there are many, or else one by one, each with all threads.
    pub(crate) fn each(
        &self,
        items: usize,
        cost: usize,
        work: &(dyn Fn(usize, &dyn Threads) -> Result<()> + Sync),
    ) -> Result<()> {
        if items < 2 * self.count() {
            return (0..items).try_for_each(|item| work(item, self));
        }
        self.ranges(items, cost, |mut items| items.try_for_each(|item| work(item, &Serial)))
    }

    /// Like `ranges`, over the rows of `width` elements in `data`, at `cost` elements a row.
    /// `work` gets the number of its first row, and its rows.
    pub(crate) fn rows<T: Send>(
        &self,
        data: &mut [T],
        width: usize,
        cost: usize,
        work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let count = data.len().checked_div(width).unwrap_or(0);
        let shared = SharedSlice::new(data);
        // SAFETY: the ranges do not overlap.
        self.ranges(count, cost, |rows| work(rows.start, unsafe { shared.part(rows.start * width..rows.end * width) }))
    }
}

/// A slice that several threads write, each to a disjoint part.
#[derive(Clone, Copy)]
pub(crate) struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: it gives access only through `part` and `pointer`, whose callers keep threads apart.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    pub fn new(data: &'a mut [T]) -> Self {
        Self { start: data.as_mut_ptr(), len: data.len(), borrow: PhantomData }
    }

    /// The start of `range`, which is checked to lie in the slice.
    pub fn pointer(&self, range: Range<usize>) -> *mut T {
        assert!(range.start <= range.end && range.end <= self.len);
        self.start.wrapping_add(range.start)
    }

    /// # Safety
    /// Nothing else may touch this range while the result lives.
    pub unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: `pointer` checks the bounds, and the caller promises that the range is theirs.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(range.clone()), range.len()) }
    }
}
