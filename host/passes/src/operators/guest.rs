//! The calls into a plugin for one operator.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tensorcell_arrays::Arrays;
use tensorcell_ir::{DType, Dim, Fact, Facts, Op, Type};
use tensorcell_ops::{self as ops, Call, Foreign, Inputs, Kernel, Operator, Output};
use tensorcell_plugin::{OperatorInfo, Plugin};
use tensorcell_sandbox::{self as sandbox, BorrowedBuffers, Cancel, ErrorKind, PersistentInstance, Running, Workload};

use super::operands::{Node, Operands, Sink, Task};
use crate::Error;

/// This many tensor elements raise the default limits as much as one node does for a pass. That is about 6,000 units
/// of fuel per element, enough for a large matmul or for an interpreter.
const ELEMENTS_PER_ITEM: u64 = 32;
/// The plugin's own rule decides the size of the outputs, so they raise the limits only up to this many times the size
/// of the inputs. With 1 MB of input and 20 MB of output, the last 4 MB count against the kernel's memory limit.
const MAX_GROWTH: usize = 16;
/// For every this many inputs and outputs, a call of a type rule gets the time that a pass gets for one node.
const OPERANDS_PER_ITEM: u32 = 2;

/// What operators have cost during one run of a schedule, or while a session is made.
#[derive(Default)]
pub(crate) struct OperatorCalls {
    /// Inference goes on past a node that fails, so this keeps a rule that hit a limit from running for every node.
    pub failure: OnceLock<(sandbox::Error, Vec<String>)>,
    /// The node that was being folded then, if one was.
    pub failed_node: OnceLock<String>,
    /// Fuel that has not been charged to a pass yet.
    pub fuel: AtomicU64,
}

/// What the operators of one plugin share within a registry.
pub(super) struct PluginState {
    instance: PersistentInstance<Operands>,
    time_per_item: Duration,
    /// A session's kernels outlive it.
    calls: Weak<OperatorCalls>,
    /// It seeds the random arrays of each call.
    kernel_calls: AtomicU64,
}

impl PluginState {
    pub fn new(plugin: &Plugin, calls: Weak<OperatorCalls>) -> Self {
        let time_per_item = plugin.sandbox().time_for(Workload { items: 1, ..Workload::default() });
        Self {
            instance: PersistentInstance::new(plugin.sandbox().clone()),
            time_per_item,
            calls,
            kernel_calls: 0.into(),
        }
    }
}

pub(super) struct PluginOperator {
    name: String,
    task: String,
    shared: Arc<PluginState>,
}

