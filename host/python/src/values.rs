//! Converts between Python objects and the values of a run. The classes are in `tensorcell._values`.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use tensorcell::{DType, Ragged, SelectedRows, Sequence, Tensor, Value, ValueError};
use tensorcell_ir::{Type, text::print_type};

use crate::arrays::{TensorArg, WritableArray, conversions, numpy_name, try_borrow};
use crate::calls::GilPolicy;
use crate::errors::{raise, refusal};
use crate::streams::{Channel, Reader};

fn classes(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tensorcell._values")
}

/// The size of an input, for [`GilPolicy`]. A run that may block or call back into Python always releases the GIL.
pub fn element_count(value: &Value) -> usize {
    match value {
        Value::Tensor(tensor) => tensor.len(),
        Value::Sequence(sequence) => sequence.iter().map(Tensor::len).sum(),
        Value::Ragged(ragged) => ragged.values().len() + ragged.offsets().map(<[_]>::len).sum::<usize>(),
        Value::Tuple(fields) => fields.iter().map(element_count).fold(0, usize::saturating_add),
        Value::Nothing => 0,
        _ => GilPolicy::ALWAYS_RELEASE,
    }
}

fn tensor(name: &str, value: &Bound<'_, PyAny>, dtype: DType) -> PyResult<Tensor> {
    let arguments = (value, name, numpy_name(dtype));
    let convert_in_python =
        || Ok(conversions(value.py())?.call_method1("as_input", arguments)?.extract::<TensorArg>()?.0);
    try_borrow(value).map_or_else(convert_in_python, Ok)
}

/// Converts an object that errors call `name`. The declared type is needed to tell a sequence or a tuple from the rows
/// of a tensor.
pub fn to_value(name: &str, value: &Bound<'_, PyAny>, declared: &Type) -> PyResult<Value> {
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    let named = |error: ValueError| refusal(format!("input {name:?}: {error}"));
    match declared {
        _ if value.is_none() => Ok(Value::Nothing),
        Type::Optional(inner) => to_value(name, value, inner),
        Type::Sequence(inner) if is_list => {
            let tensors = value.try_iter()?.map(|item| tensor(name, &item?, inner.dtype()));
            Ok(Sequence::new(inner.dtype(), tensors.collect::<PyResult<Vec<_>>>()?).map_err(named)?.into())
        }
        Type::Tuple(types) if is_list => {
            let types = types.iter().chain(std::iter::repeat(&Type::Unknown));
            let fields = value.try_iter()?.zip(types).map(|(field, ty)| to_value(name, &field?, ty));
            Ok(Value::Tuple(fields.collect::<PyResult<_>>()?))
        }
        _ if let Some(tensor) = try_borrow(value) => Ok(tensor.into()),
        _ if value.hasattr("_as_value")? => from_our_class(name, value, declared),
        Type::Plain(dtype) => {
            let number = classes(value.py())?.call_method1("as_plain", (value, name, numpy_name(*dtype)))?;
            Ok(tensor(name, &number, *dtype)?.into())
        }
        _ if declared.is_non_onnx() => {
            let class = match declared {
                Type::Ragged(..) => "tensorcell.Ragged",
                Type::SelectedRows(_) => "tensorcell.SelectedRows",
                Type::Reader(_) => "tensorcell.Reader",
                Type::Channel(_) => "tensorcell.Channel",
                _ => "tuple",
            };
            Err(refusal(format!("input {name:?} must be {declared}, a {class}, but is {}", value.get_type().name()?)))
        }
        _ => Ok(tensor(name, value, declared.dtype())?.into()),
    }
}

/// What the `_as_value` method of one of our classes returns.
#[derive(FromPyObject)]
enum ValueParts<'py> {
    Ragged(Bound<'py, PyAny>, Vec<TensorArg>),
    SelectedRows(TensorArg, Bound<'py, PyAny>, usize),
    Reader(Bound<'py, Reader>),
    Channel(Bound<'py, Channel>),
}

fn from_our_class(name: &str, value: &Bound<'_, PyAny>, declared: &Type) -> PyResult<Value> {
    let text = if let Type::Reader(_) = declared { print_type(declared) } else { String::new() };
    let values = |values| tensor(name, values, DType::Undefined);
    match &value.call_method1("_as_value", (text,))?.extract()? {
        ValueParts::Ragged(rows, offsets) => {
            Ragged::new(values(rows)?, &Vec::from_iter(offsets.iter().map(|it| it.0.clone()))).map(Value::from)
        }
        ValueParts::SelectedRows(indices, rows, height) => {
            SelectedRows::new(&indices.0, values(rows)?, *height).map(Value::from)
        }
        ValueParts::Reader(reader) => Ok(reader.get().0.clone().into()),
        ValueParts::Channel(channel) => Ok(channel.get().0.clone().into()),
    }
    .map_err(raise)
}

/// The type of a ragged tensor or of selected rows, if their offsets or indices are valid.
#[pyfunction]
pub fn checked(value: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(print_type(&from_our_class("values", value, &Type::Unknown)?.ty()))
}

/// A value whose memory nothing else reads, and its declared type, which tells a plain value from a tensor.
pub struct Returned<'a>(pub Value, pub &'a Type);

impl Returned<'static> {
    pub fn undeclared(value: Value) -> Self {
        Self(value, &Type::Unknown)
    }
}

impl<'py> IntoPyObject<'py> for Returned<'_> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let declared = if let Type::Optional(held) = self.1 { held } else { self.1 };
        let class = |name| classes(py)?.getattr(name)?.getattr("_of");
        match self.0 {
            Value::Tensor(tensor) if declared.is_pod() && tensor.len() == 1 => {
                WritableArray(tensor).into_pyobject(py)?.call_method0("item")
            }
            Value::Tensor(tensor) => WritableArray(tensor).into_pyobject(py),
            Value::Sequence(sequence) => Ok(PyList::new(py, sequence.iter().cloned().map(WritableArray))?.into_any()),
            Value::Nothing => Ok(py.None().into_bound(py)),
            Value::Ragged(it) => class("Ragged")?
                .call1((WritableArray(it.values().clone()), Vec::from_iter(it.offset_tensors().map(WritableArray)))),
            Value::SelectedRows(it) => class("SelectedRows")?.call1((
                WritableArray(it.index_tensor()),
                WritableArray(it.values().clone()),
                it.height(),
            )),
            Value::Tuple(fields) => {
                let field =
                    |at: usize| Returned(fields[at].clone(), declared.parts().get(at).unwrap_or(&Type::Unknown));
                Ok(PyTuple::new(py, (0..fields.len()).map(field))?.into_any())
            }
            Value::Reader(it) => {
                py.import("tensorcell._streams")?.getattr("Reader")?.call_method1("_of", (Reader(it),))
            }
            Value::Channel(it) => {
                py.import("tensorcell._streams")?.getattr("Channel")?.call_method1("_of", (Channel(it),))
            }
            other => Err(refusal(format!("Python has no form for an output of type {other}"))),
        }
    }
}
