//! The embedded plugins with the standard passes. `make plugins` builds them from `std-plugins/passes`.

use std::sync::OnceLock;

use tensorcell_plugin::Plugin;

use crate::Error;

/// The plugin that offers the `standard` and `cpu` pipelines. It is loaded once per process, on first need.
pub fn standard_plugin() -> Result<Plugin, Error> {
    static PLUGIN: OnceLock<Plugin> = OnceLock::new();
    Ok(Plugin::embedded(&PLUGIN, include_bytes!("../standard.wasm"))?)
}

/// The plugin with `convert-opset`, `make-dynamic` and `count-costs`. It has the standard one's name, and is a component
/// of its own so that other runs do not wait for it to load.
pub fn extra_plugin() -> Result<Plugin, Error> {
    static PLUGIN: OnceLock<Plugin> = OnceLock::new();
    Ok(Plugin::embedded(&PLUGIN, include_bytes!("../extra.wasm"))?)
}
