//! The files of the repository that Python plugins need. `build.rs` lists them.

use std::path::Path;
use std::{env, fs, io};

use tensorcell_sandbox::{ErrorKind, SourceFile};

type Files = &'static [(&'static str, &'static str)];

pub const SDK_PACKAGE: &str = "tensorcell_sdk";
pub const INTERPRETER_MODULE: &str = "tensorcell_interpreter";
pub const INTERPRETER: &str = include_str!("../../../../guest-sdk/python/interpreter/tensorcell_interpreter.py");
pub const WIT: Files = include!(concat!(env!("OUT_DIR"), "/wit.rs"));
const SDK: Files = include!(concat!(env!("OUT_DIR"), "/python_sdk.rs"));

/// The SDK's modules. `TENSORCELL_PYTHON_SDK` names a `tensorcell_sdk` folder to take them from, so that a change to
/// the SDK can be tried without building the host.
pub fn sdk() -> Result<Vec<SourceFile>, ErrorKind> {
    let Some(folder) = env::var_os("TENSORCELL_PYTHON_SDK").filter(|folder| !folder.is_empty()) else {
        return Ok(SDK.iter().map(|&(path, text)| (format!("{SDK_PACKAGE}/{path}"), text.into())).collect());
    };
    read(Path::new(&folder), SDK_PACKAGE)
        .map_err(|error| ErrorKind::Unreadable(format!("TENSORCELL_PYTHON_SDK: {error}")))
}

fn read(folder: &Path, prefix: &str) -> io::Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = format!("{prefix}/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            files.extend(read(&entry.path(), &path)?);
        } else if path.ends_with(".py") {
            files.push((path, fs::read(entry.path())?));
        }
    }
    files.sort_unstable();
    Ok(files)
}
