//! What to do for one set of input shapes: which steps still run, and where each value lives.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Fact, Shape, Tensor};
use tensorcell_ops::{Body, Threads, Value, dense_size};

use crate::Error;
use crate::arena::Layout;
use crate::fused::{Loop, fuse};
use crate::program::{Program, Slot, precompute};

/// How many bytes of results that depend on shapes alone, such as masks, one plan keeps.
const PRECOMPUTED: usize = 8 << 20;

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
    /// By slot, the inputs first.
    pub places: Vec<Place>,
    pub actions: Vec<Action>,
    pub arena_size: usize,
}

impl Plan {
    pub fn new(program: &Program, inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Self, Error> {
        let places = (0..program.slots).map(|slot| Place { home: Home::Frame(slot), form: None });
        let mut plan = Self { places: places.collect(), actions: Vec::new(), arena_size: 0 };
        plan.settle_shapes(program, inputs, threads)?;
        fuse(program, &plan.places, &mut plan.actions);
        plan.lay_out(program);
        Ok(plan)
    }

    /// Whether these inputs have the forms that the plan was made for.
    pub fn suits(&self, inputs: &[Option<Value>]) -> bool {
        inputs.iter().zip(&self.places).all(|(input, place)| input.as_ref().and_then(Form::of) == place.form)
    }

    /// Finds each value's form, computes those that depend on shapes alone, and makes views share a slot.
    fn settle_shapes(
        &mut self,
        program: &Program,
        inputs: &[Option<Value>],
        threads: &dyn Threads,
    ) -> Result<(), Error> {
        let mut facts = vec![Fact::default(); program.slots];
        for (slot, input) in inputs.iter().enumerate().filter_map(|(slot, input)| Some((slot, input.as_ref()?))) {
            self.places[slot].form = Form::of(input);
            facts[slot] = input.fact().ty.into();
        }
        for (slot, tensor) in &program.constants {
            self.places[*slot] = Place::constant(tensor);
            facts[*slot] = tensor.clone().into();
        }
        let mut budget = PRECOMPUTED;
        for (index, step) in program.steps.iter().enumerate() {
            let mut action = Action { step: index, planned: false, frees: SmallVec::new(), fused: None };
            if step.control.is_some() || step.inputs.iter().flatten().any(|&slot| self.places[slot].form.is_none()) {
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
        Ok(())
    }

    /// Moves every value that only planned steps touch into the arena, reusing the space of dead ones.
    fn lay_out(&mut self, program: &Program) {
        let root = |slot: Slot| if let Home::Frame(root) = self.places[slot].home { Some(root) } else { None };
        let (mut last_use, mut in_arena) = (vec![None; program.slots], vec![false; program.slots]);
        for (index, action) in self.actions.iter().enumerate() {
            let (inputs, outputs) = action.slots(program);
            for root in inputs.iter().flatten().filter_map(|&slot| root(slot)) {
                last_use[root] = Some(index);
                in_arena[root] &= action.planned;
            }
            for &slot in outputs {
                (last_use[slot], in_arena[slot]) = (Some(index), action.planned);
            }
        }
        for root in program.results.iter().filter_map(|&slot| root(slot)) {
            (last_use[root], in_arena[root]) = (None, false);
        }
        for (slot, index) in last_use.into_iter().enumerate().filter_map(|(slot, index)| Some((slot, index?))) {
            self.actions[index].frees.push(slot);
        }

        let (mut layout, mut offsets) = (Layout::default(), vec![0; program.slots]);
        let bytes = |slot: Slot| self.places[slot].form.as_ref().map_or(0, |form| form.bytes);
        for action in &mut self.actions {
            for &slot in action.slots(program).1.iter().filter(|&&slot| in_arena[slot]) {
                offsets[slot] = layout.take(bytes(slot));
            }
            action.frees.retain(|&mut slot| {
                if in_arena[slot] {
                    layout.release(offsets[slot], bytes(slot));
                }
                !in_arena[slot]
            });
        }
        self.arena_size = layout.size;
        for place in &mut self.places {
            if let Home::Frame(root) = place.home
                && in_arena[root]
            {
                place.home = Home::Arena(offsets[root]);
            }
        }
    }
}

impl Place {
    fn constant(tensor: &Tensor) -> Self {
        Self { home: Home::Constant(tensor.clone()), form: Form::of(&tensor.clone().into()) }
    }
}
