//! What to do for one set of input shapes: which steps still run, and where each value lives.
//!
//! A plan ends before the first step that needs a shape which only the run can tell. What later steps read is then
//! left in the frame, and is to their plan what the inputs are to the first.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Fact, Shape, Tensor};
use tensorcell_ops::{Body, InPlace, Threads, Value, dense_size};

use crate::Error;
use crate::arena::Layout;
use crate::fused::{Loop, fuse};
use crate::program::{Program, Slot, precompute};
use crate::slots::{Role, Slots};
use crate::stack::axis_index;

/// How many bytes of results that depend on shapes alone, such as masks, one plan keeps.
const PRECOMPUTED: usize = 8 << 20;
/// The same for a plan that follows another, since there may be many.
const PRECOMPUTED_LATER: usize = 64 << 10;

/// Element type, shape and size in bytes.
#[derive(Clone, PartialEq)]
pub(crate) struct Form {
    pub dtype: DType,
    pub shape: Shape,
    pub bytes: usize,
}

impl Form {
    /// `None` for strings and for values that are not tensors.
    pub fn of(value: &Value) -> Option<Self> {
        let tensor = value.tensor().ok().filter(|tensor| tensor.dtype() != DType::String)?;
        Some(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes: tensor.bytes().len() })
    }
}

#[derive(Clone)]
pub(crate) enum Home {
    /// The same in every run.
    Constant(Tensor),
    /// In the arena, from this offset.
    Arena(usize),
    /// A value of its own, held in this slot of the frame.
    Frame(Slot),
}

#[derive(Clone)]
pub(crate) struct Place {
    pub home: Home,
    /// `None` when it is known only during the run.
    pub form: Option<Form>,
}

pub(crate) struct Action {
    pub step: usize,
    /// Whether the forms of all inputs and outputs are known. If not, the step infers and allocates as it runs.
    pub planned: bool,
    /// Slots of the frame that nothing reads afterwards.
    pub frees: SmallVec<[Slot; 2]>,
    /// The slot of its first input's data, if nothing reads that afterwards and the output takes over its memory.
    pub overwrites: Option<Slot>,
    /// The loop that does this step's work, and that of earlier ones which have no action.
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
    pub places: Slots<Place>,
    pub actions: Vec<Action>,
    pub arena_size: usize,
    /// The first step that it leaves to another plan.
    pub end: usize,
    /// The slots that it reads from the frame without having filled them.
    given: Vec<Slot>,
    /// Views and constants that later plans read, which are put in their own slots at the end.
    pub handed_on: Vec<Slot>,
    /// Slots of the frame that are emptied after that.
    pub frees: Vec<Slot>,
}

/// A run that has got as far as step `start`.
#[derive(Clone, Copy)]
pub(crate) struct Progress<'a> {
    pub program: &'a Program,
    pub roles: &'a [Role],
    pub values: &'a [Option<Value>],
    pub start: usize,
}

/// What laying out needs to know of a slot that holds its own data.
#[derive(Default)]
struct Use {
    last_action: Option<usize>,
    in_arena: bool,
    offset: usize,
}

impl Plan {
    pub fn new(progress: Progress<'_>, threads: &dyn Threads) -> Result<Self, Error> {
        let Progress { program, start, .. } = progress;
        let mut plan = Self {
            places: Slots::starting_at(if start == 0 { 0 } else { program.steps[start].outputs[0] }),
            actions: Vec::new(),
            arena_size: 0,
            end: program.steps.len(),
            given: Vec::new(),
            handed_on: Vec::new(),
            frees: Vec::new(),
        };
        plan.settle_shapes(progress, threads)?;
        fuse(program, &plan.places, |slot| progress.roles[slot].read_until > plan.end, &mut plan.actions);
        plan.lay_out(program, progress.roles);
        Ok(plan)
    }

    /// Whether the values in a frame are like those that the plan was made for.
    pub fn suits(&self, values: &[Option<Value>]) -> bool {
        self.given.iter().all(|&slot| match (&self.places[slot], &values[slot]) {
            (Place { home: Home::Constant(tensor), .. }, Some(Value::Tensor(given))) => tensor == given,
            (Place { form: Some(form), .. }, Some(Value::Tensor(given))) => {
                form.dtype == given.dtype() && form.shape[..] == *given.shape()
            }
            (place, value) => place.form.is_none() && value.as_ref().and_then(Form::of).is_none(),
        })
    }

