//! The child process that compiles plugins. The package has no program of its own, so that is a Python interpreter
//! which loads this extension and nothing else.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use pyo3::prelude::*;
use tensorcell::Compiler;

/// Loads the extension by its path, so that the child needs neither `site` nor the parent's `sys.path`.
const SCRIPT: &str = "\
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
loader = ExtensionFileLoader('tensorcell._native', sys.argv[1])
module = loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))
loader.exec_module(module)
module.serve_compiler()";

/// These variables tell an interpreter where its standard library is.
const KEPT_VARIABLES: [&str; 2] = ["PYTHONHOME", "PYTHONPLATLIBDIR"];

const NO_INTERPRETER: &str = "this program has no Python interpreter to start; set TENSORCELL_COMPILER to the path of \
    the tensorcell command, or to `in-process` to compile without a cap on memory";

/// Compiles a plugin for the parent process, and ends this one.
#[pyfunction]
pub fn serve_compiler() {
    Compiler::serve()
}

/// The compiler. It does not touch the file system until a plugin must be compiled.
pub fn compiler(py: Python<'_>) -> Compiler {
    let interpreters = interpreters(py).unwrap_or_default();
    let extension = extension(py).ok();
    Compiler::from_fn(move || {
        let interpreter = interpreters.iter().find(|path| is_interpreter(path));
        let (interpreter, extension) =
            interpreter.zip(extension.as_ref()).ok_or_else(|| io::Error::other(NO_INTERPRETER))?;
        let mut command = Command::new(interpreter);
        // Nothing is imported from the current folder, `site-packages` or `PYTHONPATH`. `-I` would drop all variables.
        command.args(["-P", "-S", "-c", SCRIPT]).arg(extension);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let is_kept = KEPT_VARIABLES.contains(&&*upper);
            if upper.starts_with("PYTHON") && !is_kept {
                command.env_remove(name);
            }
        }
        Ok(command)
    })
}

/// Makes this interpreter's environment the first place to look for the tool that Python plugins need.
pub fn register_python(py: Python<'_>) -> PyResult<()> {
    let sys = py.import("sys")?;
    let executable = sys.getattr("executable").and_then(|value| value.extract::<PathBuf>());
    if let (Ok(executable), false) = (executable, sys.hasattr("frozen")?)
        && is_interpreter(&executable)
    {
        tensorcell::python::set_host_python(executable);
    }
    Ok(())
}

fn extension(py: Python<'_>) -> PyResult<PathBuf> {
    let path: PathBuf = py.import("tensorcell._native")?.getattr("__file__")?.extract()?;
    Ok(std::path::absolute(path)?)
}

/// Candidate paths of the interpreter, most likely first. The base interpreter is preferred, because a virtual
/// environment's only launches it.
fn interpreters(py: Python<'_>) -> PyResult<Vec<PathBuf>> {
    let sys = py.import("sys")?;
    let path = |name: &str| sys.getattr(name).and_then(|value| value.extract::<PathBuf>()).ok();
    let mut paths = Vec::new();
    if !sys.hasattr("frozen")? {
        paths.extend(["_base_executable", "executable"].into_iter().filter_map(path));
    }
    let version = py.version_info();
    let installed =
        if cfg!(windows) { "python.exe".into() } else { format!("bin/python{}.{}", version.major, version.minor) };
    paths.extend(path("base_exec_prefix").map(|prefix| prefix.join(installed)));
    Ok(paths)
}

/// In a program that embeds Python, `sys.executable` may be that program, which must not be started again.
fn is_interpreter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let suffix = name.trim_end_matches(".exe").trim_start_matches("platform-").strip_prefix("python");
    // Such as `python3.13t`, `pythonw` and `python_d`.
    let is_version = |suffix: &str| suffix.chars().all(|c| c.is_ascii_digit() || "._dtw".contains(c));
    suffix.is_some_and(is_version) && path.is_absolute() && path.is_file()
}
