//! The functions of the WIT interfaces `graph`, `types`, `edit`, `variables` and `measure`.

pub(crate) mod data;
mod edit;
mod measure;
mod nodes;
mod patterns;
mod structure;
mod types;
mod values;
mod variables;
mod weights;

pub(crate) use measure::Measurement;
pub(crate) use patterns::Patterns;
use tensorcell_sandbox::{Host, Imports};
pub(crate) use types::Types;

use crate::editor::Editor;

impl Host for Editor {
    fn define(interface: &str, imports: &mut Imports<'_, Self>) -> wasmtime::Result<bool> {
        match interface {
            "graph" => {
                nodes::define(imports)?;
                values::define(imports)?;
                weights::define(imports)?;
                structure::define_questions(imports)?;
                patterns::define(imports)?;
            }
            "types" => types::define(imports)?,
            "edit" => {
                imports.guard(Editor::check_editable);
                edit::define(imports)?;
                structure::define_edits(imports)?;
            }
            "variables" => variables::define(imports)?,
            "measure" => measure::define(imports)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
