//! Overlaps the reads of mapped pages that are not in memory.
//!
//! A page fault waits for one read at a time. Asking for all pages first keeps the device busy, but costs a system call
//! for each, so it is done only while pages are being missed.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tensorcell_ir::memory;

/// Fewer misses than this have nothing to overlap with.
const MIN_MISSES: u64 = 4;
/// Asking ahead pays if there is a miss in this much CPU time. The time includes the misses' own, which is up to 300 µs
/// each, since the kernel reads a hundred pages around a fault.
const MICROSECONDS_PER_MISS: u64 = 1000;
/// Reads this close together are merged, because a request costs more than these bytes do.
const MAX_GAP: usize = 8 << 10;
/// Linux ignores what a request has beyond the device's readahead size, which is at least this by default.
const MAX_REQUEST: usize = 128 << 10;

/// Whether the latest reads of some memory had to wait for storage.
#[derive(Default)]
pub(crate) struct Residency {
    cold: AtomicBool,
}

impl Residency {
    pub fn cold() -> Self {
        Self { cold: true.into() }
    }

    #[inline]
    pub fn is_cold(&self) -> bool {
        self.cold.load(Relaxed)
    }

    /// Notes whether this thread misses pages until the result is dropped.
    pub fn observe(&self) -> Observation<'_> {
        Observation { residency: self, was_cold: self.is_cold(), before: Usage::now() }
    }
}

#[must_use]
pub(crate) struct Observation<'a> {
    residency: &'a Residency,
    was_cold: bool,
    before: Usage,
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        let &mut Self { residency, was_cold, ref before } = self;
        let after = Usage::now();
        // A page that was asked for in time causes no major fault, so the reads count too.
        let pages_read = if was_cold { after.pages_read.saturating_sub(before.pages_read) } else { 0 };
        let misses = after.major_faults.saturating_sub(before.major_faults).max(pages_read);
        let busy = after.microseconds.saturating_sub(before.microseconds);
        let cold = misses >= MIN_MISSES && misses * MICROSECONDS_PER_MISS > busy;
        if cold != was_cold {
            residency.cold.store(cold, Relaxed);
        }
    }
}

/// What this thread has used so far. Systems other than Linux count for the whole process.
#[derive(Default)]
struct Usage {
    major_faults: u64,
    pages_read: u64,
    microseconds: u64,
}

impl Usage {
    #[cfg(unix)]
    fn now() -> Self {
        #[cfg(target_os = "linux")]
        const WHO: libc::c_int = libc::RUSAGE_THREAD;
        #[cfg(not(target_os = "linux"))]
        const WHO: libc::c_int = libc::RUSAGE_SELF;
        // SAFETY: the structure holds only integers, and the call writes nothing else. It stays zero on failure.
        let usage = unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(WHO, &raw mut usage);
            usage
        };
        let microseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
        Self {
            major_faults: usage.ru_majflt as u64,
            // Linux counts sectors of 512 bytes, and the others count requests.
            pages_read: usage.ru_inblock as u64 / if cfg!(target_os = "linux") { 8 } else { 1 },
            microseconds: microseconds(usage.ru_utime) + microseconds(usage.ru_stime),
        }
    }

    #[cfg(not(unix))]
    fn now() -> Self {
        Self::default()
    }
}

/// Starts reading the pages that hold these ranges of `bytes`, and does not wait for them.
pub(crate) fn read_ahead(bytes: &[u8], ranges: impl Iterator<Item = Range<usize>>) {
    let base = bytes.as_ptr().addr();
    let page = page_size();
    let pages = |range: Range<usize>| (base + range.start) / page * page..(base + range.end).next_multiple_of(page);
    for request in merged(ranges.map(pages)) {
        for start in request.clone().step_by(MAX_REQUEST) {
            will_need(bytes.as_ptr().with_addr(start), MAX_REQUEST.min(request.end - start));
        }
    }
}

/// Sorts ranges, and joins those that overlap or are close.
fn merged(ranges: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut all: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        if all.last() != Some(&range) {
            memory::push(&mut all, range);
        }
    }
    all.sort_unstable_by_key(|range| range.start);
    all.dedup_by(|next, kept| {
        let joins = next.start <= kept.end + MAX_GAP;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    all
}

#[cfg(unix)]
fn page_size() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[cfg(unix)]
fn will_need(start: *const u8, len: usize) {
    // SAFETY: this advice changes no contents, at any address. If it fails, the reads are only slower.
    unsafe { libc::madvise(start.cast_mut().cast(), len, libc::MADV_WILLNEED) };
}

#[cfg(not(unix))]
fn page_size() -> usize {
    4096
}

#[cfg(not(unix))]
fn will_need(_: *const u8, _: usize) {}
