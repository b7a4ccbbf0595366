//! An execution plan for one set of input shapes: which steps run, and where each value is stored.
//!
//! A plan ends before the first step whose input shapes depend on data. The values that later steps read are left in
//! the frame, and become the inputs of the next plan.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Fact, Shape, Tensor};
use tensorcell_ops::{Body, InPlace, Threads, Value, dense_size};

use crate::Error;
use crate::arena::Layout;
use crate::fused::{Loop, fuse};
use crate::program::{Program, Slot, precompute};
use crate::slots::{SlotInfo, SlotMap};
use crate::stack::axis_index;

/// The most bytes that one plan keeps of results that depend only on shapes, such as masks.
const MAX_PRECOMPUTED_BYTES: usize = 8 << 20;
/// The same limit for a plan that follows another. It is lower because there may be many of those.
const MAX_PRECOMPUTED_BYTES_LATER: usize = 64 << 10;

/// Element type, shape and size in bytes.
#[derive(Clone, PartialEq)]
pub(crate) struct TensorSpec {
    pub dtype: DType,
    pub shape: Shape,
    pub bytes: usize,
}

impl TensorSpec {
    /// `None` for strings and for values that are not tensors.
    pub fn of(value: &Value) -> Option<Self> {
        let tensor = value.tensor().ok().filter(|tensor| tensor.dtype() != DType::String)?;
        Some(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes: tensor.bytes().len() })
    }
}

/// Where a value's data is stored.
#[derive(Clone)]
pub(crate) enum Storage {
    /// The same in every run.
    Constant(Tensor),
    /// In the arena, from this offset.
    Arena(usize),
    /// In its own buffer, held in this slot of the frame. A view names the slot of the value that it aliases.
    Frame(Slot),
}

#[derive(Clone)]
pub(crate) struct Placement {
    pub storage: Storage,
    /// `None` when it is known only during the run.
    pub spec: Option<TensorSpec>,
}

/// One step of a plan, or one fused loop.
pub(crate) struct Action {
    pub step: usize,
    /// Whether the types and shapes of all inputs and outputs are known. If not, the step infers them and allocates as
    /// it runs.
    pub planned: bool,
    /// Slots of the frame that nothing reads afterwards.
    pub frees: SmallVec<[Slot; 2]>,
    /// For an in-place kernel, the slot whose memory the output reuses: its first input's, which is dead afterwards.
    pub overwrites: Option<Slot>,
    /// The fused loop that runs this step together with earlier ones, which have no actions of their own.
    pub fused: Option<Box<Loop>>,
}

impl Action {
    /// The slots that it reads, and those that it writes.
    pub fn slots<'a>(&'a self, program: &'a Program) -> (&'a [Option<Slot>], &'a [Slot]) {
        let step = &program.steps[self.step];
        self.fused.as_ref().map_or((&step.inputs, &step.outputs), |fused| (&fused.inputs, &fused.outputs))
    }
}

pub(crate) struct Plan {
    pub placements: SlotMap<Placement>,
    pub actions: Vec<Action>,
    pub arena_size: usize,
    /// The first step that it leaves to another plan.
    pub end: usize,
    /// The slots that it reads but does not compute: its live-in values.
    live_in: Vec<Slot>,
    /// Views and constants that later plans read, which are put in their own slots at the end.
    pub live_out: Vec<Slot>,
    /// Slots of the frame that are emptied after that.
    pub frees: Vec<Slot>,
}

/// The state of a run that has reached step `start`.
#[derive(Clone, Copy)]
pub(crate) struct RunState<'a> {
    pub program: &'a Program,
    pub slot_infos: &'a [SlotInfo],
    pub values: &'a [Option<Value>],
    pub start: usize,
}

/// The liveness of a slot that owns its data, for laying out the arena.
#[derive(Default)]
struct Liveness {
    last_action: Option<usize>,
    in_arena: bool,
    offset: usize,
}

impl Plan {
    pub fn new(state: RunState<'_>, threads: &dyn Threads) -> Result<Self, Error> {
        let RunState { program, start, .. } = state;
        let mut plan = Self {
            placements: SlotMap::starting_at(if start == 0 { 0 } else { program.steps[start].outputs[0] }),
            actions: Vec::new(),
            arena_size: 0,
            end: program.steps.len(),
            live_in: Vec::new(),
            live_out: Vec::new(),
            frees: Vec::new(),
        };
        plan.infer_shapes(state, threads)?;
        fuse(program, &plan.placements, |slot| state.slot_infos[slot].read_until > plan.end, &mut plan.actions);
        plan.lay_out(program, state.slot_infos);
        Ok(plan)
    }

