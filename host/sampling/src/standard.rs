//! The embedded plugin with the standard samplers. `make plugins` builds it from `std-plugins/samplers`.

use std::sync::OnceLock;

use tensorcell_plugin::Plugin;

use crate::Result;

/// The plugin that offers `neighbor` and the other standard samplers. It is loaded once per process, on first use.
pub fn standard_plugin() -> Result<Plugin> {
    static PLUGIN: OnceLock<Plugin> = OnceLock::new();
    Ok(Plugin::embedded(&PLUGIN, include_bytes!("../standard.wasm"))?)
}
