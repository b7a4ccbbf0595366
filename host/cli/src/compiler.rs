//! The program that compiles plugins for the command and for the Python package.

use std::path::Path;
use std::process::Command;

use tensorcell::Compiler;

/// The compiler that `TENSORCELL_COMPILER` names, or else `default`. The value `in-process` selects no child process.
pub fn configured_compiler(default: Compiler) -> Option<Compiler> {
    match std::env::var_os("TENSORCELL_COMPILER") {
        Some(value) if value == "in-process" => None,
        Some(program) if !program.is_empty() => Some(Compiler::new(program)),
        _ => Some(default),
    }
}

/// The running program, as its own compiler.
pub fn this_program() -> Compiler {
    Compiler::from_fn(|| {
        // This link leads to the running program even after an upgrade has replaced its file.
        let link = Path::new("/proc/self/exe");
        let has_link = cfg!(target_os = "linux") && link.exists();
        let mut command = Command::new(if has_link { link.into() } else { std::env::current_exe()? });
        set_name(&mut command);
        Ok(command)
    })
}

/// Sets the name that `ps` shows.
#[cfg(unix)]
fn set_name(command: &mut Command) {
    std::os::unix::process::CommandExt::arg0(command, "tensorcell");
}

#[cfg(not(unix))]
fn set_name(_: &mut Command) {}
