//! The memory that runs use again, and giving it back once they no longer need it.

use std::sync::Mutex;

use bytes::BytesMut;
use tensorcell_ops::{Result, SpareScratch, Value, allocate, trim_heap};

use crate::Pool;
use crate::buffers::Buffers;
use crate::retention::Retention;
use crate::routine::lock;

/// A workspace that a burst of concurrent runs has left behind is dropped after this many runs without it.
const IDLE_RUNS: u64 = 64;

/// The values of one graph while it runs.
#[derive(Default)]
pub(crate) struct Frame {
    pub values: Vec<Option<Value>>,
    pub arena: BytesMut,
    /// The most that the current run has needed of the arena.
    needed: usize,
}

impl Frame {
    /// Makes the arena at least this large. It may hold leftovers.
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.arena.len() < bytes {
            self.arena = BytesMut::new();
            self.arena = allocate(bytes)?;
        }
        self.needed = self.needed.max(bytes);
        Ok(())
    }
}

/// The memory of one run, that of its subgraphs included.
#[derive(Default)]
pub(crate) struct Workspace {
    /// Taken and returned in stack order, so each depth of nesting keeps one.
    pub frames: Vec<Frame>,
    pub buffers: Buffers,
    /// The size of the current run's inputs, which stands for the scratch space that kernels take to read them.
    pub input_bytes: usize,
}

impl Workspace {
    /// Returns about how many bytes the run has needed.
    fn end_run(&mut self) -> usize {
        let arenas: usize = self.frames.iter_mut().map(|frame| std::mem::take(&mut frame.needed)).sum();
        arenas + self.buffers.end_run() + std::mem::take(&mut self.input_bytes)
    }
}

#[derive(Default)]
struct Idle {
    workspace: Workspace,
    /// That of the thread which calls the session.
    scratch: SpareScratch,
    last_run: u64,
}

#[derive(Default)]
struct State {
    /// The most recently used one last.
    idle: Vec<Idle>,
    runs: u64,
    retention: Retention,
}

/// A session's workspaces: one for each run that is going on at the same time.
#[derive(Default)]
pub(crate) struct Workspaces(Mutex<State>);

impl Workspaces {
    /// Gives one run a workspace that no other has. `pool` has the threads that work for the run.
    pub fn with<T>(&self, pool: &Pool, run: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut own = lock(&self.0).idle.pop().unwrap_or_default();
        let result = own.scratch.lend(|| run(&mut own.workspace));
        let needed = own.workspace.end_run();

        let mut state = lock(&self.0);
        state.runs += 1;
        own.last_run = state.runs;
        let releases = state.retention.releases_after(needed);
        if releases {
            // The buffers stay, since they hold the results of the last two runs alone.
            own.workspace.frames.clear();
            own.scratch = SpareScratch::default();
        }
        let stale = state.idle.iter().take_while(|idle| releases || idle.last_run + IDLE_RUNS < own.last_run).count();
        if stale > 0 {
            state.idle.drain(..stale);
        }
        state.idle.push(own);
        drop(state);

        if releases {
            pool.stop_workers();
            trim_heap();
        }
        result
    }
}
