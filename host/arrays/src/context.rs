//! The arrays that a plugin holds during one task, by handle.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use foldhash::HashMap;
use tensorcell_sandbox::{ErrorKind, Meter};

use crate::functions::Generator;
use crate::{Array, Result};

/// The arrays of one pass, one batch, or one call of an operator.
#[derive(Default)]
pub struct Arrays {
    by_handle: HashMap<u64, Array>,
    /// The bytes that were dropped, and that the meter still counts.
    pub(crate) freed: Option<Arc<AtomicUsize>>,
    pub(crate) generator: Generator,
    /// Whether operators such as a matmul are deferred too.
    pub(crate) defers_operators: bool,
}

impl Arrays {
    /// Random numbers follow `seed`.
    pub fn new(seed: u64) -> Self {
        Self { generator: Generator::new(seed), ..Self::default() }
    }

    /// For a plugin whose results the host may [keep](Context::keep).
    pub fn for_weights() -> Self {
        Self { defers_operators: true, ..Self::new(0) }
    }

    /// Pairs them with the meter that their work and memory are charged to.
    pub fn with<'a>(&'a mut self, meter: &'a mut Meter) -> Context<'a> {
        Context { arrays: self, meter }
    }
}

/// [`Arrays`] during one call from the plugin.
pub struct Context<'a> {
    pub(crate) arrays: &'a mut Arrays,
    /// Counts fuel and memory.
    pub meter: &'a mut Meter,
}

/// The memory that a handle takes.
fn handle_bytes(array: &Array) -> usize {
    384 + size_of_val(array.shape())
}

impl Context<'_> {
    /// Gives the plugin a new handle.
    pub fn insert(&mut self, array: Array) -> Result<u64> {
        self.release_freed();
        self.meter.allocate(handle_bytes(&array))?;
        let handle = self.meter.new_handle();
        self.arrays.by_handle.insert(handle, array);
        Ok(handle)
    }

    /// The array that a handle stands for.
    pub fn get(&self, handle: u64) -> Result<Array> {
        let reason = match handle {
            0 => "an array is missing",
            _ => "the array was dropped, or is from an earlier call",
        };
        Ok(self.arrays.by_handle.get(&handle).cloned().ok_or_else(|| ErrorKind::misuse(reason))?)
    }

    /// Like [`get`](Self::get), where 0 is no array.
    pub fn optional(&self, handle: u64) -> Result<Option<Array>> {
        (handle != 0).then(|| self.get(handle)).transpose()
    }

    pub(crate) fn remove(&mut self, handle: u64) {
        if let Some(array) = self.arrays.by_handle.remove(&handle) {
            self.meter.release(handle_bytes(&array));
        }
    }

    /// Drops the numbers from `from-integer` and `from-real` among these handles.
    pub(crate) fn remove_weak(&mut self, handles: &[u64]) {
        for handle in handles {
            if self.arrays.by_handle.get(handle).is_some_and(|array| array.is_weak) {
                self.remove(*handle);
            }
        }
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        self.release_freed();
    }
}
