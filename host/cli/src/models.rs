//! Loading a model, and telling the user what was chosen on the way.

use std::path::Path;

use serde_json::{Value, json};
use tensorcell::Model;

use crate::page::Page;

pub fn load(path: &Path, params: Option<&Path>, page: &mut Page) -> tensorcell::Result<Model> {
    let model = params.map_or_else(|| Model::load(path), |params| Model::load_mxnet(path, params))?;
    model.notes().iter().for_each(|note| page.line(note));
    Ok(model)
}

/// Adds to an object where the model's parameters came from.
pub fn extend_json(model: &Model, object: &mut Value) {
    object["params"] = json!(model.params().map(|path| path.display().to_string()));
    object["notes"] = json!(model.notes());
}
