//! Connects a component's imports to the host.
//!
//! Everything is defined under the guest's own import names, so any 1.x version of an interface links, and a
//! function that this host lacks is refused by name.

use wasmtime::StoreContextMut;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentNamedList, InstancePre, Lift, Linker, LinkerInstance, Lower};

use crate::call::metered;
use crate::error::describe;
use crate::log::one_line;
use crate::{ErrorKind, Guest, Meter, OptionValue, wasi};

/// Every interface of the WIT package that a plugin may import.
const INTERFACES: &[&str] =
    &["log", "options", "files", "graph", "types", "edit", "variables", "measure", "topology", "answer", "operands"];

/// Crossing the boundary takes about this many nanoseconds.
const FUEL_PER_IMPORT: u64 = 100;

/// The host's side of one kind of plugin, and the state of one call into it.
pub trait Host: Sized + 'static {
    /// Defines the functions of `interface`, such as `graph`, or returns false if it belongs to another kind of
    /// plugin. Calling one of those stops the guest.
    fn define(interface: &str, imports: &mut Imports<'_, Self>) -> wasmtime::Result<bool>;
}

/// The host while a plugin describes itself.
impl Host for () {
    fn define(_: &str, _: &mut Imports<'_, Self>) -> wasmtime::Result<bool> {
        Ok(false)
    }
}

/// The functions of one imported interface.
pub struct Imports<'a, H: 'static>(pub(crate) LinkerInstance<'a, Guest<H>>, Guard<H>);

type Guard<H> = fn(&H) -> Result<(), ErrorKind>;

impl<H: Host> Imports<'_, H> {
    /// Lets `guard` refuse each call of the functions that [`define`](Self::define) is given from now on.
    pub fn guard(&mut self, guard: Guard<H>) {
        self.1 = guard;
    }

    /// Defines a function whose parameters and results are tuples. It must charge the meter for whatever takes more
    /// than constant time, and must not block. An error stops the guest.
    pub fn define<P, R>(
        &mut self,
        name: &'static str,
        function: impl Fn(&mut H, &mut Meter, P) -> Result<R, ErrorKind> + Send + Sync + 'static,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        let guard = self.1;
        self.define_on_guest(name, move |guest, params| {
            guard(&guest.host).and_then(|()| function(&mut guest.host, &mut guest.meter, params))
        })
    }

    pub(crate) fn define_on_guest<P, R>(
        &mut self,
        name: &'static str,
        function: impl Fn(&mut Guest<H>, P) -> Result<R, ErrorKind> + Send + Sync + 'static,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        self.0.func_wrap(name, move |store: StoreContextMut<Guest<H>>, params| {
            answer(store, name, |guest| function(guest, params))
        })
    }

    fn define_log(&mut self) -> wasmtime::Result<()> {
        self.define_on_guest("write", |guest, (text,): (String,)| {
            guest.meter.charge_each(text.len(), 4)?;
            guest.log.write(&text);
            Ok(())
        })?;
        self.define_on_guest("panic", |_, (text,): (String,)| Err::<(), _>(ErrorKind::Panicked(one_line(&text))))
    }

    fn define_options(&mut self) -> wasmtime::Result<()> {
        macro_rules! getter {
            ($name:literal, $variant:ident) => {
                self.define_on_guest(concat!("get-", $name), |guest, (key,): (String,)| match guest.options.get(&key) {
                    Some(OptionValue::$variant(value)) => Ok((value.to_owned(),)),
                    _ => Err(ErrorKind::misuse(format_args!("no option `{key:.64}` of type {} is declared", $name))),
                })
            };
        }
        getter!("bool", Bool)?;
        getter!("int", Int)?;
        getter!("float", Float)?;
        getter!("string", String)
    }

    fn define_files(&mut self) -> wasmtime::Result<()> {
        self.define_on_guest("read", |guest, (path,): (String,)| {
            guest.meter.charge_each(path.len(), 1)?;
            Ok((guest.folders.read(&mut guest.meter, &path)?,))
        })?;
        self.define_on_guest("write", |guest, (path, data): (String, Vec<u8>)| {
            guest.meter.charge_each(path.len(), 1)?;
            Ok((guest.folders.write(&mut guest.meter, &path, &data)?,))
        })
    }
}

/// Does the work of the import `name` at the guest's expense, and names it in a refusal.
pub(crate) fn answer<H, R>(
    store: StoreContextMut<Guest<H>>,
    name: &str,
    work: impl FnOnce(&mut Guest<H>) -> Result<R, ErrorKind>,
) -> wasmtime::Result<R> {
    let result = metered(store, |guest| guest.meter.charge(FUEL_PER_IMPORT).and_then(|()| work(guest)))?;
    result.map_err(|kind| match kind {
        ErrorKind::Misuse(reason) => ErrorKind::Misuse(format!("{name}: {reason}")).into(),
        other => other.into(),
    })
}

/// `graph` for `tensorcell:plugin/graph@1.2.0`.
pub(crate) fn interface_of(name: &str) -> Option<&str> {
    let (interface, version) = name.strip_prefix("tensorcell:plugin/")?.split_once('@')?;
    version.starts_with("1.").then_some(interface)
}

/// Refuses a component that imports anything but our own interfaces and WASI's, naming all that it should not.
pub(crate) fn check_imports(component: &Component) -> Result<(), ErrorKind> {
    let is_known = |name: &str| {
        interface_of(name).is_some_and(|interface| INTERFACES.contains(&interface))
            || wasi::interface_of(name).is_some()
    };
    let ty = component.component_type();
    let names = ty.imports(component.engine()).map(|(name, _)| name);
    let unknown: Vec<_> = names.filter(|name| !is_known(name)).take(32).map(one_line).collect();
    if unknown.is_empty() { Ok(()) } else { Err(ErrorKind::UnknownImports(unknown)) }
}

pub(crate) fn link<H: Host>(component: &Component) -> Result<InstancePre<Guest<H>>, ErrorKind> {
    try_link(component).map_err(|error| ErrorKind::Incompatible(describe(&error)))
}

fn try_link<H: Host>(component: &Component) -> wasmtime::Result<InstancePre<Guest<H>>> {
    let engine = component.engine();
    let mut linker = Linker::new(engine);
    for (name, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        let mut imports = Imports(linker.instance(name)?, |_| Ok(()));
        if let Some(interface) = wasi::interface_of(name) {
            imports.define_wasi(engine, interface, &instance)?;
        }
        let Some(interface) = interface_of(name) else { continue };
        match interface {
            "log" => imports.define_log()?,
            "options" => imports.define_options()?,
            "files" => imports.define_files()?,
            _ if H::define(interface, &mut imports)? => {}
            _ => {
                for (function, item) in instance.exports(engine) {
                    if matches!(item.ty, ComponentItem::ComponentFunc(_)) {
                        let refusal =
                            ErrorKind::misuse(format!("called {interface}.{function}, which is not offered here"));
                        imports.0.func_new(function, move |_, _, _, _| Err(refusal.clone().into()))?;
                    }
                }
            }
        }
    }
    linker.instantiate_pre(component)
}
