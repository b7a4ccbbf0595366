//! Builds the interpreter with componentize-py. That tool runs what it bundles with access to the disk, so it is given
//! our own files and nothing else.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, io, thread};

use tensorcell_sandbox::{Cancel, ErrorKind, one_line};

use super::embedded;

const PROGRAM: &str = "componentize-py";
/// How the versions that we can use begin.
pub const VERSION: &str = "0.25.";
const INSTALL: &str = "pip install 'tensorcell[python]'";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

static HOST_PYTHON: OnceLock<PathBuf> = OnceLock::new();

/// Names the Python program that this process runs in. componentize-py is looked for in its environment first.
pub fn set_host_python(executable: PathBuf) {
    let _ = HOST_PYTHON.set(executable);
}

/// What [`set_host_python`] was given.
pub fn host_python() -> Option<&'static Path> {
    HOST_PYTHON.get().map(PathBuf::as_path)
}

pub(super) fn build() -> Result<Vec<u8>, ErrorKind> {
    let failed = |error: io::Error| ErrorKind::NoInterpreter(format!("building it failed: {error}"));
    let mut command = find()?;
    let scratch = tempfile::tempdir().map_err(failed)?;
    let folder = scratch.path();
    write_inputs(folder).map_err(failed)?;
    command.args(["--wit-path", "wit", "--world", "interpreter-plugin", "--quiet", "componentize"]);
    command.args([embedded::INTERPRETER_MODULE, "--python-path", "app", "-o", "interpreter.wasm"]);
    // An empty environment keeps the user's packages out of it.
    command.current_dir(folder).env("VIRTUAL_ENV", folder.join("environment")).env("RUST_BACKTRACE", "0");
    command.stdout(Stdio::null()).stderr(File::create(folder.join("errors")).map_err(failed)?);
    let status = run(&mut command).map_err(failed)?.ok_or(ErrorKind::Cancelled)?;
    if !status.success() {
        let errors = fs::read_to_string(folder.join("errors")).unwrap_or_default();
        let last = errors.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
        return Err(ErrorKind::NoInterpreter(format!("{PROGRAM} failed ({status}): {}", one_line(last))));
    }
    fs::read(folder.join("interpreter.wasm")).map_err(failed)
}

fn write_inputs(folder: &Path) -> io::Result<()> {
    for subfolder in ["wit", "app", "environment/lib/site-packages"] {
        fs::create_dir_all(folder.join(subfolder))?;
    }
    for (name, text) in embedded::WIT {
        fs::write(folder.join("wit").join(name), text)?;
    }
    fs::write(folder.join("app").join(embedded::INTERPRETER_MODULE).with_extension("py"), embedded::INTERPRETER)
}

/// Returns `None` if the caller cancels.
fn run(command: &mut Command) -> io::Result<Option<ExitStatus>> {
    let cancel = Cancel::current();
    let mut child = command.spawn()?;
    while !cancel.is_cancelled() {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    let _ = child.kill();
    child.wait().map(|_| None)
}

/// `PYTHONPATH` without its empty and relative entries, which lead into the current folder.
fn absolute_python_path() -> OsString {
    let all = env::var_os("PYTHONPATH").unwrap_or_default();
    env::join_paths(env::split_paths(&all).filter(|entry| entry.is_absolute())).unwrap_or_default()
}

/// The first of a version that we can use: in the host's Python, beside this program, or on the `PATH`.
fn find() -> Result<Command, ErrorKind> {
    // With `-P`, nothing is imported from the current folder, which may be a plugin's.
    let in_python =
        host_python().map(|python| (python.into(), &["-P", "-c", "import componentize_py as c; c.script()"][..]));
    let beside = env::current_exe().ok().map(|program| (program.with_file_name(PROGRAM), &[][..]));
    let mut problem = format!("{PROGRAM}, which builds it, was not found");
    for (program, arguments) in [in_python, beside, Some((PROGRAM.into(), &[]))].into_iter().flatten() {
        let command = || {
            let mut command = Command::new(&program);
            command.args(arguments).stdin(Stdio::null()).env("PYTHONPATH", absolute_python_path());
            command
        };
        let Some(output) = command().arg("--version").output().ok().filter(|output| output.status.success()) else {
            continue;
        };
        let version = String::from_utf8_lossy(&output.stdout);
        let version = version.split_whitespace().last().unwrap_or_default();
        if version.starts_with(VERSION) {
            return Ok(command());
        }
        problem = format!("building it needs {PROGRAM} {VERSION}x, not {}", one_line(version));
    }
    Err(ErrorKind::NoInterpreter(format!("{problem}; install it with: {INSTALL}")))
}
