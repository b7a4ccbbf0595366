//! Building a project, and skipping the build when its sources are unchanged.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tensorcell::{LoadOptions, Plugin};
use walkdir::{DirEntry, WalkDir};

use crate::error::At;
use crate::languages::PYTHON;
use crate::{Error, Project, Result, component, embedded};

/// A component that was written.
#[non_exhaustive]
pub struct Built {
    /// Where it is.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
}

impl Project {
    /// Compiles the sources and writes the component, by default as `NAME.wasm` in the project.
    /// A Python plugin is loaded with `options` first, because nothing else finds the mistakes in its sources.
    pub fn build(&self, output: Option<&Path>, line_tables: bool, options: &LoadOptions) -> Result<Built> {
        let path = output.map_or_else(|| self.dir.join(self.file_name()), Path::to_owned);
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm")) {
            return Err(Error::Settings { path, problem: "the output's name must end in .wasm".into() });
        }
        let component = component::wrap(&self.compiled()?, line_tables)?;
        if self.is_python() {
            Plugin::from_bytes(&self.name, &component, options).map_err(tensorcell::Error::from)?;
        }
        embedded::write_if_changed(&path, &component)?;
        Ok(Built { path, size: component.len() as u64 })
    }

    /// Builds `NAME.wasm`, and returns a file with the same code and all the line tables that there are. Python
    /// sources without a `tensorcell.toml` are tested as they are.
    pub fn build_for_tests(&self) -> Result<PathBuf> {
        if !self.has_settings {
            return Ok(self.file.as_ref().unwrap_or(&self.dir).clone());
        }
        let compiled = self.compiled()?;
        let published = component::wrap(&compiled, false)?;
        let with_lines = component::wrap(&compiled, true)?;
        embedded::write_if_changed(&self.dir.join(self.file_name()), &published)?;
        let path = if with_lines == published { self.dir.clone() } else { self.scratch() }.join(self.file_name());
        embedded::write_if_changed(&path, with_lines).map(|()| path)
    }

    /// Whether it is written in Python, and so is built without the output of any tool.
    pub fn is_python(&self) -> bool {
        self.language.name == PYTHON.name
    }

    fn file_name(&self) -> String {
        format!("{}.wasm", self.name)
    }

    /// The output of the language's tools, which is cached for as long as the sources are unchanged.
    pub(crate) fn compiled(&self) -> Result<Vec<u8>> {
        self.unpack()?;
        let cached = self.scratch().join("compiled");
        let stamp = self.scratch().join("compiled.sha256");
        if self.language.incremental {
            return (self.language.compile)(self);
        }
        let sources = self.digest()?;
        let expected = |wasm: &[u8]| sources.clone().chain_update(wasm).finalize();
        if let (Ok(wasm), Ok(found)) = (fs::read(&cached), fs::read(&stamp))
            && found == expected(&wasm)[..]
        {
            return Ok(wasm);
        }
        let wasm = (self.language.compile)(self)?;
        embedded::write_if_changed(&cached, &wasm)?;
        embedded::write_if_changed(&stamp, expected(&wasm))?;
        Ok(wasm)
    }

    /// Hashes contents, not modification times, so that restoring an old file counts as a change.
    fn digest(&self) -> Result<Sha256> {
        let is_source = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_excluded = entry.depth() == 1 && ["tests", "target"].contains(&&*name);
            let is_generated = name.starts_with('.') || name.ends_with(".wasm") || name == "__pycache__";
            entry.depth() == 0 || !(is_excluded || is_generated || entry.path().join("pyvenv.cfg").exists())
        };
        let mut digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
        for top in [self.dir.clone(), self.wit(), self.scratch().join("sdk")] {
            let walk = WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_source);
            for file in walk.flatten().filter(|entry| entry.file_type().is_file()) {
                digest.update(file.path().as_os_str().as_encoded_bytes());
                digest.update(Sha256::digest(fs::read(file.path()).at(file.path())?));
            }
        }
        Ok(digest)
    }
}
