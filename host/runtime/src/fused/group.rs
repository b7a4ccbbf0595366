//! Finds the steps of a plan that can share a loop.

use smallvec::SmallVec;
use tensorcell_ops::{Broadcast, Traits};

use super::{Loop, Loops, MOST_INPUTS, MOST_MEMBERS, MOST_OPERANDS, MOST_OUTPUTS};
use crate::plan::{Action, Form, Home, Place};
use crate::program::{Program, Slot};
use crate::slots::Slots;

/// Smaller results stay in the nearest cache by themselves.
const FEWEST_ELEMENTS: usize = 4096;

/// What is known of a plan's values while its loops are formed.
pub(super) struct Values<'a> {
    pub program: &'a Program,
    places: &'a Slots<Place>,
    /// By slot: its readers that are in no loop so far.
    pub readers: Slots<usize>,
}

impl Values<'_> {
    /// The slot of which this one is a view, or itself.
    pub fn root(&self, slot: Slot) -> Slot {
        if let Home::Frame(root) = self.places[slot].home { root } else { slot }
    }

    pub fn form(&self, slot: Slot) -> &Form {
        self.places[slot].form.as_ref().expect("a planned step's forms are known")
    }

    pub fn count(&self, slot: Slot) -> usize {
        self.form(slot).shape.iter().product()
    }

    /// The elements in the result of an action that can be part of a loop.
    fn fusible(&self, action: &Action) -> Option<usize> {
        let step = &self.program.steps[action.step];
        let is_element_wise = step.instance.operator.traits.contains(Traits::ELEMENT_WISE);
        (action.planned && is_element_wise && step.inputs.len() <= MOST_OPERANDS).then_some(())?;
        let &[result] = &step.outputs[..] else { return None };
        let count = Some(self.count(result)).filter(|&count| count >= FEWEST_ELEMENTS)?;
        let fits = |form: &Form| form.dtype.bits() >= 8 && Broadcast::fits(&form.shape, &self.form(result).shape);
        step.inputs.iter().flatten().chain([&result]).all(|&slot| fits(self.form(slot))).then_some(count)
    }
}

/// A loop that may still grow. It runs as late as it can, after every action that does not need it.
#[derive(Default)]
struct Group {
    actions: Vec<Action>,
    count: usize,
    inputs: SmallVec<[Slot; MOST_INPUTS]>,
    results: Vec<Slot>,
}

impl Group {
    fn is_full(&self, values: &Values<'_>) -> bool {
        self.actions.len() == MOST_MEMBERS
            || self.inputs.len() + MOST_OPERANDS > MOST_INPUTS
            || self.results.iter().filter(|&&result| values.readers[result] > 0).count() == MOST_OUTPUTS
    }

    fn add(&mut self, action: Action, count: usize, values: &mut Values<'_>) {
        let step = &values.program.steps[action.step];
        for &slot in step.inputs.iter().flatten() {
            let root = values.root(slot);
            values.readers[root] -= 1;
            if !self.results.contains(&root) && !self.inputs.contains(&slot) {
                self.inputs.push(slot);
            }
        }
        self.count = count;
        self.results.push(step.outputs[0]);
        self.actions.push(action);
    }

    /// The one action that does the group's work, if it has any.
    fn close(&mut self, values: &Values<'_>) -> Option<Action> {
        let steps = self.actions.iter().map(|action| action.step);
        let fused = (steps.len() > 1).then(|| Box::new(Loop::new(steps, &self.inputs, &self.results, values)));
        let last = self.actions.pop().map(|last| Action { fused, ..last });
        self.actions.clear();
        self.inputs.clear();
        self.results.clear();
        last
    }
}

/// Replaces element-wise actions by loops. No value has a place in the arena yet.
pub(crate) fn fuse(
    program: &Program,
    places: &Slots<Place>,
    is_read_later: impl Fn(Slot) -> bool,
    actions: &mut Vec<Action>,
) {
    let mut values = Values { program, places, readers: Slots::starting_at(0) };
    if program.loops == Loops::Unfused || actions.iter().filter_map(|action| values.fusible(action)).nth(1).is_none() {
        return;
    }
    let reads = |action: &Action| program.steps[action.step].inputs.iter().flatten().copied();
    let mut readers = places.blank::<usize>();
    actions
        .iter()
        .flat_map(reads)
        .chain(places.iter().map(|(slot, _)| slot).filter(|&slot| is_read_later(slot)))
        .for_each(|slot| readers[values.root(slot)] += 1);
    values.readers = readers;

    let mut group = Group::default();
    for action in std::mem::replace(actions, Vec::with_capacity(actions.len())) {
        match values.fusible(&action) {
            // Smaller results are those of operands that the group will broadcast, and can go first.
            Some(count) if count >= group.count || group.actions.is_empty() => {
                if count > group.count || group.is_full(&values) {
                    actions.extend(group.close(&values));
                }
                group.add(action, count, &mut values);
            }
            _ => {
                if reads(&action).any(|slot| group.results.contains(&values.root(slot))) {
                    actions.extend(group.close(&values));
                }
                actions.push(action);
            }
        }
    }
    actions.extend(group.close(&values));
}
