//! Loaded plugins.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::prelude::*;
use tensorcell::{Grants, LoadOptions};

use crate::calls::{catch_raised, run_in_background};
use crate::compiler::compiler;
use crate::errors::raise;
use crate::in_process::Functions;

/// A `tensorcell.Limits`, which has checked its fields.
#[derive(FromPyObject)]
pub struct Limits {
    fuel: Option<u64>,
    memory: Option<u64>,
    timeout: Option<f64>,
}

impl From<Limits> for tensorcell::Limits {
    fn from(Limits { fuel, memory, timeout }: Limits) -> Self {
        let timeout = timeout.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        Self { fuel, memory, timeout }
    }
}

pub fn load_options(py: Python<'_>, limits: Limits, read: Option<PathBuf>, write: Option<PathBuf>) -> LoadOptions {
    let compiler = tensorcell_cli::configured_compiler(compiler(py));
    LoadOptions { sha256: None, limits: limits.into(), grants: Grants { read, write }, compiler }
}

/// A file's contents, or a folder's modules, for [`Plugin`].
#[pyfunction]
pub fn read_plugin(py: Python<'_>, path: PathBuf) -> PyResult<Vec<u8>> {
    run_in_background(py, move |_| tensorcell::Plugin::read(&path).map_err(raise))
}

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Plugin(pub tensorcell::Plugin);

#[pymethods]
impl Plugin {
    #[new]
    fn new(
        py: Python<'_>,
        label: String,
        code: &[u8],
        sha256: Option<String>,
        limits: Limits,
        read: Option<PathBuf>,
        write: Option<PathBuf>,
    ) -> PyResult<Self> {
        let code = code.to_vec();
        let options = LoadOptions { sha256, ..load_options(py, limits, read, write) };
        run_in_background(py, move |_| tensorcell::Plugin::from_bytes(&label, &code, &options).map(Self).map_err(raise))
    }

    /// See [`Functions`].
    #[staticmethod]
    fn in_process(label: &str, functions: Py<PyAny>, folder: Option<PathBuf>) -> PyResult<Self> {
        let grants = Grants { read: folder.clone(), write: folder };
        catch_raised(|| {
            tensorcell::Plugin::native(label, Box::new(Functions(functions)), &grants).map(Self).map_err(raise)
        })
    }

    #[getter]
    fn sha256(&self) -> &str {
        self.0.sha256()
    }

    /// Its name, version and description.
    fn about(&self) -> (&str, &str, &str) {
        let manifest = self.0.manifest();
        (&manifest.name, &manifest.version, &manifest.description)
    }

    /// The name, kind and description of each thing that it offers.
    fn offers(&self) -> Vec<(String, &str, &str)> {
        let manifest = self.0.manifest();
        let passes = manifest.passes.iter().map(|it| (&*it.name, "pass", &*it.description));
        let pipelines = manifest.pipelines.iter().map(|it| (&*it.name, "pipeline", &*it.description));
        let samplers = manifest.samplers.iter().map(|it| (&*it.name, "sampler", &*it.description));
        let partitioners = manifest.partitioners.iter().map(|it| (&*it.name, "partitioner", &*it.description));
        let operators = manifest.operators.iter().map(|it| (it.full_name(), "operator", &*it.description));
        let named = passes.chain(pipelines).chain(samplers).chain(partitioners);
        named.map(|(name, kind, description)| (name.into(), kind, description)).chain(operators).collect()
    }
}
