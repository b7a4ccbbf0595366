//! One call into a plugin: a fresh instance, or one as good, with a budget of its own.

use std::sync::Arc;
use std::time::Duration;

use tensorcell_base::Setting;
use wasmtime::component::{ComponentNamedList, Instance, Lift, Lower};
use wasmtime::{AsContextMut, Store, StoreContextMut, Trap, UpdateDeadline};

use crate::backtrace::backtrace;
use crate::borrowed::{BorrowedBuffers, BuffersPointer};
use crate::engine::with_enough_stack;
use crate::error::describe;
use crate::files::Folders;
use crate::host::HostSlot;
use crate::interpreter::InstanceState;
use crate::load::{Code, Program};
use crate::log::{Log, one_line};
use crate::native::{FromValue, NativeRunning, ToValue};
use crate::refusals::Refusal;
use crate::ticker::TickerGuard;
use crate::wasi::WasiState;
use crate::{Account, Budget, Cancel, Error, ErrorKind, Host, HostResult, Meter, Options, Sandbox, Workload};

/// What a call is for, and what it is given.
#[derive(Clone, Debug, Default)]
pub struct Call<'a> {
    /// Names the call in errors, after the plugin.
    pub task: Option<&'a str>,
    /// Scales the default limits.
    pub workload: Workload,
    /// What has been used by the calls that it shares the default limits with.
    pub account: Option<Account>,
    /// For a [`PersistentInstance`](crate::PersistentInstance): the call shares the default time with the others that have this set, and
    /// adds this much to it.
    pub time_credit: Option<Duration>,
    /// What the guest reads through the `options` interface.
    pub options: Arc<Options>,
    /// Decides the random bytes that a fresh instance gets through WASI.
    pub seed: u64,
    /// Stops the call early.
    pub cancel: Cancel,
}

/// What a call spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Fuel, the host's work included.
    pub fuel: u64,
    /// The most bytes that were counted at once.
    pub peak_memory: u64,
    /// Wall-clock time.
    pub time: Duration,
    /// The time that counts against the limit, on that limit's clock.
    pub counted: Duration,
    /// The bytes that the host still kept for the guest at the end.
    pub kept: u64,
}

/// The end of a call, whether it succeeded or not.
#[derive(Debug)]
pub struct Outcome<H, R> {
    /// The host's state, handed back.
    pub host: H,
    /// The answer, or why there is none.
    pub result: Result<R, Error>,
    /// What it spent.
    pub usage: Usage,
    /// The lines that the guest logged, escaped.
    pub log: Vec<String>,
}

/// What imports work on: the data of a wasmtime store, or of a call into a native guest.
pub struct Guest<H> {
    pub(crate) host: HostSlot<H>,
    pub(crate) meter: Meter,
    pub(crate) log: Log,
    pub(crate) options: Arc<Options>,
    pub(crate) folders: Arc<Folders>,
    /// The grant that its last access to a file lacked.
    pub(crate) missing_grant: Option<Setting>,
    pub(crate) buffers: BuffersPointer,
    pub(crate) refusal: Refusal,
    pub(crate) wasi: WasiState,
    pub(crate) instance: InstanceState,
}

impl<H> Guest<H> {
    pub(crate) fn meter(&mut self) -> &mut Meter {
        &mut self.meter
    }
}

