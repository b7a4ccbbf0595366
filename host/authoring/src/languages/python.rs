//! Python: componentize-py imports the source, and snapshots CPython in that state.

use std::process::Command;

use super::{Language, interpreted};
use crate::tool::Tool;
use crate::{Project, Result};

pub static PYTHON: Language =
    Language { name: "python", source: "plugin.py", sdks: &["python"], prepare, compile, incremental: false };

const COMPONENTIZE: Tool = Tool { name: "componentize-py", install: "pip install \"componentize-py==0.25.*\"" };

/// Cached bytecode is validated by modification time, so it can miss a quick edit.
const ENTRY: &str = r#"import sys

sys.dont_write_bytecode = True

from tensorcell_sdk._exports import Manifest, Operators, Partitioners, Passes, Samplers, load

load("{{name}}", "plugin")
"#;

fn prepare(project: &Project) -> Result {
    interpreted::prepare(project, &project.sdk().join("tensorcell_entry.py"), ENTRY)
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    let mut command = Command::new(COMPONENTIZE.name);
    command.arg("--wit-path").arg(project.wit()).args(["--world", interpreted::WORLD, "--quiet"]);
    command.args(["componentize", "tensorcell_entry", "-p"]).arg(project.sdk()).arg("-p").arg(&project.dir);
    interpreted::componentize(project, &COMPONENTIZE, &mut command)
}
