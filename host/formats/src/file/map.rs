//! A mapped file that can tell whether it has been overwritten. It keeps no descriptor, since a model may have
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
use super::faults::{self, Cover};
use super::{identity, version};

#[derive(Debug)]
pub(crate) struct Map {
    // These go before the map that they guard.
    #[cfg(unix)]
    cover: Cover,
    #[cfg(unix)]
    seal: Seal,
    contents: Mmap,
    path: PathBuf,
    metadata: Metadata,
    overwritten: AtomicBool,
    opened: Instant,
    /// In which millisecond since then the system was last asked about the file.
    asked: AtomicU64,
}

impl Map {
    pub fn new(path: &Path, file: &File, metadata: Metadata) -> io::Result<Self> {
        #[cfg(unix)]
        let seal = Seal::new(file)?;
        // SAFETY: the map is read-only, and its pages stay readable if the file shrinks. If another program writes
        // the file, `check` fails from then on, and all that was made of these bytes is discarded.
        let contents = unsafe { Mmap::map(file)? };
        Ok(Self {
            #[cfg(unix)]
            cover: Cover::new(&contents, libc::PROT_READ),
            #[cfg(unix)]
            seal,
            contents,
            // An open file that has been deleted has no real path, and can still be read.
            path: path.canonicalize().unwrap_or_else(|_| path.into()),
            metadata,
            overwritten: AtomicBool::new(false),
            opened: Instant::now(),
            asked: AtomicU64::new(0),
        })
    }

    pub fn bytes(self: &Arc<Self>) -> Bytes {
        Bytes::from_owner(Whole(self.clone()))
    }

    /// The same bytes as a [`Lease`], if they lie in this map.
    pub fn lease(self: &Arc<Self>, bytes: &[u8]) -> Option<Bytes> {
        let start = bytes.as_ptr().addr().checked_sub(self.contents.as_ptr().addr())?;
        let range = start..start + bytes.len();
        (range.end <= self.contents.len()).then(|| Bytes::from_owner(Lease(self.clone(), range)))
    }

    /// Lets go of the pages that have been read so far.
    pub fn release(self: &Arc<Self>) {
        self.lease(&self.contents);
    }

    /// A file that was renamed over or deleted lives on in the map.
    fn has_changed(&self, thorough: bool) -> bool {
        let now = self.opened.elapsed().as_millis() as u64;
        if thorough || self.asked.load(Relaxed) != now {
            self.asked.store(now, Relaxed);
            #[cfg(unix)]
            faults::take_signal();
            let old = &self.metadata;
            if fs::metadata(&self.path)
                .is_ok_and(|new| identity(&new) == identity(old) && version(&new) != version(old))
            {
                return true;
            }
        }
        #[cfg(unix)]
        return self.seal.is_broken() || self.cover.has_faulted();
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

/// A mark in a private copy of the file's first page. Linux drops even such copies when a file is emptied, as nearly
/// every writer does first. So this notices a writer under any name, whatever size and time it leaves behind.
#[cfg(unix)]
#[derive(Debug)]
struct Seal {
    _cover: Cover,
    page: memmap2::MmapRaw,
}

#[cfg(unix)]
impl Seal {
    const MARK: u64 = 0x9e37_79b9_7f4a_7c15;

    fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the page is touched only through `word`.
        let page = unsafe { memmap2::MmapOptions::new().len(size_of::<u64>()).map_copy(file)? };
        let seal = Self { _cover: Cover::new(&page, libc::PROT_READ | libc::PROT_WRITE), page: page.into() };
        seal.word().store(Self::MARK, Relaxed);
        Ok(seal)
    }

    fn word(&self) -> &AtomicU64 {
        // SAFETY: the page is aligned and writable, and lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.page.as_mut_ptr().cast()) }
    }

    fn is_broken(&self) -> bool {
        // What has been read from the file must not be read after the mark.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        self.word().load(Relaxed) != Self::MARK
    }
}

struct Whole(Arc<Map>);

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.0.contents
    }
}

/// A part of a map, whose pages leave the process's memory when it is dropped. Reading them again brings them back.
struct Lease(Arc<Map>, Range<usize>);

impl AsRef<[u8]> for Lease {
    fn as_ref(&self) -> &[u8] {
        &self.0.contents[self.1.clone()]
    }
}

#[cfg(unix)]
impl Drop for Lease {
    fn drop(&mut self) {
        let Self(map, range) = self;
        // SAFETY: the map is a read-only view of a file, so this advice changes no contents.
        let _ = unsafe {
            map.contents.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len())
        };
    }
}
