//! The memory that is reused between runs, and its release once they no longer need it.

use std::sync::Mutex;

use bytes::BytesMut;
use tensorcell_ops::{Result, SpareScratch, Value, allocate, trim_heap};

use crate::Pool;
use crate::buffers::BufferCache;
use crate::cached_program::lock;
use crate::shrink_policy::ShrinkPolicy;

/// An idle workspace, left over from a burst of concurrent runs, is dropped after this many runs.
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
    /// Makes the arena at least this large. It may contain stale data.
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
    pub buffers: BufferCache,
    /// The size of the current run's inputs, as an estimate of the scratch space that kernels need for them.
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
struct PooledWorkspace {
    workspace: Workspace,
    /// The scratch space of the thread that calls the session.
    scratch: SpareScratch,
    last_run: u64,
}

#[derive(Default)]
struct State {
    /// The most recently used one last.
    idle: Vec<PooledWorkspace>,
    runs: u64,
    shrink_policy: ShrinkPolicy,
}

/// A session's workspaces: one for each run that is going on at the same time.
#[derive(Default)]
pub(crate) struct Workspaces(Mutex<State>);

impl Workspaces {
    /// Calls `run` with a workspace that no other run is using. `pool` has the threads that work for the run.
    pub fn with<T>(&self, pool: &Pool, run: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut own = lock(&self.0).idle.pop().unwrap_or_default();
        let result = own.scratch.install(|| run(&mut own.workspace));
        let needed = own.workspace.end_run();

        let mut state = lock(&self.0);
        state.runs += 1;
        own.last_run = state.runs;
        let releases = state.shrink_policy.should_release_after(needed);
        if releases {
            // The buffer cache is kept, because it holds only the results of the last two runs.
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
