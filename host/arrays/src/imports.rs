//! The WIT interface `arrays`.

use tensorcell_ir::{DType, Element, Shape};
use tensorcell_sandbox::{Guest, Host, HostResult, Imports, Metered};

use self::wit::Failure;
use crate::array::check_rank;
use crate::error::invalid;
use crate::expression::CHUNK;
use crate::{Array, Arrays, Context, Error, Result};

#[allow(missing_docs, reason = "the WIT has no comment on every field")]
mod generated {
    tensorcell_sandbox::bindgen!("import tensorcell:plugin/arrays@1.0.0;");
}

/// The generated trait and types of the interface.
pub use self::generated::tensorcell::plugin::arrays as wit;

/// Looking up a function, checking its arguments and making its result take about this many nanoseconds.
const FUEL_PER_CALL: u64 = 500;

/// A host that offers arrays.
pub trait HasArrays {
    /// Those of the running task.
    fn arrays(&mut self) -> &mut Arrays;
}

/// Defines the functions of the interface. See [`Host::define`].
pub fn define<H: Host + HasArrays>(imports: &mut Imports<'_, Guest<H>>) -> wasmtime::Result<bool> {
    wit::add_to_linker_instance::<_, Guest<H>>(imports, Guest::metered).map(|()| true)
}

/// Separates the errors that the plugin may catch from those that stop it.
fn catchable<T>(function: &str, result: Result<T>) -> HostResult<Result<T, Failure>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Invalid(kind, message)) => Ok(Err(Failure { kind, message: format!("{function:.64}: {message}") })),
        Err(Error::Stop(kind)) => Err(kind),
    }
}

pub(crate) fn element_type(number: i64) -> Result<DType> {
    DType::from_number(number).ok_or_else(|| invalid!(ElementType, "{number} is not an element type"))
}

impl Context<'_> {
    fn insert_bytes(&mut self, dtype: u32, shape: &[u64], data: &[u8]) -> Result<u64> {
        self.meter.charge_each(shape.len() + data.len() / 8, 1)?;
        check_rank(shape.len())?;
        let shape = Shape::from_iter(shape.iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)));
        let array = self.copy_of(element_type(dtype.into())?, &shape, data)?;
        self.insert(array)
    }

    fn insert_weak<T: Element>(&mut self, value: T) -> HostResult<u64> {
        let mut array = self.scalar(value)?;
        array.is_weak = true;
        Ok(self.insert(array)?)
    }

    fn read(&mut self, handle: u64, offset: u64, length: u32) -> Result<Vec<u8>> {
        let array = self.get(handle)?;
        let within = |position: u64| position.min(array.byte_size() as u64) as usize;
        let range = within(offset)..within(offset.saturating_add(length.into()));
        self.meter.charge_each(range.len() / 8, 1)?;
        let storage = self.store(&array)?;
        let _copy = self.reserve(range.len())?;
        Ok(storage.as_ref()[range].to_vec())
    }

    /// Runs a function or an operator on `handles`, and gives the plugin its results.
    fn run(
        &mut self,
        name: &str,
        handles: &[u64],
        work: impl FnOnce(&mut Self) -> Result<Vec<Array>>,
    ) -> HostResult<Result<Vec<u64>, Failure>> {
        self.meter.charge(FUEL_PER_CALL + name.len() as u64)?;
        self.meter.charge_each(handles.len(), FUEL_PER_CALL / 4)?;
        let _arguments = self.reserve(handles.len().saturating_mul(size_of::<Array>() * 8))?;
        let results = work(self);
        self.remove_weak(handles);
        let insert = |mut array: Array| {
            array.is_weak = false;
            self.insert(array)
        };
        catchable(name, results.and_then(|results| results.into_iter().map(insert).collect()))
    }
}

/// Writes all elements of an array to a buffer of its size, which `sink` gives one range of bytes at a time.
pub fn write<H: HasArrays>(
    call: &mut Metered<'_, H>,
    array: &Array,
    mut sink: impl for<'a> FnMut(&'a mut Metered<'_, H>, std::ops::Range<usize>) -> HostResult<&'a mut [u8]>,
) -> HostResult<()> {
    let fuel = call.host.arrays().with(call.meter).prepare(array)?;
    let bytes = |count: usize| (count * array.dtype.bits()).div_ceil(8);
    for first in (0..array.size()).step_by(CHUNK) {
        let end = array.size().min(first + CHUNK);
        call.meter.charge_each(end - first, fuel)?;
        array.fill(first, sink(call, bytes(first)..bytes(end))?)?;
    }
    Ok(())
}

impl<H: HasArrays> wit::Host for Metered<'_, H> {
    fn from_bytes(&mut self, dtype: u32, shape: Vec<u64>, data: Vec<u8>) -> HostResult<Result<u64, Failure>> {
        catchable("from-bytes", self.host.arrays().with(self.meter).insert_bytes(dtype, &shape, &data))
    }

    fn from_integer(&mut self, value: i64) -> HostResult<u64> {
        self.host.arrays().with(self.meter).insert_weak(value)
    }

    fn from_real(&mut self, value: f64) -> HostResult<u64> {
        self.host.arrays().with(self.meter).insert_weak(value)
    }

    fn describe(&mut self, handle: u64) -> HostResult<(u32, Vec<u64>)> {
        let array = self.host.arrays().with(self.meter).get(handle)?;
        Ok((array.dtype as u32, array.shape.iter().map(|&size| size as u64).collect()))
    }

    fn read(&mut self, handle: u64, offset: u64, length: u32) -> HostResult<Vec<u8>> {
        Ok(self.host.arrays().with(self.meter).read(handle, offset, length)?)
    }

    fn release(&mut self, handle: u64) -> HostResult<()> {
        self.host.arrays().with(self.meter).remove(handle);
        Ok(())
    }

    fn call(&mut self, name: String, handles: Vec<u64>, parameters: Vec<i64>) -> HostResult<Result<Vec<u64>, Failure>> {
        self.meter.charge_each(parameters.len(), 10)?;
        self.host.arrays().with(self.meter).run(&name, &handles, |context| context.call(&name, &handles, &parameters))
    }

    fn apply(&mut self, text: String, handles: Vec<u64>, outputs: u32) -> HostResult<Result<Vec<u64>, Failure>> {
        self.host.arrays().with(self.meter).run(&text, &handles, |context| {
            let inputs = handles.iter().map(|&handle| context.optional(handle)).collect::<Result<Vec<_>>>()?;
            context.apply(&text, &inputs, outputs as usize)
        })
    }
}
