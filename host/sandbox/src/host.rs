//! The host side of a plugin's imports, and the adapter that meters every call of one.

use tensorcell_base::Setting;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentNamedList, HasData, Lift, LinkerInstance, Lower};

use crate::bindgen::runtime;
use crate::borrowed::BufferAccess;
use crate::call::with_store_fuel;
use crate::files::{Folders, GrantedFile};
use crate::native::{FromValue, Functions, ToValue};
use crate::refusals::Refusal;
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

/// The host of the running call. An instance that waits for its next call has none.
pub(crate) struct HostSlot<H>(Option<H>);

const NO_HOST: &str = "a guest runs only during a call";

impl<H> HostSlot<H> {
    pub fn new(host: H) -> Self {
        Self(Some(host))
    }

    pub fn get(&self) -> &H {
        self.0.as_ref().expect(NO_HOST)
    }

    pub fn get_mut(&mut self) -> &mut H {
        self.0.as_mut().expect(NO_HOST)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn take(&mut self) -> H {
        self.0.take().expect(NO_HOST)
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
    /// The granted folders, and where to note a missing grant.
    pub(crate) folders: Option<(&'a Folders, &'a mut Option<Setting>)>,
}

impl<'a, H> Metered<'a, H> {
    /// Pairs a host with a meter.
    pub fn new(host: &'a mut H, meter: &'a mut Meter) -> Self {
        Self { host, meter, buffers: None, folders: None }
    }

    /// Finds a file that the guest may read. The inner error is the guest's to handle.
    pub fn granted_file(&mut self, path: &str) -> HostResult<Result<GrantedFile, String>> {
        self.meter.charge_each(path.len(), 1)?;
        let (folders, missing_grant) = self.folders.as_mut().ok_or_else(|| ErrorKind::misuse("there are no files"))?;
        **missing_grant = folders.missing(Setting::ReadGrant);
        folders.locate(self.meter, path)
    }
}

impl<H> Guest<H> {
    /// The `host_getter` to pass to a generated `add_to_linker_instance::<_, Guest<H>>`.
    pub fn metered(&mut self) -> Metered<'_, H> {
        Metered {
            host: self.host.get_mut(),
            meter: &mut self.meter,
            buffers: Some(&mut self.buffers),
            folders: Some((&self.folders, &mut self.missing_grant)),
        }
    }
}

impl<H: 'static> HasData for Guest<H> {
    type Data<'a> = Metered<'a, H>;
}

/// The functions of one imported interface. `T` is always a [`Guest`].
///
/// Generated code puts no bounds on `T`, so what the adapter needs of it is kept in function pointers.
pub struct Imports<'a, T: 'static> {
    pub(crate) target: Target<'a, T>,
    interface: &'a str,
    meter: fn(&mut T) -> &mut Meter,
    is_guarded: fn(&str, &str) -> bool,
    guard: fn(&T) -> HostResult<()>,
    refusal: Option<fn(&mut T) -> &mut Refusal>,
}

