//! Running external build tools.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::{Error, Result};

/// A program, or a part of one, that a build needs.
pub struct Tool {
    /// As in "the build needs ...".
    pub name: &'static str,
    /// The command that installs it.
    pub install: &'static str,
}

impl Tool {
    pub fn missing(&self) -> Error {
        Error::MissingTool { tool: self.name, install: self.install }
    }

    /// Runs it, and returns its standard output. Its progress and error messages go to our standard error.
    pub fn run(&self, command: &mut Command) -> Result<Vec<u8>> {
        match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => {
                // Lines of JSON are meant for us, and anything else for the author.
                let lines = output.stdout.split_inclusive(|&byte| byte == b'\n');
                lines.filter(|line| !line.starts_with(b"{\"")).for_each(|line| _ = io::stderr().write_all(line));
                Err(Error::Build(format!("{} failed ({}); its messages are above", self.name, output.status)))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.missing()),
            Err(error) => Err(Error::Build(format!("cannot start {}: {error}", self.name))),
        }
    }
}
