//! An unnamed temporary file of tensors. It disappears with the last of them, or however the process ends.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tensorcell_ir::{Bytes, DType, Effort, Overwritten, Reader, Source, Tensor};

use super::computation::buffer;

/// Each tensor starts at a multiple of this, since aligned writes fill the page cache faster.
const ALIGNMENT: u64 = 64 << 10;

pub(super) struct SpillFile {
    shared: Arc<Shared>,
    /// Where the tensor that is being written starts, and how far it has come.
    start: u64,
    end: u64,
    /// Whether a part of that tensor could not be written.
    has_failed: bool,
}

struct Shared {
    file: File,
    folder: PathBuf,
}

impl SpillFile {
    pub fn new() -> io::Result<Self> {
        let in_folder = |folder: PathBuf| Ok(Shared { file: tempfile::tempfile_in(&folder)?, folder });
        // `/tmp` is often in memory.
        let on_disk = (cfg!(unix) && std::env::var_os("TMPDIR").is_none()).then(|| in_folder("/var/tmp".into()));
        let shared: io::Result<_> = on_disk.filter(Result::is_ok).unwrap_or_else(|| in_folder(std::env::temp_dir()));
        Ok(Self { shared: Arc::new(shared?), start: 0, end: 0, has_failed: false })
    }

    /// Starts a tensor.
    pub fn begin(&mut self) {
        self.start = self.end.next_multiple_of(ALIGNMENT);
        self.end = self.start;
        self.has_failed = false;
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.has_failed = self.has_failed || write_at(&self.shared.file, bytes, self.end).is_err();
        self.end += bytes.len() as u64;
    }

    /// The tensor whose bytes were appended since it was begun, if all could be written.
    pub fn finish(&mut self, dtype: DType, shape: &[usize]) -> Option<Tensor> {
        if self.has_failed {
            // The disk is probably full, and the save may need the room.
            let _ = self.shared.file.set_len(self.start);
            self.end = self.start;
            return None;
        }
        let len = (self.end - self.start) as usize;
        let source = Spilled { shared: self.shared.clone(), start: self.start, len };
        let effort = Effort { work: len as u64 / 8, sources: 1, ..Effort::default() };
        Some(Tensor::deferred(dtype, shape, Arc::new(source), effort).expect("it has been in memory"))
    }
}

struct Spilled {
    shared: Arc<Shared>,
    start: u64,
    len: usize,
}

impl Source for Spilled {
    fn open(self: Arc<Self>) -> Reader {
        Box::new(move |offset, out| {
            if read_at(&self.shared.file, out, self.start + offset as u64).is_err() {
                Overwritten(self.shared.folder.join("(a temporary file)")).raise();
            }
        })
    }

    fn load(self: Arc<Self>) -> Bytes {
        let mut bytes = buffer(self.len);
        self.open()(0, &mut bytes);
        bytes.freeze()
    }
}

// Threads and forked processes share the file, so nothing may rely on its position.
#[cfg(unix)]
fn read_at(file: &File, out: &mut [u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, position)
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, position)
}

#[cfg(windows)]
fn read_at(file: &File, out: &mut [u8], position: u64) -> io::Result<()> {
    in_full(out.len(), |done| std::os::windows::fs::FileExt::seek_read(file, &mut out[done..], position + done as u64))
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    in_full(bytes.len(), |done| std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], position + done as u64))
}

/// Repeats a transfer, which is told how many bytes are done, until all are.
#[cfg(windows)]
fn in_full(len: usize, mut transfer: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match transfer(done)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
