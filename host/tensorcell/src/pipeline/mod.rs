//! Pipeline files: pinned plugins, and passes with their options.
//!
//! A file chooses what runs, and nothing else. Limits, granted folders and unchecked changes are the caller's to allow.

mod parse;
mod pins;
mod source;

use std::fmt;
use std::path::{Path, PathBuf};

use tensorcell_passes::PassSpec;
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::LoadOptions;

use crate::{Error, ErrorKind, Passes, Result, load_plugin};

/// A pipeline file as it is written. Reading it loads no plugin, so it can be reviewed first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PipelineFile {
    /// Where it was read from.
    pub path: PathBuf,
    /// What its author says of it.
    pub description: String,
    /// The plugins, in order.
    pub plugins: Vec<PinnedPlugin>,
    /// The passes in order, each with its line.
    pub passes: Vec<(PassSpec, usize)>,
    /// The passes to leave out, each with its line.
    pub skipped: Vec<(String, usize)>,
    /// The shapes to give the model's inputs first.
    pub shapes: Vec<crate::InputShape>,
    /// Whether the standard passes get the numeric check too.
    pub check: bool,
}

/// A plugin that a pipeline file names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PinnedPlugin {
    /// The path as it is written, joined to the folder of the pipeline file.
    pub path: PathBuf,
    /// The pin, in lower-case hexadecimal. A plugin without one is not loaded.
    pub sha256: Option<String>,
    /// The line that names it.
    pub line: usize,
}

/// A pipeline file with its plugins loaded. Give it to [`Passes::pipeline`].
#[derive(Clone, Debug)]
pub struct Pipeline {
    file: PipelineFile,
    plugins: Vec<Plugin>,
}

/// What is wrong in a pipeline file.
#[derive(Debug)]
#[non_exhaustive]
pub struct PipelineError {
    /// The file.
    pub path: PathBuf,
    /// The line, from 1.
    pub line: usize,
    /// The cause and the remedy.
    pub problem: String,
    /// Whether the file itself, a plugin or a choice of passes is at fault.
    pub kind: ErrorKind,
}

impl fmt::Display for PipelineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.path.display(), self.line, self.problem)
    }
}

impl PipelineFile {
    /// Reads a TOML file, and checks its keys and the types of their values.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        parse::parse(&source::Source::read(path.as_ref())?)
    }

    /// Loads the plugins under the limits and grants of `options`, once all of them have been found to match their pins.
    pub fn load(self, options: &LoadOptions) -> Result<Pipeline> {
        self.check_pins()?;
        let mut plugins = Vec::<Plugin>::new();
        for pinned in &self.plugins {
            if plugins.iter().all(|loaded| Some(loaded.sha256()) != pinned.sha256.as_deref()) {
                // The file is read again, so its pin is checked again.
                plugins.push(load_plugin(
                    &pinned.path,
                    &LoadOptions { sha256: pinned.sha256.clone(), ..options.clone() },
                )?);
            }
        }
        Ok(Pipeline { file: self, plugins })
    }

    fn error(&self, line: usize, kind: ErrorKind, problem: impl ToString) -> Error {
        Error::Pipeline(Box::new(PipelineError { path: self.path.clone(), line, problem: problem.to_string(), kind }))
    }
}

/// Reads a pipeline file, and loads its plugins under the limits and grants of `options`.
pub fn load_pipeline(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Pipeline> {
    PipelineFile::read(path)?.load(options)
}

impl Pipeline {
    /// What the file says.
    pub fn file(&self) -> &PipelineFile {
        &self.file
    }

    /// Its plugins, in order.
    pub fn plugins(&self) -> &[Plugin] {
        &self.plugins
    }
}

impl Passes {
    /// Puts a pipeline file's plugins and passes before those chosen so far, and checks its names and options. A plugin,
    /// or the shape of an input, that was chosen already takes the place of the file's.
    pub fn pipeline(mut self, pipeline: &Pipeline) -> Result<Self> {
        let file = &pipeline.file;
        let is_new = |plugin: &&Plugin| self.plugins.iter().all(|own| own.sha256() != plugin.sha256());
        let plugins = Vec::from_iter(pipeline.plugins.iter().filter(is_new).cloned());
        self.plugins.splice(0..0, plugins);
        let standard = [PassSpec::new("tensorcell/standard")];
        // What is wrong with the plugins as a set is no line's fault.
        self.validate(&standard, &[])?;
        let at = |line: usize| move |error: Error| file.error(line, error.kind(), error);
        for (pass, line) in &file.passes {
            self.validate(std::slice::from_ref(pass), &[]).map_err(at(*line))?;
        }
        for (name, line) in &file.skipped {
            self.validate(&standard, std::slice::from_ref(name)).map_err(at(*line))?;
        }
        self.selected.splice(0..0, file.passes.iter().map(|(pass, _)| pass.clone()));
        self.skipped.extend(file.skipped.iter().map(|(name, _)| name.clone()));
        let is_open = |shape: &&crate::InputShape| self.shapes.iter().all(|own| own.name != shape.name);
        let shapes = Vec::from_iter(file.shapes.iter().filter(is_open).cloned());
        self.shapes.splice(0..0, shapes);
        self.check |= file.check;
        Ok(self)
    }
}
