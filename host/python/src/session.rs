//! Running models. A small model takes about a microsecond, so the path of `run` stays out of Python.

use std::num::NonZero;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList};
use tensorcell::ir::Bytes;
use tensorcell::{SessionOptions, Tensor};

use crate::arrays::{give, numpy_name, try_borrow};
use crate::calls::{Pace, aside};
use crate::errors::{raise, refusal};
use crate::model::{Model, Passes, Port};

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Session {
    session: tensorcell::Session,
    pace: Pace,
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, model: &Model, passes: Passes, threads: Option<NonZero<usize>>) -> PyResult<Self> {
        let model = model.0.clone();
        aside(py, move |cancel| {
            let mut options = SessionOptions::default();
            (options.threads, options.passes) = (threads, passes.with(cancel));
            let session = tensorcell::Session::with_options(Arc::unwrap_or_clone(model), &options).map_err(raise)?;
            Ok(Self { session, pace: Pace::default() })
        })
    }

    fn ports(&self) -> (Vec<Port>, Vec<Port>) {
        (Port::all(self.session.inputs()), Port::all(self.session.outputs()))
    }

    fn run<'py>(&self, names: &Bound<'py, PyAny>, feeds: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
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
            let tensor = try_borrow(&value).map_or_else(|| self.converted(&name, &value), Ok)?;
            inputs.push((name, tensor));
        }
        let size = inputs.iter().map(|(_, tensor)| tensor.len()).sum();
        let outputs = self.pace.run(py, size, |watch| {
            let named = inputs.iter().map(|(name, tensor)| (&**name, tensor.clone()));
            self.session.run_unshared(named, || !watch.interrupted()).map_err(raise)
        })?;
        let list = PyList::empty(py);
        match &wanted[..] {
            [] => outputs.iter().try_for_each(|tensor| list.append(output(py, tensor)?))?,
            _ => wanted.iter().try_for_each(|&index| list.append(output(py, &outputs[index])?))?,
        }
        Ok(list)
    }
}

impl Session {
    /// The indices of the named outputs. None stands for all.
    fn wanted(&self, names: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        if names.is_none() {
            return Ok(Vec::new());
        }
        let names: Vec<PyBackedStr> =
            names.extract().map_err(|_| refusal("output_names must be a list of names, or None"))?;
        let known = || self.session.outputs().iter().map(|port| port.name.as_str());
        let unknown =
            |name| refusal(format!("the model has no output {name:?}; its outputs are {:?}", Vec::from_iter(known())));
        names
            .iter()
            .map(|name| known().position(|known| known == &**name).ok_or_else(|| unknown(name.to_string())))
            .collect()
    }

    /// An input that cannot be borrowed as it is.
    fn converted(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        let port = self.session.inputs().iter().find(|port| port.name == name);
        let declared = port.and_then(|port| numpy_name(port.ty.tensor()?.dtype));
        let value = conversions(value.py())?.call_method1("as_input", (value, name, declared))?;
        if let Some(tensor) = try_borrow(&value) {
            return Ok(tensor);
        }
        let Ok((shape, strings)) = value.extract::<(Vec<usize>, Vec<Vec<u8>>)>() else {
            return Err(refusal(format!("input {name:?} has dtype {}, which no model takes", value.getattr("dtype")?)));
        };
        Tensor::from_strings(&shape, strings.into_iter().map(Bytes::from).collect()).map_err(raise)
    }
}

fn output<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    let Some(strings) = tensor.strings() else { return give(py, tensor) };
    let strings: Vec<&[u8]> = strings.iter().map(|string| &string[..]).collect();
    conversions(py)?.call_method1("from_strings", (tensor.shape(), strings))
}

fn conversions(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tensorcell._arrays")
}
