//! Immutable tensors whose bytes may live anywhere, a memory map included.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use half::{bf16, f16};
use smallvec::SmallVec;

use crate::{DType, Dim, Element, Error, TensorType, memory};

/// The sizes of a tensor's axes.
pub type Shape = SmallVec<[usize; 6]>;

/// The number of elements in `shape`, or `None` if its non-zero sizes multiply past `isize::MAX`.
///
/// Zeros are left out of that test so that any partial product of an accepted shape is safe.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    let bound = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))?;
    isize::try_from(bound).ok()?;
    Some(if shape.contains(&0) { 0 } else { bound })
}

/// A dense row-major tensor. Cloning shares the data.
#[derive(Clone)]
pub struct Tensor(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    dtype: DType,
    shape: Shape,
    /// Little-endian and possibly unaligned. Empty for strings.
    bytes: Bytes,
    strings: Option<Arc<Vec<Bytes>>>,
    extra: Bytes,
}

struct Owned<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// Wraps little-endian bytes without copying. Elements narrower than a byte are packed, low bits first.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Self, Error> {
        if dtype.bits() == 0 || element_count(shape).and_then(|count| dtype.bytes_for(count)) != Some(bytes.len()) {
            return Err(Error::DataSize { dtype, shape: shape.into(), found: bytes.len(), unit: "bytes" });
        }
        Ok(Self(Arc::new(Parts { dtype, shape: shape.into(), bytes, strings: None, extra: Bytes::new() })))
    }

    /// Takes over a vector without copying.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self, Error> {
        Self::from_bytes(T::DTYPE, shape, Bytes::from_owner(Owned(values)))
    }

    /// A tensor of strings, which need not be UTF-8.
    pub fn from_strings(shape: &[usize], strings: Vec<Bytes>) -> Result<Self, Error> {
        let dtype = DType::String;
        if element_count(shape) != Some(strings.len()) {
            return Err(Error::DataSize { dtype, shape: shape.into(), found: strings.len(), unit: "strings" });
        }
        let strings = Some(strings.into());
        Ok(Self(Arc::new(Parts { dtype, shape: shape.into(), bytes: Bytes::new(), strings, extra: Bytes::new() })))
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::new(&[], vec![value]).expect("a scalar has one element")
    }

    /// A tensor with one axis.
    pub fn vector<T: Element>(values: Vec<T>) -> Self {
        Self::new(&[values.len()], values).expect("the shape is the length")
    }

    /// The same elements under another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self, Error> {
        match &self.0.strings {
            Some(strings) => Self::from_strings(shape, memory::copy(strings)),
            None => Self::from_bytes(self.dtype(), shape, self.bytes().clone()),
        }
    }

    /// A deep copy, which does not share memory with this tensor or with a mapped file.
    pub fn copied(&self) -> Self {
        let copy = |bytes: &Bytes| Bytes::from(memory::copy(bytes));
        let strings = self.strings().map(|strings| Arc::new(memory::collect(strings.iter().map(copy))));
        Self(Arc::new(Parts { bytes: copy(self.bytes()), strings, ..Parts::clone(&self.0) }))
    }

    /// Attaches format-specific data. Equality ignores it.
    pub fn with_extra(mut self, extra: Bytes) -> Self {
        Arc::make_mut(&mut self.0).extra = extra;
        self
    }

    /// What [`with_extra`](Self::with_extra) attached.
    pub fn extra(&self) -> &Bytes {
        &self.0.extra
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The sizes of the axes.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether some axis has size zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements' bytes, possibly unaligned. Empty for strings.
    pub fn bytes(&self) -> &Bytes {
        &self.0.bytes
    }

    /// The elements, if they are strings.
    pub fn strings(&self) -> Option<&[Bytes]> {
        self.0.strings.as_deref().map(Vec::as_slice)
    }

    /// The size of the data, the text of strings included.
    pub fn byte_size(&self) -> usize {
        self.bytes().len() + self.strings().unwrap_or_default().iter().map(Bytes::len).sum::<usize>()
    }

    /// Element type and shape as a type.
    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype(), self.shape().iter().map(|&size| Dim::from(size)))
    }

    /// The elements, borrowed when they are aligned and copied otherwise.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>, Error> {
        if !T::reads(self.dtype()) {
            return Err(Error::ElementType { expected: T::DTYPE, found: self.dtype() });
        }
        let bytes: &[u8] = self.bytes();
        if let Ok(values) = bytemuck::try_cast_slice(bytes) {
            return Ok(Cow::Borrowed(values));
        }
        Ok(Cow::Owned(memory::collect(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned))))
    }

    /// The elements of a boolean or whole-byte integer tensor, widened. `u64` saturates.
    pub fn to_i64s(&self) -> Option<Vec<i64>> {
        match self.dtype() {
            DType::Bool | DType::U8 => self.converted::<u8, _>(i64::from),
            DType::I8 => self.converted::<i8, _>(i64::from),
            DType::U16 => self.converted::<u16, _>(i64::from),
            DType::I16 => self.converted::<i16, _>(i64::from),
            DType::U32 => self.converted::<u32, _>(i64::from),
            DType::I32 => self.converted::<i32, _>(i64::from),
            DType::U64 => self.converted(|value: u64| i64::try_from(value).unwrap_or(i64::MAX)),
            _ => self.converted(|value: i64| value),
        }
    }

    /// The elements as doubles, for floats of 16 bits or more and whatever [`to_i64s`](Self::to_i64s) takes.
    pub fn to_f64s(&self) -> Option<Vec<f64>> {
        match self.dtype() {
            DType::F16 => self.converted::<f16, _>(f64::from),
            DType::BF16 => self.converted::<bf16, _>(f64::from),
            DType::F32 => self.converted::<f32, _>(f64::from),
            DType::F64 => self.converted(|value: f64| value),
            DType::U64 => self.converted(|value: u64| value as f64),
            _ => Some(self.to_i64s()?.into_iter().map(|value| value as f64).collect()),
        }
    }

    fn converted<T: Element, U>(&self, convert: impl Fn(T) -> U) -> Option<Vec<U>> {
        Some(memory::collect(self.values::<T>().ok()?.iter().map(|&value| convert(value))))
    }
}

