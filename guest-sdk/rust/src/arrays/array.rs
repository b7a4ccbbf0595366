//! An array's handle, and its elements.

use std::ops::Range;

use super::{Error, ErrorKind, Result, lift_failure};
use crate::wit::arrays as host;
use crate::{Element, ElementType, Elements, Tensor};

/// An array in the host. It never changes, and counts against the memory limit until it is dropped.
///
/// It is valid until the pass, the batch or the call of an operator ends. Using it later stops the plugin.
#[derive(Debug)]
pub struct Array(pub(crate) u64);

impl Drop for Array {
    fn drop(&mut self) {
        host::release(self.0);
    }
}

impl Array {
    /// From elements in row-major order.
    pub fn new<T: Element>(shape: &[u64], elements: &[T]) -> Result {
        Self::from_bytes(T::TYPE, shape, bytemuck::cast_slice(elements))
    }

    /// Like [`new`](Self::new), from little-endian elements of any type.
    pub fn from_bytes(element_type: ElementType, shape: &[u64], bytes: &[u8]) -> Result {
        host::from_bytes(element_type.0, shape, bytes).map(Self).map_err(lift_failure)
    }

    /// The host gives 0 for no array.
    pub(crate) fn optional(handle: u64) -> Option<Self> {
        (handle != 0).then(|| Self(handle))
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        ElementType(host::describe(self.0).0)
    }

    /// The sizes of the axes.
    pub fn shape(&self) -> Vec<u64> {
        host::describe(self.0).1
    }

    /// The number of elements.
    pub fn size(&self) -> u64 {
        self.shape().iter().product()
    }

    /// A copy of the elements in row-major order, which must be of this type.
    pub fn read<T: Element>(&self) -> Result<Elements<T>> {
        let own = self.element_type();
        if own != T::TYPE {
            let message = format!("the array has element type {}, not {}", own.0, std::any::type_name::<T>());
            return Err(Error { kind: ErrorKind::ElementType, message });
        }
        Ok(Elements::new(self.read_bytes(0..u64::MAX)))
    }

    /// Part of an array of any element type, as little-endian bytes.
    pub fn read_bytes(&self, range: Range<u64>) -> Vec<u8> {
        host::read(self.0, range.start, range.end.saturating_sub(range.start).try_into().unwrap_or(u32::MAX))
    }

    /// A copy in the plugin's own memory.
    pub fn tensor(&self) -> Tensor {
        let (element_type, shape) = host::describe(self.0);
        Tensor::from_bytes(ElementType(element_type), &shape, self.read_bytes(0..u64::MAX))
    }
}

/// What a function takes as an array: an [`Array`], a number, or `None` for one that is left out.
///
/// A number takes the element type of the arrays that it is combined with, as a Python number does in NumPy.
pub trait Operand {
    /// A handle for one call.
    #[doc(hidden)]
    fn to_handle(&self) -> u64;
}

impl Operand for Array {
    fn to_handle(&self) -> u64 {
        self.0
    }
}

impl<T: Operand + ?Sized> Operand for &T {
    fn to_handle(&self) -> u64 {
        (**self).to_handle()
    }
}

impl<T: Operand> Operand for Option<T> {
    fn to_handle(&self) -> u64 {
        self.as_ref().map_or(0, T::to_handle)
    }
}

macro_rules! numbers {
    ($make:path: $($type:ty),*) => {$(
        impl Operand for $type {
            fn to_handle(&self) -> u64 {
                $make((*self).into())
            }
        }
    )*};
}

numbers!(host::from_integer: i32, u32, i64);
numbers!(host::from_real: f32, f64);
