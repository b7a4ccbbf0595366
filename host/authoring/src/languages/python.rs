//! Python: the cached interpreter, with the modules and the installed packages that the plugin imports as data.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde::Deserialize;
use tensorcell::python::{self, Links, SourceFile};

use super::Language;
use crate::error::At;
use crate::{Error, Project, Result};

pub static PYTHON: Language =
    Language { name: "python", source: python::MAIN, sdks: &["python"], prepare, compile, incremental: true };

const FIND_PACKAGES: &str = include_str!("../../../../guest-sdk/python/interpreter/find_packages.py");

fn prepare(_: &Project) -> Result {
    Ok(())
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    let (main, mut files) = match &project.file {
        Some(file) => {
            let main = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (main.clone(), vec![(main, fs::read(file).at(file)?)])
        }
        None => {
            let main = project.dir.join(python::MAIN);
            fs::metadata(&main).at(&main)?;
            let files = python::read_folder(&project.dir, Links::Follow);
            (python::MAIN.into(), files.map_err(|problem| Error::Build(problem.to_string()))?)
        }
    };
    let Imported { own, installed } = imported(&main, &files, project.file.is_none())?;
    files.retain(|(path, _)| own.contains(path));
    for (path, file) in installed {
        files.push((path, fs::read(&file).at(&file)?));
    }
    check_size(&files)?;
    Ok(python::bundle(&project.name, &main, files).map_err(tensorcell::Error::from)?)
}

/// Names the largest packages, if the files are too large together.
fn check_size(files: &[SourceFile]) -> Result {
    if files.iter().map(|(_, contents)| contents.len()).sum::<usize>() <= python::MAX_SOURCE_BYTES {
        return Ok(());
    }
    let mut sizes = BTreeMap::<&str, usize>::new();
    for (path, contents) in files {
        *sizes.entry(path.split('/').next().unwrap_or(path)).or_default() += contents.len();
    }
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by_key(|&(_, size)| Reverse(size));
    let describe = |&(name, size): &(&str, usize)| format!("{name} ({:.1} MiB)", size as f64 / f64::from(1 << 20));
    let largest = Vec::from_iter(sizes.iter().take(3).map(describe)).join(", ");
    let limit = python::MAX_SOURCE_BYTES >> 20;
    Err(Error::Build(format!("the plugin and what it imports exceed {limit} MiB; the largest are {largest}")))
}

/// What a plugin's main file imports, directly or not.
#[derive(Deserialize)]
struct Imported {
    /// The paths of the project's files, with the main one.
    own: HashSet<String>,
    /// Where each file of an installed package goes in the plugin, and where it is.
    installed: Vec<(String, PathBuf)>,
}

/// With `are_modules`, `files` can import each other. A single file needs no Python to ask, but then gets no packages.
fn imported(main: &str, files: &[SourceFile], are_modules: bool) -> Result<Imported> {
    let failed = |error: &dyn std::fmt::Display| Error::Build(format!("cannot list what the plugin imports: {error}"));
    let start = |python| {
        // `-c` would put the current folder on the module path, and a project's modules must not run here.
        let mut command = Command::new(python);
        command.arg("-c").arg(format!("import sys; sys.path[:] = filter(None, sys.path)\n{FIND_PACKAGES}"));
        command.env_remove("PYTHONPATH").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()
    };
    let Some(mut child) = pythons().into_iter().find_map(start) else {
        let alone = Imported { own: [main.into()].into(), installed: Vec::new() };
        return if files.len() == 1 { Ok(alone) } else { Err(failed(&"no Python was found; put one on the PATH")) };
    };
    let texts = BTreeMap::from_iter(files.iter().map(|(path, text)| (path, String::from_utf8_lossy(text))));
    let question = serde_json::json!({ "main": main, "texts": texts, "are_modules": are_modules }).to_string();
    // If it has ended already, its status says so.
    let _ = child.stdin.take().map(|mut input| input.write_all(question.as_bytes()));
    let output = child.wait_with_output().map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&format_args!("Python failed ({}); its messages are above", output.status)));
    }
    // Start-up hooks may print too.
    let answer = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice(answer).map_err(|error| failed(&error))
}

/// That of the active virtual environment, the one that we run in, or the one on the `PATH`.
fn pythons() -> Vec<OsString> {
    let within = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    let active = env::var_os("VIRTUAL_ENV").filter(|root| !root.is_empty()).map(|root| Path::new(&root).join(within));
    let on_path = if cfg!(windows) { "python" } else { "python3" };
    let all = [active, python::host_python().map(Path::to_owned), Some(on_path.into())];
    all.into_iter().flatten().map(PathBuf::into_os_string).collect()
}
