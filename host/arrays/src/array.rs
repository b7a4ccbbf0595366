//! An array, and where its elements are.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use tensorcell_ir::{Bytes, DType, Element, Shape, Tensor, element_count};

use crate::buffer::{Buffer, Charge, Pool};
use crate::error::{ensure, invalid, tuple, unsupported};
use crate::expression::Expression;
use crate::weights::Frozen;
use crate::{Context, Result, load};

/// As many as NumPy allows.
const MAX_RANK: usize = 64;
/// No machine holds more. A deferred array takes no memory, so this keeps sizes in bytes from overflowing.
const MAX_ELEMENTS: u64 = 1 << 48;

/// A row-major tensor that never changes. Clones share their elements.
#[derive(Clone)]
pub struct Array {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    /// Whether it is a number of the plugin's language, which takes the type of the arrays that it is combined with.
    pub(crate) is_weak: bool,
    /// Storing a deferred array does so for all of its clones.
    data: Arc<Mutex<Data>>,
}

#[derive(Clone)]
pub(crate) enum Data {
    Stored(Storage),
    Deferred(Arc<Expression>),
}

#[derive(Clone)]
pub(crate) enum Storage {
    Owned(Arc<Buffer>),
    /// The user's data, which may be unaligned, or an operator's result.
    Shared(Bytes, Option<Arc<Charge>>),
    /// A weight, which may be unaligned too.
    Lent(Arc<EvictOnDrop>),
}

/// A stored tensor that is [evicted](Tensor::evict) once no array has it.
pub(crate) struct EvictOnDrop(pub Tensor);

impl Drop for EvictOnDrop {
    fn drop(&mut self) {
        self.0.evict();
    }
}

impl AsRef<[u8]> for Storage {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Owned(buffer) => buffer,
            Self::Shared(bytes, _) => bytes,
            Self::Lent(weight) => weight.0.bytes(),
        }
    }
}

impl Storage {
    pub fn charge(&self) -> Option<&Charge> {
        match self {
            Self::Owned(buffer) => Some(&buffer.charge),
            Self::Shared(_, charge) => charge.as_deref(),
            Self::Lent(_) => None,
        }
    }

    pub fn is_aligned(&self, dtype: DType) -> bool {
        self.as_ref().as_ptr().addr().is_multiple_of((dtype.bits() / 8).max(1))
    }
}

/// The elements of a stored array.
pub struct Slice<T>(Storage, PhantomData<T>);

impl<T: Pod> Deref for Slice<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        if self.0.as_ref().is_empty() { &[] } else { bytemuck::cast_slice(self.0.as_ref()) }
    }
}

/// The number of elements in a shape that an array may have.
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize> {
    check_rank(shape.len())?;
    let nonzero = Shape::from_iter(shape.iter().map(|&size| size.max(1)));
    let fits = element_count(&nonzero).is_some_and(|count| count as u64 <= MAX_ELEMENTS);
    ensure!(fits, Value, "an array of shape {} is too large", tuple(shape));
    Ok(shape.iter().product())
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, Value, "an array has at most {MAX_RANK} axes, not {rank}");
    Ok(())
}

impl Array {
    pub(crate) fn new(dtype: DType, shape: &[usize], data: Data) -> Self {
        Self { dtype, shape: shape.into(), is_weak: false, data: Arc::new(Mutex::new(data)) }
    }

    pub(crate) fn from_buffer(dtype: DType, shape: &[usize], buffer: Buffer) -> Self {
        debug_assert_eq!(dtype.bytes_for(shape.iter().product()), Some(buffer.len()));
        Self::new(dtype, shape, Data::Stored(Storage::Owned(Arc::new(buffer))))
    }

    /// Shares a tensor that the host holds anyway, and so takes none of the memory limit.
    pub fn shared(tensor: &Tensor) -> Result<Self> {
        checked_len(tensor.shape())?;
        if tensor.dtype() == DType::String {
            return Err(unsupported(DType::String));
        }
        Ok(Self::new(tensor.dtype(), tensor.shape(), Data::Stored(Storage::Shared(tensor.bytes().clone(), None))))
    }

    /// Takes over a tensor that was made for the plugin.
    pub(crate) fn charged(tensor: &Tensor, charge: Charge) -> Self {
        let storage = Storage::Shared(tensor.bytes().clone(), Some(Arc::new(charge)));
        Self::new(tensor.dtype(), tensor.shape(), Data::Stored(storage))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The sizes of the axes.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes that the elements take.
    pub fn byte_size(&self) -> usize {
        self.dtype.bytes_for(self.size()).expect("the size was checked")
    }

    /// The bytes of one element; 0 if it has less than one.
    pub(crate) fn width(&self) -> usize {
        self.dtype.bits() / 8
    }

    /// The same elements under a shape that has as many.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        debug_assert_eq!(shape.iter().product::<usize>(), self.size());
        Self { dtype: self.dtype, shape: shape.into(), is_weak: false, data: self.data.clone() }
    }

    /// Bytes that are all 0 or 1, as booleans.
    pub fn into_booleans(self) -> Self {
        debug_assert_eq!(self.dtype, DType::U8);
        Self { dtype: DType::Bool, ..self }
    }

    pub(crate) fn data(&self) -> MutexGuard<'_, Data> {
        self.data.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a handle or another expression has these elements too.
    pub(crate) fn has_other_owners(&self) -> bool {
        Arc::strong_count(&self.data) > 1
    }
}