impl PluginOperator {
    /// `alias` is the name that nodes use: the operator's own, or that of one of its fallbacks.
    pub fn operator(info: &OperatorInfo, alias: &Op, shared: Arc<PluginState>) -> Operator {
        let name = info.full_name();
        let plugin_operator = Arc::new(Self { task: format!("operator {name}"), name, shared });
        let for_rule = plugin_operator.clone();
        let kernel = move |call: &Call<'_>| {
            let plugin_operator = plugin_operator.clone();
            let node = Node::of(call);
            Kernel::dense(move |inputs, outputs, _| plugin_operator.compute(&node, inputs, outputs))
        };
        let inputs = info.inputs as usize..=info.inputs.saturating_add(info.optional_inputs) as usize;
        let operator = Operator::new(&alias.to_string(), inputs, move |call| for_rule.infer(call), kernel);
        let operator = operator.since(info.opset.into()).outputs(info.outputs as usize);
        // The sandbox meters the arithmetic itself.
        let operator = operator.with_cost(ops::cost::linear);
        if info.pure { operator } else { operator.impure() }
    }

    fn infer(&self, call: &Call<'_>) -> ops::Result<Facts> {
        for (index, input) in call.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, (*input)?))) {
            if !matches!(input.ty, Type::Unknown | Type::Tensor(_)) || input.dtype() == DType::String {
                return Err(ops::Error::Invalid(format!("its input {index} is {}, not a tensor of numbers", input.ty)));
            }
            if input.dims().is_none() || input.dtype() == DType::Undefined {
                return Ok(Facts::new());
            }
        }
        let task = Task::Rule { symbols: Default::default(), types: vec![None; call.outputs] };
        let inputs = call.inputs.iter().map(|input| input.cloned()).collect();
        let operands = Operands { node: Node::of(call), inputs, task, arrays: Arrays::new(0) };
        let inferred = self.call(operands, Workload::default(), BorrowedBuffers::default(), |guest| {
            match guest.invoke("operators", "infer", (&*self.name,))? {
                (Ok(()),) => guest.with_host(|operands, _| operands.take_types()).map(Ok),
                (Err::<(), String>(message),) => Ok(Err(message)),
            }
        })?;
        // That is the model's fault, not the plugin's.
        inferred.map_err(|message| ops::Error::Invalid(ErrorKind::misuse(message).to_string()))
    }

    fn compute(&self, node: &Arc<Node>, inputs: Inputs<'_>, outputs: &mut [Output<'_>]) -> ops::Result<()> {
        let mut facts = Vec::new();
        let mut buffers = BorrowedBuffers::default();
        let mut sinks = Vec::new();
        let mut elements = 0;
        let mut output_elements = 0;
        for input in inputs.0 {
            facts.push(input.map(|view| Fact::tensor(view.dtype, view.shape.iter().map(|&size| Dim::from(size)))));
            buffers.sources.push(input.map_or(&[], |view| view.bytes));
            elements += input.map_or(0, |view| view.bytes.len() * 8 / view.dtype.bits().max(1));
        }
        for Output { dtype, shape, bytes } in outputs.iter_mut() {
            sinks.push(Sink { dtype: *dtype, shape: (*shape).into(), size: bytes.len(), written: 0 });
            output_elements += bytes.len() * 8 / dtype.bits().max(1);
            buffers.sinks.push(bytes);
        }
        let sizes = Vec::from_iter(buffers.sources.iter().map(|bytes| bytes.len()));
        let read = sizes.iter().sum::<usize>();
        let written = sinks.iter().map(|sink| sink.size).sum::<usize>();
        let surplus = written.saturating_sub(MAX_GROWTH * read);
        let items = (elements + output_elements.min(MAX_GROWTH * elements)) as u64 / ELEMENTS_PER_ITEM;
        let workload = Workload { items, elements: 0, bytes: (read + written - surplus) as u64 };
        let arrays = Arrays::new(self.shared.kernel_calls.fetch_add(1, Relaxed));
        let operands = Operands { node: node.clone(), inputs: facts, task: Task::Kernel { sizes, sinks }, arrays };
        self.call(operands, workload, buffers, |guest| {
            if surplus > 0 {
                guest.with_host(|_, meter| meter.allocate(surplus))?;
            }
            let (answer,): (Result<(), String>,) = guest.invoke("operators", "compute", (&*self.name,))?;
            answer.map_err(|message| ErrorKind::failed(&message))?;
            guest.with_host(|operands, _| operands.check_written())
        })?;
        // Other kernels rely on a boolean being 0 or 1.
        for output in outputs.iter_mut().filter(|output| output.dtype == DType::Bool) {
            output.bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(())
    }

    fn call<R>(
        &self,
        operands: Operands,
        workload: Workload,
        buffers: BorrowedBuffers<'_>,
        work: impl FnOnce(&mut Running<'_, Operands>) -> wasmtime::Result<R>,
    ) -> ops::Result<R> {
        let foreign =
            |(error, log)| ops::Error::Foreign(Foreign(Arc::new(Error::Plugin { error: Box::new(error), log })));
        let PluginState { instance, time_per_item, calls, .. } = &*self.shared;
        let calls = calls.upgrade();
        if let Some(failure) = calls.as_ref().and_then(|calls| calls.failure.get()) {
            return Err(foreign(failure.clone()));
        }
        // All calls of type rules share their time, since a model may have any number of nodes.
        let time_credit = match &operands.task {
            Task::Rule { types, .. } => {
                let count = (operands.inputs.iter().flatten().count() + types.len()) as u32;
                Some(time_per_item.saturating_mul(count.max(OPERANDS_PER_ITEM)) / OPERANDS_PER_ITEM)
            }
            Task::Kernel { .. } | Task::Idle => None,
        };
        let task = Some(&*self.task);
        let call = sandbox::Call { task, workload, time_credit, cancel: Cancel::current(), ..Default::default() };
        let outcome = instance.call(operands, call, buffers, work);
        // Its arrays borrow the buffers.
        drop(outcome.host);
        let result = outcome.result.map_err(|error| (error, outcome.log));
        if let Some(calls) = &calls {
            calls.fuel.fetch_add(outcome.usage.fuel, Relaxed);
            // If a kernel returns an error, its node is merely not folded.
            if let Some(failure) =
                result.as_ref().err().filter(|(error, _)| !matches!(error.kind, ErrorKind::Failed(_)))
            {
                calls.failure.get_or_init(|| failure.clone());
            }
        }
        result.map_err(foreign)
    }
}
