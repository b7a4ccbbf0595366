//! Python: the cached interpreter, with the project's modules and the installed packages that they import as data.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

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
    for (path, file) in installed_files(&files, project.file.is_none())? {
        files.push((path, fs::read(&file).at(&file)?));
    }
    Ok(python::bundle(&project.name, &main, files).map_err(tensorcell::Error::from)?)
}

/// Where each file of the packages that `files` import goes in the plugin, and where it is. There are none without a
/// Python to ask. With `are_modules`, `files` can import each other.
fn installed_files(files: &[SourceFile], are_modules: bool) -> Result<Vec<(String, PathBuf)>> {
    let failed = |error: &dyn std::fmt::Display| Error::Build(format!("cannot list the installed packages: {error}"));
    let start = |python| {
        // `-c` would put the current folder on the module path, and a project's modules must not run here.
        let mut command = Command::new(python);
        command.arg("-c").arg(format!("import sys; sys.path[:] = filter(None, sys.path)\n{FIND_PACKAGES}"));
        command.env_remove("PYTHONPATH").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()
    };
    let Some(mut child) = pythons().into_iter().find_map(start) else { return Ok(Vec::new()) };
    let own = Vec::from_iter(files.iter().map(|(path, _)| path).filter(|_| are_modules));
    let texts = Vec::from_iter(files.iter().map(|(_, text)| String::from_utf8_lossy(text)));
    let question = serde_json::json!({ "own": own, "texts": texts }).to_string();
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