/// Where functions are defined.
pub(crate) enum Target<'a, T: 'static> {
    Wasm(LinkerInstance<'a, T>),
    Native(&'a mut Functions<T>),
}

impl<'a, H: Host> Imports<'a, Guest<H>> {
    /// With `defers`, a refused call returns. See [`Refusal`].
    pub(crate) fn wasm(instance: LinkerInstance<'a, Guest<H>>, interface: &'a str, defers: bool) -> Self {
        let imports = Self::new(Target::Wasm(instance), interface);
        if defers { Self { refusal: Some(|guest| &mut guest.refusal), ..imports } } else { imports }
    }

    pub(crate) fn native(functions: &'a mut Functions<Guest<H>>, interface: &'a str) -> Self {
        Self::new(Target::Native(functions), interface)
    }

    fn new(target: Target<'a, Guest<H>>, interface: &'a str) -> Self {
        let guard = |guest: &Guest<H>| guest.host.get().guard();
        Self { target, interface, meter: Guest::meter, is_guarded: H::is_guarded, guard, refusal: None }
    }
}

impl<'a, T> Imports<'a, T> {
    /// Defines a metered function whose parameters and results are tuples. Generated code calls this.
    pub fn func_wrap<P, R>(
        &mut self,
        name: &'static str,
        function: impl Fn(runtime::StoreContextMut<'_, T>, P) -> HostResult<R> + Send + Sync + 'static,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + FromValue + 'static,
        R: ComponentNamedList + Lower + ToValue + 'static,
    {
        let adapter = self.adapter(name);
        match &mut self.target {
            Target::Wasm(instance) => instance.func_wrap(name, move |store: StoreContextMut<T>, params| {
                adapter.call_or(store, R::zero, |data| function(runtime::StoreContextMut(data), params))
            }),
            Target::Native(functions) => {
                let call = move |data: &mut T, params| {
                    adapter.guarded(data, |data| {
                        let params = P::from_value(params).ok_or_else(|| ErrorKind::misuse("mistyped arguments"))?;
                        function(runtime::StoreContextMut(data), params).map(R::into_value)
                    })
                };
                functions.insert(name, Box::new(call));
                Ok(())
            }
        }
    }

    /// For what only a component can import.
    pub(crate) fn linker(&mut self) -> HostResult<&mut LinkerInstance<'a, T>> {
        match &mut self.target {
            Target::Wasm(instance) => Ok(instance),
            Target::Native(_) => Err(ErrorKind::Incompatible(format!("a native guest has no {}", self.interface))),
        }
    }

    pub(crate) fn adapter(&self, name: &'static str) -> Adapter<T> {
        let guard = (self.is_guarded)(self.interface, name).then_some(self.guard);
        Adapter { name, meter: self.meter, guard, refusal: self.refusal }
    }
}

/// What happens around each call of one import.
pub(crate) struct Adapter<T> {
    name: &'static str,
    meter: fn(&mut T) -> &mut Meter,
    guard: Option<fn(&T) -> HostResult<()>>,
    /// Set if refusals are deferred.
    refusal: Option<fn(&mut T) -> &mut Refusal>,
}

impl<H> Adapter<Guest<H>> {
    pub fn unguarded(name: &'static str) -> Self {
        Self { name, meter: Guest::meter, guard: None, refusal: None }
    }
}

impl<T> Adapter<T> {
    /// Charges the guest for the call, and does the [`guarded`](Self::guarded) work.
    pub fn call<R>(
        &self,
        store: StoreContextMut<T>,
        work: impl FnOnce(&mut T) -> HostResult<R>,
    ) -> wasmtime::Result<R> {
        Ok(with_store_fuel(store, self.meter, FUEL_PER_IMPORT, |data| self.guarded(data, work))??)
    }

    /// Like [`call`](Self::call), but returns `zero` for a refusal that is deferred.
    pub fn call_or<R>(
        &self,
        store: StoreContextMut<T>,
        zero: impl FnOnce() -> R,
        work: impl FnOnce(&mut T) -> HostResult<R>,
    ) -> wasmtime::Result<R> {
        let deferring = |data: &mut T| {
            self.refusal.map_or(Ok(()), |refusal| refusal(data).check())?;
            self.guarded(data, work).or_else(|kind| match self.refusal {
                Some(refusal) => refusal(data).defer(kind).map(|()| zero()),
                None => Err(kind),
            })
        };
        Ok(with_store_fuel(store, self.meter, FUEL_PER_IMPORT, deferring)??)
    }

    /// Applies the guard, does the work, and names the import in a refusal.
    fn guarded<R>(&self, data: &mut T, work: impl FnOnce(&mut T) -> HostResult<R>) -> HostResult<R> {
        let allowed = self.guard.map_or(Ok(()), |guard| guard(data));
        allowed.and_then(|()| work(data)).map_err(|kind| named(self.name, kind))
    }
}

#[cold]
fn named(function: &str, kind: ErrorKind) -> ErrorKind {
    match kind {
        ErrorKind::Misuse(reason) => ErrorKind::Misuse(format!("{function}: {reason}")),
        other => other,
    }
}
