//! The host side of a plugin's imports, and the adapter that meters every call of one.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentNamedList, HasData, Lift, LinkerInstance, Lower};

use crate::bindgen::runtime;
use crate::borrowed::BufferAccess;
use crate::call::with_store_fuel;
use crate::{ErrorKind, Guest, Meter};

/// A call from the guest to the host takes about this many nanoseconds.
const FUEL_PER_IMPORT: u64 = 100;

/// The result of host work for a guest. An error stops the guest.
pub type HostResult<T> = Result<T, ErrorKind>;

/// The host's side of one kind of plugin, and the state of one call into it.
pub trait Host: Sized + 'static {
    /// Defines the functions of `interface` with the `add_to_linker_instance` that [`bindgen!`](crate::bindgen!)
    /// generated for it. Returns false if it belongs to another kind of plugin: calling its functions stops the guest.
    fn define(interface: &str, imports: &mut Imports<'_, Guest<Self>>) -> wasmtime::Result<bool>;

    /// Whether [`guard`](Self::guard) runs before each call of this function. It is evaluated once, when linking.
    fn is_guarded(_interface: &str, _function: &str) -> bool {
        false
    }

    /// Allows or refuses a call of a guarded function.
    fn guard(&self) -> HostResult<()> {
        Ok(())
    }
}

/// The host while a plugin describes itself.
impl Host for () {
    fn define(_: &str, _: &mut Imports<'_, Guest<Self>>) -> wasmtime::Result<bool> {
        Ok(false)
    }
}

/// A host with the meter that its work is charged to. The generated traits are implemented on this type.
///
/// A method must charge the meter for whatever takes more than constant time, and must not block. No method needs a
/// wasmtime store, so native code can call them too, with [`Meter::unlimited`]. It must then apply [`Host::guard`].
pub struct Metered<'a, H> {
    /// The host's state.
    pub host: &'a mut H,
    /// Counts fuel and memory.
    pub meter: &'a mut Meter,
    pub(crate) buffers: Option<&'a mut dyn BufferAccess>,
}

impl<'a, H> Metered<'a, H> {
    /// Pairs a host with a meter.
    pub fn new(host: &'a mut H, meter: &'a mut Meter) -> Self {
        Self { host, meter, buffers: None }
    }
}

impl<H> Guest<H> {
    /// The `host_getter` to pass to a generated `add_to_linker_instance::<_, Guest<H>>`.
    pub fn metered(&mut self) -> Metered<'_, H> {
        Metered { host: &mut self.host, meter: &mut self.meter, buffers: Some(&mut self.buffers) }
    }
}

impl<H: 'static> HasData for Guest<H> {
    type Data<'a> = Metered<'a, H>;
}

/// The functions of one imported interface. `T` is always a [`Guest`].
///
/// Generated code puts no bounds on `T`, so what the adapter needs of it is kept in function pointers.
pub struct Imports<'a, T: 'static> {
    pub(crate) instance: LinkerInstance<'a, T>,
    interface: &'a str,
    meter: fn(&mut T) -> &mut Meter,
    is_guarded: fn(&str, &str) -> bool,
    guard: fn(&T) -> HostResult<()>,
}

impl<'a, H: Host> Imports<'a, Guest<H>> {
    pub(crate) fn new(instance: LinkerInstance<'a, Guest<H>>, interface: &'a str) -> Self {
        Self { instance, interface, meter: Guest::meter, is_guarded: H::is_guarded, guard: |guest| guest.host.guard() }
    }
}

impl<T> Imports<'_, T> {
    /// Defines a metered function whose parameters and results are tuples. Generated code calls this.
    pub fn func_wrap<P, R>(
        &mut self,
        name: &'static str,
        function: impl Fn(runtime::StoreContextMut<'_, T>, P) -> HostResult<R> + Send + Sync + 'static,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        let adapter = self.adapter(name);
        self.instance.func_wrap(name, move |store: StoreContextMut<T>, params| {
            adapter.call(store, |data| function(runtime::StoreContextMut(data), params))
        })
    }

    pub(crate) fn adapter(&self, name: &'static str) -> Adapter<T> {
        let guard = (self.is_guarded)(self.interface, name).then_some(self.guard);
        Adapter { name, meter: self.meter, guard }
    }
}

/// What happens around each call of one import.
pub(crate) struct Adapter<T> {
    name: &'static str,
    meter: fn(&mut T) -> &mut Meter,
    guard: Option<fn(&T) -> HostResult<()>>,
}

impl<H> Adapter<Guest<H>> {
    pub fn unguarded(name: &'static str) -> Self {
        Self { name, meter: Guest::meter, guard: None }
    }
}

impl<T> Adapter<T> {
    /// Charges the guest for the call, applies the guard, does the work, and names the import in a refusal.
    pub fn call<R>(
        &self,
        store: StoreContextMut<T>,
        work: impl FnOnce(&mut T) -> HostResult<R>,
    ) -> wasmtime::Result<R> {
        let result = with_store_fuel(store, self.meter, FUEL_PER_IMPORT, |data| {
            if let Some(guard) = self.guard {
                guard(data)?;
            }
            work(data)
        })?;
        result.map_err(|kind| named(self.name, kind))
    }
}

#[cold]
fn named(function: &str, kind: ErrorKind) -> wasmtime::Error {
    match kind {
        ErrorKind::Misuse(reason) => ErrorKind::Misuse(format!("{function}: {reason}")).into(),
        other => other.into(),
    }
}
