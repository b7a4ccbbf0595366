//! Runs a dense kernel straight from NumPy's arrays into new ones, with no other allocation.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use smallvec::SmallVec;
use tensorcell::DType;
use tensorcell::operation::{Operation, Output, Prepared, View};
use tensorcell_ir::{Attributes, Op};

use super::attributes;
use super::building::failure;
use super::parameters::{Parameters, Role};
use crate::arrays::{memory, new_array};
use crate::calls::run_without_gil;

/// The size of each operator's cache of kernels. The least recently used one is evicted.
const CACHED_KERNELS: usize = 16;

enum Operand<'py> {
    Omitted,
    Array(Bound<'py, PyUntypedArray>, DType, *const [u8]),
    /// One of Python's numbers, at the start of a word.
    Number(DType, u64),
}

impl<'py> Operand<'py> {
    #[inline]
    fn array(value: &Bound<'py, PyAny>) -> Option<Self> {
        let array = value.cast::<PyUntypedArray>().ok()?;
        let (dtype, data) = memory(array).filter(|(dtype, _)| dtype.bits() >= 8)?;
        Some(Self::Array(array.clone(), dtype, data.as_ptr()))
    }

    /// The most common cases of `tensorcell._operands`, which has the rules.
    fn number(value: &Bound<'py, PyAny>, dtype: DType) -> Option<Self> {
        let is_int = value.is_exact_instance_of::<PyInt>();
        (is_int || value.is_exact_instance_of::<PyFloat>()).then_some(())?;
        let mut word = [0; 8];
        match dtype {
            DType::F32 => word[..4].copy_from_slice(&value.extract::<f32>().ok()?.to_ne_bytes()),
            DType::F64 => word = value.extract::<f64>().ok()?.to_ne_bytes(),
            DType::I32 if is_int => word[..4].copy_from_slice(&value.extract::<i32>().ok()?.to_ne_bytes()),
            DType::I64 if is_int => word = value.extract::<i64>().ok()?.to_ne_bytes(),
            _ => return None,
        }
        Some(Self::Number(dtype, u64::from_ne_bytes(word)))
    }

    #[inline]
    fn view(&self) -> Option<View<'_>> {
        match self {
            Self::Omitted => None,
            Self::Array(array, dtype, data) => {
                // SAFETY: we hold the array, and the package's documentation forbids changing one that we borrow.
                Some(View { dtype: *dtype, shape: array.shape(), bytes: unsafe { &**data } })
            }
            Self::Number(dtype, word) => {
                Some(View { dtype: *dtype, shape: &[], bytes: &bytemuck::bytes_of(word)[..dtype.bits() / 8] })
            }
        }
    }
}

/// Gathers the inputs, and returns the number of results, unless some argument needs Python to convert it.
#[inline]
fn gather<'py>(
    parameters: &Parameters,
    arguments: &[Bound<'py, PyAny>],
    mut outputs: usize,
    operands: &mut SmallVec<[Operand<'py>; 4]>,
) -> Option<usize> {
    let pairs = || parameters.all.iter().zip(arguments);
    for (parameter, value) in pairs() {
        match parameter.role {
            Role::Input(_) if value.is_none() => operands.push(Operand::Omitted),
            Role::Input(_) => operands.push(Operand::array(value).or_else(|| {
                let mut group = pairs().filter(|(other, _)| other.role == parameter.role);
                Operand::number(value, group.find_map(|(_, other)| memory(other.cast().ok()?))?.0)
            })?),
            Role::Inputs if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() => {
                for item in value.try_iter().ok()? {
                    operands.push(Operand::array(&item.ok()?)?);
                }
            }
            Role::Outputs => outputs = value.extract::<u8>().ok()?.into(),
            Role::Attribute(_) => {}
            Role::Inputs | Role::Other => return None,
        }
    }
    while matches!(operands.last(), Some(Operand::Omitted)) {
        operands.pop();
    }
    Some(outputs)
}

/// An operator's cached kernels, the most recently used first.
pub struct Kernels {
    outputs: usize,
    cache: Mutex<Vec<Arc<Prepared>>>,
}

impl Kernels {
    pub fn new(outputs: usize) -> Self {
        Self { outputs, cache: Mutex::default() }
    }

    #[inline]
    fn find(
        &self,
        op: &Op,
        attributes: Attributes,
        views: &[Option<View<'_>>],
        outputs: usize,
    ) -> Option<Arc<Prepared>> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        match cache.iter().position(|prepared| prepared.matches(&attributes, views, outputs)) {
            Some(0) => {}
            Some(at) => cache[..=at].rotate_right(1),
            None => {
                let prepared = Operation { op: op.clone(), attributes, outputs }.prepare(views)?;
                prepared.outputs().iter().all(|(dtype, _)| dtype.bits() >= 8).then_some(())?;
                cache.truncate(CACHED_KERNELS - 1);
                cache.insert(0, prepared.into());
            }
        }
        Some(cache[0].clone())
    }

    /// The results, if the inputs are plain arrays whose shapes fix those of the results.
    #[inline]
    pub fn call<'py>(
        &self,
        py: Python<'py>,
        op: &Op,
        parameters: &Parameters,
        arguments: &[Bound<'py, PyAny>],
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        // This may run Python code, so it comes before we take a pointer to any array's data.
        let attributes = attributes::from_arguments(parameters, arguments)?;
        let mut operands = SmallVec::new();
        let Some(count) = gather(parameters, arguments, self.outputs, &mut operands) else { return Ok(None) };
        let mut views = SmallVec::<[_; 4]>::new();
        operands.iter().for_each(|operand| views.push(operand.view()));
        let Some(prepared) = self.find(op, attributes, &views, count) else { return Ok(None) };

        let mut arrays = SmallVec::<[_; 2]>::new();
        let mut outputs = SmallVec::<[_; 2]>::new();
        for (dtype, shape) in prepared.outputs() {
            // SAFETY: without data, NumPy allocates its own.
            let Ok(array) = (unsafe { new_array(py, *dtype, shape, null_mut(), 0) }) else { return Ok(None) };
            let size = shape.iter().product::<usize>() * (dtype.bits() / 8);
            // SAFETY: the array is new, contiguous and of this size, and it outlives `outputs`.
            let bytes = unsafe { std::slice::from_raw_parts_mut((*array.as_array_ptr()).fields.data.cast(), size) };
            outputs.push(Output { dtype: *dtype, shape, bytes });
            arrays.push(array.into_any());
        }
        let mut run = || prepared.run(&views, &mut outputs);
        let done = if prepared.is_small() { run() } else { run_without_gil(py, run)? };
        let describe =
            |view: &Option<View<'_>>| view.map(|view| format!("{}{:?}", view.dtype, view.shape).replace(' ', ""));
        done.map_err(|error| failure(op, views.iter().map(describe), &error))?;
        Ok(if count == 1 { arrays.pop() } else { Some(PyTuple::new(py, arrays)?.into_any()) })
    }
}
