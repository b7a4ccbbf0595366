//! The WIT and the SDKs that are embedded in the program, and writing them into a project.

use std::fs;
use std::path::Path;

use include_dir::{Dir, DirEntry, include_dir};

use crate::Result;
use crate::error::At;

pub static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
static SDKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk");

/// A path within some folder, and what the file holds.
pub type File = (&'static Path, &'static [u8]);

/// The files under a folder of `guest-sdk/`.
pub fn sdk_files(folder: &str) -> Vec<File> {
    SDKS.get_dir(folder).map(files).unwrap_or_default()
}

pub fn files(top: &'static Dir) -> Vec<File> {
    let mut found = Vec::new();
    let mut waiting = Vec::from_iter(top.entries());
    while let Some(entry) = waiting.pop() {
        match entry {
            DirEntry::Dir(folder) if folder.path().ends_with("__pycache__") => {}
            DirEntry::Dir(folder) => waiting.extend(folder.entries()),
            DirEntry::File(file) => {
                found.push((file.path().strip_prefix(top.path()).unwrap_or(file.path()), file.contents()));
            }
        }
    }
    found.sort_unstable();
    found
}

/// Writes a file and its folders. An unchanged file keeps its modification time, so that compilers can skip it.
pub fn write_if_changed(path: &Path, contents: impl AsRef<[u8]>) -> Result {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all).at(path)?;
    Ok(tensorcell::replace_file(path, contents.as_ref()).map_err(tensorcell::Error::from)?)
}