/// A live instance of a plugin.
pub struct Running<'a, H: 'static>(Live<'a, H>);

enum Live<'a, H: 'static> {
    Wasm { code: &'a Code, store: &'a mut Store<Guest<H>>, instance: Instance },
    Native(NativeRunning<'a, H>),
}

impl<'a, H> Running<'a, H> {
    pub(crate) fn native(running: NativeRunning<'a, H>) -> Self {
        Self(Live::Native(running))
    }

    pub(crate) fn wasm(code: &'a Code, store: &'a mut Store<Guest<H>>, instance: Instance) -> Self {
        Self(Live::Wasm { code, store, instance })
    }

    pub(crate) fn guest(&mut self) -> &mut Guest<H> {
        match &mut self.0 {
            Live::Wasm { store, .. } => store.data_mut(),
            Live::Native(running) => running.guest(),
        }
    }

    /// Calls `function` of the exported `interface`. Parameters and results are tuples.
    pub fn invoke<P, R>(&mut self, interface: &str, function: &str, params: P) -> wasmtime::Result<R>
    where
        P: ComponentNamedList + Lower + ToValue,
        R: ComponentNamedList + Lift + FromValue,
    {
        let results = match &mut self.0 {
            Live::Wasm { code, store, instance } => {
                let missing = || ErrorKind::Incompatible(format!("it does not export {interface}.{function}"));
                let index = code.export(interface, function).ok_or_else(missing)?;
                let typed = instance.get_typed_func::<P, R>(&mut **store, index);
                let mistyped = |error| ErrorKind::Incompatible(format!("{interface}.{function}: {}", describe(&error)));
                let results = typed.map_err(mistyped)?.call(&mut **store, params);
                results.inspect_err(|_| store.data_mut().instance.was_stopped = true)?
            }
            Live::Native(running) => running.invoke(interface, function, params.into_value())?,
        };
        self.guest().refusal.check()?;
        Ok(results)
    }

    /// Works on the host's state between invocations, at the guest's expense.
    pub fn with_host<R>(
        &mut self,
        work: impl FnOnce(&mut H, &mut Meter) -> Result<R, ErrorKind>,
    ) -> wasmtime::Result<R> {
        let work = |guest: &mut Guest<H>| work(guest.host.get_mut(), &mut guest.meter);
        Ok(match &mut self.0 {
            Live::Wasm { store, .. } => with_store_fuel(store.as_context_mut(), Guest::meter, 0, work)??,
            Live::Native(running) => work(running.guest())?,
        })
    }
}

impl Sandbox {
    /// Makes a fresh instance whose imports `host` answers, and lets `work` invoke it. All invocations share one
    /// budget. An [`ErrorKind`] that `work` returns keeps its type.
    pub fn call<H: Host, R>(
        &self,
        host: H,
        call: Call<'_>,
        work: impl FnOnce(&mut Running<'_, H>) -> wasmtime::Result<R>,
    ) -> Outcome<H, R> {
        let code = match &self.program {
            Program::Wasm(code) => code,
            Program::Native(code) => return self.call_native(code, host, &call, BorrowedBuffers::default(), work),
        };
        // Making a store moves the host's state through many frames, which overflows a small stack in a debug build.
        with_enough_stack(|| {
            let guest = self.guest(host, &call);
            let (mut store, mut instance) = self.reuse_or_store(code, guest);
            let (result, usage) = self.enter(code, &mut store, &mut instance, call.task, work);
            let host = store.data_mut().host.take();
            let log = std::mem::take(&mut store.data_mut().log).into_lines();
            if let Some(instance) = instance.filter(|_| result.is_ok()) {
                self.recycle(store, instance);
            }
            Outcome { host, result, usage, log }
        })
    }

    pub(crate) fn guest<H>(&self, host: H, call: &Call<'_>) -> Guest<H> {
        let mut meter = Meter::new(self.limits, self.kind, call.workload, call.cancel.clone());
        meter.join(call.account);
        let options = call.options.clone();
        let folders = self.folders.clone();
        Guest {
            host: HostSlot::new(host),
            meter,
            log: Log::default(),
            options,
            folders,
            missing_grant: None,
            buffers: BuffersPointer::default(),
            refusal: Refusal::default(),
            wasi: WasiState::new(call.seed),
            instance: InstanceState::default(),
        }
    }

    /// Lets `work` invoke the store's instance, which is made if need be, on the budget of the store's meter.
    pub(crate) fn enter<H: Host, R>(
        &self,
        code: &Code,
        store: &mut Store<Guest<H>>,
        instance: &mut Option<Instance>,
        task: Option<&str>,
        work: impl FnOnce(&mut Running<'_, H>) -> wasmtime::Result<R>,
    ) -> (Result<R, Error>, Usage) {
        let budget = store.data().meter.budget;
        store.set_hostcall_fuel(usize::try_from(budget.memory).unwrap_or(usize::MAX));
        store.set_epoch_deadline(1);
        let result = with_enough_stack(|| {
            store.set_fuel(budget.fuel)?;
            let _ticking = TickerGuard::start()?;
            store.data_mut().meter.check_time()?;
            let instance = match *instance {
                Some(instance) => instance,
                None => *instance.insert(self.instantiate(code, store)?),
            };
            work(&mut Running::wasm(code, store, instance))
        });
        store.data_mut().meter.fuel = store.get_fuel().unwrap_or(0);
        self.conclude(store.data_mut(), task, result)
    }

    /// Says why a call failed, and what it spent.
    pub(crate) fn conclude<H, R>(
        &self,
        guest: &mut Guest<H>,
        task: Option<&str>,
        result: wasmtime::Result<R>,
    ) -> (Result<R, Error>, Usage) {
        let Guest { wasi, log, meter, missing_grant, refusal, .. } = guest;
        let refusal = std::mem::take(refusal);
        let missing_grant = missing_grant.take();
        wasi.flush(log);
        let (counted, kept) = meter.spent();
        let result = result.map_err(|error| {
            use ErrorKind::{Exited, Failed, Panicked, Trapped};
            let kind = classify(&error, meter.budget);
            // The frames of an interpreter say nothing of the program that it runs.
            let backtrace = if self.interpreted.is_some() { Default::default() } else { backtrace(&error) };
            let mut error = Error { task: task.map(str::to_owned), backtrace, ..kind.of(self.label()) };
            refusal.explain(&mut error);
            let is_own_failure = matches!(error.kind, Failed(_) | Panicked(_) | Trapped(_) | Exited(_));
            Error { missing_grant: missing_grant.filter(|_| is_own_failure), ..error }
        });
        let fuel = meter.budget.fuel - meter.fuel;
        let usage = Usage { fuel, peak_memory: meter.peak_memory, time: meter.started.elapsed(), counted, kept };
        self.record(task, usage, meter.budget);
        (result, usage)
    }
}

impl Code {
    pub fn store<H>(&self, guest: Guest<H>) -> Store<Guest<H>> {
        let mut store = Store::new(self.engine, guest);
        store.limiter(|guest| &mut guest.meter);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().meter.check_time()?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }
}

/// Moves the store's fuel to the meter, charges `fee`, does the host's `work`, and moves what is left back.
pub(crate) fn with_store_fuel<T, R>(
    mut store: StoreContextMut<T>,
    meter_of: fn(&mut T) -> &mut Meter,
    fee: u64,
    work: impl FnOnce(&mut T) -> HostResult<R>,
) -> wasmtime::Result<HostResult<R>> {
    let fuel = store.get_fuel()?;
    let meter = meter_of(store.data_mut());
    meter.fuel = fuel;
    let result = meter.charge(fee).and_then(|()| work(store.data_mut()));
    let fuel = meter_of(store.data_mut()).fuel;
    store.set_fuel(fuel)?;
    Ok(result)
}

fn classify(error: &wasmtime::Error, budget: Budget) -> ErrorKind {
    if let Some(kind) = error.downcast_ref::<ErrorKind>() {
        return kind.clone();
    }
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => ErrorKind::OutOfFuel(budget.fuel),
        Some(Trap::StackOverflow) => ErrorKind::StackOverflow,
        _ => match error.root_cause().to_string() {
            // wasmtime has no public type for arguments that take more than the memory limit.
            cause if cause.starts_with("too much data is being copied") => ErrorKind::OutOfMemory(budget.memory),
            cause => ErrorKind::Trapped(one_line(cause.trim_start_matches("wasm trap: "))),
        },
    }
}
