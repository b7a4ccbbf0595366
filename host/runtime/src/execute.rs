//! Carries out a plan.

use std::time::Instant;

use smallvec::SmallVec;
use tensorcell_base::cancel::{self, interruptible};
use tensorcell_ir::Tensor;
use tensorcell_ops::{self as ops, Body, Inputs, Output, Threads, Value, View};

use crate::arena::split;
use crate::control::{Control, Rounds};
use crate::fused::{Failure, MOST_INPUTS, MOST_OUTPUTS};
use crate::plan::{Action, Form, Home, Place, Plan};
use crate::program::{Program, Slot, Step};
use crate::workspace::{Frame, Workspace};
use crate::{Error, EventKind, NodeEvent, Observer};

pub(crate) struct Run<'a> {
    pub program: &'a Program,
    pub plan: &'a Plan,
    pub frame: &'a mut Frame,
    pub workspace: &'a mut Workspace,
    pub threads: &'a dyn Threads,
    pub max_bytes: usize,
}

impl Run<'_> {
    /// Takes the steps of the plan, and leaves in the frame what later plans read.
    pub fn advance(&mut self, mut observer: Option<&mut Observer<'_>>) -> Result<(), Error> {
        let (needed, limit) = (self.plan.arena_size, self.max_bytes);
        if needed > limit {
            return Err(Error::MemoryLimit { needed, limit });
        }
        self.frame.reserve(needed)?;
        for action in &self.plan.actions {
            let (step, start) = (&self.program.steps[action.step], observer.is_some().then(Instant::now));
            match &step.control {
                Some(control) => self.nested(action, control, observer.as_deref_mut())?,
                None if action.planned => {
                    let failure = Failure::new();
                    let culprit = || &self.program.steps[failure.get().map_or(action.step, |(step, _)| *step)];
                    interruptible(|| self.planned(action, &failure))?.map_err(|error| culprit().blame(error))?
                }
                None => self.unplanned(step, observer.as_deref_mut())?,
            }
            action.frees.iter().for_each(|&slot| self.frame.values[slot] = None);
            let names = (&step.instance.operator.op, &step.label);
            let (op, node) = action.fused.as_ref().map_or(names, |fused| (&fused.op, &fused.label));
            if let Some((observer, start)) = observer.as_mut().zip(start).filter(|_| step.control.is_none()) {
                observer(NodeEvent { op, node, kind: EventKind::Finished(start.elapsed()) });
            }
            if cancel::requested() {
                return Err(Error::Stopped);
            }
        }
        for &slot in &self.plan.handed_on {
            self.frame.values[slot] = Some(self.value(slot)?);
        }
        self.plan.frees.iter().for_each(|&slot| self.frame.values[slot] = None);
        Ok(())
    }

    /// The program's results, after the steps of its last plan.
    pub fn results(&self) -> Result<Vec<Value>, Error> {
        self.program.results.iter().map(|&slot| Ok(self.value(slot)?)).collect()
    }

    fn planned(&mut self, action: &Action, failure: &Failure) -> ops::Result<()> {
        let (program, (reads, writes)) = (self.program, action.slots(self.program));
        let places = &self.plan.places;
        let form = |slot: Slot| -> &Form { places[slot].form.as_ref().expect("a planned step's forms are known") };

        let (mut fresh, mut written) = (SmallVec::<[_; MOST_OUTPUTS]>::new(), SmallVec::<[_; MOST_OUTPUTS]>::new());
        for (index, &slot) in writes.iter().enumerate() {
            match (&places[slot].home, form(slot).bytes) {
                (&Home::Arena(start), bytes) => written.push((index, start..start + bytes)),
                (_, bytes) if bytes > self.max_bytes => return Err(ops::Error::TooLarge(format!("{bytes} bytes"))),
                (_, bytes) => {
                    let buffer = match action.overwrites {
                        Some(source) => {
                            let input = held(&self.frame.values, source).tensor()?.bytes().clone();
                            self.frame.values[source] = None;
                            self.workspace.buffers.make_mut(input, bytes)?
                        }
                        None => self.workspace.buffers.take(bytes)?,
                    };
                    fresh.push((index, buffer));
                }
            }
        }
        written.sort_unstable_by_key(|(_, range)| range.start);

        let blank = |&slot| Output { dtype: form(slot).dtype, shape: &form(slot).shape, bytes: &mut [] };
        let mut outputs: SmallVec<[_; MOST_OUTPUTS]> = writes.iter().map(blank).collect();
        let arena = split(&mut self.frame.arena, written.into_iter(), |index, bytes| outputs[index].bytes = bytes);
        fresh.iter_mut().for_each(|(index, bytes)| outputs[*index].bytes = bytes);
        let overwritten = action.overwrites.and_then(|_| reads[0]);
        let view = |slot: Slot| {
            let Form { dtype, shape, bytes } = form(slot);
            let bytes: &[u8] = match &places[slot].home {
                _ if overwritten == Some(slot) => &[],
                Home::Constant(tensor) => tensor.bytes(),
                &Home::Arena(start) => arena.get(start..start + bytes),
                &Home::Frame(root) => held(&self.frame.values, root).tensor()?.bytes(),
            };
            Ok(View { dtype: *dtype, shape, bytes })
        };
        let inputs = reads.iter().map(|input| input.map(view).transpose());
        let inputs = inputs.collect::<ops::Result<SmallVec<[_; MOST_INPUTS]>>>()?;
        let step = &program.steps[action.step];
        match (&action.fused, &step.instance.kernel.body) {
            _ if outputs.iter().all(|output| output.bytes.is_empty()) => {}
            (Some(fused), _) => fused.run(program, Inputs(&inputs), &mut outputs, self.threads, failure)?,
            (None, Body::Dense(kernel)) => kernel(Inputs(&inputs), &mut outputs, self.threads)?,
            _ => unreachable!("only dense kernels are planned"),
        }
        drop((inputs, outputs, arena));

        for (index, bytes) in fresh {
            let slot = writes[index];
            let tensor = Tensor::from_bytes(form(slot).dtype, &form(slot).shape, self.workspace.buffers.lend(bytes))?;
            self.frame.values[slot] = Some(tensor.into());
        }
        Ok(())
    }

    fn unplanned(&mut self, step: &Step, mut observer: Option<&mut Observer<'_>>) -> Result<(), Error> {
        let operands = self.operands(step).map_err(|error| step.blame(error))?;
        let waiting = NodeEvent { op: &step.instance.operator.op, node: &step.label, kind: EventKind::Waiting };
        loop {
            match step.instance.apply_cancellably(&operands, self.threads, self.max_bytes)? {
                Err(ops::Error::Waiting) => {
                    observer.iter_mut().for_each(|observer| observer(waiting));
                    if cancel::requested() {
                        return Err(Error::Stopped);
                    }
                }
                results => return results.and_then(|it| self.keep(step, it)).map_err(|error| step.blame(error)),
            }
        }
    }

    fn nested(&mut self, action: &Action, control: &Control, observer: Option<&mut Observer<'_>>) -> Result<(), Error> {
        let step = &self.program.steps[action.step];
        let mut inputs = self.operands(step)?;
        let captures = inputs.drain(control.inputs..).flatten().collect();
        // A subgraph can update a tensor in place only if this frame has let go of it.
        for &slot in &action.frees {
            self.frame.values[slot].take_if(|value| matches!(value, Value::Tensor(_)));
        }
        let workspace = &mut *self.workspace;
        let rounds = Rounds { step, captures, workspace, threads: self.threads, max_bytes: self.max_bytes, observer };
        let results = rounds.run(&control.flow, &mut inputs)?;
        self.keep(step, results).map_err(|error| step.blame(error))
    }

    fn operands(&self, step: &Step) -> ops::Result<SmallVec<[Option<Value>; 6]>> {
        step.inputs.iter().map(|input| input.map(|slot| self.value(slot)).transpose()).collect()
    }

    /// Planned steps will read the results in place.
    fn keep(&mut self, step: &Step, results: Vec<Value>) -> ops::Result<()> {
        for (&slot, value) in step.outputs.iter().zip(results) {
            self.frame.values[slot] =
                Some(if let Value::Tensor(tensor) = &value { ops::aligned(tensor)?.into() } else { value });
        }
        Ok(())
    }

    fn value(&self, slot: Slot) -> ops::Result<Value> {
        let Place { home, form } = &self.plan.places[slot];
        let value = match home {
            Home::Constant(tensor) => &tensor.clone().into(),
            &Home::Frame(root) => held(&self.frame.values, root),
            Home::Arena(_) => unreachable!("a value that leaves the plan has a buffer of its own"),
        };
        match (form, value.tensor()) {
            (Some(form), Ok(tensor)) if tensor.shape() != &form.shape[..] => Ok(tensor.reshaped(&form.shape)?.into()),
            _ => Ok(value.clone()),
        }
    }
}

fn held(values: &[Option<Value>], slot: Slot) -> &Value {
    values[slot].as_ref().expect("a value is computed before it is read")
}
