//! A memory image that instances map privately, so that Linux can say which pages each has written.
//!
//! A written page is copied back and stays private, because a fault costs ten times what a copy does, and the next
//! call will probably write the same page.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use memmap2::Mmap;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::param::page_size;
use tensorcell_base::fork::PerProcess;

use super::snapshot::{BLOCK, copy_differing};

// Bits of an entry in /proc/self/pagemap.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const FILE_PAGE: u64 = 1 << 61;

/// Private pages are given up once they exceed those that a call wrote by this factor, and by [`SPARE_BYTES`].
const SPARE_FACTOR: usize = 8;
const SPARE_BYTES: usize = 1 << 20;

/// A forked child must not read its parent's.
static PAGEMAP: PerProcess<OnceLock<Option<File>>> = PerProcess::new();

pub struct SharedImage {
    file: File,
    bytes: Mmap,
}

impl SharedImage {
    pub fn new(memory: &[u8]) -> io::Result<Self> {
        let file = File::from(memfd_create("tensorcell-snapshot", MemfdFlags::CLOEXEC)?);
        file.set_len(memory.len() as u64)?;
        // Zeros stay holes, which take no memory.
        for (index, chunk) in memory.chunks(16 * BLOCK).enumerate() {
            if chunk.chunks(BLOCK).any(|block| block != [0; BLOCK]) {
                file.write_all_at(chunk, (index * 16 * BLOCK) as u64)?;
            }
        }
        // SAFETY: the file has no name, and we never write it again.
        let bytes = unsafe { Mmap::map(&file) }?;
        Ok(Self { file, bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Replaces the pages of `memory`, which must be part of a mapping of its own. After an error it must not be used.
    pub fn map_over(&self, memory: &mut [u8]) -> io::Result<()> {
        assert!(memory.len() == self.bytes.len() && memory.len().is_multiple_of(page_size()));
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: we have these whole pages exclusively, and they stay private, readable and writable. The call fails
        // if they are not aligned.
        unsafe {
            mmap(memory.as_mut_ptr().cast(), memory.len(), access, MapFlags::PRIVATE | MapFlags::FIXED, &self.file, 0)
        }?;
        Ok(())
    }

    /// Undoes all writes to a memory that was given to [`map_over`](Self::map_over).
    pub fn restore(&self, memory: &mut [u8]) -> io::Result<()> {
        let Some(pages) = private_pages(memory) else { return self.map_over(memory) };
        let size = page_size();
        let mut written = 0;
        for &page in &pages {
            written += copy_differing(&mut memory[page * size..][..size], &self.bytes[page * size..][..size]);
        }
        if pages.len() * size > SPARE_FACTOR * written + SPARE_BYTES { self.map_over(memory) } else { Ok(()) }
    }
}

/// The indexes of the pages that are no longer the file's, or `None` if the system does not say.
fn private_pages(memory: &mut [u8]) -> Option<Vec<usize>> {
    let pagemap = PAGEMAP.get().get_or_init(|| File::open("/proc/self/pagemap").ok()).as_ref()?;
    // An emulation of Linux may report nothing at all. Writing the first page shows whether this one can be believed.
    let first = memory.first_mut()?;
    // SAFETY: the pointer comes from a reference.
    unsafe { std::ptr::write_volatile(first, *first) };
    let mut entries = vec![[0; size_of::<u64>()]; memory.len() / page_size()];
    let offset = memory.as_ptr().addr() / page_size() * size_of::<u64>();
    pagemap.read_exact_at(entries.as_flattened_mut(), offset as u64).ok()?;
    let is_private = |entry: u64| entry & SWAPPED != 0 || entry & (PRESENT | FILE_PAGE) == PRESENT;
    let pages = Vec::from_iter((0..entries.len()).filter(|&page| is_private(u64::from_ne_bytes(entries[page]))));
    (pages.first() == Some(&0)).then_some(pages)
}
