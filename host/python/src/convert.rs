//! Converting graph files.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use tensorcell::sampling::IndexSpec;
use tensorcell::{ConvertOptions, ConvertStage};

use crate::calls::run_in_background;
use crate::errors::{raise, worded};
use crate::graph::read_options;

/// One conversion, whose progress another thread can read.
#[pyclass(frozen, module = "tensorcell._native")]
pub struct Conversion(Arc<Mutex<(ConvertStage, u64, u64)>>);

/// The arguments `ids`, `header` and `ends`.
type ReadArguments = (String, Option<bool>, Option<[String; 2]>);

#[pymethods]
impl Conversion {
    #[new]
    fn new() -> Self {
        Self(Arc::new(Mutex::new((ConvertStage::Reading, 0, 0))))
    }

    /// The stage, the bytes done in it, and its total.
    fn progress(&self) -> (&'static str, u64, u64) {
        let (stage, done, total) = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (stage.name(), done, total)
    }

    /// Converts the inputs in `files` to its output. Returns the reader's warnings, escaped for printing.
    fn run(
        &self,
        py: Python<'_>,
        files: (Vec<PathBuf>, PathBuf),
        read: ReadArguments,
        node_data: Vec<(String, PathBuf)>,
        max_memory: Option<u64>,
        indexes: Vec<String>,
    ) -> PyResult<Vec<String>> {
        let (inputs, output) = files;
        let mut options = ConvertOptions::default();
        options.read = read_options(&read.0, read.1, read.2)?;
        options.node_data = node_data;
        options.max_memory = max_memory;
        options.indexes =
            indexes.iter().map(|index| index.parse::<IndexSpec>().map_err(raise)).collect::<PyResult<_>>()?;
        let latest = self.0.clone();
        options.progress = Some(Arc::new(move |stage, done, total| {
            *latest.lock().unwrap_or_else(PoisonError::into_inner) = (stage, done, total);
        }));
        run_in_background(py, move |cancel| {
            options.read.cancel = cancel.clone();
            let converted = tensorcell::convert_graph(inputs, output, &options).map_err(raise)?;
            Ok(converted.notes.iter().map(|note| tensorcell::escape(&worded(note))).collect())
        })
    }
}
