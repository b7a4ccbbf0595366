//! A component that is an interpreter, with the program that it runs.
//!
//! The program's top level runs once, when it is loaded, and the memory that it leaves is kept as a [`Snapshot`]. Every
//! call starts from that: in a fresh instance, or in one from the [`pool`] whose memory was restored. The two behave
//! alike, and are charged alike.

#[cfg(target_os = "linux")]
mod copy_on_write;
mod pool;
mod snapshot;

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::Instance;

use self::pool::Pool;
use self::snapshot::{Image, Snapshot};
use crate::budget::GuestKind;
use crate::files::Folders;
use crate::load::Code;
use crate::memory::{self, MemoryView};
use crate::wasi::WasiState;
use crate::{Call, Cancel, Error, ErrorKind, Guest, Host, Limits, LoadOptions, Running, Sandbox, Workload, escape};

/// A top level gets the default limits of a call with this workload: about ten seconds.
const TOP_LEVEL: Workload = Workload { items: 4000, elements: 0, bytes: 0 };

/// A source's path and contents.
pub type SourceFile = (String, Vec<u8>);

/// What the WIT's `interpreter.load` is given.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The plugin's name.
    pub name: String,
    /// The path of the file to run.
    pub main: String,
    /// All sources.
    pub files: Vec<SourceFile>,
}

/// What of an interpreter may serve more than one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// Each call gets a fresh instance, with a copy of the memory. This is safe for any component.
    Memory,
    /// Instances are kept, and their memory alone is restored. This is only for a component that is known to have the
    /// same globals and tables whenever a call has returned.
    Instances,
}

/// How an instance of an interpreter gets its program.
pub(crate) enum Interpreted {
    Snapshot(Snapshot, Option<Pool>),
    /// The top level left state outside the one memory, such as a handle, so it runs in each instance.
    Rerun(Sources),
}

/// What is known of an instance from one call to the next.
#[derive(Default)]
pub(crate) struct InstanceState {
    /// Its memory, if it has exactly one.
    memory: Option<MemoryView>,
    /// The bytes that it counted against the limit when it was ready for its first call.
    footprint: u64,
    /// Whether an invocation has ended without returning.
    pub was_stopped: bool,
}

impl Sandbox {
    /// A plugin in which this interpreter runs `sources`. They share their compiled code, and nothing else.
    pub fn running(
        &self,
        label: &str,
        sha256: String,
        sources: Sources,
        reuse: Reuse,
        options: &LoadOptions,
    ) -> Result<Self, Error> {
        let plugin = Self {
            label: escape(label).into(),
            sha256: sha256.into(),
            limits: options.limits,
            folders: Arc::new(Folders::open(&options.grants).map_err(|kind| kind.of(label))?),
            peaks: None,
            interpreted: None,
            ..self.clone()
        };
        let call = Call { task: Some("top level"), workload: TOP_LEVEL, cancel: Cancel::current(), ..Call::default() };
        let outcome = plugin.with_limits(top_level_limits(options.limits)).call((), call, |guest| {
            let before = guest.guest().memory().map(Image::copy_of).transpose()?;
            sources.load(guest)?;
            let guest = guest.guest();
            let clock = guest.wasi.clock();
            let has_handles = guest.wasi.has_open_handles();
            let both = before.zip(guest.memory()).filter(|_| !has_handles);
            Ok(both.map(|(before, after)| Snapshot::new(&before, after, clock, reuse)).transpose()?)
        });
        let interpreted = match outcome.result {
            Ok(Some(snapshot)) => Interpreted::Snapshot(snapshot, (reuse == Reuse::Instances).then(Pool::default)),
            Ok(None) => Interpreted::Rerun(sources),
            Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
            Err(error) => {
                let kind = ErrorKind::TopLevel { cause: error.kind.into(), log: outcome.log.into() };
                return Err(Error { kind, ..error });
            }
        };
        Ok(Self { interpreted: Some(Arc::new(interpreted)), ..plugin })
    }

    /// Makes an instance that is ready for a call.
    pub(crate) fn instantiate<H: Host>(&self, code: &Code, store: &mut Store<Guest<H>>) -> wasmtime::Result<Instance> {
        // The guest's time does not include linking.
        let linked = store.data_mut().meter.untimed(|| code.linked::<H>())?;
        let snapshot = self.snapshot();
        store.data_mut().meter.keep(snapshot.map_or(0, Snapshot::growth))?;
        let has_pool = matches!(self.interpreted.as_deref(), Some(Interpreted::Snapshot(_, Some(_))));
        if has_pool {
            // An instance from the pool does not pay for being made, so neither does this one.
            store.set_fuel(Limits::default().budget(GuestKind::Interpreted, TOP_LEVEL).fuel)?;
        }
        let (instance, mut memories) =
            memory::observe(snapshot.map_or(0, Snapshot::size), || linked.instantiate(&mut *store));
        if has_pool {
            store.set_fuel(store.data().meter.budget.fuel)?;
        }
        let instance = instance?;
        let guest = store.data_mut();
        guest.instance.memory = memories.pop().filter(|_| memories.is_empty());
        match self.interpreted.as_deref() {
            None => {}
            Some(Interpreted::Snapshot(snapshot, _)) => {
                let differs = || ErrorKind::Incompatible("its instances differ in their memories".into());
                snapshot.apply(guest.memory().filter(|memory| memory.len() == snapshot.size()).ok_or_else(differs)?)?;
                guest.wasi.set_clock(snapshot.clock);
                guest.instance.footprint = guest.meter.instance_bytes();
            }
            Some(Interpreted::Rerun(sources)) => {
                let of_call = std::mem::replace(&mut guest.wasi, WasiState::new(Call::default().seed));
                sources.load(&mut Running::wasm(code, store, instance))?;
                store.data_mut().wasi.take_random_from(&of_call);
            }
        }
        Ok(instance)
    }

    fn snapshot(&self) -> Option<&Snapshot> {
        if let Interpreted::Snapshot(snapshot, _) = self.interpreted.as_deref()? { Some(snapshot) } else { None }
    }
}

impl Sources {
    fn load<H>(&self, guest: &mut Running<'_, H>) -> wasmtime::Result<()> {
        let arguments = (self.name.as_str(), self.main.as_str(), self.files.as_slice());
        let (answer,): (Result<(), String>,) = guest.invoke("interpreter", "load", arguments)?;
        Ok(answer.map_err(|message| ErrorKind::failed(&message))?)
    }
}

/// Fuel and time that were set to suit one call can raise the top level's, and do not lower them.
fn top_level_limits(limits: Limits) -> Limits {
    let default = Limits::default().budget(GuestKind::Interpreted, TOP_LEVEL);
    Limits {
        fuel: limits.fuel.filter(|&fuel| fuel > default.fuel),
        timeout: limits.timeout.filter(|&timeout| timeout > default.timeout),
        ..limits
    }
}

impl<H> Guest<H> {
    /// The instance's memory, if it has exactly one. Imports must not use this.
    #[allow(unsafe_code)]
    fn memory(&mut self) -> Option<&mut [u8]> {
        // SAFETY: the memory belongs to the store whose data is borrowed here, and this module runs between invocations.
        self.instance.memory.as_mut().map(|memory| unsafe { MemoryView::bytes(memory) })
    }
}