    /// Whether the frame's values have the types, shapes and constant contents that the plan was made for.
    pub fn matches(&self, values: &[Option<Value>]) -> bool {
        self.live_in.iter().all(|&slot| match (&self.placements[slot], &values[slot]) {
            (Placement { storage: Storage::Constant(tensor), .. }, Some(Value::Tensor(given))) => tensor == given,
            (Placement { spec: Some(spec), .. }, Some(Value::Tensor(given))) => {
                spec.dtype == given.dtype() && spec.shape[..] == *given.shape()
            }
            (placement, value) => placement.spec.is_none() && value.as_ref().and_then(TensorSpec::of).is_none(),
        })
    }

    /// Records the placement and the fact of a slot that is read, unless a step of this plan computed it.
    fn add_live_in(&mut self, slot: Slot, facts: &mut SlotMap<Fact>, state: RunState<'_>) {
        if self.placements.get(slot).is_some() {
            return;
        }
        let constants = &state.program.constants;
        let value = state.values[slot].as_ref();
        let constant = match constants.binary_search_by_key(&slot, |&(slot, _)| slot) {
            Ok(index) => Some(&constants[index].1),
            Err(_) => {
                self.live_in.push(slot);
                let tensor = value.and_then(|value| value.tensor().ok());
                tensor.filter(|tensor| {
                    state.slot_infos[slot].depends_only_on_shapes && tensor.len() <= Fact::MAX_SYMBOLIC
                })
            }
        };
        let spec = value.and_then(TensorSpec::of);
        let ty = value.filter(|_| spec.is_some()).map(|value| value.fact().ty).unwrap_or_default();
        facts.insert(slot, constant.map_or(ty.into(), |tensor| tensor.clone().into()));
        self.placements
            .insert(slot, constant.map_or(Placement { storage: Storage::Frame(slot), spec }, Placement::constant));
    }

    /// Infers each value's type and shape, precomputes the values that depend only on shapes, and makes views alias
    /// their inputs.
    fn infer_shapes(&mut self, state: RunState<'_>, threads: &dyn Threads) -> Result<(), Error> {
        let RunState { program, start, .. } = state;
        let mut facts = self.placements.with_same_slots();
        let mut budget = if start == 0 { MAX_PRECOMPUTED_BYTES } else { MAX_PRECOMPUTED_BYTES_LATER };
        for (index, step) in program.steps.iter().enumerate().skip(start) {
            for &slot in step.inputs.iter().flatten() {
                self.add_live_in(slot, &mut facts, state);
            }
            let mut without_spec =
                step.inputs.iter().flatten().filter(|&&slot| self.placements[slot].spec.is_none()).peekable();
            let is_unplanned = step.control.is_some() || without_spec.peek().is_some();
            let could_be_planned = !matches!(step.instance.kernel.body, Body::General(_) | Body::Nested);
            if is_unplanned && could_be_planned && without_spec.all(|&slot| slot >= program.steps[start].outputs[0]) {
                self.end = index;
                return Ok(());
            }
            for &slot in &step.outputs {
                self.placements.insert(slot, Placement { storage: Storage::Frame(slot), spec: None });
                facts.insert(slot, Fact::default());
            }
            let mut action =
                Action { step: index, planned: false, frees: SmallVec::new(), overwrites: None, fused: None };
            if is_unplanned {
                self.actions.push(action);
                continue;
            }
            let inputs: SmallVec<[_; 8]> = step.inputs.iter().map(|input| input.map(|slot| &facts[slot])).collect();
            let inferred = step.instance.infer(&inputs).map_err(|error| step.attach_node(error))?;
            let constants = precompute(&step.instance, &inputs, &inferred, threads, budget);
            drop(inputs);
            if let Some(constants) = constants {
                for (&slot, fact) in step.outputs.iter().zip(constants) {
                    let tensor = fact.constant().expect("precomputed results are constants");
                    budget = budget.saturating_sub(tensor.byte_size());
                    self.placements[slot] = Placement::constant(tensor);
                    facts[slot] = fact;
                }
                continue;
            }
            let spec = |fact: &Fact| {
                Ok(dense_size(fact)?.map(|(shape, bytes)| TensorSpec { dtype: fact.dtype(), shape, bytes }))
            };
            let specs: Result<Option<SmallVec<[_; 1]>>, _> = inferred.iter().map(spec).collect();
            let specs = specs.map_err(|error| step.attach_node(error))?;
            let body = &step.instance.kernel.body;
            if let (Some(specs), Body::Dense(_) | Body::View) = (specs, body) {
                for ((&slot, spec), fact) in step.outputs.iter().zip(specs).zip(inferred) {
                    self.placements[slot].spec = Some(spec);
                    facts[slot] = fact;
                }
                if let (Body::View, Some(&Some(source))) = (body, step.inputs.first()) {
                    self.placements[step.outputs[0]].storage = self.placements[source].storage.clone();
                    continue;
                }
                action.planned = true;
            }
            self.actions.push(action);
        }
        for &slot in &program.results {
            self.add_live_in(slot, &mut facts, state);
        }
        Ok(())
    }

