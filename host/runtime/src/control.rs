//! `If`, `Loop`, `Scan` and `SequenceMap`, whose subgraphs run as programs of their own.

use tensorcell_ir::{DType, Tensor, Type};
use tensorcell_ops::{self as ops, ScanLayout, Sequence, Threads, Value};

use crate::cached_program::CachedProgram;
use crate::program::Step;
use crate::stack::{Stack, axis_index, item};
use crate::workspace::Workspace;
use crate::{Error, EventKind, NodeEvent, Observer, Port};

/// A subgraph's program, whose inputs are its own followed by the node's captures. The error of an ill-typed subgraph
/// is reported only if it runs.
pub(crate) type Nested = Result<CachedProgram, Error>;

/// A tensor, and the axis along which it is read.
type Scanned<'a> = (&'a Tensor, usize);

pub(crate) enum Flow {
    If { yes: Nested, no: Nested },
    Loop(Nested),
    Scan(Nested, ScanLayout),
    Map(Nested),
}

impl Flow {
    /// Why one of its subgraphs cannot run.
    pub fn build_error(&self) -> Option<&Error> {
        match self {
            Self::If { yes, no } => yes.as_ref().err().or(no.as_ref().err()),
            Self::Loop(body) | Self::Scan(body, _) | Self::Map(body) => body.as_ref().err(),
        }
    }
}

pub(crate) struct Control {
    pub flow: Flow,
    /// How many of the step's inputs are the node's own. The rest are captures.
    pub inputs: usize,
}

/// One execution of a control-flow node.
pub(crate) struct ControlRun<'a, 'b> {
    pub step: &'a Step,
    pub captures: Vec<Value>,
    pub workspace: &'a mut Workspace,
    pub threads: &'a dyn Threads,
    pub max_bytes: usize,
    pub observer: Option<&'a mut Observer<'b>>,
}

impl ControlRun<'_, '_> {
    /// Takes the values out of `inputs`, so that a subgraph may be the only one to hold them.
    pub fn run(mut self, flow: &Flow, inputs: &mut [Option<Value>]) -> Result<Vec<Value>, Error> {
        let take = |inputs: &mut [Option<Value>], from: usize| {
            Vec::from_iter(inputs.iter_mut().skip(from).filter_map(Option::take))
        };
        let mut optional = |index: usize| inputs.get_mut(index).and_then(Option::take);
        match flow {
            Flow::If { yes, no } => {
                let condition = optional(0).expect("the type rule has seen the condition");
                let branch = if self.scalar(&condition)? != 0 { yes } else { no };
                let captures = std::mem::take(&mut self.captures);
                self.run_subgraph(branch, captures)
            }
            Flow::Loop(body) => {
                let count = optional(0).map_or(Ok(i64::MAX), |count| self.scalar(&count))?;
                let always = || Tensor::from_bytes(DType::Bool, &[], (&[1u8][..]).into()).map_err(ops::Error::from);
                let condition = optional(1).unwrap_or(always()?.into());
                self.run_loop(body, count, condition, take(inputs, 2))
            }
            Flow::Scan(body, layout) if layout.batched => {
                let lengths = optional(0);
                self.scan_batch(body, layout, lengths.as_ref(), &take(inputs, 1))
            }
            Flow::Scan(body, layout) => self.scan(body, layout, take(inputs, 0), None),
            Flow::Map(body) => self.map(body, &take(inputs, 0)),
        }
    }

    /// Runs a subgraph once. It checks for cancellation itself, because the body of a loop may have no nodes.
    fn run_subgraph(&mut self, nested: &Nested, inputs: Vec<Value>) -> Result<Vec<Value>, Error> {
        let cached_program = nested.as_ref().map_err(Error::clone)?;
        let bind = |slots: &mut [Option<Value>]| {
            let values = inputs.into_iter().chain(self.captures.iter().cloned());
            for (slot, value) in slots.iter_mut().zip(values) {
                *slot = Some(value);
            }
            Ok(())
        };
        let threads = self.threads;
        let max_bytes = self.max_bytes;
        let observer = self.observer.as_deref_mut();
        let results = cached_program.run(self.workspace, bind, threads, max_bytes, observer)?;
        if let Some(observer) = &mut self.observer {
            let op = &self.step.instance.operator.op;
            observer(NodeEvent { op, node: &self.step.label, kind: EventKind::RanSubgraph });
        }
        if tensorcell_base::cancel::requested() { Err(Error::Stopped) } else { Ok(results) }
    }

