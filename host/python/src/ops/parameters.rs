//! An operator's parameters, and how a call's arguments are put in their order.

use std::fmt;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use smallvec::SmallVec;
use tensorcell::escape;

use super::attributes::Kind;

pyo3::import_exception!(tensorcell._errors, CallError);

/// One argument for each parameter.
pub type Arguments<'py> = SmallVec<[Bound<'py, PyAny>; 12]>;

/// What a parameter stands for in a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// An input. Python's numbers take the element type of the other inputs of its group.
    Input(usize),
    /// A list of inputs.
    Inputs,
    Attribute(Kind),
    /// How many results to return.
    Outputs,
    /// An input or an attribute that only Python can convert.
    Other,
}

impl FromPyObject<'_, '_> for Role {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let Ok(name) = value.extract::<&str>() else { return value.extract().map(Self::Input) };
        Ok(match name {
            "inputs" => Self::Inputs,
            "outputs" => Self::Outputs,
            _ => Kind::named(name).map_or(Self::Other, Self::Attribute),
        })
    }
}

/// A `tensorcell._signatures.Parameter`.
#[derive(FromPyObject)]
pub struct Parameter {
    /// Interned, as the keywords in a caller's source are.
    pub name: Py<PyString>,
    /// The attribute's name in a node.
    pub schema_name: String,
    pub role: Role,
    pub required: bool,
    pub default: Py<PyAny>,
    keyword_only: bool,
}

pub struct Parameters {
    /// The operator's name in Python.
    pub name: String,
    pub all: Vec<Parameter>,
}

impl Parameters {
    /// An error about a call, which is also a `TypeError`.
    #[cold]
    pub fn call_error(&self, problem: impl fmt::Display) -> PyErr {
        CallError::new_err(escape(&format!("{self}: {problem}")))
    }

    /// Puts the arguments in canonical order, with defaults for those left out.
    #[inline]
    pub fn bind<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        arguments: &mut Arguments<'py>,
    ) -> PyResult<()> {
        let py = args.py();
        let given = args.len();
        if given > 0 && self.all.get(given - 1).is_none_or(|last| last.keyword_only) {
            let most = self.all.iter().filter(|parameter| !parameter.keyword_only).count();
            return Err(self.call_error(format_args!("it takes at most {most} positional arguments, but has {given}")));
        }
        args.iter().for_each(|argument| arguments.push(argument));
        let mut unused = kwargs.map_or(0, |kwargs| kwargs.len());
        let mut missing = None;
        for parameter in &self.all[given..] {
            let named = kwargs.filter(|_| unused > 0).map(|kwargs| kwargs.get_item(&parameter.name));
            let named = named.transpose()?.flatten();
            unused -= usize::from(named.is_some());
            missing = missing.or((named.is_none() && parameter.required).then_some(&parameter.name));
            arguments.push(named.unwrap_or_else(|| parameter.default.bind(py).clone()));
        }
        for name in kwargs.filter(|_| unused > 0).into_iter().flat_map(|kwargs| kwargs.keys()) {
            match self.all.iter().position(|parameter| name.eq(&parameter.name).unwrap_or(false)) {
                None => return Err(self.call_error(format_args!("it has no parameter {name}"))),
                Some(at) if at < given => return Err(self.call_error(format_args!("{name} is given twice"))),
                Some(_) => {}
            }
        }
        missing.map_or(Ok(()), |name| Err(self.call_error(format_args!("{name} is missing"))))
    }
}

/// Like `add(a, b)`.
impl fmt::Display for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.all.iter().map(|parameter| parameter.name.to_string()));
        write!(f, "{}({})", self.name, names.join(", "))
    }
}
