//! A memory-mapped file that detects being overwritten. It keeps no file descriptor open, because a model may have
//! thousands of files.

#![allow(unsafe_code)]

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use bytes::Bytes;
use memmap2::Mmap;
use tensorcell_ir::{Mapped, Overwritten};

#[cfg(unix)]
use super::sigbus::{self, SigbusGuard};
use super::{identity, version};

#[derive(Debug)]
pub(crate) struct Map {
    // Declared before `contents`, so that they are dropped before it is unmapped.
    #[cfg(unix)]
    sigbus_guard: SigbusGuard,
    #[cfg(unix)]
    canary: TruncationCanary,
    contents: Mmap,
    path: PathBuf,
    metadata: Metadata,
    overwritten: AtomicBool,
    opened: Instant,
    /// When the file's metadata was last checked, in milliseconds since `opened`.
    last_checked_ms: AtomicU64,
}

impl Map {
    pub fn new(path: &Path, file: &File, metadata: Metadata) -> io::Result<Self> {
        #[cfg(unix)]
        let canary = TruncationCanary::new(file)?;
        #[cfg(unix)]
        tensorcell_ir::memory::evict_with(evict);
        // SAFETY: the map is read-only, and its pages stay readable if the file shrinks. If another program writes the
        // file, `check` fails from then on, and every result computed from these bytes is discarded.
        let contents = unsafe { Mmap::map(file)? };
        Ok(Self {
            #[cfg(unix)]
            sigbus_guard: SigbusGuard::new(&contents, libc::PROT_READ),
            #[cfg(unix)]
            canary,
            contents,
            // An open file that has been deleted has no real path, and can still be read.
            path: path.canonicalize().unwrap_or_else(|_| path.into()),
            metadata,
            overwritten: AtomicBool::new(false),
            opened: Instant::now(),
            last_checked_ms: AtomicU64::new(0),
        })
    }

    pub fn bytes(self: &Arc<Self>) -> Bytes {
        Bytes::from_owner(WholeMap(self.clone()))
    }

    /// Wraps `bytes` in an [`EvictOnDrop`], if they are part of this map.
    pub fn evict_on_drop(self: &Arc<Self>, bytes: &[u8]) -> Option<Bytes> {
        let start = bytes.as_ptr().addr().checked_sub(self.contents.as_ptr().addr())?;
        let range = start..start + bytes.len();
        (range.end <= self.contents.len()).then(|| Bytes::from_owner(EvictOnDrop(self.clone(), range)))
    }

    /// Evicts the pages that have been read so far from the process's resident memory.
    pub fn evict_all(self: &Arc<Self>) {
        drop(self.evict_on_drop(&self.contents));
    }

    /// Whether the file was modified in place. Deleting it or renaming another over it does not affect the map. Unless
    /// `thorough`, the metadata is checked at most once per millisecond.
    fn has_changed(&self, thorough: bool) -> bool {
        let now = self.opened.elapsed().as_millis() as u64;
        if thorough || self.last_checked_ms.load(Relaxed) != now {
            self.last_checked_ms.store(now, Relaxed);
            #[cfg(unix)]
            sigbus::install_handler();
            let old = &self.metadata;
            if fs::metadata(&self.path)
                .is_ok_and(|new| identity(&new) == identity(old) && version(&new) != version(old))
            {
                return true;
            }
        }
        #[cfg(unix)]
        return self.canary.is_tripped() || self.sigbus_guard.has_faulted();
        #[cfg(not(unix))]
        false
    }
}

impl Mapped for Map {
    fn check(&self, thorough: bool) -> Result<(), Overwritten> {
        if self.overwritten.load(Relaxed) || self.has_changed(thorough) {
            self.overwritten.store(true, Relaxed);
            return Err(Overwritten(self.path.clone()));
        }
        Ok(())
    }
}

/// Evicts the blocks that hold these bytes, if they are part of a [`Map`].
#[cfg(unix)]
fn evict(bytes: &[u8]) {
    use tensorcell_ir::memory::EVICTION_BLOCK;
    let first = bytes.as_ptr().addr();
    let Some(map) = sigbus::read_only_map_around(first) else { return };
    let start = (first - first % EVICTION_BLOCK).max(map.start);
    let end = (first + bytes.len()).next_multiple_of(EVICTION_BLOCK).min(map.end);
    // SAFETY: the range is within a read-only view of a file, which `bytes` keeps alive. The advice changes no contents.
    unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED) };
}

/// Detects truncation, by a canary value in a copy-on-write map of the file's first page. Linux discards even private
/// copies when a file is truncated to zero, which nearly every writer does first. So this detects a writer that uses
/// another name for the file, or that restores its size and modification time.
#[cfg(unix)]
#[derive(Debug)]
struct TruncationCanary {
    _sigbus_guard: SigbusGuard,
    page: memmap2::MmapRaw,
}

#[cfg(unix)]
impl TruncationCanary {
    const VALUE: u64 = 0x9e37_79b9_7f4a_7c15;

    fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the page is touched only through `word`.
        let page = unsafe { memmap2::MmapOptions::new().len(size_of::<u64>()).map_copy(file)? };
        let canary =
            Self { _sigbus_guard: SigbusGuard::new(&page, libc::PROT_READ | libc::PROT_WRITE), page: page.into() };
        canary.word().store(Self::VALUE, Relaxed);
        Ok(canary)
    }

    fn word(&self) -> &AtomicU64 {
        // SAFETY: the page is aligned and writable, and lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.page.as_mut_ptr().cast()) }
    }

    fn is_tripped(&self) -> bool {
        // Earlier reads of the file must not be reordered after the read of the canary.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        self.word().load(Relaxed) != Self::VALUE
    }
}

struct WholeMap(Arc<Map>);

impl AsRef<[u8]> for WholeMap {
    fn as_ref(&self) -> &[u8] {
        &self.0.contents
    }
}

/// A range of a map whose pages are evicted from resident memory when it is dropped. A later read pages them in again.
struct EvictOnDrop(Arc<Map>, Range<usize>);

impl AsRef<[u8]> for EvictOnDrop {
    fn as_ref(&self) -> &[u8] {
        &self.0.contents[self.1.clone()]
    }
}

#[cfg(unix)]
impl Drop for EvictOnDrop {
    fn drop(&mut self) {
        let Self(map, range) = self;
        // SAFETY: the map is a read-only view of a file, so this advice changes no contents.
        let _ = unsafe {
            map.contents.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len())
        };
    }
}
