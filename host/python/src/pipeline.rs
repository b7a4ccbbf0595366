//! Pipeline files.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::calls::run_in_background;
use crate::errors::raise;
use crate::plugin::{Limits, load_options};

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Pipeline(pub tensorcell::Pipeline);

#[pymethods]
impl Pipeline {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        limits: Limits,
        read: Option<PathBuf>,
        write: Option<PathBuf>,
    ) -> PyResult<Self> {
        let options = load_options(py, limits, read, write);
        run_in_background(py, move |_| tensorcell::load_pipeline(path, &options).map(Self).map_err(raise))
    }

    /// Its description, the names of its passes, and those of its plugins.
    fn about(&self) -> (String, Vec<String>, Vec<String>) {
        let file = self.0.file();
        let passes = file.passes.iter().map(|(pass, _)| tensorcell::escape(&pass.name)).collect();
        let plugins = self.0.plugins().iter().map(|plugin| plugin.manifest().name.clone()).collect();
        (tensorcell::escape(&file.description), passes, plugins)
    }
}