impl Context<'_> {
    /// Like [`Array::shared`], for a tensor that may be deferred, and whose mapped pages should not stay resident.
    pub fn weight(&mut self, tensor: &Tensor) -> Result<Array> {
        if tensor.is_deferred() {
            return self.defer_load(Frozen { tensor: tensor.clone(), held: 0 });
        }
        let array = Array::shared(tensor)?;
        *array.data() = Data::Stored(Storage::Lent(Arc::new(EvictOnDrop(tensor.clone()))));
        Ok(array)
    }

    /// A copy of these bytes.
    pub fn copy_of(&mut self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Array> {
        let size =
            dtype.bytes_for(checked_len(shape)?).filter(|_| dtype.bits() > 0).ok_or_else(|| unsupported(dtype))?;
        let given = bytes.len();
        ensure!(size == given, Value, "{dtype} of shape {} takes {size} bytes, not {given}", tuple(shape));
        let mut buffer = self.buffer(size)?;
        match dtype {
            // Kernels rely on a boolean being 0 or 1.
            DType::Bool => buffer.iter_mut().zip(bytes).for_each(|(out, &byte)| *out = u8::from(byte != 0)),
            _ => buffer.copy_from_slice(bytes),
        }
        Ok(Array::from_buffer(dtype, shape, buffer))
    }

    pub(crate) fn scalar<T: Element>(&mut self, value: T) -> Result<Array> {
        self.copy_of(T::DTYPE, &[], bytemuck::bytes_of(&value))
    }

    /// The elements in memory, aligned for their type. A deferred array is evaluated, and keeps the result.
    pub(crate) fn store(&mut self, array: &Array) -> Result<Storage> {
        if let Data::Stored(storage) = &*array.data()
            && storage.is_aligned(array.dtype)
        {
            return Ok(storage.clone());
        }
        let storage = match array.tensor_to_load() {
            Some(tensor) => {
                let bytes = load(self.meter, &tensor)?.bytes().clone();
                let charge = self.reserve(bytes.len())?;
                Storage::Shared(bytes, Some(Arc::new(charge)))
            }
            None => Storage::Owned(Arc::new(self.evaluate(array)?)),
        };
        *array.data() = Data::Stored(storage.clone());
        Ok(storage)
    }

    /// The elements, converted to this type.
    pub fn values<T: Element>(&mut self, array: &Array) -> Result<Slice<T>> {
        let array = if T::reads(array.dtype) { array } else { &self.cast(array, T::DTYPE)? };
        Ok(Slice(self.store(array)?, PhantomData))
    }

    /// The elements of an array of integers. An empty array may have any type, as `asarray([])` has.
    pub fn integers(&mut self, array: &Array, what: &str) -> Result<Slice<i64>> {
        let dtype = array.dtype;
        ensure!(dtype.is_integer() || array.size() == 0, ElementType, "{what} must be integers, not {dtype}");
        self.values(array)
    }

    /// The elements to change: those of the array itself if nothing else has them, and otherwise a copy.
    pub(crate) fn writable(&mut self, array: Array) -> Result<Buffer> {
        let is_owned = |data: &Data| matches!(data, Data::Stored(Storage::Owned(it)) if Arc::strong_count(it) == 1);
        if array.has_other_owners() || !is_owned(&array.data()) {
            return self.evaluate(&array);
        }
        let Storage::Owned(buffer) = self.store(&array)? else { unreachable!("it was just seen to be owned") };
        drop(array);
        Ok(Arc::into_inner(buffer).expect("it has one owner"))
    }

    /// A tensor that shares the array's elements.
    pub(crate) fn tensor(&mut self, array: &Array) -> Result<Tensor> {
        let bytes = Bytes::from_owner(self.store(array)?);
        Tensor::from_bytes(array.dtype, &array.shape, bytes).map_err(|error| invalid!(Value, "{error}"))
    }

    /// A tensor that the host keeps. It counts against the memory limit for good, in the array's place.
    pub(crate) fn keep_in_memory(&mut self, array: &Array) -> Result<Tensor> {
        // A result that was truncated would keep its whole buffer alive.
        let array = match self.store(array)? {
            Storage::Owned(buffer) if buffer.is_truncated() => {
                &Array::from_buffer(array.dtype, &array.shape, self.evaluate(array)?)
            }
            _ => array,
        };
        let tensor = self.tensor(array)?;
        self.store(array)?.charge().inspect(|charge| charge.release());
        self.release_freed();
        self.meter.allocate(Pool::size_for(tensor.byte_size()))?;
        Ok(tensor)
    }
}

#[test]
fn a_kept_tensor_holds_no_more_memory_than_it_is_charged() {
    let mut arrays = crate::Arrays::default();
    let mut meter = tensorcell_sandbox::Meter::unlimited();
    let mut context = arrays.with(&mut meter);
    let mut values = context.zeros::<i64>(1 << 20).unwrap();
    values.truncate(1);
    let array = values.into_vector();
    let tensor = context.keep_in_memory(&array).unwrap();
    assert_eq!(tensor, Tensor::vector(vec![0i64]));
    assert_ne!(tensor.bytes().as_ptr(), context.store(&array).unwrap().as_ref().as_ptr());
}
