//! Writes one array in pieces of any size, and the checksums of its blocks.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::header::BLOCK;
use crate::file::{WriteQueue, check_cancelled};

/// The bytes that are written at once. They stay in the CPU's cache from the checksums to the write.
const CHUNK: usize = 64 * BLOCK;

pub struct ArrayWriter<'a> {
    file: &'a Arc<File>,
    writes: &'a WriteQueue,
    /// The part of the file that is still to be written.
    unwritten: Range<usize>,
    /// Less than a chunk.
    pending: Vec<u8>,
    whole: crc32fast::Hasher,
    /// The checksums of blocks that are not in the file yet, and where they go.
    checksums: Vec<u8>,
    checksums_position: usize,
    on_position: &'a mut dyn FnMut(usize) -> io::Result<()>,
}

impl<'a> ArrayWriter<'a> {
    pub fn new(
        file: &'a Arc<File>,
        writes: &'a WriteQueue,
        bytes: Range<usize>,
        checksums_position: usize,
        on_position: &'a mut dyn FnMut(usize) -> io::Result<()>,
    ) -> Self {
        Self {
            file,
            writes,
            unwritten: bytes,
            pending: Vec::new(),
            whole: crc32fast::Hasher::new(),
            checksums: Vec::new(),
            checksums_position,
            on_position,
        }
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.pending.len() + bytes.len() < CHUNK {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.write_whole_blocks(bytes)
    }

    fn write_whole_blocks(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        let (head, rest) = bytes.split_at(pending.len().next_multiple_of(BLOCK) - pending.len());
        pending.extend_from_slice(head);
        let (blocks, tail) = rest.split_at(rest.len() / BLOCK * BLOCK);
        pending.chunks(CHUNK).chain(blocks.chunks(CHUNK)).try_for_each(|chunk| self.write_chunk(chunk))?;
        pending.clear();
        pending.extend_from_slice(tail);
        self.pending = pending;
        Ok(())
    }

    fn write_chunk(&mut self, chunk: &[u8]) -> io::Result<()> {
        check_cancelled()?;
        self.whole.update(chunk);
        self.checksums.extend(chunk.chunks(BLOCK).flat_map(|block| crc32fast::hash(block).to_le_bytes()));
        self.writes.write_at(self.file, self.unwritten.start, chunk)?;
        self.unwritten.start += chunk.len();
        if self.checksums.len() >= BLOCK {
            self.write_checksums()?;
        }
        (self.on_position)(self.unwritten.start)
    }

    fn write_checksums(&mut self) -> io::Result<()> {
        self.writes.write_at(self.file, self.checksums_position, &self.checksums)?;
        self.checksums_position += self.checksums.len();
        self.checksums.clear();
        Ok(())
    }

    /// Returns the checksum of the whole array.
    pub fn finish(mut self) -> io::Result<u32> {
        let pending = std::mem::take(&mut self.pending);
        self.write_chunk(&pending)?;
        self.write_checksums()?;
        assert_eq!(self.unwritten.start, self.unwritten.end, "an array does not have its declared size");
        Ok(self.whole.finalize())
    }
}
