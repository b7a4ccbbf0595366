//! Where the tensors go that the host keeps for a plugin, and how they count against its limits.

use tensorcell_base::cancel::{interruptible, limited};
use tensorcell_ir::{DType, Tensor};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use super::computation::{MAX_SOURCES, memory_to_load};
use super::freeze::freeze;
use super::spill::SpillFile;
use crate::expression::CHUNK;
use crate::{Array, Context, Result};

/// Large tensors stay in memory up to this total, so that a small job needs no file.
const MEMORY_BYTES: usize = 8 << 20;
/// A deferred tensor may keep this much in memory in any case.
const ALWAYS_HELD_BYTES: usize = 4 << 10;
/// The bookkeeping of one source, with its kernel.
pub(crate) const SOURCE_BYTES: usize = 1 << 10;

/// What one call has kept so far.
pub struct Store {
    /// The bytes of large tensors that may still stay in memory.
    memory_left: usize,
    /// The bytes outside memory that do not yet count against the memory limit.
    uncounted_left: usize,
    file: Option<SpillFile>,
}

impl Store {
    /// Tensors that are not in memory count against the memory limit once they take more than `uncounted` bytes. That
    /// bounds what a plugin can put on the disk.
    pub fn new(uncounted: usize) -> Self {
        Self { memory_left: MEMORY_BYTES, uncounted_left: uncounted, file: None }
    }

    /// For tensors that are about to be loaded anyway, this writes none to a file.
    pub fn without_file(self) -> Self {
        Self { memory_left: usize::MAX, ..self }
    }

    /// Counts bytes that take no memory now, but will take room once they are written out.
    pub fn count(&mut self, meter: &mut Meter, bytes: usize) -> HostResult<()> {
        let uncounted = bytes.min(self.uncounted_left);
        self.uncounted_left -= uncounted;
        meter.allocate(bytes - uncounted)
    }

    /// Charges for one reading of a deferred tensor after the call, less the `paid` units.
    pub fn charge_deferred(meter: &mut Meter, tensor: &Tensor, paid: u64) -> HostResult<()> {
        meter.allocate(tensor.effort().sources * SOURCE_BYTES)?;
        meter.charge_ahead(tensor.effort().work.saturating_sub(paid))
    }

    /// Whether this many more bytes may stay in memory. If so, they are noted.
    fn admits(&mut self, meter: &Meter, bytes: usize) -> bool {
        let fits = bytes <= self.memory_left && bytes as u64 <= meter.memory_left() / 4;
        self.memory_left -= if fits { bytes } else { 0 };
        fits
    }

    /// Keeps a tensor that was computed in memory, and returns it or its copy in the file.
    pub fn keep(&mut self, meter: &mut Meter, tensor: Tensor) -> HostResult<Tensor> {
        let bytes = tensor.byte_size();
        if bytes >= Tensor::LARGE_BYTES && tensor.dtype() != DType::String && !self.admits(meter, bytes) {
            meter.charge(bytes as u64 / 4)?;
            self.count(meter, bytes)?;
            if let Some(mut file) = self.begin_spill()
                && file.append(tensor.bytes()).is_ok()
            {
                return Ok(self.file.insert(file).finish(tensor.dtype(), tensor.shape()));
            }
        }
        meter.allocate(bytes).map(|()| tensor)
    }

    /// Takes the file. Where none can be made or written, tensors stay in memory.
    fn begin_spill(&mut self) -> Option<SpillFile> {
        let mut file = self.file.take().or_else(|| SpillFile::new().ok())?;
        file.begin();
        Some(file)
    }
}

/// A tensor with its elements in memory. The work of a deferred one is charged, and its memory must be available.
pub fn load(meter: &mut Meter, tensor: &Tensor) -> HostResult<Tensor> {
    if !tensor.is_deferred() {
        return Ok(tensor.clone());
    }
    meter.allocate(memory_to_load(tensor))?;
    meter.release(memory_to_load(tensor));
    meter.charge(tensor.effort().work)?;
    let loaded = limited(|| meter.check_time().is_err(), || interruptible(|| tensor.loaded()));
    meter.check_time()?;
    loaded.map_err(|_| ErrorKind::Cancelled)
}

impl Context<'_> {
    /// A tensor that the host keeps. A large one is deferred if it can be, and otherwise goes to the store's file.
    pub fn keep(&mut self, array: &Array, store: &mut Store) -> Result<Tensor> {
        let bytes = array.byte_size();
        if bytes < Tensor::LARGE_BYTES {
            return self.keep_in_memory(array);
        }
        if let Some(frozen) = freeze(array).filter(|frozen| frozen.is_light(bytes))
            && frozen.tensor.effort().sources <= MAX_SOURCES
            && frozen.tensor.effort().memory as u64 <= self.meter.memory_left()
            && (frozen.held <= ALWAYS_HELD_BYTES || store.admits(self.meter, frozen.held))
        {
            store.count(self.meter, bytes)?;
            Store::charge_deferred(self.meter, &frozen.tensor, 0)?;
            return Ok(frozen.tensor);
        }
        if store.admits(self.meter, bytes) {
            return self.keep_in_memory(array);
        }
        // Its bytes are already stored.
        if array.width() == 0 {
            let tensor = self.tensor(array)?;
            return Ok(store.keep(self.meter, tensor)?);
        }
        store.count(self.meter, bytes)?;
        let Some(mut file) = store.begin_spill() else { return self.keep_in_memory(array) };
        let mut is_written = true;
        self.for_each_chunk(array, CHUNK, 1, |_, bytes| {
            is_written = is_written && file.append(bytes).is_ok();
            Ok(())
        })?;
        if !is_written {
            return self.keep_in_memory(array);
        }
        Ok(store.file.insert(file).finish(array.dtype, &array.shape))
    }
}
