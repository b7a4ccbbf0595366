//! The command as a program of its own.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    tensorcell_cli::main(std::env::args_os(), tensorcell_cli::this_program()).into()
}
