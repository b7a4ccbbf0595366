//! What a program's slots have in common across its plans, and a table for the slots of one plan.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use tensorcell_ops::Body;

use crate::program::{Program, Slot};

/// What holds for a slot whatever the shapes are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    /// One past the last step that reads it. A result is read after every step.
    pub read_until: usize,
    /// Whether its elements follow from shapes and constants alone, so that equal shapes give it again.
    pub follows_shapes: bool,
}

pub(crate) fn roles(program: &Program) -> Vec<Role> {
    let mut roles = vec![Role::default(); program.slots];
    program.constants.iter().for_each(|(slot, _)| roles[*slot].follows_shapes = true);
    for (index, step) in program.steps.iter().enumerate() {
        let mut follows_shapes = step.instance.operator.is_pure() && step.control.is_none();
        for &slot in step.inputs.iter().flatten() {
            roles[slot].read_until = index + 1;
            follows_shapes &= roles[slot].follows_shapes;
        }
        follows_shapes |= matches!(step.instance.kernel.body, Body::Known);
        step.outputs.iter().for_each(|&slot| roles[slot].follows_shapes = follows_shapes);
    }
    program.results.iter().for_each(|&slot| roles[slot].read_until = usize::MAX);
    roles
}

/// An entry for each slot that some neighbouring steps touch, in memory that grows with those steps alone.
pub(crate) struct Slots<T> {
    /// Slots are numbered in the order of the steps, so nearly all are from this one on.
    first: Slot,
    own: Vec<Option<T>>,
    earlier: BTreeMap<Slot, T>,
}

impl<T> Slots<T> {
    pub fn starting_at(first: Slot) -> Self {
        Self { first, own: Vec::new(), earlier: BTreeMap::new() }
    }

    pub fn get(&self, slot: Slot) -> Option<&T> {
        match slot.checked_sub(self.first) {
            Some(index) => self.own.get(index)?.as_ref(),
            None => self.earlier.get(&slot),
        }
    }

    pub fn insert(&mut self, slot: Slot, entry: T) {
        let Some(index) = slot.checked_sub(self.first) else {
            self.earlier.insert(slot, entry);
            return;
        };
        self.own.resize_with(self.own.len().max(index + 1), || None);
        self.own[index] = Some(entry);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        let own = (self.first..).zip(&self.own).filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)));
        self.earlier.iter().map(|(&slot, entry)| (slot, entry)).chain(own)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.earlier.values_mut().chain(self.own.iter_mut().flatten())
    }

    /// A table of the same slots, each with a default entry.
    pub fn blank<U: Default>(&self) -> Slots<U> {
        let own = self.own.iter().map(|entry| entry.as_ref().map(|_| U::default())).collect();
        Slots { first: self.first, own, earlier: self.earlier.keys().map(|&slot| (slot, U::default())).collect() }
    }
}

impl<T> Index<Slot> for Slots<T> {
    type Output = T;
    fn index(&self, slot: Slot) -> &T {
        self.get(slot).expect("a plan knows the slots of its steps")
    }
}

impl<T> IndexMut<Slot> for Slots<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        let entry = match slot.checked_sub(self.first) {
            Some(index) => self.own[index].as_mut(),
            None => self.earlier.get_mut(&slot),
        };
        entry.expect("a plan knows the slots of its steps")
    }
}
