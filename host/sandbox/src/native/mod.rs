//! Guests that are the caller's own code, such as Python functions. They run outside the sandbox, without limits.
//!
//! A native guest has the same exports as a component, and its imports are the same host functions. So checks,
//! transactions and messages are written once.

mod value;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::value::{FromValue, ToValue, Value};
use crate::budget::GuestKind;
use crate::error::describe;
use crate::files::Folders;
use crate::link::{self, LinkCache};
use crate::load::Program;
use crate::{
    BorrowedBuffers, Call, Contract, Error, ErrorKind, Grants, Guest, Host, HostResult, Imports, Limits, Outcome,
    Running, Sandbox, escape, services,
};

/// A plugin that is native code.
pub trait NativeGuest: Send + Sync {
    /// The state of one [`Sandbox::call`]. Several may be live at once, on one thread or on several.
    fn instantiate(&self) -> HostResult<Box<dyn NativeInstance>>;
}

/// The exports of a [`NativeGuest`].
pub trait NativeInstance {
    /// Calls `function` of the exported `interface`. Parameters and results are tuples.
    fn invoke(
        &mut self,
        interface: &str,
        function: &str,
        params: Value,
        imports: &mut dyn NativeImports,
    ) -> HostResult<Value>;
}

/// The host, as a native guest sees it.
pub trait NativeImports {
    /// Calls `function` of the imported `interface`. Parameters and results are tuples.
    ///
    /// After an error the whole call has failed, whatever the guest returns, and every import gives that error.
    fn call(&mut self, interface: &str, function: &str, params: Value) -> Result<Value, Error>;
}

/// The functions of one interface, by name.
pub(crate) type Functions<T> = HashMap<&'static str, Box<dyn Fn(&mut T, Value) -> HostResult<Value> + Send + Sync>>;
type Interfaces<H> = HashMap<&'static str, Functions<Guest<H>>>;

pub(crate) struct NativeCode {
    guest: Box<dyn NativeGuest>,
    imports: &'static [&'static str],
    linked: LinkCache,
}

impl NativeCode {
    fn link<H: Host>(&self) -> wasmtime::Result<Arc<Interfaces<H>>> {
        let mut interfaces = Interfaces::new();
        for &interface in self.imports {
            let mut imports = Imports::native(interfaces.entry(interface).or_default(), interface);
            if !services::define(interface, &mut imports)? {
                H::define(interface, &mut imports)?;
            }
        }
        Ok(Arc::new(interfaces))
    }
}

impl Sandbox {
    /// Wraps a native guest, which nothing confines or limits. Its digest is a number that no other plugin has.
    pub fn native(
        label: &str,
        guest: Box<dyn NativeGuest>,
        contract: &Contract,
        grants: &Grants,
    ) -> Result<Self, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let label = escape(label);
        let folders = Folders::open(grants).map_err(|kind| kind.of(&label))?;
        let code = NativeCode { guest, imports: contract.imports, linked: LinkCache::default() };
        Ok(Self {
            program: Program::Native(Arc::new(code)),
            kind: GuestKind::Native,
            label: label.into(),
            sha256: format!("{:064x}", COUNT.fetch_add(1, Relaxed)).into(),
            limits: Limits::default(),
            folders: Arc::new(folders),
            peaks: None,
            interpreted: None,
        })
    }

    /// Whether it holds a [`NativeGuest`].
    pub fn is_native(&self) -> bool {
        matches!(self.program, Program::Native(_))
    }

    pub(crate) fn call_native<H: Host, R>(
        &self,
        code: &NativeCode,
        host: H,
        call: &Call<'_>,
        buffers: BorrowedBuffers<'_>,
        work: impl FnOnce(&mut Running<'_, H>) -> wasmtime::Result<R>,
    ) -> Outcome<H, R> {
        let mut guest = self.guest(host, call);
        let run = |guest: &mut Guest<H>| {
            guest.meter.check_time()?;
            let link = || code.link::<H>().map_err(|error| ErrorKind::Incompatible(describe(&error)));
            let interfaces = code.linked.get_or_link(link)?;
            let imports = Linked { guest, interfaces: &interfaces, plugin: self.label(), task: call.task };
            work(&mut Running::native(NativeRunning { instance: code.guest.instantiate()?, imports }))
        };
        let result = buffers.during(&mut guest, |guest| guest, run);
        let (result, usage) = self.conclude(&mut guest, call.task, result);
        Outcome { host: guest.host.take(), result, usage, log: guest.log.into_lines() }
    }
}

/// A live instance of a native guest.
pub(crate) struct NativeRunning<'a, H> {
    instance: Box<dyn NativeInstance>,
    imports: Linked<'a, H>,
}

impl<H> NativeRunning<'_, H> {
    pub fn guest(&mut self) -> &mut Guest<H> {
        self.imports.guest
    }

    pub fn invoke<R: FromValue>(&mut self, interface: &str, function: &str, params: Value) -> HostResult<R> {
        let results = self.instance.invoke(interface, function, params, &mut self.imports)?;
        let mistyped = || ErrorKind::Incompatible(format!("{interface}.{function} returned a value of another type"));
        R::from_value(results).ok_or_else(mistyped)
    }
}

struct Linked<'a, H> {
    guest: &'a mut Guest<H>,
    interfaces: &'a Interfaces<H>,
    plugin: &'a str,
    task: Option<&'a str>,
}

impl<H> NativeImports for Linked<'_, H> {
    fn call(&mut self, interface: &str, function: &str, params: Value) -> Result<Value, Error> {
        let result = self.guest.refusal.check().and_then(|()| {
            let found = self.interfaces.get(interface).and_then(|functions| functions.get(function));
            found.ok_or_else(|| link::not_offered(interface, function))?(self.guest, params)
        });
        result.map_err(|kind| {
            self.guest.refusal.record(kind.clone());
            Error { task: self.task.map(str::to_owned), ..kind.of(self.plugin) }
        })
    }
}
