//! Turns a compiler's output into the component that is published.

use wasm_encoder::{Module, RawSection};
use wasmparser::{Parser, Payload};
use wit_component::ComponentEncoder;

use crate::{Error, Result};

/// Wraps a core module, whose bindings hold its world, as a component. A component is left as it is.
pub fn wrap(wasm: &[u8], line_tables: bool) -> Result<Vec<u8>> {
    if Parser::is_component(wasm) {
        return Ok(wasm.into());
    }
    let refuse = |error: &dyn std::fmt::Display| Error::Build(format!("the compiled module is no plugin: {error:#}"));
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload.map_err(|error| refuse(&error))?;
        let is_table = matches!(&payload, Payload::CustomSection(section) if section.name().starts_with(".debug_"));
        if let Some((id, range)) = payload.as_section().filter(|_| line_tables || !is_table) {
            module.section(&RawSection { id, data: &wasm[range.start as usize..range.end as usize] });
        }
    }
    let mut encoder = ComponentEncoder::default();
    encoder.validate(true).module(module.as_slice()).and_then(|it| it.encode()).map_err(|error| refuse(&error))
}
