//! An instance that lives from call to call, and that threads take turns at.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tensorcell_base::fork::PerProcess;
use wasmtime::Store;
use wasmtime::component::Instance;

use crate::{Account, BorrowedBuffers, Call, Error, ErrorKind, Guest, Host, Outcome, Plugin, Running, Usage};

/// How often a thread that waits for its turn looks whether it is cancelled.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// One instance of a plugin, made on first need. Each call has a budget of its own. After one that fails, and in a
/// forked child, the next gets a fresh instance.
pub struct Resident<H: 'static> {
    plugin: Plugin,
    seat: PerProcess<Seat<H>>,
}

#[derive(Default)]
struct Seat<H: 'static> {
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

/// Frees the seat however the call ends.
struct Turn<'a, H: 'static> {
    seat: &'a Seat<H>,
    account: Account,
    live: Option<Live<H>>,
}

impl<H: Host + Default> Resident<H> {
    /// Runs nothing yet.
    pub fn new(plugin: Plugin) -> Self {
        Self { plugin, seat: PerProcess::new() }
    }

    /// Like [`Plugin::call`], once no other thread is using the instance. Waiting does not count against the limits.
    pub fn call<R>(
        &self,
        host: H,
        mut call: Call<'_>,
        buffers: BorrowedBuffers<'_>,
        work: impl FnOnce(&mut Running<'_, H>) -> wasmtime::Result<R>,
    ) -> Outcome<H, R> {
        let Some(mut turn) = self.seat.get().wait(|| call.cancel.is_cancelled()) else {
            let error = Error { task: call.task.map(str::to_owned), ..ErrorKind::Cancelled.of(self.plugin.label()) };
            return Outcome { host, result: Err(error), usage: Usage::default(), log: Vec::new() };
        };
        call.account = call.time_credit.map(|_| turn.account).or(call.account);
        let (mut store, mut instance) = match turn.live.take() {
            Some((mut store, instance)) => {
                let guest = store.data_mut();
                guest.meter.renew(call.workload, call.cancel);
                guest.meter.join(call.account);
                (guest.host, guest.options) = (host, call.options);
                (store, instance)
            }
            None => (self.plugin.store(host, &call), None),
        };
        let (result, usage) =
            buffers.during(&mut store, |store| self.plugin.enter(store, &mut instance, call.task, work));
        let guest = store.data_mut();
        let (host, log) = (std::mem::take(&mut guest.host), std::mem::take(&mut guest.log).into_lines());
        if let Some(credit) = call.time_credit {
            turn.account.record_with_credit(usage.counted, credit, result.as_ref().err().map(|error| &error.kind));
        }
        turn.live = result.is_ok().then_some((store, instance));
        Outcome { host, result, usage, log }
    }
}

impl<H> Seat<H> {
    fn lock(&self) -> MutexGuard<'_, State<H>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Nothing, if `stop` says yes first. It is asked without the lock, since it may block.
    fn wait(&self, stop: impl Fn() -> bool) -> Option<Turn<'_, H>> {
        loop {
            let mut state = self.lock();
            state.waiting += 1;
            let waited = self.freed.wait_timeout_while(state, LOOK_EVERY, |state| state.taken);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
            if !std::mem::replace(&mut state.taken, true) {
                return Some(Turn { seat: self, account: state.account, live: state.live.take() });
            }
            drop(state);
            if stop() {
                return None;
            }
        }
    }
}

impl<H> Drop for Turn<'_, H> {
    fn drop(&mut self) {
        let mut state = self.seat.lock();
        (state.taken, state.live) = (false, self.live.take());
        state.account = self.account;
        if state.waiting > 0 {
            self.seat.freed.notify_one();
        }
    }
}
