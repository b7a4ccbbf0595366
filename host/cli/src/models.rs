//! Loading a model, and telling the user what was read and chosen on the way.

use std::path::Path;

use serde_json::{Value, json};
use tensorcell::Model;

use crate::page::Page;

pub fn load(path: &Path, params: Option<&Path>, page: &mut Page) -> tensorcell::Result<Model> {
    let model = Model::load_with_params(path, params)?;
    for file in model.data_files() {
        page.line(format_args!("Read weights from {}", file.display()));
    }
    for note in crate::wording::all_worded(model.notes()).iter() {
        page.line(note);
    }
    Ok(model)
}

/// Every file that these models were read from.
pub fn files_json<'a>(models: impl IntoIterator<Item = &'a Model>) -> Value {
    models.into_iter().flat_map(Model::files).map(|file| file.display().to_string()).collect()
}

/// Adds to an object where the model came from.
pub fn extend_json(model: &Model, object: &mut Value) {
    object["files"] = files_json([model]);
    object["params"] = json!(model.params().map(|path| path.display().to_string()));
    object["notes"] = json!(crate::wording::all_worded(model.notes()));
}
