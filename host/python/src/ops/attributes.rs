//! Arguments as a node's attributes.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyInt;
use tensorcell::{DType, Value};
use tensorcell_ir::{AttributeValue, Attributes, Bytes};

use super::parameters::{Parameters, Role};
use crate::arrays::TensorArg;
use crate::errors::raise;
use crate::types::Type;

/// What an attribute holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Int,
    Float,
    String,
    Ints,
    Floats,
    Strings,
    Element,
    Tensor,
    Type,
}

/// Each kind with its annotation in `tensorcell.ops`, and its name in messages.
const KINDS: [(Kind, &str, &str); 9] = [
    (Kind::Int, "int", "an integer"),
    (Kind::Float, "float", "a number"),
    (Kind::String, "str", "text"),
    (Kind::Ints, "Ints", "a list of integers"),
    (Kind::Floats, "Floats", "a list of numbers"),
    (Kind::Strings, "Strings", "a list of texts"),
    (Kind::Element, "DType", "an element type"),
    (Kind::Tensor, "Stored", "an array"),
    (Kind::Type, "TypeLike", "a tensorcell.Type"),
];

impl Kind {
    pub fn named(annotation: &str) -> Option<Self> {
        KINDS.iter().find(|entry| entry.1 == annotation).map(|entry| entry.0)
    }

    fn read(self, value: &Bound<'_, PyAny>) -> PyResult<AttributeValue> {
        let bytes = |text: PyBackedStr| Bytes::copy_from_slice(text.as_bytes());
        let convert = |how: &str| value.py().import("tensorcell._operands")?.call_method1(how, (value,));
        Ok(match self {
            Self::Int => value.extract().or_else(|_| value.extract::<bool>().map(i64::from))?.into(),
            Self::Float => value.extract::<f32>()?.into(),
            Self::String => AttributeValue::String(bytes(value.extract()?)),
            Self::Ints => value.extract::<Vec<i64>>()?.into(),
            Self::Floats => value.extract::<Vec<f32>>()?.into(),
            Self::Strings => AttributeValue::Strings(value.extract::<Vec<_>>()?.into_iter().map(bytes).collect()),
            Self::Element if value.is_instance_of::<PyInt>() => value.extract::<i64>()?.into(),
            Self::Element => {
                let dtype = DType::from_name(&convert("element_name")?.extract::<PyBackedStr>()?);
                (dtype.unwrap_or(DType::Undefined) as i64).into()
            }
            Self::Tensor => {
                let borrowed = Value::from(convert("stored")?.extract::<TensorArg>()?.0);
                borrowed.copied().and_then(|copy| copy.tensor().cloned()).map_err(raise)?.into()
            }
            Self::Type => AttributeValue::Type(convert("native_type")?.cast::<Type>()?.get().0.clone().into()),
        })
    }
}

/// The attributes among a call's arguments. Those that have their defaults are left out.
#[inline]
pub fn from_arguments(parameters: &Parameters, arguments: &[Bound<'_, PyAny>]) -> PyResult<Attributes> {
    let mut attributes = Attributes::default();
    for (parameter, value) in parameters.all.iter().zip(arguments) {
        let Role::Attribute(kind) = parameter.role else { continue };
        if !parameter.required && (value.is(&parameter.default) || value.is_none()) {
            continue;
        }
        let read = kind.read(value).map_err(|cause| {
            let wanted = KINDS.iter().find(|entry| entry.0 == kind).map_or("", |entry| entry.2);
            let error = parameters.call_error(format_args!("{} must be {wanted}, not {value:?}", parameter.name));
            error.set_cause(value.py(), Some(cause));
            error
        })?;
        let default = parameter.default.bind(value.py());
        if default.is_none() || !kind.read(default)?.identical(&read) {
            attributes.set(parameter.schema_name.as_str(), read);
        }
    }
    Ok(attributes)
}
