//! A stopped guest's call stack, as lines for its author.

use wasmtime::{FrameInfo, FrameSymbol, WasmBacktrace};

use crate::log::one_line;

pub(crate) const MAX_LINES: usize = 20;

/// Innermost first. A line is `FUNCTION`, or `FUNCTION at FILE:LINE` where the file has line tables.
pub(crate) fn backtrace(error: &wasmtime::Error) -> Box<[String]> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    // What Rust does to report a panic is of no interest, and a dozen frames deep.
    let reporting = frames.iter().rposition(|frame| frame.func_name().is_some_and(|name| name.contains("panicking")));
    let frames = &frames[reporting.map_or(0, |last| last + 1)..];
    frames.iter().flat_map(lines).take(MAX_LINES).collect()
}

/// One for the function, and one for each call that is inlined in it, except within Rust's own library.
fn lines(frame: &FrameInfo) -> Vec<String> {
    let line = |symbol: &FrameSymbol| {
        let file = symbol.file().filter(|file| !file.starts_with("/rustc/"))?;
        let line = symbol.line()?;
        Some(source_line(symbol.name().or(frame.func_name())?, file, line))
    };
    let mut lines = Vec::from_iter(frame.symbols().iter().filter_map(line).take(MAX_LINES));
    if lines.is_empty() {
        lines.push(frame.func_name().map_or_else(|| format!("function {}", frame.func_index()), readable));
    }
    lines
}

pub(crate) fn source_line(function: &str, file: &str, line: u32) -> String {
    format!("{} at {}:{line}", readable(function), one_line(file))
}

fn readable(name: &str) -> String {
    match rustc_demangle::try_demangle(name) {
        Ok(name) => one_line(&format!("{name:#}")),
        Err(_) => one_line(name),
    }
}
