//! The host's dispatcher over Python's classes.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyTuple, PyType, PyWeakrefReference};
use tensorcell_ops::dispatch::{Argument, Checker, Dispatcher};

use super::parameters::Parameters;
use crate::errors::refusal;

/// Counts the classes that were made dispatchable.
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// Whether any of them is abstract, and so may gain subclasses that exist already.
static ABSTRACT: AtomicBool = AtomicBool::new(false);

/// Invalidates what every operator has cached about classes.
#[pyfunction]
pub fn classes_changed(any_abstract: bool) {
    ABSTRACT.fetch_or(any_abstract, Relaxed);
    CHANGES.fetch_add(1, Relaxed);
}

/// A class or a function, which is equal only to itself.
struct Named {
    object: Py<PyAny>,
    name: String,
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.object.is(&other.object)
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(PartialEq)]
struct Target {
    function: Named,
    /// The operator's parameters that it takes by position, in its own order, and those that it takes by name.
    positional: Vec<usize>,
    named: Vec<usize>,
}

struct Object<'py>(Bound<'py, PyAny>);

impl Argument for Object<'_> {
    type Class = Arc<Named>;
    type Witness = Py<PyWeakrefReference>;
    type Error = PyErr;

    #[inline]
    fn class_id(&self) -> usize {
        self.0.get_type_ptr().addr()
    }

    fn witness(&self) -> Option<Self::Witness> {
        PyWeakrefReference::new(&self.0.get_type()).ok().map(Bound::unbind)
    }

    fn is_witnessed(&self, witness: &Self::Witness) -> bool {
        witness.bind(self.0.py()).upgrade().is_some_and(|class| class.as_ptr().addr() == self.class_id())
    }

    fn is_instance(&self, class: &Arc<Named>) -> PyResult<bool> {
        self.0.get_type().is_subclass(class.object.bind(self.0.py()))
    }

    fn is_dispatchable(&self) -> PyResult<bool> {
        static IS_DISPATCHABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        IS_DISPATCHABLE
            .import(self.0.py(), "tensorcell._dispatch", "is_dispatchable")?
            .call1((self.0.get_type(),))?
            .is_truthy()
    }

    #[inline]
    fn is_list(&self) -> bool {
        self.0.is_instance_of::<PyList>() || self.0.is_instance_of::<PyTuple>()
    }

    #[inline]
    fn each_item<B>(&self, visit: impl FnMut(Self) -> ControlFlow<B>) -> ControlFlow<B> {
        match self.0.cast::<PyList>() {
            Ok(list) => list.iter().map(Self).try_for_each(visit),
            Err(_) => self.0.cast::<PyTuple>().into_iter().flatten().map(Self).try_for_each(visit),
        }
    }
}

/// A class, a list of one checker for its items, or a tuple of options. Notes whether a class has a metaclass.
fn checker(description: &Bound<'_, PyAny>, any_abstract: &mut bool) -> PyResult<Checker<Arc<Named>>> {
    if let Ok(class) = description.cast::<PyType>() {
        *any_abstract |= !class.is_exact_instance_of::<PyType>();
        return Ok(Checker::Instance(
            Named { object: description.clone().unbind(), name: class.name()?.to_string() }.into(),
        ));
    }
    let parts = description.try_iter()?.map(|part| checker(&part?, any_abstract));
    let options = <[_; 1]>::try_from(parts.collect::<PyResult<Vec<_>>>()?).map_or_else(Checker::Union, |[only]| only);
    Ok(if description.is_instance_of::<PyList>() { options.list() } else { options })
}

#[derive(Clone, Default)]
struct Table {
    dispatcher: Dispatcher<Arc<Named>, Py<PyWeakrefReference>, Arc<Target>>,
    any_abstract: bool,
}

/// A call works on the table that it found, so targets and other threads may change the registrations meanwhile.
#[derive(Default)]
pub struct Targets {
    table: Mutex<Arc<Table>>,
    in_use: AtomicBool,
}

