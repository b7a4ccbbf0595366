//! `If`, `Loop`, `Scan` and `SequenceMap`, whose subgraphs run as programs of their own.

use tensorcell_ir::{DType, Tensor, Type};
use tensorcell_ops::{self as ops, ScanLayout, Sequence, Threads, Value};

use crate::program::Step;
use crate::routine::Routine;
use crate::stack::{Stack, axis_index, item};
use crate::workspace::Workspace;
use crate::{Error, EventKind, NodeEvent, Observer, Port};

/// A subgraph's program, whose inputs are its own and then the node's captures. One that is ill-typed fails only
/// when it is reached.
pub(crate) type Nested = Result<Routine, Error>;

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
    pub fn fault(&self) -> Option<&Error> {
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

/// One run of such a node.
pub(crate) struct Rounds<'a, 'b> {
    pub step: &'a Step,
    pub captures: Vec<Value>,
    pub workspace: &'a mut Workspace,
    pub threads: &'a dyn Threads,
    pub max_bytes: usize,
    pub observer: Option<&'a mut Observer<'b>>,
}

impl Rounds<'_, '_> {
    /// Takes the values out of `inputs`, so that a subgraph may be the only one to hold them.
    pub fn run(mut self, flow: &Flow, inputs: &mut [Option<Value>]) -> Result<Vec<Value>, Error> {
        let take = |inputs: &mut [Option<Value>], from: usize| {
            Vec::from_iter(inputs.iter_mut().skip(from).filter_map(Option::take))
        };
        let mut optional = |index: usize| inputs.get_mut(index).and_then(Option::take);
        match flow {
            Flow::If { yes, no } => {
                let condition = optional(0).expect("the type rule has seen the condition");
                let branch = if self.single(&condition)? != 0 { yes } else { no };
                let captures = std::mem::take(&mut self.captures);
                self.round(branch, captures)
            }
            Flow::Loop(body) => {
                let count = optional(0).map_or(Ok(i64::MAX), |count| self.single(&count))?;
                let always = || Tensor::from_bytes(DType::Bool, &[], (&[1u8][..]).into()).map_err(ops::Error::from);
                let condition = optional(1).unwrap_or(always()?.into());
                self.repeat(body, count, condition, take(inputs, 2))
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
    fn round(&mut self, nested: &Nested, inputs: Vec<Value>) -> Result<Vec<Value>, Error> {
        let routine = nested.as_ref().map_err(Error::clone)?;
        let bind = |slots: &mut [Option<Value>]| {
            let values = inputs.into_iter().chain(self.captures.iter().cloned());
            slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = Some(value));
            Ok(())
        };
        let (threads, max_bytes, observer) = (self.threads, self.max_bytes, self.observer.as_deref_mut());
        let results = routine.run(self.workspace, bind, threads, max_bytes, observer)?;
        if let Some(observer) = &mut self.observer {
            let op = &self.step.instance.operator.op;
            observer(NodeEvent { op, node: &self.step.label, kind: EventKind::RanSubgraph });
        }
        if tensorcell_base::cancel::requested() { Err(Error::Stopped) } else { Ok(results) }
    }

    /// As in onnxruntime, the body's condition ends the loop even if the node was given none.
    fn repeat(
        &mut self,
        body: &Nested,
        count: i64,
        condition: Value,
        carried: Vec<Value>,
    ) -> Result<Vec<Value>, Error> {
        let mut stacks = self.stacks(carried.len());
        // As in onnxruntime, the counter and the first condition are vectors of one element if the body declares an axis.
        let shape = |index: usize| {
            let declared = body.as_ref().ok().and_then(|routine| routine.program.inputs[index].ty.tensor());
            let has_axis = declared.and_then(|ty| ty.dims.as_ref()).is_some_and(|dims| !dims.is_empty());
            &[1][..usize::from(has_axis)]
        };
        let counter_shape = shape(0);
        let condition =
            condition.tensor().ok().and_then(|it| it.reshaped(shape(1)).ok()).map_or(condition, Value::from);
        let mut state = Vec::from_iter([condition].into_iter().chain(carried));
        for round in 0..count {
            if self.single(&state[0])? == 0 {
                break;
            }
            let counter = if counter_shape.is_empty() { Tensor::scalar(round) } else { Tensor::vector(vec![round]) };
            state.insert(0, counter.into());
            state = self.round(body, state)?;
            self.gather(&mut state, &mut stacks)?;
        }
        state.remove(0);
        self.finish(state, stacks, std::iter::repeat((0, false)), body)
    }

    /// Each round sees one tensor of every sequence, and the other inputs whole.
    fn map(&mut self, body: &Nested, inputs: &[Value]) -> Result<Vec<Value>, Error> {
        let length = self.blamed(inputs[0].sequence())?.len();
        let lengths = Vec::from_iter(inputs.iter().filter_map(|input| Some(input.sequence().ok()?.len())));
        if lengths.iter().any(|&other| other != length) {
            return self.blamed(Err(ops::Error::Invalid(format!("its sequences have lengths {lengths:?}"))));
        }
        let ports = &body.as_ref().map_err(Error::clone)?.program.outputs;
        let empty = |port: &Port| Sequence::new(port.ty.tensor().map_or(DType::Undefined, |ty| ty.dtype), []);
        let mut results = ports.iter().map(empty).collect::<ops::Result<Vec<_>>>()?;
        for index in 0..length {
            let seen = |input: &Value| match input {
                Value::Sequence(sequence) => sequence.get(index).expect("the lengths are equal").clone().into(),
                whole => whole.clone(),
            };
            for (item, result) in self.round(body, inputs.iter().map(seen).collect())?.iter().zip(&mut results) {
                self.blamed(item.tensor().and_then(|item| result.push(item.clone())))?;
                self.blamed(Value::from(result.clone()).check_size(self.max_bytes))?;
            }
        }
        Ok(results.into_iter().map(Value::from).collect())
    }

    /// With `rounds`, only so many items are read, and zeros stand for the results of the rest.
    fn scan(
        &mut self,
        body: &Nested,
        layout: &ScanLayout,
        mut state: Vec<Value>,
        rounds: Option<i64>,
    ) -> Result<Vec<Value>, Error> {
        let scanned = state.split_off(layout.carried);
        let (scanned, whole) = self.along(&scanned, layout.inputs.iter().map(|&(axis, _)| axis))?;
        let length = match rounds {
            None => whole,
            Some(rounds) if (1..=whole as i64).contains(&rounds) => rounds as usize,
            Some(rounds) => {
                return self.blamed(Err(ops::Error::Invalid(format!("length {rounds} is not from 1 to {whole}"))));
            }
        };
        let mut stacks = self.stacks(layout.carried);
        for round in 0..length {
            for (&(tensor, axis), &(_, backwards)) in scanned.iter().zip(&layout.inputs) {
                state.push(self.blamed(item(tensor, axis, if backwards { length - 1 - round } else { round }))?.into());
            }
            state = self.round(body, state)?;
            self.gather(&mut state, &mut stacks)?;
        }
        self.blamed(stacks.iter_mut().try_for_each(|stack| stack.pad(whole, self.max_bytes)))?;
        self.finish(state, stacks, layout.outputs.iter().copied(), body)
    }

    fn scan_batch(
        &mut self,
        body: &Nested,
        layout: &ScanLayout,
        lengths: Option<&Value>,
        inputs: &[Value],
    ) -> Result<Vec<Value>, Error> {
        let (inputs, size) = self.along(inputs, std::iter::repeat(0))?;
        let read = |lengths: &Value| {
            let wrong = || ops::Error::Invalid(format!("its sequence_lens must be i64[{size}], but is {lengths}"));
            lengths.tensor()?.to_i64s().filter(|lengths| lengths.len() == size).ok_or_else(wrong)
        };
        let (lengths, mut stacks) = (self.blamed(lengths.map(read).transpose())?, self.stacks(0));
        for index in 0..size {
            let items = inputs.iter().map(|&(tensor, axis)| Ok(item(tensor, axis, index)?.into())).collect();
            let mut results =
                self.scan(body, layout, self.blamed(items)?, lengths.as_ref().map(|lengths| lengths[index]))?;
            self.gather(&mut results, &mut stacks)?;
        }
        self.finish(Vec::new(), stacks, std::iter::repeat((0, false)), body)
    }

    /// Each tensor with its axis as an index, and the length that they share along those axes.
    fn along<'v>(
        &self,
        values: &'v [Value],
        axes: impl Iterator<Item = i64>,
    ) -> Result<(Vec<Scanned<'v>>, usize), Error> {
        let pair =
            |(value, axis): (&'v Value, i64)| Ok((value.tensor()?, axis_index(axis, value.tensor()?.shape().len())?));
        let pairs: Vec<_> = self.blamed(values.iter().zip(axes).map(pair).collect())?;
        let lengths = Vec::from_iter(pairs.iter().map(|&(tensor, axis)| tensor.shape()[axis]));
        if lengths.iter().any(|&length| length != lengths[0]) {
            return self.blamed(Err(ops::Error::Invalid(format!("its scanned inputs have lengths {lengths:?}"))));
        }
        Ok((pairs, lengths[0]))
    }

    fn stacks(&self, carried: usize) -> Vec<Stack> {
        (carried..self.step.outputs.len()).map(|_| Stack::default()).collect()
    }

    /// Moves the last results of a round onto the stacks.
    fn gather(&self, results: &mut Vec<Value>, stacks: &mut [Stack]) -> Result<(), Error> {
        let mut items = results.drain(results.len() - stacks.len()..).zip(stacks);
        self.blamed(items.try_for_each(|(item, stack)| stack.push(item.tensor()?, self.max_bytes)))
    }

    fn finish(
        &self,
        mut results: Vec<Value>,
        stacks: Vec<Stack>,
        walks: impl Iterator<Item = (i64, bool)>,
        body: &Nested,
    ) -> Result<Vec<Value>, Error> {
        let ports = body.as_ref().map_or(&[][..], |routine| &routine.program.outputs);
        let first = ports.len().saturating_sub(stacks.len());
        for (index, (stack, walk)) in (first..).zip(stacks.into_iter().zip(walks)) {
            let expected = ports.get(index).map_or(&Type::Unknown, |port| &port.ty);
            results.push(self.blamed(stack.finish(walk, expected))?.into());
        }
        Ok(results)
    }

    /// The element of a condition or a count.
    fn single(&self, value: &Value) -> Result<i64, Error> {
        let tensor = self.blamed(value.tensor())?;
        let element = (tensor.len() == 1).then(|| tensor.to_i64s()?.pop()).flatten();
        let wrong = || ops::Error::Invalid(format!("it needs one condition or count, but has {}", tensor.ty()));
        self.blamed(element.ok_or_else(wrong))
    }

    fn blamed<T>(&self, result: ops::Result<T>) -> Result<T, Error> {
        result.map_err(|error| self.step.blame(error))
    }
}
