//! NumPy arrays as tensors and back, without a copy.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};

use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;
use tensorcell::{DType, Tensor};
use tensorcell_ir::{Bytes, packing};

use crate::errors::{raise, refusal};

/// Each element type with its NumPy name and kind code. Kind 0 marks the types from `ml_dtypes`, which stores one
/// element per byte even where a tensor packs them.
const TYPES: [(DType, &str, u8); 27] = [
    (DType::F32, "float32", b'f'),
    (DType::I64, "int64", b'i'),
    (DType::I32, "int32", b'i'),
    (DType::F64, "float64", b'f'),
    (DType::F16, "float16", b'f'),
    (DType::Bool, "bool", b'b'),
    (DType::U8, "uint8", b'u'),
    (DType::I8, "int8", b'i'),
    (DType::U16, "uint16", b'u'),
    (DType::I16, "int16", b'i'),
    (DType::U32, "uint32", b'u'),
    (DType::U64, "uint64", b'u'),
    (DType::C64, "complex64", b'c'),
    (DType::C128, "complex128", b'c'),
    (DType::BF16, "bfloat16", 0),
    (DType::F8E4M3FN, "float8_e4m3fn", 0),
    (DType::F8E4M3FNUZ, "float8_e4m3fnuz", 0),
    (DType::F8E5M2, "float8_e5m2", 0),
    (DType::F8E5M2FNUZ, "float8_e5m2fnuz", 0),
    (DType::F8E8M0, "float8_e8m0fnu", 0),
    (DType::F6E2M3, "float6_e2m3fn", 0),
    (DType::F6E3M2, "float6_e3m2fn", 0),
    (DType::F4E2M1, "float4_e2m1fn", 0),
    (DType::I4, "int4", 0),
    (DType::U4, "uint4", 0),
    (DType::I2, "int2", 0),
    (DType::U2, "uint2", 0),
];

/// NumPy's name for a type.
pub fn numpy_name(dtype: DType) -> Option<&'static str> {
    TYPES.iter().find(|entry| entry.0 == dtype).map(|entry| entry.1)
}

fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    /// `NPY_USERDEF`: the first type number that NumPy gives to other packages' types.
    const FIRST_USER_TYPE: c_int = 256;
    let entry = if descr.num() < FIRST_USER_TYPE {
        TYPES.iter().find(|(dtype, _, kind)| *kind == descr.kind() && dtype.bits() == 8 * descr.itemsize())
    } else {
        let name: String = descr.getattr("name").ok()?.extract().ok()?;
        TYPES.iter().find(|entry| entry.1 == name)
    };
    entry.filter(|_| descr.is_native_byteorder() != Some(false)).map(|entry| entry.0)
}

/// An array's memory, kept alive by a reference to the array.
struct BorrowedArray {
    _array: Py<PyUntypedArray>,
    data: NonNull<[u8]>,
}

// SAFETY: the memory is only read, and `Py` may be dropped on any thread.
unsafe impl Send for BorrowedArray {}

impl AsRef<[u8]> for BorrowedArray {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: NumPy neither frees nor resizes an array while we hold a reference. The package's documentation
        // forbids writing to an array while a call uses it.
        unsafe { self.data.as_ref() }
    }
}

/// An argument that `tensorcell._arrays` has prepared: an array to borrow, or a shape and strings.
pub struct TensorArg(pub Tensor);

impl FromPyObject<'_, '_> for TensorArg {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Some(tensor) = try_borrow(&value) {
            return Ok(Self(tensor));
        }
        let Ok((shape, strings)) = value.extract::<(Vec<usize>, Vec<Vec<u8>>)>() else {
            return Err(refusal(format!("arrays of dtype {} are not supported", value.getattr("dtype")?)));
        };
        Tensor::from_strings(&shape, strings.into_iter().map(Bytes::from).collect()).map(Self).map_err(raise)
    }
}

/// The element type and the bytes of a contiguous and aligned array, if tensors have that type.
#[inline]
pub fn memory(array: &Bound<'_, PyUntypedArray>) -> Option<(DType, NonNull<[u8]>)> {
    let dtype = dtype_of(&array.dtype()).filter(|_| array.is_c_contiguous() && array.is_aligned())?;
    // SAFETY: the pointer is that of a live array.
    let start = NonNull::new(unsafe { (*array.as_array_ptr()).fields.data }.cast::<u8>())?;
    Some((dtype, NonNull::slice_from_raw_parts(start, array.len() * dtype.bits().div_ceil(8))))
}

