//! Loading a pipeline file, and describing one for `tensorcell inspect`.

use std::path::Path;

use serde_json::{Value, json};
use tensorcell::{LoadOptions, PassSpec, Pipeline, PipelineFile};

use crate::page::Page;
use crate::{CommandOutput, loading};

pub fn load(path: &Path, options: &LoadOptions) -> tensorcell::Result<Pipeline> {
    let task = "Compiling the pipeline's plugins, which only their first load does";
    loading::with_spinner(task, || tensorcell::load_pipeline(path, &loading::with_compiler(options)))
}

/// It loads no plugin.
pub fn describe(path: &Path) -> anyhow::Result<CommandOutput> {
    let file = PipelineFile::read(path)?;
    let mut page = Page::default();
    page.line(format_args!("Pipeline {}  {}", path.display(), file.description));
    let mut plugins = Vec::new();
    let mut rows = Vec::new();
    for plugin in &file.plugins {
        let digest = file.digest(plugin)?;
        let pin = plugin.sha256.as_ref().map_or("missing", |pin| if *pin == digest { "matches" } else { "differs" });
        let path = plugin.path.display().to_string();
        plugins.push(json!({ "path": path, "sha256": digest, "pin": pin }));
        rows.push([path, pin.into(), digest]);
    }
    page.table(["Plugin", "Pin", "SHA-256 of the file"], rows);
    let shapes = Vec::from_iter(file.shapes.iter().map(|shape| format!("{}={:?}", shape.name, shape.dims)));
    page.table(["Shape"], shapes.iter().map(|shape| [shape.clone()]));
    let passes = || file.passes.iter().map(|(pass, _)| pass);
    let options = |pass: &PassSpec| Vec::from_iter(pass.options.iter().map(|(key, value)| format!("{key}={value}")));
    page.table(["Pass", "Options"], passes().map(|pass| [pass.name.clone(), options(pass).join("  ")]));
    let skipped = Vec::from_iter(file.skipped.iter().map(|(name, _)| name.clone()));
    page.table(["Skipped"], skipped.iter().map(|name| [name.clone()]));
    if file.check {
        page.blank_line();
        page.line("The standard passes get the numeric check too");
    }
    let entry = |pass: &PassSpec| json!({ "name": pass.name, "options": Value::from_iter(pass.options.clone()) });
    let json = json!({
        "kind": "pipeline", "description": file.description, "plugins": plugins, "shapes": shapes,
        "passes": Vec::from_iter(passes().map(entry)), "skip": skipped, "check": file.check,
    });
    Ok(CommandOutput { page, json })
}
