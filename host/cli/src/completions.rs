//! `tensorcell completions`

use clap::{Arg, CommandFactory, ValueHint};
use clap_complete::Shell;
use serde_json::json;

use crate::CommandOutput;
use crate::args::Cli;
use crate::page::Page;

pub fn completions(shell: Shell) -> CommandOutput {
    let mut command = Cli::command().mut_subcommands(|each| each.mut_args(with_value_hint));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tensorcell", &mut script);
    let script = String::from_utf8_lossy(&script);
    let mut page = Page::default();
    for line in script.lines() {
        page.line(line);
    }
    CommandOutput { page, json: json!({ "shell": shell.to_string(), "script": script }) }
}

/// Without a finer hint than "any path", bash splits names at spaces and offers files for any value at all.
fn with_value_hint(arg: Arg) -> Arg {
    let is_folder = arg.get_value_names().is_some_and(|names| names.iter().any(|name| name.as_str() == "DIR"));
    match arg.get_value_hint() {
        ValueHint::AnyPath if is_folder => arg.value_hint(ValueHint::DirPath),
        ValueHint::AnyPath => arg.value_hint(ValueHint::FilePath),
        ValueHint::Unknown if arg.get_action().takes_values() => arg.value_hint(ValueHint::Other),
        _ => arg,
    }
}
