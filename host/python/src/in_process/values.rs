//! WIT values as Python objects and back, in the forms that componentize-py gives them in the sandbox.

use std::ops::RangeInclusive;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use tensorcell_sandbox::native::Value;

use crate::arrays::to_py_bytes;
use crate::errors::refusal;

type Class = Py<PyAny>;

/// A WIT type, with its classes.
pub enum Type {
    /// The payload of a result that has none.
    Unit,
    Bool,
    Integer(RangeInclusive<i128>),
    Float,
    String,
    Numbers(Numbers),
    List(Arc<Type>),
    Option(Arc<Type>),
    Tuple(Vec<Arc<Type>>),
    Record(Class, Vec<(Py<PyString>, Arc<Type>)>),
    /// The class and its members.
    Enum(Class, Vec<Py<PyAny>>),
    /// The base class, and the class and the payload of each case.
    Variant(Class, Vec<(Class, Option<Arc<Type>>)>),
    /// Only a whole result of a function has this type.
    Result(Arc<Type>, Arc<Type>),
}

/// The elements of a list that is held in one buffer.
pub enum Numbers {
    U8,
    U32,
    U64,
    S64,
    F32,
    F64,
}

impl Type {
    pub fn classes(&self) -> Vec<&Class> {
        match self {
            Self::Record(class, _) | Self::Enum(class, _) => vec![class],
            Self::Variant(base, cases) => cases.iter().map(|(class, _)| class).chain([base]).collect(),
            _ => Vec::new(),
        }
    }

    pub fn to_python<'py>(&self, py: Python<'py>, value: Value) -> PyResult<Bound<'py, PyAny>> {
        let each = |types: &mut dyn Iterator<Item = &Arc<Type>>, values: Vec<Value>| {
            types.zip(values).map(|(ty, value)| ty.to_python(py, value)).collect::<PyResult<Vec<_>>>()
        };
        match (self, value) {
            (_, Value::Bool(value)) => value.into_bound_py_any(py),
            (_, Value::Integer(value)) if value < 0 => (value as i64).into_bound_py_any(py),
            (_, Value::Integer(value)) => (value as u64).into_bound_py_any(py),
            (_, Value::Float(value)) => value.into_bound_py_any(py),
            (_, Value::String(value)) => value.into_bound_py_any(py),
            (_, Value::U8s(list)) => to_py_bytes(py, &list),
            (_, Value::U32s(list)) => list.into_bound_py_any(py),
            (_, Value::U64s(list)) => list.into_bound_py_any(py),
            (_, Value::S64s(list)) => list.into_bound_py_any(py),
            (_, Value::F32s(list)) => list.into_bound_py_any(py),
            (_, Value::F64s(list)) => list.into_bound_py_any(py),
            (Self::Unit, _) | (Self::Option(_), Value::Case(_, None)) => Ok(py.None().into_bound(py)),
            (Self::Option(ty), Value::Case(_, Some(payload))) => ty.to_python(py, *payload),
            (Self::List(ty), Value::List(items)) => each(&mut std::iter::repeat(ty), items)?.into_bound_py_any(py),
            (Self::Tuple(types), Value::List(fields)) => {
                Ok(PyTuple::new(py, each(&mut types.iter(), fields)?)?.into_any())
            }
            (Self::Record(class, types), Value::List(fields)) => {
                class.bind(py).call1(PyTuple::new(py, each(&mut types.iter().map(|(_, ty)| ty), fields)?)?)
            }
            (Self::Enum(_, members), Value::Case(index, _)) => Ok(members[index as usize].bind(py).clone()),
            (Self::Variant(_, cases), Value::Case(index, payload)) => match (&cases[index as usize], payload) {
                ((class, Some(ty)), Some(payload)) => class.bind(py).call1((ty.to_python(py, *payload)?,)),
                ((class, _), _) => class.bind(py).call0(),
            },
            _ => Err(refusal("a value of the host does not fit its type in the WIT")),
        }
    }

    pub fn to_value(&self, object: &Bound<'_, PyAny>) -> PyResult<Value> {
        let py = object.py();
        let mistyped = |class: &Class| {
            let expected = class.getattr(py, "__name__")?;
            Err(PyTypeError::new_err(format!("expected a {expected}, not {}", object.get_type().name()?)))
        };
        Ok(match self {
            Self::Unit => Value::List(Vec::new()),
            Self::Bool => Value::Bool(object.is_truthy()?),
            Self::Integer(range) => {
                let wide =
                    object.extract::<i64>().map(i128::from).or_else(|_| object.extract::<u64>().map(i128::from))?;
                if !range.contains(&wide) {
                    let message = format!("{wide} is not from {} to {}", range.start(), range.end());
                    return Err(PyOverflowError::new_err(message));
                }
                Value::Integer(wide)
            }
            Self::Float => Value::Float(object.extract()?),
            Self::String => Value::String(object.extract()?),
            Self::Numbers(Numbers::U8) => Value::U8s(numbers(object)?),
            Self::Numbers(Numbers::U32) => Value::U32s(numbers(object)?),
            Self::Numbers(Numbers::U64) => Value::U64s(numbers(object)?),
            Self::Numbers(Numbers::S64) => Value::S64s(numbers(object)?),
            Self::Numbers(Numbers::F32) => Value::F32s(numbers(object)?),
            Self::Numbers(Numbers::F64) => Value::F64s(numbers(object)?),
            Self::List(ty) => Value::List(object.try_iter()?.map(|item| ty.to_value(&item?)).collect::<PyResult<_>>()?),
            Self::Option(_) if object.is_none() => Value::Case(0, None),
            Self::Option(ty) => Value::Case(1, Some(Box::new(ty.to_value(object)?))),
            Self::Tuple(types) => {
                let fields = object.cast::<PyTuple>()?;
                if fields.len() != types.len() {
                    return Err(PyTypeError::new_err(format!("expected {} values, not {}", types.len(), fields.len())));
                }
                Value::List(types.iter().zip(fields).map(|(ty, field)| ty.to_value(&field)).collect::<PyResult<_>>()?)
            }
            Self::Record(_, fields) => {
                let fields = fields.iter().map(|(name, ty)| ty.to_value(&object.getattr(name)?));
                Value::List(fields.collect::<PyResult<_>>()?)
            }
            Self::Enum(class, members) => match members.iter().position(|member| object.is(member)) {
                Some(index) => Value::Case(index as u32, None),
                None => return mistyped(class),
            },
            Self::Variant(base, cases) => {
                let Some(index) = cases.iter().position(|(class, _)| object.get_type().is(class)) else {
                    return mistyped(base);
                };
                let payload =
                    cases[index].1.as_ref().map(|ty| ty.to_value(&object.getattr(pyo3::intern!(py, "value"))?));
                Value::Case(index as u32, payload.transpose()?.map(Box::new))
            }
            Self::Result(..) => return Err(refusal("a result cannot be part of another value")),
        })
    }
}

/// Copies a buffer of this element type at once, and any other iterable one element at a time.
fn numbers<T: Element + for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr>>(
    object: &Bound<'_, PyAny>,
) -> PyResult<Vec<T>> {
    if let Ok(list) = object.cast::<PyList>() {
        return list.iter().map(|item| item.extract()).collect();
    }
    match PyBuffer::<T>::get(object) {
        Ok(buffer) => buffer.to_vec(object.py()),
        Err(_) => object.try_iter()?.map(|item| item?.extract()).collect(),
    }
}
