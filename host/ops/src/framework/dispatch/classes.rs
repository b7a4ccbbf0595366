//! The queries that a dispatcher makes about classes, and the cache of their results.

use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use smallvec::SmallVec;

/// How many classes a dispatcher caches.
pub const MOST_CACHED: usize = 1024;

/// A value to dispatch on. Only its items may differ between values of one class.
pub trait Argument: Sized {
    /// What an instance checker names.
    type Class;
    /// A weak reference to a class: it identifies the class without keeping it alive.
    type Witness;
    /// The error of a failed query.
    type Error;

    /// A number, not 0, that no other living class has. That of a dead class may be used again.
    fn class_id(&self) -> usize;
    /// A witness of its class, unless answers about that are not to be cached.
    fn witness(&self) -> Option<Self::Witness>;
    /// Whether its class is the one that the witness refers to. It is called under a lock, and must not dispatch.
    fn is_witnessed(&self, witness: &Self::Witness) -> bool;
    /// Whether its class is this one or a subclass.
    fn is_instance(&self, class: &Self::Class) -> Result<bool, Self::Error>;
    /// Whether its class is one that can make a signature match.
    fn is_dispatchable(&self) -> Result<bool, Self::Error>;
    /// Whether its class is one of lists.
    fn is_list(&self) -> bool;
    /// Calls `visit` on the items of a list until it breaks.
    fn each_item<B>(&self, visit: impl FnMut(Self) -> ControlFlow<B>) -> ControlFlow<B>;
}

/// All that a dispatcher needs to know about one class.
pub(super) struct ClassInfo {
    pub dispatchable: bool,
    /// A bit for each class that the signatures name.
    bases: SmallVec<[u64; 2]>,
}

impl ClassInfo {
    pub fn is_subclass(&self, class: usize) -> bool {
        self.bases[class / 64] >> (class % 64) & 1 == 1
    }

    fn copy(&self) -> Self {
        Self { dispatchable: self.dispatchable, bases: SmallVec::from_slice(&self.bases) }
    }
}

struct Entry<W> {
    witness: W,
    epoch: u64,
    info: ClassInfo,
}

/// What is known of each class, by its id. A full cache starts over, which also clears out the classes that have died.
pub(super) struct Cache<W>(Mutex<HashMap<usize, Entry<W>>>);

impl<W> Default for Cache<W> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<W> Cache<W> {
    fn lock(&self) -> MutexGuard<'_, HashMap<usize, Entry<W>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn len(&self) -> usize {
        self.lock().len()
    }

    fn insert(&self, id: usize, entry: Entry<W>) {
        let mut entries = self.lock();
        let evicted = (entries.len() == MOST_CACHED).then(|| std::mem::take(&mut *entries));
        let replaced = entries.insert(id, entry);
        // Dropping a witness may run foreign code.
        drop(entries);
        drop((evicted, replaced));
    }
}

/// The cache as one call sees it. It holds the first few classes itself, so that a long list takes the lock once.
pub(super) struct Lookup<'a, A: Argument> {
    classes: &'a [A::Class],
    cache: &'a Cache<A::Witness>,
    epoch: u64,
    at_hand: SmallVec<[(usize, ClassInfo); 4]>,
}

impl<'a, A: Argument> Lookup<'a, A> {
    pub fn new(classes: &'a [A::Class], cache: &'a Cache<A::Witness>, epoch: u64) -> Self {
        Self { classes, cache, epoch, at_hand: SmallVec::new() }
    }

    #[inline]
    pub fn info(&mut self, value: &A) -> Result<&ClassInfo, A::Error> {
        let id = value.class_id();
        if let Some(at) = self.at_hand.iter().position(|(known, _)| *known == id) {
            return Ok(&self.at_hand[at].1);
        }
        let valid = |entry: &&Entry<_>| entry.epoch == self.epoch && value.is_witnessed(&entry.witness);
        let cached = self.cache.lock().get(&id).filter(valid).map(|entry| entry.info.copy());
        let info = cached.map_or_else(|| self.query(value), Ok)?;
        self.at_hand.truncate(self.at_hand.inline_size() - 1);
        self.at_hand.push((id, info));
        Ok(&self.at_hand[self.at_hand.len() - 1].1)
    }

    #[cold]
    fn query(&mut self, value: &A) -> Result<ClassInfo, A::Error> {
        // The queries may run foreign code, which could free the classes that this lookup holds.
        self.at_hand.clear();
        let mut bases = SmallVec::from_elem(0, self.classes.len().div_ceil(64));
        for (index, class) in self.classes.iter().enumerate() {
            bases[index / 64] |= u64::from(value.is_instance(class)?) << (index % 64);
        }
        let info = ClassInfo { dispatchable: value.is_dispatchable()?, bases };
        if let Some(witness) = value.witness() {
            self.cache.insert(value.class_id(), Entry { witness, epoch: self.epoch, info: info.copy() });
        }
        Ok(info)
    }
}
