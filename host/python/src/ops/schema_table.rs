//! The operators' schemas as plain Python data.

use std::collections::HashMap;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorcell::DType;
use tensorcell::operation::{self, AttributeSchema, DTypes, Parameter, Revision};
use tensorcell_ir::AttributeValue;

/// For each operator that can run, its newest revision and how it runs. `tensorcell.ops` is generated from these.
#[pyfunction]
pub fn operator_schemas(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let runnable: HashMap<_, _> = operation::operators().collect();
    let all = PyDict::new(py);
    for schema in operation::schemas() {
        let op = schema.op();
        let Some(is_formula) = runnable.get(&op) else { continue };
        let Some(newest) = schema.at(i64::MAX) else { continue };
        let fields = revision(py, newest, dtype_names)?;
        fields.set_item("is_formula", is_formula)?;
        fields.set_item("has_effects", operation::has_effects(&op))?;
        all.set_item(op.to_string(), fields)?;
    }
    Ok(all)
}

/// For each operator, its revisions by the version of its domain that they come with.
#[pyfunction]
pub fn schemas(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let all = PyDict::new(py);
    for schema in operation::schemas() {
        let revisions = PyDict::new(py);
        for own in schema.revisions() {
            revisions.set_item(own.since, revision(py, own, dtype_numbers)?)?;
        }
        all.set_item(schema.op().to_string(), revisions)?;
    }
    Ok(all)
}

/// As in `i32 i64`.
fn dtype_names(dtypes: DTypes) -> String {
    Vec::from_iter(dtypes.iter().map(DType::name)).join(" ")
}

/// ONNX's numbers for the element types.
fn dtype_numbers(dtypes: DTypes) -> Vec<i64> {
    dtypes.iter().map(|dtype| dtype as i64).collect()
}

fn revision<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    revision: &Revision,
    dtypes: fn(DTypes) -> T,
) -> PyResult<Bound<'py, PyDict>> {
    let parameters =
        |list: &[Parameter]| list.iter().map(|own| parameter(py, own, dtypes)).collect::<PyResult<Vec<_>>>();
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

fn parameter<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    parameter: &Parameter,
    dtypes: fn(DTypes) -> T,
) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("name", parameter.name)?;
    fields.set_item("optional", parameter.optional)?;
    fields.set_item("variadic", parameter.variadic)?;
    fields.set_item("type_variable", parameter.type_variable)?;
    fields.set_item("dtypes", parameter.dtypes.map(dtypes))?;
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
