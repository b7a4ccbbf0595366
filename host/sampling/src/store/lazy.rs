//! Indexes that are built on first use and then shared, without a lock that a fork could leave held.

use std::sync::OnceLock;
use std::time::Duration;

use tensorcell_base::fork::ProcessLock;
use tensorcell_sandbox::Cancel;

use crate::Result;
use crate::error::poll;

pub(crate) struct Lazy<T> {
    value: OnceLock<T>,
    /// Held by the thread that is building the value.
    builder: ProcessLock,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), builder: ProcessLock::default() }
    }
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Self { value: value.into(), builder: ProcessLock::default() }
    }
}

impl<T> Lazy<T> {
    #[inline]
    pub fn ready(&self) -> Option<&T> {
        self.value.get()
    }

    /// Builds the value, or waits for the thread that does. After a failure the next caller tries again.
    #[inline]
    pub fn get(&self, cancel: &Cancel, build: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.ready() {
            return Ok(value);
        }
        let _guard = loop {
            if let Some(guard) = self.builder.try_lock() {
                break guard;
            }
            poll(cancel, 0)?;
            std::thread::sleep(Duration::from_micros(200));
        };
        if let Some(value) = self.ready() {
            return Ok(value);
        }
        let value = tensorcell_ir::memory::catch(build)?;
        Ok(self.value.get_or_init(|| value))
    }
}

/// A small map of lazily built values. It is an append-only linked list.
pub(crate) struct LazyMap<K, T>(OnceLock<Box<(K, Lazy<T>, Self)>>);

impl<K, T> Default for LazyMap<K, T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<K: PartialEq + Clone, T> LazyMap<K, T> {
    fn entries(&self) -> impl Iterator<Item = (&K, &Lazy<T>)> {
        std::iter::successors(self.0.get(), |link| link.2.0.get()).map(|link| (&link.0, &link.1))
    }

    /// Those that have been built.
    pub fn ready(&self) -> impl Iterator<Item = (&K, &T)> {
        self.entries().filter_map(|(key, value)| Some((key, value.ready()?)))
    }

    pub fn entry(&self, key: &K) -> &Lazy<T> {
        let mut rest = self;
        loop {
            let (own, value, next) =
                &**rest.0.get_or_init(|| Box::new((key.clone(), Lazy::default(), Self::default())));
            if own == key {
                return value;
            }
            rest = next;
        }
    }

    pub fn get(&self, key: &K, cancel: &Cancel, build: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.entry(key).get(cancel, build)
    }

    pub fn get_or_default(&self, key: &K) -> &T
    where
        T: Default,
    {
        self.entry(key).value.get_or_init(T::default)
    }
}

/// Of equal keys, the first holds.
impl<K: PartialEq + Clone, T> FromIterator<(K, T)> for LazyMap<K, T> {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(entries: I) -> Self {
        let map = Self::default();
        for (key, value) in entries {
            map.entry(&key).value.get_or_init(|| value);
        }
        map
    }
}
