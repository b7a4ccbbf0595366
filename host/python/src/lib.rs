//! `tensorcell._native`: what the Python package in `python/tensorcell` calls.
//!
//! It converts arrays and errors between Rust and Python, and decides when to hold the GIL. Names, defaults and
//! documentation are in Python; all other logic is in `tensorcell`.

#![deny(unsafe_code)]

mod analysis;
#[allow(unsafe_code)]
mod arrays;
mod calls;
mod compiler;
mod convert;
mod errors;
mod graph;
mod in_process;
mod model;
mod ops;
mod out_of_memory;
mod pipeline;
mod plugin;
mod prefetch;
mod sampler;
mod session;
mod streams;
mod types;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        compiler::serve_compiler,
        convert::Conversion,
        graph::Graph,
        in_process::{finish_jobs, interface},
        model::Model,
        ops::{Builder, Fact, Operation, Operator, classes_changed, operator_schemas, schemas},
        pipeline::Pipeline,
        plugin::{Plugin, read_plugin},
        prefetch::{Epoch, Queue},
        sampler::Sampler,
        session::Session,
        streams::{Cancel, Channel, Reader},
        types::Type,
        values::checked,
    };

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::compiler::register_python(module.py())
    }

    /// Runs a `tensorcell` command line, and returns its exit code.
    #[pyo3::pyfunction]
    fn command(py: pyo3::Python<'_>, words: Vec<std::ffi::OsString>) -> u8 {
        let compiler = super::compiler::compiler(py);
        py.detach(|| tensorcell_cli::main(words, compiler))
    }

    /// The number of physical cores that this thread may use.
    #[pyo3::pyfunction]
    fn default_threads() -> usize {
        tensorcell::sampling::default_threads().get()
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
