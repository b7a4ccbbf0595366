//! Writes to files on a second thread. Filling the page cache takes about as long as computing the data.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

/// The most bytes in one write. Larger ones are no faster.
#[cfg(feature = "graphs")]
pub const MAX_BUFFER: usize = 256 << 10;
/// The bytes that are written before the thread is started, which a small file does not repay.
const DIRECT_BYTES: usize = 4 << 20;

type Job = (Arc<File>, usize, Vec<u8>);

/// The error of one write may be returned by a later call.
pub struct WriteQueue {
    /// The most writes that may be unfinished.
    depth: usize,
    unfinished: Cell<usize>,
    total_bytes: Cell<usize>,
    /// It holds `None` if no thread could be started.
    worker: OnceCell<Option<Worker>>,
}

struct Worker {
    jobs: Sender<Job>,
    /// Each job's buffer, for reuse, or its error.
    results: Receiver<io::Result<Vec<u8>>>,
    thread: JoinHandle<()>,
}

impl WriteQueue {
    /// Its buffers take about `memory` bytes.
    #[cfg(feature = "graphs")]
    pub fn new(memory: usize) -> Self {
        Self::with_depth((memory / MAX_BUFFER).clamp(2, 64))
    }

    /// At most so many writes are unfinished at a time.
    pub fn with_depth(depth: usize) -> Self {
        Self { depth, unfinished: Cell::new(0), total_bytes: Cell::new(0), worker: OnceCell::new() }
    }

    /// Writes `bytes` at a position, which may be past the end of the file.
    #[cfg(feature = "graphs")]
    pub fn write_at(&self, file: &Arc<File>, position: usize, bytes: &[u8]) -> io::Result<()> {
        let Some(worker) = self.worker_for(bytes.len()) else { return write_now(file, position, bytes) };
        for (position, chunk) in (position..).step_by(MAX_BUFFER).zip(bytes.chunks(MAX_BUFFER)) {
            let mut buffer = self.free_buffer(worker)?;
            buffer.reserve_exact(chunk.len());
            buffer.extend_from_slice(chunk);
            self.send(worker, (file.clone(), position, buffer))?;
        }
        Ok(())
    }

    /// Writes a whole buffer at a position without copying it, and returns an empty one to fill next.
    pub fn write_buffer(&self, file: &Arc<File>, position: usize, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
        let Some(worker) = self.worker_for(buffer.len()) else {
            write_now(file, position, &buffer)?;
            buffer.clear();
            return Ok(buffer);
        };
        self.send(worker, (file.clone(), position, buffer))?;
        self.free_buffer(worker)
    }

    /// Counts the bytes of a write, and returns the worker if that should do it.
    fn worker_for(&self, len: usize) -> Option<&Worker> {
        self.total_bytes.update(|before| before.saturating_add(len));
        (self.total_bytes.get() > DIRECT_BYTES).then(|| self.worker.get_or_init(Worker::start))?.as_ref()
    }

    fn send(&self, worker: &Worker, job: Job) -> io::Result<()> {
        worker.jobs.send(job).map_err(|_| stopped())?;
        self.unfinished.update(|before| before + 1);
        Ok(())
    }

    /// An empty buffer, once another write may begin.
    fn free_buffer(&self, worker: &Worker) -> io::Result<Vec<u8>> {
        let mut buffer = if self.unfinished.get() == self.depth { self.next_result(worker)? } else { Vec::new() };
        buffer.clear();
        Ok(buffer)
    }

    /// Returns once all writes so far are in their files.
    pub fn wait(&self) -> io::Result<()> {
        let Some(Some(worker)) = self.worker.get() else { return Ok(()) };
        (0..self.unfinished.get()).try_for_each(|_| self.next_result(worker).map(drop))
    }

    fn next_result(&self, worker: &Worker) -> io::Result<Vec<u8>> {
        self.unfinished.update(|before| before - 1);
        worker.results.recv().map_err(|_| stopped())?
    }
}

impl Drop for WriteQueue {
    /// Waits for the thread, so that it holds no file open afterwards.
    fn drop(&mut self) {
        if let Some(Some(Worker { jobs, results, thread })) = self.worker.take() {
            drop((jobs, results));
            let _ = thread.join();
        }
    }
}

impl Worker {
    fn start() -> Option<Self> {
        let (jobs, queued) = mpsc::channel::<Job>();
        let (finished, results) = mpsc::channel();
        let work = move || {
            for (file, position, bytes) in queued {
                let result = write_now(&file, position, &bytes).map(|()| bytes);
                drop(file);
                if finished.send(result).is_err() {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("tensorcell-write".into()).stack_size(256 << 10).spawn(work).ok()?;
        Some(Self { jobs, results, thread })
    }
}

fn write_now(mut file: &File, position: usize, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(position as u64))?;
    file.write_all(bytes)
}

fn stopped() -> io::Error {
    io::Error::other("the thread that writes the file has stopped")
}
