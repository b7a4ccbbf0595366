//! Running models. A small model takes about a microsecond, so the path of `run` stays out of Python.

use std::num::NonZero;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList};
use tensorcell::{RunOptions, SessionOptions};
use tensorcell_ir::Type;

use crate::arrays::{conversions, try_borrow};
use crate::calls::GilPolicy;
use crate::errors::{raise, refusal};
use crate::model::{Model, Passes, Port};
use crate::streams::Cancel;
use crate::values::{Returned, element_count, to_value};

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Session {
    session: tensorcell::Session,
    gil_policy: GilPolicy,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        passes: Passes,
        threads: Option<NonZero<usize>>,
        precision: &str,
    ) -> PyResult<Self> {
        let precision = precision.parse().map_err(refusal)?;
        let model = model.0.clone();
        passes.run(py, move |passes| {
            let mut options = SessionOptions::default();
            options.threads = threads;
            options.precision = precision;
            options.passes = passes;
            let session = tensorcell::Session::with_options(Arc::unwrap_or_clone(model), &options).map_err(raise)?;
            Ok(Self { session, gil_policy: GilPolicy::default() })
        })
    }

    fn warnings(&self) -> Vec<String> {
        self.session.report().warnings.clone()
    }

    fn ports(&self) -> (Vec<Port>, Vec<Port>) {
        (Port::all(self.session.inputs()), Port::all(self.session.outputs()))
    }

    fn run<'py>(
        &self,
        names: &Bound<'py, PyAny>,
        feeds: &Bound<'py, PyAny>,
        cancel: Option<&Cancel>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = feeds.py();
        let wanted = self.wanted(names)?;
        let feeds = match feeds.cast::<PyDict>() {
            Ok(feeds) => feeds,
            Err(_) => &conversions(py)?.call_method1("as_feeds", (feeds,))?.cast_into()?,
        };
        let mut inputs = Vec::with_capacity(feeds.len());
        for (name, value) in feeds {
            let name: PyBackedStr =
                name.extract().map_err(|_| refusal(format!("the input name {name} is not text")))?;
            let value = match try_borrow(&value) {
                Some(tensor) => tensor.into(),
                None => {
                    let port = self.session.input_index(&name).map(|index| &self.session.inputs()[index]);
                    to_value(&name, &value, port.map_or(&Type::Unknown, |port| &port.ty))?
                }
            };
            inputs.push((name, value));
        }
        let size = inputs.iter().map(|(_, value)| element_count(value)).fold(0, usize::saturating_add);
        let mut options = RunOptions::default();
        options.cancel = cancel.map(|cancel| &cancel.0);
        options.exclusive_outputs = true;
        let outputs = self.gil_policy.run(py, size, || self.session.run_with(&inputs, options).map_err(raise))?;
        let ports = self.session.outputs();
        match &wanted[..] {
            [] => PyList::new(py, outputs.into_iter().zip(ports).map(|(value, port)| Returned(value, &port.ty))),
            _ => PyList::new(py, wanted.iter().map(|&index| Returned(outputs[index].clone(), &ports[index].ty))),
        }
    }
}

impl Session {
    /// The indices of the named outputs. An empty list means all of them.
    fn wanted(&self, names: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        if names.is_none() {
            return Ok(Vec::new());
        }
        let names: Vec<PyBackedStr> =
            names.extract().map_err(|_| refusal("output_names must be a list of names, or None"))?;
        let known = || self.session.outputs().iter().map(|port| port.name.as_str());
        let unknown =
            |name| refusal(format!("the model has no output {name:?}; its outputs are {:?}", Vec::from_iter(known())));
        names.iter().map(|name| self.session.output_index(name).ok_or_else(|| unknown(name.to_string()))).collect()
    }
}