/// A tensor in the memory of `value`, if that is a contiguous and aligned array of a type that tensors have.
/// Elements narrower than a byte are packed into a copy.
pub fn try_borrow(value: &Bound<'_, PyAny>) -> Option<Tensor> {
    let array = value.cast::<PyUntypedArray>().ok()?;
    let (dtype, data) = memory(array)?;
    let borrowed = BorrowedArray { _array: array.clone().unbind(), data };
    let bytes = match dtype.bits() {
        8.. => Bytes::from_owner(borrowed),
        bits => packing::pack(bits, borrowed.as_ref().iter().map(|&byte| byte.into())).into(),
    };
    Tensor::from_bytes(dtype, array.shape(), bytes).ok()
}

/// The base of an array that we made, which keeps its memory alive.
#[pyclass(frozen, module = "tensorcell._native")]
struct Memory(Bytes);

/// A tensor whose memory nothing else reads. It becomes a writable array.
pub struct WritableArray(pub Tensor);

/// A tensor that the host goes on using. It becomes a read-only array.
pub struct ReadOnlyArray(pub Tensor);

macro_rules! into_array {
    ($($wrapper:ty: $flags:expr),*) => {$(
        impl<'py> IntoPyObject<'py> for $wrapper {
            type Target = PyAny;
            type Output = Bound<'py, PyAny>;
            type Error = PyErr;

            fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
                array(py, &self.0, $flags)
            }
        }
    )*};
}

into_array!(WritableArray: NPY_ARRAY_WRITEABLE, ReadOnlyArray: 0);

/// Like `PyBytes::new`, but raises `MemoryError` where that panics.
pub fn to_py_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: Python copies the slice, and returns a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as _))
    }
}

/// The module with the slow paths of conversion.
pub fn conversions(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tensorcell._arrays")
}

fn array<'py>(py: Python<'py>, tensor: &Tensor, flags: c_int) -> PyResult<Bound<'py, PyAny>> {
    let dtype = tensor.dtype();
    let shape = tensor.shape();
    if let Some(strings) = tensor.strings() {
        let list = PyList::empty(py);
        strings.iter().try_for_each(|string| list.append(to_py_bytes(py, string)?))?;
        return conversions(py)?.call_method1("from_strings", (shape, list));
    }
    let bytes = match dtype.bits() {
        8.. => tensor.bytes().clone(),
        bits => (0..tensor.len()).map(|index| packing::unpack(bits, tensor.bytes(), index) as u8).collect(),
    };
    let memory = Bound::new(py, Memory(bytes))?;
    // SAFETY: the bytes hold just that many elements. The array takes over `memory`, which keeps them alive for as
    // long as it or a view lives.
    unsafe {
        let array = new_array(py, dtype, shape, memory.get().0.as_ptr().cast_mut().cast(), flags)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), memory.into_ptr());
        Ok(array.into_any())
    }
}

/// A contiguous array over `data`, or over new memory if that is null.
///
/// # Safety
/// `data` must be null, or hold the elements for as long as the array lives.
#[inline]
pub unsafe fn new_array<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    data: *mut c_void,
    flags: c_int,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    static DESCRS: [PyOnceLock<Py<PyArrayDescr>>; TYPES.len()] = [const { PyOnceLock::new() }; TYPES.len()];
    let missing = |remedy| refusal(format!("NumPy has no type for {dtype}; {remedy}"));
    let index = TYPES.iter().position(|entry| entry.0 == dtype).ok_or_else(|| missing("cast it in the model"))?;
    let descr = DESCRS[index].get_or_try_init(py, || {
        if TYPES[index].2 == 0 {
            py.import("ml_dtypes")?;
        }
        PyArrayDescr::new(py, TYPES[index].1).map(Bound::unbind)
    });
    let descr = descr.map_err(|_| missing("install ml_dtypes"))?.bind(py).clone();
    // SAFETY: a tensor's sizes fit `npy_intp`, and NumPy only reads them. The array takes over `descr`.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_ptr().cast::<npy_intp>().cast_mut(),
            null_mut(),
            data,
            flags,
            null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}
