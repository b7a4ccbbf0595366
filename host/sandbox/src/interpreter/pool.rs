//! Idle instances of an interpreter, whose memory equals the snapshot. There are no more than calls have run at once.

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tensorcell_base::fork::PerProcess;
use wasmtime::Store;
use wasmtime::component::Instance;

use super::Interpreted;
use super::snapshot::Snapshot;
use crate::load::Code;
use crate::{Guest, Host, Sandbox};

/// An instance whose store holds no host.
struct Idle<H: 'static>(Store<Guest<H>>, Instance);

// SAFETY: it holds no `H`, and the rest of the store is `Send`, as the next line checks.
#[allow(unsafe_code)]
unsafe impl<H> Send for Idle<H> {}
const _: fn(Store<Guest<()>>) -> Box<dyn Send> = |store| Box::new(store);

/// Holds an [`Idle`] for any kind of host.
#[derive(Default)]
pub(crate) struct Pool(PerProcess<Mutex<Vec<Box<dyn Any + Send>>>>);

impl Pool {
    fn lock(&self) -> MutexGuard<'_, Vec<Box<dyn Any + Send>>> {
        self.0.get().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The most recently used, whose pages are the most likely to be in the CPU's cache.
    fn take<H: Host>(&self) -> Option<Idle<H>> {
        let mut idle = self.lock();
        let index = idle.iter().rposition(|it| it.is::<Idle<H>>())?;
        idle.remove(index).downcast().ok().map(|it| *it)
    }
}

impl Sandbox {
    fn pool(&self) -> Option<(&Snapshot, &Pool)> {
        let Interpreted::Snapshot(snapshot, pool) = self.interpreted.as_deref()? else { return None };
        Some((snapshot, pool.as_ref()?))
    }

    /// A store for `guest`, with an instance if one is idle.
    pub(crate) fn reuse_or_store<H: Host>(
        &self,
        code: &Code,
        mut guest: Guest<H>,
    ) -> (Store<Guest<H>>, Option<Instance>) {
        let idle = self.pool().and_then(|(snapshot, pool)| Some((snapshot, pool.take::<H>()?)));
        // If the limit is too low for the instance, making a fresh one reports that.
        let Some((snapshot, Idle(mut store, instance))) =
            idle.filter(|(_, Idle(store, _))| guest.meter.keep(store.data().instance.footprint as usize).is_ok())
        else {
            return (code.store(guest), None);
        };
        guest.wasi.set_clock(snapshot.clock);
        let old = store.data_mut();
        *old = Guest { instance: std::mem::take(&mut old.instance), ..guest };
        (store, Some(instance))
    }

    /// Keeps an instance whose call has succeeded, if restoring its memory makes it as good as a fresh one.
    pub(crate) fn recycle<H: Host>(&self, mut store: Store<Guest<H>>, instance: Instance) {
        let Some((snapshot, pool)) = self.pool() else { return };
        let guest = store.data_mut();
        assert!(guest.host.is_empty());
        // Even a handle that was closed again changes the numbers that later ones get.
        if guest.instance.was_stopped
            || guest.wasi.has_had_handles()
            || guest.meter.instance_bytes() != guest.instance.footprint
        {
            return;
        }
        let memory = guest.memory().filter(|memory| memory.len() == snapshot.size());
        if memory.is_some_and(|memory| snapshot.restore(memory).is_ok()) {
            pool.lock().push(Box::new(Idle(store, instance)));
        }
    }
}
