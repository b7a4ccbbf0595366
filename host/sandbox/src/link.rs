//! Connects a component's imports to the host.
//!
//! Everything is defined under the guest's own import names, so any 1.x version of an interface links, and a
//! function that this host lacks is refused by name.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, InstancePre, Linker};

use crate::error::describe;
use crate::log::one_line;
use crate::{ErrorKind, Guest, Host, Imports, services, wasi};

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
    for (name, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        if let Some(interface) = wasi::interface_of(name) {
            Imports::new(linker.instance(name)?, interface).define_wasi(engine, interface, &instance)?;
        }
        let Some(interface) = interface_of(name) else { continue };
        let mut imports = Imports::new(linker.instance(name)?, interface);
        if services::define(interface, &mut imports)? || H::define(interface, &mut imports)? {
            continue;
        }
        for (function, item) in instance.exports(engine) {
            if matches!(item.ty, ComponentItem::ComponentFunc(_)) {
                let refusal = ErrorKind::misuse(format!("called {interface}.{function}, which is not offered here"));
                imports.instance.func_new(function, move |_, _, _, _| Err(refusal.clone().into()))?;
            }
        }
    }
    linker.instantiate_pre(component)
}
