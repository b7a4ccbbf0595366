//! Connects a component's imports to the host.
//!
//! Everything is defined under the guest's own import names, so any 1.x version of an interface links, and a
//! function that this host lacks is refused by name.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use wasmtime::AsContextMut;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, InstancePre, Linker};

use crate::error::describe;
use crate::log::one_line;
use crate::{ErrorKind, Guest, Host, Imports, refusals, services, wasi};

/// A guest's imports, linked once for each kind of host that calls it.
#[derive(Default)]
pub(crate) struct LinkCache(RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>>>);

impl LinkCache {
    pub fn get_or_link<L: Any + Clone + Send + Sync>(
        &self,
        link: impl FnOnce() -> Result<L, ErrorKind>,
    ) -> Result<L, ErrorKind> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(linked) = known.get(&TypeId::of::<L>()).and_then(|any| any.downcast_ref()) {
            return Ok(L::clone(linked));
        }
        drop(known);
        let linked = link()?;
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<L>(), Box::new(linked.clone()));
        Ok(linked)
    }
}

/// The refusal of a function that belongs to another kind of plugin.
pub(crate) fn not_offered(interface: &str, function: &str) -> ErrorKind {
    ErrorKind::misuse(format!("called {interface}.{function}, which is not offered here"))
}

/// `log` for `tensorcell:plugin/log@1.2.0`.
pub(crate) fn interface_of(name: &str) -> Option<&str> {
    let (interface, version) = name.strip_prefix("tensorcell:plugin/")?.split_once('@')?;
    version.starts_with("1.").then_some(interface)
}

/// Refuses a component that imports anything but `interfaces` and WASI, and names those imports.
pub(crate) fn check_imports(component: &Component, interfaces: &[&str]) -> Result<(), ErrorKind> {
    let is_known = |name: &str| {
        interface_of(name).is_some_and(|interface| interfaces.contains(&interface))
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
    // A function that is bound by hand replaces the generated one.
    linker.allow_shadowing(true);
    let ty = component.component_type();
    let defers = ty.imports(engine).any(|(name, _)| interface_of(name) == Some(refusals::INTERFACE));
    for (name, import) in ty.imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        if let Some(interface) = wasi::interface_of(name) {
            Imports::wasm(linker.instance(name)?, interface, false).define_wasi(engine, interface, &instance)?;
        }
        let Some(interface) = interface_of(name) else { continue };
        let mut imports = Imports::wasm(linker.instance(name)?, interface, defers && interface != refusals::INTERFACE);
        if services::define(interface, &mut imports)? || H::define(interface, &mut imports)? {
            continue;
        }
        for (function, item) in instance.exports(engine) {
            if matches!(item.ty, ComponentItem::ComponentFunc(_)) {
                let refusal = not_offered(interface, function);
                imports.linker()?.func_new(function, move |mut store, ty, _, results| {
                    if !defers {
                        return Err(refusal.clone().into());
                    }
                    store.data_mut().refusal.defer(refusal.clone())?;
                    for (result, ty) in results.iter_mut().zip(ty.results()) {
                        *result = wasi::empty_value(store.as_context_mut(), &ty)?;
                    }
                    Ok(())
                })?;
            }
        }
    }
    linker.instantiate_pre(component)
}
