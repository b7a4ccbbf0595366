//! Finds a folder's modules.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use tensorcell_sandbox::{ErrorKind, SourceFile, one_line};

use super::{MAIN, MAX_SOURCE_BYTES, too_much_source};

const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// What marks a folder as an environment, whose packages are not the plugin's.
const ENVIRONMENT_MARKERS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const SKIPPED: [&str; 2] = ["__pycache__", "node_modules"];
const SKIPPED_AT_TOP: [&str; 2] = ["tests", "target"];

/// What to do about symbolic links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    /// For the user's own project.
    Follow,
    /// For a folder from anyone, whose links could hand the plugin any file of the user's. A link that is named like a
    /// module is an error, and others are skipped.
    Refuse,
}

/// The modules that could be imported from `top`, sorted by their paths within it, which have `/` on every system.
///
/// Hidden files and folders are left out, because their names are no identifiers.
pub fn read_folder(top: &Path, links: Links) -> Result<Vec<SourceFile>, ErrorKind> {
    if top.join(MAIN).symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Err(ErrorKind::Unreadable(format!("it is a folder without a {MAIN}")));
    }
    let mut walk = Walk { top, links, files: Vec::new(), entries: 0, bytes: 0 };
    walk.visit("", 0)?;
    if !walk.files.iter().any(|(path, _)| path == MAIN) {
        return Err(unreadable(MAIN, "it is not a regular file"));
    }
    walk.files.sort_unstable();
    Ok(walk.files)
}

struct Walk<'a> {
    top: &'a Path,
    links: Links,
    files: Vec<SourceFile>,
    entries: usize,
    bytes: usize,
}

impl Walk<'_> {
    /// `prefix` is empty, or ends with `/`.
    fn visit(&mut self, prefix: &str, depth: usize) -> Result<(), ErrorKind> {
        if depth > MAX_DEPTH {
            return Err(ErrorKind::TooLarge { what: "levels of folders", limit: MAX_DEPTH });
        }
        let failed = |error| unreadable(&format!("./{prefix}"), error);
        for entry in fs::read_dir(self.top.join(prefix)).map_err(failed)? {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(ErrorKind::TooLarge { what: "files in its folder", limit: MAX_ENTRIES });
            }
            let entry = entry.map_err(failed)?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let path = format!("{prefix}{name}");
            let mut kind = entry.file_type().map_err(failed)?;
            if self.links == Links::Follow && kind.is_symlink() {
                let Ok(target) = fs::metadata(entry.path()) else { continue };
                kind = target.file_type();
            }
            let is_module = name.strip_suffix(".py").is_some_and(is_identifier);
            if is_module && kind.is_symlink() {
                return Err(unreadable(&path, "it is a symbolic link; copy the file into the folder"));
            } else if is_module && kind.is_file() {
                self.read(path)?;
            } else if kind.is_dir() && is_package(&entry.path(), &name, depth) {
                self.visit(&format!("{path}/"), depth + 1)?;
            }
        }
        Ok(())
    }

    fn read(&mut self, path: String) -> Result<(), ErrorKind> {
        let mut text = Vec::new();
        let room = (MAX_SOURCE_BYTES - self.bytes) as u64;
        let read = File::open(self.top.join(&path)).and_then(|file| file.take(room + 1).read_to_end(&mut text));
        self.bytes += read.map_err(|error| unreadable(&path, error))?;
        if self.bytes > MAX_SOURCE_BYTES {
            return Err(too_much_source());
        }
        self.files.push((path, text));
        Ok(())
    }
}

fn is_package(folder: &Path, name: &str, depth: usize) -> bool {
    let is_skipped = SKIPPED.contains(&name) || (depth == 0 && SKIPPED_AT_TOP.contains(&name));
    is_identifier(name) && !is_skipped && !ENVIRONMENT_MARKERS.iter().any(|marker| folder.join(marker).exists())
}

fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c == '_' || c.is_alphanumeric())
}

fn unreadable(path: &str, reason: impl std::fmt::Display) -> ErrorKind {
    ErrorKind::Unreadable(one_line(&format!("{path}: {reason}")))
}
