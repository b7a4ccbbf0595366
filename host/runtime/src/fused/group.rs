//! Finds the steps of a plan that can share a loop.

use smallvec::SmallVec;
use tensorcell_ops::{Broadcast, Traits};

use super::{Loop, Loops, MAX_INPUTS, MAX_MEMBERS, MAX_OPERANDS, MAX_OUTPUTS};
use crate::plan::{Action, Placement, Storage, TensorSpec};
use crate::program::{Program, Slot};
use crate::slots::SlotMap;

/// Smaller results stay in the L1 cache without fusion.
const MIN_ELEMENTS: usize = 4096;

/// What is known of a plan's values while its loops are formed.
pub(super) struct Values<'a> {
    pub program: &'a Program,
    placements: &'a SlotMap<Placement>,
    /// For each slot, the number of its readers that have not joined a loop.
    pub readers: SlotMap<usize>,
}

impl Values<'_> {
    /// The slot of which this one is a view, or itself.
    pub fn root(&self, slot: Slot) -> Slot {
        if let Storage::Frame(root) = self.placements[slot].storage { root } else { slot }
    }

    pub fn spec(&self, slot: Slot) -> &TensorSpec {
        self.placements[slot].spec.as_ref().expect("a planned step's shapes are known")
    }

    pub fn count(&self, slot: Slot) -> usize {
        self.spec(slot).shape.iter().product()
    }

    /// The number of elements in an action's result, if the action can join a loop.
    fn fusible(&self, action: &Action) -> Option<usize> {
        let step = &self.program.steps[action.step];
        let is_element_wise = step.instance.operator.traits.contains(Traits::ELEMENT_WISE);
        if !action.planned || !is_element_wise || step.inputs.len() > MAX_OPERANDS {
            return None;
        }
        let &[result] = &step.outputs[..] else { return None };
        let count = Some(self.count(result)).filter(|&count| count >= MIN_ELEMENTS)?;
        let fits = |spec: &TensorSpec| spec.dtype.bits() >= 8 && Broadcast::fits(&spec.shape, &self.spec(result).shape);
        step.inputs.iter().flatten().chain([&result]).all(|&slot| fits(self.spec(slot))).then_some(count)
    }
}

/// A loop that is still being formed. It is scheduled as late as possible, after every action that does not depend on
/// it.
#[derive(Default)]
struct Group {
    actions: Vec<Action>,
    count: usize,
    inputs: SmallVec<[Slot; MAX_INPUTS]>,
    results: Vec<Slot>,
}

impl Group {
    fn is_full(&self, values: &Values<'_>) -> bool {
        self.actions.len() == MAX_MEMBERS
            || self.inputs.len() + MAX_OPERANDS > MAX_INPUTS
            || self.results.iter().filter(|&&result| values.readers[result] > 0).count() == MAX_OUTPUTS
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

    /// Ends the group, and returns the single action that replaces its members. `None` if it is empty.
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

/// Replaces element-wise actions with fused loops. This must happen before the arena is laid out.
pub(crate) fn fuse(
    program: &Program,
    placements: &SlotMap<Placement>,
    is_read_later: impl Fn(Slot) -> bool,
    actions: &mut Vec<Action>,
) {
    let mut values = Values { program, placements, readers: SlotMap::starting_at(0) };
    if program.loops == Loops::Unfused || actions.iter().filter_map(|action| values.fusible(action)).nth(1).is_none() {
        return;
    }
    let reads = |action: &Action| program.steps[action.step].inputs.iter().flatten().copied();
    let mut readers = placements.with_same_slots::<usize>();
    let read_later = placements.iter().map(|(slot, _)| slot).filter(|&slot| is_read_later(slot));
    for slot in actions.iter().flat_map(reads).chain(read_later) {
        readers[values.root(slot)] += 1;
    }
    values.readers = readers;

    let mut group = Group::default();
    for action in std::mem::replace(actions, Vec::with_capacity(actions.len())) {
        match values.fusible(&action) {
            // An action with a smaller result computes an operand that the group will broadcast. It falls to the next
            // arm, and runs before the group.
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
