//! The command as a program of its own.

#![forbid(unsafe_code)]

#[global_allocator]
static ALLOCATOR: tensorcell::Allocator = tensorcell::Allocator::new(tensorcell_cli::exit_if_running);

fn main() -> std::process::ExitCode {
    tensorcell_cli::main(std::env::args_os(), tensorcell_cli::this_program()).into()
}
