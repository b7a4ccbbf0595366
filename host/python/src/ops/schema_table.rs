//! The operators' schemas as plain Python data.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorcell::DType;
use tensorcell::ir::AttributeValue;
use tensorcell::operation::{self, AttributeSchema, Parameter, Revision};

/// For each operator, its revisions by the version of its domain that they come with.
#[pyfunction]
pub fn schemas(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let all = PyDict::new(py);
    for schema in operation::schemas() {
        let revisions = PyDict::new(py);
        for own in schema.revisions() {
            revisions.set_item(own.since, revision(py, own)?)?;
        }
        all.set_item(schema.op().to_string(), revisions)?;
    }
    Ok(all)
}

fn revision<'py>(py: Python<'py>, revision: &Revision) -> PyResult<Bound<'py, PyDict>> {
    let parameters = |list: &[Parameter]| list.iter().map(|own| parameter(py, own)).collect::<PyResult<Vec<_>>>();
    let attributes = PyDict::new(py);
    for own in &revision.attributes {
        attributes.set_item(own.name, attribute(py, own)?)?;
    }
    let fields = PyDict::new(py);
    fields.set_item("deprecated", revision.deprecated)?;
    fields.set_item("inputs", parameters(&revision.inputs)?)?;
    fields.set_item("outputs", parameters(&revision.outputs)?)?;
    fields.set_item("attributes", attributes)?;
    Ok(fields)
}

fn parameter<'py>(py: Python<'py>, parameter: &Parameter) -> PyResult<Bound<'py, PyDict>> {
    let number = |dtype: DType| dtype as i64;
    let fields = PyDict::new(py);
    fields.set_item("name", parameter.name)?;
    fields.set_item("optional", parameter.optional)?;
    fields.set_item("variadic", parameter.variadic)?;
    fields.set_item("type_variable", parameter.type_variable)?;
    fields.set_item("dtypes", parameter.dtypes.map(|dtypes| Vec::from_iter(dtypes.iter().map(number))))?;
    Ok(fields)
}

fn attribute<'py>(py: Python<'py>, attribute: &AttributeSchema) -> PyResult<Bound<'py, PyDict>> {
    let default = match &attribute.default {
        Some(AttributeValue::Int(int)) => int.into_py_any(py)?,
        Some(AttributeValue::Float(float)) => float.into_py_any(py)?,
        Some(AttributeValue::String(text)) => String::from_utf8_lossy(text).into_py_any(py)?,
        Some(AttributeValue::Ints(ints)) => ints.into_py_any(py)?,
        Some(AttributeValue::Strings(texts)) => {
            Vec::from_iter(texts.iter().map(|text| String::from_utf8_lossy(text))).into_py_any(py)?
        }
        _ => py.None(),
    };
    let fields = PyDict::new(py);
    fields.set_item("kind", attribute.kind.name())?;
    fields.set_item("required", attribute.required)?;
    fields.set_item("default", default)?;
    fields.set_item("choices", &attribute.choices)?;
    Ok(fields)
}
