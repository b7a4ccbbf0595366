//! JavaScript: jco bundles the source, runs it, and snapshots SpiderMonkey in that state.

use std::process::Command;

use super::{Language, interpreted};
use crate::tool::Tool;
use crate::{Project, Result};

pub static JS: Language =
    Language { name: "js", source: "plugin.js", sdks: &["js"], prepare, compile, incremental: false };

const JCO: Tool = Tool { name: "jco (with Node 20 or later)", install: "npm install -g @bytecodealliance/jco@1.42" };

const ENTRY: &str = r#"import { load } from "./exports.js";
import * as plugin from "../../../plugin.js";

export const { manifest, passes, samplers, operators, partitioners } = load("{{name}}", plugin);
"#;

fn prepare(project: &Project) -> Result {
    interpreted::prepare(project, &project.sdk().join("entry.js"), ENTRY)
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    let mut command = Command::new(if cfg!(windows) { "jco.cmd" } else { "jco" });
    command.arg("componentize").arg(project.sdk().join("entry.js")).arg("--wit").arg(project.wit());
    command.args(["--world-name", interpreted::WORLD, "--disable", "http", "fetch-event"]);
    command.args(["--bundle", "--bundle-config"]).arg(project.sdk().join("bundle.mjs"));
    interpreted::componentize(project, &JCO, &mut command)
}
