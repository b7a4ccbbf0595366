//! Executes a plan.

use std::time::Instant;

use smallvec::SmallVec;
use tensorcell_base::cancel::{self, interruptible};
use tensorcell_ir::Tensor;
use tensorcell_ops::{self as ops, Body, Inputs, Output, Threads, Value, View};

use crate::arena::split;
use crate::control::{Control, ControlRun};
use crate::fused::{Failure, MAX_INPUTS, MAX_OUTPUTS};
use crate::plan::{Action, Placement, Plan, Storage, TensorSpec};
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
    /// Runs the plan's actions, and leaves in the frame the values that later plans read.
    pub fn advance(&mut self, mut observer: Option<&mut Observer<'_>>) -> Result<(), Error> {
        let needed = self.plan.arena_size;
        let limit = self.max_bytes;
        if needed > limit {
            return Err(Error::MemoryLimit { needed, limit });
        }
        self.frame.reserve(needed)?;
        for action in &self.plan.actions {
            let step = &self.program.steps[action.step];
            let start = observer.is_some().then(Instant::now);
            match &step.control {
                Some(control) => self.run_control(action, control, observer.as_deref_mut())?,
                None if action.planned => {
                    let failure = Failure::new();
                    let failed_step = || &self.program.steps[failure.get().map_or(action.step, |(step, _)| *step)];
                    interruptible(|| self.run_planned(action, &failure))?
                        .map_err(|error| failed_step().attach_node(error))?
                }
                None => self.run_unplanned(step, observer.as_deref_mut())?,
            }
            for &slot in &action.frees {
                self.frame.values[slot] = None;
            }
            let names = (&step.instance.operator.op, &step.label);
            let (op, node) = action.fused.as_ref().map_or(names, |fused| (&fused.op, &fused.label));
            if let Some((observer, start)) = observer.as_mut().zip(start).filter(|_| step.control.is_none()) {
                observer(NodeEvent { op, node, kind: EventKind::Finished(start.elapsed()) });
            }
            if cancel::requested() {
                return Err(Error::Stopped);
            }
        }
        for &slot in &self.plan.live_out {
            self.frame.values[slot] = Some(self.value(slot)?);
        }
        for &slot in &self.plan.frees {
            self.frame.values[slot] = None;
        }
        Ok(())
    }

    /// The program's results, after the steps of its last plan.
    pub fn results(&self) -> Result<Vec<Value>, Error> {
        self.program.results.iter().map(|&slot| Ok(self.value(slot)?)).collect()
    }

    fn run_planned(&mut self, action: &Action, failure: &Failure) -> ops::Result<()> {
        let program = self.program;
        let (reads, writes) = action.slots(self.program);
        let placements = &self.plan.placements;
        let spec =
            |slot: Slot| -> &TensorSpec { placements[slot].spec.as_ref().expect("a planned step's shapes are known") };

        let mut fresh = SmallVec::<[_; MAX_OUTPUTS]>::new();
        let mut written = SmallVec::<[_; MAX_OUTPUTS]>::new();
        for (index, &slot) in writes.iter().enumerate() {
            match (&placements[slot].storage, spec(slot).bytes) {
                (&Storage::Arena(start), bytes) => written.push((index, start..start + bytes)),
                (_, bytes) if bytes > self.max_bytes => return Err(ops::Error::TooLarge(format!("{bytes} bytes"))),
                (_, bytes) => {
                    let buffer = match action.overwrites {
                        Some(source) => {
                            let input = frame_value(&self.frame.values, source).tensor()?.bytes().clone();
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

        let empty_output = |&slot| Output { dtype: spec(slot).dtype, shape: &spec(slot).shape, bytes: &mut [] };
        let mut outputs: SmallVec<[_; MAX_OUTPUTS]> = writes.iter().map(empty_output).collect();
        let arena = split(&mut self.frame.arena, written.into_iter(), |index, bytes| outputs[index].bytes = bytes);
        for (index, bytes) in &mut fresh {
            outputs[*index].bytes = bytes;
        }
        let overwritten = action.overwrites.and_then(|_| reads[0]);
        let view = |slot: Slot| {
            let TensorSpec { dtype, shape, bytes } = spec(slot);
            let bytes: &[u8] = match &placements[slot].storage {
                _ if overwritten == Some(slot) => &[],
                Storage::Constant(tensor) => tensor.bytes(),
                &Storage::Arena(start) => arena.get(start..start + bytes),
                &Storage::Frame(root) => frame_value(&self.frame.values, root).tensor()?.bytes(),
            };
            Ok(View { dtype: *dtype, shape, bytes })
        };
        let inputs = reads.iter().map(|input| input.map(view).transpose());
        let inputs = inputs.collect::<ops::Result<SmallVec<[_; MAX_INPUTS]>>>()?;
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
            let tensor = Tensor::from_bytes(spec(slot).dtype, &spec(slot).shape, self.workspace.buffers.freeze(bytes))?;
            self.frame.values[slot] = Some(tensor.into());
        }
        Ok(())
    }

    fn run_unplanned(&mut self, step: &Step, mut observer: Option<&mut Observer<'_>>) -> Result<(), Error> {
        let operands = self.operands(step).map_err(|error| step.attach_node(error))?;
        let waiting = NodeEvent { op: &step.instance.operator.op, node: &step.label, kind: EventKind::Waiting };
        loop {
            match step.instance.apply_cancellably(&operands, self.threads, self.max_bytes)? {
                Err(ops::Error::Waiting) => {
                    if let Some(observer) = &mut observer {
                        observer(waiting);
                    }
                    if cancel::requested() {
                        return Err(Error::Stopped);
                    }
                }
                results => {
                    return results
                        .and_then(|it| self.store_results(step, it))
                        .map_err(|error| step.attach_node(error));
                }
            }
        }
    }

    fn run_control(
        &mut self,
        action: &Action,
        control: &Control,
        observer: Option<&mut Observer<'_>>,
    ) -> Result<(), Error> {
        let step = &self.program.steps[action.step];
        let mut inputs = self.operands(step)?;
        let captures = inputs.drain(control.inputs..).flatten().collect();
        // A subgraph can update a tensor in place only if this frame no longer references it.
        for &slot in &action.frees {
            self.frame.values[slot].take_if(|value| matches!(value, Value::Tensor(_)));
        }
        let workspace = &mut *self.workspace;
        let control_run =
            ControlRun { step, captures, workspace, threads: self.threads, max_bytes: self.max_bytes, observer };
        let results = control_run.run(&control.flow, &mut inputs)?;
        self.store_results(step, results).map_err(|error| step.attach_node(error))
    }

    fn operands(&self, step: &Step) -> ops::Result<SmallVec<[Option<Value>; 6]>> {
        step.inputs.iter().map(|input| input.map(|slot| self.value(slot)).transpose()).collect()
    }

    /// Stores a step's results in the frame, aligned so that planned steps can read them without a copy.
    fn store_results(&mut self, step: &Step, results: Vec<Value>) -> ops::Result<()> {
        for (&slot, value) in step.outputs.iter().zip(results) {
            self.frame.values[slot] =
                Some(if let Value::Tensor(tensor) = &value { ops::aligned(tensor)?.into() } else { value });
        }
        Ok(())
    }

    fn value(&self, slot: Slot) -> ops::Result<Value> {
        let Placement { storage, spec } = &self.plan.placements[slot];
        let value = match storage {
            Storage::Constant(tensor) => &tensor.clone().into(),
            &Storage::Frame(root) => frame_value(&self.frame.values, root),
            Storage::Arena(_) => unreachable!("a value that leaves the plan has a buffer of its own"),
        };
        match (spec, value.tensor()) {
            (Some(spec), Ok(tensor)) if tensor.shape() != &spec.shape[..] => Ok(tensor.reshaped(&spec.shape)?.into()),
            _ => Ok(value.clone()),
        }
    }
}

fn frame_value(values: &[Option<Value>], slot: Slot) -> &Value {
    values[slot].as_ref().expect("a value is computed before it is read")
}
