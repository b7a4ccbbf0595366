//! The functions of the WIT interfaces `graph` and `edit`.

pub(crate) mod data;
mod edit;
mod nodes;
mod patterns;
mod structure;
mod values;
mod variables;
mod weights;

pub(crate) use patterns::Patterns;
use tensorcell_sandbox::{Host, Imports};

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
            "edit" => {
                imports.guard(Editor::check_editable);
                edit::define(imports)?;
                structure::define_edits(imports)?;
            }
            "variables" => variables::define(imports)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
