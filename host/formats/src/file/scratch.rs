//! Storage for intermediate arrays: in memory, or under a memory limit in temporary files.
//!
//! The files have no name, so they disappear however the process ends. They are read through memory maps, whose pages
//! belong to the page cache and are released as the work advances.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use memmap2::MmapMut;
use tensorcell_ir::memory::{self, OutOfMemory};
use tensorcell_ir::{Backing, Mapped};

use super::{MAX_BUFFER, Map, WriteQueue, check_cancelled};

/// Hands out [`Spool`]s, [`Table`]s and [`ScatterFile`]s, and keeps track of mapped files.
pub struct Scratch {
    /// `None` if everything stays in memory.
    folder: Option<PathBuf>,
    limit: usize,
    /// The size of the live tables that are in memory.
    table_bytes: Cell<usize>,
    maps: RefCell<Vec<Arc<Map>>>,
    bytes_since_eviction: Cell<usize>,
    writes: WriteQueue,
}

impl Scratch {
    pub fn in_memory() -> Self {
        Self { folder: None, ..Self::on_disk(Path::new(""), usize::MAX) }
    }

    pub fn on_disk(folder: &Path, limit: usize) -> Self {
        Self {
            folder: Some(folder.into()),
            limit,
            table_bytes: Cell::new(0),
            maps: RefCell::default(),
            bytes_since_eviction: Cell::new(0),
            writes: WriteQueue::new(limit / 32),
        }
    }

    /// The memory limit in bytes.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Like [`super::map`]. A pipe cannot be mapped, and is copied to a spool.
    pub fn map(&self, path: &Path) -> io::Result<(Bytes, Backing)> {
        if self.folder.is_some() && path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Ok((self.spool_from(&mut super::open(path)?.0)?, Backing::default()));
        }
        let (bytes, map) = super::map(path)?;
        self.maps.borrow_mut().extend(map.clone());
        Ok((bytes, Backing::from_iter(map)))
    }

    /// The mapped files that are still in use.
    pub fn backing(&self) -> io::Result<Backing> {
        self.close_unused_maps()?;
        Ok(Backing::from_iter(self.maps.borrow().iter().cloned()))
    }

    /// Reports that about so many mapped bytes were read. It fails if the work has been cancelled.
    pub fn advance(&self, bytes: usize) -> io::Result<()> {
        self.bytes_since_eviction.update(|before| before.saturating_add(bytes));
        if self.bytes_since_eviction.get() > (self.limit / 8).max(1 << 20) {
            self.bytes_since_eviction.set(0);
            self.close_unused_maps()?;
            self.maps.borrow().iter().for_each(Map::evict_all);
        }
        check_cancelled()
    }

    /// Frees the disk space of temporary files that nothing reads any more, and fails if a read of one had failed.
    pub fn close_unused_maps(&self) -> io::Result<()> {
        let mut maps = self.maps.borrow_mut();
        maps.extract_if(.., |map| Arc::strong_count(map) == 1)
            .try_for_each(|map| map.check(true))
            .map_err(io::Error::other)
    }

    /// An empty temporary file.
    pub fn file(&self) -> io::Result<Arc<File>> {
        self.close_unused_maps()?;
        tempfile::tempfile_in(self.folder()).map(Arc::new).map_err(|error| self.explain(error))
    }

    /// The contents of a temporary [`file`](Self::file).
    pub fn contents(&self, file: &File) -> io::Result<Bytes> {
        self.wait_for_writes()?;
        let map = Arc::new(Map::new(self.folder(), file, file.metadata()?)?);
        self.maps.borrow_mut().push(map.clone());
        Ok(map.bytes())
    }

    fn write_at(&self, file: &Arc<File>, position: usize, bytes: &[u8]) -> io::Result<()> {
        self.writes.write_at(file, position, bytes).map_err(|error| self.explain(error))
    }

    fn wait_for_writes(&self) -> io::Result<()> {
        self.writes.wait().map_err(|error| self.explain(error))
    }

    fn folder(&self) -> &Path {
        self.folder.as_deref().expect("files are used only under a memory limit")
    }

    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write a temporary file in {}: {error}", self.folder().display()))
    }

    pub fn spool(&self) -> Spool<'_> {
        let capacity = if self.folder.is_some() { MAX_BUFFER.min(self.limit / 16) } else { usize::MAX };
        Spool { scratch: self, capacity, buffer: Vec::new(), file: None, file_len: 0 }
    }

    /// All that `reader` yields.
    pub fn spool_from(&self, reader: &mut dyn Read) -> io::Result<Bytes> {
        let mut spool = self.spool();
        let mut chunk = Vec::new();
        while reader.take(MAX_BUFFER as u64).read_to_end(&mut chunk)? > 0 {
            spool.append(&chunk)?;
            self.advance(chunk.len())?;
            chunk.clear();
        }
        spool.finish()
    }

    /// A table of `len` zeros. Tables may take three quarters of the limit together, and further ones are in files.
    pub fn table<T: Pod>(&self, len: usize) -> io::Result<Table<'_, T>> {
        let size = len * size_of::<T>();
        let is_small = size <= 4096;
        if is_small || self.table_bytes.get() + size <= self.limit / 4 * 3 {
            let map = MmapMut::map_anon(size).unwrap_or_else(|_| OutOfMemory(size).raise());
            // Random reads of a large table mostly wait for the TLB.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            self.table_bytes.update(|before| before + size);
            return Ok(Table { scratch: self, map, memory: size, element: PhantomData });
        }
        // Writing the zeros allocates their blocks. A store to a hole would raise SIGBUS if the disk is full.
        let file = self.file()?;
        let zeros = vec![0; size.min(MAX_BUFFER)];
        for start in (0..size).step_by(MAX_BUFFER) {
            check_cancelled()?;
            self.write_at(&file, start, &zeros[..zeros.len().min(size - start)])?;
        }
        self.wait_for_writes()?;
        // SAFETY: the file has no name and no other handle, so only this map changes it.
        let map = unsafe { MmapMut::map_mut(&*file)? };
        Ok(Table { scratch: self, map, memory: 0, element: PhantomData })
    }

    pub fn scatter_file(&self, len: usize) -> io::Result<ScatterFile<'_>> {
        let file = self.file()?;
        // Scattered writes would fragment the file. A file system that cannot reserve space is only slower.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fallocate(&*file, rustix::fs::FallocateFlags::empty(), 0, len as u64);
        let _ = len;
        Ok(ScatterFile { scratch: self, file })
    }
}

