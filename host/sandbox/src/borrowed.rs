//! Buffers that are borrowed from the caller for one call, so that data crosses the boundary with one copy each way.
//!
//! A wasmtime store can hold no references, so it holds a pointer, and only while [`BorrowedBuffers::during`] runs.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use wasmtime::component::{ComponentNamedList, Lift, WasmList};
use wasmtime::{AsContextMut, StoreContextMut};

use crate::host::Target;
use crate::{ErrorKind, Guest, Host, HostResult, Imports, Metered};

/// The caller's memory that a [`PersistentInstance`](crate::PersistentInstance) may read and write during one call.
#[derive(Default)]
pub struct BorrowedBuffers<'a> {
    /// Buffers to read from.
    pub sources: Vec<&'a [u8]>,
    /// Buffers to write to.
    pub sinks: Vec<&'a mut [u8]>,
}

/// A range of bytes in one source or sink.
pub struct BufferRange {
    /// The index of the source or sink.
    pub buffer: usize,
    /// The bytes within it.
    pub bytes: Range<usize>,
}

/// Checked access to borrowed buffers. As a trait object, it hides their lifetime from [`Metered`].
pub(crate) trait BufferAccess {
    fn source(&self, range: BufferRange) -> Option<&[u8]>;
    fn sink(&mut self, range: BufferRange) -> Option<&mut [u8]>;
}

impl BufferAccess for BorrowedBuffers<'_> {
    fn source(&self, range: BufferRange) -> Option<&[u8]> {
        self.sources.get(range.buffer)?.get(range.bytes)
    }

    fn sink(&mut self, range: BufferRange) -> Option<&mut [u8]> {
        self.sinks.get_mut(range.buffer)?.get_mut(range.bytes)
    }
}

/// The store's pointer to the buffers of the running call, if it has any.
#[derive(Default)]
pub(crate) struct BuffersPointer(Option<NonNull<BorrowedBuffers<'static>>>);

// SAFETY: it holds a pointer only while `during` has its owner borrowed, and so on that thread.
unsafe impl Send for BuffersPointer {}

impl BufferAccess for BuffersPointer {
    fn source(&self, range: BufferRange) -> Option<&[u8]> {
        // SAFETY: the buffers live while the pointer is set, and it cannot be cleared while `self` is borrowed.
        unsafe { self.0?.as_ref() }.source(range)
    }

    fn sink(&mut self, range: BufferRange) -> Option<&mut [u8]> {
        // SAFETY: as above, and `during` reaches the buffers through this pointer alone.
        unsafe { self.0?.as_mut() }.sink(range)
    }
}

impl BorrowedBuffers<'_> {
    /// Lends the buffers to the guest within `owner`.
    pub(crate) fn during<S, H, R>(
        mut self,
        owner: &mut S,
        guest_of: fn(&mut S) -> &mut Guest<H>,
        work: impl FnOnce(&mut S) -> R,
    ) -> R {
        struct ClearOnDrop<'a, S, H>(&'a mut S, fn(&mut S) -> &mut Guest<H>);
        impl<S, H> Drop for ClearOnDrop<'_, S, H> {
            fn drop(&mut self) {
                self.1(self.0).buffers.0 = None;
            }
        }
        guest_of(owner).buffers.0 = Some(NonNull::from(&mut self).cast());
        let guard = ClearOnDrop(owner, guest_of);
        work(guard.0)
    }
}

fn out_of_range() -> ErrorKind {
    ErrorKind::misuse("there is no such data")
}

impl<'a, H> Metered<'a, H> {
    /// Gives native callers the buffers that [`source`](Self::source) and [`sink`](Self::sink) refer to.
    pub fn with_buffers(self, buffers: &'a mut BorrowedBuffers<'_>) -> Self {
        Self { buffers: Some(buffers), ..self }
    }

    /// Part of a borrowed source.
    pub fn source(&self, range: BufferRange) -> HostResult<&[u8]> {
        self.buffers.as_ref().and_then(|buffers| buffers.source(range)).ok_or_else(out_of_range)
    }

    /// Part of a borrowed sink.
    pub fn sink(&mut self, range: BufferRange) -> HostResult<&mut [u8]> {
        self.buffers.as_mut().and_then(|buffers| buffers.sink(range)).ok_or_else(out_of_range)
    }
}

/// Generated functions take and return owned lists, which costs a second copy. These two replace such a function
/// for a component. A native guest keeps the generated one.
impl<H: Host> Imports<'_, Guest<H>> {
    /// Defines a function that returns a `list<u8>`, copied into the guest from the source that `function` selects.
    pub fn define_read<P: ComponentNamedList + Lift + 'static>(
        &mut self,
        name: &'static str,
        function: impl Fn(Metered<'_, H>, P) -> HostResult<BufferRange> + Send + Sync + 'static,
    ) -> wasmtime::Result<()> {
        let adapter = self.adapter(name);
        let Target::Wasm(instance) = &mut self.target else { return Ok(()) };
        instance.func_wrap(name, move |store: StoreContextMut<Guest<H>>, params| {
            adapter.call_or(
                store,
                || (&[][..],),
                |guest| {
                    let range = function(guest.metered(), params)?;
                    // SAFETY: the buffers live while the pointer is set. wasmtime copies the slice into the guest, and
                    // drops it, before this import returns.
                    let buffers = unsafe { guest.buffers.0.ok_or_else(out_of_range)?.as_ref() };
                    Ok((buffers.source(range).ok_or_else(out_of_range)?,))
                },
            )
        })
    }

    /// Defines a function with no result. `function` may return a list from among its parameters, with the part of
    /// a sink to copy it to.
    pub fn define_write<P: ComponentNamedList + Lift + 'static>(
        &mut self,
        name: &'static str,
        function: impl Fn(Metered<'_, H>, P) -> HostResult<Option<(WasmList<u8>, BufferRange)>> + Send + Sync + 'static,
    ) -> wasmtime::Result<()> {
        let adapter = self.adapter(name);
        let Target::Wasm(instance) = &mut self.target else { return Ok(()) };
        instance.func_wrap(name, move |mut store: StoreContextMut<Guest<H>>, params| {
            let copy = adapter.call_or(store.as_context_mut(), || None, |guest| function(guest.metered(), params))?;
            let Some((list, range)) = copy else { return Ok(()) };
            // SAFETY: the buffers live while the pointer is set, and nothing else uses them during this import.
            let buffers = unsafe { store.data().buffers.0.ok_or_else(out_of_range)?.as_mut() };
            let sink = buffers.sink(range).filter(|sink| sink.len() == list.len()).ok_or_else(out_of_range)?;
            sink.copy_from_slice(list.as_le_slice(&store));
            Ok(())
        })
    }
}
