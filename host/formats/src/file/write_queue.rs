//! Writes to files on a second thread. Filling the page cache takes about as long as computing the data.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

/// The most bytes in one write. Larger ones are no faster.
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
    pub fn new(memory: usize) -> Self {
        let depth = (memory / MAX_BUFFER).clamp(2, 64);
        Self { depth, unfinished: Cell::new(0), total_bytes: Cell::new(0), worker: OnceCell::new() }
    }

    /// Writes `bytes` at a position, which may be past the end of the file.
    pub fn write_at(&self, file: &Arc<File>, position: usize, bytes: &[u8]) -> io::Result<()> {
        self.total_bytes.update(|before| before.saturating_add(bytes.len()));
        let worker = (self.total_bytes.get() > DIRECT_BYTES).then(|| self.worker.get_or_init(Worker::start));
        let Some(Some(worker)) = worker else { return write_now(file, position, bytes) };
        for (position, chunk) in (position..).step_by(MAX_BUFFER).zip(bytes.chunks(MAX_BUFFER)) {
            let mut buffer = if self.unfinished.get() == self.depth { self.next_result(worker)? } else { Vec::new() };
            buffer.clear();
            buffer.reserve_exact(chunk.len());
            buffer.extend_from_slice(chunk);
            worker.jobs.send((file.clone(), position, buffer)).map_err(|_| stopped())?;
            self.unfinished.update(|before| before + 1);
        }
        Ok(())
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