impl Targets {
    /// No Python code may run under this lock, and that includes dropping a table.
    fn lock(&self) -> MutexGuard<'_, Arc<Table>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, edit: impl FnOnce(&mut Table)) {
        let mut current = self.lock();
        let mut table = Table::clone(&current);
        edit(&mut table);
        self.in_use.store(!table.dispatcher.is_empty(), Relaxed);
        let old = std::mem::replace(&mut *current, table.into());
        drop(current);
        drop(old);
    }

    /// A bound method is a new object each time, so functions are compared as Python compares them.
    fn known(&self, function: &Bound<'_, PyAny>) -> PyResult<Option<Arc<Target>>> {
        let table = self.lock().clone();
        for target in table.dispatcher.targets() {
            if function.is(&target.function.object) || function.eq(&target.function.object)? {
                return Ok(Some(target.clone()));
            }
        }
        Ok(None)
    }

    pub fn register(
        &self,
        signature: &[(usize, Bound<'_, PyAny>)],
        function: &Bound<'_, PyAny>,
        name: String,
        positional: Vec<usize>,
        named: Vec<usize>,
    ) -> PyResult<()> {
        let mut any_abstract = false;
        let signature = signature.iter().map(|(at, description)| Ok((*at, checker(description, &mut any_abstract)?)));
        let signature: Vec<_> = signature.collect::<PyResult<_>>()?;
        let new = || Target { function: Named { object: function.clone().unbind(), name }, positional, named }.into();
        let target = self.known(function)?.unwrap_or_else(new);
        self.change(|table| {
            table.dispatcher.register(signature.clone(), target.clone());
            table.any_abstract |= any_abstract;
        });
        Ok(())
    }

    pub fn unregister(&self, parameters: &Parameters, function: &Bound<'_, PyAny>) -> PyResult<()> {
        let target = self.known(function)?;
        let target = target.ok_or_else(|| refusal(format!("{function:?} is not a target of {}", parameters.name)))?;
        self.change(|table| _ = table.dispatcher.unregister(&target));
        Ok(())
    }

    pub fn cached(&self) -> usize {
        self.lock().dispatcher.cached()
    }

    /// Each signature with its target.
    pub fn describe(&self, parameters: &Parameters) -> Vec<String> {
        let table = self.lock().clone();
        lines(&table, parameters, |_| true)
    }

    /// Calls the target that matches, if one does. `args` are the arguments that the caller gave by position.
    #[inline]
    pub fn call<'py>(
        &self,
        parameters: &Parameters,
        arguments: &[Bound<'py, PyAny>],
        args: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if !self.in_use.load(Relaxed) {
            return Ok(None);
        }
        let table = self.lock().clone();
        let mut epoch = CHANGES.load(Relaxed);
        if table.any_abstract || ABSTRACT.load(Relaxed) {
            static TOKEN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            epoch += TOKEN.import(args.py(), "abc", "get_cache_token")?.call0()?.extract::<u64>()?;
        }
        let found = table.dispatcher.find(epoch, |at| Object(arguments[at].clone()))?;
        match found[..] {
            [] => Ok(None),
            [target] => target.call(parameters, arguments, args).map(Some),
            _ => Err(refusal(format!(
                "several targets of {} match this call: {}; unregister all but one, or narrow their signatures",
                parameters.name,
                lines(&table, parameters, |target| found.contains(&target)).join(", ")
            ))),
        }
    }
}

fn lines(table: &Table, parameters: &Parameters, wanted: impl Fn(&Arc<Target>) -> bool) -> Vec<String> {
    let all = table.dispatcher.describe(|at| parameters.all[at].name.to_string()).into_iter();
    all.filter(|(_, target)| wanted(target)).map(|(signature, it)| format!("{signature} -> {}", it.function)).collect()
}

impl Target {
    fn call<'py>(
        &self,
        parameters: &Parameters,
        arguments: &[Bound<'py, PyAny>],
        args: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = args.py();
        let function = self.function.object.bind(args.py());
        if args.len() == arguments.len() && self.positional.iter().copied().eq(0..arguments.len()) {
            return function.call1(args);
        }
        for (at, (parameter, argument)) in parameters.all.iter().zip(arguments).enumerate() {
            let is_taken = self.positional.contains(&at) || self.named.contains(&at);
            let is_default = || !parameter.default.is_none(py) && argument.eq(&parameter.default).unwrap_or(false);
            if !is_taken && !argument.is(&parameter.default) && !is_default() {
                return Err(
                    parameters.call_error(format_args!("its target {} takes no {}", self.function, parameter.name))
                );
            }
        }
        let kwargs = (!self.named.is_empty()).then(|| PyDict::new(py));
        if let Some(kwargs) = &kwargs {
            self.named.iter().try_for_each(|&at| kwargs.set_item(&parameters.all[at].name, &arguments[at]))?;
        }
        function.call(PyTuple::new(py, self.positional.iter().map(|&at| &arguments[at]))?, kwargs.as_ref())
    }
}
