//! The `tensorcell` command: flags in, a report out.
//!
//! It holds no logic that another front end would need.
//! It is a library so that the Python package can carry the command.

#![forbid(unsafe_code)]

mod access;
mod analyze;
mod args;
mod authoring;
mod compiler;
mod completions;
mod convert;
mod counts;
mod diff;
mod graphs;
mod inspect;
mod loading;
mod models;
mod optimize;
mod out_of_memory;
mod page;
mod passes;
mod pipelines;
mod printing;
mod reports;
mod run;
mod sample;
mod unfolded;
mod usage_hints;
mod values;
mod wording;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;
use serde_json::{Value, json};
use tensorcell::{Compiler, Error, escape};

use crate::args::{Cli, Command};
pub use crate::compiler::{configured_compiler, this_program};
pub use crate::out_of_memory::exit_if_running;
use crate::page::Page;

/// How many of a failed plugin's last log lines are shown.
const LOG_TAIL: usize = 20;

/// A command's result, as text and as JSON.
struct CommandOutput {
    page: Page,
    json: Value,
}

/// What a sampler had logged, as context on its error.
#[derive(Debug)]
struct SamplerLog(Vec<String>);

impl std::fmt::Display for SamplerLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

/// Runs a command line, whose first word is the program's name, and returns the exit code. `compiler` starts this
/// program again, to compile plugins.
pub fn main(arguments: impl IntoIterator<Item = OsString>, compiler: Compiler) -> u8 {
    let arguments = Vec::from_iter(arguments);
    if matches!(&arguments[..], [_, argument] if argument == Compiler::ARGUMENT) {
        Compiler::serve();
    }
    loading::COMPILER.get_or_init(|| configured_compiler(compiler));
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(mut error) => {
            usage_hints::add_tip(&mut error, &arguments);
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let _running = out_of_memory::Running::start(cli.json);
    let mut error_message = None;
    let mut run = || match &cli.command {
        Command::Optimize(args) => optimize::optimize(args),
        Command::Analyze(args) => analyze::analyze(args),
        Command::Run(args) => run::run(args),
        Command::Sample(args) => sample::sample(args),
        Command::Convert(args) => convert::convert(args),
        Command::Inspect(args) => inspect::inspect(args),
        Command::Diff(args) => diff::diff(args),
        Command::Completions { shell } => Ok(completions::completions(*shell)),
        Command::New(args) => authoring::new(args),
        Command::Build(args) => authoring::build(args),
        Command::Test(args) => authoring::test(args).map(|(out, failures)| {
            error_message = failures;
            out
        }),
    };
    let result = tensorcell_ir::memory::catch(|| Ok::<_, Error>(run())).unwrap_or_else(|error| Err(error.into()));
    let mut out = result
        .unwrap_or_else(|error| failure(&error, error_message.insert(usage_hints::message(&cli.command, &error))));
    if let Some((_, passes)) = cli.command.model_and_passes() {
        passes.printed.add_to(&passes.print_after, &mut out);
    }
    let text = if cli.json { format!("{:#}\n", out.json) } else { out.page.into_text() };
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` may close the pipe early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            error_message.get_or_insert(format!("cannot print the report: {error}"));
        }
        _ => {}
    }
    let Some(error_message) = error_message else { return 0 };
    _ = writeln!(io::stderr(), "error: {}", escape(&error_message));
    1
}

/// Prints a failed plugin's last log lines and its backtrace.
fn show_log_and_backtrace(log: &[String], backtrace: &[String], page: &mut Page) {
    for line in log[log.len().saturating_sub(LOG_TAIL)..].iter() {
        page.line(format_args!("log: {line}"));
    }
    for line in backtrace.iter() {
        page.line(format_args!("backtrace: {line}"));
    }
}

fn failure(error: &anyhow::Error, message: &str) -> CommandOutput {
    let cause = match error.downcast_ref() {
        Some(tensorcell_authoring::Error::Host(cause)) => Some(cause),
        _ => error.downcast_ref::<Error>(),
    };
    let log = error.downcast_ref().map_or(cause.map_or(&[][..], Error::log), |SamplerLog(log)| log);
    let mut page = Page::default();
    let backtrace = cause.map_or(&[][..], Error::backtrace);
    show_log_and_backtrace(log, backtrace, &mut page);
    let of_host = cause.map_or("file", |cause| cause.kind().name());
    let kind = error.downcast_ref().map_or(of_host, tensorcell_authoring::Error::kind);
    CommandOutput {
        page,
        json: json!({ "error": { "kind": kind, "message": message, "log": log, "backtrace": backtrace } }),
    }
}
