//! Writes a large file from start to end, while the caller computes or reads what comes next.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use super::staged::check_cancelled;
use super::write_queue::WriteQueue;

/// Each write has this size and starts at a multiple of it. That lets the system fill the page cache in large units,
/// which takes two thirds of the time of unaligned writes, and half of that of `copy_file_range`.
const BUFFER_BYTES: usize = 1 << 20;
/// Enough for either thread to go on while the other one is briefly held up.
const BUFFERS: usize = 6;

/// Nothing is certain to be in the file until it is [flushed](Write::flush).
pub struct SequentialWriter {
    file: Arc<File>,
    queue: WriteQueue,
    /// Where `buffer` goes in the file.
    position: usize,
    buffer: Vec<u8>,
}

impl SequentialWriter {
    /// For an empty file.
    pub fn new(file: &File) -> io::Result<Self> {
        let queue = WriteQueue::with_depth(BUFFERS);
        Ok(Self { file: Arc::new(file.try_clone()?), queue, position: 0, buffer: Vec::new() })
    }

    fn submit(&mut self) -> io::Result<()> {
        check_cancelled()?;
        let position = self.position;
        self.position += self.buffer.len();
        self.buffer = self.queue.write_buffer(&self.file, position, std::mem::take(&mut self.buffer))?;
        Ok(())
    }
}

impl Write for SequentialWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == BUFFER_BYTES {
            self.submit()?;
        }
        let part = &bytes[..bytes.len().min(BUFFER_BYTES - self.buffer.len())];
        self.buffer.reserve_exact(BUFFER_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(part);
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.submit()?;
        self.queue.wait()
    }
}
