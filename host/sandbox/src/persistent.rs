//! An instance that lives from call to call, used by one thread at a time.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tensorcell_base::fork::PerProcess;
use wasmtime::Store;
use wasmtime::component::Instance;

use crate::host::HostSlot;
use crate::load::Program;
use crate::{Account, BorrowedBuffers, Call, Error, ErrorKind, Guest, Host, Outcome, Running, Sandbox, Usage};

/// How often a thread that waits for the instance checks for cancellation.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// One instance of a plugin, made on first use. Each call has a budget of its own. After one that fails, and in a
/// forked child, the next gets a fresh instance.
pub struct PersistentInstance<H: 'static> {
    sandbox: Sandbox,
    slot: PerProcess<Slot<H>>,
}

#[derive(Default)]
struct Slot<H: 'static> {
    state: Mutex<State<H>>,
    freed: Condvar,
}

#[derive(Default)]
struct State<H: 'static> {
    taken: bool,
    waiting: usize,
    /// Of the calls with a time credit.
    account: Account,
    live: Option<Live<H>>,
}

type Live<H> = (Store<Guest<H>>, Option<Instance>);

/// Frees the slot however the call ends.
struct SlotGuard<'a, H: 'static> {
    slot: &'a Slot<H>,
    account: Account,
    live: Option<Live<H>>,
}

impl<H: Host + Default> PersistentInstance<H> {
    /// Runs nothing yet.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, slot: PerProcess::new() }
    }

    /// Like [`Sandbox::call`], once no other thread is using the instance. Waiting does not count against the limits.
    pub fn call<R>(
        &self,
        host: H,
        mut call: Call<'_>,
        buffers: BorrowedBuffers<'_>,
        work: impl FnOnce(&mut Running<'_, H>) -> wasmtime::Result<R>,
    ) -> Outcome<H, R> {
        let code = match &self.sandbox.program {
            Program::Wasm(code) => code,
            // Its state is the caller's own, so its calls need not take turns.
            Program::Native(code) => return self.sandbox.call_native(code, host, &call, buffers, work),
        };
        let Some(mut guard) = self.slot.get().acquire(|| call.cancel.is_cancelled()) else {
            let error = Error { task: call.task.map(str::to_owned), ..ErrorKind::Cancelled.of(self.sandbox.label()) };
            return Outcome { host, result: Err(error), usage: Usage::default(), log: Vec::new() };
        };
        call.account = call.time_credit.map(|_| guard.account).or(call.account);
        let (mut store, mut instance) = match guard.live.take() {
            Some((mut store, instance)) => {
                let guest = store.data_mut();
                guest.meter.renew(call.workload, call.cancel);
                guest.meter.join(call.account);
                guest.host = HostSlot::new(host);
                guest.options = call.options;
                (store, instance)
            }
            None => (code.store(self.sandbox.guest(host, &call)), None),
        };
        let (result, usage) = buffers.during(&mut store, Store::data_mut, |store| {
            self.sandbox.enter(code, store, &mut instance, call.task, work)
        });
        let guest = store.data_mut();
        let host = guest.host.take();
        let log = std::mem::take(&mut guest.log).into_lines();
        if let Some(credit) = call.time_credit {
            guard.account.record_with_credit(usage.counted, credit, result.as_ref().err().map(|error| &error.kind));
        }
        guard.live = result.is_ok().then_some((store, instance));
        Outcome { host, result, usage, log }
    }
}

impl<H> Slot<H> {
    fn lock(&self) -> MutexGuard<'_, State<H>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` if `stop` returns true first. `stop` may block, so it is called without the lock.
    fn acquire(&self, stop: impl Fn() -> bool) -> Option<SlotGuard<'_, H>> {
        loop {
            let mut state = self.lock();
            state.waiting += 1;
            let waited = self.freed.wait_timeout_while(state, CANCEL_POLL_INTERVAL, |state| state.taken);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
            if !std::mem::replace(&mut state.taken, true) {
                return Some(SlotGuard { slot: self, account: state.account, live: state.live.take() });
            }
            drop(state);
            if stop() {
                return None;
            }
        }
    }
}

impl<H> Drop for SlotGuard<'_, H> {
    fn drop(&mut self) {
        let mut state = self.slot.lock();
        state.taken = false;
        state.live = self.live.take();
        state.account = self.account;
        if state.waiting > 0 {
            self.slot.freed.notify_one();
        }
    }
}
