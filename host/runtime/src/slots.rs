//! Facts about a program's slots that hold for every plan, and a map from the slots of one plan.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use tensorcell_ops::Body;

use crate::program::{Program, Slot};

/// What holds for a slot whatever the shapes are.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlotInfo {
    /// One past the last step that reads it. A result is read after every step.
    pub read_until: usize,
    /// Whether its elements depend only on shapes and constants, so that equal input shapes give equal elements.
    pub depends_only_on_shapes: bool,
}

pub(crate) fn slot_infos(program: &Program) -> Vec<SlotInfo> {
    let mut slot_infos = vec![SlotInfo::default(); program.slots];
    for (slot, _) in &program.constants {
        slot_infos[*slot].depends_only_on_shapes = true;
    }
    for (index, step) in program.steps.iter().enumerate() {
        let mut depends_only_on_shapes = step.instance.operator.is_pure() && step.control.is_none();
        for &slot in step.inputs.iter().flatten() {
            slot_infos[slot].read_until = index + 1;
            depends_only_on_shapes &= slot_infos[slot].depends_only_on_shapes;
        }
        depends_only_on_shapes |= matches!(step.instance.kernel.body, Body::Known);
        for &slot in &step.outputs {
            slot_infos[slot].depends_only_on_shapes = depends_only_on_shapes;
        }
    }
    for &slot in &program.results {
        slot_infos[slot].read_until = usize::MAX;
    }
    slot_infos
}

/// A map from the slots that a range of steps touches. Its size is proportional to that range, and not to the program.
pub(crate) struct SlotMap<T> {
    /// Slots are numbered in the order of the steps, so nearly all are from this one on.
    first: Slot,
    dense: Vec<Option<T>>,
    earlier: BTreeMap<Slot, T>,
}

impl<T> SlotMap<T> {
    pub fn starting_at(first: Slot) -> Self {
        Self { first, dense: Vec::new(), earlier: BTreeMap::new() }
    }

    pub fn get(&self, slot: Slot) -> Option<&T> {
        match slot.checked_sub(self.first) {
            Some(index) => self.dense.get(index)?.as_ref(),
            None => self.earlier.get(&slot),
        }
    }

    pub fn insert(&mut self, slot: Slot, entry: T) {
        let Some(index) = slot.checked_sub(self.first) else {
            self.earlier.insert(slot, entry);
            return;
        };
        self.dense.resize_with(self.dense.len().max(index + 1), || None);
        self.dense[index] = Some(entry);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        let dense = (self.first..).zip(&self.dense).filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)));
        self.earlier.iter().map(|(&slot, entry)| (slot, entry)).chain(dense)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.earlier.values_mut().chain(self.dense.iter_mut().flatten())
    }

    /// A map with the same slots, each with a default entry.
    pub fn with_same_slots<U: Default>(&self) -> SlotMap<U> {
        let dense = self.dense.iter().map(|entry| entry.as_ref().map(|_| U::default())).collect();
        SlotMap { first: self.first, dense, earlier: self.earlier.keys().map(|&slot| (slot, U::default())).collect() }
    }
}

impl<T> Index<Slot> for SlotMap<T> {
    type Output = T;
    fn index(&self, slot: Slot) -> &T {
        self.get(slot).expect("a plan knows the slots of its steps")
    }
}

impl<T> IndexMut<Slot> for SlotMap<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        let entry = match slot.checked_sub(self.first) {
            Some(index) => self.dense[index].as_mut(),
            None => self.earlier.get_mut(&slot),
        };
        entry.expect("a plan knows the slots of its steps")
    }
}
