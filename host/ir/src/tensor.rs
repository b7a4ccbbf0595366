//! Immutable tensors whose bytes may live anywhere, a memory map included, or be computed when they are read.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use half::{bf16, f16};
use smallvec::SmallVec;

use crate::deferred::Deferred;
use crate::{DType, Dim, Effort, Element, Error, Source, TensorType, memory};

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
    data: Data,
    extra: Bytes,
}

#[derive(Clone)]
enum Data {
    /// Little-endian and possibly unaligned.
    Stored(Bytes),
    Strings(Arc<Vec<Bytes>>),
    /// With the elements, once [`Tensor::bytes`] has had to keep them.
    Deferred(Arc<Deferred>, Box<OnceLock<Bytes>>),
}

fn size_in_bytes(dtype: DType, shape: &[usize]) -> Option<usize> {
    dtype.bytes_for(element_count(shape)?).filter(|_| dtype.bits() > 0)
}

fn check_size(dtype: DType, shape: &[usize], found: usize) -> Result<(), Error> {
    if size_in_bytes(dtype, shape) != Some(found) {
        return Err(Error::DataSize { dtype, shape: shape.into(), found, unit: "bytes" });
    }
    Ok(())
}

struct Owned<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    fn with_data(dtype: DType, shape: &[usize], data: Data) -> Self {
        Self(Arc::new(Parts { dtype, shape: shape.into(), data, extra: Bytes::new() }))
    }

    /// Wraps little-endian bytes without copying. Elements narrower than a byte are packed, low bits first.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Self, Error> {
        check_size(dtype, shape, bytes.len())?;
        Ok(Self::with_data(dtype, shape, Data::Stored(bytes)))
    }

    /// A tensor that holds no elements: `source` produces them each time that they are read.
    pub fn deferred(dtype: DType, shape: &[usize], source: Arc<dyn Source>, effort: Effort) -> Result<Self, Error> {
        size_in_bytes(dtype, shape).ok_or_else(|| Error::TooLarge(shape.to_vec()))?;
        let deferred = Arc::new(Deferred { source, effort, prefix: OnceLock::new() });
        Ok(Self::with_data(dtype, shape, Data::Deferred(deferred, Box::default())))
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
        Ok(Self::with_data(dtype, shape, Data::Strings(strings.into())))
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
        match &self.0.data {
            Data::Stored(bytes) => Self::from_bytes(self.dtype(), shape, bytes.clone()),
            Data::Strings(strings) => Self::from_strings(shape, memory::copy(strings)),
            Data::Deferred(deferred, _) => {
                check_size(self.dtype(), shape, self.number_bytes())?;
                Ok(Self::with_data(self.dtype(), shape, Data::Deferred(deferred.clone(), Box::default())))
            }
        }
    }

    /// A deep copy, which does not share memory with this tensor or with a mapped file.
    pub fn copied(&self) -> Self {
        let copy = |bytes: &Bytes| Bytes::from(memory::copy(bytes));
        let data = match self.strings() {
            Some(strings) => Data::Strings(Arc::new(memory::collect(strings.iter().map(copy)))),
            None => Data::Stored(copy(self.loaded().bytes())),
        };
        Self(Arc::new(Parts { data, ..Parts::clone(&self.0) }))
    }

    /// The same tensor with its elements in memory. Those of a deferred one are freed with the result.
    pub fn loaded(&self) -> Self {
        let Data::Deferred(deferred, kept) = &self.0.data else { return self.clone() };
        let bytes = kept.get().cloned().unwrap_or_else(|| deferred.source.clone().load());
        Self::with_data(self.dtype(), self.shape(), Data::Stored(bytes))
    }

    /// Like `clone`, but what [`bytes`](Self::bytes) computes for the result is freed with the result.
    pub fn detached(&self) -> Self {
        let Some(deferred) = self.unread_source() else { return self.clone() };
        Self::with_data(self.dtype(), self.shape(), Data::Deferred(deferred.clone(), Box::default()))
    }

    pub(crate) fn source(&self) -> Option<&Arc<Deferred>> {
        if let Data::Deferred(deferred, _) = &self.0.data { Some(deferred) } else { None }
    }

    /// The source, unless the elements are in memory.
    pub(crate) fn unread_source(&self) -> Option<&Arc<Deferred>> {
        match &self.0.data {
            Data::Deferred(deferred, kept) if kept.get().is_none() => Some(deferred),
            _ => None,
        }
    }

    /// Whether both have the very same data, whatever their shapes. It reads no element.
    pub fn shares_data(&self, other: &Self) -> bool {
        match (&self.0.data, &other.0.data) {
            (Data::Stored(a), Data::Stored(b)) => std::ptr::eq(&a[..], &b[..]),
            (Data::Strings(a), Data::Strings(b)) => Arc::ptr_eq(a, b),
            (Data::Deferred(a, _), Data::Deferred(b, _)) => Arc::ptr_eq(a, b),
            _ => false,
        }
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
    ///
    /// A deferred tensor computes them, and keeps them as long as any clone lives. To read a model's weights without
    /// that, use [`chunks`](Self::chunks) or [`loaded`](Self::loaded).
    #[inline]
    pub fn bytes(&self) -> &Bytes {
        if let Data::Stored(bytes) = &self.0.data { bytes } else { self.unstored_bytes() }
    }

    #[cold]
    fn unstored_bytes(&self) -> &Bytes {
        static EMPTY: Bytes = Bytes::new();
        let Data::Deferred(deferred, kept) = &self.0.data else { return &EMPTY };
        kept.get_or_init(|| deferred.source.clone().load())
    }

    /// The elements, if they are strings.
    pub fn strings(&self) -> Option<&[Bytes]> {
        if let Data::Strings(strings) = &self.0.data { Some(strings) } else { None }
    }

    /// The size of the data, the text of strings included.
    pub fn byte_size(&self) -> usize {
        self.number_bytes() + self.strings().unwrap_or_default().iter().map(Bytes::len).sum::<usize>()
    }

    /// The length of [`bytes`](Self::bytes).
    pub(crate) fn number_bytes(&self) -> usize {
        match &self.0.data {
            Data::Stored(bytes) => bytes.len(),
            _ => size_in_bytes(self.dtype(), self.shape()).unwrap_or(0),
        }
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
        if self.unread_source().is_some() {
            return Ok(Cow::Owned(memory::copy(&self.loaded().values::<T>()?)));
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
        let values = memory::collect(self.values::<T>().ok()?.iter().map(|&value| convert(value)));
        self.evict();
        Some(values)
    }
}

/// Bit for bit: NaN equals itself, and zero differs from minus zero.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let a = &self.0;
        let b = &other.0;
        let has_equal_bytes = || match self.number_bytes() {
            ..Self::LARGE_BYTES => self.bytes() == other.bytes(),
            _ => self.compare_bytes(other, &mut 0).is_eq(),
        };
        Arc::ptr_eq(a, b)
            || (a.dtype == b.dtype && a.shape == b.shape && self.strings() == other.strings() && has_equal_bytes())
    }
}

impl Eq for Tensor {}

/// Reads both ends of a small tensor, and nothing of a large one, which would be paged in or computed. To tell those
/// apart, add their [`prefix`](Tensor::prefix).
impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let bytes = if self.number_bytes() < Self::LARGE_BYTES { &self.bytes()[..] } else { &[] };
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