    /// Gives a place and a fact to a slot that is read, if no step of this plan has.
    fn admit(&mut self, slot: Slot, facts: &mut Slots<Fact>, progress: Progress<'_>) {
        if self.places.get(slot).is_some() {
            return;
        }
        let (constants, value) = (&progress.program.constants, progress.values[slot].as_ref());
        let constant = match constants.binary_search_by_key(&slot, |&(slot, _)| slot) {
            Ok(index) => Some(&constants[index].1),
            Err(_) => {
                self.given.push(slot);
                let tensor = value.and_then(|value| value.tensor().ok());
                tensor.filter(|tensor| progress.roles[slot].follows_shapes && tensor.len() <= Fact::MAX_SYMBOLIC)
            }
        };
        let form = value.and_then(Form::of);
        let ty = value.filter(|_| form.is_some()).map(|value| value.fact().ty).unwrap_or_default();
        facts.insert(slot, constant.map_or(ty.into(), |tensor| tensor.clone().into()));
        self.places.insert(slot, constant.map_or(Place { home: Home::Frame(slot), form }, Place::constant));
    }

    /// Finds each value's form, computes those that depend on shapes alone, and makes views share a slot.
    fn settle_shapes(&mut self, progress: Progress<'_>, threads: &dyn Threads) -> Result<(), Error> {
        let Progress { program, start, .. } = progress;
        let mut facts = self.places.blank();
        let mut budget = if start == 0 { PRECOMPUTED } else { PRECOMPUTED_LATER };
        for (index, step) in program.steps.iter().enumerate().skip(start) {
            step.inputs.iter().flatten().for_each(|&slot| self.admit(slot, &mut facts, progress));
            let mut formless =
                step.inputs.iter().flatten().filter(|&&slot| self.places[slot].form.is_none()).peekable();
            let is_unplanned = step.control.is_some() || formless.peek().is_some();
            let could_be_planned = !matches!(step.instance.kernel.body, Body::General(_) | Body::Nested);
            if is_unplanned && could_be_planned && formless.all(|&slot| slot >= program.steps[start].outputs[0]) {
                self.end = index;
                return Ok(());
            }
            for &slot in &step.outputs {
                self.places.insert(slot, Place { home: Home::Frame(slot), form: None });
                facts.insert(slot, Fact::default());
            }
            let mut action =
                Action { step: index, planned: false, frees: SmallVec::new(), overwrites: None, fused: None };
            if is_unplanned {
                self.actions.push(action);
                continue;
            }
            let inputs: SmallVec<[_; 8]> = step.inputs.iter().map(|input| input.map(|slot| &facts[slot])).collect();
            let inferred = step.instance.infer(&inputs).map_err(|error| step.blame(error))?;
            let constants = precompute(&step.instance, &inputs, &inferred, threads, budget);
            drop(inputs);
            if let Some(constants) = constants {
                for (&slot, fact) in step.outputs.iter().zip(constants) {
                    let tensor = fact.constant().expect("precomputed results are constants");
                    budget = budget.saturating_sub(tensor.byte_size());
                    (self.places[slot], facts[slot]) = (Place::constant(tensor), fact);
                }
                continue;
            }
            let form =
                |fact: &Fact| Ok(dense_size(fact)?.map(|(shape, bytes)| Form { dtype: fact.dtype(), shape, bytes }));
            let forms: Result<Option<SmallVec<[_; 1]>>, _> = inferred.iter().map(form).collect();
            let (forms, body) = (forms.map_err(|error| step.blame(error))?, &step.instance.kernel.body);
            if let (Some(forms), Body::Dense(_) | Body::View) = (forms, body) {
                for ((&slot, form), fact) in step.outputs.iter().zip(forms).zip(inferred) {
                    (self.places[slot].form, facts[slot]) = (Some(form), fact);
                }
                if let (Body::View, Some(&Some(source))) = (body, step.inputs.first()) {
                    self.places[step.outputs[0]].home = self.places[source].home.clone();
                    continue;
                }
                action.planned = true;
            }
            self.actions.push(action);
        }
        program.results.iter().for_each(|&slot| self.admit(slot, &mut facts, progress));
        Ok(())
    }

