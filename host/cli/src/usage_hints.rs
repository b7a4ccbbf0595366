//! Hints for common mistakes on the command line.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::bail;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use tensorcell::{Error, PassError, RunError, sampling};

use crate::args::Command;

const INPUTS: &str = "use --inputs FILE.npz or --input NAME=FILE.npy";
const OUTPUT: &str = "the file to save goes after -o";
const PIPELINE: &str = "a pipeline file goes after --pipeline";
const PLUGIN: &str = "a plugin goes after --plugin";

/// Adds a tip to an error about an unexpected argument, naming the flag that is probably missing.
pub fn add_tip(error: &mut clap::Error, arguments: &[OsString]) {
    let argument = if let Some(ContextValue::String(it)) = error.get(ContextKind::InvalidArg) { it } else { "-" };
    let is_positional = !argument.starts_with('-');
    let is_file_of = |extensions| has_extension(Path::new(argument), extensions);
    let Some(command) = arguments.iter().skip(1).find(|word| *word != "--json") else { return };
    let tip = match (error.kind(), command.to_str()) {
        (ErrorKind::InvalidSubcommand, _) if Path::new(command).is_file() => {
            "a command comes first, as in `tensorcell inspect FILE` or `tensorcell optimize MODEL -o OUT`"
        }
        (ErrorKind::UnknownArgument, Some("optimize" | "analyze" | "run")) if is_file_of(&["toml"]) => PIPELINE,
        (ErrorKind::UnknownArgument, Some("analyze")) if is_file_of(&["wasm", "py"]) => PLUGIN,
        (ErrorKind::UnknownArgument, Some("analyze")) if matches!(argument, "-o" | "--output") => {
            "analyze saves nothing; redirect its output, as in `--json > report.json`"
        }
        (ErrorKind::UnknownArgument, Some("optimize")) if is_positional => OUTPUT,
        (ErrorKind::MissingRequiredArgument, Some("convert")) if ends_with_output(arguments) => OUTPUT,
        (ErrorKind::UnknownArgument, Some("run")) if is_positional => INPUTS,
        (ErrorKind::UnknownArgument, Some("sample")) if is_positional => {
            "the seeds go after --seeds and the file to save after -o, and a fanout is one word, such as 15,10,5"
        }
        _ => return,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
}

/// Whether a command line without `-o` ends in what is probably its output.
fn ends_with_output(arguments: &[OsString]) -> bool {
    let has_flag = arguments.iter().any(|word| word == "-o" || word == "--output");
    !has_flag && arguments.last().is_some_and(|last| has_extension(Path::new(last), &["tcgraph"]))
}

/// An error as one line, with a remedy if there is one.
pub fn message(command: &Command, error: &anyhow::Error) -> String {
    let Some(cause) = error.downcast_ref::<Error>() else { return error.to_string() };
    match cause {
        // Its context tells of parameters that were not found.
        Error::Run(RunError::MissingInputs(_)) => format!("{error}; {INPUTS}"),
        _ => {
            let text = crate::wording::worded(&cause.message());
            remedy(command, cause).map_or(text.clone(), |remedy| format!("{text}; {remedy}"))
        }
    }
}

fn remedy(command: &Command, error: &Error) -> Option<&'static str> {
    match error {
        Error::Pass(PassError::UnknownPass { name, .. }) | Error::Sampling(sampling::Error::Unknown { name, .. })
            if has_extension(Path::new(name), &["wasm", "py"]) =>
        {
            Some(PLUGIN)
        }
        Error::Pass(PassError::UnknownPass { name, .. }) if has_extension(Path::new(name), &["toml"]) => Some(PIPELINE),
        Error::Pass(PassError::Plugin { error, .. }) if has_extension(Path::new(&error.plugin), &["toml"]) => {
            Some(PIPELINE)
        }
        Error::Pipeline(error) if has_extension(&error.path, &["py"]) => Some(PLUGIN),
        Error::Pass(PassError::UnknownPass { name, .. }) if name.contains(',') => Some("repeat the flag for each name"),
        Error::File(error) => for_file(command, error.path.as_deref()?),
        _ => None,
    }
}

fn for_file(command: &Command, path: &Path) -> Option<&'static str> {
    let is_prefix = || !path.exists() && Path::new(&format!("{}-symbol.json", path.display())).is_file();
    let (model, passes) = command.model_and_passes().unzip();
    let is_pipeline = passes.is_some_and(|passes| passes.pipeline.as_deref() == Some(path));
    Some(match command {
        _ if is_pipeline && has_extension(path, &["wasm"]) => PLUGIN,
        _ if is_pipeline && path.extension().is_none() && !path.exists() => {
            "--pipeline takes a TOML file; a pipeline with a name, such as `standard`, goes after --pass"
        }
        _ if model.is_some_and(|it| it.model == path) && has_extension(path, &["toml"]) => PIPELINE,
        Command::Run(args) if args.inputs.as_deref() == Some(path) && has_extension(path, &["npy"]) => {
            "one array goes after --input, as NAME=FILE.npy"
        }
        Command::Run(args) if args.input.iter().any(|(_, it)| it == path) && has_extension(path, &["npz"]) => {
            "a .npz file goes after --inputs"
        }
        _ if model.is_some_and(|it| it.params.is_some()) && has_extension(path, &["onnx", "tcg"]) && path.is_file() => {
            "--params is only for an MXNet model"
        }
        Command::Sample(args) if args.seeds.as_deref() == Some(path) && !path.exists() => {
            "--seeds takes a file, with an id on each line"
        }
        Command::Convert(args) if args.inputs.iter().any(|input| has_extension(input, &["onnx", "tcg", "json"])) => {
            "to convert a model, use `tensorcell optimize MODEL -o OUT --skip standard`"
        }
        _ if is_prefix() => "an MXNet model goes by the whole name of its -symbol.json file",
        _ => return None,
    })
}

/// Whether a path has one of these extensions, in any letter case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

/// Refuses an output path that would overwrite one of the command's input files.
pub fn check_not_an_input<'a>(output: &Path, sources: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<()> {
    let Ok(real) = fs::canonicalize(output) else { return Ok(()) };
    if sources.into_iter().any(|source| fs::canonicalize(source).is_ok_and(|source| source == real)) {
        bail!("{}: the command reads this file, and would overwrite it; give -o another name", output.display());
    }
    Ok(())
}