    /// As in onnxruntime, the body's condition ends the loop even if the node was given none.
    fn run_loop(
        &mut self,
        body: &Nested,
        count: i64,
        condition: Value,
        carried: Vec<Value>,
    ) -> Result<Vec<Value>, Error> {
        let mut stacks = self.stacks(carried.len());
        // As in onnxruntime, the counter and the first condition are vectors of one element if the body declares an
        // axis.
        let shape = |index: usize| {
            let declared =
                body.as_ref().ok().and_then(|cached_program| cached_program.program.inputs[index].ty.tensor());
            let has_axis = declared.and_then(|ty| ty.dims.as_ref()).is_some_and(|dims| !dims.is_empty());
            &[1][..usize::from(has_axis)]
        };
        let counter_shape = shape(0);
        let condition =
            condition.tensor().ok().and_then(|it| it.reshaped(shape(1)).ok()).map_or(condition, Value::from);
        let mut state = Vec::from_iter([condition].into_iter().chain(carried));
        for iteration in 0..count {
            if self.scalar(&state[0])? == 0 {
                break;
            }
            let counter =
                if counter_shape.is_empty() { Tensor::scalar(iteration) } else { Tensor::vector(vec![iteration]) };
            state.insert(0, counter.into());
            state = self.run_subgraph(body, state)?;
            self.push_scan_outputs(&mut state, &mut stacks)?;
        }
        state.remove(0);
        self.finish(state, stacks, std::iter::repeat((0, false)), body)
    }

    /// `SequenceMap`: each iteration gets one tensor from every sequence input, and the other inputs unchanged.
    fn map(&mut self, body: &Nested, inputs: &[Value]) -> Result<Vec<Value>, Error> {
        let length = self.with_node(inputs[0].sequence())?.len();
        let lengths = Vec::from_iter(inputs.iter().filter_map(|input| Some(input.sequence().ok()?.len())));
        if lengths.iter().any(|&other| other != length) {
            return self.with_node(Err(ops::Error::Invalid(format!("its sequences have lengths {lengths:?}"))));
        }
        let ports = &body.as_ref().map_err(Error::clone)?.program.outputs;
        let empty = |port: &Port| Sequence::new(port.ty.tensor().map_or(DType::Undefined, |ty| ty.dtype), []);
        let mut results = ports.iter().map(empty).collect::<ops::Result<Vec<_>>>()?;
        for index in 0..length {
            let item_of = |input: &Value| match input {
                Value::Sequence(sequence) => sequence.get(index).expect("the lengths are equal").clone().into(),
                full => full.clone(),
            };
            for (item, result) in
                self.run_subgraph(body, inputs.iter().map(item_of).collect())?.iter().zip(&mut results)
            {
                self.with_node(item.tensor().and_then(|item| result.push(item.clone())))?;
                self.with_node(Value::from(result.clone()).check_size(self.max_bytes))?;
            }
        }
        Ok(results.into_iter().map(Value::from).collect())
    }

    /// With `iterations`, only that many items are scanned, and the scan outputs are padded with zeros.
    fn scan(
        &mut self,
        body: &Nested,
        layout: &ScanLayout,
        mut state: Vec<Value>,
        iterations: Option<i64>,
    ) -> Result<Vec<Value>, Error> {
        let scanned = state.split_off(layout.carried);
        let (scanned, full) = self.scan_axes(&scanned, layout.inputs.iter().map(|&(axis, _)| axis))?;
        let length = match iterations {
            None => full,
            Some(iterations) if (1..=full as i64).contains(&iterations) => iterations as usize,
            Some(iterations) => {
                return self
                    .with_node(Err(ops::Error::Invalid(format!("length {iterations} is not from 1 to {full}"))));
            }
        };
        let mut stacks = self.stacks(layout.carried);
        for iteration in 0..length {
            for (&(tensor, axis), &(_, backwards)) in scanned.iter().zip(&layout.inputs) {
                state.push(
                    self.with_node(item(tensor, axis, if backwards { length - 1 - iteration } else { iteration }))?
                        .into(),
                );
            }
            state = self.run_subgraph(body, state)?;
            self.push_scan_outputs(&mut state, &mut stacks)?;
        }
        self.with_node(stacks.iter_mut().try_for_each(|stack| stack.pad(full, self.max_bytes)))?;
        self.finish(state, stacks, layout.outputs.iter().copied(), body)
    }

