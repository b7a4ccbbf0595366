//! Buffers that the caller lends for one call, so that data crosses the boundary with one copy each way.
//!
//! A wasmtime store can hold no borrows, so it holds pointers, and only while [`Loan::during`] runs.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use wasmtime::component::{ComponentNamedList, Lift, WasmList};
use wasmtime::{AsContextMut, Store, StoreContextMut};

use crate::link::answer;
use crate::{ErrorKind, Guest, Host, Imports, Meter};

/// What a [`Resident`](crate::Resident) may use during one call.
#[derive(Default)]
pub struct Loan<'a> {
    /// Buffers for [`Imports::define_read`].
    pub sources: Vec<&'a [u8]>,
    /// Buffers for [`Imports::define_write`].
    pub sinks: Vec<&'a mut [u8]>,
}

/// The loan in force, if there is one.
#[derive(Default)]
pub(crate) struct Lent(Option<NonNull<Loan<'static>>>);

// SAFETY: it holds a pointer only while `during` has its store borrowed, and so on that thread.
unsafe impl Send for Lent {}

impl Loan<'_> {
    pub(crate) fn during<H, R>(
        mut self,
        store: &mut Store<Guest<H>>,
        work: impl FnOnce(&mut Store<Guest<H>>) -> R,
    ) -> R {
        struct Term<'a, H: 'static>(&'a mut Store<Guest<H>>);
        impl<H> Drop for Term<'_, H> {
            fn drop(&mut self) {
                self.0.data_mut().lent.0 = None;
            }
        }
        store.data_mut().lent.0 = Some(NonNull::from(&mut self).cast());
        let term = Term(store);
        work(term.0)
    }
}

fn outside() -> ErrorKind {
    ErrorKind::misuse("there is no such data")
}

impl<H: Host> Imports<'_, H> {
    /// Defines a function that returns a `list<u8>`: the range that `function` names, of the source that it names.
    pub fn define_read<P: ComponentNamedList + Lift + 'static>(
        &mut self,
        name: &'static str,
        function: impl Fn(&mut H, &mut Meter, P) -> Result<(usize, Range<usize>), ErrorKind> + Send + Sync + 'static,
    ) -> wasmtime::Result<()> {
        self.0.func_wrap(name, move |store: StoreContextMut<Guest<H>>, params| {
            answer(store, name, |guest| {
                let (source, range) = function(&mut guest.host, &mut guest.meter, params)?;
                // SAFETY: the loan lives while the pointer is set. wasmtime copies the slice into the guest, and
                // drops it, before this import returns.
                let loan = unsafe { guest.lent.0.ok_or_else(outside)?.as_ref() };
                let bytes: &[u8] = loan.sources.get(source).and_then(|&bytes| bytes.get(range)).ok_or_else(outside)?;
                Ok((bytes,))
            })
        })
    }

    /// Defines a function with no result. `function` may return a list from among its parameters, with the sink and
    /// the offset to copy it to.
    pub fn define_write<P: ComponentNamedList + Lift + 'static>(
        &mut self,
        name: &'static str,
        function: impl Fn(&mut H, &mut Meter, P) -> Result<Option<(WasmList<u8>, usize, usize)>, ErrorKind>
        + Send
        + Sync
        + 'static,
    ) -> wasmtime::Result<()> {
        self.0.func_wrap(name, move |mut store: StoreContextMut<Guest<H>>, params| {
            let place = answer(store.as_context_mut(), name, |it| function(&mut it.host, &mut it.meter, params))?;
            let Some((list, sink, offset)) = place else { return Ok(()) };
            // SAFETY: the loan lives while the pointer is set, and nothing else uses it during this import.
            let loan = unsafe { store.data().lent.0.ok_or_else(outside)?.as_mut() };
            let room = loan.sinks.get_mut(sink).and_then(|bytes| bytes.get_mut(offset..)?.get_mut(..list.len()));
            room.ok_or_else(outside)?.copy_from_slice(list.as_le_slice(&store));
            Ok(())
        })
    }
}
