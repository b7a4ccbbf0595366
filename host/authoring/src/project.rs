//! A folder with a `tensorcell.toml`.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;

use crate::error::At;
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
}

#[derive(Deserialize)]
struct Settings {
    name: String,
    language: String,
    kinds: Vec<Kind>,
}

impl Project {
    /// Reads a project's settings.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(SETTINGS);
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
        Ok(Self { dir: path::absolute(dir).at(dir)?, name, language, kinds })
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