/// Bytes that are appended, and then read.
pub struct Spool<'a> {
    scratch: &'a Scratch,
    /// Once `buffer` would grow beyond this, it moves to the file.
    capacity: usize,
    buffer: Vec<u8>,
    file: Option<Arc<File>>,
    file_len: usize,
}

impl Spool<'_> {
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.buffer.len() + bytes.len() > self.capacity {
            return self.write(bytes);
        }
        memory::append(&mut self.buffer, bytes);
        Ok(())
    }

    /// Moves the buffer, and `bytes` after it, to the file.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(self.scratch.file()?),
        };
        for part in [&self.buffer, bytes] {
            self.scratch.write_at(file, self.file_len, part)?;
            self.file_len += part.len();
        }
        self.buffer.clear();
        Ok(())
    }

    /// The bytes so far, if they are in a file.
    fn mapped(&mut self) -> io::Result<Option<Bytes>> {
        if self.file.is_some() {
            self.write(&[])?;
        }
        self.file.as_ref().map(|file| self.scratch.contents(file)).transpose()
    }

    /// Shows `read` the bytes so far.
    pub fn inspect<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
        Ok(read(self.mapped()?.as_deref().unwrap_or(&self.buffer)))
    }

    pub fn finish(mut self) -> io::Result<Bytes> {
        Ok(self.mapped()?.unwrap_or_else(|| self.buffer.into()))
    }
}

/// An array for random access.
pub struct Table<'a, T> {
    scratch: &'a Scratch,
    map: MmapMut,
    /// The bytes that count against the limit: none if it is in a file.
    memory: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Deref for Table<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for Table<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}

impl<T> Drop for Table<'_, T> {
    fn drop(&mut self) {
        self.scratch.table_bytes.update(|before| before - self.memory);
    }
}

/// A file that is written in any order, and then read.
pub struct ScatterFile<'a> {
    scratch: &'a Scratch,
    file: Arc<File>,
}

impl ScatterFile<'_> {
    pub fn write_at(&self, position: usize, bytes: &[u8]) -> io::Result<()> {
        self.scratch.write_at(&self.file, position, bytes)
    }

    pub fn finish(self) -> io::Result<Bytes> {
        self.scratch.contents(&self.file)
    }
}
