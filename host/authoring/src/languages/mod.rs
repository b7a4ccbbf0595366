//! The languages that have an SDK, one file each.

mod c;
mod cpp;
mod interpreted;
mod js;
mod python;
mod rust;

pub(crate) use self::python::PYTHON;
use crate::{Project, Result};

static ALL: &[&Language] = &[&rust::RUST, &c::C, &cpp::CPP, &PYTHON, &js::JS];

/// How plugins in one language are made.
///
/// Its scaffolds are `guest-sdk/NAME/templates/KIND/`, with the files of `templates/all/` in each. `{{name}}` in them
/// stands for the project's name.
pub struct Language {
    /// Its name in `--lang` and in `tensorcell.toml`.
    pub name: &'static str,
    /// A new project's source file.
    pub source: &'static str,
    /// The folders of `guest-sdk/` that it needs. Each is unpacked as `.tensorcell/sdk/FOLDER`.
    pub(crate) sdks: &'static [&'static str],
    /// Generates what else editors and compilers need, in `new` and before each build. It needs no toolchain.
    pub(crate) prepare: fn(&Project) -> Result,
    /// Returns a component, or a core module that holds its world. A module should have line tables, which are taken
    /// out of the published file.
    pub(crate) compile: fn(&Project) -> Result<Vec<u8>>,
    /// Whether its tools know what has changed, so that they are run every time.
    pub(crate) incremental: bool,
}

impl Language {
    /// The language of this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        ALL.iter().copied().find(|language| language.name.eq_ignore_ascii_case(name))
    }

    /// The names of all.
    pub fn names() -> impl Iterator<Item = &'static str> {
        ALL.iter().map(|language| language.name)
    }
}