    fn scan_batch(
        &mut self,
        body: &Nested,
        layout: &ScanLayout,
        lengths: Option<&Value>,
        inputs: &[Value],
    ) -> Result<Vec<Value>, Error> {
        let (inputs, size) = self.scan_axes(inputs, std::iter::repeat(0))?;
        let read = |lengths: &Value| {
            let wrong = || ops::Error::Invalid(format!("its sequence_lens must be i64[{size}], but is {lengths}"));
            lengths.tensor()?.to_i64s().filter(|lengths| lengths.len() == size).ok_or_else(wrong)
        };
        let lengths = self.with_node(lengths.map(read).transpose())?;
        let mut stacks = self.stacks(0);
        for index in 0..size {
            let items = inputs.iter().map(|&(tensor, axis)| Ok(item(tensor, axis, index)?.into())).collect();
            let mut results =
                self.scan(body, layout, self.with_node(items)?, lengths.as_ref().map(|lengths| lengths[index]))?;
            self.push_scan_outputs(&mut results, &mut stacks)?;
        }
        self.finish(Vec::new(), stacks, std::iter::repeat((0, false)), body)
    }

    /// Pairs each tensor with its scan axis, and returns the length that they must share along those axes.
    fn scan_axes<'v>(
        &self,
        values: &'v [Value],
        axes: impl Iterator<Item = i64>,
    ) -> Result<(Vec<Scanned<'v>>, usize), Error> {
        let pair =
            |(value, axis): (&'v Value, i64)| Ok((value.tensor()?, axis_index(axis, value.tensor()?.shape().len())?));
        let pairs: Vec<_> = self.with_node(values.iter().zip(axes).map(pair).collect())?;
        let lengths = Vec::from_iter(pairs.iter().map(|&(tensor, axis)| tensor.shape()[axis]));
        if lengths.iter().any(|&length| length != lengths[0]) {
            return self.with_node(Err(ops::Error::Invalid(format!("its scanned inputs have lengths {lengths:?}"))));
        }
        Ok((pairs, lengths[0]))
    }

    fn stacks(&self, carried: usize) -> Vec<Stack> {
        (carried..self.step.outputs.len()).map(|_| Stack::default()).collect()
    }

    /// Moves an iteration's scan outputs, which are its last results, onto the stacks.
    fn push_scan_outputs(&self, results: &mut Vec<Value>, stacks: &mut [Stack]) -> Result<(), Error> {
        let mut items = results.drain(results.len() - stacks.len()..).zip(stacks);
        self.with_node(items.try_for_each(|(item, stack)| stack.push(item.tensor()?, self.max_bytes)))
    }

    fn finish(
        &self,
        mut results: Vec<Value>,
        stacks: Vec<Stack>,
        directions: impl Iterator<Item = (i64, bool)>,
        body: &Nested,
    ) -> Result<Vec<Value>, Error> {
        let ports = body.as_ref().map_or(&[][..], |cached_program| &cached_program.program.outputs);
        let first = ports.len().saturating_sub(stacks.len());
        for (index, (stack, direction)) in (first..).zip(stacks.into_iter().zip(directions)) {
            let expected = ports.get(index).map_or(&Type::Unknown, |port| &port.ty);
            results.push(self.with_node(stack.finish(direction, expected))?.into());
        }
        Ok(results)
    }

    /// Reads a condition or a trip count, which must have one element.
    fn scalar(&self, value: &Value) -> Result<i64, Error> {
        let tensor = self.with_node(value.tensor())?;
        let element = (tensor.len() == 1).then(|| tensor.to_i64s()?.pop()).flatten();
        let wrong = || ops::Error::Invalid(format!("it needs one condition or count, but has {}", tensor.ty()));
        self.with_node(element.ok_or_else(wrong))
    }

    fn with_node<T>(&self, result: ops::Result<T>) -> Result<T, Error> {
        result.map_err(|error| self.step.attach_node(error))
    }
}
