//! Typed ids, and arenas with an undo log, so that a rollback costs time proportional to the changes.

use std::ops::{Index, IndexMut};

use crate::{Graph, Node, Value, memory};

macro_rules! ids {
    ($($id:ident $entity:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub u32);

        impl $id {
            /// The id as an index into a side table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<$id> for u32 {
            fn from(id: $id) -> u32 {
                id.0
            }
        }

        impl Index<$id> for Arena<$entity> {
            type Output = $entity;
            #[inline]
            fn index(&self, id: $id) -> &$entity {
                &self.items[id.index()]
            }
        }

        impl IndexMut<$id> for Arena<$entity> {
            fn index_mut(&mut self, id: $id) -> &mut $entity {
                self.edit(id.0)
            }
        }
    )*};
}

ids! {
    GraphId Graph "A graph of a module: the main one, a subgraph or a function's body.";
    NodeId Node "A node of a module. Ids are not reused after a removal.";
    ValueId Value "A value of a module. Ids are not reused after a removal.";
}

/// What an arena holds. Its hot fields are the few that most edits change. The undo log saves the others, the cold
/// ones, only when an edit may change those too.
pub(crate) trait Entity: Clone {
    type Id: Into<u32>;
    type Hot: Clone + std::fmt::Debug;

    fn hot(&self) -> Self::Hot;
    fn restore(&mut self, hot: Self::Hot);
}

/// An item as it was when the transaction began.
pub(crate) struct Before<'a, T: Entity> {
    pub hot: &'a T::Hot,
    /// Has the cold fields. Its hot ones may be newer.
    pub cold: &'a T,
}

impl<T: Entity> Clone for Before<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Entity> Copy for Before<'_, T> {}

/// In [`Arena::saved`]: the item is not in the undo log.
const UNSAVED: u32 = u32::MAX;
/// In [`Arena::saved`]: only its hot fields are.
const ONLY_HOT: u32 = u32::MAX - 1;

#[derive(Debug)]
pub(crate) struct Arena<T: Entity> {
    pub items: Vec<T>,
    /// Items below this index predate the open transaction. Zero when none is open.
    len_at_begin: u32,
    /// The undo log: the index of each older item that has changed, and its hot fields as they were before.
    changed: Vec<u32>,
    hot_log: Vec<T::Hot>,
    /// The rest of the undo log: items as they were before the first change to their cold fields.
    cold_log: Vec<T>,
    /// For each item, its position in `cold_log`, or [`UNSAVED`] or [`ONLY_HOT`].
    saved: Vec<u32>,
}

impl<T: Entity> Clone for Arena<T> {
    fn clone(&self) -> Self {
        let items = memory::collect(self.items.iter().inspect(|_| memory::check()).cloned());
        Self {
            items,
            len_at_begin: self.len_at_begin,
            changed: self.changed.clone(),
            hot_log: self.hot_log.clone(),
            cold_log: self.cold_log.clone(),
            saved: memory::copy(&self.saved),
        }
    }
}

impl<T: Entity> Arena<T> {
    pub fn new() -> Self {
        Self {
            items: Vec::new(),
            len_at_begin: 0,
            changed: Vec::new(),
            hot_log: Vec::new(),
            cold_log: Vec::new(),
            saved: Vec::new(),
        }
    }

    pub fn next_index(&self) -> u32 {
        u32::try_from(self.items.len()).expect("memory runs out before ids do")
    }

    pub fn reserve(&mut self, additional: usize) {
        memory::reserve(&mut self.items, additional);
        memory::reserve(&mut self.saved, additional);
    }

    pub fn push(&mut self, item: T) -> u32 {
        let index = self.next_index();
        memory::check();
        self.reserve(1);
        self.items.push(item);
        self.saved.push(UNSAVED);
        index
    }

    /// An item of which the caller changes only [hot](Entity) fields. A rollback would not undo a change to others.
    #[inline]
    pub fn edit_hot(&mut self, id: T::Id) -> &mut T {
        let index = id.into();
        self.save_hot(index);
        &mut self.items[index as usize]
    }

    #[inline]
    fn save_hot(&mut self, index: u32) {
        if index < self.len_at_begin && self.saved[index as usize] == UNSAVED {
            self.saved[index as usize] = ONLY_HOT;
            self.changed.push(index);
            self.hot_log.push(self.items[index as usize].hot());
        }
    }

    fn edit(&mut self, index: u32) -> &mut T {
        self.save_hot(index);
        let item = &mut self.items[index as usize];
        if index < self.len_at_begin && self.saved[index as usize] == ONLY_HOT {
            self.saved[index as usize] = self.cold_log.len() as u32;
            self.cold_log.push(item.clone());
        }
        item
    }

    pub fn begin(&mut self) {
        self.len_at_begin = self.next_index();
    }

    /// Each item changed or added since `begin`: its index, its old state if it had one, and its current state.
    pub fn touched(&self) -> impl Iterator<Item = (u32, Option<Before<'_, T>>, &T)> {
        let changed = self.changed.iter().zip(&self.hot_log).map(|(&index, hot)| {
            let cold = self.cold_log.get(self.saved[index as usize] as usize).unwrap_or(&self.items[index as usize]);
            (index, Some(Before { hot, cold }))
        });
        let added = (self.len_at_begin..self.next_index()).map(|index| (index, None));
        changed.chain(added).map(|(index, before)| (index, before, &self.items[index as usize]))
    }

    /// Ends the transaction, keeping its changes or not.
    pub fn end(&mut self, keep: bool) {
        let mut cold_log = std::mem::take(&mut self.cold_log);
        for (index, hot) in std::mem::take(&mut self.changed).into_iter().zip(std::mem::take(&mut self.hot_log)) {
            let position = std::mem::replace(&mut self.saved[index as usize], UNSAVED);
            if !keep {
                let item = &mut self.items[index as usize];
                if let Some(cold) = cold_log.get_mut(position as usize) {
                    std::mem::swap(item, cold);
                }
                item.restore(hot);
            }
        }
        if !keep {
            self.items.truncate(self.len_at_begin as usize);
            self.saved.truncate(self.len_at_begin as usize);
        }
        self.len_at_begin = 0;
    }
}
