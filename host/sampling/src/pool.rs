//! Buffers that are reused once their last reader is dropped. Faulting in new memory costs more than sampling does.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use tensorcell_ir::{Bytes, DType, Tensor};

/// A free list. It uses only `try_lock`, so a forked process cannot hang on it.
pub(crate) struct Pool<T> {
    spare: Arc<Mutex<Vec<T>>>,
    capacity: usize,
}

/// An item that returns to its [`Pool`] when dropped.
pub(crate) struct Pooled<T> {
    item: Option<T>,
    pool: Weak<Mutex<Vec<T>>>,
    capacity: usize,
}

impl<T> Pool<T> {
    /// A pool that keeps at most this many.
    pub fn new(capacity: usize) -> Self {
        Self { spare: Arc::default(), capacity }
    }

    pub fn take(&self) -> Option<T> {
        self.spare.try_lock().ok()?.pop()
    }

    pub fn wrap(&self, item: T) -> Pooled<T> {
        Pooled { item: Some(item), pool: Arc::downgrade(&self.spare), capacity: self.capacity }
    }
}

impl<T> Pool<Vec<T>> {
    pub fn empty(&self) -> Pooled<Vec<T>> {
        let mut buffer = self.take().unwrap_or_default();
        buffer.clear();
        self.wrap(buffer)
    }
}

impl<T> Deref for Pooled<T> {
    type Target = T;
    fn deref(&self) -> &T {
        self.item.as_ref().expect("it is there until the drop")
    }
}

impl<T> DerefMut for Pooled<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.item.as_mut().expect("it is there until the drop")
    }
}

impl<T> Drop for Pooled<T> {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut spare) = pool.try_lock()
            && spare.len() < self.capacity
        {
            spare.extend(self.item.take());
        }
    }
}

impl AsRef<[u8]> for Pooled<Vec<i64>> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Pooled<Vec<i64>> {
    pub fn into_vector(self) -> Tensor {
        let len = self.len();
        self.into_tensor(&[len])
    }

    pub fn into_tensor(self, shape: &[usize]) -> Tensor {
        Tensor::from_bytes(DType::I64, shape, Bytes::from_owner(self)).expect("the caller has filled this shape")
    }
}
