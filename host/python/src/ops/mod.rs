//! `tensorcell.ops`. A call on small arrays takes well under a microsecond, so its path stays out of Python.

mod attributes;
mod building;
#[allow(unsafe_code)]
mod direct;
mod parameters;
mod schema_table;
mod targets;

pub use building::{Builder, Fact, Operation};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
pub use schema_table::{operator_schemas, schemas};
pub use targets::classes_changed;
use tensorcell_ir::Op;

use crate::calls::catch_panic;
use direct::Kernels;
use parameters::{Parameter, Parameters};
use targets::Targets;

/// An operator that dispatches on the classes of its arguments.
#[pyclass(frozen, dict, weakref, module = "tensorcell._native")]
pub struct Operator {
    parameters: Parameters,
    targets: Targets,
    /// Absent if only `default` can tell how many results there are.
    kernels: Option<Kernels>,
    /// Takes the calls that no target matches and no kernel takes as they are, with the arguments in canonical order.
    default: Py<PyAny>,
    op: Op,
}

#[pymethods]
impl Operator {
    #[new]
    fn new(name: String, op: &str, parameters: Vec<Parameter>, outputs: Option<usize>, default: Py<PyAny>) -> Self {
        let parameters = Parameters { name, all: parameters };
        let kernels = outputs.map(Kernels::new);
        Self { parameters, targets: Targets::default(), kernels, default, op: op.into() }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut arguments = parameters::Arguments::new();
        self.parameters.bind(args, kwargs, &mut arguments)?;
        if let Some(result) = self.targets.call(&self.parameters, &arguments, args)? {
            return Ok(result);
        }
        if let Some(kernels) = &self.kernels
            && let Some(result) = catch_panic(|| kernels.call(args.py(), &self.op, &self.parameters, &arguments))?
        {
            return Ok(result);
        }
        let default = self.default.bind(args.py());
        if args.len() == arguments.len() {
            default.call1(args)
        } else {
            default.call1(PyTuple::new(args.py(), arguments)?)
        }
    }

    /// Makes `help` and `inspect` take it for a function.
    fn __get__(this: Py<Self>, _instance: &Bound<'_, PyAny>, _owner: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    /// What `inspect.signature` returns. It is built on request, to keep importing `tensorcell.ops` fast.
    #[getter]
    fn __signature__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("tensorcell._signatures")?.call_method1("signature", (this.getattr("_parameters")?,))
    }

    /// It pickles by name, as a function does.
    fn __reduce__(&self) -> &str {
        &self.parameters.name
    }

    fn __repr__(&self) -> String {
        let lines = self.targets.describe(&self.parameters).into_iter().map(|line| format!("\n  {line}"));
        format!("<operator {}{}>", self.parameters, String::from_iter(lines))
    }

    /// Removes every signature of a target.
    fn unregister(&self, target: &Bound<'_, PyAny>) -> PyResult<()> {
        self.targets.unregister(&self.parameters, target)
    }

    fn _register(
        &self,
        signature: Vec<(usize, Bound<'_, PyAny>)>,
        target: &Bound<'_, PyAny>,
        name: String,
        positional: Vec<usize>,
        named: Vec<usize>,
    ) -> PyResult<()> {
        self.targets.register(&signature, target, name, positional, named)
    }

    fn _cached_classes(&self) -> usize {
        self.targets.cached()
    }

    /// The operator with the attributes among these arguments, which are in canonical order. Graphs are left out.
    fn _bind(&self, arguments: Vec<Bound<'_, PyAny>>, outputs: usize) -> PyResult<Operation> {
        let attributes = attributes::from_arguments(&self.parameters, &arguments)?;
        Ok(Operation(tensorcell::operation::Operation { op: self.op.clone(), attributes, outputs }))
    }
}