    /// Moves every value that only planned steps touch into the arena, reusing the space of dead ones.
    fn lay_out(&mut self, program: &Program, slot_infos: &[SlotInfo]) {
        let root =
            |slot: Slot| if let Storage::Frame(root) = self.placements[slot].storage { Some(root) } else { None };
        let mut uses = self.placements.with_same_slots::<Liveness>();
        for (index, action) in self.actions.iter().enumerate() {
            let (inputs, outputs) = action.slots(program);
            for root in inputs.iter().flatten().filter_map(|&slot| root(slot)) {
                uses[root].last_action = Some(index);
                uses[root].in_arena &= action.planned;
            }
            for &slot in outputs {
                uses[slot].last_action = Some(index);
                uses[slot].in_arena = action.planned;
            }
        }
        let is_last = self.end == program.steps.len();
        let is_read_later = |slot: Slot| slot_infos[slot].read_until > self.end;
        for (slot, _) in self.placements.iter().filter(|&(slot, _)| is_read_later(slot)) {
            if let Some(root) = root(slot) {
                uses[root] = Liveness::default();
            }
            if !is_last && root(slot) != Some(slot) {
                self.live_out.push(slot);
            }
        }
        for (slot, usage) in uses.iter() {
            match usage.last_action {
                Some(index) => self.actions[index].frees.push(slot),
                None if !is_last && !is_read_later(slot) && root(slot) == Some(slot) => self.frees.push(slot),
                None => {}
            }
        }
        self.choose_overwrites(program, &mut uses);

        let mut layout = Layout::default();
        let bytes = |slot: Slot| self.placements[slot].spec.as_ref().map_or(0, |spec| spec.bytes);
        for action in &mut self.actions {
            for &slot in action.slots(program).1 {
                if uses[slot].in_arena {
                    uses[slot].offset =
                        action.overwrites.map_or_else(|| layout.take(bytes(slot)), |source| uses[source].offset);
                }
            }
            for &slot in &action.frees {
                if uses[slot].in_arena && action.overwrites != Some(slot) {
                    layout.release(uses[slot].offset, bytes(slot));
                }
            }
            action.frees.retain(|&mut slot| !uses[slot].in_arena);
        }
        self.arena_size = layout.size;
        for placement in self.placements.entries_mut() {
            if let Storage::Frame(root) = placement.storage
                && uses[root].in_arena
            {
                placement.storage = Storage::Arena(uses[root].offset);
            }
        }
    }

    /// Runs each kernel in place if it can and is the last reader of its first input. This keeps a loop that updates
    /// one row per iteration from copying all the other rows.
    fn choose_overwrites(&mut self, program: &Program, uses: &mut SlotMap<Liveness>) {
        let root =
            |slot: Slot| if let Storage::Frame(root) = self.placements[slot].storage { Some(root) } else { None };
        for (index, action) in self.actions.iter_mut().enumerate() {
            let step = &program.steps[action.step];
            let Some(in_place) = step.instance.kernel.in_place.filter(|_| action.planned && action.fused.is_none())
            else {
                continue;
            };
            let Some(source) = step.inputs[0].and_then(root) else { continue };
            let is_owned_by_caller = !program.is_subgraph && source < program.inputs.len();
            let is_read_twice = step.inputs[1..].iter().flatten().any(|&slot| root(slot) == Some(source));
            if is_owned_by_caller || is_read_twice || uses[source].last_action != Some(index) {
                continue;
            }
            let output = step.outputs[0];
            let shares_memory = match in_place {
                InPlace::Update => {
                    uses[output].in_arena &= uses[source].in_arena;
                    uses[output].in_arena == uses[source].in_arena
                }
                InPlace::Append { axis } => {
                    let shape = self.placements[output].spec.as_ref().map_or(&[][..], |spec| &spec.shape);
                    let is_prefix =
                        axis_index(axis, shape.len()).is_ok_and(|axis| shape[..axis].iter().all(|&size| size == 1));
                    is_prefix && !uses[source].in_arena && !uses[output].in_arena
                }
            };
            action.overwrites = shares_memory.then_some(source);
        }
    }
}

impl Placement {
    fn constant(tensor: &Tensor) -> Self {
        Self { storage: Storage::Constant(tensor.clone()), spec: TensorSpec::of(&tensor.clone().into()) }
    }
}
