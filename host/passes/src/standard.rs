//! The embedded plugin with the standard passes. `make plugins` builds it from `std-plugins/passes`.

use std::sync::OnceLock;

use tensorcell_plugin::Plugin;

use crate::Error;

/// The plugin that offers the `standard` and `cpu` pipelines. It is loaded once per process, on first need.
pub fn standard_plugin() -> Result<Plugin, Error> {
    static PLUGIN: OnceLock<Plugin> = OnceLock::new();
    Ok(Plugin::embedded(&PLUGIN, include_bytes!("../standard.wasm"))?)
}
