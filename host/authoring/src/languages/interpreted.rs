//! What Python and JavaScript share. Their SDKs export every kind of plugin, and the source says what is offered.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::error::At;
use crate::tool::Tool;
use crate::{Project, Result, embedded};

pub const WORLD: &str = "scripted-plugin";

/// Adds [`WORLD`] to the unpacked WIT, and writes the module that joins the SDK to the author's source.
pub fn prepare(project: &Project, entry: &Path, text: &str) -> Result {
    let includes = "include pass-plugin; include sampler-plugin; include operator-plugin; include partitioner-plugin; \
                    include interpreter-support;";
    let world = format!("package tensorcell:plugin@1.0.0;\n\nworld {WORLD} {{ {includes} }}\n");
    embedded::write_if_changed(&project.wit().join("scripted.wit"), world)?;
    embedded::write_if_changed(entry, text.replace("{{name}}", &project.name))
}

/// Runs a command that takes `-o FILE`, and returns what it wrote.
pub fn componentize(project: &Project, tool: &Tool, command: &mut Command) -> Result<Vec<u8>> {
    let source = project.dir.join(project.language.source);
    fs::metadata(&source).at(&source)?;
    let output = project.scratch().join("component.wasm");
    tool.run(command.current_dir(&project.dir).arg("-o").arg(&output))?;
    fs::read(&output).and_then(|component| fs::remove_file(&output).map(|()| component)).at(&output)
}
