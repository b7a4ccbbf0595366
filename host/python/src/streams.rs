//! Readers, channels, and the flag that stops a wait for them.

use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple};
use tensorcell::{RunError, Value, ValueError};
use tensorcell_ir::{self as ir, text::print_type};

use crate::calls::GilPolicy;
use crate::errors::{raise, refusal};
use crate::types::Type;
use crate::values::{Returned, to_value};

pyo3::import_exception!(tensorcell._errors, ChannelClosed);
pyo3::import_exception!(tensorcell._errors, TimedOut);

#[derive(Default)]
#[pyclass(frozen, module = "tensorcell._native")]
pub struct Cancel(pub tensorcell::Cancel);

#[pymethods]
impl Cancel {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

/// Retries `attempt` without the GIL while it would block, until a signal, `cancel` or `timeout` ends the wait.
fn wait<T: Send>(
    py: Python<'_>,
    timeout: Option<f64>,
    cancel: Option<&Cancel>,
    attempt: impl Fn() -> Result<T, ValueError> + Sync,
) -> PyResult<Result<T, ValueError>> {
    let start = Instant::now();
    let limit = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    GilPolicy::default().run(py, GilPolicy::ALWAYS_RELEASE, || {
        let mut is_last = false;
        loop {
            if cancel.is_some_and(Cancel::is_cancelled) || tensorcell_base::cancel::requested() {
                return Err(raise(RunError::Stopped));
            }
            match attempt() {
                Err(ValueError::Waiting) if is_last => {
                    return Err(TimedOut::new_err(format!(
                        "the channel was not ready within {:?}",
                        limit.unwrap_or_default()
                    )));
                }
                // Try once more after the timeout, because the channel may have just become ready.
                Err(ValueError::Waiting) => is_last = limit.is_some_and(|limit| start.elapsed() >= limit),
                result => return Ok(result),
            }
        }
    })
}

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Channel(pub tensorcell::Channel);

#[pymethods]
impl Channel {
    #[new]
    fn new(item: &Type, capacity: usize) -> PyResult<Self> {
        tensorcell::Channel::new(item.0.clone(), capacity).map(Self).map_err(raise)
    }

    /// The type, the capacity, the number of items, and whether it is closed.
    fn state(&self) -> (String, usize, usize, bool) {
        (print_type(&self.0.ty()), self.0.capacity(), self.0.queued(), self.0.is_closed())
    }

    fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn send(&self, item: &Bound<'_, PyAny>, timeout: Option<f64>, cancel: Option<&Cancel>) -> PyResult<()> {
        let py = item.py();
        let item = to_value("item", item, self.0.item_type())?;
        let is_refused = || self.0.is_closed() && item.fits(self.0.item_type());
        let sent = wait(py, timeout, cancel, || self.0.try_send(&item))?;
        sent.map_err(|error| {
            if is_refused() { ChannelClosed::new_err(tensorcell::escape(&error.to_string())) } else { raise(error) }
        })
    }

    /// The item in a tuple of one, or `None` at the end.
    fn receive(
        &self,
        py: Python<'_>,
        timeout: Option<f64>,
        cancel: Option<&Cancel>,
    ) -> PyResult<Option<(Returned<'_>,)>> {
        let item = wait(py, timeout, cancel, || self.0.try_receive())?.map_err(raise)?;
        Ok(item.map(|item| (Returned(item, self.0.item_type()),)))
    }

    fn close(&self, failure: Option<&str>) {
        failure.map_or_else(|| self.0.close(), |cause| self.0.fail(&cause));
    }
}

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Reader(pub tensorcell::Reader);

#[pymethods]
impl Reader {
    #[new]
    fn new(ty: &Type, items: Py<PyIterator>) -> Self {
        let fields = ty.0.parts().to_vec();
        let mut number = 0;
        let tuple = ir::Type::Tuple(fields.clone().into());
        let mut pull = move |py: Python<'_>| {
            let (item, name) = (items.bind(py).clone().next()?, format!("item {number} of the reader"));
            number += 1;
            Some(item.and_then(|item| {
                let whole = if item.is_instance_of::<PyTuple>() || tuple.parts().len() != 1 {
                    item
                } else {
                    PyTuple::new(py, [item])?.into_any()
                };
                // The iterator may write to its arrays again while the graph still reads them.
                let copy = to_value(&name, &whole, &tuple)?.copied().map_err(raise)?;
                copy.tuple()
                    .map(<[Value]>::to_vec)
                    .map_err(|_| refusal(format!("{name} must be {tuple}, but is {copy}")))
            }))
        };
        let gone = || Some(Err(refusal("Python is shutting down")));
        Self(tensorcell::Reader::new(
            fields,
            std::iter::from_fn(move || Python::try_attach(&mut pull).unwrap_or_else(gone)),
        ))
    }

    fn text(&self) -> String {
        print_type(&self.0.ty())
    }

    fn read<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let item = wait(py, None, None, || self.0.try_read())?.map_err(raise)?;
        item.map(|item| Returned(item, &self.0.ty()).into_pyobject(py)).transpose()
    }
}
