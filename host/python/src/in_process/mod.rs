//! Python functions as plugins, which run in this process. `tensorcell._functions` is the other half.

#[allow(unsafe_code)]
mod imports;
mod shutdown;
mod values;
mod wit;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorcell_base::cancel;
use tensorcell_sandbox::native::{NativeGuest, NativeImports, NativeInstance, Value};
use tensorcell_sandbox::{ErrorKind, HostResult};

use self::imports::Connection;
pub use self::shutdown::{before_exit, finish_jobs};
use self::wit::Package;
pub use self::wit::interface;
use crate::calls::raise_in_caller;

/// A weak reference to a `tensorcell._functions.FunctionPlugin`. The garbage collector cannot see what Rust holds, so
/// a strong one would leak a function that refers to its own sampler or session.
pub struct Functions(pub Py<PyAny>);

impl NativeGuest for Functions {
    fn instantiate(&self) -> HostResult<Box<dyn NativeInstance>> {
        let instance = in_python(|py| self.0.call0(py)?.call_method0(py, pyo3::intern!(py, "instantiate")))?;
        Ok(Box::new(Instance(Some(instance))))
    }
}

/// It is `None` only while it is dropped.
struct Instance(Option<Py<PyAny>>);

impl NativeInstance for Instance {
    fn invoke(
        &mut self,
        interface: &str,
        function: &str,
        params: Value,
        imports: &mut dyn NativeImports,
    ) -> HostResult<Value> {
        in_python(|py| {
            let signature = Package::get(py)?.signature(interface, function)?;
            let arguments = signature.params.to_python(py, params)?.cast_into::<PyTuple>()?;
            let instance = self.0.as_ref().expect("it is there until the drop").bind(py);
            let returned =
                Connection::during(py, imports, |connection| instance.call1((connection, function, arguments)));
            signature.results_from_python(py, returned)
        })
    }
}

impl Drop for Instance {
    /// Finalizers run now, and not in the middle of whichever call next takes the GIL.
    fn drop(&mut self) {
        _ = in_python(|_| Ok(self.0.take().map(drop)));
    }
}

/// Runs the user's code. Its exception stops the host's work, and reaches the caller of that as it is.
fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> HostResult<T> {
    let attached = |py: Python<'_>| {
        work(py).map_err(|exception| {
            raise_in_caller(exception);
            ErrorKind::Cancelled
        })
    };
    cancel::detached(|| Python::try_attach(attached)).unwrap_or(Err(ErrorKind::Cancelled))
}
