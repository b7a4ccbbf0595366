//! Where the tensors go that the host keeps for a plugin, and how they count against its limits.

use tensorcell_base::cancel::{interruptible, limited};
use tensorcell_ir::{DType, Tensor};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use super::computation::{is_repeatable, memory_to_load};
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

    /// For tensors that are about to be loaded anyway, this writes one to a file only if the memory limit is near.
    pub fn preferring_memory(self) -> Self {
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
            if let Some(file) = self.begin_spill(meter, bytes)? {
                file.append(tensor.bytes());
                if let Some(spilled) = file.finish(tensor.dtype(), tensor.shape()) {
                    return Ok(spilled);
                }
            }
        }
        meter.allocate(bytes).map(|()| tensor)
    }

    /// Counts a tensor and starts it in the file. Where none can be made or written, tensors stay in memory.
    fn begin_spill(&mut self, meter: &mut Meter, bytes: usize) -> HostResult<Option<&mut SpillFile>> {
        self.file = self.file.take().or_else(|| SpillFile::new().ok());
        if let Some(file) = &mut self.file {
            file.begin();
            self.count(meter, bytes)?;
        }
        Ok(self.file.as_mut())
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
            && is_repeatable(frozen.tensor.effort(), array.size())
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
        let Some(file) = store.begin_spill(self.meter, bytes)? else { return self.keep_in_memory(array) };
        self.for_each_chunk(array, CHUNK, 1, |_, bytes| {
            file.append(bytes);
            Ok(())
        })?;
        file.finish(array.dtype, &array.shape).map_or_else(|| self.keep_in_memory(array), Ok)
    }
}
