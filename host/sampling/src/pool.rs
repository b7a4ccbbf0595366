//! Buffers that are used again once their last reader is gone. Fresh memory costs more than sampling does.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use tensorcell_ir::{Bytes, DType, Tensor};

/// Spare things of one kind. Its lock is only ever tried, so a forked process cannot hang on it.
pub(crate) struct Pool<T> {
    spare: Arc<Mutex<Vec<T>>>,
    most: usize,
}

/// Something from a [`Pool`], to which it returns when dropped.
pub(crate) struct Lease<T> {
    item: Option<T>,
    pool: Weak<Mutex<Vec<T>>>,
    most: usize,
}

impl<T> Pool<T> {
    /// A pool that keeps at most this many.
    pub fn new(most: usize) -> Self {
        Self { spare: Arc::default(), most }
    }

    pub fn spare(&self) -> Option<T> {
        self.spare.try_lock().ok()?.pop()
    }

    pub fn lease(&self, item: T) -> Lease<T> {
        Lease { item: Some(item), pool: Arc::downgrade(&self.spare), most: self.most }
    }
}

impl<T> Pool<Vec<T>> {
    pub fn empty(&self) -> Lease<Vec<T>> {
        let mut buffer = self.spare().unwrap_or_default();
        buffer.clear();
        self.lease(buffer)
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;
    fn deref(&self) -> &T {
        self.item.as_ref().expect("it is there until the drop")
    }
}

impl<T> DerefMut for Lease<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.item.as_mut().expect("it is there until the drop")
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut spare) = pool.try_lock()
            && spare.len() < self.most
        {
            spare.extend(self.item.take());
        }
    }
}

impl AsRef<[u8]> for Lease<Vec<i64>> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Lease<Vec<i64>> {
    pub fn into_vector(self) -> Tensor {
        let len = self.len();
        self.into_tensor(&[len])
    }

    pub fn into_tensor(self, shape: &[usize]) -> Tensor {
        Tensor::from_bytes(DType::I64, shape, Bytes::from_owner(self)).expect("the caller has filled this shape")
    }
}
