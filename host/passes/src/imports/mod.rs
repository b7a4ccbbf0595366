//! The host functions that passes and partitioners import: one file for each WIT interface.
//!
//! To add one, declare it in `wit/`, and implement the method that the compiler then asks for. See [`Metered`] for
//! what a method must do.
//!
//! [`Metered`]: tensorcell_sandbox::Metered

pub(crate) mod data;
mod edit;
mod graph;
mod measure;
mod opsets;
mod registry;
mod report;
mod signature;
mod structure;
mod types;
mod variables;

pub(crate) use graph::Patterns;
pub(crate) use measure::Measurement;
pub(crate) use opsets::FormerVersions;
pub(crate) use report::Reporting;
pub(crate) use structure::LoadedFiles;
use tensorcell_arrays::{Arrays, HasArrays};
use tensorcell_sandbox::{Guest, Host, HostResult, Imports};
pub(crate) use types::Types;

use crate::editor::Editor;
use crate::wit;

impl Host for Editor {
    fn define(interface: &str, imports: &mut Imports<'_, Guest<Self>>) -> wasmtime::Result<bool> {
        let add = match interface {
            "graph" => wit::graph::add_to_linker_instance::<_, Guest<Self>>,
            "types" => wit::types::add_to_linker_instance::<_, Guest<Self>>,
            "registry" => wit::registry::add_to_linker_instance::<_, Guest<Self>>,
            "opsets" => wit::opsets::add_to_linker_instance::<_, Guest<Self>>,
            "edit" => wit::edit::add_to_linker_instance::<_, Guest<Self>>,
            "signature" => wit::signature::add_to_linker_instance::<_, Guest<Self>>,
            "structure" => wit::structure::add_to_linker_instance::<_, Guest<Self>>,
            "variables" => wit::variables::add_to_linker_instance::<_, Guest<Self>>,
            "measure" => wit::measure::add_to_linker_instance::<_, Guest<Self>>,
            "report" => wit::report::add_to_linker_instance::<_, Guest<Self>>,
            "arrays" => return tensorcell_arrays::define(imports),
            _ => return Ok(false),
        };
        add(imports, Guest::metered)?;
        Ok(true)
    }

    /// Functions that change the model. A new one in these interfaces counts as such unless it is listed.
    fn is_guarded(interface: &str, function: &str) -> bool {
        const READERS: &[&str] = &[
            "is-auxiliary",
            "variable-options",
            "metadata",
            "description",
            "function-of",
            "references",
            "load-arrays",
        ];
        matches!(interface, "edit" | "signature" | "structure" | "variables") && !READERS.contains(&function)
            || (interface, function) == ("opsets", "set-version")
    }

    fn guard(&self) -> HostResult<()> {
        self.check_editable()
    }
}

impl HasArrays for Editor {
    fn arrays(&mut self) -> &mut Arrays {
        &mut self.arrays
    }
}
