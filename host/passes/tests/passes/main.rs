//! The passes, through the committed plugins.

mod cases;
mod examples;
mod misbehaving;
mod partitioners;
mod random;
mod registry;
mod scale;
mod selection;
mod types;

use std::path::Path;

use tensorcell_ir::{Module, text};
use tensorcell_passes::{Error, Report, Schedule};
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{Cancel, Limits, LoadOptions};

/// Loads a plugin by its path in the repository, without the extension.
fn load(path: &str, options: &LoadOptions) -> Result<Plugin, tensorcell_sandbox::Error> {
    Plugin::load(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).with_extension("wasm"), options)
}

fn example(name: &str) -> Plugin {
    load(&format!("example-passes/{name}"), &LoadOptions::default()).unwrap()
}

fn parse(source: &str) -> Module {
    text::parse(source).unwrap_or_else(|error| panic!("{error} in {source}"))
}

/// Runs the passes named in `passes`, with spaces between them, and verifies the module whatever the outcome.
fn run(module: &mut Module, plugins: &[Plugin], passes: &str) -> Result<Report, Error> {
    run_allowing(false, module, plugins, passes)
}

/// The same, and says whether to keep changes that cannot be checked.
fn run_allowing(unchecked: bool, module: &mut Module, plugins: &[Plugin], passes: &str) -> Result<Report, Error> {
    let specs: Vec<_> = passes.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let result = Schedule::new(plugins, &specs, &[], Limits::default(), None)?
        .allowing_unchecked(unchecked)
        .run(module, &Cancel::default());
    module.verify().unwrap();
    result
}
