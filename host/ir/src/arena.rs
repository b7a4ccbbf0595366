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

        impl Index<$id> for Arena<$entity> {
            type Output = $entity;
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

#[derive(Debug)]
pub(crate) struct Arena<T> {
    pub items: Vec<T>,
    /// Items below this index predate the open transaction. Zero when none is open.
    len_at_begin: u32,
    /// The undo log: each older item as it was before its first change.
    undo_log: Vec<(u32, T)>,
    /// Whether each item is in the undo log.
    saved: Vec<bool>,
}

impl<T: Clone> Clone for Arena<T> {
    fn clone(&self) -> Self {
        let items = memory::collect(self.items.iter().inspect(|_| memory::check()).cloned());
        Self {
            items,
            len_at_begin: self.len_at_begin,
            undo_log: self.undo_log.clone(),
            saved: memory::copy(&self.saved),
        }
    }
}

impl<T: Clone> Arena<T> {
    pub fn new() -> Self {
        Self { items: Vec::new(), len_at_begin: 0, undo_log: Vec::new(), saved: Vec::new() }
    }

    pub fn next_index(&self) -> u32 {
        u32::try_from(self.items.len()).expect("memory runs out before ids do")
    }

    pub fn push(&mut self, item: T) -> u32 {
        let index = self.next_index();
        memory::check();
        memory::reserve(&mut self.saved, 1);
        memory::push(&mut self.items, item);
        self.saved.push(false);
        index
    }

    fn edit(&mut self, index: u32) -> &mut T {
        let item = &mut self.items[index as usize];
        if index < self.len_at_begin && !self.saved[index as usize] {
            self.saved[index as usize] = true;
            self.undo_log.push((index, item.clone()));
        }
        item
    }

    pub fn begin(&mut self) {
        self.len_at_begin = self.next_index();
    }

    /// Each item changed or added since `begin`: its index, its old state if it had one, and its current state.
    pub fn touched(&self) -> impl Iterator<Item = (u32, Option<&T>, &T)> {
        let changed = self.undo_log.iter().map(|(index, original)| (*index, Some(original)));
        let added = (self.len_at_begin..self.next_index()).map(|index| (index, None));
        changed.chain(added).map(|(index, original)| (index, original, &self.items[index as usize]))
    }

    /// Ends the transaction, keeping its changes or not.
    pub fn end(&mut self, keep: bool) {
        for (index, original) in std::mem::take(&mut self.undo_log) {
            self.saved[index as usize] = false;
            if !keep {
                self.items[index as usize] = original;
            }
        }
        if !keep {
            self.items.truncate(self.len_at_begin as usize);
            self.saved.truncate(self.len_at_begin as usize);
        }
        self.len_at_begin = 0;
    }
}
