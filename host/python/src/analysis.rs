//! The totals and tables that passes return, as dicts and lists.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use tensorcell::{Cell, Table};

/// Becomes a dict from names to values.
pub struct Totals(pub Vec<(String, Cell)>);

/// Becomes a dict from names to lists of dicts.
pub struct Tables(pub Vec<Table>);

impl<'py> IntoPyObject<'py> for Totals {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        dict(py, self.0)
    }
}

impl<'py> IntoPyObject<'py> for Tables {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let tables = PyDict::new(py);
        for table in self.0 {
            let columns = Vec::from_iter(table.columns.iter().map(|name| PyString::new(py, name)));
            let rows = table.rows.into_iter().map(|row| dict(py, columns.iter().zip(row)));
            tables.set_item(table.name, rows.collect::<PyResult<Vec<_>>>()?)?;
        }
        Ok(tables)
    }
}

fn dict<'py>(
    py: Python<'py>,
    cells: impl IntoIterator<Item = (impl IntoPyObject<'py>, Cell)>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, cell) in cells {
        let value = match cell {
            Cell::Empty => py.None(),
            Cell::Bool(value) => value.into_py_any(py)?,
            Cell::Int(value) => value.into_py_any(py)?,
            Cell::Float(value) => value.into_py_any(py)?,
            Cell::Text(text) => text.into_py_any(py)?,
        };
        dict.set_item(name, value)?;
    }
    Ok(dict)
}
