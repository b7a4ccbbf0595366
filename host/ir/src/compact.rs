//! Containers that keep nodes and values small, since a module may have millions.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;

/// A list that holds up to `N` items in place. It dereferences to a slice.
///
/// With twelve bytes of items it takes 16 bytes, where a `SmallVec` takes 24.
#[derive(Clone)]
pub struct ShortList<T, const N: usize>(Storage<T, N>);

#[derive(Clone)]
enum Storage<T, const N: usize> {
    Empty,
    /// The length, and the items followed by filler.
    Inline(u8, [T; N]),
    #[expect(clippy::box_collection, reason = "a thin pointer keeps the other variants small")]
    Heap(Box<Vec<T>>),
}

impl<T: Copy, const N: usize> ShortList<T, N> {
    pub(crate) fn push(&mut self, item: T) {
        match &mut self.0 {
            Storage::Empty => self.0 = Storage::Inline(1, [item; N]),
            Storage::Inline(len, items) if usize::from(*len) < N => {
                items[usize::from(*len)] = item;
                *len += 1;
            }
            Storage::Inline(_, items) => self.0 = Storage::Heap(Box::new([&items[..], &[item]].concat())),
            Storage::Heap(items) => items.push(item),
        }
    }

    /// Removes an item, and puts the last one in its place.
    pub(crate) fn swap_remove(&mut self, index: usize) {
        let last = self.len() - 1;
        self[index] = self[last];
        match &mut self.0 {
            Storage::Empty => {}
            Storage::Inline(len, _) => *len -= 1,
            Storage::Heap(items) if last > N => items.truncate(last),
            Storage::Heap(items) => *self = items[..last].iter().copied().collect(),
        }
    }
}

impl<T, const N: usize> Default for ShortList<T, N> {
    fn default() -> Self {
        Self(Storage::Empty)
    }
}

impl<T, const N: usize> Deref for ShortList<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Storage::Empty => &[],
            Storage::Inline(len, items) => &items[..usize::from(*len)],
            Storage::Heap(items) => items,
        }
    }
}

impl<T, const N: usize> DerefMut for ShortList<T, N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Storage::Empty => &mut [],
            Storage::Inline(len, items) => &mut items[..usize::from(*len)],
            Storage::Heap(items) => items,
        }
    }
}

impl<T: Copy, const N: usize> FromIterator<T> for ShortList<T, N> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| list.push(item));
        list
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a ShortList<T, N> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Copy, const N: usize> IntoIterator for ShortList<T, N> {
    type Item = T;
    type IntoIter = smallvec::IntoIter<[T; N]>;

    fn into_iter(self) -> Self::IntoIter {
        match self.0 {
            Storage::Empty => smallvec::SmallVec::new(),
            Storage::Inline(len, items) => smallvec::SmallVec::from_buf_and_len(items, len.into()),
            Storage::Heap(items) => smallvec::SmallVec::from_vec(*items),
        }
        .into_iter()
    }
}

impl<T: PartialEq, const N: usize> PartialEq for ShortList<T, N> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug, const N: usize> fmt::Debug for ShortList<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Format-specific data of a node or a value, which most do not have. It dereferences to the bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Extra(Option<Arc<Bytes>>);

impl Deref for Extra {
    type Target = Bytes;

    #[inline]
    fn deref(&self) -> &Bytes {
        static EMPTY: Bytes = Bytes::new();
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl From<Bytes> for Extra {
    fn from(bytes: Bytes) -> Self {
        Self((!bytes.is_empty()).then(|| Arc::new(bytes)))
    }
}

impl From<Extra> for Bytes {
    fn from(extra: Extra) -> Self {
        Bytes::clone(&extra)
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_short_list_acts_as_a_vector(steps: Vec<(bool, u32)>) {
        let mut list = ShortList::<u32, 3>::default();
        let mut vector = Vec::new();
        for (removes, number) in steps {
            if removes && !vector.is_empty() {
                list.swap_remove(number as usize % vector.len());
                vector.swap_remove(number as usize % vector.len());
            } else {
                list.push(number);
                vector.push(number);
            }
            assert_eq!(*list, vector);
            assert_eq!(Vec::from_iter(list.clone()), vector);
        }
    }
}
