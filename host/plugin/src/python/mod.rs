//! Python plugins: a `.py` file, a folder with a `plugin.py`, or a component that [`bundle`] made of either.
//!
//! All run in an interpreter, which gets their sources as data. Nothing of a plugin is executed outside the sandbox.

mod archive;
mod componentize;
mod embedded;
mod folder;
mod interpreter;

use std::path::{self, Path};

pub use tensorcell_sandbox::SourceFile;
use tensorcell_sandbox::{Error, ErrorKind, LoadOptions, Reuse, Sandbox, Sources};

pub use self::componentize::{host_python, set_host_python};
pub use self::folder::{Links, read_folder};
use crate::plugin::CONTRACT;

/// The module that a folder's plugin starts from.
pub const MAIN: &str = "plugin.py";
/// The most source text that a plugin may have.
pub const MAX_SOURCE_BYTES: usize = 32 << 20;

/// Whether a path names Python sources: a `.py` file, or a folder with a `plugin.py`.
pub fn is_source(path: &Path) -> bool {
    if path.is_dir() { path.join(MAIN).exists() } else { has_extension(path) }
}

fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
}

/// One self-contained component: the interpreter, the SDK, and `files`, of which `main` is run.
pub fn bundle(name: &str, main: &str, files: Vec<SourceFile>) -> Result<Vec<u8>, Error> {
    let make = || {
        let sources = sources(name, main, files)?;
        Ok(archive::append(interpreter::bytes()?, &sources))
    };
    make().map_err(|kind: ErrorKind| kind.of(name))
}

/// A folder's modules as one string of bytes, which is what its digest covers.
pub(crate) fn pack(folder: &Path) -> Result<Vec<u8>, ErrorKind> {
    Ok(archive::pack(&read_folder(folder, Links::Refuse)?))
}

/// Who made the component that runs a plugin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    OurInterpreter,
    Foreign,
}

type Loaded = Result<(Sandbox, Origin), Error>;

/// Loads `bytes`, or returns `None` if they are no Python plugin.
pub(crate) fn load(label: &str, bytes: &[u8], options: &LoadOptions) -> Option<Loaded> {
    if let Some((interpreter, section)) = archive::split(bytes) {
        return Some(load_bundle(label, bytes, interpreter, section, options));
    }
    (archive::is_folder(bytes) || is_text(label, bytes)).then(|| load_sources(label, bytes, options))
}

/// Bytes that come without a file's name are known by the import that every plugin needs.
fn is_text(label: &str, bytes: &[u8]) -> bool {
    let imports_sdk = || str::from_utf8(bytes).is_ok_and(|text| text.contains(embedded::SDK_PACKAGE));
    !bytes.starts_with(b"\0") && (has_extension(Path::new(label)) || imports_sdk())
}

fn load_sources(label: &str, bytes: &[u8], options: &LoadOptions) -> Loaded {
    let failed = |kind: ErrorKind| kind.of(label);
    let sha256 = options.check_file(bytes).map_err(failed)?;
    let path = path::absolute(label).unwrap_or_else(|_| label.into());
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let sources = if archive::is_folder(bytes) {
        sources(&name_from(&file_name), MAIN, archive::unpack(bytes).map_err(failed)?)
    } else if has_extension(&path) {
        sources(&name_of(&path), &file_name, vec![(file_name.to_string(), bytes.into())])
    } else {
        sources("plugin", MAIN, vec![(MAIN.into(), bytes.into())])
    };
    let sources = sources.map_err(failed)?;
    in_our_interpreter(label, sha256, sources, options)
}

fn in_our_interpreter(label: &str, sha256: String, sources: Sources, options: &LoadOptions) -> Loaded {
    let sandbox = interpreter::shared(label, options)?.running(label, sha256, sources, Reuse::Instances, options)?;
    Ok((sandbox, Origin::OurInterpreter))
}

fn load_bundle(label: &str, whole: &[u8], component: &[u8], section: &[u8], options: &LoadOptions) -> Loaded {
    let failed = |kind: ErrorKind| kind.of(label);
    let sha256 = options.check_file(whole).map_err(failed)?;
    let sources = archive::sources(section).map_err(failed)?;
    if interpreter::is_ours(component) {
        return in_our_interpreter(label, sha256, sources, options);
    }
    let foreign = Sandbox::from_bytes(label, component, &CONTRACT, &interpreter::options(options))?;
    Ok((foreign.running(label, sha256, sources, Reuse::Memory, options)?, Origin::Foreign))
}

/// Adds the SDK, which no file of the plugin can replace.
fn sources(name: &str, main: &str, mut files: Vec<SourceFile>) -> Result<Sources, ErrorKind> {
    files.retain(|(path, _)| !Path::new(path).starts_with(embedded::SDK_PACKAGE));
    if files.iter().map(|(_, text)| text.len()).sum::<usize>() > MAX_SOURCE_BYTES {
        return Err(too_much_source());
    }
    files.extend(embedded::sdk()?);
    Ok(Sources { name: name.into(), main: main.into(), files })
}

fn too_much_source() -> ErrorKind {
    ErrorKind::TooLarge { what: "bytes of Python source", limit: MAX_SOURCE_BYTES }
}

/// The name of the plugin in this file or folder.
pub fn name_of(path: &Path) -> String {
    let name = if has_extension(path) { path.file_stem() } else { path.file_name() };
    name_from(&name.unwrap_or_default().to_string_lossy())
}

/// A name that a manifest may have. Letters outside ASCII become their code points, so that names stay distinct.
fn name_from(text: &str) -> String {
    let allowed = |c: char| match c {
        _ if c.is_ascii_alphanumeric() || "_.".contains(c) => c.to_string(),
        _ if c.is_alphanumeric() => format!("u{:04x}", u32::from(c)),
        _ => "-".into(),
    };
    let name = format!("{:.64}", String::from_iter(text.chars().map(allowed)));
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("plugin").into()
}