/// Bit for bit: NaN equals itself, and zero differs from minus zero.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let a = &self.0;
        let b = &other.0;
        Arc::ptr_eq(a, b) || (a.dtype == b.dtype && a.shape == b.shape && a.bytes == b.bytes && a.strings == b.strings)
    }
}

impl Eq for Tensor {}

/// Reads only both ends of the data, so that hashing a weight does not page it in.
impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let bytes = self.bytes();
        let end = bytes.len().min(256);
        (self.dtype(), self.shape(), &bytes[..end], &bytes[bytes.len() - end..], self.strings()).hash(state);
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty())?;
        match (self.len() <= 32).then(|| self.to_f64s()).flatten() {
            Some(values) => write!(f, " {values:?}"),
            None => Ok(()),
        }
    }
}

/// A tensor that is zero except at the listed indices.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SparseTensor {
    /// The shape of the dense tensor.
    pub shape: Shape,
    /// The listed elements, with one axis.
    pub values: Tensor,
    /// One flat index per value, or one row of coordinates per value.
    pub indices: Tensor,
}

impl SparseTensor {
    /// The type of the dense tensor.
    pub fn ty(&self) -> TensorType {
        TensorType::new(self.values.dtype(), self.shape.iter().map(|&size| Dim::from(size)))
    }

    /// Converts to a dense tensor, unless that would take more than `max_bytes`.
    pub fn to_dense(&self, max_bytes: usize) -> Result<Tensor, Error> {
        let dtype = self.values.dtype();
        let width = dtype.bits() / 8;
        if width == 0 {
            return Err(Error::Invalid(format!("sparse tensors of {dtype} cannot be made dense")));
        }
        let size = element_count(&self.shape).and_then(|count| count.checked_mul(width));
        let size = size.filter(|&size| size <= max_bytes).ok_or_else(|| Error::TooLarge(self.shape.to_vec()))?;
        let flat = [size / width];
        let axes: &[usize] = if self.indices.shape().len() == 1 { &flat } else { &self.shape };
        let indices = self.indices.to_i64s().ok_or(Error::SparseIndices)?;
        if axes.is_empty() || indices.len() != self.values.len() * axes.len() {
            return Err(Error::SparseIndices);
        }
        let mut dense =
            memory::fallible(|| bytemuck::try_zeroed_vec(size)).map_err(|()| Error::TooLarge(self.shape.to_vec()))?;
        for (coordinates, value) in indices.chunks(axes.len()).zip(self.values.bytes().chunks(width)) {
            let step = |at, (&index, &size)| Some(at * size + usize::try_from(index).ok().filter(|&i| i < size)?);
            let at: usize = coordinates.iter().zip(axes).try_fold(0, step).ok_or(Error::SparseIndices)?;
            dense[at * width..][..width].copy_from_slice(value);
        }
        Tensor::from_bytes(dtype, &self.shape, dense.into())
    }
}