    /// Moves every value that only planned steps touch into the arena, reusing the space of dead ones.
    fn lay_out(&mut self, program: &Program, roles: &[Role]) {
        let root = |slot: Slot| if let Home::Frame(root) = self.places[slot].home { Some(root) } else { None };
        let mut uses = self.places.blank::<Use>();
        for (index, action) in self.actions.iter().enumerate() {
            let (inputs, outputs) = action.slots(program);
            for root in inputs.iter().flatten().filter_map(|&slot| root(slot)) {
                uses[root].last_action = Some(index);
                uses[root].in_arena &= action.planned;
            }
            for &slot in outputs {
                (uses[slot].last_action, uses[slot].in_arena) = (Some(index), action.planned);
            }
        }
        let (is_last, is_read_later) =
            (self.end == program.steps.len(), |slot: Slot| roles[slot].read_until > self.end);
        for (slot, _) in self.places.iter().filter(|&(slot, _)| is_read_later(slot)) {
            if let Some(root) = root(slot) {
                uses[root] = Use::default();
            }
            if !is_last && root(slot) != Some(slot) {
                self.handed_on.push(slot);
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
        let bytes = |slot: Slot| self.places[slot].form.as_ref().map_or(0, |form| form.bytes);
        for action in &mut self.actions {
            for &slot in action.slots(program).1 {
                if uses[slot].in_arena {
                    uses[slot].offset =
                        action.overwrites.map_or_else(|| layout.take(bytes(slot)), |source| uses[source].offset);
                }
            }
            action.frees.retain(|&mut slot| {
                if uses[slot].in_arena && action.overwrites != Some(slot) {
                    layout.release(uses[slot].offset, bytes(slot));
                }
                !uses[slot].in_arena
            });
        }
        self.arena_size = layout.size;
        for place in self.places.entries_mut() {
            if let Home::Frame(root) = place.home
                && uses[root].in_arena
            {
                place.home = Home::Arena(uses[root].offset);
            }
        }
    }

    /// Lets each kernel that can work in place do so, if it is the last to read its first input. That keeps a loop
    /// which changes one row in each round from copying all the others.
    fn choose_overwrites(&mut self, program: &Program, uses: &mut Slots<Use>) {
        let root = |slot: Slot| if let Home::Frame(root) = self.places[slot].home { Some(root) } else { None };
        for (index, action) in self.actions.iter_mut().enumerate() {
            let step = &program.steps[action.step];
            let Some(in_place) = step.instance.kernel.in_place.filter(|_| action.planned && action.fused.is_none())
            else {
                continue;
            };
            let Some(source) = step.inputs[0].and_then(root) else { continue };
            let is_callers = !program.is_subgraph && source < program.inputs.len();
            let is_read_twice = step.inputs[1..].iter().flatten().any(|&slot| root(slot) == Some(source));
            if is_callers || is_read_twice || uses[source].last_action != Some(index) {
                continue;
            }
            let output = step.outputs[0];
            let shares_memory = match in_place {
                InPlace::Update => {
                    uses[output].in_arena &= uses[source].in_arena;
                    uses[output].in_arena == uses[source].in_arena
                }
                InPlace::Append { axis } => {
                    let shape = self.places[output].form.as_ref().map_or(&[][..], |form| &form.shape);
                    let is_prefix =
                        axis_index(axis, shape.len()).is_ok_and(|axis| shape[..axis].iter().all(|&size| size == 1));
                    is_prefix && !uses[source].in_arena && !uses[output].in_arena
                }
            };
            action.overwrites = shares_memory.then_some(source);
        }
    }
}

impl Place {
    fn constant(tensor: &Tensor) -> Self {
        Self { home: Home::Constant(tensor.clone()), form: Form::of(&tensor.clone().into()) }
    }
}
