//! The host's functions, as Python calls them.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorcell_sandbox::native::{NativeImports, Value};

use super::wit::Signature;
use crate::calls::GilPolicy;
use crate::errors::raise;

/// The host of one running export. Python may keep it for longer, so it holds a pointer that is cleared in time.
#[pyclass(frozen, module = "tensorcell._native")]
pub struct Connection {
    thread: ThreadId,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Taken out during a call of the host.
    imports: Option<ImportsPointer>,
    /// What the first call that failed has raised. The object gains its traceback on the way out, and a `PyErr` not.
    refusal: Option<Py<PyAny>>,
}

struct ImportsPointer(NonNull<dyn NativeImports>);

// SAFETY: only the thread that made it follows it.
unsafe impl Send for ImportsPointer {}

impl Connection {
    /// Lets `work` reach `imports`. It fails if a call of them did, even if Python has caught that exception.
    pub fn during<'py, T>(
        py: Python<'py>,
        imports: &mut dyn NativeImports,
        work: impl FnOnce(&Bound<'py, Self>) -> PyResult<T>,
    ) -> PyResult<T> {
        struct ClearOnDrop<'a>(&'a Connection);
        impl Drop for ClearOnDrop<'_> {
            fn drop(&mut self) {
                self.0.state().imports = None;
            }
        }
        // SAFETY: only the lifetime changes, and the pointer is cleared before the borrow ends.
        let pointer = unsafe {
            std::mem::transmute::<NonNull<dyn NativeImports + '_>, NonNull<dyn NativeImports>>(NonNull::from(imports))
        };
        let state = Mutex::new(State { imports: Some(ImportsPointer(pointer)), refusal: None });
        let connection = Bound::new(py, Self { thread: thread::current().id(), state })?;
        let _clear = ClearOnDrop(connection.get());
        let result = work(&connection);
        let refusal = connection.get().state().refusal.take();
        result.and_then(|returned| refusal.map_or(Ok(returned), |it| Err(PyErr::from_value(it.into_bound(py)))))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` on another thread, after the export has returned, and during another call.
    fn call(&self, py: Python<'_>, function: &HostFunction, params: Value) -> Option<PyResult<Value>> {
        if self.thread != thread::current().id() {
            return None;
        }
        let mut imports = self.state().imports.take()?;
        let lent = &mut imports;
        let result = function.gil_policy.run(py, 0, move || {
            // SAFETY: `during` is further up this thread's stack, and the pointer was taken out of the connection.
            let imports = unsafe { lent.as_mut() };
            imports.call(&function.interface, &function.name, params).map_err(raise)
        });
        // Making the exception runs Python code, so it must not hold the lock.
        let mut raised = result.as_ref().err().map(|error| error.value(py).clone().into_any().unbind());
        let mut state = self.state();
        state.imports = Some(imports);
        if state.refusal.is_none() {
            state.refusal = raised.take();
        }
        Some(result)
    }
}

impl ImportsPointer {
    /// # Safety
    /// The borrow that it was made from must still last.
    unsafe fn as_mut(&mut self) -> &mut dyn NativeImports {
        // SAFETY: the caller's.
        unsafe { self.0.as_mut() }
    }
}

/// One function of a WIT interface. It takes its arguments by position.
#[pyclass(frozen, module = "tensorcell._native")]
pub struct HostFunction {
    pub interface: String,
    pub name: String,
    pub signature: Arc<Signature>,
    /// Returns the [`Connection`] of the running call, or `None`.
    pub connection: Py<PyAny>,
    /// A function releases the GIL if its last call was slow.
    pub gil_policy: GilPolicy,
}

#[pymethods]
impl HostFunction {
    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let py = arguments.py();
        let params = self.signature.params.to_value(arguments)?;
        let connection = self.connection.bind(py).call0()?;
        let results = connection.cast::<Connection>().ok().and_then(|it| it.get().call(py, self, params));
        let results = results.ok_or_else(|| {
            let Self { interface, name, .. } = self;
            PyRuntimeError::new_err(format!(
                "{interface}.{name} works only while Tensorcell calls your function, and on that thread; give the \
                 function to Model.optimize, Sampler or Session"
            ))
        })?;
        self.signature.results_to_python(py, results?)
    }

    fn __repr__(&self) -> String {
        format!("<host function {}.{}>", self.interface, self.name)
    }
}
