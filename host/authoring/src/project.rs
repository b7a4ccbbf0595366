//! A folder with a `tensorcell.toml`, or Python sources, which need none.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use tensorcell::python;

use crate::error::At;
use crate::languages::PYTHON;
use crate::{Error, Language, Result, embedded};

pub(crate) const SETTINGS: &str = "tensorcell.toml";

/// What a plugin offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Graph passes.
    Pass,
    /// Graph samplers.
    Sampler,
    /// Custom operators.
    Op,
}

impl Kind {
    /// Every kind that has a scaffold.
    pub const ALL: [Self; 3] = [Self::Pass, Self::Sampler, Self::Op];

    /// Its name, as in `tensorcell.toml`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Sampler => "sampler",
            Self::Op => "op",
        }
    }
}

/// A plugin's sources, settings and test cases.
pub struct Project {
    /// The folder, as an absolute path.
    pub dir: PathBuf,
    /// `build` writes `NAME.wasm`.
    pub name: String,
    /// What it is written in.
    pub language: &'static Language,
    /// What it exports, for the languages whose source does not say so.
    pub kinds: Vec<Kind>,
    /// The `.py` file, if it is the whole plugin.
    pub(crate) file: Option<PathBuf>,
    /// Whether it has a `tensorcell.toml`. Nothing but the built plugin is written beside sources that have none.
    pub(crate) has_settings: bool,
}

#[derive(Deserialize)]
struct Settings {
    name: String,
    language: String,
    kinds: Vec<Kind>,
}

impl Project {
    /// Reads a project's settings. A `.py` file, and a folder with a `plugin.py`, are projects without any.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(SETTINGS);
        if python::is_source(dir) && !path.exists() {
            return Self::of_python(dir);
        }
        let text = match fs::read_to_string(&path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Err(Error::NoProject(dir.into()));
            }
            read => read.at(&path)?,
        };
        let wrong = |problem| Error::Settings { path: path.clone(), problem };
        let Settings { name, language, kinds } = toml::from_str(&text).map_err(|error| {
            let line = text[..error.span().map_or(0, |span| span.start)].split('\n').count();
            wrong(format!("line {line}: {}", error.message()))
        })?;
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(wrong(format!("the name {name:?} is not 1 to 64 letters, digits, `-`, `_` and `.`")));
        }
        let language = Language::find(&language).ok_or_else(|| {
            wrong(format!("the language {language:?} is not one of {}", Vec::from_iter(Language::names()).join(", ")))
        })?;
        Ok(Self { dir: path::absolute(dir).at(dir)?, name, language, kinds, file: None, has_settings: true })
    }

    fn of_python(source: &Path) -> Result<Self> {
        let is_folder = fs::metadata(source).at(source)?.is_dir();
        let source = path::absolute(source).at(source)?;
        let name = python::name_of(&source);
        let dir = source.parent().filter(|_| !is_folder).unwrap_or(&source).to_owned();
        let file = (!is_folder).then_some(source);
        Ok(Self { dir, name, language: &PYTHON, kinds: Vec::new(), file, has_settings: false })
    }

    /// The folder of its test cases.
    pub(crate) fn tests(&self) -> PathBuf {
        let tests = self.dir.join("tests");
        if self.file.is_some() { tests.join(&self.name) } else { tests }
    }

    /// Where all that is unpacked or generated goes. It can be deleted at any time.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.dir.join(".tensorcell")
    }

    /// The unpacked WIT package.
    pub(crate) fn wit(&self) -> PathBuf {
        self.scratch().join("wit")
    }

    /// The unpacked `guest-sdk/LANGUAGE`. As in the repository, the WIT is at `../../wit` from it.
    pub(crate) fn sdk(&self) -> PathBuf {
        self.scratch().join("sdk").join(self.language.name)
    }

    /// Unpacks the WIT and the SDK, for compilers and editors.
    pub(crate) fn unpack(&self) -> Result {
        if !self.has_settings {
            return Ok(());
        }
        embedded::write_if_changed(&self.scratch().join(".gitignore"), "*\n")?;
        for (path, contents) in embedded::files(&embedded::WIT) {
            embedded::write_if_changed(&self.wit().join(path), contents)?;
        }
        for folder in self.language.sdks {
            let is_sdk = |(path, _): &embedded::File| !path.starts_with("templates") && !path.ends_with("Cargo.toml");
            for (path, contents) in embedded::sdk_files(folder).into_iter().filter(is_sdk) {
                embedded::write_if_changed(&self.sdk().with_file_name(folder).join(path), contents)?;
            }
        }
        (self.language.prepare)(self)
    }
}
